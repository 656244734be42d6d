/* SPDX-License-Identifier: MIT */
/*
 * Reset, unbind and hot-unplug under load, for --rounds rounds each. The other
 * device stays busy throughout, so that in a guest with several CPUs some of
 * them access its registers while the memory map changes.
 */
#include <stdio.h>

#include "client.h"
#include "load.h"

/*
 * Rings a doorbell of the other device until it is killed. The pauses matter:
 * a CPU that does nothing but MMIO would be blocked on QEMU's lock during every
 * change of the memory map, and so would never race with one.
 */
static pid_t start_ringing(void)
{
    pid_t pid;

    IN_CHILD(pid) {
        struct client *c = client_on(other_device());
        struct user_stream stream;
        uint64_t seed = options.seed;

        assert_ok(user_stream_create(c->fd, DRM_QNPU_PRIORITY_NORMAL, &stream));
        for (;;) {
            *stream.doorbell = 0;
            for (volatile uint32_t gap = random_below(&seed, 100000); gap;
                 gap--) {
            }
        }
    }
    return pid;
}

static void go_round(void (*leave)(void), void (*come_back)(void))
{
    struct load *load = load_start(2);
    struct load *other = load_start_on(other_device(), 2);
    pid_t ringer = start_ringing();
    uint64_t seed = options.seed;

    for (int round = 0; round < options.rounds; round++) {
        allow_ns(PATIENCE);
        sleep_ns(random_below(&seed, 50) * MS);
        leave();
        come_back();
        assert_device_works();
        load_await_progress(load);
        load_await_progress(other);
    }
    kill_and_reap(ringer);
    load_stop(load);
    load_stop(other);
    printf("# %d rounds: %u jobs right, %u failed; on the other device %u "
           "right, %u failed\n",
           options.rounds, load->right, load->failed, other->right,
           other->failed);
}

static void await_running(void)
{
    assert_eventually(reads(SYSFS "state", "running"));
}

TEST_IN(TIER_STRESS, a_gemm_is_right_after_each_reset_under_load)
{
    int64_t losses = error_count("hbm_losses");

    go_round(reset_function, await_running);
    assert_int_equal(error_count("hbm_losses"), losses + options.rounds);
}

TEST_IN(TIER_STRESS, a_gemm_is_right_after_each_unbind_under_load)
{
    go_round(unbind_driver, bind_driver);
}

TEST_IN(TIER_STRESS, a_gemm_is_right_after_each_hot_unplug_under_load)
{
    go_round(unplug, plug);
}

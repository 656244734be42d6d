/* SPDX-License-Identifier: MIT */
/*
 * A soak test that lasts --seconds. Eight processes run jobs while they are
 * killed at random and every kind of fault is injected.
 */
#include <inttypes.h>
#include <stdio.h>

#include "../../qemu-device/chip/inject.h"
#include "client.h"
#include "load.h"

/* At this rate, a ten-minute run injects each fault twenty times. */
#define SECONDS_PER_ROUND 30

#define NAME(id, name, description) name,
static const char *const names[] = { QNPU_FAULTS(NAME) };

/* Makes the chip send a frame, by opening one end of a connection to itself. */
static void send_frame(void)
{
    struct client *c = client_new();
    uint32_t chip = hw_param(c->fd, QNPU_FIGURE_CHIP_ID);
    struct user_stream stream;

    assert_ok(user_stream_create(c->fd, DRM_QNPU_PRIORITY_NORMAL, &stream));
    assert_ok(CALL(c->fd, STREAM_CONNECT, stream_connect, stream.handle, 0, 0,
                   chip, 1, 2, 1));
    user_stream_unmap(&stream);
    client_free(c);
}

/*
 * Waits for the driver to handle a fault, and then does any recovery that needs
 * an operator.
 */
static void see_through(enum qnpu_fault fault, struct load *load)
{
    switch (fault) {
    case QNPU_FAULT_FAILED_BOOT:
    case QNPU_FAULT_FAILED_RESET:
        try_write(DEBUGFS "reset", "1");
        assert_eventually(reads(SYSFS "state", "wedged"));
        reset_function();
        break;
    case QNPU_FAULT_ALL_ONES:
        assert_eventually(reads(SYSFS "state", "wedged"));
        unbind_driver();
        clear_fault(names[fault]);
        bind_driver();
        break;
    case QNPU_FAULT_LINK_LOSS:
    case QNPU_FAULT_LINK_REORDER:
    case QNPU_FAULT_LINK_DUPLICATE:
    case QNPU_FAULT_LINK_DELAY:
        send_frame();
        break;
    case QNPU_FAULT_LINK_DOWN:
    case QNPU_FAULT_OVERHEAT:
    case QNPU_FAULT_SLOW:
        load_await_progress(load);
        clear_fault(names[fault]);
        break;
    default:
        break;
    }
}

/*
 * For a fault that is slow to handle, the counter that rises once the driver
 * has handled it.
 */
static const char *counter_of(enum qnpu_fault fault)
{
    switch (fault) {
    case QNPU_FAULT_ENGINE_HANG:
        return SYSFS "errors/engine_resets";
    case QNPU_FAULT_CHIP_HANG:
    case QNPU_FAULT_DEAD_FIRMWARE:
        return SYSFS "errors/chip_resets";
    case QNPU_FAULT_PCIE_NONFATAL:
        return SYSFS "errors/pcie_errors";
    case QNPU_FAULT_PCIE_FATAL:
        return SYSFS "errors/hbm_losses";
    default:
        return NULL;
    }
}

static void inject_and_recover(enum qnpu_fault fault, struct load *load,
                               uint64_t *seed)
{
    const char *counter = counter_of(fault);
    int64_t count = counter ? read_number(counter) : 0;

    load->flip_expected = load->flip_expected || fault == QNPU_FAULT_BIT_FLIP;
    inject("%s", names[fault]);
    load_replace(load, random_below(seed, load->count));
    see_through(fault, load);
    if (counter) {
        assert_eventually(read_number(counter) > count);
    }
    load_await_progress(load);
}

/*
 * Inject all-ones first. It ends in a rebind, which would hide earlier faults'
 * leaks from the final check.
 */
static void shuffle(enum qnpu_fault *order, uint64_t *seed)
{
    unsigned count = 1;

    order[0] = QNPU_FAULT_ALL_ONES;
    for (int fault = 0; fault < QNPU_FAULT_END; fault++) {
        if (fault != QNPU_FAULT_ALL_ONES) {
            unsigned place = 1 + random_below(seed, count);

            order[count] = fault;
            order[count++] = order[place];
            order[place] = fault;
        }
    }
}

TEST_IN(TIER_STRESS, checked_jobs_go_on_through_every_fault)
{
    int64_t start = now_ns(), last = start, longest = 0;
    int needed = options.seconds / SECONDS_PER_ROUND, rounds = 0;
    uint64_t seed = options.seed, before[QNPU_FAULT_END], fewest = UINT64_MAX;
    struct load *load;
    const char *list = fault_list();
    int fd;

    for (int i = 0; i < QNPU_FAULT_END; i++) {
        before[i] = times_fired(list, names[i]);
    }
    disturb();
    set_budget_ms(200);
    load = load_start(LOAD_MAX_WORKERS);
    do {
        enum qnpu_fault order[QNPU_FAULT_END];

        shuffle(order, &seed);
        for (int i = 0; i < QNPU_FAULT_END; i++) {
            int64_t took;

            inject_and_recover(order[i], load, &seed);
            took = now_ns() - last;
            longest = took > longest ? took : longest;
            last += took;
            allow_ns(took);
        }
        printf("# round %d, %d s: %u jobs right, %u failed\n", ++rounds,
               (int)((last - start) / SECOND), load->right, load->failed);
    } while (rounds < needed || last - start < options.seconds * SECOND);
    load_stop(load);

    list = fault_list();
    for (int i = 0; i < QNPU_FAULT_END; i++) {
        uint64_t fired = times_fired(list, names[i]) - before[i];

        if (fired < (uint64_t)rounds) {
            failf("%s fired %" PRIu64 " times in %d rounds", names[i], fired,
                  rounds);
        }
        fewest = fired < fewest ? fired : fewest;
    }
    printf("# each of %d faults fired %" PRIu64 " times or more; %u kills; %u "
           "flipped answers; at most %d ms without a checked job\n",
           QNPU_FAULT_END, fewest, load->started - load->count, load->flipped,
           (int)(longest / MS));
    assert_true(longest < 60 * SECOND);
    /* Check for leaks now, since the rebind after the test would hide them. */
    fd = open_device();
    assert_eventually(memory_info(fd).hbm_used == 0);
}

/* SPDX-License-Identifier: MIT */
/* What programs see when the device is removed while they use it. */
#include "client.h"
#include "load.h"

/* One of everything that can outlive the device. */
struct holdings {
    struct client *c;
    struct client *peer;
    struct buffer hbm;
    struct user_stream user;
    int hbm_dmabuf;
    int host_dmabuf;
    uint64_t peer_va;
    int running;
    int waiting;
    pid_t sleeper;
};

static struct holdings hold_everything(void)
{
    struct holdings h = { .c = client_new(),
                          .peer = client_on(other_device()) };
    struct client *c = h.c;
    uint32_t fence = start_spin(c, c->stream), imported;

    h.hbm = new_buffer(c, 2 * PAGE, HBM);
    h.hbm.words[0] = 1;
    c->data.words[0] = 0x405;
    assert_ok(user_stream_create(c->fd, DRM_QNPU_PRIORITY_NORMAL, &h.user));
    *h.user.doorbell = 0;
    assert_ok(bo_export(c->fd, h.hbm.handle, DRM_RDWR, &h.hbm_dmabuf));
    assert_ok(bo_export(c->fd, c->data.handle, DRM_RDWR, &h.host_dmabuf));
    assert_ok(bo_import(h.peer->fd, h.hbm_dmabuf, &imported));
    h.peer_va = bind_bo(h.peer, imported, PAGE, 0);
    assert_int_equal(chip_reads(h.peer, h.peer_va), 1);
    assert_ok(syncobj_export(c->fd, fence, &h.running));
    assert_ok(syncobj_export(
        c->fd, submit_store(c, new_stream(c), c->data.va, 1, fence),
        &h.waiting));
    IN_CHILD(h.sleeper) {
        assert_either(stream_wait(c->fd, h.user.handle, 1, 2 * PATIENCE),
                      ENODEV, ECANCELED);
    }
    return h;
}

static void assert_work_has_ended(struct holdings *h)
{
    assert_eventually(sync_file_error(h->running) != EINPROGRESS);
    assert_errno(sync_file_error(h->running), ENODEV);
    assert_eventually(sync_file_error(h->waiting) != EINPROGRESS);
    assert_either(sync_file_error(h->waiting), ENODEV, ECANCELED);
    join(h->sleeper);
}

static void assert_all_is_revoked(struct holdings *h)
{
    struct client *c = h->c;
    uint64_t *words;
    uint32_t handle;

    for (unsigned id = DRM_QNPU_QUERY; id <= DRM_QNPU_BO_USERPTR; id++) {
        struct drm_qnpu_submit zeros = { 0 };

        assert_errno(
            call(c->fd, DRM_IOWR(DRM_COMMAND_BASE + id, zeros), &zeros),
            ENODEV);
    }
    /* One page had been touched before, and one had not. */
    h->hbm.words[0] = 2;
    h->hbm.words[PAGE / 8] = 3;
    assert_int_equal(h->hbm.words[PAGE / 8], 3);
    *h->user.doorbell = 1;
    h->user.ring->irq_enable = 1;
    assert_int_equal(c->data.words[0], 0x405);

    words = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, h->hbm_dmabuf, 0);
    if (words != MAP_FAILED) {
        words[0] = 4;
        munmap(words, PAGE);
    }
    if (!bo_import(h->peer->fd, h->host_dmabuf, &handle)) {
        assert_int_equal(chip_reads(h->peer, bind_bo(h->peer, handle, PAGE, 0)),
                         0x405);
    }
}

static void release_everything(struct holdings *h)
{
    munmap((void *)h->hbm.words, h->hbm.size);
    user_stream_unmap(&h->user);
    client_free(h->c);
    client_free(h->peer);
    close(h->hbm_dmabuf);
    close(h->host_dmabuf);
    assert_errno(sync_file_error(h->running), ENODEV);
}

TEST(unbind_ends_all_work_and_leaves_harmless_mappings)
{
    struct holdings h = hold_everything();

    unbind_driver();
    assert_work_has_ended(&h);
    assert_all_is_revoked(&h);
    release_everything(&h);
    bind_driver();
    assert_device_works();
}

SLOW_TEST(what_outlived_an_unbind_cannot_reach_the_next_owners_hbm)
{
    struct holdings h = hold_everything();
    struct buffer fresh;

    unbind_driver();
    assert_work_has_ended(&h);
    bind_driver();
    fresh = new_buffer(client_new(), 2 * PAGE, HBM);
    assert_all_is_revoked(&h);
    assert_either(run_store(h.peer, h.peer_va, 5), 0, EIO);
    assert_filled(fresh.words, 0, fresh.size);
    memset((void *)fresh.words, 6, fresh.size);
    release_everything(&h);
    assert_filled(fresh.words, 0x06060606, fresh.size);
}

SLOW_TEST(removal_from_the_bus_does_the_same_and_a_rescan_finds_the_device)
{
    struct holdings h = hold_everything();

    disturb();
    write_text(SYSFS "remove", "1");
    assert_work_has_ended(&h);
    assert_all_is_revoked(&h);
    release_everything(&h);
    write_text("/sys/bus/pci/rescan", "1");
    assert_device_works();
}

TEST_IN(TIER_HOTPLUG, hot_unplug_does_the_same_and_a_new_device_works)
{
    struct holdings h = hold_everything();

    unplug();
    assert_work_has_ended(&h);
    assert_all_is_revoked(&h);
    assert_errno(run_store(h.peer, h.peer_va, 5), EIO);
    release_everything(&h);
    plug();
    assert_device_works();
}

SLOW_TEST(a_device_that_vanishes_is_given_up_and_can_come_back)
{
    struct holdings h = hold_everything();
    uint32_t handle;

    disturb();
    inject("all-ones");
    assert_work_has_ended(&h);
    assert_either(stream_create(h.c->fd, &handle), EIO, ENODEV);
    unbind_driver();
    assert_all_is_revoked(&h);
    release_everything(&h);
    assert_int_not_equal(try_bind_driver(), 0);
    clear_fault("all-ones");
    bind_driver();
    assert_device_works();
}

SLOW_TEST(all_ones_from_the_device_is_never_passed_on_as_an_answer)
{
    struct drm_qnpu_memory_info memory;
    uint64_t counters[QNPU_COUNTER_END];
    int fd = open_device();
    uint32_t handle;

    new_bo(fd, PAGE, HBM);
    disturb();
    inject("all-ones");
    if (!query(fd, DRM_QNPU_QUERY_COUNTERS, counters, sizeof(counters))) {
        assert_int_not_equal(counters[QNPU_COUNTER_JOBS], UINT64_MAX);
    }
    if (!query(fd, DRM_QNPU_QUERY_MEMORY, &memory, sizeof(memory))) {
        assert_in_range(memory.hbm_available, 0, memory.hbm_total);
    }
    assert_either(bo_create(fd, PAGE, HBM, &handle), EIO, ENODEV);
}

SLOW_TEST(a_fence_outlives_its_stream_its_file_and_the_device)
{
    struct client *c = client_new();
    int done, cancelled;

    assert_ok(syncobj_export(
        c->fd, submit_store(c, c->stream, c->data.va, 1, 0), &done));
    assert_ok(syncobj_export(c->fd, start_spin(c, c->stream), &cancelled));
    client_free(c);
    unbind_driver();
    /* Long enough for whatever RCU frees. */
    sleep_ns(200 * MS);
    assert_ok(sync_file_error(done));
    assert_errno(sync_file_error(cancelled), ECANCELED);
}

SLOW_TEST(unbind_finishes_after_every_ioctl_has_failed)
{
    struct client *c = client_new();

    for (unsigned id = DRM_QNPU_QUERY; id <= DRM_QNPU_BO_USERPTR; id++) {
        /*
         * Corrupt each word of the argument in turn, to reach every error path.
         */
        for (int bad = 0; bad < 16; bad++) {
            for (uint32_t rest = 0; rest <= 1; rest++) {
                uint32_t words[16] = { rest };

                words[bad] = UINT32_MAX;
                call(c->fd, DRM_IOWR(DRM_COMMAND_BASE + id, words), words);
            }
        }
    }
    unbind_driver();
    assert_errno(query(c->fd, DRM_QNPU_QUERY_DEVICE, NULL, 0), ENODEV);
}

static void leave_in_a_storm(void (*leave)(void), void (*come_back)(void))
{
    struct load *load = load_start(3);

    inject("spurious-irq,rate=1");
    load_await_progress(load);
    leave();
    come_back();
    load_await_progress(load);
    load_stop(load);
}

SLOW_TEST(unbind_gets_through_a_storm_of_interrupts)
{
    leave_in_a_storm(unbind_driver, bind_driver);
}

TEST_IN(TIER_HOTPLUG, hot_unplug_gets_through_a_storm_of_interrupts)
{
    leave_in_a_storm(unplug, plug);
}

SLOW_TEST(the_module_unloads_and_loads_again)
{
    assert_device_works();
    /* The last test's files may still be closing. */
    assert_eventually(read_number("/sys/module/qnpu/refcnt") == 0);
    RUN("rmmod", "qnpu");
    assert_false(exists("/dev/accel/accel*"));
    RUN("modprobe", "qnpu");
    assert_device_works();
}

/* SPDX-License-Identifier: MIT */
/* Creating, watching and destroying streams. */
#include "client.h"

#define CREATE(fd, ...) CALL(fd, STREAM_CREATE, stream_create, __VA_ARGS__)

TEST(state_counts_a_streams_own_jobs)
{
    struct client *c = client_new();
    uint32_t idle = new_stream(c);

    for (int i = 0; i < 3; i++) {
        assert_ok(run_copy(c, c->data.va, c->data.va + PAGE, 100));
    }
    assert_int_equal(stream_state(c, c->stream).status, DRM_QNPU_STREAM_ACTIVE);
    assert_int_equal(stream_state(c, c->stream).completed, 3);
    assert_int_equal(stream_state(c, c->stream).error.error_class, 0);
    assert_int_equal(stream_counter(c, c->stream, QNPU_COUNTER_JOBS), 3);
    assert_int_equal(stream_counter(c, c->stream, QNPU_COUNTER_DMA_BYTES), 300);
    assert_int_equal(stream_state(c, idle).completed, 0);
    assert_int_equal(stream_counter(c, idle, QNPU_COUNTER_DMA_BYTES), 0);
}

TEST(state_writes_only_as_many_counters_as_there_is_room_for)
{
    struct client *c = client_new();
    uint64_t counters[] = { 1, 1, 1 };

    assert_ok(CALL(c->fd, STREAM_STATE, stream_state, .handle = c->stream,
                   .counters = ARRAY_OF(counters, 2)));
    assert_int_equal(counters[1], 0);
    assert_int_equal(counters[2], 1);
    assert_errno(CALL(c->fd, STREAM_STATE, stream_state, .handle = c->stream,
                      .counters = { 8, 1, 8 }),
                 EFAULT);
}

TEST(invalid_streams_are_refused)
{
    int fd = open_device();
    uint64_t sram = hw_param(fd, QNPU_FIGURE_SRAM_SIZE);

    for (int bit = 1; bit < 32; bit++) {
        assert_errno(CREATE(fd, .flags = 1U << bit), EINVAL);
    }
    assert_errno(CREATE(fd, .priority = DRM_QNPU_PRIORITY_HIGH + 1), EINVAL);
    assert_errno(CREATE(fd, .priority = UINT32_MAX), EINVAL);
    assert_errno(CREATE(fd, .sram_size = PAGE + 1), EINVAL);
    assert_errno(CREATE(fd, .sram_size = sram + PAGE), EINVAL);
    assert_errno(CREATE(fd, .sram_size = 4 * GIB + PAGE), EINVAL);
    assert_errno(CREATE(fd, .sram_size = -PAGE), EINVAL);
    assert_ok(CREATE(fd, .sram_size = sram));
}

TEST(a_destroyed_or_unknown_stream_is_refused)
{
    struct client *c = client_new();
    uint32_t handles[] = { 0, c->stream, NO_SUCH_HANDLE, UINT32_MAX };

    assert_errno(CALL(c->fd, STREAM_DESTROY, stream_destroy, c->stream, 1),
                 EINVAL);
    assert_errno(CALL(c->fd, STREAM_WAIT, stream_wait, c->stream, 1, 0, 0),
                 EINVAL);
    assert_ok(stream_destroy(c->fd, c->stream));
    for (size_t i = 0; i < ARRAY_SIZE(handles); i++) {
        assert_no_such_handle(stream_destroy(c->fd, handles[i]));
        assert_no_such_handle(stream_wait(c->fd, handles[i], 0, 0));
        assert_no_such_handle(
            CALL(c->fd, STREAM_STATE, stream_state, .handle = handles[i]));
        assert_no_such_handle(
            CALL(c->fd, SUBMIT, submit, .stream = handles[i]));
    }
}

TEST(high_priority_needs_a_capability)
{
    int fd = open_device();

    assert_ok(CREATE(fd, .priority = DRM_QNPU_PRIORITY_HIGH));
    become_nobody();
    assert_either(CREATE(fd, .priority = DRM_QNPU_PRIORITY_HIGH), EACCES,
                  EPERM);
    assert_ok(CREATE(fd, .priority = DRM_QNPU_PRIORITY_LOW));
}

SLOW_TEST(streams_run_out_and_come_back)
{
    struct client *c = client_new();
    uint64_t streams = hw_param(c->fd, QNPU_FIGURE_STREAMS);
    uint32_t last = 0, extra;

    for (uint64_t i = 1; i < streams; i++) {
        last = new_stream(c);
    }
    assert_errno(stream_create(c->fd, &extra), EBUSY);
    assert_no_such_handle(stream_destroy(c->fd, last + 1));
    assert_ok(finish(c, submit_store(c, last, c->data.va, 1, 0)));
    assert_ok(stream_destroy(c->fd, last));
    assert_eventually(!stream_create(c->fd, &extra));
}

TEST(sram_is_as_big_as_asked_and_lasts_from_job_to_job)
{
    struct client *c = client_new();
    uint64_t available = memory_info(c->fd).hbm_available;

    assert_unmapped(c, QNPU_SRAM_BASE);
    c->stream = new_stream_with(c, DRM_QNPU_PRIORITY_NORMAL, 2 * PAGE);
    assert_in_range(memory_info(c->fd).hbm_available, available - 2 * PAGE,
                    available);
    assert_ok(run_store(c, QNPU_SRAM_BASE + 2 * PAGE - 8, 77));
    assert_int_equal(chip_reads(c, QNPU_SRAM_BASE + 2 * PAGE - 8), 77);
    assert_unmapped(c, QNPU_SRAM_BASE + 2 * PAGE);
}

TEST(destroying_cancels_running_queued_and_waiting_jobs)
{
    struct client *c = client_new();
    uint32_t gate = shut_gate(c, new_stream(c));
    uint32_t running = start_spin(c, c->stream);
    uint32_t queued = submit_store(c, c->stream, c->data.va, 1, 0);
    uint32_t waiting = submit_store(c, c->stream, c->data.va, 2, gate);

    assert_ok(stream_destroy(c->fd, c->stream));
    assert_errno(finish(c, running), ECANCELED);
    assert_errno(finish(c, queued), ECANCELED);
    open_gate(c);
    assert_ok(finish(c, gate));
    assert_errno(finish(c, waiting), ECANCELED);
    assert_int_equal(c->data.words[0], 0);
}

TEST(waiting_ends_at_the_count_or_at_the_deadline)
{
    struct client *c = client_new();
    int64_t start;

    assert_ok(stream_wait(c->fd, c->stream, 0, 0));
    shut_gate(c, c->stream);
    assert_errno(stream_wait(c->fd, c->stream, 1, -SECOND), ETIME);
    start = now_ns();
    assert_errno(stream_wait(c->fd, c->stream, 1, 30 * MS), ETIME);
    assert_true(now_ns() - start >= 30 * MS);
    open_gate(c);
    assert_ok(
        CALL(c->fd, STREAM_WAIT, stream_wait, c->stream, 0, 1, INT64_MAX));
    assert_errno(stream_wait(c->fd, c->stream, UINT64_MAX, 0), ETIME);
}

TEST(a_waiter_wakes_when_its_stream_ends)
{
    struct client *c = client_new();
    pid_t pid;

    IN_CHILD(pid) {
        assert_errno(stream_wait(c->fd, c->stream, 5, PATIENCE), ECANCELED);
    }
    sleep_ns(20 * MS);
    assert_ok(run_store(c, c->data.va, 1));
    assert_errno(run_store(c, FREE_VA, 1), EIO);
    join(pid);
    assert_ok(stream_wait(c->fd, c->stream, 1, 0));
}

/* SPDX-License-Identifier: MIT */
/* User-mode streams, and how streams share the chip. */
#include "client.h"

static struct user_stream new_user_stream(struct client *c, uint32_t priority)
{
    struct user_stream stream;

    assert_ok(user_stream_create(c->fd, priority, &stream));
    return stream;
}

static void queue(struct client *c, struct user_stream *stream,
                  const struct packets *p)
{
    struct qnpu_job job = place_job(c, DMA, p);

    user_stream_queue(stream, &job);
}

static struct user_stream spinning(struct client *c, uint32_t priority)
{
    struct user_stream stream = new_user_stream(c, priority);
    struct packets p = { 0 };

    emit_spin(&p);
    queue(c, &stream, &p);
    assert_eventually(stream.ring->started);
    return stream;
}

TEST(jobs_run_around_the_ring_with_polling_and_with_sleeping)
{
    struct client *c = client_new();
    struct user_stream s = new_user_stream(c, DRM_QNPU_PRIORITY_NORMAL);

    for (uint64_t i = 1; i <= 2 * s.slots + 1; i++) {
        struct packets p = { 0 };

        emit_store(&p, c->data.va, i);
        queue(c, &s, &p);
        if (i % 16) {
            assert_ok(stream_wait(c->fd, s.handle, i, PATIENCE));
        } else {
            assert_eventually(s.ring->completed == i);
        }
        assert_int_equal(c->data.words[0], i);
    }
    assert_int_equal(stream_state(c, s.handle).completed, s.queued);
}

TEST(each_kind_of_stream_accepts_only_its_own_way_to_submit)
{
    struct client *c = client_new();
    struct drm_qnpu_stream_create user = { .flags = DRM_QNPU_STREAM_USER_MODE };
    struct drm_qnpu_stream_create kernel = { 0 };

    assert_ok(call(c->fd, DRM_IOCTL_QNPU_STREAM_CREATE, &user));
    assert_errno(CALL(c->fd, SUBMIT, submit, .stream = user.handle), EINVAL);
    assert_ptr_equal(mmap(NULL, 2 * PAGE, PROT_WRITE, MAP_SHARED, c->fd,
                          user.doorbell_offset),
                     MAP_FAILED);
    assert_ptr_equal(
        mmap(NULL, MIB, PROT_WRITE, MAP_SHARED, c->fd, user.ring_offset),
        MAP_FAILED);
    assert_ok(call(c->fd, DRM_IOCTL_QNPU_STREAM_CREATE, &kernel));
    assert_int_equal(kernel.ring_offset | kernel.doorbell_offset, 0);
}

TEST(a_fault_shows_in_the_ring_and_wakes_the_waiter)
{
    struct client *c = client_new();
    struct user_stream s = new_user_stream(c, DRM_QNPU_PRIORITY_NORMAL);
    struct packets p = { 0 };

    emit_store(&p, FREE_VA, 1);
    queue(c, &s, &p);
    assert_errno(stream_wait(c->fd, s.handle, 1, PATIENCE), ECANCELED);
    assert_int_equal(s.ring->state, QNPU_STREAM_STOPPED);
    assert_int_equal(s.ring->error.address, FREE_VA);
    assert_int_equal(stream_state(c, s.handle).status, DRM_QNPU_STREAM_FAULTED);
    assert_int_equal(stream_state(c, s.handle).error.address, FREE_VA);
}

TEST(garbage_in_the_ring_and_the_doorbell_hurts_nobody_else)
{
    struct client *c = client_new();
    int64_t resets = error_count("chip_resets");
    uint32_t gate = shut_gate(c, c->stream);

    for (int byte = 0x01; byte <= 0xff; byte += 0x7f) {
        struct user_stream s = new_user_stream(c, DRM_QNPU_PRIORITY_NORMAL);

        memset((void *)s.ring, byte, 2 * PAGE);
        *s.doorbell = byte;
        stream_wait(c->fd, s.handle, UINT64_MAX, 10 * MS);
        assert_in_range(stream_state(c, s.handle).status,
                        DRM_QNPU_STREAM_ACTIVE, DRM_QNPU_STREAM_FAULTED);
        assert_ok(stream_destroy(c->fd, s.handle));
    }
    open_gate(c);
    assert_ok(finish(c, gate));
    assert_int_equal(error_count("chip_resets"), resets);
}

TEST(an_old_doorbell_does_not_ring_the_next_owners_stream)
{
    struct client *c = client_new();
    struct user_stream old = new_user_stream(c, DRM_QNPU_PRIORITY_NORMAL),
                       next[4];

    *old.doorbell = 0;
    assert_ok(stream_destroy(c->fd, old.handle));
    for (size_t i = 0; i < ARRAY_SIZE(next); i++) {
        next[i] = new_user_stream(c, DRM_QNPU_PRIORITY_NORMAL);
    }
    *old.doorbell = 1;
    assert_ok(run_store(c, c->data.va, 1));
    sleep_ns(20 * MS);
    for (size_t i = 0; i < ARRAY_SIZE(next); i++) {
        assert_int_equal(next[i].ring->started, 0);
    }
}

SLOW_TEST(a_user_mode_job_has_no_budget)
{
    struct client *c = client_new();
    struct user_stream s = spinning(c, DRM_QNPU_PRIORITY_NORMAL);

    set_budget_ms(50);
    assert_eventually(s.ring->job_run_ns > 100 * MS);
    assert_errno(stream_wait(c->fd, s.handle, 1, 1500 * MS), ETIME);
    assert_int_equal(stream_state(c, s.handle).status, DRM_QNPU_STREAM_ACTIVE);
}

TEST(short_jobs_get_past_another_processs_endless_one)
{
    struct user_stream hog = spinning(client_new(), DRM_QNPU_PRIORITY_HIGH);
    struct client *c = client_new();
    uint64_t before = hog.ring->job_run_ns;

    c->stream = new_stream_with(c, DRM_QNPU_PRIORITY_LOW, 0);
    for (int i = 0; i < 5; i++) {
        assert_gemm_is_right(c);
    }
    assert_eventually(hog.ring->job_run_ns > before);
    assert_int_equal(hog.ring->state, QNPU_STREAM_ACTIVE);
}

SLOW_TEST(a_higher_priority_gets_a_larger_share_and_none_gets_nothing)
{
    struct client *c = client_new();
    struct user_stream low = spinning(c, DRM_QNPU_PRIORITY_LOW);
    struct user_stream normal = spinning(c, DRM_QNPU_PRIORITY_NORMAL);
    struct user_stream high = spinning(c, DRM_QNPU_PRIORITY_HIGH);
    uint64_t low_start = low.ring->job_run_ns;
    uint64_t normal_start = normal.ring->job_run_ns;
    uint64_t high_start = high.ring->job_run_ns;

    assert_eventually(low.ring->job_run_ns > low_start + 100 * MS);
    assert_in_range(normal.ring->job_run_ns - normal_start,
                    low.ring->job_run_ns - low_start,
                    high.ring->job_run_ns - high_start);
}

SLOW_TEST(time_spent_preempted_does_not_count_against_the_budget)
{
    struct client *c = client_new();
    uint32_t stream = new_stream_with(c, DRM_QNPU_PRIORITY_LOW, 0), fence;
    struct user_stream hog = spinning(c, DRM_QNPU_PRIORITY_HIGH);

    spinning(c, DRM_QNPU_PRIORITY_HIGH);
    set_budget_ms(1000);
    fence = shut_gate(c, stream);
    /* By then the job has been on the chip for over twice its budget. */
    assert_eventually(hog.ring->job_run_ns > 1100 * MS);
    open_gate(c);
    assert_ok(finish(c, fence));
}

/* SPDX-License-Identifier: MIT */
/* Jobs, their order, and their fences. */
#include <poll.h>

#include "client.h"

#define SUBMIT(c, ...) \
    CALL((c)->fd, SUBMIT, submit, .stream = (c)->stream, __VA_ARGS__)

static uint64_t timeline_value(struct client *c, uint32_t syncobj)
{
    uint64_t point;
    struct drm_syncobj_timeline_array arg = { POINTER(&syncobj),
                                              POINTER(&point), 1, 0 };

    assert_ok(call(c->fd, DRM_IOCTL_SYNCOBJ_QUERY, &arg));
    return point;
}

TEST(a_gemm_is_right)
{
    assert_gemm_is_right(client_new());
}

TEST(an_empty_job_signals_its_fence)
{
    struct client *c = client_new();

    assert_ok(SUBMIT(c, .flags = 0));
    assert_ok(finish(c, submit_commands(c, c->stream, NULL, 0, 0)));
    assert_int_equal(stream_state(c, c->stream).completed, 2);
}

TEST(the_engines_of_a_job_are_ordered_by_its_packets)
{
    enum {
        N = 16,
        BYTES = N * N * 4
    };
    struct client *c = client_new();
    uint64_t hbm = new_buffer(c, PAGE, HBM).va;
    struct packets in = { 0 }, mme = { 0 }, out = { 0 };
    struct drm_qnpu_commands commands[3];
    float *data = (float *)c->data.words;

    gemm_operands(data, data + N * N, N, 5);
    emit_copy(&in, hbm, c->data.va, 2 * BYTES);
    emit_signal(&in, 0, 1);
    emit_wait(&mme, 0, 1);
    emit_gemm(&mme, hbm + 2 * BYTES, hbm, hbm + BYTES, N);
    emit_signal(&mme, 1, 1);
    emit_wait(&out, 1, 1);
    emit_copy(&out, c->data.va + 2 * BYTES, hbm + 2 * BYTES, BYTES);
    commands[0] = place(c, QNPU_ENGINE_DMA0, &out);
    commands[1] = place(c, QNPU_ENGINE_MME, &mme);
    commands[2] = place(c, QNPU_ENGINE_DMA1, &in);
    assert_ok(finish(c, submit_commands(c, c->stream, commands, 3, 0)));
    assert_int_equal(gemm_errors(data + 2 * N * N, data, data + N * N, N), 0);
}

TEST(a_job_reads_its_parameters)
{
    struct client *c = client_new();
    struct drm_qnpu_commands commands;
    struct packets p = { 0 };

    c->data.words[12] = 0xabcdef012345;
    emit_store_param(&p, c->data.va, 2);
    commands = place(c, DMA, &p);
    assert_ok(SUBMIT(c, .commands = ARRAY_OF(&commands, 1),
                     .params_va = c->data.va + 80, .param_count = 3));
    assert_ok(stream_wait(c->fd, c->stream, 1, PATIENCE));
    assert_int_equal(c->data.words[0], 0xabcdef012345);
}

TEST(more_jobs_than_a_ring_holds_run_in_order)
{
    enum {
        JOBS = 600
    };
    struct client *c = client_new();
    struct buffer commands = new_buffer(c, 128 * KIB, HOST);
    uint64_t used = 0;
    pid_t pid;

    shut_gate(c, c->stream);
    /* In case submitting blocks while the stream is full. */
    IN_CHILD(pid) {
        sleep_ns(200 * MS);
        open_gate(c);
    }
    c->data.words[0] = 42;
    for (uint64_t i = 0; i < JOBS; i++) {
        struct packets p = { 0 };
        struct drm_qnpu_commands job = { DMA, 0, commands.va + used };

        /*
         * Each job copies the word to the next slot, so a job that ran out of
         * order would lose it.
         */
        emit_copy(&p, c->data.va + 8 * (i + 1), c->data.va + 8 * i, 8);
        memcpy((char *)commands.words + used, p.bytes, p.size);
        job.size = p.size;
        used += p.size;
        assert_ok(SUBMIT(c, .commands = ARRAY_OF(&job, 1)));
    }
    join(pid);
    assert_ok(stream_wait(c->fd, c->stream, JOBS + 1, PATIENCE));
    assert_int_equal(c->data.words[JOBS], 42);
}

TEST(a_job_waits_for_a_fence_of_another_stream)
{
    struct client *c = client_new();
    uint32_t gate = shut_gate(c, new_stream(c));
    uint32_t first = submit_store(c, c->stream, c->data.va, 1, gate);
    uint32_t second = submit_store(c, c->stream, c->data.va + 8, 2, 0);

    assert_true(is_pending(c, first));
    assert_true(is_pending(c, second));
    assert_int_equal(c->data.words[0] | c->data.words[1], 0);
    open_gate(c);
    assert_ok(finish(c, second));
    assert_int_equal(c->data.words[0], 1);
}

TEST(a_timeline_orders_jobs_across_streams)
{
    enum {
        JOBS = 20
    };
    struct client *c = client_new();
    uint32_t streams[] = { new_stream(c), new_stream(c) };
    uint32_t timeline = new_syncobj(c);
    /* Points are 64 bits wide. */
    uint64_t base = UINT32_MAX - JOBS / 2;
    struct drm_qnpu_sync first = { timeline, DRM_QNPU_SYNC_SIGNAL, base };

    shut_gate(c, c->stream);
    assert_ok(SUBMIT(c, .syncs = ARRAY_OF(&first, 1)));
    c->data.words[0] = 42;
    for (uint64_t i = 0; i < JOBS; i++) {
        struct drm_qnpu_sync syncs[] = {
            { timeline, DRM_QNPU_SYNC_SIGNAL, base + i + 1 },
            { timeline, 0, base + i },
        };
        struct drm_qnpu_commands commands;
        struct packets p = { 0 };

        emit_copy(&p, c->data.va + 8 * (i + 1), c->data.va + 8 * i, 8);
        commands = place(c, DMA, &p);
        assert_ok(CALL(c->fd, SUBMIT, submit, .stream = streams[i % 2],
                       .commands = ARRAY_OF(&commands, 1),
                       .syncs = ARRAY_OF(syncs, 2)));
    }
    assert_errno(syncobj_wait(c->fd, timeline, base + 1, 20 * MS), ETIME);
    assert_int_equal(timeline_value(c, timeline), 0);
    open_gate(c);
    assert_ok(syncobj_wait(c->fd, timeline, base + JOBS, PATIENCE));
    assert_int_equal(timeline_value(c, timeline), base + JOBS);
    assert_int_equal(c->data.words[JOBS], 42);
}

TEST(a_job_may_wait_for_and_signal_the_same_syncobj)
{
    struct client *c = client_new();
    uint32_t fence = shut_gate(c, new_stream(c));
    struct drm_qnpu_sync syncs[] = {
        { fence, DRM_QNPU_SYNC_SIGNAL, 0 },
        { fence, 0, 0 },
    };

    assert_ok(SUBMIT(c, .syncs = ARRAY_OF(syncs, 2)));
    assert_true(is_pending(c, fence));
    open_gate(c);
    assert_ok(finish(c, fence));
    assert_int_equal(stream_state(c, c->stream).completed, 1);
}

TEST(a_sync_file_carries_a_fence_to_another_device)
{
    struct client *c = client_new(), *other = client_on(other_device());
    uint32_t imported = new_syncobj(other), fence;
    struct pollfd file = { .events = POLLIN };

    assert_ok(syncobj_export(c->fd, shut_gate(c, c->stream), &file.fd));
    assert_ok(syncobj_import(other->fd, imported, file.fd));
    fence = submit_store(other, other->stream, other->data.va, 1, imported);
    assert_true(is_pending(other, fence));
    assert_int_equal(poll(&file, 1, 0), 0);
    open_gate(c);
    assert_int_equal(poll(&file, 1, PATIENCE / MS), 1);
    assert_ok(sync_file_error(file.fd));
    assert_ok(finish(other, fence));
    assert_int_equal(other->data.words[0], 1);
}

TEST(invalid_commands_and_parameters_are_refused)
{
    struct client *c = client_new();
    uint64_t va = c->data.va;
    const struct drm_qnpu_commands bad[][2] = {
        { { DMA, 8, va }, { QNPU_ENGINE_COUNT, 8, va } },
        { { DMA, 8, va }, { UINT32_MAX, 8, va } },
        { { DMA, 8, va }, { DMA, 8, va } },
        { { DMA, 0, va }, { DMA, 0, va } },
        { { DMA, 8, va }, { QNPU_ENGINE_MME, 12, va } },
        { { DMA, 8, va }, { QNPU_ENGINE_MME, 8, va + 4 } },
    };

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        if (SUBMIT(c, .commands = ARRAY_OF(bad[i], 2)) != EINVAL) {
            failf("commands %zu did not give EINVAL", i);
        }
    }
    assert_errno(SUBMIT(c, .flags = 1), EINVAL);
    assert_errno(SUBMIT(c, .pad = 1), EINVAL);
    assert_errno(SUBMIT(c, .params_va = va + 4, .param_count = 1), EINVAL);
    assert_errno(
        SUBMIT(c, .params_va = va, .param_count = QNPU_JOB_MAX_PARAMS + 1),
        EINVAL);
    assert_errno(SUBMIT(c, .commands = { 8, 1, POINTER(bad) }), EINVAL);
    assert_errno(SUBMIT(c, .commands = { sizeof(bad[0][0]), 1, 8 }), EFAULT);
    assert_ok(run_store(c, va, 1));
    assert_int_equal(stream_state(c, c->stream).completed, 1);
}

TEST(a_submit_with_an_invalid_sync_queues_and_signals_nothing)
{
    struct client *c = client_new();
    uint32_t out = new_syncobj(c), empty = new_syncobj(c);
    const struct drm_qnpu_sync bad[] = {
        { empty, 0, 0 },
        { empty, 0, 9 },
        { empty, DRM_QNPU_SYNC_SIGNAL | 2, 0 },
        { NO_SUCH_HANDLE, 0, 0 },
        { NO_SUCH_HANDLE, DRM_QNPU_SYNC_SIGNAL, 0 },
    };
    struct drm_qnpu_sync syncs[2] = { { out, DRM_QNPU_SYNC_SIGNAL, 0 } };

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        syncs[1] = bad[i];
        assert_either(SUBMIT(c, .syncs = ARRAY_OF(syncs, 2)), EINVAL,
                      bad[i].handle == empty ? EINVAL : ENOENT);
    }
    assert_either(SUBMIT(c, .syncs = ARRAY_OF(syncs, UINT32_MAX)), EINVAL,
                  E2BIG);
    assert_errno(SUBMIT(c, .syncs = { sizeof(syncs[0]), 1, 8 }), EFAULT);
    /* A syncobj with no fence cannot be waited for. */
    assert_errno(syncobj_wait(c->fd, out, 0, 0), EINVAL);
    assert_ok(run_store(c, c->data.va, 1));
    assert_int_equal(stream_state(c, c->stream).completed, 1);
}

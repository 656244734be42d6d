/* SPDX-License-Identifier: MIT */
/* Times GEMMs on the MME, as one job that loops over them. */
#include "bench.h"

#define ONE_F32 0x3f800000

enum {
    REGISTER_REPEAT,
    REGISTER_WHICH,
};

typedef struct Job {
    const Session *session;
    struct accel_cmdbuf *cmdbuf;
} Job;

static struct qnpu_matrix matrix(enum accel_dtype dtype,
                                 const struct accel_buffer *buffer,
                                 uint64_t row_step, uint64_t col_step)
{
    uint64_t size = accel_dtype_size(dtype);

    return (struct qnpu_matrix){
        .dtype = dtype,
        .view = { accel_buffer_address(buffer),
                  { col_step * size, row_step * size } },
    };
}

/* Parameter 0 says how often to repeat. */
static void emit(struct accel_cmdbuf *cmdbuf, const Product *p,
                 const struct accel_buffer *a, const struct accel_buffer *b,
                 const struct accel_buffer *c, enum accel_dtype result)
{
    const enum qnpu_engine mme = QNPU_ENGINE_MME;
    Shape s = p->shape;
    struct qnpu_gemm gemm = {
        .m = s.m,
        .n = s.n,
        .k = s.k,
        .batch = { 1, 1, 1 },
        .alpha = ONE_F32,
        .a = matrix(p->dtype, a, s.k, 1),
        .b = p->layout == LAYOUT_KN ? matrix(p->dtype, b, s.n, 1)
                                    : matrix(p->dtype, b, 1, s.k),
        .c = matrix(result, c, s.n, 1),
    };

    check(accel_cmdbuf_begin_loop(cmdbuf, mme, REGISTER_REPEAT, 0));
    check(accel_cmdbuf_patch(cmdbuf, mme, offsetof(struct qnpu_loop, count),
                             QNPU_SOURCE_PARAM, 0, 1));
    check(accel_cmdbuf_begin_loop(cmdbuf, mme, REGISTER_WHICH, p->count));
    check(accel_cmdbuf_emit(cmdbuf, mme, QNPU_OP_GEMM, &gemm, sizeof(gemm)));
    check(accel_cmdbuf_patch(cmdbuf, mme,
                             offsetof(struct qnpu_gemm, b.view.addr),
                             QNPU_SOURCE_REGISTER, REGISTER_WHICH,
                             (int64_t)(accel_buffer_size(b) / p->count)));
    check(accel_cmdbuf_patch(cmdbuf, mme,
                             offsetof(struct qnpu_gemm, c.view.addr),
                             QNPU_SOURCE_REGISTER, REGISTER_WHICH,
                             (int64_t)(accel_buffer_size(c) / p->count)));
    check(accel_cmdbuf_end_loop(cmdbuf, mme));
    check(accel_cmdbuf_end_loop(cmdbuf, mme));
}

static void run_job(void *context, uint64_t repeats)
{
    const Job *job = context;

    session_run(job->session, job->cmdbuf, &repeats, 1);
}

static enum accel_dtype usual_result(enum accel_dtype dtype)
{
    if (dtype == ACCEL_I8) {
        return ACCEL_I32;
    }
    return accel_dtype_size(dtype) == 1 ? ACCEL_BF16 : dtype;
}

double model_product(const Session *session, const Product *p)
{
    const enum accel_memory hbm = ACCEL_MEMORY_HBM;
    enum accel_dtype result = usual_result(p->dtype);
    uint64_t size = accel_dtype_size(p->dtype), before, after;
    Shape s = p->shape;
    struct accel_buffer *a = session_buffer(session, hbm, s.m * s.k * size);
    struct accel_buffer *b = session_buffer(session, hbm, s.k * s.n * size);
    struct accel_buffer *c =
        session_buffer(session, hbm, s.m * s.n * accel_dtype_size(result));
    Job job = { .session = session };

    check(accel_cmdbuf_create(session->device, &job.cmdbuf));
    emit(job.cmdbuf, p, a, b, c, result);
    check(accel_stream_synchronize(session->stream, ACCEL_FOREVER));
    check(accel_stream_get_counter(session->stream, "modelled_ps", &before));
    run_job(&job, 1);
    check(accel_stream_get_counter(session->stream, "modelled_ps", &after));
    accel_cmdbuf_destroy(job.cmdbuf);
    accel_buffer_destroy(a);
    accel_buffer_destroy(b);
    accel_buffer_destroy(c);
    return (double)(after - before -
                    1000 * session_parameter(session, "launch-ns")) /
           1e12;
}

Timing time_product(const Session *session, const Product *p, unsigned rounds)
{
    const enum accel_memory hbm = ACCEL_MEMORY_HBM;
    uint64_t size = accel_dtype_size(p->dtype);
    Shape s = p->shape;
    struct accel_buffer *a = session_buffer(session, hbm, s.m * s.k * size);
    struct accel_buffer *b =
        session_buffer(session, hbm, p->count * s.k * s.n * size);
    struct accel_buffer *c =
        session_buffer(session, hbm, p->count * s.m * s.n * 4);
    Job job = { .session = session };
    Timing timing;
    void *result;

    /* Poison the result with a value that is never right, in either type. */
    check(accel_stream_fill(session->stream, c, 0, accel_buffer_size(c), 0x7f));
    session_fill(session, a, p->dtype, SIDE_A);
    session_fill(session, b, p->dtype, SIDE_B);
    check(accel_cmdbuf_create(session->device, &job.cmdbuf));
    emit(job.cmdbuf, p, a, b, c, p->dtype == ACCEL_I8 ? ACCEL_I32 : ACCEL_F32);

    timing = measure(run_job, &job, rounds, ROUND_SECONDS);

    check(accel_buffer_map(c, &result));
    product_check(p, result);
    accel_cmdbuf_destroy(job.cmdbuf);
    accel_buffer_destroy(a);
    accel_buffer_destroy(b);
    accel_buffer_destroy(c);
    return timing;
}

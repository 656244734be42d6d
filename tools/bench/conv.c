/* SPDX-License-Identifier: MIT */
/* accel-bench conv: the rate of one convolution. */
#include "bench.h"
#include "common/layer.h"

#define ONE_F32 0x3f800000

typedef struct Job {
    const Session *session;
    struct accel_cmdbuf *cmdbuf;
} Job;

/* Creates square images in a new *@buffer, with channels innermost. */
static struct qnpu_matrix images_new(const Session *session,
                                     enum accel_dtype dtype, uint64_t count,
                                     uint64_t side, uint64_t channels,
                                     struct accel_buffer **buffer)
{
    uint64_t size = accel_dtype_size(dtype), pixel = channels * size;

    *buffer =
        session_buffer(session, ACCEL_MEMORY_HBM, count * side * side * pixel);
    return (struct qnpu_matrix){
        .dtype = dtype,
        .view = { accel_buffer_address(*buffer),
                  { pixel, side * pixel, size, side * side * pixel } },
    };
}

static void run_job(void *context, uint64_t repeats)
{
    const Job *job = context;

    session_run(job->session, job->cmdbuf, &repeats, 1);
}

static void run(const Options *options)
{
    const enum qnpu_engine mme = QNPU_ENGINE_MME;
    const Layer *l = &options->layer;
    enum accel_dtype dtype = options->dtype;
    Session session = session_open(options, STREAM_USER);
    struct accel_buffer *image, *weights, *output;
    struct qnpu_conv_axis axis = { l->side, layer_side(l), l->window, l->stride,
                                   1,       l->window / 2 };
    struct qnpu_conv conv = {
        .images = 1,
        .groups = l->groups,
        .in_channels = l->in / l->groups,
        .out_channels = l->out / l->groups,
        .axis = { axis, axis },
        .alpha = ONE_F32,
        .input = images_new(&session, dtype, 1, l->side, l->in, &image),
        .weights = images_new(&session, dtype, l->out, l->window,
                              l->in / l->groups, &weights),
        .output =
            images_new(&session, dtype == ACCEL_I8 ? ACCEL_I32 : ACCEL_F32, 1,
                       axis.output, l->out, &output),
    };
    Job job = { .session = &session };
    json_t *facts = json_object();
    Timing timing;
    void *result;

    /* Poison the result with a value that is never right, in either type. */
    check(accel_stream_fill(session.stream, output, 0,
                            accel_buffer_size(output), 0x7f));
    session_fill(&session, image, dtype, SIDE_A);
    session_fill(&session, weights, dtype, SIDE_B);
    check(accel_cmdbuf_create(session.device, &job.cmdbuf));
    check(accel_cmdbuf_begin_loop(job.cmdbuf, mme, 0, 0));
    check(accel_cmdbuf_patch(job.cmdbuf, mme, offsetof(struct qnpu_loop, count),
                             QNPU_SOURCE_PARAM, 0, 1));
    check(
        accel_cmdbuf_emit(job.cmdbuf, mme, QNPU_OP_CONV, &conv, sizeof(conv)));
    check(accel_cmdbuf_end_loop(job.cmdbuf, mme));

    timing = measure(run_job, &job, options->rounds, ROUND_SECONDS);

    check(accel_buffer_map(output, &result));
    layer_check(options, result);
    accel_cmdbuf_destroy(job.cmdbuf);
    accel_buffer_destroy(image);
    accel_buffer_destroy(weights);
    accel_buffer_destroy(output);
    session_close(&session, facts);
    layer_report(options, facts, timing);
}

const Command conv_command = {
    BENCH_COMMAND("conv", "the rate of a convolution"),
    .cli.example = "accel-bench conv " LAYER_EXAMPLE,
    .cli.options = CLI_LIST(LAYER_OPTIONS, "device=0", "rounds=7", "json"),
    .run = run,
};

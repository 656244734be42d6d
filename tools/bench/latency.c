/* SPDX-License-Identifier: MIT */
/* accel-bench latency: from submitting an empty job to seeing it end. */
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

#define INTERRUPT_FILES "/sys/kernel/debug/accel/*:*/irq_round_trip_ns"

/* Fewer than a stream holds, so that no submit waits for room. */
#define BATCH_JOBS 100
#define BATCH_ROUNDS 21

#define LONG_JOB_SIDE UINT64_C(2048)

/* Lets the long job resume, so that each short job has to preempt it. */
#define LONG_JOB_PAUSE_US 3000

typedef struct LongJob {
    Session session;
    /* The process that owns the job, if it is not this one. */
    pid_t child;
    int socket;
} LongJob;

static void run_empty_jobs(void *session, uint64_t repeats)
{
    for (uint64_t i = 0; i < repeats; i++) {
        session_run(session, NULL, NULL, 0);
    }
}

static void run_batches(void *context, uint64_t repeats)
{
    struct accel_job job = { .struct_size = sizeof(job) };
    const Session *session = context;

    for (uint64_t i = 0; i < repeats * BATCH_JOBS; i++) {
        check(accel_stream_submit(session->stream, &job));
    }
    check(accel_stream_synchronize(session->stream, ACCEL_FOREVER));
}

static struct qnpu_matrix square(uint64_t address, enum accel_dtype dtype)
{
    uint64_t size = accel_dtype_size(dtype);

    return (struct qnpu_matrix){
        .dtype = dtype,
        .view = { address, { size, size * LONG_JOB_SIDE } },
    };
}

static Session start_endless_gemms(const Options *options)
{
    const uint64_t room = LONG_JOB_SIDE * LONG_JOB_SIDE * sizeof(float);
    Session session = session_open(options, STREAM_USER);
    struct accel_buffer *buffer =
        session_buffer(&session, ACCEL_MEMORY_HBM, 2 * room);
    struct qnpu_gemm gemm = {
        .m = LONG_JOB_SIDE,
        .n = LONG_JOB_SIDE,
        .k = LONG_JOB_SIDE,
        .batch = { 1, 1, 1 },
        .a = square(accel_buffer_address(buffer), ACCEL_BF16),
        .b = square(accel_buffer_address(buffer), ACCEL_BF16),
        .c = square(accel_buffer_address(buffer) + room, ACCEL_F32),
    };
    struct accel_job job = {
        .struct_size = sizeof(job),
        .buffers = &buffer,
        .buffer_count = 1,
    };

    memcpy(&gemm.alpha, &(float){ 1 }, sizeof(float));
    check(accel_cmdbuf_create(session.device, &job.cmdbuf));
    check(accel_cmdbuf_begin_loop(job.cmdbuf, QNPU_ENGINE_MME, 0, INT64_MAX));
    check(accel_cmdbuf_emit(job.cmdbuf, QNPU_ENGINE_MME, QNPU_OP_GEMM, &gemm,
                            sizeof(gemm)));
    check(accel_cmdbuf_end_loop(job.cmdbuf, QNPU_ENGINE_MME));
    check(accel_stream_submit(session.stream, &job));
    accel_cmdbuf_destroy(job.cmdbuf);
    accel_buffer_destroy(buffer);
    return session;
}

static void stop_endless_gemms(Session *session)
{
    if (accel_stream_synchronize(session->stream, 0) != ACCEL_ERROR_TIMEOUT) {
        fail("the long job ended early: %s", accel_last_error());
    }
    accel_stream_destroy(session->stream);
    accel_device_close(session->device);
}

/*
 * Starts the job in another process. On the sim backend, a chip belongs to one
 * process, so the job starts in this one.
 */
static LongJob long_job_start(const Options *options, const Session *ours)
{
    LongJob job = { 0 };
    int sockets[2];
    char byte = 0;

    if (!strcmp(accel_device_backend(ours->device), "sim")) {
        job.session = start_endless_gemms(options);
        return job;
    }
    job.child = socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ? -1 : fork();
    if (job.child < 0) {
        fail("cannot start a process: %s", strerror(errno));
    }
    job.socket = sockets[job.child == 0];
    close(sockets[job.child != 0]);
    if (job.child == 0) {
        job.session = start_endless_gemms(options);
        /* Report that the job runs, and wait for the parent to hang up. */
        if (write(job.socket, &byte, 1) != 1 || read(job.socket, &byte, 1)) {
            _exit(EXIT_FAILURE);
        }
        stop_endless_gemms(&job.session);
        _exit(EXIT_SUCCESS);
    }
    if (read(job.socket, &byte, 1) != 1) {
        fail("the long job did not start");
    }
    return job;
}

static void long_job_stop(LongJob *job)
{
    int status;

    if (!job->child) {
        stop_endless_gemms(&job->session);
        return;
    }
    close(job->socket);
    if (waitpid(job->child, &status, 0) < 0 || status) {
        fail("the long job's process failed");
    }
}

/* The driver times a command that does nothing but interrupt. Root only. */
static void add_interrupt_time(json_t *facts, unsigned device)
{
    FILE *file = NULL;
    char line[32];
    glob_t found;

    if (glob(INTERRUPT_FILES, 0, NULL, &found) == 0 &&
        device < found.gl_pathc) {
        file = fopen(found.gl_pathv[device], "r");
    }
    globfree(&found);
    if (file && fgets(line, sizeof(line), file)) {
        json_object_set_new(facts, "interrupt_ns",
                            json_integer(strtoll(line, NULL, 10)));
    }
    if (file) {
        fclose(file);
    }
}

static void run(const Options *options)
{
    Session session = session_open(options, options->stream);
    struct accel_buffer **buffers =
        allocate((options->buffers + 1) * sizeof(*buffers));
    json_t *facts =
        json_pack("{ss si sb}", "stream", stream_names[options->stream],
                  "buffers", options->buffers, "long_job", options->long_job);
    LongJob long_job = { 0 };
    Timing timing, batch;

    for (unsigned i = 0; i < options->buffers; i++) {
        buffers[i] = session_buffer(&session, ACCEL_MEMORY_HBM, 1);
    }
    if (options->long_job) {
        long_job = long_job_start(options, &session);
    }

    timing = options->long_job
                 ? measure_apart(run_empty_jobs, &session, options->rounds,
                                 LONG_JOB_PAUSE_US)
                 : measure(run_empty_jobs, &session, options->rounds, 0);
    batch = measure(run_batches, &session, BATCH_ROUNDS, 0);
    json_object_set_new(facts, "submit_ns",
                        json_integer(batch.median * 1e9 / BATCH_JOBS));

    if (options->long_job) {
        long_job_stop(&long_job);
    } else if (options->stream == STREAM_KERNEL &&
               !strcmp(accel_device_backend(session.device), "drm")) {
        add_interrupt_time(facts, options->device);
    }
    for (unsigned i = 0; i < options->buffers; i++) {
        accel_buffer_destroy(buffers[i]);
    }
    free(buffers);
    session_close(&session, facts);
    report(options, "latency", facts, timing, UNIT_US, 1);
}

const Command latency_command = {
    BENCH_COMMAND("latency", "the round trip of an empty job"),
    .cli.example = "accel-bench latency --stream poll",
    .cli.options = CLI_LIST("stream=kernel", "buffers=10", "long-job",
                            "device=0", "rounds=1000", "json"),
    .run = run,
};

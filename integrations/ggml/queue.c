/* SPDX-License-Identifier: MIT */
/*
 * Runs jobs so that a hang is detected, but a long, healthy job is not killed.
 */
#include "queue.h"

/* What a slow host does in a fraction of the driver's default budget. */
#define SHORT_WORK 25e9
/* The same budget. A long job is hung if it makes no progress for this long. */
#define STALL_SECONDS 10
#define SECOND_NS 1000000000

void queue_close(Queue *queue)
{
    accel_stream_destroy(queue->short_jobs);
    accel_stream_destroy(queue->long_jobs);
    queue->short_jobs = queue->long_jobs = NULL;
}

enum accel_status queue_choose(Queue *queue, double work,
                               struct accel_stream **stream)
{
    bool is_long = work > SHORT_WORK;
    struct accel_stream **own =
        is_long ? &queue->long_jobs : &queue->short_jobs;
    const struct accel_stream_options options = {
        .struct_size = sizeof(options),
        .flags = queue->flags | (is_long ? ACCEL_STREAM_USER_MODE : 0),
    };

    *stream = NULL;
    if (!*own) {
        TRY(accel_stream_create(queue->device, &options, own));
    }
    *stream = *own;
    return ACCEL_OK;
}

static uint64_t counter(struct accel_stream *stream, const char *name)
{
    uint64_t value = 0;

    if (stream && accel_stream_get_counter(stream, name, &value) != ACCEL_OK) {
        return 0;
    }
    return value;
}

uint64_t queue_counter(const Queue *queue, const char *name)
{
    return counter(queue->short_jobs, name) + counter(queue->long_jobs, name);
}

static enum accel_status wait_while_it_works(struct accel_stream *stream)
{
    enum accel_status status = ACCEL_ERROR_TIMEOUT;
    uint64_t seen = 0;

    for (int idle = 0; idle < STALL_SECONDS; idle++) {
        status = accel_stream_synchronize(stream, SECOND_NS);
        if (status != ACCEL_ERROR_TIMEOUT) {
            break;
        }

        uint64_t done = counter(stream, "mme_ops") +
                        counter(stream, "tpc_instructions") +
                        counter(stream, "dma_bytes");

        if (done != seen) {
            seen = done;
            idle = 0;
        }
    }
    return status;
}

bool queue_finish(Queue *queue, struct accel_stream *stream,
                  enum accel_status queued, const char *what)
{
    enum accel_status status = ACCEL_OK;

    if (queued != ACCEL_OK) {
        GGML_LOG_ERROR("%s: cannot start %s: %s\n", queue->name, what,
                       accel_last_error());
    }
    if (stream) {
        status = stream == queue->long_jobs
                     ? wait_while_it_works(stream)
                     : accel_stream_synchronize(stream, ACCEL_FOREVER);
    }
    if (status == ACCEL_ERROR_TIMEOUT) {
        GGML_LOG_ERROR("%s: %s hung: the device did nothing for %d s\n",
                       queue->name, what, STALL_SECONDS);
        accel_stream_destroy(queue->long_jobs);
        queue->long_jobs = NULL;
    } else if (status != ACCEL_OK) {
        GGML_LOG_ERROR("%s: %s failed: %s\n", queue->name, what,
                       accel_last_error());
    }
    return queued == ACCEL_OK && status == ACCEL_OK;
}

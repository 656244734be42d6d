/* SPDX-License-Identifier: MIT */
/*
 * Runs jobs so that a hang is detected, but a long, healthy job is not killed.
 */
#ifndef GGML_QNPU_QUEUE_H
#define GGML_QNPU_QUEUE_H

#include "util.h"

/* Work is counted in operations of a matrix product. */
#define WORK_PER_BYTE 8
/* The cost of converting one weight to or from a quantised type. */
#define WORK_PER_CONVERSION 100

typedef struct Queue {
    struct accel_device *device;
    const char *name;
    uint32_t flags;
    /*
     * The driver's watchdog covers short jobs, and ours covers long ones. Each
     * stream is created on demand.
     */
    struct accel_stream *short_jobs, *long_jobs;
} Queue;

void queue_close(Queue *queue);

enum accel_status queue_choose(Queue *queue, double work,
                               struct accel_stream **stream);
/*
 * Waits for what was queued since queue_choose(), which may have left @stream
 * NULL. @queued is the status of queuing it. Logs any failure under the name
 * @what.
 */
bool queue_finish(Queue *queue, struct accel_stream *stream,
                  enum accel_status queued, const char *what);

uint64_t queue_counter(const Queue *queue, const char *name);

#endif

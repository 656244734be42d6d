/* SPDX-License-Identifier: MIT */
/* The internals of a stream, for events, recipes and communicators. */
#ifndef LIBACCEL_RUNTIME_STREAM_H
#define LIBACCEL_RUNTIME_STREAM_H

#include "runtime/queue.h"

struct accel_device *stream_device(const struct accel_stream *stream);
uint64_t stream_sram_size(const struct accel_stream *stream);

/*
 * HBM of at least @size bytes that all jobs of the stream share for their
 * intermediate values. The caller releases it with accel_buffer_destroy().
 */
enum accel_status stream_get_workspace(struct accel_stream *stream,
                                       uint64_t size,
                                       struct accel_buffer **buffer);

/* The buffer that kernels print to. It lasts as long as the stream. */
enum accel_status stream_get_log(struct accel_stream *stream,
                                 struct accel_buffer **buffer);

/*
 * Calls @work with the queue that takes the stream's next job. If that queue
 * turns out to have ended while it was idle, calls it again with a new one.
 */
enum accel_status stream_with_queue(struct accel_stream *stream,
                                    enum accel_status (*work)(struct queue *,
                                                              void *),
                                    void *argument);
enum accel_status stream_submit(struct accel_stream *stream,
                                struct queue_job *job);

#endif

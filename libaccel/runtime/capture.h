/* SPDX-License-Identifier: MIT */
/*
 * The hooks through which the runtime records a capture. Apart from
 * capture_open(), they are called only if the device has a capture. A failure
 * ends the capture, and every later hook that returns a status returns that
 * failure.
 *
 * Take the capture's lock after a queue's.
 */
#ifndef LIBACCEL_RUNTIME_CAPTURE_H
#define LIBACCEL_RUNTIME_CAPTURE_H

#include "runtime/queue.h"

/* Gives the device a capture if ACCEL_CAPTURE is set. */
enum accel_status capture_open(struct accel_device *device, unsigned index);
void capture_close(struct accel_device *device);

void capture_buffer(struct accel_buffer *buffer, bool host);
void capture_buffer_end(struct accel_buffer *buffer);

enum capture_exposure {
    CAPTURE_MAPPED,  /* the capture has seen every change so far */
    CAPTURE_WRAPPED, /* it already had contents */
    CAPTURE_SHARED,  /* likewise, and other devices may write it */
};

/* From now on the buffer can change without an API call. */
void capture_watch(struct accel_buffer *buffer, enum capture_exposure exposure);
/*
 * Copies from @src into the buffer or, if @src is NULL, from it to @dst. @data
 * is the buffer's mapping.
 */
enum accel_status capture_transfer(struct accel_buffer *buffer, char *data,
                                   uint64_t offset, void *dst, const void *src,
                                   size_t size);

/* Returns the stream's id. */
uint64_t capture_stream(struct accel_device *device,
                        const struct drm_qnpu_stream_create *args);
void capture_stream_end(struct accel_device *device, uint64_t id);

/*
 * Between these two the caller runs the job to its end, and nothing else is
 * captured. The second is called only if the first succeeds.
 */
enum accel_status capture_job(struct accel_device *device, uint64_t stream,
                              const struct queue_job *job,
                              const struct backend_job *sent);
/* @failure is NULL for success. */
enum accel_status capture_job_end(struct accel_device *device,
                                  const struct queue_job *job,
                                  const struct failure *failure);

#endif

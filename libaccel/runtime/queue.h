/* SPDX-License-Identifier: MIT */
/*
 * A submission queue: one of the driver's streams, and the jobs in flight on
 * it. It ends permanently at its first failure, and its accel_stream then
 * creates a new one. An event keeps a reference to its queue, so recovery
 * cannot change what the event reports.
 */
#ifndef LIBACCEL_RUNTIME_QUEUE_H
#define LIBACCEL_RUNTIME_QUEUE_H

#include "runtime/cmdbuf.h"
#include "runtime/failure.h"

#define WORDS_OF(type) (sizeof(type) / sizeof(uint64_t))
#define PACKET_HEADER(op, body_type, patches) \
    ((struct qnpu_packet){ QNPU_OP_##op, (patches), WORDS_OF(body_type), 0 })

struct queue;

struct queue_job {
    /* A sealed command buffer, whose parameters are then in @words. */
    struct accel_cmdbuf *cmdbuf;
    const struct cmdbuf_image *image;
    /* Or the name of an internal job, whose packets are in @words. */
    const char *name;
    const void *words;
    uint32_t word_count;
    struct accel_buffer *const *buffers;
    size_t buffer_count;
    /* The range of the first buffer that an internal job writes. */
    uint64_t written_offset, written_size;
    /* Set for the internal job that accel_stream_wait_event() submits. */
    bool checks_event;
    /* The host memory that it holds only to stage the caller's data. */
    uint64_t staged_bytes;
};

/* A point in a queue's life: the end of its first @count jobs. */
struct queue_point {
    struct queue *queue;
    uint64_t count;
    /* The last of them is a marker, which other queues can wait for. */
    bool marked;
};

enum accel_status queue_create(struct accel_device *device,
                               const struct accel_stream_options *options,
                               struct queue **queue);
/* Cancels what has not ended, and drops the creator's reference. */
void queue_destroy(struct queue *queue);

struct queue *queue_get(struct queue *queue);
void queue_put(struct queue *queue);
struct accel_device *queue_device(const struct queue *queue);
struct backend_stream *queue_stream(const struct queue *queue);
/* Where the memory pool keeps this queue's arena, under the pool's lock. */
struct pool_arena **queue_arena(struct queue *queue);

/* These three wait for room, and return the queue's failure if it has ended. */
enum accel_status queue_submit(struct queue *queue,
                               const struct queue_job *job);
/* @point, which takes no reference, is valid even on failure. */
enum accel_status queue_mark(struct queue *queue, struct queue_point *point);
/* Later jobs start after @point, and only if its jobs succeed. */
enum accel_status queue_follow(struct queue *queue,
                               const struct queue_point *point);

uint64_t queue_submitted(const struct queue *queue);
enum accel_status queue_wait(struct queue *queue, uint64_t count,
                             int64_t deadline);
/* Whether the first @count jobs are known to have stopped accessing memory. */
bool queue_is_past(const struct queue *queue, uint64_t count);
/* Waits for that. It is no error if the jobs fail. */
enum accel_status queue_wait_until_past(struct queue *queue, uint64_t count);
/* The same for all jobs so far, on all of the device's queues. */
void queue_wait_all(struct accel_device *device);

/*
 * Updates the queue's state from the driver, and adds its counters to @counters
 * if that is not NULL.
 */
void queue_refresh(struct queue *queue, uint64_t counters[QNPU_COUNTER_END]);
/* Releases the resources of finished jobs on all of the device's queues. */
void queue_reap_all(struct accel_device *device);

/* NULL until the queue is known to have ended. */
const struct failure *queue_failure(const struct queue *queue);
/*
 * For a queue that has ended: the os_thread_id() of the thread that submitted
 * its lost job number @index, or zero if @index is past the last one.
 */
uint64_t queue_lost_job_thread(const struct queue *queue, unsigned index);

#endif

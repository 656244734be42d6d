/* SPDX-License-Identifier: MIT */
/* Submits jobs, and keeps their resources alive until they end. */
#include "runtime/queue_state.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/capture.h"

/* Past this much staged data in unfinished jobs, a submit waits. */
#define STAGED_MAX (UINT64_C(64) << 20)

/* Explains a negative errno that the driver gave for this queue. */
static enum accel_status explain(struct queue *queue, int err, const char *what)
{
    queue_refresh_locked(queue, false);
    return queue->ended ? failure_report(&queue->failure)
                        : error_from_errno(err, "%s", what);
}

/* Where the next @count words go: they must not wrap around. */
static uint64_t next_words(const struct queue *queue, uint32_t count)
{
    uint64_t left = RING_WORDS - queue->words_head % RING_WORDS;

    return queue->words_head + (count > left ? left : 0);
}

enum accel_status queue_make_room(struct queue *queue, uint32_t word_count)
{
    const struct qnpu_ring *ring = queue->stream->ring;

    if (ring && !queue->ended) {
        queue_complete_locked(queue, ring_completed(ring));
        if (!ring_is_active(ring)) {
            queue_refresh_locked(queue, false);
        }
    }
    while (!queue->ended) {
        uint64_t pending = queue->submitted - queue->completed;
        /*
         * Waiting in the driver costs an ioctl, so wait for many jobs at once.
         */
        uint64_t enough = queue->completed + 1 + (ring ? 0 : pending / 4);
        enum accel_status status;

        if (pending == 0) {
            /* Start over, so that one job at a time touches only one page. */
            queue->words_head = queue->words_tail = 0;
        }
        if (pending < queue->max_jobs && queue->staged_bytes < STAGED_MAX &&
            next_words(queue, word_count) + word_count - queue->words_tail <=
                RING_WORDS) {
            return ACCEL_OK;
        }
        pthread_mutex_unlock(&queue->lock);
        status = queue_wait(queue, enough, DEADLINE_NEVER);
        pthread_mutex_lock(&queue->lock);
        TRY(status);
    }
    return failure_report(&queue->failure);
}

static enum accel_status make_room_to_hold(struct queue *queue, size_t more)
{
    size_t needed = queue->held_head - queue->held_tail + more;
    size_t capacity = queue->held_capacity ? queue->held_capacity : 1024;
    struct accel_buffer **held;

    if (needed <= queue->held_capacity) {
        return ACCEL_OK;
    }
    while (capacity < needed) {
        capacity *= 2;
    }
    held = calloc(capacity, sizeof(*held));
    if (!held) {
        return error_no_memory();
    }
    for (size_t i = queue->held_tail; i != queue->held_head; i++) {
        held[i & (capacity - 1)] = queue->held[i & (queue->held_capacity - 1)];
    }
    free(queue->held);
    queue->held = held;
    queue->held_capacity = capacity;
    return ACCEL_OK;
}

int queue_send(struct queue *queue, const struct backend_job *job)
{
    const struct backend *ops = queue->device->ops;
    struct backend_stream *stream = queue->stream;

    if (!stream->ring) {
        return ops->submit(stream, job);
    }
    backend_write_job(stream->ring, stream->ring_jobs, job);
    ops->doorbell(stream, job->number + 1);
    return 0;
}

static void get_state(const struct queue *queue,
                      struct drm_qnpu_stream_state *state)
{
    if (queue->device->ops->stream_state(queue->stream, state, NULL)) {
        *state =
            (struct drm_qnpu_stream_state){ .status = DRM_QNPU_STREAM_LOST };
    }
}

/*
 * As queue_send(), whose result goes to @err, but records the job and waits for
 * its end. The queue learns of that end later, as it would without a capture.
 */
static enum accel_status send_captured(struct queue *queue,
                                       const struct queue_job *job,
                                       const struct backend_job *sent,
                                       uint64_t words_va, int *err)
{
    struct job_slot slot = { .cmdbuf = job->cmdbuf,
                             .name = job->name,
                             .checks_event = job->checks_event };
    struct accel_device *device = queue->device;
    struct drm_qnpu_stream_state state;
    enum accel_status status;
    struct failure failure;
    bool failed;

    /* If an earlier job has failed, this one will never run. */
    get_state(queue, &state);
    if (state.status != DRM_QNPU_STREAM_ACTIVE) {
        *err = queue_send(queue, sent);
        return ACCEL_OK;
    }

    TRY(accel_buffer_write(queue->buffer, words_va - queue->buffer->va.start,
                           job->words, job->word_count * sizeof(uint64_t)));
    TRY(capture_job(device, queue->capture_id, job, sent));
    *err = queue_send(queue, sent);
    failed = *err || device->ops->stream_wait(queue->stream, sent->number + 1,
                                              DEADLINE_NEVER);
    if (failed) {
        get_state(queue, &state);
        queue_describe(queue, &slot, &state, &failure);
    }
    status = capture_job_end(device, job, failed ? &failure : NULL);
    if (status != ACCEL_OK) {
        /* The chip has counted a job that the queue will not. */
        queue_refresh_locked(queue, true);
    }
    return status;
}

static void hold_buffers(struct queue *queue, const struct queue_job *job)
{
    for (size_t i = 0; i < job->buffer_count; i++) {
        struct accel_buffer *buffer = job->buffers[i];

        queue->held[queue->held_head++ & (queue->held_capacity - 1)] =
            buffer_get(buffer->home == queue ? buffer->slab : buffer);
    }
}

enum accel_status queue_push(struct queue *queue, const struct queue_job *job,
                             struct backend_job sent,
                             const struct queue_point *after)
{
    struct job_slot *slot = slot_of(queue, queue->submitted);
    uint64_t first = next_words(queue, job->word_count);
    size_t size = job->word_count * sizeof(uint64_t);
    uint64_t va = queue->buffer->va.start +
                  offsetof(struct queue_memory, words) +
                  first % RING_WORDS * sizeof(uint64_t);
    bool is_held = after || queue->sent < queue->submitted;
    int err = 0;

    TRY(make_room_to_hold(queue, job->buffer_count));
    if (is_held) {
        TRY(queue_wake_sender(queue));
    }
    *slot = (struct job_slot){
        .name = job->name,
        .thread = os_thread_id(),
        .checks_event = job->checks_event,
        .staged_bytes = job->staged_bytes,
        .own_commands = { QNPU_ENGINE_DMA0, size, va },
    };
    sent.number = queue->submitted;
    if (job->name) {
        sent.commands = &slot->own_commands;
        sent.command_count = size > 0;
    } else if (job->cmdbuf) {
        sent.commands = job->image->commands;
        sent.command_count = job->image->count;
        sent.params = size ? va : 0;
        sent.param_count = job->word_count;
    }

    if (queue->device->capture) {
        TRY(send_captured(queue, job, &sent, va, &err));
    } else {
        if (size) {
            memcpy(&queue->memory->words[first % RING_WORDS], job->words, size);
        }
        err = is_held ? 0 : queue_send(queue, &sent);
    }
    if (err) {
        return explain(queue, err, "cannot submit a job");
    }

    hold_buffers(queue, job);
    queue->words_head = first + job->word_count;
    queue->staged_bytes += job->staged_bytes;
    slot->cmdbuf = job->cmdbuf ? cmdbuf_get(job->cmdbuf) : NULL;
    slot->words_end = queue->words_head;
    slot->held_end = queue->held_head;
    slot->request = sent;
    if (after) {
        slot->after = *after;
        queue_get(after->queue);
    }
    if (!is_held) {
        atomic_store_explicit(&queue->sent, sent.number + 1,
                              memory_order_release);
    }
    atomic_store_explicit(&queue->submitted, sent.number + 1,
                          memory_order_release);
    return ACCEL_OK;
}

enum accel_status queue_submit(struct queue *queue, const struct queue_job *job)
{
    enum accel_status status;

    for (size_t i = 0; i < job->buffer_count; i++) {
        if (job->buffers[i]->home && job->buffers[i]->home != queue) {
            TRY(queue_follow_block(queue, job->buffers[i]));
        }
    }
    pthread_mutex_lock(&queue->lock);
    status = queue_make_room(queue, job->word_count);
    if (status == ACCEL_OK) {
        status = queue_push(queue, job, (struct backend_job){ 0 }, NULL);
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}

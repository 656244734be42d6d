/* SPDX-License-Identifier: MIT */
/* Makes one submission queue wait for a point in another. */
#include "runtime/queue_state.h"

/*
 * A fence signals whether or not its job succeeded, so the chip itself checks
 * an event, with two jobs. The marker stores its count, and runs only if all
 * earlier jobs succeeded. The check runs after the marker's fence. If it does
 * not find that count, it deadlocks on purpose, which ends its own queue.
 *
 * Where no fence can be used, the check is held (see queue_hold.c). It then
 * loads nothing, and so fails unless its packets are left out.
 */
struct marker_packets {
    struct qnpu_packet header;
    struct qnpu_store store;
};

struct check_packets {
    struct qnpu_packet load_header;
    struct qnpu_load load;
    struct qnpu_packet signal_header;
    struct qnpu_sync signal;
    struct qnpu_patch signal_loaded_value;
    struct qnpu_packet wait_header;
    struct qnpu_sync wait;
};

static enum accel_status push_marker(struct queue *queue)
{
    struct marker_packets packets = {
        .header = PACKET_HEADER(STORE, struct qnpu_store, 0),
    };
    struct queue_job job = {
        .name = "accel_stream_record",
        .words = &packets,
        .word_count = WORDS_OF(packets),
    };

    TRY(queue_make_room(queue, job.word_count));
    packets.store.addr = queue->buffer->va.start;
    packets.store.value = queue->submitted + 1;
    TRY(queue_push(queue, &job, (struct backend_job){ .awaited = true }, NULL));
    queue->marked = queue->submitted;
    return ACCEL_OK;
}

enum accel_status queue_mark(struct queue *queue, struct queue_point *point)
{
    enum accel_status status = ACCEL_OK;

    pthread_mutex_lock(&queue->lock);
    if (!queue->stream->ring && queue->completed < queue->submitted &&
        queue->marked < queue->submitted) {
        status = push_marker(queue);
    }
    *point = (struct queue_point){
        .queue = queue,
        .count = queue->submitted,
        .marked = queue->marked == queue->submitted,
    };
    pthread_mutex_unlock(&queue->lock);
    return status;
}

/* Notes that the queue's later jobs come after @point. */
static void note_followed(struct queue *queue, const struct queue_point *point)
{
    unsigned index = point->queue->id % FOLLOWED_MAX;

    if (queue->followed[index].id != point->queue->id ||
        queue->followed[index].count < point->count) {
        queue->followed[index].id = point->queue->id;
        queue->followed[index].count = point->count;
    }
}

/* @mark is the memory of @point's queue, if a fence can stand for the point. */
static enum accel_status push_check(struct queue *queue,
                                    const struct queue_point *point,
                                    struct accel_buffer *mark)
{
    struct check_packets packets = {
        .load_header = PACKET_HEADER(LOAD, struct qnpu_load, 0),
        .load = { .dtype = QNPU_I64, .addr = mark ? mark->va.start : 0 },
        .signal_header = PACKET_HEADER(SIGNAL, struct qnpu_sync, 1),
        .signal_loaded_value = {
            .word = offsetof(struct qnpu_sync, value) / sizeof(uint64_t),
            .source = QNPU_SOURCE_REGISTER,
            .scale = 1,
        },
        .wait_header = PACKET_HEADER(WAIT, struct qnpu_sync, 0),
        .wait = { .value = point->count },
    };
    struct queue_job job = {
        .name = "accel_stream_wait_event",
        .checks_event = true,
        .words = &packets,
        .word_count = WORDS_OF(packets),
    };
    struct backend_job order = { 0 };
    const struct queue_point *after = NULL;

    TRY(queue_make_room(queue, job.word_count));
    if (mark && queue->sent == queue->submitted) {
        job.buffers = &mark;
        job.buffer_count = 1;
        order.after = point->queue->stream;
        order.after_job = point->count - 1;
    } else {
        packets.load_header.opcode = QNPU_OP_NOP;
        after = queue->device->capture ? NULL : point;
    }
    TRY(queue_push(queue, &job, order, after));
    note_followed(queue, point);
    return ACCEL_OK;
}

enum accel_status queue_follow(struct queue *queue,
                               const struct queue_point *point)
{
    struct queue *other = point->queue;
    struct accel_buffer *mark = NULL;
    enum accel_status status;
    bool succeeded;

    if (other == queue) {
        return ACCEL_OK;
    }
    /* A capture runs each job as it is submitted, so it can hold none. */
    if (queue->device->capture) {
        TRY(queue_wait_until_past(other, point->count));
    }

    pthread_mutex_lock(&other->lock);
    if (other->stream->ring && !other->ended) {
        queue_complete_locked(other, ring_completed(other->stream->ring));
    }
    succeeded = other->completed >= point->count;
    if (!succeeded && !other->ended && point->marked &&
        other->sent >= point->count && other->device == queue->device &&
        !queue->stream->ring) {
        mark = buffer_get(other->buffer);
    }
    pthread_mutex_unlock(&other->lock);
    if (succeeded) {
        return ACCEL_OK;
    }

    pthread_mutex_lock(&queue->lock);
    status = push_check(queue, point, mark);
    pthread_mutex_unlock(&queue->lock);
    buffer_put(mark);
    return status;
}

/* Adds an empty job that is held until @point, whether or not that succeeds. */
static enum accel_status push_barrier(struct queue *queue,
                                      const struct queue_point *point)
{
    const struct queue_job job = { .name = "accel_pool_allocate" };
    unsigned index = point->queue->id % FOLLOWED_MAX;

    if (queue->followed[index].id == point->queue->id &&
        queue->followed[index].count >= point->count) {
        return ACCEL_OK;
    }
    TRY(queue_make_room(queue, 0));
    TRY(queue_push(queue, &job, (struct backend_job){ 0 }, point));
    note_followed(queue, point);
    return ACCEL_OK;
}

enum accel_status queue_follow_block(struct queue *queue,
                                     const struct accel_buffer *buffer)
{
    const struct queue_point point = { buffer->home, buffer->busy_until };
    enum accel_status status;

    if (queue->device->capture || queue_is_past(point.queue, point.count)) {
        return queue_wait_until_past(point.queue, point.count);
    }
    pthread_mutex_lock(&queue->lock);
    status = push_barrier(queue, &point);
    pthread_mutex_unlock(&queue->lock);
    return status;
}

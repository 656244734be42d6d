/* SPDX-License-Identifier: MIT */
/* Makes one submission queue wait for a point in another. */
#include "runtime/queue_state.h"

/*
 * A fence signals whether or not its job succeeded, so the chip itself checks
 * an event, with two jobs. The marker stores its count, and runs only if all
 * earlier jobs succeeded. The check runs after the marker's fence. If it does
 * not find that count, it deadlocks on purpose, which ends its own queue.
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
    TRY(queue_push(queue, &job, (struct backend_job){ .awaited = true }));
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

/* @mark is the memory of @point's queue; without it, the check just fails. */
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

    if (mark) {
        job.buffers = &mark;
        job.buffer_count = 1;
        order.after = point->queue->stream;
        order.after_job = point->count - 1;
    } else {
        packets.load_header.opcode = QNPU_OP_NOP;
    }
    TRY(queue_make_room(queue, job.word_count));
    return queue_push(queue, &job, order);
}

enum accel_status queue_follow(struct queue *queue,
                               const struct queue_point *point)
{
    struct queue *other = point->queue;
    struct accel_buffer *mark = NULL;
    enum accel_status status;

    if (other == queue) {
        return ACCEL_OK;
    }
    if (queue->stream->ring || !point->marked) {
        status = queue_wait(other, point->count, DEADLINE_NEVER);
        if (status != ACCEL_ERROR_JOB_FAILED) {
            return status;
        }
    }

    pthread_mutex_lock(&other->lock);
    if (other->completed >= point->count) {
        pthread_mutex_unlock(&other->lock);
        return ACCEL_OK;
    }
    if (!other->ended) {
        mark = buffer_get(other->buffer);
    }
    pthread_mutex_unlock(&other->lock);

    pthread_mutex_lock(&queue->lock);
    status = push_check(queue, point, mark);
    pthread_mutex_unlock(&queue->lock);
    buffer_put(mark);
    return status;
}

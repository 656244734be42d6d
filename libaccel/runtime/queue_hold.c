/* SPDX-License-Identifier: MIT */
/*
 * Holds jobs back from the driver until a point in another queue is reached.
 *
 * The driver orders streams with dma-fences, which must signal in bounded time.
 * A user-mode job may run for ever, so it has no fence, and no job that has one
 * may wait for it on the chip. Such a job is held here instead, with those
 * behind it, and a thread of the queue sends them when their turn has come.
 */
#include "runtime/queue_state.h"

#include <errno.h>

/* How soon the thread notices that its own queue has ended. */
#define PATIENCE_NS (10 * NS_PER_MS)

/* Drops the lock meanwhile. */
static enum accel_status await(struct queue *queue, struct queue_point point)
{
    enum accel_status status;

    queue_get(point.queue);
    pthread_mutex_unlock(&queue->lock);
    status = queue_wait(point.queue, point.count, os_deadline(PATIENCE_NS));
    queue_put(point.queue);
    pthread_mutex_lock(&queue->lock);
    return status;
}

static void send_next(struct queue *queue)
{
    struct job_slot *slot = slot_of(queue, queue->sent);
    int err = 0;

    if (slot->after.queue) {
        enum accel_status status = await(queue, slot->after);

        if (status == ACCEL_ERROR_TIMEOUT || queue->ended) {
            return;
        }
        if (status == ACCEL_OK) {
            slot->request.command_count = 0;
        } else if (!queue_failure(slot->after.queue)) {
            err = -EIO;
        }
    }
    if (!err) {
        err = queue_send(queue, &slot->request);
    }
    if (err) {
        queue->send_error = err;
        queue_refresh_locked(queue, true);
        return;
    }
    queue->sent++;
    pthread_cond_broadcast(&queue->changed);
}

static void *send_held_jobs(void *opaque)
{
    struct queue *queue = opaque;

    pthread_mutex_lock(&queue->lock);
    while (!queue->ended) {
        if (queue->sent < queue->submitted) {
            send_next(queue);
        } else {
            os_cond_wait(&queue->changed, &queue->lock, DEADLINE_NEVER);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

enum accel_status queue_wake_sender(struct queue *queue)
{
    sigset_t before;
    int err;

    if (queue->has_sender) {
        pthread_cond_broadcast(&queue->changed);
        return ACCEL_OK;
    }
    os_block_signals(&before);
    err = pthread_create(&queue->sender, NULL, send_held_jobs, queue);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    queue->has_sender = !err;
    return err ? error_from_errno(-err, "cannot start a thread for the stream")
               : ACCEL_OK;
}

int queue_wait_for_sender(struct queue *queue, uint64_t sent, int64_t deadline)
{
    bool in_time = true;
    int err;

    pthread_mutex_lock(&queue->lock);
    while (queue->sent == sent && !queue->ended && in_time) {
        in_time = os_cond_wait(&queue->changed, &queue->lock, deadline);
    }
    err = queue->ended ? -ECANCELED : queue->sent == sent ? -ETIME : 0;
    pthread_mutex_unlock(&queue->lock);
    return err;
}

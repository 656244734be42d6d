/* SPDX-License-Identifier: MIT */
/* A submission queue's lifecycle: creation, job completion and destruction. */
#include "runtime/queue_state.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/capture.h"
#include "runtime/pool.h"
#include "runtime/profiler.h"

/* How many times a polled ring is read between two queries to the driver. */
#define POLL_SPINS 50000

/* Releases the resources of the jobs from @completed up to @count. */
static void release_jobs(struct queue *queue, uint64_t count)
{
    for (uint64_t job = queue->completed; job < count; job++) {
        struct job_slot *slot = slot_of(queue, job);

        cmdbuf_put(slot->cmdbuf);
        if (slot->after.queue) {
            queue_put(slot->after.queue);
        }
        queue->staged_bytes -= slot->staged_bytes;
        queue->words_tail = slot->words_end;
        while (queue->held_tail != slot->held_end) {
            size_t index = queue->held_tail++ & (queue->held_capacity - 1);

            buffer_put(queue->held[index]);
        }
    }
}

void queue_complete_locked(struct queue *queue, uint64_t count)
{
    if (count > queue->completed && count <= queue->sent) {
        for (uint64_t job = queue->completed; queue->profiler && job < count;
             job++) {
            profiler_take(queue->profiler, job, slot_of(queue, job)->cmdbuf,
                          slot_of(queue, job)->name);
        }
        release_jobs(queue, count);
        atomic_store_explicit(&queue->completed, count, memory_order_release);
    }
}

void queue_describe(const struct queue *queue, const struct job_slot *slot,
                    const struct drm_qnpu_stream_state *state,
                    struct failure *failure)
{
    struct failed_job job = {
        .budget_ms =
            queue->stream->ring ? 0 : queue->device->info.job_budget_ms,
    };

    if (slot) {
        job.checks_event = slot->checks_event;
        job.label = slot->cmdbuf
                        ? cmdbuf_label_name(slot->cmdbuf, state->error.label)
                        : slot->name;
        if (slot->cmdbuf) {
            failed_job_locate(&job, slot->cmdbuf, &state->error);
        }
    }
    failure_describe(failure, state, &job);
}

static void end(struct queue *queue, const struct drm_qnpu_stream_state *state)
{
    struct accel_device *device = queue->device;
    bool lost_job = queue->completed < queue->submitted;

    queue_describe(queue, lost_job ? slot_of(queue, queue->completed) : NULL,
                   state, &queue->failure);
    if (queue->send_error && state->status == DRM_QNPU_STREAM_ACTIVE) {
        error_from_errno(queue->send_error,
                         "cannot submit a job that waited for another stream");
        snprintf(queue->failure.message, sizeof(queue->failure.message), "%s",
                 accel_last_error());
    }
    device->ops->stream_stop(queue->stream);
    release_jobs(queue, queue->submitted);
    buffer_put(queue->buffer);
    queue->buffer = NULL;
    profiler_close(queue->profiler);
    queue->profiler = NULL;
    queue->ended = true;
    pthread_cond_broadcast(&queue->changed);
}

void queue_refresh_locked(struct queue *queue, bool cancel)
{
    struct drm_qnpu_stream_state state;
    int err;

    if (queue->ended) {
        return;
    }
    err = queue->device->ops->stream_state(queue->stream, &state,
                                           queue->counters);
    if (err) {
        state = (struct drm_qnpu_stream_state){
            .status = err == -ENODEV || err == -EIO ? DRM_QNPU_STREAM_LOST
                                                    : DRM_QNPU_STREAM_ACTIVE,
        };
    }
    queue_complete_locked(queue, state.completed);
    if (cancel || state.status != DRM_QNPU_STREAM_ACTIVE) {
        end(queue, &state);
    }
}

void queue_refresh(struct queue *queue, uint64_t counters[QNPU_COUNTER_END])
{
    pthread_mutex_lock(&queue->lock);
    queue_refresh_locked(queue, false);
    for (unsigned i = 0; counters && i < QNPU_COUNTER_END; i++) {
        counters[i] += queue->counters[i];
    }
    pthread_mutex_unlock(&queue->lock);
}

void queue_reap_all(struct accel_device *device)
{
    struct queue *queue;

    pthread_mutex_lock(&device->queues_lock);
    for (queue = LIST_FIRST(&device->queues); queue;
         queue = LIST_NEXT(queue, link)) {
        if (queue->completed < queue->submitted) {
            queue_refresh(queue, NULL);
        }
    }
    pthread_mutex_unlock(&device->queues_lock);
}

/* A reference to the device's oldest queue whose id is above @id, or NULL. */
static struct queue *next_queue(struct accel_device *device, uint64_t id)
{
    struct queue *next = NULL;

    pthread_mutex_lock(&device->queues_lock);
    for (struct queue *queue = LIST_FIRST(&device->queues); queue;
         queue = LIST_NEXT(queue, link)) {
        if (queue->id > id && (!next || queue->id < next->id)) {
            next = queue;
        }
    }
    if (next) {
        queue_get(next);
    }
    pthread_mutex_unlock(&device->queues_lock);
    return next;
}

void queue_wait_all(struct accel_device *device)
{
    struct queue *queue;

    for (uint64_t id = 0; (queue = next_queue(device, id)); queue_put(queue)) {
        queue_wait_until_past(queue, queue->submitted);
        id = queue->id;
    }
}

static enum accel_status create_stream(struct queue *queue,
                                       const struct accel_stream_options *opts)
{
    static const uint32_t priorities[] = {
        [ACCEL_PRIORITY_NORMAL] = DRM_QNPU_PRIORITY_NORMAL,
        [ACCEL_PRIORITY_LOW] = DRM_QNPU_PRIORITY_LOW,
        [ACCEL_PRIORITY_HIGH] = DRM_QNPU_PRIORITY_HIGH,
    };
    struct accel_device *device = queue->device;
    struct drm_qnpu_stream_create args = {
        .priority = priorities[opts->priority],
    };
    unsigned step = 0;
    int err;

    if (opts->flags & ACCEL_STREAM_USER_MODE) {
        args.flags = DRM_QNPU_STREAM_USER_MODE;
    }
    if (!(opts->flags & ACCEL_STREAM_NO_SRAM)) {
        args.sram_size = device->target.figures[QNPU_FIGURE_SRAM_SIZE];
    }
    do {
        err =
            device->ops->stream_create(device->backend, &args, &queue->stream);
    } while (err == -ENOMEM && pool_reclaim(device, step++));

    switch (err) {
    case 0:
        if (device->capture) {
            queue->capture_id = capture_stream(device, &args);
        }
        return ACCEL_OK;
    case -EBUSY:
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "cannot create a stream: all %" PRIu64
                         " streams or all %" PRIu64
                         " contexts of the device are in use",
                         device->target.figures[QNPU_FIGURE_STREAMS],
                         device->target.figures[QNPU_FIGURE_CONTEXTS]);
    case -EACCES:
    case -EPERM:
        return error_set(ACCEL_ERROR_SYSTEM,
                         "a stream of high priority needs CAP_SYS_NICE");
    case -ENOMEM:
        return error_set(ACCEL_ERROR_NO_MEMORY,
                         "no room for a stream with %" PRIu64 " bytes of SRAM, "
                         "which count against the device's host-memory limit",
                         (uint64_t)args.sram_size);
    default:
        return error_from_errno(err, "cannot create a stream");
    }
}

static enum accel_status start(struct queue *queue,
                               const struct accel_stream_options *options)
{
    struct profiler_packets packets;
    const struct queue_job trace = { .name = "ACCEL_PROFILE_DIR",
                                     .words = &packets,
                                     .word_count = WORDS_OF(packets) };
    void *memory;

    TRY(profiler_open(queue->device, &queue->profiler, &packets));
    TRY(accel_buffer_create(queue->device, ACCEL_MEMORY_HBM,
                            sizeof(struct queue_memory), &queue->buffer));
    TRY(buffer_map_unwatched(queue->buffer, &memory));
    TRY(create_stream(queue, options));
    queue->memory = memory;
    queue->polls = options->flags & ACCEL_STREAM_POLL;
    queue->max_jobs = BACKEND_MAX_JOBS;
    if (queue->stream->ring && queue->stream->ring_jobs < queue->max_jobs) {
        queue->max_jobs = queue->stream->ring_jobs;
    }
    return queue->profiler ? queue_submit(queue, &trace) : ACCEL_OK;
}

enum accel_status queue_create(struct accel_device *device,
                               const struct accel_stream_options *options,
                               struct queue **result)
{
    static _Atomic uint64_t last_id;
    struct queue *queue = calloc(1, sizeof(*queue));
    enum accel_status status;

    if (!queue) {
        return error_no_memory();
    }
    queue->refs = 1;
    queue->device = device_get(device);
    queue->id = ++last_id;
    pthread_mutex_init(&queue->lock, NULL);
    os_cond_init(&queue->changed);
    status = start(queue, options);
    if (status != ACCEL_OK) {
        queue_put(queue);
        return status;
    }

    ref_get(&device->users);
    pthread_mutex_lock(&device->queues_lock);
    LIST_INSERT_HEAD(&device->queues, queue, link);
    pthread_mutex_unlock(&device->queues_lock);
    *result = queue;
    return ACCEL_OK;
}

void queue_destroy(struct queue *queue)
{
    pthread_mutex_lock(&queue->device->queues_lock);
    LIST_REMOVE(queue, link);
    pthread_mutex_unlock(&queue->device->queues_lock);

    pthread_mutex_lock(&queue->lock);
    queue_refresh_locked(queue, true);
    pthread_mutex_unlock(&queue->lock);
    if (queue->has_sender) {
        pthread_join(queue->sender, NULL);
    }
    if (queue->device->capture) {
        capture_stream_end(queue->device, queue->capture_id);
    }
    pool_leave(queue);
    device_put_user(queue->device);
    queue_put(queue);
}

struct queue *queue_get(struct queue *queue)
{
    ref_get(&queue->refs);
    return queue;
}

void queue_put(struct queue *queue)
{
    if (!ref_put(&queue->refs)) {
        return;
    }
    if (queue->stream) {
        queue->device->ops->stream_free(queue->stream);
    }
    buffer_put(queue->buffer);
    profiler_close(queue->profiler);
    device_put(queue->device);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
    free(queue->held);
    free(queue);
}

struct accel_device *queue_device(const struct queue *queue)
{
    return queue->device;
}

struct backend_stream *queue_stream(const struct queue *queue)
{
    return queue->stream;
}

struct pool_arena **queue_arena(struct queue *queue)
{
    return &queue->arena;
}

bool queue_is_past(const struct queue *queue, uint64_t count)
{
    return queue->completed >= count || queue->ended;
}

uint64_t queue_submitted(const struct queue *queue)
{
    return queue->submitted;
}

const struct failure *queue_failure(const struct queue *queue)
{
    return queue->ended ? &queue->failure : NULL;
}

uint64_t queue_lost_job_thread(const struct queue *queue, unsigned index)
{
    uint64_t job = queue->completed + index;

    return job < queue->submitted ? queue->slots[job % BACKEND_MAX_JOBS].thread
                                  : 0;
}

/*
 * The ring is trusted only when it reports success. The driver is asked if the
 * ring shows a stop, an impossible count, or no progress (a lost device's ring
 * reads as zeros).
 */
static int wait_on_ring(struct queue *queue, uint64_t count, int64_t deadline)
{
    const struct backend *ops = queue->device->ops;
    const struct qnpu_ring *ring = queue->stream->ring;
    bool spin = queue->polls && deadline != DEADLINE_PAST;

    for (;;) {
        unsigned spins = spin ? POLL_SPINS : 1;
        uint64_t completed;
        int err;

        do {
            completed = ring_completed(ring);
        } while (completed < count && --spins && ring_is_active(ring));
        if (completed >= count && completed <= queue->sent) {
            return 0;
        }
        if (!spin || spins) {
            return ops->stream_wait(queue->stream, count, deadline);
        }

        err = ops->stream_wait(queue->stream, count, DEADLINE_PAST);
        if (err != -ETIME ||
            (deadline != DEADLINE_NEVER && os_now() >= deadline)) {
            return err;
        }
        sched_yield();
    }
}

static int wait_for_sent(struct queue *queue, uint64_t count, int64_t deadline)
{
    if (queue->completed >= count) {
        return 0;
    }
    if (queue->ended) {
        return -ECANCELED;
    }
    if (queue->stream->ring) {
        return wait_on_ring(queue, count, deadline);
    }
    return queue->device->ops->stream_wait(queue->stream, count, deadline);
}

/* The jobs that were sent come first, since a failure of theirs ends the wait.
 */
static int wait_unlocked(struct queue *queue, uint64_t count, int64_t deadline)
{
    uint64_t sent;
    int err = 0;

    while (!err && (sent = queue->sent) < count) {
        err = wait_for_sent(queue, sent, deadline);
        if (!err) {
            err = queue_wait_for_sender(queue, sent, deadline);
        }
    }
    return err ? err : wait_for_sent(queue, count, deadline);
}

enum accel_status queue_wait(struct queue *queue, uint64_t count,
                             int64_t deadline)
{
    enum accel_status status = ACCEL_OK;
    int err;

    if (queue->completed >= count) {
        return ACCEL_OK;
    }
    err = wait_unlocked(queue, count, deadline);

    pthread_mutex_lock(&queue->lock);
    if (!err && !queue->ended) {
        queue_complete_locked(queue, count);
    } else if (err != -ETIME) {
        queue_refresh_locked(queue, false);
    }
    if (queue->completed >= count) {
        status = ACCEL_OK;
    } else if (queue->ended) {
        status = failure_report(&queue->failure);
    } else if (err == -ETIME) {
        status = error_set(ACCEL_ERROR_TIMEOUT,
                           "the wait timed out, and the work goes on");
    } else {
        status = error_from_errno(err, "cannot wait for the stream");
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}

enum accel_status queue_wait_until_past(struct queue *queue, uint64_t count)
{
    enum accel_status status = queue_is_past(queue, count)
                                   ? ACCEL_OK
                                   : queue_wait(queue, count, DEADLINE_NEVER);

    return queue->ended ? ACCEL_OK : status;
}

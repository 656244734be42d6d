/* SPDX-License-Identifier: MIT */
/* The internals of a submission queue, for the queue*.c files only. */
#ifndef LIBACCEL_RUNTIME_QUEUE_STATE_H
#define LIBACCEL_RUNTIME_QUEUE_STATE_H

#include "runtime/buffer.h"
#include "runtime/queue.h"

/* The ring of words has room for the largest block of parameters. */
#define RING_WORDS QNPU_JOB_MAX_PARAMS

/* In HBM, so that the chip needs no DMA to start a job. */
struct queue_memory {
    /* The count of the latest marker that has run. */
    uint64_t mark;
    uint64_t words[RING_WORDS];
};

struct job_slot {
    struct accel_cmdbuf *cmdbuf;
    const char *name;
    uint64_t thread;
    bool checks_event;
    /* The heads of the two rings, after this job. */
    uint64_t words_end;
    size_t held_end;
};

struct queue {
    atomic_size_t refs;
    struct accel_device *device;
    struct backend_stream *stream;
    bool polls;
    unsigned max_jobs;
    uint64_t capture_id;
    struct profiler *profiler; /* or NULL */
    /* Under the device's queues_lock. */
    LIST_ENTRY(queue) link;

    /*
     * Protects writes to the fields below. Only a capture holds it while
     * waiting.
     */
    pthread_mutex_t lock;
    _Atomic uint64_t submitted;
    /* Jobs that are known to have succeeded. Their slots are free. */
    _Atomic uint64_t completed;
    uint64_t marked;
    struct job_slot slots[BACKEND_MAX_JOBS];

    /* Heads and tails count up, and are taken modulo a ring's size. */
    struct accel_buffer *buffer;
    struct queue_memory *memory;
    uint64_t words_head, words_tail;
    struct accel_buffer **held;
    size_t held_head, held_tail, held_capacity;

    /* Once this is set, nothing changes and no lock is needed. */
    atomic_bool ended;
    struct failure failure;
    uint64_t counters[QNPU_COUNTER_END];
};

static inline struct job_slot *slot_of(struct queue *queue, uint64_t job)
{
    return &queue->slots[job % BACKEND_MAX_JOBS];
}

static inline uint64_t ring_completed(const struct qnpu_ring *ring)
{
    return __atomic_load_n(&ring->completed, __ATOMIC_ACQUIRE);
}

static inline bool ring_is_active(const struct qnpu_ring *ring)
{
    return __atomic_load_n(&ring->state, __ATOMIC_ACQUIRE) ==
           QNPU_STREAM_ACTIVE;
}

/* The rest need the queue's lock. */

void queue_complete_locked(struct queue *queue, uint64_t count);
/* Updates the queue from the driver. With @cancel, the queue always ends. */
void queue_refresh_locked(struct queue *queue, bool cancel);
/* @slot is NULL if no job was lost. */
void queue_describe(const struct queue *queue, const struct job_slot *slot,
                    const struct drm_qnpu_stream_state *state,
                    struct failure *failure);
/* Waits, with the lock dropped, until a job of @word_count words fits. */
enum accel_status queue_make_room(struct queue *queue, uint32_t word_count);
/* Submits @job. The caller has made room, and @sent says how it is ordered. */
enum accel_status queue_push(struct queue *queue, const struct queue_job *job,
                             struct backend_job sent);

#endif

/* SPDX-License-Identifier: MIT */
/* The internals of a submission queue, for the queue*.c files only. */
#ifndef LIBACCEL_RUNTIME_QUEUE_STATE_H
#define LIBACCEL_RUNTIME_QUEUE_STATE_H

#include "runtime/buffer.h"
#include "runtime/queue.h"

/* The ring of words has room for the largest block of parameters. */
#define RING_WORDS QNPU_JOB_MAX_PARAMS

/* How many other queues a queue remembers having waited for. */
#define FOLLOWED_MAX 8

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
    uint64_t staged_bytes;
    /* The job as the driver gets it, and its packets if it is internal. */
    struct backend_job request;
    struct drm_qnpu_commands own_commands;
    /*
     * If this has a queue, it holds a reference, and the job is held until that
     * point. If the point's jobs succeed, the job's own packets are left out.
     */
    struct queue_point after;
};

struct queue {
    atomic_size_t refs;
    struct accel_device *device;
    struct backend_stream *stream;
    /* It is never reused, and never zero. */
    uint64_t id;
    bool polls;
    unsigned max_jobs;
    uint64_t capture_id;
    struct profiler *profiler; /* or NULL */
    /* Under the device's queues_lock. */
    LIST_ENTRY(queue) link;
    struct pool_arena *arena;

    /*
     * Protects writes to the fields below. Only a capture holds it while
     * waiting.
     */
    pthread_mutex_t lock;
    _Atomic uint64_t submitted;
    /* Jobs that the driver has been given. The rest are held. */
    _Atomic uint64_t sent;
    /* Jobs that are known to have succeeded. Their slots are free. */
    _Atomic uint64_t completed;
    uint64_t marked;
    uint64_t staged_bytes;
    struct job_slot slots[BACKEND_MAX_JOBS];
    /* Points in other queues that later jobs come after, by the queue's id. */
    struct {
        uint64_t id, count;
    } followed[FOLLOWED_MAX];

    /* The thread that sends held jobs. It starts with the first of them. */
    bool has_sender;
    pthread_t sender;
    /* Signalled when a job is held or sent, and when the queue ends. */
    pthread_cond_t changed;
    int send_error;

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

/* Waits while the queue has sent @sent jobs. Returns as stream_wait() does. */
int queue_wait_for_sender(struct queue *queue, uint64_t sent, int64_t deadline);
/* Makes later jobs wait for the earlier users of a pooled buffer's memory. */
enum accel_status queue_follow_block(struct queue *queue,
                                     const struct accel_buffer *buffer);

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
/*
 * Submits @job, for which the caller has made room. @sent says how the driver
 * orders it, and may name another stream only if no job is held. If @after is
 * not NULL, the job is held until then.
 */
enum accel_status queue_push(struct queue *queue, const struct queue_job *job,
                             struct backend_job sent,
                             const struct queue_point *after);
/* Gives a job to the driver or the ring. Returns zero or a negative errno. */
int queue_send(struct queue *queue, const struct backend_job *job);
/* The sender will look for held jobs once the lock is dropped. */
enum accel_status queue_wake_sender(struct queue *queue);

#endif

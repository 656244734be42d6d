/* SPDX-License-Identifier: MIT */
/* Queues: submitting jobs, waiting for them, and keeping what they use. */
#include "runtime/queue.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "capture/capture.h"
#include "runtime/buffer.h"
#include "runtime/profiler.h"

/* The ring of words has room for the largest block of parameters. */
#define RING_WORDS QNPU_JOB_MAX_PARAMS

/* Reads of a polled ring between two questions to the driver. */
#define POLL_SPINS 50000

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

    /* Covers every write to the rest. Only a capture holds it during a wait. */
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

static struct job_slot *slot_of(struct queue *queue, uint64_t job)
{
    return &queue->slots[job % BACKEND_MAX_JOBS];
}

/* Lets go of what the jobs from @completed up to @count hold. */
static void release_jobs(struct queue *queue, uint64_t count)
{
    for (uint64_t job = queue->completed; job < count; job++) {
        struct job_slot *slot = slot_of(queue, job);

        cmdbuf_put(slot->cmdbuf);
        queue->words_tail = slot->words_end;
        while (queue->held_tail != slot->held_end) {
            size_t index = queue->held_tail++ & (queue->held_capacity - 1);

            buffer_put(queue->held[index]);
        }
    }
}

static void complete_jobs(struct queue *queue, uint64_t count)
{
    if (count > queue->completed && count <= queue->submitted) {
        for (uint64_t job = queue->completed; queue->profiler && job < count;
             job++) {
            profiler_take(queue->profiler, job, slot_of(queue, job)->cmdbuf,
                          slot_of(queue, job)->name);
        }
        release_jobs(queue, count);
        atomic_store_explicit(&queue->completed, count, memory_order_release);
    }
}

/* @slot is NULL if no job was lost. */
static void describe(const struct queue *queue, const struct job_slot *slot,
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

    describe(queue, lost_job ? slot_of(queue, queue->completed) : NULL, state,
             &queue->failure);
    device->ops->stream_stop(queue->stream);
    release_jobs(queue, queue->submitted);
    buffer_put(queue->buffer);
    queue->buffer = NULL;
    profiler_close(queue->profiler);
    queue->profiler = NULL;
    queue->ended = true;
}

/* Takes in what the driver knows. With @cancel, the queue ends in any case. */
static void refresh(struct queue *queue, bool cancel)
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
    complete_jobs(queue, state.completed);
    if (cancel || state.status != DRM_QNPU_STREAM_ACTIVE) {
        end(queue, &state);
    }
}

/* Explains a negative errno that the driver gave for this queue. */
static enum accel_status explain(struct queue *queue, int err, const char *what)
{
    refresh(queue, false);
    return queue->ended ? failure_report(&queue->failure)
                        : error_from_errno(err, "%s", what);
}

void queue_refresh(struct queue *queue, uint64_t counters[QNPU_COUNTER_END])
{
    pthread_mutex_lock(&queue->lock);
    refresh(queue, false);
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
    int err;

    if (opts->flags & ACCEL_STREAM_USER_MODE) {
        args.flags = DRM_QNPU_STREAM_USER_MODE;
    }
    if (!(opts->flags & ACCEL_STREAM_NO_SRAM)) {
        args.sram_size = device->figures[QNPU_FIGURE_SRAM_SIZE];
    }
    err = device->ops->stream_create(device->backend, &args, &queue->stream);
    if (err == -ENOMEM) {
        queue_reap_all(device);
        err =
            device->ops->stream_create(device->backend, &args, &queue->stream);
    }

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
                         device->figures[QNPU_FIGURE_STREAMS],
                         device->figures[QNPU_FIGURE_CONTEXTS]);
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
    struct queue *queue = calloc(1, sizeof(*queue));
    enum accel_status status;

    if (!queue) {
        return error_no_memory();
    }
    queue->refs = 1;
    queue->device = device_get(device);
    pthread_mutex_init(&queue->lock, NULL);
    status = start(queue, options);
    if (status != ACCEL_OK) {
        queue_put(queue);
        return status;
    }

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
    refresh(queue, true);
    pthread_mutex_unlock(&queue->lock);
    if (queue->device->capture) {
        capture_stream_end(queue->device, queue->capture_id);
    }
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

static uint64_t ring_completed(const struct qnpu_ring *ring)
{
    return __atomic_load_n(&ring->completed, __ATOMIC_ACQUIRE);
}

static bool ring_is_active(const struct qnpu_ring *ring)
{
    return __atomic_load_n(&ring->state, __ATOMIC_ACQUIRE) ==
           QNPU_STREAM_ACTIVE;
}

/*
 * The ring is believed only when it says that all is well. A stop, a count that
 * cannot be, and silence (a lost device's ring shows zeros) go to the driver.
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
        if (completed >= count && completed <= queue->submitted) {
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

static int wait_unlocked(struct queue *queue, uint64_t count, int64_t deadline)
{
    if (queue->ended) {
        return -ECANCELED;
    }
    if (queue->stream->ring) {
        return wait_on_ring(queue, count, deadline);
    }
    return queue->device->ops->stream_wait(queue->stream, count, deadline);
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
        complete_jobs(queue, count);
    } else if (err != -ETIME) {
        refresh(queue, false);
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

/* Where the next @count words go: they must not wrap around. */
static uint64_t next_words(const struct queue *queue, uint32_t count)
{
    uint64_t left = RING_WORDS - queue->words_head % RING_WORDS;

    return queue->words_head + (count > left ? left : 0);
}

/* Waits, with the lock dropped, until a job of @word_count words fits. */
static enum accel_status make_room(struct queue *queue, uint32_t word_count)
{
    const struct qnpu_ring *ring = queue->stream->ring;

    if (ring && !queue->ended) {
        complete_jobs(queue, ring_completed(ring));
        if (!ring_is_active(ring)) {
            refresh(queue, false);
        }
    }
    while (!queue->ended) {
        uint64_t pending = queue->submitted - queue->completed;
        /* Each wait on the driver's stream is a call, so it frees many. */
        uint64_t enough = queue->completed + 1 + (ring ? 0 : pending / 4);
        enum accel_status status;

        if (pending == 0) {
            /* Start over, so that one job at a time touches only one page. */
            queue->words_head = queue->words_tail = 0;
        }
        if (pending < queue->max_jobs &&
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

static int send(struct queue *queue, const struct backend_job *sent)
{
    const struct backend *ops = queue->device->ops;
    struct backend_stream *stream = queue->stream;

    if (!stream->ring) {
        return ops->submit(stream, sent);
    }
    backend_write_job(stream->ring, stream->ring_jobs, sent);
    ops->doorbell(stream, sent->number + 1);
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
 * As send(), whose result goes to @err, but records the job and waits for its
 * end. The queue learns of that end later, as it would without a capture.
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

    /* Behind a failure, the job will never run. */
    get_state(queue, &state);
    if (state.status != DRM_QNPU_STREAM_ACTIVE) {
        *err = send(queue, sent);
        return ACCEL_OK;
    }

    TRY(accel_buffer_write(queue->buffer, words_va - queue->buffer->va.start,
                           job->words, job->word_count * sizeof(uint64_t)));
    TRY(capture_job(device, queue->capture_id, job, sent));
    *err = send(queue, sent);
    failed = *err || device->ops->stream_wait(queue->stream, sent->number + 1,
                                              DEADLINE_NEVER);
    if (failed) {
        get_state(queue, &state);
        describe(queue, &slot, &state, &failure);
    }
    status = capture_job_end(device, job, failed ? &failure : NULL);
    if (status != ACCEL_OK) {
        /* The chip has counted a job that the queue will not. */
        refresh(queue, true);
    }
    return status;
}

/* Gives @job to the chip. There is room, and @sent says how it is ordered. */
static enum accel_status push(struct queue *queue, const struct queue_job *job,
                              struct backend_job sent)
{
    uint64_t first = next_words(queue, job->word_count);
    size_t size = job->word_count * sizeof(uint64_t);
    uint64_t va = queue->buffer->va.start +
                  offsetof(struct queue_memory, words) +
                  first % RING_WORDS * sizeof(uint64_t);
    struct drm_qnpu_commands own = { QNPU_ENGINE_DMA0, size, va };
    int err = 0;

    TRY(make_room_to_hold(queue, job->buffer_count));
    sent.number = queue->submitted;
    if (job->name) {
        sent.commands = &own;
        sent.command_count = 1;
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
        err = send(queue, &sent);
    }
    if (err) {
        return explain(queue, err, "cannot submit a job");
    }

    for (size_t i = 0; i < job->buffer_count; i++) {
        queue->held[queue->held_head++ & (queue->held_capacity - 1)] =
            buffer_get(job->buffers[i]);
    }
    queue->words_head = first + job->word_count;
    *slot_of(queue, sent.number) = (struct job_slot){
        .cmdbuf = job->cmdbuf ? cmdbuf_get(job->cmdbuf) : NULL,
        .name = job->name,
        .thread = os_thread_id(),
        .checks_event = job->checks_event,
        .words_end = queue->words_head,
        .held_end = queue->held_head,
    };
    atomic_store_explicit(&queue->submitted, sent.number + 1,
                          memory_order_release);
    return ACCEL_OK;
}

enum accel_status queue_submit(struct queue *queue, const struct queue_job *job)
{
    enum accel_status status;

    pthread_mutex_lock(&queue->lock);
    status = make_room(queue, job->word_count);
    if (status == ACCEL_OK) {
        status = push(queue, job, (struct backend_job){ 0 });
    }
    pthread_mutex_unlock(&queue->lock);
    return status;
}

/*
 * A fence signals whether its job succeeded or not, so the chip itself checks
 * an event. The marker is a job that stores its count, which it does only if
 * all before it succeeded. The check runs after the marker's fence, and
 * deadlocks, which ends its own queue, unless it finds that count.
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

    TRY(make_room(queue, job.word_count));
    packets.store.addr = queue->buffer->va.start;
    packets.store.value = queue->submitted + 1;
    TRY(push(queue, &job, (struct backend_job){ .awaited = true }));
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
    TRY(make_room(queue, job.word_count));
    return push(queue, &job, order);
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

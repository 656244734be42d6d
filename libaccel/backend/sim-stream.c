/* SPDX-License-Identifier: MIT */
/* The sim backend's streams, their order among themselves, and the watchdog. */
#include "backend/sim.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "qnpu/mmu.h"

#define RING_JOBS BACKEND_MAX_JOBS
#define RING_SIZE (QNPU_RING_JOBS_OFFSET + RING_JOBS * sizeof(struct qnpu_job))

/* How often the watchdog looks, while any job is unfinished. */
#define TICK_NS (20 * NS_PER_MS)

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

struct dependency {
    /* NULL for none. */
    const struct sim_stream *stream;
    uint64_t job;
};

struct sim_stream {
    struct backend_stream base;
    struct sim_file *file;
    struct sim *sim;
    struct qnpu_ring *ring;
    unsigned id;
    enum qnpu_priority priority;
    uint64_t sram_size;

    /* Jobs in the ring, those that the chip was told of, and those done. */
    uint64_t submitted;
    _Atomic uint64_t released;
    uint64_t completed;
    struct dependency dependencies[RING_JOBS];

    enum drm_qnpu_stream_status status;
    struct drm_qnpu_error error;
    /* From before the chip's latest reset. */
    uint64_t counters[QNPU_COUNTER_END];
};

static unsigned stream_slots(const struct sim *sim)
{
    return sim->config.chip.figures[QNPU_FIGURE_STREAMS];
}

static void ring_doorbell(struct sim_stream *stream, uint64_t released)
{
    struct sim *sim = stream->sim;

    stream->released = released;
    qnpu_chip_doorbell(sim->chip, stream->id, (uint32_t)released);
    if (sim->watchdog_idle && atomic_exchange(&sim->watchdog_idle, false)) {
        sim_signal_raise(&sim->watchdog_signal);
    }
}

/* Tells the chip of the jobs that have nothing left to wait for. */
static void release_jobs(struct sim_stream *stream)
{
    uint64_t job = stream->released;

    if (job >= stream->submitted) {
        return;
    }
    for (; job < stream->submitted; job++) {
        struct dependency *after = &stream->dependencies[job % RING_JOBS];

        if (after->stream && after->stream->completed <= after->job) {
            break;
        }
        after->stream = NULL;
    }
    if (job > stream->released) {
        ring_doorbell(stream, job);
    }
}

static void set_status(struct sim_stream *stream,
                       enum drm_qnpu_stream_status status)
{
    stream->status = status;
    sim_signal_raise(&stream->sim->interrupts);
}

/* The stream makes no more accesses, so jobs that waited for it may start. */
static void release_dependents(const struct sim_stream *stream)
{
    struct sim *sim = stream->sim;

    for (unsigned id = 0; id < stream_slots(sim); id++) {
        struct sim_stream *other = sim->streams[id];

        for (unsigned i = 0; other && i < RING_JOBS; i++) {
            if (other->dependencies[i].stream == stream) {
                other->dependencies[i].stream = NULL;
            }
        }
    }
    sim_signal_raise(&sim->watchdog_signal);
}

/* False if the count in the ring cannot be true. */
static bool read_completed(struct sim_stream *stream)
{
    uint64_t completed = LOAD(stream->ring->completed);

    if (completed < stream->completed || completed > stream->released) {
        return false;
    }
    stream->completed = completed;
    return true;
}

static void read_record(struct sim_stream *stream)
{
    const struct qnpu_error *record = &stream->ring->error;

    stream->error = (struct drm_qnpu_error){
        .error_class = record->error_class,
        .engine = record->engine,
        .opcode = record->opcode,
        .label = record->label,
        .packet = record->packet,
        .address = record->address,
        .pc = record->pc,
        .detail = record->detail,
    };
}

/* Ends a stream by the mildest step that works: stop, engine reset, reset. */
static void halt(struct sim_stream *stream, enum drm_qnpu_stream_status status)
{
    struct sim *sim = stream->sim;

    set_status(stream, status);
    if (SIM_COMMAND(sim, STREAM_STOP, stream->id) == -EBUSY &&
        SIM_COMMAND(sim, ENGINE_RESET, sim_read(sim, QNPU_REG_CMD_RESULT))) {
        sim_reset_locked(sim);
    }
    release_dependents(stream);
}

static bool over_budget(const struct sim_stream *stream)
{
    const struct qnpu_ring *ring = stream->ring;
    uint64_t budget = stream->sim->config.job_budget_ms * NS_PER_MS;

    /* The count is read last, so that the time is that of the same job. */
    return !stream->base.ring && LOAD(ring->started) > stream->completed &&
           LOAD(ring->job_run_ns) > budget &&
           LOAD(ring->completed) == stream->completed;
}

/* Takes in what the chip has written in the ring. */
static void update(struct sim_stream *stream)
{
    uint32_t state;

    if (stream->status != DRM_QNPU_STREAM_ACTIVE) {
        return;
    }
    state = LOAD(stream->ring->state);
    if (state > QNPU_STREAM_STOPPED || !read_completed(stream)) {
        halt(stream, DRM_QNPU_STREAM_FAULTED);
    } else if (state == QNPU_STREAM_STOPPED) {
        read_record(stream);
        /* Only the reset of an engine stops a stream that we did not. */
        set_status(stream, stream->error.error_class == QNPU_ERROR_STOPPED
                               ? DRM_QNPU_STREAM_RESET
                               : DRM_QNPU_STREAM_FAULTED);
        release_dependents(stream);
    } else if (over_budget(stream)) {
        halt(stream, DRM_QNPU_STREAM_TIMED_OUT);
        if (read_completed(stream) &&
            LOAD(stream->ring->state) == QNPU_STREAM_STOPPED) {
            read_record(stream);
        }
    }
}

/* Returns whether any job is unfinished. */
static bool watch_streams(struct sim *sim)
{
    bool held = false;
    bool busy = false;

    for (unsigned id = 0; id < stream_slots(sim); id++) {
        if (sim->streams[id]) {
            update(sim->streams[id]);
        }
    }
    for (unsigned id = 0; id < stream_slots(sim); id++) {
        struct sim_stream *stream = sim->streams[id];

        if (stream && stream->status == DRM_QNPU_STREAM_ACTIVE) {
            release_jobs(stream);
            held = held || stream->released < stream->submitted;
            busy = busy || stream->completed < stream->released;
        }
    }
    sim->holding_jobs = held;
    return busy || held;
}

void *sim_watchdog(void *opaque)
{
    struct sim *sim = opaque;

    for (;;) {
        uint64_t seen = sim->watchdog_signal.count;
        bool busy;

        if (sim->watchdog_quit) {
            return NULL;
        }
        /* Set first, so that a job that the scan misses wakes us. */
        sim->watchdog_idle = true;
        pthread_mutex_lock(&sim->lock);
        sim_check_locked(sim);
        busy = watch_streams(sim);
        pthread_mutex_unlock(&sim->lock);
        if (busy) {
            sim->watchdog_idle = false;
        }
        sim_signal_wait(&sim->watchdog_signal, seen,
                        busy ? os_now() + TICK_NS : DEADLINE_NEVER);
    }
}

static int create_on_chip(struct sim_stream *stream)
{
    return SIM_COMMAND(stream->sim, STREAM_CREATE, stream->id,
                       stream->file->context,
                       (uintptr_t)stream->ring | QNPU_PHYS_HOST, RING_JOBS,
                       stream->priority, stream->sram_size, stream->completed);
}

static bool restore(struct sim_stream *stream)
{
    const struct qnpu_ring *ring = stream->ring;

    /* As in the kernel, which cannot know what a user-mode stream was given. */
    if (!read_completed(stream) || stream->base.ring || stream->sim->wedged ||
        LOAD(ring->started) != stream->completed) {
        return false;
    }
    for (unsigned i = 0; i < QNPU_COUNTER_END; i++) {
        stream->counters[i] += LOAD(ring->counters[i]);
    }
    if (create_on_chip(stream)) {
        return false;
    }
    ring_doorbell(stream, stream->released);
    return true;
}

void sim_restore_streams_locked(struct sim *sim)
{
    for (unsigned id = 0; id < stream_slots(sim); id++) {
        struct sim_stream *stream = sim->streams[id];

        if (!stream || stream->status != DRM_QNPU_STREAM_ACTIVE) {
            continue;
        }
        if (LOAD(stream->ring->state) == QNPU_STREAM_STOPPED && !sim->wedged) {
            update(stream);
        } else if (!restore(stream)) {
            set_status(stream, sim->wedged ? DRM_QNPU_STREAM_LOST
                                           : DRM_QNPU_STREAM_RESET);
            __atomic_store_n(&stream->ring->state, QNPU_STREAM_STOPPED,
                             __ATOMIC_RELEASE);
            release_dependents(stream);
        }
    }
}

static int take_context(struct sim_file *file)
{
    struct sim *sim = file->sim;
    unsigned id = 0;
    int err;

    if (file->has_context) {
        return 0;
    }
    while (sim->contexts[id]) {
        if (++id == sim->config.chip.figures[QNPU_FIGURE_CONTEXTS]) {
            return -EBUSY;
        }
    }
    err = SIM_COMMAND(sim, CONTEXT_CREATE, id,
                      (uintptr_t)file->root | QNPU_PHYS_HOST);
    if (!err) {
        sim->contexts[id] = file;
        file->context = id;
        file->has_context = true;
    }
    return err;
}

static int start(struct sim_stream *stream)
{
    struct sim *sim = stream->sim;
    int err;

    while (sim->streams[stream->id]) {
        if (++stream->id == stream_slots(sim)) {
            return -EBUSY;
        }
    }
    err = take_context(stream->file);
    if (!err) {
        err = create_on_chip(stream);
    }
    if (!err) {
        sim->streams[stream->id] = stream;
    }
    return err;
}

int sim_stream_create(struct backend_device *device,
                      const struct drm_qnpu_stream_create *args,
                      struct backend_stream **result)
{
    static const enum qnpu_priority priorities[] = {
        [DRM_QNPU_PRIORITY_NORMAL] = QNPU_PRIORITY_NORMAL,
        [DRM_QNPU_PRIORITY_LOW] = QNPU_PRIORITY_LOW,
        [DRM_QNPU_PRIORITY_HIGH] = QNPU_PRIORITY_HIGH,
    };
    struct sim_stream *stream = calloc(1, sizeof(*stream));
    struct qnpu_ring *ring = sim_map_pages(RING_SIZE);
    int err = -ENOMEM;

    if (stream && ring) {
        /* An interrupt costs next to nothing here, so it is always on. */
        ring->irq_enable = 1;
        if (args->flags & DRM_QNPU_STREAM_USER_MODE) {
            stream->base = (struct backend_stream){ ring, RING_JOBS };
        }
        stream->file = (struct sim_file *)device;
        stream->sim = stream->file->sim;
        stream->ring = ring;
        stream->priority = priorities[args->priority];
        stream->sram_size = args->sram_size;

        pthread_mutex_lock(&stream->sim->lock);
        err = start(stream);
        pthread_mutex_unlock(&stream->sim->lock);
    }
    if (err) {
        if (ring) {
            munmap(ring, RING_SIZE);
        }
        free(stream);
        return err;
    }
    *result = &stream->base;
    return 0;
}

void sim_stream_stop(struct backend_stream *base)
{
    struct sim_stream *stream = (struct sim_stream *)base;
    struct sim *sim = stream->sim;

    pthread_mutex_lock(&sim->lock);
    if (stream->status == DRM_QNPU_STREAM_ACTIVE) {
        halt(stream, DRM_QNPU_STREAM_FAULTED);
    }
    /* If a reset came first, the chip has forgotten the stream already. */
    if (SIM_COMMAND(sim, STREAM_DESTROY, stream->id) == -EBUSY) {
        sim_reset_locked(sim);
    }
    sim->streams[stream->id] = NULL;
    pthread_mutex_unlock(&sim->lock);
}

void sim_stream_free(struct backend_stream *base)
{
    struct sim_stream *stream = (struct sim_stream *)base;

    munmap(stream->ring, RING_SIZE);
    free(stream);
}

int sim_stream_state(struct backend_stream *base,
                     struct drm_qnpu_stream_state *state, uint64_t *counters)
{
    struct sim_stream *stream = (struct sim_stream *)base;
    struct sim *sim = stream->sim;

    if (sim->gone) {
        return -ENODEV;
    }
    pthread_mutex_lock(&sim->lock);
    update(stream);
    *state = (struct drm_qnpu_stream_state){
        .status = stream->status,
        .completed = stream->completed,
        .error = stream->error,
    };
    for (unsigned i = 0; counters && i < QNPU_COUNTER_END; i++) {
        counters[i] = stream->counters[i] + LOAD(stream->ring->counters[i]);
    }
    pthread_mutex_unlock(&sim->lock);
    return 0;
}

static int poll_stream(struct sim_stream *stream, uint64_t completed)
{
    struct sim *sim = stream->sim;
    int err = -ETIME;

    pthread_mutex_lock(&sim->lock);
    update(stream);
    if (sim->gone) {
        err = -ENODEV;
    } else if (stream->completed >= completed) {
        err = 0;
    } else if (stream->status != DRM_QNPU_STREAM_ACTIVE) {
        err = -ECANCELED;
    }
    pthread_mutex_unlock(&sim->lock);
    return err;
}

int sim_stream_wait(struct backend_stream *base, uint64_t completed,
                    int64_t deadline)
{
    struct sim_stream *stream = (struct sim_stream *)base;
    struct sim_signal *interrupts = &stream->sim->interrupts;

    for (;;) {
        uint64_t seen = interrupts->count;
        int err = poll_stream(stream, completed);
        int64_t now = err == -ETIME ? os_now() : 0;

        if (err != -ETIME || now >= deadline) {
            return err;
        }
        /* Look again after a tick, in case the interrupt is lost. */
        sim_signal_wait(interrupts, seen,
                        deadline - now > TICK_NS ? now + TICK_NS : deadline);
    }
}

int sim_stream_connect(struct backend_stream *base,
                       const struct drm_qnpu_stream_connect *args)
{
    struct sim_stream *stream = (struct sim_stream *)base;
    struct sim *sim = stream->sim;
    int err = -ECANCELED;

    pthread_mutex_lock(&sim->lock);
    if (stream->status == DRM_QNPU_STREAM_ACTIVE) {
        err = SIM_COMMAND(sim, CONNECT, stream->id, args->number, args->chip,
                          args->name, args->peer_name, args->timeout_ms);
    }
    pthread_mutex_unlock(&sim->lock);
    return err == -ENOMEM ? -EBUSY : err;
}

static void queue_job(struct sim_stream *stream, const struct backend_job *job)
{
    const struct sim_stream *after = (struct sim_stream *)job->after;
    struct sim *sim = stream->sim;

    backend_write_job(stream->ring, RING_JOBS, job);
    if (after && after->status == DRM_QNPU_STREAM_ACTIVE) {
        stream->dependencies[job->number % RING_JOBS] =
            (struct dependency){ after, job->after_job };
        sim->holding_jobs = true;
        sim_signal_raise(&sim->watchdog_signal);
    }
    stream->submitted = job->number + 1;
    release_jobs(stream);
}

int sim_submit(struct backend_stream *base, const struct backend_job *job)
{
    struct sim_stream *stream = (struct sim_stream *)base;
    struct sim *sim = stream->sim;
    int err;

    pthread_mutex_lock(&sim->lock);
    err = sim_health_locked(sim);
    if (!err && stream->status != DRM_QNPU_STREAM_ACTIVE) {
        err = -ECANCELED;
    }
    if (!err) {
        queue_job(stream, job);
    }
    pthread_mutex_unlock(&sim->lock);
    return err;
}

void sim_doorbell(struct backend_stream *base, uint64_t submitted)
{
    ring_doorbell((struct sim_stream *)base, submitted);
}

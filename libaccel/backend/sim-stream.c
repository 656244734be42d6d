/* SPDX-License-Identifier: MIT */
/* The sim backend's streams, their dependencies, and the watchdog. */
#include "backend/sim.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "qnpu/driver/policy.h"
#include "qnpu/mmu.h"

#define RING_JOBS BACKEND_MAX_JOBS
#define RING_SIZE (QNPU_RING_JOBS_OFFSET + RING_JOBS * sizeof(struct qnpu_job))

/* How often the watchdog runs while any job is unfinished. */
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

    /*
     * Counts of jobs: written to the ring, announced by doorbell, and
     * completed.
     */
    uint64_t submitted;
    _Atomic uint64_t released;
    uint64_t completed;
    struct dependency dependencies[RING_JOBS];

    /* The first job since the stream was last created on the chip. */
    uint64_t first;
    bool on_chip;
    unsigned replays;
    struct qnpu_watch watch;

    enum drm_qnpu_stream_status status;
    /* Why the stream is being stopped, or zero. It becomes the final status. */
    enum drm_qnpu_stream_status stop_status;
    /* The ring's header has been implausible, and is not read again. */
    bool corrupt;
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

/* Rings the doorbell for the jobs whose dependencies have finished. */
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

/* The chip makes no more accesses for the stream. */
static void finish(struct sim_stream *stream,
                   enum drm_qnpu_stream_status status)
{
    stream->status = status;
    /*
     * Marks the ring as stopped if the chip did not, so that a polling program
     * notices.
     */
    __atomic_store_n(&stream->ring->state, QNPU_STREAM_STOPPED,
                     __ATOMIC_RELEASE);
    release_dependents(stream);
    sim_signal_raise(&stream->sim->interrupts);
}

static struct qnpu_ring_known known_of(const struct sim_stream *stream)
{
    bool user_mode = stream->base.ring != NULL;

    return (struct qnpu_ring_known){
        .first = stream->first,
        .queued = user_mode ? 0 : stream->released,
        .completed = stream->completed,
        .slots = RING_JOBS,
        .user_mode = user_mode,
    };
}

static void set_stop_status(struct sim_stream *stream,
                            enum drm_qnpu_stream_status status)
{
    if (!stream->stop_status) {
        stream->stop_status = status;
    }
}

static void mark_corrupt(struct sim_stream *stream)
{
    stream->corrupt = true;
    set_stop_status(stream, DRM_QNPU_STREAM_FAULTED);
}

static void read_error(struct sim_stream *stream)
{
    const struct qnpu_error *record = &stream->ring->error;
    const struct drm_qnpu_error error = {
        .error_class = record->error_class,
        .engine = record->engine,
        .opcode = record->opcode,
        .label = record->label,
        .packet = record->packet,
        .address = record->address,
        .pc = record->pc,
        .detail = record->detail,
    };

    if (qnpu_error_is_plausible(&error)) {
        stream->error = error;
        finish(stream, qnpu_status_of_error(&error, stream->stop_status));
    } else {
        mark_corrupt(stream);
    }
}

/* Updates the stream from what the chip has written in the ring. */
static void read_ring(struct sim_stream *stream)
{
    const struct qnpu_ring_known known = known_of(stream);
    struct qnpu_ring_reading reading;

    if (stream->status != DRM_QNPU_STREAM_ACTIVE || stream->corrupt) {
        return;
    }
    reading.state = LOAD(stream->ring->state);
    reading.completed = LOAD(stream->ring->completed);
    if (reading.state == QNPU_STREAM_ACTIVE &&
        reading.completed == stream->completed) {
        return;
    }
    reading.started = LOAD(stream->ring->started);
    reading.counted = LOAD(stream->ring->counters[QNPU_COUNTER_JOBS]);
    if (!qnpu_reading_is_plausible(&known, &reading)) {
        mark_corrupt(stream);
        return;
    }
    if (reading.completed > stream->completed) {
        stream->completed = reading.completed;
        stream->replays = 0;
    }
    if (reading.state == QNPU_STREAM_STOPPED) {
        read_error(stream);
    }
}

/* Ends a stream that the chip has released. Jobs that it finished succeed. */
static void end(struct sim_stream *stream, enum drm_qnpu_stream_status cause)
{
    read_ring(stream);
    if (stream->status == DRM_QNPU_STREAM_ACTIVE) {
        finish(stream, qnpu_status_of_end(cause, stream->stop_status));
    }
}

/* Sends STREAM_STOP or STREAM_DESTROY, escalating to resets if that fails. */
static void halt(struct sim_stream *stream, enum qnpu_command command,
                 enum drm_qnpu_stream_status status)
{
    enum qnpu_halt_step step =
        stream->on_chip ? QNPU_HALT_COMMAND : QNPU_HALT_DONE;
    struct sim *sim = stream->sim;

    set_stop_status(stream, status);
    for (int err = 0; step != QNPU_HALT_DONE;
         step = qnpu_next_halt_step(step, err)) {
        uint64_t args[QNPU_CMD_ARGS] = { stream->id };

        if (step == QNPU_HALT_RESET_CHIP) {
            sim_reset_locked(sim);
        } else if (step == QNPU_HALT_RESET_ENGINES) {
            args[0] = sim_read(sim, QNPU_REG_CMD_RESULT);
            err = sim_try_command_locked(sim, QNPU_CMD_ENGINE_RESET, args);
        } else {
            err = sim_try_command_locked(sim, command, args);
        }
    }
    end(stream, status);
}

static void update(struct sim_stream *stream)
{
    read_ring(stream);
    if (stream->status == DRM_QNPU_STREAM_ACTIVE && stream->corrupt) {
        halt(stream, QNPU_CMD_STREAM_STOP, DRM_QNPU_STREAM_FAULTED);
    }
}

static void check_stream(struct sim_stream *stream,
                         const struct qnpu_tick *tick)
{
    update(stream);
    if (stream->status != DRM_QNPU_STREAM_ACTIVE) {
        return;
    }

    const struct qnpu_ring_known known = known_of(stream);
    bool running = LOAD(stream->ring->started) == stream->completed + 1;

    if (qnpu_job_is_overdue(&stream->watch, tick, &known, running,
                            LOAD(stream->ring->job_run_ns))) {
        halt(stream, QNPU_CMD_STREAM_STOP, DRM_QNPU_STREAM_TIMED_OUT);
    }
}

/* Returns whether any job is unfinished. */
static bool watch_streams(struct sim *sim, uint64_t elapsed_ns)
{
    struct qnpu_tick tick = { elapsed_ns, sim->config.job_budget_ms, 0 };
    bool held = false;
    bool busy = false;

    for (unsigned id = 0; id < stream_slots(sim); id++) {
        tick.streams += sim->streams[id] != NULL;
    }
    for (unsigned id = 0; id < stream_slots(sim); id++) {
        if (sim->streams[id]) {
            check_stream(sim->streams[id], &tick);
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

    for (int64_t last = os_now();;) {
        uint64_t seen = sim->watchdog_signal.count;
        int64_t now = os_now();
        bool busy;

        if (sim->watchdog_quit) {
            return NULL;
        }
        /* Set first, so that a job that the scan misses wakes us. */
        sim->watchdog_idle = true;
        pthread_mutex_lock(&sim->lock);
        sim_check_locked(sim);
        busy = watch_streams(sim, now - last);
        last = now;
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
    int err;

    stream->first = stream->completed;
    err = SIM_COMMAND(stream->sim, STREAM_CREATE, stream->id,
                      stream->file->context,
                      (uintptr_t)stream->ring | QNPU_PHYS_HOST, RING_JOBS,
                      stream->priority, stream->sram_size, stream->first);
    stream->on_chip = !err;
    return err;
}

static bool restore(struct sim_stream *stream)
{
    read_ring(stream);

    const struct qnpu_ring_known known = known_of(stream);

    if (stream->status != DRM_QNPU_STREAM_ACTIVE || stream->stop_status ||
        !qnpu_survives_reset(&known, LOAD(stream->ring->started),
                             &stream->replays)) {
        return false;
    }
    for (unsigned i = 0; i < QNPU_COUNTER_END; i++) {
        stream->counters[i] += LOAD(stream->ring->counters[i]);
    }
    stream->watch = (struct qnpu_watch){ 0 };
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

        if (!stream) {
            continue;
        }
        stream->on_chip = false;
        if (sim->wedged || !restore(stream)) {
            end(stream,
                sim->wedged ? DRM_QNPU_STREAM_LOST : DRM_QNPU_STREAM_RESET);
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
    halt(stream, QNPU_CMD_STREAM_DESTROY, DRM_QNPU_STREAM_FAULTED);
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

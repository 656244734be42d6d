/* SPDX-License-Identifier: MIT */
/*
 * A stream's life cycle: taking jobs from its ring, and reporting their
 * results.
 */
#include "faults.h"

#include <stdlib.h>
#include <string.h>

#include "../check/checker.h"

#define JOB_NS 200

static struct qnpu_ring *map_header(struct qnpu_chip *chip, uint64_t ring)
{
    return qnpu_mmu_physical(&chip->pool.workers->mmu, ring, 0,
                             sizeof(struct qnpu_ring), true);
}

static void put(__le64 *field, uint64_t value)
{
    __atomic_store_n(field, value, __ATOMIC_RELEASE);
}

/* Moves what the workers have counted to the stream and the chip. */
static void collect_counters(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    uint64_t *fresh = chip->pool.workers->counters;

    for (unsigned i = 0; i < QNPU_COUNTER_END; i++) {
        if (fresh[i]) {
            stream->counters[i] += fresh[i];
            atomic_store_explicit(&chip->counters[i],
                                  chip->counters[i] + fresh[i],
                                  memory_order_relaxed);
            fresh[i] = 0;
        }
    }
}

static void notify(struct qnpu_chip *chip, struct qnpu_ring *ring)
{
    /*
     * A read-modify-write of a field that only the chip writes is a full
     * barrier.
     */
    __atomic_fetch_add(&ring->completed, 0, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&ring->irq_enable, __ATOMIC_SEQ_CST)) {
        qnpu_interrupt(chip, QNPU_VECTOR_STREAM);
    }
}

void qnpu_stream_publish(struct qnpu_chip *chip, struct qnpu_stream *stream,
                         bool changed)
{
    struct qnpu_ring *ring = map_header(chip, stream->ring);
    bool stopped = stream->error.error_class;

    collect_counters(chip, stream);
    if (!ring) {
        return;
    }
    for (unsigned i = 0; i < QNPU_COUNTER_END; i++) {
        put(&ring->counters[i], stream->counters[i]);
    }
    put(&ring->job_run_ns, stream->job_run_ns);
    put(&ring->started, stream->started);
    put(&ring->completed, stream->completed);
    /* Write the error only once, since the driver may be reading it. */
    if (stopped && !stream->error_reported) {
        stream->error_reported = true;
        memcpy(&ring->error, &stream->error, sizeof(ring->error));
    }
    __atomic_store_n(&ring->state,
                     stopped ? QNPU_STREAM_STOPPED : QNPU_STREAM_ACTIVE,
                     __ATOMIC_RELEASE);
    if (changed || stream->garbled) {
        notify(chip, ring);
    }
    stream->garbled = false;
}

void qnpu_stream_settle(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_slice *slice = &chip->slice;
    uint64_t *counters = chip->pool.workers->counters;
    uint64_t before = slice->settled, elapsed;
    double total = 0;

    stream->job_run_ns += qnpu_slice_settle(chip);
    elapsed = slice->settled - before;
    for (unsigned i = 0; i < QNPU_ENGINE_COUNT; i++) {
        total += slice->engine_work[i];
    }
    /*
     * Small packets share one clock reading: divide the time by their
     * estimates.
     */
    for (unsigned i = 0; i < QNPU_ENGINE_COUNT; i++) {
        if (slice->engine_work[i]) {
            counters[QNPU_COUNTER_MME_NS + i] +=
                (uint64_t)(elapsed * (slice->engine_work[i] / total));
            slice->engine_work[i] = 0;
        }
    }
}

bool qnpu_ring_is_valid(uint64_t ring, uint64_t slots)
{
    return slots && slots <= QNPU_RING_MAX_JOBS && !(slots & (slots - 1)) &&
           qnpu_is_page(ring);
}

static bool is_ring(struct qnpu_chip *chip, uint64_t ring, uint64_t slots)
{
    uint64_t size = QNPU_RING_JOBS_OFFSET + slots * sizeof(struct qnpu_job);

    return qnpu_ring_is_valid(ring, slots) &&
           (ring & QNPU_PHYS_HOST ||
            qnpu_hbm_allocated(&chip->hbm, ring, size) == size);
}

struct qnpu_stream *qnpu_stream_new(struct qnpu_chip *chip, unsigned id,
                                    unsigned context, uint64_t sram_size)
{
    struct qnpu_stream *stream = calloc(1, sizeof(*stream));

    if (!stream) {
        qnpu_memory_refund(chip, sram_size);
        return NULL;
    }
    stream->id = id;
    stream->timing.job = &stream->job;
    stream->context = context;
    stream->sram_size = sram_size;
    chip->streams[id] = stream;
    chip->contexts[context].streams++;
    if (sram_size) {
        stream->sram = qnpu_pages_new(sram_size, sram_size >= QNPU_HUGE_PAGE);
        if (!stream->sram) {
            qnpu_stream_free(chip, stream);
            return NULL;
        }
    }
    return stream;
}

unsigned qnpu_stream_create(struct qnpu_chip *chip, const uint64_t *args)
{
    uint64_t id = args[0], context = args[1], ring = args[2], slots = args[3];
    uint64_t priority = args[4], sram_size = args[5], first_job = args[6];
    const uint64_t *figures = chip->config.figures;
    struct qnpu_stream *stream;
    struct qnpu_ring *header;

    if (id >= figures[QNPU_FIGURE_STREAMS] || chip->streams[id] ||
        context >= QNPU_MAX_CONTEXTS || !chip->contexts[context].tag ||
        priority >= QNPU_PRIORITY_COUNT || sram_size % QNPU_PAGE_SIZE ||
        sram_size > figures[QNPU_FIGURE_SRAM_SIZE] ||
        !is_ring(chip, ring, slots)) {
        return QNPU_STATUS_INVALID;
    }
    header = map_header(chip, ring);
    if (!header) {
        return QNPU_STATUS_INVALID;
    }
    if (!qnpu_memory_charge(chip, sram_size)) {
        return QNPU_STATUS_NO_MEMORY;
    }
    stream = qnpu_stream_new(chip, id, context, sram_size);
    if (!stream) {
        return QNPU_STATUS_NO_MEMORY;
    }
    stream->priority = priority;
    stream->ring = ring;
    stream->slots = slots;
    stream->started = stream->completed = first_job;

    chip->scheduler.doorbells[id] = first_job;
    memset(&header->error, 0, sizeof(header->error));
    memset(header->counters, 0, sizeof(header->counters));
    qnpu_stream_publish(chip, stream, false);
    return QNPU_STATUS_OK;
}

void qnpu_stream_free(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    qnpu_hang_end(chip, stream);
    qnpu_peers_close(&chip->nic, stream);
    qnpu_scheduler_remove(chip, stream);
    chip->streams[stream->id] = NULL;
    chip->contexts[stream->context].streams--;
    qnpu_memory_refund(chip, stream->sram_size);
    qnpu_pages_free(stream->sram, stream->sram_size);
    qnpu_cores_free(stream->tpc.cores, chip->config.threads);
    qnpu_checker_free(stream->checker);
    free(stream->tpc.launches);
    free(stream->timing.timeline);
    free(stream->mme.carry);
    free(stream->params);
    free(stream);
}

/* @engine's current packet is the one at fault. */
static void fail(struct qnpu_chip *chip, struct qnpu_stream *stream,
                 unsigned engine, struct qnpu_trap trap)
{
    struct qnpu_error *error = &stream->error;

    *error = (struct qnpu_error){
        .error_class = trap.error_class,
        .engine = engine,
        .job = stream->completed,
        .address = trap.address,
        .pc = trap.pc,
        .detail = trap.detail,
    };
    if (engine != QNPU_ENGINE_NONE && stream->job.queues[engine].size) {
        const struct qnpu_queue *queue = &stream->job.queues[engine];

        error->opcode = queue->work.header.opcode;
        error->label = queue->work.header.label;
        error->packet = queue->addr + queue->offset;
    }
    if (trap.error_class == QNPU_ERROR_ECC) {
        /*
         * Raise it every time, since a reset or a full event queue may have
         * lost the previous one.
         */
        qnpu_event_raise(chip, QNPU_EVENT_ECC_UNCORRECTED, trap.detail);
        error->detail = 0;
    }
    /*
     * Every stream is stopped eventually, so stopping an idle one records no
     * error.
     */
    chip->pool.workers->counters[QNPU_COUNTER_ERRORS] +=
        trap.error_class != QNPU_ERROR_STOPPED ||
        stream->started != stream->completed;
    qnpu_trace(chip, QNPU_TRACE_STREAM_ERROR, stream->id, error->error_class,
               error->packet, error->address);
    qnpu_peers_close(&chip->nic, stream);
    qnpu_stream_publish(chip, stream, true);
}

/* The engine to report for a job that is aborted. */
static unsigned busy_engine(const struct qnpu_stream *stream)
{
    if (stream->hang.held) {
        return stream->hang.engine;
    }
    if (stream->started == stream->completed) {
        return QNPU_ENGINE_NONE;
    }
    /* The engine that ran last, or else any whose queue has not finished. */
    for (unsigned i = QNPU_ENGINE_COUNT; i-- > 0;) {
        unsigned engine = (stream->job.turn + i) % QNPU_ENGINE_COUNT;

        if (stream->job.queues[engine].offset <
            stream->job.queues[engine].size) {
            return engine;
        }
    }
    return QNPU_ENGINE_NONE;
}

void qnpu_stream_stop(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    if (stream->error.error_class) {
        qnpu_stream_publish(chip, stream, false);
    } else {
        fail(chip, stream, busy_engine(stream),
             (struct qnpu_trap){ .error_class = QNPU_ERROR_STOPPED });
    }
    qnpu_hang_end(chip, stream);
    qnpu_scheduler_remove(chip, stream);
}

static bool is_job(const struct qnpu_job *job)
{
    uint64_t stray = 0;

    for (unsigned i = 0; i < QNPU_ENGINE_COUNT; i++) {
        if (job->command_size[i]) {
            stray |= (job->commands[i] | job->command_size[i]) % 8;
        }
    }
    for (unsigned i = 0; i < QNPU_COUNT(job->reserved); i++) {
        stray |= job->reserved[i];
    }
    return !stray && job->param_count <= QNPU_JOB_MAX_PARAMS;
}

static bool read_params(struct qnpu_mmu *mmu, struct qnpu_stream *stream,
                        const struct qnpu_job *job)
{
    uint64_t size = job->param_count * sizeof(*stream->params);

    if (job->param_count > stream->param_room) {
        free(stream->params);
        stream->params = malloc(size);
        if (!stream->params) {
            stream->param_room = 0;
            return qnpu_mmu_trap(mmu, QNPU_ERROR_INTERNAL, 0, 0);
        }
        stream->param_room = job->param_count;
    }
    stream->param_count = job->param_count;
    mmu->work += size / 16;
    return qnpu_mmu_read(mmu, job->params, stream->params, size);
}

static bool load_job(struct qnpu_mmu *mmu, struct qnpu_stream *stream)
{
    uint64_t index = stream->completed & (stream->slots - 1);
    struct qnpu_job job;
    const void *slot = qnpu_mmu_physical(
        mmu, stream->ring, QNPU_RING_JOBS_OFFSET + index * sizeof(job),
        sizeof(job), false);

    if (!slot) {
        return qnpu_mmu_trap(mmu, QNPU_ERROR_DMA, 0, 0);
    }
    memcpy(&job, slot, sizeof(job));
    /*
     * Stops the compiler from rereading the ring's slot in place of the copy.
     */
    atomic_signal_fence(memory_order_seq_cst);
    if (!is_job(&job)) {
        return qnpu_mmu_trap(mmu, QNPU_ERROR_JOB, 0, 0);
    }

    stream->job.turn = 0;
    memset(stream->job.sync, 0, sizeof(stream->job.sync));
    for (unsigned i = 0; i < QNPU_ENGINE_COUNT; i++) {
        struct qnpu_queue *queue = &stream->job.queues[i];

        queue->addr = job.commands[i];
        queue->size = job.command_size[i];
        queue->offset = 0;
        if (queue->size) {
            memset(queue->registers, 0, sizeof(queue->registers));
            queue->work.header = (struct qnpu_packet){ 0 };
        }
    }
    return read_params(mmu, stream, &job);
}

static bool start_checker(struct qnpu_worker *worker,
                          struct qnpu_stream *stream)
{
    if (stream->checker) {
        qnpu_checker_begin_job(stream->checker);
        return true;
    }
    stream->checker = qnpu_checker_new(&stream->job, stream->sram_size);
    return stream->checker ||
           qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_INTERNAL, 0, 0);
}

static bool start_job(struct qnpu_chip *chip, struct qnpu_stream *stream,
                      struct qnpu_ring *ring, uint32_t doorbell)
{
    struct qnpu_worker *worker = chip->pool.workers;

    if ((uint32_t)(doorbell - stream->completed) > stream->slots) {
        qnpu_trace(chip, QNPU_TRACE_BAD_DOORBELL, stream->id, doorbell, 0, 0);
        return qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_JOB, 0, doorbell);
    }
    qnpu_trace(chip, QNPU_TRACE_JOB_START, stream->id, stream->started, 0, 0);
    stream->started++;
    stream->job_run_ns = 0;
    put(&ring->job_run_ns, 0);
    put(&ring->started, stream->started);
    worker->work += JOB_NS;
    qnpu_timeline_begin_job(chip, &stream->timing);
    if (!load_job(&worker->mmu, stream) ||
        (chip->config.check && !start_checker(worker, stream))) {
        return false;
    }
    qnpu_faults_count_job(chip);
    return true;
}

static void end_job(struct qnpu_chip *chip, struct qnpu_stream *stream,
                    struct qnpu_ring *ring)
{
    qnpu_trace(chip, QNPU_TRACE_JOB_END, stream->id, stream->completed,
               stream->job_run_ns, 0);
    stream->completed++;
    chip->pool.workers->counters[QNPU_COUNTER_JOBS]++;
    if (qnpu_inject_bad_completion(chip, ring)) {
        collect_counters(chip, stream);
        stream->garbled = true;
        notify(chip, ring);
    } else {
        qnpu_stream_publish(chip, stream, true);
    }
}

/* On failure, *@engine is the one at fault. */
static enum qnpu_progress run_job(struct qnpu_chip *chip,
                                  struct qnpu_stream *stream, unsigned *engine)
{
    enum qnpu_progress progress;

    if (!qnpu_inject_job_fault(chip, stream)) {
        *engine = busy_engine(stream);
        return QNPU_FAILED;
    }
    if (stream->hang.held || qnpu_fault_active(chip, QNPU_FAULT_ALL_ONES)) {
        return QNPU_PREEMPTED;
    }
    chip->slice.checker = stream->checker;
    progress = qnpu_queues_run(chip, stream);
    if (progress == QNPU_DONE && stream->checker &&
        !qnpu_checker_end_job(chip->pool.workers, stream->checker)) {
        progress = QNPU_FAILED;
    }
    *engine = stream->job.turn;
    if (progress == QNPU_DONE &&
        !qnpu_timeline_end_job(chip->pool.workers, &stream->timing)) {
        *engine = QNPU_ENGINE_NONE;
        progress = QNPU_FAILED;
    }
    return progress;
}

bool qnpu_stream_run(struct qnpu_chip *chip, struct qnpu_stream *stream)
{
    struct qnpu_worker *worker = chip->pool.workers;
    struct qnpu_ring *ring = map_header(chip, stream->ring);

    if (!ring) {
        fail(chip, stream, QNPU_ENGINE_NONE,
             (struct qnpu_trap){ .error_class = QNPU_ERROR_DMA });
        return false;
    }
    if (stream->peers.frames.first && !stream->peers.transfers) {
        /* With no transfer in progress, these frames access no memory. */
        qnpu_peers_poll(worker, &stream->peers);
        collect_counters(chip, stream);
    }
    for (;;) {
        enum qnpu_progress progress = QNPU_FAILED;
        uint32_t doorbell = chip->scheduler.doorbells[stream->id];
        bool between_jobs = stream->started == stream->completed;
        unsigned engine = QNPU_ENGINE_NONE;

        if (between_jobs && doorbell == (uint32_t)stream->completed) {
            return false;
        }
        if (between_jobs && qnpu_slice_over(worker)) {
            return true;
        }
        if (!between_jobs || start_job(chip, stream, ring, doorbell)) {
            progress = run_job(chip, stream, &engine);
        }
        qnpu_stream_settle(chip, stream);

        switch (progress) {
        case QNPU_DONE:
            end_job(chip, stream, ring);
            break;
        case QNPU_PREEMPTED:
        case QNPU_WAITING:
            qnpu_stream_publish(chip, stream, false);
            return progress == QNPU_PREEMPTED;
        default:
            fail(chip, stream, engine, worker->mmu.trap);
            return false;
        }
    }
}

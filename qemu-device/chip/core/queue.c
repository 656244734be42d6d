/* SPDX-License-Identifier: MIT */
/* The command processor: fetches, patches, checks and runs a job's packets. */
#include "faults.h"

#include <string.h>

#include "../check/checker.h"
#include "control.h"
#include "../dma/dma.h"

#define PACKET_NS 50
/* How much of a command buffer is translated at once. */
#define WINDOW_SIZE (64 * QNPU_KIB)

#define ENGINE(name) (1U << QNPU_ENGINE_##name)
#define DMA_ENGINES (ENGINE(DMA0) | ENGINE(DMA1))
#define ANY_ENGINE ((1U << QNPU_ENGINE_COUNT) - 1)

/* One turn of one queue. */
struct turn {
    struct qnpu_worker *worker;
    struct qnpu_stream *stream;
    struct qnpu_queue *queue;
    struct qnpu_work *work;
    unsigned engine;
    /* The mapped part of the command buffer, and its range of offsets. */
    const uint8_t *window;
    uint64_t window_start, window_end;
    bool advanced;
};

static bool refuse(struct turn *turn, const void *field)
{
    return qnpu_work_refuse(turn->worker, turn->work, field);
}

uint64_t qnpu_queue_limit(const struct qnpu_queue *queue)
{
    return queue->depth
               ? queue->loops[queue->depth - 1].end - sizeof(struct qnpu_packet)
               : queue->size;
}

static const struct operation {
    unsigned engines;
    /* The body's minimum and maximum size in bytes. */
    uint32_t least, most;
    qnpu_control_fn *run;
    qnpu_check_fn *check;
    qnpu_resume_fn *resume;
    qnpu_cost_fn *cost;
} operations[] = {
#define BODY(type) .least = sizeof(struct type), .most = sizeof(struct type)
    [QNPU_OP_NOP] = { ANY_ENGINE, 0, UINT32_MAX, .run = qnpu_nop_run },
    [QNPU_OP_WAIT] = { ANY_ENGINE, BODY(qnpu_sync), .run = qnpu_wait_run,
                       .resume = qnpu_wait_resume },
    [QNPU_OP_SIGNAL] = { ANY_ENGINE, BODY(qnpu_sync), .run = qnpu_signal_run },
    [QNPU_OP_LOOP] = { ANY_ENGINE, BODY(qnpu_loop), .run = qnpu_loop_run },
    [QNPU_OP_END_LOOP] = { ANY_ENGINE, 0, 0, .run = qnpu_end_loop_run },
    [QNPU_OP_ALU] = { ANY_ENGINE, BODY(qnpu_alu), .run = qnpu_alu_run },
    [QNPU_OP_LOAD] = { ANY_ENGINE, BODY(qnpu_load), .run = qnpu_load_run },
    [QNPU_OP_STORE] = { ANY_ENGINE, BODY(qnpu_store), .run = qnpu_store_run },
    [QNPU_OP_TRACE] = { ANY_ENGINE, BODY(qnpu_trace_packet),
                        .run = qnpu_trace_run },
    [QNPU_OP_JUMP] = { ANY_ENGINE, BODY(qnpu_jump), .run = qnpu_jump_run },
    [QNPU_OP_CHECK] = { ANY_ENGINE, BODY(qnpu_check), .run = qnpu_check_run },
    [QNPU_OP_COPY] = { DMA_ENGINES, BODY(qnpu_copy), NULL, qnpu_copy_check,
                       qnpu_copy_resume, qnpu_copy_cost },
    [QNPU_OP_FILL] = { DMA_ENGINES, BODY(qnpu_fill), NULL, qnpu_copy_check,
                       qnpu_copy_resume, qnpu_copy_cost },
    [QNPU_OP_GATHER] = { DMA_ENGINES, BODY(qnpu_indexed), NULL,
                         qnpu_indexed_check, qnpu_indexed_resume,
                         qnpu_indexed_cost },
    [QNPU_OP_SCATTER] = { DMA_ENGINES, BODY(qnpu_indexed), NULL,
                          qnpu_indexed_check, qnpu_indexed_resume,
                          qnpu_indexed_cost },
    [QNPU_OP_GEMM] = { ENGINE(MME), BODY(qnpu_gemm), NULL, qnpu_gemm_check,
                       qnpu_gemm_resume, qnpu_gemm_cost },
    [QNPU_OP_QUANTIZED_GEMM] = { ENGINE(MME), BODY(qnpu_quantized_gemm), NULL,
                                 qnpu_gemm_check, qnpu_gemm_resume,
                                 qnpu_gemm_cost },
    [QNPU_OP_CONV] = { ENGINE(MME), BODY(qnpu_conv), NULL, qnpu_conv_check,
                       qnpu_conv_resume, qnpu_conv_cost },
    [QNPU_OP_LAUNCH] = { ENGINE(TPC), sizeof(struct qnpu_launch),
                         8 * QNPU_PACKET_MAX_BODY_WORDS, NULL,
                         qnpu_launch_check, qnpu_launch_resume,
                         qnpu_launch_cost },
    [QNPU_OP_EXCHANGE] = { ENGINE(NIC), sizeof(struct qnpu_transfer),
                           QNPU_EXCHANGE_MAX_TRANSFERS *
                               sizeof(struct qnpu_transfer),
                           NULL, qnpu_exchange_check, qnpu_exchange_resume,
                           qnpu_exchange_cost },
};

static const struct operation *find_operation(unsigned opcode, unsigned engine)
{
    return opcode < QNPU_COUNT(operations) &&
                   operations[opcode].engines >> engine & 1
               ? &operations[opcode]
               : NULL;
}

bool qnpu_queue_reload(struct qnpu_chip *chip, struct qnpu_stream *stream,
                       unsigned engine)
{
    struct qnpu_work *work = &stream->job.queues[engine].work;
    const struct qnpu_sync *sync = (const void *)work->body;
    const struct operation *operation =
        find_operation(work->header.opcode, engine);
    uint64_t body_size = 8 * work->header.body_words;

    if (!operation || !operation->resume || body_size < operation->least ||
        body_size > operation->most) {
        return false;
    }
    if (!operation->check) {
        return sync->object < QNPU_SYNC_OBJECTS;
    }
    chip->slice.stream = stream;
    chip->slice.checker = NULL;
    return operation->check(chip->pool.workers, work) && work->units;
}

/* Copies from the command buffer; @offset + @size lies within it. */
static bool fetch(struct turn *turn, uint64_t offset, void *data, uint64_t size)
{
    const struct qnpu_queue *queue = turn->queue;
    struct qnpu_mmu *mmu = &turn->worker->mmu;

    if (offset < turn->window_start || offset >= turn->window_end) {
        uint64_t length = qnpu_min(queue->size - offset, WINDOW_SIZE);

        turn->window = qnpu_mmu_map(mmu, queue->addr + offset, &length, false);
        if (!turn->window) {
            return false;
        }
        turn->window_start = offset;
        turn->window_end = offset + length;
    }
    if (offset + size > turn->window_end) {
        return qnpu_mmu_read(mmu, queue->addr + offset, data, size);
    }
    memcpy(data, turn->window + (offset - turn->window_start), size);
    /*
     * Stops the compiler from rereading the guest's memory in place of the
     * copy.
     */
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

/* @at is the patch's offset from the packet's header. */
static bool apply_patch(struct turn *turn, uint64_t at)
{
    const struct qnpu_stream *stream = turn->stream;
    struct qnpu_work *work = turn->work;
    struct qnpu_patch patch;
    uint64_t value, word;
    bool is_param;

    if (!fetch(turn, turn->queue->offset + at, &patch, sizeof(patch))) {
        return false;
    }
    is_param = patch.source == QNPU_SOURCE_PARAM;
    if (patch.word >= work->header.body_words) {
        at += offsetof(struct qnpu_patch, word);
    } else if (!is_param && patch.source != QNPU_SOURCE_REGISTER) {
        at += offsetof(struct qnpu_patch, source);
    } else if (patch.index >=
               (is_param ? stream->param_count : QNPU_QUEUE_REGISTERS)) {
        at += offsetof(struct qnpu_patch, index);
    } else {
        value =
            (is_param ? stream->params : turn->queue->registers)[patch.index];
        memcpy(&word, &work->body[8 * patch.word], sizeof(word));
        word += patch.scale * value;
        memcpy(&work->body[8 * patch.word], &word, sizeof(word));
        return true;
    }
    return qnpu_mmu_trap(&turn->worker->mmu, QNPU_ERROR_PACKET, 0, at);
}

/* Reads the next packet into the queue's work, and patches it. */
static bool read_packet(struct turn *turn)
{
    struct qnpu_queue *queue = turn->queue;
    struct qnpu_packet *header = &turn->work->header;
    const struct operation *operation;
    uint64_t body_size, at, limit;

    *header = (struct qnpu_packet){ 0 };
    if (!fetch(turn, queue->offset, header, sizeof(*header))) {
        return false;
    }
    qnpu_trace(turn->worker->chip, QNPU_TRACE_PACKET, turn->stream->id,
               turn->engine, header->opcode, queue->addr + queue->offset);
    operation = find_operation(header->opcode, turn->engine);
    if (!operation) {
        return refuse(turn, &header->opcode);
    }
    body_size = 8 * header->body_words;
    at = sizeof(*header) + body_size;
    limit = qnpu_queue_limit(queue);
    if (header->opcode == QNPU_OP_END_LOOP && queue->depth) {
        limit += sizeof(*header);
    }
    if (body_size < operation->least || body_size > operation->most ||
        queue->offset + at > limit) {
        return refuse(turn, &header->body_words);
    }
    queue->next_offset =
        queue->offset + at + header->patch_count * sizeof(struct qnpu_patch);
    if (queue->next_offset > limit) {
        return refuse(turn, &header->patch_count);
    }
    if (header->opcode == QNPU_OP_NOP) {
        return true;
    }

    if (body_size && !fetch(turn, queue->offset + sizeof(*header),
                            turn->work->body, body_size)) {
        return false;
    }
    turn->worker->work += 5 * header->patch_count;
    for (unsigned i = 0; i < header->patch_count; i++) {
        if (!apply_patch(turn, at + i * sizeof(struct qnpu_patch))) {
            return false;
        }
    }
    return true;
}

/* Reads and checks the next packet. A control packet is also run. */
static bool begin_packet(struct turn *turn)
{
    struct qnpu_work *work = turn->work;
    const struct operation *operation;

    turn->worker->work += PACKET_NS;
    if (!read_packet(turn)) {
        return false;
    }
    operation = &operations[work->header.opcode];
    work->units = work->next = 0;
    work->operand_count = work->result_size = 0;
    work->share = false;
    if (operation->run) {
        turn->queue->loaded = operation->resume;
        /* Even a WAIT may let the timeline advance, and so unblock a queue. */
        turn->advanced = true;
        return operation->run(turn->worker, turn->stream, turn->queue);
    }
    if (turn->stream->timing.ring.count) {
        turn->queue->host_start_ns = qnpu_clock(turn->worker->chip);
    }
    if (!operation->check(turn->worker, work) ||
        (turn->stream->checker &&
         !qnpu_checker_begin_packet(turn->worker, turn->stream->checker,
                                    work->units))) {
        return false;
    }
    turn->queue->loaded = work->units;
    return !work->units || qnpu_inject_bad_page(turn->worker, work);
}

static void count_traffic(struct qnpu_worker *worker,
                          const struct qnpu_work *work)
{
    for (unsigned i = 0; i < work->operand_count; i++) {
        const struct qnpu_operand *operand = &work->operands[i];

        if (operand->bytes &&
            qnpu_mmu_span(&worker->mmu, operand->addr, 1, false)) {
            qnpu_worker_count(worker, operand->bytes, operand->write);
        }
    }
}

/* Runs a packet that has begun, until it ends, waits or is preempted. */
static enum qnpu_progress resume_packet(struct turn *turn)
{
    struct qnpu_worker *worker = turn->worker;
    struct qnpu_work *work = turn->work;
    const struct operation *operation = &operations[work->header.opcode];
    /* A kernel's cost is known only by running it, so it is never skipped. */
    bool skip = operation->cost && qnpu_timing_only(worker->config) &&
                work->header.opcode != QNPU_OP_LAUNCH;
    enum qnpu_progress progress =
        skip ? QNPU_DONE : operation->resume(worker, turn->stream, work);
    struct qnpu_cost cost;

    if (progress != QNPU_DONE || !operation->cost) {
        return progress;
    }
    cost = (struct qnpu_cost){ 0 };
    operation->cost(worker, turn->stream, work, &cost);
    qnpu_timeline_add_work(worker->chip, &turn->stream->timing, turn->engine,
                           &cost);
    if (skip) {
        worker->counters[QNPU_COUNTER_MME_OPS] += qnpu_round_sat(cost.mme_ops);
    }
    count_traffic(worker, work);
    qnpu_inject_bit_flip(worker, work);
    return QNPU_DONE;
}

static enum qnpu_progress run_packet(struct turn *turn)
{
    struct qnpu_queue *queue = turn->queue;
    enum qnpu_progress progress;

    if (!queue->loaded) {
        progress = qnpu_timeline_make_room(turn->worker, &turn->stream->timing,
                                           turn->engine);
        if (progress != QNPU_DONE) {
            return progress;
        }
        if (!begin_packet(turn)) {
            return QNPU_FAILED;
        }
    }
    if (queue->loaded) {
        progress = resume_packet(turn);
        if (progress != QNPU_DONE) {
            return progress;
        }
        queue->loaded = false;
    }
    if (turn->stream->checker &&
        !qnpu_checker_end_packet(turn->worker, turn->stream->checker)) {
        return QNPU_FAILED;
    }
    queue->offset = queue->next_offset;
    turn->worker->counters[QNPU_COUNTER_PACKETS]++;
    turn->advanced = true;
    return QNPU_DONE;
}

static enum qnpu_progress run_queue(struct turn *turn)
{
    struct qnpu_worker *worker = turn->worker;
    uint64_t *unsettled = &worker->chip->slice.engine_work[turn->engine];
    enum qnpu_progress progress;

    do {
        uint64_t before = qnpu_worker_work(worker);

        progress = run_packet(turn);
        *unsettled += qnpu_worker_work(worker) - before;
        if (*unsettled >= QNPU_CHECK_NS) {
            qnpu_stream_settle(worker->chip, turn->stream);
        }
        if (progress != QNPU_DONE || turn->queue->offset == turn->queue->size) {
            return progress;
        }
    } while (!qnpu_slice_over(worker));
    return QNPU_PREEMPTED;
}

static enum qnpu_progress deadlock(struct qnpu_worker *worker,
                                   struct qnpu_stream *stream)
{
    const struct qnpu_sync *sync;

    stream->job.turn = 0;
    while (!stream->job.queues[stream->job.turn].loaded) {
        stream->job.turn++;
    }
    sync = (const void *)stream->job.queues[stream->job.turn].work.body;
    qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_DEADLOCK, 0, sync->object);
    return QNPU_FAILED;
}

/*
 * Each queue in turn runs until it waits. A queue that uses up a time slice
 * goes last in the next one, so that it cannot starve a queue whose results it
 * polls for.
 */
enum qnpu_progress qnpu_queues_run(struct qnpu_chip *chip,
                                   struct qnpu_stream *stream)
{
    struct qnpu_worker *worker = chip->pool.workers;
    /*
     * The turns since any queue advanced, and the kinds of wait they ended in.
     */
    unsigned still = 0;
    bool blocked = false, waiting = false;

    while (still < QNPU_ENGINE_COUNT) {
        struct qnpu_queue *queue = &stream->job.queues[stream->job.turn];
        struct turn turn = { worker, stream, queue, &queue->work,
                             .engine = stream->job.turn };
        enum qnpu_progress progress =
            queue->offset < queue->size ? run_queue(&turn) : QNPU_DONE;

        if (progress == QNPU_FAILED) {
            return progress;
        }
        stream->job.turn = (stream->job.turn + 1) % QNPU_ENGINE_COUNT;
        if (progress == QNPU_PREEMPTED) {
            return progress;
        }
        if (turn.advanced) {
            still = 0;
            blocked = waiting = false;
        }
        still++;
        blocked |= progress == QNPU_BLOCKED;
        waiting |= progress == QNPU_WAITING;
    }
    if (waiting) {
        return QNPU_WAITING;
    }
    return blocked ? deadlock(worker, stream) : QNPU_DONE;
}

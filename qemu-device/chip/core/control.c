/* SPDX-License-Identifier: MIT */
/* The control packets, which any queue may have. */
#include "control.h"

#include "../check/checker.h"
#include "internal.h"

bool qnpu_nop_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                  struct qnpu_queue *queue)
{
    return true;
}

static bool begin_sync(struct qnpu_worker *worker, struct qnpu_stream *stream,
                       struct qnpu_queue *queue)
{
    const struct qnpu_sync *sync = (const void *)queue->work.body;

    if (sync->object >= QNPU_SYNC_OBJECTS) {
        return qnpu_work_refuse(worker, &queue->work, &sync->object);
    }
    qnpu_timeline_add_sync(&stream->timing, stream->job.turn);
    return true;
}

bool qnpu_wait_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                   struct qnpu_queue *queue)
{
    return begin_sync(worker, stream, queue);
}

enum qnpu_progress qnpu_wait_resume(struct qnpu_worker *worker,
                                    struct qnpu_stream *stream,
                                    struct qnpu_work *work)
{
    const struct qnpu_sync *sync = (const void *)work->body;

    return stream->job.sync[sync->object] >= sync->value ? QNPU_DONE
                                                         : QNPU_BLOCKED;
}

bool qnpu_signal_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                     struct qnpu_queue *queue)
{
    const struct qnpu_sync *sync = (const void *)queue->work.body;

    if (!begin_sync(worker, stream, queue)) {
        return false;
    }
    stream->job.sync[sync->object] += sync->value;
    return true;
}

bool qnpu_loop_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                   struct qnpu_queue *queue)
{
    const struct qnpu_loop *loop = (const void *)queue->work.body;
    uint64_t end = queue->next_offset + loop->length;

    if (queue->depth == QNPU_LOOP_DEPTH) {
        return qnpu_work_refuse(worker, &queue->work,
                                &queue->work.header.opcode);
    }
    if (loop->reg >= QNPU_QUEUE_REGISTERS) {
        return qnpu_work_refuse(worker, &queue->work, &loop->reg);
    }
    if (!loop->length || loop->length % 8 || end > qnpu_queue_limit(queue)) {
        return qnpu_work_refuse(worker, &queue->work, &loop->length);
    }
    if (!loop->count) {
        queue->next_offset = end;
        return true;
    }
    queue->loops[queue->depth++] = (struct qnpu_loop_state){
        .start = queue->next_offset,
        .end = end,
        .count = loop->count,
        .reg = loop->reg,
    };
    queue->registers[loop->reg] = 0;
    return true;
}

bool qnpu_end_loop_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                       struct qnpu_queue *queue)
{
    struct qnpu_loop_state *loop;

    if (!queue->depth || queue->offset != qnpu_queue_limit(queue)) {
        return qnpu_work_refuse(worker, &queue->work,
                                &queue->work.header.opcode);
    }
    loop = &queue->loops[queue->depth - 1];
    if (++loop->round < loop->count) {
        queue->registers[loop->reg] = loop->round;
        queue->next_offset = loop->start;
    } else {
        queue->depth--;
    }
    return true;
}

bool qnpu_jump_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                   struct qnpu_queue *queue)
{
    const struct qnpu_jump *jump = (const void *)queue->work.body;
    uint64_t first = queue->depth ? queue->loops[queue->depth - 1].start : 0;
    uint64_t target = queue->next_offset + jump->distance;
    bool taken = !jump->conditional || jump->value;

    if (target % 8 || target < first || target > qnpu_queue_limit(queue)) {
        return qnpu_work_refuse(worker, &queue->work, &jump->distance);
    }
    if (jump->conditional > 1) {
        return qnpu_work_refuse(worker, &queue->work, &jump->conditional);
    }
    if (jump->reserved) {
        return qnpu_work_refuse(worker, &queue->work, &jump->reserved);
    }
    /* No condition has been computed, and yet the job must end. */
    if (qnpu_timing_only(worker->config)) {
        taken = !jump->conditional && target > queue->next_offset;
    }
    if (taken) {
        queue->next_offset = target;
    }
    return true;
}

bool qnpu_check_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                    struct qnpu_queue *queue)
{
    const struct qnpu_check *check = (const void *)queue->work.body;
    int64_t value = check->value, low = check->low, high = check->high;

    if (check->reg >= QNPU_QUEUE_REGISTERS) {
        return qnpu_work_refuse(worker, &queue->work, &check->reg);
    }
    if (check->reserved) {
        return qnpu_work_refuse(worker, &queue->work, &check->reserved);
    }
    if (qnpu_timing_only(worker->config)) {
        value = high;
    } else if (value < low || value > high) {
        return qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_CHECK,
                             value < low ? low : high, value);
    }
    queue->registers[check->reg] = value;
    return true;
}

static uint64_t compute(unsigned op, int64_t a, int64_t b)
{
    switch (op) {
    case QNPU_ALU_ADD:
        return (uint64_t)a + b;
    case QNPU_ALU_MUL:
        return (uint64_t)a * b;
    case QNPU_ALU_DIV:
        return b == -1 ? -(uint64_t)a : (uint64_t)(a / b);
    case QNPU_ALU_FLOOR_DIV:
        return compute(QNPU_ALU_DIV, a, b) -
               (compute(QNPU_ALU_MOD, a, b) && (a < 0) != (b < 0));
    case QNPU_ALU_MOD:
        return b == -1 ? 0 : a % b;
    case QNPU_ALU_MIN:
        return a < b ? a : b;
    default:
        return a > b ? a : b;
    }
}

bool qnpu_alu_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                  struct qnpu_queue *queue)
{
    const struct qnpu_alu *alu = (const void *)queue->work.body;

    if (alu->op >= QNPU_ALU_END) {
        return qnpu_work_refuse(worker, &queue->work, &alu->op);
    }
    if (alu->reg >= QNPU_QUEUE_REGISTERS) {
        return qnpu_work_refuse(worker, &queue->work, &alu->reg);
    }
    if ((alu->op == QNPU_ALU_DIV || alu->op == QNPU_ALU_MOD ||
         alu->op == QNPU_ALU_FLOOR_DIV) &&
        !alu->b) {
        return qnpu_work_refuse(worker, &queue->work, &alu->b);
    }
    queue->registers[alu->reg] = compute(alu->op, alu->a, alu->b);
    return true;
}

/* Tells the checker of a LOAD or a STORE that has been performed. */
static bool check_word(struct qnpu_worker *worker, struct qnpu_checker *checker,
                       uint64_t addr, uint64_t size, unsigned use)
{
    if (!checker) {
        return true;
    }
    qnpu_checker_declare(checker, qnpu_footprint_range(addr, size),
                         use | QNPU_USE_ATOMIC);
    return qnpu_checker_begin_packet(worker, checker, true);
}

bool qnpu_load_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                   struct qnpu_queue *queue)
{
    const struct qnpu_load *load = (const void *)queue->work.body;
    struct qnpu_mmu *mmu = &worker->mmu;
    unsigned size = qnpu_dtype_size(load->dtype);
    const void *whole = NULL;
    int64_t value = 0;

    if (load->dtype != QNPU_I32 && load->dtype != QNPU_I64 &&
        load->dtype != QNPU_BOOL) {
        return qnpu_work_refuse(worker, &queue->work, &load->dtype);
    }
    if (load->reg >= QNPU_QUEUE_REGISTERS) {
        return qnpu_work_refuse(worker, &queue->work, &load->reg);
    }
    /* Read an aligned value atomically, so that a loop may poll it. */
    if (size > 1 && load->addr % size == 0) {
        whole = qnpu_mmu_span(mmu, load->addr, size, false);
    }
    if (whole) {
        value = size == 8
                    ? __atomic_load_n((const int64_t *)whole, __ATOMIC_ACQUIRE)
                    : __atomic_load_n((const int32_t *)whole, __ATOMIC_ACQUIRE);
    } else if (!qnpu_mmu_read(mmu, load->addr, &value, size)) {
        return false;
    }
    qnpu_worker_count(worker, size, false);
    if (load->dtype == QNPU_BOOL) {
        value = value != 0;
    }
    queue->registers[load->reg] = size == 8 ? value : (int32_t)value;
    return check_word(worker, stream->checker, load->addr, size, 0);
}

bool qnpu_store_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                    struct qnpu_queue *queue)
{
    const struct qnpu_store *store = (const void *)queue->work.body;
    struct qnpu_mmu *mmu = &worker->mmu;
    uint64_t size = sizeof(store->value);
    void *target;

    if (store->addr % size) {
        return qnpu_work_refuse(worker, &queue->work, &store->addr);
    }
    target = qnpu_mmu_map(mmu, store->addr, &size, true);
    if (!target) {
        return false;
    }
    if (size < sizeof(store->value)) {
        return qnpu_mmu_trap(mmu, QNPU_ERROR_DMA, store->addr, 0);
    }
    __atomic_store_n((uint64_t *)target, store->value, __ATOMIC_RELEASE);
    qnpu_worker_count(worker, size, true);
    return check_word(worker, stream->checker, store->addr,
                      sizeof(store->value), QNPU_USE_WRITE);
}

bool qnpu_trace_run(struct qnpu_worker *worker, struct qnpu_stream *stream,
                    struct qnpu_queue *queue)
{
    const struct qnpu_trace_packet *trace = (const void *)queue->work.body;

    if (trace->addr >= QNPU_VA_END) {
        return qnpu_work_refuse(worker, &queue->work, &trace->addr);
    }
    if (trace->count >
        (QNPU_VA_END - trace->addr) / sizeof(struct qnpu_trace_record)) {
        return qnpu_work_refuse(worker, &queue->work, &trace->count);
    }
    stream->timing.next_ring =
        (struct qnpu_trace_ring){ trace->addr, trace->count };
    return true;
}

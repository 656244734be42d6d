/* SPDX-License-Identifier: MIT */
/* The DMA engines' GATHER and SCATTER, which take their indices in order. */
#include "dma.h"

#define PIECE_BYTES (256 * QNPU_KIB)

static bool is_gather(const struct qnpu_work *work)
{
    return work->header.opcode == QNPU_OP_GATHER;
}

bool qnpu_indexed_check(struct qnpu_worker *worker, struct qnpu_work *work)
{
    const struct qnpu_indexed *packet = (const void *)work->body;
    unsigned index_size = qnpu_dtype_size(packet->index_dtype);
    uint64_t count = packet->row_bytes ? packet->count : 0;

    if (packet->index_dtype != QNPU_I32 && packet->index_dtype != QNPU_I64) {
        return qnpu_work_refuse(worker, work, &packet->index_dtype);
    }
    if (packet->reserved) {
        return qnpu_work_refuse(worker, work, &packet->reserved);
    }
    if (!qnpu_work_check_rows(worker, work, &packet->index, count, index_size,
                              false) ||
        !qnpu_work_check_rows(worker, work, &packet->table,
                              count ? packet->table_rows : 0, packet->row_bytes,
                              !is_gather(work)) ||
        !qnpu_work_check_rows(worker, work, &packet->rows, count,
                              packet->row_bytes, is_gather(work))) {
        return false;
    }
    qnpu_work_add_operand(work, packet->rows.addr,
                          qnpu_mul_sat(count, packet->row_bytes),
                          is_gather(work));
    qnpu_work_add_operand(work, packet->index.addr,
                          qnpu_mul_sat(count, index_size), false);
    work->units = count;
    work->indexed.offset = 0;
    return true;
}

static bool read_index(struct qnpu_mmu *mmu, const struct qnpu_indexed *packet,
                       uint64_t position, uint64_t *row)
{
    uint64_t addr = packet->index.addr + position * packet->index.stride;
    int64_t index = 0;

    if (!qnpu_mmu_read(mmu, addr, &index,
                       qnpu_dtype_size(packet->index_dtype))) {
        return false;
    }
    if (packet->index_dtype == QNPU_I32) {
        index = (int32_t)index;
    }
    if (index < 0 || (uint64_t)index >= packet->table_rows) {
        return qnpu_mmu_trap(mmu, QNPU_ERROR_INDEX, addr, index);
    }
    *row = index;
    return true;
}

static bool move_piece(struct qnpu_worker *worker, struct qnpu_work *work)
{
    const struct qnpu_indexed *packet = (const void *)work->body;
    struct qnpu_indexed_plan *plan = &work->indexed;
    uint64_t size = qnpu_min(packet->row_bytes - plan->offset, PIECE_BYTES);
    uint64_t in_table, in_rows;
    bool gather = is_gather(work);

    if (!plan->offset &&
        !read_index(&worker->mmu, packet, work->next, &plan->row)) {
        return false;
    }
    in_table =
        packet->table.addr + plan->row * packet->table.stride + plan->offset;
    in_rows =
        packet->rows.addr + work->next * packet->rows.stride + plan->offset;
    if (!qnpu_mmu_copy(&worker->mmu, gather ? in_rows : in_table,
                       gather ? in_table : in_rows, size)) {
        return false;
    }
    /*
     * Unselected rows need not be mapped, so the first row used stands for the
     * table.
     */
    if (!work->result_size) {
        qnpu_work_add_operand(work, in_table, work->operands[0].bytes, !gather);
        work->result = gather ? in_rows : in_table;
        work->result_size = 1;
    }
    worker->work += 50 + size / 16;
    worker->counters[QNPU_COUNTER_DMA_BYTES] += size;
    plan->offset += size;
    if (plan->offset == packet->row_bytes) {
        plan->offset = 0;
        work->next++;
    }
    return true;
}

enum qnpu_progress qnpu_indexed_resume(struct qnpu_worker *worker,
                                       struct qnpu_stream *stream,
                                       struct qnpu_work *work)
{
    do {
        if (!move_piece(worker, work)) {
            return QNPU_FAILED;
        }
        if (work->next == work->units) {
            return QNPU_DONE;
        }
    } while (!qnpu_slice_over(worker));
    return QNPU_PREEMPTED;
}

/* SPDX-License-Identifier: MIT */
/* The checks on operands that all engines share. */
#include "../engine/work.h"

#include "../check/checker.h"
#include "internal.h"

bool qnpu_work_refuse(struct qnpu_worker *worker, const struct qnpu_work *work,
                      const void *field)
{
    return qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_PACKET, 0,
                         (const uint8_t *)field - (const uint8_t *)work);
}

/* After this, sums of offsets within the operand cannot overflow. */
static bool check_range(struct qnpu_worker *worker,
                        const struct qnpu_work *work, const __le64 *addr,
                        uint64_t extent, bool write)
{
    if (*addr >= QNPU_VA_END) {
        return qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_UNMAPPED, *addr, write);
    }
    return extent <= QNPU_VA_END - *addr ||
           qnpu_work_refuse(worker, work, addr);
}

/*
 * Saturates at a size that fits no address space but can be added without
 * overflow.
 */
static uint64_t reach(uint64_t count, uint64_t stride)
{
    return qnpu_min(qnpu_mul_sat(count - 1, stride), 2 * QNPU_VA_END);
}

static void declare(struct qnpu_worker *worker, const struct qnpu_view *view,
                    const __le64 size[QNPU_DIMS], uint64_t run, unsigned use)
{
    struct qnpu_checker *checker = worker->chip->slice.checker;

    if (checker) {
        qnpu_checker_declare(checker, qnpu_footprint(view, size, run), use);
    }
}

bool qnpu_work_check_view(struct qnpu_worker *worker,
                          const struct qnpu_work *work,
                          const struct qnpu_view *view,
                          const __le64 size[QNPU_DIMS], unsigned element_size,
                          bool write, uint64_t *extent)
{
    uint64_t total = element_size;
    bool empty = false;

    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        if (view->stride[dim] >= QNPU_VA_END) {
            return qnpu_work_refuse(worker, work, &view->stride[dim]);
        }
        empty |= !size[dim];
        total += reach(size[dim], view->stride[dim]);
    }
    *extent = empty ? 0 : total;
    if (empty || !check_range(worker, work, &view->addr, total, write)) {
        return empty;
    }
    declare(worker, view, size, element_size, write ? QNPU_USE_WRITE : 0);
    return true;
}

bool qnpu_work_check_rows(struct qnpu_worker *worker,
                          const struct qnpu_work *work,
                          const struct qnpu_rows *rows, uint64_t count,
                          uint64_t row_bytes, bool write)
{
    if (rows->stride >= QNPU_VA_END) {
        return qnpu_work_refuse(worker, work, &rows->stride);
    }
    if (!count || !row_bytes) {
        return true;
    }
    if (!check_range(worker, work, &rows->addr,
                     reach(count, rows->stride) + reach(row_bytes, 1) + 1,
                     write)) {
        return false;
    }

    /* Only the rows of a table that the indices select are used. */
    bool table = rows == &((const struct qnpu_indexed *)work->body)->table;

    declare(worker, &(struct qnpu_view){ rows->addr, { rows->stride } },
            (__le64[]){ count, 1, 1, 1, 1 }, row_bytes,
            (write ? QNPU_USE_WRITE : 0) | (table ? QNPU_USE_SPARSE : 0));
    return true;
}

bool qnpu_work_check_span(struct qnpu_worker *worker, struct qnpu_work *work,
                          const struct qnpu_span *span, bool write)
{
    if (!span->size) {
        return true;
    }
    if (!check_range(worker, work, &span->addr, span->size, write)) {
        return false;
    }
    declare(worker, &(struct qnpu_view){ .addr = span->addr },
            (__le64[]){ 1, 1, 1, 1, 1 }, span->size,
            write ? QNPU_USE_WRITE : 0);
    qnpu_work_add_operand(work, span->addr, span->size, write);
    return true;
}

void qnpu_work_add_operand(struct qnpu_work *work, uint64_t addr,
                           uint64_t bytes, bool write)
{
    work->operands[work->operand_count++] =
        (struct qnpu_operand){ addr, bytes, write };
}

uint64_t qnpu_view_bytes(const struct qnpu_view *view,
                         const __le64 size[QNPU_DIMS], unsigned element_size)
{
    uint64_t bytes = element_size;

    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        if (view->stride[dim]) {
            bytes = qnpu_mul_sat(bytes, size[dim]);
        }
    }
    return bytes;
}

/* SPDX-License-Identifier: MIT */
/* The DMA engines' COPY and FILL. */
#include "dma.h"

#include "../engine/plane.h"

#include <string.h>

/* The limits on the size of one tile. */
#define TILE_BYTES (256 * QNPU_KIB)
#define TILE_ROWS 4096
#define STRIDED_TILE_ELEMENTS 16384
#define TRANSPOSED_TILE_SIDE 128
/* A plane with fewer elements costs more to translate than to copy. */
#define SMALL_PLANE 64
/*
 * Rows at least this long are copied between scattered pages directly, without
 * the bounce buffer.
 */
#define LONG_ROW 512
/*
 * The space in the bounce buffer for a tile's source, and for its destination.
 */
#define TILE_ROOM QNPU_MIB

_Static_assert(TILE_BYTES <= TILE_ROOM && 2 * TILE_ROOM <= QNPU_BOUNCE_SIZE,
               "every tile fits");

/* The two packets differ only in where the elements come from. */
_Static_assert(offsetof(struct qnpu_fill, dst) ==
                   offsetof(struct qnpu_copy, dst),
               "FILL starts as COPY does");

static bool is_fill(const struct qnpu_work *work)
{
    return work->header.opcode == QNPU_OP_FILL;
}

static void swap(uint64_t *values, unsigned a, unsigned b)
{
    uint64_t kept = values[a];

    values[a] = values[b];
    values[b] = kept;
}

static void swap_dims(struct qnpu_copy_plan *plan, unsigned a, unsigned b)
{
    swap(plan->size, a, b);
    swap(plan->dst_stride, a, b);
    swap(plan->src_stride, a, b);
}

/* Subtracting one sorts strides of zero last. */
static bool is_closer(uint64_t stride, uint64_t than)
{
    return stride - 1 < than - 1;
}

/*
 * Sorts the dimensions by the destination's strides, and merges contiguous
 * ones.
 */
static unsigned simplify(struct qnpu_copy_plan *plan,
                         const struct qnpu_copy *copy, bool fill)
{
    unsigned count = 0, kept = 0;

    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        if (copy->size[dim] == 1) {
            continue;
        }
        plan->size[count] = copy->size[dim];
        plan->dst_stride[count] = copy->dst.stride[dim];
        plan->src_stride[count] = fill ? 0 : copy->src.stride[dim];
        for (unsigned i = count++;
             i && is_closer(plan->dst_stride[i], plan->dst_stride[i - 1]);
             i--) {
            swap_dims(plan, i, i - 1);
        }
    }
    for (unsigned dim = 0; dim < count; dim++) {
        unsigned last = kept - 1;

        if (kept &&
            plan->dst_stride[dim] ==
                plan->size[last] * plan->dst_stride[last] &&
            plan->src_stride[dim] ==
                plan->size[last] * plan->src_stride[last]) {
            plan->size[last] = qnpu_mul_sat(plan->size[last], plan->size[dim]);
        } else {
            swap_dims(plan, kept++, dim);
        }
    }
    for (unsigned dim = kept; dim < QNPU_DIMS; dim++) {
        plan->size[dim] = 1;
        plan->dst_stride[dim] = plan->src_stride[dim] = 0;
    }
    return kept;
}

/* Whether each row of a tile is contiguous. */
static bool is_dense(const struct qnpu_work *work, unsigned element_size)
{
    return work->copy.dst_stride[0] == element_size &&
           (is_fill(work) || work->copy.src_stride[0] == element_size);
}

static uint64_t estimate(const struct qnpu_work *work, unsigned element_size,
                         uint64_t columns, uint64_t rows)
{
    return qnpu_mul_sat(rows, 4 + (is_dense(work, element_size)
                                       ? columns * element_size / 16
                                       : qnpu_min(columns, UINT32_MAX)));
}

static void count_units(struct qnpu_work *work, unsigned element_size)
{
    const struct qnpu_copy_plan *plan = &work->copy;
    uint64_t rows = 1;

    work->units = qnpu_div_round_up(plan->size[0], plan->tile[0]);
    for (unsigned dim = 1; dim < QNPU_DIMS; dim++) {
        work->units = qnpu_mul_sat(
            work->units, dim == 1
                             ? qnpu_div_round_up(plan->size[1], plan->tile[1])
                             : plan->size[dim]);
        rows = qnpu_mul_sat(rows, plan->size[dim]);
    }
    work->share =
        estimate(work, element_size, plan->size[0], rows) >= QNPU_SHARE_NS;
}

static void plan_tiles(struct qnpu_work *work, const struct qnpu_copy *copy)
{
    struct qnpu_copy_plan *plan = &work->copy;
    unsigned dims = simplify(plan, copy, is_fill(work)), second = 1;
    uint64_t elements = STRIDED_TILE_ELEMENTS, columns = elements;

    /* A transposition: put the source's innermost dimension second. */
    for (unsigned dim = 2; dim < dims; dim++) {
        if (qnpu_mul_sat(plan->size[0], plan->size[second]) < SMALL_PLANE
                ? plan->size[dim] > plan->size[second]
                : is_closer(plan->src_stride[dim], plan->src_stride[0]) &&
                      is_closer(plan->src_stride[dim],
                                plan->src_stride[second])) {
            second = dim;
        }
    }
    plan->across = second;
    swap_dims(plan, 1, second);

    if (is_dense(work, copy->element_size)) {
        columns = elements = TILE_BYTES / copy->element_size;
    } else if (is_closer(plan->src_stride[1], plan->src_stride[0])) {
        columns = elements / qnpu_min(plan->size[1], TRANSPOSED_TILE_SIDE);
    }
    plan->tile[0] = qnpu_min(plan->size[0], columns);
    plan->tile[1] =
        qnpu_min(plan->size[1], qnpu_min(elements / plan->tile[0], TILE_ROWS));
    count_units(work, copy->element_size);
}

bool qnpu_copy_apply_split(struct qnpu_work *work)
{
    const struct qnpu_copy *copy = (const void *)work->body;
    struct qnpu_copy_plan *plan = &work->copy;
    uint64_t elements = qnpu_mul_sat(plan->tile[0], plan->tile[1]);

    if (!plan->across || plan->across >= QNPU_DIMS || !elements ||
        elements > TILE_ROOM / copy->element_size) {
        return false;
    }
    simplify(plan, copy, is_fill(work));
    swap_dims(plan, 1, plan->across);
    count_units(work, copy->element_size);
    return true;
}

bool qnpu_copy_check(struct qnpu_worker *worker, struct qnpu_work *work)
{
    const struct qnpu_copy *copy = (const void *)work->body;
    unsigned size = copy->element_size;
    uint64_t extent;

    if (size != 1 && size != 2 && size != 4 && size != 8) {
        return qnpu_work_refuse(worker, work, &copy->element_size);
    }
    if (copy->reserved) {
        return qnpu_work_refuse(worker, work, &copy->reserved);
    }
    if (!qnpu_work_check_view(worker, work, &copy->dst, copy->size, size, true,
                              &extent) ||
        (!is_fill(work) &&
         !qnpu_work_check_view(worker, work, &copy->src, copy->size, size,
                               false, &extent))) {
        return false;
    }
    if (!extent) {
        return true;
    }
    if (!is_fill(work)) {
        qnpu_work_add_operand(work, copy->src.addr,
                              qnpu_view_bytes(&copy->src, copy->size, size),
                              false);
    }
    qnpu_work_add_operand(work, copy->dst.addr,
                          qnpu_view_bytes(&copy->dst, copy->size, size), true);
    work->result = copy->dst.addr;
    work->result_size = size;
    plan_tiles(work, copy);
    return true;
}

static void locate_tile(const struct qnpu_copy_plan *plan, uint64_t unit,
                        struct qnpu_plane *dst, struct qnpu_plane *src)
{
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        uint64_t step = dim < 2 ? plan->tile[dim] : 1;
        uint64_t at =
            step * qnpu_take_digit(
                       &unit, dim < 2 ? qnpu_div_round_up(plan->size[dim], step)
                                      : plan->size[dim]);

        dst->addr += at * plan->dst_stride[dim];
        src->addr += at * plan->src_stride[dim];
        if (dim < 2) {
            dst->size[dim] = src->size[dim] =
                qnpu_min(step, plan->size[dim] - at);
            dst->stride[dim] = plan->dst_stride[dim];
            src->stride[dim] = plan->src_stride[dim];
        }
    }
}

static bool copy_rows(struct qnpu_mmu *mmu, const struct qnpu_plane *dst,
                      const struct qnpu_plane *src)
{
    for (uint64_t row = 0; row < dst->size[1]; row++) {
        if (!qnpu_mmu_copy(mmu, dst->addr + row * dst->stride[1],
                           src->addr + row * src->stride[1],
                           dst->size[0] * dst->element_size)) {
            return false;
        }
    }
    return true;
}

static bool copy_tile(struct qnpu_worker *worker, const void *arg,
                      uint64_t unit)
{
    const struct qnpu_work *work = arg;
    const struct qnpu_copy *copy = (const void *)work->body;
    unsigned size = copy->element_size;
    struct qnpu_plane dst = { .addr = copy->dst.addr, .element_size = size };
    struct qnpu_plane src = { .addr = copy->src.addr, .element_size = size };
    struct qnpu_mmu *mmu = &worker->mmu;
    struct qnpu_window to, from;
    uint8_t pattern[8];

    locate_tile(&work->copy, unit, &dst, &src);
    worker->work += 30 + estimate(work, size, dst.size[0], dst.size[1]);
    worker->counters[QNPU_COUNTER_DMA_BYTES] +=
        dst.size[0] * dst.size[1] * size;

    if (is_fill(work)) {
        memcpy(pattern, &work->body[offsetof(struct qnpu_fill, pattern)],
               sizeof(pattern));
        from = (struct qnpu_window){ .data = pattern };
    } else if (is_dense(work, size) &&
               (dst.size[0] * size >= LONG_ROW || dst.size[1] == 1)) {
        return copy_rows(mmu, &dst, &src);
    } else if (!qnpu_plane_open(mmu, &src, false, worker->bounce, &from)) {
        return false;
    }
    qnpu_plane_open(mmu, &dst, true, worker->bounce + TILE_ROOM, &to);
    qnpu_simd_copy(worker->simd, &(QnpuCopy){
                                     .rows = dst.size[1],
                                     .cols = dst.size[0],
                                     .element_size = size,
                                     .dst = to.data,
                                     .dst_row_stride = to.stride[1],
                                     .dst_col_stride = to.stride[0],
                                     .src = from.data,
                                     .src_row_stride = from.stride[1],
                                     .src_col_stride = from.stride[0],
                                 });
    return qnpu_plane_close(mmu, &dst, &to);
}

enum qnpu_progress qnpu_copy_resume(struct qnpu_worker *worker,
                                    struct qnpu_stream *stream,
                                    struct qnpu_work *work)
{
    return qnpu_pool_split(worker->pool, work->share, &work->next, work->units,
                           copy_tile, work);
}

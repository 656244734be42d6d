/* SPDX-License-Identifier: MIT */
/* The tile instructions that load and store rows by their indices. */
#include "tpc.h"

#include <string.h>

#include "../../simd/index.h"
#include "../engine/plane.h"

/* From this many bytes in a row, an update is faster in vector code. */
#define LONG_ROW 64
/*
 * Translating one row's address costs about as much as mapping this many bytes
 * of the whole range at once.
 */
#define SPAN_PER_ROW (4 * QNPU_MIB)

/* How the instruction uses the worker's bounce buffer. */
struct staging {
    uint64_t offsets[QNPU_TILE_MAX_LENGTH];
    uint64_t elements[QNPU_TILE_MAX_LENGTH];
    uint64_t lanes[QNPU_TILE_MAX_LENGTH];
    uint64_t scattered_row[QNPU_TILE_MAX_LENGTH];
};

struct access {
    const struct qnpu_tpc *tpc;
    const struct qnpu_tensor *tensor;
    struct qnpu_tile_index where;
    struct staging *staging;
    /* The range that holds every row that an index could name. */
    uint64_t addr, extent;
    /* The number of valid indices. */
    uint64_t positions;
    /* @rows.data is NULL unless that range is contiguous on the host. */
    QnpuRows rows;
};

static bool find_range(struct access *a)
{
    const struct qnpu_tensor *tensor = a->tensor;
    const struct qnpu_tile_index *where = &a->where;
    uint64_t run = where->dim == 0 ? a->rows.length : 1;

    a->addr = tensor->view.addr;
    a->extent = a->rows.element_size;
    a->positions =
        tensor->size[where->dim] < run
            ? 0
            : qnpu_min(tensor->size[where->dim] - run + 1, INT64_MAX);
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        uint64_t size = tensor->size[dim], at = where->at[dim];
        uint64_t count = dim == 0 ? a->rows.length : 1;

        if (dim == where->dim) {
            at = 0;
            count = size;
        } else if (dim == where->dim + 1 && where->group) {
            count = where->interleaved
                        ? qnpu_min(a->rows.count, where->group)
                        : qnpu_div_round_up(a->rows.count, where->group);
        }
        if (!qnpu_tpc_within(at, count, 0, size)) {
            return false;
        }
        a->addr += at * tensor->view.stride[dim];
        a->extent += (count - 1) * tensor->view.stride[dim];
    }
    return true;
}

static QnpuIndices describe(const struct access *a, const uint8_t *indices)
{
    const __le64 *strides = &a->tensor->view.stride[a->where.dim];
    bool interleaved = a->where.group && a->where.interleaved;

    return (QnpuIndices){
        .indices = indices,
        .count = a->rows.count,
        .positions = a->positions,
        .group = a->where.group ? a->where.group : a->rows.count,
        .stride = strides[0],
        .row_step = interleaved ? strides[1] : 0,
        .group_step = interleaved ? 0 : strides[1],
        .wrap = a->tensor->size[a->where.dim],
    };
}

static bool find_offsets(const struct access *a, enum qnpu_index_bounds bounds,
                         const QnpuIndices *indices)
{
    uint64_t bad;

    return qnpu_simd_offsets(a->staging->offsets, indices, bounds, &bad) ||
           qnpu_mmu_trap(&a->tpc->worker->mmu, QNPU_ERROR_INDEX, 0, bad);
}

static struct qnpu_plane line_at(const struct access *a, uint64_t offset)
{
    return (struct qnpu_plane){
        .addr = a->addr + offset,
        .size = { a->rows.length, 1 },
        .stride = { a->rows.stride, 0 },
        .element_size = a->rows.element_size,
    };
}

static void check_rows(const struct access *a, enum qnpu_index_op op)
{
    const struct qnpu_kernel_site site = qnpu_tpc_site(a->tpc);
    const struct qnpu_tile_index *where = &a->where;
    const __le64 *strides = &a->tensor->view.stride[where->dim];
    const __le64 size[QNPU_DIMS] = { a->rows.length, 1, 1, 1, 1 };

    for (uint64_t r = 0; r < a->rows.count; r++) {
        uint64_t batch = !where->group        ? 0
                         : where->interleaved ? r % where->group
                                              : r / where->group;
        uint64_t offset = a->rows.offsets[r];
        __le64 at[QNPU_DIMS];

        if (offset == QNPU_ROW_SKIPPED) {
            continue;
        }
        memcpy(at, where->at, sizeof(at));
        at[where->dim] =
            strides[0] ? (offset - batch * strides[1]) / strides[0] : 0;
        at[where->dim + 1] += batch;
        if (op != QNPU_INDEX_SCATTER) {
            qnpu_checker_tensor(&site, a->tensor, at, size, false);
        }
        if (op != QNPU_INDEX_GATHER) {
            qnpu_checker_tensor(&site, a->tensor, at, size, true);
        }
    }
}

static void move_mapped(const QnpuRows *rows, uint8_t *dense, bool write)
{
    if (write) {
        qnpu_simd_scatter(rows, dense);
    } else {
        qnpu_simd_gather(dense, rows);
    }
}

/* Moves the elements of @rows to or from @dense, without converting them. */
static bool move(const struct access *a, QnpuRows rows, uint8_t *dense,
                 bool write)
{
    struct qnpu_mmu *mmu = &a->tpc->worker->mmu;
    uint64_t size = rows.length * rows.element_size;

    if (rows.data) {
        move_mapped(&rows, dense, write);
        return true;
    }
    for (uint64_t r = 0; r < rows.count; r++, dense += size) {
        const struct qnpu_plane line = line_at(a, rows.offsets[r]);
        struct qnpu_window window;

        if (rows.offsets[r] == QNPU_ROW_SKIPPED) {
            memset(dense, 0, write ? 0 : size);
            continue;
        }
        if (!qnpu_plane_open(mmu, &line, write,
                             (uint8_t *)a->staging->scattered_row, &window)) {
            return false;
        }
        move_mapped(&(QnpuRows){ window.data, &(uint64_t){ 0 }, 1, rows.length,
                                 rows.element_size, window.stride[0] },
                    dense, write);
        if (write && !qnpu_plane_close(mmu, &line, &window)) {
            return false;
        }
    }
    return true;
}

static bool elements_are_lanes(const struct access *a)
{
    return a->rows.element_size == qnpu_tile_lane_size(a->tpc->core);
}

static QnpuTileShape as_one_row(const struct access *a, QnpuRows rows)
{
    return (QnpuTileShape){ 1, rows.count * rows.length,
                            a->tpc->core->tile_wide };
}

static bool gather(const struct access *a, QnpuRows rows, uint8_t *tile)
{
    uint8_t *elements = (uint8_t *)a->staging->elements;

    if (elements_are_lanes(a)) {
        return move(a, rows, tile, false);
    }
    if (!move(a, rows, elements, false)) {
        return false;
    }
    qnpu_simd_tile_load(
        a->tpc->worker->simd, tile, 0,
        &(QnpuMatrix){ elements, a->tensor->dtype, 0, rows.element_size },
        as_one_row(a, rows));
    return true;
}

static bool scatter(const struct access *a, QnpuRows rows, const uint8_t *tile)
{
    uint8_t *elements = (uint8_t *)a->staging->elements;

    if (elements_are_lanes(a)) {
        return move(a, rows, (uint8_t *)tile, true);
    }
    qnpu_simd_tile_store(
        a->tpc->worker->simd,
        &(QnpuMatrix){ elements, a->tensor->dtype, 0, rows.element_size }, tile,
        0, as_one_row(a, rows));
    return move(a, rows, elements, true);
}

static bool update(const struct access *a, const uint8_t *tile)
{
    struct qnpu_worker *worker = a->tpc->worker;
    uint64_t size = a->rows.length * qnpu_tile_lane_size(a->tpc->core);
    bool in_place = a->rows.data && elements_are_lanes(a);
    QnpuRows row = a->rows;

    /*
     * qnpu_simd_update() works column by column, so any two rows must be
     * identical or not overlap.
     */
    if (in_place && size < LONG_ROW && (a->where.dim > 0 || row.length == 1) &&
        qnpu_simd_update(a->where.op, &a->rows, tile)) {
        return true;
    }
    in_place &= row.stride == row.element_size;
    worker->work += 20 * a->rows.count;
    row.count = 1;
    for (uint64_t r = 0; r < a->rows.count; r++, row.offsets++, tile += size) {
        uint8_t *lanes = (uint8_t *)a->staging->lanes;

        if (*row.offsets == QNPU_ROW_SKIPPED) {
            continue;
        }
        if (in_place) {
            lanes = row.data + *row.offsets;
        } else if (!gather(a, row, lanes)) {
            return false;
        }
        qnpu_simd_tile_binary(worker->simd, a->where.op, lanes,
                              (QnpuTileSource){ lanes },
                              (QnpuTileSource){ tile }, as_one_row(a, row));
        if (!in_place && !scatter(a, row, lanes)) {
            return false;
        }
    }
    return true;
}

/*
 * Counts every row, even a skipped one, so that modelled time does not depend
 * on the indices.
 */
static void tally(const struct access *a, enum qnpu_index_op op)
{
    const struct qnpu_tpc *tpc = a->tpc;
    unsigned number = a->tensor - tpc->launch->tensors;
    const struct qnpu_plane line = line_at(a, 0);

    if (op != QNPU_INDEX_SCATTER) {
        qnpu_tally_rows(tpc, number, &line, a->rows.count, false);
    }
    if (op != QNPU_INDEX_GATHER) {
        qnpu_tally_rows(tpc, number, &line, a->rows.count, true);
    }
    tpc->worker->work += 2 * a->rows.count;
}

static void count_traffic(const struct access *a, enum qnpu_index_op op)
{
    struct qnpu_worker *worker = a->tpc->worker;
    uint64_t bytes = a->rows.count * a->rows.length * a->rows.element_size;

    if (op != QNPU_INDEX_SCATTER) {
        qnpu_worker_count(worker, bytes, false);
    }
    if (op == QNPU_INDEX_GATHER) {
        return;
    }
    qnpu_worker_count(worker, bytes, true);
    if (a->rows.offsets[0] != QNPU_ROW_SKIPPED) {
        qnpu_tpc_note_result(a->tpc->core, a->addr + a->rows.offsets[0],
                             a->rows.element_size);
    }
}

/* The common case of a gather needs no offsets and no second pass. */
static bool gather_at_once(const struct access *a, uint8_t *tile,
                           const QnpuIndices *indices)
{
    unsigned lane_size = qnpu_tile_lane_size(a->tpc->core);
    bool extends =
        qnpu_dtype_info(a->tensor->dtype)->kind == QNPU_KIND_UNSIGNED &&
        lane_size == QNPU_LANE;

    return a->rows.data && a->rows.length == 1 && !a->tpc->checker &&
           (extends || elements_are_lanes(a)) &&
           qnpu_simd_gather_elements(tile, lane_size, a->rows.data,
                                     a->rows.element_size, indices);
}

/* Only a gather writes to @tile. */
static bool run(struct access *a, uint32_t insn, uint8_t *tile,
                const uint8_t *lanes)
{
    enum qnpu_index_op op = QNPU_FUNCT3(insn);
    const QnpuIndices indices = describe(a, lanes);
    struct qnpu_worker *worker = a->tpc->worker;

    /*
     * Try to map the whole range. If that fails, each row is translated
     * separately, so only the pages of the rows that are used can fault.
     */
    if (a->positions && a->extent / SPAN_PER_ROW <= a->rows.count) {
        a->rows.data = qnpu_mmu_span(&worker->mmu, a->addr, a->extent,
                                     op != QNPU_INDEX_GATHER);
    }
    if (!a->rows.data) {
        worker->work += 30 * a->rows.count;
    }
    if (op == QNPU_INDEX_GATHER && gather_at_once(a, tile, &indices)) {
        return true;
    }
    if (!find_offsets(a, QNPU_FUNCT2(insn), &indices)) {
        return false;
    }
    if (a->tpc->checker) {
        check_rows(a, op);
    }
    return op == QNPU_INDEX_GATHER    ? gather(a, a->rows, tile)
           : op == QNPU_INDEX_SCATTER ? scatter(a, a->rows, tile)
                                      : update(a, tile);
}

static bool decode(struct access *a, uint32_t insn)
{
    const struct qnpu_tpc *tpc = a->tpc;
    uint64_t addr = tpc->core->x[QNPU_RS2(insn)];
    const uint8_t *where = qnpu_tpc_readable(tpc, addr, sizeof(a->where));

    if (!where) {
        return false;
    }
    memcpy(&a->where, where, sizeof(a->where));
    /* Use only the copy, since the guest can change the image. */
    atomic_signal_fence(memory_order_seq_cst);
    a->tensor = qnpu_tpc_tensor(tpc, tpc->core->x[QNPU_RS1(insn)]);
    if (!a->tensor || a->where.dim >= QNPU_DIMS - 1 ||
        a->where.op >= QNPU_BINARY_END || a->where.interleaved > 1) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    a->rows = (QnpuRows){
        .offsets = a->staging->offsets,
        .count = tpc->core->tile_rows,
        .length = tpc->core->tile_length,
        .element_size = qnpu_dtype_size(a->tensor->dtype),
        .stride = a->tensor->view.stride[0],
    };
    return find_range(a) || qnpu_tpc_outside(tpc, addr);
}

bool qnpu_tpc_indexed(const struct qnpu_tpc *tpc, uint32_t insn)
{
    struct access a = { tpc, .staging = (void *)tpc->worker->bounce };
    enum qnpu_index_op op = QNPU_FUNCT3(insn);
    unsigned lanes = qnpu_tile_lanes(tpc->core);
    unsigned lane_size = qnpu_tile_lane_size(tpc->core);
    const uint8_t *indices, *tile;

    qnpu_tally_lanes(tpc, lanes, lane_size, op == QNPU_INDEX_UPDATE);
    if (!lanes) {
        return true;
    }
    if (!decode(&a, insn)) {
        return false;
    }
    tally(&a, op);
    if (qnpu_timing_only(tpc->worker->config)) {
        return true;
    }
    tile = op == QNPU_INDEX_GATHER
               ? qnpu_tile_destination(tpc, QNPU_RD(insn), lanes, lane_size)
               : qnpu_tile_source(tpc, QNPU_RD(insn), lanes, lane_size);
    indices = tile ? qnpu_tile_source(tpc, QNPU_RS3(insn), a.rows.count,
                                      sizeof(int64_t))
                   : NULL;
    if (!indices || !run(&a, insn, (uint8_t *)tile, indices)) {
        return false;
    }
    count_traffic(&a, op);
    return true;
}

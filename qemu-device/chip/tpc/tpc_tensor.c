/* SPDX-License-Identifier: MIT */
/* The tile instructions that load from tensors and store to them. */
#include "tpc.h"

#include <string.h>

#include "../engine/plane.h"

/* A load or store. In each pair, 0 is for the columns and 1 for the rows. */
struct transfer {
    const struct qnpu_tensor *tensor;
    int64_t at[QNPU_DIMS];
    unsigned along[2];
    uint64_t size[2];
    /* The lanes that lie inside the tensor, and the place of their first. */
    struct qnpu_plane inside;
    uint64_t first[2];
};

/* Returns the number of lanes that lie inside the tensor. */
static uint64_t clip(struct transfer *t)
{
    const struct qnpu_tensor *tensor = t->tensor;
    struct qnpu_plane *plane = &t->inside;

    *plane = (struct qnpu_plane){
        .addr = tensor->view.addr,
        .size = { 1, 1 },
        .element_size = qnpu_dtype_size(tensor->dtype),
    };
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        unsigned axis = dim != t->along[0];
        bool runs = dim == t->along[axis];
        uint64_t index = t->at[dim] < 0 ? 0 : t->at[dim];
        uint64_t before = index - (uint64_t)t->at[dim];

        if (index >= tensor->size[dim] ||
            before >= (runs ? t->size[axis] : 1)) {
            return 0;
        }
        if (runs) {
            t->first[axis] = before;
            plane->size[axis] =
                qnpu_min(t->size[axis] - before, tensor->size[dim] - index);
            plane->stride[axis] = tensor->view.stride[dim];
        }
        plane->addr += index * tensor->view.stride[dim];
    }
    return plane->size[0] * plane->size[1];
}

/* @count of the lanes lie inside the tensor. */
static bool check(const struct qnpu_tpc *tpc, uint32_t insn,
                  const struct transfer *t, uint64_t count, bool write)
{
    __le64 first[QNPU_DIMS], size[QNPU_DIMS];

    if (count < qnpu_tile_lanes(tpc->core) &&
        !(QNPU_FUNCT7(insn) & QNPU_TILE_CLIPPED)) {
        return qnpu_mmu_trap(&tpc->worker->mmu, QNPU_ERROR_TPC_BOUNDS,
                             t->tensor->view.addr,
                             t->tensor - tpc->launch->tensors);
    }
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        first[dim] = t->at[dim] < 0 ? 0 : t->at[dim];
        size[dim] = dim == t->along[0]   ? t->inside.size[0]
                    : dim == t->along[1] ? t->inside.size[1]
                                         : 1;
    }
    if (count) {
        const struct qnpu_kernel_site site = qnpu_tpc_site(tpc);

        qnpu_checker_tensor(&site, t->tensor, first, size, write);
    }
    return true;
}

/* Fills @count lanes from @first on with the tensor's pad value. */
static void pad(const struct qnpu_tpc *tpc, const struct qnpu_tensor *tensor,
                uint8_t *tile, uint64_t first, uint64_t count)
{
    const QnpuSimd *simd = tpc->worker->simd;
    unsigned kind = qnpu_dtype_info(tensor->dtype)->kind;
    const QnpuMatrix repeated = {
        .data = (void *)&tensor->pad,
        .dtype = kind == QNPU_KIND_FLOAT    ? QNPU_F32
                 : kind == QNPU_KIND_SIGNED ? QNPU_I32
                                            : QNPU_U32,
    };

    qnpu_simd_tile_load(simd, tile + first * qnpu_tile_lane_size(tpc->core),
                        count * qnpu_tile_lane_size(tpc->core), &repeated,
                        (QnpuTileShape){ 1, count, tpc->core->tile_wide });
}

/* Pads at least the lanes that lie outside the tensor. */
static void pad_outside(const struct qnpu_tpc *tpc, const struct transfer *t,
                        uint8_t *tile, uint64_t count)
{
    uint64_t start = 0, end = 0;

    if (count && (t->inside.size[1] == 1 || t->inside.size[0] == t->size[0])) {
        start = t->first[1] * t->size[0] + t->first[0];
        end = start + count;
    }
    pad(tpc, t->tensor, tile, 0, start);
    pad(tpc, t->tensor, tile, end, qnpu_tile_lanes(tpc->core) - end);
}

/* Moves the lanes that lie inside the tensor. */
static bool move(const struct qnpu_tpc *tpc, const struct transfer *t,
                 uint8_t *dst, const uint8_t *src)
{
    struct qnpu_worker *worker = tpc->worker;
    unsigned lane_size = qnpu_tile_lane_size(tpc->core);
    uint64_t pitch = t->size[0] * lane_size;
    uint64_t offset = t->first[1] * pitch + t->first[0] * lane_size;
    QnpuTileShape shape = { t->inside.size[1], t->inside.size[0],
                            tpc->core->tile_wide };
    struct qnpu_window window;
    QnpuMatrix matrix;

    if (!qnpu_plane_open(&worker->mmu, &t->inside, src, worker->bounce,
                         &window)) {
        return false;
    }
    matrix = (QnpuMatrix){ window.data, t->tensor->dtype,
                           (ptrdiff_t)window.stride[1],
                           (ptrdiff_t)window.stride[0] };
    if (dst) {
        qnpu_simd_tile_load(worker->simd, dst + offset, pitch, &matrix, shape);
        return true;
    }
    qnpu_simd_tile_store(worker->simd, &matrix, src + offset, pitch, shape);
    if (!qnpu_plane_close(&worker->mmu, &t->inside, &window)) {
        return false;
    }
    qnpu_tpc_note_result(tpc->core, t->inside.addr, t->inside.element_size);
    return true;
}

bool qnpu_tpc_transfer(const struct qnpu_tpc *tpc, uint32_t insn, uint8_t *dst,
                       const uint8_t *src)
{
    struct qnpu_worker *worker = tpc->worker;
    struct qnpu_core *core = tpc->core;
    bool timing_only = qnpu_timing_only(worker->config);
    struct transfer t;
    const uint8_t *coordinates;
    uint64_t count;

    /* An initialiser would clear the rest, which is slow for a short tile. */
    t.tensor = qnpu_tpc_tensor(tpc, core->x[QNPU_RS1(insn)]);
    t.along[0] = QNPU_TILE_DIM(insn);
    t.along[1] = QNPU_TILE_ROW_DIM(insn);
    t.size[0] = core->tile_length;
    t.size[1] = core->tile_rows;
    t.first[0] = t.first[1] = 0;
    if (!t.tensor) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    coordinates = qnpu_tpc_readable(tpc, core->x[QNPU_RS2(insn)], sizeof(t.at));
    if (!coordinates) {
        return false;
    }
    memcpy(t.at, coordinates, sizeof(t.at));
    /*
     * Use only the copy: the source may be in the image, which the guest can
     * change.
     */
    atomic_signal_fence(memory_order_seq_cst);
    if (t.along[0] == t.along[1]) {
        t.size[0] *= t.size[1];
        t.size[1] = 1;
    }
    count = clip(&t);
    if (tpc->checker && !check(tpc, insn, &t, count, src)) {
        return false;
    }
    if (count) {
        qnpu_tally_transfer(tpc, t.tensor - tpc->launch->tensors, &t.inside,
                            src);
    }
    if (timing_only && (src || !qnpu_holds_indices(t.tensor))) {
        return true;
    }
    if (dst && count < qnpu_tile_lanes(core)) {
        pad_outside(tpc, &t, dst, count);
    }
    if (!count) {
        return true;
    }
    if (!move(tpc, &t, dst, src)) {
        return false;
    }
    worker->work += t.inside.stride[0] > t.inside.element_size
                        ? count
                        : t.inside.size[1] - 1;
    if (!timing_only) {
        qnpu_worker_count(worker, count * t.inside.element_size, src);
    }
    return true;
}

/* SPDX-License-Identifier: MIT */
/* The tile instructions that load from tensors and store to them. */
#include "tpc.h"

#include <string.h>

#include "../engine/plane.h"

/*
 * Finds the lanes that lie inside the tensor. Sets *@first to the first of
 * them, and @line->size[0] to their number, which may be zero.
 */
static void clip(const struct qnpu_tensor *tensor, const int64_t *at,
                 unsigned along, uint64_t length, uint64_t *first,
                 struct qnpu_plane *line)
{
    *first = at[along] < 0 ? qnpu_min(-(uint64_t)at[along], length) : 0;
    *line = (struct qnpu_plane){
        .addr = tensor->view.addr,
        .size = { length - *first, 1 },
        .stride = { tensor->view.stride[along], 0 },
        .element_size = qnpu_dtype_size(tensor->dtype),
    };
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        uint64_t index = at[dim] < 0 ? 0 : at[dim];

        if (index >= tensor->size[dim] || (at[dim] < 0 && dim != along)) {
            line->size[0] = 0;
            return;
        }
        if (dim == along) {
            line->size[0] = qnpu_min(line->size[0], tensor->size[dim] - index);
        }
        line->addr += index * tensor->view.stride[dim];
    }
}

static void note_result(struct qnpu_core *core, const struct qnpu_plane *line)
{
    if (!core->result_size || line->addr < core->result) {
        core->result = line->addr;
        core->result_size = line->element_size;
    }
}

/* @count of the lanes lie inside the tensor. */
static bool check(const struct qnpu_tpc *tpc, uint32_t insn,
                  const struct qnpu_tensor *tensor, const int64_t *at,
                  uint64_t count, bool write)
{
    __le64 first[QNPU_DIMS], size[QNPU_DIMS];

    if (count < tpc->core->tile_length &&
        !(QNPU_FUNCT7(insn) & QNPU_TILE_CLIPPED)) {
        return qnpu_mmu_trap(&tpc->worker->mmu, QNPU_ERROR_TPC_BOUNDS,
                             tensor->view.addr, tensor - tpc->launch->tensors);
    }
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        first[dim] = at[dim] < 0 ? 0 : at[dim];
        size[dim] = dim == QNPU_TILE_DIM(insn) ? count : 1;
    }
    if (count) {
        const struct qnpu_kernel_site site = qnpu_tpc_site(tpc);

        qnpu_checker_tensor(&site, tensor, first, size, write);
    }
    return true;
}

bool qnpu_tpc_transfer(const struct qnpu_tpc *tpc, uint32_t insn, uint8_t *dst,
                       const uint8_t *src)
{
    struct qnpu_worker *worker = tpc->worker;
    const QnpuSimd *simd = worker->simd;
    struct qnpu_core *core = tpc->core;
    const struct qnpu_tensor *tensor =
        qnpu_tpc_tensor(tpc, core->x[QNPU_RS1(insn)]);
    uint64_t length = core->tile_length, first, count;
    bool timing_only = qnpu_timing_only(worker->config);
    int64_t at[QNPU_DIMS];
    const uint8_t *coordinates;
    struct qnpu_window window;
    struct qnpu_plane line;

    if (!tensor) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    coordinates = qnpu_tpc_readable(tpc, core->x[QNPU_RS2(insn)], sizeof(at));
    if (!coordinates) {
        return false;
    }
    memcpy(at, coordinates, sizeof(at));
    /*
     * Use only the copy: the source may be in the image, which the guest can
     * change.
     */
    atomic_signal_fence(memory_order_seq_cst);
    clip(tensor, at, QNPU_TILE_DIM(insn), length, &first, &line);
    count = line.size[0];
    if (tpc->checker && !check(tpc, insn, tensor, at, count, src)) {
        return false;
    }
    if (count) {
        qnpu_tally_transfer(tpc, tensor - tpc->launch->tensors, &line, src);
    }
    if (timing_only && (src || !qnpu_holds_indices(tensor))) {
        return true;
    }
    if (dst && count < length) {
        qnpu_simd_ramp(simd, dst, tensor->pad, 0, first);
        qnpu_simd_ramp(simd, dst + (first + count) * QNPU_LANE, tensor->pad, 0,
                       length - first - count);
    }
    if (!count) {
        return true;
    }

    if (!qnpu_plane_open(&worker->mmu, &line, src, worker->bounce, &window)) {
        return false;
    }
    if (dst) {
        qnpu_simd_load(simd, dst + first * QNPU_LANE, window.data,
                       tensor->dtype, window.stride[0], count);
    } else {
        qnpu_simd_store(simd, window.data, tensor->dtype, window.stride[0],
                        src + first * QNPU_LANE, count);
        if (!qnpu_plane_close(&worker->mmu, &line, &window)) {
            return false;
        }
        note_result(core, &line);
    }
    if (line.stride[0] != line.element_size) {
        worker->work += count;
    }
    if (!timing_only) {
        qnpu_worker_count(worker, count * line.element_size, src);
    }
    return true;
}

/* SPDX-License-Identifier: MIT */
/* Counts what a kernel's instructions would cost on silicon. */
#include "tally.h"

#include "qnpu/timing.h"

#include "../engine/plane.h"
#include "../mme/product.h"
#include "tpc.h"

#define TILE_NS 15

static const uint64_t *figures_of(const struct qnpu_tpc *tpc)
{
    return tpc->worker->config->figures;
}

/* The granule is a power of two. */
static uint64_t in_granules(const struct qnpu_tpc *tpc, uint64_t bytes)
{
    uint64_t mask = figures_of(tpc)[QNPU_FIGURE_ACCESS_GRANULE] - 1;

    return (bytes + mask) & ~mask;
}

void qnpu_tally_lanes(const struct qnpu_tpc *tpc, uint64_t lanes,
                      unsigned lane_size, uint64_t cycles)
{
    uint64_t *sums = tpc->core->tally.sums;

    tpc->worker->work += TILE_NS + lanes * lane_size / 32;
    tpc->worker->counters[QNPU_COUNTER_TPC_LANES] += lanes;
    sums[QNPU_TALLY_LANES] += lanes;
    sums[QNPU_TALLY_ISSUED] +=
        in_granules(tpc, lanes * lane_size) / QNPU_LANE * cycles;
}

static bool is_unary(uint32_t insn)
{
    return QNPU_OPCODE(insn) == QNPU_TILE_OPCODE &&
           QNPU_FUNCT3(insn) == QNPU_TILE_UNARY;
}

static bool is_function(uint32_t insn)
{
    unsigned op = QNPU_FUNCT7(insn);

    if (QNPU_OPCODE(insn) == QNPU_TILE_OPCODE_BINARY) {
        return op == QNPU_BINARY_DIV || op >= QNPU_BINARY_REM ||
               (op >= QNPU_BINARY_IDIV && op <= QNPU_BINARY_UREM);
    }
    return is_unary(insn) &&
           ((op >= QNPU_UNARY_RECIP && op <= QNPU_UNARY_SIGMOID) ||
            (op >= QNPU_UNARY_EXPM1 && op <= QNPU_UNARY_ERFC));
}

/*
 * Loads and stores have issue slots of their own. Silicon rounds to 16 bits as
 * a part of the arithmetic before.
 */
static bool takes_no_cycle(uint32_t insn)
{
    return qnpu_tpc_is_transfer(insn) ||
           (is_unary(insn) && (QNPU_FUNCT7(insn) == QNPU_UNARY_ROUND_BF16 ||
                               QNPU_FUNCT7(insn) == QNPU_UNARY_ROUND_F16));
}

void qnpu_tally_tile(const struct qnpu_tpc *tpc, uint32_t insn)
{
    uint64_t cycles = is_function(insn)
                          ? figures_of(tpc)[QNPU_FIGURE_TPC_FUNCTION_CYCLES]
                          : !takes_no_cycle(insn);

    qnpu_tally_lanes(tpc, qnpu_tile_lanes(tpc->core),
                     is_unary(insn) && qnpu_tile_resizes(QNPU_FUNCT7(insn))
                         ? 2 * QNPU_LANE
                         : qnpu_tile_lane_size(tpc->core),
                     cycles);
}

/* The granules' bytes, if each line along @dim is accessed separately. */
static uint64_t by_lines(const struct qnpu_tpc *tpc,
                         const struct qnpu_plane *plane, unsigned dim)
{
    uint64_t step = qnpu_min(plane->stride[dim], in_granules(tpc, 1));

    return plane->size[!dim] * in_granules(tpc, (plane->size[dim] - 1) * step +
                                                    plane->element_size);
}

void qnpu_tally_transfer(const struct qnpu_tpc *tpc, unsigned tensor,
                         const struct qnpu_plane *plane, bool write)
{
    uint64_t *traffic = tpc->core->tally.tensors[tensor];
    uint64_t bytes = by_lines(tpc, plane, 0);

    if (plane->size[1] > 1) {
        bytes = qnpu_min(qnpu_min(bytes, by_lines(tpc, plane, 1)),
                         in_granules(tpc, qnpu_plane_extent(plane)));
    }
    traffic[write ? QNPU_TALLY_WRITTEN : QNPU_TALLY_READ] +=
        plane->size[0] * plane->size[1] * plane->element_size;
    traffic[QNPU_TALLY_GRANULE_BYTES] += bytes;
}

void qnpu_tally_rows(const struct qnpu_tpc *tpc, unsigned tensor,
                     const struct qnpu_plane *line, uint64_t rows, bool write)
{
    uint64_t *traffic = tpc->core->tally.tensors[tensor];

    traffic[write ? QNPU_TALLY_WRITTEN : QNPU_TALLY_READ] +=
        rows * line->size[0] * line->element_size;
    traffic[QNPU_TALLY_GRANULE_BYTES] += rows * by_lines(tpc, line, 0);
}

void qnpu_tally_block(const struct qnpu_tpc *tpc, unsigned tensor,
                      uint64_t bytes)
{
    tpc->core->tally.tensors[tensor][QNPU_TALLY_READ] += bytes;
    tpc->core->tally.tensors[tensor][QNPU_TALLY_GRANULE_BYTES] += bytes;
}

static uint64_t core_lanes(const struct qnpu_core *core)
{
    return core->tally.sums[QNPU_TALLY_ISSUED];
}

void qnpu_tally_gemm(const struct qnpu_tpc *tpc,
                     const struct qnpu_product *product)
{
    struct qnpu_core *core = tpc->core;
    uint64_t fs = qnpu_round_sat(
        QNPU_FS_PER_NS *
        qnpu_mme_ns(figures_of(tpc), product->factors[QNPU_ROLE_A].dtype,
                    product->format ? QNPU_BF16
                                    : product->factors[QNPU_ROLE_B].dtype,
                    product->m, product->n, product->k));

    if (!core->pending_fs) {
        core->lanes_at_issue = core_lanes(core);
    }
    core->pending_fs += fs;
    core->tally.sums[QNPU_TALLY_MME_FS] += fs;
    core->tally.sums[QNPU_TALLY_MME_OPS] +=
        2 * product->m * product->n * product->k;
}

void qnpu_tally_wait(const struct qnpu_tpc *tpc)
{
    struct qnpu_core *core = tpc->core;

    if (core->pending_fs) {
        double ns = qnpu_tpc_ns(figures_of(tpc),
                                core_lanes(core) - core->lanes_at_issue);

        core->tally.sums[QNPU_TALLY_OVERLAP_FS] +=
            qnpu_min(core->pending_fs, qnpu_round_sat(QNPU_FS_PER_NS * ns));
        core->pending_fs = 0;
    }
}

static void take(uint64_t *total, uint64_t *part, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        total[i] += part[i];
        part[i] = 0;
    }
}

void qnpu_tally_take(struct qnpu_tally *total, struct qnpu_tally *part,
                     unsigned tensors)
{
    take(total->sums, part->sums, QNPU_TALLY_SUMS);
    for (unsigned i = 0; i < tensors; i++) {
        take(total->tensors[i], part->tensors[i], QNPU_TALLY_TRAFFIC);
    }
}

/* SPDX-License-Identifier: MIT */
/*
 * The TPC's tile instructions: decoding, and those that stay inside the core.
 */
#include "tpc.h"

#include <string.h>

static bool find_destination(const struct qnpu_tpc *tpc, uint32_t insn,
                             uint64_t lanes, uint8_t **tile)
{
    *tile = qnpu_tile_destination(tpc, QNPU_RD(insn), lanes, QNPU_LANE);
    return *tile;
}

static bool find_source(const struct qnpu_tpc *tpc, unsigned reg, bool scalar,
                        QnpuTileSource *source)
{
    *source = (QnpuTileSource){ .scalar = tpc->core->x[reg] };
    if (!scalar) {
        source->lanes =
            qnpu_tile_source(tpc, reg, tpc->core->tile_length, QNPU_LANE);
    }
    return scalar || source->lanes;
}

static bool is_legal(uint32_t insn)
{
    static const unsigned operations[8] = {
        [QNPU_TILE_LENGTH] = (QNPU_SHAPE_WIDE | QNPU_SHAPE_ROWS) + 1,
        [QNPU_TILE_LOAD] = QNPU_DIMS,
        [QNPU_TILE_STORE] = QNPU_DIMS,
        [QNPU_TILE_UNARY] = QNPU_UNARY_EXPM1,
        [QNPU_TILE_REDUCE] = QNPU_REDUCE_PRODUCT,
        [QNPU_TILE_GENERATE] = QNPU_GENERATE_END,
        [QNPU_TILE_MME] = QNPU_MME_END,
    };

    switch (QNPU_OPCODE(insn)) {
    case QNPU_TILE_OPCODE:
        return (qnpu_tpc_is_transfer(insn)
                    ? QNPU_FUNCT7(insn) & ~QNPU_TILE_CLIPPED
                    : QNPU_FUNCT7(insn)) < operations[QNPU_FUNCT3(insn)];
    case QNPU_TILE_OPCODE_BINARY:
        return QNPU_FUNCT7(insn) < QNPU_BINARY_IDIV &&
               !(QNPU_FUNCT3(insn) & QNPU_TILE_SCALAR_RS3);
    default:
        return QNPU_FUNCT2(insn) < QNPU_TERNARY_END;
    }
}

static bool set_shape(const struct qnpu_tpc *tpc, uint32_t insn)
{
    struct qnpu_core *core = tpc->core;
    uint64_t length = core->x[QNPU_RS1(insn)];
    uint64_t rows =
        QNPU_FUNCT7(insn) & QNPU_SHAPE_ROWS ? core->x[QNPU_RS2(insn)] : 1;

    if (!qnpu_tile_shape_fits(rows, length)) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    core->tile_length = length;
    core->tile_rows = rows;
    core->tile_wide = QNPU_FUNCT7(insn) & QNPU_SHAPE_WIDE;
    return true;
}

/* A binary or ternary operation. */
static bool combine(const struct qnpu_tpc *tpc, uint32_t insn)
{
    const QnpuSimd *simd = tpc->worker->simd;
    unsigned scalars = QNPU_FUNCT3(insn), length = tpc->core->tile_length;
    QnpuTileSource a, b, c;
    uint8_t *dst;

    if (!find_destination(tpc, insn, length, &dst) ||
        !find_source(tpc, QNPU_RS1(insn), scalars & QNPU_TILE_SCALAR_RS1, &a) ||
        !find_source(tpc, QNPU_RS2(insn), scalars & QNPU_TILE_SCALAR_RS2, &b)) {
        return false;
    }
    if (QNPU_OPCODE(insn) == QNPU_TILE_OPCODE_BINARY) {
        qnpu_simd_binary(simd, QNPU_FUNCT7(insn), dst, a, b, length);
        return true;
    }
    if (!find_source(tpc, QNPU_RS3(insn), scalars & QNPU_TILE_SCALAR_RS3, &c)) {
        return false;
    }
    qnpu_simd_ternary(simd, QNPU_FUNCT2(insn), dst, a, b, c, length);
    return true;
}

static bool reduce(const struct qnpu_tpc *tpc, uint32_t insn)
{
    unsigned length = tpc->core->tile_length;
    QnpuTileSource src = { .lanes = tpc->core->local };
    uint32_t result;
    uint8_t *dst;

    if (!find_destination(tpc, insn, 1, &dst) ||
        (length && !find_source(tpc, QNPU_RS1(insn), false, &src))) {
        return false;
    }
    result = qnpu_timing_only(tpc->worker->config)
                 ? 0
                 : qnpu_simd_reduce(tpc->worker->simd, QNPU_FUNCT7(insn),
                                    src.lanes, length);
    memcpy(dst, &result, sizeof(result));
    return true;
}

/* A load, a store, a unary operation or a ramp. */
static bool run_on_tile(const struct qnpu_tpc *tpc, uint32_t insn)
{
    const QnpuSimd *simd = tpc->worker->simd;
    const struct qnpu_core *core = tpc->core;
    QnpuTileSource src;
    uint8_t *tile;

    if (QNPU_FUNCT3(insn) == QNPU_TILE_STORE) {
        return find_source(tpc, QNPU_RD(insn), false, &src) &&
               qnpu_tpc_transfer(tpc, insn, NULL, src.lanes);
    }
    if (!find_destination(tpc, insn, core->tile_length, &tile)) {
        return false;
    }
    switch (QNPU_FUNCT3(insn)) {
    case QNPU_TILE_LOAD:
        return qnpu_tpc_transfer(tpc, insn, tile, NULL);
    case QNPU_TILE_UNARY:
        if (!find_source(tpc, QNPU_RS1(insn), false, &src)) {
            return false;
        }
        qnpu_simd_unary(simd, QNPU_FUNCT7(insn), tile, src.lanes,
                        core->tile_length);
        return true;
    default:
        qnpu_simd_ramp(simd, tile, core->x[QNPU_RS1(insn)],
                       core->x[QNPU_RS2(insn)], core->tile_length);
        return true;
    }
}

bool qnpu_tpc_tile(const struct qnpu_tpc *tpc, uint32_t insn)
{
    bool has_class = QNPU_OPCODE(insn) == QNPU_TILE_OPCODE;
    struct qnpu_core *core = tpc->core;

    if (!is_legal(insn)) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    if (has_class && QNPU_FUNCT3(insn) == QNPU_TILE_LENGTH) {
        return set_shape(tpc, insn);
    }
    if (has_class && QNPU_FUNCT3(insn) == QNPU_TILE_MME) {
        /*
         * A GEMM ends before the next instruction, so there is nothing to wait
         * for.
         */
        if (QNPU_FUNCT7(insn) != QNPU_MME_WAIT) {
            return qnpu_tpc_gemm(tpc, insn);
        }
        qnpu_tally_wait(tpc);
        if (tpc->checker) {
            tpc->checker->in_flight_count = 0;
        }
        return true;
    }

    if (core->tile_wide || core->tile_rows != 1) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    qnpu_tally_tile(tpc, insn);
    if (has_class && QNPU_FUNCT3(insn) == QNPU_TILE_REDUCE) {
        return reduce(tpc, insn);
    }
    if (!core->tile_length || (qnpu_timing_only(tpc->worker->config) &&
                               !qnpu_tpc_is_transfer(insn))) {
        return true;
    }
    return has_class ? run_on_tile(tpc, insn) : combine(tpc, insn);
}

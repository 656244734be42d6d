/* SPDX-License-Identifier: MIT */
/*
 * The TPC's tile instructions: decoding, and those that stay inside the core.
 */
#include "tpc.h"

#include <string.h>

static inline __attribute__((always_inline)) bool
find_operand(const struct qnpu_tpc *tpc, unsigned reg, bool scalar,
             QnpuTileSource *source)
{
    const struct qnpu_core *core = tpc->core;

    *source = (QnpuTileSource){ .scalar = core->x[reg] };
    if (!scalar) {
        source->lanes = qnpu_tile_source(tpc, reg, qnpu_tile_lanes(core),
                                         qnpu_tile_lane_size(core));
    }
    return scalar || source->lanes;
}

/* The destination of an instruction that writes a tile of the core's shape. */
static inline uint8_t *find_result(const struct qnpu_tpc *tpc, uint32_t insn)
{
    return qnpu_tile_destination(tpc, QNPU_RD(insn), qnpu_tile_lanes(tpc->core),
                                 qnpu_tile_lane_size(tpc->core));
}

static bool is_legal(uint32_t insn)
{
    static const unsigned operations[8] = {
        [QNPU_TILE_UNARY] = QNPU_UNARY_END,
        [QNPU_TILE_REDUCE] = QNPU_REDUCE_END,
        [QNPU_TILE_GENERATE] = QNPU_GENERATE_END,
        [QNPU_TILE_MME] = QNPU_MME_END,
    };

    switch (QNPU_OPCODE(insn)) {
    case QNPU_TILE_OPCODE:
        if (qnpu_tpc_is_transfer(insn)) {
            return QNPU_TILE_DIM(insn) < QNPU_DIMS &&
                   QNPU_TILE_ROW_DIM(insn) < QNPU_DIMS;
        }
        return (QNPU_FUNCT3(insn) == QNPU_TILE_REDUCE
                    ? QNPU_FUNCT7(insn) & ~QNPU_TILE_COLUMNS
                    : QNPU_FUNCT7(insn)) < operations[QNPU_FUNCT3(insn)];
    case QNPU_TILE_OPCODE_BINARY:
        return QNPU_FUNCT7(insn) < QNPU_BINARY_END &&
               !(QNPU_FUNCT3(insn) & QNPU_TILE_SCALAR_RS3);
    default:
        return QNPU_FUNCT2(insn) < QNPU_TERNARY_END;
    }
}

/* A binary or ternary operation. */
static bool combine(const struct qnpu_tpc *tpc, uint32_t insn)
{
    const QnpuSimd *simd = tpc->worker->simd;
    QnpuTileShape shape = qnpu_tile_shape(tpc->core);
    unsigned scalars = QNPU_FUNCT3(insn);
    uint8_t *dst = find_result(tpc, insn);
    QnpuTileSource a, b, c;

    if (!dst ||
        !find_operand(tpc, QNPU_RS1(insn), scalars & QNPU_TILE_SCALAR_RS1,
                      &a) ||
        !find_operand(tpc, QNPU_RS2(insn), scalars & QNPU_TILE_SCALAR_RS2,
                      &b)) {
        return false;
    }
    if (QNPU_OPCODE(insn) == QNPU_TILE_OPCODE_BINARY) {
        qnpu_simd_tile_binary(simd, QNPU_FUNCT7(insn), dst, a, b, shape);
        return true;
    }
    if (!find_operand(tpc, QNPU_RS3(insn), scalars & QNPU_TILE_SCALAR_RS3,
                      &c)) {
        return false;
    }
    qnpu_simd_tile_ternary(simd, QNPU_FUNCT2(insn), dst, a, b, c, shape);
    return true;
}

static bool reduce(const struct qnpu_tpc *tpc, uint32_t insn)
{
    QnpuTileShape shape = qnpu_tile_shape(tpc->core);
    bool columns = QNPU_FUNCT7(insn) & QNPU_TILE_COLUMNS;
    uint64_t results = columns ? shape.length : shape.rows;
    unsigned size = qnpu_tile_lane_size(tpc->core);
    uint8_t *dst = qnpu_tile_destination(tpc, QNPU_RD(insn), results, size);
    QnpuTileSource src;

    if (!dst || !find_operand(tpc, QNPU_RS1(insn), false, &src)) {
        return false;
    }
    tpc->worker->work += results;
    if (qnpu_timing_only(tpc->worker->config)) {
        memset(dst, 0, results * size);
    } else {
        qnpu_simd_tile_reduce(tpc->worker->simd,
                              QNPU_FUNCT7(insn) & ~QNPU_TILE_COLUMNS, columns,
                              dst, src.lanes, shape);
    }
    return true;
}

static bool unary(const struct qnpu_tpc *tpc, uint32_t insn)
{
    QnpuTileShape shape = qnpu_tile_shape(tpc->core);
    uint64_t lanes = qnpu_tile_lanes(tpc->core);
    unsigned op = QNPU_FUNCT7(insn);
    unsigned from = qnpu_tile_lane_size(tpc->core), to = from;
    const uint8_t *src;
    uint8_t *dst;

    if (qnpu_tile_resizes(op)) {
        from = op < QNPU_UNARY_NARROW_FLOAT ? QNPU_LANE : 2 * QNPU_LANE;
        to = 3 * QNPU_LANE - from;
    }
    dst = qnpu_tile_destination(tpc, QNPU_RD(insn), lanes, to);
    if (!dst) {
        return false;
    }
    src = qnpu_tile_source(tpc, QNPU_RS1(insn),
                           op == QNPU_UNARY_SPREAD_ROWS      ? shape.rows
                           : op == QNPU_UNARY_SPREAD_COLUMNS ? shape.length
                                                             : lanes,
                           from);
    if (src) {
        qnpu_simd_tile_unary(tpc->worker->simd, op, dst, src, shape);
    }
    return src;
}

/* A load, a store, a unary operation or a ramp. */
static bool run_on_tile(const struct qnpu_tpc *tpc, uint32_t insn)
{
    const struct qnpu_core *core = tpc->core;
    QnpuTileSource src;
    uint8_t *dst;

    switch (QNPU_FUNCT3(insn)) {
    case QNPU_TILE_STORE:
        return find_operand(tpc, QNPU_RD(insn), false, &src) &&
               qnpu_tpc_transfer(tpc, insn, NULL, src.lanes);
    case QNPU_TILE_LOAD:
        dst = find_result(tpc, insn);
        return dst && qnpu_tpc_transfer(tpc, insn, dst, NULL);
    case QNPU_TILE_UNARY:
        return unary(tpc, insn);
    default:
        dst = find_result(tpc, insn);
        if (dst) {
            qnpu_simd_tile_ramp(tpc->worker->simd, dst, core->x[QNPU_RS1(insn)],
                                core->x[QNPU_RS2(insn)], qnpu_tile_shape(core));
        }
        return dst;
    }
}

bool qnpu_tpc_tile(const struct qnpu_tpc *tpc, uint32_t insn)
{
    bool has_class = QNPU_OPCODE(insn) == QNPU_TILE_OPCODE;
    struct qnpu_core *core = tpc->core;

    if (has_class && QNPU_FUNCT3(insn) == QNPU_TILE_SCAN) {
        return qnpu_tpc_scan(tpc, insn);
    }
    if (!is_legal(insn)) {
        return qnpu_tpc_illegal(tpc, insn);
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

    qnpu_tally_tile(tpc, insn);
    if (has_class && QNPU_FUNCT3(insn) == QNPU_TILE_REDUCE) {
        return reduce(tpc, insn);
    }
    if (!qnpu_tile_lanes(core) || (qnpu_timing_only(tpc->worker->config) &&
                                   !qnpu_tpc_is_transfer(insn))) {
        return true;
    }
    return has_class ? run_on_tile(tpc, insn) : combine(tpc, insn);
}

/* SPDX-License-Identifier: MIT */
/*
 * The TPC's tile instructions: decoding, and those that stay inside the core.
 */
#include "tpc.h"

#include <string.h>

#define TILE_NS 15

static bool find_destination(const struct qnpu_tpc *tpc, uint32_t insn,
                             uint64_t lanes, uint8_t **tile)
{
    uint64_t addr = tpc->core->x[QNPU_RD(insn)];

    if (addr % QNPU_LANE) {
        return qnpu_tpc_outside(tpc, addr);
    }
    *tile = qnpu_tpc_writable(tpc, addr, lanes * QNPU_LANE);
    return *tile &&
           (!tpc->checker || qnpu_checker_tile(tpc->worker, tpc->checker, addr,
                                               lanes * QNPU_LANE, true));
}

static bool find_source(const struct qnpu_tpc *tpc, unsigned reg, bool scalar,
                        QnpuTileSource *source)
{
    uint64_t value = tpc->core->x[reg];

    *source = (QnpuTileSource){ .scalar = value };
    if (scalar) {
        return true;
    }
    if (value % QNPU_LANE) {
        return qnpu_tpc_outside(tpc, value);
    }
    source->lanes =
        qnpu_tpc_readable(tpc, value, tpc->core->tile_length * QNPU_LANE);
    return source->lanes &&
           (!tpc->checker ||
            qnpu_checker_tile(tpc->worker, tpc->checker, value,
                              tpc->core->tile_length * QNPU_LANE, false));
}

static bool is_legal(uint32_t insn)
{
    static const unsigned operations[8] = {
        [QNPU_TILE_LENGTH] = 1,
        [QNPU_TILE_LOAD] = QNPU_DIMS,
        [QNPU_TILE_STORE] = QNPU_DIMS,
        [QNPU_TILE_UNARY] = QNPU_UNARY_END,
        [QNPU_TILE_REDUCE] = QNPU_REDUCE_END,
        [QNPU_TILE_GENERATE] = QNPU_GENERATE_END,
        [QNPU_TILE_MME] = QNPU_MME_END,
    };

    switch (QNPU_OPCODE(insn)) {
    case QNPU_TILE_OPCODE:
        return (qnpu_tpc_is_transfer(insn)
                    ? QNPU_TILE_DIM(insn)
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
        if (core->x[QNPU_RS1(insn)] > QNPU_TILE_MAX_LENGTH) {
            return qnpu_tpc_illegal(tpc, insn);
        }
        core->tile_length = core->x[QNPU_RS1(insn)];
        return true;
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

    tpc->worker->work += TILE_NS + core->tile_length / 8;
    tpc->worker->counters[QNPU_COUNTER_TPC_LANES] += core->tile_length;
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

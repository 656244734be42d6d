/* SPDX-License-Identifier: MIT */
/* The tile instructions that compute running sums, products and extremes. */
#include "tpc.h"

#include "../../simd/scan.h"

#define CARRY_SIZE sizeof(uint64_t)
/*
 * A scan across a vector is priced as a tree that is walked up and then down.
 * Down a column, each lane takes one step.
 */
#define ROW_CYCLES 2

bool qnpu_tpc_scan(const struct qnpu_tpc *tpc, uint32_t insn)
{
    const struct qnpu_core *core = tpc->core;
    unsigned lanes = qnpu_tile_lanes(core), size = qnpu_tile_lane_size(core);
    unsigned code = QNPU_FUNCT7(insn);
    QnpuScan scan = {
        .op = code & ~(QNPU_TILE_COLUMNS | QNPU_SCAN_REVERSE),
        .wide = core->tile_wide,
        .columns = code & QNPU_TILE_COLUMNS,
        .reverse = code & QNPU_SCAN_REVERSE,
        .rows = core->tile_rows,
        .length = core->tile_length,
    };
    size_t carries = scan.columns ? scan.length : scan.rows;

    if (scan.op >= QNPU_SCAN_END) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    qnpu_tally_lanes(tpc, lanes, size, scan.columns ? 1 : ROW_CYCLES);
    if (!lanes || qnpu_timing_only(tpc->worker->config)) {
        return true;
    }
    scan.dst = qnpu_tile_destination(tpc, QNPU_RD(insn), lanes, size);
    if (!scan.dst) {
        return false;
    }
    scan.src = qnpu_tile_source(tpc, QNPU_RS1(insn), lanes, size);
    if (!scan.src) {
        return false;
    }
    scan.carries =
        qnpu_tile_destination(tpc, QNPU_RS2(insn), carries, CARRY_SIZE);
    if (!scan.carries) {
        return false;
    }
    qnpu_simd_scan(tpc->worker->simd, &scan);
    return true;
}

/* SPDX-License-Identifier: MIT */
/* Decodes QNPU_TILE_OPCODE_INDEX, and runs the part that reorders a tile. */
#include "tpc.h"

#include <string.h>

#include "../../simd/index.h"

#define SORT_NS_PER_LANE 8
#define MERGE_NS_PER_LANE 2

/*
 * The modelled hardware has a bitonic network, and does one stage of it in a
 * cycle. A merge has log2(length) stages, and a sort merges at every scale.
 */
static uint64_t network_stages(uint64_t length, bool merge)
{
    uint64_t log = length > 1 ? 64 - __builtin_clzll(length - 1) : 0;

    return merge ? log : log * (log + 1) / 2;
}

static bool sort(const struct qnpu_tpc *tpc, uint32_t insn)
{
    const struct qnpu_core *core = tpc->core;
    bool merge = QNPU_FUNCT3(insn) == QNPU_INDEX_MERGE;
    uint64_t lanes = qnpu_tile_lanes(core), split = core->x[QNPU_RS2(insn)];
    unsigned size = qnpu_tile_lane_size(core);
    QnpuSortRow row = { .count = core->tile_length, .wide = core->tile_wide };

    qnpu_tally_lanes(tpc, lanes, size, network_stages(row.count, merge));
    if (!lanes || qnpu_timing_only(tpc->worker->config)) {
        return true;
    }
    if (merge && split > row.count) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    row.keys = qnpu_tile_destination(tpc, QNPU_RD(insn), lanes, size);
    row.payload = row.keys
                      ? qnpu_tile_destination(tpc, QNPU_RS1(insn), lanes, size)
                      : NULL;
    if (!row.payload) {
        return false;
    }
    for (unsigned r = 0; r < core->tile_rows; r++) {
        if (merge) {
            qnpu_simd_merge(&row, split, tpc->worker->bounce);
        } else {
            qnpu_simd_sort(&row, tpc->worker->bounce);
        }
        row.keys += row.count * size;
        row.payload += row.count * size;
    }
    tpc->worker->work += lanes * (merge ? MERGE_NS_PER_LANE : SORT_NS_PER_LANE);
    return true;
}

static bool compact(const struct qnpu_tpc *tpc, uint32_t insn)
{
    uint64_t lanes = qnpu_tile_lanes(tpc->core), kept = 0;
    unsigned size = qnpu_tile_lane_size(tpc->core);
    uint8_t *count = qnpu_tile_destination(tpc, QNPU_RS3(insn), 1, size);

    qnpu_tally_lanes(tpc, lanes, size, 1);
    if (!count) {
        return false;
    }
    if (!qnpu_timing_only(tpc->worker->config)) {
        uint8_t *dst = qnpu_tile_destination(tpc, QNPU_RD(insn), lanes, size);
        const uint8_t *src = qnpu_tile_source(tpc, QNPU_RS1(insn), lanes, size);
        const uint8_t *mask =
            qnpu_tile_source(tpc, QNPU_RS2(insn), lanes, size);

        if (!dst || !src || !mask) {
            return false;
        }
        kept = qnpu_simd_compact(dst, src, mask, lanes, tpc->core->tile_wide);
        tpc->worker->work += lanes / 4;
    }
    memcpy(count, &kept, size);
    return true;
}

static bool reverse(const struct qnpu_tpc *tpc, uint32_t insn)
{
    const struct qnpu_core *core = tpc->core;
    unsigned lanes = qnpu_tile_lanes(core), size = qnpu_tile_lane_size(core);
    uint8_t *tile;

    qnpu_tally_lanes(tpc, lanes, size, 1);
    if (!lanes || qnpu_timing_only(tpc->worker->config)) {
        return true;
    }
    tile = qnpu_tile_destination(tpc, QNPU_RD(insn), lanes, size);
    if (tile) {
        qnpu_simd_reverse(tile,
                          (QnpuTileShape){ core->tile_rows, core->tile_length,
                                           core->tile_wide });
    }
    return tile;
}

bool qnpu_tpc_index(const struct qnpu_tpc *tpc, uint32_t insn)
{
    unsigned op = QNPU_FUNCT3(insn);

    if (op <= QNPU_INDEX_UPDATE) {
        return qnpu_tpc_indexed(tpc, insn);
    }
    if (op >= QNPU_INDEX_END || QNPU_FUNCT2(insn)) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    return op == QNPU_INDEX_COMPACT   ? compact(tpc, insn)
           : op == QNPU_INDEX_REVERSE ? reverse(tpc, insn)
                                      : sort(tpc, insn);
}

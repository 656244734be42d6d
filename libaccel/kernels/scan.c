/* SPDX-License-Identifier: MIT */
/* Running sums, products or extremes of each row, on the scalar unit. */
#include "row.h"

/* A NaN propagates. */
static float next_float(long op, float so_far, float x)
{
    if (op == COMBINE_SUM || op == COMBINE_PRODUCT) {
        return op == COMBINE_SUM ? so_far + x : so_far * x;
    }
    return __builtin_isnan(x) || (op == COMBINE_MIN ? x < so_far : x > so_far)
               ? x
               : so_far;
}

static int32_t next_integer(long op, int32_t so_far, int32_t x)
{
    if (op == COMBINE_SUM || op == COMBINE_PRODUCT) {
        return (int32_t)(op == COMBINE_SUM ? (uint32_t)so_far + (uint32_t)x
                                           : (uint32_t)so_far * (uint32_t)x);
    }
    return (op == COMBINE_MIN ? x < so_far : x > so_far) ? x : so_far;
}

void tpc_main(long i0, long i1, long i2, long i3, long i4)
{
    struct row row = row_open(i0, i1, i2, i3);
    long op = tpc_arg(SCAN_ARG_OP), floats = tpc_arg(SCAN_ARG_FLOATS);
    union tpc_lane lanes[ROW_CHUNK], so_far = { 0 };

    for_each_chunk(&row) {
        tile_load(lanes, ROW_INPUT, row.at, row.lanes);
        for (long i = 0; i < row.lanes; i++) {
            if (row.at[0] + i == 0) {
                so_far = lanes[i];
            } else if (floats) {
                so_far.f = next_float(op, so_far.f, lanes[i].f);
            } else {
                so_far.i = next_integer(op, so_far.i, lanes[i].i);
            }
            lanes[i] = so_far;
        }
        tile_store(lanes, ROW_OUTPUT, row.at, row.lanes);
    }
}

/* SPDX-License-Identifier: MIT */
/* Reduces each row to one element. */
#include "row.h"

/* No branch depends on the data, so the modelled time does not either. */
static int32_t row_argmax(struct row *row, float *tile)
{
    /* The best so far, and the best of this chunk. */
    float best_two[2] = { -INFINITY };
    int32_t places[2] = { 0 };

    for_each_chunk(row) {
        row_load(row, tile);
        int32_t lane = tile_reduce_argmax(tile, row->lanes);

        best_two[1] = tile[lane];
        places[1] = row->at[0] + lane;

        int32_t winner = tile_reduce_argmax(best_two, 2);

        best_two[0] = best_two[winner];
        places[0] = places[winner];
    }
    return places[0];
}

void tpc_main(long i0, long i1, long i2, long i3, long i4)
{
    struct row row = row_open(i0, i1, i2, i3);
    float tile[ROW_CHUNK];
    union tpc_lane result;

    switch (tpc_arg(REDUCE_ARG_KIND)) {
    case REDUCE_SUM:
        result.f = row_sum(&row, tile);
        break;
    case REDUCE_MEAN:
        result.f = row_sum(&row, tile) / (float)row.length;
        break;
    case REDUCE_MIN:
        result.f = row_min(&row, tile);
        break;
    case REDUCE_MAX:
        result.f = row_max(&row, tile);
        break;
    default:
        result.i = row_argmax(&row, tile);
        break;
    }
    row.at[0] = 0;
    tile_store(&result, ROW_OUTPUT, row.at, 1);
}

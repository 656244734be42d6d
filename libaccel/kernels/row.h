/* SPDX-License-Identifier: MIT */
/* Walks a row of any length in chunks, for the kernels that work on rows. */
#ifndef LIBACCEL_KERNELS_ROW_H
#define LIBACCEL_KERNELS_ROW_H

#include <math.h>

#include "tpc/tpc.h"

#include "abi.h"

struct row {
    /* The coordinates of the current chunk. */
    long at[QNPU_DIMS];
    long lanes;
    long length;
};

TPC_INLINE struct row row_open(long i1, long i2, long i3, long i4)
{
    return (struct row){
        .at = { 0, i1, i2, i3, i4 },
        .length = tpc_size(ROW_INPUT, 0),
    };
}

TPC_INLINE bool row_seek(struct row *row, long start)
{
    row->at[0] = start;
    row->lanes = tpc_min(row->length - start, ROW_CHUNK);
    return row->lanes > 0;
}

#define for_each_chunk(row)                    \
    for (bool more_ = row_seek(row, 0); more_; \
         more_ = row_seek(row, (row)->at[0] + ROW_CHUNK))

/* Such a row stays in local memory from one pass over it to the next. */
TPC_INLINE bool row_is_resident(const struct row *row)
{
    return row->length <= ROW_CHUNK;
}

TPC_INLINE void row_load(const struct row *row, float *tile)
{
    tile_load(tile, ROW_INPUT, row->at, row->lanes);
}

TPC_INLINE void row_store(const struct row *row, const float *tile)
{
    tile_store(tile, ROW_OUTPUT, row->at, row->lanes);
}

TPC_INLINE float row_sum(struct row *row, float *tile)
{
    float sum = 0;

    for_each_chunk(row) {
        row_load(row, tile);
        sum += tile_reduce_sum(tile, row->lanes);
    }
    return sum;
}

/* Unlike fmaxf(), these propagate a NaN. */
TPC_INLINE float row_max(struct row *row, float *tile)
{
    float best = -INFINITY;

    for_each_chunk(row) {
        row_load(row, tile);
        tile_max_s(&best, &best, tile_reduce_max(tile, row->lanes), 1);
    }
    return best;
}

TPC_INLINE float row_min(struct row *row, float *tile)
{
    float best = INFINITY;

    for_each_chunk(row) {
        row_load(row, tile);
        tile_min_s(&best, &best, tile_reduce_min(tile, row->lanes), 1);
    }
    return best;
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Walks a block of lines in chunks, for the kernels that reduce each line and
 * then apply the result to it. A line runs along dimension 0 of the tensors. It
 * is a row of the tile, or a column if the lines are adjacent in memory.
 */
#ifndef LIBACCEL_KERNELS_BLOCK_H
#define LIBACCEL_KERNELS_BLOCK_H

#include "tpc/tpc.h"

#include "abi.h"

struct block {
    /*
     * The coordinates and the shape of the current chunk. Instructions read the
     * coordinates from memory, so keeping them apart leaves the rest in
     * registers.
     */
    long *at, start;
    struct tile_shape shape;
    long lines, length;
    /* How much of each line a chunk holds. */
    long span;
    bool columns;
};

/* @at holds 0 and then the instance's index. */
TPC_INLINE struct block block_open(long at[QNPU_DIMS], bool columns)
{
    long most = tpc_arg(BLOCK_ARG_LINES);

    at[1] *= most;
    return (struct block){
        .at = at,
        .lines = tpc_min(tpc_size(ROW_INPUT, 1) - at[1], most),
        .length = tpc_size(ROW_INPUT, 0),
        .span = BLOCK_LANES / most,
        .columns = columns,
    };
}

TPC_INLINE bool block_seek(struct block *block, long start)
{
    long count = tpc_min(block->length - start, block->span);

    block->at[0] = block->start = start;
    block->shape = block->columns ? tile_rows(count, block->lines)
                                  : tile_rows(block->lines, count);
    return count > 0;
}

#define for_each_span(block)                       \
    for (bool more_ = block_seek(block, 0); more_; \
         more_ = block_seek(block, (block)->start + (block)->span))

/* Such a block stays in local memory from one pass over it to the next. */
TPC_INLINE bool block_is_resident(const struct block *block)
{
    return block->length <= block->span;
}

TPC_INLINE void block_load(const struct block *block, float *tile)
{
    if (block->columns) {
        tile_load_rows(1, 0, tile, ROW_INPUT, block->at, block->shape);
    } else {
        tile_load_rows(0, 1, tile, ROW_INPUT, block->at, block->shape);
    }
}

TPC_INLINE void block_store(const struct block *block, const float *tile)
{
    if (block->columns) {
        tile_store_rows(1, 0, tile, ROW_OUTPUT, block->at, block->shape);
    } else {
        tile_store_rows(0, 1, tile, ROW_OUTPUT, block->at, block->shape);
    }
}

/* Gives one lane for each line. */
#define block_reduce(op, block, results, tile)                      \
    do {                                                            \
        if ((block)->columns) {                                     \
            tile_reduce_columns(op, results, tile, (block)->shape); \
        } else {                                                    \
            tile_reduce_rows(op, results, tile, (block)->shape);    \
        }                                                           \
    } while (0)

/* Combines each line of @tile with its lane of @values, using the tile @spare.
 */
#define block_apply(op, block, tile, values, spare)                    \
    do {                                                               \
        if ((block)->lines == 1) {                                     \
            tile_binary_s(op, tile, tile, tpc_float_bits((values)[0]), \
                          (block)->shape);                             \
            break;                                                     \
        }                                                              \
        if ((block)->columns) {                                        \
            tile_unary(SPREAD_COLUMNS, spare, values, (block)->shape); \
        } else {                                                       \
            tile_unary(SPREAD_ROWS, spare, values, (block)->shape);    \
        }                                                              \
        tile_binary(op, tile, tile, spare, (block)->shape);            \
    } while (0)

/* The sum of each line, over the chunks so far. */
struct block_sum {
    float value[BLOCK_MOST_LINES];
    /* The chunks are added in f64, so that the error does not grow with them.
     */
    int64_t total[BLOCK_LEAST_COLUMNS], part[BLOCK_LEAST_COLUMNS];
};

TPC_INLINE void block_add(const struct block *block, struct block_sum *sum,
                          const float *tile)
{
    const struct tile_shape wide = tile_wide_rows(1, block->lines);

    block_reduce(SUM, block, sum->value, tile);
    if (block_is_resident(block)) {
        return;
    }
    tile_unary(WIDEN_FLOAT, block->start ? sum->part : sum->total, sum->value,
               wide);
    if (block->start) {
        tile_binary(ADD, sum->total, sum->total, sum->part, wide);
        tile_unary(NARROW_FLOAT, sum->value, sum->total, wide);
    }
}

#endif

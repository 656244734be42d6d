/* SPDX-License-Identifier: MIT */
/* Layer norm of each row or, with no bias tensor, RMS norm. */
#include <math.h>

#include "block.h"

/* Loads the chunk's part of a vector into each row of @tile. */
TPC_INLINE void load_vector(const struct block *block, float *tile,
                            unsigned tensor)
{
    const long at[QNPU_DIMS] = { block->start };

    tile_load(tile, tensor, at, block->shape.length);
    if (block->lines > 1) {
        tile_unary(SPREAD_COLUMNS, tile, tile, block->shape);
    }
}

/* For one line, scalar code is quicker, and gives the same bits. */
TPC_INLINE void squares_to_scales(const struct block *block, float *sums)
{
    float length = (float)block->length;
    float epsilon = tpc_float_arg(NORM_ARG_EPSILON);

    if (block->lines == 1) {
        *sums = 1 / sqrtf(*sums / length + epsilon);
        return;
    }
    tile_div_s(sums, sums, length, block->lines);
    tile_add_s(sums, sums, epsilon, block->lines);
    tile_sqrt(sums, sums, block->lines);
    tile_recip(sums, sums, block->lines);
}

void tpc_main(long i0, long i1, long i2, long i3, long i4)
{
    long at[QNPU_DIMS] = { 0, i0, i1, i2, i3 };
    struct block block = block_open(at, false);
    bool centre = tpc_launch()->tensor_count > ROW_BIAS;
    _Alignas(64) float x[BLOCK_LANES], other[BLOCK_LANES];
    struct block_sum mean, squares;
    float *scale = squares.value;

    if (centre) {
        for_each_span(&block)
        {
            block_load(&block, x);
            block_add(&block, &mean, x);
        }
        tile_div_s(mean.value, mean.value, (float)block.length, block.lines);
    }
    /* Squares of the centred values: E[x^2] - E[x]^2 would cancel. */
    for_each_span(&block)
    {
        if (!centre || !block_is_resident(&block)) {
            block_load(&block, x);
        }
        if (centre) {
            block_apply(SUB, &block, x, mean.value, other);
        }
        tile_binary(MUL, other, x, x, block.shape);
        block_add(&block, &squares, other);
    }
    squares_to_scales(&block, scale);

    for_each_span(&block)
    {
        if (!block_is_resident(&block)) {
            block_load(&block, x);
            if (centre) {
                block_apply(SUB, &block, x, mean.value, other);
            }
        }
        block_apply(MUL, &block, x, scale, other);
        load_vector(&block, other, ROW_WEIGHT);
        tile_binary(MUL, x, x, other, block.shape);
        if (centre) {
            load_vector(&block, other, ROW_BIAS);
            tile_binary(ADD, x, x, other, block.shape);
        }
        block_store(&block, x);
    }
}

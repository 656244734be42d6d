/* SPDX-License-Identifier: MIT */
/* The softmax of each line. */
#include "block.h"

TPC_INLINE void softmax(struct block block)
{
    _Alignas(64) float x[BLOCK_LANES], spare[BLOCK_LANES];
    float max[BLOCK_MOST_LINES];
    struct block_sum sum;

    for_each_span(&block)
    {
        block_load(&block, x);
        block_reduce(MAX, &block, block.start ? spare : max, x);
        if (block.start) {
            tile_max(max, max, spare, block.lines);
        }
    }
    for_each_span(&block)
    {
        if (!block_is_resident(&block)) {
            block_load(&block, x);
        }
        block_apply(SUB, &block, x, max, spare);
        tile_unary(EXP, x, x, block.shape);
        block_add(&block, &sum, x);
    }
    tile_recip(sum.value, sum.value, block.lines);
    for_each_span(&block)
    {
        if (!block_is_resident(&block)) {
            block_load(&block, x);
            block_apply(SUB, &block, x, max, spare);
            tile_unary(EXP, x, x, block.shape);
        }
        block_apply(MUL, &block, x, sum.value, spare);
        block_store(&block, x);
    }
}

void tpc_main(long i0, long i1, long i2, long i3, long i4)
{
    long at[QNPU_DIMS] = { 0, i0, i1, i2, i3 };

    if (tpc_arg(BLOCK_ARG_COLUMNS)) {
        softmax(block_open(at, true));
    } else {
        softmax(block_open(at, false));
    }
}

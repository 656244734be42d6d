/* SPDX-License-Identifier: MIT */
/* Computes the results for one row of operands. Each value is two i32s. */
#include "arithmetic.h"

#include <tpc/tpc.h>

void tpc_main(long row, long i1, long i2, long i3, long i4)
{
    const long at[QNPU_DIMS] = { 0, row };
    uint64_t operands[2] = { 0 }, answers[ANSWERS];

    tile_load(operands, 0, at, 4);
    answer(operands, answers);
    tile_store(answers, 1, at, 2 * ANSWERS);
}

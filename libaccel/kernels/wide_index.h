/* SPDX-License-Identifier: MIT */
/* Loads an index with all of its 64 bits. */
#ifndef LIBACCEL_KERNELS_WIDE_INDEX_H
#define LIBACCEL_KERNELS_WIDE_INDEX_H

#include "tpc/tpc.h"

TPC_INLINE long load_index(unsigned tensor, long column, long row)
{
    const long at[QNPU_DIMS] = { column, row };
    long value = 0;

    tile_load_rows(0, 1, &value, tensor, at, tile_wide_rows(1, 1));
    return value;
}

#endif

/* SPDX-License-Identifier: MIT */
/* The positions of a vector's true elements, then zeros, then their number. */
#include "keys.h"

#define TILE 2048

TPC_INLINE void store(const int64_t *tile, long first, long count)
{
    const long at[QNPU_DIMS] = { first };

    tile_store_rows(0, 1, tile, COMPACT_OUTPUT, at, tile_wide_rows(1, count));
}

void tpc_main(long i0, long i1, long i2, long i3, long i4)
{
    long length = tpc_size(COMPACT_MASK, 0), at[QNPU_DIMS] = { 0 };
    int64_t mask[TILE], positions[TILE], total = 0;

    for (; at[0] < length; at[0] += TILE) {
        struct tile_shape shape =
            tile_wide_rows(1, tpc_min(length - at[0], TILE));

        tile_load_rows(0, 1, mask, COMPACT_MASK, at, shape);
        tile_ramp_rows(positions, at[0], 1, shape);

        long count = tile_compact(positions, positions, mask, shape);

        store(positions, total, count);
        total += count;
    }
    tile_ramp_rows(positions, 0, 0,
                   tile_wide_rows(1, tpc_min(length - total, TILE)));
    for (long first = total; first < length; first += TILE) {
        store(positions, first, tpc_min(length - first, TILE));
    }
    store(&total, length, 1);
}

/* SPDX-License-Identifier: MIT */
/* The positions of a vector's true elements, then zeros, then their number. */
#include "keys.h"

TPC_INLINE void store(const int64_t *tile, long first, long count)
{
    const long at[QNPU_DIMS] = { first };

    tile_store_rows(0, 1, tile, COMPACT_OUTPUT, at, tile_wide_rows(1, count));
}

void tpc_main(long i0, long i1, long i2, long i3, long i4)
{
    long length = tpc_size(COMPACT_MASK, 0), at[QNPU_DIMS] = { 0 };
    int64_t mask[INDEXED_TILE], positions[INDEXED_TILE], total = 0;

    for (; at[0] < length; at[0] += INDEXED_TILE) {
        struct tile_shape shape =
            tile_wide_rows(1, tpc_min(length - at[0], INDEXED_TILE));

        tile_load_rows(0, 1, mask, COMPACT_MASK, at, shape);
        tile_ramp_rows(positions, at[0], 1, shape);

        long count = tile_compact(positions, positions, mask, shape);

        store(positions, total, count);
        total += count;
    }
    tile_ramp_rows(positions, 0, 0,
                   tile_wide_rows(1, tpc_min(length - total, INDEXED_TILE)));
    for (long first = total; first < length; first += INDEXED_TILE) {
        store(positions, first, tpc_min(length - first, INDEXED_TILE));
    }
    store(&total, length, 1);
}

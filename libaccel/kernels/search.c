/* SPDX-License-Identifier: MIT */
/* Binary searches of sorted rows, for a whole tile of values at once. */
#include "keys.h"

void tpc_main(long part, long block, long i2, long i3, long i4)
{
    long entries = tpc_arg(INDEXED_ARG_ENTRIES);
    long batches = tpc_arg(INDEXED_ARG_BATCHES);
    const long at[QNPU_DIMS] = { part * entries, block * batches, i2, i3, i4 };
    const struct tile_shape shape =
        tile_wide_rows(tpc_min(batches, tpc_size(INDEXED_ROWS, 1) - at[1]),
                       tpc_min(entries, tpc_size(INDEXED_ROWS, 0) - at[0]));
    const struct qnpu_tile_index where = { { 0, at[1], i2, i3, i4 },
                                           .group = shape.length };
    enum qnpu_dtype_kind kind = tensor_type(INDEXED_TABLE)->kind;
    int64_t values[SEARCH_TILE], found[SEARCH_TILE], probes[SEARCH_TILE];
    int64_t keys[SEARCH_TILE], spare[SEARCH_TILE];

    tile_load_rows(0, 1, values, INDEXED_ROWS, at, shape);
    make_keys(values, spare, kind, false, shape);
    tile_ramp_rows(found, -1, 0, shape);
    /* Each result is among the @left positions after @found. */
    for (long left = tpc_size(INDEXED_TABLE, 0) + 1; left > 1;
         left -= left / 2) {
        tile_binary_s(IADD, probes, found, left / 2, shape);
        tile_gather(keys, INDEXED_TABLE, &where, probes, QNPU_BOUNDS_FAIL,
                    tile_wide_rows(shape.rows * shape.length, 1));
        make_keys(keys, spare, kind, false, shape);
        if (tpc_arg(INDEXED_ARG_RIGHT)) {
            tile_binary(ILE, keys, keys, values, shape);
        } else {
            tile_binary(ILT, keys, keys, values, shape);
        }
        tile_ternary(SELECT, 0, found, keys, probes, found, shape);
    }
    tile_binary_s(IADD, found, found, 1, shape);
    tile_store_rows(0, 1, found, INDEXED_INDICES, at, shape);
}

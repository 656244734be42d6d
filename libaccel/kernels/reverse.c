/* SPDX-License-Identifier: MIT */
/* Reverses each row. */
#include "keys.h"

void tpc_main(long part, long block, long i2, long i3, long i4)
{
    long rows = tpc_arg(SORT_ARG_ROWS), length = tpc_size(SORT_INPUT, 0);
    long at[QNPU_DIMS] = { part * SORT_RUN, block * rows, i2, i3, i4 };
    const struct tile_shape shape = {
        tpc_min(rows, tpc_size(SORT_INPUT, 1) - at[1]),
        tpc_min(SORT_RUN, length - at[0]),
        tensor_is_wide(SORT_INPUT),
    };
    int64_t tile[SORT_RUN];

    tile_load_rows(0, 1, tile, SORT_INPUT, at, shape);
    tile_reverse(tile, shape);
    at[0] = length - at[0] - shape.length;
    tile_store_rows(0, 1, tile, SORT_OUTPUT, at, shape);
}

/* SPDX-License-Identifier: MIT */
/* Running sums, products or extremes of a group of lines. */
#include "tpc/scan.h"

#include "abi.h"

#define SCAN_CASE(code)                              \
    case code:                                       \
        tile_scan(code, tile, tile, carries, shape); \
        break;
#define SCAN_CASES(name)                            \
    SCAN_CASE(QNPU_SCAN_##name)                     \
    SCAN_CASE(QNPU_SCAN_##name + QNPU_SCAN_REVERSE) \
    SCAN_CASE(QNPU_SCAN_##name + QNPU_TILE_COLUMNS) \
    SCAN_CASE(QNPU_SCAN_##name + QNPU_TILE_COLUMNS + QNPU_SCAN_REVERSE)

static void scan(long code, void *tile, uint64_t *carries,
                 struct tile_shape shape)
{
    switch (code) {
        QNPU_SCANS(SCAN_CASES)
    default:
        tpc_trap(code);
    }
}

void tpc_main(long group, long i2, long i3, long i4, long unused)
{
    long code = tpc_arg(SCAN_ARG_CODE), length = tpc_size(SCAN_INPUT, 0);
    long first = group * tpc_arg(SCAN_ARG_LINES);
    long lines =
        tpc_min(tpc_size(SCAN_INPUT, 1) - first, tpc_arg(SCAN_ARG_LINES));
    long most = SCAN_TILE / lines, at[QNPU_DIMS] = { 0, first, i2, i3, i4 };
    bool wide = tpc_arg(SCAN_ARG_WIDE);
    uint64_t tile[SCAN_TILE], carries[SCAN_TILE];

    tile_ramp_rows(carries, tpc_arg(SCAN_ARG_IDENTITY), 0,
                   tile_wide_rows(1, lines));
    for (long done = 0; done < length; done += most) {
        long steps = tpc_min(length - done, most);

        at[0] = code & QNPU_SCAN_REVERSE ? length - done - steps : done;
        if (code & QNPU_TILE_COLUMNS) {
            struct tile_shape shape = { steps, lines, wide };

            tile_load_rows(1, 0, tile, SCAN_INPUT, at, shape);
            scan(code, tile, carries, shape);
            tile_store_rows(1, 0, tile, SCAN_OUTPUT, at, shape);
        } else {
            struct tile_shape shape = { lines, steps, wide };

            tile_load_rows(0, 1, tile, SCAN_INPUT, at, shape);
            scan(code, tile, carries, shape);
            tile_store_rows(0, 1, tile, SCAN_OUTPUT, at, shape);
        }
    }
}

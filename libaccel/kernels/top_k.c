/* SPDX-License-Identifier: MIT */
/*
 * The first few indices of a long row's sorted order. Only the elements that
 * beat the k-th best so far are kept, and those are sorted now and then.
 */
#include "keys.h"

#define CHUNK 2048
#define FIRST_CHUNK 64
#define ROOM (TOP_K_MAX + 2 * CHUNK)

void tpc_main(long i0, long i1, long i2, long i3, long i4)
{
    long length = tpc_size(SORT_INPUT, 0), k = tpc_size(SORT_OUTPUT, 0);
    long at[QNPU_DIMS] = { 0, i1, i2, i3, i4 }, kept = 0, threshold = 0;
    enum qnpu_dtype_kind kind = tensor_type(SORT_INPUT)->kind;
    bool wide = tensor_is_wide(SORT_INPUT), filtering = false;
    int64_t keys[ROOM], positions[ROOM], mask[CHUNK];

    while (at[0] < length) {
        /* Chunks start small, so that there is a threshold early. */
        long count = tpc_min(FIRST_CHUNK + 2 * at[0], CHUNK);
        const struct tile_shape shape = { 1, tpc_min(count, length - at[0]),
                                          wide };
        void *new_keys = lane_at(keys, kept, wide);
        void *new_positions = lane_at(positions, kept, wide);

        tile_load_rows(0, 1, new_keys, SORT_INPUT, at, shape);
        make_keys(new_keys, mask, kind, tpc_arg(SORT_ARG_DESCENDING), shape);
        count = shape.length;
        if (filtering) {
            tile_binary_s(ILT, mask, new_keys, threshold, shape);
            count = tile_compact(new_keys, new_keys, mask, shape);
        }
        if (count) {
            tile_ramp_rows(new_positions, at[0], 1, shape);
        }
        if (count && filtering) {
            tile_compact(new_positions, new_positions, mask, shape);
        }
        kept += count;
        at[0] += shape.length;
        if (kept >= 2 * k || kept > ROOM - CHUNK || at[0] == length) {
            tile_sort(keys, positions, (struct tile_shape){ 1, kept, wide });
            kept = k;
            threshold = lane_value(lane_at(keys, k - 1, wide), wide);
            filtering = true;
        }
    }
    at[0] = 0;
    tile_store_rows(0, 1, positions, SORT_OUTPUT, at,
                    ((struct tile_shape){ 1, k, wide }));
}

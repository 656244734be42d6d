/* SPDX-License-Identifier: MIT */
/* The indices of the largest elements of each row, largest first. */
#include "row.h"

#define TAKEN (-1)

/* The best elements so far, in order, followed by the current chunk. */
struct candidates {
    float values[TOP_K_MAX + ROW_CHUNK];
    int32_t indices[TOP_K_MAX + ROW_CHUNK];
    long count;
};

/*
 * Keeps the best @k. Ties go to the earlier candidate, so to the lower index.
 */
static void keep_best(struct candidates *all, long k)
{
    float values[TOP_K_MAX];
    int32_t indices[TOP_K_MAX];
    long kept = tpc_min(k, all->count), untaken = 0;

    for (long i = 0; i < kept; i++) {
        long best = tile_reduce_argmax(all->values, all->count);

        /*
         * Only minus infinity is left, and that also marks elements already
         * taken.
         */
        if (all->indices[best] == TAKEN) {
            while (all->indices[untaken] == TAKEN) {
                untaken++;
            }
            best = untaken;
        }
        values[i] = all->values[best];
        indices[i] = all->indices[best];
        all->values[best] = -INFINITY;
        all->indices[best] = TAKEN;
    }
    tile_copy(all->values, values, kept);
    tile_or_s(all->indices, indices, 0, kept);
    all->count = kept;
}

void tpc_main(long i0, long i1, long i2, long i3, long i4)
{
    struct row row = row_open(i0, i1, i2, i3);
    long k = tpc_size(ROW_OUTPUT, 0);
    struct candidates all;

    all.count = 0;
    for_each_chunk(&row) {
        row_load(&row, all.values + all.count);
        tile_ramp(all.indices + all.count, row.at[0], 1, row.lanes);
        all.count += row.lanes;
        keep_best(&all, k);
    }
    row.at[0] = 0;
    tile_store(all.indices, ROW_OUTPUT, row.at, k);
}

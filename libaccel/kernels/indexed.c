/* SPDX-License-Identifier: MIT */
/* Takes rows from a table by their indices, or puts them there. */
#include "keys.h"

/* A tile holds the same entries of each of its batches. */
struct block {
    long columns, entries, batches;
    bool wide;
};

/* Moves a lane for each entry of each batch. */
TPC_INLINE void transfer(int64_t *tile, unsigned tensor, const long *at,
                         struct block b, bool store)
{
    const struct tile_shape shape = { b.batches, b.entries, b.wide };
    const struct tile_shape across = { b.entries, b.batches, b.wide };

    if (tpc_arg(INDEXED_ARG_ACROSS) && store) {
        tile_store_rows(1, 0, tile, tensor, at, across);
    } else if (tpc_arg(INDEXED_ARG_ACROSS)) {
        tile_load_rows(1, 0, tile, tensor, at, across);
    } else if (store) {
        tile_store_rows(0, 1, tile, tensor, at, shape);
    } else {
        tile_load_rows(0, 1, tile, tensor, at, shape);
    }
}

/* @at is that of the indices. */
TPC_INLINE void transfer_rows(int64_t *tile, long column, const long *at,
                              struct block b, bool store)
{
    const struct tile_shape shape = { b.entries, b.columns, b.wide };
    long row_at[QNPU_DIMS] = { column, at[0], at[1] };

    if (tpc_arg(INDEXED_ARG_DIM) == 0) {
        transfer(tile, INDEXED_ROWS, at, b, store);
        return;
    }
    for (long i = 0; i < b.batches; i++, row_at[2]++) {
        void *rows = lane_at(tile, i * b.entries * b.columns, b.wide);

        if (store) {
            tile_store_rows(0, 1, rows, INDEXED_ROWS, row_at, shape);
        } else {
            tile_load_rows(0, 1, rows, INDEXED_ROWS, row_at, shape);
        }
    }
}

void tpc_main(long part, long block, long i2, long i3, long i4)
{
    long dim = tpc_arg(INDEXED_ARG_DIM), action = tpc_arg(INDEXED_ARG_ACTION);
    long bounds = tpc_arg(INDEXED_ARG_BOUNDS);
    long width = dim ? tpc_size(INDEXED_ROWS, 0) : 1;
    long columns = tpc_arg(INDEXED_ARG_COLUMNS);
    long entries = tpc_arg(INDEXED_ARG_ENTRIES);
    long batches = tpc_arg(INDEXED_ARG_BATCHES);
    long parts = (width + columns - 1) / columns;
    long column = part % parts * columns, end = tpc_size(INDEXED_INDICES, 0);
    long at[QNPU_DIMS] = { part / parts * entries, block * batches, i2, i3,
                           i4 };
    struct qnpu_tile_index where = {
        { column, at[1], dim ? at[1] : i2, i3, i4 },
        .dim = dim,
        .interleaved = tpc_arg(INDEXED_ARG_ACROSS),
        .op = tpc_arg(INDEXED_ARG_OP),
    };
    struct block b = {
        .columns = tpc_min(columns, width - column),
        .batches = tpc_min(batches, tpc_size(INDEXED_INDICES, 1) - at[1]),
        .wide = tpc_arg(INDEXED_ARG_WIDE),
    };
    int64_t indices[INDEXED_TILE], tile[INDEXED_TILE];

    /* Stores must be in order, so one instance does all of the entries. */
    if (action == QNPU_INDEX_GATHER) {
        end = tpc_min(end, at[0] + entries);
    }
    for (; at[0] < end; at[0] += entries) {
        b.entries = tpc_min(entries, end - at[0]);
        where.group = where.interleaved ? b.batches : b.entries;

        struct tile_shape shape = { b.batches * b.entries, b.columns, b.wide };

        transfer(indices, INDEXED_INDICES, at,
                 (struct block){ 1, b.entries, b.batches, true }, false);
        /* Otherwise the largest indices would count as negative. */
        if (tpc_launch()->tensors[INDEXED_INDICES].dtype == QNPU_U64) {
            tile_binary_s(UMIN, indices, indices, INT64_MAX,
                          tile_wide_rows(1, shape.rows));
        }
        if (action == QNPU_INDEX_GATHER) {
            tile_gather(tile, INDEXED_TABLE, &where, indices, bounds, shape);
        }
        transfer_rows(tile, column, at, b, action == QNPU_INDEX_GATHER);
        if (action == QNPU_INDEX_SCATTER) {
            tile_scatter(tile, INDEXED_TABLE, &where, indices, bounds, shape);
        } else if (action == QNPU_INDEX_UPDATE) {
            tile_update(tile, INDEXED_TABLE, &where, indices, bounds, shape);
        }
    }
}

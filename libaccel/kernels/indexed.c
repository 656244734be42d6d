/* SPDX-License-Identifier: MIT */
/* Takes rows from a table by their indices, or puts them there. */
#include "keys.h"

/* A tile holds the same entries of each of its batches. */
struct block {
    long columns, entries, batches;
    bool wide;
};

TPC_INLINE void transfer(int64_t *tile, const long *at, struct tile_shape shape,
                         bool store)
{
    if (store) {
        tile_store_rows(0, 1, tile, INDEXED_ROWS, at, shape);
    } else {
        tile_load_rows(0, 1, tile, INDEXED_ROWS, at, shape);
    }
}

/* @at is that of the indices. */
TPC_INLINE void transfer_block(int64_t *tile, long column, const long *at,
                               struct block b, bool store)
{
    if (tpc_arg(INDEXED_ARG_DIM) == 0) {
        transfer(tile, at, (struct tile_shape){ b.batches, b.entries, b.wide },
                 store);
        return;
    }
    for (long i = 0; i < b.batches; i++) {
        transfer(lane_at(tile, i * b.entries * b.columns, b.wide),
                 (long[QNPU_DIMS]){ column, at[0], at[1] + i },
                 (struct tile_shape){ b.entries, b.columns, b.wide }, store);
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
        .op = tpc_arg(INDEXED_ARG_OP),
    };
    struct block b = {
        .columns = tpc_min(columns, width - column),
        .batches = tpc_min(batches, tpc_size(INDEXED_INDICES, 1) - at[1]),
        .wide = tensor_is_wide(INDEXED_TABLE) || tensor_is_wide(INDEXED_ROWS),
    };
    int64_t indices[INDEXED_TILE], tile[INDEXED_TILE];

    /* Stores must be in order, so one instance does all of the entries. */
    if (action == QNPU_INDEX_GATHER) {
        end = tpc_min(end, at[0] + entries);
    }
    for (; at[0] < end; at[0] += entries) {
        where.group = b.entries = tpc_min(entries, end - at[0]);

        struct tile_shape shape = { b.batches * b.entries, b.columns, b.wide };

        tile_load_rows(0, 1, indices, INDEXED_INDICES, at,
                       tile_wide_rows(b.batches, b.entries));
        /* Otherwise the largest indices would count as negative. */
        if (tpc_launch()->tensors[INDEXED_INDICES].dtype == QNPU_U64) {
            tile_binary_s(UMIN, indices, indices, INT64_MAX,
                          tile_wide_rows(1, shape.rows));
        }
        if (action == QNPU_INDEX_GATHER) {
            tile_gather(tile, INDEXED_TABLE, &where, indices, bounds, shape);
        }
        transfer_block(tile, column, at, b, action == QNPU_INDEX_GATHER);
        if (action == QNPU_INDEX_SCATTER) {
            tile_scatter(tile, INDEXED_TABLE, &where, indices, bounds, shape);
        } else if (action == QNPU_INDEX_UPDATE) {
            tile_update(tile, INDEXED_TABLE, &where, indices, bounds, shape);
        }
    }
}

/* SPDX-License-Identifier: MIT */
/* Reduces the rows of a table that each bag of indices names. */
#include "keys.h"

#define TILE 8192
#define MOST_ROWS 1024

struct bags {
    struct qnpu_tile_index where;
    /* That of one row. */
    struct tile_shape shape;
    enum qnpu_dtype_kind kind;
    bool max;
    int64_t rows[TILE], weights[TILE];
    int64_t indices[MOST_ROWS], entries[MOST_ROWS], mask[MOST_ROWS];
};

/* Loads the weighted rows of @count entries. Returns how many there are. */
TPC_INLINE long load_rows(struct bags *b, long first, long count)
{
    const long at[QNPU_DIMS] = { first };
    const struct tile_shape list = tile_wide_rows(1, count);
    long padding = tpc_arg(BAG_ARG_PADDING);
    bool weighted = tpc_arg(BAG_ARG_WEIGHTED);
    struct tile_shape shape = b->shape;

    tile_load_rows(0, 1, b->indices, BAG_INDICES, at, list);
    if (weighted) {
        tile_ramp_rows(b->entries, first, 1, list);
    }
    if (padding) {
        tile_binary_s(INE, b->mask, b->indices, padding - 1, list);
        count = tile_compact(b->indices, b->indices, b->mask, list);
        tile_compact(b->entries, b->entries, b->mask, list);
    }
    shape.rows = count;
    tile_gather(b->rows, BAG_TABLE, &b->where, b->indices, QNPU_BOUNDS_FAIL,
                shape);
    if (!weighted) {
        return count;
    }
    tile_gather(b->mask, BAG_WEIGHTS, &(struct qnpu_tile_index){ 0 },
                b->entries, QNPU_BOUNDS_FAIL,
                (struct tile_shape){ count, 1, shape.wide });
    tile_unary(SPREAD_ROWS, b->weights, b->mask, shape);
    if (b->kind == QNPU_KIND_FLOAT) {
        tile_binary(MUL, b->rows, b->rows, b->weights, shape);
    } else {
        tile_binary(IMUL, b->rows, b->rows, b->weights, shape);
    }
    return count;
}

TPC_INLINE void reduce(const struct bags *b, void *result, const void *rows,
                       struct tile_shape shape)
{
    if (b->kind == QNPU_KIND_FLOAT && b->max) {
        tile_reduce_columns(MAX, result, rows, shape);
    } else if (b->kind == QNPU_KIND_FLOAT) {
        tile_reduce_columns(SUM, result, rows, shape);
    } else if (!b->max) {
        tile_reduce_columns(ISUM, result, rows, shape);
    } else if (b->kind == QNPU_KIND_SIGNED) {
        tile_reduce_columns(IMAX, result, rows, shape);
    } else {
        tile_reduce_columns(UMAX, result, rows, shape);
    }
}

/* A bag of several tiles sums its floats in f64, so that they do not drift. */
static void reduce_bag(struct bags *b, long bag, long first, long end)
{
    const long at[QNPU_DIMS] = { b->where.at[0], bag };
    long step = tpc_min(TILE / b->shape.length, MOST_ROWS), parts = 0;
    bool floats = b->kind == QNPU_KIND_FLOAT;
    bool widen = floats && !b->shape.wide && end - first > step;
    struct tile_shape row = { 1, b->shape.length, b->shape.wide || widen };
    int64_t sums[2 * BAG_COLUMNS];

    for (long entry = first; entry < end; entry += step) {
        void *part = lane_at(sums, parts * row.length, row.wide);
        struct tile_shape shape = b->shape;

        shape.rows = load_rows(b, entry, tpc_min(step, end - entry));
        if (!shape.rows) {
            continue;
        }
        reduce(b, part, b->rows, shape);
        if (widen) {
            tile_unary(WIDEN_FLOAT, part, part, row);
        }
        if (parts) {
            reduce(b, sums, sums,
                   (struct tile_shape){ 2, row.length, row.wide });
        }
        parts = 1;
    }
    if (!parts) {
        tile_ramp_rows(sums, 0, 0, row);
    } else if (tpc_arg(BAG_ARG_MEAN)) {
        tile_ramp_rows(b->weights, end - first, 0, row);
        tile_unary(TO_FLOAT, b->weights, b->weights, row);
        tile_binary(DIV, sums, sums, b->weights, row);
    }
    tile_store_rows(0, 1, sums, BAG_OUTPUT, at, row);
}

/*
 * Reduces as many bags from the first on as one tile holds, with one gather and
 * one store. Returns their number. Each has its end in @offsets.
 */
static long reduce_small_bags(struct bags *b, long bag, const int64_t *offsets,
                              long most)
{
    const long at[QNPU_DIMS] = { b->where.at[0], bag };
    long limit = offsets[0] + tpc_min(TILE / b->shape.length, MOST_ROWS),
         count = 0;
    long size = b->shape.length * sizeof(int32_t) << b->shape.wide;
    struct tile_shape shape = b->shape;

    while (count < most && offsets[count] < offsets[count + 1] &&
           offsets[count + 1] <= limit) {
        count++;
    }
    if (!count || tpc_arg(BAG_ARG_PADDING)) {
        return 0;
    }
    load_rows(b, offsets[0], offsets[count] - offsets[0]);
    for (long i = 0; i < count; i++) {
        shape.rows = offsets[i + 1] - offsets[i];
        reduce(b, (char *)b->weights + i * size,
               (char *)b->rows + (offsets[i] - offsets[0]) * size, shape);
    }
    shape.rows = count;
    if (tpc_arg(BAG_ARG_MEAN)) {
        tile_binary(ISUB, b->mask, offsets + 1, offsets,
                    tile_wide_rows(1, count));
        if (shape.wide) {
            tile_unary(TO_FLOAT, b->mask, b->mask, tile_wide_rows(1, count));
        } else {
            tile_unary(NARROW_INT_TO_FLOAT, b->mask, b->mask,
                       tile_rows(1, count));
        }
        tile_unary(SPREAD_ROWS, b->rows, b->mask, shape);
        tile_binary(DIV, b->weights, b->weights, b->rows, shape);
    }
    tile_store_rows(0, 1, b->weights, BAG_OUTPUT, at, shape);
    return count;
}

static bool holds_indices(unsigned tensor)
{
    unsigned dtype = tpc_launch()->tensors[tensor].dtype;

    return dtype == QNPU_I32 || dtype == QNPU_I64;
}

void tpc_main(long chunk, long block, long i2, long i3, long i4)
{
    const long at[QNPU_DIMS] = { block * BAG_BLOCK };
    long left = tpc_size(BAG_OFFSETS, 0) - at[0];
    long count = tpc_size(BAG_INDICES, 0), column = chunk * BAG_COLUMNS;
    int64_t offsets[BAG_BLOCK + 1];
    struct bags b;

    b.where = (struct qnpu_tile_index){ { column }, .dim = 1 };
    b.shape = (struct tile_shape){
        1, tpc_min(tpc_size(BAG_TABLE, 0) - column, BAG_COLUMNS),
        tensor_is_wide(BAG_TABLE) || tensor_is_wide(BAG_OUTPUT)
    };
    b.kind = tensor_type(BAG_TABLE)->kind;
    b.max = tpc_arg(BAG_ARG_MAX);
    /* A timing-only chip loads no other type, and runs no tile arithmetic. */
    for (long i = 0; !holds_indices(BAG_OFFSETS) && i <= BAG_BLOCK; i++) {
        *(volatile int64_t *)&offsets[i] = 0;
    }
    offsets[tpc_min(left, BAG_BLOCK)] = count;
    tile_load_rows(0, 1, offsets, BAG_OFFSETS, at,
                   tile_wide_rows(1, tpc_min(left, BAG_BLOCK + 1)));
    left = tpc_min(left, BAG_BLOCK);
    for (long i = left, end = count; i >= 0; i--) {
        end = tpc_check_index(offsets[i], end + 1);
    }
    for (long i = 0, done; i < left; i += done) {
        done = reduce_small_bags(&b, at[0] + i, &offsets[i], left - i);
        if (!done) {
            reduce_bag(&b, at[0] + i, offsets[i], offsets[i + 1]);
            done = 1;
        }
    }
}

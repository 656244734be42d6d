/* SPDX-License-Identifier: MIT */
/* Sums rows that are chosen by index, each times its weight. */
#include "tpc/index.h"

#include "abi.h"

/* Sums of more terms than this are carried in 64-bit lanes. */
#define MOST_NARROW_TERMS 64

/* What one term of each sum of a tile needs. */
struct tap {
    int64_t indices[RESAMPLE_TILE];
    uint64_t row_weights[RESAMPLE_TILE], weights[RESAMPLE_TILE];
};

TPC_INLINE bool is_weighted(void)
{
    return tpc_launch()->tensor_count > RESAMPLE_WEIGHTS;
}

TPC_INLINE unsigned dtype(void)
{
    return tpc_launch()->tensors[RESAMPLE_INPUT].dtype;
}

TPC_INLINE long tap_count(void)
{
    return tpc_size(RESAMPLE_INDICES, 1);
}

static void load_tap(struct tap *tap, long first, long number,
                     struct tile_shape shape)
{
    const long at[QNPU_DIMS] = { first, number };
    struct tile_shape line = { 1, shape.rows, shape.wide };

    tile_load_rows(0, 1, tap->indices, RESAMPLE_INDICES, at,
                   tile_wide_rows(1, shape.rows));
    if (is_weighted()) {
        tile_load_rows(0, 1, tap->row_weights, RESAMPLE_WEIGHTS, at, line);
        tile_unary(SPREAD_ROWS, tap->weights, tap->row_weights, shape);
    }
}

static void gather_rows(const long at[QNPU_DIMS], struct tile_shape shape)
{
    const struct qnpu_tile_index where = { { at[0], 0, at[2] }, .dim = 1 };
    uint64_t sums[RESAMPLE_TILE], terms[RESAMPLE_TILE];
    struct tap tap;

    if (!tap_count()) {
        tile_ramp_rows(sums, 0, 0, shape);
    }
    for (long number = 0; number < tap_count(); number++) {
        load_tap(&tap, at[1], number, shape);
        tile_gather(number ? terms : sums, RESAMPLE_INPUT, &where, tap.indices,
                    QNPU_BOUNDS_SKIP, shape);
        if (number == 0) {
            if (is_weighted()) {
                tile_binary(MUL, sums, sums, tap.weights, shape);
            }
        } else if (is_weighted()) {
            tile_ternary(FMA, 0, sums, terms, tap.weights, sums, shape);
        } else if (qnpu_dtype_is_float(dtype())) {
            tile_binary(ADD, sums, sums, terms, shape);
        } else {
            tile_binary(IADD, sums, sums, terms, shape);
        }
    }
    tile_store_rows(0, 1, sums, RESAMPLE_OUTPUT, at, shape);
}

/* Several rows may add to the same one, so one instance does them all. */
static void scatter_rows(long at[QNPU_DIMS], struct tile_shape shape)
{
    const struct qnpu_tile_index where = {
        { at[0], 0, at[2] },
        .dim = 1,
        .op = qnpu_dtype_is_float(dtype()) ? QNPU_BINARY_ADD : QNPU_BINARY_IADD,
    };
    long most = shape.rows;
    uint64_t rows[RESAMPLE_TILE];
    struct tap tap;

    tile_ramp_rows(rows, 0, 0, shape);
    for (at[1] = 0; at[1] < tpc_size(RESAMPLE_OUTPUT, 1); at[1] += most) {
        shape.rows = tpc_min(most, tpc_size(RESAMPLE_OUTPUT, 1) - at[1]);
        tile_store_rows(0, 1, rows, RESAMPLE_OUTPUT, at, shape);
    }
    for (at[1] = 0; at[1] < tpc_size(RESAMPLE_INPUT, 1); at[1] += most) {
        shape.rows = tpc_min(most, tpc_size(RESAMPLE_INPUT, 1) - at[1]);
        tile_load_rows(0, 1, rows, RESAMPLE_INPUT, at, shape);
        for (long number = 0; number < tap_count(); number++) {
            load_tap(&tap, at[1], number, shape);
            if (is_weighted()) {
                tile_binary(MUL, tap.weights, tap.weights, rows, shape);
            }
            tile_update(is_weighted() ? tap.weights : rows, RESAMPLE_OUTPUT,
                        &where, tap.indices, QNPU_BOUNDS_SKIP, shape);
        }
    }
}

void tpc_main(long block, long part, long batch, long i3, long i4)
{
    long rows = tpc_arg(RESAMPLE_ARG_ROWS),
         columns = tpc_arg(RESAMPLE_ARG_COLUMNS);
    long at[QNPU_DIMS] = { part * columns, block * rows, batch };
    struct tile_shape shape = {
        rows,
        tpc_min(tpc_size(RESAMPLE_INPUT, 0) - at[0], columns),
        qnpu_dtype_size(dtype()) == sizeof(uint64_t),
    };

    if (tpc_arg(RESAMPLE_ARG_TRANSPOSED)) {
        scatter_rows(at, shape);
        return;
    }
    shape.rows = tpc_min(rows, tpc_size(RESAMPLE_OUTPUT, 1) - at[1]);
    shape.wide |= tap_count() > MOST_NARROW_TERMS;
    gather_rows(at, shape);
}

/* SPDX-License-Identifier: MIT */
/* Combines this rank's part of a collective with its peers', in their order. */
#include "tpc/tpc.h"

#include "abi.h"

static void combine_floats(void *a, const void *b, long op,
                           struct tile_shape shape)
{
    if (op == COMBINE_SUM) {
        tile_binary(ADD, a, a, b, shape);
    } else if (op == COMBINE_PRODUCT) {
        tile_binary(MUL, a, a, b, shape);
    } else if (op == COMBINE_MIN) {
        tile_binary(MIN, a, a, b, shape);
    } else {
        tile_binary(MAX, a, a, b, shape);
    }
}

static void combine_integers(void *a, const void *b, long op, bool is_signed,
                             struct tile_shape shape)
{
    if (op == COMBINE_SUM) {
        tile_binary(IADD, a, a, b, shape);
    } else if (op == COMBINE_PRODUCT) {
        tile_binary(IMUL, a, a, b, shape);
    } else if (op == COMBINE_MIN && is_signed) {
        tile_binary(IMIN, a, a, b, shape);
    } else if (op == COMBINE_MIN) {
        tile_binary(UMIN, a, a, b, shape);
    } else if (is_signed) {
        tile_binary(IMAX, a, a, b, shape);
    } else {
        tile_binary(UMAX, a, a, b, shape);
    }
}

static void load_part(void *tile, long start, long part,
                      struct tile_shape shape)
{
    long own = tpc_arg(COMBINE_ARG_POSITION);
    const long at[QNPU_DIMS] = { start, part == own ? 0 : part - (part > own) };

    tile_load_rows(0, 0, tile, part == own ? COMBINE_OWN : COMBINE_OTHERS, at,
                   shape);
}

void tpc_main(long chunk, long i1, long i2, long i3, long i4)
{
    const struct qnpu_dtype_info *type =
        qnpu_dtype_info(tpc_launch()->tensors[COMBINE_OUTPUT].dtype);
    bool wide = type->size == 8;
    long most = COMBINE_BYTES / (wide ? 8 : 4), op = tpc_arg(COMBINE_ARG_OP);
    const long at[QNPU_DIMS] = { chunk * most };
    struct tile_shape shape = {
        1, tpc_min(tpc_size(COMBINE_OUTPUT, 0) - at[0], most), wide
    };
    int64_t result[COMBINE_BYTES / 8], next[COMBINE_BYTES / 8];

    load_part(result, at[0], 0, shape);
    for (long part = 1; part <= tpc_size(COMBINE_OTHERS, 1); part++) {
        load_part(next, at[0], part, shape);
        if (type->kind == QNPU_KIND_FLOAT) {
            combine_floats(result, next, op, shape);
        } else {
            combine_integers(result, next, op, type->kind == QNPU_KIND_SIGNED,
                             shape);
        }
    }
    if (tpc_arg(COMBINE_ARG_DIVISOR) > 1) {
        next[0] = tpc_arg(COMBINE_ARG_DIVISOR);
        tile_unary(TO_FLOAT, next, next, ((struct tile_shape){ 1, 1, wide }));
        tile_binary_s(DIV, result, result, next[0], shape);
    }
    tile_store_rows(0, 0, result, COMBINE_OUTPUT, at, shape);
}

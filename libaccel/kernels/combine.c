/* SPDX-License-Identifier: MIT */
/* Combines this rank's part of a collective with its peers', in their order. */
#include "tpc/tpc.h"

#include "abi.h"

union lanes {
    float f[COMBINE_CHUNK];
    int32_t i[COMBINE_CHUNK];
    int64_t wide[COMBINE_CHUNK / 2];
};

static void combine_floats(float *a, const float *b, long op, long n)
{
    if (op == COMBINE_SUM) {
        tile_add(a, a, b, n);
    } else if (op == COMBINE_PRODUCT) {
        tile_mul(a, a, b, n);
    } else if (op == COMBINE_MIN) {
        tile_min(a, a, b, n);
    } else {
        tile_max(a, a, b, n);
    }
}

static void combine_integers(int32_t *a, const int32_t *b, long op, long n)
{
    if (op == COMBINE_SUM) {
        tile_iadd(a, a, b, n);
    } else if (op == COMBINE_PRODUCT) {
        tile_imul(a, a, b, n);
    } else if (op == COMBINE_MIN) {
        tile_imin(a, a, b, n);
    } else {
        tile_imax(a, a, b, n);
    }
}

/* A lane has 32 bits, so 64-bit values use the scalar unit. */
static void combine_wide(int64_t *a, const int64_t *b, long op, long n)
{
    for (long i = 0; i < n; i++) {
        if (op == COMBINE_SUM) {
            a[i] = (int64_t)((uint64_t)a[i] + (uint64_t)b[i]);
        } else if (op == COMBINE_PRODUCT) {
            a[i] = (int64_t)((uint64_t)a[i] * (uint64_t)b[i]);
        } else if (op == COMBINE_MIN ? b[i] < a[i] : b[i] > a[i]) {
            a[i] = b[i];
        }
    }
}

static void load_part(union lanes *tile, long start, long part, long lanes)
{
    long own = tpc_arg(COMBINE_ARG_POSITION);
    const long at[QNPU_DIMS] = { start, part == own ? 0 : part - (part > own) };

    tile_load(tile, part == own ? COMBINE_OWN : COMBINE_OTHERS, at, lanes);
}

void tpc_main(long chunk, long i1, long i2, long i3, long i4)
{
    const long at[QNPU_DIMS] = { chunk * COMBINE_CHUNK };
    long lanes = tpc_min(tpc_size(COMBINE_OUTPUT, 0) - at[0], COMBINE_CHUNK);
    long op = tpc_arg(COMBINE_ARG_OP), kind = tpc_arg(COMBINE_ARG_LANES);
    union lanes result, next;

    load_part(&result, at[0], 0, lanes);
    for (long part = 1; part <= tpc_size(COMBINE_OTHERS, 1); part++) {
        load_part(&next, at[0], part, lanes);
        if (kind == COMBINE_FLOATS) {
            combine_floats(result.f, next.f, op, lanes);
        } else if (kind == COMBINE_INTEGERS) {
            combine_integers(result.i, next.i, op, lanes);
        } else {
            combine_wide(result.wide, next.wide, op, lanes / 2);
        }
    }
    if (tpc_arg(COMBINE_ARG_DIVISOR) > 1) {
        tile_div_s(result.f, result.f, (float)tpc_arg(COMBINE_ARG_DIVISOR),
                   lanes);
    }
    tile_store(&result, COMBINE_OUTPUT, at, lanes);
}

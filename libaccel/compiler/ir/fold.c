/* SPDX-License-Identifier: MIT */
/* The named ways in which reductions, scans and windows combine elements. */
#include "compiler/ir/fold.h"

#include <math.h>

const char *const fold_names[] = { "sum", "product", "min",  "max", "and",
                                   "or",  "xor",     "mean", NULL };

const char *fold_op_name(enum fold fold)
{
    return fold == FOLD_SUM       ? "add"
           : fold == FOLD_PRODUCT ? "mul"
                                  : fold_names[fold];
}

enum fold fold_for_type(enum fold fold, enum accel_dtype dtype)
{
    if (dtype == ACCEL_BOOL && (fold == FOLD_SUM || fold == FOLD_OR)) {
        return FOLD_MAX;
    }
    if (dtype == ACCEL_BOOL && (fold == FOLD_PRODUCT || fold == FOLD_AND)) {
        return FOLD_MIN;
    }
    return fold;
}

static double float_identity(enum fold fold)
{
    return fold == FOLD_MIN   ? INFINITY
           : fold == FOLD_MAX ? -INFINITY
                              : (double)(fold == FOLD_PRODUCT);
}

static int64_t integer_identity(enum fold fold, enum accel_dtype dtype)
{
    bool is_signed = dtype_kind(dtype) == QNPU_KIND_SIGNED;
    int64_t largest = INT64_MAX >> (64 - 8 * accel_dtype_size(dtype));

    switch (fold) {
    case FOLD_MIN:
        return is_signed ? largest : -1;
    case FOLD_MAX:
        return is_signed ? -largest - 1 : 0;
    case FOLD_AND:
        return -1;
    default:
        return fold == FOLD_PRODUCT;
    }
}

uint64_t fold_identity_lane(enum fold fold, enum accel_dtype dtype, bool wide)
{
    if (!dtype_is_float(dtype)) {
        return integer_identity(fold, dtype);
    }
    return wide ? double_bits(float_identity(fold))
                : float_bits((float)float_identity(fold));
}

struct accel_value *fold_identity(struct accel_graph *graph, enum fold fold,
                                  enum accel_dtype dtype)
{
    return dtype_is_float(dtype)
               ? accel_graph_scalar(graph, dtype, float_identity(fold))
               : graph_integer(graph, dtype, integer_identity(fold, dtype));
}

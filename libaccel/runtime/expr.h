/* SPDX-License-Identifier: MIT */
/*
 * Sizes that are known only at launch. They form a table in which each entry
 * refers only to earlier ones, so that one pass evaluates them all.
 */
#ifndef LIBACCEL_RUNTIME_EXPR_H
#define LIBACCEL_RUNTIME_EXPR_H

#include "accel/graph.h"

/* Plain numbers are strictly between -DIM_LIMIT and DIM_LIMIT. */
#define DIM_LIMIT (INT64_C(1) << 62)

enum expr_kind {
    EXPR_SYMBOL,  /* symbol number factor */
    EXPR_SUM,     /* factor * a + b */
    EXPR_PRODUCT, /* a * b */
    EXPR_DIV,     /* a / b, rounded down; b is positive */
    EXPR_MIN,
    EXPR_MAX,
    EXPR_ROUND, /* the current loop iteration; 0 on the host */
    /* Only the compiler has these. Number b tells equal ones apart. */
    EXPR_INDEX, /* counts up to a, while one packet repeats; 0 on the host */
    EXPR_DATA,  /* from 0 to a, and loaded from memory; a on the host */
};

struct expr {
    int64_t kind;
    int64_t factor;
    accel_dim a, b;
};

/* NULL for the kinds that are written with operators. */
const char *expr_function_name(int64_t kind);

static inline bool dim_is_number(accel_dim dim)
{
    return dim > -DIM_LIMIT && dim < DIM_LIMIT;
}

static inline accel_dim dim_from_index(size_t index)
{
    return ACCEL_DIM_INVALID + 1 + (int64_t)index;
}

static inline size_t dim_index(accel_dim dim)
{
    return (uint64_t)dim - (uint64_t)ACCEL_DIM_INVALID - 1;
}

static inline int64_t dim_value(accel_dim dim, const int64_t *values)
{
    return dim_is_number(dim) ? dim : values[dim_index(dim)];
}

/* If @values is NULL, a symbolic size gives -1. */
static inline int64_t dim_value_if_known(accel_dim dim, const int64_t *values)
{
    return values || dim_is_number(dim) ? dim_value(dim, values) : -1;
}

static inline int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

/* One entry, from the @values of those before it. */
enum accel_status expr_evaluate(const struct expr *expr, const int64_t *symbols,
                                const int64_t *values, int64_t *result);
enum accel_status symbol_check(const char *name, int64_t value, int64_t min,
                               int64_t max);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Bounds a size that depends on data by sizes that do not. This is interval
 * arithmetic on symbolic ends. It removes one atom at a time, the latest first,
 * so that terms can cancel: if n is at most m, then m - n is at least 0.
 */
#include "compiler/ir/dim.h"

#include "util/error.h"

struct interval {
    accel_dim low, high;
};

static accel_dim latest_data(const struct dim_table *table, accel_dim dim)
{
    return dim_is_by_data(table, dim) ? dim_entry(table, dim)->latest_data : 0;
}

/* The ends of a function that is monotonic in each argument. */
static struct interval corners(struct dim_table *table,
                               accel_dim (*f)(struct dim_table *, accel_dim,
                                              accel_dim),
                               struct interval a, struct interval b)
{
    accel_dim w = f(table, a.low, b.low), x = f(table, a.low, b.high);
    accel_dim y = f(table, a.high, b.low), z = f(table, a.high, b.high);

    return (struct interval){
        dim_min(table, dim_min(table, w, x), dim_min(table, y, z)),
        dim_max(table, dim_max(table, w, x), dim_max(table, y, z)),
    };
}

static struct interval without(struct dim_table *table, accel_dim dim,
                               accel_dim atom)
{
    if (latest_data(table, dim) != atom) {
        return (struct interval){ dim, dim };
    }

    const struct expr expr = *dim_expr(table, dim);

    if (dim == atom) {
        return (struct interval){ 0, expr.a };
    }

    struct interval a = without(table, expr.a, atom);
    struct interval b = without(table, expr.b, atom);

    switch (expr.kind) {
    case EXPR_SUM:
        if (expr.factor < 0) {
            a = (struct interval){ a.high, a.low };
        }
        return (struct interval){
            dim_add(table, dim_mul(table, a.low, expr.factor), b.low),
            dim_add(table, dim_mul(table, a.high, expr.factor), b.high),
        };
    case EXPR_PRODUCT:
        return corners(table, dim_mul, a, b);
    case EXPR_DIV:
        b = (struct interval){ dim_max(table, b.low, 1),
                               dim_max(table, b.high, 1) };
        return corners(table, dim_div, a, b);
    case EXPR_MIN:
        return (struct interval){ dim_min(table, a.low, b.low),
                                  dim_min(table, a.high, b.high) };
    case EXPR_MAX:
        return (struct interval){ dim_max(table, a.low, b.low),
                                  dim_max(table, a.high, b.high) };
    default:
        /* An index, which is below its count. */
        return (struct interval){ 0, a.high };
    }
}

accel_dim dim_lower_bound(struct dim_table *table, accel_dim dim)
{
    for (accel_dim atom; (atom = latest_data(table, dim));) {
        dim = without(table, dim, atom).low;
    }
    return dim;
}

accel_dim dim_upper_bound(struct dim_table *table, accel_dim dim)
{
    for (accel_dim atom; (atom = latest_data(table, dim));) {
        dim = without(table, dim, atom).high;
    }
    return dim;
}

bool dim_is_never_negative(struct dim_table *table, accel_dim dim)
{
    return dim_range(table, dim).min >= 0 ||
           dim_range(table, dim_lower_bound(table, dim)).min >= 0;
}

enum accel_status dim_visit_data(const struct dim_table *table, accel_dim dim,
                                 dim_visitor *visit, void *opaque)
{
    if (!dim_is_by_data(table, dim)) {
        return ACCEL_OK;
    }

    const struct expr expr = *dim_expr(table, dim);

    if (expr.kind == EXPR_DATA) {
        return visit(opaque, dim);
    }
    TRY(dim_visit_data(table, expr.a, visit, opaque));
    return dim_visit_data(table, expr.b, visit, opaque);
}

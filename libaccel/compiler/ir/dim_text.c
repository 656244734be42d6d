/* SPDX-License-Identifier: MIT */
/* Sizes and shapes as text. */
#include "compiler/ir/dim.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool is_full(const struct dim_text *out)
{
    return strlen(out->text) == sizeof(out->text) - 1;
}

__attribute__((format(printf, 2, 3))) static void
append(struct dim_text *out, const char *format, ...)
{
    size_t used = strlen(out->text);
    va_list args;

    va_start(args, format);
    vsnprintf(out->text + used, sizeof(out->text) - used, format, args);
    va_end(args);
}

static void append_dim(struct dim_text *out, const struct dim_table *table,
                       accel_dim dim)
{
    /* This also bounds the recursion. */
    if (is_full(out)) {
        return;
    }
    if (dim_is_number(dim)) {
        append(out, "%" PRId64, dim);
        return;
    }
    if (!dim_is_valid(table, dim)) {
        append(out, "?");
        return;
    }

    const struct expr *expr = dim_expr(table, dim);

    switch (expr->kind) {
    case EXPR_SYMBOL:
        append(out, "%s", table->symbols.items[expr->factor].name);
        break;
    case EXPR_ROUND:
        append(out, "round()");
        break;
    case EXPR_SUM:
        if (expr->factor != 1) {
            append(out, "%" PRId64 "*", expr->factor);
        }
        append_dim(out, table, expr->a);
        if (expr->b != 0) {
            append(out, "%s", dim_is_number(expr->b) && expr->b < 0 ? "" : "+");
            append_dim(out, table, expr->b);
        }
        break;
    case EXPR_PRODUCT:
        append_dim(out, table, expr->a);
        append(out, "*");
        append_dim(out, table, expr->b);
        break;
    default:
        append(out, "%s(", expr_function_name(expr->kind));
        append_dim(out, table, expr->a);
        append(out, ", ");
        append_dim(out, table, expr->b);
        append(out, ")");
        break;
    }
}

struct dim_text dim_text(const struct dim_table *table, accel_dim dim)
{
    struct dim_text out = { "" };

    append_dim(&out, table, dim);
    return out;
}

struct dim_text shape_text(const struct dim_table *table, unsigned rank,
                           const accel_dim *shape)
{
    struct dim_text out = { "[" };

    for (unsigned i = 0; i < rank; i++) {
        if (i > 0) {
            append(&out, ", ");
        }
        append_dim(&out, table, shape[i]);
    }
    append(&out, "]");
    return out;
}

/* SPDX-License-Identifier: MIT */
/* Evaluates a table of sizes. */
#include "runtime/expr.h"

#include <inttypes.h>

#include "util/error.h"

const char *expr_function_name(int64_t kind)
{
    static const char *const names[] = {
        [EXPR_DIV] = "div",     [EXPR_MIN] = "min",     [EXPR_MAX] = "max",
        [EXPR_ROUND] = "round", [EXPR_INDEX] = "index", [EXPR_DATA] = "data",
    };

    return names[kind];
}

static bool compute(const struct expr *expr, const int64_t *symbols,
                    const int64_t *values, int64_t *result)
{
    int64_t a = dim_value(expr->a, values);
    int64_t b = dim_value(expr->b, values);

    switch (expr->kind) {
    case EXPR_SYMBOL:
        *result = symbols[expr->factor];
        return true;
    case EXPR_SUM:
        return !__builtin_mul_overflow(expr->factor, a, result) &&
               !__builtin_add_overflow(*result, b, result);
    case EXPR_PRODUCT:
        return !__builtin_mul_overflow(a, b, result);
    case EXPR_DIV:
        *result = b > 0 ? floor_div(a, b) : 0;
        return b > 0;
    case EXPR_MIN:
        *result = a < b ? a : b;
        return true;
    case EXPR_MAX:
        *result = a > b ? a : b;
        return true;
    case EXPR_ROUND:
    case EXPR_INDEX:
        *result = 0;
        return true;
    case EXPR_DATA:
        *result = a;
        return true;
    default:
        return false;
    }
}

enum accel_status expr_evaluate(const struct expr *expr, const int64_t *symbols,
                                const int64_t *values, int64_t *result)
{
    if (!compute(expr, symbols, values, result) || !dim_is_number(*result)) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "with these symbols a size passes 2^62");
    }
    return ACCEL_OK;
}

enum accel_status symbol_check(const char *name, int64_t value, int64_t min,
                               int64_t max)
{
    if (value < min || value > max) {
        return error_set(ACCEL_ERROR_INVALID,
                         "symbol \"%s\" is %" PRId64
                         ", outside its range of %" PRId64 " to %" PRId64,
                         name, value, min, max);
    }
    return ACCEL_OK;
}

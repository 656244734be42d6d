/* SPDX-License-Identifier: MIT */
/*
 * Solves for a recipe's symbols. A size determines a symbol if it is made of
 * sums and products in which every other operand is already known.
 */
#include "runtime/recipe_symbols.h"

#include "runtime/tensor.h"

#define UNKNOWN ACCEL_INFER

struct solver {
    const struct recipe_image *image;
    int64_t *symbols, *values;
};

/* Moves from an expression to its unknown operand, and that operand's value. */
static bool invert(const struct expr *expr, const int64_t *values,
                   accel_dim *dim, int64_t *value)
{
    int64_t a = dim_value(expr->a, values), b = dim_value(expr->b, values);
    int64_t known = a == UNKNOWN ? b : a, divisor = known, term = 0;

    *dim = a == UNKNOWN ? expr->a : expr->b;
    if (known == UNKNOWN ||
        (expr->kind != EXPR_SUM && expr->kind != EXPR_PRODUCT)) {
        return false;
    }
    if (expr->kind == EXPR_SUM) {
        divisor = a == UNKNOWN ? expr->factor : 1;
        if (__builtin_mul_overflow(known, a == UNKNOWN ? 1 : expr->factor,
                                   &term)) {
            return false;
        }
    }
    if (divisor == 0 || __builtin_sub_overflow(*value, term, value) ||
        !dim_is_number(*value)) {
        return false;
    }
    *value /= divisor;
    return true;
}

/* Returns whether it found a symbol's value. */
static bool solve(const struct solver *s, accel_dim dim, int64_t value)
{
    while (dim_value(dim, s->values) == UNKNOWN) {
        const struct expr *expr = &s->image->exprs.items[dim_index(dim)];

        if (expr->kind == EXPR_SYMBOL) {
            if (s->symbols[expr->factor] != UNKNOWN) {
                return false;
            }
            s->symbols[expr->factor] = s->values[dim_index(dim)] = value;
            return true;
        }
        if (!invert(expr, s->values, &dim, &value)) {
            return false;
        }
    }
    return false;
}

static void evaluate_known(const struct solver *s)
{
    for (size_t i = 0; i < s->image->exprs.count; i++) {
        const struct expr *expr = &s->image->exprs.items[i];

        if (expr->kind == EXPR_SYMBOL) {
            s->values[i] = s->symbols[expr->factor];
        } else if (dim_value(expr->a, s->values) == UNKNOWN ||
                   dim_value(expr->b, s->values) == UNKNOWN ||
                   expr_evaluate(expr, s->symbols, s->values, &s->values[i]) !=
                       ACCEL_OK) {
            s->values[i] = UNKNOWN;
        }
    }
}

static bool solve_all(const struct solver *s,
                      struct accel_tensor *const *tensors)
{
    size_t count = recipe_bound_tensors(s->image);
    bool progress = false;

    for (size_t i = 0; i < count; i++) {
        const struct recipe_tensor *wanted = &s->image->tensors.items[i];

        for (unsigned axis = 0; tensors[i] && axis < wanted->rank; axis++) {
            progress |=
                solve(s, wanted->shape[axis], tensors[i]->layout.shape[axis]);
        }
    }
    return progress;
}

enum accel_status recipe_infer_symbols(const struct recipe_image *image,
                                       struct accel_tensor *const *tensors,
                                       int64_t *symbols, int64_t *scratch)
{
    const struct solver solver = { image, symbols, scratch };

    for (size_t i = 0; i < image->symbols.count; i++) {
        const struct recipe_symbol *symbol = &image->symbols.items[i];

        if (symbols[i] == UNKNOWN && symbol->min == symbol->max) {
            symbols[i] = symbol->min;
        }
    }
    for (size_t i = 0; i < image->symbols.count; i++) {
        while (symbols[i] == UNKNOWN) {
            evaluate_known(&solver);
            if (!solve_all(&solver, tensors)) {
                return error_set(ACCEL_ERROR_INVALID,
                                 "run: the shapes of the tensors do not "
                                 "determine symbol \"%s\"; give its value",
                                 image->strings.items +
                                     image->symbols.items[i].name);
            }
        }
    }
    return ACCEL_OK;
}

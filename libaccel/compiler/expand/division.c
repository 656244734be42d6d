/* SPDX-License-Identifier: MIT */
/* Division that rounds down, as Python's does, and common divisors. */
#include "compiler/expand/formula.h"

/* Whether the remainder r of a division by b shows that it was rounded up. */
#define ROUNDED_UP "(r != 0 & (r < 0) != (b < 0))"

static struct accel_value *divide_down(struct call *call,
                                       struct accel_value *const *x)
{
    if (!dtype_is_float(x[0]->dtype)) {
        return formula(call->graph,
                       "a, b: q = a / b; r = a - q * b;" ROUNDED_UP
                       "? q - 1 : q",
                       x[0], x[1]);
    }
    /* a / b may round up to an integer, but a - r is a multiple of b. */
    return formula(call->graph,
                   "a, b: r = a % b; q = round((a - r) / b);"
                   "q = " ROUNDED_UP "? q - 1 : q;"
                   "b == 0 ? a / b : q == 0 ? a / b * 0 : q",
                   x[0], x[1]);
}

static struct accel_value *magnitude(struct accel_graph *graph,
                                     struct accel_value *x)
{
    enum accel_dtype dtype =
        dtype_with(QNPU_KIND_UNSIGNED, accel_dtype_size(x->dtype));

    return graph_convert(graph, formula(graph, "x: abs(x)", x), dtype);
}

/*
 * Euclid's algorithm. The worst case, two Fibonacci numbers, takes fewer than
 * 1.5 steps for each bit. As a % 0 is a, further steps change nothing.
 */
static struct accel_value *gcd(struct call *call, struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *a = magnitude(graph, x[0]), *b = magnitude(graph, x[1]);

    for (size_t bit = 0; bit < 8 * accel_dtype_size(x[0]->dtype) * 3 / 4 + 1;
         bit++) {
        a = formula(graph, "a, b: a % b", a, b);
        b = formula(graph, "a, b: b % a", a, b);
    }
    return formula(graph, "a, b, x: like(a | b, x)", a, b, x[0]);
}

const struct op division_ops[] = {
    { "floor_div", EXPANSION(2, KINDS_NUMBER, "a, b", divide_down),
      .summary = "a / b rounded down, as Python's a // b." },
    { "floor_mod",
      FORMULA(2, KINDS_NUMBER, "a, b", ": r = a % b;" ROUNDED_UP "? r + b : r"),
      .summary = "The remainder with the sign of b, as Python's a % b." },
    { "gcd", EXPANSION(2, KINDS_INTEGER, "a, b", gcd),
      .summary = "The greatest common divisor." },
    { "lcm",
      FORMULA(2, KINDS_INTEGER, "a, b",
              ": d = gcd(a, b); d == 0 ? 0 : abs(a / d * b)"),
      .summary = "The least common multiple." },
    { 0 },
};

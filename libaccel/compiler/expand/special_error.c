/* SPDX-License-Identifier: MIT */
/* The relatives of the error function, and their inverses. */
#include "compiler/expand/formula.h"

#define SQRT_HALF "0.7071067811865476"
#define HALF_SQRT_PI "0.886226925452758"

/* From 9 on, this many terms of the asymptotic series are enough for f64. */
#define ERFCX_TERMS 15

static struct accel_value *erfcx(struct call *call,
                                 struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    double terms[ERFCX_TERMS] = { 1 };

    for (int n = 1; n < ERFCX_TERMS; n++) {
        terms[n] = terms[n - 1] * (0.5 - n);
    }

    struct accel_value *series = graph_polynomial(
        graph, formula(graph, "x: 1 / (x * x)", x[0]), terms, ERFCX_TERMS);

    /* exp() would magnify the rounding of x * x, but h * h is exact. */
    return formula(graph,
                   "x, series: h = round(x * 64) * (1 / 64);"
                   "x < -27 ? inf :"
                   "x < 9 ? exp(h * h) * erfc(x) * exp((x - h) * (x + h))"
                   "      : series * (0.5 / " HALF_SQRT_PI ") / x",
                   x[0], series);
}

/*
 * The y at which erf(y) is @p and erfc(y) is @q. Both are given because only
 * the smaller is exact.
 *
 * Winitzki's approximation is within 0.2%, and Newton's method refines it. In
 * the tail that solves for log(erfc(y)), which is nearly linear.
 */
static struct accel_value *invert_erf(struct accel_graph *graph,
                                      struct accel_value *p,
                                      struct accel_value *q)
{
    struct accel_value *y = formula(
        graph,
        "p, q: w = -log(q * (1 + p)); t = 2 / (pi * 0.147) - 0.5 * w;"
        "v = w * (1 / 0.147);"
        "p < 0.01 ? p * " HALF_SQRT_PI ": sqrt(v / (sqrt(t * t + v) + t))",
        p, q);
    unsigned steps = y && dtype_is_wide(y->dtype) ? 3 : 2;

    while (steps--) {
        y = formula(graph,
                    "y, p, q: e = erfcx(y); s = y * y; y + " HALF_SQRT_PI
                    "* (p < 0.5 ? (p - erf(y)) * exp(s)"
                    "           : (log(e) - s - log(q)) * e)",
                    y, p, q);
    }
    return formula(graph, "y, q: q == 0 ? inf : y", y, q);
}

static struct accel_value *erfinv(struct call *call,
                                  struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *p = formula(graph, "x: abs(x)", x[0]);

    return formula(graph, "y, x: copy_sign(y, x)",
                   invert_erf(graph, p, formula(graph, "p: 1 - p", p)), x[0]);
}

static struct accel_value *ndtri(struct call *call,
                                 struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *p = formula(graph, "x: abs(2 * x - 1)", x[0]);
    struct accel_value *q = formula(graph, "x: 2 * min(x, 1 - x)", x[0]);

    return formula(graph, "y, x: (x < 0.5 ? -y : y) / " SQRT_HALF,
                   invert_erf(graph, p, q), x[0]);
}

const struct op special_error_ops[] = {
    { "erfcx", EXPANSION(1, KINDS_FLOAT, "x", erfcx),
      .summary = "exp(x * x) * erfc(x)." },
    { "erfinv", EXPANSION(1, KINDS_FLOAT, "x", erfinv),
      .summary = "The inverse of erf." },
    { "log_ndtr",
      FORMULA(1, KINDS_FLOAT, "x",
              ": t = x * " SQRT_HALF ";"
              "x < -1 ? log(0.5 * erfcx(-t)) - 0.5 * x * x"
              "       : log1p(-0.5 * erfc(t))"),
      .summary = "The logarithm of the normal distribution function." },
    { "ndtri", EXPANSION(1, KINDS_FLOAT, "x", ndtri),
      .summary = "The inverse of the normal distribution function." },
    { 0 },
};

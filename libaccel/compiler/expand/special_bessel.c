/* SPDX-License-Identifier: MIT */
/*
 * Bessel functions of orders 0 and 1, and Airy's, computed in f64 for every
 * type. Small arguments use the power series. Large ones use an asymptotic
 * series, or the trapezoidal rule on an integral against exp(-u^2), whose error
 * falls exponentially with the step.
 */
#include <math.h>

#include "compiler/expand/formula.h"

#define MAX_TERMS 40
/* Enough terms of a power series for an argument of up to 4. */
#define SHORT_TERMS 18

#define STEP 0.3
#define NODES 23

static unsigned order_of(const struct call *call)
{
    return call->args[0].integer;
}

/*
 * I of the order, or J if @sign is -1. With @harmonic, each term k is weighted
 * by the mean of the harmonic numbers k and k + order.
 */
static struct accel_value *power_series(struct call *call,
                                        struct accel_value *x, int sign,
                                        bool harmonic, unsigned count)
{
    struct accel_graph *graph = call->graph;
    unsigned order = order_of(call);
    double terms[MAX_TERMS], term = 1, weight = 0.5 * order;

    for (unsigned k = 1; k <= count; k++) {
        terms[k - 1] = harmonic ? term * weight : term;
        term *= sign / (4.0 * k * (k + order));
        weight += 0.5 / k + 0.5 / (k + order);
    }

    struct accel_value *sum =
        graph_polynomial(graph, formula(graph, "x: x * x", x), terms, count);

    return order ? formula(graph, "sum, x: 0.5 * x * sum", sum, x) : sum;
}

/* The logarithmic part of the series of K, or of Y if @sign is -1. */
static struct accel_value *log_series(struct call *call, struct accel_value *x,
                                      int sign)
{
    /* The number is Euler's constant minus log(2). */
    return formula(call->graph,
                   "x, plain, weighted:"
                   "(log(x) - 0.11593151565841245) * plain - weighted",
                   x, power_series(call, x, sign, false, SHORT_TERMS),
                   power_series(call, x, sign, true, SHORT_TERMS));
}

/* The weight of node @k in the integral of 2 exp(-u^2) f(u) from 0. */
static double node_weight(int k, double *square)
{
    *square = k * STEP * k * STEP;
    return (k ? 2 : 1) * STEP * exp(-*square);
}

static struct accel_value *bessel_i(struct call *call,
                                    struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    unsigned order = order_of(call);
    double terms[MAX_TERMS] = { 1 / sqrt(2 * M_PI) };
    struct accel_value *a = formula(graph, "x: abs(x)", x[0]);

    for (int k = 1; k < MAX_TERMS; k++) {
        terms[k] =
            terms[k - 1] * ((2 * k - 1) * (2 * k - 1) - 4.0 * order) / (8 * k);
    }

    struct accel_value *near = power_series(call, a, 1, false, MAX_TERMS);
    struct accel_value *far =
        formula(graph, "a, sum: sum / sqrt(a)", a,
                graph_polynomial(graph, formula(graph, "a: 1 / a", a), terms,
                                 MAX_TERMS));
    struct accel_value *y = formula(
        graph,
        call->args[1].integer ? "a, near, far: a < 20 ? near * exp(-a) : far"
                              : "a, near, far: root = exp(0.5 * a);"
                                "a < 20 ? near : far * root * root",
        a, near, far);

    return order ? formula(graph, "y, x: copy_sign(y, x)", y, x[0]) : y;
}

/* exp(x) K(x) is the integral of exp(-u^2) (1 + u^2 / x)^order / r, where r is
 * sqrt(u^2 + 2x) / 2. */
static struct accel_value *bessel_k(struct call *call,
                                    struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    unsigned order = order_of(call);
    struct accel_value *far = accel_graph_scalar(graph, ACCEL_F64, 0);
    struct accel_value *near = formula(graph,
                                       order ? "x, s: x == 0 ? inf : 1 / x + s"
                                             : "x, s: x == 0 ? inf : -s",
                                       x[0], log_series(call, x[0], 1));

    for (int k = NODES - 1; k >= 0; k--) {
        double square, weight = node_weight(k, &square);

        far = formula(
            graph,
            order ? "sum, x, w, s: sum + w * (1 + s / x) / sqrt(s + 2 * x)"
                  : "sum, x, w, s: sum + w / sqrt(s + 2 * x)",
            far, x[0], accel_graph_scalar(graph, ACCEL_F64, weight),
            accel_graph_scalar(graph, ACCEL_F64, square));
    }
    return formula(graph,
                   call->args[1].integer
                       ? "x, near, far: x < 2 ? near * exp(x) : far"
                       : "x, near, far: x < 2 ? near : far * exp(-x)",
                   x[0], near, far);
}

/*
 * J, or Y if @second, for x of 4 or more. They are the two parts of Hankel's
 * function, a wave of amplitude sqrt(2 / (pi x)) times p + iq. That is the
 * integral of 2 exp(-u^2) u^(2 order) (1 + i u^2 / 2x)^(order - 1/2), divided
 * by gamma(order + 1/2).
 */
static struct accel_value *hankel(struct call *call, struct accel_value *x,
                                  bool second)
{
    struct accel_graph *graph = call->graph;
    unsigned order = order_of(call);
    struct accel_value *p = accel_graph_scalar(graph, ACCEL_F64, 0), *q = p;

    for (int k = NODES - 1; k >= 0; k--) {
        double square, weight = node_weight(k, &square);
        struct accel_value *v =
            formula(graph, "x, s: s / x", x,
                    accel_graph_scalar(graph, ACCEL_F64, square / 2));
        struct accel_value *r = formula(graph, "v: sqrt(1 + v * v)", v);
        struct accel_value *real = formula(graph, "r: sqrt(0.5 + 0.5 * r)", r);
        struct accel_value *w = accel_graph_scalar(
            graph, ACCEL_F64, order ? 2 * square * weight : weight);

        w = order ? w : formula(graph, "w, r: w / r", w, r);
        p = formula(graph, "p, w, real: p + w * real", p, w, real);
        q = formula(graph, "q, w, real, v: q + w * v / real", q, w, real, v);
    }

    /* The phase is x - pi / 4 - order pi / 2. Expanding it keeps x exact. */
    static const char *const waves[2][2] = {
        { "p, q, plus, minus: p * plus + 0.5 * q * minus",
          "p, q, plus, minus: p * minus - 0.5 * q * plus" },
        { "p, q, plus, minus: p * minus + 0.5 * q * plus",
          "p, q, plus, minus: 0.5 * q * minus - p * plus" },
    };
    struct accel_value *wave = formula(graph, waves[order][second], p, q,
                                       formula(graph, "x: sin(x) + cos(x)", x),
                                       formula(graph, "x: sin(x) - cos(x)", x));

    return formula(graph, "x, wave: x == inf ? 0 : wave / (pi * sqrt(x))", x,
                   wave);
}

static struct accel_value *bessel_j(struct call *call,
                                    struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *far =
        hankel(call, formula(graph, "x: abs(x)", x[0]), false);

    if (order_of(call)) {
        far = formula(graph, "x, far: x < 0 ? -far : far", x[0], far);
    }
    return formula(graph, "x, near, far: abs(x) < 4 ? near : far", x[0],
                   power_series(call, x[0], -1, false, SHORT_TERMS), far);
}

static struct accel_value *bessel_y(struct call *call,
                                    struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *near = log_series(call, x[0], -1);

    if (order_of(call)) {
        near = formula(graph, "x, near: near - 1 / x", x[0], near);
    }
    return formula(
        graph, "x, near, far: x == 0 ? -inf : x < 4 ? near * (2 / pi) : far",
        x[0], near, hankel(call, x[0], true));
}

#define AIRY_STEP 0.06
#define AIRY_NODES 33

/* The series of the solution of y'' = x y that starts as x^@first, over that.
 */
static struct accel_value *airy_series(struct accel_graph *graph,
                                       struct accel_value *x, int first)
{
    double terms[SHORT_TERMS] = { pow(3, (first - 2) / 3.0) /
                                  tgamma((2 - first) / 3.0) };

    for (int k = 1; k < SHORT_TERMS; k++) {
        terms[k] = terms[k - 1] / ((3 * k + first) * (3 * k + first - 1));
    }
    return graph_polynomial(graph, formula(graph, "x: x * x * x", x), terms,
                            SHORT_TERMS);
}

/*
 * Away from zero it is a Bessel function of order 1/3 in z = 2/3 |x|^(3/2).
 * Substituting u^6 for u^2 makes that integral smooth.
 */
static struct accel_value *airy(struct call *call, struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *z =
        formula(graph, "x: a = abs(x); a * sqrt(a) / 1.5", x[0]);
    struct accel_value *sum = accel_graph_scalar(graph, ACCEL_F64, 0);

    for (int k = AIRY_NODES; k > 0; k--) {
        double u = k * AIRY_STEP, t = pow(u, 6);
        double weight =
            6 * AIRY_STEP * pow(u, 4) * exp(-t) / tgamma(5.0 / 6) / sqrt(M_PI);

        sum = formula(
            graph,
            "sum, x, z, w, t: v = t / z;"
            "size = w * exp(log1p(x < 0 ? v * v : v) / (x < 0 ? -12 : -6));"
            "sum + size * (x < 0 ? cos(z - pi / 4 - atan(v) / 6) : 0.5)",
            sum, x[0], z, accel_graph_scalar(graph, ACCEL_F64, weight),
            accel_graph_scalar(graph, ACCEL_F64, t / 2));
    }
    return formula(graph,
                   "x, z, sum, f, g: -3.5 < x & x < 2 ? f - x * g :"
                   "(x < 0 ? sum : sum * exp(-z)) / sqrt(sqrt(abs(x)))",
                   x[0], z, sum, airy_series(graph, x[0], 0),
                   airy_series(graph, x[0], 1));
}

#define ORDER                          \
    {                                  \
        "order", ATTR_NUMBER, .max = 1 \
    }
#define SCALED                         \
    {                                  \
        "scaled", ATTR_BOOL, PRESET(0) \
    }

const struct op special_bessel_ops[] = {
    { "airy", EXPANSION_IN_F64(1, "x", airy),
      .summary = "Airy's function Ai." },
    { "bessel_j", EXPANSION_IN_F64(1, "x", bessel_j), PARAMS(ORDER),
      .summary = "The Bessel function of the first kind, of order 0 or 1." },
    { "bessel_y", EXPANSION_IN_F64(1, "x", bessel_y), PARAMS(ORDER),
      .summary = "The Bessel function of the second kind, of order 0 or 1." },
    { "bessel_i", EXPANSION_IN_F64(1, "x", bessel_i), PARAMS(ORDER, SCALED),
      .summary = "The modified Bessel function of the first kind, of order 0 "
                 "or 1. If scaled, it is multiplied by exp(-abs(x))." },
    { "bessel_k", EXPANSION_IN_F64(1, "x", bessel_k), PARAMS(ORDER, SCALED),
      .summary = "The modified Bessel function of the second kind, of order 0 "
                 "or 1. If scaled, it is multiplied by exp(x)." },
    { 0 },
};

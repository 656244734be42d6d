/* SPDX-License-Identifier: MIT */
/*
 * The gamma function's logarithm and derivatives, Hurwitz's zeta function and
 * the incomplete gamma functions. Their sums cancel, so they are computed in
 * f64 for every type.
 */
#include <math.h>

#include "compiler/expand/formula.h"

#define HALF_LOG_2_PI "0.9189385332046728"
/* From this argument on, the asymptotic series below reach f64's precision. */
#define SHIFT 10
#define TERMS 10

/* The Bernoulli numbers B2, B4, ... */
static const double bernoulli[TERMS] = {
    1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,     5.0 / 66,
    -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798, -174611.0 / 330,
};

static struct accel_value *number(struct accel_graph *graph, double value)
{
    return accel_graph_scalar(graph, ACCEL_F64, value);
}

/* The sum of B(2k) / (2k (2k - 1)^@odd) / x^(2k - 2), for k from 1. */
static struct accel_value *bernoulli_series(struct accel_graph *graph,
                                            struct accel_value *x, bool odd)
{
    double terms[TERMS];

    for (int k = 1; k <= TERMS; k++) {
        terms[k - 1] = bernoulli[k - 1] / (2 * k * (odd ? 2 * k - 1 : 1));
    }
    return graph_polynomial(graph, formula(graph, "x: 1 / (x * x)", x), terms,
                            TERMS);
}

/* What Stirling's formula leaves out of lgamma(x). */
static struct accel_value *stirling_rest(struct accel_graph *graph,
                                         struct accel_value *x)
{
    return formula(graph, "s, x: s / x", bernoulli_series(graph, x, true), x);
}

/*
 * lgamma(2 + z) for |z| <= 1/2, by its Taylor series. The coefficient of z is 1
 * minus Euler's constant, and that of z^k is (-1)^k (zeta(k) - 1) / k.
 */
static struct accel_value *lgamma_near_two(struct accel_graph *graph,
                                           struct accel_value *z)
{
    static const double terms[] = {
        0.42278433509846713,     0.3224670334241132,
        -0.0673523010531981,     0.020580808427784546,
        -0.007385551028673986,   0.0028905103307415234,
        -0.001192753911703261,   0.0005096695247430425,
        -0.00022315475845357939, 9.945751278180853e-05,
        -4.492623673813314e-05,  2.050721277567069e-05,
        -9.439488275268397e-06,  4.374866789907488e-06,
        -2.039215753801366e-06,  9.55141213040742e-07,
        -4.492469198764566e-07,  2.1207184805554665e-07,
        -1.0043224823968099e-07, 4.7698101693639804e-08,
        -2.2711094608943164e-08, 1.0838659214896955e-08,
        -5.183475041970047e-09,  2.4836745438024785e-09,
        -1.1921401405860912e-09, 5.731367241678862e-10,
        -2.7595228851242334e-10, 1.330476437424449e-10,
    };

    return formula(
        graph, "z, sum: z * sum", z,
        graph_polynomial(graph, z, terms, sizeof(terms) / sizeof(*terms)));
}

static struct accel_value *log_gamma(struct call *call,
                                     struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *a = formula(graph, "x: abs(x)", x[0]);
    struct accel_value *n = formula(graph, "a: round(a)", a);
    struct accel_value *z = formula(graph, "a, n: a - n", a, n);
    struct accel_value *product = number(graph, 1);

    /* gamma(a) is gamma(2 + z) times this, if n is 2 or more. */
    for (int j = 2; j < SHIFT; j++) {
        product = formula(graph, "p, z, n, j: j < n ? p * (z + j) : p", product,
                          z, n, number(graph, j));
    }

    struct accel_value *near = formula(
        graph,
        "a, n, z, p, two: 1 < n ? two + log(p)"
        "                       : two - log1p(z) - (n == 0 ? log(a) : 0)",
        a, n, z, product, lgamma_near_two(graph, z));

    return formula(
        graph,
        "x, a, n, z, near, rest, shift: y = n <= shift ? near :"
        "(a - 0.5) * (log(a) - 1) + (" HALF_LOG_2_PI " - 0.5 + rest);"
        "sine = abs(z) < 1e-9 ? abs(z) : abs(sin(pi * z)) / pi;"
        "a == inf ? inf : x < 0 ? -log(sine) - log(a) - y : y",
        x[0], a, n, z, near, stirling_rest(graph, a), number(graph, SHIFT));
}

static struct accel_value *digamma(struct call *call,
                                   struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *a = formula(graph, "x: x < 0 ? 1 - x : x", x[0]);
    struct accel_value *w =
        formula(graph, "a, shift: a + shift", a, number(graph, SHIFT));
    struct accel_value *y = formula(graph, "w, s: log(w) - (0.5 + s / w) / w",
                                    w, bernoulli_series(graph, w, false));

    for (int j = SHIFT - 1; j > 0; j--) {
        y = formula(graph, "y, a, j: y - 1 / (a + j)", y, a, number(graph, j));
    }
    return formula(graph,
                   "x, y, a: y = y - 1 / a; z = x - round(x);"
                   "x < 0 ? (z == 0 ? nan : y - pi / tan(pi * z)) : y",
                   x[0], y, a);
}

/* For a positive @q, by the formula of Euler and Maclaurin. */
static struct accel_value *zeta_of_positive(struct accel_graph *graph,
                                            struct accel_value *s,
                                            struct accel_value *q)
{
    struct accel_value *w =
        formula(graph, "q, shift: q + shift", q, number(graph, SHIFT));
    struct accel_value *term = formula(graph, "s, w: pow(w, -s)", s, w);
    struct accel_value *sum = formula(
        graph, "s, w, t: pow(w, 1 - s) / (s - 1) + 0.5 * t", s, w, term);
    double factorial = 1;

    term = formula(graph, "t, s, w: t * s / w", term, s, w);
    for (int k = 1; k <= TERMS; k++) {
        factorial *= 2 * k * (2 * k - 1);
        sum = formula(graph, "sum, t, c: sum + t * c", sum, term,
                      number(graph, bernoulli[k - 1] / factorial));
        term = formula(graph, "t, s, w, n: t * (s + n - 1) / w * (s + n) / w",
                       term, s, w, number(graph, 2 * k));
    }
    sum = formula(graph, "sum, s: s == inf ? 0 : sum", sum, s);
    for (int j = SHIFT - 1; j >= 0; j--) {
        sum = formula(graph, "sum, s, q, j: sum + pow(q + j, -s)", sum, s, q,
                      number(graph, j));
    }
    return sum;
}

/* The terms whose base is negative are the difference of two further sums. */
static struct accel_value *zeta(struct call *call, struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *s = x[0], *q = x[1];
    struct accel_value *above = zeta_of_positive(
        graph, s, formula(graph, "q: q < 0 ? q - floor(q) : q", q));
    struct accel_value *below =
        zeta_of_positive(graph, s, formula(graph, "q: ceil(q) - q", q));
    struct accel_value *beyond =
        zeta_of_positive(graph, s, formula(graph, "q: 1 - q", q));

    return formula(graph,
                   "s, q, above, below, beyond: rest = below - beyond;"
                   "s == 1 ? inf : s < 1 ? nan : 0 < q ? above :"
                   "q == floor(q) ? inf : s != floor(s) ? nan :"
                   "s % 2 == 0 ? above + rest : above - rest",
                   s, q, above, below, beyond);
}

static struct accel_value *polygamma(struct call *call,
                                     struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    int64_t order = call->args[0].integer;
    double factor = tgamma((double)order + 1) * (order % 2 ? 1 : -1);

    return order == 0 ? digamma(call, x)
                      : formula(graph, "x, s, factor: factor * zeta(s, x)",
                                x[0], number(graph, (double)order + 1),
                                number(graph, factor));
}

/* exp(t) - 1 - t. */
static struct accel_value *exp_excess(struct accel_graph *graph,
                                      struct accel_value *t)
{
    return formula(graph,
                   "t: abs(t) < 0.01 ? t * t * poly(t, 1 / 5040, 1 / 720,"
                   "1 / 120, 1 / 24, 1 / 6, 1 / 2) : expm1(t) - t",
                   t);
}

/* x^a exp(-x) / gamma(a), without the large terms that cancel if a is large. */
static struct accel_value *gamma_density(struct accel_graph *graph,
                                         struct accel_value *a,
                                         struct accel_value *x)
{
    struct accel_value *t = formula(
        graph, "a, x: x < 0.5 * a ? log(x / a) : log1p((x - a) / a)", a, x);

    return formula(graph,
                   "a, x, excess, rest, shift:"
                   "a < shift ? exp(a * log(x) - x - lgamma(a))"
                   "          : sqrt(a / (2 * pi)) * exp(-a * excess - rest)",
                   a, x, exp_excess(graph, t), stirling_rest(graph, a),
                   number(graph, SHIFT));
}

#define GAUSS_NODES 32

/* Node @i of the Gauss-Legendre rule on [0, 1], by Newton's method. */
static double gauss_node(int i, double *weight)
{
    double x = cos(M_PI * (i + 0.75) / (GAUSS_NODES + 0.5)), slope = 0;

    for (int step = 0; step < 5; step++) {
        double p = 1, before = 0;

        for (int n = 1; n <= GAUSS_NODES; n++) {
            double next = ((2 * n - 1) * x * p - (n - 1) * before) / n;

            before = p;
            p = next;
        }
        slope = GAUSS_NODES * (x * p - before) / (x * x - 1);
        x -= p / slope;
    }
    *weight = 1 / ((1 - x * x) * slope * slope);
    return (1 - x) / 2;
}

/*
 * The integral from x away from a, to 0 or to infinity, divided by
 * gamma_density(). With the variable x exp(t), it is that of exp(-f(t)), where
 * f(t) = (x - a) t + x (exp(t) - 1 - t). It ends where f reaches 40. Unlike a
 * series or a continued fraction, this takes the same work for every a.
 * Unless @offset is NULL, the integrand is multiplied by @offset + t.
 */
static struct accel_value *gamma_tail(struct accel_graph *graph,
                                      struct accel_value *a,
                                      struct accel_value *x,
                                      struct accel_value *offset)
{
    struct accel_value *end =
        formula(graph,
                "a, x: t = min(40 / abs(x - a), sqrt(80 / x));"
                "x < a ? -t : log1p((40 + a * t) / x)",
                a, x);
    struct accel_value *sum = number(graph, 0);

    for (int step = 0; step < 3; step++) {
        end = formula(graph,
                      "t, a, x, excess: t - ((x - a) * t + x * excess - 40) /"
                      "(x - a + x * (excess + t))",
                      end, a, x, exp_excess(graph, end));
    }
    for (int i = 0; i < GAUSS_NODES; i++) {
        double weight, node = gauss_node(i, &weight);
        struct accel_value *t =
            formula(graph, "end, node: end * node", end, number(graph, node));
        struct accel_value *w = number(graph, weight);

        if (offset) {
            w = formula(graph, "w, offset, t: w * (offset + t)", w, offset, t);
        }
        sum = formula(graph,
                      "sum, w, t, a, x, excess:"
                      "sum + w * exp((a - x) * t - x * excess)",
                      sum, w, t, a, x, exp_excess(graph, t));
    }
    return formula(graph, "sum, end: sum * abs(end)", sum, end);
}

#define LOWER_TERMS 30

/* The lower integral over gamma_density(), for x below 4. */
static struct accel_value *lower_series(struct accel_graph *graph,
                                        struct accel_value *a,
                                        struct accel_value *x)
{
    struct accel_value *sum = number(graph, 1);

    for (int n = LOWER_TERMS; n > 0; n--) {
        sum = formula(graph, "sum, a, x, n: 1 + sum * x / (a + n)", sum, a, x,
                      number(graph, n));
    }
    return formula(graph, "sum, a: sum / a", sum, a);
}

/* igammac for a below 1/2 and x below 1, where it can be far below 1. */
static struct accel_value *upper_series(struct accel_graph *graph,
                                        struct accel_value *a,
                                        struct accel_value *x)
{
    struct accel_value *sum = number(graph, 0);

    for (int n = 18; n > 0; n--) {
        sum = formula(graph, "sum, a, x, n: (sum + 1 / (a + n)) * x / -n", sum,
                      a, x, number(graph, n));
    }
    return formula(graph,
                   "sum, a, x, two: e = a * log(x) - (two - log1p(a));"
                   "-expm1(e) - exp(e) * a * sum",
                   sum, a, x, lgamma_near_two(graph, a));
}

/* Computes the smaller of the two functions, and the other from it. */
static struct accel_value *incomplete_gamma(struct accel_graph *graph,
                                            struct accel_value *a,
                                            struct accel_value *x, bool upper)
{
    struct accel_value *is_upper =
        formula(graph, "a, x: 1 <= x & a <= x", a, x);
    struct accel_value *part =
        formula(graph,
                "a, x, is_upper, density, tail, series:"
                "a == inf | x == inf | x == 0 | a == 0 | density == 0 ? 0 :"
                "density * (is_upper | 4 <= x ? tail : series)",
                a, x, is_upper, gamma_density(graph, a, x),
                gamma_tail(graph, a, x, NULL), lower_series(graph, a, x));
    struct accel_value *result =
        upper
            ? formula(graph,
                      "a, x, is_upper, part, series: is_upper ? part :"
                      "a < 0.5 & 0 < x ? series : 1 - part",
                      a, x, is_upper, part, upper_series(graph, a, x))
            : formula(graph,
                      "a, is_upper, part: is_upper | a == 0 ? 1 - part : part",
                      a, is_upper, part);

    return formula(graph,
                   "a, x, y: a < 0 | x < 0 | a != a | x != x |"
                   "a == x & (a == 0 | a == inf) ? nan : y",
                   a, x, result);
}

static struct accel_value *igamma(struct call *call,
                                  struct accel_value *const *x)
{
    return incomplete_gamma(call->graph, x[0], x[1], false);
}

static struct accel_value *igammac(struct call *call,
                                   struct accel_value *const *x)
{
    return incomplete_gamma(call->graph, x[0], x[1], true);
}

/*
 * dx/da along a contour of igamma(a, x). It differentiates the tail's integrand
 * or the lower series, in the ranges in which incomplete_gamma() uses them.
 */
static struct accel_value *gamma_sample_slope(struct call *call,
                                              struct accel_value *const *v)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *a = v[0], *x = v[1];
    struct accel_value *sum = number(graph, 1), *slope = number(graph, 0);
    struct accel_value *gap =
        formula(graph, "a, x: log(x) - digamma(a + 1)", a, x);

    for (int i = LOWER_TERMS; i > 0; i--) {
        struct accel_value *r =
            formula(graph, "a, n: 1 / (a + n)", a, number(graph, i));

        slope = formula(graph, "slope, sum, x, r: (slope - sum * r) * x * r",
                        slope, sum, x, r);
        sum = formula(graph, "sum, x, r: 1 + sum * x * r", sum, x, r);
    }
    return formula(
        graph,
        "a, x, gap, sum, slope, tail: a <= 0 | x < 0 ? nan : x == 0 ? 0 :"
        "1 <= x & a <= x ? x * tail : 4 <= x ? -x * tail :"
        "-x / a * (sum * gap + slope)",
        a, x, gap, sum, slope,
        gamma_tail(graph, a, x, formula(graph, "gap, a: gap + 1 / a", gap, a)));
}

const struct op special_gamma_ops[] = {
    { "lgamma", EXPANSION_IN_F64(1, "x", log_gamma),
      .summary = "The logarithm of the magnitude of the gamma function." },
    { "digamma", EXPANSION_IN_F64(1, "x", digamma),
      .summary = "The derivative of lgamma." },
    { "polygamma", EXPANSION_IN_F64(1, "x", polygamma),
      PARAMS({ "order", ATTR_NUMBER, .max = INT32_MAX }),
      .summary = "The derivative of digamma of this order." },
    { "zeta", EXPANSION_IN_F64(2, "s, q", zeta),
      .summary = "Hurwitz's function: the sum of (q + k)^-s for k from 0." },
    { "igamma", EXPANSION_IN_F64(2, "a, x", igamma),
      .summary = "The regularised lower incomplete gamma function." },
    { "igammac", EXPANSION_IN_F64(2, "a, x", igammac),
      .summary = "1 - igamma(a, x)." },
    { "random_gamma_slope", EXPANSION_IN_F64(2, "a, x", gamma_sample_slope),
      .summary = "The derivative by a of the sample x of random_gamma, at a "
                 "fixed quantile." },
    { 0 },
};

/* SPDX-License-Identifier: MIT */
/* The classical orthogonal polynomials, by a loop over their recurrences. */
#include "compiler/expand/formula.h"
#include "compiler/ir/shapes.h"

enum {
    POLYNOMIAL_FAMILY,
    POLYNOMIAL_SHIFTED
};

/* The next polynomial, from p of degree k and q of degree k - 1. */
#define NEXT(text) "x, n, k, p, q: k < n ? " text " : p"
#define CHEBYSHEV NEXT("2 * x * p - q")

static const char *const names[] = {
    "chebyshev_t", "chebyshev_u", "chebyshev_v", "chebyshev_w", "hermite_h",
    "hermite_he",  "laguerre",    "legendre",    NULL,
};

/* In the order of the names. */
static const struct family {
    const char *first, *next;
} families[] = {
    { "x: x", CHEBYSHEV },
    { "x: 2 * x", CHEBYSHEV },
    { "x: 2 * x - 1", CHEBYSHEV },
    { "x: 2 * x + 1", CHEBYSHEV },
    { "x: 2 * x", NEXT("2 * (x * p - k * q)") },
    { "x: x", NEXT("x * p - k * q") },
    { "x: 1 - x", NEXT("((2 * k + 1 - x) * p - k * q) / (k + 1)") },
    { "x: x", NEXT("((2 * k + 1) * x * p - k * q) / (k + 1)") },
};

struct recurrence {
    const struct family *family;
    struct accel_value *x, *degree, *highest;
};

/* The loop's values are k, p and q. */
static enum accel_status is_unfinished(void *opaque, struct accel_graph *graph,
                                       struct accel_value *const *values,
                                       size_t count,
                                       struct accel_value **results,
                                       size_t result_count)
{
    const struct recurrence *r = opaque;

    results[0] = formula(graph, "k, n: k < n", values[0], r->highest);
    return ACCEL_OK;
}

static enum accel_status raise_degree(void *opaque, struct accel_graph *graph,
                                      struct accel_value *const *values,
                                      size_t count,
                                      struct accel_value **results,
                                      size_t result_count)
{
    const struct recurrence *r = opaque;

    results[0] = formula(graph, "k: k + 1", values[0]);
    results[1] = formula(graph, r->family->next, r->x, r->degree, values[0],
                         values[1], values[2]);
    results[2] = values[1];
    return ACCEL_OK;
}

static struct accel_value *polynomial(struct call *call,
                                      struct accel_value *const *x)
{
    struct accel_graph *graph = call->graph;
    const struct accel_value *draft = &call->draft;
    struct recurrence r = {
        .family = &families[call->args[POLYNOMIAL_FAMILY].integer],
        .x = call->args[POLYNOMIAL_SHIFTED].integer
                 ? formula(graph, "x: 2 * x - 1", x[0])
                 : x[0],
        .degree = formula(graph, "n: abs(n) < 0x1p53 ? trunc(n) : -1", x[1]),
    };
    struct accel_value *one = accel_graph_scalar(graph, ACCEL_F64, 1);
    struct accel_value *p = formula(graph, r.family->first, r.x), *results[3];

    r.highest = graph_largest(graph, r.degree);
    BUILD_TRY(
        graph,
        accel_graph_apply(
            graph, "while",
            OPERANDS(
                one, accel_graph_broadcast(graph, p, draft->rank, draft->shape),
                accel_graph_broadcast(graph, one, draft->rank, draft->shape)),
            ATTRS({ "cond", .region = { is_unfinished, &r } },
                  { "body", .region = { raise_degree, &r } }),
            results, 3));
    return formula(graph, "n, p: n < 0 ? 0 : n == 0 ? 1 : p", r.degree,
                   results[1]);
}

const struct op op_orthogonal_polynomial = {
    "orthogonal_polynomial",
    EXPANSION_IN_F64(2, "x, n", polynomial),
    PARAMS({ "family", ATTR_ENUM, names }, { "shifted", ATTR_BOOL, PRESET(0) }),
    .summary =
        "The polynomial of degree trunc(n) at x, or at 2 * x - 1 if "
        "shifted. It is 0 if the degree is negative. Its time grows with "
        "the largest degree.",
};

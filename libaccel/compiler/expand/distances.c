/* SPDX-License-Identifier: MIT */
/* The p-norm distances between rows, and their gradients. */
#include <math.h>

#include "compiler/expand/formula.h"
#include "compiler/expand/products.h"

#define POWER_PARAM PARAMS({ "p", ATTR_REAL, PRESET(2) })

/*
 * Checks that all operands are floats, that the last @count are matrices of the
 * same width, and that p is not negative.
 */
static enum accel_status check_rows(const struct call *call, unsigned count)
{
    const struct accel_value *draft = &call->draft;

    for (unsigned i = 0; i < call->operand_count; i++) {
        const struct accel_value *x = call->operands[i];

        TRY(node_check_float(draft, x));
        if (i + count >= call->operand_count &&
            (x->rank < 2 || x->rank > (count == 1 ? 2 : ACCEL_MAX_RANK - 1) ||
             node_inner_dim(x, 0) !=
                 node_inner_dim(call->operands[call->operand_count - 1], 0))) {
            return node_invalid(draft, "%s is no matrix of the right width",
                                node_shape_text(x).text);
        }
    }
    return call->args[0].real >= 0
               ? ACCEL_OK
               : node_invalid(draft, "p is %g, not 0 or more",
                              call->args[0].real);
}

/* @x with a new axis of size 1, which has @inner axes after it. */
static struct accel_value *with_axis(struct accel_value *x, unsigned inner)
{
    accel_dim shape[ACCEL_MAX_RANK + 1];

    for (unsigned i = 0; x && i <= x->rank; i++) {
        shape[x->rank - i] =
            i == inner ? 1 : node_inner_dim(x, i - (i > inner));
    }
    return x ? accel_graph_reshape(x->graph, x, x->rank + 1, shape) : NULL;
}

/* Reduces the axis that has @inner axes after it, and drops it. */
static struct accel_value *fold(struct accel_value *x,
                                enum accel_reduction kind, unsigned inner)
{
    accel_dim shape[ACCEL_MAX_RANK];

    for (unsigned i = 0; x && i < x->rank - 1; i++) {
        shape[x->rank - 2 - i] = node_inner_dim(x, i + (i >= inner));
    }
    return x ? accel_graph_reshape(
                   x->graph,
                   accel_graph_reduce(x->graph, kind, x, -1 - (int)inner),
                   x->rank - 1, shape)
             : NULL;
}

/* [..., rows of a, rows of b, columns] */
static struct accel_value *differences(struct accel_graph *graph,
                                       struct accel_value *a,
                                       struct accel_value *b)
{
    return accel_graph_binary(graph, ACCEL_SUB,
                              graph_widen(graph, with_axis(a, 1)),
                              graph_widen(graph, with_axis(b, 2)));
}

static struct accel_value *norms(struct accel_value *d, double p)
{
    if (!d) {
        return NULL;
    }

    struct accel_graph *graph = d->graph;
    struct accel_value *power = accel_graph_scalar(graph, d->dtype, p);
    const char *term = p == 0               ? "d, p: min(ceil(abs(d)), 1)"
                       : p == 1 || isinf(p) ? "d, p: abs(d)"
                       : p == 2             ? "d, p: d * d"
                                            : "d, p: pow(abs(d), p)";
    /* The maximum of no columns would be -inf. */
    const char *root = p == 0 || p == 1 ? "sum, p: sum"
                       : isinf(p)       ? "most, p: max(most, 0)"
                       : p == 2         ? "sum, p: sqrt(sum)"
                                        : "sum, p: pow(sum, 1 / p)";

    return formula(graph, root,
                   fold(formula(graph, term, d, power),
                        isinf(p) ? ACCEL_REDUCE_MAX : ACCEL_REDUCE_SUM, 0),
                   power);
}

static struct accel_value *gradient_for_a(struct accel_value *gradient,
                                          struct accel_value *a,
                                          struct accel_value *b, double p)
{
    struct accel_graph *graph = a->graph;
    struct accel_value *d = differences(graph, a, b);
    const char *slope = p == 0   ? "g, d, norm, p: d == d ? like(0, d) : d"
                        : p == 1 ? "g, d, norm, p: g * sign(d)"
                        : p == 2 ? "g, d, norm, p: norm == 0 ? 0 : g * d / norm"
                        : isinf(p)
                            ? "g, d, norm, p: abs(d) == norm ? g * sign(d) : 0"
                            : "g, d, norm, p: d == 0 ? 0 : "
                              "g * sign(d) * pow(abs(d) / norm, p - 1)";

    if (!d) {
        return NULL;
    }
    d = formula(
        graph, slope, graph_convert(graph, with_axis(gradient, 0), d->dtype), d,
        with_axis(norms(d, p), 0), accel_graph_scalar(graph, d->dtype, p));
    return graph_convert(graph, fold(d, ACCEL_REDUCE_SUM, 1), a->dtype);
}

static struct accel_value *build_distances(struct call *call)
{
    struct accel_value *a = call->operands[0], *b = call->operands[1];

    BUILD_TRY(call->graph, check_rows(call, 2));
    return graph_convert(
        call->graph, norms(differences(call->graph, a, b), call->args[0].real),
        a->dtype);
}

static struct accel_value *build_distances_gradient(struct call *call)
{
    struct accel_value *const *in = call->operands;

    BUILD_TRY(call->graph, check_rows(call, 2));
    return gradient_for_a(in[0], in[1], in[2], call->args[0].real);
}

static accel_dim count_pairs(const struct accel_value *x)
{
    struct dim_table *dims = node_dims(x);
    accel_dim others = dim_max(dims, dim_sub(dims, x->shape[0], 1), 0);

    return dim_div(dims, dim_mul(dims, x->shape[0], others), 2);
}

static struct accel_value *build_pairs(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *all, *places;

    BUILD_TRY(graph, check_rows(call, 1));
    all = accel_graph_reshape(
        graph, norms(differences(graph, x, x), call->args[0].real),
        SHAPE(dim_mul(&graph->dims, x->shape[0], x->shape[0])));
    /*
     * Map pair k to its flat index in the n x n matrix. Counting pairs
     * backwards from the last, those of row n - 2 - r start at r (r + 1) / 2.
     */
    places = formula(graph,
                     "k, n: back = n * (n - 1) / 2 - 1 - k; "
                     "r = i64((sqrt(f64(8 * back + 1)) - 1) / 2); "
                     "(n - 1 - r) * n - 1 - (back - r * (r + 1) / 2)",
                     graph_iota(graph, ACCEL_I64, SHAPE(count_pairs(x)), 0),
                     graph_size(graph, ACCEL_I64, x->shape[0]));
    return graph_convert(graph, accel_graph_take(graph, all, places), x->dtype);
}

static struct accel_value *build_pairs_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *gradient = call->operands[0], *x = call->operands[1];
    struct accel_value *parts[2] = { NULL, gradient }, *places;

    BUILD_TRY(graph, check_rows(call, 1));

    const accel_dim square[] = { x->shape[0], x->shape[0] };

    /* Prepend a zero to the gradient, for the diagonal entries to gather. */
    parts[0] = accel_graph_broadcast(
        graph, accel_graph_scalar(graph, gradient->dtype, 0), SHAPE(1));
    places = formula(graph,
                     "a, b, n: i = min(a, b); j = max(a, b); "
                     "i == j ? 0 : i * n - i * (i + 1) / 2 + j - i",
                     graph_iota(graph, ACCEL_I64, 2, square, 0),
                     graph_iota(graph, ACCEL_I64, 2, square, 1),
                     graph_size(graph, ACCEL_I64, square[0]));
    gradient = accel_graph_take(
        graph, accel_graph_concat(graph, parts, 2, 0),
        accel_graph_reshape(graph, places,
                            SHAPE(dim_product(&graph->dims, 2, square))));
    return gradient_for_a(accel_graph_reshape(graph, gradient, 2, square), x, x,
                          call->args[0].real);
}

const struct op distance_ops[] = {
    { "distances", TAKES(2), .operands = "a, b",
      .summary = "The p-norm of the difference between each row of a and each "
                 "row of b. Leading axes are broadcast.",
      POWER_PARAM, .build = build_distances },
    { "distances_gradient", TAKES(3), .operands = "gradient, a, b",
      .summary = "The gradient of distances for a.", POWER_PARAM,
      .build = build_distances_gradient },
    { "pair_distances", TAKES(1), .operands = "x",
      .summary =
          "The distances between rows i and j of a matrix for all i < j, "
          "in row-major order.",
      POWER_PARAM, .build = build_pairs },
    { "pair_distances_gradient", TAKES(2), .operands = "gradient, x",
      .summary = "The gradient of pair_distances.", POWER_PARAM,
      .build = build_pairs_gradient },
    { 0 },
};

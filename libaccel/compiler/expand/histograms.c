/* SPDX-License-Identifier: MIT */
/* Histograms of any number of dimensions, and evenly spaced edges for them. */
#include "compiler/expand/axes.h"
#include "compiler/expand/formula.h"
#include "compiler/ir/indexing.h"

enum {
    BINS,
    LOW,
    HIGH,
    MARGIN
};

enum {
    DENSITY,
    EVEN
};

#define FIRST_EDGES 2

/* The attribute if it is given; or else from @x, unless that is empty. */
static struct accel_value *outer_edge(struct call *call, struct accel_value *x,
                                      bool high)
{
    struct accel_graph *graph = call->graph;
    const struct accel_attr *given = &call->args[high ? HIGH : LOW];

    if (given->name) {
        return accel_graph_scalar(graph, ACCEL_F64, given->real);
    }
    return formula(graph, "x, count, preset: count == 0 ? preset : f64(x)",
                   reduce_over(graph, high ? FOLD_MAX : FOLD_MIN,
                               graph_flatten(graph, x), 1),
                   graph_size(graph, ACCEL_I64, node_elements(x)),
                   accel_graph_scalar(graph, ACCEL_F64, high));
}

static struct accel_value *build_edges(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];
    accel_dim bins = call->args[BINS].integer;
    enum accel_dtype dtype = dtype_for_arithmetic(x->dtype);

    BUILD_TRY(graph, node_check_float(&call->draft, x));
    BUILD_TRY(graph, node_require(&call->draft, 1, bins, "there are no bins"));

    struct accel_value *low = outer_edge(call, x, false);
    struct accel_value *high = outer_edge(call, x, true);
    struct accel_value *margin =
        formula(graph, "low, high, margin: low == high ? margin : 0", low, high,
                accel_graph_scalar(graph, ACCEL_F64, call->args[MARGIN].real));
    struct accel_value *is_valid =
        formula(graph, "a, b: is_finite(a) & is_finite(b) & a <= b", low, high);

    BUILD_TRY(graph, accel_graph_apply(
                         graph, "assert", OPERANDS(is_valid),
                         ATTRS({ "message",
                                 .word = "a histogram's range is not "
                                         "finite, or ends below its start" }),
                         NULL, 0));

    /* Each half counts from its own end, so that both ends are exact. */
    struct accel_value *edges = formula(
        graph,
        "i, n, low, high, model: a = like(low, model); b = like(high, model);"
        "step = (b - a) / like(n, a); 2 * i < n ? a + step * like(i, a) :"
        "b - step * like(n - i, a)",
        graph_count_to(graph, dim_add(&graph->dims, bins, 1)),
        graph_size(graph, ACCEL_I64, bins),
        apply_binary(graph, "sub", low, margin),
        apply_binary(graph, "add", high, margin),
        graph_integer(graph, dtype, 0));

    return graph_convert(graph, edges, x->dtype);
}

static enum accel_status check_histogram(const struct call *call)
{
    const struct accel_value *x = call->operands[0];
    unsigned count = call->operand_count - FIRST_EDGES;

    TRY(node_check_float(&call->draft, x));
    if (!x->rank || node_inner_dim(x, 0) != count) {
        return node_invalid(&call->draft,
                            "there are edges for %u coordinates, but x is %s",
                            count, node_shape_text(x).text);
    }
    TRY(node_check_broadcast(&call->draft, call->operands[1], x->rank - 1,
                             x->shape));
    for (unsigned i = 0; i < count; i++) {
        const struct accel_value *edges = call->operands[FIRST_EDGES + i];

        TRY(node_check_float(&call->draft, edges));
        if (edges->rank != 1) {
            return node_invalid(&call->draft, "the edges are %s, not a vector",
                                node_shape_text(edges).text);
        }
        TRY(node_require(&call->draft, 2, edges->shape[0],
                         "there are no bins"));
    }
    return ACCEL_OK;
}

/* The bin of each element of the vector @x, or -1 if it is in none. */
static struct accel_value *find_bins(struct call *call, struct accel_value *x,
                                     struct accel_value *edges, accel_dim bins)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *low = accel_graph_slice(graph, edges, 0, 0, 1, 1);
    struct accel_value *high = accel_graph_slice(graph, edges, 0, bins, 1, 1);
    struct accel_value *n = graph_size(graph, ACCEL_I64, bins), *bin;

    if (call->args[EVEN].integer) {
        bin = formula(graph, "x, a, b, n: i64((x - a) * like(n, x) / (b - a))",
                      x, low, high, n);
    } else {
        bin = formula(graph, "i: i - 1",
                      accel_graph_op(graph, "searchsorted", OPERANDS(edges, x),
                                     ATTRS({ "right", true })));
    }
    return formula(graph,
                   "bin, n, x, a, b: a <= x & x <= b ? min(bin, n - 1) : -1",
                   bin, n, x, low, high);
}

static struct accel_value *build_histogram(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];

    BUILD_TRY(graph, check_histogram(call));

    unsigned rank = call->operand_count - FIRST_EDGES;
    accel_dim shape[ACCEL_MAX_RANK];
    struct accel_value *points =
        graph_as_matrix(graph, graph_widen(graph, x), x->rank - 1);
    struct accel_value *places = graph_integer(graph, ACCEL_I64, 0);
    struct accel_value *volumes = graph_integer(graph, ACCEL_F64, 1);

    for (unsigned i = 0; i < rank; i++) {
        struct accel_value *given = call->operands[FIRST_EDGES + i];
        struct accel_value *edges =
            graph_convert(graph, given, dtype_for_arithmetic(x->dtype));
        struct accel_value *column =
            graph_flatten(graph, accel_graph_slice(graph, points, 1, i, 1, 1));

        shape[i] = dim_sub(&graph->dims, given->shape[0], 1);
        places = formula(graph, "at, n, i: at < 0 | i < 0 ? -1 : at * n + i",
                         places, graph_size(graph, ACCEL_I64, shape[i]),
                         find_bins(call, column, edges, shape[i]));
        if (call->args[DENSITY].integer) {
            struct accel_value *widths =
                formula(graph, "a, b: f64(b) - f64(a)",
                        accel_graph_slice(graph, edges, 0, 0, shape[i], 1),
                        accel_graph_slice(graph, edges, 0, 1, shape[i], 1));

            volumes = apply_binary(graph, "mul", volumes,
                                   vector_along(graph, widths, rank, i));
        }
    }

    /* A count in f32 would stop growing at 2^24. */
    struct accel_value *weights = accel_graph_broadcast(
        graph, graph_convert(graph, call->operands[1], ACCEL_F64), x->rank - 1,
        x->shape);
    struct accel_value *sums = graph_put_at(
        graph,
        graph_flatten(graph, graph_filled(graph, ACCEL_F64, 0, rank, shape)),
        places, graph_flatten(graph, weights), PUT_ADD, QNPU_BOUNDS_SKIP);
    struct accel_value *y = accel_graph_reshape(graph, sums, rank, shape);

    if (call->args[DENSITY].integer) {
        y = formula(graph, "y, total, volume: y / total / volume", y,
                    reduce_over(graph, FOLD_SUM, sums, 1), volumes);
    }
    return graph_convert(graph, y, x->dtype);
}

const struct op histogram_ops[] = {
    { "histogram", TAKES_BETWEEN(FIRST_EDGES + 1, FIRST_EDGES + ACCEL_MAX_RANK),
      .operands = "x, weights, edges...",
      .summary =
          "The sum of the weights of the points in each bin. The last axis of "
          "x holds a point's coordinates, each of which has a vector of rising "
          "edges. A bin includes its lower edge, and the last one both. "
          "density divides by the total and by the bin's volume. If even, bins "
          "are found by division from the outer edges alone.",
      PARAMS({ "density", ATTR_BOOL, PRESET(false) },
             { "even", ATTR_BOOL, PRESET(false) }),
      .build = build_histogram },
    { "histogram_edges", TAKES(1), .operands = "x",
      .summary = "The edges of equal bins from low to high, which by default "
                 "are the extremes of x, or 0 and 1 if it is empty. If the two "
                 "are equal, each moves out by margin. The job fails unless "
                 "they are finite and in order.",
      PARAMS({ "bins", ATTR_SIZE }, { "low", ATTR_REAL, .optional = true },
             { "high", ATTR_REAL, .optional = true },
             { "margin", ATTR_REAL, PRESET(0.5) }),
      .build = build_edges },
    { 0 },
};

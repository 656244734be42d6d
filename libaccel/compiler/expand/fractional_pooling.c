/* SPDX-License-Identifier: MIT */
/* Fractional max pooling, which picks among the windows of a stride of 1. */
#include "compiler/expand/axes.h"
#include "compiler/expand/formula.h"
#include "compiler/ir/indexing.h"

#define MAX_POOLED 3

enum {
    WINDOW,
    SIZES
};

/*
 * Where each of @count windows starts, from 0 to @last, for a @sample from 0
 * to 1. Each step is rounded to the sample's type, as PyTorch's is.
 */
static struct accel_value *window_starts(struct accel_graph *graph,
                                         struct accel_value *sample,
                                         struct accel_value *steps,
                                         accel_dim count, accel_dim last)
{
    return formula(graph,
                   "u, i, n, last: pitch = like(last, u) / like(n - 1, u);"
                   "at = i64((like(i, u) + u) * pitch) - i64(u * pitch);"
                   "i == n - 1 ? last : max(min(at, last), 0)",
                   sample, steps, graph_size(graph, ACCEL_I64, count),
                   graph_size(graph, ACCEL_I64, last));
}

static struct accel_value *build_fractional_max_pool(struct call *call)
{
    static const int64_t ones[MAX_POOLED] = { 1, 1, 1 };
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *samples = call->operands[1];
    const struct accel_attr *sizes = &call->args[SIZES];
    struct accel_value *results[2];
    size_t count = sizes->count;

    if (count < 1 || count > MAX_POOLED || count > x->rank) {
        return call_invalid(call, "it pools from 1 to %d axes, not %zu of %s",
                            MAX_POOLED, count, node_shape_text(x).text);
    }
    BUILD_TRY(graph, call_check_length(call, &call->args[WINDOW], count));
    BUILD_TRY(graph, node_check_float(&call->draft, samples));
    BUILD_TRY(graph, accel_graph_apply(
                         graph, "max_pool", OPERANDS(x),
                         ATTRS(call->args[WINDOW],
                               { "strides", .list = ones, .count = count }),
                         results, 2));

    unsigned first = x->rank - count;
    accel_dim planes = node_elements_between(x, 0, first);
    accel_dim shape[ACCEL_MAX_RANK];
    struct accel_value *places = graph_integer(graph, ACCEL_I64, 0);

    samples = accel_graph_reshape(graph, samples, DIMS(planes, count));
    for (unsigned axis = 0; axis < first; axis++) {
        shape[axis] = x->shape[axis];
    }
    for (unsigned i = 0; i < count; i++) {
        accel_dim windows = results[0]->shape[first + i];
        accel_dim size = shape[first + i] = sizes->list[i];

        BUILD_TRY(graph, node_require(&call->draft, 1, size,
                                      "a size is not positive"));
        BUILD_TRY(graph, node_require(&call->draft, size, windows,
                                      "there are fewer windows than results"));

        struct accel_value *starts = window_starts(
            graph,
            vector_along(graph, accel_graph_slice(graph, samples, 1, i, 1, 1),
                         count + 1, 0),
            vector_along(graph, graph_count_to(graph, size), count + 1, i + 1),
            size, dim_sub(&graph->dims, windows, 1));

        places = formula(graph, "at, n, start: at * n + start", places,
                         graph_size(graph, ACCEL_I64, windows), starts);
    }
    places = graph_as_matrix(graph, places, 1);
    for (unsigned i = 0; i < 2; i++) {
        results[i] =
            graph_take(graph, graph_as_matrix(graph, results[i], first), places,
                       QNPU_BOUNDS_FAIL);
        results[i] = accel_graph_reshape(graph, results[i], x->rank, shape);
    }
    return call_results(call, results);
}

const struct op op_fractional_max_pool = {
    "fractional_max_pool",
    TAKES(2),
    .operands = "x, samples",
    .results = 2,
    .summary = "Like max_pool, to these sizes, with windows that are unevenly "
               "spaced as in PyTorch. For each plane of x, samples has a "
               "number from 0 to 1 for each pooled axis, which places them.",
    PARAMS({ "window", ATTR_LIST }, { "sizes", ATTR_LIST }),
    .build = build_fractional_max_pool,
};

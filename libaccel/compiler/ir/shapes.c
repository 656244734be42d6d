/* SPDX-License-Identifier: MIT */
/* Short forms of views, and checks of lists of axes. */
#include "compiler/ir/shapes.h"

#include <inttypes.h>

struct accel_value *graph_flatten(struct accel_graph *graph,
                                  struct accel_value *x)
{
    return x ? accel_graph_reshape(graph, x, DIMS(node_elements(x))) : NULL;
}

struct accel_value *graph_as_matrix(struct accel_graph *graph,
                                    struct accel_value *x, unsigned axis)
{
    if (!x) {
        return NULL;
    }
    return accel_graph_reshape(graph, x,
                               DIMS(node_elements_between(x, 0, axis),
                                    node_elements_between(x, axis, x->rank)));
}

struct accel_value *graph_reshape_like(struct accel_graph *graph,
                                       struct accel_value *x,
                                       const struct accel_value *like)
{
    return like ? accel_graph_reshape(graph, x, like->rank, like->shape) : NULL;
}

struct accel_value *graph_filled(struct accel_graph *graph,
                                 enum accel_dtype dtype, int64_t number,
                                 unsigned rank, const accel_dim *shape)
{
    return accel_graph_broadcast(graph, graph_integer(graph, dtype, number),
                                 rank, shape);
}

struct accel_value *graph_count_to(struct accel_graph *graph, accel_dim count)
{
    return graph_iota(graph, ACCEL_I64, 1, &count, 0);
}

enum accel_status call_check_axes(const struct call *call,
                                  const struct accel_attr *axes, unsigned rank,
                                  unsigned *mask)
{
    for (size_t i = 0; i < axes->count; i++) {
        int64_t axis = axes->list[i];

        if (axis < 0 || axis >= rank) {
            return node_invalid(&call->draft,
                                "%s has %" PRId64 ", but there are %u axes",
                                axes->name, axis, rank);
        }
        if (*mask >> axis & 1) {
            return node_invalid(
                &call->draft, "%s has axis %" PRId64 ", which is already used",
                axes->name, axis);
        }
        *mask |= 1U << axis;
    }
    return ACCEL_OK;
}

enum accel_status call_check_length(const struct call *call,
                                    const struct accel_attr *list, size_t count)
{
    if (list->count == count) {
        return ACCEL_OK;
    }
    return node_invalid(&call->draft, "%s has %zu entries, not %zu",
                        op_param(call->draft.op, list - call->args)->name,
                        list->count, count);
}

struct accel_value *call_results(struct call *call,
                                 struct accel_value *const *results)
{
    for (size_t i = 0; i < call->result_count; i++) {
        call->results[i] = results[i];
    }
    return results[0];
}

struct accel_value *graph_largest(struct accel_graph *graph,
                                  struct accel_value *x)
{
    x = accel_graph_reduce(graph, ACCEL_REDUCE_MAX, graph_flatten(graph, x), 0);
    return accel_graph_reshape(graph, x, 0, NULL);
}

/* SPDX-License-Identifier: MIT */
/* Rotary position embedding in f64, which its kernel does not take. */
#include "compiler/expand/formula.h"
#include "compiler/expand/products.h"

/* @x with @count more axes of size 1 at its end. */
static struct accel_value *unsqueezed(struct accel_value *x, unsigned count)
{
    struct accel_value like;

    if (!x) {
        return NULL;
    }
    like = *x;
    while (count--) {
        like.shape[like.rank++] = 1;
    }
    return accel_graph_reshape(x->graph, x, like.rank, like.shape);
}

struct accel_value *rope_in_steps(const struct accel_value *draft,
                                  enum accel_rope_style style)
{
    struct accel_graph *graph = draft->graph;
    struct accel_value *x = draft->inputs[0], *frequencies = draft->inputs[2];
    struct accel_value *angles, *given[2], *rotated[2], *parts[2], like = *x;
    bool halves = style == ACCEL_ROPE_HALVES;
    accel_dim pairs = frequencies->shape[0];
    accel_dim size = dim_mul(&graph->dims, pairs, 2);

    angles =
        formula(graph, "position, frequency: f64(position) * f64(frequency)",
                unsqueezed(draft->inputs[1], 2), frequencies);
    for (unsigned i = 0; i < 2; i++) {
        accel_dim start = !i       ? 0
                          : halves ? pairs
                                   : dim_min(&graph->dims, pairs, 1);

        given[i] = graph_convert(
            graph,
            accel_graph_slice(graph, x, -1, start, pairs, halves ? 1 : 2),
            ACCEL_F64);
    }
    for (unsigned i = 0; i < 2; i++) {
        rotated[i] = formula(graph,
                             i ? "x, y, a: y * cos(a) + x * sin(a)"
                               : "x, y, a: x * cos(a) - y * sin(a)",
                             given[0], given[1], angles);
        rotated[i] =
            unsqueezed(graph_convert(graph, rotated[i], x->dtype), !halves);
    }
    like.shape[like.rank - 1] = size;
    parts[0] =
        accel_graph_reshape(graph, accel_graph_concat(graph, rotated, 2, -1),
                            like.rank, like.shape);
    if (size == node_inner_dim(x, 0)) {
        return parts[0];
    }
    parts[1] =
        accel_graph_slice(graph, x, -1, size,
                          dim_sub(&graph->dims, node_inner_dim(x, 0), size), 1);
    return accel_graph_concat(graph, parts, 2, -1);
}

/* SPDX-License-Identifier: MIT */
/* Short forms of the ops that follow indices. */
#include "compiler/ir/indexing.h"

#include <string.h>

struct accel_value *graph_take(struct accel_graph *graph, struct accel_value *x,
                               struct accel_value *indices,
                               enum qnpu_index_bounds bounds)
{
    return accel_graph_op(graph, "take", OPERANDS(x, indices),
                          ATTRS({ "bounds", bounds }));
}

struct accel_value *graph_take_rows(struct accel_graph *graph,
                                    struct accel_value *x,
                                    struct accel_value *indices,
                                    enum qnpu_index_bounds bounds)
{
    return accel_graph_op(graph, "take_rows", OPERANDS(x, indices),
                          ATTRS({ "bounds", bounds }));
}

struct accel_value *graph_put(struct accel_graph *graph, struct accel_value *x,
                              struct accel_value *indices,
                              struct accel_value *rows, enum put_mode mode,
                              enum qnpu_index_bounds bounds)
{
    return accel_graph_op(graph, "put", OPERANDS(x, indices, rows),
                          ATTRS({ "mode", mode }, { "bounds", bounds }));
}

static struct accel_value *as_one_batch(struct accel_graph *graph,
                                        struct accel_value *x)
{
    if (!x) {
        return NULL;
    }
    return accel_graph_reshape(
        graph, x, DIMS(1, x->shape[0], node_elements_between(x, 1, x->rank)));
}

struct accel_value *graph_look_up(struct accel_graph *graph,
                                  struct accel_value *x,
                                  struct accel_value *indices,
                                  enum qnpu_index_bounds bounds)
{
    struct accel_value *rows =
        graph_take_rows(graph, as_one_batch(graph, x),
                        graph_as_matrix(graph, indices, 0), bounds);
    accel_dim shape[ACCEL_MAX_RANK];

    if (!rows) {
        return NULL;
    }
    memcpy(shape, x->shape, sizeof(shape));
    shape[0] = rows->shape[1];
    return accel_graph_reshape(graph, rows, x->rank, shape);
}

struct accel_value *graph_put_at(struct accel_graph *graph,
                                 struct accel_value *x,
                                 struct accel_value *indices,
                                 struct accel_value *rows, enum put_mode mode,
                                 enum qnpu_index_bounds bounds)
{
    accel_dim shape[ACCEL_MAX_RANK];

    if (!x || !indices) {
        return NULL;
    }
    memcpy(shape, x->shape, sizeof(shape));
    shape[0] = node_elements(indices);
    rows = accel_graph_broadcast(graph, rows, x->rank, shape);
    rows = as_one_batch(graph, rows);
    indices = graph_as_matrix(graph, indices, 0);
    return graph_reshape_like(
        graph,
        graph_put(graph, as_one_batch(graph, x), indices, rows, mode, bounds),
        x);
}

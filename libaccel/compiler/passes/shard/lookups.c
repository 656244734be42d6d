/* SPDX-License-Identifier: MIT */
/* Look-ups in a table whose rows are split over the mesh. */
#include "compiler/passes/shard/split.h"

#include "kernels/abi.h"

/* A gather's operands match the first two of an embedding bag. */
_Static_assert(BAG_TABLE == 0 && BAG_INDICES == 1, "as in a gather");

bool node_is_lookup(const struct accel_value *node)
{
    return node->op == &op_gather || node->op == &op_embedding_bag;
}

static struct accel_value *number(struct accel_graph *graph, int64_t value)
{
    return accel_graph_scalar(graph, ACCEL_I32, (double)value);
}

static struct accel_value *is_within(struct accel_graph *graph,
                                     struct accel_value *x, int64_t start,
                                     int64_t end)
{
    return accel_graph_binary(
        graph, ACCEL_AND,
        accel_graph_binary(graph, ACCEL_LE, number(graph, start), x),
        accel_graph_binary(graph, ACCEL_LT, x, number(graph, end)));
}

static struct accel_value *or_zero(struct accel_graph *graph,
                                   struct accel_value *wanted,
                                   struct accel_value *x)
{
    return accel_graph_select(
        graph, wanted, x, accel_graph_scalar(graph, accel_value_dtype(x), 0));
}

struct accel_value *lookup_in_part(const struct accel_mesh *mesh,
                                   const struct accel_value *node,
                                   struct accel_split rows,
                                   struct accel_value *draft)
{
    struct accel_graph *graph = node->graph;
    struct accel_value **inputs = draft->inputs, *indices = inputs[BAG_INDICES];
    int64_t all = node->inputs[BAG_TABLE]->shape[0];
    int64_t start = all / rows.units * split_start(&graph->dims, mesh, rows);
    struct accel_value *here =
        is_within(graph, indices, start, start + inputs[BAG_TABLE]->shape[0]);
    /* An index that is outside every rank's rows must still fail the job. */
    struct accel_value *elsewhere = accel_graph_select(
        graph, is_within(graph, indices, 0, all), number(graph, 0), indices);
    accel_dim shape[ACCEL_MAX_RANK] = { 1, 1, 1, 1, 1 };

    inputs[BAG_INDICES] = accel_graph_select(
        graph, here,
        accel_graph_binary(graph, ACCEL_SUB, indices, number(graph, start)),
        elsewhere);
    if (node->op == &op_embedding_bag) {
        inputs[BAG_WEIGHTS] =
            or_zero(graph, here,
                    accel_graph_cast(graph, inputs[BAG_WEIGHTS], ACCEL_F32));
        return graph_add(graph, draft);
    }
    for (unsigned axis = 0; axis < indices->rank; axis++) {
        shape[axis] = indices->shape[axis];
    }
    here = accel_graph_reshape(graph, here, node->rank, shape);
    return or_zero(graph, here, graph_add(graph, draft));
}

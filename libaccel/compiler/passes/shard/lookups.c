/* SPDX-License-Identifier: MIT */
/* Look-ups in a table whose rows are split over the mesh. */
#include "compiler/passes/shard/split.h"

#include <string.h>

#include "compiler/ir/indexing.h"
#include "kernels/index_abi.h"

/* A gather's operands match the first two of an embedding bag. */
_Static_assert(BAG_TABLE == 0 && BAG_INDICES == 1, "as in a gather");

static struct accel_value *number(struct accel_graph *graph, int64_t value)
{
    return graph_integer(graph, ACCEL_I64, value);
}

static struct accel_value *compare(struct accel_graph *graph, const char *name,
                                   struct accel_value *x, int64_t value)
{
    return accel_graph_op(graph, name, OPERANDS(x, number(graph, value)), NULL);
}

static struct accel_value *is_within(struct accel_graph *graph,
                                     struct accel_value *x, int64_t start,
                                     int64_t end)
{
    struct accel_value *above = compare(graph, "ge", x, start);

    return accel_graph_binary(graph, ACCEL_AND, above,
                              compare(graph, "lt", x, end));
}

/*
 * A rank must not touch a row in place of another rank's, since no arithmetic
 * can cancel a NaN or an infinity in it. A gather selects zero instead, and a
 * bag leaves the entry out as padding.
 */
struct accel_value *lookup_in_part(const struct accel_mesh *mesh,
                                   const struct accel_value *node,
                                   struct accel_split rows,
                                   struct accel_value *draft)
{
    struct accel_graph *graph = node->graph;
    struct accel_value **inputs = draft->inputs;
    struct accel_value *indices =
        graph_convert(graph, inputs[BAG_INDICES], ACCEL_I64);
    bool is_bag = node->input_count > BAG_OFFSETS;
    int64_t all = node->inputs[BAG_TABLE]->shape[0];
    int64_t count = inputs[BAG_TABLE]->shape[0];
    int64_t start = all / rows.units * split_start(&graph->dims, mesh, rows);
    struct accel_value *here = is_within(graph, indices, start, start + count);
    struct accel_value *valid = is_within(graph, indices, 0, all), *zero;
    accel_dim shape[ACCEL_MAX_RANK];

    if (is_bag && node->attr[BAG_PADDING] >= 0) {
        int64_t padding = node->attr[BAG_PADDING];

        here = accel_graph_binary(graph, ACCEL_AND, here,
                                  compare(graph, "ne", indices, padding));
        valid = accel_graph_binary(graph, ACCEL_OR, valid,
                                   compare(graph, "eq", indices, padding));
    }

    /* An index that is outside every rank's rows must still fail the job. */
    struct accel_value *elsewhere = accel_graph_select(
        graph, valid, number(graph, is_bag ? count : 0), indices);

    inputs[BAG_INDICES] = accel_graph_select(
        graph, here,
        accel_graph_binary(graph, ACCEL_SUB, indices, number(graph, start)),
        elsewhere);
    if (is_bag) {
        draft->attr[BAG_PADDING] = count;
        return graph_add(graph, draft);
    }
    if (count == 0) {
        memcpy(shape, inputs[BAG_TABLE]->shape, sizeof(shape));
        shape[0] = 1;
        inputs[BAG_TABLE] =
            graph_filled(graph, node->dtype, 0, inputs[BAG_TABLE]->rank, shape);
    }
    for (unsigned axis = 0; axis < node->rank; axis++) {
        shape[axis] =
            axis < accel_value_rank(indices) ? indices->shape[axis] : 1;
    }
    here = accel_graph_reshape(graph, here, node->rank, shape);
    /* Adding -0 changes no float, not even -0. */
    zero = accel_graph_scalar(graph, node->dtype, -0.0);
    return accel_graph_select(graph, here, graph_add(graph, draft), zero);
}

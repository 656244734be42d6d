/* SPDX-License-Identifier: MIT */
/*
 * The mark that says how its operand is split over a mesh. As a value it is a
 * copy, which nothing uses.
 */
#include "accel/shard.h"

#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"

static enum accel_status check_split(const struct accel_value *node,
                                     unsigned axis, int64_t taken)
{
    struct dim_table *dims = node_dims(node);
    int64_t axes = node->attr[SHARD_AXES + axis];
    int64_t repeat = node->attr[SHARD_REPEAT + axis];
    accel_dim units = node->attr[SHARD_UNITS + axis];
    accel_dim size = node->shape[axis];

    if (axes < 0 || axes > ACCEL_MESH_ALL || axes & taken) {
        return node_invalid(
            node,
            "axis %u is split over an axis that no mesh has, or "
            "that another has taken",
            axis);
    }
    if (axes && size != 0 &&
        (repeat < 1 || repeat > INT32_MAX ||
         (units != size && dim_range(dims, units).min < 0) ||
         dim_div_exactly(dims, size, dim_mul(dims, units, repeat)) ==
             ACCEL_DIM_INVALID)) {
        return node_invalid(
            node, "axis %u has %s, which is not %s times %s units", axis,
            dim_text(dims, size).text, dim_text(dims, repeat).text,
            dim_text(dims, units).text);
    }
    return ACCEL_OK;
}

static enum accel_status infer_shard(struct accel_value *node)
{
    int64_t taken = 0;

    if (!node_has_shape(node->inputs[0], node->rank, node->shape)) {
        return node_invalid(node, "its shape is not that of its operand, %s",
                            node_shape_text(node->inputs[0]).text);
    }
    node->dtype = node->inputs[0]->dtype;
    for (unsigned axis = 0; axis < node->rank; axis++) {
        TRY(check_split(node, axis, taken));
        taken |= node->attr[SHARD_AXES + axis];
    }
    return ACCEL_OK;
}

const struct op op_shard = {
    .name = "shard",
    .flags = OP_GIVEN_SHAPE | OP_SHARDS,
    TAKES(1),
    .attrs[SHARD_AXES] = { "mesh_axes", ATTR_SIZES },
    .attrs[SHARD_REPEAT] = { "repeat", ATTR_SIZES },
    .attrs[SHARD_UNITS] = { "units", ATTR_SIZES },
    .infer = infer_shard,
    .lower = lower_moves,
    .destination = destination_is_result,
};

enum accel_status accel_graph_shard(struct accel_graph *graph,
                                    struct accel_value *value,
                                    const struct accel_split *splits)
{
    struct accel_value draft = { .op = &op_shard, INPUTS(value) };

    if (!draft_open(graph, &draft)) {
        return graph_status(graph, NULL);
    }
    node_shape_like(&draft, value);
    for (unsigned axis = 0; splits && axis < value->rank; axis++) {
        struct accel_split split = splits[axis];

        if (!split.mesh_axes) {
            continue;
        }
        if (!draft_check_dim(&draft, split.units)) {
            return graph_status(graph, NULL);
        }
        split.repeat += !split.repeat;
        draft.attr[SHARD_AXES + axis] = split.mesh_axes;
        draft.attr[SHARD_REPEAT + axis] = split.repeat;
        draft.attr[SHARD_UNITS + axis] =
            split.units
                ? split.units
                : dim_div(&graph->dims, value->shape[axis], split.repeat);
    }
    return graph_status(graph, graph_add(graph, &draft));
}

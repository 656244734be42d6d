/* SPDX-License-Identifier: MIT */
/* Ops that move elements without changing them: copy and concat. */
#include <limits.h>

#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"

static enum accel_status infer_copy(struct accel_value *node)
{
    node->dtype = node->inputs[0]->dtype;
    node_shape_like(node, node->inputs[0]);
    return ACCEL_OK;
}

const struct op op_copy = {
    .name = "copy",
    .flags = OP_COPIES,
    TAKES(1),
    .operands = "x",
    .summary = "A dense copy of x as it is now.",
    .infer = infer_copy,
    .lower = lower_moves,
    .follows_rows = follows_rows_if_same_rank,
    .link = link_broadcast,
    .destination = destination_is_result,
};

struct accel_value *graph_add_copy(struct accel_graph *graph,
                                   struct accel_value *x)
{
    return graph_add(graph, &(struct accel_value){ .op = &op_copy, INPUTS(x) });
}

struct accel_value *graph_make_dense(struct accel_graph *graph,
                                     struct accel_value *x)
{
    struct layout layout;

    if (!x) {
        return NULL;
    }
    layout = layout_of(x);
    return layout_is_dense(&layout, ACCEL_MAX_RANK) ? x
                                                    : graph_add_copy(graph, x);
}

enum {
    CONCAT_AXIS
};

static enum accel_status infer_concat(struct accel_value *node)
{
    const struct accel_value *first = node->inputs[0];
    unsigned axis = node->attr[CONCAT_AXIS];
    accel_dim total = 0;

    node->dtype = first->dtype;
    node_shape_like(node, first);
    for (unsigned i = 0; i < node->input_count; i++) {
        const struct accel_value *part = node->inputs[i];

        node->shape[axis] = part->shape[axis];
        if (part->dtype != node->dtype ||
            !node_has_shape(part, node->rank, node->shape)) {
            return node_invalid(
                node, "%s %s and %s %s differ in more than axis %u",
                accel_dtype_name(first->dtype), node_shape_text(first).text,
                accel_dtype_name(part->dtype), node_shape_text(part).text,
                axis);
        }
        total = dim_add(node_dims(node), total, part->shape[axis]);
    }
    node->shape[axis] = total;
    return ACCEL_OK;
}

static bool concat_destination(const struct accel_value *node, unsigned input,
                               struct layout *dst)
{
    unsigned axis = node->attr[CONCAT_AXIS], dim = layout_dim(node, axis);
    struct layout part = layout_of(node);
    accel_dim start = 0;

    /* Each part starts where the one before it ends. */
    if (input > 0) {
        part.offset = dst->offset;
        start = dst->size[dim];
    }
    layout_slice(&part, dim, start, node->inputs[input]->shape[axis]);
    *dst = part;
    return true;
}

static int link_concat(const struct accel_value *node, unsigned input,
                       unsigned axis)
{
    return axis == node->attr[CONCAT_AXIS] ? LINK_WHOLE : (int)axis;
}

const struct op op_concat = {
    .name = "concat",
    TAKES_BETWEEN(1, UINT_MAX),
    .operands = "parts...",
    .summary = "The parts joined along an axis.",
    .attrs[CONCAT_AXIS] = { "axis", ATTR_AXIS },
    .infer = infer_concat,
    .lower = lower_moves,
    .link = link_concat,
    .destination = concat_destination,
};

struct accel_value *accel_graph_concat(struct accel_graph *graph,
                                       struct accel_value *const *values,
                                       unsigned count, int axis)
{
    struct accel_value draft = {
        .op = &op_concat,
        .inputs = (struct accel_value **)values,
        .input_count = values ? count : 0,
    };

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    if (draft.input_count == 0) {
        return draft_invalid(&draft, "there are no values");
    }
    if (!draft_check_axis(&draft, values[0]->rank, &axis)) {
        return NULL;
    }
    draft.attr[CONCAT_AXIS] = axis;
    return graph_add(graph, &draft);
}

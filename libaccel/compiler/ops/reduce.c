/* SPDX-License-Identifier: MIT */
/* Reduces one axis to a single element. */
#include "compiler/backend/tile_program.h"
#include "compiler/ir/build.h"

static enum accel_status infer_reduce(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];
    enum accel_reduction kind = node->attr[REDUCE_KIND];
    accel_dim *length = &node->shape[node->attr[REDUCE_AXIS]];

    node->dtype = x->dtype;
    node_shape_like(node, x);
    if (kind == ACCEL_REDUCE_MEAN || kind == ACCEL_REDUCE_ARGMAX) {
        TRY(node_check_float(node, x));
    } else if (kind >= ACCEL_REDUCE_AND) {
        TRY(node_check_integer(node, x));
    }
    if (kind == ACCEL_REDUCE_ARGMAX) {
        node->dtype = ACCEL_I32;
        TRY(node_require(node, *length, INT32_MAX,
                         "the axis is too long for an i32 index"));
    }
    *length = 1;
    return ACCEL_OK;
}

static unsigned expand_reduce(struct tile_program *tiles,
                              const struct accel_value *node, const unsigned *x)
{
    return tile_reduction(tiles, node, *x, false);
}

static bool reduce_follows_rows(const struct accel_value *node, unsigned input)
{
    return node->attr[REDUCE_AXIS] != 0;
}

static int link_reduce(const struct accel_value *node, unsigned input,
                       unsigned axis)
{
    if (axis != node->attr[REDUCE_AXIS]) {
        return (int)axis;
    }
    /* The ranks can combine only sums, minima and maxima of floats. */
    return node->attr[REDUCE_KIND] <= ACCEL_REDUCE_MAX &&
                   dtype_is_float(node->dtype) && !dtype_is_wide(node->dtype)
               ? LINK_SUMMED
               : LINK_WHOLE;
}

const struct op op_reduce = {
    .name = "reduce",
    .flags = OP_REDUCES,
    TAKES(1),
    .operands = "x",
    .summary =
        "Reduces an axis, which keeps a size of 1. The result has x's "
        "type, but argmax gives the first of the largest as an i32. mean "
        "and argmax take only floats.",
    .attrs[REDUCE_KIND] = { "reduction", ATTR_ENUM,
                            ATTR_NAMES("sum", "mean", "min", "max", "argmax",
                                       "product", "and", "or", "xor") },
    .attrs[REDUCE_AXIS] = { "axis", ATTR_AXIS },
    .infer = infer_reduce,
    .expand = expand_reduce,
    .follows_rows = reduce_follows_rows,
    .link = link_reduce,
};

struct accel_value *accel_graph_reduce(struct accel_graph *graph,
                                       enum accel_reduction op,
                                       struct accel_value *x, int axis)
{
    struct accel_value draft = {
        .op = &op_reduce,
        INPUTS(x),
        .attr[REDUCE_KIND] = op,
    };

    if (!draft_open(graph, &draft) ||
        !draft_check_axis(&draft, x->rank, &axis)) {
        return NULL;
    }
    draft.attr[REDUCE_AXIS] = axis;
    return graph_add(graph, &draft);
}

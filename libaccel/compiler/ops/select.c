/* SPDX-License-Identifier: MIT */
/* Picks each element from one of two values. */
#include "compiler/backend/tile_program.h"
#include "compiler/ir/build.h"

static enum accel_status infer_select(struct accel_value *node)
{
    TRY(node_check_integer(node, node->inputs[0]));
    TRY(node_promote(node, 1));
    return node_broadcast_inputs(node);
}

static unsigned expand_select(struct tile_program *tiles,
                              const struct accel_value *node, const unsigned *x)
{
    unsigned a = tile_convert(tiles, x[1], dtype_lane(node->dtype));
    unsigned b = tile_convert(tiles, x[2], dtype_lane(node->dtype));

    return tile_select(tiles, x[0], a, b);
}

const struct op op_select = {
    .name = "select",
    .flags = OP_EXACT,
    TAKES(3),
    .operands = "condition, a, b",
    .summary = "a where the condition, a bool or an integer, is not zero, and "
               "b elsewhere.",
    .infer = infer_select,
    .expand = expand_select,
};

struct accel_value *accel_graph_select(struct accel_graph *graph,
                                       struct accel_value *condition,
                                       struct accel_value *a,
                                       struct accel_value *b)
{
    return graph_add(graph, &(struct accel_value){ .op = &op_select,
                                                   INPUTS(condition, a, b) });
}

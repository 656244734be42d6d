/* SPDX-License-Identifier: MIT */
/* A copy of a value, with rows written or added to it by their indices. */
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "kernels/abi.h"

enum {
    BASE,
    INDICES,
    ROWS
};

enum {
    PUT_MODE
};

static enum accel_status infer_put(struct accel_value *node)
{
    const struct accel_value *base = node->inputs[BASE];
    const struct accel_value *indices = node->inputs[INDICES];
    const struct accel_value *rows = node->inputs[ROWS];

    TRY(node_check_integer(node, indices));
    if (base->rank != 3 || indices->rank != 2 ||
        indices->shape[0] != base->shape[0] ||
        !node_has_shape(rows, 3,
                        (accel_dim[]){ base->shape[0], indices->shape[1],
                                       base->shape[2] })) {
        return node_invalid(node,
                            "%s, %s and %s are not [B, R, W], [B, T] and "
                            "[B, T, W]",
                            node_shape_text(base).text,
                            node_shape_text(indices).text,
                            node_shape_text(rows).text);
    }
    TRY(dtype_is_float(base->dtype) ? node_check_float(node, rows)
                                    : node_check_integer(node, rows));
    node->dtype = base->dtype;
    node_shape_like(node, base);
    return ACCEL_OK;
}

static enum accel_status lower_put(struct program *program,
                                   const struct accel_value *node)
{
    const struct layout tensors[] = {
        [PUT_INDICES] = layout_of(node->inputs[INDICES]),
        [PUT_ROWS] = layout_of(node->inputs[ROWS]),
        [PUT_OUTPUT] = layout_of(node),
    };
    enum put_mode sum =
        dtype_is_float(node->dtype) ? PUT_ADD_FLOATS : PUT_ADD_INTEGERS;
    struct qnpu_launch *launch;
    struct packet packet;

    TRY(lower_copy(program, node, tensors[PUT_OUTPUT],
                   layout_of(node->inputs[BASE])));
    launch = packet_begin_launch(&packet, program, node, &kernel_put);
    packet_set(&packet, &launch->grid[0],
               dim_div_up(node_dims(node), node->shape[2], ROW_CHUNK));
    packet_set(&packet, &launch->grid[1], node->shape[0]);
    launch->args[PUT_ARG_MODE] =
        node->attr[PUT_MODE] == ACCEL_PUT_ADD ? sum : PUT_REPLACE;
    packet_add_tensors(&packet, tensors, PUT_OUTPUT + 1, PUT_OUTPUT);
    return packet_end(&packet);
}

/* Batches and columns are independent, so either can be sharded. */
static int link_put(const struct accel_value *node, unsigned input,
                    unsigned axis)
{
    return axis == 1 ? LINK_WHOLE : (int)axis;
}

const struct op op_put = {
    .name = "put",
    TAKES(3),
    .attrs[PUT_MODE] = { "mode", ATTR_ENUM, ATTR_NAMES("replace", "add") },
    .infer = infer_put,
    .lower = lower_put,
    .link = link_put,
};

struct accel_value *accel_graph_put(struct accel_graph *graph,
                                    struct accel_value *x,
                                    struct accel_value *indices,
                                    struct accel_value *rows,
                                    enum accel_put_mode mode)
{
    struct accel_value draft = { .op = &op_put,
                                 INPUTS(x, indices, rows),
                                 .attr[PUT_MODE] = mode };

    return graph_add(graph, &draft);
}

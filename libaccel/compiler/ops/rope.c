/* SPDX-License-Identifier: MIT */
/* Rotary position embedding. */
#include "compiler/backend/packet.h"
#include "compiler/expand/products.h"
#include "kernels/abi.h"

enum {
    X,
    POSITIONS,
    FREQUENCIES
};
enum {
    ROPE_STYLE
};

static accel_dim rotated_size(const struct accel_value *node)
{
    return dim_mul(node_dims(node), node->inputs[FREQUENCIES]->shape[0], 2);
}

static enum accel_status check_rope(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[X];
    const struct accel_value *frequencies = node->inputs[FREQUENCIES];

    if (x->rank < 3 || x->rank > 4 || frequencies->rank != 1) {
        return node_invalid(
            node,
            "it takes [batch, tokens, heads, D] and a vector of "
            "frequencies, not %s and %s",
            node_shape_text(x).text, node_shape_text(frequencies).text);
    }
    TRY(node_check_float(node, x));
    TRY(node_check_float(node, frequencies));
    TRY(node_check_integer(node, node->inputs[POSITIONS]));
    TRY(node_check_broadcast(node, node->inputs[POSITIONS], x->rank - 2,
                             x->shape));
    node->dtype = x->dtype;
    node_shape_like(node, x);
    return node_require(node, rotated_size(node), node_inner_dim(x, 0),
                        "the pairs take more elements than a head has");
}

static bool is_wide(const struct accel_value *node)
{
    return dtype_is_wide(node->inputs[X]->dtype) ||
           dtype_is_wide(node->inputs[FREQUENCIES]->dtype);
}

static enum accel_status infer_rope(struct accel_value *node)
{
    return is_wide(node) ? node_invalid(node, "its kernel takes no f64")
                         : check_rope(node);
}

static struct accel_value *build_rope(struct call *call)
{
    if (!is_wide(&call->draft)) {
        return call_add_node(call);
    }
    BUILD_TRY(call->graph, check_rope(&call->draft));
    return rope_in_steps(&call->draft, call->args[ROPE_STYLE].integer);
}

/* Splits a head into [pairs, 2], so that one kernel serves both styles. */
static struct layout as_pairs(const struct accel_value *node,
                              const struct accel_value *value)
{
    struct dim_table *dims = node_dims(node);
    accel_dim pairs = node->inputs[FREQUENCIES]->shape[0];
    struct layout layout = layout_of(value);
    accel_dim stride = layout.stride[0];

    for (unsigned dim = QNPU_DIMS - 1; dim > 1; dim--) {
        layout_swap(&layout, dim, dim - 1);
    }
    layout.size[0] = pairs;
    layout.size[1] = 2;
    if (node->attr[ROPE_STYLE] == ACCEL_ROPE_HALVES) {
        layout.stride[1] = dim_mul(dims, stride, pairs);
    } else {
        layout.stride[0] = dim_mul(dims, stride, 2);
        layout.stride[1] = stride;
    }
    return layout;
}

static enum accel_status copy_unrotated(struct program *program,
                                        const struct accel_value *node)
{
    struct layout dst = layout_of(node), src = layout_of(node->inputs[X]);
    accel_dim start = rotated_size(node);
    accel_dim count = dim_sub(node_dims(node), dst.size[0], start);

    if (count == 0) {
        return ACCEL_OK;
    }
    layout_slice(&dst, 0, start, count);
    layout_slice(&src, 0, start, count);
    return lower_copy(program, node, dst, src);
}

static enum accel_status lower_rope(struct program *program,
                                    const struct accel_value *node)
{
    struct layout tensors[] = {
        [ROPE_INPUT] = as_pairs(node, node->inputs[X]),
        [ROPE_OUTPUT] = as_pairs(node, node),
        [ROPE_POSITIONS] = layout_of(node->inputs[POSITIONS]),
        [ROPE_FREQUENCIES] = layout_of(node->inputs[FREQUENCIES]),
    };
    accel_dim *grid = tensors[ROPE_POSITIONS].size;
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_rope);

    grid[0] = node_inner_dim(node, 2);
    grid[1] = node_inner_dim(node, 3);
    packet_set_sizes(&packet, launch->grid, grid, 2);
    packet_add_tensors(&packet, tensors, ROPE_FREQUENCIES + 1, ROPE_OUTPUT);
    TRY(packet_end(&packet));
    return copy_unrotated(program, node);
}

static bool rope_follows_rows(const struct accel_value *node, unsigned input)
{
    return input == X ||
           (input == POSITIONS && node->inputs[input]->rank == node->rank - 2);
}

static int link_rope(const struct accel_value *node, unsigned input,
                     unsigned axis)
{
    return input == POSITIONS ? link_broadcast(node, input, axis) - 2
                              : link_leading_axes(node, input, axis);
}

#define STYLES ATTR_NAMES("halves", "interleaved")

const struct op op_rope = {
    .name = "rope",
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES(3),
    .operands = "x, positions, frequencies",
    .summary = "Rotary position embedding; see accel_graph_rope().",
    .build = build_rope,
    PARAMS({ "style", ATTR_ENUM, STYLES, PRESET(ACCEL_ROPE_HALVES) }),
    .attrs[ROPE_STYLE] = { "style", ATTR_ENUM, STYLES },
    .infer = infer_rope,
    .lower = lower_rope,
    .follows_rows = rope_follows_rows,
    .link = link_rope,
};

struct accel_value *accel_graph_rope(struct accel_graph *graph,
                                     struct accel_value *x,
                                     struct accel_value *positions,
                                     struct accel_value *frequencies,
                                     enum accel_rope_style style)
{
    return accel_graph_op(graph, "rope", OPERANDS(x, positions, frequencies),
                          ATTRS({ "style", style }));
}

/* SPDX-License-Identifier: MIT */
/* Sums, means or maxima of bags of a table's rows, with no gather between. */
#include "compiler/ops/indexed.h"

/* The inputs are the kernel's tensors, in their order. */
static enum accel_status check_types(const struct accel_value *node)
{
    const struct accel_value *table = node->inputs[BAG_TABLE];
    const struct accel_value *weights = node->inputs[BAG_WEIGHTS];

    if (node->attr[BAG_MODE] == ACCEL_BAG_MEAN) {
        TRY(node_check_float(node, table));
    }
    TRY(dtype_is_float(table->dtype) ? node_check_float(node, weights)
                                     : node_check_integer(node, weights));
    TRY(node_check_integer(node, node->inputs[BAG_INDICES]));
    return node_check_integer(node, node->inputs[BAG_OFFSETS]);
}

static enum accel_status infer_bag(struct accel_value *node)
{
    struct accel_value *const *in = node->inputs;

    TRY(check_types(node));
    if (in[BAG_TABLE]->rank != 2 || in[BAG_INDICES]->rank != 1 ||
        in[BAG_OFFSETS]->rank != 1) {
        return node_invalid(node,
                            "%s, %s and %s are not a matrix and two vectors",
                            node_shape_text(in[BAG_TABLE]).text,
                            node_shape_text(in[BAG_INDICES]).text,
                            node_shape_text(in[BAG_OFFSETS]).text);
    }
    TRY(node_check_broadcast(node, in[BAG_WEIGHTS], 1, in[BAG_INDICES]->shape));
    node->dtype = in[BAG_TABLE]->dtype;
    node_shape_like(node, in[BAG_TABLE]);
    node->shape[0] = in[BAG_OFFSETS]->shape[0];
    return ACCEL_OK;
}

static bool is_one(const struct accel_value *x)
{
    uint64_t one = x->dtype == ACCEL_F64      ? double_bits(1)
                   : dtype_is_float(x->dtype) ? float_bits(1)
                                              : 1;

    return x->op == &op_scalar && (uint64_t)x->attr[SCALAR_LANE] == one;
}

static enum accel_status lower_bag(struct program *program,
                                   const struct accel_value *node)
{
    struct layout indices = layout_of(node->inputs[BAG_INDICES]);
    const struct layout tensors[] = {
        [BAG_TABLE] = layout_of(node->inputs[BAG_TABLE]),
        [BAG_INDICES] = indices,
        [BAG_OFFSETS] = layout_of(node->inputs[BAG_OFFSETS]),
        [BAG_WEIGHTS] = layout_broadcast(node->inputs[BAG_WEIGHTS], &indices),
        [BAG_OUTPUT] = layout_of(node),
    };
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_embedding_bag);

    packet_set(&packet, &launch->grid[0],
               dim_div_up(node_dims(node), node->shape[1], BAG_COLUMNS));
    packet_set(&packet, &launch->grid[1],
               dim_div_up(node_dims(node), node->shape[0], BAG_BLOCK));
    launch->args[BAG_ARG_MAX] = node->attr[BAG_MODE] == ACCEL_BAG_MAX;
    launch->args[BAG_ARG_MEAN] = node->attr[BAG_MODE] == ACCEL_BAG_MEAN;
    launch->args[BAG_ARG_WEIGHTED] = !is_one(node->inputs[BAG_WEIGHTS]);
    launch->args[BAG_ARG_PADDING] = node->attr[BAG_PADDING] + 1;
    packet_add_tensors(&packet, tensors, BAG_OUTPUT + 1, BAG_OUTPUT);
    return packet_end(&packet);
}

static int link_bag(const struct accel_value *node, unsigned input,
                    unsigned axis)
{
    if (input != BAG_TABLE || axis > 0) {
        return input == BAG_TABLE ? 1 : LINK_WHOLE;
    }
    return node->attr[BAG_MODE] != ACCEL_BAG_MAX &&
                   table_can_be_sharded(node->inputs[BAG_TABLE])
               ? LINK_SUMMED
               : LINK_WHOLE;
}

const struct op op_embedding_bag = {
    .name = "embedding_bag",
    .flags = OP_ANY_FLOAT_RESULT | OP_LOOKS_UP,
    TAKES(BAG_OUTPUT),
    .operands = "table, indices, offsets, weights",
    .summary = "Row i reduces weights[j] * table[indices[j]] over the j from "
               "offsets[i] up to the next offset, or to the end. An empty bag "
               "gives zeros. An entry whose index is padding adds nothing, "
               "but a mean counts it.",
    .attrs[BAG_MODE] = BAG_MODE_ATTR,
    .attrs[BAG_PADDING] = BAG_PADDING_ATTR,
    .infer = infer_bag,
    .lower = lower_bag,
    .link = link_bag,
};

struct accel_value *accel_graph_embedding_bag(struct accel_graph *graph,
                                              enum accel_bag_mode mode,
                                              struct accel_value *table,
                                              struct accel_value *indices,
                                              struct accel_value *offsets,
                                              struct accel_value *weights)
{
    struct accel_value draft = {
        .op = &op_embedding_bag,
        INPUTS(table, indices, offsets, weights),
        .attr[BAG_MODE] = mode,
        .attr[BAG_PADDING] = -1,
    };

    return graph_add(graph, &draft);
}

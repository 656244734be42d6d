/* SPDX-License-Identifier: MIT */
/* Sums, means or maxima of bags of a table's rows, with no gather between. */
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "kernels/abi.h"

/* The inputs are the kernel's tensors, in their order. */
enum {
    BAG_MODE
};

static enum accel_status infer_bag(struct accel_value *node)
{
    struct accel_value *const *in = node->inputs;

    TRY(node_check_float(node, in[BAG_TABLE]));
    TRY(node_check_float(node, in[BAG_WEIGHTS]));
    TRY(node_check_integer(node, in[BAG_INDICES]));
    TRY(node_check_integer(node, in[BAG_OFFSETS]));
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

static enum accel_status lower_bag(struct program *program,
                                   const struct accel_value *node)
{
    static const enum reduce_kind kinds[] = {
        [ACCEL_BAG_SUM] = REDUCE_SUM,
        [ACCEL_BAG_MEAN] = REDUCE_MEAN,
        [ACCEL_BAG_MAX] = REDUCE_MAX,
    };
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
               dim_div_up(node_dims(node), node->shape[1], ROW_CHUNK));
    packet_set(&packet, &launch->grid[1], node->shape[0]);
    launch->args[BAG_ARG_KIND] = kinds[node->attr[BAG_MODE]];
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
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES(BAG_OUTPUT),
    .attrs[BAG_MODE] = { "mode", ATTR_ENUM, ATTR_NAMES("sum", "mean", "max") },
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
    };

    return graph_add(graph, &draft);
}

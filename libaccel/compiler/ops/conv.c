/* SPDX-License-Identifier: MIT */
/* Convolution in two dimensions, on the MME. */
#include "compiler/backend/packet.h"
#include "compiler/ops/window.h"
#include "util/sized_struct.h"

static enum accel_status check_filters(const struct accel_value *node)
{
    const struct accel_value *x = node->inputs[INPUT],
                             *weights = node->inputs[WEIGHTS];
    int64_t groups = node->attr[GROUPS];

    for (unsigned axis = 0; axis < RANK; axis++) {
        if (!dim_is_number(weights->shape[axis]) || weights->shape[axis] < 1 ||
            weights->shape[axis] > QNPU_CONV_MAX_SIZE) {
            return node_invalid(
                node,
                "the sizes of the weights, %s, are not numbers from 1 to %d",
                node_shape_text(weights).text, QNPU_CONV_MAX_SIZE);
        }
    }
    if (weights->shape[0] % groups ||
        weights->shape[AXIS_CHANNEL] * groups != x->shape[AXIS_CHANNEL]) {
        return node_invalid(
            node, "weights %s with groups=%d do not fit the channels of %s",
            node_shape_text(weights).text, (int)groups,
            node_shape_text(x).text);
    }
    if (weights->shape[AXIS_HEIGHT] * weights->shape[AXIS_WIDTH] >
        QNPU_CONV_MAX_TERMS / weights->shape[AXIS_CHANNEL]) {
        return node_invalid(node, "a filter of %s has more than %d weights",
                            node_shape_text(weights).text, QNPU_CONV_MAX_TERMS);
    }
    return ACCEL_OK;
}

static enum accel_status infer_conv(struct accel_value *node)
{
    const struct accel_value *weights = node->inputs[WEIGHTS];

    TRY(matmul_check_types(node));
    TRY(check_rank(node, node->inputs[INPUT]));
    TRY(check_rank(node, weights));
    TRY(check_filters(node));
    node_shape_like(node, node->inputs[INPUT]);
    node->shape[AXIS_CHANNEL] = weights->shape[0];
    for (unsigned side = 0; side < 2; side++) {
        TRY(infer_side(node, side,
                       (weights->shape[AXIS_HEIGHT + side] - 1) *
                               node->attr[DILATION + side] +
                           1));
    }
    return matmul_check_addends(node);
}

static void set_operand(struct packet *packet, struct qnpu_matrix *operand,
                        const struct accel_value *value, enum access access)
{
    struct layout layout = layout_of(value);

    operand->dtype = layout.base->dtype;
    packet_set_view(packet, &operand->view, &layout, access);
}

static enum accel_status lower_conv(struct program *program,
                                    const struct accel_value *node)
{
    const struct accel_value *x = node->inputs[INPUT],
                             *weights = node->inputs[WEIGHTS];
    unsigned first_addend = node->op->factors;
    struct packet packet;
    struct qnpu_conv *conv = packet_begin(
        &packet, program, node, QNPU_ENGINE_MME, QNPU_OP_CONV, sizeof(*conv));

    packet_set(&packet, &conv->images, x->shape[AXIS_IMAGE]);
    conv->groups = node->attr[GROUPS];
    conv->in_channels = weights->shape[AXIS_CHANNEL];
    conv->out_channels = weights->shape[0] / node->attr[GROUPS];
    conv->alpha = node->attr[MATMUL_ALPHA];
    for (unsigned side = 0; side < 2; side++) {
        struct qnpu_conv_axis *axis = &conv->axis[1 - side];

        packet_set(&packet, &axis->input, x->shape[AXIS_HEIGHT + side]);
        packet_set(&packet, &axis->output, node->shape[AXIS_HEIGHT + side]);
        axis->window = weights->shape[AXIS_HEIGHT + side];
        axis->stride = node->attr[STRIDE + side];
        axis->dilation = node->attr[DILATION + side];
        axis->pad = node->attr[PAD_BEFORE + side];
    }
    set_operand(&packet, &conv->output, node, ACCESS_WRITE);
    set_operand(&packet, &conv->input, x, ACCESS_READ);
    set_operand(&packet, &conv->weights, weights, ACCESS_READ);
    for (unsigned i = first_addend; i < node->input_count; i++) {
        bool bias = i == first_addend && matmul_is_bias(node, node->inputs[i]);

        set_operand(&packet, bias ? &conv->bias : &conv->addend,
                    node->inputs[i], ACCESS_READ);
    }
    return packet_end(&packet);
}

static bool conv_follows_rows(const struct accel_value *node, unsigned input)
{
    return input != WEIGHTS && follows_rows_if_same_rank(node, input);
}

/* Shards by images and, if there is one group, also by filters or channels. */
static int link_conv(const struct accel_value *node, unsigned input,
                     unsigned axis)
{
    bool is_factor = input < node->op->factors;
    int link = is_factor ? (int)axis : link_broadcast(node, input, axis);

    if (link == AXIS_IMAGE && input != 1) {
        return link;
    }
    if (link > AXIS_CHANNEL || node->attr[GROUPS] != 1) {
        return LINK_WHOLE;
    }
    return is_factor && link == AXIS_CHANNEL ? matmul_link_terms(node)
                                             : AXIS_CHANNEL;
}

const struct op op_conv2d = {
    .name = "conv2d",
    .flags = OP_CHANNELS_INNERMOST,
    TAKES_BETWEEN(2, 4),
    .factors = 2,
    .row_dims = 1 << DIM_X | 1 << DIM_Y,
    .attrs[MATMUL_ALPHA] = { "alpha", ATTR_F32 },
    WINDOW_ATTRS,
    .attrs[DILATION] = NUMBER("dilation_y", 1),
    .attrs[DILATION + 1] = NUMBER("dilation_x", 1),
    .attrs[GROUPS] = NUMBER("groups", 1),
    .infer = infer_conv,
    .lower = lower_conv,
    .follows_rows = conv_follows_rows,
    .link = link_conv,
};

/*
 * The layout pass cannot change the layout of the caller's tensors. So this
 * copies one whose channels are not adjacent, if the MME would otherwise gather
 * it many times.
 */
static struct accel_value *channels_last(struct accel_graph *graph,
                                         struct accel_value *x)
{
    const struct op *op = node_base(x)->op;

    if (layout_of(x).stride[DIM_CHANNEL] == 1 || x->shape[AXIS_CHANNEL] == 1 ||
        (op != &op_input && op != &op_constant && op != &op_folded)) {
        return x;
    }
    x = accel_graph_transpose(graph, accel_graph_transpose(graph, x, 1, 2), 2,
                              3);
    x = graph_add_copy(graph, x);
    return accel_graph_transpose(graph, accel_graph_transpose(graph, x, 2, 3),
                                 1, 2);
}

struct accel_value *accel_graph_conv2d(struct accel_graph *graph,
                                       struct accel_value *x,
                                       struct accel_value *weights,
                                       const struct accel_conv_options *options,
                                       enum accel_dtype dtype)
{
    struct accel_value draft = {
        .op = &op_conv2d,
        INPUTS(x, weights),
        .attr[MATMUL_ALPHA] = float_bits(1),
        .dtype = dtype,
    };
    struct accel_conv_options own = { 0 };
    enum accel_status status;

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    status =
        sized_struct_read(&own, sizeof(own), options, "accel_conv_options");
    if (status != ACCEL_OK) {
        return graph_fail(graph, status);
    }
    if (own.reserved) {
        return draft_invalid(&draft,
                             "the options' reserved field must be zero");
    }
    for (unsigned side = 0; side < 2; side++) {
        draft.attr[STRIDE + side] = or_else(own.stride[side], 1);
        draft.attr[PAD_BEFORE + side] = own.pad_before[side];
        draft.attr[PAD_AFTER + side] = own.pad_after[side];
        draft.attr[DILATION + side] = or_else(own.dilation[side], 1);
    }
    draft.attr[GROUPS] = or_else(own.groups, 1);
    if (x->rank == RANK && weights->rank == RANK) {
        draft.inputs[INPUT] = channels_last(graph, x);
        draft.inputs[WEIGHTS] = channels_last(graph, weights);
    }
    return graph_add(graph, &draft);
}

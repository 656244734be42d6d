/* SPDX-License-Identifier: MIT */
/*
 * Convolution in two dimensions, on the MME. conv2d has its channels on axis 1
 * of every operand, and conv2d_nhwc on the last axis.
 */
#include "compiler/backend/packet.h"
#include "compiler/expand/products.h"
#include "util/sized_struct.h"

enum {
    INPUT,
    WEIGHTS
};
/* The axes of conv2d. In the weights, the first is the filter. */
enum {
    IMAGE,
    CHANNEL,
    HEIGHT,
    WIDTH,
    RANK
};

static bool is_nhwc(const struct accel_value *node)
{
    return node->op == &op_conv2d_nhwc;
}

/* Where @node and its operands have the axis that conv2d has at @axis. */
static unsigned axis_in(const struct accel_value *node, unsigned axis)
{
    static const unsigned nhwc[RANK] = { 0, 3, 1, 2 };

    return is_nhwc(node) ? nhwc[axis] : axis;
}

static accel_dim size_of(const struct accel_value *node, unsigned input,
                         unsigned axis)
{
    return node->inputs[input]->shape[axis_in(node, axis)];
}

static enum accel_status check_filters(const struct accel_value *node)
{
    const struct accel_value *x = node->inputs[INPUT],
                             *weights = node->inputs[WEIGHTS];
    int64_t groups = node->attr[CONV_GROUPS];

    if (x->rank != RANK || weights->rank != RANK) {
        return node_invalid(
            node, "%s does not have four axes",
            node_shape_text(x->rank != RANK ? x : weights).text);
    }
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
        size_of(node, WEIGHTS, CHANNEL) * groups !=
            size_of(node, INPUT, CHANNEL)) {
        return node_invalid(
            node, "weights %s with groups=%d do not fit the channels of %s",
            node_shape_text(weights).text, (int)groups,
            node_shape_text(x).text);
    }
    if (!conv2d_takes(weights)) {
        return node_invalid(node, "a filter of %s has more than %d weights",
                            node_shape_text(weights).text, QNPU_CONV_MAX_TERMS);
    }
    return ACCEL_OK;
}

/* Sets the height (@side 0) or the width. */
static enum accel_status infer_side(struct accel_value *node, unsigned side)
{
    struct dim_table *dims = node_dims(node);
    accel_dim *size = &node->shape[axis_in(node, HEIGHT + side)];

    if (is_nhwc(node)) {
        *size = node->attr[CONV_OUTPUTS + side];
        return node_require(node, 0, *size, "a size is negative");
    }

    int64_t stride = node->attr[CONV_STRIDE + side];
    int64_t reach = (size_of(node, WEIGHTS, HEIGHT + side) - 1) *
                        node->attr[CONV_DILATION + side] +
                    1;
    accel_dim padded = dim_add(dims, *size,
                               node->attr[CONV_PAD_BEFORE + side] +
                                   node->attr[CONV_PAD_AFTER + side]);

    TRY(node_require(node, reach, padded,
                     side ? "the window is wider than the padded input"
                          : "the window is higher than the padded input"));
    /* Where the guard may fail, the size's range must still not be negative. */
    *size = dim_div(
        dims,
        dim_max(dims, dim_add(dims, dim_sub(dims, padded, reach), stride), 0),
        stride);
    return ACCEL_OK;
}

static enum accel_status infer_conv(struct accel_value *node)
{
    TRY(matmul_check_types(node));
    TRY(check_filters(node));
    node_shape_like(node, node->inputs[INPUT]);
    node->shape[axis_in(node, CHANNEL)] = node->inputs[WEIGHTS]->shape[0];
    TRY(infer_side(node, 0));
    TRY(infer_side(node, 1));
    return matmul_check_addends(node);
}

/* The packet's dimensions are x, y, channel and image. */
static void set_operand(struct packet *packet, struct qnpu_matrix *operand,
                        const struct accel_value *value, enum access access)
{
    struct layout layout = layout_of(value);

    if (is_nhwc(packet->task.node)) {
        layout_swap(&layout, 0, 1);
        layout_swap(&layout, 1, 2);
    }
    operand->dtype = value->dtype;
    packet_set_view(packet, &operand->view, &layout, access);
}

static enum accel_status lower_conv(struct program *program,
                                    const struct accel_value *node)
{
    unsigned first_addend = node->op->factors;
    struct packet packet;
    struct qnpu_conv *conv = packet_begin(
        &packet, program, node, QNPU_ENGINE_MME, QNPU_OP_CONV, sizeof(*conv));

    packet_set(&packet, &conv->images, size_of(node, INPUT, IMAGE));
    conv->groups = node->attr[CONV_GROUPS];
    conv->in_channels = size_of(node, WEIGHTS, CHANNEL);
    conv->out_channels =
        size_of(node, WEIGHTS, IMAGE) / node->attr[CONV_GROUPS];
    conv->alpha = node->attr[MATMUL_ALPHA];
    conv->flags = node->attr[CONV_SKIP_PADDING] ? QNPU_CONV_SKIP_PADDING : 0;
    for (unsigned side = 0; side < 2; side++) {
        struct qnpu_conv_axis *axis = &conv->axis[1 - side];

        packet_set(&packet, &axis->input, size_of(node, INPUT, HEIGHT + side));
        packet_set(&packet, &axis->output,
                   node->shape[axis_in(node, HEIGHT + side)]);
        axis->window = size_of(node, WEIGHTS, HEIGHT + side);
        axis->stride = node->attr[CONV_STRIDE + side];
        axis->dilation = node->attr[CONV_DILATION + side];
        axis->pad = node->attr[CONV_PAD_BEFORE + side];
    }
    set_operand(&packet, &conv->output, node, ACCESS_WRITE);
    set_operand(&packet, &conv->input, node->inputs[INPUT], ACCESS_READ);
    set_operand(&packet, &conv->weights, node->inputs[WEIGHTS], ACCESS_READ);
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
    int channel = (int)axis_in(node, CHANNEL);

    if (link == IMAGE && input != WEIGHTS) {
        return link;
    }
    if ((link != IMAGE && link != channel) || node->attr[CONV_GROUPS] != 1) {
        return LINK_WHOLE;
    }
    return is_factor && link == channel ? matmul_link_terms(node) : channel;
}

#define NUMBER(name, least)                                          \
    {                                                                \
        name, ATTR_NUMBER, .min = (least), .max = QNPU_CONV_MAX_SIZE \
    }
#define CONV_OP                                                         \
    TAKES_BETWEEN(2, 4),                                                \
        .factors = 2, .attrs[MATMUL_ALPHA] = { "alpha", ATTR_F32 },     \
        .attrs[CONV_STRIDE] = NUMBER("stride_y", 1),                    \
        .attrs[CONV_STRIDE + 1] = NUMBER("stride_x", 1),                \
        .attrs[CONV_PAD_BEFORE] = NUMBER("top", 0),                     \
        .attrs[CONV_PAD_BEFORE + 1] = NUMBER("left", 0),                \
        .attrs[CONV_DILATION] = NUMBER("dilation_y", 1),                \
        .attrs[CONV_DILATION + 1] = NUMBER("dilation_x", 1),            \
        .attrs[CONV_GROUPS] = NUMBER("groups", 1), .infer = infer_conv, \
        .lower = lower_conv, .follows_rows = conv_follows_rows,         \
        .link = link_conv

const struct op op_conv2d = {
    .name = "conv2d",
    .flags = OP_CHANNELS_INNERMOST,
    .row_dims = 1 << 0 | 1 << 1,
    .attrs[CONV_PAD_AFTER] = NUMBER("bottom", 0),
    .attrs[CONV_PAD_AFTER + 1] = NUMBER("right", 0),
    CONV_OP,
};

const struct op op_conv2d_nhwc = {
    .name = "conv2d_nhwc",
    .row_dims = 1 << 1 | 1 << 2,
    .attrs[CONV_OUTPUTS] = { "height", ATTR_SIZE },
    .attrs[CONV_OUTPUTS + 1] = { "width", ATTR_SIZE },
    .attrs[CONV_SKIP_PADDING] = { "skip_padding", ATTR_BOOL },
    CONV_OP,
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

    if (x->rank != RANK || x->shape[CHANNEL] == 1 ||
        layout_of(x).stride[layout_dim(x, CHANNEL)] == 1 ||
        (op != &op_input && op != &op_constant && op != &op_folded)) {
        return x;
    }
    x = graph_add_copy(graph, graph_permute(graph, x, ORDER(0, 2, 3, 1)));
    return graph_permute(graph, x, ORDER(0, 3, 1, 2));
}

static int64_t at_least_one(uint32_t number)
{
    return number ? number : 1;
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
    };
    struct accel_conv_options own = { 0 };
    struct factors factors;

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    BUILD_TRY(graph, sized_struct_read(&own, sizeof(own), options,
                                       "accel_conv_options"));
    if (own.reserved) {
        return draft_invalid(&draft,
                             "the options' reserved field must be zero");
    }
    if (!factors_convert(&factors, &draft, dtype)) {
        return NULL;
    }
    for (unsigned side = 0; side < 2; side++) {
        draft.attr[CONV_STRIDE + side] = at_least_one(own.stride[side]);
        draft.attr[CONV_PAD_BEFORE + side] = own.pad_before[side];
        draft.attr[CONV_PAD_AFTER + side] = own.pad_after[side];
        draft.attr[CONV_DILATION + side] = at_least_one(own.dilation[side]);
    }
    draft.attr[CONV_GROUPS] = at_least_one(own.groups);
    draft.inputs[INPUT] = channels_last(graph, factors.a);
    draft.inputs[WEIGHTS] = channels_last(graph, factors.b);
    draft.dtype = factors.stored;
    return graph_convert(graph, graph_add(graph, &draft), factors.result);
}

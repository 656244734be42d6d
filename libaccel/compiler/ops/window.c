/* SPDX-License-Identifier: MIT */
/* Ops that slide a window over images: convolution and pooling. */
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "kernels/abi.h"
#include "util/sized_struct.h"

/* The inputs, the axes of a shape, and the dimensions of a layout. */
enum {
    INPUT,
    WEIGHTS
};
enum {
    AXIS_IMAGE,
    AXIS_CHANNEL,
    AXIS_HEIGHT,
    AXIS_WIDTH,
    RANK
};
enum {
    DIM_X,
    DIM_Y,
    DIM_CHANNEL
};

/* Each of the pairs is for the height and then for the width. */
enum {
    POOL_KIND = MATMUL_ALPHA,
    STRIDE = 1,
    PAD_BEFORE = 3,
    PAD_AFTER = 5,
    DILATION = 7,
    POOL_WINDOW = DILATION,
    GROUPS = 9,
};

#define NUMBER(name, least)                                          \
    {                                                                \
        name, ATTR_NUMBER, .min = (least), .max = QNPU_CONV_MAX_SIZE \
    }
#define WINDOW_ATTRS                            \
    .attrs[STRIDE] = NUMBER("stride_y", 1),     \
    .attrs[STRIDE + 1] = NUMBER("stride_x", 1), \
    .attrs[PAD_BEFORE] = NUMBER("top", 0),      \
    .attrs[PAD_BEFORE + 1] = NUMBER("left", 0), \
    .attrs[PAD_AFTER] = NUMBER("bottom", 0),    \
    .attrs[PAD_AFTER + 1] = NUMBER("right", 0)

static enum accel_status check_rank(const struct accel_value *node,
                                    const struct accel_value *operand)
{
    if (operand->rank != RANK) {
        return node_invalid(node, "%s does not have four axes",
                            node_shape_text(operand).text);
    }
    return ACCEL_OK;
}

/* Sets the height (@side 0) or the width, for a window that spans @reach. */
static enum accel_status infer_side(struct accel_value *node, unsigned side,
                                    accel_dim reach)
{
    struct dim_table *dims = node_dims(node);
    int64_t stride = node->attr[STRIDE + side];
    accel_dim padded =
        dim_add(dims, node->inputs[INPUT]->shape[AXIS_HEIGHT + side],
                node->attr[PAD_BEFORE + side] + node->attr[PAD_AFTER + side]);

    TRY(node_require(node, reach, padded,
                     side ? "the window is wider than the padded input"
                          : "the window is higher than the padded input"));
    /* Where the guard may fail, the size's range must still not be negative. */
    node->shape[AXIS_HEIGHT + side] = dim_div(
        dims,
        dim_max(dims, dim_add(dims, dim_sub(dims, padded, reach), stride), 0),
        stride);
    return ACCEL_OK;
}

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

static int64_t or_else(uint32_t number, uint32_t otherwise)
{
    return number ? number : otherwise;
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

static enum accel_status infer_pool(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[INPUT];

    TRY(node_check_float(node, x));
    TRY(check_rank(node, x));
    node->dtype = x->dtype;
    node_shape_like(node, x);
    for (unsigned side = 0; side < 2; side++) {
        int64_t window = node->attr[POOL_WINDOW + side];
        int64_t before = node->attr[PAD_BEFORE + side],
                after = node->attr[PAD_AFTER + side];

        if (before >= window || after >= window) {
            return node_invalid(
                node, "padding of %d and %d is not less than the window's %d",
                (int)before, (int)after, (int)window);
        }
        TRY(node_require(node, 1, x->shape[AXIS_HEIGHT + side],
                         "the input has no pixels"));
        TRY(infer_side(node, side, window));
    }
    return ACCEL_OK;
}

static void add_image(struct packet *packet, const struct accel_value *value,
                      enum access access)
{
    struct layout layout = layout_of(value);

    layout_swap(&layout, DIM_CHANNEL, DIM_Y);
    layout_swap(&layout, DIM_Y, DIM_X);
    packet_add_tensor(packet, &layout, access);
}

static enum accel_status lower_pool(struct program *program,
                                    const struct accel_value *node)
{
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_pool);

    packet_set(
        &packet, &launch->grid[0],
        dim_div_up(node_dims(node), node->shape[AXIS_CHANNEL], ROW_CHUNK));
    packet_set(&packet, &launch->grid[1], node->shape[AXIS_HEIGHT]);
    packet_set(&packet, &launch->grid[2], node->shape[AXIS_IMAGE]);
    launch->args[POOL_ARG_MAX] = node->attr[POOL_KIND] == ACCEL_POOL_MAX;
    if (node->attr[POOL_KIND] == ACCEL_POOL_MEAN_WITH_PADDING) {
        launch->args[POOL_ARG_DIVISOR] =
            node->attr[POOL_WINDOW] * node->attr[POOL_WINDOW + 1];
    }
    for (unsigned side = 0; side < 2; side++) {
        launch->args[POOL_ARG_WINDOW + 1 - side] =
            node->attr[POOL_WINDOW + side];
        launch->args[POOL_ARG_STRIDE + 1 - side] = node->attr[STRIDE + side];
        launch->args[POOL_ARG_PAD + 1 - side] = node->attr[PAD_BEFORE + side];
    }
    add_image(&packet, node->inputs[INPUT], ACCESS_READ);
    add_image(&packet, node, ACCESS_WRITE);
    return packet_end(&packet);
}

static int link_pool(const struct accel_value *node, unsigned input,
                     unsigned axis)
{
    return axis <= AXIS_CHANNEL ? (int)axis : LINK_WHOLE;
}

const struct op op_pool2d = {
    .name = "pool2d",
    .flags = OP_KEEPS_ORDER | OP_ANY_FLOAT_RESULT,
    TAKES(1),
    .attrs[POOL_KIND] = { "kind", ATTR_ENUM,
                          ATTR_NAMES("max", "mean", "mean_with_padding") },
    WINDOW_ATTRS,
    .attrs[POOL_WINDOW] = NUMBER("height", 1),
    .attrs[POOL_WINDOW + 1] = NUMBER("width", 1),
    .infer = infer_pool,
    .lower = lower_pool,
    .link = link_pool,
    .follows_rows = follows_rows_if_same_rank,
};

struct accel_value *accel_graph_pool2d(struct accel_graph *graph,
                                       enum accel_pooling kind,
                                       struct accel_value *x,
                                       const struct accel_pool_options *options)
{
    struct accel_value draft = { .op = &op_pool2d,
                                 INPUTS(x),
                                 .attr[POOL_KIND] = kind };
    struct accel_pool_options own = { 0 };
    enum accel_status status;

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    if (!options) {
        return draft_invalid(&draft, "options is NULL");
    }
    status =
        sized_struct_read(&own, sizeof(own), options, "accel_pool_options");
    if (status != ACCEL_OK) {
        return graph_fail(graph, status);
    }
    for (unsigned side = 0; side < 2; side++) {
        draft.attr[POOL_WINDOW + side] = own.window[side];
        draft.attr[STRIDE + side] =
            or_else(own.stride[side], or_else(own.window[side], 1));
        draft.attr[PAD_BEFORE + side] = own.pad_before[side];
        draft.attr[PAD_AFTER + side] = own.pad_after[side];
    }
    return graph_add(graph, &draft);
}

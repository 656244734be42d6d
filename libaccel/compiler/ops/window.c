/* SPDX-License-Identifier: MIT */
/* Pooling. */
#include "compiler/backend/packet.h"
#include "compiler/ops/window.h"
#include "kernels/abi.h"
#include "util/sized_struct.h"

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

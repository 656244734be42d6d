/* SPDX-License-Identifier: MIT */
/* Reduces windows that slide over the last two axes of images. */
#include "qnpu/tpc.h"

#include "compiler/backend/packet.h"
#include "compiler/expand/windows.h"
#include "kernels/abi.h"
#include "util/sized_struct.h"

/* Sums of more terms than this are carried in 64-bit lanes. */
#define MOST_NARROW_TERMS 256

/* The axes of a shape. */
enum {
    AXIS_IMAGE,
    AXIS_CHANNEL,
    AXIS_HEIGHT,
    AXIS_WIDTH,
    RANK
};

/* The dimensions of the kernel's output. */
enum {
    DIM_CHANNEL,
    DIM_X,
    DIM_Y,
    DIM_IMAGE
};

/* Each of the pairs is for the height and then for the width. */
enum {
    KIND,
    STRIDE = 1,
    PAD_BEFORE = 3,
    PAD_AFTER = 5,
    SIZE = 7,
    DILATION = 9,
};

/* The first three are those of enum accel_pooling. */
static const char *const kind_names[] = {
    "max", "mean", "mean_with_padding", "sum", "product", "min", "argmax", NULL
};
static const struct {
    enum fold fold;
    enum pool_finish finish;
} kinds[] = {
    { FOLD_MAX, POOL_AS_IS },
    { FOLD_SUM, POOL_MEAN },
    { FOLD_SUM, POOL_MEAN_WITH_PADDING },
    { FOLD_SUM, POOL_AS_IS },
    { FOLD_PRODUCT, POOL_AS_IS },
    { FOLD_MIN, POOL_AS_IS },
    { FOLD_MAX, POOL_POSITION },
};

static struct window window_of(const struct accel_value *node, unsigned side)
{
    return (struct window){
        node->attr[SIZE + side],      node->attr[STRIDE + side],
        node->attr[DILATION + side],  node->attr[PAD_BEFORE + side],
        node->attr[PAD_AFTER + side],
    };
}

static enum accel_status infer_pool(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];
    enum pool_finish finish = kinds[node->attr[KIND]].finish;

    if (finish == POOL_MEAN || finish == POOL_MEAN_WITH_PADDING) {
        TRY(node_check_float(node, x));
    }
    if (x->rank != RANK) {
        return node_invalid(node, "%s does not have four axes",
                            node_shape_text(x).text);
    }
    node->dtype = finish == POOL_POSITION ? ACCEL_I64 : x->dtype;
    node_shape_like(node, x);
    for (unsigned side = 0; side < 2; side++) {
        node->shape[AXIS_HEIGHT + side] =
            window_count(node_dims(node), window_of(node, side),
                         x->shape[AXIS_HEIGHT + side]);
    }
    return ACCEL_OK;
}

static enum qnpu_tile_binary instruction_for(enum fold fold,
                                             enum accel_dtype dtype)
{
    static const enum qnpu_tile_binary instructions[][3] = {
        [FOLD_SUM] = { QNPU_BINARY_ADD, QNPU_BINARY_IADD, QNPU_BINARY_IADD },
        [FOLD_PRODUCT] = { QNPU_BINARY_MUL, QNPU_BINARY_IMUL,
                           QNPU_BINARY_IMUL },
        [FOLD_MIN] = { QNPU_BINARY_MIN, QNPU_BINARY_IMIN, QNPU_BINARY_UMIN },
        [FOLD_MAX] = { QNPU_BINARY_MAX, QNPU_BINARY_IMAX, QNPU_BINARY_UMAX },
    };

    return instructions[fold][dtype_is_float(dtype)                   ? 0
                              : dtype_kind(dtype) == QNPU_KIND_SIGNED ? 1
                                                                      : 2];
}

static struct layout channels_first(const struct accel_value *value)
{
    struct layout layout = layout_of(value);

    layout_swap(&layout, 2, 1);
    layout_swap(&layout, 1, 0);
    return layout;
}

/* Makes the images further channels, if both layouts allow that. */
static void merge_images(struct layout sides[2])
{
    struct dim_table *dims = node_dims(sides->base);
    accel_dim channels = sides->size[DIM_CHANNEL];

    for (unsigned i = 0; i < 2 && channels != 1; i++) {
        if (sides[i].stride[DIM_IMAGE] !=
            dim_mul(dims, channels, sides[i].stride[DIM_CHANNEL])) {
            return;
        }
    }
    for (struct layout *side = sides; side < sides + 2; side++) {
        if (channels == 1) {
            layout_swap(side, DIM_CHANNEL, DIM_IMAGE);
            continue;
        }
        side->size[DIM_CHANNEL] =
            dim_mul(dims, channels, side->size[DIM_IMAGE]);
        layout_slice(side, DIM_IMAGE, 0, 1);
    }
}

/* Splits x into the phases and steps of POOL_INPUT. */
static void split_columns(struct layout *input, int64_t stride)
{
    struct dim_table *dims = node_dims(input->base);
    accel_dim width = input->size[DIM_X];
    accel_dim steps = dim_max(dims, dim_div(dims, width, stride), 1);

    layout_swap(input, DIM_IMAGE, DIM_IMAGE + 1);
    layout_swap(input, DIM_Y, DIM_Y + 1);
    input->size[DIM_X] =
        dim_sub(dims, width, dim_mul(dims, dim_sub(dims, steps, 1), stride));
    input->size[DIM_X + 1] = steps;
    input->stride[DIM_X + 1] = dim_mul(dims, input->stride[DIM_X], stride);
}

static bool needs_wide_lanes(const struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];
    struct dim_table *dims = node_dims(node);

    if (dtype_is_wide(x->dtype)) {
        return true;
    }
    if (kinds[node->attr[KIND]].finish == POOL_POSITION) {
        accel_dim pixels = dim_product(dims, 2, &x->shape[AXIS_HEIGHT]);

        return dim_range(dims, pixels).max > INT32_MAX;
    }
    return kinds[node->attr[KIND]].fold == FOLD_SUM &&
           node->attr[SIZE] * node->attr[SIZE + 1] > MOST_NARROW_TERMS;
}

static enum accel_status lower_pool(struct program *program,
                                    const struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];
    enum fold fold = fold_for_type(kinds[node->attr[KIND]].fold, x->dtype);
    struct dim_table *dims = node_dims(node);
    struct layout sides[] = {
        [POOL_INPUT] = channels_first(x), [POOL_OUTPUT] = channels_first(node)
    };
    const accel_dim *size = sides[POOL_OUTPUT].size;
    bool wide = needs_wide_lanes(node);
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_pool);

    merge_images(sides);

    bool planar = sides->stride[DIM_CHANNEL] != 1 && size[DIM_X] != 1;
    /* A planar tile holds whole rows, and any other whole pixels. */
    accel_dim channels =
        planar
            ? dim_max(dims,
                      dim_div(dims, POOL_TILE, dim_max(dims, size[DIM_X], 1)),
                      1)
            : POOL_TILE;

    packet_set(&packet, &launch->grid[0], size[DIM_Y]);
    packet_set(
        &packet, &launch->grid[1],
        dim_div(dims,
                dim_add(dims, size[DIM_CHANNEL], dim_sub(dims, channels, 1)),
                channels));
    packet_set(&packet, &launch->grid[2], size[DIM_IMAGE]);
    packet_set(&packet, &launch->args[POOL_ARG_CHANNELS], channels);
    packet_set(&packet, &launch->args[POOL_ARG_WIDTH], x->shape[AXIS_WIDTH]);
    launch->args[POOL_ARG_OP] = instruction_for(fold, x->dtype);
    launch->args[POOL_ARG_IDENTITY] = fold_identity_lane(fold, x->dtype, wide);
    launch->args[POOL_ARG_FINISH] = kinds[node->attr[KIND]].finish;
    launch->args[POOL_ARG_WIDE] = wide;
    launch->args[POOL_ARG_PLANAR] = planar;
    for (unsigned side = 0; side < 2; side++) {
        struct window window = window_of(node, 1 - side);

        launch->args[POOL_ARG_WINDOW + side] = window.size;
        launch->args[POOL_ARG_STRIDE + side] = window.stride;
        launch->args[POOL_ARG_DILATION + side] = window.dilation;
        launch->args[POOL_ARG_PAD + side] = window.before;
    }
    split_columns(&sides[POOL_INPUT], node->attr[STRIDE + 1]);
    packet_add_tensors(&packet, sides, 2, POOL_OUTPUT);
    return packet_end(&packet);
}

static int link_pool(const struct accel_value *node, unsigned input,
                     unsigned axis)
{
    return axis <= AXIS_CHANNEL ? (int)axis : LINK_WHOLE;
}

#define FROM(least) ATTR_NUMBER, .min = (least), .max = WINDOW_MAX

const struct op op_pool2d = {
    .name = "pool2d",
    .flags = OP_KEEPS_ORDER | OP_ANY_FLOAT_RESULT,
    TAKES(1),
    .operands = "x",
    .summary = "Reduces each window of each channel of x [N, C, H, W], leaving "
               "out the padding. argmax gives the i64 y * W + x of the first "
               "largest element, or of the last NaN.",
    .attrs[KIND] = { "kind", ATTR_ENUM, kind_names },
    .attrs[STRIDE] = { "stride_y", FROM(1), PRESET(1) },
    .attrs[STRIDE + 1] = { "stride_x", FROM(1), PRESET(1) },
    .attrs[PAD_BEFORE] = { "top", FROM(0), PRESET(0) },
    .attrs[PAD_BEFORE + 1] = { "left", FROM(0), PRESET(0) },
    .attrs[PAD_AFTER] = { "bottom", FROM(0), PRESET(0) },
    .attrs[PAD_AFTER + 1] = { "right", FROM(0), PRESET(0) },
    .attrs[SIZE] = { "height", FROM(1) },
    .attrs[SIZE + 1] = { "width", FROM(1) },
    .attrs[DILATION] = { "dilation_y", FROM(1), PRESET(1) },
    .attrs[DILATION + 1] = { "dilation_x", FROM(1), PRESET(1) },
    .infer = infer_pool,
    .lower = lower_pool,
    .link = link_pool,
    .follows_rows = follows_rows_if_same_rank,
};

/* Unlike the op itself, this function requires a pixel in every window. */
static enum accel_status check_side(const struct accel_value *draft,
                                    unsigned side)
{
    struct window window = window_of(draft, side);
    accel_dim size = draft->inputs[0]->shape[AXIS_HEIGHT + side];

    if (window.before >= window.size || window.after >= window.size) {
        return node_invalid(
            draft, "padding of %d and %d is not less than the window's %d",
            (int)window.before, (int)window.after, (int)window.size);
    }
    TRY(node_require(draft, 1, size, "the input has no pixels"));
    return node_require(
        draft, window.size,
        dim_add(node_dims(draft), size, window.before + window.after),
        side ? "the window is wider than the padded input"
             : "the window is higher than the padded input");
}

struct accel_value *accel_graph_pool2d(struct accel_graph *graph,
                                       enum accel_pooling kind,
                                       struct accel_value *x,
                                       const struct accel_pool_options *options)
{
    struct accel_value draft = { .op = &op_pool2d,
                                 INPUTS(x),
                                 .attr[KIND] = kind };
    struct accel_pool_options own = { 0 };

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    if (!options) {
        return draft_invalid(&draft, "options is NULL");
    }
    if (kind > ACCEL_POOL_MEAN_WITH_PADDING) {
        return draft_invalid(&draft, "%u is no enum accel_pooling", kind);
    }
    BUILD_TRY(graph, sized_struct_read(&own, sizeof(own), options,
                                       "accel_pool_options"));
    for (unsigned side = 0; side < 2; side++) {
        draft.attr[SIZE + side] = own.window[side];
        draft.attr[STRIDE + side] =
            own.stride[side] ? own.stride[side] : own.window[side];
        draft.attr[DILATION + side] = 1;
        draft.attr[PAD_BEFORE + side] = own.pad_before[side];
        draft.attr[PAD_AFTER + side] = own.pad_after[side];
    }

    size_t guards = graph->guards.count;
    enum accel_status status = ACCEL_OK;

    for (unsigned side = 0; side < 2 && x->rank == RANK && !status; side++) {
        status = check_side(&draft, side);
    }

    struct accel_value *result =
        status ? graph_fail(graph, status) : graph_add(graph, &draft);

    if (!result) {
        graph->guards.count = guards;
    }
    return result;
}

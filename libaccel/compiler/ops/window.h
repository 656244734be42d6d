/* SPDX-License-Identifier: MIT */
/* What convolution and pooling share: a window that slides over images. */
#ifndef LIBACCEL_COMPILER_OPS_WINDOW_H
#define LIBACCEL_COMPILER_OPS_WINDOW_H

#include "qnpu/packets.h"

#include "compiler/ir/build.h"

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

static inline enum accel_status check_rank(const struct accel_value *node,
                                           const struct accel_value *operand)
{
    if (operand->rank != RANK) {
        return node_invalid(node, "%s does not have four axes",
                            node_shape_text(operand).text);
    }
    return ACCEL_OK;
}

/* Sets the height (@side 0) or the width, for a window that spans @reach. */
static inline enum accel_status infer_side(struct accel_value *node,
                                           unsigned side, accel_dim reach)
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

static inline int64_t or_else(uint32_t number, uint32_t otherwise)
{
    return number ? number : otherwise;
}

#endif

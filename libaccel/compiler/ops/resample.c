/* SPDX-License-Identifier: MIT */
/*
 * Weighted sums of rows that are chosen by index: the product with a sparse
 * matrix that resizing and adaptive pooling come down to.
 */
#include "compiler/backend/packet.h"
#include "compiler/ir/call.h"
#include "kernels/abi.h"

/* A store that transposes needs a tile with many rows. */
#define TRANSPOSED_COLUMNS 32

enum {
    TRANSPOSED_ROWS,
    TRANSPOSED
};

/* The inputs, and the axes of the first. */
enum {
    X,
    INDICES,
    WEIGHTS
};
enum {
    AXIS_BATCH,
    AXIS_ROW,
    AXIS_COLUMN,
    RANK
};

static enum accel_status infer_resample(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[X];
    const struct accel_value *indices = node->inputs[INDICES];
    const struct accel_value *weights = node->inputs[node->input_count - 1];
    bool transposed = node->attr[TRANSPOSED];

    TRY(node_check_integer(node, indices));
    if (x->rank != RANK || indices->rank != 2 ||
        (transposed && indices->shape[1] != x->shape[AXIS_ROW])) {
        return node_invalid(node, "the indices %s do not fit %s",
                            node_shape_text(indices).text,
                            node_shape_text(x).text);
    }
    if (node->input_count > WEIGHTS) {
        TRY(node_check_float(node, x));
        TRY(node_check_float(node, weights));
        if (!node_has_shape(weights, 2, indices->shape)) {
            return node_invalid(node, "the weights are %s, but the indices %s",
                                node_shape_text(weights).text,
                                node_shape_text(indices).text);
        }
    }
    /* The transpose adds in memory, so its result must not round. */
    node->dtype = transposed ? dtype_for_arithmetic(x->dtype) : x->dtype;
    node_shape_like(node, x);
    node->shape[AXIS_ROW] =
        transposed ? node->attr[TRANSPOSED_ROWS] : indices->shape[1];
    return ACCEL_OK;
}

static enum accel_status lower_resample(struct program *program,
                                        const struct accel_value *node)
{
    const struct accel_value *x = node->inputs[X];
    struct dim_table *dims = node_dims(node);
    struct layout tensors[RESAMPLE_WEIGHTS + 1] = { layout_of(node) };
    bool transposed = node->attr[TRANSPOSED];
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_resample);
    int64_t columns =
        tensors->stride[1] == 1 ? TRANSPOSED_COLUMNS : RESAMPLE_TILE;
    accel_dim width = dim_min(dims, x->shape[AXIS_COLUMN], columns);
    accel_dim rows = dim_div(dims, RESAMPLE_TILE, dim_max(dims, width, 1));

    for (unsigned i = 0; i < node->input_count; i++) {
        tensors[RESAMPLE_INPUT + i] = layout_of(node->inputs[i]);
    }
    if (!transposed) {
        packet_set(&packet, &launch->grid[0],
                   dim_div(dims,
                           dim_add(dims, node->shape[AXIS_ROW],
                                   dim_sub(dims, rows, 1)),
                           rows));
    }
    packet_set(&packet, &launch->grid[1],
               dim_div_up(dims, x->shape[AXIS_COLUMN], columns));
    packet_set(&packet, &launch->grid[2], x->shape[AXIS_BATCH]);
    packet_set(&packet, &launch->args[RESAMPLE_ARG_ROWS], rows);
    launch->args[RESAMPLE_ARG_COLUMNS] = columns;
    launch->args[RESAMPLE_ARG_TRANSPOSED] = transposed;
    packet_add_tensors(&packet, tensors, node->input_count + 1,
                       RESAMPLE_OUTPUT);
    return packet_end(&packet);
}

static int link_resample(const struct accel_value *node, unsigned input,
                         unsigned axis)
{
    return input == X && axis != AXIS_ROW ? (int)axis : LINK_WHOLE;
}

const struct op op_resample = {
    .name = "resample",
    TAKES_BETWEEN(2, 3),
    .operands = "x, indices, weights",
    .summary =
        "y[b, i, c] is the sum over t of weights[t, i] * x[b, indices[t, i], "
        "c]. An index out of range adds nothing, and the weights default to 1. "
        "If transposed, it adds the terms weights[t, i] * x[b, i, c] to "
        "y[b, indices[t, i], c], which has the given number of rows and floats "
        "of at least 32 bits.",
    .attrs[TRANSPOSED_ROWS] = { "rows", ATTR_SIZE, PRESET(0) },
    .attrs[TRANSPOSED] = { "transposed", ATTR_BOOL, PRESET(false) },
    .infer = infer_resample,
    .lower = lower_resample,
    .link = link_resample,
};

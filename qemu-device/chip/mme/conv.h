/* SPDX-License-Identifier: MIT */
/*
 * A convolution is a product for each group. Its rows are the output's pixels,
 * its columns the output's channels, and its K the terms under the window.
 */
#ifndef QNPU_CONV_H
#define QNPU_CONV_H

#include "product.h"

/* The dimensions of an operand. In the weights, the last is the filter. */
enum {
    QNPU_CONV_X,
    QNPU_CONV_Y,
    QNPU_CONV_CHANNEL,
    QNPU_CONV_IMAGE
};

/* The most that a block gathers: rows of A or columns of B, and their bytes. */
#define QNPU_CONV_LINES 240
#define QNPU_CONV_LINE_BYTES 2560
/* The most elements of the output in a block that is gathered. */
#define QNPU_CONV_AREA 65536

/* The packet, for one slice. */
struct qnpu_conv_run {
    const struct qnpu_conv *conv;
    const struct qnpu_conv_plan *plan;
    /* Each has data if the whole operand is contiguous on the host. */
    struct qnpu_factor operands[QNPU_CONV_OPERANDS];
};

static inline const struct qnpu_matrix *
qnpu_conv_operand(const struct qnpu_conv *conv, unsigned role)
{
    const struct qnpu_matrix *const operands[QNPU_CONV_OPERANDS] = {
        &conv->input, &conv->weights, &conv->output, &conv->bias, &conv->addend,
    };

    return operands[role];
}

/* Whether the worker's buffers hold a block of @plan, which is not endless. */
bool qnpu_conv_block_fits(const struct qnpu_conv *conv,
                          const struct qnpu_conv_plan *plan);
/* Takes a struct qnpu_conv_run. */
qnpu_unit_fn qnpu_conv_block;

#endif

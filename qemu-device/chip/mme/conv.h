/* SPDX-License-Identifier: MIT */
/*
 * A convolution is a matrix product for each group. Its rows are the output's
 * pixels, its columns are the output's channels, and its K is the number of
 * terms in the window.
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

/*
 * The most rows of A or columns of B that a block gathers, and the most bytes
 * in each.
 */
#define QNPU_CONV_LINES 240
#define QNPU_CONV_LINE_BYTES 2560

/* The packet's state during one time slice. */
struct qnpu_conv_run {
    const struct qnpu_conv *conv;
    const struct qnpu_conv_plan *plan;
    /* An operand's @data is set if all of it is contiguous on the host. */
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

/*
 * Whether a block of @plan fits the worker's buffers, and takes a bounded time.
 */
bool qnpu_conv_block_fits(const struct qnpu_conv *conv,
                          const struct qnpu_conv_plan *plan);
/* Takes a struct qnpu_conv_run. */
qnpu_unit_fn qnpu_conv_block;

#endif

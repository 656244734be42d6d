/* SPDX-License-Identifier: MIT */
/*
 * One form of convolution, to which the op and its gradients are all brought.
 * It always has three spatial axes; those that are unused have one element.
 */
#ifndef LIBACCEL_COMPILER_EXPAND_CONVOLVE_H
#define LIBACCEL_COMPILER_EXPAND_CONVOLVE_H

#include "compiler/expand/products.h"

#define SPATIAL_AXES 3

/*
 * Tap t of output o reads element i of the input if o * @stride + t * @dilation
 * - @pad equals i * @spread.
 */
struct conv_axis {
    int64_t stride, dilation, spread;
    accel_dim pad, outputs;
};

struct convolution {
    /* The op that was called, for messages. */
    const struct accel_value *draft;
    /* [batch, spatial..., groups, channels] */
    struct accel_value *x;
    /* [groups, filters, taps..., channels] */
    struct accel_value *weights;
    struct conv_axis axes[SPATIAL_AXES];
    enum accel_dtype stored;
    /* Padding takes no part in a sum, even beside a weight that is NaN. */
    bool skip_padding;
    /*
     * It is a gradient for weights. So in memory the batch is probably inside
     * the channels, and the taps are many and the outputs few.
     */
    bool for_weights;
    /* convolve() has already exchanged the input and the weights. */
    bool is_swapped;
};

/* Returns [batch, outputs..., groups, filters]. */
struct accel_value *convolve(const struct convolution *conv);

#endif

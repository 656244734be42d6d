/* SPDX-License-Identifier: MIT */
/*
 * Reduces a convolution to what the MME does. A spread input becomes several
 * plain convolutions, the depth axis is folded into the channels, and what then
 * fits no CONV packet is a matmul of its patches.
 */
#include "compiler/expand/convolve.h"

#include <stdlib.h>

#include "qnpu/packets.h"

#include "compiler/ir/layout.h"

/* Each phase adds a few nodes to the graph. */
#define MAX_PHASES 65536

/* The axes of the input and of the result. */
enum {
    BATCH,
    DEPTH,
    HEIGHT,
    WIDTH,
    GROUP,
    CHANNEL,
    RANK
};
/* Those of the weights, which end with their channels too. */
enum {
    FILTER_GROUP,
    FILTER,
    TAPS
};

static struct accel_graph *graph_of(const struct convolution *conv)
{
    return conv->draft->graph;
}

static bool is_small(accel_dim size, int64_t limit)
{
    return dim_is_number(size) && size <= limit;
}

static struct accel_value *zeros(const struct convolution *conv,
                                 enum accel_dtype dtype, const accel_dim *shape)
{
    struct accel_graph *graph = graph_of(conv);

    return accel_graph_broadcast(graph, graph_integer(graph, dtype, 0), RANK,
                                 shape);
}

static void result_shape(const struct convolution *conv, accel_dim shape[RANK])
{
    shape[BATCH] = conv->x->shape[BATCH];
    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        shape[DEPTH + i] = conv->axes[i].outputs;
    }
    shape[GROUP] = conv->x->shape[GROUP];
    shape[CHANNEL] = conv->weights->shape[FILTER];
}

static struct accel_value *zero_result(const struct convolution *conv)
{
    accel_dim shape[RANK];

    result_shape(conv, shape);
    return zeros(conv, conv->stored, shape);
}

/* Both the MME's gather and a copy of patches are slow otherwise. */
static struct accel_value *channels_inside(struct accel_value *x)
{
    struct layout layout = layout_of(x);
    unsigned dim = layout.size[0] == 1;

    return layout.size[dim] == 1 || layout.stride[dim] == 1
               ? x
               : graph_add_copy(x->graph, x);
}

/* Adds the zeros that the windows along spatial axis @i reach. */
static struct accel_value *padded(const struct convolution *conv,
                                  struct accel_value *x, unsigned i,
                                  accel_dim taps)
{
    struct dim_table *dims = &graph_of(conv)->dims;
    const struct conv_axis *axis = &conv->axes[i];
    accel_dim last = dim_add(
        dims, dim_mul(dims, dim_sub(dims, axis->outputs, 1), axis->stride),
        dim_mul(dims, dim_sub(dims, taps, 1), axis->dilation));
    struct accel_value *parts[3], like;
    unsigned count = 0;

    if (!x) {
        return NULL;
    }

    accel_dim end = dim_add(dims, axis->pad, x->shape[DEPTH + i]);
    accel_dim after =
        dim_max(dims, dim_sub(dims, dim_add(dims, last, 1), end), 0);

    like = *x;
    if (axis->pad != 0) {
        like.shape[DEPTH + i] = axis->pad;
        parts[count++] = zeros(conv, x->dtype, like.shape);
    }
    parts[count++] = x;
    if (after != 0) {
        like.shape[DEPTH + i] = after;
        parts[count++] = zeros(conv, x->dtype, like.shape);
    }
    return count == 1
               ? x
               : accel_graph_concat(x->graph, parts, count, DEPTH + (int)i);
}

/*
 * A view of the windows along the spatial axes from @first up to @end. Those
 * axes count the outputs, and their taps are new axes before the channels.
 */
static struct accel_value *windows(const struct convolution *conv,
                                   struct accel_value *x, const accel_dim *taps,
                                   unsigned first, unsigned end)
{
    struct dim_table *dims = &graph_of(conv)->dims;
    unsigned added = end - first;
    struct layout from, to;

    for (unsigned i = first; i < end; i++) {
        x = padded(conv, x, i, taps[i]);
    }
    x = x ? channels_inside(x) : NULL;
    if (!x) {
        return NULL;
    }
    from = to = layout_of(x);
    for (unsigned dim = 1; dim < RANK; dim++) {
        to.size[dim + added] = from.size[dim];
        to.stride[dim + added] = from.stride[dim];
    }
    for (unsigned i = first; i < end; i++) {
        unsigned dim = layout_dim(x, DEPTH + i);

        to.size[dim + added] = conv->axes[i].outputs;
        to.stride[dim + added] =
            dim_mul(dims, from.stride[dim], conv->axes[i].stride);
        to.size[end - i] = taps[i];
        to.stride[end - i] =
            dim_mul(dims, from.stride[dim], conv->axes[i].dilation);
    }
    return graph_add_view(x->graph, RANK + added, &to);
}

/*
 * Returns [batch * output depth, 1, height, width, groups, taps * channels], on
 * which the convolution has only two spatial axes.
 */
static struct accel_value *fold_depth(const struct convolution *conv,
                                      const accel_dim *taps)
{
    struct dim_table *dims = &graph_of(conv)->dims;
    const struct conv_axis *axis = &conv->axes[0];
    const accel_dim *shape = conv->x->shape;

    if (shape[DEPTH] == 1 && taps[0] == 1 && axis->outputs == 1 &&
        axis->pad == 0) {
        return conv->x;
    }
    return accel_graph_reshape(
        graph_of(conv), windows(conv, conv->x, taps, 0, 1),
        SHAPE(dim_mul(dims, shape[BATCH], axis->outputs), 1, shape[HEIGHT],
              shape[WIDTH], shape[GROUP],
              dim_mul(dims, taps[0], shape[CHANNEL])));
}

/* From windows in two dimensions to [groups, pixels, terms]. */
static struct accel_value *as_patches(struct accel_value *x)
{
    if (!x) {
        return NULL;
    }

    struct dim_table *dims = node_dims(x);

    return accel_graph_transpose(
        x->graph,
        accel_graph_reshape(x->graph, x,
                            SHAPE(dim_product(dims, GROUP, x->shape),
                                  x->shape[GROUP],
                                  dim_product(dims, 3, x->shape + CHANNEL))),
        0, 1);
}

bool conv2d_takes(const struct accel_value *weights)
{
    int64_t terms = 1;

    for (unsigned axis = 0; axis < weights->rank; axis++) {
        accel_dim size = weights->shape[axis];

        if (!is_small(size, QNPU_CONV_MAX_SIZE) || size < 1 ||
            (terms *= axis ? size : 1) > QNPU_CONV_MAX_TERMS) {
            return false;
        }
    }
    return true;
}

/* @w is the shape [groups, filters, height, width, channels]. */
static bool fits_packet(const struct convolution *conv, const accel_dim *w)
{
    struct accel_value weights = {
        .rank = 4,
        .shape = { dim_mul(&graph_of(conv)->dims, w[0], w[1]), w[2], w[3],
                   w[4] },
    };

    return conv2d_takes(&weights) &&
           is_small(conv->axes[1].pad, QNPU_CONV_MAX_SIZE) &&
           is_small(conv->axes[2].pad, QNPU_CONV_MAX_SIZE);
}

static struct accel_value *by_packet(const struct convolution *conv,
                                     struct accel_value *x,
                                     struct accel_value *weights)
{
    struct accel_graph *graph = graph_of(conv);
    const accel_dim *w = weights->shape;
    struct accel_value draft = {
        .op = &op_conv2d_nhwc,
        INPUTS(accel_graph_reshape(graph, channels_inside(x),
                                   SHAPE(x->shape[BATCH], x->shape[HEIGHT],
                                         x->shape[WIDTH], w[0] * w[4])),
               accel_graph_reshape(graph, graph_make_dense(graph, weights),
                                   SHAPE(w[0] * w[1], w[2], w[3], w[4]))),
        .attr[MATMUL_ALPHA] = float_bits(1),
        .attr[CONV_GROUPS] = w[0],
        .attr[CONV_SKIP_PADDING] = conv->skip_padding,
        .dtype = conv->stored,
    };

    for (unsigned side = 0; side < 2; side++) {
        const struct conv_axis *axis = &conv->axes[1 + side];

        draft.attr[CONV_STRIDE + side] = axis->stride;
        draft.attr[CONV_DILATION + side] = axis->dilation;
        draft.attr[CONV_PAD_BEFORE + side] = axis->pad;
        draft.attr[CONV_OUTPUTS + side] = axis->outputs;
    }
    return graph_add(graph, &draft);
}

static struct accel_value *by_patches(const struct convolution *conv,
                                      struct accel_value *x,
                                      struct accel_value *weights)
{
    struct accel_graph *graph = graph_of(conv);
    const accel_dim *w = weights->shape;

    x = as_patches(
        windows(conv, x, conv->weights->shape + TAPS, 1, SPATIAL_AXES));
    weights = accel_graph_reshape(
        graph, weights,
        SHAPE(w[0], w[1], dim_product(&graph->dims, 3, w + TAPS)));
    return accel_graph_transpose(
        graph,
        graph_multiply(graph, x, accel_graph_transpose(graph, weights, 1, 2),
                       conv->stored, false),
        0, 1);
}

static struct accel_value *forward(const struct convolution *conv)
{
    struct accel_graph *graph = graph_of(conv);
    const accel_dim *w = conv->weights->shape;
    struct accel_value *x = fold_depth(conv, w + TAPS);
    struct accel_value *weights = accel_graph_reshape(
        graph, graph_permute(graph, conv->weights, ORDER(0, 1, 3, 4, 2, 5)),
        SHAPE(w[0], w[1], w[3], w[4], dim_mul(&graph->dims, w[2], w[5])));
    accel_dim shape[RANK];

    if (!x || !weights) {
        return NULL;
    }
    result_shape(conv, shape);
    return accel_graph_reshape(graph,
                               fits_packet(conv, weights->shape)
                                   ? by_packet(conv, x, weights)
                                   : by_patches(conv, x, weights),
                               RANK, shape);
}

/* The taps of output @o that lie inside the input's depth: from, and up to. */
static void inner_taps(const struct convolution *conv, int64_t o,
                       int64_t taps[2])
{
    const struct conv_axis *axis = &conv->axes[0];
    int64_t count = conv->weights->shape[TAPS];

    for (unsigned i = 0; i < 2; i++) {
        int64_t edge =
            (i ? conv->x->shape[DEPTH] : 0) + axis->pad - o * axis->stride;
        int64_t tap = edge > 0 ? (edge - 1) / axis->dilation + 1 : 0;

        taps[i] = tap < count ? tap : count;
    }
}

/* The outputs from @first on that have the same inner taps as it has. */
static struct accel_value *slab(const struct convolution *conv, int64_t first)
{
    struct accel_graph *graph = graph_of(conv);
    struct convolution part = *conv;
    struct conv_axis *axis = &part.axes[0];
    int64_t taps[2], end = first + 1, limit = axis->outputs, start;

    inner_taps(conv, first, taps);
    while (end < limit) {
        int64_t probe = end + (limit - end) / 2, others[2];

        inner_taps(conv, probe, others);
        if (others[0] == taps[0] && others[1] == taps[1]) {
            end = probe + 1;
        } else {
            limit = probe;
        }
    }
    start = first * axis->stride + taps[0] * axis->dilation - axis->pad;
    axis->outputs = end - first;
    axis->pad = 0;
    if (taps[0] == taps[1]) {
        return zero_result(&part);
    }
    part.x = accel_graph_slice(graph, conv->x, DEPTH, start,
                               conv->x->shape[DEPTH] - start, 1);
    part.weights = accel_graph_slice(graph, conv->weights, TAPS, taps[0],
                                     taps[1] - taps[0], 1);
    return part.x && part.weights ? forward(&part) : NULL;
}

/* The MME cannot tell padding that was folded into the channels from zeros. */
static struct accel_value *by_slabs(const struct convolution *conv)
{
    const struct conv_axis *axis = &conv->axes[0];
    ARRAY(struct accel_value *) slabs = { 0 };
    struct accel_value *y;

    if (!is_small(axis->outputs, INT32_MAX) || axis->outputs == 0 ||
        !is_small(axis->pad, INT32_MAX) ||
        !is_small(conv->x->shape[DEPTH], INT32_MAX) ||
        !is_small(conv->weights->shape[TAPS], MAX_PHASES)) {
        return forward(conv);
    }
    for (int64_t o = 0; (y = slab(conv, o));) {
        enum accel_status status = array_push(&slabs, &y);

        o += y->shape[DEPTH];
        if (status != ACCEL_OK) {
            y = graph_fail(graph_of(conv), status);
            break;
        }
        if (o == axis->outputs) {
            y = slabs.count == 1 ? y
                                 : accel_graph_concat(y->graph, slabs.items,
                                                      slabs.count, DEPTH);
            break;
        }
    }
    free(slabs.items);
    return y;
}

/* With one channel and one filter in a group, vectors run across the groups. */
static struct accel_value *depthwise_sums(const struct convolution *conv,
                                          struct accel_value *windows,
                                          struct accel_value *slopes)
{
    struct accel_graph *graph = graph_of(conv);
    enum accel_dtype dtype = dtype_for_arithmetic(conv->stored);
    const accel_dim *shape = windows->shape;
    struct accel_value *y = accel_graph_binary(
        graph, ACCEL_MUL,
        graph_convert(
            graph, graph_permute(graph, windows, ORDER(0, 1, 2, 3, 5, 6, 7, 4)),
            dtype),
        accel_graph_reshape(
            graph, accel_graph_transpose(graph, slopes, 0, 2),
            SHAPE(shape[0], 1, shape[2], shape[3], 1, 1, 1, shape[GROUP])));

    y = accel_graph_reshape(graph, y,
                            SHAPE(dim_product(&graph->dims, GROUP, shape),
                                  dim_product(&graph->dims, 3, shape + CHANNEL),
                                  shape[GROUP]));
    y = accel_graph_reduce(graph, ACCEL_REDUCE_SUM, y, 0);
    return accel_graph_transpose(graph, graph_convert(graph, y, conv->stored),
                                 0, 2);
}

/*
 * Swaps the batch with the channels, and the taps with the outputs, so that the
 * patches are those of the convolution whose gradient this is.
 */
static struct accel_value *for_weights(const struct convolution *conv)
{
    struct accel_graph *graph = graph_of(conv);
    const accel_dim *w = conv->weights->shape;
    struct convolution usual = *conv;
    struct accel_value *x, *y;
    accel_dim taps[SPATIAL_AXES];

    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        taps[i] = conv->axes[i].outputs;
        usual.axes[i].outputs = w[TAPS + i];
        usual.axes[i].stride = conv->axes[i].dilation;
        usual.axes[i].dilation = conv->axes[i].stride;
    }
    usual.x = accel_graph_transpose(graph, conv->x, BATCH, CHANNEL);
    x = usual.x ? fold_depth(&usual, taps) : NULL;
    x = windows(&usual, x, taps, 1, SPATIAL_AXES);
    y = accel_graph_reshape(
        graph, graph_permute(graph, conv->weights, ORDER(0, 1, 5, 2, 3, 4)),
        SHAPE(w[0], w[1], dim_product(&graph->dims, 4, w + TAPS)));
    if (x && w[0] != 1 && w[1] == 1 && node_inner_dim(x, 0) == 1) {
        y = depthwise_sums(conv, x, y);
    } else {
        y = graph_multiply(graph, y, as_patches(x), conv->stored, false);
    }
    y = accel_graph_reshape(
        graph, y,
        SHAPE(w[0], w[1], taps[1], taps[2], taps[0], conv->x->shape[BATCH]));
    return graph_permute(graph, y, ORDER(5, 4, 2, 3, 0, 1));
}

/*
 * Whether the window is much larger than the input, as in the gradient of a
 * convolution with few outputs. Most of its taps would then fall on padding.
 */
static bool is_better_swapped(const struct convolution *conv)
{
    double ratio = 1;

    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        const struct conv_axis *axis = &conv->axes[i];
        accel_dim size = conv->x->shape[DEPTH + i];
        accel_dim taps = conv->weights->shape[TAPS + i];

        if (axis->stride != 1 || axis->dilation != 1 ||
            !dim_is_number(axis->pad) || !dim_is_number(axis->outputs) ||
            !dim_is_number(size) || !dim_is_number(taps) || size == 0) {
            return false;
        }
        ratio *= (double)taps / (double)size;
    }
    return ratio >= 4 && dim_is_number(conv->x->shape[BATCH]);
}

static struct accel_value *convolve_plainly(struct convolution conv);

/* Slides the input over the weights, which gives the outputs backwards. */
static struct accel_value *swapped(const struct convolution *conv)
{
    struct accel_graph *graph = graph_of(conv);
    struct convolution other = *conv;
    struct accel_value *y;

    other.x = graph_permute(graph, conv->weights, ORDER(1, 2, 3, 4, 0, 5));
    other.weights = graph_permute(graph, conv->x, ORDER(4, 0, 1, 2, 3, 5));
    other.is_swapped = true;
    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        other.axes[i].pad = conv->axes[i].outputs - 1 - conv->axes[i].pad;
    }
    y = other.x && other.weights ? convolve_plainly(other) : NULL;
    y = accel_graph_op(
        graph, "reverse", OPERANDS(y),
        ATTRS({ "dimensions", .list = ORDER(DEPTH, HEIGHT, WIDTH),
                .count = SPATIAL_AXES }));
    return accel_graph_transpose(graph, y, BATCH, CHANNEL);
}

/* No input is spread. Negative padding is applied here, as a slice. */
static struct accel_value *convolve_plainly(struct convolution conv)
{
    struct accel_graph *graph = graph_of(&conv);
    struct dim_table *dims = &graph->dims;

    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        accel_dim size = conv.x->shape[DEPTH + i], *pad = &conv.axes[i].pad;
        accel_dim cut =
            dim_min(dims, dim_max(dims, dim_sub(dims, 0, *pad), 0), size);

        *pad = dim_max(dims, *pad, 0);
        if (cut != 0) {
            conv.x = accel_graph_slice(graph, conv.x, DEPTH + (int)i, cut,
                                       dim_sub(dims, size, cut), 1);
        }
        if (!conv.x) {
            return NULL;
        }
    }
    if (conv.for_weights) {
        return for_weights(&conv);
    }
    if (!conv.skip_padding) {
        return forward(&conv);
    }
    return !conv.is_swapped && is_better_swapped(&conv) ? swapped(&conv)
                                                        : by_slabs(&conv);
}

/* After how many steps of @step the position is the same modulo @spread. */
static int64_t period(int64_t step, int64_t spread)
{
    int64_t divisor = spread;

    while (step) {
        int64_t rest = divisor % step;

        divisor = step;
        step = rest;
    }
    return spread / divisor;
}

static struct accel_value *by_phases(const struct convolution *conv,
                                     unsigned i);

/*
 * The outputs @phase, @phase + period, ... along axis @i. They all meet the
 * input with the same taps, which are evenly spaced.
 */
static struct accel_value *one_phase(const struct convolution *conv, unsigned i,
                                     int64_t phase)
{
    struct accel_graph *graph = graph_of(conv);
    struct dim_table *dims = &graph->dims;
    const struct conv_axis *axis = &conv->axes[i];
    int64_t outputs_apart = period(axis->stride, axis->spread);
    int64_t taps_apart = period(axis->dilation, axis->spread);
    int64_t position = phase * axis->stride - axis->pad, tap = 0;
    accel_dim taps = conv->weights->shape[TAPS + i], first;
    struct convolution part = *conv;

    for (; tap < taps_apart && position % axis->spread; tap++) {
        position += axis->dilation;
    }
    part.axes[i] = (struct conv_axis){
        .stride = outputs_apart * axis->stride / axis->spread,
        .dilation = taps_apart * axis->dilation / axis->spread,
        .spread = 1,
        .pad = -position / axis->spread,
        .outputs = dim_div_up(dims, axis->outputs, outputs_apart),
    };
    first = dim_min(dims, tap, taps);
    if (tap == taps_apart || first == taps) {
        return zero_result(&part);
    }
    part.weights = accel_graph_slice(
        graph, conv->weights, TAPS + (int)i, first,
        dim_div_up(dims, dim_max(dims, dim_sub(dims, taps, tap), 0),
                   taps_apart),
        taps_apart);
    return part.weights ? by_phases(&part, i + 1) : NULL;
}

/* Element j of part p becomes element j * @count + p along @axis. */
static struct accel_value *interleave(struct accel_graph *graph,
                                      struct accel_value **parts, int64_t count,
                                      unsigned axis)
{
    struct accel_value like = *parts[0];
    accel_dim split[RANK + 1];

    for (unsigned i = 0; i <= RANK; i++) {
        split[i] = i == axis + 1 ? 1 : like.shape[i - (i > axis)];
    }
    for (int64_t p = 0; p < count; p++) {
        parts[p] = accel_graph_reshape(graph, parts[p], RANK + 1, split);
    }
    like.shape[axis] = dim_mul(&graph->dims, like.shape[axis], count);
    return accel_graph_reshape(
        graph, accel_graph_concat(graph, parts, count, (int)axis + 1), RANK,
        like.shape);
}

static int64_t count_phases(const struct conv_axis *axis)
{
    int64_t phases = period(axis->stride, axis->spread);

    return is_small(axis->outputs, phases) && axis->outputs ? axis->outputs
                                                            : phases;
}

/* Removes the spread of the axes from @i on, so that no hole is multiplied. */
static struct accel_value *by_phases(const struct convolution *conv, unsigned i)
{
    struct accel_graph *graph = graph_of(conv);

    while (i < SPATIAL_AXES && conv->axes[i].spread == 1) {
        i++;
    }
    if (i == SPATIAL_AXES) {
        return convolve_plainly(*conv);
    }

    int64_t count = count_phases(&conv->axes[i]);
    struct accel_value **parts =
        arena_zeroed(&graph->arena, count, sizeof(*parts));

    if (!parts) {
        return graph_fail(graph, ACCEL_ERROR_NO_MEMORY);
    }
    for (int64_t phase = 0; phase < count; phase++) {
        parts[phase] = one_phase(conv, i, phase);
        if (!parts[phase]) {
            return NULL;
        }
    }
    return accel_graph_slice(
        graph,
        count == 1 ? parts[0] : interleave(graph, parts, count, DEPTH + i),
        DEPTH + (int)i, 0, conv->axes[i].outputs, 1);
}

static enum accel_status check_spreads(const struct convolution *conv)
{
    int64_t phases = 1;

    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        const struct conv_axis *axis = &conv->axes[i];

        if (axis->spread > 1 && !dim_is_number(axis->pad)) {
            return node_error(conv->draft, ACCEL_ERROR_UNSUPPORTED,
                              "where the input is dilated, the padding and the "
                              "window's size must be fixed");
        }
        phases *= count_phases(axis);
        if (phases > MAX_PHASES || axis->spread > MAX_PHASES) {
            return node_error(conv->draft, ACCEL_ERROR_UNSUPPORTED,
                              "the input is dilated more than %d times",
                              MAX_PHASES);
        }
    }
    return ACCEL_OK;
}

struct accel_value *convolve(const struct convolution *conv)
{
    if (!conv->x || !conv->weights) {
        return NULL;
    }
    BUILD_TRY(graph_of(conv), check_spreads(conv));
    return by_phases(conv, 0);
}

/* SPDX-License-Identifier: MIT */
/* Max, average and adaptive pooling of the last axes, and their gradients. */
#include "compiler/expand/formula.h"
#include "compiler/expand/windows.h"

#define MAX_POOLED 3

enum {
    WINDOW,
    STRIDES,
    PADDING,
    CEIL_MODE,
    DILATIONS,
    COUNT_PADDING = DILATIONS,
    DIVISOR,
    /* Only an adaptive pool has it. */
    SIZES = WINDOW,
};

/* The axes from @first on are pooled. Each array is indexed by axis. */
struct pooling {
    struct accel_graph *graph;
    unsigned first, rank;
    accel_dim inputs[ACCEL_MAX_RANK], outputs[ACCEL_MAX_RANK];
    /* Window i of an adaptive pool starts at i * inputs / outputs. */
    bool adaptive;
    struct window windows[ACCEL_MAX_RANK];
    /* For an average. A @divisor of zero means the window's count. */
    bool count_padding;
    int64_t divisor;
};

#define for_each_pooled(axis, p) \
    for (unsigned(axis) = (p)->first; (axis) < (p)->rank; (axis)++)

static unsigned pooled_axes(const struct pooling *p)
{
    return (1U << p->rank) - (1U << p->first);
}

static enum accel_status open_pooling(const struct call *call, size_t count,
                                      unsigned rank, const accel_dim *shape,
                                      struct pooling *p)
{
    *p = (struct pooling){ call->graph, rank - count, rank };
    if (count < 1 || count > MAX_POOLED || count > rank) {
        return node_invalid(&call->draft,
                            "it pools from 1 to %d axes, not %zu of %s",
                            MAX_POOLED, count,
                            shape_text(&call->graph->dims, rank, shape).text);
    }
    for (unsigned axis = 0; axis < rank; axis++) {
        p->inputs[axis] = p->outputs[axis] = shape[axis];
        p->windows[axis] = NO_WINDOW;
    }
    for_each_pooled(axis, p)
    {
        TRY(node_require(&call->draft, 1, shape[axis],
                         "the input has no pixels"));
    }
    return ACCEL_OK;
}

/* In ceil mode the last window may overhang, if it starts before the padding.
 */
static void round_up(struct pooling *p, unsigned axis)
{
    struct dim_table *dims = &p->graph->dims;
    struct window *window = &p->windows[axis];
    accel_dim starts = dim_div_up(
        dims, dim_add(dims, p->inputs[axis], window->before), window->stride);

    window->after += window->stride - 1;
    p->outputs[axis] =
        dim_min(dims, window_count(dims, *window, p->inputs[axis]), starts);
    if (dim_is_number(p->inputs[axis])) {
        accel_dim end = (p->outputs[axis] - 1) * window->stride +
                        window_reach(dims, *window);

        window->after =
            dim_max(dims, end - window->before - p->inputs[axis], 0);
    }
}

static enum accel_status open_sliding(const struct call *call,
                                      const struct accel_value *x, bool average,
                                      struct pooling *p)
{
    const struct accel_attr *args = call->args;
    size_t count = args[WINDOW].count;

    TRY(open_pooling(call, count, x->rank, x->shape, p));
    p->count_padding = average && args[COUNT_PADDING].integer;
    p->divisor = average ? args[DIVISOR].integer : 0;
    for_each_pooled(axis, p)
    {
        struct window *w = &p->windows[axis];
        size_t i = axis - p->first;

        TRY(window_number(call, &args[WINDOW], count, i, 1, 1, &w->size));
        TRY(window_number(call, &args[STRIDES], count, i, 1, w->size,
                          &w->stride));
        TRY(window_number(call, &args[PADDING], count, i, 0, 0, &w->before));
        if (!average) {
            TRY(window_number(call, &args[DILATIONS], count, i, 1, 1,
                              &w->dilation));
        }
        TRY(node_require(&call->draft, 2 * w->before,
                         window_reach(node_dims(x), *w),
                         "the padding is more than half of the window"));
        w->after = w->before;
        p->outputs[axis] = window_count(node_dims(x), *w, p->inputs[axis]);
        if (args[CEIL_MODE].integer) {
            round_up(p, axis);
        }
        TRY(node_require(&call->draft, 1, p->outputs[axis],
                         "the window is larger than the padded input"));
    }
    return ACCEL_OK;
}

/* If the outputs divide the inputs, the windows slide like any others. */
static enum accel_status open_adaptive(const struct call *call,
                                       const struct accel_value *x,
                                       size_t count, const accel_dim *sizes,
                                       struct pooling *p)
{
    TRY(open_pooling(call, count, x->rank, x->shape, p));
    for_each_pooled(axis, p)
    {
        accel_dim in = p->inputs[axis], out = sizes[axis - p->first];

        TRY(node_require(&call->draft, 0, out, "a size is negative"));
        p->outputs[axis] = out;
        if (dim_is_number(in) && dim_is_number(out) && out && in % out == 0 &&
            in / out <= WINDOW_MAX) {
            p->windows[axis].size = p->windows[axis].stride = in / out;
        } else {
            p->adaptive = true;
        }
    }
    return ACCEL_OK;
}

/* Ceil mode with a symbolic size may have computed one window too many. */
static struct accel_value *crop(const struct pooling *p, struct accel_value *y)
{
    for_each_pooled(axis, p)
    {
        y = accel_graph_slice(p->graph, y, (int)axis, 0, p->outputs[axis], 1);
    }
    return y;
}

static struct accel_value *number(const struct pooling *p, accel_dim size)
{
    return graph_size(p->graph, ACCEL_I64, size);
}

/* For each of some sums: the rows from @start up to @end, at most @taps. */
struct bands {
    struct accel_value *start, *end;
    accel_dim taps;
};

/* With the sizes swapped, these are the windows that hold each input. */
static struct bands adaptive_bands(const struct pooling *p, accel_dim from,
                                   accel_dim to)
{
    struct accel_graph *graph = p->graph;
    struct dim_table *dims = &graph->dims;
    struct accel_value *i = count_up(graph, ACCEL_I64, to);
    struct accel_value *m = number(p, from), *n = number(p, to);
    accel_dim taps =
        dim_add(dims, dim_div(dims, from, dim_max(dims, to, 1)), 2);

    return (struct bands){
        formula(graph, "i, m, n: i * m / n", i, m, n),
        formula(graph, "i, m, n: ((i + 1) * m + n - 1) / n", i, m, n),
        dim_min(dims, taps, from),
    };
}

/* The inputs that count towards each average along an axis. */
static struct bands counted_bands(const struct pooling *p, unsigned axis)
{
    struct accel_graph *graph = p->graph;
    struct window window = p->windows[axis];

    if (p->adaptive) {
        return adaptive_bands(p, p->inputs[axis], p->outputs[axis]);
    }

    struct accel_value *slack = number(p, p->count_padding ? window.before : 0);
    struct accel_value *start =
        formula(graph, "i, stride, pad: i * stride - pad",
                count_up(graph, ACCEL_I64, p->outputs[axis]),
                number(p, window.stride), number(p, window.before));

    return (struct bands){
        formula(graph, "start, slack: max(start, -slack)", start, slack),
        formula(graph, "start, size, n, slack: min(start + size, n + slack)",
                start, number(p, window.size), number(p, p->inputs[axis]),
                slack),
    };
}

/* The windows that hold each input along an axis. */
static struct bands holding_bands(const struct pooling *p, unsigned axis)
{
    struct accel_graph *graph = p->graph;
    struct window window = p->windows[axis];

    if (p->adaptive) {
        return adaptive_bands(p, p->outputs[axis], p->inputs[axis]);
    }

    struct accel_value *stride = number(p, window.stride);
    struct accel_value *at =
        apply_binary(graph, "add", count_up(graph, ACCEL_I64, p->inputs[axis]),
                     number(p, window.before));

    return (struct bands){
        formula(graph, "at, size, stride: max(at - size + stride, 0) / stride",
                at, number(p, window.size), stride),
        formula(graph, "at, stride: at / stride + 1", at, stride),
        (window.size + window.stride - 1) / window.stride,
    };
}

/* Returns [taps, sums]. Spare taps repeat the last row, or else are -1. */
static struct accel_value *band_indices(struct accel_graph *graph,
                                        struct bands bands, bool repeat)
{
    return formula(
        graph,
        repeat ? "t, start, end: min(start + t, end - 1)"
               : "t, start, end: start + t < end ? start + t : -1",
        graph_iota(graph, ACCEL_I64, 2, (accel_dim[]){ bands.taps, 1 }, 0),
        bands.start, bands.end);
}

/* Floats in at least 32 bits, and integers in 64. */
static struct accel_value *for_sums(struct accel_graph *graph,
                                    struct accel_value *x)
{
    if (dtype_is_float(x->dtype) || dtype_is_wide(x->dtype)) {
        return graph_widen(graph, x);
    }
    return graph_convert(graph, x, ACCEL_I64);
}

static struct accel_value *divide(const struct pooling *p,
                                  struct accel_value *y)
{
    struct accel_graph *graph = p->graph;
    struct accel_value *count = number(p, p->divisor ? p->divisor : 1);

    for (unsigned axis = p->first; !p->divisor && axis < p->rank; axis++) {
        struct bands bands = counted_bands(p, axis);
        struct accel_value *side =
            apply_binary(graph, "sub", bands.end, bands.start);

        count = apply_binary(graph, "mul", count,
                             vector_along(graph, side, p->rank, axis));
    }
    return formula(graph, "y, count: y / like(count, y)", y, count);
}

static struct accel_value *pool_plane(const struct pooling *p, const char *kind,
                                      struct accel_value *x)
{
    unsigned x_axis = p->rank - 1;

    return pool_axes(p->graph, kind, x,
                     x_axis > p->first ? x_axis - 1 : NO_AXIS, x_axis,
                     p->windows);
}

/* Whether pool2d divides by the right count. */
static bool has_plain_mean(const struct pooling *p, const struct accel_value *x)
{
    bool plain = dtype_is_float(x->dtype) && !p->adaptive && !p->divisor &&
                 p->rank - p->first <= 2;

    for_each_pooled(axis, p)
    {
        struct window window = p->windows[axis];

        plain &= window_is_small(window) &&
                 (!p->count_padding || window.after <= window.before);
    }
    return plain;
}

static struct accel_value *average(const struct pooling *p,
                                   struct accel_value *x)
{
    struct accel_graph *graph = p->graph;
    struct accel_value *y = for_sums(graph, x);
    bool global = dtype_is_float(x->dtype) && !p->divisor;

    for_each_pooled(axis, p)
    {
        global &= p->outputs[axis] == 1 &&
                  (p->adaptive || (p->windows[axis].size == p->inputs[axis] &&
                                   p->windows[axis].before == 0));
    }
    if (global) {
        return reduce_over(graph, FOLD_MEAN, x, pooled_axes(p));
    }
    if (has_plain_mean(p, x)) {
        return crop(
            p,
            pool_plane(p, p->count_padding ? "mean_with_padding" : "mean", x));
    }
    if (!p->adaptive) {
        y = crop(p, reduce_windows(graph, FOLD_SUM, y, p->windows));
    }
    for (unsigned axis = p->first; p->adaptive && axis < p->rank; axis++) {
        y = resample(graph, y, axis,
                     band_indices(graph, counted_bands(p, axis), false), NULL,
                     NOT_TRANSPOSED);
    }
    return graph_convert(graph, divide(p, y), x->dtype);
}

static struct accel_value *average_gradient(struct call *call,
                                            const struct pooling *p)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *g = call->operands[0], *y;

    BUILD_TRY(graph, node_check_float(&call->draft, g));
    if (g->rank != p->rank) {
        return call_invalid(call, "the gradient %s has another rank than x",
                            node_shape_text(g).text);
    }
    for (unsigned axis = 0; axis < p->rank; axis++) {
        const char *message = "the gradient does not have the result's shape";

        BUILD_TRY(graph, node_require(&call->draft, g->shape[axis],
                                      p->outputs[axis], message));
    }
    y = divide(p, graph_widen(graph, crop(p, g)));
    for (unsigned axis = p->rank; axis-- > p->first;) {
        y = resample(graph, y, axis,
                     band_indices(graph, holding_bands(p, axis), false), NULL,
                     NOT_TRANSPOSED);
    }
    return graph_convert(graph, reshape_like(graph, y, call->operands[1]),
                         g->dtype);
}

/* In three dimensions, this chooses a plane, and then its best place. */
static struct accel_value *find_maxima(const struct pooling *p,
                                       struct accel_value *x)
{
    struct accel_graph *graph = p->graph;
    struct accel_value *places = pool_plane(p, "argmax", x), *planes;
    int depth = (int)p->first;

    if (p->rank - p->first < MAX_POOLED) {
        return places;
    }
    planes = pool_axes(graph, "argmax", pool_plane(p, "max", x), NO_AXIS,
                       p->first, p->windows);
    places =
        accel_graph_take(graph, accel_graph_transpose(graph, places, depth, -1),
                         accel_graph_transpose(graph, planes, depth, -1));
    return formula(graph, "plane, size, place: plane * size + place", planes,
                   number(p, axes_count(x, ~0U << (depth + 1))),
                   accel_graph_transpose(graph, places, depth, -1));
}

static struct accel_value *sliding_maximum(struct call *call,
                                           const struct pooling *p)
{
    struct accel_value *x = call->operands[0];

    if (call->result_count > 1) {
        call->results[1] = crop(p, find_maxima(p, x));
    }
    return crop(p, reduce_windows(p->graph, FOLD_MAX, x, p->windows));
}

/* Returns [outer, taps, windows, inner]. */
static struct accel_value *gather_taps(struct accel_graph *graph,
                                       const struct lines *lines,
                                       struct accel_value *x,
                                       struct accel_value *indices)
{
    if (!indices) {
        return NULL;
    }

    const accel_dim flat[] = { 1, node_elements(indices) };
    struct accel_value *y = resample(
        graph, lines_enter(graph, lines, x), LINES_AXIS,
        accel_graph_reshape(graph, indices, 2, flat), NULL, NOT_TRANSPOSED);

    return y ? accel_graph_reshape(
                   graph, y, 4,
                   (accel_dim[]){ y->shape[LINES_OUTER], indices->shape[0],
                                  indices->shape[1], y->shape[LINES_INNER] })
             : NULL;
}

/*
 * Each element has a key: its position if it is NaN, and otherwise the
 * complement of that. The largest key among the maxima is then that of the last
 * NaN, or else of the first maximum.
 */
static struct accel_value *adaptive_maximum(struct call *call,
                                            const struct pooling *p)
{
    struct accel_graph *graph = p->graph;
    struct accel_value *x = call->operands[0];
    struct accel_value *keys = accel_graph_reshape(
        graph, count_up(graph, ACCEL_I64, axes_count(x, pooled_axes(p))),
        p->rank - p->first, p->inputs + p->first);

    keys = formula(graph, "at, x: x != x ? at : not(at)", keys, x);
    for (unsigned axis = p->first; x && axis < p->rank; axis++) {
        struct lines lines = lines_along(x, axis);
        struct accel_value *indices =
            band_indices(graph, counted_bands(p, axis), true);
        struct accel_value *seen = gather_taps(graph, &lines, x, indices);

        x = reduce_over(graph, FOLD_MAX, seen, 1U << 1);
        keys = formula(
            graph, "key, x, best, none: (x == best) | (x != x) ? key : none",
            gather_taps(graph, &lines, keys, indices), seen, x,
            fold_identity(graph, FOLD_MAX, ACCEL_I64));
        keys = reduce_over(graph, FOLD_MAX, keys, 1U << 1);
        keys = lines_leave(graph, &lines, drop_axes(graph, keys, 1U << 1));
        x = lines_leave(graph, &lines, drop_axes(graph, x, 1U << 1));
    }
    call_set_result(call, 1, formula(graph, "key: max(key, not(key))", keys));
    return x;
}

static struct accel_value *build_max_pool(struct call *call)
{
    struct pooling p;

    BUILD_TRY(call->graph, open_sliding(call, call->operands[0], false, &p));
    return sliding_maximum(call, &p);
}

static struct accel_value *build_avg_pool(struct call *call)
{
    struct pooling p;

    BUILD_TRY(call->graph, open_sliding(call, call->operands[0], true, &p));
    return average(&p, call->operands[0]);
}

static struct accel_value *build_avg_pool_gradient(struct call *call)
{
    struct pooling p;

    BUILD_TRY(call->graph, open_sliding(call, call->operands[1], true, &p));
    return average_gradient(call, &p);
}

static struct accel_value *build_adaptive_max_pool(struct call *call)
{
    const struct accel_attr *sizes = &call->args[SIZES];
    struct pooling p;

    BUILD_TRY(call->graph, open_adaptive(call, call->operands[0], sizes->count,
                                         sizes->list, &p));
    return p.adaptive ? adaptive_maximum(call, &p) : sliding_maximum(call, &p);
}

static struct accel_value *build_adaptive_avg_pool(struct call *call)
{
    const struct accel_attr *sizes = &call->args[SIZES];
    struct pooling p;

    BUILD_TRY(call->graph, open_adaptive(call, call->operands[0], sizes->count,
                                         sizes->list, &p));
    return average(&p, call->operands[0]);
}

static struct accel_value *build_adaptive_avg_pool_gradient(struct call *call)
{
    const struct accel_attr *sizes = &call->args[SIZES];
    struct pooling p;

    BUILD_TRY(call->graph, open_adaptive(call, call->operands[1], sizes->count,
                                         sizes->list, &p));
    return average_gradient(call, &p);
}

static struct accel_value *build_max_pool_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *g = call->operands[0], *x = call->operands[1];
    struct accel_value *places = call->operands[2];
    struct pooling p;

    BUILD_TRY(graph, node_check_float(&call->draft, g));
    BUILD_TRY(graph,
              open_pooling(call, call->args[0].integer, x->rank, x->shape, &p));
    if (g->rank != x->rank || !node_has_shape(places, g->rank, g->shape)) {
        return call_invalid(call, "the gradient is %s, and the positions %s",
                            node_shape_text(g).text,
                            node_shape_text(places).text);
    }

    accel_dim planes = axes_count(x, ~pooled_axes(&p));
    const accel_dim from[] = { planes, axes_count(g, pooled_axes(&p)), 1 };
    const accel_dim to[] = { planes, axes_count(x, pooled_axes(&p)), 1 };
    struct accel_value *zeros = accel_graph_broadcast(
        graph, graph_integer(graph, dtype_for_arithmetic(g->dtype), 0), 3, to);
    struct accel_value *y = accel_graph_put(
        graph, zeros, accel_graph_reshape(graph, places, 2, from),
        accel_graph_reshape(graph, graph_widen(graph, g), 3, from),
        ACCEL_PUT_ADD);

    return graph_convert(graph, reshape_like(graph, y, x), g->dtype);
}

#define LIST(name)                        \
    {                                     \
        name, ATTR_LIST, .optional = true \
    }
#define SLIDING                                                \
    { "window", ATTR_LIST }, LIST("strides"), LIST("padding"), \
    {                                                          \
        "ceil_mode", ATTR_BOOL, PRESET(false)                  \
    }
#define AVERAGE                                                          \
    PARAMS(SLIDING, { "count_padding", ATTR_BOOL, PRESET(true) },        \
           { "divisor", ATTR_NUMBER, .min = INT32_MIN, .max = INT32_MAX, \
             PRESET(0) })
#define ADAPTIVE PARAMS({ "sizes", ATTR_LIST })

const struct op pooling_ops[] = {
    { "max_pool", TAKES(1), .operands = "x",
      .summary =
          "The maximum of each window of the last one to three axes, and its "
          "i64 position in those axes: that of the first maximum, or of the "
          "last NaN. The strides default to the window, and the padding is on "
          "both sides. In ceil_mode, a last window may overhang the padding.",
      .results = 2, PARAMS(SLIDING, LIST("dilations")),
      .build = build_max_pool },
    { "max_pool_gradient", TAKES(3), .operands = "gradient, x, positions",
      .summary = "The gradient of the x of max_pool or adaptive_max_pool, "
                 "which pooled this many axes. Only x's shape is used.",
      PARAMS({ "axes", ATTR_NUMBER, .min = 1, .max = MAX_POOLED }),
      .build = build_max_pool_gradient },
    { "avg_pool", TAKES(1), .operands = "x",
      .summary = "Like max_pool, for the sum of each window over the divisor, "
                 "or over its count if that is 0. Integers round toward zero.",
      AVERAGE, .build = build_avg_pool },
    { "avg_pool_gradient", TAKES(2), .operands = "gradient, x",
      .summary =
          "The gradient of avg_pool's x, of which only the shape is used.",
      AVERAGE, .build = build_avg_pool_gradient },
    { "adaptive_max_pool", TAKES(1), .operands = "x",
      .summary =
          "Like max_pool, to these sizes. From m elements to n, window i "
          "runs from floor(i m / n) up to ceil((i + 1) m / n).",
      .results = 2, ADAPTIVE, .build = build_adaptive_max_pool },
    { "adaptive_avg_pool", TAKES(1), .operands = "x",
      .summary = "The mean of each of adaptive_max_pool's windows.", ADAPTIVE,
      .build = build_adaptive_avg_pool },
    { "adaptive_avg_pool_gradient", TAKES(2), .operands = "gradient, x",
      .summary = "The gradient of adaptive_avg_pool's x, of which only the "
                 "shape is used.",
      ADAPTIVE, .build = build_adaptive_avg_pool_gradient },
    { 0 },
};

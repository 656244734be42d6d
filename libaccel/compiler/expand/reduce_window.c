/* SPDX-License-Identifier: MIT */
/* StableHLO's reduce_window and select_and_scatter. */
#include "compiler/expand/combiner.h"
#include "compiler/expand/formula.h"
#include "compiler/expand/windows.h"

/* More taps than this are combined in pairs first. */
#define MOST_DIRECT_TAPS 3

enum {
    DIMENSIONS,
    STRIDES,
    PADDING,
    BASE_DILATIONS,
    WINDOW_DILATIONS,
    REDUCTION,
    COMBINER,
    SELECT = BASE_DILATIONS,
    SCATTER,
};

/* @dilations may be NULL. */
static enum accel_status read_windows(const struct call *call,
                                      const struct accel_attr *dilations,
                                      struct window *windows)
{
    const struct accel_attr *sizes = &call->args[DIMENSIONS];
    const struct accel_attr *padding = &call->args[PADDING];
    size_t rank = call->operands[0]->rank;

    if (sizes->count != rank || (padding->name && padding->count != 2 * rank)) {
        return node_invalid(&call->draft,
                            "%zu axes need as many window_dimensions, not %zu, "
                            "and twice as many entries of padding, not %zu",
                            rank, sizes->count, padding->count);
    }
    for (size_t axis = 0; axis < rank; axis++) {
        struct window *window = &windows[axis];

        *window = NO_WINDOW;
        window->size = sizes->list[axis];
        window->before = padding->name ? padding->list[2 * axis] : 0;
        window->after = padding->name ? padding->list[2 * axis + 1] : 0;
        TRY(node_require(&call->draft, 1, window->size, "a window is empty"));
        TRY(window_number(call, &call->args[STRIDES], rank, axis, 1, 1,
                          &window->stride));
        if (dilations) {
            TRY(window_number(call, dilations, rank, axis, 1, 1,
                              &window->dilation));
        }
    }
    return ACCEL_OK;
}

/*
 * Combines the taps of @count windows along an axis of @x, which is padded
 * already. Each halving of the window takes one pass.
 */
static struct tuple combine_taps(const struct combiner *combiner,
                                 struct tuple x, unsigned axis,
                                 struct window window, accel_dim count)
{
    struct accel_graph *graph = combiner->call->graph;
    struct dim_table *dims = &graph->dims;
    int64_t tap = 1;
    struct tuple y = tuple_slice(graph, x, axis, 0, count, window.stride);

    if (x.items[0] && window.size > MOST_DIRECT_TAPS) {
        /* With an even stride, no window needs a pair at an odd position. */
        int64_t step = window.stride % 2 ? 1 : 2;
        accel_dim starts =
            window_count(dims, (struct window){ 2, step, window.dilation },
                         x.items[0]->shape[axis]);
        struct window halved = { window.size / 2, window.stride / step,
                                 2 * window.dilation / step };

        y = tuple_slice(graph, x, axis, 0, starts, step);
        y = combine(combiner, y,
                    tuple_slice(graph, x, axis, window.dilation, starts, step));
        y = combine_taps(combiner, y, axis, halved, count);
        tap = halved.size * 2;
    }
    for (; tap < window.size; tap++) {
        y = combine(combiner, y,
                    tuple_slice(graph, x, axis, tap * window.dilation, count,
                                window.stride));
    }
    return y;
}

/* The last axis goes first, which keeps each window in row-major order. */
static struct tuple combine_windows(const struct combiner *combiner,
                                    struct tuple x, struct tuple fillers,
                                    const struct window *windows)
{
    struct accel_graph *graph = combiner->call->graph;
    unsigned rank = combiner->call->operands[0]->rank;

    for (unsigned axis = 0; axis < rank; axis++) {
        if (!dim_is_number(windows[axis].size) ||
            windows[axis].size > WINDOW_MAX) {
            call_invalid(combiner->call,
                         "with a combiner, a window's size must be a number up "
                         "to 2^30, not %s",
                         dim_text(&graph->dims, windows[axis].size).text);
            return (struct tuple){ 0 };
        }
        TUPLE_SET(x, pad_axis(graph, x.items[i], fillers.items[i], axis,
                              windows[axis].before, windows[axis].after, 0));
    }
    for (unsigned axis = rank; axis-- > 0 && x.items[0];) {
        struct window window = windows[axis];

        window.before = window.after = 0;
        x = combine_taps(
            combiner, x, axis, window,
            window_count(&graph->dims, window, x.items[0]->shape[axis]));
    }
    return x;
}

static struct accel_value *build_reduce_window(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct window windows[ACCEL_MAX_RANK];
    unsigned rank = call->operands[0]->rank;
    struct tuple x, inits, fillers;
    struct combiner combiner;

    BUILD_TRY(graph, tuple_with_inits(call, &x, &inits));
    BUILD_TRY(graph,
              read_windows(call, &call->args[WINDOW_DILATIONS], windows));
    BUILD_TRY(graph, combiner_open(&combiner, call, &x, &call->args[REDUCTION],
                                   &call->args[COMBINER]));
    if (combiner.fold == FOLD_MEAN) {
        return call_invalid(call, "it takes no mean; use avg_pool");
    }
    if (call->args[COMBINER].name && !inits.count) {
        return call_invalid(call, "a combiner needs initial values");
    }
    fillers = inits;
    for (unsigned axis = 0; axis < rank && x.items[0]; axis++) {
        int64_t dilation = 1;

        BUILD_TRY(graph, window_number(call, &call->args[BASE_DILATIONS], rank,
                                       axis, 1, 1, &dilation));
        if (dilation > 1 && combiner.fold != FOLD_OTHER) {
            x.items[0] = graph_widen(graph, x.items[0]);
            fillers.items[0] = fold_identity(graph, combiner.fold,
                                             accel_value_dtype(x.items[0]));
        }
        TUPLE_SET(x, pad_axis(graph, x.items[i], fillers.items[i], axis, 0, 0,
                              dilation - 1));
    }
    if (combiner.fold == FOLD_OTHER) {
        x = combine_windows(&combiner, x, inits, windows);
    } else {
        /* Round only once, after the initial value is combined. */
        if (inits.count && combiner.fold != FOLD_MIN &&
            combiner.fold != FOLD_MAX) {
            x.items[0] = graph_widen(graph, x.items[0]);
        }
        x.items[0] = reduce_windows(graph, combiner.fold, x.items[0], windows);
    }
    return tuple_to_results(call,
                            inits.count ? combine(&combiner, inits, x) : x);
}

/* Combines (element, position) pairs, in which the padding is at -1. */
static enum accel_status choose(void *opaque, struct accel_graph *graph,
                                struct accel_value *const *pairs,
                                size_t argument_count,
                                struct accel_value **results,
                                size_t result_count)
{
    struct call *call = opaque;
    struct accel_value *keep;

    TRY(call_region(call, call->args[SELECT].region,
                    OPERANDS(pairs[0], pairs[2]), &keep, 1));
    keep = formula(graph, "keep, i, j: (bool(keep) & (i >= 0)) | (j < 0)", keep,
                   pairs[1], pairs[3]);
    for (unsigned i = 0; i < 2; i++) {
        results[i] = accel_graph_select(graph, keep, pairs[i], pairs[2 + i]);
        TRY(graph_status(graph, results[i]));
    }
    return ACCEL_OK;
}

static struct accel_value *build_select_and_scatter(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *source = call->operands[1];
    struct accel_value *init = call->operands[2];
    const struct combiner chooser = { call, FOLD_OTHER, { choose, call } };
    accel_dim elements = node_elements(x), count = node_elements(source);
    struct window windows[ACCEL_MAX_RANK];

    if (init->rank || init->dtype != source->dtype) {
        return call_invalid(call, "init is not a scalar of the source's type");
    }
    BUILD_TRY(graph, read_windows(call, NULL, windows));

    enum accel_dtype index = dim_range(&graph->dims, elements).max > INT32_MAX
                                 ? ACCEL_I64
                                 : ACCEL_I32;
    struct tuple pairs = {
        2, { x, reshape_like(graph, count_up(graph, index, elements), x) }
    };
    struct tuple fillers = { 2,
                             { graph_integer(graph, x->dtype, 0),
                               graph_integer(graph, index, -1) } };
    struct accel_value *places =
        combine_windows(&chooser, pairs, fillers, windows).items[1];

    if (places && !node_has_shape(source, places->rank, places->shape)) {
        return call_invalid(call, "the source is %s, but the windows are %s",
                            node_shape_text(source).text,
                            node_shape_text(places).text);
    }

    /* A window of nothing but padding chooses -1, which the scatter skips. */
    const int64_t first[] = { 0 };
    struct accel_value *y = accel_graph_op(
        graph, "scatter_slices",
        OPERANDS(accel_graph_broadcast(graph, init, 1, &elements),
                 accel_graph_reshape(graph, places, 1, &count),
                 accel_graph_reshape(graph, source, 1, &count)),
        ATTRS({ "inserted_window_dims", .list = first, .count = 1 },
              { "scatter_dims_to_operand_dims", .list = first, .count = 1 },
              { "index_vector_dim", 1 }, { "associative", true },
              { "combiner", .region = call->args[SCATTER].region }));

    return reshape_like(graph, y, x);
}

#define LIST(name)                        \
    {                                     \
        name, ATTR_LIST, .optional = true \
    }
#define WINDOWS \
    { "window_dimensions", ATTR_LIST }, LIST("window_strides"), LIST("padding")

const struct op window_ops[] = {
    { "reduce_window", TAKES_BETWEEN(1, 2 * TUPLE_MAX),
      .operands = "x..., init...",
      .summary =
          "Reduces each window, as reduce_axes reduces a tensor. Each list has "
          "an entry for each axis, but padding has two: before and after. A "
          "named reduction leaves out the padding and the holes of "
          "base_dilations; any other combiner finds init there.",
      .results = ACCEL_OP_ANY_RESULTS,
      PARAMS(WINDOWS, LIST("base_dilations"), LIST("window_dilations"),
             { "reduction", ATTR_ENUM, fold_names, PRESET(FOLD_SUM) },
             { "combiner", ATTR_REGION, .optional = true }),
      .build = build_reduce_window },
    { "select_and_scatter", TAKES(3), .operands = "x, source, init",
      .summary =
          "Chooses an element in each window of x, where select(a, b) says "
          "whether to keep the earlier of two. The result has x's shape and "
          "starts as init. scatter combines each window's element of source "
          "into the chosen place.",
      PARAMS(WINDOWS, { "select", ATTR_REGION }, { "scatter", ATTR_REGION }),
      .build = build_select_and_scatter },
    { 0 },
};

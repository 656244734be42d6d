/* SPDX-License-Identifier: MIT */
/* Reduces sliding windows with a named reduction, one or two axes at a time. */
#include "compiler/expand/windows.h"

#include <string.h>

#include "compiler/ir/layout.h"

/* pool2d takes an instruction for each tap. Beyond this, a reduction is faster.
 */
#define SMALL_WINDOW 64

accel_dim window_count(struct dim_table *dims, struct window window,
                       accel_dim length)
{
    accel_dim padded =
        dim_add(dims, length, dim_add(dims, window.before, window.after));
    accel_dim room = dim_sub(dims, padded, window_reach(dims, window));

    return dim_div(dims, dim_max(dims, dim_add(dims, room, window.stride), 0),
                   window.stride);
}

static bool is_plain_padding(accel_dim padding)
{
    return dim_is_number(padding) && padding >= 0 && padding <= WINDOW_MAX;
}

bool window_is_small(struct window window)
{
    return dim_is_number(window.size) && window.size <= SMALL_WINDOW &&
           is_plain_padding(window.before) && is_plain_padding(window.after);
}

enum accel_status window_number(const struct call *call,
                                const struct accel_attr *list, size_t count,
                                size_t index, int64_t least, int64_t preset,
                                int64_t *number)
{
    if (list->name && list->count != count) {
        return node_invalid(&call->draft, "%s has %zu entries, not %zu",
                            list->name, list->count, count);
    }
    *number = list->name ? list->list[index] : preset;
    if (list->name &&
        (!dim_is_number(*number) || *number < least || *number > WINDOW_MAX)) {
        return node_invalid(
            &call->draft, "%s has %s, which is no number from %d to 2^30",
            list->name, dim_text(&call->graph->dims, *number).text, (int)least);
    }
    return ACCEL_OK;
}

static struct accel_value *add_pool2d(struct accel_graph *graph,
                                      const char *kind, struct accel_value *x,
                                      struct window down, struct window across)
{
    return accel_graph_op(
        graph, "pool2d", OPERANDS(x),
        ATTRS({ "kind", .word = kind }, { "height", down.size },
              { "width", across.size }, { "stride_y", down.stride },
              { "stride_x", across.stride }, { "dilation_y", down.dilation },
              { "dilation_x", across.dilation }, { "top", down.before },
              { "left", across.before }, { "bottom", down.after },
              { "right", across.after }));
}

struct accel_value *pool_axes(struct accel_graph *graph, const char *kind,
                              struct accel_value *x, unsigned y_axis,
                              unsigned x_axis, const struct window *windows)
{
    if (!x) {
        return NULL;
    }

    struct window down = y_axis == NO_AXIS ? NO_WINDOW : windows[y_axis];
    unsigned own = (1U << y_axis | 1U << x_axis) & all_axes(x);
    unsigned after = all_axes(x) >> (x_axis + 1) << (x_axis + 1),
             rank = x->rank;
    int64_t order[ACCEL_MAX_RANK], back[ACCEL_MAX_RANK];
    accel_dim shape[ACCEL_MAX_RANK];

    /* The axes between the two join those before. */
    for (unsigned axis = 0; axis < rank; axis++) {
        back[axis] = axis == y_axis                   ? x_axis - 1
                     : axis > y_axis && axis < x_axis ? axis - 1
                                                      : axis;
        order[back[axis]] = axis;
        shape[back[axis]] =
            has_axis(own, axis)
                ? window_count(&graph->dims, windows[axis], x->shape[axis])
                : x->shape[axis];
    }

    accel_dim height = y_axis == NO_AXIS ? 1 : x->shape[y_axis];
    accel_dim images = axes_count(x, ~(own | after)), width = x->shape[x_axis];
    accel_dim channels = axes_count(x, after);

    if (channels == 1) {
        unsigned first = ~own & 1;
        const accel_dim planes[] = { axes_count(x, first),
                                     axes_count(x, ~(own | first)), height,
                                     width };

        x = accel_graph_reshape(graph, graph_permute(graph, x, order), 4,
                                planes);
        x = add_pool2d(graph, kind, x, down, windows[x_axis]);
    } else {
        x = accel_graph_reshape(
            graph, graph_permute(graph, x, order), 4,
            (accel_dim[]){ images, height, width, channels });
        x = graph_permute(graph, x, (int64_t[]){ 0, 3, 1, 2 });
        x = add_pool2d(graph, kind, x, down, windows[x_axis]);
        /* The layout pass has pool2d write straight to this copy. */
        x = graph_add_copy(graph,
                           graph_permute(graph, x, (int64_t[]){ 0, 2, 3, 1 }));
    }
    return graph_permute(graph, accel_graph_reshape(graph, x, rank, shape),
                         back);
}

/* Reduces a view that has the taps as one more axis. */
static struct accel_value *reduce_taps(struct accel_graph *graph,
                                       enum fold fold, struct accel_value *x,
                                       unsigned axis, struct window window)
{
    struct dim_table *dims = &graph->dims;
    accel_dim count = window_count(dims, window, x->shape[axis]);

    x = pad_axis(graph, x, fold_identity(graph, fold, x->dtype), axis,
                 window.before, window.after, 0);
    if (!x) {
        return NULL;
    }

    struct lines lines = lines_along(x, axis);

    x = lines_enter(graph, &lines, x);
    if (!x) {
        return NULL;
    }

    /* From [outer, length, inner] to [outer, count, taps, inner]. */
    struct layout layout = layout_of(x);
    accel_dim step = layout.stride[1];

    layout_swap(&layout, 2, 3);
    layout.size[2] = count;
    layout.stride[2] = dim_mul(dims, step, window.stride);
    layout.size[1] = window.size;
    layout.stride[1] = dim_mul(dims, step, window.dilation);
    x = reduce_over(graph, fold, graph_add_view(graph, 4, &layout), 1U << 2);
    return lines_leave(graph, &lines, drop_axes(graph, x, 1U << 2));
}

static struct accel_value *reduce_large(struct accel_graph *graph,
                                        enum fold fold, struct accel_value *x,
                                        unsigned axis, struct window window)
{
    accel_dim rest = dim_sub(&graph->dims, x->shape[axis], 1);
    bool forward = window.before == rest && window.after == 0;
    bool backward = window.after == rest && window.before == 0;

    /* This is how some frameworks spell a scan. */
    if (fold <= FOLD_MAX && window.size == x->shape[axis] &&
        window.stride == 1 && window.dilation == 1 && (forward || backward)) {
        return accel_graph_op(
            graph, "scan", OPERANDS(x),
            ATTRS({ "kind", fold }, { "axis", axis }, { "reverse", backward }));
    }
    return reduce_taps(graph, fold, x, axis, window);
}

struct accel_value *reduce_windows(struct accel_graph *graph, enum fold fold,
                                   struct accel_value *x,
                                   const struct window *windows)
{
    unsigned small = 0, large = 0;

    if (!x) {
        return NULL;
    }

    enum accel_dtype dtype = x->dtype;

    fold = fold_for_type(fold, dtype);
    for (unsigned axis = 0; axis < x->rank; axis++) {
        if (memcmp(&windows[axis], &NO_WINDOW, sizeof(*windows)) != 0) {
            *(fold <= FOLD_MAX && window_is_small(windows[axis]) ? &small
                                                                 : &large) |=
                1U << axis;
        }
    }
    /* Partial sums must not be rounded, and FP8 may have no infinity to pad
     * with. */
    if ((large || __builtin_popcount(small) > 2) &&
        (fold <= FOLD_PRODUCT || accel_dtype_size(dtype) == 1)) {
        x = graph_widen(graph, x);
    }
    for (; x && large; large &= large - 1) {
        unsigned axis = __builtin_ctz(large);

        x = reduce_large(graph, fold, x, axis, windows[axis]);
    }
    while (small) {
        unsigned x_axis = last_axis(small), rest = small & ~(1U << x_axis);
        unsigned y_axis = rest ? last_axis(rest) : NO_AXIS;

        x = pool_axes(graph, fold_names[fold], x, y_axis, x_axis, windows);
        small = rest & ~(1U << y_axis);
    }
    return graph_convert(graph, x, dtype);
}

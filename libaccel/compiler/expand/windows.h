/* SPDX-License-Identifier: MIT */
/* Windows that slide along axes, for reduce_window and for pooling. */
#ifndef LIBACCEL_COMPILER_EXPAND_WINDOWS_H
#define LIBACCEL_COMPILER_EXPAND_WINDOWS_H

#include "compiler/expand/axes.h"

/* The limit on a window's size, stride, dilation and padding. */
#define WINDOW_MAX (1 << 30)
#define NO_AXIS ACCEL_MAX_RANK

/* The padding may be negative, which crops. */
struct window {
    accel_dim size;
    int64_t stride, dilation;
    accel_dim before, after;
};

#define NO_WINDOW ((struct window){ 1, 1, 1, 0, 0 })

static inline accel_dim window_reach(struct dim_table *dims,
                                     struct window window)
{
    return dim_add(
        dims, dim_mul(dims, dim_sub(dims, window.size, 1), window.dilation), 1);
}

/* How many windows fit along an axis of this length. */
accel_dim window_count(struct dim_table *dims, struct window window,
                       accel_dim length);
/* Whether pool2d is the way to reduce it. */
bool window_is_small(struct window window);
/*
 * Reads entry @index of a list that must have @count entries, or be left out
 * for @preset. It must be a number from @least to WINDOW_MAX.
 */
enum accel_status window_number(const struct call *call,
                                const struct accel_attr *list, size_t count,
                                size_t index, int64_t least, int64_t preset,
                                int64_t *number);

/*
 * These take one window for each axis of @x. The first is the op pool2d along
 * any two axes, of which @y_axis is the earlier one or NO_AXIS.
 */
struct accel_value *pool_axes(struct accel_graph *graph, const char *kind,
                              struct accel_value *x, unsigned y_axis,
                              unsigned x_axis, const struct window *windows);
/* The padding is left out. */
struct accel_value *reduce_windows(struct accel_graph *graph, enum fold fold,
                                   struct accel_value *x,
                                   const struct window *windows);

#endif

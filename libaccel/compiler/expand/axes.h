/* SPDX-License-Identifier: MIT */
/*
 * Helpers for composite ops that work along some axes. A set of axes is a mask
 * with bit i for axis i. Each function that takes a value returns NULL if that
 * is NULL.
 */
#ifndef LIBACCEL_COMPILER_EXPAND_AXES_H
#define LIBACCEL_COMPILER_EXPAND_AXES_H

#include "compiler/ir/fold.h"

/* The first two params of an op that reduces axes. */
#define AXES_PARAMS                           \
    { "axes", ATTR_LIST, .optional = true },  \
    {                                         \
        "keep_dims", ATTR_BOOL, PRESET(false) \
    }

static inline unsigned all_axes(const struct accel_value *x)
{
    return (1U << x->rank) - 1;
}

static inline bool has_axis(unsigned axes, unsigned axis)
{
    return axes >> axis & 1;
}

/* The set must not be empty. */
static inline unsigned last_axis(unsigned axes)
{
    return 31 - __builtin_clz(axes);
}

/* Reads a list of @x's axes, which may be negative. Left out, it is all. */
enum accel_status call_axes(const struct call *call,
                            const struct accel_attr *list,
                            const struct accel_value *x, unsigned *axes);
/* Sets a result after the first, if it is wanted. */
void call_set_result(struct call *call, size_t index,
                     struct accel_value *value);

/* The product of the sizes of these axes. */
accel_dim axes_count(const struct accel_value *x, unsigned axes);
/* Removes these axes, whose sizes are 1. */
struct accel_value *drop_axes(struct accel_graph *graph, struct accel_value *x,
                              unsigned axes);
/* A vector as a tensor of @rank axes that varies only along @axis. */
struct accel_value *vector_along(struct accel_graph *graph,
                                 struct accel_value *vector, unsigned rank,
                                 unsigned axis);
struct accel_value *reshape_like(struct accel_graph *graph,
                                 struct accel_value *x,
                                 const struct accel_value *like);
/* The numbers below @count. */
struct accel_value *count_up(struct accel_graph *graph, enum accel_dtype dtype,
                             accel_dim count);
/* Applies an elementwise op, by name, to two operands. */
struct accel_value *apply_binary(struct accel_graph *graph, const char *name,
                                 struct accel_value *a, struct accel_value *b);
/* Pads one axis, as the op pad does. */
struct accel_value *pad_axis(struct accel_graph *graph, struct accel_value *x,
                             struct accel_value *filler, unsigned axis,
                             accel_dim before, accel_dim after,
                             accel_dim interior);

/* Reduces these axes to a size of 1. The result has @x's type. */
struct accel_value *reduce_over(struct accel_graph *graph, enum fold fold,
                                struct accel_value *x, unsigned axes);
/* Sums @x over the axes along which @like would be broadcast to it. */
struct accel_value *sum_like(struct accel_graph *graph, struct accel_value *x,
                             const struct accel_value *like);

/*
 * A tensor seen as [outer, length, inner] around one axis, so that an op along
 * that axis need not deal with the rank.
 */
struct lines {
    unsigned rank;
    /* The axes in the order that they are merged in, and their sizes. */
    int64_t order[ACCEL_MAX_RANK];
    accel_dim shape[ACCEL_MAX_RANK];
    /* Where the chosen axis is among them. */
    unsigned place;
};

enum {
    LINES_OUTER,
    LINES_AXIS,
    LINES_INNER,
    LINES_RANK
};

/* Orders the axes as they lie in memory, which saves a copy. */
struct lines lines_along(const struct accel_value *x, unsigned axis);
struct accel_value *lines_enter(struct accel_graph *graph,
                                const struct lines *lines,
                                struct accel_value *x);
/* The axis may have a new length. */
struct accel_value *lines_leave(struct accel_graph *graph,
                                const struct lines *lines,
                                struct accel_value *y);

#define NOT_TRANSPOSED (-1)

/*
 * The op resample along any axis. @weights may be NULL. For the transpose,
 * @rows is the axis's new length.
 */
struct accel_value *resample(struct accel_graph *graph, struct accel_value *x,
                             unsigned axis, struct accel_value *indices,
                             struct accel_value *weights, accel_dim rows);

#endif

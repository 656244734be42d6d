/* SPDX-License-Identifier: MIT */
/* Short forms of views, and checks of lists of axes. NULL is passed on. */
#ifndef LIBACCEL_COMPILER_IR_SHAPES_H
#define LIBACCEL_COMPILER_IR_SHAPES_H

#include "compiler/ir/call.h"

/* Arguments for accel_graph_reshape() and the like. */
#define DIMS(...)                                                           \
    sizeof((accel_dim[]){ __VA_ARGS__ }) / sizeof(accel_dim), (accel_dim[]) \
    {                                                                       \
        __VA_ARGS__                                                         \
    }

/* The product of the sizes from axis @first up to axis @end. */
static inline accel_dim node_elements_between(const struct accel_value *node,
                                              unsigned first, unsigned end)
{
    return dim_product(node_dims(node), end - first, &node->shape[first]);
}

/* The largest element of the floats @x, as a scalar. */
struct accel_value *graph_largest(struct accel_graph *graph,
                                  struct accel_value *x);
struct accel_value *graph_flatten(struct accel_graph *graph,
                                  struct accel_value *x);
/* The axes before @axis become the rows, and the others the columns. */
struct accel_value *graph_as_matrix(struct accel_graph *graph,
                                    struct accel_value *x, unsigned axis);
struct accel_value *graph_reshape_like(struct accel_graph *graph,
                                       struct accel_value *x,
                                       const struct accel_value *like);
/* A view in which every element is @number. */
struct accel_value *graph_filled(struct accel_graph *graph,
                                 enum accel_dtype dtype, int64_t number,
                                 unsigned rank, const accel_dim *shape);
/* The i64 vector 0, 1, ... */
struct accel_value *graph_count_to(struct accel_graph *graph, accel_dim count);

/* Checks that a list has no axis twice, and adds its axes to the mask. */
enum accel_status call_check_axes(const struct call *call,
                                  const struct accel_attr *axes, unsigned rank,
                                  unsigned *mask);
/* Checks that a list has @count entries. */
enum accel_status call_check_length(const struct call *call,
                                    const struct accel_attr *list,
                                    size_t count);

/* Sets the results that the caller wants, and returns the first. */
struct accel_value *call_results(struct call *call,
                                 struct accel_value *const *results);

#endif

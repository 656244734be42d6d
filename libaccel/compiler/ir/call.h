/* SPDX-License-Identifier: MIT */
/* What an op's build() receives, and helpers with which it adds other ops. */
#ifndef LIBACCEL_COMPILER_IR_CALL_H
#define LIBACCEL_COMPILER_IR_CALL_H

#include "accel/ops.h"

#include "compiler/ir/build.h"

#define CALL_MAX_PARAMS NODE_ATTRS

/* A call of accel_graph_apply(), checked against what the op declares. */
struct call {
    struct accel_graph *graph;
    /* A node that is not in the graph, with the op and operands, for errors. */
    struct accel_value draft;
    struct accel_value *const *operands;
    unsigned operand_count;
    /*
     * Indexed like the op's params. An omitted one has no name, and holds its
     * default value. An ATTR_ENUM is in @integer, and an ATTR_AXIS is not
     * negative.
     */
    struct accel_attr args[CALL_MAX_PARAMS];
    /* build() returns the first result, and sets the others that are wanted. */
    struct accel_value **results;
    size_t result_count;
};

#define call_invalid(call, ...) draft_invalid(&(call)->draft, __VA_ARGS__)

/* In a function that returns a value: fails unless @expression is ACCEL_OK. */
#define BUILD_TRY(graph, expression)              \
    do {                                          \
        enum accel_status status_ = (expression); \
        if (status_ != ACCEL_OK) {                \
            return graph_fail(graph, status_);    \
        }                                         \
    } while (0)

/*
 * The default build(), which adds one node. Each param sets the node's
 * attribute of the same name, or else its "dtype" or its "shape".
 */
struct accel_value *call_add_node(struct call *call);

/* The build() of pow, which is composite for integers. */
struct accel_value *build_pow(struct call *call);

/* Calls a region, and checks that it gave its results. */
enum accel_status call_region(struct call *call, struct accel_region region,
                              struct accel_value *const *arguments,
                              size_t argument_count,
                              struct accel_value **results,
                              size_t result_count);

/* Arguments for accel_graph_op() and accel_graph_apply(). */
#define OPERANDS(...)                        \
    (struct accel_value *[]){ __VA_ARGS__ }, \
        sizeof((void *[]){ __VA_ARGS__ }) / sizeof(void *)
#define ATTRS(...) ((const struct accel_attr[]){ __VA_ARGS__, { 0 } })

/* The type in which floats are computed: f32 for a narrower one. */
static inline enum accel_dtype dtype_for_arithmetic(enum accel_dtype dtype)
{
    return dtype_is_float(dtype) && !dtype_is_wide(dtype) ? ACCEL_F32 : dtype;
}

/*
 * The helpers below return NULL if @x is NULL. This one casts @x, or returns it
 * unchanged if it already has @dtype.
 */
struct accel_value *graph_convert(struct accel_graph *graph,
                                  struct accel_value *x,
                                  enum accel_dtype dtype);
/* @x in dtype_for_arithmetic(). */
struct accel_value *graph_widen(struct accel_graph *graph,
                                struct accel_value *x);
/* A scalar of any type, which @number is wrapped or rounded to. */
struct accel_value *graph_integer(struct accel_graph *graph,
                                  enum accel_dtype dtype, int64_t number);
/* A size as a scalar of any type. */
struct accel_value *graph_size(struct accel_graph *graph,
                               enum accel_dtype dtype, accel_dim size);
/* The index along @axis of each element of a shape. */
struct accel_value *graph_iota(struct accel_graph *graph,
                               enum accel_dtype dtype, unsigned rank,
                               const accel_dim *shape, int axis);
/* Axis i of the result is axis @order[i] of @x. */
struct accel_value *graph_permute(struct accel_graph *graph,
                                  struct accel_value *x, const int64_t *order);

#endif

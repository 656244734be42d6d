/* SPDX-License-Identifier: MIT */
/* Short forms of the ops that follow indices. They pass on a NULL operand. */
#ifndef LIBACCEL_COMPILER_IR_INDEXING_H
#define LIBACCEL_COMPILER_IR_INDEXING_H

#include "qnpu/tpc_index.h"

#include "compiler/ir/shapes.h"

/* In the order of enum qnpu_index_bounds. */
#define BOUNDS_NAMES "fail", "skip", "clamp", "wrap"
#define BOUNDS_ATTR(preset)                            \
    {                                                  \
        "bounds", ATTR_ENUM, ATTR_NAMES(BOUNDS_NAMES), \
            PRESET(QNPU_BOUNDS_##preset)               \
    }

/* This extends enum accel_put_mode. */
enum put_mode {
    PUT_REPLACE,
    PUT_ADD,
    PUT_MUL,
    PUT_MIN,
    PUT_MAX,
    PUT_MODE_END
};
#define PUT_MODE_NAMES "replace", "add", "mul", "min", "max"

/* The attributes of op_embedding_bag. */
enum {
    BAG_MODE,
    BAG_PADDING
};
#define BAG_MODE_ATTR                                                  \
    {                                                                  \
        "mode", ATTR_ENUM, ATTR_NAMES("sum", "mean", "max"), PRESET(0) \
    }
#define BAG_PADDING_ATTR                                                    \
    {                                                                       \
        "padding", ATTR_NUMBER, .min = -1, .max = DIM_LIMIT - 1, PRESET(-1) \
    }

struct accel_value *graph_take(struct accel_graph *graph, struct accel_value *x,
                               struct accel_value *indices,
                               enum qnpu_index_bounds bounds);
struct accel_value *graph_take_rows(struct accel_graph *graph,
                                    struct accel_value *x,
                                    struct accel_value *indices,
                                    enum qnpu_index_bounds bounds);
struct accel_value *graph_put(struct accel_graph *graph, struct accel_value *x,
                              struct accel_value *indices,
                              struct accel_value *rows, enum put_mode mode,
                              enum qnpu_index_bounds bounds);

/*
 * The same two for @x of any rank and a vector of @indices along its axis 0.
 * @rows broadcasts.
 */
struct accel_value *graph_look_up(struct accel_graph *graph,
                                  struct accel_value *x,
                                  struct accel_value *indices,
                                  enum qnpu_index_bounds bounds);
struct accel_value *graph_put_at(struct accel_graph *graph,
                                 struct accel_value *x,
                                 struct accel_value *indices,
                                 struct accel_value *rows, enum put_mode mode,
                                 enum qnpu_index_bounds bounds);

#endif

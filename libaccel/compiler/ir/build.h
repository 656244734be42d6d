/* SPDX-License-Identifier: MIT */
/* Helpers with which ops add themselves to a graph and check their operands. */
#ifndef LIBACCEL_COMPILER_IR_BUILD_H
#define LIBACCEL_COMPILER_IR_BUILD_H

#include "compiler/ir/op.h"

/* In the initialiser of a draft. */
#define INPUTS(...)                                    \
    .inputs = (struct accel_value *[]){ __VA_ARGS__ }, \
    .input_count = sizeof((void *[]){ __VA_ARGS__ }) / sizeof(void *)

/*
 * A draft is a node on the caller's stack. graph_add() checks it, runs its
 * shape rule and adds a copy. A builder that must look at the inputs first
 * calls draft_open() for the checks. All of these record a failure in the
 * graph.
 */
struct accel_value *graph_add(struct accel_graph *graph,
                              struct accel_value *draft);
bool draft_open(struct accel_graph *graph, struct accel_value *draft);
bool draft_set_shape(struct accel_value *draft, unsigned rank,
                     const accel_dim *shape);
bool draft_check_dim(struct accel_value *draft, accel_dim dim);
/* Also converts a negative axis to the equivalent positive one. */
bool draft_check_axis(struct accel_value *draft, unsigned rank, int *axis);

/* Records this thread's message, and returns NULL. */
struct accel_value *graph_fail(struct accel_graph *graph,
                               enum accel_status status);
#define draft_invalid(draft, ...) \
    graph_fail((draft)->graph, node_invalid(draft, __VA_ARGS__))
/* For a public function that returns a status in place of @node. */
enum accel_status graph_status(const struct accel_graph *graph,
                               const struct accel_value *node);

/*
 * Requires @low <= @high. It is checked now if possible, or else at each
 * launch, or else by the chip.
 */
enum accel_status node_require(const struct accel_value *node, accel_dim low,
                               accel_dim high, const char *otherwise);
enum accel_status node_check_float(const struct accel_value *node,
                                   const struct accel_value *operand);
enum accel_status node_check_integer(const struct accel_value *node,
                                     const struct accel_value *operand);
/* Checks @operand against the op's kinds. */
enum accel_status node_check_kind(const struct accel_value *node,
                                  const struct accel_value *operand);
/* The narrowest type that holds both, or zero. */
enum accel_dtype dtype_common(enum accel_dtype a, enum accel_dtype b);
/* Sets the node's type to one that holds its inputs from @first on. */
enum accel_status node_promote(struct accel_value *node, unsigned first);
enum accel_status node_check_same_type(const struct accel_value *node,
                                       const struct accel_value *operand,
                                       const struct accel_value *expected);
/* Both check for one element: a bool; or any type that a LOAD packet takes. */
enum accel_status node_check_condition(const struct accel_value *node,
                                       const struct accel_value *operand);
enum accel_status node_check_loadable(const struct accel_value *node,
                                      const struct accel_value *operand);
/* Casts an integer of another type to i64. */
struct accel_value *graph_make_loadable(struct accel_graph *graph,
                                        struct accel_value *x);
/* Checks that @operand can be broadcast to the shape. */
enum accel_status node_check_broadcast(const struct accel_value *node,
                                       const struct accel_value *operand,
                                       unsigned rank, const accel_dim *shape);
/*
 * Broadcasts the node's shape with @operand's, except for the @skip innermost
 * axes, which are left as they are.
 */
enum accel_status node_broadcast_with(struct accel_value *node,
                                      const struct accel_value *operand,
                                      unsigned skip);
enum accel_status node_broadcast_inputs(struct accel_value *node);
void node_shape_like(struct accel_value *node, const struct accel_value *other);

/* A view with this layout, or its base if that is the same. */
struct accel_value *graph_add_view(struct accel_graph *graph, unsigned rank,
                                   const struct layout *layout);
/* A dense copy of @x as it is now. */
struct accel_value *graph_add_copy(struct accel_graph *graph,
                                   struct accel_value *x);
/* Returns @x if it is already dense, and otherwise a dense copy. */
struct accel_value *graph_make_dense(struct accel_graph *graph,
                                     struct accel_value *x);
/*
 * The first checks a write's destination. The second copies @x if it is part of
 * that destination.
 */
enum accel_status node_check_destination(const struct accel_value *node);
struct accel_value *graph_separate(struct accel_graph *graph,
                                   struct accel_value *x,
                                   const struct accel_value *dst);

#endif

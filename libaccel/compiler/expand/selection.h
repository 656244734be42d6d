/* SPDX-License-Identifier: MIT */
/*
 * A selection names elements of a value by indices, in the most general way.
 * Every kind of gather and scatter describes one, and it is turned into the
 * primitive ops that take and put rows.
 */
#ifndef LIBACCEL_COMPILER_EXPAND_SELECTION_H
#define LIBACCEL_COMPILER_EXPAND_SELECTION_H

#include "compiler/ir/indexing.h"

#define FOLLOWS_NOTHING (-1)

/*
 * Along an axis of x, the coordinate of a selected element is the start for
 * that axis, plus its own coordinate along the axis that follows that one.
 * Either term may be missing. The bounds apply to the start, and to the whole
 * window that follows it.
 */
struct selection {
    unsigned rank;
    accel_dim shape[ACCEL_MAX_RANK];
    /* For each of its own axes: an axis of x, or FOLLOWS_NOTHING. */
    int follows[ACCEL_MAX_RANK];
    /* For each axis of x: NULL, or integers of this rank that broadcast. */
    struct accel_value *starts[ACCEL_MAX_RANK];
    enum qnpu_index_bounds bounds;
};

/* The operands of take_rows or put: @table is [B, R, W], @indices is [B, T]. */
struct row_access {
    struct accel_value *table, *indices;
    enum qnpu_index_bounds bounds;
};

/* Appends an axis. selection_check() reports it if there are too many. */
void selection_add_axis(struct selection *selection, accel_dim size,
                        int follows);
enum accel_status selection_check(const struct call *call,
                                  const struct selection *selection,
                                  const struct accel_value *x);

/* The others need a selection that has passed that check. */
struct accel_value *selection_load(const struct selection *selection,
                                   struct accel_value *x);
/* A copy of @x. @updates broadcasts to the selection. */
struct accel_value *selection_store(const struct selection *selection,
                                    struct accel_value *x,
                                    struct accel_value *updates,
                                    enum put_mode mode);

/* The i64 coordinates along one of its axes, as they would be in its starts. */
struct accel_value *selection_steps(const struct selection *selection,
                                    struct accel_graph *graph, unsigned axis);

/* For other ways to store. The table is all of @x, reshaped. */
bool selection_find_rows(const struct selection *selection,
                         struct accel_value *x, struct row_access *access);
/* @updates as [B, T, W]. */
struct accel_value *selection_as_rows(const struct selection *selection,
                                      const struct row_access *access,
                                      struct accel_value *updates);

/* @indices in i64. A u64 that is too large stays too large. */
struct accel_value *graph_as_index(struct accel_graph *graph,
                                   struct accel_value *indices);
/* x[..., indices, ...], where @indices, of any rank, replaces @axis. */
struct accel_value *graph_index_select(struct accel_graph *graph,
                                       struct accel_value *x, unsigned axis,
                                       struct accel_value *indices,
                                       enum qnpu_index_bounds bounds);

#endif

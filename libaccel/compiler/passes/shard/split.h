/* SPDX-License-Identifier: MIT */
/* How values are split over a mesh, and how splits pass through ops. */
#ifndef LIBACCEL_COMPILER_PASSES_SHARD_SPLIT_H
#define LIBACCEL_COMPILER_PASSES_SHARD_SPLIT_H

#include "accel/shard.h"

#include "compiler/ir/build.h"
#include "compiler/ir/group.h"

/*
 * A split here is all zeros, or has a repeat, two units or more, and only axes
 * along which the mesh has several ranks. So equal splits have equal fields.
 */
struct sharding {
    struct accel_split axis[ACCEL_MAX_RANK];
};

static inline bool split_equal(struct accel_split a, struct accel_split b)
{
    return a.mesh_axes == b.mesh_axes && a.repeat == b.repeat &&
           a.units == b.units;
}

bool sharding_equal(const struct sharding *a, const struct sharding *b);
unsigned sharding_mesh_axes(const struct sharding *sharding);

/* The elements of a unit, or ACCEL_DIM_INVALID if @size has no whole number. */
accel_dim split_granule(struct dim_table *dims, accel_dim size,
                        struct accel_split split);
/* This rank's first unit, and how many it has. */
accel_dim split_start(struct dim_table *dims, const struct accel_mesh *mesh,
                      struct accel_split split);
accel_dim split_count(struct dim_table *dims, const struct accel_mesh *mesh,
                      struct accel_split split);
/* This rank's size along an axis of @size. */
accel_dim split_size(struct dim_table *dims, const struct accel_mesh *mesh,
                     accel_dim size, struct accel_split split);
void sharding_shape(const struct accel_mesh *mesh,
                    const struct accel_value *value,
                    const struct sharding *sharding,
                    accel_dim shape[ACCEL_MAX_RANK]);

/* An axis of the node's subject, LINK_SUMMED or LINK_WHOLE. */
int node_link(const struct accel_value *node, unsigned input, unsigned axis);

/*
 * views.c. Gives the view's splits for its base's, and takes out of @base those
 * that the view cannot follow. True if there were none.
 */
bool view_follow(const struct accel_value *view, struct sharding *base,
                 struct sharding *result);
/* The axis and split of the base that would give the view @split; or -1. */
int view_trace(const struct accel_value *view, unsigned axis,
               struct accel_split *split);
/*
 * The view of this rank's part of its base, which has splits that it follows.
 */
struct accel_value *view_of_part(const struct accel_mesh *mesh,
                                 const struct accel_value *view,
                                 const struct sharding *base,
                                 struct accel_value *part);

/* propagate.c. From the graph's marks, gives every node its sharding. */
enum accel_status propagate_marks(struct accel_graph *graph,
                                  const struct accel_mesh *mesh,
                                  struct sharding *shardings);

/* This rank's part of a value. */
struct part {
    struct accel_value *value; /* NULL after a failure */
    struct sharding sharding;
};

/* reshard.c. Whether one is had from the other with no collective. */
bool reshard_is_local(const struct sharding *from, const struct sharding *to);
struct accel_value *reshard(const struct accel_mesh *mesh,
                            const struct accel_value *whole, struct part part,
                            const struct sharding *to);
/*
 * Combines the ranks' shares of a sum along @axes. Where @wanted is split along
 * those, each rank gets only its part.
 */
struct part combine_parts(const struct accel_mesh *mesh,
                          const struct accel_value *whole, struct part part,
                          unsigned axes, enum accel_combine op,
                          const struct sharding *wanted);

/*
 * lookups.c. A gather or an embedding bag, from the rows of its table that are
 * here. What the other ranks hold counts as zero.
 */
bool node_is_lookup(const struct accel_value *node);
struct accel_value *lookup_in_part(const struct accel_mesh *mesh,
                                   const struct accel_value *node,
                                   struct accel_split rows,
                                   struct accel_value *draft);

#endif

/* SPDX-License-Identifier: MIT */
/* How values are split over a mesh, and how splits pass through ops. */
#ifndef LIBACCEL_COMPILER_PASSES_SHARD_SPLIT_H
#define LIBACCEL_COMPILER_PASSES_SHARD_SPLIT_H

#include "accel/shard.h"

#include "compiler/ir/build.h"
#include "compiler/ir/group.h"

/*
 * Splits here are canonical, so equal splits have equal fields. A split is
 * either all zeros, or has a nonzero repeat, at least two units, and only mesh
 * axes that have several ranks.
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

/*
 * The elements in a unit, or ACCEL_DIM_INVALID if @size does not divide evenly.
 */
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
 * views.c. Derives the view's splits from its base's, and removes from @base
 * those that cannot propagate through the view. Returns true if it removed
 * none.
 */
bool view_follow(const struct accel_value *view, struct sharding *base,
                 struct sharding *result);
/* The axis and split of the base that would give the view @split; or -1. */
int view_trace(const struct accel_value *view, unsigned axis,
               struct accel_split *split);
/*
 * Builds the view on this rank's part of its base, all of whose splits must
 * propagate through the view.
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

/* reshard.c. Whether resharding needs no collective. */
bool reshard_is_local(const struct sharding *from, const struct sharding *to);
struct accel_value *reshard(const struct accel_mesh *mesh,
                            const struct accel_value *whole, struct part part,
                            const struct sharding *to);
/*
 * Combines the ranks' partial sums along @axes. Where @wanted is split along
 * those, each rank gets only its part.
 */
struct part combine_parts(const struct accel_mesh *mesh,
                          const struct accel_value *whole, struct part part,
                          unsigned axes, enum accel_combine op,
                          const struct sharding *wanted);

/*
 * lookups.c. A gather or an embedding bag on this rank's rows of the table.
 * Other ranks' rows count as zero.
 */
struct accel_value *lookup_in_part(const struct accel_mesh *mesh,
                                   const struct accel_value *node,
                                   struct accel_split rows,
                                   struct accel_value *draft);

#endif

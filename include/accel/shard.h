/* SPDX-License-Identifier: MIT */
/*
 * Sharding. Build a graph as if for one chip, and mark how a few of its values
 * are split over a mesh. The compiler propagates the splits to the other
 * values, and gives each rank a graph of its own, with the collectives that it
 * needs.
 */
#ifndef ACCEL_SHARD_H
#define ACCEL_SHARD_H

#include "accel/collective.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * How one axis of a value is split. All zeros leaves it whole.
 *
 * The axis consists of @repeat equal segments, each of @units equal units. The
 * units of each segment are divided among the ranks in the same way as a
 * collective's rows (see accel/collective.h), so shards can be uneven or empty.
 */
struct accel_split {
    /*
     * Which axes of the mesh it is split over. Two axes of a value cannot use
     * the same mesh axis.
     */
    uint32_t mesh_axes;
    /* Zero means 1. A fused matrix of queries, keys and values has 3. */
    uint32_t repeat;
    /* For example, the number of heads. Zero makes each element a unit. */
    accel_dim units;
};

/*
 * @splits has one entry for each axis of @value; NULL replicates the value on
 * every rank. A graph that is compiled without being partitioned ignores its
 * marks.
 */
enum accel_status accel_graph_shard(struct accel_graph *graph,
                                    struct accel_value *value,
                                    const struct accel_split *splits);

/*
 * Creates the graph that the mesh's rank runs. It has the symbols, inputs and
 * outputs of @graph, which is not changed, but each tensor is only this rank's
 * part.
 */
enum accel_status accel_graph_partition(const struct accel_graph *graph,
                                        const struct accel_mesh *mesh,
                                        struct accel_graph **part);

/*
 * A rank's part of a tensor. Along each axis, the whole tensor has @repeat
 * segments of @size / @repeat elements, and the part has @count elements from
 * @start of each of them.
 */
struct accel_shard_info {
    size_t struct_size;
    unsigned rank;
    /* The start of each array below. */
    uint32_t first_mesh_axes[5];
    int64_t first_size[5], first_repeat[5], first_start[5], first_count[5];
    /* Zero for an axis that is not split. */
    uint32_t mesh_axes[ACCEL_MAX_RANK];
    int64_t size[ACCEL_MAX_RANK], repeat[ACCEL_MAX_RANK];
    int64_t start[ACCEL_MAX_RANK], count[ACCEL_MAX_RANK];
};

/*
 * @symbols is as for a launch. If it is NULL, a size that depends on a symbol
 * is -1.
 */
enum accel_status accel_graph_get_shard(const struct accel_graph *part,
                                        size_t tensor, const int64_t *symbols,
                                        struct accel_shard_info *info);

#ifdef __cplusplus
}
#endif

#endif

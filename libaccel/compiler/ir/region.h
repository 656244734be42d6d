/* SPDX-License-Identifier: MIT */
/*
 * Regions: the branches of a case, and the condition and body of a while. The
 * nodes of a region are inline, after the marker node that opens it and before
 * the one that closes it. A node may use values and sizes only from its own
 * region and from those around it. Values leave a region through variables.
 */
#ifndef LIBACCEL_COMPILER_IR_REGION_H
#define LIBACCEL_COMPILER_IR_REGION_H

#include "compiler/ir/op.h"

#define REGION_MAX_DEPTH 64

/* The marker that opened the region which is open after @node, or NULL. */
static inline const struct accel_value *
region_after(const struct accel_value *node)
{
    if (!node) {
        return NULL;
    }
    return node->op->flags & OP_OPENS_REGION ? node : node->region;
}

/* The region to which the next node is added. */
static inline const struct accel_value *
graph_open_region(const struct accel_graph *graph)
{
    return region_after(graph_node_before(graph, NULL));
}

/* Checks that the next node, @draft, may use its inputs and its sizes. */
enum accel_status node_check_scope(const struct accel_value *draft);
/* Gives a node its region and its block. @before is NULL for the first one. */
void node_follow(struct accel_value *node, const struct accel_value *before);
enum accel_status graph_check_closed(const struct accel_graph *graph);

/* Whether a size in the node's shape or attributes depends on data. */
bool node_is_sized_by_data(const struct accel_value *node);
/* Has the chip check @low <= @high before the next node runs. */
enum accel_status graph_add_requirement(struct accel_graph *graph,
                                        accel_dim low, accel_dim high,
                                        const char *message);

#endif

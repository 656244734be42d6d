/* SPDX-License-Identifier: MIT */
/*
 * Layouts: where the elements of a value are in memory. Unlike a shape, a
 * layout lists the innermost dimension first, as the chip does, and always has
 * all of them.
 */
#ifndef LIBACCEL_COMPILER_IR_LAYOUT_H
#define LIBACCEL_COMPILER_IR_LAYOUT_H

#include "compiler/ir/ir.h"

/* In elements. A dimension whose size is the number 1 has a stride of 0. */
struct layout {
    const struct accel_value *base;
    accel_dim offset;
    accel_dim size[ACCEL_MAX_RANK];
    accel_dim stride[ACCEL_MAX_RANK];
};

struct layout layout_of(const struct accel_value *node);
/* The layout of @node, broadcast to the sizes of @like. */
struct layout layout_broadcast(const struct accel_value *node,
                               const struct layout *like);

/* The dimension that holds an axis of @node. */
static inline unsigned layout_dim(const struct accel_value *node, unsigned axis)
{
    return node->rank - 1 - axis;
}

void layout_swap(struct layout *layout, unsigned dim0, unsigned dim1);
void layout_slice(struct layout *layout, unsigned dim, accel_dim start,
                  accel_dim count);
/* Whether the first @dims dimensions are one run of adjacent elements. */
bool layout_is_dense(const struct layout *layout, unsigned dims);
/* Whether it covers all of its base, in the base's order. */
bool layout_is_whole(const struct layout *layout);

/*
 * Sorts the dimensions into memory order, innermost first, as far as the ranges
 * of the strides decide it. Dimensions that take no memory keep their
 * positions.
 */
void layout_order(const struct layout *layout, unsigned order[ACCEL_MAX_RANK]);
/* Puts the dimensions of all these layouts in the first one's order. */
void layouts_sort(struct layout *layouts, unsigned count);

/*
 * Merges neighbouring dimensions, from @first on, wherever that is possible in
 * all of these layouts, which have the same sizes there.
 */
void layouts_collapse(struct layout *layouts, unsigned count, unsigned first);

#endif

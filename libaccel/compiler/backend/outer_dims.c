/* SPDX-License-Identifier: MIT */
/* Fits layouts of any rank into the five dimensions of a packet. */
#include "compiler/backend/outer_dims.h"

#include "qnpu/packets.h"

_Static_assert(ACCEL_MAX_RANK - QNPU_DIMS < QNPU_LOOP_DEPTH,
               "the repeats of a packet must fit inside a loop over tiles");

static unsigned smallest_dim(const struct layout *layout, unsigned first)
{
    const struct dim_table *dims = node_dims(layout->base);
    unsigned best = first;

    for (unsigned dim = first; dim < ACCEL_MAX_RANK; dim++) {
        if (layout->size[dim] != 1 &&
            dim_range(dims, layout->size[dim]).max <=
                dim_range(dims, layout->size[best]).max) {
            best = dim;
        }
    }
    return best;
}

/*
 * A packet is repeated only for the indices that its offsets use. Along a
 * dimension with no strides it must still run once, or never if that is empty.
 */
static void keep_index(struct layout *layouts, unsigned count, unsigned dim)
{
    for (unsigned i = 0; i < count; i++) {
        if (layouts[i].stride[dim] != 0) {
            return;
        }
    }
    for (unsigned i = 0; i < count; i++) {
        layouts[i].size[dim] =
            dim_min(node_dims(layouts->base), layouts[i].size[dim], 1);
        layouts[i].stride[dim] = layouts[i].size[dim] != 1;
    }
}

void lower_outer_dims(struct layout *layouts, unsigned count, unsigned kept)
{
    layouts_collapse(layouts, count, kept);
    for (unsigned level = 0; layouts->size[QNPU_DIMS] != 1; level++) {
        /* The innermost dimension stays, since engines are fastest along it. */
        unsigned dim = smallest_dim(layouts, kept ? kept : 1);

        keep_index(layouts, count, dim);

        accel_dim index = dim_repeat_index(node_dims(layouts->base),
                                           layouts->size[dim], level);

        for (unsigned i = 0; i < count; i++) {
            layout_slice(&layouts[i], dim, index, 1);
        }
        layouts_collapse(layouts, count, kept);
    }
}

/* SPDX-License-Identifier: MIT */
/* The arithmetic of splits. */
#include "compiler/passes/shard/split.h"

bool sharding_equal(const struct sharding *a, const struct sharding *b)
{
    for (unsigned axis = 0; axis < ACCEL_MAX_RANK; axis++) {
        if (!split_equal(a->axis[axis], b->axis[axis])) {
            return false;
        }
    }
    return true;
}

unsigned sharding_mesh_axes(const struct sharding *sharding)
{
    unsigned axes = 0;

    for (unsigned axis = 0; axis < ACCEL_MAX_RANK; axis++) {
        axes |= sharding->axis[axis].mesh_axes;
    }
    return axes;
}

accel_dim split_granule(struct dim_table *dims, accel_dim size,
                        struct accel_split split)
{
    return dim_div_exactly(dims, size,
                           dim_mul(dims, split.units, split.repeat));
}

accel_dim split_start(struct dim_table *dims, const struct accel_mesh *mesh,
                      struct accel_split split)
{
    struct group group = group_of(mesh, split.mesh_axes);

    return chunk_start(dims, split.units, group.self, group.size);
}

accel_dim split_count(struct dim_table *dims, const struct accel_mesh *mesh,
                      struct accel_split split)
{
    struct group group = group_of(mesh, split.mesh_axes);

    return chunk_count(dims, split.units, group.self, group.size);
}

accel_dim split_size(struct dim_table *dims, const struct accel_mesh *mesh,
                     accel_dim size, struct accel_split split)
{
    if (!split.mesh_axes) {
        return size;
    }
    return dim_mul(
        dims, split_count(dims, mesh, split),
        dim_mul(dims, split_granule(dims, size, split), split.repeat));
}

void sharding_shape(const struct accel_mesh *mesh,
                    const struct accel_value *value,
                    const struct sharding *sharding,
                    accel_dim shape[ACCEL_MAX_RANK])
{
    for (unsigned axis = 0; axis < value->rank; axis++) {
        shape[axis] = split_size(node_dims(value), mesh, value->shape[axis],
                                 sharding->axis[axis]);
    }
}

int node_link(const struct accel_value *node, unsigned input, unsigned axis)
{
    /* It may be broadcast, and there is nothing to split. */
    if (node->inputs[input]->shape[axis] == 1) {
        return LINK_WHOLE;
    }
    if (node->op->link) {
        return node->op->link(node, input, axis);
    }
    return node->op->expand ? link_broadcast(node, input, axis) : LINK_WHOLE;
}

/* SPDX-License-Identifier: MIT */
/*
 * Changes how a value is split, with collectives and slices. A failure is
 * carried forward as NULL, as in any graph that is being built.
 */
#include "compiler/passes/shard/split.h"

#include <string.h>

struct mover {
    struct accel_graph *graph;
    struct dim_table *dims;
    const struct accel_mesh *mesh;
    const struct accel_value *whole;
    struct part part;
};

static struct mover mover_of(const struct accel_mesh *mesh,
                             const struct accel_value *whole, struct part part)
{
    return (struct mover){ whole->graph, node_dims(whole), mesh, whole, part };
}

/*
 * Reshapes the part to [@units, everything before the units, everything within
 * a unit].
 */
static struct accel_value *units_first(const struct mover *m, unsigned axis,
                                       struct accel_split split,
                                       accel_dim units)
{
    accel_dim shape[ACCEL_MAX_RANK], folded[3];
    unsigned inner = m->whole->rank - axis - 1;

    sharding_shape(m->mesh, m->whole, &m->part.sharding, shape);
    folded[0] =
        dim_mul(m->dims, dim_product(m->dims, axis, shape), split.repeat);
    folded[1] = units;
    folded[2] = dim_mul(m->dims, dim_product(m->dims, inner, shape + axis + 1),
                        split_granule(m->dims, m->whole->shape[axis], split));
    return accel_graph_transpose(
        m->graph, accel_graph_reshape(m->graph, m->part.value, 3, folded), 0,
        1);
}

/* Undoes units_first(), for a value that now has @split along @axis. */
static void put_back(struct mover *m, struct accel_value *value, unsigned axis,
                     struct accel_split split)
{
    accel_dim shape[ACCEL_MAX_RANK];

    m->part.sharding.axis[axis] = split;
    sharding_shape(m->mesh, m->whole, &m->part.sharding, shape);
    m->part.value = accel_graph_reshape(
        m->graph, accel_graph_transpose(m->graph, value, 0, 1), m->whole->rank,
        shape);
}

static void gather(struct mover *m, unsigned axis)
{
    struct accel_split split = m->part.sharding.axis[axis];
    struct accel_value *own =
        units_first(m, axis, split, split_count(m->dims, m->mesh, split));

    put_back(m,
             accel_graph_all_gather(m->graph, own, split.units, m->mesh,
                                    split.mesh_axes),
             axis, (struct accel_split){ 0 });
}

static void cut(struct mover *m, unsigned axis, struct accel_split split)
{
    accel_dim start = split_start(m->dims, m->mesh, split);
    accel_dim count = split_count(m->dims, m->mesh, split);
    accel_dim granule = split_granule(m->dims, m->whole->shape[axis], split);

    if (split.repeat > 1) {
        put_back(m,
                 accel_graph_slice(m->graph,
                                   units_first(m, axis, split, split.units), 0,
                                   start, count, 1),
                 axis, split);
        return;
    }
    m->part.sharding.axis[axis] = split;
    m->part.value = accel_graph_slice(m->graph, m->part.value, (int)axis,
                                      dim_mul(m->dims, start, granule),
                                      dim_mul(m->dims, count, granule), 1);
}

static bool is_even(const struct mover *m, struct accel_split split)
{
    return split.repeat == 1 &&
           dim_div_exactly(m->dims, split.units,
                           group_of(m->mesh, split.mesh_axes).size) !=
               ACCEL_DIM_INVALID;
}

/* Moves a split from one axis to another, with an all-to-all. */
static void exchange(struct mover *m, unsigned from, unsigned to,
                     struct accel_split split)
{
    unsigned members = group_of(m->mesh, split.mesh_axes).size;
    accel_dim rows = split_size(m->dims, m->mesh, m->whole->shape[to], split);
    struct accel_value **blocks =
        arena_zeroed(&m->graph->arena, members, sizeof(*blocks));
    struct accel_value *all = accel_graph_all_to_all(
        m->graph, accel_graph_transpose(m->graph, m->part.value, 0, (int)to),
        m->mesh, split.mesh_axes);

    all = accel_graph_transpose(m->graph, all, 0, (int)to);
    for (unsigned i = 0; blocks && i < members; i++) {
        blocks[i] = accel_graph_slice(m->graph, all, (int)to,
                                      dim_mul(m->dims, rows, i), rows, 1);
    }
    m->part.value =
        blocks ? accel_graph_concat(m->graph, blocks, members, (int)from)
               : graph_fail(m->graph, ACCEL_ERROR_NO_MEMORY);
    m->part.sharding.axis[from] = (struct accel_split){ 0 };
    m->part.sharding.axis[to] = split;
}

/* An unsplit axis of the part that @wanted splits over exactly @axes; or -1. */
static int find_taker(const struct mover *m, const struct sharding *wanted,
                      unsigned axes)
{
    for (unsigned axis = 0; axis < m->whole->rank; axis++) {
        if (wanted->axis[axis].mesh_axes == axes &&
            !m->part.sharding.axis[axis].mesh_axes) {
            return (int)axis;
        }
    }
    return -1;
}

bool reshard_is_local(const struct sharding *from, const struct sharding *to)
{
    for (unsigned axis = 0; axis < ACCEL_MAX_RANK; axis++) {
        if (from->axis[axis].mesh_axes &&
            !split_equal(from->axis[axis], to->axis[axis])) {
            return false;
        }
    }
    return true;
}

struct accel_value *reshard(const struct accel_mesh *mesh,
                            const struct accel_value *whole, struct part part,
                            const struct sharding *to)
{
    struct mover m = mover_of(mesh, whole, part);

    if (sharding_equal(&part.sharding, to)) {
        return part.value;
    }
    for (unsigned axis = 0; axis < whole->rank; axis++) {
        struct accel_split split = m.part.sharding.axis[axis];
        int taker;

        if (!split.mesh_axes || split_equal(split, to->axis[axis])) {
            continue;
        }
        taker = find_taker(&m, to, split.mesh_axes);
        if (taker >= 0 && is_even(&m, split) && is_even(&m, to->axis[taker])) {
            exchange(&m, axis, taker, to->axis[taker]);
        } else {
            gather(&m, axis);
        }
    }
    for (unsigned axis = 0; axis < whole->rank; axis++) {
        if (!split_equal(m.part.sharding.axis[axis], to->axis[axis])) {
            cut(&m, axis, to->axis[axis]);
        }
    }
    return graph_make_dense(m.graph, m.part.value);
}

struct part combine_parts(const struct accel_mesh *mesh,
                          const struct accel_value *whole, struct part part,
                          unsigned axes, enum accel_combine op,
                          const struct sharding *wanted)
{
    struct mover m = mover_of(mesh, whole, part);
    int taker = find_taker(&m, wanted, axes);
    struct accel_split split;

    if (taker < 0) {
        part.value =
            accel_graph_all_reduce(m.graph, part.value, op, mesh, axes);
        return part;
    }
    split = wanted->axis[taker];
    put_back(&m,
             accel_graph_reduce_scatter(
                 m.graph, units_first(&m, taker, split, split.units), op, mesh,
                 axes),
             taker, split);
    m.part.value = graph_make_dense(m.graph, m.part.value);
    return m.part;
}

/* SPDX-License-Identifier: MIT */
/* The ranks that take part in a collective, and how their chips are wired. */
#include "compiler/ir/group.h"

#include <inttypes.h>

#include "util/error.h"
#include "util/sized_struct.h"

_Static_assert(ACCEL_MESH_MAX_RANKS <= QNPU_MAX_CONNECTIONS,
               "one for each peer");

enum accel_status mesh_read(struct accel_mesh *mesh,
                            const struct accel_mesh *given)
{
    uint64_t ranks = 1;

    if (!given) {
        return error_set(ACCEL_ERROR_INVALID, "the mesh is NULL");
    }
    TRY(sized_struct_read(mesh, sizeof(*mesh), given, "accel_mesh"));
    for (unsigned axis = 0; axis < ACCEL_MESH_AXES; axis++) {
        mesh->shape[axis] += !mesh->shape[axis];
        ranks *= mesh->shape[axis];
        if (ranks > ACCEL_MESH_MAX_RANKS) {
            return error_set(ACCEL_ERROR_UNSUPPORTED,
                             "a mesh has at most %d ranks",
                             ACCEL_MESH_MAX_RANKS);
        }
    }
    if (mesh->rank >= ranks) {
        return error_set(ACCEL_ERROR_INVALID,
                         "there is no rank %" PRIu32 " in a mesh of %" PRIu64,
                         mesh->rank, ranks);
    }
    if (mesh->first_chip >= QNPU_MAX_CHIPS || mesh->reserved) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the mesh's first_chip must be below %d, and its "
                         "reserved field zero",
                         QNPU_MAX_CHIPS);
    }
    return ACCEL_OK;
}

struct group group_of(const struct accel_mesh *mesh, unsigned axes)
{
    struct group group = { .mesh = mesh, .axes = axes, .size = 1 };
    unsigned rest = mesh->rank;

    for (unsigned axis = ACCEL_MESH_AXES; axis-- > 0;) {
        if (axes & ACCEL_MESH_AXIS(axis)) {
            group.self += rest % mesh->shape[axis] * group.size;
            group.size *= mesh->shape[axis];
        }
        rest /= mesh->shape[axis];
    }
    return group;
}

unsigned group_rank(const struct group *group, unsigned member)
{
    const struct accel_mesh *mesh = group->mesh;
    unsigned rank = 0, stride = 1;

    for (unsigned axis = ACCEL_MESH_AXES; axis-- > 0;) {
        unsigned size = mesh->shape[axis];

        if (group->axes & ACCEL_MESH_AXIS(axis)) {
            rank += member % size * stride;
            member /= size;
        } else {
            rank += mesh->rank / stride % size * stride;
        }
        stride *= size;
    }
    return rank;
}

static unsigned chip_of(const struct group *group, unsigned member)
{
    return group->mesh->first_chip + group_rank(group, member);
}

/*
 * A mask of the fabric axes on which a member's position differs from the first
 * member's.
 */
static unsigned moved_along(const struct group *group,
                            const struct qnpu_fabric_shape *shape,
                            unsigned member)
{
    unsigned first = chip_of(group, 0), chip = chip_of(group, member), mask = 0;

    for (unsigned axis = 0; axis < QNPU_FABRIC_AXES; axis++) {
        mask |= (qnpu_fabric_place(shape, first, axis) !=
                 qnpu_fabric_place(shape, chip, axis))
                << axis;
    }
    return mask;
}

/*
 * How many members in a row differ along only one axis; or all that are left.
 */
static unsigned level_size(const struct group *group,
                           const struct qnpu_fabric_shape *shape,
                           unsigned stride)
{
    unsigned left = group->size / stride, size = 2;
    unsigned axis = moved_along(group, shape, stride);

    while (size < left && moved_along(group, shape, size * stride) == axis) {
        size++;
    }
    return left % size ? left : size;
}

/*
 * Sending everything to everyone takes one step in place of several, and puts
 * more on the busiest link. This is the size at which the two cost the same.
 */
static double break_even(const struct group *group, const struct level *level,
                         const struct qnpu_fabric_shape *shape,
                         const uint64_t *figures)
{
    double loads[QNPU_MAX_PORTS] = { 0 }, most = 1;
    double steps = level->direct ? 1 : level->size - 1;

    for (unsigned digit = 1; digit < level->size; digit++) {
        struct qnpu_route route = qnpu_route(
            shape, chip_of(group, 0), chip_of(group, digit * level->stride));

        for (unsigned leg = 0; leg < route.legs; leg++) {
            most = fmax(most, loads[route.way[leg]] += route.links[leg]);
        }
    }
    return steps *
           (double)(figures[QNPU_FIGURE_PACKET_NS] +
                    figures[QNPU_FIGURE_LINK_NS]) /
           qnpu_way_ns(figures, shape, most);
}

struct levels group_levels(const struct group *group, const uint64_t *figures)
{
    struct qnpu_fabric_shape shape = qnpu_fabric_shape(figures);
    struct levels levels = { .torus = shape.dims };
    double small = INT32_MAX;

    for (unsigned stride = 1; stride < group->size; levels.count++) {
        struct level *level = &levels.level[levels.count];
        unsigned size = levels.count == QNPU_FABRIC_AXES - 1
                            ? group->size / stride
                            : level_size(group, &shape, stride);
        unsigned last = chip_of(group, (size - 1) * stride);

        *level = (struct level){
            .size = size,
            .stride = stride,
            .self = group->self / stride % size,
            .direct = !shape.dims || size == 2,
            .ring = qnpu_route(&shape, last, chip_of(group, 0)).hops == 1,
        };
        small = fmin(small, break_even(group, level, &shape, figures));
        stride *= size;
    }
    levels.small_bytes = (int64_t)small;
    return levels;
}

accel_dim chunk_start(struct dim_table *dims, accel_dim rows, unsigned member,
                      unsigned members)
{
    return dim_div_up(dims, dim_mul(dims, rows, member), members);
}

accel_dim chunk_count(struct dim_table *dims, accel_dim rows, unsigned member,
                      unsigned members)
{
    return dim_sub(dims, chunk_start(dims, rows, member + 1, members),
                   chunk_start(dims, rows, member, members));
}

/* SPDX-License-Identifier: MIT */
/* The ranks that take part in a collective, and how their chips are wired. */
#ifndef LIBACCEL_COMPILER_IR_GROUP_H
#define LIBACCEL_COMPILER_IR_GROUP_H

#include "accel/collective.h"
#include "qnpu/fabric.h"

#include "compiler/ir/dim.h"

/*
 * Checks a caller's mesh, and copies it with ones for the zeros of its shape.
 */
enum accel_status mesh_read(struct accel_mesh *mesh,
                            const struct accel_mesh *given);

struct group {
    const struct accel_mesh *mesh;
    unsigned axes;
    /* How many members it has, and which of them this rank is. */
    unsigned size, self;
};

struct group group_of(const struct accel_mesh *mesh, unsigned axes);
unsigned group_rank(const struct group *group, unsigned member);

/* The first row of @member, where @members share @rows. */
accel_dim share_start(struct dim_table *dims, accel_dim rows, unsigned member,
                      unsigned members);
accel_dim share_count(struct dim_table *dims, accel_dim rows, unsigned member,
                      unsigned members);

/*
 * The members' numbers are read as digits, one for each level. Members that
 * differ in one digit lie along one axis of the fabric, if the mesh allows.
 */
struct level {
    unsigned size, stride, self;
    /* Each reaches all the others without passing through a third. */
    bool direct;
    /* The last is wired to the first. */
    bool ring;
};

struct levels {
    /* The one with a stride of 1 comes first. */
    struct level level[QNPU_FABRIC_AXES];
    unsigned count;
    bool torus;
    /* Up to this many bytes, latency matters more than traffic. */
    int64_t small_bytes;
};

/* The same on every member, but for @self. */
struct levels group_levels(const struct group *group, const uint64_t *figures);

static inline unsigned level_rank(const struct group *group,
                                  const struct level *level, unsigned digit)
{
    return group_rank(group,
                      group->self + (digit - level->self) * level->stride);
}

/*
 * Where a rank meets more peers than one packet takes, it meets them in batches
 * of @width. Both ends of a pair find the same batch, so nobody waits in a
 * circle.
 */
static inline unsigned pair_batch(unsigned a, unsigned b, unsigned size,
                                  unsigned width)
{
    return (a + b) % size / width;
}

#endif

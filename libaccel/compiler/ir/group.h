/* SPDX-License-Identifier: MIT */
/* The ranks that take part in a collective, and how their chips are wired. */
#ifndef LIBACCEL_COMPILER_IR_GROUP_H
#define LIBACCEL_COMPILER_IR_GROUP_H

#include "accel/collective.h"
#include "qnpu/fabric.h"

#include "compiler/ir/dim.h"

/*
 * Checks a caller's mesh and copies it, replacing zeros in its shape with ones.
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

/* The first row of @member's chunk, when @rows are split among @members. */
accel_dim chunk_start(struct dim_table *dims, accel_dim rows, unsigned member,
                      unsigned members);
accel_dim chunk_count(struct dim_table *dims, accel_dim rows, unsigned member,
                      unsigned members);

/*
 * The members' numbers are read as digits, one for each level. Members that
 * differ in one digit lie along one axis of the fabric, if the mesh allows.
 */
struct level {
    unsigned size, stride, self;
    /* Every member has a direct link to every other. */
    bool direct;
    /* The last member is linked to the first. */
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

/* The result is the same on every member, except for @self. */
struct levels group_levels(const struct group *group, const uint64_t *figures);

static inline unsigned level_rank(const struct group *group,
                                  const struct level *level, unsigned digit)
{
    return group_rank(group,
                      group->self + (digit - level->self) * level->stride);
}

/*
 * If a rank has more peers than one packet can address, it exchanges with them
 * in batches of @width. Both ends of a pair compute the same batch, so the
 * ranks cannot deadlock.
 */
static inline unsigned pair_batch(unsigned a, unsigned b, unsigned size,
                                  unsigned width)
{
    return (a + b) % size / width;
}

#endif

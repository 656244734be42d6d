/* SPDX-License-Identifier: MIT */
/*
 * One rank's part in a collective, as steps. In each, its transfers run side by
 * side, and then the TPC combines what has arrived. Sizes are in elements.
 */
#ifndef LIBACCEL_COMPILER_BACKEND_COLLECTIVE_PLAN_H
#define LIBACCEL_COMPILER_BACKEND_COLLECTIVE_PLAN_H

#include "compiler/backend/program.h"
#include "compiler/ir/group.h"
#include "runtime/collective_tag.h"

enum memory {
    MEMORY_NONE,
    MEMORY_INPUT,
    MEMORY_RESULT,
    /* Where the peers' parts land; and sums that are not yet the result. */
    MEMORY_STAGING,
    MEMORY_PARTIAL,
    MEMORY_COUNT
};

struct span {
    enum memory memory;
    accel_dim offset, count;
};

struct transfer {
    unsigned step, batch, peer;
    /* Its place in the plan, which both ends of a connection agree on. */
    size_t order;
    struct span send, receive;
};

struct combination {
    unsigned step;
    size_t order;
    struct span result, own;
    /* @count spans, @pitch apart. @own comes after @position of them. */
    struct span others;
    accel_dim pitch;
    unsigned count, position, divisor;
};

struct plan {
    /* What is asked for. */
    struct dim_table *dims;
    struct group group;
    struct levels levels;
    enum collective kind;
    enum accel_dtype dtype;
    enum accel_combine op;
    unsigned root;
    /* Of the whole value, which the members share by rows. */
    accel_dim rows, row_elements;
    /* Ranks, or -1. */
    int to, from;

    /* A copy before the first step, if it has a memory. */
    struct span copy_to, copy_from;
    ARRAY(struct transfer) transfers;
    ARRAY(struct combination) combinations;
    accel_dim scratch[MEMORY_COUNT];
    /* The first failure to add to those. */
    enum accel_status status;
};

/* plan.c: chooses the algorithm. */
enum accel_status plan_collective(struct plan *plan);
/* packets.c: adds the plan's packets for @node, and frees the plan. */
enum accel_status plan_lower(struct plan *plan, struct program *program,
                             const struct accel_value *node);

#endif

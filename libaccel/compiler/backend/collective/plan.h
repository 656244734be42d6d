/* SPDX-License-Identifier: MIT */
/*
 * One rank's part in a collective, as a list of steps. In each step the
 * transfers run concurrently, and then the TPC combines what has arrived. Sizes
 * are in elements.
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
    /* Scratch memory: STAGING for data from peers, PARTIAL for partial sums. */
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
    /* Its position in the plan, which both ends of a connection agree on. */
    size_t order;
    struct span send, receive;
};

struct combination {
    unsigned step;
    size_t order;
    struct span result, own;
    /*
     * The other operands: @count spans, @pitch apart. They are combined in
     * order, with @own inserted at index @position.
     */
    struct span others;
    accel_dim pitch;
    unsigned count, position, divisor;
};

struct plan {
    /* The request. */
    struct dim_table *dims;
    struct group group;
    struct levels levels;
    enum collective kind;
    enum accel_dtype dtype;
    enum accel_combine op;
    unsigned root;
    /* The size of the whole value, which is split among the members by rows. */
    accel_dim rows, row_elements;
    /* The ranks to send to and receive from, or -1 for none. */
    int to, from;

    /*
     * A copy to make before the first step, unless its memory is MEMORY_NONE.
     */
    struct span copy_to, copy_from;
    ARRAY(struct transfer) transfers;
    ARRAY(struct combination) combinations;
    accel_dim scratch[MEMORY_COUNT];
    /* The first failure to append to those arrays. */
    enum accel_status status;
};

/* plan.c: chooses the algorithm. */
enum accel_status plan_collective(struct plan *plan);
/* packets.c: adds the plan's packets for @node, and frees the plan. */
enum accel_status plan_lower(struct plan *plan, struct program *program,
                             const struct accel_value *node);

#endif

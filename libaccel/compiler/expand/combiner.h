/* SPDX-License-Identifier: MIT */
/*
 * Reductions and scans with any combiner. The combiner is applied to whole
 * tensors of neighbouring elements, in a tree that keeps their order, so it
 * must be associative but need not be commutative.
 */
#ifndef LIBACCEL_COMPILER_EXPAND_COMBINER_H
#define LIBACCEL_COMPILER_EXPAND_COMBINER_H

#include "compiler/expand/axes.h"

#define TUPLE_MAX 32U

/* Tensors of one shape. After a failure, the first is NULL. */
struct tuple {
    unsigned count;
    struct accel_value *items[TUPLE_MAX];
};

/* Sets each item of @target to @value, which may use its index i. */
#define TUPLE_SET(target, value)                                  \
    do {                                                          \
        bool whole_ = (target).items[0];                          \
                                                                  \
        for (unsigned i = 0; whole_ && i < (target).count; i++) { \
            (target).items[i] = (value);                          \
            whole_ = (target).items[i];                           \
        }                                                         \
        (target) = whole_ ? (target) : (struct tuple){ 0 };       \
    } while (0)

struct combiner {
    struct call *call;
    enum fold fold;
    /* Used only for FOLD_OTHER. */
    struct accel_region region;
};

/* Takes the call's first @count operands, and checks their shapes. */
enum accel_status tuple_from_operands(const struct call *call, unsigned count,
                                      struct tuple *tuple);
/*
 * Splits the operands into tensors and a scalar initial value for each. One
 * tensor with a named reduction need not have one; then @inits is empty.
 */
enum accel_status tuple_with_inits(const struct call *call, struct tuple *x,
                                   struct tuple *inits);
/* Sets the call's results, and returns the first. */
struct accel_value *tuple_to_results(struct call *call, struct tuple tuple);
struct tuple tuple_slice(struct accel_graph *graph, struct tuple x,
                         unsigned axis, accel_dim start, accel_dim count,
                         int64_t step);

/*
 * Takes whichever of the two attributes the call has. A @region that is just
 * one op with a name in fold_names gets that name, which is much faster.
 */
enum accel_status combiner_open(struct combiner *combiner, struct call *call,
                                const struct tuple *x,
                                const struct accel_attr *name,
                                const struct accel_attr *region);
/* The result has the shape of @b, to which @a must broadcast. */
struct tuple combine(const struct combiner *combiner, struct tuple a,
                     struct tuple b);
/* Reduces these axes to a size of 1. Each result starts from @inits. */
struct tuple combiner_reduce(const struct combiner *combiner, struct tuple x,
                             struct tuple inits, unsigned axes);
struct tuple combiner_scan(const struct combiner *combiner, struct tuple x,
                           unsigned axis, bool reverse);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * A maker adds an op with random attributes to the graph. It takes its main
 * operand, makes the others, and returns the result, or NULL if it added no op.
 * Each file keeps its makers beside their references.
 */
#ifndef TESTS_GRAPH_RANDOM_MAKERS_H
#define TESTS_GRAPH_RANDOM_MAKERS_H

#include "draw.h"
#include "expect.h"

struct maker {
    struct tensor *(*make)(struct tensor *x);
    /* How often it is chosen. */
    unsigned weight;
    /* The operand is first given one of these kinds, and at least this rank. */
    unsigned kinds, rank;
    /* Its work grows faster than its operand, so that must be this small. */
    size_t most_elements;
};

/* Each ends with an empty entry. */
extern const struct maker control_makers[], elementwise_makers[], fold_makers[],
    index_makers[], layer_makers[], move_makers[], order_makers[],
    product_makers[], slice_makers[];

/* Applies a random maker to a tensor of the pool. */
struct tensor *make_any(void);
/* The steps of a whole graph, and some of their results as outputs. */
void make_graph(void);

/* The ops that several makers use. */
struct tensor *scalar(enum accel_dtype dtype, real value);
struct tensor *cast(struct tensor *x, enum accel_dtype dtype);
/* @b is NULL for an op with one operand. */
struct tensor *elementwise(const char *name, struct tensor *a,
                           struct tensor *b);
struct tensor *reshape(struct tensor *x, struct list shape);
struct tensor *transpose(struct tensor *x, struct list permutation);
struct tensor *broadcast(struct tensor *x, struct list shape);
struct tensor *slice(struct tensor *x, unsigned axis, struct size start,
                     struct size count, int64_t step);
/* Reshapes @x to this rank, by merging its first axes or adding some. */
struct tensor *with_rank(struct tensor *x, unsigned rank);
struct tensor *reduce_all(struct tensor *x, enum accel_reduction kind);
/* By a random matrix, or a batch of them. */
struct tensor *matmul(struct tensor *x, struct size columns);

/* What a cast gives, with the slack of element @index of @x. */
struct estimate converted(const struct tensor *x, size_t index,
                          enum accel_dtype dtype);

/* A region for one or two tensors that is associative but not commutative. */
struct combiner {
    unsigned count;
    struct accel_region region;
    /* Replaces @a by its combination with @b. */
    void (*apply)(enum accel_dtype dtype, real *a, const real *b);
};

const struct combiner *any_combiner(enum accel_dtype dtype);

/* A vector of indices up to @most that never decrease. */
struct tensor *rising_integers(struct size count, int64_t most);

/* The names of put's modes. */
extern const char *const update_modes[];
/*
 * Checks a step whose update number i is applied to element @targets[i] of its
 * operand, or nowhere if that is -1: by its combiner, or else by @mode.
 */
void expect_updated(struct step *step, unsigned first_update,
                    const int64_t *targets, unsigned mode);

/* How a window slides along one axis. */
struct window {
    int64_t taps, stride, dilation, base_dilation, before, after;
};

/* Its padding removes at most the @size elements of the axis. */
struct window any_window(int64_t size);
int64_t window_count(const struct window *w, int64_t size);
/* The coordinate that a tap reads, which is out of range in padding or a hole.
 */
int64_t window_source(const struct window *w, int64_t result, int64_t tap);
/*
 * Sets StableHLO's attributes, and returns the taps. The names of the dilations
 * are NULL if the op has none.
 */
struct list set_windows(struct step *step, const struct window *windows,
                        unsigned count, const char *base_dilations,
                        const char *dilations);

#endif

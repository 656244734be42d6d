/* SPDX-License-Identifier: MIT */
/*
 * How a reference states what an element must be. Each of these compares the
 * element with what the device computed from the same operands, and then sets
 * its slack. In a region it sets the element itself too.
 */
#ifndef TESTS_GRAPH_RANDOM_EXPECT_H
#define TESTS_GRAPH_RANDOM_EXPECT_H

#include <float.h>
#include <math.h>

#include "sample.h"

/* A tolerance that leaves only the sign of a zero open. */
#define ANY_ZERO LDBL_MIN

struct estimate {
    real exact;
    /* The error that the op may make before it rounds to its result's type. */
    real tolerance;
    /* How far the operands' slack can move @exact. */
    real spread;
    /* Whether a pass may change the op's error, as by reordering a sum. */
    bool varies;
};

void expect(struct tensor *y, size_t index, struct estimate estimate);
void expect_exactly(struct tensor *y, size_t index, real value);
void expect_copy(struct tensor *y, size_t index, const struct tensor *x,
                 size_t from);
/* For an element that the specification leaves open. */
void expect_nothing(struct tensor *y, size_t index);
/* Zero if both are the same infinity or NaN; infinite if only one is. */
real distance(real a, real b);

/*
 * A term passes through this many roundings in NumPy's pairwise sum, which adds
 * runs of 16 terms in order. The one for its own product is included.
 */
unsigned pairwise_depth(size_t count);

/* A reduction, whose terms may be combined in any order. */
struct fold {
    enum accel_reduction kind;
    /* The type in which the CPU's library would combine the terms. */
    enum accel_dtype dtype;
    size_t count;
    real value, spread;
    /* Of a sum of floats: what @value lost, and the sum of infinite terms. */
    real lost, special;
    /* What a sum loses if subnormal factors and results count as zero. */
    real flushed;
    /* Bounds on the magnitude of any partial result that is not zero. */
    real largest, least;
    /* Some term of a sum is not a multiple of 1/256. */
    bool has_fractions;
    /* The library's pairwise sum, with one part for each bit of @count. */
    double parts[24];
};

void fold_begin(struct fold *fold, enum accel_reduction kind,
                enum accel_dtype dtype);
void fold_add(struct fold *fold, real term, real slack);
void fold_element(struct fold *fold, const struct tensor *x, size_t index);
/* Adds a[i] * b[k] to a sum. */
void fold_product(struct fold *fold, const struct tensor *a, size_t i,
                  const struct tensor *b, size_t k);
struct estimate fold_estimate(const struct fold *fold);
void expect_fold(struct tensor *y, size_t index, const struct fold *fold);

/* Runs the references of a block's steps. */
void check_block(const struct block *block);

#endif

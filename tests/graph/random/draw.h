/* SPDX-License-Identifier: MIT */
/* Random sizes, types, elements and operands. */
#ifndef TESTS_GRAPH_RANDOM_DRAW_H
#define TESTS_GRAPH_RANDOM_DRAW_H

#include "sample.h"

static inline bool one_in(size_t count)
{
    return random_below(count) == 0;
}

int64_t between(int64_t low, int64_t high);
/* @count of the numbers below @limit, in a random order or a rising one. */
struct list any_axes(unsigned count, unsigned limit);
struct list sorted_axes(unsigned count, unsigned limit);

/* @n, or sometimes a symbol that has that value and is at least @least. */
struct size size_from(int64_t n, int64_t least);
/* At most @most, and sometimes zero. */
struct size any_size(int64_t most);
/* It has about @elements elements at most. */
struct list any_shape(unsigned rank, int64_t elements);
bool is_plain(struct size size);

/* A type of one of these kinds. FP8 comes only with STORAGE. */
#define STORAGE (ALL | 1 << 8)
enum accel_dtype any_type(unsigned kinds);

/* Has random elements, and is not yet in the graph. */
struct tensor *random_tensor(enum accel_dtype dtype, struct list shape);
/* Adds @x to the graph: as an input or a constant, or as a view of one. */
struct tensor *supply(struct tensor *x);
struct tensor *fresh(enum accel_dtype dtype, struct list shape);
/* Floats have any fraction. Integers are clamped to their type. */
struct tensor *fresh_between(enum accel_dtype dtype, struct list shape,
                             int64_t low, int64_t high);
/* Integers that are mostly below @size, and otherwise anything at all. */
struct tensor *wild_indices(enum accel_dtype dtype, struct list shape,
                            int64_t size);
/* An earlier tensor with this type and shape, or else a fresh one. */
struct tensor *operand(enum accel_dtype dtype, struct list shape);
/* An operand that broadcasts to @shape. */
struct tensor *partner(enum accel_dtype dtype, struct list shape);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Arrays of any type, for tests of ops that must move every bit unchanged. A
 * trial builds a graph together with its expected results, and then runs it.
 */
#ifndef TESTS_GRAPH_ARRAYS_H
#define TESTS_GRAPH_ARRAYS_H

#include "launcher.h"

#define TRIAL_MAX_ARRAYS 32
#define TRIAL_MAX_SYMBOLS 64

/* In the initialiser of a struct accel_attr. */
#define LIST(name, numbers, length)                \
    {                                              \
        name, .list = (numbers), .count = (length) \
    }

struct array {
    struct accel_value *value;
    enum accel_dtype dtype;
    unsigned rank;
    int64_t shape[ACCEL_MAX_RANK];
    size_t count;
    uint8_t *data;
};

struct trial {
    struct accel_graph *graph;
    struct array arrays[TRIAL_MAX_ARRAYS];
    size_t array_count;
    /* The sizes that have a symbol so far, so that equal sizes share one. */
    int64_t symbols[TRIAL_MAX_SYMBOLS];
    accel_dim dims[TRIAL_MAX_SYMBOLS];
    size_t symbol_count;
    /* Bit n % 64 says whether the number n is symbolic. */
    uint64_t symbolic;
    uint64_t seed;
};

/* Seeds the random numbers. Odd seeds make some of the sizes symbolic. */
void trial_begin(struct trial *trial, uint64_t seed);
accel_dim trial_dim(struct trial *trial, int64_t size);
/* An input of random bits. The graph reads it through a view with odd strides.
 */
struct array *trial_input(struct trial *trial, enum accel_dtype dtype,
                          unsigned rank, const int64_t *shape);
/*
 * Makes @value an output. Returns a zeroed array for the caller to fill with
 * the expected values.
 */
struct array *trial_expect(struct trial *trial, struct accel_value *value,
                           enum accel_dtype dtype, unsigned rank,
                           const int64_t *shape);
/* Runs the graph. If @failure is not NULL, the job must fail with that text. */
void trial_end(struct fixture *fixture, struct trial *trial,
               const char *failure);

enum accel_dtype random_dtype(void);
int64_t random_between(int64_t low, int64_t high);

static inline void *array_at(const struct array *array, size_t index)
{
    return array->data + index * accel_dtype_size(array->dtype);
}

void array_copy(struct array *to, size_t to_index, const struct array *from,
                size_t from_index);
/* These two are for integers, and keep all 64 bits. */
int64_t array_get(const struct array *array, size_t index);
void array_set(struct array *array, size_t index, int64_t value);

void coordinates_of(const struct array *array, size_t index, int64_t *at);
/* Returns -1 if the coordinates are outside the array. */
int64_t index_of(const struct array *array, const int64_t *at);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * A graph that is built together with its reference: plain loops in double,
 * with a bound on the error that rounding may bring to each element.
 */
#ifndef TESTS_GRAPH_MODEL_H
#define TESTS_GRAPH_MODEL_H

#include "accel/accel.h"

#include "../support/device.h"

#define MODEL_SYMBOLS 2
#define MODEL_MAX_TENSORS 4096
#define MODEL_MAX_BINDINGS 256

/* A size in the graph, and what it is in this run. */
struct size {
    accel_dim dim;
    long n;
};

#define N(number) ((struct size){ number, number })

struct shape {
    unsigned rank;
    struct size sizes[ACCEL_MAX_RANK];
};

#define SHAPE(...)                                            \
    ((struct shape){ sizeof((struct size[]){ __VA_ARGS__ }) / \
                         sizeof(struct size),                 \
                     { __VA_ARGS__ } })

/* Nothing is known of an element whose error is infinite. */
struct element {
    double value, error;
};

/* A view points at the elements of its base. */
struct tensor {
    struct accel_value *value;
    enum accel_dtype dtype;
    struct shape shape;
    size_t count;
    struct element **elements;
    struct element *own;
};

struct binding {
    /*
     * The expected contents after the launch, and an input's contents before
     * it.
     */
    struct tensor *expected;
    void *initial;
};

struct model {
    struct accel_graph *graph;
    struct size symbols[MODEL_SYMBOLS];
    uint64_t data_state;
    struct tensor tensors[MODEL_MAX_TENSORS];
    size_t tensor_count;
    struct binding bindings[MODEL_MAX_BINDINGS];
    size_t binding_count;
};

struct model_case {
    /* Called once for each run. It must build the same graph each time. */
    void (*build)(struct model *model, uint64_t seed);
    uint64_t seed;
    const char *skip_passes;
    /* The symbols of each run. Their ranges are from 0 to the largest here. */
    const long (*runs)[MODEL_SYMBOLS];
    size_t run_count;
    /* The SRAM size to tile for, or zero for the device's own. */
    uint64_t sram_size;
    /* If not NULL: what each job must fail with. */
    const char *failure;
};

#define RUNS(...)                                                 \
    .runs = (const long[][MODEL_SYMBOLS]){ __VA_ARGS__ },         \
    .run_count = sizeof((long[][MODEL_SYMBOLS]){ __VA_ARGS__ }) / \
                 sizeof(long[MODEL_SYMBOLS])

struct model_tally {
    /* Elements that were compared, and those among them with a tight bound. */
    size_t elements, tight;
};

/* Compiles once, launches each run, and compares all inputs and outputs. */
struct model_tally check_model(struct fixture *fixture,
                               const struct model_case *test);

/* The same steps one by one, for tests that run the graph themselves. */
struct model *build_model(const struct model_case *test, size_t run);
void free_model(struct model *model);
bool agrees(double got, struct element expected);

bool is_float(enum accel_dtype dtype);
struct size size_add(struct model *model, struct size a, struct size b);
struct size size_mul(struct model *model, struct size a, struct size b);
void shape_dims(const struct shape *shape, accel_dim *dims);

/* Checks that the graph inferred the same type and shape. */
struct tensor *new_tensor(struct model *model, struct accel_value *value,
                          enum accel_dtype dtype, struct shape shape);
/*
 * Random elements from -@spread to @spread, or from 0 to -@spread if @spread is
 * negative.
 */
struct tensor *input(struct model *model, enum accel_dtype dtype,
                     struct shape shape, double spread);
struct tensor *input_of(struct model *model, enum accel_dtype dtype,
                        struct shape shape, const double *values);
struct tensor *constant(struct model *model, enum accel_dtype dtype,
                        struct shape shape, double spread);
void output(struct model *model, const struct tensor *x);

#endif

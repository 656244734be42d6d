/* SPDX-License-Identifier: MIT */
/* Runs a graph on arrays of any type. */
#ifndef TESTS_GRAPH_EXACT_H
#define TESTS_GRAPH_EXACT_H

#include "definitions.h"

#define ARRAYS_MAX 128

#define OPERANDS(...)                        \
    (struct accel_value *[]){ __VA_ARGS__ }, \
        sizeof((void *[]){ __VA_ARGS__ }) / sizeof(void *)
#define ATTRS(...) ((const struct accel_attr[]){ __VA_ARGS__, { 0 } })
#define DIMS(...)                                             \
    sizeof((accel_dim[]){ __VA_ARGS__ }) / sizeof(accel_dim), \
        ((accel_dim[]){ __VA_ARGS__ })

struct array {
    struct accel_value *value;
    enum accel_dtype dtype;
    size_t count;
    bool is_input;
    char *bytes;
};

struct arrays {
    struct accel_graph *graph;
    struct array all[ARRAYS_MAX];
    size_t count;
};

void arrays_open(struct arrays *arrays);
void arrays_close(struct arrays *arrays);
/* Its elements are zeros until they are set. The shape has no symbols. */
struct array *arrays_input(struct arrays *arrays, enum accel_dtype dtype,
                           unsigned rank, const accel_dim *shape);
struct array *arrays_output(struct arrays *arrays, struct accel_value *value);
/* Compiles and runs the graph, and reads its outputs. */
void arrays_run(struct arrays *arrays, struct fixture *fixture,
                const char *skip_passes);

real array_get(const struct array *array, size_t index);
void array_set(struct array *array, size_t index, real value);

#endif

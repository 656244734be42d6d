/* SPDX-License-Identifier: MIT */
/* Runs a graph on arrays of the host, for tests that bring their own reference.
 */
#ifndef TESTS_GRAPH_LAUNCHER_H
#define TESTS_GRAPH_LAUNCHER_H

#include "accel/accel.h"

#include "../support/device.h"

#define VALUES(...)                          \
    (struct accel_value *[]){ __VA_ARGS__ }, \
        sizeof((void *[]){ __VA_ARGS__ }) / sizeof(void *)
#define WITH(...) ((const struct accel_attr[]){ __VA_ARGS__, { 0 } })
#define SIZES(...)                                            \
    sizeof((accel_dim[]){ __VA_ARGS__ }) / sizeof(accel_dim), \
        ((accel_dim[]){ __VA_ARGS__ })
#define ARRAYS(...) ((void *[]){ __VA_ARGS__ })

/* An op without attributes. */
#define OP(graph, name, ...) \
    accel_graph_op(graph, name, VALUES(__VA_ARGS__), NULL)

/* Declares a region's callback. */
#define REGION(name)                                                          \
    static enum accel_status name(void *opaque, struct accel_graph *g,        \
                                  struct accel_value *const *x, size_t count, \
                                  struct accel_value **y, size_t result_count)

struct accel_graph *new_graph(void);
struct accel_value *i32(struct accel_graph *graph, int32_t number);
/* Destroys the graph. @options may be NULL. */
struct accel_recipe *compile_once(struct fixture *fixture,
                                  struct accel_graph *graph,
                                  const struct accel_compile_options *options);
/*
 * @arrays has one for each of the recipe's tensors. All are copied to the
 * device, and back if the job succeeds. If it fails, the fixture gets a new
 * stream.
 */
enum accel_status launch_on(struct fixture *fixture,
                            struct accel_recipe *recipe, void *const *arrays,
                            const int64_t *symbols);

#endif

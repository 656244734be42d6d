/* SPDX-License-Identifier: MIT */
/* Runs a graph on arrays of the host. */
#include "launcher.h"

#define MAX_TENSORS 16

struct accel_graph *new_graph(void)
{
    struct accel_graph *graph;

    assert_ok(accel_graph_create(&graph));
    return graph;
}

struct accel_value *i32(struct accel_graph *graph, int32_t number)
{
    return accel_graph_op(graph, "scalar", NULL, 0,
                          WITH({ "value", number }, { "dtype", ACCEL_I32 }));
}

struct accel_recipe *compile_once(struct fixture *fixture,
                                  struct accel_graph *graph,
                                  const struct accel_compile_options *options)
{
    struct accel_recipe *recipe;

    assert_ok(accel_graph_compile(graph, fixture->device, options, &recipe));
    accel_graph_destroy(graph);
    return recipe;
}

enum accel_status launch_on(struct fixture *fixture,
                            struct accel_recipe *recipe, void *const *arrays,
                            const int64_t *symbols)
{
    struct accel_binding tensors[MAX_TENSORS] = { 0 };
    int64_t bytes[MAX_TENSORS];
    const struct accel_launch launch = { sizeof(launch), tensors,
                                         accel_recipe_tensor_count(recipe),
                                         symbols,
                                         accel_recipe_symbol_count(recipe) };

    assert_in_range(launch.tensor_count, 0, MAX_TENSORS);
    for (size_t i = 0; i < launch.tensor_count; i++) {
        struct accel_tensor_info info = { .struct_size = sizeof(info) };

        assert_ok(accel_recipe_get_tensor(recipe, i, symbols, &info));
        bytes[i] = info.bytes;
        tensors[i].buffer = new_buffer_of(fixture->device, arrays[i], bytes[i]);
    }
    assert_ok(accel_recipe_launch(recipe, fixture->stream, &launch));

    enum accel_status status =
        accel_stream_synchronize(fixture->stream, PATIENCE);

    for (size_t i = 0; i < launch.tensor_count; i++) {
        if (status == ACCEL_OK) {
            assert_ok(
                accel_buffer_read(tensors[i].buffer, 0, arrays[i], bytes[i]));
        }
        accel_buffer_destroy(tensors[i].buffer);
    }
    if (status != ACCEL_OK) {
        accel_stream_destroy(fixture->stream);
        fixture->stream =
            new_stream(fixture->device, fixture->variant.stream_flags);
    }
    return status;
}

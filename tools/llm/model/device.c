/* SPDX-License-Identifier: MIT */
/* An open device, and the time that compiling for it has taken. */
#include "model/device.h"

#include <string.h>

#include "model/status.h"
#include "util/memory.h"
#include "util/progress.h"

bool device_compile(Device *device, const struct accel_graph *graph,
                    const char *skip_passes, struct accel_recipe **recipe,
                    Error *err)
{
    struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .skip_passes = skip_passes,
    };
    double start = clock_seconds();
    g_autoptr(GString) all = g_string_new(NULL);
    enum accel_status status;

    if (skip_passes && streq(skip_passes, "all")) {
        for (unsigned i = 0; accel_pass_name(i); i++) {
            g_string_append(all, i ? "," : "");
            g_string_append(all, accel_pass_name(i));
        }
        options.skip_passes = all->str;
    }
    status = accel_graph_compile(graph, device->handle, &options, recipe);
    device->compile_s += clock_seconds() - start;
    return succeeded(status, err);
}

typedef struct Order {
    Device *device;
    GraphBuilder *build;
    const void *argument;
} Order;

static enum accel_status build_and_compile(void *opaque,
                                           struct accel_recipe **recipe)
{
    const Order *order = opaque;
    double start = clock_seconds();
    struct accel_graph *graph;
    enum accel_status status = accel_graph_create(&graph);

    if (status == ACCEL_OK) {
        status = order->build(graph, order->argument);
    }
    if (status == ACCEL_OK) {
        status =
            accel_graph_compile(graph, order->device->handle, NULL, recipe);
    }
    accel_graph_destroy(graph);
    order->device->compile_s += clock_seconds() - start;
    return status;
}

bool device_launch_cached(Device *device, const char *key, GraphBuilder *build,
                          const void *argument, struct accel_stream *stream,
                          const struct accel_launch *launch, Error *err)
{
    Order order = { device, build, argument };
    struct accel_recipe *recipe;
    bool ok = succeeded(accel_cache_get(device->handle, key, strlen(key),
                                        build_and_compile, &order, &recipe),
                        err) &&
              succeeded(accel_recipe_launch(recipe, stream, launch), err);

    accel_recipe_destroy(recipe);
    return ok;
}

bool device_create_stream(Device *device, uint32_t flags,
                          struct accel_stream **stream, Error *err)
{
    /* A large model's prefill can outlast the driver's budget for a job. */
    struct accel_stream_options options = {
        .struct_size = sizeof(options),
        .flags = ACCEL_STREAM_USER_MODE | flags,
    };

    return succeeded(accel_stream_create(device->handle, &options, stream),
                     err);
}

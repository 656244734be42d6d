/* SPDX-License-Identifier: MIT */
/* An open device, and the time that compiling for it has taken. */
#ifndef LLM_MODEL_DEVICE_H
#define LLM_MODEL_DEVICE_H

#include "accel/cache.h"
#include "util/error.h"

typedef struct Device {
    struct accel_device *handle;
    double compile_s;
} Device;

/* `skip_passes` is a list with commas, "all" or NULL. */
bool device_compile(Device *device, const struct accel_graph *graph,
                    const char *skip_passes, struct accel_recipe **recipe,
                    Error *err);

/* Adds a graph's ops and outputs. */
typedef enum accel_status GraphBuilder(struct accel_graph *graph,
                                       const void *argument);

/*
 * Launches the recipe that the device's cache has for `key`. If there is none,
 * it compiles the graph that `build` makes of `argument`.
 */
bool device_launch_cached(Device *device, const char *key, GraphBuilder *build,
                          const void *argument, struct accel_stream *stream,
                          const struct accel_launch *launch, Error *err);

/* `flags` are of enum accel_stream_flags. */
bool device_create_stream(Device *device, uint32_t flags,
                          struct accel_stream **stream, Error *err);

#endif

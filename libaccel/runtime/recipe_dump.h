/* SPDX-License-Identifier: MIT */
/* Writes the intermediate values that a launch was asked to keep. */
#ifndef LIBACCEL_RUNTIME_RECIPE_DUMP_H
#define LIBACCEL_RUNTIME_RECIPE_DUMP_H

#include "runtime/recipe_image.h"

/*
 * Makes a buffer for the dumped tensors, and puts their addresses in @params.
 */
enum accel_status dump_prepare(const struct recipe_image *image,
                               struct accel_device *device, uint64_t *params,
                               struct accel_buffer **buffer);
/* Waits for the launch. @folder may be NULL. */
enum accel_status dump_write(const struct recipe_image *image,
                             struct accel_stream *stream,
                             const uint64_t *params,
                             struct accel_buffer *buffer, const char *folder);

#endif

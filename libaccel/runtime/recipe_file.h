/* SPDX-License-Identifier: MIT */
/* Recipe files, whose format docs/recipes.md gives. */
#ifndef LIBACCEL_RUNTIME_RECIPE_FILE_H
#define LIBACCEL_RUNTIME_RECIPE_FILE_H

#include <sys/types.h>

#include "runtime/recipe_image.h"

uint64_t recipe_file_size(const struct recipe_image *image);
enum accel_status recipe_file_write(const struct recipe_image *image,
                                    const char *path, mode_t mode);
/* Also validates the image, which must start zeroed and is freed on failure. */
enum accel_status recipe_file_read(const char *path,
                                   struct recipe_image *image);

/*
 * Checks that the image is safe to load, launch and print, whatever its source.
 */
enum accel_status recipe_image_check(const struct recipe_image *image);

#endif

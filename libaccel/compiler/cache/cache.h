/* SPDX-License-Identifier: MIT */
/* The disk cache of recipes. It never makes a compile fail. */
#ifndef LIBACCEL_COMPILER_CACHE_CACHE_H
#define LIBACCEL_COMPILER_CACHE_CACHE_H

#include <limits.h>

#include "compiler/ir/ir.h"
#include "runtime/recipe_image.h"
#include "runtime/target.h"

struct cache_entry {
    /* The size limit in bytes; zero if the cache is not in use. */
    uint64_t limit;
    uint64_t key[2];
    char folder[PATH_MAX];
    char path[PATH_MAX];
};

/*
 * Computes a recipe's key and path. @options is everything else that the result
 * depends on. Fails only for an invalid environment variable, or for lack of
 * memory.
 */
enum accel_status cache_locate(struct cache_entry *entry,
                               const struct accel_graph *graph,
                               const struct accel_target *chip,
                               const void *options, size_t options_size);
bool cache_load(const struct cache_entry *entry, struct recipe_image *image);
void cache_store(const struct cache_entry *entry, struct recipe_image *image);

#endif

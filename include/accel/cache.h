/* SPDX-License-Identifier: MIT */
/*
 * The in-memory cache of an open device, which keeps loaded recipes under keys
 * that the caller chooses. When it is over its limit, it drops the least
 * recently used. A recipe that is dropped stays valid for those who hold it.
 */
#ifndef ACCEL_CACHE_H
#define ACCEL_CACHE_H

#include "accel/recipe.h"

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Gives the recipe for @key, for the caller to release with
 * accel_recipe_destroy(). Keys are compared as bytes.
 *
 * On a miss, @build compiles or loads the recipe for @device. Threads that ask
 * for the same key meanwhile wait for it, and others do not. A failure is
 * returned and not cached. If @build is NULL, a miss gives ACCEL_OK and NULL.
 */
enum accel_status accel_cache_get(
    struct accel_device *device, const void *key, size_t key_size,
    enum accel_status (*build)(void *opaque, struct accel_recipe **recipe),
    void *opaque, struct accel_recipe **recipe);

/*
 * The limit counts keys and recipes, in host memory and HBM together. It starts
 * at 256 MiB, and zero empties the cache.
 */
enum accel_status accel_cache_set_limit(struct accel_device *device,
                                        uint64_t bytes);

struct accel_cache_stats {
    size_t struct_size;
    uint64_t entries, bytes, limit;
    /* Totals since the device was opened. */
    uint64_t hits, misses, evictions;
};

enum accel_status accel_cache_get_stats(struct accel_device *device,
                                        struct accel_cache_stats *stats);

#ifdef __cplusplus
}
#endif

#endif

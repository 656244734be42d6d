/* SPDX-License-Identifier: MIT */
/* The internals of a device's in-memory cache of recipes. */
#ifndef LIBACCEL_RUNTIME_RECIPE_CACHE_H
#define LIBACCEL_RUNTIME_RECIPE_CACHE_H

struct recipe_cache;

/* NULL if there is no memory. */
struct recipe_cache *recipe_cache_new(void);
/* It must be empty. */
void recipe_cache_free(struct recipe_cache *cache);
/* Each recipe keeps its device alive, so the caller must hold the device. */
void recipe_cache_clear(struct recipe_cache *cache);

#endif

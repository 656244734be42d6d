/* SPDX-License-Identifier: MIT */
/* The in-memory cache of recipes: a search tree, and a list in order of use. */
#include "runtime/recipe_cache.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "accel/cache.h"
#include "runtime/device.h"
#include "runtime/recipe_image.h"
#include "util/sized_struct.h"

#define DEFAULT_LIMIT (UINT64_C(256) << 20)

struct key {
    uint64_t hash;
    size_t size;
    const void *data;
};

struct cached {
    /* First, so that the tree can compare entries with a bare key. */
    struct key key;
    TAILQ_ENTRY(cached) link;
    /* NULL while thread @builder makes it. The entry is then in no list. */
    struct accel_recipe *recipe;
    uint64_t builder;
    uint64_t bytes;
    char key_data[];
};

TAILQ_HEAD(cached_list, cached);

struct recipe_cache {
    /* Protects the fields below. No other lock is taken under it. */
    pthread_mutex_t lock;
    pthread_cond_t built;
    void *tree;
    /* The least recently used is first. */
    struct cached_list entries;
    struct accel_cache_stats stats;
};

struct recipe_cache *recipe_cache_new(void)
{
    struct recipe_cache *cache = calloc(1, sizeof(*cache));

    if (cache) {
        pthread_mutex_init(&cache->lock, NULL);
        pthread_cond_init(&cache->built, NULL);
        TAILQ_INIT(&cache->entries);
        cache->stats.limit = DEFAULT_LIMIT;
    }
    return cache;
}

void recipe_cache_free(struct recipe_cache *cache)
{
    if (cache) {
        pthread_cond_destroy(&cache->built);
        pthread_mutex_destroy(&cache->lock);
        free(cache);
    }
}

static int compare(const void *left, const void *right)
{
    const struct key *a = left, *b = right;

    if (a->hash != b->hash) {
        return a->hash < b->hash ? -1 : 1;
    }
    if (a->size != b->size) {
        return a->size < b->size ? -1 : 1;
    }
    return memcmp(a->data, b->data, a->size);
}

/* Destroying a recipe calls the driver, so it is done without the lock. */
static void shrink_and_unlock(struct recipe_cache *cache, uint64_t limit)
{
    struct cached_list evicted = TAILQ_HEAD_INITIALIZER(evicted);
    struct cached *entry, *next;

    while (cache->stats.bytes > limit) {
        entry = TAILQ_FIRST(&cache->entries);
        tdelete(entry, &cache->tree, compare);
        TAILQ_REMOVE(&cache->entries, entry, link);
        TAILQ_INSERT_TAIL(&evicted, entry, link);
        cache->stats.bytes -= entry->bytes;
        cache->stats.entries--;
        cache->stats.evictions++;
    }
    pthread_mutex_unlock(&cache->lock);
    for (entry = TAILQ_FIRST(&evicted); entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        accel_recipe_destroy(entry->recipe);
        free(entry);
    }
}

void recipe_cache_clear(struct recipe_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    shrink_and_unlock(cache, 0);
}

/* On a miss, adds an entry for this thread to build if @claimed is not NULL. */
static enum accel_status find_locked(struct recipe_cache *cache,
                                     const struct key *key,
                                     struct accel_recipe **recipe,
                                     struct cached **claimed)
{
    struct cached **found, *entry;

    while ((found = tfind(key, &cache->tree, compare)) && !(*found)->recipe) {
        if ((*found)->builder == os_thread_id()) {
            return error_set(ACCEL_ERROR_INVALID,
                             "cache: the function that builds a recipe asked "
                             "for the same key");
        }
        pthread_cond_wait(&cache->built, &cache->lock);
    }
    if (found) {
        TAILQ_REMOVE(&cache->entries, *found, link);
        TAILQ_INSERT_TAIL(&cache->entries, *found, link);
        cache->stats.hits++;
        *recipe = accel_recipe_retain((*found)->recipe);
        return ACCEL_OK;
    }
    cache->stats.misses++;
    if (!claimed) {
        return ACCEL_OK;
    }
    entry = malloc(sizeof(*entry) + key->size);
    if (entry) {
        *entry = (struct cached){ *key, .builder = os_thread_id() };
        entry->key.data = memcpy(entry->key_data, key->data, key->size);
    }
    if (!entry || !tsearch(entry, &cache->tree, compare)) {
        free(entry);
        return error_no_memory();
    }
    *claimed = entry;
    return ACCEL_OK;
}

/* Ends the building of @entry. @recipe is NULL if that failed. */
static void publish(struct recipe_cache *cache, struct cached *entry,
                    struct accel_recipe *recipe)
{
    uint64_t bytes =
        recipe ? sizeof(*entry) + entry->key.size + recipe_bytes(recipe) : 0;

    pthread_mutex_lock(&cache->lock);
    if (recipe && bytes <= cache->stats.limit) {
        entry->recipe = accel_recipe_retain(recipe);
        entry->bytes = bytes;
        TAILQ_INSERT_TAIL(&cache->entries, entry, link);
        cache->stats.bytes += bytes;
        cache->stats.entries++;
    } else {
        tdelete(entry, &cache->tree, compare);
        free(entry);
    }
    pthread_cond_broadcast(&cache->built);
    shrink_and_unlock(cache, cache->stats.limit);
}

enum accel_status accel_cache_get(
    struct accel_device *device, const void *key, size_t key_size,
    enum accel_status (*build)(void *opaque, struct accel_recipe **recipe),
    void *opaque, struct accel_recipe **recipe)
{
    struct cached *claimed = NULL;
    enum accel_status status;

    REQUIRE(recipe);
    *recipe = NULL;
    REQUIRE(device);
    REQUIRE(key);
    TRY(device_enter(device));

    const struct key wanted = { XXH3_64bits(key, key_size), key_size, key };
    struct recipe_cache *cache = device->recipes;

    pthread_mutex_lock(&cache->lock);
    status = find_locked(cache, &wanted, recipe, build ? &claimed : NULL);
    pthread_mutex_unlock(&cache->lock);
    if (!claimed) {
        return status;
    }

    status = build(opaque, recipe);
    if (status == ACCEL_OK && (!*recipe || recipe_device(*recipe) != device)) {
        accel_recipe_destroy(*recipe);
        status = error_set(ACCEL_ERROR_INVALID,
                           "cache: the function that builds a recipe gave none "
                           "that is loaded on this open device");
    }
    if (status != ACCEL_OK) {
        *recipe = NULL;
    }
    publish(cache, claimed, *recipe);
    return status;
}

enum accel_status accel_cache_set_limit(struct accel_device *device,
                                        uint64_t bytes)
{
    REQUIRE(device);
    TRY(device_enter(device));
    pthread_mutex_lock(&device->recipes->lock);
    device->recipes->stats.limit = bytes;
    shrink_and_unlock(device->recipes, bytes);
    return ACCEL_OK;
}

enum accel_status accel_cache_get_stats(struct accel_device *device,
                                        struct accel_cache_stats *stats)
{
    struct accel_cache_stats answer;

    REQUIRE(device);
    REQUIRE(stats);
    TRY(device_enter(device));
    pthread_mutex_lock(&device->recipes->lock);
    answer = device->recipes->stats;
    pthread_mutex_unlock(&device->recipes->lock);
    return sized_struct_write(stats, &answer, sizeof(answer),
                              "accel_cache_stats");
}

/* SPDX-License-Identifier: MIT */
/* A map from strings of bytes to numbers. */
#include "util/intern.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "util/error.h"

struct intern_entry {
    struct intern_entry *next;
    uint64_t hash;
    size_t value, size;
    char key[];
};

static void link_entry(struct intern_table *table, struct intern_entry *entry)
{
    struct intern_entry **bucket =
        &table->buckets[entry->hash & (table->bucket_count - 1)];

    entry->next = *bucket;
    *bucket = entry;
}

static enum accel_status grow(struct intern_table *table)
{
    struct intern_entry **old = table->buckets;
    size_t old_count = table->bucket_count;
    size_t count = old_count ? 4 * old_count : 64;
    struct intern_entry **buckets = calloc(count, sizeof(*buckets));

    if (!buckets) {
        return error_no_memory();
    }
    table->buckets = buckets;
    table->bucket_count = count;
    for (size_t i = 0; i < old_count; i++) {
        for (struct intern_entry *entry = old[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(table, entry);
        }
    }
    free(old);
    return ACCEL_OK;
}

enum accel_status intern(struct intern_table *table, const void *key,
                         size_t size, size_t *value)
{
    uint64_t hash = XXH64(key, size, 0);
    struct intern_entry *entry;

    if (table->count == table->bucket_count) {
        TRY(grow(table));
    }
    for (entry = table->buckets[hash & (table->bucket_count - 1)]; entry;
         entry = entry->next) {
        if (entry->hash == hash && entry->size == size &&
            memcmp(entry->key, key, size) == 0) {
            *value = entry->value;
            return ACCEL_OK;
        }
    }
    entry = arena_zeroed(&table->arena, 1, sizeof(*entry) + size);
    if (!entry) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    entry->hash = hash;
    entry->value = *value;
    entry->size = size;
    memcpy(entry->key, key, size);
    link_entry(table, entry);
    table->count++;
    return ACCEL_OK;
}

void intern_free(struct intern_table *table)
{
    arena_free(&table->arena);
    free(table->buckets);
    *table = (struct intern_table){ 0 };
}

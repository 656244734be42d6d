/* SPDX-License-Identifier: MIT */
/* A map from strings of bytes to numbers. A zeroed map is empty. */
#ifndef LIBACCEL_UTIL_INTERN_H
#define LIBACCEL_UTIL_INTERN_H

#include "accel/base.h"

#include "util/arena.h"

struct intern_table {
    struct arena arena;
    struct intern_entry **buckets;
    size_t count, bucket_count;
};

/*
 * If @key is in the table, sets *@value to its number. Otherwise adds it with
 * the number *@value.
 */
enum accel_status intern(struct intern_table *table, const void *key,
                         size_t size, size_t *value);

void intern_free(struct intern_table *table);

#endif

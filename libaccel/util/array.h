/* SPDX-License-Identifier: MIT */
/* Dynamic arrays. A zeroed array is empty; free() its items when done. */
#ifndef LIBACCEL_UTIL_ARRAY_H
#define LIBACCEL_UTIL_ARRAY_H

#include "accel/base.h"

#define ARRAY(type)              \
    struct {                     \
        __typeof__(type) *items; \
        size_t count, capacity;  \
    }

/* Appends @n items from @src, or zeros if it is NULL. Returns a status. */
#define array_append(array, src, n)                                          \
    array_append_items(&(array)->items, &(array)->count, &(array)->capacity, \
                       sizeof(*(array)->items),                              \
                       (const __typeof__(*(array)->items) *){ src }, n)
#define array_push(array, item) array_append(array, item, 1)

enum accel_status array_append_items(void *items_pointer, size_t *count,
                                     size_t *capacity, size_t item_size,
                                     const void *src, size_t n);

#endif

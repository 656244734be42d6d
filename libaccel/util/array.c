/* SPDX-License-Identifier: MIT */
/* Dynamic arrays. */
#include "util/array.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"

enum accel_status array_append_items(void *items_pointer, size_t *count,
                                     size_t *capacity, size_t item_size,
                                     const void *src, size_t n)
{
    char *items;

    if (n == 0) {
        return ACCEL_OK;
    }
    if (n > SIZE_MAX / 2 - *count) {
        return error_no_memory();
    }
    memcpy(&items, items_pointer, sizeof(items));
    if (*count + n > *capacity) {
        size_t wanted = *count + (n > *count ? n : *count);

        items = reallocarray(items, wanted, item_size);
        if (!items) {
            return error_no_memory();
        }
        memcpy(items_pointer, &items, sizeof(items));
        *capacity = wanted;
    }
    if (src) {
        memcpy(items + *count * item_size, src, n * item_size);
    } else {
        memset(items + *count * item_size, 0, n * item_size);
    }
    *count += n;
    return ACCEL_OK;
}

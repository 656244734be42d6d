/* SPDX-License-Identifier: MIT */
/* Growing arrays. */
#include "util/memory.h"

void *array_reserve(void *array, size_t *capacity, size_t count, size_t size)
{
    if (array && count <= *capacity) {
        return array;
    }
    *capacity = MAX(count, 2 * *capacity + 16);
    return g_realloc_n(array, *capacity, size);
}

void ids_push(Ids *ids, int32_t id)
{
    ids->data =
        array_reserve(ids->data, &ids->capacity, ids->count + 1, sizeof(id));
    ids->data[ids->count++] = id;
}

void ids_append(Ids *ids, const Ids *more)
{
    for (size_t i = 0; i < more->count; i++) {
        ids_push(ids, more->data[i]);
    }
}

void ids_free(Ids *ids)
{
    free(ids->data);
    *ids = (Ids){ 0 };
}

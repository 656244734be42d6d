/* SPDX-License-Identifier: MIT */
/* <string.h>. clang also calls these by itself. */
#include <string.h>

#include "tpc/tpc.h"

/* How many lanes at the start of a range one tile instruction can process. */
static long whole_lanes(uintptr_t addresses, size_t size)
{
    return addresses % sizeof(float)
               ? 0
               : tpc_min(size / sizeof(float), QNPU_TILE_MAX_LENGTH);
}

void *memset(void *dst, int byte, size_t size)
{
    uint8_t *to = dst;

    for (size_t step; size; to += step, size -= step) {
        long lanes = whole_lanes((uintptr_t)to, size);

        if (lanes) {
            tile_ramp((int32_t *)to, (uint8_t)byte * 0x01010101U, 0, lanes);
            step = lanes * sizeof(float);
        } else {
            *to = byte;
            step = 1;
        }
    }
    return dst;
}

void *memcpy(void *restrict dst, const void *restrict src, size_t size)
{
    uint8_t *to = dst;
    const uint8_t *from = src;

    for (size_t step; size; to += step, from += step, size -= step) {
        long lanes = whole_lanes((uintptr_t)to | (uintptr_t)from, size);

        if (lanes) {
            tile_copy((float *)to, (const float *)from, lanes);
            step = lanes * sizeof(float);
        } else {
            *to = *from;
            step = 1;
        }
    }
    return dst;
}

void *memmove(void *dst, const void *src, size_t size)
{
    uint8_t *to = dst;
    const uint8_t *from = src;
    bool backward = (uintptr_t)to - (uintptr_t)from < size;

    for (size_t i = 0; i < size; i++) {
        size_t at = backward ? size - 1 - i : i;

        to[at] = from[at];
    }
    return dst;
}

int memcmp(const void *left, const void *right, size_t size)
{
    const uint8_t *a = left, *b = right;

    for (size_t i = 0; i < size; i++) {
        if (a[i] != b[i]) {
            return a[i] - b[i];
        }
    }
    return 0;
}

size_t strlen(const char *string)
{
    size_t length = 0;

    while (string[length]) {
        length++;
    }
    return length;
}

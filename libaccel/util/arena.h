/* SPDX-License-Identifier: MIT */
/*
 * An arena allocator, whose memory is freed all at once. A zeroed arena is
 * empty.
 */
#ifndef LIBACCEL_UTIL_ARENA_H
#define LIBACCEL_UTIL_ARENA_H

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t room;
};

/* These set the error message and return NULL when memory runs out. */
void *arena_zeroed(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *src, size_t size);
char *arena_string(struct arena *arena, const char *string);

void arena_free(struct arena *arena);

#endif

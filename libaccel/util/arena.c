/* SPDX-License-Identifier: MIT */
/* An arena allocator, whose memory is freed all at once. */
#include "util/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"

#define BLOCK_SIZE 32768

struct arena_block {
    struct arena_block *previous;
    alignas(max_align_t) char data[];
};

static void *take(struct arena *arena, size_t size)
{
    const size_t unit = alignof(max_align_t);

    if (size > SIZE_MAX / 2) {
        error_no_memory();
        return NULL;
    }
    size = size ? (size + unit - 1) / unit * unit : unit;
    if (size > arena->room) {
        size_t room = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        struct arena_block *block = malloc(sizeof(*block) + room);

        if (!block) {
            error_no_memory();
            return NULL;
        }
        block->previous = arena->blocks;
        *arena = (struct arena){ block, block->data, room };
    }
    arena->next += size;
    arena->room -= size;
    return arena->next - size;
}

void *arena_zeroed(struct arena *arena, size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes)) {
        bytes = SIZE_MAX;
    }

    void *memory = take(arena, bytes);

    return memory ? memset(memory, 0, bytes) : NULL;
}

void *arena_copy(struct arena *arena, const void *src, size_t size)
{
    void *memory = take(arena, size);

    return memory && size ? memcpy(memory, src, size) : memory;
}

char *arena_string(struct arena *arena, const char *string)
{
    return arena_copy(arena, string, strlen(string) + 1);
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;

        arena->blocks = block->previous;
        free(block);
    }
    *arena = (struct arena){ 0 };
}

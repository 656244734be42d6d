/* SPDX-License-Identifier: MIT */
/* The heap: segregated free lists, with a bitmap of those that have a block. */
#include "util/heap.h"

#include <stdlib.h>

/* How many blocks of a request's own class are tried. Some may be too small. */
#define MAX_TRIES 16

static unsigned class_of(uint64_t size)
{
    unsigned shift = 60 - __builtin_clzll(size);

    return 8 * shift + (size >> shift & 7);
}

static void list_block(struct heap *heap, struct heap_block *block)
{
    unsigned class = class_of(block->size);

    LIST_INSERT_HEAD(&heap->classes[class], block, link);
    heap->occupied[class / 64] |= UINT64_C(1) << class % 64;
}

static void unlist_block(struct heap *heap, struct heap_block *block)
{
    unsigned class = class_of(block->size);

    LIST_REMOVE(block, link);
    if (LIST_EMPTY(&heap->classes[class])) {
        heap->occupied[class / 64] &= ~(UINT64_C(1) << class % 64);
    }
}

struct heap_block *heap_add_region(struct heap *heap, void *region,
                                   uint64_t size)
{
    struct heap_block *block = malloc(sizeof(*block));

    if (block) {
        *block = (struct heap_block){ region, .size = size, .free = true };
        list_block(heap, block);
    }
    return block;
}

void heap_remove_region(struct heap *heap, struct heap_block *first)
{
    unlist_block(heap, first);
    free(first);
}

void heap_move_region(struct heap *from, struct heap *to,
                      struct heap_block *first)
{
    for (struct heap_block *block = first; block; block = block->after) {
        block->stamp = 0;
        if (block->free) {
            unlist_block(from, block);
            list_block(to, block);
        }
    }
}

struct heap_block *heap_find(const struct heap *heap, uint64_t size)
{
    unsigned class = class_of(size), next = class + 1;
    struct heap_block *block = LIST_FIRST(&heap->classes[class]), *best = NULL;

    for (int i = 0; block && i < MAX_TRIES; i++) {
        if (block->size == size) {
            return block;
        }
        if (block->size > size && (!best || block->size < best->size)) {
            best = block;
        }
        block = LIST_NEXT(block, link);
    }
    for (; !best && next < HEAP_CLASSES; next += 64 - next % 64) {
        uint64_t bits = heap->occupied[next / 64] >> next % 64;

        if (bits) {
            best = LIST_FIRST(&heap->classes[next + __builtin_ctzll(bits)]);
        }
    }
    return best;
}

void heap_take(struct heap *heap, struct heap_block *block, uint64_t size)
{
    /* If there is no memory to describe the rest, the block keeps it. */
    struct heap_block *rest = block->size > size ? malloc(sizeof(*rest)) : NULL;

    unlist_block(heap, block);
    if (rest) {
        *rest = *block;
        rest->offset += size;
        rest->size -= size;
        rest->before = block;
        if (rest->after) {
            rest->after->before = rest;
        }
        block->after = rest;
        block->size = size;
        list_block(heap, rest);
    }
    block->free = false;
}

/* Neither @block nor the one after it is in a list. */
static void absorb_next(struct heap_block *block)
{
    struct heap_block *next = block->after;

    block->size += next->size;
    block->stamp = next->stamp > block->stamp ? next->stamp : block->stamp;
    block->after = next->after;
    if (block->after) {
        block->after->before = block;
    }
    free(next);
}

void heap_free(struct heap *heap, struct heap_block *block, uint64_t stamp)
{
    block->free = true;
    block->stamp = stamp;
    if (block->after && block->after->free) {
        unlist_block(heap, block->after);
        absorb_next(block);
    }
    if (block->before && block->before->free) {
        block = block->before;
        unlist_block(heap, block);
        absorb_next(block);
    }
    list_block(heap, block);
}

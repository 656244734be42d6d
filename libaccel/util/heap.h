/* SPDX-License-Identifier: MIT */
/*
 * A suballocator. It keeps its metadata outside the regions that it manages,
 * and never accesses their memory. Free blocks are merged with their neighbours
 * and kept in lists by size, so that allocating and freeing take constant time.
 * The caller provides the locking.
 */
#ifndef LIBACCEL_UTIL_HEAP_H
#define LIBACCEL_UTIL_HEAP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

/* Eight size classes for each power of two. */
#define HEAP_CLASSES 512

struct heap_block {
    /* The caller's own pointer for the region. */
    void *region;
    uint64_t offset, size;
    /*
     * The largest @stamp passed to heap_free() for any part of the block. The
     * pool uses it for the number of jobs that must end before it is idle.
     */
    uint64_t stamp;
    bool free;
    /* Its neighbours in the region. */
    struct heap_block *before, *after;
    LIST_ENTRY(heap_block) link;
};

/* All zeros is an empty heap. */
struct heap {
    LIST_HEAD(, heap_block) classes[HEAP_CLASSES];
    /* A bit for each class that has a block. */
    uint64_t occupied[HEAP_CLASSES / 64];
};

/*
 * Returns the region's first block, which lasts until the region is removed; or
 * NULL. No size in a heap may be below 8.
 */
struct heap_block *heap_add_region(struct heap *heap, void *region,
                                   uint64_t size);
/* The region must be empty. */
void heap_remove_region(struct heap *heap, struct heap_block *first);
/* Also resets the stamps. */
void heap_move_region(struct heap *from, struct heap *to,
                      struct heap_block *first);

static inline bool heap_region_is_empty(const struct heap_block *first)
{
    return first->free && !first->after;
}

/* One of the smallest free blocks that hold @size bytes, or NULL. */
struct heap_block *heap_find(const struct heap *heap, uint64_t size);
/* Allocates a free block, and cuts it down to @size bytes. */
void heap_take(struct heap *heap, struct heap_block *block, uint64_t size);
void heap_free(struct heap *heap, struct heap_block *block, uint64_t stamp);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * An allocator of address ranges: lowest fit, in O(log n) time, with no memory
 * of its own. The caller provides the locking.
 */
#ifndef LIBACCEL_UTIL_RANGE_H
#define LIBACCEL_UTIL_RANGE_H

#include <stdbool.h>
#include <stdint.h>

struct range {
    uint64_t start;
    uint64_t size;

    /* Private to the allocator: the subtree's extent, and its widest gap. */
    struct range *left, *right;
    uint64_t low, high, gap;
};

/* Set @start and @end, multiples of the page size, and zero the rest. */
struct range_space {
    uint64_t start, end;
    struct range *root;
};

/*
 * Allocates @size bytes, a whole number of pages. If there is room, the start
 * is aligned to the largest huge page that the range can hold.
 */
bool range_alloc(struct range_space *space, struct range *range, uint64_t size);
/* Allocates exactly the addresses in @range, which must be free. */
void range_insert(struct range_space *space, struct range *range);
void range_free(struct range_space *space, struct range *range);

/* The range that holds @address, or NULL. */
struct range *range_find(const struct range_space *space, uint64_t address);
bool range_is_free(const struct range_space *space, uint64_t start,
                   uint64_t size);
uint64_t range_widest_gap(const struct range_space *space);

#endif

/* SPDX-License-Identifier: MIT */
/* Seeded strided layouts, and plain loops over them. */
#ifndef TESTS_CHIP_LAYOUT_H
#define TESTS_CHIP_LAYOUT_H

#include "check.h"

/*
 * Gives @view a random layout: any order of dimensions, gaps, any alignment,
 * and some zero strides if @broadcast. Its address is an offset into a buffer.
 * Returns the bytes needed.
 */
static inline uint64_t random_layout(struct qnpu_view *view, const __le64 *size,
                                     unsigned element_size, bool broadcast)
{
    unsigned order[QNPU_DIMS] = { 0, 1, 2, 3, 4 };
    uint64_t step = element_size * (random_below(6) ? 1 : 2);

    for (size_t swaps = random_below(3); swaps; swaps--) {
        size_t a = random_below(2),
               b = random_below(swaps == 1 ? 2 : QNPU_DIMS);
        unsigned kept = order[a];

        order[a] = order[b];
        order[b] = kept;
    }
    view->addr = random_below(3) ? 0 : random_below(2 * PAGE);
    for (unsigned i = 0; i < QNPU_DIMS; i++) {
        view->stride[order[i]] = broadcast && !random_below(8) ? 0 : step;
        if (view->stride[order[i]] && size[order[i]]) {
            step =
                step * size[order[i]] + (random_below(3) ? 0 : random_below(9));
        }
    }
    return view->addr + step;
}

static inline uint64_t element_count(const __le64 *size)
{
    return size[0] * size[1] * size[2] * size[3] * size[4];
}

/* Where element number @index lies, counting with dimension 0 fastest. */
static inline uint64_t element_at(const struct qnpu_view *view,
                                  const __le64 *size, uint64_t index)
{
    uint64_t addr = view->addr;

    for (unsigned dim = 0; dim < QNPU_DIMS && index; dim++) {
        addr += index % size[dim] * view->stride[dim];
        index /= size[dim];
    }
    return addr;
}

#endif

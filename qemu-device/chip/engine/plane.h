/* SPDX-License-Identifier: MIT */
/*
 * Two-dimensional parts of strided operands. An engine works on a plane in
 * place if it is contiguous on the host, and on a dense copy if it is not.
 */
#ifndef QNPU_PLANE_H
#define QNPU_PLANE_H

#include "mmu.h"

/* Not empty, and inside the address space. Dimension 0 is the column. */
struct qnpu_plane {
    uint64_t addr;
    uint64_t size[2];
    uint64_t stride[2];
    unsigned element_size;
};

/* A plane as the host sees it. */
struct qnpu_window {
    uint8_t *data;
    uint64_t stride[2];
    bool bounced;
};

/* The bytes from the first element's start to the last one's end. */
static inline uint64_t qnpu_plane_extent(const struct qnpu_plane *plane)
{
    return (plane->size[0] - 1) * plane->stride[0] +
           (plane->size[1] - 1) * plane->stride[1] + plane->element_size;
}

/*
 * @bounce must have room for every element. A window for writing starts with
 * undefined contents, and must be closed. Only pages that hold elements can
 * fault.
 */
bool qnpu_plane_open(struct qnpu_mmu *mmu, const struct qnpu_plane *plane,
                     bool write, uint8_t *bounce, struct qnpu_window *window);
bool qnpu_plane_close(struct qnpu_mmu *mmu, const struct qnpu_plane *plane,
                      const struct qnpu_window *window);

#endif

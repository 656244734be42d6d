/* SPDX-License-Identifier: MIT */
/*
 * Sparse memory: a zeroed mapping that may be far larger than the host's RAM,
 * and costs memory only where it is touched. It holds a chip's HBM. Forked
 * processes and core dumps leave it out.
 *
 * Ranges need no alignment unless a function says so.
 */
#ifndef QNPU_SPARSE_H
#define QNPU_SPARSE_H

#include <stdbool.h>
#include <stdint.h>

struct qnpu_sparse {
    /* NULL if nothing is mapped. */
    uint8_t *base;
    uint64_t size;
    /* The memfd behind the mapping, or -1 if it is anonymous. */
    int fd;
};

/* On failure, returns false with errno set, and leaves @sparse unmapped. */
bool qnpu_sparse_map(struct qnpu_sparse *sparse, uint64_t size);
void qnpu_sparse_unmap(struct qnpu_sparse *sparse);

/* Zeroes a range and gives its pages back to the host. */
void qnpu_sparse_discard(struct qnpu_sparse *sparse, uint64_t offset,
                         uint64_t size);
/* Zeroes a range but keeps its resident pages, which may be pinned for DMA. */
void qnpu_sparse_zero(struct qnpu_sparse *sparse, uint64_t offset,
                      uint64_t size);

/* Restores whole host pages over which the caller has mapped something else. */
void qnpu_sparse_restore(struct qnpu_sparse *sparse, uint64_t offset,
                         uint64_t size);

#endif

/* SPDX-License-Identifier: MIT */
/* The set of bytes that a strided operand covers, for the checker. */
#ifndef QNPU_FOOTPRINT_H
#define QNPU_FOOTPRINT_H

#include "qnpu/packets.h"

#include "../util/util.h"

/* Runs of @run bytes, repeated along @rank dimensions of increasing stride. */
struct qnpu_footprint {
    uint64_t addr, run;
    unsigned rank;
    uint64_t size[QNPU_DIMS], stride[QNPU_DIMS];
    /*
     * The span from first byte to last: of one run, and then of each dimension
     * together with those inside it.
     */
    uint64_t extent[QNPU_DIMS + 1];
};

/* The view is not empty, and lies inside the address space. */
struct qnpu_footprint qnpu_footprint(const struct qnpu_view *view,
                                     const __le64 size[QNPU_DIMS],
                                     uint64_t run);
struct qnpu_footprint qnpu_footprint_range(uint64_t addr, uint64_t size);

/*
 * Finds a byte that is in both footprints. Each step decrements *@budget; when
 * that reaches zero, the function returns false.
 */
bool qnpu_footprints_overlap(const struct qnpu_footprint *a,
                             const struct qnpu_footprint *b, uint64_t *budget,
                             uint64_t *addr);

/* Saturates. */
uint64_t qnpu_footprint_runs(const struct qnpu_footprint *footprint);
uint64_t qnpu_footprint_run_addr(const struct qnpu_footprint *footprint,
                                 uint64_t index);

#endif

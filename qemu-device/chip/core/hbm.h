/* SPDX-License-Identifier: MIT */
/* Which pages of HBM are allocated, and which have gone bad. */
#ifndef QNPU_HBM_H
#define QNPU_HBM_H

#include <stdatomic.h>

#include "../util/util.h"

struct qnpu_hbm {
    uint8_t *base;
    uint64_t size;
    /* One bit per page. Changed only between time slices. */
    _Atomic uint64_t *allocated;
    /* One bit per page. Changed at any time, under the chip's lock. */
    _Atomic uint64_t *bad;
    _Atomic uint64_t bad_pages;
};

bool qnpu_hbm_init(struct qnpu_hbm *hbm, void *base, uint64_t size);
void qnpu_hbm_destroy(struct qnpu_hbm *hbm);

/* How many of the @size bytes at @offset come before an unallocated page. */
uint64_t qnpu_hbm_allocated(const struct qnpu_hbm *hbm, uint64_t offset,
                            uint64_t size);
/* The same, but before a bad page. The range must lie inside HBM. */
uint64_t qnpu_hbm_good(const struct qnpu_hbm *hbm, uint64_t offset,
                       uint64_t size);

/* These return an enum qnpu_status. */
unsigned qnpu_hbm_alloc(struct qnpu_chip *chip, uint64_t offset, uint64_t size);
unsigned qnpu_hbm_free(struct qnpu_chip *chip, uint64_t offset, uint64_t size);
/* There must be no streams, since their SRAM also counts as used memory. */
void qnpu_hbm_wipe(struct qnpu_chip *chip);

void qnpu_hbm_mark_bad(struct qnpu_hbm *hbm, uint64_t offset);
void qnpu_hbm_clear_bad(struct qnpu_hbm *hbm);

/* Counts HBM or SRAM against the host-memory cap, if it fits. */
bool qnpu_memory_charge(struct qnpu_chip *chip, uint64_t size);
void qnpu_memory_refund(struct qnpu_chip *chip, uint64_t size);

#endif

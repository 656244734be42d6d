/* SPDX-License-Identifier: MIT */
/*
 * What the instances of a launch have done, for the timing model. These are
 * integers, so that their sum does not depend on which core ran what.
 */
#ifndef QNPU_TALLY_H
#define QNPU_TALLY_H

#include "../engine/work.h"

#define QNPU_FS_PER_NS 1e6

enum {
    QNPU_TALLY_INSTRUCTIONS,
    QNPU_TALLY_LANES,
    /*
     * Arithmetic: lanes, rounded up to whole vectors, times the operation's
     * cycles.
     */
    QNPU_TALLY_ISSUED,
    QNPU_TALLY_MME_OPS,
    QNPU_TALLY_MME_FS,
    /* The part of the MME's time that overlapped with the core's own work. */
    QNPU_TALLY_OVERLAP_FS,
    QNPU_TALLY_SUMS
};

enum {
    QNPU_TALLY_READ,
    QNPU_TALLY_WRITTEN,
    QNPU_TALLY_GRANULE_BYTES,
    QNPU_TALLY_TRAFFIC
};

struct qnpu_tally {
    uint64_t sums[QNPU_TALLY_SUMS];
    uint64_t tensors[QNPU_LAUNCH_MAX_TENSORS][QNPU_TALLY_TRAFFIC];
};

struct qnpu_tpc;
struct qnpu_plane;
struct qnpu_product;

/*
 * Counts a tile instruction for the time slice, the counters and the timing
 * model. It takes @cycles for each vector of its lanes.
 */
void qnpu_tally_lanes(const struct qnpu_tpc *tpc, uint64_t lanes,
                      unsigned lane_size, uint64_t cycles);
/* Each of these counts one instruction. */
void qnpu_tally_tile(const struct qnpu_tpc *tpc, uint32_t insn);
void qnpu_tally_transfer(const struct qnpu_tpc *tpc, unsigned tensor,
                         const struct qnpu_plane *plane, bool write);
/* Counts @rows lines of this size, each somewhere else. */
void qnpu_tally_rows(const struct qnpu_tpc *tpc, unsigned tensor,
                     const struct qnpu_plane *line, uint64_t rows, bool write);
void qnpu_tally_block(const struct qnpu_tpc *tpc, unsigned tensor,
                      uint64_t bytes);
void qnpu_tally_gemm(const struct qnpu_tpc *tpc,
                     const struct qnpu_product *product);
/* This is also called at the end of an instance. */
void qnpu_tally_wait(const struct qnpu_tpc *tpc);

/* Adds @part to @total, and clears it. */
void qnpu_tally_take(struct qnpu_tally *total, struct qnpu_tally *part,
                     unsigned tensors);

#endif

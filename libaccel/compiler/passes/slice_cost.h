/* SPDX-License-Identifier: MIT */
/* The modelled time of a run of ops, with and without tiling. */
#ifndef LIBACCEL_COMPILER_PASSES_SLICE_COST_H
#define LIBACCEL_COMPILER_PASSES_SLICE_COST_H

#include "compiler/passes/pass.h"

/* One packet of the run. */
struct stage {
    const struct accel_value *node;
    /* Per row: the lanes of the elementwise ops that would be fused into it. */
    double lanes;
    /* Per row: the bytes always in HBM, and those that tiling keeps in SRAM. */
    double outer_bytes, inner_bytes;
    /* Bytes that every iteration reads in full, such as weights. */
    double reread_bytes;
};

/* For all rows. */
struct slice_times {
    double looped_ns, whole_ns;
};

/* These two return their values at the largest sizes. */
double most_of(const struct accel_value *node, accel_dim dim);
double row_elements(const struct accel_value *node);

struct slice_times slice_times(const struct target *target,
                               const struct stage *stages, unsigned count,
                               double rows_each, double rows);

#endif

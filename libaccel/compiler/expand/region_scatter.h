/* SPDX-License-Identifier: MIT */
/* Scatters whose combiner is a region. */
#ifndef LIBACCEL_COMPILER_EXPAND_REGION_SCATTER_H
#define LIBACCEL_COMPILER_EXPAND_REGION_SCATTER_H

#include "compiler/expand/selection.h"

#define SCATTER_MAX_INPUTS 16

struct region_scatter {
    struct call *call;
    /* Takes an old element of each input, and then an update of each. */
    struct accel_region combiner;
    unsigned count;
    /* The inputs have one shape, and the updates have the selection's. */
    struct accel_value *const *inputs, *const *updates;
    bool unique, associative;
};

enum accel_status scatter_with_region(const struct region_scatter *scatter,
                                      const struct selection *selection,
                                      struct accel_value **results);

#endif

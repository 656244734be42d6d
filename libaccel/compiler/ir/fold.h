/* SPDX-License-Identifier: MIT */
/* The named ways in which reductions, scans and windows combine elements. */
#ifndef LIBACCEL_COMPILER_IR_FOLD_H
#define LIBACCEL_COMPILER_IR_FOLD_H

#include "compiler/ir/call.h"

/* The first four are those of enum accel_scan. */
enum fold {
    FOLD_SUM,
    FOLD_PRODUCT,
    FOLD_MIN,
    FOLD_MAX,
    FOLD_AND,
    FOLD_OR,
    FOLD_XOR,
    FOLD_MEAN,
    /* A combiner that is none of the above. */
    FOLD_OTHER,
};

/* Ends with NULL at FOLD_OTHER. */
extern const char *const fold_names[];

/* The elementwise op that combines two elements, up to FOLD_XOR. */
const char *fold_op_name(enum fold fold);
/* On bools, all but FOLD_XOR and FOLD_MEAN are a minimum or a maximum. */
enum fold fold_for_type(enum fold fold, enum accel_dtype dtype);
/* The element that changes nothing, as the bits of a TPC lane. */
uint64_t fold_identity_lane(enum fold fold, enum accel_dtype dtype, bool wide);
/* The same as a scalar. */
struct accel_value *fold_identity(struct accel_graph *graph, enum fold fold,
                                  enum accel_dtype dtype);

#endif

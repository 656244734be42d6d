/* SPDX-License-Identifier: MIT */
/* The switches of ACCEL_DEBUG. A zeroed struct has them all off. */
#ifndef LIBACCEL_COMPILER_DEBUG_H
#define LIBACCEL_COMPILER_DEBUG_H

#include "compiler/ir/ir.h"

struct debug {
    bool graphs, passes, validate;
    /* Distinguishes this compile's files from the process's other files. */
    unsigned number;
};

/* Reads the variable, then saves and validates the graph as it was built. */
enum accel_status debug_begin(struct debug *debug,
                              const struct accel_graph *graph);
/* A pass_observer, whose @opaque is the struct debug. */
enum accel_status debug_after_pass(const void *opaque,
                                   const struct accel_graph *graph,
                                   unsigned pass);

#endif

/* SPDX-License-Identifier: MIT */
/* Keeps intermediate values, for a launch to write to files. */
#ifndef LIBACCEL_COMPILER_PASSES_DUMP_H
#define LIBACCEL_COMPILER_PASSES_DUMP_H

#include "compiler/ir/ir.h"

/* Adds an output, flagged as dumped, for each value that a pattern matches. */
enum accel_status graph_add_dumps(struct accel_graph *graph,
                                  const char *patterns, size_t *count);

#endif

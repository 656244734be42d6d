/* SPDX-License-Identifier: MIT */
/* The passes, in their order. */
#ifndef LIBACCEL_COMPILER_PASSES_PIPELINE_H
#define LIBACCEL_COMPILER_PASSES_PIPELINE_H

#include "compiler/passes/pass.h"

enum accel_status pipeline_find(const char *name, size_t length,
                                unsigned *index);
/* Parses comma-separated pass names, or NULL, into a mask of passes. */
enum accel_status pipeline_parse(const char *names, uint64_t *passes);

/* Called after each pass. A failure stops the pipeline. */
typedef enum accel_status pass_observer(const void *opaque,
                                        const struct accel_graph *graph,
                                        unsigned pass);

enum accel_status pipeline_run(struct accel_graph *graph,
                               const struct target *target, uint64_t skipped,
                               pass_observer *after_pass, const void *opaque);

/* Whether the graph is past the stage at which @pass can run. */
bool pipeline_is_past(const struct accel_graph *graph, const struct pass *pass);
/* Recomputes the placements, which copying or printing a graph drops. */
enum accel_status pipeline_restore(struct accel_graph *graph);

#endif

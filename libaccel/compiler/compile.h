/* SPDX-License-Identifier: MIT */
/* Compiles a graph for a caller that inspects the lowered program. */
#ifndef LIBACCEL_COMPILER_COMPILE_H
#define LIBACCEL_COMPILER_COMPILE_H

#include "accel/target.h"

#include "compiler/backend/program.h"

/*
 * Bypasses the cache. The caller frees the program and its graph, even on
 * failure.
 */
enum accel_status compile_program(const struct accel_graph *graph,
                                  const struct accel_target *chip,
                                  const struct accel_compile_options *options,
                                  struct program *program);

#endif

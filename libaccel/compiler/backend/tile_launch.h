/* SPDX-License-Identifier: MIT */
/* Cuts the domain of a tile program into tiles, and launches it. */
#ifndef LIBACCEL_COMPILER_BACKEND_TILE_LAUNCH_H
#define LIBACCEL_COMPILER_BACKEND_TILE_LAUNCH_H

#include "compiler/backend/tile_program.h"

/*
 * Makes the program TILES_STREAMED along dimension @dim of its tensors, which
 * this reorders. Returns whether that takes a loop.
 */
bool tile_stream_along(struct tile_program *tiles, unsigned dim);

enum accel_status tile_launch(struct program *program,
                              const struct accel_value *node,
                              struct tile_program *tiles);

#endif

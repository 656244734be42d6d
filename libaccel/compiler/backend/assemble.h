/* SPDX-License-Identifier: MIT */
/* Machine code for a tile program. */
#ifndef LIBACCEL_COMPILER_BACKEND_ASSEMBLE_H
#define LIBACCEL_COMPILER_BACKEND_ASSEMBLE_H

#include "compiler/backend/tile_program.h"

/* An ARRAY() of instructions. */
struct tile_code {
    uint32_t *items;
    size_t count, capacity;
};

/* The most lanes in a tile if local memory must hold @tiles narrow tiles. */
int64_t tile_lanes_for(unsigned tiles);
/* The most lanes in a tile of this program, with one row or with several. */
int64_t tile_capacity(const struct tile_program *tiles, bool has_rows);

/* For tiles of up to @lanes. If it succeeds, the caller frees @code's items. */
enum accel_status tile_assemble(const struct tile_program *tiles, bool has_rows,
                                int64_t lanes, struct tile_code *code);

#endif

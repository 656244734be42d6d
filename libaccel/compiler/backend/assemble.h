/* SPDX-License-Identifier: MIT */
/* Machine code for a tile program. */
#ifndef LIBACCEL_COMPILER_BACKEND_ASSEMBLE_H
#define LIBACCEL_COMPILER_BACKEND_ASSEMBLE_H

#include "compiler/backend/tile_program.h"

/* The kernel's one argument. */
enum {
    TILE_ARG_ROW_LENGTH
};

struct tile_code {
    /* The caller frees them. */
    ARRAY(uint32_t) words;
    /* Lanes per instance. Instance i0 starts at lane i0 * @lanes of its row. */
    int64_t lanes;
};

/* The maximum lanes per tile if local memory must hold @tiles tiles. */
int64_t tile_lanes_for(unsigned tiles);

enum accel_status tile_assemble(const struct tile_program *tiles,
                                int64_t longest_row, struct tile_code *code);

#endif

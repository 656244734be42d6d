/* SPDX-License-Identifier: MIT */
/* Assigns local memory to the steps of a tile program. */
#ifndef LIBACCEL_COMPILER_BACKEND_TILE_PLACES_H
#define LIBACCEL_COMPILER_BACKEND_TILE_PLACES_H

#include "compiler/backend/tile_program.h"

/*
 * The dimensions of a tile along which a step's value varies. It has lanes only
 * for those. A uniform step takes one lane, and is passed in a register.
 */
enum extent {
    EXTENT_UNIFORM = 0,
    EXTENT_LENGTH = 1,
    EXTENT_ROWS = 2,
    EXTENT_BOTH = 3,
};

struct place {
    enum extent extent;
    /* The result depends on it. */
    bool live;
    /* The step whose lanes hold it: itself, unless it is a copy. */
    unsigned holder;
    unsigned last_use;
    /* Its tile; or its cell, of one wide lane, if it is uniform. */
    unsigned slot;
};

struct places {
    /* That of a whole tile, and of one that has been reduced. */
    enum extent whole, reduced;
    unsigned cell_count, tile_count;
    /* The first of the tiles into which operands are spread. */
    unsigned spare_tile;
    size_t lane_size;
    struct place steps[TILE_PROGRAM_MAX_STEPS];
};

void tile_place_steps(const struct tile_program *tiles, bool has_rows,
                      struct places *places);

/* The extent over which a step's instruction runs. */
static inline enum extent working_extent(const struct tile_program *tiles,
                                         const struct places *places,
                                         unsigned step)
{
    return tiles->steps[step].kind == STEP_REDUCE ? places->whole
                                                  : places->steps[step].extent;
}

#endif

/* SPDX-License-Identifier: MIT */
/* Assigns local memory to the steps of a tile program. */
#include "compiler/backend/tile_places.h"

#include <string.h>

static bool is_copy(const struct tile_step *step)
{
    return step->kind == STEP_UNARY && step->code == QNPU_UNARY_COPY;
}

static enum extent extent_of(const struct tile_program *tiles,
                             const struct places *places,
                             const struct tile_step *step)
{
    unsigned extent = 0;

    if (step->kind == STEP_REDUCE || step->kind == STEP_CARRIED) {
        return places->reduced;
    }
    if (step->kind == STEP_LOAD || step->kind == STEP_INDEX) {
        const accel_dim *stride = tiles->tensors[step->code].stride;

        extent = (stride[0] != 0) | (stride[1] != 0) << 1;
    }
    for (unsigned i = 0; i < step->operand_count; i++) {
        extent |= places->steps[step->operands[i]].extent;
    }
    return extent & places->whole;
}

static void use(struct places *places, unsigned step, unsigned user)
{
    struct place *place = &places->steps[places->steps[step].holder];

    place->live = true;
    place->last_use = user > place->last_use ? user : place->last_use;
}

static void find_uses(const struct tile_program *tiles, struct places *places)
{
    use(places, tiles->result, tiles->step_count);
    for (unsigned s = 0; s < tiles->loop_end; s++) {
        if (tiles->steps[s].kind == STEP_CARRIED) {
            use(places, s, tiles->step_count);
            use(places, tiles->steps[s].operands[0], tiles->step_count);
        }
    }
    for (unsigned s = tiles->step_count; s-- > 0;) {
        const struct tile_step *step = &tiles->steps[s];

        for (unsigned i = 0; places->steps[s].live && i < step->operand_count;
             i++) {
            use(places, step->operands[i], s);
        }
    }
}

static unsigned take_tile(struct places *places, bool *taken)
{
    unsigned tile = 0;

    while (tile < places->tile_count && taken[tile]) {
        tile++;
    }
    taken[tile] = true;
    places->tile_count += tile == places->tile_count;
    return tile;
}

static void free_operands(const struct tile_step *step, unsigned number,
                          const struct places *places, bool *taken)
{
    for (unsigned i = 0; i < step->operand_count; i++) {
        const struct place *operand =
            &places->steps[places->steps[step->operands[i]].holder];

        if (operand->extent && operand->last_use == number) {
            taken[operand->slot] = false;
        }
    }
}

/* How many of its operands must be spread over its tile. */
static unsigned spreads(const struct tile_program *tiles,
                        const struct places *places, unsigned number)
{
    const struct tile_step *step = &tiles->steps[number];
    unsigned count = 0;

    for (unsigned i = 0; i < step->operand_count; i++) {
        enum extent extent = places->steps[step->operands[i]].extent;

        count += extent != working_extent(tiles, places, number) &&
                 (extent || step->operand_count == 1);
    }
    return count;
}

static bool works_in_place(const struct tile_program *tiles,
                           const struct tile_step *step)
{
    return step->kind != STEP_REDUCE &&
           dtype_is_wide(step->lane) ==
               dtype_is_wide(tile_lane(tiles, step->operands[0]));
}

static void assign_slots(const struct tile_program *tiles,
                         struct places *places)
{
    bool taken[TILE_PROGRAM_MAX_STEPS];
    unsigned spares =
        places->steps[tiles->result].extent !=
        (tiles->result_is_reduced ? places->reduced : places->whole);

    /* These hold their lanes from before the loop. */
    for (unsigned s = 0; s < tiles->loop_end; s++) {
        if (tiles->steps[s].kind == STEP_CARRIED && places->reduced) {
            places->steps[s].slot = take_tile(places, taken);
        }
    }
    for (unsigned s = 0; s < tiles->step_count; s++) {
        const struct tile_step *step = &tiles->steps[s];
        struct place *place = &places->steps[s];

        if (!place->live) {
            continue;
        }

        bool in_place = works_in_place(tiles, step);
        unsigned count = spreads(tiles, places, s);

        if (in_place) {
            free_operands(step, s, places, taken);
        }
        if (!place->extent) {
            place->slot = places->cell_count;
            places->cell_count += step->kind != STEP_IMMEDIATE;
        } else if (step->kind != STEP_CARRIED) {
            place->slot = take_tile(places, taken);
        }
        if (!in_place) {
            free_operands(step, s, places, taken);
        }
        if (place->extent && dtype_is_wide(step->lane)) {
            places->lane_size = sizeof(uint64_t);
        }
        if (count && dtype_is_wide(tile_lane(tiles, step->operands[0]))) {
            places->lane_size = sizeof(uint64_t);
        }
        spares = count > spares ? count : spares;
    }
    if (dtype_is_wide(tile_lane(tiles, tiles->result))) {
        places->lane_size = sizeof(uint64_t);
    }
    places->spare_tile = places->tile_count;
    places->tile_count += spares;
}

void tile_place_steps(const struct tile_program *tiles, bool has_rows,
                      struct places *places)
{
    memset(places, 0, offsetof(struct places, steps));
    places->whole = has_rows ? EXTENT_BOTH : EXTENT_LENGTH;
    places->reduced = places->whole & ~(1U << tiles->reduced);
    places->lane_size = sizeof(uint32_t);
    for (unsigned s = 0; s < tiles->step_count; s++) {
        const struct tile_step *step = &tiles->steps[s];

        places->steps[s] = (struct place){
            .extent = extent_of(tiles, places, step),
            .holder =
                is_copy(step) ? places->steps[step->operands[0]].holder : s,
        };
    }
    find_uses(tiles, places);
    assign_slots(tiles, places);
}

/* SPDX-License-Identifier: MIT */
/*
 * Puts temporaries whose lifetimes do not overlap in the same slot. A slot's
 * size is symbolic, and each launch decides which slots fit in SRAM.
 */
#include "compiler/backend/program.h"

#include <stdlib.h>
#include <string.h>

/* How many of the latest free slots are tried, which keeps the pass linear. */
#define CANDIDATES 16

struct slot {
    accel_dim bytes;
    size_t accesses;
    /* Its index before the slots are sorted. */
    size_t number;
};

struct life {
    const struct task *last;
    bool placed;
};

struct planner {
    struct program *program;
    struct dim_table *dims;
    /* Indexed by node. */
    struct life *lives;
    ARRAY(struct slot) slots;
    ARRAY(size_t) free_slots;
};

static bool is_temporary(const struct fixup *fixup)
{
    return fixup->storage && fixup->storage->kind == STORAGE_TEMPORARY;
}

static size_t node_of(const struct planner *planner, const struct fixup *fixup)
{
    return fixup->storage - planner->program->storages;
}

/* The ratio of the larger size to the smaller, at their maxima; 0 if equal. */
static double misfit(const struct planner *planner, accel_dim a, accel_dim b)
{
    double x = (double)dim_range(planner->dims, a).max + RECIPE_ALIGNMENT;
    double y = (double)dim_range(planner->dims, b).max + RECIPE_ALIGNMENT;

    if (a == b) {
        return 0;
    }
    return x > y ? x / y : y / x;
}

/* A small value in a large slot would be evicted from SRAM with that slot. */
#define WORST_MISFIT 4

static enum accel_status take_slot(struct planner *planner, accel_dim bytes,
                                   size_t *index)
{
    size_t *free_slots = planner->free_slots.items;
    size_t count = planner->free_slots.count, best = count;
    double best_misfit = WORST_MISFIT;

    /* Latest first: that one is the most likely to be in the host's cache. */
    for (size_t i = count; i > 0 && count - i < CANDIDATES; i--) {
        double m = misfit(planner, bytes,
                          planner->slots.items[free_slots[i - 1]].bytes);

        if (m < best_misfit) {
            best_misfit = m;
            best = i - 1;
        }
    }
    if (best == count) {
        struct slot slot = { .bytes = bytes, .number = planner->slots.count };

        *index = slot.number;
        return array_push(&planner->slots, &slot);
    }
    *index = free_slots[best];
    memmove(&free_slots[best], &free_slots[best + 1],
            (--planner->free_slots.count - best) * sizeof(*free_slots));

    struct slot *slot = &planner->slots.items[*index];

    slot->bytes = dim_max(planner->dims, slot->bytes, bytes);
    return slot->bytes == ACCEL_DIM_INVALID ? ACCEL_ERROR_UNSUPPORTED
                                            : ACCEL_OK;
}

/* A size in the first iteration of its loop, where a tile is largest. */
static accel_dim in_first_round(struct dim_table *dims, accel_dim dim)
{
    if (!dim_is_per_round(dims, dim)) {
        return dim;
    }

    struct expr expr = *dim_expr(dims, dim);
    accel_dim a = in_first_round(dims, expr.a);
    accel_dim b = in_first_round(dims, expr.b);

    switch (expr.kind) {
    case EXPR_SUM:
        return dim_add(dims, dim_mul(dims, a, expr.factor), b);
    case EXPR_PRODUCT:
        return dim_mul(dims, a, b);
    case EXPR_DIV:
        return dim_div(dims, a, b);
    case EXPR_MIN:
        return dim_min(dims, a, b);
    case EXPR_MAX:
        return dim_max(dims, a, b);
    default:
        return 0;
    }
}

static enum accel_status place(struct planner *planner, size_t id)
{
    struct storage *storage = &planner->program->storages[id];
    struct dim_table *dims = planner->dims;
    accel_dim bytes = node_bytes(planner->program->graph->nodes.items[id]);

    if (dim_is_by_data(dims, bytes)) {
        bytes = dim_max(dims, dim_upper_bound(dims, bytes), 0);
    }
    if (dim_is_per_round(dims, bytes)) {
        accel_dim units =
            dim_div_up(dims, in_first_round(dims, bytes), RECIPE_ALIGNMENT);

        storage->half = dim_mul(dims, units, RECIPE_ALIGNMENT);
        bytes = dim_mul(dims, storage->half, 2);
    }
    if (bytes == ACCEL_DIM_INVALID) {
        return ACCEL_ERROR_UNSUPPORTED;
    }
    planner->lives[id].placed = true;
    return take_slot(planner, bytes, &storage->index);
}

/* Tiles get SRAM before anything else, since that is the point of tiling. */
#define SLICE_WEIGHT 1000000

static enum accel_status begin_lives(struct planner *planner,
                                     const struct task *task)
{
    for (unsigned i = 0; i < task->fixup_count; i++) {
        const struct fixup *fixup = &task->fixups[i];

        if (!is_temporary(fixup)) {
            continue;
        }
        if (!planner->lives[node_of(planner, fixup)].placed) {
            TRY(place(planner, node_of(planner, fixup)));
        }
        planner->slots.items[fixup->storage->index].accesses +=
            fixup->storage->half ? SLICE_WEIGHT : 1;
    }
    return ACCEL_OK;
}

static enum accel_status end_lives(struct planner *planner,
                                   const struct task *task)
{
    for (unsigned i = 0; i < task->fixup_count; i++) {
        const struct fixup *fixup = &task->fixups[i];

        if (!is_temporary(fixup)) {
            continue;
        }

        struct life *life = &planner->lives[node_of(planner, fixup)];

        if (life->last == task) {
            life->last = NULL;
            TRY(array_push(&planner->free_slots, &fixup->storage->index));
        }
    }
    return ACCEL_OK;
}

static int busiest_first(const void *left, const void *right)
{
    const struct slot *a = left, *b = right;

    if (a->accesses != b->accesses) {
        return a->accesses > b->accesses ? -1 : 1;
    }
    return a->number < b->number ? -1 : 1;
}

/* Slots get SRAM in order, so sort the most accessed ones first. */
static enum accel_status publish_slots(struct planner *planner)
{
    struct program *program = planner->program;
    size_t count = planner->slots.count;
    size_t *renumber = arena_zeroed(&program->arena, count, sizeof(*renumber));

    if (!renumber) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    if (count > 0) {
        qsort(planner->slots.items, count, sizeof(struct slot), busiest_first);
    }
    for (size_t i = 0; i < count; i++) {
        renumber[planner->slots.items[i].number] = i;
        TRY(array_push(&program->image.slots, &planner->slots.items[i].bytes));
    }
    for (size_t id = 0; id < program->graph->nodes.count; id++) {
        if (planner->lives[id].placed) {
            program->storages[id].index = renumber[program->storages[id].index];
        }
    }
    return ACCEL_OK;
}

static enum accel_status plan(struct planner *planner)
{
    struct task *tasks = planner->program->tasks.items;
    size_t count = planner->program->tasks.count;

    for (size_t t = 0; t < count; t++) {
        for (unsigned i = 0; i < tasks[t].fixup_count; i++) {
            if (is_temporary(&tasks[t].fixups[i])) {
                planner->lives[node_of(planner, &tasks[t].fixups[i])].last =
                    &tasks[t];
            }
        }
    }
    /* Every value that a loop touches is live for the whole loop. */
    for (size_t first = 0, end; first < count; first = end) {
        end = program_block_end(planner->program, &tasks[first]) - tasks;
        for (size_t t = first; t < end; t++) {
            TRY(begin_lives(planner, &tasks[t]));
        }
        for (size_t t = first; t < end; t++) {
            TRY(end_lives(planner, &tasks[t]));
        }
    }
    return publish_slots(planner);
}

enum accel_status plan_memory(struct program *program)
{
    struct planner planner = {
        .program = program,
        .dims = &program->graph->dims,
        .lives = arena_zeroed(&program->arena, program->graph->nodes.count,
                              sizeof(struct life)),
    };
    enum accel_status status =
        planner.lives ? plan(&planner) : ACCEL_ERROR_NO_MEMORY;

    free(planner.slots.items);
    free(planner.free_slots.items);
    return status;
}

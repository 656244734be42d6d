/* SPDX-License-Identifier: MIT */
/*
 * Adds the packets that order the engine queues: WAIT, SIGNAL, LOOP and
 * END_LOOP.
 *
 * Semaphores come in banks, with one for each engine, in which that engine
 * counts its signals. Bank 0 is used outside loops. Loops use the other banks
 * in rotation, so that the value to wait for stays a short polynomial however
 * many loops came before.
 *
 * Regions use the last bank. How often they run is not known, so their counts
 * are relative to a register. A barrier raises every engine's semaphore and
 * that register to the same value, from which the counts start again.
 */
#include "compiler/backend/program.h"

#include "compiler/ir/op.h"

#define BANKS (QNPU_SYNC_OBJECTS / QNPU_ENGINE_COUNT)
#define REGION_BANK (BANKS - 1)
#define FIRST_REGION_OBJECT (REGION_BANK * QNPU_ENGINE_COUNT)

struct sequencer {
    struct program *program;
    struct dim_table *dims;
    task_list tasks;
    accel_dim counts[QNPU_SYNC_OBJECTS];
    size_t loops;
};

/* Adds a packet to the engine queue of @by, with one word that may vary. */
static enum accel_status add(struct sequencer *sequencer, const struct task *by,
                             enum qnpu_opcode opcode, const void *body,
                             size_t size, struct fixup fixup)
{
    struct arena *arena = &sequencer->program->arena;
    struct task task = {
        .node = by->node,
        .loop = opcode == QNPU_OP_LOOP ? NULL : by->loop,
        .engine = by->engine,
        .opcode = opcode,
        .body = arena_copy(arena, body, size),
        .body_words = size / sizeof(uint64_t),
        .fixups = arena_copy(arena, &fixup, sizeof(fixup)),
        .fixup_count = size > 0,
    };

    if (fixup.dim == ACCEL_DIM_INVALID) {
        return ACCEL_ERROR_UNSUPPORTED;
    }
    if (!task.body || !task.fixups) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    return array_push(&sequencer->tasks, &task);
}

static enum accel_status add_sync(struct sequencer *sequencer,
                                  const struct task *by,
                                  enum qnpu_opcode opcode, unsigned object,
                                  accel_dim value)
{
    const struct qnpu_sync sync = { .object = object };
    const struct fixup fixup = {
        WORD_OF(struct qnpu_sync, value),
        .dim = value,
        .reg = BARRIER_REGISTER,
        .scale = opcode == QNPU_OP_WAIT && object >= FIRST_REGION_OBJECT,
    };

    return add(sequencer, by, opcode, &sync, sizeof(sync), fixup);
}

/* The value of @task's semaphore once it has signalled in a given iteration. */
static accel_dim signal_value(struct sequencer *sequencer,
                              const struct task *task, accel_dim round)
{
    return dim_add(sequencer->dims, task->signal.first,
                   dim_mul(sequencer->dims, round, task->signal.per_round));
}

static accel_dim rounds_of(const struct task *task)
{
    return task->loop ? task->loop->attr[LOOP_ROUNDS] : 1;
}

static enum accel_status add_waits(struct sequencer *sequencer,
                                   const struct task *task, unsigned engine)
{
    struct dim_table *dims = sequencer->dims;
    const struct task *other = task->waits_for[engine];
    const struct task *old = task->waits_for_old[engine];

    if (other) {
        bool together = other->loop && other->loop == task->loop;
        accel_dim round =
            together ? dim_round(dims) : dim_sub(dims, rounds_of(other), 1);

        TRY(add_sync(sequencer, task, QNPU_OP_WAIT, other->signal.object,
                     signal_value(sequencer, other, round)));
        /* A wait within this iteration implies the wait for an earlier one. */
        old = together ? NULL : old;
    }
    if (!old) {
        return ACCEL_OK;
    }

    accel_dim value =
        signal_value(sequencer, old, dim_sub(dims, dim_round(dims), 2));

    return add_sync(sequencer, task, QNPU_OP_WAIT, old->signal.object,
                    dim_max(dims, value, 0));
}

static enum accel_status add_task(struct sequencer *sequencer,
                                  const struct task *task)
{
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        TRY(add_waits(sequencer, task, engine));
    }
    TRY(array_push(&sequencer->tasks, task));
    if (!task->signals) {
        return ACCEL_OK;
    }
    return add_sync(sequencer, task, QNPU_OP_SIGNAL, task->signal.object, 1);
}

static unsigned choose_bank(struct sequencer *sequencer,
                            const struct task *first)
{
    if (first->in_region) {
        return REGION_BANK;
    }
    return first->loop ? 1 + sequencer->loops++ % (REGION_BANK - 1) : 0;
}

static void number_signals(struct sequencer *sequencer, struct task *first,
                           const struct task *end)
{
    unsigned bank = choose_bank(sequencer, first);
    accel_dim *counts = &sequencer->counts[bank * QNPU_ENGINE_COUNT];
    int64_t signals[QNPU_ENGINE_COUNT] = { 0 };

    for (struct task *task = first; task < end; task++) {
        signals[task->engine] += task->signals;
        task->signal.object = bank * QNPU_ENGINE_COUNT + task->engine;
        task->signal.first = dim_add(sequencer->dims, counts[task->engine],
                                     signals[task->engine]);
    }
    for (struct task *task = first; task < end; task++) {
        task->signal.per_round = signals[task->engine];
    }
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        counts[engine] = dim_add(
            sequencer->dims, counts[engine],
            dim_mul(sequencer->dims, rounds_of(first), signals[engine]));
    }
}

static enum accel_status add_block(struct sequencer *sequencer,
                                   struct task *first, const struct task *end)
{
    const struct qnpu_loop loop = { .reg = ROUND_REGISTER };
    const struct fixup count = { WORD_OF(struct qnpu_loop, count),
                                 .dim = rounds_of(first) };
    const struct task *looping[QNPU_ENGINE_COUNT] = { NULL };

    number_signals(sequencer, first, end);
    for (const struct task *task = first; task < end; task++) {
        if (task->loop && !looping[task->engine]) {
            looping[task->engine] = task;
            TRY(add(sequencer, task, QNPU_OP_LOOP, &loop, sizeof(loop), count));
        }
        TRY(add_task(sequencer, task));
    }
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        if (looping[engine]) {
            TRY(add(sequencer, looping[engine], QNPU_OP_END_LOOP, NULL, 0,
                    (struct fixup){ 0 }));
        }
    }
    return ACCEL_OK;
}

/* One engine's part of a barrier, which raises the semaphores by @step. */
static enum accel_status join_barrier(struct sequencer *sequencer,
                                      const struct task *by, accel_dim step)
{
    const struct qnpu_alu alu = { QNPU_ALU_ADD, BARRIER_REGISTER };
    const struct fixup sum = { WORD_OF(struct qnpu_alu, a), .dim = step,
                               .reg = BARRIER_REGISTER, .scale = 1 };
    unsigned own = FIRST_REGION_OBJECT + by->engine;

    TRY(add_sync(sequencer, by, QNPU_OP_SIGNAL, own,
                 dim_sub(sequencer->dims, step, sequencer->counts[own])));
    sequencer->counts[own] = 0;
    TRY(add(sequencer, by, QNPU_OP_ALU, &alu, sizeof(alu), sum));
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        if (engine != by->engine && sequencer->program->engines >> engine & 1) {
            TRY(add_sync(sequencer, by, QNPU_OP_WAIT,
                         FIRST_REGION_OBJECT + engine, 0));
        }
    }
    return ACCEL_OK;
}

static enum accel_status add_barrier(struct sequencer *sequencer,
                                     const struct task *barrier)
{
    unsigned engines = sequencer->program->engines;
    accel_dim step = 1;

    /* One queue runs in order anyway. */
    if (__builtin_popcount(engines) == 1) {
        return ACCEL_OK;
    }
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        step = dim_add(sequencer->dims, step,
                       sequencer->counts[FIRST_REGION_OBJECT + engine]);
    }
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        const struct task by = { .node = barrier->node, .engine = engine };

        if (engines >> engine & 1) {
            TRY(join_barrier(sequencer, &by, step));
        }
    }
    return ACCEL_OK;
}

enum accel_status sequence(struct program *program)
{
    struct sequencer sequencer = {
        program, &program->graph->dims, { 0 }, { 0 }, 0
    };
    enum accel_status status = ACCEL_OK;

    for (size_t i = 0; i < program->tasks.count && status == ACCEL_OK;) {
        struct task *first = &program->tasks.items[i];
        struct task *end = program_block_end(program, first);

        status = first->role == TASK_BARRIER
                     ? add_barrier(&sequencer, first)
                     : add_block(&sequencer, first, end);
        i += end - first;
    }
    program->packets = sequencer.tasks;
    return status;
}

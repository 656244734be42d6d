/* SPDX-License-Identifier: MIT */
/*
 * Finds the waits between engines. A task waits for the last write to what it
 * reads, and for the reads too if it writes. Since an engine queue runs in
 * order, a wait is left out when earlier ones imply it; vector clocks tell
 * when.
 */
#include "compiler/backend/program.h"

/* A vector clock: each engine's latest task, or NULL for before the first. */
struct clock {
    struct task *latest[QNPU_ENGINE_COUNT];
};

/* A tensor or a slot. */
struct resource {
    struct task *writer;
    struct clock readers;
    /* The loop for which order_rounds() has already handled it. */
    const struct accel_value *recycled_in;
};

struct tracker {
    struct program *program;
    struct resource *resources;
    /* For each task: the tasks that are known to have ended when it has. */
    struct clock *ended;
    struct clock engines[QNPU_ENGINE_COUNT];
};

static bool clock_covers(const struct clock *clock, const struct task *task)
{
    const struct task *latest = clock->latest[task->engine];

    return latest && latest >= task;
}

static void clock_add(struct clock *clock, struct task *task)
{
    if (task && !clock_covers(clock, task)) {
        clock->latest[task->engine] = task;
    }
}

static void clock_merge(struct clock *clock, const struct clock *other)
{
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        clock_add(clock, other->latest[engine]);
    }
}

static struct resource *resource_of(const struct tracker *tracker,
                                    const struct fixup *fixup)
{
    const struct storage *storage = fixup->storage;

    if (!storage || storage->kind == STORAGE_CONSTANT ||
        storage->kind == STORAGE_LOG) {
        return NULL;
    }
    if (storage->kind == STORAGE_TENSOR) {
        return &tracker->resources[storage->index];
    }
    return &tracker->resources[tracker->program->graph->tensors.count +
                               storage->index];
}

/* Returns the tasks that @task must follow, and records its accesses. */
static struct clock dependencies(struct tracker *tracker, struct task *task)
{
    struct clock needs = { 0 };

    for (unsigned i = 0; i < task->fixup_count; i++) {
        struct resource *resource = resource_of(tracker, &task->fixups[i]);

        if (!resource) {
            continue;
        }
        clock_add(&needs, resource->writer);
        if (task->fixups[i].access == ACCESS_WRITE) {
            clock_merge(&needs, &resource->readers);
            *resource = (struct resource){ .writer = task };
        } else {
            clock_add(&resource->readers, task);
        }
    }
    needs.latest[task->engine] = NULL;
    return needs;
}

/* Removes and returns the latest task of @clock, which may imply the others. */
static struct task *take_latest(struct clock *clock)
{
    struct task *latest = NULL;

    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        struct task *task = clock->latest[engine];

        if (task && (!latest || task > latest)) {
            latest = task;
        }
    }
    if (latest) {
        clock->latest[latest->engine] = NULL;
    }
    return latest;
}

static void order_task(struct tracker *tracker, struct task *task)
{
    const struct task *first = tracker->program->tasks.items;
    struct clock *known = &tracker->engines[task->engine];
    struct clock needs = dependencies(tracker, task);

    for (struct task *other; (other = take_latest(&needs));) {
        if (!clock_covers(known, other)) {
            task->waits_for[other->engine] = other;
            other->signals = true;
            clock_merge(known, &tracker->ended[other - first]);
        }
    }
    clock_add(known, task);
    tracker->ended[task - first] = *known;
}

static void pass_barrier(struct tracker *tracker)
{
    for (unsigned engine = 1; engine < QNPU_ENGINE_COUNT; engine++) {
        clock_merge(&tracker->engines[0], &tracker->engines[engine]);
    }
    for (unsigned engine = 1; engine < QNPU_ENGINE_COUNT; engine++) {
        tracker->engines[engine] = tracker->engines[0];
    }
}

/* What is known of the previous iteration, given what is known of this one. */
static struct clock round_before(const struct tracker *tracker,
                                 struct clock round,
                                 const struct accel_value *loop)
{
    struct clock before = { 0 };

    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        if (round.latest[engine] && round.latest[engine]->loop == loop) {
            clock_merge(&before, &tracker->engines[engine]);
        }
    }
    return before;
}

/*
 * The first task to write one half of a double buffer waits for all tasks that
 * used that half two iterations ago. The resource lists those tasks, because
 * one whole iteration has been processed by now.
 */
static void order_rounds(struct tracker *tracker, struct task *task)
{
    for (unsigned i = 0; i < task->fixup_count; i++) {
        const struct fixup *fixup = &task->fixups[i];
        struct resource *resource = resource_of(tracker, fixup);

        if (fixup->access != ACCESS_WRITE || !fixup->storage->half ||
            resource->recycled_in == task->loop) {
            continue;
        }

        struct clock users = resource->readers;
        struct clock known =
            tracker->ended[task - tracker->program->tasks.items];

        known = round_before(tracker, round_before(tracker, known, task->loop),
                             task->loop);
        resource->recycled_in = task->loop;
        clock_add(&users, resource->writer);
        for (struct task *user; (user = take_latest(&users));) {
            if (!clock_covers(&known, user)) {
                task->waits_for_old[user->engine] = user;
                user->signals = true;
            }
            clock_merge(&known,
                        &tracker->ended[user - tracker->program->tasks.items]);
        }
    }
}

enum accel_status synchronise(struct program *program)
{
    struct tracker tracker = {
        .program = program,
        .resources = arena_zeroed(&program->arena,
                                  program->graph->tensors.count +
                                      program->image.slots.count,
                                  sizeof(struct resource)),
        .ended = arena_zeroed(&program->arena, program->tasks.count,
                              sizeof(struct clock)),
    };

    if (!tracker.resources || !tracker.ended) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    for (size_t i = 0; i < program->tasks.count;) {
        struct task *first = &program->tasks.items[i];
        struct task *end = program_block_end(program, first);

        for (struct task *task = first; task < end; task++, i++) {
            if (task->role == TASK_BARRIER) {
                pass_barrier(&tracker);
            } else {
                order_task(&tracker, task);
            }
        }
        for (struct task *task = first; task < end && task->loop; task++) {
            order_rounds(&tracker, task);
        }
    }
    return ACCEL_OK;
}

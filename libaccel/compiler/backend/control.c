/* SPDX-License-Identifier: MIT */
/* Adds the tasks that steer the engine queues. */
#include "compiler/backend/control.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/backend/packet.h"

/* Ends a packet that was begun for one engine or for EVERY_ENGINE. */
static enum accel_status finish(struct packet *packet)
{
    task_list *tasks = &packet->program->tasks;

    if (packet->task.engine != EVERY_ENGINE) {
        return packet_end(packet);
    }
    packet->task.engine = 0;
    packet->task.shared = true;
    TRY(packet_end(packet));
    while (++packet->task.engine < QNPU_ENGINE_COUNT) {
        TRY(array_push(tasks, &packet->task));
    }
    return ACCEL_OK;
}

enum accel_status control_load(struct program *program,
                               const struct accel_value *node,
                               enum qnpu_engine engine,
                               const struct accel_value *scalar)
{
    struct layout layout = layout_of(scalar);
    struct packet packet;
    struct qnpu_load *load = packet_begin(&packet, program, node, engine,
                                          QNPU_OP_LOAD, sizeof(*load));

    load->dtype = scalar->dtype;
    load->reg = CONDITION_REGISTER;
    packet_set_address(&packet, &load->addr, &layout, ACCESS_READ);
    return finish(&packet);
}

enum accel_status control_check(struct program *program,
                                const struct accel_value *node,
                                enum qnpu_engine engine,
                                struct control_check check)
{
    char *message = arena_zeroed(&program->arena, check.message_size + 1, 1);
    struct packet packet;
    struct qnpu_check *body = packet_begin(&packet, program, node, engine,
                                           QNPU_OP_CHECK, sizeof(*body));

    if (!message) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    if (check.message_size > 0) {
        packet.task.message =
            memcpy(message, check.message, check.message_size);
    }
    if (check.loaded) {
        packet_set_register(&packet, &body->value, CONDITION_REGISTER);
    } else {
        packet_set(&packet, &body->value, check.value);
    }
    body->low = check.low;
    packet_set(&packet, &body->high, check.high);
    body->reg = CONDITION_REGISTER;
    return finish(&packet);
}

static enum accel_status add_barrier(struct program *program,
                                     const struct accel_value *node,
                                     const fixup_list *kept)
{
    const struct task barrier = {
        .node = node,
        .role = TASK_BARRIER,
        .fixups = arena_copy(&program->arena, kept->items,
                             kept->count * sizeof(*kept->items)),
        .fixup_count = kept->count,
    };

    if (program->loop) {
        return node_invalid(node, "it is inside a loop over tiles");
    }
    return barrier.fixups ? array_push(&program->tasks, &barrier)
                          : ACCEL_ERROR_NO_MEMORY;
}

enum accel_status control_barrier(struct program *program,
                                  const struct accel_value *node)
{
    return add_barrier(program, node, &(fixup_list){ 0 });
}

static enum accel_status find_older_values(const struct program *program,
                                           const struct accel_value *marker,
                                           size_t first, fixup_list *kept)
{
    for (size_t t = first; t < program->tasks.count; t++) {
        const struct task *task = &program->tasks.items[t];

        /* The barrier of an inner loop only repeats the tasks before it. */
        for (unsigned i = 0; task->role == TASK_PACKET && i < task->fixup_count;
             i++) {
            const struct fixup use = { .storage = task->fixups[i].storage,
                                       .only_access = true };

            if (use.storage && use.storage->kind == STORAGE_TEMPORARY &&
                use.storage < program_storage(program, marker)) {
                TRY(array_push(kept, &use));
            }
        }
    }
    return ACCEL_OK;
}

enum accel_status control_end_iteration(struct program *program,
                                        const struct accel_value *node,
                                        const struct accel_value *marker,
                                        size_t first)
{
    fixup_list kept = { 0 };
    enum accel_status status = find_older_values(program, marker, first, &kept);

    if (status == ACCEL_OK) {
        status = add_barrier(program, node, &kept);
    }
    free(kept.items);
    return status;
}

enum accel_status control_label(struct program *program,
                                const struct accel_value *node, size_t label)
{
    struct packet packet;

    packet_begin(&packet, program, node, EVERY_ENGINE, QNPU_OP_NOP, 0);
    packet.task.role = TASK_LABEL;
    packet.task.label = label;
    return finish(&packet);
}

static struct qnpu_jump *begin_jump(struct packet *packet,
                                    struct program *program,
                                    const struct accel_value *node,
                                    size_t label)
{
    struct qnpu_jump *jump = packet_begin(packet, program, node, EVERY_ENGINE,
                                          QNPU_OP_JUMP, sizeof(*jump));

    packet->task.label = label;
    return jump;
}

enum accel_status control_jump(struct program *program,
                               const struct accel_value *node, size_t label)
{
    struct packet packet;

    begin_jump(&packet, program, node, label);
    return finish(&packet);
}

enum accel_status control_jump_unless(struct program *program,
                                      const struct accel_value *node,
                                      int64_t value, size_t label)
{
    struct packet packet;
    struct qnpu_jump *jump = begin_jump(&packet, program, node, label);

    jump->conditional = 1;
    packet_set_register(&packet, &jump->value, CONDITION_REGISTER);
    jump->value = -(uint64_t)value;
    return finish(&packet);
}

void control_drop_idle_engines(struct program *program)
{
    task_list *tasks = &program->tasks;
    size_t kept = 0;

    for (size_t t = 0; t < tasks->count; t++) {
        if (tasks->items[t].role == TASK_PACKET && !tasks->items[t].shared) {
            program->engines |= 1U << tasks->items[t].engine;
        }
    }
    /* Even a graph that computes nothing must check its assertions. */
    if (!program->engines) {
        program->engines = 1U << QNPU_ENGINE_DMA0;
    }
    for (size_t t = 0; t < tasks->count; t++) {
        if (!tasks->items[t].shared ||
            program->engines >> tasks->items[t].engine & 1) {
            tasks->items[kept++] = tasks->items[t];
        }
    }
    tasks->count = kept;
}

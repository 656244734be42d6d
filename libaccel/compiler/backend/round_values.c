/* SPDX-License-Identifier: MIT */
/*
 * A value that changes while a job runs cannot be a job parameter, so this
 * inserts the packets that compute it before the packet that needs it. The
 * value's terms are grouped by their varying factor, each group is computed
 * into a register, and patches add the groups up. So an address needs one
 * register, whatever its shape.
 */
#include "compiler/backend/program.h"

#include <stdlib.h>
#include <string.h>

struct computer {
    struct program *program;
    struct dim_table *dims;
    task_list packets;
    /* The current packet, and the values that registers hold for it. */
    const struct task *task;
    struct expr registers[FIRST_RESERVED_REGISTER];
    unsigned register_count;
    /* How many LOOP packets repeat the current packet. */
    unsigned repeats;
};

static enum accel_status add_packet(struct computer *computer, struct task task,
                                    const struct fixup *fixups, size_t count);

static enum qnpu_alu_op alu_op(int64_t kind)
{
    switch (kind) {
    case EXPR_PRODUCT:
        return QNPU_ALU_MUL;
    case EXPR_DIV:
        return QNPU_ALU_FLOOR_DIV;
    case EXPR_MIN:
        return QNPU_ALU_MIN;
    default:
        return QNPU_ALU_MAX;
    }
}

/* Adds a control packet to the queue of the current packet. */
static enum accel_status add_control(struct computer *computer,
                                     enum qnpu_opcode opcode, const void *body,
                                     size_t size, const struct fixup *fixups,
                                     size_t count)
{
    const struct task packet = {
        .node = computer->task->node,
        .loop = computer->task->loop,
        .engine = computer->task->engine,
        .opcode = opcode,
        .body = arena_copy(&computer->program->arena, body, size),
        .body_words = size / sizeof(uint64_t),
    };

    return packet.body ? add_packet(computer, packet, fixups, count)
                       : ACCEL_ERROR_NO_MEMORY;
}

static enum accel_status compute(struct computer *computer, struct expr expr,
                                 accel_dim atom, unsigned reg)
{
    if (expr.kind == EXPR_INDEX) {
        const struct qnpu_loop loop = { .reg = reg };
        const struct fixup count = { WORD_OF(struct qnpu_loop, count),
                                     .dim = expr.a };

        computer->repeats++;
        return add_control(computer, QNPU_OP_LOOP, &loop, sizeof(loop), &count,
                           1);
    }
    if (expr.kind == EXPR_DATA) {
        const struct qnpu_load load = { .dtype = QNPU_I64, .reg = reg };
        const struct fixup cell = {
            WORD_OF(struct qnpu_load, addr),
            .storage = program_storage(computer->program,
                                       dim_entry(computer->dims, atom)->source),
        };

        return add_control(computer, QNPU_OP_LOAD, &load, sizeof(load), &cell,
                           1);
    }

    const struct qnpu_alu alu = { .op = alu_op(expr.kind), .reg = reg };
    const struct fixup operands[] = {
        { WORD_OF(struct qnpu_alu, a), .dim = expr.a },
        { WORD_OF(struct qnpu_alu, b), .dim = expr.b },
    };

    return add_control(computer, QNPU_OP_ALU, &alu, sizeof(alu), operands, 2);
}

/* If @expr is an atom, then @atom is its handle. */
static enum accel_status load(struct computer *computer, struct expr expr,
                              accel_dim atom, unsigned *reg)
{
    const struct task *task = computer->task;

    for (*reg = 0; *reg < computer->register_count; ++*reg) {
        if (memcmp(&computer->registers[*reg], &expr, sizeof(expr)) == 0) {
            return ACCEL_OK;
        }
    }
    if (*reg == FIRST_RESERVED_REGISTER) {
        return node_error(task->node, ACCEL_ERROR_UNSUPPORTED,
                          "its varying sizes need more than %d registers",
                          FIRST_RESERVED_REGISTER);
    }
    computer->registers[computer->register_count++] = expr;
    return compute(computer, expr, atom, *reg);
}

/* A monomial that varies with the iteration, times a loop-invariant size. */
struct group {
    accel_dim varying, fixed;
};

static struct group separate(struct dim_table *dims, struct dim_term term)
{
    struct group group = { 1, term.factor };

    for (accel_dim rest = term.monomial; rest != 1;) {
        struct expr expr = *dim_expr(dims, rest);
        accel_dim atom = expr.kind == EXPR_PRODUCT ? expr.a : rest;
        accel_dim *side =
            dim_varies(dims, atom) ? &group.varying : &group.fixed;

        *side = dim_mul(dims, *side, atom);
        rest = expr.kind == EXPR_PRODUCT ? expr.b : 1;
    }
    return group;
}

struct groups {
    /* The first group holds the loop-invariant terms. */
    struct group items[DIM_MAX_TERMS + 1];
    unsigned count;
};

static bool group_terms(struct dim_table *dims, accel_dim rest,
                        struct groups *groups)
{
    groups->items[0] = (struct group){ 1, 0 };
    groups->count = 1;
    while (dim_varies(dims, rest)) {
        struct group term = separate(dims, dim_next_term(dims, &rest));
        struct group *group = groups->items;

        while (group < groups->items + groups->count &&
               group->varying != term.varying) {
            group++;
        }
        if (group == groups->items + groups->count) {
            groups->items[groups->count++] = (struct group){ term.varying, 0 };
        }
        group->fixed = dim_add(dims, group->fixed, term.fixed);
        if (group->varying == ACCEL_DIM_INVALID ||
            group->fixed == ACCEL_DIM_INVALID) {
            return false;
        }
    }
    groups->items[0].fixed = dim_add(dims, groups->items[0].fixed, rest);
    return groups->items[0].fixed != ACCEL_DIM_INVALID;
}

/* The min() never changes the value; it only makes the two terms one atom. */
static accel_dim round_parity(struct dim_table *dims)
{
    accel_dim round = dim_round(dims);
    accel_dim even = dim_mul(dims, dim_div(dims, round, 2), 2);

    return dim_min(dims, dim_sub(dims, round, even), 1);
}

static enum accel_status split_fixup(struct computer *computer,
                                     struct fixup fixup, fixup_list *result)
{
    struct dim_table *dims = computer->dims;
    struct groups groups;

    if (fixup.storage && fixup.storage->half) {
        fixup.dim =
            dim_add(dims, fixup.dim,
                    dim_mul(dims, round_parity(dims), fixup.storage->half));
    }
    if (!group_terms(dims, fixup.dim, &groups)) {
        return ACCEL_ERROR_UNSUPPORTED;
    }
    if (dim_is_per_round(dims, fixup.dim) && !computer->task->loop) {
        return node_invalid(computer->task->node,
                            "it uses a slice outside of its loop");
    }
    for (unsigned i = 1; i < groups.count; i++) {
        struct group group = groups.items[i];
        struct expr expr = { EXPR_PRODUCT, 0, group.varying, group.fixed };
        struct fixup part = { fixup.word, .scale = 1 };

        if (dim_is_number(group.fixed)) {
            expr = *dim_expr(dims, group.varying);
            part.scale = group.fixed;
        }
        TRY(load(computer, expr, group.varying, &part.reg));
        TRY(array_push(result, &part));
    }
    fixup.dim = groups.items[0].fixed;
    return array_push(result, &fixup);
}

static enum accel_status add_packet(struct computer *computer, struct task task,
                                    const struct fixup *fixups, size_t count)
{
    fixup_list split = { 0 };
    enum accel_status status = ACCEL_OK;

    for (size_t i = 0; i < count && status == ACCEL_OK; i++) {
        if (!fixups[i].only_access) {
            status = split_fixup(computer, fixups[i], &split);
        }
    }
    task.fixup_count = split.count;
    task.fixups = arena_copy(&computer->program->arena, split.items,
                             split.count * sizeof(*split.items));
    free(split.items);
    TRY(status);
    return task.fixups ? array_push(&computer->packets, &task)
                       : ACCEL_ERROR_NO_MEMORY;
}

static bool varies(const struct computer *computer, const struct task *task)
{
    for (unsigned i = 0; i < task->fixup_count; i++) {
        const struct fixup *fixup = &task->fixups[i];

        if (dim_varies(computer->dims, fixup->dim) ||
            (fixup->storage && fixup->storage->half)) {
            return true;
        }
    }
    return false;
}

static enum accel_status add_varying(struct computer *computer,
                                     const struct task *task)
{
    _Static_assert(ROUND_REGISTER == 0, "the others are taken in order");
    computer->task = task;
    computer->registers[ROUND_REGISTER] = (struct expr){ .kind = EXPR_ROUND };
    computer->register_count = 1;
    TRY(add_packet(computer, *task, task->fixups, task->fixup_count));
    for (; computer->repeats > 0; computer->repeats--) {
        TRY(add_control(computer, QNPU_OP_END_LOOP, NULL, 0, NULL, 0));
    }
    return ACCEL_OK;
}

enum accel_status compute_round_values(struct program *program)
{
    struct computer computer = { .program = program,
                                 .dims = &program->graph->dims };
    enum accel_status status = ACCEL_OK;

    for (size_t i = 0; i < program->packets.count && status == ACCEL_OK; i++) {
        const struct task *task = &program->packets.items[i];

        status = varies(&computer, task) ? add_varying(&computer, task)
                                         : array_push(&computer.packets, task);
    }
    free(program->packets.items);
    program->packets = computer.packets;
    return status;
}

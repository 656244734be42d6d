/* SPDX-License-Identifier: MIT */
/*
 * Tasks that steer the engine queues. Every queue that the program uses loads
 * the same condition and takes the same jumps, and a barrier between the queues
 * precedes each jump and label. So the tasks between two barriers are ordered
 * as in a program without regions.
 */
#ifndef LIBACCEL_COMPILER_BACKEND_CONTROL_H
#define LIBACCEL_COMPILER_BACKEND_CONTROL_H

#include "compiler/backend/program.h"

/* In place of an engine: each one that the program uses. */
#define EVERY_ENGINE QNPU_ENGINE_COUNT

/* Loads a scalar bool, i32 or i64 into CONDITION_REGISTER. */
enum accel_status control_load(struct program *program,
                               const struct accel_value *node,
                               enum qnpu_engine engine,
                               const struct accel_value *scalar);

struct control_check {
    /* The value to check is CONDITION_REGISTER if @loaded, or else @value. */
    bool loaded;
    accel_dim value;
    int64_t low;
    accel_dim high;
    const char *message;
    size_t message_size;
};

/* Fails the job unless the value is in range, or else leaves it loaded. */
enum accel_status control_check(struct program *program,
                                const struct accel_value *node,
                                enum qnpu_engine engine,
                                struct control_check check);

enum accel_status control_barrier(struct program *program,
                                  const struct accel_value *node);
/*
 * The barrier that ends an iteration of the loop that began with @marker, at
 * task number @first. The values from before the loop that it uses must survive
 * until here, for the next iteration.
 */
enum accel_status control_end_iteration(struct program *program,
                                        const struct accel_value *node,
                                        const struct accel_value *marker,
                                        size_t first);

/* Labels are numbered from 1. */
static inline size_t control_new_label(struct program *program)
{
    return ++program->label_count;
}

enum accel_status control_label(struct program *program,
                                const struct accel_value *node, size_t label);
enum accel_status control_jump(struct program *program,
                               const struct accel_value *node, size_t label);
/* Jumps if CONDITION_REGISTER is not @value. */
enum accel_status control_jump_unless(struct program *program,
                                      const struct accel_value *node,
                                      int64_t value, size_t label);

/* After lowering: finds the engines in use, and drops the others' tasks. */
void control_drop_idle_engines(struct program *program);

#endif

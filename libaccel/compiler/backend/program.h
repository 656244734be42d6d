/* SPDX-License-Identifier: MIT */
/*
 * A graph after lowering: a list of tasks, each one packet, in an order in
 * which they could run one after another. Their sizes and addresses are still
 * symbolic.
 */
#ifndef LIBACCEL_COMPILER_BACKEND_PROGRAM_H
#define LIBACCEL_COMPILER_BACKEND_PROGRAM_H

#include "qnpu/figures.h"
#include "qnpu/packets.h"

#include "compiler/ir/layout.h"
#include "runtime/recipe_image.h"

enum storage_kind {
    STORAGE_TEMPORARY, /* index: its slot, once memory is planned */
    STORAGE_TENSOR,    /* index: the number of an input or output */
    STORAGE_CONSTANT,  /* index: its offset in the recipe's constants */
    STORAGE_LOG,       /* the stream's log; only the TPC writes it */
};

/* The memory of a node. */
struct storage {
    enum storage_kind kind;
    size_t index;
    /*
     * If not zero, the value is double-buffered: its slot has two halves of
     * this many bytes, and the iterations of its loop alternate between them.
     */
    accel_dim half;
};

enum access {
    ACCESS_NONE,
    ACCESS_READ,
    ACCESS_WRITE
};

/* Adds @dim, and the address of @storage if there is one, to a word. */
struct fixup {
    unsigned word;
    enum access access;
    const struct storage *storage;
    accel_dim dim;
    /* Also adds @scale times register @reg. */
    unsigned reg;
    int64_t scale;
    /* It changes no word, and only tells that the task needs @storage. */
    bool only_access;
};

typedef ARRAY(struct fixup) fixup_list;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a designator */
#define WORD_OF(type, field) .word = offsetof(type, field) / sizeof(uint64_t)

/* The engine queue's register that counts a loop's iterations (rounds). */
#define ROUND_REGISTER 0
/* The registers below this one hold the fields of one packet at a time. */
#define FIRST_RESERVED_REGISTER (QNPU_QUEUE_REGISTERS - 2)
/* The scalar that a jump or a check depends on. */
#define CONDITION_REGISTER FIRST_RESERVED_REGISTER
/* The value that the semaphores of regions had at the last barrier. */
#define BARRIER_REGISTER (FIRST_RESERVED_REGISTER + 1)

enum task_role {
    TASK_PACKET,
    /* The target of jumps. It takes no room in its queue. */
    TASK_LABEL,
    /* Every engine waits until all have ended their earlier tasks. */
    TASK_BARRIER,
};

struct task {
    const struct accel_value *node;
    /* The node that opens the enclosing loop, or NULL. */
    const struct accel_value *loop;
    bool in_region;
    enum task_role role;
    /* Each engine has a copy of it, so it gives none a reason to take part. */
    bool shared;
    /* For a label, its number; for a JUMP, that of its target. */
    size_t label;
    /* If not NULL, an error shows this in place of the node's name. */
    const char *message;
    enum qnpu_engine engine;
    enum qnpu_opcode opcode;
    const uint64_t *body;
    unsigned body_words;
    const struct fixup *fixups;
    unsigned fixup_count;

    /* Set by synchronise(): the task of each engine that must end first. */
    struct task *waits_for[QNPU_ENGINE_COUNT];
    /*
     * Likewise, but for that task two iterations ago, when it used the same
     * half of each double buffer.
     */
    struct task *waits_for_old[QNPU_ENGINE_COUNT];
    bool signals;

    /*
     * Set by sequence(): the semaphore that it signals, and the value reached.
     */
    struct {
        unsigned object;
        accel_dim first;
        int64_t per_round;
    } signal;
};

typedef ARRAY(struct task) task_list;

/* A case or a while that is being lowered. */
struct statement {
    const struct accel_value *marker;
    size_t first_task;
    /* The labels of the next branch or iteration, and of what follows. */
    size_t next_label, end_label;
};

struct program {
    struct accel_graph *graph;
    uint64_t figures[QNPU_FIGURE_END];
    struct arena arena;
    /* Indexed by node. */
    struct storage *storages;
    task_list tasks;
    /* The tasks, with the packets that order them and compute their fields. */
    task_list packets;
    /* While lowering: the loop that is open. */
    const struct accel_value *loop;
    ARRAY(struct statement) statements;
    size_t label_count;
    /* After lowering: a bit for each engine that has tasks. */
    unsigned engines;
    /* Offsets in the constants, so that equal kernels are stored once. */
    struct intern_table kernels;
    struct recipe_image image;
};

static inline struct storage *program_storage(const struct program *program,
                                              const struct accel_value *node)
{
    return &program->storages[node->id];
}

/*
 * The end of the run of tasks in @first's loop. Outside a loop, the run is just
 * @first.
 */
struct task *program_block_end(const struct program *program,
                               struct task *first);

enum accel_status program_add_constant(struct program *program,
                                       const void *data, size_t size,
                                       size_t *offset);
/* Scratch memory for @node. Each node can have at most this many. */
#define SCRATCH_PER_NODE 2
enum accel_status program_add_scratch(struct program *program,
                                      const struct accel_value *node,
                                      enum accel_dtype dtype,
                                      accel_dim elements,
                                      const struct accel_value **scratch);
void program_free(struct program *program);

/* The stages of the back end, in their order. */
enum accel_status lower(struct program *program);
enum accel_status plan_memory(struct program *program);
enum accel_status synchronise(struct program *program);
enum accel_status sequence(struct program *program);
enum accel_status compute_round_values(struct program *program);
enum accel_status emit(struct program *program);

#endif

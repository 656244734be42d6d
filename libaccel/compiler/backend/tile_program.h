/* SPDX-License-Identifier: MIT */
/*
 * Generated kernels. Elementwise ops and reductions, alone or fused, expand
 * into a line of steps, which becomes TPC machine code without a C compiler.
 *
 * A step's lanes have the type dtype_lane() of the value that it computes. An
 * integer of 8 or 16 bits is extended to fill its lane, and a bool is 0 or 1.
 */
#ifndef LIBACCEL_COMPILER_BACKEND_TILE_PROGRAM_H
#define LIBACCEL_COMPILER_BACKEND_TILE_PROGRAM_H

#include "qnpu/tpc.h"

#include "compiler/backend/program.h"

#define TILE_PROGRAM_MAX_NODES 48
/* One of a launch's tensors is the result. */
#define TILE_PROGRAM_MAX_LOADS (QNPU_LAUNCH_MAX_TENSORS - 1)
/* How many of the loads may be indices or sizes, which take an argument. */
#define TILE_PROGRAM_MAX_INDICES 10
/* Upper bounds for the expansion of one node, its inputs included. */
#define TILE_STEPS_PER_NODE 32
#define TILE_TEMPORARIES_PER_NODE 2
#define TILE_PROGRAM_MAX_STEPS (TILE_PROGRAM_MAX_NODES * TILE_STEPS_PER_NODE)

enum tile_step_kind {
    STEP_IMMEDIATE, /* bits: the lane */
    STEP_ARGUMENT,  /* bits: which of the launch's arguments */
    STEP_POSITION,  /* where the tile starts along the axis that is streamed */
    STEP_LOAD,      /* code: the tensor */
    STEP_INDEX, /* the same, but loads each element's offset; bits: as above */
    STEP_CARRIED, /* @bits at first, then its operand's previous value */
    STEP_UNARY,   /* code, here and below: the instruction's operation */
    STEP_BINARY,
    STEP_TERNARY,
    STEP_REDUCE,
};

struct tile_step {
    enum tile_step_kind kind;
    enum accel_dtype lane;
    uint16_t code;
    uint16_t operands[3];
    unsigned operand_count;
    uint64_t bits;
};

/* The first arguments of every generated kernel, for dimensions 0 and 1. */
enum {
    TILE_ARG_DOMAIN = 0,
    TILE_ARG_TILE = 2,
    TILE_ARG_FREE = 4
};

enum tile_mode {
    /* An instance computes one tile, of any part of the domain. */
    TILES_ELEMENTWISE,
    /* Its tile holds whole rows, so that any step can reduce them. */
    TILES_WHOLE_ROWS,
    /* It loops over the tiles along one axis, which the last steps reduce. */
    TILES_STREAMED,
};

struct tile_program {
    enum tile_mode mode;
    /* The dimension that is reduced: 0, or for TILES_STREAMED also 1. */
    unsigned reduced;
    unsigned step_count;
    /* The steps before this one are in the loop. Zero if there is none. */
    unsigned loop_end;
    /* The step to store, and whether it lacks the reduced dimension. */
    unsigned result;
    bool result_is_reduced;
    /* The result, then the inputs; all have the sizes of the domain. */
    struct layout tensors[QNPU_LAUNCH_MAX_TENSORS];
    unsigned tensor_count;
    /* A mask of those that are only for a STEP_INDEX, and have no memory. */
    unsigned indices;
    accel_dim args[QNPU_LAUNCH_ARGS];
    unsigned arg_count;
    struct tile_step steps[TILE_PROGRAM_MAX_STEPS];
};

/* Starts a program whose domain is the sizes of @result. */
void tile_start(struct tile_program *tiles, struct layout result);

static inline enum accel_dtype tile_lane(const struct tile_program *tiles,
                                         unsigned step)
{
    return tiles->steps[step].lane;
}

/* Each of these adds a step, if one is needed, and returns its number. */
unsigned tile_bits(struct tile_program *tiles, enum accel_dtype lane,
                   uint64_t bits);
/* A number in the lane type of step @like. */
unsigned tile_number(struct tile_program *tiles, unsigned like, double number);
unsigned tile_size(struct tile_program *tiles, accel_dim size);
unsigned tile_position(struct tile_program *tiles);
unsigned tile_load(struct tile_program *tiles, struct layout layout);
/* Each element's offset in @layout, as @dtype. It is at most @most. */
unsigned tile_index(struct tile_program *tiles, struct layout layout,
                    enum accel_dtype dtype, int64_t most);
/* A value that the loop carries, from the immediate step @first. */
unsigned tile_carried(struct tile_program *tiles, unsigned first);
void tile_carry(struct tile_program *tiles, unsigned carried, unsigned next);

/* The operands' lanes have the same width. */
unsigned tile_unary(struct tile_program *tiles, enum qnpu_tile_unary op,
                    unsigned a);
unsigned tile_binary(struct tile_program *tiles, enum qnpu_tile_binary op,
                     unsigned a, unsigned b);
unsigned tile_ternary(struct tile_program *tiles, enum qnpu_tile_ternary op,
                      unsigned a, unsigned b, unsigned c);
unsigned tile_reduce(struct tile_program *tiles, enum qnpu_tile_reduce op,
                     unsigned a);
/* Picks the operation that suits the lanes of step @a. */
unsigned tile_choose(const struct tile_program *tiles, unsigned a,
                     unsigned on_float, unsigned on_signed,
                     unsigned on_unsigned);
/* @condition is any integer, of either width. */
unsigned tile_select(struct tile_program *tiles, unsigned condition, unsigned a,
                     unsigned b);
/* The same bits, as another lane type of the same width. */
unsigned tile_as(struct tile_program *tiles, unsigned a, enum accel_dtype lane);

/* Converts to the lane type of @dtype, as a cast does. */
unsigned tile_convert(struct tile_program *tiles, unsigned a,
                      enum accel_dtype dtype);
/* Rounds or wraps such lanes, as storing them would. FP8 cannot be. */
unsigned tile_round(struct tile_program *tiles, unsigned a,
                    enum accel_dtype dtype);

/*
 * Reduces step @a as @node does: the whole of it, or with @carry one tile in
 * each iteration of a loop, which this ends.
 */
unsigned tile_reduction(struct tile_program *tiles,
                        const struct accel_value *node, unsigned a, bool carry);

/* Whether local memory has room for @tiles whole rows of narrow lanes. */
bool tile_program_holds_rows(unsigned tiles, int64_t length);

/* Whether a generated kernel computes the node. */
bool node_is_generated(const struct accel_value *node);
/* Lowers a node together with those that are fused into it. */
enum accel_status lower_generated(struct program *program,
                                  const struct accel_value *root);
enum accel_status lower_conversion(struct program *program,
                                   const struct accel_value *node,
                                   struct layout dst, struct layout src);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Generated kernels. Elementwise ops, alone or fused, expand into a straight
 * line of steps, which becomes TPC machine code without a C compiler.
 */
#ifndef LIBACCEL_COMPILER_BACKEND_TILE_PROGRAM_H
#define LIBACCEL_COMPILER_BACKEND_TILE_PROGRAM_H

#include "qnpu/tpc.h"

#include "compiler/backend/program.h"

#define TILE_PROGRAM_MAX_NODES 48
/* One of a launch's tensors is the result. */
#define TILE_PROGRAM_MAX_LOADS (QNPU_LAUNCH_MAX_TENSORS - 1)
/* Upper bounds for the expansion of one node, its inputs included. */
#define TILE_STEPS_PER_NODE 16
#define TILE_TEMPORARIES_PER_NODE 2
#define TILE_PROGRAM_MAX_STEPS (TILE_PROGRAM_MAX_NODES * TILE_STEPS_PER_NODE)

enum tile_step_kind {
    STEP_IMMEDIATE, /* code: the bits of the lane */
    STEP_LENGTH,    /* the length of a whole row, as an integer */
    STEP_LOAD,      /* code: the tensor */
    STEP_UNARY,     /* code, here and below: the instruction's operation */
    STEP_BINARY,
    STEP_TERNARY,
    STEP_REDUCE,
};

struct tile_step {
    enum tile_step_kind kind;
    uint32_t code;
    unsigned operand_count;
    unsigned operands[3];
};

struct tile_program {
    struct tile_step steps[TILE_PROGRAM_MAX_STEPS];
    unsigned step_count;
    /* The result, then the inputs; all have the sizes of the domain. */
    struct layout tensors[QNPU_LAUNCH_MAX_TENSORS];
    unsigned tensor_count;
    /* If set, an instance processes a whole row; otherwise, part of one. */
    bool reduces;
    /* The step to store, and whether that is one element for each row. */
    unsigned result;
    bool result_per_row;
};

/* Each adds a step and returns its number. */
unsigned tile_float(struct tile_program *tiles, float value);
unsigned tile_integer(struct tile_program *tiles, uint32_t bits);
unsigned tile_row_length(struct tile_program *tiles);
unsigned tile_unary(struct tile_program *tiles, enum qnpu_tile_unary op,
                    unsigned a);
unsigned tile_binary(struct tile_program *tiles, enum qnpu_tile_binary op,
                     unsigned a, unsigned b);
unsigned tile_ternary(struct tile_program *tiles, enum qnpu_tile_ternary op,
                      unsigned a, unsigned b, unsigned c);
unsigned tile_reduce(struct tile_program *tiles, enum qnpu_tile_reduce op,
                     unsigned a);
/* Converts lanes between types. Returns @a if both use the same lane type. */
unsigned tile_convert(struct tile_program *tiles, unsigned a,
                      enum accel_dtype from, enum accel_dtype to);

/* Whether local memory has room for @tiles whole rows of this length. */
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

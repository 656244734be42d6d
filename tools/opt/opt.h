/* SPDX-License-Identifier: MIT */
/* What the parts of accel-opt share. */
#ifndef OPT_H
#define OPT_H

#include <jansson.h>
#include <stdio.h>

#include "../common/fail.h"
#include "../common/mesh.h"
#include "accel/accel.h"

/* From EMIT_STEPS on, all passes run unless some are chosen. */
typedef enum Emit {
    EMIT_DEFAULT,
    EMIT_IR,
    EMIT_DOT,
    EMIT_STEPS,
    EMIT_WHY,
    EMIT_PLAN,
    EMIT_SVG,
    EMIT_ASM,
    EMIT_RECIPE,
} Emit;

typedef struct Options {
    const char *input, *output;
    Emit emit;
    /* Comma-separated lists, or NULL. */
    const char *passes, *skip;
    /* Each is NAME=VALUE. */
    const char **symbols;
    size_t symbol_count;
    const char *profile;
    char *settings; /* every --set, comma-separated; or NULL */
    unsigned device;
    struct accel_mesh mesh; /* its struct_size is 0 if there is none */
    bool json, exact;
} Options;

Options parse_options(int argc, char **argv);

/* Fails with the library's message. */
void check(enum accel_status status);

/* @argv starts at the word "replay". */
int replay_main(int argc, char **argv);

void write_dot(FILE *out, const struct accel_graph *graph);

typedef struct Plan {
    uint64_t sram_size;
    /* The symbols' values, as text for a heading. */
    char *title;
    struct accel_placement *values;
    size_t count, capacity;
} Plan;

Plan plan_make(const struct accel_graph *graph,
               const struct accel_target *target,
               const struct accel_compile_options *compile,
               const Options *options);
void plan_free(Plan *plan);
void write_plan(FILE *out, const Plan *plan, bool json);
void write_svg(FILE *out, const Plan *plan);

void print_ops(void);

#endif

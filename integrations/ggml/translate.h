/* SPDX-License-Identifier: MIT */
/* From a sketch to a recipe. */
#ifndef GGML_QNPU_TRANSLATE_H
#define GGML_QNPU_TRANSLATE_H

#include "pattern.h"
#include "sketch.h"

/* One of the recipe's tensors: a root, or a part of its Repacked. */
typedef struct Argument {
    size_t tensor;
    Part part; /* PART_VALUES for the root itself */
} Argument;

/* The recipe's symbols are the pattern's, except for SYMBOL_ONE. */
typedef struct Program {
    struct accel_recipe *recipe;
    Argument *arguments;
    size_t count;
} Program;

/* It may fail for a pattern that is not exact: some sizes must be fixed. */
enum accel_status translate(const Sketch *sketch, const Pattern *pattern,
                            struct accel_device *device, Program *program);
void program_free(Program *program);

#endif

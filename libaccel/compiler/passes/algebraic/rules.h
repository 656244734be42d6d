/* SPDX-License-Identifier: MIT */
/* The rules of the algebraic pass, and how they are matched and applied. */
#ifndef LIBACCEL_COMPILER_PASSES_ALGEBRAIC_RULES_H
#define LIBACCEL_COMPILER_PASSES_ALGEBRAIC_RULES_H

#include "compiler/expand/formula.h"

/* All rules share these variables. rules.c says what each one matches. */
#define RULE_VARIABLES "x, y, z, c, d, w, b, p, t, u"

enum variable {
    VAR_X,
    VAR_Y,
    VAR_Z,
    VAR_C,
    VAR_D,
    VAR_W,
    VAR_B,
    VAR_P,
    VAR_T,
    VAR_U,
    VARIABLE_COUNT
};

/* The functions that work along a rule's axis, by their index in axis_ops. */
enum axis_op {
    AXIS_SUM,
    AXIS_MEAN,
    AXIS_MAX,
    AXIS_LENGTH,
    AXIS_SOFTMAX,
    AXIS_RMS_NORM,
    AXIS_LAYER_NORM,
    AXIS_OP_COUNT
};

extern const struct op axis_ops[AXIS_OP_COUNT + 1];

#define PATTERN_MAX_TERMS 40

/* One side of a rule. The first terms are the variables. */
struct pattern {
    struct term terms[PATTERN_MAX_TERMS];
    unsigned term_count, result;
};

/* What the terms of a rule's left side stand for. */
struct match {
    struct accel_value *nodes[PATTERN_MAX_TERMS];
    /* The axis, counted from the innermost, and its size; or -1. */
    int axis;
    accel_dim length;
};

enum rule_flags {
    /* It may change how a finite result is rounded. */
    INEXACT = 1 << 0,
    /* It applies only if nothing else uses the values that it would replace. */
    WHOLE = 1 << 1,
};

struct rule {
    const char *search, *replace;
    /* A bit for each type that the result may have. */
    uint32_t types;
    unsigned flags;
    bool (*condition)(const struct match *match);
};

struct parsed_rule {
    const struct rule *rule;
    struct pattern search, replace;
};

/* The rules are parsed at the first call, and never freed. */
enum accel_status rules_get(const struct parsed_rule **rules, size_t *count);

/* An axis_op, or -1 if the term is none. */
int term_axis_op(const struct term *term);

/* The value that @node broadcasts, or else @node. */
struct accel_value *node_unbroadcast(struct accel_value *node);

bool rule_matches(const struct parsed_rule *rule, struct accel_value *root,
                  struct match *match);

/*
 * Adds the ops of @pattern to the graph, with the variables and the axis of
 * @match. A number with no typed operand beside it has the type @dtype. With
 * @folds, the host computes the arithmetic on scalars.
 */
struct accel_value *pattern_build(struct accel_graph *graph,
                                  const struct pattern *pattern,
                                  const struct match *match,
                                  enum accel_dtype dtype, bool folds);

#endif

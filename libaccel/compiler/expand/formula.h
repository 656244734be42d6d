/* SPDX-License-Identifier: MIT */
/*
 * Formulas: elementwise mathematics as text, from which ops are added.
 *
 *     x, limit: y = abs(x); y < limit ? 0.5 * y * y : limit * (y - 0.5 * limit)
 *
 * The names of the operands come first, then any definitions, then the result.
 * The operators are C's: ?: | ^ & == != < <= > >= << >> + - * / % and the unary
 * - and !, where >> is a logical shift. name(...) is any op of the table that
 * needs no attribute, or a cast if the name is a type's. poly(x, a, b, c) is
 * a x^2 + b x + c, and like(x, y) is x in y's type. The constants are inf, nan
 * and pi.
 *
 * A number takes the type of the last operand beside it that is not a bool, or
 * else that of the formula's first such operand.
 */
#ifndef LIBACCEL_COMPILER_EXPAND_FORMULA_H
#define LIBACCEL_COMPILER_EXPAND_FORMULA_H

#include "compiler/ir/call.h"

#define FORMULA_MAX_TERMS 320
#define FORMULA_MAX_OPERANDS 4

enum term_kind {
    TERM_VARIABLE, /* integer: which of the formula's operands */
    TERM_NUMBER,
    TERM_OP,
    TERM_CAST, /* to dtype; if that is zero, to the second operand's type */
};

struct term {
    enum term_kind kind;
    /* A number, for a type of integer and for a type of float. */
    int64_t integer;
    double real;
    const struct op *op;
    enum accel_dtype dtype;
    /* Earlier terms. */
    uint16_t operands[FORMULA_MAX_OPERANDS];
    unsigned operand_count;
};

/* The first terms are the variables. */
struct formula {
    struct term terms[FORMULA_MAX_TERMS];
    unsigned term_count, variable_count, result;
};

enum accel_status formula_parse(const char *text, struct formula *formula);
/* A name in @extra, which ends with an op that has none, hides the table's. */
enum accel_status formula_parse_with(const char *text, const struct op *extra,
                                     struct formula *formula);
struct accel_value *formula_build(struct accel_graph *graph,
                                  const struct formula *formula,
                                  struct accel_value *const *variables);

/* Does both. */
struct accel_value *formula_add(struct accel_graph *graph, const char *text,
                                struct accel_value *const *variables,
                                size_t count);
#define formula(graph, text, ...) \
    formula_add(graph, text, OPERANDS(__VA_ARGS__))

/*
 * The build() of an op that has a formula. Its variables are the operands, and
 * then the op's params, which are all ATTR_REAL. The operands are converted to
 * their common type, or to f32 if that is a narrower float, and a result of
 * that type is converted back.
 */
struct accel_value *build_formula(struct call *call);
/* Likewise, but floats of every type are converted to f64. */
struct accel_value *build_in_f64(struct call *call);

/* In the initialiser of such an op. @variables names its @count operands. */
#define FORMULA(count, kinds_, variables, text)               \
    TAKES(count), .kinds = (kinds_), .operands = (variables), \
                  .build = build_formula, .formula = variables text
/* Likewise, for an op that has a function in place of a formula. */
#define EXPANSION(count, kinds_, variables, function)         \
    TAKES(count), .kinds = (kinds_), .operands = (variables), \
                  .build = build_formula, .expansion = (function)
#define EXPANSION_IN_F64(count, variables, function)             \
    TAKES(count), .kinds = KINDS_FLOAT, .operands = (variables), \
                  .build = build_in_f64, .expansion = (function)

/* @terms[0] + @terms[1] x + @terms[2] x^2 + ..., for f32 or f64. */
struct accel_value *graph_polynomial(struct accel_graph *graph,
                                     struct accel_value *x, const double *terms,
                                     size_t count);

#endif

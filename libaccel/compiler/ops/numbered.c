/* SPDX-License-Identifier: MIT */
/* The elementwise ops that enum accel_unary and enum accel_binary number. */
#include <string.h>

#include "compiler/ir/build.h"

static const char *const unary_names[] = {
    [ACCEL_NEG] = "neg",
    [ACCEL_ABS] = "abs",
    [ACCEL_RELU] = "relu",
    [ACCEL_RECIP] = "recip",
    [ACCEL_SQRT] = "sqrt",
    [ACCEL_RSQRT] = "rsqrt",
    [ACCEL_EXP] = "exp",
    [ACCEL_LOG] = "log",
    [ACCEL_SIN] = "sin",
    [ACCEL_COS] = "cos",
    [ACCEL_TANH] = "tanh",
    [ACCEL_ERF] = "erf",
    [ACCEL_SIGMOID] = "sigmoid",
    [ACCEL_FLOOR] = "floor",
    [ACCEL_CEIL] = "ceil",
    [ACCEL_ROUND] = "round",
    [ACCEL_SILU] = "silu",
    [ACCEL_GELU] = "gelu",
    [ACCEL_GELU_TANH] = "gelu_tanh",
};

static const char *const binary_names[] = {
    [ACCEL_ADD] = "add", [ACCEL_SUB] = "sub", [ACCEL_MUL] = "mul",
    [ACCEL_DIV] = "div", [ACCEL_MIN] = "min", [ACCEL_MAX] = "max",
    [ACCEL_EQ] = "eq",   [ACCEL_NE] = "ne",   [ACCEL_LT] = "lt",
    [ACCEL_LE] = "le",   [ACCEL_AND] = "and", [ACCEL_OR] = "or",
    [ACCEL_XOR] = "xor",
};

#define FIND(names, kind)                                \
    ((kind) < sizeof(names) / sizeof(*(names))           \
         ? op_find((names)[kind], strlen((names)[kind])) \
         : NULL)

static struct accel_value *add(struct accel_graph *graph,
                               struct accel_value *draft,
                               const struct op *family, int kind)
{
    if (draft->op) {
        return graph_add(graph, draft);
    }
    *draft = (struct accel_value){ .op = family };
    return draft_open(graph, draft)
               ? draft_invalid(draft, "there is no operation number %d", kind)
               : NULL;
}

struct accel_value *accel_graph_unary(struct accel_graph *graph,
                                      enum accel_unary op,
                                      struct accel_value *x)
{
    static const struct op family = { .name = "unary" };
    struct accel_value draft = { .op = FIND(unary_names, op), INPUTS(x) };

    return add(graph, &draft, &family, op);
}

struct accel_value *accel_graph_binary(struct accel_graph *graph,
                                       enum accel_binary op,
                                       struct accel_value *a,
                                       struct accel_value *b)
{
    static const struct op family = { .name = "binary" };
    struct accel_value draft = { .op = FIND(binary_names, op), INPUTS(a, b) };

    return add(graph, &draft, &family, op);
}

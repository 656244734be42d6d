/* SPDX-License-Identifier: MIT */
/* What the ops that multiply share: their types, and their expansions. */
#ifndef LIBACCEL_COMPILER_EXPAND_PRODUCTS_H
#define LIBACCEL_COMPILER_EXPAND_PRODUCTS_H

#include "compiler/ir/call.h"

#define SHAPE(...)                                                          \
    sizeof((accel_dim[]){ __VA_ARGS__ }) / sizeof(accel_dim), (accel_dim[]) \
    {                                                                       \
        __VA_ARGS__                                                         \
    }
#define ORDER(...) ((const int64_t[]){ __VA_ARGS__ })

/* A product in types that the MME takes. */
struct factors {
    struct accel_value *a, *b;
    /* What the MME stores, and what the caller must convert that to. */
    enum accel_dtype stored, result;
};

/*
 * Converts the first two inputs of @draft, which is open, for a result of
 * @dtype. Zero means their common type. It records a failure in the graph.
 */
bool factors_convert(struct factors *factors, struct accel_value *draft,
                     enum accel_dtype dtype);

/* Adds the primitive matmul. */
struct accel_value *graph_multiply(struct accel_graph *graph,
                                   struct accel_value *a, struct accel_value *b,
                                   enum accel_dtype stored, bool skip_zeros);

/* Whether a CONV packet takes these weights, whose first axis is the filter. */
bool conv2d_takes(const struct accel_value *weights);

/* Checks that @axes are below @rank and not yet in *@seen, and adds them. */
enum accel_status call_mark_axes(const struct call *call, const char *name,
                                 const int64_t *axes, size_t count,
                                 unsigned rank, unsigned *seen);

/* The params of attention and of its gradient. */
#define ATTENTION_PARAMS                       \
    PARAMS({ "scale", ATTR_REAL, PRESET(0) },  \
           { "causal", ATTR_BOOL, PRESET(0) }, \
           { "upper_left", ATTR_BOOL, PRESET(0) })

enum causality {
    CAUSAL_NOT,
    CAUSAL_LOWER_RIGHT,
    CAUSAL_UPPER_LEFT
};

static inline enum causality causality_of(const struct call *call)
{
    if (!call->args[ATTENTION_CAUSAL].integer) {
        return CAUSAL_NOT;
    }
    return call->args[ATTENTION_CAUSAL + 1].integer ? CAUSAL_UPPER_LEFT
                                                    : CAUSAL_LOWER_RIGHT;
}

/* Checks q, k, v and the mask, and sets the type and shape of the result. */
enum accel_status attention_check_operands(struct accel_value *node);
/* Likewise for the first three, if they have the right ranks. */
enum accel_status attention_check_heads(struct accel_value *node,
                                        bool ranks_agree, const char *wanted);

/*
 * These are for operands that the kernels do not take. The op's shape rule has
 * checked them.
 */
struct accel_value *attention_in_steps(struct call *call);
struct accel_value *rope_in_steps(const struct accel_value *draft,
                                  enum accel_rope_style style);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Random numbers of common distributions. Each op is a pure function of its
 * key, as accel_graph_random() is, and its other operands broadcast to its
 * shape.
 */
#include <math.h>

#include "compiler/expand/formula.h"

enum {
    DRAW_SHAPE,
    DRAW_DTYPE
};

#define DRAW_PARAMS PARAMS({ "shape", ATTR_LIST }, { "dtype", ATTR_TYPE })

static enum accel_status check_draw(struct call *call, unsigned kinds)
{
    const struct accel_attr *shape = &call->args[DRAW_SHAPE];
    struct accel_value *draft = &call->draft;

    if (!draft_set_shape(draft, shape->count, shape->list)) {
        return call->graph->failure;
    }
    for (unsigned i = 1; i < call->operand_count; i++) {
        TRY(node_check_broadcast(draft, call->operands[i], draft->rank,
                                 draft->shape));
    }
    draft->dtype =
        kinds == QNPU_KIND_BOOL ? ACCEL_BOOL : call->args[DRAW_DTYPE].integer;
    if (!(dtype_kind(draft->dtype) & kinds)) {
        return node_invalid(draft, "it cannot give %s",
                            accel_dtype_name(draft->dtype));
    }
    return ACCEL_OK;
}

/* These draw in the shape of the call's draft. */
static struct accel_value *draw_bits(struct call *call, enum accel_dtype dtype)
{
    const struct accel_value *draft = &call->draft;

    return accel_graph_op(
        call->graph, "random_bits", call->operands, 1,
        ATTRS({ "shape", .list = draft->shape, .count = draft->rank },
              { "dtype", dtype }));
}

static struct accel_value *draw_f32(struct call *call,
                                    enum accel_distribution distribution)
{
    return accel_graph_random(call->graph, distribution, call->operands[0],
                              call->draft.rank, call->draft.shape);
}

/* Uniform between 0 and 1 and never either, with small steps near 0. */
static struct accel_value *draw_inside(struct call *call)
{
    return dtype_is_wide(call->draft.dtype)
               ? formula(call->graph,
                         "b: min((f64(b) + 0.5) * 0x1p-64, 1 - 0x1p-53)",
                         draw_bits(call, ACCEL_U64))
               : formula(call->graph,
                         "b: min((f32(b) + 0.5) * 0x1p-32, 1 - 0x1p-24)",
                         draw_bits(call, ACCEL_U32));
}

/* An operand, in the type of the call's arithmetic. */
static struct accel_value *parameter(struct call *call, unsigned index)
{
    return graph_convert(call->graph, call->operands[index],
                         dtype_for_arithmetic(call->draft.dtype));
}

static struct accel_value *finish(struct call *call, struct accel_value *x)
{
    return graph_convert(call->graph, x, call->draft.dtype);
}

/* Multiples of the type's spacing below 1, so that each has the same chance. */
static struct accel_value *draw_unit(struct call *call)
{
    static const int digits[] = {
        [ACCEL_BF16] = 8, [ACCEL_F16] = 11, [ACCEL_E4M3] = 4, [ACCEL_E5M2] = 3
    };
    struct accel_graph *graph = call->graph;
    enum accel_dtype dtype = call->draft.dtype;

    if (dtype == ACCEL_F64) {
        return formula(graph, "b: f64(b >> 11) * 0x1p-53",
                       draw_bits(call, ACCEL_U64));
    }

    struct accel_value *unit = draw_f32(call, ACCEL_RANDOM_UNIFORM);

    return dtype == ACCEL_F32
               ? unit
               : formula(graph, "u, steps: floor(u * steps) / steps", unit,
                         accel_graph_scalar(graph, ACCEL_F32,
                                            ldexp(1, digits[dtype])));
}

static struct accel_value *build_uniform(struct call *call)
{
    struct accel_graph *graph = call->graph;

    BUILD_TRY(graph, check_draw(call, KINDS_FLOAT));
    if (call->operand_count == 2) {
        return call_invalid(call, "it takes both bounds or neither");
    }

    struct accel_value *x = draw_unit(call);

    if (call->operand_count == 1) {
        return finish(call, x);
    }

    struct accel_value *low = parameter(call, 1), *high = parameter(call, 2);

    x = formula(graph, "u, low, high: low + u * (high - low)", x, low, high);
    /* Rounding may reach the upper bound, which is excluded. */
    return formula(graph, "x, low, high: x == high ? low : x", finish(call, x),
                   finish(call, low), finish(call, high));
}

static struct accel_value *build_normal(struct call *call)
{
    struct accel_graph *graph = call->graph;

    BUILD_TRY(graph, check_draw(call, KINDS_FLOAT));

    struct accel_value *x =
        dtype_is_wide(call->draft.dtype)
            ? formula(graph, "u: ndtri(u)", draw_inside(call))
            : draw_f32(call, ACCEL_RANDOM_NORMAL);

    if (call->operand_count > 2) {
        x = formula(graph, "x, spread: x * spread", x, parameter(call, 2));
    }
    if (call->operand_count > 1) {
        x = formula(graph, "x, mean: x + mean", x, parameter(call, 1));
    }
    return finish(call, x);
}

/* Applies the op's formula, the inverse of its distribution function. */
static struct accel_value *build_inverse(struct call *call)
{
    struct accel_value *variables[3];

    BUILD_TRY(call->graph, check_draw(call, KINDS_FLOAT));
    variables[0] = draw_inside(call);
    for (unsigned i = 1; i < call->operand_count; i++) {
        variables[i] = parameter(call, i);
    }
    return finish(call, formula_add(call->graph, call->draft.op->formula,
                                    variables, call->operand_count));
}

/* All 32 bits are compared, so that a small chance is right in any type. */
static struct accel_value *build_bernoulli(struct call *call)
{
    BUILD_TRY(call->graph, check_draw(call, QNPU_KIND_BOOL));
    BUILD_TRY(call->graph, node_check_float(&call->draft, call->operands[1]));
    return formula(call->graph, "b, p: b < u32(p * 0x1p32) | 1 <= p",
                   draw_bits(call, ACCEL_U32),
                   graph_widen(call->graph, call->operands[1]));
}

/* The span wraps, so it may be any up to 2^64. A value's chance is within 2^-64
 * of even. */
static struct accel_value *build_integers(struct call *call)
{
    BUILD_TRY(call->graph, check_draw(call, KINDS_ALL));
    for (unsigned i = 1; i < call->operand_count; i++) {
        if (dtype_is_float(call->operands[i]->dtype)) {
            return call_invalid(call, "its bounds must be integers, not %s",
                                accel_dtype_name(call->operands[i]->dtype));
        }
    }
    return finish(call, formula(call->graph,
                                "b, low, high:"
                                "i64(u64(low) + b % (u64(high) - u64(low)))",
                                draw_bits(call, ACCEL_U64), call->operands[1],
                                call->operands[2]));
}

#define BY_INVERSE(count, names, text)                    \
    TAKES(count), .operands = "key, " names, DRAW_PARAMS, \
                  .build = build_inverse, .formula = "u, " names text

const struct op distribution_ops[] = {
    { "random_uniform", TAKES_BETWEEN(1, 3), .operands = "key, low, high",
      DRAW_PARAMS, .build = build_uniform,
      .summary = "Floats from low up to but not including high, which are 0 "
                 "and 1 if they are left out." },
    { "random_normal", TAKES_BETWEEN(1, 3), .operands = "key, mean, deviation",
      DRAW_PARAMS, .build = build_normal,
      .summary = "Normally distributed floats. The mean is 0 and the standard "
                 "deviation 1 if they are left out." },
    { "random_exponential", BY_INVERSE(2, "rate", ": -log(u) / rate"),
      .summary = "Positive floats with the density rate * exp(-rate * x)." },
    { "random_cauchy",
      BY_INVERSE(3, "median, scale", ": median + scale * tan(pi * (u - 0.5))"),
      .summary = "Floats of Cauchy's distribution." },
    { "random_geometric",
      BY_INVERSE(2, "p", ": max(ceil(log(u) / log1p(-p)), 1)"),
      .summary = "As floats, the number of trials up to the first success, if "
                 "each succeeds with the chance p." },
    { "random_bernoulli", TAKES(2), .operands = "key, p",
      PARAMS({ "shape", ATTR_LIST }), .build = build_bernoulli,
      .summary = "Bools that are true with the chance p, to within 2^-32." },
    { "random_integers", TAKES(3), .operands = "key, low, high", DRAW_PARAMS,
      .build = build_integers,
      .summary = "Integers from low up to but not including high, converted "
                 "to a type. If the two are equal, any 64 bits." },
    { 0 },
};

/* SPDX-License-Identifier: MIT */
/* Those of StableHLO's elementwise ops that are made of others. */
#include <math.h>

#include "compiler/expand/formula.h"

/* Squares and multiplies, once for each bit that the exponent can have. */
static struct accel_value *integer_pow(struct call *call)
{
    struct accel_graph *graph = call->graph;
    enum accel_dtype dtype = call->draft.dtype;
    const struct accel_value *given = call->operands[1];
    struct accel_value *base = graph_convert(graph, call->operands[0], dtype);
    struct accel_value *exponent =
        graph_convert(graph, call->operands[1], dtype);
    struct accel_value *square = base;
    struct accel_value *power =
        formula(graph, "x, n: n & 1 ? x : 1", base, exponent);
    uint64_t bits = given->op->flags & OP_IMMEDIATE && given->dtype == dtype
                        ? (uint64_t)given->attr[SCALAR_LANE]
                        : UINT64_MAX;

    for (unsigned i = 1; i < 8 * accel_dtype_size(dtype) && bits >> i; i++) {
        struct accel_value *bit =
            graph_integer(graph, dtype, (int64_t)(UINT64_C(1) << i));

        square = formula(graph, "x: x * x", square);
        if (bits >> i & 1) {
            power = formula(graph, "p, x, n, bit: n & bit ? p * x : p", power,
                            square, exponent, bit);
        }
    }
    return formula(graph, "p, x, n: n < 0 & x != 1 & x != -1 ? 0 : p", power,
                   base, exponent);
}

struct accel_value *build_pow(struct call *call)
{
    BUILD_TRY(call->graph, node_promote(&call->draft, 0));
    return dtype_kind(call->draft.dtype) & KINDS_INTEGER ? integer_pow(call)
                                                         : call_add_node(call);
}

static struct accel_value *bitcast(struct accel_graph *graph,
                                   struct accel_value *x,
                                   enum qnpu_dtype_kind kind)
{
    return x ? accel_graph_op(
                   graph, "bitcast", OPERANDS(x),
                   ATTRS({ "dtype",
                           dtype_with(kind, accel_dtype_size(x->dtype)) }))
             : NULL;
}

static struct accel_value *build_to_bits(struct call *call)
{
    BUILD_TRY(call->graph, node_check_float(&call->draft, call->operands[0]));
    return bitcast(call->graph, call->operands[0], QNPU_KIND_SIGNED);
}

static struct accel_value *build_from_bits(struct call *call)
{
    enum accel_dtype dtype = call->operands[0]->dtype;

    if (dtype_is_float(dtype) || dtype_lane(dtype) != dtype) {
        return call_invalid(call, "it takes integers of 32 or 64 bits, not %s",
                            accel_dtype_name(dtype));
    }
    return bitcast(call->graph, call->operands[0], QNPU_KIND_FLOAT);
}

static struct accel_value *build_total_order(struct call *call)
{
    return formula(call->graph, "x: x < 0 ? x ^ like(-1, x) >> 1 : x",
                   build_to_bits(call));
}

static struct accel_value *build_reduce_precision(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = graph_widen(graph, call->operands[0]), *y = x;

    BUILD_TRY(graph, node_check_float(&call->draft, call->operands[0]));

    bool wide = dtype_is_wide(call->operands[0]->dtype);
    enum accel_dtype lane = wide ? ACCEL_F64 : ACCEL_F32;
    int64_t exponent_bits = call->args[0].integer;
    int64_t dropped = (wide ? 52 : 23) - call->args[1].integer;

    if (dropped > 0) {
        struct accel_value *count =
            graph_integer(graph, wide ? ACCEL_I64 : ACCEL_I32, dropped);

        y = formula(graph,
                    "x, n: b = to_bits(x); half = 1 << n - 1;"
                    "from_bits(b + half - 1 + (b >> n & 1) >> n << n)",
                    x, count);
    }
    if (exponent_bits < (wide ? 11 : 8)) {
        int bias = (1 << (exponent_bits - 1)) - 1;
        struct accel_value *least =
            accel_graph_scalar(graph, lane, ldexp(1, 1 - bias));
        struct accel_value *limit =
            accel_graph_scalar(graph, lane, ldexp(1, bias + 1));

        y = formula(graph,
                    "y, least, limit: a = abs(y);"
                    "a >= limit ? y * inf : a < least ? y * 0 : y",
                    y, least, limit);
    }
    return graph_convert(graph, formula(graph, "x, y: x == x ? y : x", x, y),
                         call->operands[0]->dtype);
}

const struct op arithmetic_ops[] = {
    { "gt", FORMULA(2, KINDS_ALL, "a, b", ": b < a"),
      .summary = "a > b, as a bool." },
    { "ge", FORMULA(2, KINDS_ALL, "a, b", ": b <= a"),
      .summary = "a >= b, as a bool." },
    { "clamp",
      FORMULA(3, KINDS_ALL, "low, x, high", ": min(max(x, low), high)"),
      .summary = "min(max(x, low), high)." },
    { "sign", FORMULA(1, KINDS_NUMBER, "x", ": 0 < x ? 1 : x < 0 ? -1 : x"),
      .summary = "1 or -1 by the sign of x; or x, if it is a zero or NaN." },
    { "is_finite", FORMULA(1, KINDS_FLOAT, "x", ": abs(x) < inf"),
      .summary = "Whether x is neither an infinity nor NaN." },
    { "round_away",
      FORMULA(1, KINDS_FLOAT, "x",
              ": t = trunc(x); abs(x - t) < 0.5 ? t : t + sign(x)"),
      .summary = "The nearest integer, with ties away from zero." },
    { "to_bits", TAKES(1), .operands = "x", .build = build_to_bits,
      .summary = "The bits of a float, as a signed integer of its size." },
    { "from_bits", TAKES(1), .operands = "x", .build = build_from_bits,
      .summary = "The f32 or f64 that has the bits of an integer." },
    { "total_order", TAKES(1), .operands = "x", .build = build_total_order,
      .summary = "Signed integers that compare as the floats x do in IEEE "
                 "754's total order." },
    { "reduce_precision", TAKES(1), .operands = "x",
      PARAMS({ "exponent_bits", ATTR_NUMBER, .min = 1, .max = INT32_MAX },
             { "mantissa_bits", ATTR_NUMBER, .max = INT32_MAX }),
      .build = build_reduce_precision,
      .summary = "x rounded to a float of this format, which has no "
                 "subnormals, and converted back." },
    { 0 },
};

/* SPDX-License-Identifier: MIT */
/* Ops on a float's sign, exponent and mantissa, such as ldexp and nextafter. */
#include "compiler/expand/formula.h"

/* Defines the layout of f32 or f64 in a formula that has the variable x. */
#define F32_FORMAT "places = 23; top = 0xff; bias = 127; least = 0x1p-126;"
#define F64_FORMAT "places = 52; top = 0x7ff; bias = 1023; least = 0x1p-1022;"
#define IN_FORMAT_OF(x, variables, text)                   \
    (dtype_is_wide((x)->dtype) ? variables F64_FORMAT text \
                               : variables F32_FORMAT text)

/* A subnormal is first scaled by 2^64, so that its exponent field is usable. */
#define SPLIT_BITS                                                  \
    "tiny = abs(x) < least; bits = to_bits(tiny ? x * 0x1p64 : x);" \
    "field = bits >> places & top; plain = x != 0 & is_finite(x);"

static struct accel_value *mantissa(struct call *call,
                                    struct accel_value *const *x)
{
    return formula(
        call->graph,
        IN_FORMAT_OF(
            x[0], "x:",
            SPLIT_BITS
            "plain ? from_bits(bits + (bias - 1 - field << places)) : x"),
        x[0]);
}

static struct accel_value *build_exponent(struct call *call)
{
    BUILD_TRY(call->graph, node_check_float(&call->draft, call->operands[0]));

    struct accel_value *x = graph_widen(call->graph, call->operands[0]);

    return formula(call->graph,
                   IN_FORMAT_OF(call->operands[0], "x:",
                                SPLIT_BITS "e = i32(field) - (bias - 1);"
                                           "plain ? (tiny ? e - 64 : e) : 0"),
                   x);
}

/*
 * Multiplies the mantissa by two powers of two, each with half of the exponent.
 * The first product is exact, so the result is rounded only once.
 */
static struct accel_value *build_ldexp(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *n = call->operands[1];

    BUILD_TRY(graph, node_check_float(&call->draft, x));
    if (!(dtype_kind(n->dtype) & KINDS_INTEGER)) {
        return call_invalid(call, "the exponent is %s, not an integer",
                            accel_dtype_name(n->dtype));
    }
    n = formula(graph, "n: i32(min(max(f32(n), -4096), 4096))", n);

    struct accel_value *scaled = formula(
        graph,
        IN_FORMAT_OF(x, "x, n:",
                     "e = min(max(exponent(x) + n, 2 - 2 * bias), 2 * bias);"
                     "e = like(e, to_bits(x)); half = e / 2;"
                     "mantissa(x) * from_bits(half + bias << places) *"
                     "from_bits(e - half + bias << places)"),
        graph_widen(graph, x), n);

    return graph_convert(graph, scaled, x->dtype);
}

/* For floats of one sign, adding 1 to the bits gives the next magnitude up. */
static struct accel_value *build_next_after(struct call *call)
{
    struct accel_graph *graph = call->graph;

    BUILD_TRY(graph, node_promote(&call->draft, 0));
    BUILD_TRY(graph, node_check_float(&call->draft, &call->draft));

    enum accel_dtype dtype = call->draft.dtype;
    struct accel_value *a = graph_convert(graph, call->operands[0], dtype);
    struct accel_value *b = graph_convert(graph, call->operands[1], dtype);
    struct accel_value *bits =
        formula(graph,
                "a, b: bits = to_bits(a == 0 ? like(copy_sign(a, b), a) : a);"
                "a == 0 | (a < b) == (0 < a) ? bits + 1 : bits - 1",
                a, b);
    struct accel_value *next = accel_graph_op(graph, "bitcast", OPERANDS(bits),
                                              ATTRS({ "dtype", dtype }));

    return formula(
        graph, "a, b, next: like(a != a ? a : a == b | b != b ? b : next, a)",
        a, b, next);
}

const struct op float_part_ops[] = {
    { "sign_bit", FORMULA(1, KINDS_FLOAT, "x", ": to_bits(x) < 0"),
      .summary = "Whether the sign bit is set, as it is in -0." },
    { "copy_sign",
      FORMULA(2, KINDS_FLOAT, "a, b", ": sign_bit(b) ? -abs(a) : abs(a)"),
      .summary = "The magnitude of a, with the sign of b." },
    { "mantissa", EXPANSION(1, KINDS_FLOAT, "x", mantissa),
      .summary = "The fraction that C's frexp() returns." },
    { "exponent", TAKES(1), .operands = "x", .build = build_exponent,
      .summary = "The power of two that C's frexp() gives, as an i32." },
    { "ldexp", TAKES(2), .operands = "x, n", .build = build_ldexp,
      .summary = "x times 2 to the power of the integer n." },
    { "next_after", TAKES(2), .operands = "a, b", .build = build_next_after,
      .summary = "The float after a in the direction of b." },
    { 0 },
};

/* SPDX-License-Identifier: MIT */
/*
 * The primitive elementwise ops. Each is a row of the table at the end, and a
 * lowering to the steps of a generated kernel.
 */
#include <math.h>

#include "compiler/backend/tile_program.h"
#include "compiler/ir/call.h"

static enum accel_status infer_elementwise(struct accel_value *node)
{
    TRY(node_promote(node, 0));
    TRY(node_check_kind(node, node));
    return node_broadcast_inputs(node);
}

/* accel_graph_binary() asks for u8. */
static enum accel_status infer_comparison(struct accel_value *node)
{
    enum accel_dtype dtype = node->dtype == ACCEL_BOOL ? ACCEL_BOOL : ACCEL_U8;

    TRY(infer_elementwise(node));
    node->dtype = dtype;
    return ACCEL_OK;
}

static struct accel_value *build_comparison(struct call *call)
{
    call->draft.dtype = ACCEL_BOOL;
    return call_add_node(call);
}

static unsigned expand_elementwise(struct tile_program *tiles,
                                   const struct accel_value *node,
                                   const unsigned *inputs)
{
    enum accel_dtype dtype = dtype_common(
        node->inputs[0]->dtype, node->inputs[node->input_count - 1]->dtype);
    unsigned x[2];

    for (unsigned i = 0; i < node->input_count; i++) {
        x[i] = tile_convert(tiles, inputs[i], dtype_lane(dtype));
    }
    return tile_convert(tiles, node->op->compute(tiles, dtype, x),
                        dtype_lane(node->dtype));
}

/* @x holds the operands, whose common type is @dtype. */
#define LOWERING(name)                                       \
    static unsigned lower_##name(struct tile_program *tiles, \
                                 enum accel_dtype dtype, const unsigned *x)

#define UNARY_LOWERING(name, code)                         \
    LOWERING(name)                                         \
    {                                                      \
        return tile_unary(tiles, QNPU_UNARY_##code, x[0]); \
    }

#define BINARY_LOWERING(name, on_float, on_signed, on_unsigned)             \
    LOWERING(name)                                                          \
    {                                                                       \
        return tile_binary(tiles,                                           \
                           tile_choose(tiles, x[0], QNPU_BINARY_##on_float, \
                                       QNPU_BINARY_##on_signed,             \
                                       QNPU_BINARY_##on_unsigned),          \
                           x[0], x[1]);                                     \
    }

/* clang-format off */
UNARY_LOWERING(cbrt, CBRT)
UNARY_LOWERING(ceil, CEIL)
UNARY_LOWERING(cos, COS)
UNARY_LOWERING(erf, ERF)
UNARY_LOWERING(erfc, ERFC)
UNARY_LOWERING(exp, EXP)
UNARY_LOWERING(expm1, EXPM1)
UNARY_LOWERING(floor, FLOOR)
UNARY_LOWERING(log, LOG)
UNARY_LOWERING(log1p, LOG1P)
UNARY_LOWERING(recip, RECIP)
UNARY_LOWERING(round, ROUND)
UNARY_LOWERING(rsqrt, RSQRT)
UNARY_LOWERING(sigmoid, SIGMOID)
UNARY_LOWERING(sin, SIN)
UNARY_LOWERING(sqrt, SQRT)
UNARY_LOWERING(tan, TAN)
UNARY_LOWERING(tanh, TANH)
UNARY_LOWERING(trunc, TRUNC)

BINARY_LOWERING(add, ADD, IADD, IADD)
BINARY_LOWERING(and, AND, AND, AND)
BINARY_LOWERING(atan2, ATAN2, ATAN2, ATAN2)
BINARY_LOWERING(div, DIV, IDIV, UDIV)
BINARY_LOWERING(eq, EQ, IEQ, IEQ)
BINARY_LOWERING(le, LE, ILE, ULE)
BINARY_LOWERING(lt, LT, ILT, ULT)
BINARY_LOWERING(max, MAX, IMAX, UMAX)
BINARY_LOWERING(min, MIN, IMIN, UMIN)
BINARY_LOWERING(mul, MUL, IMUL, IMUL)
BINARY_LOWERING(ne, NE, INE, INE)
BINARY_LOWERING(or, OR, OR, OR)
BINARY_LOWERING(pow, POW, POW, POW)
BINARY_LOWERING(rem, REM, IREM, UREM)
BINARY_LOWERING(sub, SUB, ISUB, ISUB)
BINARY_LOWERING(xor, XOR, XOR, XOR)
/* clang-format on */

static unsigned with_number(struct tile_program *tiles,
                            enum qnpu_tile_binary op, unsigned a, double number)
{
    return tile_binary(tiles, op, a, tile_number(tiles, a, number));
}

LOWERING(neg)
{
    if (dtype_is_float(dtype)) {
        return tile_unary(tiles, QNPU_UNARY_NEG, *x);
    }
    return tile_binary(tiles, QNPU_BINARY_ISUB, tile_number(tiles, *x, 0), *x);
}

LOWERING(abs)
{
    if (dtype_is_float(dtype)) {
        return tile_unary(tiles, QNPU_UNARY_ABS, *x);
    }
    if (dtype_kind(dtype) == QNPU_KIND_UNSIGNED) {
        return *x;
    }
    return tile_binary(tiles, QNPU_BINARY_IMAX, *x, lower_neg(tiles, dtype, x));
}

LOWERING(relu)
{
    return lower_max(tiles, dtype,
                     (unsigned[]){ *x, tile_number(tiles, *x, 0) });
}

LOWERING(not )
{
    return with_number(tiles, QNPU_BINARY_XOR, *x,
                       dtype == ACCEL_BOOL ? 1 : -1);
}

static int bits_in(enum accel_dtype dtype)
{
    return 8 * (int)accel_dtype_size(dtype);
}

/* Extends the bits of a narrow integer as those of this @kind are. */
static unsigned extend(struct tile_program *tiles, enum accel_dtype dtype,
                       unsigned a, enum qnpu_dtype_kind kind)
{
    return dtype_kind(dtype) == kind
               ? a
               : tile_round(tiles, a,
                            dtype_with(kind, accel_dtype_size(dtype)));
}

LOWERING(popcount)
{
    return tile_unary(tiles, QNPU_UNARY_POPCOUNT,
                      extend(tiles, dtype, *x, QNPU_KIND_UNSIGNED));
}

LOWERING(clz)
{
    int spare = bits_in(dtype_lane(dtype)) - bits_in(dtype);
    unsigned zeros = tile_unary(tiles, QNPU_UNARY_CLZ,
                                extend(tiles, dtype, *x, QNPU_KIND_UNSIGNED));

    return spare ? with_number(tiles, QNPU_BINARY_ISUB, zeros, spare) : zeros;
}

/* The TPC takes a count modulo the lane's width, but too large a one gives 0.
 */
static unsigned shift_in_zeros(struct tile_program *tiles,
                               enum accel_dtype dtype, enum qnpu_tile_binary op,
                               unsigned a, unsigned count)
{
    const struct tile_step *step = &tiles->steps[count];
    unsigned shifted = tile_binary(tiles, op, a, count);

    if (step->kind == STEP_IMMEDIATE && step->bits < (size_t)bits_in(dtype)) {
        return shifted;
    }

    unsigned fits = with_number(tiles, QNPU_BINARY_ULT, count, bits_in(dtype));

    return tile_select(tiles, fits, shifted, tile_number(tiles, a, 0));
}

LOWERING(shl)
{
    return shift_in_zeros(tiles, dtype, QNPU_BINARY_SHL, x[0], x[1]);
}

LOWERING(shr)
{
    return shift_in_zeros(tiles, dtype, QNPU_BINARY_SHR,
                          extend(tiles, dtype, x[0], QNPU_KIND_UNSIGNED), x[1]);
}

LOWERING(sar)
{
    unsigned count =
        with_number(tiles, QNPU_BINARY_UMIN, x[1], bits_in(dtype) - 1);

    return tile_binary(tiles, QNPU_BINARY_SAR,
                       extend(tiles, dtype, x[0], QNPU_KIND_SIGNED), count);
}

static unsigned times(struct tile_program *tiles, unsigned a, unsigned b)
{
    return tile_binary(tiles, QNPU_BINARY_MUL, a, b);
}

static unsigned affine(struct tile_program *tiles, unsigned x, double scale,
                       double shift)
{
    unsigned a = tile_number(tiles, x, scale);
    unsigned b = tile_number(tiles, x, shift);

    return tile_ternary(tiles, QNPU_TERNARY_FMA, x, a, b);
}

LOWERING(silu)
{
    return times(tiles, *x, tile_unary(tiles, QNPU_UNARY_SIGMOID, *x));
}

LOWERING(gelu)
{
    unsigned scaled = with_number(tiles, QNPU_BINARY_MUL, *x, M_SQRT1_2);
    unsigned erf = tile_unary(tiles, QNPU_UNARY_ERF, scaled);

    return times(tiles, *x, affine(tiles, erf, 0.5, 0.5));
}

/*
 * (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
 */
LOWERING(gelu_tanh)
{
    const double linear = 2 * M_2_SQRTPI * M_SQRT1_2;
    unsigned slope =
        affine(tiles, times(tiles, *x, *x), linear * 0.044715, linear);
    unsigned gate =
        tile_unary(tiles, QNPU_UNARY_SIGMOID, times(tiles, *x, slope));

    return times(tiles, *x, gate);
}

#define ROW(count, names, kinds_, lowering, ...)                       \
    TAKES(count), .operands = (names), .kinds = KINDS_##kinds_,        \
                  .expand = expand_elementwise, .compute = (lowering), \
                  .summary = __VA_ARGS__
#define UNARY(name, kinds, ...)                              \
    {                                                        \
#name, .infer = infer_elementwise,                   \
               ROW(1, "x", kinds, lower_##name, __VA_ARGS__) \
    }
#define BINARY(name, kinds, ...)                                \
    {                                                           \
#name, .infer = infer_elementwise,                      \
               ROW(2, "a, b", kinds, lower_##name, __VA_ARGS__) \
    }
#define COMPARISON(name, summary)                                     \
    {                                                                 \
#name, OP_EXACT, .compares = true, .infer = infer_comparison, \
                         .build = build_comparison,                   \
                         ROW(2, "a, b", ALL, lower_##name, summary)   \
    }
#define COMMUTES .commutes = true
#define EXACT .flags = OP_EXACT

/* clang-format off */
const struct op elementwise_ops[] = {
    UNARY(abs, NUMBER, "The absolute value. That of the least integer is itself."),
    UNARY(cbrt, FLOAT, "The cube root."),
    UNARY(ceil, FLOAT, "x rounded up."),
    UNARY(clz, INTEGER, "The number of leading zero bits."),
    UNARY(cos, FLOAT, "The cosine."),
    UNARY(erf, FLOAT, "The error function."),
    UNARY(erfc, FLOAT, "1 - erf(x)."),
    UNARY(exp, FLOAT, "e to the power x."),
    UNARY(expm1, FLOAT, "exp(x) - 1."),
    UNARY(floor, FLOAT, "x rounded down."),
    UNARY(gelu, FLOAT, "x times the normal distribution function of x."),
    UNARY(gelu_tanh, FLOAT, "The approximation of gelu that uses tanh."),
    UNARY(log, FLOAT, "The natural logarithm."),
    UNARY(log1p, FLOAT, "log(1 + x)."),
    UNARY(neg, NUMBER, "-x."),
    UNARY(not, BITS, "The complement of a bool, or of each bit."),
    UNARY(popcount, INTEGER, "The number of bits that are set."),
    UNARY(recip, FLOAT, "1 / x."),
    UNARY(relu, NUMBER, "max(x, 0).", EXACT),
    UNARY(round, FLOAT, "The nearest integer, with ties to even."),
    UNARY(rsqrt, FLOAT, "1 / sqrt(x)."),
    UNARY(sigmoid, FLOAT, "1 / (1 + exp(-x))."),
    UNARY(silu, FLOAT, "x * sigmoid(x)."),
    UNARY(sin, FLOAT, "The sine."),
    UNARY(sqrt, FLOAT, "The square root."),
    UNARY(tan, FLOAT, "The tangent."),
    UNARY(tanh, FLOAT, "The hyperbolic tangent."),
    UNARY(trunc, FLOAT, "x rounded toward zero."),

    BINARY(add, ALL, "a + b. For bools it is a or b.", .flags = OP_ADDS, COMMUTES),
    BINARY(and, BITS, "The bitwise and.", EXACT, COMMUTES),
    BINARY(atan2, FLOAT, "The angle of the point (b, a), as in C."),
    BINARY(div, NUMBER, "a / b. Integers round toward zero, and a / 0 has all bits set."),
    BINARY(max, ALL, "The larger, or NaN if either is.", EXACT, COMMUTES),
    BINARY(min, ALL, "The smaller, or NaN if either is.", EXACT, COMMUTES),
    BINARY(mul, ALL, "a * b. For bools it is a and b.", .flags = OP_MULTIPLIES | OP_LINEAR, COMMUTES),
    BINARY(or, BITS, "The bitwise or.", EXACT, COMMUTES),
    BINARY(pow, FLOAT, "a to the power b, for integers too. An integer to a negative power rounds toward zero.", .build = build_pow),
    BINARY(rem, NUMBER, "The exact remainder, with the sign of a. An integer a % 0 is a.", EXACT),
    BINARY(sar, INTEGER, "a shifted right by b bits, repeating its top bit. b counts as unsigned."),
    BINARY(shl, INTEGER, "a shifted left by b bits. b counts as unsigned."),
    BINARY(shr, INTEGER, "a shifted right by b bits, with zeros. b counts as unsigned."),
    BINARY(sub, NUMBER, "a - b."),
    BINARY(xor, BITS, "The bitwise exclusive or.", EXACT, COMMUTES),

    COMPARISON(eq, "a == b, as a bool."),
    COMPARISON(le, "a <= b, as a bool."),
    COMPARISON(lt, "a < b, as a bool."),
    COMPARISON(ne, "a != b, as a bool."),
    { 0 },
};
/* clang-format on */

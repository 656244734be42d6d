/* SPDX-License-Identifier: MIT */
/*
 * The TPC's F extension, exact in every rounding mode and flag on any host.
 *
 * Each operation is done in double, in such a way that the result equals a
 * float, or the midpoint of two, only if the exact result does. Rounding that
 * double with integer arithmetic then gives the correctly rounded result.
 */
#include "tpc.h"

#include <math.h>
#include <string.h>

enum rounding {
    NEAREST_EVEN,
    TOWARD_ZERO,
    DOWN,
    UP,
    NEAREST_AWAY,
    DYNAMIC = 7,
};

enum flag {
    INEXACT = 1,
    UNDERFLOWED = 2,
    OVERFLOWED = 4,
    DIVIDED_BY_ZERO = 8,
    INVALID = 16,
};

/* OP-FP's funct7. */
enum operation {
    FADD = 0x00,
    FSUB = 0x04,
    FMUL = 0x08,
    FDIV = 0x0c,
    FSGNJ = 0x10,
    FMINMAX = 0x14,
    FSQRT = 0x2c,
    FCOMPARE = 0x50,
    FCVT_TO_INT = 0x60,
    FCVT_FROM_INT = 0x68,
    FMV_TO_INT = 0x70,
    FMV_FROM_INT = 0x78,
};

#define SIGN 0x80000000U
#define INFINITE 0x7f800000U
#define QUIET 0x00400000U
#define LEAST_NORMAL 0x00800000U
#define CANONICAL_NAN (INFINITE | QUIET)

#define FLOAT_FRACTION 23
#define DOUBLE_FRACTION 52
#define DROPPED_BITS (DOUBLE_FRACTION - FLOAT_FRACTION)
#define BIAS_DIFFERENCE (1023 - 127)

static double widen(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof(value));
    return value;
}

static uint64_t bits_of(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

static bool is_nan(uint32_t bits)
{
    return (bits & ~SIGN) > INFINITE;
}

static bool is_signalling(uint32_t bits)
{
    return is_nan(bits) && !(bits & QUIET);
}

/* @magnitude / 2^@shift, rounded; @shift is from 1 to 63. */
static uint64_t shift_rounding(uint64_t magnitude, unsigned shift,
                               bool negative, unsigned mode)
{
    uint64_t half = UINT64_C(1) << (shift - 1), bias;

    switch (mode) {
    case NEAREST_EVEN:
        bias = half - 1 + (magnitude >> shift & 1);
        break;
    case NEAREST_AWAY:
        bias = half;
        break;
    default:
        bias = mode == (negative ? DOWN : UP) ? 2 * half - 1 : 0;
    }
    return (magnitude + bias) >> shift;
}

static uint32_t overflow(bool negative, unsigned mode, uint32_t *flags)
{
    bool stays_finite = mode == TOWARD_ZERO || mode == (negative ? UP : DOWN);

    *flags |= OVERFLOWED | INEXACT;
    return (negative ? SIGN : 0) | (INFINITE - stays_finite);
}

/* @value is not a NaN. No operation on floats gives a subnormal double. */
static uint32_t narrow(double value, unsigned mode, uint32_t *flags)
{
    uint64_t bits = bits_of(value), one = UINT64_C(1) << DOUBLE_FRACTION;
    uint64_t significand = (bits & (one - 1)) | one, rounded;
    int exponent = (int)(bits >> DOUBLE_FRACTION & 0x7ff) - BIAS_DIFFERENCE;
    bool negative = bits >> 63;
    uint32_t sign = negative ? SIGN : 0;
    unsigned shift = DROPPED_BITS;

    if (value == 0 || isinf(value)) {
        return sign | (value == 0 ? 0 : INFINITE);
    }
    rounded = shift_rounding(significand, shift, negative, mode);
    if (exponent > 0) {
        /* The leading bit, and any carry out of it, add to the exponent. */
        rounded += (uint64_t)(exponent - 1) << FLOAT_FRACTION;
        if (rounded >= INFINITE) {
            return overflow(negative, mode, flags);
        }
        *flags |= significand << (64 - shift) ? INEXACT : 0;
    } else {
        /* Tininess is judged after rounding, as if exponents had no bound. */
        bool tiny = exponent < 0 || rounded < 2 * LEAST_NORMAL;

        shift = qnpu_min(shift + 1 - exponent, 63);
        rounded = shift_rounding(significand, shift, negative, mode);
        if (significand << (64 - shift)) {
            *flags |= INEXACT | (tiny ? UNDERFLOWED : 0);
        }
    }
    return sign | rounded;
}

/* The sum, rounded to odd: if it is inexact, its last bit is set. */
static double add(double a, double b, unsigned mode)
{
    double sum = a + b, part = sum - a;
    double error = (a - (sum - part)) + (b - part);
    uint64_t bits = bits_of(sum);

    if (sum == 0) {
        /* Terms that cancel give -0 when rounding down, and +0 otherwise. */
        return mode == DOWN ? -(-a - b) : sum;
    }
    if (isfinite(sum) && error != 0 && !(bits & 1)) {
        bits += (error > 0) == (sum > 0) ? 1 : -1;
        memcpy(&sum, &bits, sizeof(sum));
    }
    return sum;
}

/* Rounds the result of an operation on @a, @b and @c; unused ones are zero. */
static uint32_t finish(double result, uint32_t a, uint32_t b, uint32_t c,
                       unsigned mode, uint32_t *flags)
{
    if (!isnan(result)) {
        return narrow(result, mode, flags);
    }
    if (is_signalling(a) || is_signalling(b) || is_signalling(c) ||
        !(is_nan(a) || is_nan(b) || is_nan(c))) {
        *flags |= INVALID;
    }
    return CANONICAL_NAN;
}

static uint32_t fused(unsigned opcode, uint32_t a, uint32_t b, uint32_t c,
                      unsigned mode, uint32_t *flags)
{
    double product = widen(a) * widen(b), addend = widen(c);

    /* Infinity times zero is invalid even beside a quiet NaN. */
    if (isnan(product) && !is_nan(a) && !is_nan(b)) {
        *flags |= INVALID;
    }
    if (opcode == QNPU_RV_NMSUB || opcode == QNPU_RV_NMADD) {
        product = -product;
    }
    if (opcode == QNPU_RV_MSUB || opcode == QNPU_RV_NMADD) {
        addend = -addend;
    }
    return finish(add(product, addend, mode), a, b, c, mode, flags);
}

/*
 * Products are exact in double. An inexact quotient or root is further from any
 * 25-bit number than rounding to double could move it.
 */
static uint32_t arithmetic(unsigned operation, uint32_t a, uint32_t b,
                           unsigned mode, uint32_t *flags)
{
    double left = widen(a), right = widen(b), result;

    switch (operation) {
    case FADD:
        result = add(left, right, mode);
        break;
    case FSUB:
        result = add(left, -right, mode);
        break;
    case FMUL:
        result = left * right;
        break;
    case FDIV:
        if (right == 0 && left != 0 && isfinite(left)) {
            *flags |= DIVIDED_BY_ZERO;
        }
        result = left / right;
        break;
    default:
        result = left < 0 ? NAN : sqrt(left);
    }
    return finish(result, a, b, 0, mode, flags);
}

static uint32_t min_max(bool max, uint32_t a, uint32_t b, uint32_t *flags)
{
    if (is_signalling(a) || is_signalling(b)) {
        *flags |= INVALID;
    }
    if (is_nan(a) || is_nan(b)) {
        return !is_nan(a) ? a : !is_nan(b) ? b : CANONICAL_NAN;
    }
    if (widen(a) == widen(b)) {
        /* -0 is below +0. */
        return max ? a & b : a | b;
    }
    return (widen(a) > widen(b)) == max ? a : b;
}

/* funct3 is 0 for <=, 1 for < and 2 for ==. */
static bool compare(unsigned funct3, uint32_t a, uint32_t b, uint32_t *flags)
{
    if (is_nan(a) || is_nan(b)) {
        if (funct3 != 2 || is_signalling(a) || is_signalling(b)) {
            *flags |= INVALID;
        }
        return false;
    }
    return (funct3 != 1 && widen(a) == widen(b)) ||
           (funct3 != 2 && widen(a) < widen(b));
}

static unsigned classify(uint32_t bits)
{
    uint32_t magnitude = bits & ~SIGN;
    /* Zero, subnormal, normal, infinite. */
    unsigned rank =
        (magnitude > 0) + (magnitude >= LEAST_NORMAL) + (magnitude == INFINITE);

    if (is_nan(bits)) {
        return is_signalling(bits) ? 1U << 8 : 1U << 9;
    }
    return 1U << (bits & SIGN ? 3 - rank : 4 + rank);
}

/* @format is rs2 of a conversion: bit 0 for unsigned, bit 1 for 64 bits. */
static uint64_t to_integer(unsigned format, uint32_t bits, unsigned mode,
                           uint32_t *flags)
{
    bool is_unsigned = format & 1, negative = bits & SIGN && !is_nan(bits);
    uint64_t most = UINT64_MAX >> ((format & 2 ? 0 : 32) + !is_unsigned);
    uint64_t limit = !negative ? most : is_unsigned ? 0 : most + 1;
    double size = widen(bits & ~SIGN);
    bool in_range = size < 0x1p64;
    uint64_t magnitude = 0;

    if (size < 0x1p24) {
        /* In units of 2^-32, with a sticky bit for what is smaller still. */
        uint64_t fixed = size * 0x1p32;

        fixed |= fixed != size * 0x1p32;
        magnitude = shift_rounding(fixed, 32, negative, mode);
    } else if (in_range) {
        magnitude = size;
    }
    if (!in_range || magnitude > limit) {
        *flags |= INVALID;
        magnitude = limit;
    } else if (magnitude != size) {
        *flags |= INEXACT;
    }
    magnitude = negative ? -magnitude : magnitude;
    return format & 2 ? magnitude : (uint64_t)(int32_t)magnitude;
}

static uint32_t from_integer(unsigned format, uint64_t value, unsigned mode,
                             uint32_t *flags)
{
    bool negative;

    if (!(format & 2)) {
        value = format & 1 ? (uint32_t)value : (uint64_t)(int32_t)value;
    }
    negative = !(format & 1) && (int64_t)value < 0;
    value = negative ? -value : value;
    if (value >> (DOUBLE_FRACTION + 1)) {
        /* Fold the bits that double would round away into a sticky one. */
        value = (value | ((value & 0x7ff) + 0x7ff)) & ~UINT64_C(0x7ff);
    }
    return narrow(negative ? -(double)value : (double)value, mode, flags);
}

/* The instructions whose funct3 is a rounding mode. False if illegal. */
static bool run_rounding(struct qnpu_core *core, uint32_t insn)
{
    unsigned mode = QNPU_FUNCT3(insn), rd = QNPU_RD(insn), rs2 = QNPU_RS2(insn);
    uint32_t a = core->f[QNPU_RS1(insn)], *flags = &core->fflags;
    unsigned operation = QNPU_FUNCT7(insn);

    mode = mode == DYNAMIC ? core->frm : mode;
    if (mode > NEAREST_AWAY || QNPU_FUNCT2(insn)) {
        return false;
    }
    if (QNPU_OPCODE(insn) != QNPU_RV_OP_FP) {
        core->f[rd] = fused(QNPU_OPCODE(insn), a, core->f[rs2],
                            core->f[QNPU_RS3(insn)], mode, flags);
    } else if (operation <= FDIV) {
        core->f[rd] = arithmetic(operation, a, core->f[rs2], mode, flags);
    } else if (operation == FSQRT && rs2 == 0) {
        core->f[rd] = arithmetic(operation, a, 0, mode, flags);
    } else if (operation == FCVT_TO_INT && rs2 < 4) {
        core->x[rd] = to_integer(rs2, a, mode, flags);
    } else if (operation == FCVT_FROM_INT && rs2 < 4) {
        core->f[rd] = from_integer(rs2, core->x[QNPU_RS1(insn)], mode, flags);
    } else {
        return false;
    }
    return true;
}

/* The instructions whose funct3 selects a variant. False if illegal. */
static bool run_exact(struct qnpu_core *core, uint32_t insn)
{
    unsigned funct3 = QNPU_FUNCT3(insn), rd = QNPU_RD(insn);
    unsigned operation = QNPU_FUNCT7(insn), rs2 = QNPU_RS2(insn);
    uint32_t a = core->f[QNPU_RS1(insn)], b = core->f[rs2];

    if (operation == FSGNJ && funct3 < 3) {
        b = funct3 == 0 ? b : funct3 == 1 ? ~b : a ^ b;
        core->f[rd] = (a & ~SIGN) | (b & SIGN);
    } else if (operation == FMINMAX && funct3 < 2) {
        core->f[rd] = min_max(funct3, a, b, &core->fflags);
    } else if (operation == FCOMPARE && funct3 < 3) {
        core->x[rd] = compare(funct3, a, b, &core->fflags);
    } else if (operation == FMV_TO_INT && funct3 < 2 && rs2 == 0) {
        core->x[rd] = funct3 ? classify(a) : (uint64_t)(int32_t)a;
    } else if (operation == FMV_FROM_INT && funct3 == 0 && rs2 == 0) {
        core->f[rd] = core->x[QNPU_RS1(insn)];
    } else {
        return false;
    }
    return true;
}

bool qnpu_tpc_float(const struct qnpu_tpc *tpc, uint32_t insn)
{
    return (QNPU_OPCODE(insn) == QNPU_RV_OP_FP && run_exact(tpc->core, insn)) ||
           run_rounding(tpc->core, insn) || qnpu_tpc_illegal(tpc, insn);
}

/* SPDX-License-Identifier: MIT */
/* Elementwise ops, casts and reductions by their definitions. */
#include "definitions.h"

#include <float.h>
#include <string.h>
#include <tgmath.h>

/* Wide enough for any element, and it wraps. */
typedef unsigned __int128 word;

static uint64_t bits_of(real x)
{
    return x < 0 ? -(uint64_t)-x : (uint64_t)x;
}

real e4m3_largest = 448;

static real narrow_load(enum accel_dtype dtype, const void *element)
{
    real x = element_load(dtype, element);

    if (dtype == ACCEL_E4M3 && fabs(x) > e4m3_largest) {
        return fabs(x) == 256 ? x * INFINITY : NAN;
    }
    return x;
}

real real_load(enum accel_dtype dtype, const void *element)
{
    size_t size = accel_dtype_size(dtype), spare = 64 - 8 * size;
    union {
        uint64_t bits;
        double f64;
        float f32;
    } x = { 0 };

    memcpy(&x, element, size);
    switch (qnpu_dtype_info(dtype)->kind) {
    case QNPU_KIND_FLOAT:
        return size == 8 ? x.f64 : size == 4 ? x.f32 : narrow_load(dtype, &x);
    case QNPU_KIND_SIGNED:
        return (int64_t)(x.bits << spare) >> spare;
    default:
        return x.bits;
    }
}

/* Rounds to odd, so that rounding the result again is as good as once. */
static double to_odd_double(real value)
{
    double nearest = (double)value;
    uint64_t bits;

    memcpy(&bits, &nearest, sizeof(bits));
    return nearest == value || bits % 2 || isnan(value)
               ? nearest
               : nextafter(nearest, value > nearest ? HUGE_VAL : -HUGE_VAL);
}

void real_store(enum accel_dtype dtype, void *element, real value)
{
    size_t size = accel_dtype_size(dtype);

    if (dtype == ACCEL_F64) {
        memcpy(element, &(double){ (double)value }, size);
    } else if (dtype == ACCEL_F32) {
        memcpy(element, &(float){ (float)value }, size);
    } else if (dtype == ACCEL_E4M3 && e4m3_largest == 240 &&
               fabs(value) > 240) {
        element_store(dtype, element,
                      copysign(isinf(value) ? 256 : 240, (double)value));
    } else if (is_float(dtype)) {
        /* element_store() saturates, as only FP8 does. */
        real limit = dtype == ACCEL_F16 ? 65520 : 0x1.ffp127L;

        element_store(dtype, element,
                      to_odd_double(size == 2 && fabs(value) >= limit
                                        ? value * INFINITY
                                        : value));
    } else {
        uint64_t bits = dtype == ACCEL_BOOL ? value != 0 : bits_of(value);

        memcpy(element, &bits, size);
    }
}

real as_type(enum accel_dtype dtype, real value)
{
    uint64_t element;

    real_store(dtype, &element, value);
    return real_load(dtype, &element);
}

real extreme_value(enum accel_dtype dtype, size_t index)
{
    static const real floats[EXTREME_VALUES] = {
        0,         -0.0,    1,        -1,         0.5,      -0.5,      1.5,
        2.5,       -2.5,    3,        0.1L,       -7.3L,    1e-3L,     1e-20L,
        0x1p-130L, 200,     -88.5,    65504,      3e9,      -3e9,      1e19L,
        3e38L,     -1e300L, 16777217, 0.4999999L, INFINITY, -INFINITY, NAN,
    };
    static const real integers[EXTREME_VALUES] = {
        0,           1,           -1,       2,
        -2,          3,           7,        8,
        15,          16,          31,       32,
        63,          64,          127,      -128,
        255,         32767,       -32768,   65535,
        0x7fffffff,  -0x1p31,     0x1p32L,  0x1p32L + 1,
        0x1p53L + 1, 0x1p63L - 1, -0x1p63L, -12345678901,
    };
    real value = is_float(dtype) ? floats[index] : integers[index];

    /* E4M3 has no infinity, and on some chips it ends at 240. */
    return as_type(dtype,
                   dtype == ACCEL_E4M3 && fabs(value) > 240 ? 240 : value);
}

const struct precision *precision_of(enum accel_dtype dtype)
{
    static const struct precision f32 = { FLT_EPSILON / 2, FLT_MIN, FLT_MAX };
    static const struct precision f64 = { DBL_EPSILON / 2, DBL_MIN, DBL_MAX };

    return dtype == ACCEL_F64 ? &f64 : &f32;
}

bool is_same(real a, real b)
{
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

bool is_within(enum accel_dtype dtype, real got, real exact, real tolerance)
{
    if (!is_float(dtype)) {
        return tolerance > 0 || got == exact || got == as_type(dtype, exact);
    }
    if (is_same(got, exact) || isinf(tolerance)) {
        return true;
    }
    if (tolerance == 0 || !isfinite(exact)) {
        return is_same(got, as_type(dtype, exact));
    }
    return fabs(got - exact) <= tolerance ||
           (as_type(dtype, exact - tolerance) <= got &&
            got <= as_type(dtype, exact + tolerance));
}

struct integer_operands {
    real a, b;
    /* Their bits, extended with zeros. */
    word x, y;
    unsigned bits;
};

static word sign_extended(word x, unsigned bits)
{
    return x >> (bits - 1) ? x | ~(word)0 << bits : x;
}

static real wrapped(word x)
{
    return (uint64_t)x;
}

static real power(const struct integer_operands *o)
{
    word result = 1;

    if (o->b < 0 && fabs(o->a) != 1) {
        return 0;
    }
    for (int bit = 63; bit >= 0; bit--) {
        result *= o->y >> bit & 1 ? result * o->x : result;
    }
    return wrapped(result);
}

/* IEEE 754's maximum and minimum, in which -0 is below +0. */
static real extreme(real a, real b, bool larger)
{
    if (isnan(a) || isnan(b)) {
        return NAN;
    }
    return (a > b || (a == b && signbit(b))) == larger ? a : b;
}

/* A constant in the type of the expression. */
#define K(number) ((__typeof__(a))number##L)
#define ROOT_HALF K(0.707106781186547524400844362104849039)
#define ROOT_2_OVER_PI K(0.797884560802865355879892119868763737)
#define SMOOTH (APPROXIMATE | MONOTONE)
#define ORDERS (GIVES_BOOL | MONOTONE)

/* The name, operands, kinds and traits; the value for floats, and for others.
 */
/* clang-format off */
#define OPS(X) \
    X(abs, 1, NUMBERS, 0, fabs(a), fabs(o->a)) \
    X(cbrt, 1, FLOATS, SMOOTH, cbrt(a), 0) \
    X(ceil, 1, FLOATS, MONOTONE, ceil(a), 0) \
    X(clz, 1, INTEGERS, 0, 0, \
      o->x ? __builtin_clzll(o->x) - (64 - o->bits) : o->bits) \
    X(cos, 1, FLOATS, APPROXIMATE, cos(a), 0) \
    X(erf, 1, FLOATS, SMOOTH, erf(a), 0) \
    X(erfc, 1, FLOATS, SMOOTH, erfc(a), 0) \
    X(exp, 1, FLOATS, SMOOTH, exp(a), 0) \
    X(expm1, 1, FLOATS, SMOOTH, expm1(a), 0) \
    X(floor, 1, FLOATS, MONOTONE, floor(a), 0) \
    X(gelu, 1, FLOATS, APPROXIMATE | CANCELS, \
      a / 2 * (1 + erf(a * ROOT_HALF)), 0) \
    X(gelu_tanh, 1, FLOATS, APPROXIMATE | CANCELS, \
      a / 2 * (1 + tanh(ROOT_2_OVER_PI * (a + K(0.044715) * a * a * a))), 0) \
    X(is_finite, 1, FLOATS, GIVES_BOOL, isfinite(a) != 0, 0) \
    X(log, 1, FLOATS, SMOOTH, log(a), 0) \
    X(log1p, 1, FLOATS, SMOOTH, log1p(a), 0) \
    X(neg, 1, NUMBERS, MONOTONE, -a, -o->a) \
    X(not, 1, BITS, 0, 0, o->bits == 1 ? !o->x : wrapped(~o->x)) \
    X(popcount, 1, INTEGERS, 0, 0, __builtin_popcountll(o->x)) \
    X(recip, 1, FLOATS, 0, 1 / a, 0) \
    X(relu, 1, NUMBERS, MONOTONE, extreme(a, 0, true), fmax(o->a, 0)) \
    X(round, 1, FLOATS, MONOTONE, nearbyint(a), 0) \
    X(round_away, 1, FLOATS, MONOTONE, round(a), 0) \
    X(rsqrt, 1, FLOATS, SMOOTH, 1 / sqrt(a), 0) \
    X(sigmoid, 1, FLOATS, SMOOTH, 1 / (1 + exp(-a)), 0) \
    X(sign, 1, NUMBERS, MONOTONE, a > 0 ? 1 : a < 0 ? -1 : a, \
      (o->a > 0) - (o->a < 0)) \
    X(silu, 1, FLOATS, APPROXIMATE, a / (1 + exp(-a)), 0) \
    X(sin, 1, FLOATS, APPROXIMATE, sin(a), 0) \
    X(sqrt, 1, FLOATS, MONOTONE, sqrt(a), 0) \
    X(tan, 1, FLOATS, APPROXIMATE, tan(a), 0) \
    X(tanh, 1, FLOATS, SMOOTH, tanh(a), 0) \
    X(trunc, 1, FLOATS, MONOTONE, trunc(a), 0) \
    X(add, 2, ALL, MONOTONE, a + b, wrapped(o->x + o->y)) \
    X(and, 2, BITS, 0, 0, wrapped(o->x & o->y)) \
    X(atan2, 2, FLOATS, APPROXIMATE, atan2(a, b), 0) \
    X(div, 2, NUMBERS, 0, a / b, \
      o->y ? (real)((__int128)o->a / (__int128)o->b) : -1) \
    X(eq, 2, ALL, GIVES_BOOL, a == b, o->a == o->b) \
    X(ge, 2, ALL, ORDERS, a >= b, o->a >= o->b) \
    X(gt, 2, ALL, ORDERS, a > b, o->a > o->b) \
    X(le, 2, ALL, ORDERS, a <= b, o->a <= o->b) \
    X(lt, 2, ALL, ORDERS, a < b, o->a < o->b) \
    X(max, 2, ALL, MONOTONE, extreme(a, b, true), fmax(o->a, o->b)) \
    X(min, 2, ALL, MONOTONE, extreme(a, b, false), fmin(o->a, o->b)) \
    X(mul, 2, ALL, MONOTONE, a * b, wrapped(o->x * o->y)) \
    X(ne, 2, ALL, GIVES_BOOL, a != b, o->a != o->b) \
    X(or, 2, BITS, 0, 0, wrapped(o->x | o->y)) \
    X(pow, 2, NUMBERS, APPROXIMATE, pow(a, b), power(o)) \
    X(rem, 2, NUMBERS, 0, fmod(a, b), o->y ? fmod(o->a, o->b) : o->a) \
    X(sar, 2, INTEGERS, 0, 0, \
      wrapped(sign_extended(o->x, o->bits) >> (o->y < 64 ? o->y : 64))) \
    X(shl, 2, INTEGERS, 0, 0, o->y < 64 ? wrapped(o->x << o->y) : 0) \
    X(shr, 2, INTEGERS, 0, 0, o->y < 64 ? wrapped(o->x >> o->y) : 0) \
    X(sub, 2, NUMBERS, MONOTONE, a - b, wrapped(o->x - o->y)) \
    X(xor, 2, BITS, 0, 0, wrapped(o->x ^ o->y))

#define DEFINE(name, count, kinds, traits, of_floats, of_integers) \
    static real name##_real(real a, real b) { return of_floats; } \
    static double name##_f64(double a, double b) { return of_floats; } \
    static float name##_f32(float a, float b) { return of_floats; } \
    static real name##_integers(const struct integer_operands *o) \
    { return of_integers; }
#define ROW(name, count, kinds, traits, of_floats, of_integers) \
    { #name, count, kinds, traits, \
      name##_real, name##_f64, name##_f32, name##_integers },
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-integer-division): div is meant to truncate. */
OPS(DEFINE)

const struct definition definitions[] = { OPS(ROW) };
const size_t definition_count = COUNT(definitions);

const struct definition *definition_of(const char *name)
{
    const struct definition *op = definitions;

    while (strcmp(op->name, name) != 0) {
        assert_true(++op < definitions + definition_count);
    }
    return op;
}

real library_result(const struct definition *op, enum accel_dtype dtype, real a,
                    real b)
{
    return dtype == ACCEL_F64 ? op->in_f64((double)a, (double)b)
                              : op->in_f32((float)a, (float)b);
}

real exact_result(const struct definition *op, enum accel_dtype dtype, real a,
                  real b)
{
    if (is_float(dtype)) {
        /* A long double would round a correctly rounded f64 twice. */
        return op->traits & APPROXIMATE ? op->in_real(a, b)
                                        : library_result(op, dtype, a, b);
    }

    unsigned bits = dtype == ACCEL_BOOL ? 1 : 8 * accel_dtype_size(dtype);
    uint64_t mask = UINT64_MAX >> (64 - bits);

    return op->in_integers(&(struct integer_operands){
        a, b, bits_of(a) & mask, bits_of(b) & mask, bits });
}

real ulp_of_result(const struct definition *op, enum accel_dtype dtype, real a,
                   real exact)
{
    const struct precision *p = precision_of(dtype);
    real size = fmax(fabs(op->traits & CANCELS ? a : exact), p->least_normal);

    return scalbn(2 * p->unit, ilogb(size));
}

/* The worst over operands of either sign from 1/64 to 16, in ulps. */
static real measure_library(const struct definition *op, enum accel_dtype dtype)
{
    real worst = 0;

    for (int i = 0; i < 4000; i++) {
        /* Multiples of irrational numbers spread evenly. */
        real a = as_type(dtype, exp2(fmod(i * 6.18033988749895, 10) - 6) *
                                    (i % 2 ? -1 : 1));
        real b = as_type(dtype, fmod(i * 3.31370849898476, 8) - 4);
        real exact = op->in_real(a, b);

        if (isfinite(exact)) {
            worst = fmax(worst, fabs(library_result(op, dtype, a, b) - exact) /
                                    ulp_of_result(op, dtype, a, exact));
        }
    }
    return worst;
}

real tolerance_of(const struct definition *op, enum accel_dtype dtype, real a,
                  real b, real exact)
{
    static real measured[COUNT(definitions)][2];
    real *ulps = &measured[op - definitions][dtype == ACCEL_F64];

    if (!is_float(dtype) || !(op->traits & APPROXIMATE) || !isfinite(exact) ||
        (exact == 0 && !(op->traits & CANCELS))) {
        return 0;
    }
    if (*ulps == 0) {
        /* In whole ulps, as C libraries state their errors. */
        *ulps = ceil(measure_library(op, dtype));
    }

    real ulp = ulp_of_result(op, dtype, a, exact), worst = *ulps * ulp;

    /* The library's formula may underflow sooner than the function does. */
    if (fabs(exact) < 1024 * precision_of(dtype)->least_normal) {
        worst = fmax(worst, fabs(library_result(op, dtype, a, b) - exact));
    }
    /* is_within() allows for the last rounding. */
    return 2 * worst - ulp / 2;
}

real cast_of(real x, enum accel_dtype from, enum accel_dtype to)
{
    if (!is_float(from) || is_float(to) || to == ACCEL_BOOL) {
        return x;
    }

    enum accel_dtype limits = accel_dtype_size(to) < 4 ? ACCEL_I32 : to;

    return isnan(x) ? 0
                    : fmin(fmax(trunc(x), identity(ACCEL_REDUCE_MAX, limits)),
                           identity(ACCEL_REDUCE_MIN, limits));
}

real combine(enum accel_reduction kind, enum accel_dtype dtype, real a, real b)
{
    bool floats = is_float(dtype);

    switch (kind) {
    case ACCEL_REDUCE_MIN:
    case ACCEL_REDUCE_MAX:
        return extreme(a, b, kind == ACCEL_REDUCE_MAX);
    case ACCEL_REDUCE_PRODUCT:
        return floats ? a * b : as_type(dtype, bits_of(a) * bits_of(b));
    case ACCEL_REDUCE_AND:
        return as_type(dtype, bits_of(a) & bits_of(b));
    case ACCEL_REDUCE_OR:
        return as_type(dtype, bits_of(a) | bits_of(b));
    case ACCEL_REDUCE_XOR:
        return as_type(dtype, bits_of(a) ^ bits_of(b));
    default:
        return floats ? a + b : as_type(dtype, bits_of(a) + bits_of(b));
    }
}

real identity(enum accel_reduction kind, enum accel_dtype dtype)
{
    bool is_signed = has_kind(dtype, QNPU_KIND_SIGNED);
    real half = UINT64_C(1) << (8 * accel_dtype_size(dtype) - 1);
    bool floats = is_float(dtype);

    switch (kind) {
    case ACCEL_REDUCE_MIN:
        return floats ? INFINITY : as_type(dtype, is_signed ? half - 1 : -1);
    case ACCEL_REDUCE_MAX:
        return floats ? -INFINITY : is_signed ? -half : 0;
    case ACCEL_REDUCE_AND:
        return as_type(dtype, -1);
    default:
        return kind == ACCEL_REDUCE_PRODUCT;
    }
}

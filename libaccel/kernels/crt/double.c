/* SPDX-License-Identifier: MIT */
/*
 * The routines that clang calls for double, which the core lacks. They follow
 * IEEE 754, subnormals included, and round to nearest even. The ABI passes a
 * double in an integer register, so here it is just its bits.
 */
#include <stdbool.h>
#include <stdint.h>

typedef uint64_t f64;
typedef unsigned __int128 u128;

f64 __adddf3(f64 a, f64 b);
f64 __subdf3(f64 a, f64 b);
f64 __muldf3(f64 a, f64 b);
f64 __divdf3(f64 a, f64 b);
f64 __extendsfdf2(float a);
float __truncdfsf2(f64 a);
f64 __floatdidf(int64_t a);
f64 __floatundidf(uint64_t a);
f64 __floatsidf(int32_t a);
f64 __floatunsidf(uint32_t a);
int64_t __fixdfdi(f64 a);
uint64_t __fixunsdfdi(f64 a);
int32_t __fixdfsi(f64 a);
uint32_t __fixunsdfsi(f64 a);
long __unorddf2(f64 a, f64 b);
long __ledf2(f64 a, f64 b);
long __gedf2(f64 a, f64 b);

#define SIGN (UINT64_C(1) << 63)
#define INFINITE (UINT64_C(0x7ff) << 52)
#define QUIET_NAN (INFINITE | UINT64_C(1) << 51)

struct format {
    int fraction_bits, exponent_bits;
};

static const struct format binary32 = { 23, 8 }, binary64 = { 52, 11 };

/*
 * digits * 2^exponent. The last bit is sticky: it is set if nonzero digits were
 * shifted out.
 */
struct number {
    bool negative;
    int exponent;
    uint64_t digits;
};

static bool is_nan(f64 a)
{
    return (a & ~SIGN) > INFINITE;
}

static bool is_infinite(f64 a)
{
    return (a & ~SIGN) == INFINITE;
}

static bool is_zero(f64 a)
{
    return (a & ~SIGN) == 0;
}

/* The exponent of the last place of a subnormal. */
static int least_exponent(struct format format)
{
    return 2 - (1 << (format.exponent_bits - 1)) - format.fraction_bits;
}

static uint64_t shift_out(uint64_t digits, int count)
{
    if (count >= 64) {
        return digits != 0;
    }
    return digits >> count | ((digits & ((UINT64_C(1) << count) - 1)) != 0);
}

/* Brings the leading digit to bit 62, which leaves room for a carry. */
static struct number normalise(struct number x)
{
    if (x.digits != 0) {
        int spare = __builtin_clzll(x.digits) - 1;

        x.digits = spare < 0 ? shift_out(x.digits, 1) : x.digits << spare;
        x.exponent -= spare;
    }
    return x;
}

static struct number unpack(uint64_t bits, struct format format)
{
    uint64_t unit = UINT64_C(1) << format.fraction_bits;
    int field = bits / unit % (1U << format.exponent_bits);

    return normalise((struct number){
        .negative = bits / unit >> format.exponent_bits,
        .exponent = least_exponent(format) + (field ? field - 1 : 0),
        .digits = bits % unit + (field ? unit : 0),
    });
}

static uint64_t pack(struct number x, struct format format)
{
    uint64_t limit = (UINT64_C(1) << format.exponent_bits) - 1;
    uint64_t sign = (uint64_t)x.negative << format.exponent_bits
                                         << format.fraction_bits;

    if (x.digits == 0) {
        return sign;
    }
    x = normalise(x);

    int extra = 62 - format.fraction_bits;
    int field = x.exponent + extra - least_exponent(format);

    if (field < 0) {
        extra -= field;
        field = 0;
    }
    if (field >= (int)limit - 1) {
        return sign | limit << format.fraction_bits;
    }

    /* The leading digit, and a carry from rounding, add to the exponent. */
    uint64_t quarters = shift_out(x.digits, extra - 2);
    uint64_t digits = (quarters + 1 + (quarters >> 2 & 1)) >> 2;

    return sign | (((uint64_t)field << format.fraction_bits) + digits);
}

f64 __adddf3(f64 a, f64 b)
{
    if (is_nan(a) || is_nan(b) || (is_infinite(a) && (a ^ b) == SIGN)) {
        return QUIET_NAN;
    }
    if ((a ^ b) == SIGN) {
        return 0;
    }

    bool swap = (a & ~SIGN) < (b & ~SIGN);
    f64 larger = swap ? b : a, smaller = swap ? a : b;

    if (is_infinite(larger) || is_zero(smaller)) {
        return larger;
    }

    struct number x = unpack(larger, binary64), y = unpack(smaller, binary64);
    uint64_t aligned = shift_out(y.digits, x.exponent - y.exponent);

    x.digits += x.negative == y.negative ? aligned : -aligned;
    return pack(x, binary64);
}

f64 __subdf3(f64 a, f64 b)
{
    return __adddf3(a, b ^ SIGN);
}

f64 __muldf3(f64 a, f64 b)
{
    if (is_nan(a) || is_nan(b)) {
        return QUIET_NAN;
    }
    if (is_infinite(a) || is_infinite(b)) {
        return is_zero(a) || is_zero(b) ? QUIET_NAN
                                        : ((a ^ b) & SIGN) | INFINITE;
    }

    struct number x = unpack(a, binary64), y = unpack(b, binary64);
    u128 product = (u128)x.digits * y.digits;

    x.negative ^= y.negative;
    x.exponent += y.exponent + 64;
    x.digits = (uint64_t)(product >> 64) | ((uint64_t)product != 0);
    return pack(x, binary64);
}

f64 __divdf3(f64 a, f64 b)
{
    if (is_nan(a) || is_nan(b) || (is_infinite(a) && is_infinite(b)) ||
        (is_zero(a) && is_zero(b))) {
        return QUIET_NAN;
    }
    if (is_infinite(a) || is_zero(b) || is_infinite(b)) {
        return ((a ^ b) & SIGN) | (is_infinite(b) ? 0 : INFINITE);
    }

    struct number x = unpack(a, binary64), y = unpack(b, binary64);
    u128 dividend = (u128)x.digits << 62;
    uint64_t quotient = dividend / y.digits;

    x.negative ^= y.negative;
    x.exponent -= y.exponent + 62;
    x.digits = quotient | ((u128)quotient * y.digits != dividend);
    return pack(x, binary64);
}

union f32 {
    float value;
    uint32_t bits;
};

f64 __extendsfdf2(float a)
{
    uint32_t bits = (union f32){ a }.bits;

    if (!__builtin_isfinite(a)) {
        return (f64)(bits >> 31) << 63 |
               (__builtin_isnan(a) ? QUIET_NAN : INFINITE);
    }
    return pack(unpack(bits, binary32), binary64);
}

float __truncdfsf2(f64 a)
{
    if (is_nan(a)) {
        return __builtin_nanf("");
    }
    return (union f32){ .bits = pack(unpack(a, binary64), binary32) }.value;
}

f64 __floatdidf(int64_t a)
{
    return pack((struct number){ a < 0, 0, a < 0 ? -(uint64_t)a : (uint64_t)a },
                binary64);
}

f64 __floatundidf(uint64_t a)
{
    return pack((struct number){ false, 0, a }, binary64);
}

f64 __floatsidf(int32_t a)
{
    return __floatdidf(a);
}

f64 __floatunsidf(uint32_t a)
{
    return __floatdidf(a);
}

/*
 * In C, converting an out-of-range value is undefined, so any result is valid.
 */
uint64_t __fixunsdfdi(f64 a)
{
    struct number x = unpack(a, binary64);
    uint64_t magnitude = x.exponent > 0     ? x.digits << 1
                         : x.exponent > -64 ? x.digits >> -x.exponent
                                            : 0;

    return x.negative ? -magnitude : magnitude;
}

int64_t __fixdfdi(f64 a)
{
    return __fixunsdfdi(a);
}

int32_t __fixdfsi(f64 a)
{
    return __fixunsdfdi(a);
}

uint32_t __fixunsdfsi(f64 a)
{
    return __fixunsdfdi(a);
}

long __unorddf2(f64 a, f64 b)
{
    return is_nan(a) || is_nan(b);
}

static int64_t rank(f64 a)
{
    return a & SIGN ? -(int64_t)(a & ~SIGN) : (int64_t)a;
}

static long compare(f64 a, f64 b, long unordered)
{
    return __unorddf2(a, b) ? unordered
                            : (rank(a) > rank(b)) - (rank(a) < rank(b));
}

long __ledf2(f64 a, f64 b)
{
    return compare(a, b, 1);
}

long __gedf2(f64 a, f64 b)
{
    return compare(a, b, -1);
}

long __ltdf2(f64 a, f64 b) __attribute__((alias("__ledf2")));
long __eqdf2(f64 a, f64 b) __attribute__((alias("__ledf2")));
long __nedf2(f64 a, f64 b) __attribute__((alias("__ledf2")));
long __gtdf2(f64 a, f64 b) __attribute__((alias("__gedf2")));

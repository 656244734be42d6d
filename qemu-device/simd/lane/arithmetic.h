/* SPDX-License-Identifier: MIT */
/* The operations on lanes whose results are exact, or rounded once. */
#ifndef QNPU_SIMD_LANE_ARITHMETIC_H
#define QNPU_SIMD_LANE_ARITHMETIC_H

/*
 * These two treat -0 as less than +0. The two orders differ only for such a
 * pair or for a NaN, and a NaN stays one when more bits are set.
 */
INLINE Bits least_real(Reals x, Reals y)
{
    return one_nan((Reals)((Bits)lesser(x, y) | (Bits)lesser(y, x)));
}

INLINE Bits most_real(Reals x, Reals y)
{
    Bits a = (Bits)greater(x, y), b = (Bits)greater(y, x);

    return one_nan((Reals)((a & b) | ((a | b) & ~SIGN_BIT)));
}

#ifdef HAVE_AVX512
#define ROUND_OP REAL_OP(roundscale)
#elif defined(INTRINSIC)
#define ROUND_OP REAL_OP(round)
#endif

INLINE Reals round_real(Reals x)
{
#ifdef ROUND_OP
    return ROUND_OP(x, _MM_FROUND_TO_NEAREST_INT);
#else
    Reals size = magnitude(x);

    return pick_real(size < ALL_WHOLE,
                     times_sign(size + ALL_WHOLE - ALL_WHOLE, (Bits)x), x);
#endif
}

INLINE Reals floor_real(Reals x)
{
#ifdef ROUND_OP
    return ROUND_OP(x, _MM_FROUND_TO_NEG_INF);
#else
    Reals nearest = round_real(x);

    return pick_real(nearest > x, nearest - 1, nearest);
#endif
}

INLINE Reals trunc_real(Reals x)
{
    return times_sign(floor_real(magnitude(x)), (Bits)x);
}

/* Rounds to a format with @bits bits of mantissa and exponents up to @bias. */
INLINE Reals round_to_format(Reals x, unsigned bits, Word bias)
{
    const unsigned dropped = MANTISSA_BITS - bits;
    const Word unit = (Word)1 << dropped;
    Reals size = magnitude(x);
    Reals y =
        (Reals)(((Bits)size + (unit / 2 - 1) + ((Bits)size >> dropped & 1)) &
                -unit);

    if (bias < EXPONENT_BIAS) {
        /* Its ulp is the smallest subnormal, so adding it does the rounding. */
        Reals magic = power_of_two(all_real(1 - (Real)bias + (Real)dropped));

        y = pick_real(size < power_of_two(all_real(1 - (Real)bias)),
                      size + magic - magic, y);
        y = pick_real(y >= power_of_two(all_real((Real)bias + 1)),
                      all_real(INFINITY), y);
    }
    return pick_real(unordered(x), (Reals)all(NAN_BITS),
                     times_sign(y, (Bits)x));
}

INLINE Bits real_to_int(Reals x)
{
    const Real limit = (Real)SIGN_BIT;
    Reals fitting = pick_real(magnitude(x) < limit, x, all_real(0));
    Bits n = (Bits) __builtin_convertvector(fitting, Ints);

    return pick(x <= -limit, all(SIGN_BIT),
                pick(x >= limit, all(~SIGN_BIT), n));
}

INLINE Bits real_to_unsigned(Reals x)
{
    const Real limit = 2 * (Real)SIGN_BIT;
    Reals fitting = pick_real((x > 0) & (x < limit), x, all_real(0));

    return __builtin_convertvector(fitting, Bits) | (Bits)(x >= limit);
}

INLINE Bits count_ones(Bits x)
{
    const Word ones = ~(Word)0;

    x -= x >> 1 & ones / 3;
    x = (x & ones / 5) + (x >> 2 & ones / 5);
    x = (x + (x >> 4)) & ones / 17;
    UNROLL
    for (unsigned shift = 8; shift < LANE_BITS; shift *= 2) {
        x += x >> shift;
    }
    return x & 0xff;
}

INLINE Bits leading_zeros(Bits x)
{
    UNROLL
    for (unsigned shift = 1; shift < LANE_BITS; shift *= 2) {
        x |= x >> shift;
    }
    return count_ones(~x);
}

INLINE Bits unsigned_quotient(Bits x, Bits y)
{
    Bits by_zero = (Bits)(y == 0);

    return quotient(x, y | by_zero) | by_zero;
}

/* Negates @x where @sign is negative. */
INLINE Bits negate_if(Bits x, Bits sign)
{
    Bits mask = (Bits)((Ints)sign < 0);

    return (x ^ mask) - mask;
}

INLINE Bits signed_quotient(Bits x, Bits y)
{
    Bits size = unsigned_quotient(negate_if(x, x), negate_if(y, y));

    return negate_if(size, x ^ y) | (Bits)(y == 0);
}

/* Replaces the lanes of @result that @wanted marks by a function from libm. */
NOINLINE Reals patch_lanes(Reals result, Ints wanted, Reals x, Reals y,
                           double (*function)(double, double))
{
    for (size_t i = 0; i < WIDTH; i++) {
        if (wanted[i]) {
            result[i] = (Real)function(x[i], y[i]);
        }
    }
    return result;
}

/*
 * While the quotient is small, rounding leaves it at most 1 too large, and a
 * fused multiply-add gives the exact remainder.
 */
INLINE Reals remainder_real(Reals x, Reals y)
{
    Reals a = magnitude(x), b = magnitude(y), times = a / b;
    Reals rest = madd(-floor_real(times), b, a);
    Ints hard =
        (b > 0) & ~((times < (HAVE_FMA ? ALL_WHOLE : 1)) & (b < INFINITY));

    rest = times_sign(pick_real(rest < 0, rest + b, rest), (Bits)x);
    return any_lane(hard) ? patch_lanes(rest, hard, x, y, fmod) : rest;
}

#endif

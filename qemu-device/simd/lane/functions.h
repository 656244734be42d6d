/* SPDX-License-Identifier: MIT */
/*
 * Elementary functions of lanes of either width, with or without FMA. A NaN
 * input gives an unspecified NaN, which the caller makes canonical.
 */
#ifndef QNPU_SIMD_LANE_FUNCTIONS_H
#define QNPU_SIMD_LANE_FUNCTIONS_H

#include "arithmetic.h"

/* The terms go from the constant one up. */
#define POLYNOMIAL(x, terms) polynomial(x, terms, sizeof(terms) / sizeof(Real))

INLINE Reals polynomial(Reals x, const Real *terms, size_t count)
{
    Reals sum = all_real(terms[count - 1]);

    UNROLL
    for (size_t i = 2; i <= count; i++) {
        sum = madd(sum, x, all_real(terms[count - i]));
    }
    return sum;
}

/* Without FMA, this is Dekker's product of the factors' halves. */
INLINE Pair exact_product(Reals a, Reals b)
{
    const Word upper = ~(Word)0 << (MANTISSA_BITS + 2) / 2;
    Reals product = a * b;

    if (HAVE_FMA) {
        return (Pair){ product, madd(a, b, -product) };
    }

    Reals a1 = (Reals)((Bits)a & upper), a2 = a - a1;
    Reals b1 = (Reals)((Bits)b & upper), b2 = b - b1;

    return (Pair){ product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2 };
}

/* The low parts must be far smaller than the high ones. */
INLINE Pair pair_quotient(Pair a, Pair b)
{
    Reals inverse = 1 / b.high, high = a.high * inverse;
    Pair back = exact_product(high, b.high);

    return (Pair){
        high, (a.high - back.high - back.low + a.low - high * b.low) * inverse
    };
}

/*
 * Splits e^(x + low) into 2^n * (1 + result). The polynomial is
 * (e^r - 1 - r) / r^2.
 */
INLINE Pair exp_parts(Reals x, const Reals *low, Reals *n)
{
    Reals whole = madd(x, all_real((Real)M_LOG2E), all_real(ROUNDER)) - ROUNDER;
    Reals high = madd(whole, all_real(-LN2_HIGH), x);
    Reals rest = low ? madd(whole, all_real(-LN2_LOW), *low) : whole * -LN2_LOW;
    Reals r = high + rest;

    *n = whole;
    return (Pair){ high, madd(r * r, POLYNOMIAL(r, exp_terms), rest) };
}

INLINE Reals exp_real(Reals x)
{
    Reals n;
    Pair part = exp_parts(within(x, EXP_LEAST, EXP_MOST), NULL, &n);

    /*
     * Masked attention scores are common, and underflow is slow on some
     * processors.
     */
    return scaled(
        pick_real(x < EXP_LEAST, all_real(0), part.high + part.low + 1), n);
}

INLINE Reals expm1_real(Reals x)
{
    Reals n;
    Pair part = exp_parts(within(x, -40, EXP_MOST), NULL, &n);
    /* Half the result is computed, since 2^n may overflow where it does not. */
    Reals power = power_of_two(n - 1);
    Reals half =
        madd(power, part.low, madd(power, part.high, power - (Real)0.5));

    return pick_real(magnitude(x) < (Real)(0x1p0 / 0x1p60), x, half + half);
}

INLINE Reals sigmoid_real(Reals x)
{
    Reals e = exp_real(-magnitude(x));

    return pick_real(x < 0, e, all_real(1)) / (e + 1);
}

/* Below 0.625, a polynomial in x^2 gives (tanh(x) - x) / x^3. */
INLINE Reals tanh_real(Reals x)
{
    Reals size = at_most(magnitude(x), 20), z = size * size;
    Reals near = madd(size * z, POLYNOMIAL(z, tanh_terms), size);
    Reals n;
    Pair part = exp_parts(size + size, NULL, &n);
    Reals power = power_of_two(n);
    Reals far = 1 - 2 / madd(power, part.high + part.low, power + 1);

    return times_sign(pick_real(size >= (Real)0.625, far, near), (Bits)x);
}

/* Up to 1, a polynomial in x^2 gives erf(x) / x - 1. */
INLINE Reals erf_near(Reals x)
{
    return madd(x, POLYNOMIAL(x * x, erf_near_terms), x);
}

/* From 1 on, a polynomial in x - 1 gives log(erfc(x)). */
INLINE Reals erf_real(Reals x)
{
    Reals size = at_most(magnitude(x), ERF_MOST);
    Reals n;
    Pair part = exp_parts(POLYNOMIAL(size - 1, erf_far_terms), NULL, &n);
    Reals far = 1 - (part.high + part.low + 1) * power_of_two(n);

    return times_sign(pick_real(size >= 1, far, erf_near(size)), (Bits)x);
}

/*
 * From 0.5 on, this takes Shepherd and Laframboise's form: a polynomial in
 * (x - K) / (x + K) gives (1 + 2x) e^(x^2) erfc(x) - 1.
 */
INLINE Reals erfc_real(Reals x)
{
    Reals size = at_most(magnitude(x), ERFC_MOST);
    Reals p = POLYNOMIAL((size - ERFC_PIVOT) / (size + ERFC_PIVOT), erfc_terms);
    Pair square = exact_product(-size, size);
    Reals n;
    Pair part = exp_parts(square.high, &square.low, &n);
    Reals e = part.high + part.low;
    Pair ratio = pair_quotient(ordered_sum(all_real(1), madd(p, e, e) + p),
                               ordered_sum(size + size, all_real(1)));
    Reals far = scaled(ratio.high + ratio.low, n);

    return pick_real(size >= (Real)0.5, pick_real(x < 0, 2 - far, far),
                     1 - erf_near(x));
}

/* Splits a positive @x into 2^n * result, with the result in [least, 2 least).
 */
INLINE Reals split_exponent(Reals x, Real least, Reals *n)
{
    Ints tiny = x < (Reals)all(EXPONENT_ONE);
    Bits base = (Bits)all_real(least);
    Bits offset = (Bits)pick_real(tiny, x * ALL_WHOLE, x) - base;
    Ints exponent = ((Ints)offset >> MANTISSA_BITS) - (tiny & MANTISSA_BITS);

    *n = (Reals)((Bits)exponent + (Bits)all_real(ROUNDER)) - ROUNDER;
    return (Reals)((offset & (EXPONENT_ONE - 1)) + base);
}

/* Corrects @y, the logarithm of @x, where @x is not positive and finite. */
INLINE Reals finish_log(Reals x, Reals y)
{
    y = pick_real(x < INFINITY, y, x);
    y = pick_real(x == 0, all_real(-INFINITY), y);
    return pick_real(x < 0, all_real(NAN), y);
}

/*
 * log(x) + @low. With x = 2^n * (1 + f) and s = f / (2 + f), log(1 + f) is
 * 2 atanh(s). A polynomial in s^2 gives its terms from s^5 on.
 */
INLINE Reals log_plus(Reals x, const Reals *low)
{
    Reals n, f = split_exponent(x, (Real)M_SQRT1_2, &n) - 1;
    Reals s = f / (f + 2), z = s * s;
    Reals rest = z * madd(z, POLYNOMIAL(z, log_terms), all_real((Real)2 / 3));
    Reals y = madd(n, all_real(LN2_LOW),
                   low ? madd(s, rest - f, *low) : s * (rest - f));

    return finish_log(x, madd(n, all_real(LN2_HIGH), y + f));
}

INLINE Reals log1p_real(Reals x)
{
    Pair sum = exact_sum(all_real(1), x);
    Reals correction = sum.low / sum.high;

    return pick_real(sum.high == 1, x, log_plus(sum.high, &correction));
}

/* As log_plus(), with the extra bits that an exponent would magnify. */
INLINE Pair precise_log(Reals x)
{
    const Real two_thirds = (Real)2 / 3;
    /* Both subtractions are exact. */
    const Real two_thirds_low = (2 - 2 * two_thirds - two_thirds) / 3;
    Reals n, f = split_exponent(x, (Real)M_SQRT1_2, &n) - 1;
    Pair s = pair_quotient((Pair){ f }, ordered_sum(all_real(2), f));
    Pair z = exact_product(s.high, s.high),
         cube = exact_product(z.high, s.high);
    Pair third = exact_product(cube.high, all_real(two_thirds));
    Reals rest =
        madd(z.high, POLYNOMIAL(z.high, log_terms), all_real(two_thirds_low));
    Pair first = ordered_sum(n * LN2_HIGH, s.high + s.high);
    Pair second = ordered_sum(first.high, third.high);
    Reals low =
        madd(madd(z.low, s.high, cube.low), all_real(two_thirds), third.low);

    /* The derivative of 2 atanh(s) is 2 / (1 - s^2). */
    low = madd(s.low + s.low, madd(z.high, z.high + 1, all_real(1)), low);
    low = madd(cube.high, rest, low + first.low + second.low);
    return ordered_sum(second.high, madd(n, all_real(LN2_LOW), low));
}

INLINE Reals pow_real(Reals x, Reals y)
{
    Reals size = magnitude(x), half = y * (Real)0.5;
    Pair log = precise_log(size);
    Pair power = exact_product(y, finish_log(size, log.high));
    Ints beyond = (power.high < EXP_LEAST) | (power.high > EXP_MOST);
    Ints whole = round_real(y) == y, odd = whole & (round_real(half) != half);
    Reals low = madd(y, log.low, power.low), result;
    Reals n;
    Pair part = exp_parts(power.high, &low, &n);
    Pair sum = ordered_sum(all_real(1), part.high);

    result = scaled(sum.high + (sum.low + part.low), n);
    result = pick_real(
        beyond, pick_real(power.high < 0, all_real(0), all_real(INFINITY)),
        result);
    result = pick_real((y == 0) | (x == 1) | ((size == 1) & whole), all_real(1),
                       result);
    result = times_sign(result, (Bits)x & (Bits)odd);
    return pick_real((x < 0) & (size < INFINITY) & ~whole, all_real(NAN),
                     result);
}

INLINE Reals cbrt_real(Reals x)
{
    const Real third = (Real)1 / 3;
    Reals size = magnitude(x), n, mantissa = split_exponent(size, 1, &n);
    Reals exponent = madd(n, all_real(third), all_real(ROUNDER)) - ROUNDER;
    Reals left = n - 3 * exponent;
    /* With left at -1, 0 or 1, this is mantissa * 2^left. */
    Reals m = mantissa * madd(left, madd(left, all_real(0.25), all_real(0.75)),
                              all_real(1));
    Reals y = madd(m, madd(m, all_real((Real)-0.0364), all_real((Real)0.381)),
                   all_real((Real)0.64));

    UNROLL
    for (unsigned i = 0; i < CBRT_STEPS; i++) {
        y = (y + y + m / (y * y)) * third;
    }

    Pair square = exact_product(y, y), cube = exact_product(square.high, y);

    y -= madd(square.low, y, cube.high - m + cube.low) / (3 * square.high);
    y *= power_of_two(exponent);
    return pick_real((size > 0) & (size < INFINITY), times_sign(y, (Bits)x), x);
}

typedef enum Circular {
    SINE,
    COSINE,
    TANGENT,
} Circular;

static double libm_circular(double x, double which)
{
    return which == SINE ? sin(x) : which == COSINE ? cos(x) : tan(x);
}

/*
 * Polynomials in r^2 give (sin(r) - r) / r^3 and the terms of cos(r) from r^4
 * on. Huge angles need more digits of pi than reduce_angle() has.
 */
INLINE Reals circular(Reals x, Circular which)
{
    Reals size = magnitude(x), y;
    Ints huge = size > 1 << 20;
    Bits quadrant, sign = which == COSINE ? all(0) : (Bits)x;
    Pair r =
        reduce_angle(pick_real(size <= 1 << 20, size, all_real(0)), &quadrant);
    Reals z = r.high * r.high;
    Pair sine =
        ordered_sum(r.high, madd(r.high * z, POLYNOMIAL(z, sin_terms), r.low));
    Pair cosine = ordered_sum(
        all_real(1), madd(z, madd(z, POLYNOMIAL(z, cos_terms), all_real(-0.5)),
                          -r.high * r.low));
    Ints turned = ((quadrant + (Word)(which == COSINE)) & 1) != 0;

    y = pick_real(turned, cosine.high, sine.high);
    if (which == TANGENT) {
        Pair ratio =
            pair_quotient((Pair){ y, pick_real(turned, cosine.low, sine.low) },
                          (Pair){ pick_real(turned, sine.high, cosine.high),
                                  pick_real(turned, sine.low, cosine.low) });

        y = times_sign(ratio.high + ratio.low, sign ^ (Bits)turned);
    } else {
        y = times_sign(y, sign ^ (quadrant + (Word)which) << (LANE_BITS - 2));
    }
    y = pick_real(unordered(x), x, y);
    return any_lane(huge)
               ? patch_lanes(y, huge, x, all_real(which), libm_circular)
               : y;
}

/* Up to 1, a polynomial in t^2 gives (atan(t) - t) / t^3. */
INLINE Reals atan2_real(Reals y, Reals x)
{
    Reals a = magnitude(y), b = magnitude(x);
    Ints steep = a > b, left = (Ints)x < 0;
    Reals ratio = pick_real(steep, b, a) / pick_real(steep, a, b);
    /* Two zeros, or two infinities, have no ratio. */
    Reals t = pick_real(a == b, pick_real(a == 0, a, all_real(1)), ratio),
          z = t * t;
    Reals angle = madd(t * z, POLYNOMIAL(z, atan_terms), t);
    Reals quarters = pick_real(steep, all_real(1),
                               pick_real(left, all_real(2), all_real(0)));

    angle = madd(quarters, all_real(HALF_PI_LOW),
                 times_sign(angle, (Bits)(steep ^ left)));
    return times_sign(madd(quarters, all_real((Real)M_PI_2), angle), (Bits)y);
}

#endif

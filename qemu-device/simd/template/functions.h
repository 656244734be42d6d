/* SPDX-License-Identifier: MIT */
/*
 * Elementary functions of f32 lanes, each within 4 ulp with or without FMA. A
 * NaN input gives an unspecified NaN, which the caller makes canonical.
 */
#ifndef QNPU_SIMD_TEMPLATE_FUNCTIONS_H
#define QNPU_SIMD_TEMPLATE_FUNCTIONS_H

/* ln 2 in two parts. LN2_HIGH times any f32 exponent is exact. */
#define LN2_HIGH (0x1.62ep0f / 2)
#define LN2_LOW (0x1.0bfbe8p0f / 0x1p15f)

/* The coefficients go from the constant term up. */
#define POLYNOMIAL(x, ...)                        \
    polynomial(x, (const float[]){ __VA_ARGS__ }, \
               sizeof((const float[]){ __VA_ARGS__ }) / sizeof(float))

INLINE VecF polynomial(VecF x, const float *coefficients, size_t count)
{
    VecF sum = splat_f(coefficients[count - 1]);

    UNROLL
    for (size_t i = 2; i <= count; i++) {
        sum = mul_add(sum, x, splat_f(coefficients[count - i]));
    }
    return sum;
}

/* The sign bit of @size must be clear. */
INLINE VecF with_sign_of(VecF size, VecF x)
{
    return (VecF)((Vec)size | ((Vec)x & F32_SIGN));
}

INLINE VecF at_most(VecF x, float limit)
{
    return choose_f(x > limit, splat_f(limit), x);
}

/* Treats -0 as less than +0. */
INLINE Vec min_f(VecF x, VecF y)
{
    Vec least = choose(x == y, (Vec)x | (Vec)y, (Vec)choose_f(x < y, x, y));

    return choose(is_nan(x), splat(F32_NAN), canonical((VecF)least));
}

INLINE Vec max_f(VecF x, VecF y)
{
    Vec most = choose(x == y, (Vec)x & (Vec)y, (Vec)choose_f(x > y, x, y));

    return choose(is_nan(x), splat(F32_NAN), canonical((VecF)most));
}

INLINE VecF round_f(VecF x)
{
    VecF size = abs_f(x);

    return choose_f(size < 0x1p23f, with_sign_of(size + 0x1p23f - 0x1p23f, x),
                    x);
}

INLINE VecF floor_f(VecF x)
{
    VecF nearest = round_f(x);

    return choose_f(nearest > x, nearest - 1.0f, nearest);
}

INLINE Vec float_to_int(VecF x)
{
    VecF fitting = choose_f(abs_f(x) < 0x1p31f, x, splat_f(0));
    Vec n = (Vec) __builtin_convertvector(fitting, VecI);

    n = choose(x >= 0x1p31f, splat(INT32_MAX), n);
    return choose(x <= -0x1p31f, splat((uint32_t)INT32_MIN), n);
}

INLINE VecF power_of_two(Vec n)
{
    return (VecF)((n + 127) << 23);
}

/* Splits e^x into 2^n * (1 + result), by Taylor's series. */
INLINE VecF exp_parts(VecF x, Vec *n)
{
    VecF magic = splat_f(0x1.8p23f);
    VecF shifted = mul_add(x, splat_f(1.44269504f), magic);
    VecF whole = shifted - magic;
    VecF r = mul_add(whole, splat_f(-LN2_LOW),
                     mul_add(whole, splat_f(-LN2_HIGH), x));

    *n = (Vec)shifted - (Vec)magic;
    return mul_add(r * r,
                   POLYNOMIAL(r, 1.0f / 2, 1.0f / 6, 1.0f / 24, 1.0f / 120,
                              1.0f / 720, 1.0f / 5040),
                   r);
}

INLINE VecF exp_f(VecF x)
{
    /*
     * Masked attention scores are common, and underflow is slow on some
     * processors.
     */
    VecI vanishes = x < -104.0f;
    Vec n;
    VecF y = exp_parts(choose_f(vanishes, splat_f(0), at_most(x, 89.0f)), &n);
    /* 2^n itself may be out of range where the result is not. */
    Vec half = (Vec)((VecI)n >> 1);

    y = (y + 1.0f) * power_of_two(half) * power_of_two(n - half);
    return choose_f(vanishes, splat_f(0), y);
}

INLINE VecF sigmoid_f(VecF x)
{
    VecF e = exp_f(-abs_f(x));

    return choose_f(x < 0.0f, e, splat_f(1)) / (e + 1.0f);
}

INLINE VecF tanh_f(VecF x)
{
    Vec n;
    VecF part = exp_parts(at_most(abs_f(x), 10.0f) * 2.0f, &n);
    VecF power = power_of_two(n);
    VecF exp_minus_1 = mul_add(power, part, power - 1.0f);

    return with_sign_of(exp_minus_1 / (exp_minus_1 + 2.0f), x);
}

/*
 * Uses two polynomials, interpolated at Chebyshev nodes. Below 1, a polynomial
 * in x^2 gives erf(x) / x. From 1 to 4, a polynomial in x - 1 gives
 * log(erfc(x)). Above 4, erf rounds to 1.
 */
INLINE VecF erf_f(VecF x)
{
    VecF size = at_most(abs_f(x), 4.0f);
    VecF near = size * POLYNOMIAL(size * size, 1.12837917f, -0.376126267f,
                                  0.112835947f, -0.026854212f, 0.00518908742f,
                                  -0.000801686428f, 0.0000787587505f);
    Vec n;
    VecF part = exp_parts(
        POLYNOMIAL(size - 1.0f, -1.84960551f, -2.6389677f, -0.843104742f,
                   -0.0415757404f, 0.010077808f, -0.00205430096f,
                   0.000320239566f, -0.0000329608314f, 0.00000163715142f),
        &n);
    VecF far = 1.0f - (part + 1.0f) * power_of_two(n);

    return with_sign_of(choose_f(size >= 1.0f, far, near), x);
}

/* With x = 2^n * (1 + f) and s = f / (2 + f), log(1 + f) is 2 atanh(s). */
INLINE VecF log_f(VecF x)
{
    const uint32_t root_half = 0x3f3504f3;
    VecI tiny = x < 1 / 0x1p126f;
    Vec offset = (Vec)choose_f(tiny, x * 0x1p24f, x) - root_half;
    VecF n = int_to_float(((VecI)offset >> 23) - (tiny & 24));
    VecF f = (VecF)((offset & 0x7fffff) + root_half) - 1.0f;
    VecF s = f / (f + 2.0f);
    VecF z = s * s;
    VecF rest = z * POLYNOMIAL(z, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
    VecF y = mul_add(n, splat_f(LN2_LOW), s * (rest - f)) + f;

    y = mul_add(n, splat_f(LN2_HIGH), y);
    y = choose_f(x < INFINITY, y, x);
    y = choose_f(x == 0.0f, splat_f(-INFINITY), y);
    return choose_f(x < 0.0f, splat_f(NAN), y);
}

#define LARGEST_REDUCED_ANGLE 0x1p20f

/*
 * Uses libm for larger angles, whose range reduction needs more digits of pi
 * than two doubles hold.
 */
NOINLINE void finish_huge_angles(const float *x, float *y, bool cosine)
{
    for (size_t i = 0; i < LANES; i++) {
        if (fabsf(x[i]) > LARGEST_REDUCED_ANGLE) {
            y[i] = isinf(x[i]) ? NAN : (float)(cosine ? cos(x[i]) : sin(x[i]));
        }
    }
}

INLINE VecF sin_or_cos(VecF x, bool cosine)
{
    typedef double VecD __attribute__((vector_size(2 * VEC_BYTES)));
    VecF size = abs_f(x);
    VecI huge = size > LARGEST_REDUCED_ANGLE;
    VecF angle = choose_f(huge, splat_f(0), size);
    VecF shifted = angle * 0.636619772f + 0x1p23f;
    VecD turns = __builtin_convertvector(shifted - 0x1p23f, VecD);
    /* pi/2 in two parts. The first has 33 bits, so its product is exact. */
    VecD reduced = __builtin_convertvector(angle, VecD) -
                   turns * 0x1.921fb544p0 -
                   turns * (0x1.0b4611a626331p0 / 0x1p34);
    VecF r = __builtin_convertvector(reduced, VecF);
    VecF z = r * r;
    VecF odd = mul_add(r * z,
                       POLYNOMIAL(z, -1.0f / 6, 1.0f / 120, -1.0f / 5040,
                                  1.0f / 362880, -1.0f / 39916800),
                       r);
    VecF even = POLYNOMIAL(z, 1.0f, -1.0f / 2, 1.0f / 24, -1.0f / 720,
                           1.0f / 40320, -1.0f / 3628800);
    Vec quadrant = (Vec)shifted + (uint32_t)cosine;
    Vec sign = (quadrant << 30 ^ (cosine ? splat(0) : (Vec)x)) & F32_SIGN;
    Vec y = (Vec)choose_f((quadrant & 1) != 0, even, odd) ^ sign;

    if (any(huge)) {
        float angles[LANES], results[LANES];

        store(angles, (Vec)x);
        store(results, y);
        finish_huge_angles(angles, results, cosine);
        y = load(results);
    }
    return (VecF)y;
}

#endif

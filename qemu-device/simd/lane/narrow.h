/* SPDX-License-Identifier: MIT */
/*
 * The types, constants and primitives of 32-bit lanes. wide.h has the same
 * names for 64-bit lanes, so that each algorithm is written once.
 */
#ifndef QNPU_SIMD_LANE_NARROW_H
#define QNPU_SIMD_LANE_NARROW_H

typedef uint32_t Word;
typedef int32_t Int;
typedef float Real;

#define LANE_BITS 32
#define MANTISSA_BITS 23
/* The number of lanes in a vector. */
#define WIDTH LANES
/* The x86 intrinsics of this name, for floats and for signed integers. */
#define REAL_OP(name) INTRINSIC(name, ps)
#define INT_OP(name) INTRINSIC(name, epi32)
#define REAL_COMPARE INTRINSIC(cmp, ps_mask)

#include "lane.h"

/* Only for arithmetic: GCC compares oversized vectors one lane at a time. */
typedef double Doubles __attribute__((vector_size(2 * VEC_BYTES)));

/* ln 2 in two parts. LN2_HIGH times any exponent is exact. */
#define LN2_HIGH (0x1.62e4p0f / 0x1p1f)
#define LN2_LOW (0x1.7f7d1cp0f / 0x1p20f)
/* What pi / 2 loses when it is rounded to a Real. */
#define HALF_PI_LOW (-(0x1.777a5cp0f / 0x1p25f))
/* Beyond these, exp() is 0 and infinite. */
#define EXP_LEAST (-104.0f)
#define EXP_MOST 89.0f
/* Beyond these, erf() is 1 and erfc() is 0. */
#define ERF_MOST 4.0f
#define ERFC_MOST 10.1f
#define ERFC_PIVOT 2.0f
/* The number of Newton steps that bring an error of 4% to half precision. */
#define CBRT_STEPS 2

/*
 * Each polynomial is a least-squares fit at Chebyshev nodes, weighted by its
 * effect on the result. Its user says what it approximates.
 */
static const Real exp_terms[] = { 0.500000000f, 0.166665405f, 0.0416664779f,
                                  0.00836682599f, 0.00139336975f };
static const Real log_terms[] = { 0.400001556f, 0.285468370f, 0.234248519f };
static const Real sin_terms[] = { -0.166666552f, 0.00833219197f,
                                  -0.000195187851f };
static const Real cos_terms[] = { 0.0416666456f, -0.00138873130f,
                                  0.0000244329694f };
static const Real tanh_terms[] = { -0.333332807f, 0.133314192f, -0.0537382923f,
                                   0.0206354298f, -0.00570163503f };
static const Real atan_terms[] = { -0.333332956f,  0.199984536f,
                                   -0.142633080f,  0.109475791f,
                                   -0.0839061067f, 0.0577461869f,
                                   -0.0309740175f, 0.0108082248f,
                                   -0.00177041674f };
static const Real erf_near_terms[] = { 0.128379166f,    -0.376126289f,
                                       0.112836182f,    -0.0268551242f,
                                       0.00519072590f,  -0.000803065428f,
                                       0.0000791990169f };
static const Real erf_far_terms[] = { -1.84960556f,   -2.63896489f,
                                      -0.843138814f,  -0.0414186716f,
                                      0.00974711962f, -0.00171539409f,
                                      0.000155157060f };
static const Real erfc_terms[] = { 0.276978374f,    -0.0927637666f,
                                   -0.166030452f,   0.164048791f,
                                   -0.0542146340f,  -0.00800566934f,
                                   0.00867065601f,  0.00114474259f,
                                   -0.00127876992f, -0.000221470065f };

/* @y has no zeros. The quotient of doubles never rounds up to an integer. */
INLINE Bits quotient(Bits x, Bits y)
{
    return __builtin_convertvector(__builtin_convertvector(x, Doubles) /
                                       __builtin_convertvector(y, Doubles),
                                   Bits);
}

/*
 * Subtracts the nearest multiple of pi / 2 from @x, which is from 0 to 2^20.
 * The first part of pi / 2 has 33 bits, so its product is exact.
 */
INLINE Pair reduce_angle(Reals x, Bits *quadrant)
{
    Doubles angle = __builtin_convertvector(x, Doubles);
    Doubles turns = angle * M_2_PI + 0x1p52 - 0x1p52;
    Doubles rest =
        angle - turns * 0x1.921fb544p0 - turns * (0x1.0b4611a626331p0 / 0x1p34);
    Reals high = __builtin_convertvector(rest, Reals);

    *quadrant = (Bits) __builtin_convertvector(turns, Ints);
    return (Pair){ high,
                   __builtin_convertvector(
                       rest - __builtin_convertvector(high, Doubles), Reals) };
}

#endif

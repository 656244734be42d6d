/* SPDX-License-Identifier: MIT */
/* What narrow.h and wide.h have in common. Each includes it. */
#ifndef QNPU_SIMD_LANE_LANE_H
#define QNPU_SIMD_LANE_LANE_H

/* A comparison gives Ints of all ones or all zeros. */
typedef Word Bits __attribute__((vector_size(VEC_BYTES)));
typedef Int Ints __attribute__((vector_size(VEC_BYTES)));
typedef Real Reals __attribute__((vector_size(VEC_BYTES)));

#define LANE_BYTES sizeof(Word)
#define SIGN_BIT ((Word)1 << (LANE_BITS - 1))
/* The bits of the smallest normal number. */
#define EXPONENT_ONE ((Word)1 << MANTISSA_BITS)
#define INF_BITS (SIGN_BIT - EXPONENT_ONE)
#define NAN_BITS (INF_BITS | EXPONENT_ONE / 2)
#define EXPONENT_BIAS (INF_BITS >> (MANTISSA_BITS + 1))
/* From here on, every Real is an integer. */
#define ALL_WHOLE ((Real)EXPONENT_ONE)

INLINE Bits all(Word x)
{
    return (Bits){ 0 } + x;
}

/* Subtracting +0 keeps the sign of a zero. */
INLINE Reals all_real(Real x)
{
    return x - (Reals){ 0 };
}

/* @bytes is at most VEC_BYTES. The lanes past it are zeros. */
INLINE Bits read_lanes(const char *p, size_t bytes)
{
    return (Bits)(__builtin_expect(bytes == VEC_BYTES, 1)
                      ? load(p)
                      : load_bytes(p, bytes));
}

INLINE void write_lanes(char *p, Bits x, size_t bytes)
{
    if (__builtin_expect(bytes == VEC_BYTES, 1)) {
        store(p, (Vec)x);
    } else {
        store_bytes(p, (Vec)x, bytes);
    }
}

INLINE Bits read_splat(const char *p)
{
    Word x;

    memcpy(&x, p, sizeof(x));
    return all(x);
}

INLINE Ints lane_indices(void)
{
    static const Int indices[] = { 0, 1, 2,  3,  4,  5,  6,  7,
                                   8, 9, 10, 11, 12, 13, 14, 15 };

    return (Ints)load(indices);
}

INLINE bool any_lane(Ints mask)
{
    return any((VecI)mask);
}

INLINE Bits pick(Ints mask, Bits yes, Bits no)
{
    return ((Bits)mask & yes) | (~(Bits)mask & no);
}

INLINE Reals pick_real(Ints mask, Reals yes, Reals no)
{
    return (Reals)pick(mask, (Bits)yes, (Bits)no);
}

INLINE Ints unordered(Reals x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/* As canonical() in isa/vector.h. */
INLINE Bits one_nan(Reals x)
{
#ifdef HAVE_AVX512
    return (Bits)REAL_OP(mask_mov)(x, REAL_COMPARE(x, x, _CMP_UNORD_Q),
                                   (Reals)all(NAN_BITS));
#else
    return pick(unordered(x), all(NAN_BITS), (Bits)x);
#endif
}

INLINE Reals magnitude(Reals x)
{
    return (Reals)((Bits)x & ~SIGN_BIT);
}

/* Negates @x where @sign has its top bit set. */
INLINE Reals times_sign(Reals x, Bits sign)
{
    return (Reals)((Bits)x ^ (sign & SIGN_BIT));
}

/* a * b + c, fused if HAVE_FMA. */
INLINE Reals madd(Reals a, Reals b, Reals c)
{
#ifdef INTRINSIC
    return REAL_OP(fmadd)(a, b, c);
#else
    return a * b + c;
#endif
}

INLINE Reals root(Reals x)
{
#ifdef INTRINSIC
    return REAL_OP(sqrt)(x);
#else
    for (size_t i = 0; i < WIDTH; i++) {
        x[i] = (Real)sqrt(x[i]);
    }
    return x;
#endif
}

/* These two give @y for a tie or a NaN. */
INLINE Reals lesser(Reals x, Reals y)
{
#ifdef INTRINSIC
    return REAL_OP(min)(x, y);
#else
    return pick_real(x < y, x, y);
#endif
}

INLINE Reals greater(Reals x, Reals y)
{
#ifdef INTRINSIC
    return REAL_OP(max)(x, y);
#else
    return pick_real(x > y, x, y);
#endif
}

INLINE Bits lesser_int(Bits x, Bits y)
{
#ifdef HAVE_AVX512
    return (Bits)INT_OP(min)((__m512i)x, (__m512i)y);
#else
    return pick((Ints)x < (Ints)y, x, y);
#endif
}

INLINE Bits greater_int(Bits x, Bits y)
{
#ifdef HAVE_AVX512
    return (Bits)INT_OP(max)((__m512i)x, (__m512i)y);
#else
    return pick((Ints)x < (Ints)y, y, x);
#endif
}

INLINE Reals at_most(Reals x, Real limit)
{
    return lesser(all_real(limit), x);
}

INLINE Reals within(Reals x, Real least, Real most)
{
    return greater(all_real(least), at_most(x, most));
}

/* Adding this rounds a small number to an integer, which is left in the low
 * bits. */
#define ROUNDER (ALL_WHOLE * (Real)1.5)

/* @n is the exponent of a normal number. */
INLINE Reals power_of_two(Reals n)
{
    return (Reals)((Bits)(n + (ROUNDER + (Real)EXPONENT_BIAS))
                   << MANTISSA_BITS);
}

/* x * 2^n, where 2^n itself may be out of range. */
INLINE Reals scaled(Reals x, Reals n)
{
#ifdef HAVE_AVX512
    return REAL_OP(scalef)(x, n);
#else
    Reals half = madd(n, all_real(0.5), all_real(ROUNDER)) - ROUNDER;

    return x * power_of_two(half) * power_of_two(n - half);
#endif
}

/* A number with twice the precision, as a sum that is not evaluated. */
typedef struct Pair {
    Reals high, low;
} Pair;

/* Knuth's two-sum. */
INLINE Pair exact_sum(Reals a, Reals b)
{
    Reals sum = a + b, b_part = sum - a;

    return (Pair){ sum, (a - (sum - b_part)) + (b - b_part) };
}

/* The same in fewer steps, if @a is zero or no smaller than @b. */
INLINE Pair ordered_sum(Reals a, Reals b)
{
    Reals sum = a + b;

    return (Pair){ sum, b - (sum - a) };
}

#endif

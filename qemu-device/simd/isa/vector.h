/* SPDX-License-Identifier: MIT */
/*
 * Vectors of LANES 32-bit lanes, and the code common to all instruction sets.
 *
 * Each header beside this one defines LANES, includes it, and adds the same
 * set of primitives; portable.h documents them.
 */
#ifndef QNPU_SIMD_ISA_VECTOR_H
#define QNPU_SIMD_ISA_VECTOR_H

#define VEC_BYTES ((size_t)LANES * 4)

/* Vec is raw bits. A comparison gives a VecI of all ones or all zeros. */
typedef uint32_t Vec __attribute__((vector_size(VEC_BYTES)));
typedef int32_t VecI __attribute__((vector_size(VEC_BYTES)));
typedef float VecF __attribute__((vector_size(VEC_BYTES)));

#define F32_SIGN 0x80000000u
#define F32_INF 0x7f800000u
#define F32_NAN 0x7fc00000u

INLINE Vec splat(uint32_t x)
{
    return (Vec){ 0 } + x;
}

INLINE VecF splat_f(float x)
{
    uint32_t bits;

    memcpy(&bits, &x, sizeof(bits));
    return (VecF)splat(bits);
}

INLINE Vec load(const void *p)
{
    Vec v;

    memcpy(&v, p, sizeof(v));
    return v;
}

INLINE void store(void *p, Vec v)
{
    memcpy(p, &v, sizeof(v));
}

INLINE Vec load_splat(const void *p)
{
    uint32_t x;

    memcpy(&x, p, sizeof(x));
    return splat(x);
}

/* These take integers, since they may be given addresses outside any object. */
INLINE void prefetch_l1(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 3);
}

INLINE void prefetch_l2(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2);
}

INLINE Vec choose(VecI mask, Vec yes, Vec no)
{
    return ((Vec)mask & yes) | (~(Vec)mask & no);
}

INLINE VecF choose_f(VecI mask, VecF yes, VecF no)
{
    return (VecF)choose(mask, (Vec)yes, (Vec)no);
}

INLINE VecF abs_f(VecF x)
{
    return (VecF)((Vec)x & ~F32_SIGN);
}

INLINE VecI is_nan(VecF x)
{
    return x != x; /* NOLINT(misc-redundant-expression) */
}

/*
 * Which payload survives an operation on two NaNs depends on the operand order
 * that the compiler picked, so every computed NaN is replaced by the same one.
 */
INLINE Vec canonical(VecF x)
{
    return choose(is_nan(x), splat(F32_NAN), (Vec)x);
}

INLINE VecF int_to_float(VecI x)
{
    return __builtin_convertvector(x, VecF);
}

INLINE VecI lane_numbers(void)
{
    static const uint32_t numbers[] = { 0, 1, 2,  3,  4,  5,  6,  7,
                                        8, 9, 10, 11, 12, 13, 14, 15 };

    return (VecI)load(numbers);
}

#endif

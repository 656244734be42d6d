/* SPDX-License-Identifier: MIT */
/* The vector primitives for any little-endian host, in C. */
#ifndef QNPU_SIMD_ISA_PORTABLE_H
#define QNPU_SIMD_ISA_PORTABLE_H

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "qnpu needs a little-endian host"
#endif

#define LANES 4
/* The width of the GEMM's register tile, in vectors. */
#define PANEL_VECS 2
/* Whether f16_to_f32() and f32_to_f16() exist. */
#define HAVE_F16 0
/* Whether mul_add() rounds only once. */
#define HAVE_FMA 0

#include "vector.h"

typedef uint8_t Vec8 __attribute__((vector_size(LANES)));
typedef uint16_t Vec16 __attribute__((vector_size(LANES * 2)));

/* The first @bytes bytes at @p, then zeros. Nothing past them is read. */
INLINE Vec load_bytes(const void *p, size_t bytes)
{
    Vec v = { 0 };

    memcpy(&v, p, bytes);
    return v;
}

/* Half a vector from each. */
INLINE Vec load_halves(const void *low, const void *high)
{
    return __builtin_shufflevector(load_bytes(low, 8), load_bytes(high, 8), 0,
                                   1, 4, 5);
}

INLINE void store_bytes(void *p, Vec v, size_t bytes)
{
    memcpy(p, &v, bytes);
}

/* Zero-extends the first LANES elements of @size bytes (1 or 2) to lanes. */
INLINE Vec extend(Vec raw, size_t size)
{
    Vec8 bytes;
    Vec16 halves;

    if (size == 1) {
        memcpy(&bytes, &raw, sizeof(bytes));
        return __builtin_convertvector(bytes, Vec);
    }
    memcpy(&halves, &raw, sizeof(halves));
    return __builtin_convertvector(halves, Vec);
}

/* Loads LANES bytes, and sign-extends each to a lane. */
INLINE VecI load_signed_bytes(const void *p)
{
    return (VecI)(extend(load_bytes(p, LANES), 1) << 24) >> 24;
}

/* The inverse of extend(): keeps the low @size bytes of each lane. */
INLINE Vec shrink(Vec v, size_t size)
{
    Vec8 bytes = __builtin_convertvector(v, Vec8);
    Vec16 halves = __builtin_convertvector(v, Vec16);

    return size == 1 ? load_bytes(&bytes, sizeof(bytes))
                     : load_bytes(&halves, sizeof(halves));
}

/* a * b + c, fused where that is fast. */
INLINE VecF mul_add(VecF a, VecF b, VecF c)
{
    return a * b + c;
}

/*
 * mul_add() for the GEMM's tile. Where registers are scarce it is written in
 * assembly, because GCC 12 reorders the intrinsics until the sums no longer
 * fit.
 */
INLINE Vec add_product(Vec sum, Vec a, Vec b)
{
    return (Vec)mul_add((VecF)a, (VecF)b, (VecF)sum);
}

INLINE bool any(VecI mask)
{
    return mask[0] | mask[1] | mask[2] | mask[3];
}

/* Sign-extends the first 2 * LANES bytes to 16 bits. */
INLINE Vec i8_to_i16(Vec raw)
{
    Vec pairs = extend(raw, 2);
    Vec spread = (pairs & 0xff) | (pairs & 0xff00) << 8;
    Vec signs = spread & 0x00800080;

    return spread | ((signs << 9) - (signs << 1));
}

/* In each lane, @sum plus the dot product of two pairs of int16. */
INLINE Vec add_dot_i16(Vec sum, Vec a, Vec b)
{
    return sum + (Vec)((VecI)(a << 16) >> 16) * (Vec)((VecI)(b << 16) >> 16) +
           (Vec)((VecI)a >> 16) * (Vec)((VecI)b >> 16);
}

/* Alternates the first LANES bytes of @a with those of @b. */
INLINE Vec zip_bytes(Vec a, Vec b)
{
    return shrink(extend(a, 1) | extend(b, 1) << 8, 2);
}

/* In each lane, byte @index becomes the highest, and the others zero. */
INLINE Vec byte_to_top(Vec v, size_t index)
{
    return v << (uint32_t)(24 - 8 * index) & 0xff000000;
}

INLINE void transpose(Vec v[LANES])
{
    Vec a = __builtin_shufflevector(v[0], v[1], 0, 4, 1, 5);
    Vec b = __builtin_shufflevector(v[0], v[1], 2, 6, 3, 7);
    Vec c = __builtin_shufflevector(v[2], v[3], 0, 4, 1, 5);
    Vec d = __builtin_shufflevector(v[2], v[3], 2, 6, 3, 7);

    v[0] = __builtin_shufflevector(a, c, 0, 1, 4, 5);
    v[1] = __builtin_shufflevector(a, c, 2, 3, 6, 7);
    v[2] = __builtin_shufflevector(b, d, 0, 1, 4, 5);
    v[3] = __builtin_shufflevector(b, d, 2, 3, 6, 7);
}

#endif

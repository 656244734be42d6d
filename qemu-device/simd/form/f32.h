/* SPDX-License-Identifier: MIT */
/*
 * The inner step for any float types: widen to f32, multiply and add.
 *
 * A form tells template/gemm.h how elements become the 32-bit words that one
 * multiply instruction takes. This file documents what each must define.
 */
#ifndef QNPU_SIMD_FORM_F32_H
#define QNPU_SIMD_FORM_F32_H

#include "../template/convert.h"

/* How many elements, consecutive in K, one word holds. */
#define GROUP 1
/* The format that needs no conversion to words, or FORMAT_NONE. */
#define WORD_FORMAT FORMAT_F32
#define FLOAT_SUMS 1
/* Bits flipped in each word of B. The template compensates for them. */
#define B_FLIP 0u
#define FOR_EACH_INPUT(X) FOR_EACH_FLOAT_FORMAT(X)

/* The words for the first LANES * GROUP elements of @raw. */
INLINE Vec to_words(Format format, Vec raw)
{
    return widen(format, raw);
}

/* Takes an element from each of GROUP rows of LANES elements, in turn. */
INLINE Vec interleave(Format format, const Vec rows[GROUP])
{
    return rows[0];
}

/* In each lane, @sum plus the dot product of two words. */
INLINE Vec step(Vec sum, Vec a, Vec b)
{
    return add_product(sum, a, b);
}

#endif

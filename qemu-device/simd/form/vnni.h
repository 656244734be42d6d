/* SPDX-License-Identifier: MIT */
/* The inner step for int8 with AVX-512 VNNI: four products per lane. */
#ifndef QNPU_SIMD_FORM_VNNI_H
#define QNPU_SIMD_FORM_VNNI_H

#include "../template/convert.h"

#define GROUP 4
#define WORD_FORMAT FORMAT_I8
#define FLOAT_SUMS 0
/* The instruction wants one side unsigned, so B is offset by 128. */
#define B_FLIP 0x80808080u
#define FOR_EACH_INPUT(X) X(FORMAT_I8)

INLINE Vec to_words(Format format, Vec raw)
{
    return raw;
}

INLINE Vec interleave(Format format, const Vec rows[GROUP])
{
    return extend(rows[0], 1) | extend(rows[1], 1) << 8 |
           extend(rows[2], 1) << 16 | extend(rows[3], 1) << 24;
}

/* Assembly for the same reason as add_product(). */
INLINE Vec step(Vec sum, Vec a, Vec b)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    return sum;
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The inner step for bf16 and FP8 with AVX-512 BF16: two products per lane.
 *
 * Every FP8 value is a normal bf16 value. The instruction reads subnormal
 * inputs, and writes subnormal sums, as zero.
 */
#ifndef QNPU_SIMD_FORM_BF16_H
#define QNPU_SIMD_FORM_BF16_H

#include "../template/convert.h"

#define GROUP 2
#define WORD_FORMAT FORMAT_BF16
#define FLOAT_SUMS 1
#define B_FLIP 0u
#define FOR_EACH_INPUT(X) X(FORMAT_BF16) FOR_EACH_FP8_FORMAT(X)

typedef uint16_t Halves __attribute__((vector_size(VEC_BYTES)));

/*
 * The bf16 values of the 16 lowest and the 16 highest magnitudes, which hold
 * the subnormals, the infinities and the NaNs.
 */
INLINE Halves fp8_irregular_codes(Format format)
{
    switch (format) {
    case FORMAT_E4M3:
        return (Halves){ 0x0000, 0x3b00, 0x3b80, 0x3bc0, 0x3c00, 0x3c20, 0x3c40,
                         0x3c60, 0x3c80, 0x3c90, 0x3ca0, 0x3cb0, 0x3cc0, 0x3cd0,
                         0x3ce0, 0x3cf0, 0x4300, 0x4310, 0x4320, 0x4330, 0x4340,
                         0x4350, 0x4360, 0x4370, 0x4380, 0x4390, 0x43a0, 0x43b0,
                         0x43c0, 0x43d0, 0x43e0, 0x7fc0 };
    case FORMAT_E4M3_240:
        return (Halves){ 0x0000, 0x3b00, 0x3b80, 0x3bc0, 0x3c00, 0x3c20, 0x3c40,
                         0x3c60, 0x3c80, 0x3c90, 0x3ca0, 0x3cb0, 0x3cc0, 0x3cd0,
                         0x3ce0, 0x3cf0, 0x4300, 0x4310, 0x4320, 0x4330, 0x4340,
                         0x4350, 0x4360, 0x4370, 0x7f80, 0x7fc0, 0x7fc0, 0x7fc0,
                         0x7fc0, 0x7fc0, 0x7fc0, 0x7fc0 };
    default:
        return (Halves){ 0x0000, 0x3780, 0x3800, 0x3840, 0x3880, 0x38a0, 0x38c0,
                         0x38e0, 0x3900, 0x3920, 0x3940, 0x3960, 0x3980, 0x39a0,
                         0x39c0, 0x39e0, 0x4600, 0x4620, 0x4640, 0x4660, 0x4680,
                         0x46a0, 0x46c0, 0x46e0, 0x4700, 0x4720, 0x4740, 0x4760,
                         0x7f80, 0x7fc0, 0x7fc0, 0x7fc0 };
    }
}

INLINE Vec fp8_to_bf16(Format format, Vec raw)
{
    SmallFloat f = small_float(format);
    Halves codes = (Halves)_mm512_cvtepi8_epi16(low_half(raw));
    Halves regular = ((codes & 0x7f) << (7 - f.mantissa_bits)) +
                     (uint16_t)((127 - f.bias) << 7);
    __mmask32 irregular =
        _mm512_testn_epi16_mask((__m512i)(codes + 16), _mm512_set1_epi16(0x60));
    Halves magnitude = (Halves)_mm512_mask_permutexvar_epi16(
        (__m512i)regular, irregular, (__m512i)codes,
        (__m512i)fp8_irregular_codes(format));

    return (Vec)magnitude | ((Vec)codes & 0x80008000u);
}

INLINE Vec to_words(Format format, Vec raw)
{
    return format == FORMAT_BF16 ? raw : fp8_to_bf16(format, raw);
}

INLINE Vec interleave(Format format, const Vec rows[GROUP])
{
    if (format == FORMAT_BF16) {
        return extend(rows[0], 2) | extend(rows[1], 2) << 16;
    }
    return zip_bytes(rows[0], rows[1]);
}

/* Assembly for the same reason as add_product(). */
INLINE Vec step(Vec sum, Vec a, Vec b)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    return sum;
}

#endif

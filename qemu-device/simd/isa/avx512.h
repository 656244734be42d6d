/* SPDX-License-Identifier: MIT */
/* The vector primitives of portable.h, for AVX-512 F, BW, DQ and VL. */
#ifndef QNPU_SIMD_ISA_AVX512_H
#define QNPU_SIMD_ISA_AVX512_H

#define LANES 16
#define PANEL_VECS 4
#define HAVE_F16 1
#define HAVE_FMA 1
#define INTRINSIC(name, suffix) _mm512_##name##_##suffix
#define HAVE_AVX512 1

#include "vector.h"

INLINE __m256i low_half(Vec v)
{
    return _mm512_castsi512_si256((__m512i)v);
}

INLINE __m128i low_quarter(Vec v)
{
    return _mm512_castsi512_si128((__m512i)v);
}

INLINE Vec from_half(__m256i half)
{
    return (Vec)_mm512_zextsi256_si512(half);
}

INLINE Vec from_quarter(__m128i quarter)
{
    return (Vec)_mm512_zextsi128_si512(quarter);
}

INLINE __mmask64 byte_mask(size_t bytes)
{
    return bytes < 64 ? (1ull << bytes) - 1 : ~0ull;
}

INLINE Vec load_bytes(const void *p, size_t bytes)
{
    if (__builtin_constant_p(bytes)) {
        switch (bytes) {
        case 64:
            return load(p);
        case 32:
            return from_half(_mm256_loadu_si256(p));
        case 16:
            return from_quarter(_mm_loadu_si128(p));
        default:
            break;
        }
    }
    return (Vec)_mm512_maskz_loadu_epi8(byte_mask(bytes), p);
}

INLINE Vec load_halves(const void *low, const void *high)
{
    return (Vec)_mm512_inserti64x4(
        _mm512_castsi256_si512(_mm256_loadu_si256(low)),
        _mm256_loadu_si256(high), 1);
}

INLINE void store_bytes(void *p, Vec v, size_t bytes)
{
    if (bytes == 64) {
        store(p, v);
    } else if (bytes == 32) {
        _mm256_storeu_si256(p, low_half(v));
    } else if (bytes == 16) {
        _mm_storeu_si128(p, low_quarter(v));
    } else {
        _mm512_mask_storeu_epi8(p, byte_mask(bytes), (__m512i)v);
    }
}

INLINE Vec extend(Vec raw, size_t size)
{
    return (Vec)(size == 1 ? _mm512_cvtepu8_epi32(low_quarter(raw))
                           : _mm512_cvtepu16_epi32(low_half(raw)));
}

INLINE VecI load_signed_bytes(const void *p)
{
    return (VecI)_mm512_cvtepi8_epi32(_mm_loadu_si128(p));
}

INLINE Vec shrink(Vec v, size_t size)
{
    return size == 1 ? from_quarter(_mm512_cvtepi32_epi8((__m512i)v))
                     : from_half(_mm512_cvtepi32_epi16((__m512i)v));
}

INLINE VecF f16_to_f32(Vec raw)
{
    return _mm512_cvtph_ps(low_half(raw));
}

INLINE Vec f32_to_f16(VecF x)
{
    return from_half(
        _mm512_maskz_cvtps_ph(0xffff, x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE VecF mul_add(VecF a, VecF b, VecF c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE Vec add_product(Vec sum, Vec a, Vec b)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    return sum;
}

INLINE bool any(VecI mask)
{
    return _mm512_movepi32_mask((__m512i)mask);
}

INLINE Vec i8_to_i16(Vec raw)
{
    return (Vec)_mm512_cvtepi8_epi16(low_half(raw));
}

INLINE Vec add_dot_i16(Vec sum, Vec a, Vec b)
{
    Vec dot;

    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(dot)
            : "v"(a), "v"(b));
    return sum;
}

INLINE Vec zip_bytes(Vec a, Vec b)
{
    return from_half(
        _mm256_cvtepu8_epi16(low_quarter(a)) |
        _mm256_slli_epi16(_mm256_cvtepu8_epi16(low_quarter(b)), 8));
}

INLINE Vec byte_to_top(Vec v, size_t index)
{
    Vec order = ((Vec)lane_numbers() % 4 * 4 + (uint32_t)index) << 24;

    return (Vec)_mm512_shuffle_epi8((__m512i)v, (__m512i)(order | 0x808080));
}

INLINE void transpose(Vec v[LANES])
{
    __m512i t[LANES];

    UNROLL
    for (size_t i = 0; i < LANES; i += 4) {
        __m512i a = _mm512_unpacklo_epi32((__m512i)v[i], (__m512i)v[i + 1]);
        __m512i b = _mm512_unpackhi_epi32((__m512i)v[i], (__m512i)v[i + 1]);
        __m512i c = _mm512_unpacklo_epi32((__m512i)v[i + 2], (__m512i)v[i + 3]);
        __m512i d = _mm512_unpackhi_epi32((__m512i)v[i + 2], (__m512i)v[i + 3]);

        t[i] = _mm512_unpacklo_epi64(a, c);
        t[i + 1] = _mm512_unpackhi_epi64(a, c);
        t[i + 2] = _mm512_unpacklo_epi64(b, d);
        t[i + 3] = _mm512_unpackhi_epi64(b, d);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        __m512i a = _mm512_shuffle_i32x4(t[i], t[i + 4], 0x88);
        __m512i b = _mm512_shuffle_i32x4(t[i], t[i + 4], 0xdd);
        __m512i c = _mm512_shuffle_i32x4(t[i + 8], t[i + 12], 0x88);
        __m512i d = _mm512_shuffle_i32x4(t[i + 8], t[i + 12], 0xdd);

        v[i] = (Vec)_mm512_shuffle_i32x4(a, c, 0x88);
        v[i + 4] = (Vec)_mm512_shuffle_i32x4(b, d, 0x88);
        v[i + 8] = (Vec)_mm512_shuffle_i32x4(a, c, 0xdd);
        v[i + 12] = (Vec)_mm512_shuffle_i32x4(b, d, 0xdd);
    }
}

#endif

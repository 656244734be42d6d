/* SPDX-License-Identifier: MIT */
/* The vector primitives of portable.h, for AVX2 with FMA and F16C. */
#ifndef QNPU_SIMD_ISA_AVX2_H
#define QNPU_SIMD_ISA_AVX2_H

#define LANES 8
#define PANEL_VECS 2
#define HAVE_F16 1
#define HAVE_FMA 1
#define INTRINSIC(name, suffix) _mm256_##name##_##suffix
#define HAVE_TRANSPOSE_HALVES 1
#define HAVE_LOAD_TRANSPOSED 1

#include "vector.h"

INLINE __m128i low_half(Vec v)
{
    return _mm256_castsi256_si128((__m256i)v);
}

INLINE Vec from_half(__m128i half)
{
    return (Vec)_mm256_zextsi128_si256(half);
}

INLINE Vec load_bytes(const void *p, size_t bytes)
{
    Vec v = { 0 };

    if (bytes == VEC_BYTES) {
        return load(p);
    }
    if (bytes == 16) {
        return from_half(_mm_loadu_si128(p));
    }
    if (bytes == 8) {
        return from_half(_mm_loadl_epi64(p));
    }
    memcpy(&v, p, bytes);
    return v;
}

INLINE Vec load_halves(const void *low, const void *high)
{
    return (Vec)_mm256_loadu2_m128i(high, low);
}

INLINE void store_bytes(void *p, Vec v, size_t bytes)
{
    if (bytes == VEC_BYTES) {
        store(p, v);
    } else if (bytes == 16) {
        _mm_storeu_si128(p, low_half(v));
    } else if (bytes == 8) {
        _mm_storel_epi64(p, low_half(v));
    } else {
        Vec copy = v;

        memcpy(p, &copy, bytes);
    }
}

INLINE Vec extend(Vec raw, size_t size)
{
    return (Vec)(size == 1 ? _mm256_cvtepu8_epi32(low_half(raw))
                           : _mm256_cvtepu16_epi32(low_half(raw)));
}

INLINE VecI load_signed_bytes(const void *p)
{
    return (VecI)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p));
}

INLINE Vec shrink(Vec v, size_t size)
{
    Vec kept = v & (size == 1 ? 0xffu : 0xffffu);
    __m128i halves = _mm_packus_epi32(
        low_half(kept), _mm256_extracti128_si256((__m256i)kept, 1));

    return from_half(size == 1 ? _mm_packus_epi16(halves, halves) : halves);
}

INLINE VecF f16_to_f32(Vec raw)
{
    return _mm256_cvtph_ps(low_half(raw));
}

INLINE Vec f32_to_f16(VecF x)
{
    return from_half(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE VecF mul_add(VecF a, VecF b, VecF c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE Vec add_product(Vec sum, Vec a, Vec b)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(b), "x"(a));
    return sum;
}

INLINE bool any(VecI mask)
{
    return _mm256_movemask_ps((__m256)mask);
}

INLINE Vec i8_to_i16(Vec raw)
{
    return (Vec)_mm256_cvtepi8_epi16(low_half(raw));
}

INLINE Vec add_dot_i16(Vec sum, Vec a, Vec b)
{
    Vec dot;

    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(dot)
            : "x"(a), "x"(b));
    return sum;
}

INLINE Vec zip_bytes(Vec a, Vec b)
{
    return from_half(_mm_unpacklo_epi8(low_half(a), low_half(b)));
}

/* Bytes 0 and 3 need no shuffle, which frees the shuffle ports for the rest. */
INLINE Vec byte_to_top(Vec v, size_t index)
{
    Vec order = ((Vec){ 0, 4, 8, 12, 0, 4, 8, 12 } + (uint32_t)index) << 24;

    if (index == 0 || index == 3) {
        return index ? v & 0xff000000 : v << 24;
    }
    return (Vec)_mm256_shuffle_epi8((__m256i)v, (__m256i)(order | 0x808080));
}

INLINE void transpose(Vec v[LANES])
{
    __m256i t[LANES];

    UNROLL
    for (size_t i = 0; i < LANES; i += 4) {
        __m256i a = _mm256_unpacklo_epi32((__m256i)v[i], (__m256i)v[i + 1]);
        __m256i b = _mm256_unpackhi_epi32((__m256i)v[i], (__m256i)v[i + 1]);
        __m256i c = _mm256_unpacklo_epi32((__m256i)v[i + 2], (__m256i)v[i + 3]);
        __m256i d = _mm256_unpackhi_epi32((__m256i)v[i + 2], (__m256i)v[i + 3]);

        t[i] = _mm256_unpacklo_epi64(a, c);
        t[i + 1] = _mm256_unpackhi_epi64(a, c);
        t[i + 2] = _mm256_unpacklo_epi64(b, d);
        t[i + 3] = _mm256_unpackhi_epi64(b, d);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        v[i] = (Vec)_mm256_permute2x128_si256(t[i], t[i + 4], 0x20);
        v[i + 4] = (Vec)_mm256_permute2x128_si256(t[i], t[i + 4], 0x31);
    }
}

/* Loads move the halves, which saves a third of transpose()'s shuffles. */
INLINE void load_transposed(Vec v[LANES], const char *p, ptrdiff_t stride)
{
    OPAQUE(p);
    UNROLL
    for (size_t half = 0; half < 2; half++, p += 16) {
        __m256i r[4];

        UNROLL
        for (ptrdiff_t i = 0; i < 4; i++) {
            r[i] = (__m256i)load_halves(p + i * stride, p + (i + 4) * stride);
        }

        __m256i a = _mm256_unpacklo_epi32(r[0], r[1]);
        __m256i b = _mm256_unpackhi_epi32(r[0], r[1]);
        __m256i c = _mm256_unpacklo_epi32(r[2], r[3]);
        __m256i d = _mm256_unpackhi_epi32(r[2], r[3]);

        v[4 * half] = (Vec)_mm256_unpacklo_epi64(a, c);
        v[4 * half + 1] = (Vec)_mm256_unpackhi_epi64(a, c);
        v[4 * half + 2] = (Vec)_mm256_unpacklo_epi64(b, d);
        v[4 * half + 3] = (Vec)_mm256_unpackhi_epi64(b, d);
    }
}

INLINE Vec high_half(Vec v)
{
    return from_half(_mm256_extracti128_si256((__m256i)v, 1));
}

/* Transposes the square of 16-bit elements in each half of the vectors. */
INLINE void transpose_halves(Vec v[LANES])
{
    __m256i s[LANES], t[LANES];

    UNROLL
    for (size_t i = 0; i < LANES; i += 2) {
        s[i] = _mm256_unpacklo_epi16((__m256i)v[i], (__m256i)v[i + 1]);
        s[i + 1] = _mm256_unpackhi_epi16((__m256i)v[i], (__m256i)v[i + 1]);
    }
    UNROLL
    for (size_t i = 0; i < LANES; i += 2) {
        size_t from = i / 4 * 4 + i / 2 % 2;

        t[i] = _mm256_unpacklo_epi32(s[from], s[from + 2]);
        t[i + 1] = _mm256_unpackhi_epi32(s[from], s[from + 2]);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        v[2 * i] = (Vec)_mm256_unpacklo_epi64(t[i], t[i + 4]);
        v[2 * i + 1] = (Vec)_mm256_unpackhi_epi64(t[i], t[i + 4]);
    }
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Converts between elements and 32-bit lanes. A "raw" vector holds elements in
 * their memory format, packed from its first byte.
 */
#ifndef QNPU_SIMD_TEMPLATE_CONVERT_H
#define QNPU_SIMD_TEMPLATE_CONVERT_H

/* A float format with less range than f32. The codes exclude the sign bit. */
typedef struct SmallFloat {
    unsigned bits, mantissa_bits, bias;
    uint32_t largest;  /* the last finite code */
    uint32_t infinity; /* the NaN's code, if the format has no infinity */
    uint32_t overflow; /* what too large a finite value becomes */
    uint32_t nan;
} SmallFloat;

INLINE SmallFloat small_float(Format format)
{
    switch (format) {
    case FORMAT_E4M3:
        return (SmallFloat){ 8, 3, 7, 0x7e, 0x7f, 0x7e, 0x7f };
    case FORMAT_E4M3_240:
        return (SmallFloat){ 8, 3, 7, 0x77, 0x78, 0x77, 0x7f };
    case FORMAT_E5M2:
        return (SmallFloat){ 8, 2, 15, 0x7b, 0x7c, 0x7b, 0x7f };
    default:
        return (SmallFloat){ 16, 10, 15, 0x7bff, 0x7c00, 0x7c00, 0x7e00 };
    }
}

INLINE Vec widen_small(Format format, Vec codes)
{
    SmallFloat f = small_float(format);
    uint32_t sign = 1u << (f.bits - 1);
    Vec code = codes & (sign - 1);
    Vec normal = (code << (23 - f.mantissa_bits)) + ((127 - f.bias) << 23);
    VecF unit = (VecF)splat((128 - f.bias - f.mantissa_bits) << 23);
    Vec x = choose((VecI)code < (1 << f.mantissa_bits),
                   (Vec)(int_to_float((VecI)code) * unit), normal);

    x = choose((VecI)code > (int32_t)f.largest, splat(F32_NAN), x);
    if (f.infinity != f.nan) {
        x = choose(code == f.infinity, splat(F32_INF), x);
    }
    return x | (codes & sign) << (32 - f.bits);
}

/* Drops the low @bits bits, rounding to nearest even. */
INLINE Vec round_off(Vec x, unsigned bits)
{
    return (x + ((1u << (bits - 1)) - 1) + (x >> bits & 1)) >> bits;
}

INLINE Vec narrow_small(Format format, Vec x)
{
    SmallFloat f = small_float(format);
    Vec size = x & ~F32_SIGN;
    /* Its ulp equals the smallest subnormal, so adding it does the rounding. */
    Vec magic = splat((151 - f.bias - f.mantissa_bits) << 23);
    Vec subnormal = (Vec)((VecF)size + (VecF)magic) - magic;
    Vec normal = round_off(size, 23 - f.mantissa_bits) -
                 ((127 - f.bias) << f.mantissa_bits);
    Vec code =
        choose((VecI)size < (int32_t)((128 - f.bias) << 23), subnormal, normal);

    code = choose((VecI)code > (int32_t)f.largest, splat(f.overflow), code);
    code = choose(size == F32_INF, splat(f.infinity), code);
    code |= (x & F32_SIGN) >> (32 - f.bits);
    return choose(is_nan((VecF)x), splat(f.nan), code);
}

/* Lanes from the first LANES elements of @raw. */
INLINE Vec widen(Format format, Vec raw)
{
    switch (format) {
    case FORMAT_BF16:
        return extend(raw, 2) << 16;
#if HAVE_F16
    case FORMAT_F16:
        return (Vec)f16_to_f32(raw);
    case FORMAT_E5M2:
        return (Vec)f16_to_f32(zip_bytes(splat(0), raw));
#else
    case FORMAT_F16:
        return widen_small(FORMAT_F16, extend(raw, 2));
    case FORMAT_E5M2:
        return widen_small(FORMAT_E5M2, extend(raw, 1));
#endif
    case FORMAT_E4M3:
    case FORMAT_E4M3_240:
        return widen_small(format, extend(raw, 1));
    case FORMAT_I8:
        return (Vec)((VecI)(extend(raw, 1) << 24) >> 24);
    case FORMAT_U8:
        return extend(raw, 1);
    case FORMAT_BOOL:
        return (Vec)(-(extend(raw, 1) != 0));
    case FORMAT_U16:
        return extend(raw, 2);
    case FORMAT_I16:
        return (Vec)((VecI)(extend(raw, 2) << 16) >> 16);
    default:
        return raw;
    }
}

/* The inverse of widen(). */
INLINE Vec narrow(Format format, Vec x)
{
    switch (format) {
    case FORMAT_BF16:
        return shrink(round_off(canonical((VecF)x), 16), 2);
    case FORMAT_F16:
#if HAVE_F16
        return f32_to_f16((VecF)canonical((VecF)x));
#else
        return shrink(narrow_small(format, x), 2);
#endif
    case FORMAT_E4M3:
    case FORMAT_E4M3_240:
    case FORMAT_E5M2:
        return shrink(narrow_small(format, x), 1);
    case FORMAT_I8:
    case FORMAT_U8:
        return shrink(x, 1);
    case FORMAT_BOOL:
        return shrink((Vec)(-(x != 0)), 1);
    case FORMAT_I16:
    case FORMAT_U16:
        return shrink(x, 2);
    default:
        return x;
    }
}

INLINE void move_each(char *to, ptrdiff_t to_stride, const char *from,
                      ptrdiff_t from_stride, size_t size, size_t count)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        memcpy(to + i * to_stride, from + i * from_stride, size);
    }
}

NOINLINE void move_strided(char *to, ptrdiff_t to_stride, const char *from,
                           ptrdiff_t from_stride, size_t size, size_t count)
{
    if (size == 4) {
        move_each(to, to_stride, from, from_stride, 4, count);
    } else if (size == 2) {
        move_each(to, to_stride, from, from_stride, 2, count);
    } else {
        move_each(to, to_stride, from, from_stride, 1, count);
    }
}

/* A raw vector of @count elements that lie @stride bytes apart, then zeros. */
INLINE Vec load_elements(const char *p, ptrdiff_t stride, size_t size,
                         size_t count)
{
    if (stride == (ptrdiff_t)size) {
        return load_bytes(p, count * size);
    }

    Vec raw = { 0 };

    move_strided((char *)&raw, (ptrdiff_t)size, p, stride, size, count);
    return raw;
}

INLINE void store_elements(char *p, ptrdiff_t stride, size_t size, size_t count,
                           Vec raw)
{
    if (stride == (ptrdiff_t)size) {
        store_bytes(p, raw, count * size);
    } else {
        Vec copy = raw;

        move_strided(p, stride, (char *)&copy, (ptrdiff_t)size, size, count);
    }
}

#endif

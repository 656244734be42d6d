/* SPDX-License-Identifier: MIT */
/* Conversions between narrow and wide lanes. Include wide.h first. */
#ifndef QNPU_SIMD_LANE_RESIZE_H
#define QNPU_SIMD_LANE_RESIZE_H

#include "operations.h"

#define HALF_BYTES (VEC_BYTES / 2)

/* As many narrow lanes as a vector has wide ones. */
typedef uint32_t HalfBits __attribute__((vector_size(HALF_BYTES)));
typedef int32_t HalfInts __attribute__((vector_size(HALF_BYTES)));
typedef float HalfReals __attribute__((vector_size(HALF_BYTES)));

#define CONVERT(x, type) __builtin_convertvector(x, type)

INLINE HalfBits read_half(const char *p, size_t bytes)
{
    HalfBits half;

    if (bytes == HALF_BYTES) {
        memcpy(&half, p, HALF_BYTES);
    } else {
        Vec whole = load_bytes(p, bytes);

        memcpy(&half, &whole, HALF_BYTES);
    }
    return half;
}

INLINE void write_half(char *p, HalfBits half, size_t bytes)
{
    if (bytes == HALF_BYTES) {
        memcpy(p, &half, HALF_BYTES);
    } else {
        store_bytes(p, load_bytes(&half, HALF_BYTES), bytes);
    }
}

/* Rounds toward zero, and sets the lowest bit if that was inexact. */
INLINE HalfBits round_to_odd(Reals x)
{
    HalfReals nearest = CONVERT((Reals)one_nan(x), HalfReals);
    Reals back = magnitude(CONVERT(nearest, Reals)), size = magnitude(x);
    Ints above = back > size, inexact = above | (back < size);

    return ((HalfBits)nearest + CONVERT(above, HalfBits)) |
           (CONVERT(inexact, HalfBits) & 1);
}

#define FOR_EACH_WIDENING(X)                                \
    X(WIDEN_FLOAT, , one_nan(CONVERT((HalfReals)x, Reals))) \
    X(WIDEN_INT, , CONVERT((HalfInts)x, Ints))              \
    X(WIDEN_UINT, , CONVERT(x, Bits))

#define FOR_EACH_NARROWING(X)                                       \
    X(NARROW_FLOAT, , CONVERT((Reals)one_nan((Reals)x), HalfReals)) \
    X(NARROW_FLOAT_ODD, , round_to_odd((Reals)x))                   \
    X(NARROW_INT, , CONVERT(x, HalfBits))                           \
    X(NARROW_INT_TO_FLOAT, , CONVERT((Ints)x, HalfReals))           \
    X(NARROW_UINT_TO_FLOAT, , CONVERT(x, HalfReals))

/* Widening goes backward and narrowing forward, so that both work in place. */
#define DEFINE_WIDENING(name, cost, value)                             \
    INLINE void step_##name(char *dst, const char *src, size_t at,     \
                            size_t count)                              \
    {                                                                  \
        HalfBits x = read_half(src + at * 4, count * 4);               \
                                                                       \
        write_lanes(dst + at * 8, (Bits)(value), count * 8);           \
    }                                                                  \
    static void unary_##name(char *dst, const char *src, size_t count) \
    {                                                                  \
        size_t at = count - count % WIDTH;                             \
                                                                       \
        if (at < count) {                                              \
            step_##name(dst, src, at, count - at);                     \
        }                                                              \
        for (; at; at -= WIDTH) {                                      \
            step_##name(dst, src, at - WIDTH, WIDTH);                  \
        }                                                              \
    }
FOR_EACH_WIDENING(DEFINE_WIDENING)

#define DEFINE_NARROWING(name, cost, value)                            \
    INLINE void step_##name(char *dst, const char *src, size_t at,     \
                            size_t count)                              \
    {                                                                  \
        Bits x = read_lanes(src + at * 8, count * 8);                  \
                                                                       \
        write_half(dst + at * 4, (HalfBits)(value), count * 4);        \
    }                                                                  \
    static void unary_##name(char *dst, const char *src, size_t count) \
    {                                                                  \
        size_t at = 0;                                                 \
                                                                       \
        for (; at + WIDTH <= count; at += WIDTH) {                     \
            step_##name(dst, src, at, WIDTH);                          \
        }                                                              \
        if (at < count) {                                              \
            step_##name(dst, src, at, count - at);                     \
        }                                                              \
    }
FOR_EACH_NARROWING(DEFINE_NARROWING)
DEFINE_NARROWING(NARROW_BOOL, , CONVERT(x != 0, HalfBits))

#define WIDE_KERNELS                                   \
    LANE_KERNELS(FOR_EACH_WIDENING(UNARY_ENTRY)        \
                     FOR_EACH_NARROWING(UNARY_ENTRY)), \
        .narrow_bool = unary_NARROW_BOOL

#endif

/* SPDX-License-Identifier: MIT */
/* The tile operations, for the instruction set included before this file. */
#ifndef QNPU_SIMD_TEMPLATE_TILE_H
#define QNPU_SIMD_TEMPLATE_TILE_H

#include "functions.h"
#include "move.h"

/* A scalar is read like a tile that never advances. */
typedef struct Source {
    const char *data;
    size_t offset_mask;
} Source;

INLINE Source source(QnpuTileSource from, Vec *room)
{
    *room = splat(from.scalar);
    return from.lanes ? (Source){ from.lanes, SIZE_MAX }
                      : (Source){ (const char *)room, 0 };
}

INLINE Vec read_source(Source from, size_t offset, size_t bytes)
{
    return load_bytes(from.data + (offset & from.offset_mask), bytes);
}

/*
 * Stores @value to each vector of dst. The expression may use the vector's byte
 * offset, "at", and its size, "bytes".
 */
#define MAP(value)                                             \
    do {                                                       \
        size_t at = 0;                                         \
                                                               \
        for (; at + VEC_BYTES <= count * 4; at += VEC_BYTES) { \
            const size_t bytes = VEC_BYTES;                    \
                                                               \
            store_bytes((char *)dst + at, value, bytes);       \
        }                                                      \
        if (at < count * 4) {                                  \
            const size_t bytes = count * 4 - at;               \
                                                               \
            store_bytes((char *)dst + at, value, bytes);       \
        }                                                      \
    } while (0)

/* Each entry is an operation and its value in x, y (bits) or f, g (floats). */
#define FOR_EACH_UNARY(X)                      \
    X(COPY, x)                                 \
    X(NEG, x ^ F32_SIGN)                       \
    X(ABS, abs_f(f))                           \
    X(RECIP, canonical(1.0f / f))              \
    X(SQRT, canonical(square_root(f)))         \
    X(RSQRT, canonical(1.0f / square_root(f))) \
    X(EXP, canonical(exp_f(f)))                \
    X(LOG, canonical(log_f(f)))                \
    X(SIN, canonical(sin_or_cos(f, false)))    \
    X(COS, canonical(sin_or_cos(f, true)))     \
    X(TANH, canonical(tanh_f(f)))              \
    X(ERF, canonical(erf_f(f)))                \
    X(SIGMOID, canonical(sigmoid_f(f)))        \
    X(FLOOR, canonical(floor_f(f)))            \
    X(CEIL, canonical(-floor_f(-f)))           \
    X(ROUND, canonical(round_f(f)))            \
    X(TO_FLOAT, int_to_float((VecI)x))         \
    X(TO_INT, float_to_int(f))

#define FOR_EACH_BINARY(X)                   \
    X(ADD, canonical(f + g))                 \
    X(SUB, canonical(f - g))                 \
    X(MUL, canonical((f) * (g)))             \
    X(DIV, canonical(f / g))                 \
    X(MIN, min_f(f, g))                      \
    X(MAX, max_f(f, g))                      \
    X(EQ, -(f == g))                         \
    X(LT, -(f < g))                          \
    X(LE, -(f <= g))                         \
    X(IADD, x + y)                           \
    X(ISUB, x - y)                           \
    X(IMUL, (x) * (y))                       \
    X(IMIN, choose((VecI)x < (VecI)y, x, y)) \
    X(IMAX, choose((VecI)x < (VecI)y, y, x)) \
    X(IEQ, -(x == y))                        \
    X(ILT, -((VecI)x < (VecI)y))             \
    X(ILE, -((VecI)x <= (VecI)y))            \
    X(AND, (x) & (y))                        \
    X(OR, x | y)                             \
    X(XOR, x ^ y)                            \
    X(SHL, x << (y & 31))                    \
    X(SHR, x >> (y & 31))                    \
    X(SAR, (VecI)x >> (VecI)(y & 31))

#define DEFINE_UNARY(name, value)                 \
    INLINE Vec unary_##name(Vec x)                \
    {                                             \
        VecF f __attribute__((unused)) = (VecF)x; \
                                                  \
        return (Vec)(value);                      \
    }
FOR_EACH_UNARY(DEFINE_UNARY)

#define DEFINE_BINARY(name, value)                \
    INLINE Vec binary_##name(Vec x, Vec y)        \
    {                                             \
        VecF f __attribute__((unused)) = (VecF)x; \
        VecF g __attribute__((unused)) = (VecF)y; \
                                                  \
        return (Vec)(value);                      \
    }
FOR_EACH_BINARY(DEFINE_BINARY)

static void unary(enum qnpu_tile_unary op, void *dst, const void *src,
                  size_t count)
{
    switch (op) {
#define UNARY_CASE(name, value)                                       \
    case QNPU_UNARY_##name: {                                         \
        MAP(unary_##name(load_bytes((const char *)src + at, bytes))); \
        break;                                                        \
    }
        FOR_EACH_UNARY(UNARY_CASE)
    default:
        break;
    }
}

static void binary(enum qnpu_tile_binary op, void *dst, QnpuTileSource a,
                   QnpuTileSource b, size_t count)
{
    Vec room[2];
    Source x = source(a, &room[0]), y = source(b, &room[1]);

    switch (op) {
#define BINARY_CASE(name, value)                       \
    case QNPU_BINARY_##name: {                         \
        MAP(binary_##name(read_source(x, at, bytes),   \
                          read_source(y, at, bytes))); \
        break;                                         \
    }
        FOR_EACH_BINARY(BINARY_CASE)
    default:
        break;
    }
}

static void ternary(enum qnpu_tile_ternary op, void *dst, QnpuTileSource a,
                    QnpuTileSource b, QnpuTileSource c, size_t count)
{
    Vec room[3];
    Source x = source(a, &room[0]), y = source(b, &room[1]);
    Source z = source(c, &room[2]);

    switch (op) {
    case QNPU_TERNARY_FMA:
        MAP(canonical(mul_add((VecF)read_source(x, at, bytes),
                              (VecF)read_source(y, at, bytes),
                              (VecF)read_source(z, at, bytes))));
        break;
    case QNPU_TERNARY_SELECT:
        MAP(choose(read_source(x, at, bytes) != 0, read_source(y, at, bytes),
                   read_source(z, at, bytes)));
        break;
    case QNPU_TERNARY_END:
        break;
    }
}

static void ramp(void *dst, uint32_t first, uint32_t step, size_t count)
{
    Vec start = (Vec)lane_numbers() * step + first;

    MAP(start + (uint32_t)(at / 4) * step);
}

/*
 * An integer that sorts like the float @x. A NaN always wins: it sorts above
 * infinity, or below -infinity if @least.
 */
INLINE Vec order_key(Vec x, bool least)
{
    Vec key = x ^ ((Vec)((VecI)x >> 31) >> 1);

    return choose(is_nan((VecF)x), splat(least ? F32_SIGN : ~F32_SIGN), key);
}

INLINE Vec combine(enum qnpu_tile_reduce op, Vec x, Vec y)
{
    switch (op) {
    case QNPU_REDUCE_SUM:
        return (Vec)((VecF)x + (VecF)y);
    case QNPU_REDUCE_MIN:
        return binary_IMIN(x, y);
    case QNPU_REDUCE_MAX:
        return binary_IMAX(x, y);
    default:
        return x + y;
    }
}

/* What a lane adds to a reduction: itself, or its key. */
INLINE Vec term(enum qnpu_tile_reduce op, Vec x)
{
    bool ordered = op == QNPU_REDUCE_MIN || op == QNPU_REDUCE_MAX;

    return ordered ? order_key(x, op == QNPU_REDUCE_MIN) : x;
}

INLINE uint32_t fold(enum qnpu_tile_reduce op, uint32_t neutral,
                     const char *src, size_t count)
{
    Vec none = term(op, splat(neutral));
    Vec parts[4] = { none, none, none, none };
    uint32_t lanes[2 * LANES] = { 0 };
    size_t i = 0;

    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        UNROLL
        for (size_t j = 0; j < 4; j++) {
            parts[j] = combine(op, parts[j],
                               term(op, load(src + i * 4 + j * VEC_BYTES)));
        }
    }

    Vec total = combine(op, combine(op, parts[0], parts[1]),
                        combine(op, parts[2], parts[3]));

    for (; i < count; i += LANES) {
        size_t left = MIN_OF(count - i, LANES);
        Vec x = term(op, load_bytes(src + i * 4, left * 4));

        total =
            combine(op, total, choose(lane_numbers() < (int32_t)left, x, none));
    }
    UNROLL
    for (size_t half = LANES / 2; half; half /= 2) {
        store(lanes, total);
        total = combine(op, total, load(lanes + half));
    }
    if (op == QNPU_REDUCE_MIN || op == QNPU_REDUCE_MAX) {
        /* The key is its own inverse, and both extreme keys turn into NaNs. */
        total ^= (Vec)((VecI)total >> 31) >> 1;
    }
    return op == QNPU_REDUCE_ISUM ? total[0] : canonical((VecF)total)[0];
}

static uint32_t largest(const char *src, size_t count)
{
    return fold(QNPU_REDUCE_MAX, F32_SIGN | F32_INF, src, count);
}

static uint32_t argmax(const char *src, size_t count)
{
    VecF wanted = (VecF)splat(largest(src, count));

    for (size_t i = 0; i < count; i += LANES) {
        VecF x = (VecF)load_bytes(src + i * 4, MIN_OF(count - i, LANES) * 4);
        VecI found = (x == wanted) | is_nan(x);

        if (any(found)) {
            size_t lane = 0;

            while (!found[lane]) {
                lane++;
            }
            return (uint32_t)(i + lane);
        }
    }
    return 0;
}

static uint32_t reduce(enum qnpu_tile_reduce op, const void *src, size_t count)
{
    switch (op) {
    case QNPU_REDUCE_SUM:
        return fold(QNPU_REDUCE_SUM, 0, src, count);
    case QNPU_REDUCE_MIN:
        return fold(QNPU_REDUCE_MIN, F32_INF, src, count);
    case QNPU_REDUCE_MAX:
        return largest(src, count);
    case QNPU_REDUCE_ARGMAX:
        return argmax(src, count);
    case QNPU_REDUCE_ISUM:
        return fold(QNPU_REDUCE_ISUM, 0, src, count);
    default:
        break;
    }
    return 0;
}

#define TILE_KERNELS                                                          \
    {                                                                         \
        .load = load_view, .add = add_view, .store = store_view,              \
        .scale = scale, .unary = unary, .binary = binary, .ternary = ternary, \
        .reduce = reduce, .ramp = ramp, .transpose = transpose_matrix,        \
    }

#endif

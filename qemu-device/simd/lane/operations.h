/* SPDX-License-Identifier: MIT */
/*
 * The tile operations, for the instruction set and the lane width that were
 * included before this file.
 */
#ifndef QNPU_SIMD_LANE_OPERATIONS_H
#define QNPU_SIMD_LANE_OPERATIONS_H

#include "fold.h"
#include "functions.h"

/* A scalar is read like a tile that never advances. */
typedef struct Source {
    const char *data;
    size_t offset_mask;
} Source;

INLINE Source source(QnpuTileSource from, Bits *room)
{
    *room = all((Word)from.scalar);
    return from.lanes ? (Source){ from.lanes, SIZE_MAX }
                      : (Source){ (const char *)room, 0 };
}

INLINE Bits read_source(Source from, size_t offset, size_t bytes)
{
    return read_lanes(from.data + (offset & from.offset_mask), bytes);
}

/*
 * Stores @value to each vector of dst. The expression may use the vector's byte
 * offset, "at", and its size, "bytes". A CHEAP one gets a loop of its own for
 * the whole vectors, while a COSTLY one is compiled only once.
 */
#define MAP(cost, value)                                                      \
    do {                                                                      \
        const size_t total = count * LANE_BYTES;                              \
        size_t at = 0;                                                        \
                                                                              \
        for (; (cost) == CHEAP && at + VEC_BYTES <= total; at += VEC_BYTES) { \
            const size_t bytes = VEC_BYTES;                                   \
                                                                              \
            write_lanes(dst + at, value, bytes);                              \
        }                                                                     \
        for (; at < total; at += VEC_BYTES) {                                 \
            const size_t bytes = MIN_OF(total - at, VEC_BYTES);               \
                                                                              \
            write_lanes(dst + at, value, bytes);                              \
        }                                                                     \
    } while (0)

enum {
    CHEAP,
    COSTLY
};

/* Each entry is an operation and its value in x, y (bits) or f, g (floats). */
#define FOR_EACH_UNARY(X)                                       \
    X(COPY, CHEAP, x)                                           \
    X(NEG, CHEAP, x ^ SIGN_BIT)                                 \
    X(ABS, CHEAP, magnitude(f))                                 \
    X(RECIP, COSTLY, one_nan(1 / f))                            \
    X(SQRT, COSTLY, one_nan(root(f)))                           \
    X(RSQRT, COSTLY, one_nan(1 / root(f)))                      \
    X(EXP, COSTLY, one_nan(exp_real(f)))                        \
    X(LOG, COSTLY, one_nan(log_plus(f, NULL)))                  \
    X(SIN, COSTLY, one_nan(circular(f, SINE)))                  \
    X(COS, COSTLY, one_nan(circular(f, COSINE)))                \
    X(TANH, COSTLY, one_nan(tanh_real(f)))                      \
    X(ERF, COSTLY, one_nan(erf_real(f)))                        \
    X(SIGMOID, COSTLY, one_nan(sigmoid_real(f)))                \
    X(FLOOR, CHEAP, one_nan(floor_real(f)))                     \
    X(CEIL, COSTLY, one_nan(-floor_real(-f)))                   \
    X(ROUND, CHEAP, one_nan(round_real(f)))                     \
    X(TO_FLOAT, CHEAP, __builtin_convertvector((Ints)x, Reals)) \
    X(TO_INT, COSTLY, real_to_int(f))                           \
    X(EXPM1, COSTLY, one_nan(expm1_real(f)))                    \
    X(LOG1P, COSTLY, one_nan(log1p_real(f)))                    \
    X(TAN, COSTLY, one_nan(circular(f, TANGENT)))               \
    X(CBRT, COSTLY, one_nan(cbrt_real(f)))                      \
    X(ERFC, COSTLY, one_nan(erfc_real(f)))                      \
    X(TRUNC, COSTLY, one_nan(trunc_real(f)))                    \
    X(CLZ, COSTLY, leading_zeros(x))                            \
    X(POPCOUNT, COSTLY, count_ones(x))                          \
    X(UINT_TO_FLOAT, COSTLY, __builtin_convertvector(x, Reals)) \
    X(TO_UINT, COSTLY, real_to_unsigned(f))                     \
    X(ROUND_BF16, CHEAP, round_to_format(f, 7, 127))            \
    X(ROUND_F16, COSTLY, round_to_format(f, 10, 15))

#define FOR_EACH_BINARY(X)                           \
    X(ADD, CHEAP, one_nan(f + g))                    \
    X(SUB, CHEAP, one_nan(f - g))                    \
    X(MUL, CHEAP, one_nan((f) * (g)))                \
    X(DIV, COSTLY, one_nan(f / g))                   \
    X(MIN, CHEAP, least_real(f, g))                  \
    X(MAX, CHEAP, most_real(f, g))                   \
    X(EQ, CHEAP, -(f == g))                          \
    X(LT, CHEAP, -(f < g))                           \
    X(LE, CHEAP, -(f <= g))                          \
    X(IADD, CHEAP, x + y)                            \
    X(ISUB, CHEAP, x - y)                            \
    X(IMUL, CHEAP, (x) * (y))                        \
    X(IMIN, CHEAP, combine(QNPU_REDUCE_IMIN, x, y))  \
    X(IMAX, CHEAP, combine(QNPU_REDUCE_IMAX, x, y))  \
    X(IEQ, CHEAP, -(x == y))                         \
    X(ILT, CHEAP, -((Ints)x < (Ints)y))              \
    X(ILE, CHEAP, -((Ints)x <= (Ints)y))             \
    X(AND, CHEAP, (x) & (y))                         \
    X(OR, CHEAP, x | y)                              \
    X(XOR, CHEAP, x ^ y)                             \
    X(SHL, CHEAP, x << y % LANE_BITS)                \
    X(SHR, CHEAP, x >> y % LANE_BITS)                \
    X(SAR, CHEAP, (Ints)x >> (Ints)(y % LANE_BITS))  \
    X(IDIV, COSTLY, signed_quotient(x, y))           \
    X(IREM, COSTLY, x - signed_quotient(x, y) * y)   \
    X(UDIV, COSTLY, unsigned_quotient(x, y))         \
    X(UREM, COSTLY, x - unsigned_quotient(x, y) * y) \
    X(UMIN, CHEAP, combine(QNPU_REDUCE_UMIN, x, y))  \
    X(UMAX, CHEAP, combine(QNPU_REDUCE_UMAX, x, y))  \
    X(ULT, CHEAP, -(x < y))                          \
    X(ULE, CHEAP, -(x <= y))                         \
    X(NE, CHEAP, -(f != g))                          \
    X(INE, CHEAP, -(x != y))                         \
    X(REM, COSTLY, one_nan(remainder_real(f, g)))    \
    X(POW, COSTLY, one_nan(pow_real(f, g)))          \
    X(ATAN2, COSTLY, one_nan(atan2_real(f, g)))

#define DEFINE_UNARY(name, cost, value)                                \
    INLINE Bits apply_##name(Bits x)                                   \
    {                                                                  \
        Reals f __attribute__((unused)) = (Reals)x;                    \
                                                                       \
        return (Bits)(value);                                          \
    }                                                                  \
    static void unary_##name(char *dst, const char *src, size_t count) \
    {                                                                  \
        MAP(cost, apply_##name(read_lanes(src + at, bytes)));          \
    }
FOR_EACH_UNARY(DEFINE_UNARY)

#define DEFINE_BINARY(name, cost, value)                                     \
    INLINE Bits apply_##name(Bits x, Bits y)                                 \
    {                                                                        \
        Reals f __attribute__((unused)) = (Reals)x;                          \
        Reals g __attribute__((unused)) = (Reals)y;                          \
                                                                             \
        return (Bits)(value);                                                \
    }                                                                        \
    static void binary_##name(char *dst, QnpuTileSource a, QnpuTileSource b, \
                              size_t count)                                  \
    {                                                                        \
        Bits room[2];                                                        \
        Source x = source(a, &room[0]), y = source(b, &room[1]);             \
                                                                             \
        MAP(cost, apply_##name(read_source(x, at, bytes),                    \
                               read_source(y, at, bytes)));                  \
    }
FOR_EACH_BINARY(DEFINE_BINARY)

static void ternary(enum qnpu_tile_ternary op, char *dst, QnpuTileSource a,
                    QnpuTileSource b, QnpuTileSource c, size_t count)
{
    Bits room[3];
    Source x = source(a, &room[0]), y = source(b, &room[1]);
    Source z = source(c, &room[2]);

    if (op == QNPU_TERNARY_FMA) {
        MAP(CHEAP, one_nan(madd((Reals)read_source(x, at, bytes),
                                (Reals)read_source(y, at, bytes),
                                (Reals)read_source(z, at, bytes))));
    } else {
        MAP(CHEAP, pick(read_source(x, at, bytes) != 0,
                        read_source(y, at, bytes), read_source(z, at, bytes)));
    }
}

static void ramp(char *dst, uint64_t first, uint64_t step, size_t count)
{
    Bits start = (Bits)lane_indices() * (Word)step + (Word)first;

    MAP(CHEAP, start + (Word)(at / LANE_BYTES * step));
}

/*
 * Goes backward, so that @dst may be @src. A whole vector that ends with a
 * short row spills into earlier rows, which are written later.
 */
static void spread_rows(char *dst, const char *src, size_t rows, size_t length)
{
    const size_t pitch = length * LANE_BYTES;

    for (size_t row = rows; row--;) {
        Bits x = read_splat(src + row * LANE_BYTES);
        char *start = dst + row * pitch;

        if ((row + 1) * length < row + WIDTH) {
            write_lanes(start, x, pitch);
            continue;
        }
        for (size_t at = 0; at + VEC_BYTES < pitch; at += VEC_BYTES) {
            write_lanes(start + at, x, VEC_BYTES);
        }
        write_lanes(start + pitch - VEC_BYTES, x, VEC_BYTES);
    }
}

#define UNARY_ENTRY(name, cost, value) \
    LIST_OF([QNPU_UNARY_##name] = unary_##name, /* the next entry */)
#define BINARY_ENTRY(name, cost, value) \
    LIST_OF([QNPU_BINARY_##name] = binary_##name, /* the next entry */)
#define FOLD_ENTRY(name, identity, value) \
    [QNPU_REDUCE_##name] = { rows_##name, columns_##name },

/* The arguments are more entries for the table of unary operations. */
#define LANE_KERNELS(...)                                             \
    .unary = { FOR_EACH_UNARY(UNARY_ENTRY) __VA_ARGS__ },             \
    .binary = { FOR_EACH_BINARY(BINARY_ENTRY) },                      \
    .reduce = { FOR_EACH_FOLD(FOLD_ENTRY) FOLD_ENTRY(ARGMAX, 0, 0) }, \
    .ternary = ternary, .ramp = ramp, .spread_rows = spread_rows

#endif

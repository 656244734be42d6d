/* SPDX-License-Identifier: MIT */
/* Rotary position embedding of all heads of one token. */
#include "abi.h"
#include "wide_index.h"

#define PAIRS 512
/* A tile holds as many heads as fit this many pairs. */
#define LANES 1024
/* Up to here, rounding an angle to f32 costs at most 2^-12 of a frequency. */
#define NEAR 4096
/* This many bits of a position, times an f32, are exact in f64. */
#define LIMB_BITS 24

static void rotate_heads(long first_pair, long n, long token, long batch,
                         const float *cos, const float *sin)
{
    long at_x[QNPU_DIMS] = { first_pair, 0, 0, token, batch };
    long at_y[QNPU_DIMS] = { first_pair, 1, 0, token, batch };
    long heads = tpc_size(ROPE_INPUT, 2);
    struct tile_shape shape = tile_rows(tpc_min(heads, LANES / n), n);
    float x[LANES], y[LANES], c[LANES], s[LANES], minus_s[LANES], result[LANES];

    tile_unary(SPREAD_COLUMNS, c, cos, shape);
    tile_unary(SPREAD_COLUMNS, s, sin, shape);
    tile_unary(NEG, minus_s, s, shape);
    for (long head = 0; head < heads; head += shape.rows) {
        shape.rows = tpc_min(shape.rows, heads - head);
        at_x[2] = at_y[2] = head;
        tile_load_rows(0, 2, x, ROPE_INPUT, at_x, shape);
        tile_load_rows(0, 2, y, ROPE_INPUT, at_y, shape);
        tile_binary(MUL, result, x, c, shape);
        tile_ternary(FMA, 0, result, y, minus_s, result, shape);
        tile_store_rows(0, 2, result, ROPE_OUTPUT, at_x, shape);
        tile_binary(MUL, result, y, c, shape);
        tile_ternary(FMA, 0, result, x, s, result, shape);
        tile_store_rows(0, 2, result, ROPE_OUTPUT, at_y, shape);
    }
}

/* Rotates (@cos, @sin) by @limb times each frequency. */
static void turn(int64_t *cos, int64_t *sin, const int64_t *frequency,
                 long limb, bool is_unsigned, long n)
{
    struct tile_shape shape = tile_wide_rows(1, n), one = tile_wide_rows(1, 1);
    int64_t c[PAIRS], s[PAIRS], cross[PAIRS];

    if (is_unsigned) {
        tile_unary(UINT_TO_FLOAT, &limb, &limb, one);
    } else {
        tile_unary(TO_FLOAT, &limb, &limb, one);
    }
    tile_binary_s(MUL, s, frequency, limb, shape);
    tile_unary(COS, c, s, shape);
    tile_unary(SIN, s, s, shape);
    tile_binary(MUL, cross, cos, s, shape);
    tile_binary(MUL, s, sin, s, shape);
    tile_binary(MUL, cos, cos, c, shape);
    tile_binary(SUB, cos, cos, s, shape);
    tile_binary(MUL, sin, sin, c, shape);
    tile_binary(ADD, sin, sin, cross, shape);
}

/* The angles are never rounded, however large the position is. */
static void find_far_angles(float *cos, float *sin, const long *at,
                            long position, bool is_unsigned, long n)
{
    const int64_t one = 0x3ff0000000000000;
    struct tile_shape shape = tile_wide_rows(1, n);
    int64_t frequency[PAIRS], c[PAIRS], s[PAIRS];

    tile_load_rows(0, 1, frequency, ROPE_FREQUENCIES, at, shape);
    tile_ramp_rows(c, one, 0, shape);
    tile_ramp_rows(s, 0, 0, shape);
    for (unsigned end = LIMB_BITS; position; end += LIMB_BITS) {
        long limb = end < 64 ? position & ((1L << end) - 1) : position;

        turn(c, s, frequency, limb, is_unsigned, n);
        position ^= limb;
    }
    tile_unary(NARROW_FLOAT, cos, c, shape);
    tile_unary(NARROW_FLOAT, sin, s, shape);
}

void tpc_main(long token, long batch, long i2, long i3, long i4)
{
    bool is_unsigned = tpc_launch()->tensors[ROPE_POSITIONS].dtype == QNPU_U64;
    long position = load_index(ROPE_POSITIONS, token, batch);
    long pairs = tpc_size(ROPE_FREQUENCIES, 0);
    float angle[PAIRS], cos[PAIRS], sin[PAIRS];

    for (long first = 0; first < pairs; first += PAIRS) {
        const long at[QNPU_DIMS] = { first };
        long n = tpc_min(pairs - first, PAIRS);

        if (position > NEAR || position < (is_unsigned ? 0 : -NEAR)) {
            find_far_angles(cos, sin, at, position, is_unsigned, n);
        } else {
            tile_load(angle, ROPE_FREQUENCIES, at, n);
            tile_mul_s(angle, angle, (float)position, n);
            tile_cos(cos, angle, n);
            tile_sin(sin, angle, n);
        }
        rotate_heads(first, n, token, batch, cos, sin);
    }
}

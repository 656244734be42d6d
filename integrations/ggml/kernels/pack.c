/* SPDX-License-Identifier: MIT */
/* From floats to ggml's blocks of 32, as a quantised KV cache holds them. */
#include <math.h>

#include "blocks.h"

#define WEIGHTS 32
#define MOST_BYTES 34

#define LEAST_NORMAL_HALF 0x1p-14f
#define INFINITE_HALF 0x7c00
#define HALF_REBIAS ((127 - 15) << 23)

/* Rounds to the nearest f16, ties to even, and writes its two bytes. */
static void put_half(Tile bytes[2], const Tile *x, long n)
{
    Tile size, normal, tiny;

    tile_abs(size.f, x->f, n);
    tile_shr_s(normal.i, size.i, HALF_SHIFT, n);
    tile_and_s(normal.i, normal.i, 1, n);
    tile_iadd_s(normal.i, normal.i, (1 << (HALF_SHIFT - 1)) - 1 - HALF_REBIAS,
                n);
    tile_iadd(normal.i, normal.i, size.i, n);
    tile_shr_s(normal.i, normal.i, HALF_SHIFT, n);
    tile_imin_s(normal.i, normal.i, INFINITE_HALF, n);

    tile_mul_s(tiny.f, size.f, 0x1p24f, n);
    tile_round(tiny.f, tiny.f, n);
    tile_to_int(tiny.i, tiny.f, n);
    tile_lt_s(size.i, size.f, LEAST_NORMAL_HALF, n);
    tile_select(bytes[0].f, size.i, tiny.f, normal.f, n);

    tile_shr_s(size.i, x->i, 16, n);
    tile_and_s(size.i, size.i, SIGN_OF_HALF, n);
    tile_or(bytes[0].i, bytes[0].i, size.i, n);
    tile_shr_s(bytes[1].i, bytes[0].i, 8, n);
}

static void put_field(Tile *bytes, Field field, long index, const Tile *code,
                      long n)
{
    Tile *byte = &bytes[field_byte(field, index)], bits;

    tile_and_s(bits.i, code->i, (1 << field.bits) - 1, n);
    tile_shl_s(bits.i, bits.i, field_shift(field, index), n);
    tile_or(byte->i, byte->i, bits.i, n);
}

/* Rounds as ggml does on x86-64, since ties are common in 16-bit inputs. */
static void choose_scale(const Format *format, const Tile *x, Tile *scale,
                         Tile *inverse, Tile *least, long n)
{
    Tile size, peak;

    if (format->minimum_at) {
        tile_copy(least->f, x[0].f, n);
        tile_copy(peak.f, x[0].f, n);
        for (long i = 1; i < WEIGHTS; i++) {
            tile_min(least->f, least->f, x[i].f, n);
            tile_max(peak.f, peak.f, x[i].f, n);
        }
        tile_sub(peak.f, peak.f, least->f, n);
        tile_div_s(scale->f, peak.f, (float)(2 * format->middle - 1), n);
        tile_recip(inverse->f, scale->f, n);
        return;
    }
    tile_fill(scale->f, 0, n);
    for (long i = 0; i < WEIGHTS; i++) {
        tile_abs(size.f, x[i].f, n);
        tile_abs(peak.f, scale->f, n);
        tile_lt(size.i, peak.f, size.f, n);
        tile_select(scale->f, size.i, x[i].f, scale->f, n);
    }
    if (format->low.bits == 8) {
        tile_abs(scale->f, scale->f, n);
        tile_fill(inverse->f, INT8_MAX, n);
        tile_div(inverse->f, inverse->f, scale->f, n);
        tile_div_s(scale->f, scale->f, INT8_MAX, n);
    } else {
        /*
         * The largest weight gets the most negative code, which has no positive
         * match.
         */
        tile_div_s(scale->f, scale->f, -(float)format->middle, n);
        tile_recip(inverse->f, scale->f, n);
    }
}

static void make_code(const Format *format, Tile *x, const Tile *inverse,
                      const Tile *least, long n)
{
    if (format->minimum_at) {
        tile_sub(x->f, x->f, least->f, n);
    }
    tile_mul(x->f, x->f, inverse->f, n);
    if (format->low.bits == 8) {
        tile_round(x->f, x->f, n);
    } else {
        tile_add_s(x->f, x->f,
                   format->minimum_at ? 0.5f : (float)format->middle + 0.5f, n);
    }
    tile_to_int(x->i, x->f, n);
    tile_imin_s(x->i, x->i, 2 * format->middle - 1, n);
}

void tpc_main(long chunk, long other, long i2, long i3, long i4)
{
    Blocks blocks = blocks_open(chunk, other, i2, i3);
    const Format *format = blocks.format;
    Tile x[WEIGHTS], bytes[MOST_BYTES], scale, least, inverse, zero;
    long n = blocks.n;

    for (long i = 0; i < format->bytes; i++) {
        tile_fill(bytes[i].f, 0, n);
    }
    for (long i = 0; i < WEIGHTS; i++) {
        blocks_load(&blocks, &x[i], i);
    }
    choose_scale(format, x, &scale, &inverse, &least, n);
    put_half(&bytes[format->scale_at], &scale, n);
    if (format->minimum_at) {
        put_half(&bytes[format->minimum_at], &least, n);
    }
    tile_eq_s(zero.i, scale.f, 0, n);
    tile_select(inverse.f, zero.i, scale.f, inverse.f, n);

    for (long i = 0; i < WEIGHTS; i++) {
        make_code(format, &x[i], &inverse, &least, n);
        put_field(bytes, format->low, i, &x[i], n);
        if (format->high.bits) {
            tile_shr_s(x[i].i, x[i].i, format->low.bits, n);
            put_field(bytes, format->high, i, &x[i], n);
        }
    }
    for (long i = 0; i < format->bytes; i++) {
        blocks_store(&blocks, &bytes[i], i);
    }
}

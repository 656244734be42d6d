/* SPDX-License-Identifier: MIT */
/*
 * Random numbers from Threefry-2x32 with 20 rounds (Salmon et al., "Parallel
 * random numbers: as easy as 1, 2, 3", 2011). An element's counter is its
 * index.
 */
#include "tpc/tpc.h"

#include "abi.h"

#define KEY_PARITY 0x1bd11bda
#define TWO_PI 6.283185307179586F

static void threefry(int32_t *x, int32_t *y, long n)
{
    static const uint8_t rotations[] = { 13, 15, 26, 6, 17, 29, 16, 24 };
    uint32_t key[3];
    int32_t high[RANDOM_CHUNK];

    key[0] = tpc_load_int(RANDOM_KEY, 0);
    key[1] = tpc_load_int(RANDOM_KEY, 1);
    key[2] = key[0] ^ key[1] ^ KEY_PARITY;
    for (unsigned round = 0;; round++) {
        if (round % 4 == 0) {
            tile_iadd_s(x, x, key[round / 4 % 3], n);
            tile_iadd_s(y, y, key[(round / 4 + 1) % 3] + round / 4, n);
        }
        if (round == 20) {
            return;
        }
        tile_iadd(x, x, y, n);
        tile_shl_s(high, y, rotations[round % 8], n);
        tile_shr_s(y, y, 32 - rotations[round % 8], n);
        tile_or(y, y, high, n);
        tile_xor(y, y, x, n);
    }
}

/* The top 24 bits, as a number in [0, @scale). */
static void to_uniform(float *result, int32_t *bits, float scale, long n)
{
    tile_shr_s(bits, bits, 8, n);
    tile_to_float(result, bits, n);
    tile_mul_s(result, result, scale * 0x1p-24F, n);
}

static void store_pairs(const int32_t *low, const int32_t *high, const long *at,
                        long n)
{
    struct tile_shape wide = tile_wide_rows(1, n);
    uint64_t pairs[RANDOM_CHUNK], upper[RANDOM_CHUNK];

    tile_unary(WIDEN_UINT, pairs, low, wide);
    tile_unary(WIDEN_UINT, upper, high, wide);
    tile_binary_s(SHL, upper, upper, 32, wide);
    tile_binary(OR, pairs, pairs, upper, wide);
    tile_store_rows(0, 0, pairs, RANDOM_OUTPUT, at, wide);
}

void tpc_main(long chunk, long i1, long i2, long i3, long i4)
{
    const long at[QNPU_DIMS] = { chunk * RANDOM_CHUNK };
    long n = tpc_min(tpc_size(RANDOM_OUTPUT, 0) - at[0], RANDOM_CHUNK);
    int32_t x[RANDOM_CHUNK], y[RANDOM_CHUNK];
    float result[RANDOM_CHUNK], angle[RANDOM_CHUNK];

    tile_ramp(x, (int32_t)at[0], 1, n);
    tile_ramp(y, (int32_t)(at[0] >> 32), 0, n);
    threefry(x, y, n);
    if (tpc_arg(RANDOM_ARG_KIND) == RANDOM_BITS_32) {
        tile_store(x, RANDOM_OUTPUT, at, n);
        return;
    }
    if (tpc_arg(RANDOM_ARG_KIND) == RANDOM_BITS_64) {
        store_pairs(x, y, at, n);
        return;
    }
    to_uniform(result, x, 1, n);
    if (tpc_arg(RANDOM_ARG_KIND) == RANDOM_NORMAL) {
        /* Box and Muller: sqrt(-2 log(1 - u)) cos(2 pi v). */
        tile_neg(result, result, n);
        tile_add_s(result, result, 1, n);
        tile_log(result, result, n);
        tile_mul_s(result, result, -2, n);
        tile_sqrt(result, result, n);
        to_uniform(angle, y, TWO_PI, n);
        tile_cos(angle, angle, n);
        tile_mul(result, result, angle, n);
    }
    tile_store(result, RANDOM_OUTPUT, at, n);
}

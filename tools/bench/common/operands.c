/* SPDX-License-Identifier: MIT */
/* GEMM operands that are cheap to make and to check on a slow CPU. */
#include "operands.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "qnpu/types.h"

#define LARGEST 7
#define SAMPLES 64

uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

static int8_t *values_new(unsigned seed)
{
    int8_t *values = allocate(PERIOD);
    uint64_t state = 1 + seed;

    for (size_t i = 0; i < PERIOD; i++) {
        values[i] =
            (int8_t)((int)(next_random(&state) % (2 * LARGEST + 1)) - LARGEST);
    }
    return values;
}

static const unsigned mantissa_bits[] = {
    [ACCEL_F32] = 23, [ACCEL_BF16] = 7, [ACCEL_F16] = 10,
    [ACCEL_E4M3] = 3, [ACCEL_E5M2] = 2,
};

double element_value(enum accel_dtype dtype, const void *element)
{
    if (dtype == ACCEL_I8) {
        return *(const int8_t *)element;
    }

    unsigned bits = 8 * qnpu_dtype_size(dtype), point = mantissa_bits[dtype];
    int bias = (1 << (bits - point - 2)) - 1;
    uint32_t code = 0, sign = 1u << (bits - 1), one = 1u << point;
    double size;

    memcpy(&code, element, bits / 8);
    size = ldexp(one + code % one, (int)(code % sign / one - point) - bias);
    return code % sign ? (code & sign ? -size : size) : 0;
}

static uint32_t encode(enum accel_dtype dtype, int value)
{
    if (dtype == ACCEL_I8 || !value) {
        return (uint32_t)value;
    }

    unsigned bits = 8 * qnpu_dtype_size(dtype), point = mantissa_bits[dtype];
    uint32_t bias = (1u << (bits - point - 2)) - 1;
    uint32_t size = (uint32_t)abs(value);
    unsigned exponent = (size >= 2) + (size >= 4);

    return (uint32_t)(value < 0) << (bits - 1) | (bias + exponent) << point |
           (size - (1u << exponent)) << (point - exponent);
}

void *period_new(enum accel_dtype dtype, unsigned seed)
{
    size_t size = qnpu_dtype_size(dtype);
    /*
     * Each value is written as four bytes; the next one overwrites the excess.
     */
    char *period = allocate(PERIOD * size + 4);
    int8_t *values = values_new(seed);
    uint32_t codes[2 * LARGEST + 1];

    for (int value = -LARGEST; value <= LARGEST; value++) {
        codes[value + LARGEST] = encode(dtype, value);
    }
    for (size_t i = 0; i < PERIOD; i++) {
        memcpy(period + i * size, &codes[values[i] + LARGEST], 4);
    }
    free(values);
    return period;
}

static int64_t expected(const Product *p, const int8_t *a, const int8_t *b,
                        uint64_t which, uint64_t row, uint64_t col)
{
    Shape s = p->shape;
    bool kn = p->layout == LAYOUT_KN;
    uint64_t i = row * s.k % PERIOD;
    uint64_t j = (which * s.n * s.k + col * (kn ? 1 : s.k)) % PERIOD;
    uint64_t step = kn ? s.n % PERIOD : 1;
    int64_t sum = 0;

    for (uint64_t k = 0; k < s.k; k++) {
        sum += a[i] * b[j];
        i = i + 1 < PERIOD ? i + 1 : 0;
        j = j + step < PERIOD ? j + step : j + step - PERIOD;
    }
    return sum;
}

bool product_is_right(const Product *p, const void *c, Entry *wrong)
{
    int8_t *a = values_new(SIDE_A), *b = values_new(SIDE_B);
    uint64_t limits[3] = { p->count, p->shape.m, p->shape.n }, state = 3;
    bool right = true;

    for (unsigned sample = 0; right && sample < SAMPLES; sample++) {
        uint64_t at[3];

        for (unsigned i = 0; i < 3; i++) {
            at[i] = sample < 8 ? (sample >> i & 1) * (limits[i] - 1)
                               : next_random(&state) % limits[i];
        }

        uint64_t index = (at[0] * p->shape.m + at[1]) * p->shape.n + at[2];
        int64_t want = expected(p, a, b, at[0], at[1], at[2]);
        double got = p->dtype == ACCEL_I8 ? (double)((const int32_t *)c)[index]
                                          : (double)((const float *)c)[index];

        *wrong = (Entry){ index, got, (double)want };
        right = got == wrong->want;
    }
    free(a);
    free(b);
    return right;
}

void product_check(const Product *p, const void *c)
{
    Entry wrong;

    if (!product_is_right(p, c, &wrong)) {
        fail("wrong result: row %" PRIu64 ", column %" PRIu64
             " is %.9g, not %.9g",
             wrong.index / p->shape.n, wrong.index % p->shape.n, wrong.got,
             wrong.want);
    }
}

double product_operations(const Product *p)
{
    return 2 * (double)p->count * (double)p->shape.m * (double)p->shape.n *
           (double)p->shape.k;
}

json_t *product_facts(const Product *p)
{
    return json_pack("{ss sI sI sI ss si}", "dtype", dtype_name(p->dtype), "m",
                     (json_int_t)p->shape.m, "n", (json_int_t)p->shape.n, "k",
                     (json_int_t)p->shape.k, "layout", layout_names[p->layout],
                     "checked", SAMPLES);
}

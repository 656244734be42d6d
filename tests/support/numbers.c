/* SPDX-License-Identifier: MIT */
/* Seeded random numbers, and element types by their definitions. */
#include "numbers.h"

#include <math.h>
#include <string.h>

#include "qnpu/types.h"

static _Thread_local uint64_t state = 1;

void random_seed(uint64_t seed)
{
    state = seed;
    random_bits();
}

uint32_t random_bits(void)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

size_t random_below(size_t limit)
{
    return (size_t)((uint64_t)random_bits() * limit >> 32);
}

double random_unit(void)
{
    return random_bits() * 0x1p-31 - 1;
}

void random_bytes(void *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        ((uint8_t *)data)[i] = random_bits() >> 24;
    }
}

struct format {
    int mantissa_bits;
    int bias;
    /* The code of the largest finite value. */
    uint32_t largest;
};

static const struct format formats[] = {
    [QNPU_F32] = { 23, 127, 0x7f7fffff }, [QNPU_BF16] = { 7, 127, 0x7f7f },
    [QNPU_F16] = { 10, 15, 0x7bff },      [QNPU_E4M3] = { 3, 7, 0x7e },
    [QNPU_E5M2] = { 2, 15, 0x7b },
};

static uint32_t sign_bit(unsigned dtype)
{
    return UINT32_C(0x80) << 8 * (qnpu_dtype_size(dtype) - 1);
}

static double decode(const struct format *format, uint32_t code)
{
    uint32_t one = UINT32_C(1) << format->mantissa_bits;
    int exponent = (int)(code / one);

    if (code > format->largest) {
        return code % one ? NAN : INFINITY;
    }
    return ldexp(code % one + (exponent ? one : 0), (exponent ? exponent : 1) -
                                                        format->bias -
                                                        format->mantissa_bits);
}

double element_load(unsigned dtype, const void *element)
{
    uint64_t bits = 0;
    double size;

    memcpy(&bits, element, qnpu_dtype_size(dtype));
    switch (dtype) {
    case QNPU_I8:
        return (int8_t)bits;
    case QNPU_U8:
    case QNPU_U16:
    case QNPU_U32:
    case QNPU_U64:
        return (double)bits;
    case QNPU_BOOL:
        return bits != 0;
    case QNPU_F64:
        memcpy(&size, &bits, sizeof(size));
        return size;
    case QNPU_I16:
        return (int16_t)bits;
    case QNPU_I32:
        return (int32_t)bits;
    case QNPU_I64:
        return (double)(int64_t)bits;
    default:
        size = decode(&formats[dtype], bits & (sign_bit(dtype) - 1));
        return bits & sign_bit(dtype) ? -size : size;
    }
}

static uint32_t encode(unsigned dtype, double size)
{
    const struct format *format = &formats[dtype];
    int exponent;

    if (isnan(size)) {
        return sign_bit(dtype) - 1;
    }
    if (size >= decode(format, format->largest)) {
        return format->largest + (isinf(size) != 0);
    }
    /*
     * One less than a normal number's exponent field: the mantissa's leading
     * bit, and any carry from rounding, are added to it.
     */
    exponent =
        size < ldexp(1, 1 - format->bias) ? 0 : ilogb(size) + format->bias - 1;
    return ((uint32_t)exponent << format->mantissa_bits) +
           (uint32_t)nearbyint(ldexp(size, format->mantissa_bits - exponent +
                                               format->bias - 1));
}

void element_store(unsigned dtype, void *element, double value)
{
    uint64_t bits;

    if (dtype == QNPU_F64) {
        memcpy(&bits, &value, sizeof(bits));
    } else if (dtype == QNPU_BOOL) {
        bits = value != 0;
    } else if (qnpu_dtype_is_float(dtype)) {
        bits =
            encode(dtype, fabs(value)) | (signbit(value) ? sign_bit(dtype) : 0);
    } else {
        bits = (uint64_t)(int64_t)value;
    }
    memcpy(element, &bits, qnpu_dtype_size(dtype));
}

double element_epsilon(unsigned dtype)
{
    if (dtype == QNPU_F64) {
        return 0x1p-53;
    }
    return qnpu_dtype_is_float(dtype)
               ? ldexp(1, -formats[dtype].mantissa_bits - 1)
               : 0;
}

uint64_t digest_add(uint64_t digest, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        digest = (digest ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    }
    return digest;
}

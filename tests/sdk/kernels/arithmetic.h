/* SPDX-License-Identifier: MIT */
/*
 * Arithmetic that the TPC has only through its runtime. The host does it too.
 */
#ifndef TESTS_SDK_ARITHMETIC_H
#define TESTS_SDK_ARITHMETIC_H

#include <stdint.h>
#include <string.h>

#define ANSWERS 16

static inline uint64_t bits_of(double value)
{
    uint64_t bits;

    memcpy(&bits, &value, sizeof(bits));
    return __builtin_isnan(value) ? 1 : bits;
}

static inline void answer(const uint64_t operands[2], uint64_t out[ANSWERS])
{
    __int128 wide =
        (__int128)(int64_t)operands[0] * (int64_t)(operands[1] >> 7);
    __int128 divisor = (int64_t)operands[1] / 0x10000 | 1;
    char bytes[16];
    double a, b;

    memcpy(&a, &operands[0], sizeof(a));
    memcpy(&b, &operands[1], sizeof(b));
    *out++ = bits_of(a + b);
    *out++ = bits_of(a - b);
    *out++ = bits_of(a * b);
    *out++ = bits_of(a / b);
    *out++ = bits_of((float)a);
    *out++ = bits_of((double)(int64_t)operands[0]);
    *out++ = bits_of((double)operands[0]);
    *out++ =
        bits_of((double)(int32_t)operands[1] + (double)(uint32_t)operands[0]);
    *out++ = a > -0x1p63 && a < 0x1p63 ? (uint64_t)(int64_t)a : 0;
    *out++ = a >= 0 && a < 0x1p64 ? (uint64_t)a : 0;
    *out++ = a > -0x1p31 && a < 0x1p31 ? (uint64_t)(int32_t)a : 0;
    *out++ = (a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 |
             (a > b) << 4 | (a >= b) << 5;
    *out++ = wide / divisor;
    *out++ = wide % divisor;
    *out++ = (unsigned __int128)wide / (unsigned __int128)divisor;
    memcpy(bytes, operands, sizeof(bytes));
    memmove(bytes + operands[0] % 4, bytes + operands[1] % 4, 9);
    memcpy(out, bytes, sizeof(*out));
}

#endif

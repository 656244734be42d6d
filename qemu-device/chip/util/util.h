/* SPDX-License-Identifier: MIT */
/* Arithmetic, text and memory helpers for every block of the chip. */
#ifndef QNPU_UTIL_H
#define QNPU_UTIL_H

#include "../chip.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "the chip needs a little-endian 64-bit host"
#endif

#define QNPU_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define QNPU_KIB (UINT64_C(1) << 10)
#define QNPU_MIB (UINT64_C(1) << 20)
#define QNPU_GIB (UINT64_C(1) << 30)
#define QNPU_HUGE_PAGE (2 * QNPU_MIB)

static inline uint64_t qnpu_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t qnpu_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/*
 * Multiplies and saturates. No job can finish 2^64 steps, so a larger count
 * makes no difference.
 */
static inline uint64_t qnpu_mul_sat(uint64_t a, uint64_t b)
{
    uint64_t product;

    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* Rounds, and saturates. */
static inline uint64_t qnpu_round_sat(double value)
{
    if (value < 0) {
        return 0;
    }
    return value < 0x1p63 ? (uint64_t)(value + 0.5) : UINT64_C(1) << 63;
}

/* How many pieces of size @piece cover @total: division, rounded up. */
static inline uint64_t qnpu_div_round_up(uint64_t total, uint64_t piece)
{
    return total <= piece ? total != 0 : (total - 1) / piece + 1;
}

/* Removes the lowest digit, in base @base, from *@number and returns it. */
static inline uint64_t qnpu_take_digit(uint64_t *number, uint64_t base)
{
    uint64_t digit = *number;

    if (digit < base) {
        *number = 0;
        return digit;
    }
    if (base == 1) {
        return 0;
    }
    *number = digit / base;
    return digit % base;
}

/* text.c. Both return false, for the caller to pass on. @why may be NULL. */
bool qnpu_explain(struct qnpu_message *why, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool qnpu_explain_more(struct qnpu_message *why, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/*
 * Parses a decimal or 0x hexadecimal number, with an optional suffix K, M, G or
 * T for a power of 1024; or a number with an exponent, such as 2.5e9.
 */
bool qnpu_parse_number(const char *text, uint64_t *number);

/* host_memory.c. Zeroed pages that cost nothing until touched, or NULL. */
void *qnpu_pages_new(uint64_t size, bool huge);
void qnpu_pages_free(void *pages, uint64_t size);

/* The memory that this process may use, in bytes. */
uint64_t qnpu_host_memory(void);

#endif

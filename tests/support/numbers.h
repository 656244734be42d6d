/* SPDX-License-Identifier: MIT */
/*
 * Seeded random numbers, and element types by their definitions, in double.
 * This shares no code with the chip, and needs only libm.
 */
#ifndef TESTS_SUPPORT_NUMBERS_H
#define TESTS_SUPPORT_NUMBERS_H

#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(array) ((array)[random_below(COUNT(array))])

/* Each thread has a sequence of its own. */
void random_seed(uint64_t seed);
uint32_t random_bits(void);
size_t random_below(size_t limit);
/* In [-1, 1). */
double random_unit(void);
void random_bytes(void *data, size_t size);

/*
 * @dtype is an enum qnpu_dtype or accel_dtype. E4M3 is the variant whose
 * largest value is 448. The variant that ends at 240 encodes its finite values
 * in the same way.
 */
double element_load(unsigned dtype, const void *element);
/*
 * A float rounds to nearest even, and saturates; an integer is truncated and
 * wraps.
 */
void element_store(unsigned dtype, void *element, double value);
/* The greatest relative error of rounding to the type; zero for integers. */
double element_epsilon(unsigned dtype);

/* FNV-1a. Start from DIGEST_START. */
#define DIGEST_START UINT64_C(0xcbf29ce484222325)
uint64_t digest_add(uint64_t digest, const void *data, size_t size);

#endif

/* SPDX-License-Identifier: MIT */
/* Random values, guard pages and reference formats for the SIMD tests. */
#ifndef TESTS_SIMD_SUPPORT_H
#define TESTS_SIMD_SUPPORT_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "../../qemu-device/simd/simd.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(array) ((array)[random_below(COUNT(array))])

/*
 * Runs @tests once for each SIMD level that this host supports. Each test's
 * cmocka state is a QnpuSimd.
 */
int run_at_each_level(const struct CMUnitTest *tests, size_t count);

uint32_t random_bits(void);
size_t random_below(size_t limit);
/* In [-1, 1). */
double random_unit(void);

/*
 * Memory with a guard page directly before or after it, chosen at random, since
 * sanitizers do not see masked vector accesses. Every byte starts as FILLER.
 */
typedef struct Fenced {
    uint8_t *data;
    size_t size;
    void *mapping;
    size_t mapping_size;
} Fenced;

#define FILLER 0xa5

Fenced fenced_new(size_t size);
void fenced_free(Fenced *memory);

float float_of(uint32_t bits);
uint32_t bits_of(float x);

/* A lane of either width is passed as 64 bits, with the upper ones zero. */
uint64_t lane_at(const void *tile, size_t index, bool wide);
void set_lane(void *tile, size_t index, bool wide, uint64_t lane);
long double real_of(uint64_t lane, bool wide);
int64_t int_of(uint64_t lane, bool wide);
uint64_t lane_mask(bool wide);
/* Rounds @x once. Every NaN gives the canonical one. */
uint64_t real_lane(long double x, bool wide);
/* MIN or MAX of two floats: NaN if either is, with -0 below +0. */
uint64_t extreme(uint64_t x, uint64_t y, bool least, bool wide);
/* Edge cases, any bits, and the ranges where the functions bend. */
uint64_t random_lane(bool wide);
/* Either width, and mostly small. Each side is at least @least. */
QnpuTileShape random_shape(size_t least);
void fill_lanes(void *tile, size_t count, bool wide);

/*
 * A reference decoder, written from each format's definition. It shares no code
 * with simd/.
 */
double decode(const QnpuSimd *simd, enum qnpu_dtype dtype, const void *element);
/* The last finite code of a float type narrower than f32. */
uint32_t largest_code(const QnpuSimd *simd, enum qnpu_dtype dtype);
unsigned mantissa_bits(enum qnpu_dtype dtype);

#endif

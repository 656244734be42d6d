/* SPDX-License-Identifier: MIT */
/*
 * GEMM operands that are cheap to make and to check on a slow CPU.
 *
 * An operand repeats one period of seeded integers from -7 to 7. Every type
 * holds those exactly and f32 sums them exactly, so a result has one right
 * value.
 */
#ifndef BENCH_OPERANDS_H
#define BENCH_OPERANDS_H

#include <jansson.h>

#include "options.h"

/* In elements. A prime, so that rows differ from each other for any shape. */
#define PERIOD 32749

typedef enum Side {
    SIDE_A,
    SIDE_B,
} Side;

/* Multiplies one A by each of @count consecutive Bs, giving @count Cs. */
typedef struct Product {
    enum accel_dtype dtype;
    Shape shape;
    Layout layout;
    uint64_t count;
} Product;

uint32_t next_random(uint64_t *state);

/* PERIOD elements, for the caller to free. @seed is a Side, or any number. */
void *period_new(enum accel_dtype dtype, unsigned seed);
/* Decodes an element, which must be zero or a normal number. */
double element_value(enum accel_dtype dtype, const void *element);

typedef struct Entry {
    uint64_t index;
    double got, want;
} Entry;

/* Checks the corners of @c and a seeded sample. Sets @wrong at a mismatch. */
bool product_is_right(const Product *product, const void *c, Entry *wrong);
/* Ends the program unless the product is right. */
void product_check(const Product *product, const void *c);
double product_operations(const Product *product);
json_t *product_facts(const Product *product);

#endif

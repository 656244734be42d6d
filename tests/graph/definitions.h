/* SPDX-License-Identifier: MIT */
/*
 * Elementwise ops, casts and reductions by their definitions. This shares no
 * code with the compiler or the chip.
 */
#ifndef TESTS_GRAPH_DEFINITIONS_H
#define TESTS_GRAPH_DEFINITIONS_H

#include "accel/accel.h"
#include "qnpu/types.h"

#include "../support/device.h"

/* It holds any element of any type exactly. */
typedef long double real;

/* Masks of enum qnpu_dtype_kind. */
enum {
    FLOATS = QNPU_KIND_FLOAT,
    INTEGERS = QNPU_KIND_SIGNED | QNPU_KIND_UNSIGNED,
    NUMBERS = FLOATS | INTEGERS,
    BITS = INTEGERS | QNPU_KIND_BOOL,
    ALL = FLOATS | BITS,
};

static inline bool has_kind(enum accel_dtype dtype, unsigned kinds)
{
    return qnpu_dtype_info(dtype)->kind & kinds;
}

static inline bool is_float(enum accel_dtype dtype)
{
    return has_kind(dtype, FLOATS);
}

static inline bool is_fp8(enum accel_dtype dtype)
{
    return dtype == ACCEL_E4M3 || dtype == ACCEL_E5M2;
}

/* The chip's parameter e4m3-max. Where it is 240, E4M3 has infinities. */
extern real e4m3_largest;

real real_load(enum accel_dtype dtype, const void *element);
/* A float is rounded, and an integer wraps. */
void real_store(enum accel_dtype dtype, void *element, real value);
/* @value as @dtype holds it. */
real as_type(enum accel_dtype dtype, real value);

/* Zeros, limits, halfway cases, infinities and NaN. */
#define EXTREME_VALUES 28
real extreme_value(enum accel_dtype dtype, size_t index);

/* Of the arithmetic in which a type of float is computed: f32 or f64. */
struct precision {
    /* The greatest relative error of one rounding. */
    real unit;
    real least_normal, largest;
};

const struct precision *precision_of(enum accel_dtype dtype);

/* The two zeros differ, and all NaNs are the same. */
bool is_same(real a, real b);
/*
 * Whether @got is some number within @tolerance of @exact, as @dtype holds it.
 * With no tolerance, a zero must have the right sign.
 */
bool is_within(enum accel_dtype dtype, real got, real exact, real tolerance);

enum traits {
    /* It is not correctly rounded, so its error is judged by libm's. */
    APPROXIMATE = 1 << 0,
    /* It is monotone in each operand while the other is fixed. */
    MONOTONE = 1 << 1,
    GIVES_BOOL = 1 << 2,
    /* Its usual formula cancels, so its error is relative to its operand. */
    CANCELS = 1 << 3,
};

struct integer_operands;

struct definition {
    const char *name;
    unsigned operand_count, kinds, traits;
    /* The same expression in each type of C. */
    real (*in_real)(real a, real b);
    double (*in_f64)(double a, double b);
    float (*in_f32)(float a, float b);
    real (*in_integers)(const struct integer_operands *o);
};

extern const struct definition definitions[];
extern const size_t definition_count;

const struct definition *definition_of(const char *name);
/* @dtype is the operands' common type. The result is not yet rounded to it. */
real exact_result(const struct definition *op, enum accel_dtype dtype, real a,
                  real b);
/* What libm gives in the arithmetic of @dtype. */
real library_result(const struct definition *op, enum accel_dtype dtype, real a,
                    real b);
/* The unit in the last place by which the error in @exact is measured. */
real ulp_of_result(const struct definition *op, enum accel_dtype dtype, real a,
                   real exact);
/* For is_within(): twice the worst error that libm is measured to make. */
real tolerance_of(const struct definition *op, enum accel_dtype dtype, real a,
                  real b, real exact);

/* Not yet rounded or wrapped. */
real cast_of(real x, enum accel_dtype from, enum accel_dtype to);

/* One step of a reduction, and the reduction of nothing. A mean is a sum. */
real combine(enum accel_reduction kind, enum accel_dtype dtype, real a, real b);
real identity(enum accel_reduction kind, enum accel_dtype dtype);

#endif

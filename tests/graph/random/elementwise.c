/* SPDX-License-Identifier: MIT */
/* Elementwise ops, casts, and ops that make numbers. */
#include <string.h>

#include "makers.h"

/*
 * How far the operands' slack can move the result. A monotone op is furthest at
 * a corner, and nothing is known of any other.
 */
static real spread_of(const struct definition *op, enum accel_dtype dtype,
                      const real *x, const real *slack, real exact)
{
    real spread = 0;

    if (slack[0] == 0 && slack[1] == 0) {
        return 0;
    }
    if (!(op->traits & MONOTONE) || isinf(slack[0] + slack[1]) ||
        !is_float(dtype)) {
        return INFINITY;
    }
    for (int corner = 0; corner < 4; corner++) {
        real a = x[0] + (corner & 1 ? slack[0] : -slack[0]);
        real b = x[1] + (corner & 2 ? slack[1] : -slack[1]);

        spread = fmaxl(spread, distance(op->in_real(a, b), exact));
    }
    /* The sign of a zero that comes out is as open as that of one going in. */
    return op->traits & GIVES_BOOL ? spread : fmaxl(spread, ANY_ZERO);
}

static enum accel_dtype common_type(const struct tensor *a,
                                    const struct tensor *b)
{
    if (!b || a->dtype == b->dtype) {
        return a->dtype;
    }
    if (is_float(a->dtype)) {
        return a->dtype == ACCEL_F64 || b->dtype == ACCEL_F64 ? ACCEL_F64
                                                              : ACCEL_F32;
    }

    /* The narrowest that holds both, if there is one. */
    static const enum accel_dtype integers[] = {
        ACCEL_U8,  ACCEL_I8,  ACCEL_U16, ACCEL_I16,
        ACCEL_U32, ACCEL_I32, ACCEL_U64, ACCEL_I64,
    };

    for (size_t i = 0; i < COUNT(integers); i++) {
        bool holds = true;

        for (int k = 0; k < 4; k++) {
            real limit = identity(k & 1 ? ACCEL_REDUCE_MIN : ACCEL_REDUCE_MAX,
                                  k & 2 ? a->dtype : b->dtype);

            holds &= as_type(integers[i], limit) == limit;
        }
        if (holds) {
            return integers[i];
        }
    }
    return 0;
}

/* An inexact rewrite rule may replace a formula that ends in this op. */
static bool may_be_rewritten(const struct definition *op,
                             enum accel_dtype dtype)
{
    return sample.inexact && is_float(dtype) &&
           (op == definition_of("mul") || op == definition_of("div") ||
            op == definition_of("recip") || op == definition_of("pow"));
}

/* What the few roundings that such a rule removes can amount to. */
static real rewriting_error(enum accel_dtype dtype, const real *x, real exact)
{
    real unit = dtype == ACCEL_F64 ? DBL_EPSILON / 2 : element_epsilon(dtype);
    real least =
        dtype == ACCEL_F16 ? 0x1p-16L : 4 * precision_of(dtype)->least_normal;

    return 4 * unit * fabsl(exact) + least * (1 + fabsl(x[0]) + fabsl(x[1]));
}

static void check_elementwise(struct step *step)
{
    const struct definition *op = step->detail;
    enum accel_dtype dtype = common_type(step->x[0], step->x[1]);
    struct tensor *y = step->y[0];
    bool rewritten = may_be_rewritten(op, dtype);

    for_each_point(p, &y->shape)
    {
        real x[2] = { 0 }, slack[2] = { 0 };

        for (unsigned i = 0; i < step->x_count; i++) {
            size_t from = broadcast_offset(step->x[i], &p);

            x[i] = step->x[i]->values[from];
            slack[i] = step->x[i]->slack[from];
        }

        struct estimate e = { exact_result(op, dtype, x[0], x[1]) };

        e.tolerance = tolerance_of(op, dtype, x[0], x[1], e.exact);
        e.spread = spread_of(op, dtype, x, slack, e.exact);
        if (y->unrounded && isfinite(e.exact)) {
            /* In an epilogue, the op is one more part of the product's sum. */
            e.spread +=
                2 * precision_of(dtype)->unit *
                    (op == definition_of("mul") ? fabsl(e.exact)
                                                : fabsl(x[0]) + fabsl(x[1])) +
                ANY_ZERO;
        }
        if (rewritten && isfinite(e.exact)) {
            e.spread += rewriting_error(dtype, x, e.exact);
        }
        expect(y, p.index, e);
    }
}

static struct list broadcast_shape(struct tensor *const *x, unsigned count)
{
    struct list shape = { 0 };

    for (unsigned i = 0; i < count; i++) {
        shape = x[i]->shape.count > shape.count ? x[i]->shape : shape;
    }
    for (unsigned i = 0; i < count; i++) {
        for (unsigned axis = 0; axis < x[i]->shape.count; axis++) {
            if (x[i]->shape.dim[axis] != 1) {
                list_set(&shape, shape.count - x[i]->shape.count + axis,
                         list_at(&x[i]->shape, axis));
            }
        }
    }
    return shape;
}

static struct tensor *apply_broadcast(struct step *step, enum accel_dtype dtype)
{
    return step_giving(step, dtype, broadcast_shape(step->x, step->x_count));
}

struct tensor *elementwise(const char *name, struct tensor *a, struct tensor *b)
{
    const struct definition *op = definition_of(name);
    struct step *step = STEP(op->name, check_elementwise, a, b);
    struct tensor *y = apply_broadcast(
        step, op->traits & GIVES_BOOL ? ACCEL_BOOL : common_type(a, b));

    step->detail = op;
    if (y && b && (a->unrounded || b->unrounded)) {
        y->unrounded = strcmp(name, "add") == 0 || strcmp(name, "mul") == 0;
    }
    return y;
}

static struct tensor *make_elementwise(struct tensor *x)
{
    const struct definition *op;

    do {
        op = &definitions[random_below(definition_count)];
    } while (!has_kind(x->dtype, op->kinds));
    if (op->operand_count == 1) {
        return elementwise(op->name, x, NULL);
    }

    struct tensor other = { .dtype = x->dtype };

    if (one_in(5) && x->dtype != ACCEL_BOOL) {
        other.dtype = any_type(is_float(x->dtype) ? FLOATS : INTEGERS);
    }

    struct tensor *b =
        partner(common_type(x, &other) ? other.dtype : x->dtype, x->shape);

    return one_in(2) ? elementwise(op->name, x, b)
                     : elementwise(op->name, b, x);
}

/* Formulas that the rewrite rules replace. */
static struct tensor *make_idiom(struct tensor *x)
{
    static const char *const ops[] = { "add", "sub", "mul", "div",
                                       "max", "min", "pow" };
    static const real numbers[] = {
        0, -0.0, 1, 2, 3, 0.25, INFINITY, -INFINITY
    };
    struct tensor *number, *y;

    switch (is_float(x->dtype) ? random_below(8) : 3) {
    case 0:
        return elementwise("recip", elementwise("sqrt", x, NULL), NULL);
    case 1:
        return elementwise("mul", x, elementwise("sigmoid", x, NULL));
    case 2:
        number = scalar(x->dtype, 1);
        y = elementwise("exp", elementwise("neg", x, NULL), NULL);
        return elementwise("div", one_in(2) ? x : number,
                           elementwise("add", number, y));
    default:
        number = scalar(
            x->dtype,
            numbers[random_below(is_float(x->dtype) ? COUNT(numbers) : 5)]);
        return elementwise(PICK(ops), x, number);
    }
}

/* The same op twice, which is one common subexpression. */
static struct tensor *make_twins(struct tensor *x)
{
    struct tensor *first = elementwise("neg", x, NULL);

    if (one_in(2)) {
        make_any();
    }
    /* A store has made a view of the state stale. */
    return x->is_state && sample.state->after != x
               ? first
               : elementwise("max", first, elementwise("neg", x, NULL));
}

static void check_select(struct step *step)
{
    const struct tensor *condition = step->x[0];

    for_each_point(p, &step->y[0]->shape)
    {
        size_t at = broadcast_offset(condition, &p);
        const struct tensor *x = step->x[condition->values[at] != 0 ? 1 : 2];

        expect_copy(step->y[0], p.index, x, broadcast_offset(x, &p));
        if (condition->slack[at] > 0) {
            step->y[0]->slack[p.index] = INFINITY;
        }
    }
}

static struct tensor *make_select(struct tensor *x)
{
    struct tensor *other = partner(x->dtype, x->shape);
    struct tensor *condition =
        one_in(2) ? elementwise("lt", x, other)
                  : partner(one_in(2) ? ACCEL_BOOL : any_type(BITS), x->shape);

    return apply_broadcast(STEP("select", check_select, condition, x, other),
                           x->dtype);
}

static void check_clamp(struct step *step)
{
    for_each_point(p, &step->y[0]->shape)
    {
        struct estimate e = { 0 };

        for (unsigned i = 0; i < 3; i++) {
            const struct tensor *x = step->x[i];
            size_t at = broadcast_offset(x, &p);

            e.exact =
                i == 0 ? x->values[at]
                       : combine(i == 1 ? ACCEL_REDUCE_MAX : ACCEL_REDUCE_MIN,
                                 x->dtype, e.exact, x->values[at]);
            e.spread += x->slack[at];
        }
        expect(step->y[0], p.index, e);
    }
}

static struct tensor *make_clamp(struct tensor *x)
{
    struct tensor *low = partner(x->dtype, x->shape);
    struct tensor *high = partner(x->dtype, x->shape);

    return apply_broadcast(STEP("clamp", check_clamp, low, x, high), x->dtype);
}

struct estimate converted(const struct tensor *x, size_t index,
                          enum accel_dtype dtype)
{
    struct estimate e = { cast_of(x->values[index], x->dtype, dtype), 0,
                          x->slack[index] };

    /* As on a CPU, an integer becomes an f32 on its way to bf16. */
    if (dtype == ACCEL_BF16 && !is_float(x->dtype)) {
        e.exact = as_type(ACCEL_F32, e.exact);
    }
    return e;
}

static void check_cast(struct step *step)
{
    struct tensor *y = step->y[0];

    for (size_t i = 0; i < y->count; i++) {
        expect(y, i, converted(step->x[0], i, y->dtype));
    }
}

struct tensor *cast(struct tensor *x, enum accel_dtype dtype)
{
    struct step *step = STEP("cast", check_cast, x);

    if (dtype == x->dtype) {
        return x;
    }
    set_number(step, "dtype", dtype);
    step_result(step, dtype, x->shape);
    step->y[0]->unrounded = x->unrounded && is_float(dtype);
    return step_apply(step);
}

static struct tensor *make_cast(struct tensor *x)
{
    return cast(x,
                any_type(is_float(x->dtype) && one_in(2) ? FLOATS : STORAGE));
}

static void check_bitcast(struct step *step)
{
    const struct tensor *x = step->x[0];
    struct tensor *y = step->y[0];
    size_t from = accel_dtype_size(x->dtype), to = accel_dtype_size(y->dtype);
    size_t unit = from > to ? from : to;

    for (size_t start = 0; start < y->count * to; start += unit) {
        bool known = true;
        char bytes[8];

        for (size_t k = 0; k < unit; k += from) {
            size_t i = (start + k) / from;

            real_store(x->dtype, bytes + k, x->values[i]);
            /* The references do not follow the bits of a NaN. */
            known &= x->slack[i] == 0 && !isnan(x->values[i]);
        }
        for (size_t k = 0; k < unit; k += to) {
            if (known) {
                expect_exactly(y, (start + k) / to,
                               real_load(y->dtype, bytes + k));
            } else {
                expect_nothing(y, (start + k) / to);
            }
        }
    }
}

static struct tensor *make_bitcast(struct tensor *x)
{
    enum accel_dtype dtype = any_type(NUMBERS);
    int64_t from = accel_dtype_size(x->dtype), to = accel_dtype_size(dtype);
    struct list shape = x->shape;

    if (from != to && shape.count == ACCEL_MAX_RANK) {
        return NULL;
    }
    if (from != to) {
        list_add_number(&shape, from > to ? from / to : to / from);
    }
    if (from < to) {
        x = fresh(x->dtype, shape);
        shape.count--;
    }

    struct step *step = STEP("bitcast", check_bitcast, x);

    set_number(step, "dtype", dtype);
    return step_giving(step, dtype, shape);
}

static void check_reduce_precision(struct step *step)
{
    int digits = (int)number_attr(step, "mantissa_bits");
    int bias = (1 << (number_attr(step, "exponent_bits") - 1)) - 1;
    const struct tensor *x = step->x[0];

    for (size_t i = 0; i < x->count; i++) {
        real value = x->values[i];

        if (isfinite(value) && value != 0) {
            int shift = digits - ilogbl(value);

            value = ldexpl(nearbyintl(ldexpl(value, shift)), -shift);
            value *= ilogbl(value) > bias       ? INFINITY
                     : ilogbl(value) < 1 - bias ? 0
                                                : 1;
        }
        expect(step->y[0], i,
               (struct estimate){ value, 0, x->slack[i] > 0 ? INFINITY : 0 });
    }
}

static struct tensor *make_reduce_precision(struct tensor *x)
{
    struct step *step = STEP("reduce_precision", check_reduce_precision, x);

    set_number(step, "exponent_bits", between(2, 7));
    set_number(step, "mantissa_bits", between(1, 30));
    return step_giving(step, x->dtype, x->shape);
}

static void check_scalar(struct step *step)
{
    expect_exactly(step->y[0], 0, *(const real *)step->detail);
}

struct tensor *scalar(enum accel_dtype dtype, real value)
{
    struct step *step = STEP("scalar", check_scalar, NULL);
    struct accel_attr *attr = set_number(step, "value", 0);

    if (is_float(dtype)) {
        attr->real = (double)value;
    } else {
        real_store(ACCEL_I64, &attr->integer, value);
    }
    set_number(step, "dtype", dtype);
    step->detail =
        memcpy(sample_alloc(1, sizeof(value)), &value, sizeof(value));
    return step_giving(step, dtype, (struct list){ 0 });
}

static void check_iota(struct step *step)
{
    int64_t axis = number_attr(step, "axis");

    for_each_point(p, &step->y[0]->shape)
    {
        expect_exactly(step->y[0], p.index, p.at[axis]);
    }
}

static struct tensor *make_iota(struct tensor *x)
{
    struct step *step = STEP("iota", check_iota, NULL);

    set_number(step, "dtype", x->dtype);
    set_number(step, "axis", between(0, x->shape.count - 1));
    set_list(step, "shape", x->shape);
    return elementwise("add", x, step_giving(step, x->dtype, x->shape));
}

static void check_range(struct step *step)
{
    int64_t start = number_attr(step, "start");

    for (size_t i = 0; i < step->y[0]->count; i++) {
        expect_exactly(step->y[0], i, start + (int64_t)i);
    }
}

static struct tensor *make_range(struct tensor *x)
{
    struct step *step = STEP("range", check_range, NULL);
    struct list shape = LIST_OF(list_at(&x->shape, x->shape.count - 1));

    set_list(step, "shape", shape);
    set_size(step, "start", size_from(between(0, 1000), 0));
    return elementwise("add", x,
                       cast(step_giving(step, ACCEL_I32, shape), x->dtype));
}

static void check_size(struct step *step)
{
    expect_exactly(step->y[0], 0, number_attr(step, "value"));
}

static struct tensor *make_size(struct tensor *x)
{
    struct step *step = STEP("size", check_size, NULL);

    set_number(step, "dtype", x->dtype);
    set_size(step, "value", list_at(&x->shape, random_below(x->shape.count)));
    return elementwise("mul", x,
                       step_giving(step, x->dtype, (struct list){ 0 }));
}

/* Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers".
 */
static void check_random_bits(struct step *step)
{
    static const unsigned rotations[] = { 13, 15, 26, 6, 17, 29, 16, 24 };
    uint32_t key[3] = { (int32_t)step->x[0]->values[0],
                        (int32_t)step->x[0]->values[1] };

    key[2] = key[0] ^ key[1] ^ 0x1bd11bda;
    for (size_t i = 0; i < step->y[0]->count; i++) {
        uint32_t x = i + key[0], y = key[1];

        for (unsigned round = 1; round <= 20; round++) {
            unsigned bits = rotations[(round - 1) % 8];

            x += y;
            y = (y << bits | y >> (32 - bits)) ^ x;
            if (round % 4 == 0) {
                x += key[round / 4 % 3];
                y += key[(round / 4 + 1) % 3] + round / 4;
            }
        }
        expect_exactly(step->y[0], i, (uint64_t)y << 32 | x);
    }
}

static struct tensor *make_random_bits(struct tensor *x)
{
    struct step *step =
        STEP("random_bits", check_random_bits, fresh(ACCEL_I32, LIST_OF(N(2))));
    enum accel_dtype dtype = one_in(2) ? ACCEL_U32 : ACCEL_U64;

    set_list(step, "shape", x->shape);
    set_number(step, "dtype", dtype);
    return step_giving(step, dtype, x->shape);
}

const struct maker elementwise_makers[] = {
    { make_elementwise, 60, ALL },
    { make_elementwise, 25, FLOATS },
    { make_idiom, 8, NUMBERS },
    { make_twins, 3, NUMBERS },
    { make_select, 6, ALL },
    { make_clamp, 2, ALL },
    { make_cast, 15, STORAGE },
    { make_bitcast, 3, NUMBERS, 0, 10000 },
    { make_reduce_precision, 1, FLOATS },
    { make_iota, 2, ALL, 1 },
    { make_range, 1, NUMBERS, 1 },
    { make_random_bits, 1, ALL },
    { make_size, 1, NUMBERS, 1 },
    { 0 },
};

/* SPDX-License-Identifier: MIT */
/* Elementwise ops, casts and indices, in every type and on extreme values. */
#include "exact.h"

#include <math.h>
#include <string.h>

typedef long double real;
/* Wide enough for any element, and it wraps. */
typedef unsigned __int128 word;

enum {
    FLOATS = QNPU_KIND_FLOAT,
    INTEGERS = QNPU_KIND_SIGNED | QNPU_KIND_UNSIGNED,
    NUMBERS = FLOATS | INTEGERS,
    BITS = INTEGERS | QNPU_KIND_BOOL,
    ALL = FLOATS | BITS,
};

#define for_each_type(dtype) \
    for (enum accel_dtype dtype = 1; accel_dtype_name(dtype); (dtype)++)

static const real floats[] = {
    0,         -0.0,    1,        -1,         0.5,      -0.5,      1.5,
    2.5,       -2.5,    3,        0.1L,       -7.3L,    1e-3L,     1e-20L,
    0x1p-130L, 200,     -88.5,    65504,      3e9,      -3e9,      1e19L,
    3e38L,     -1e300L, 16777217, 0.4999999L, INFINITY, -INFINITY, NAN,
};

static const real integers[] = {
    0,           1,           -1,       2,
    -2,          3,           7,        8,
    15,          16,          31,       32,
    63,          64,          127,      -128,
    255,         32767,       -32768,   65535,
    0x7fffffff,  -0x1p31,     0x1p32L,  0x1p32L + 1,
    0x1p53L + 1, 0x1p63L - 1, -0x1p63L, -12345678901,
};

#define SAMPLES COUNT(floats)
_Static_assert(COUNT(integers) == SAMPLES, "both make the same shape");

static bool is_float(enum accel_dtype dtype)
{
    return qnpu_dtype_is_float(dtype);
}

/* The samples, as a row or as a column. */
static struct array *samples(struct arrays *arrays, enum accel_dtype dtype,
                             bool column)
{
    struct array *x = arrays_input(
        arrays, dtype, DIMS(column ? SAMPLES : 1, column ? 1 : SAMPLES));

    for (size_t i = 0; i < SAMPLES; i++) {
        real value = is_float(dtype) ? floats[i] : integers[i];

        /* E4M3 has no infinity, and on some chips it ends at 240. */
        array_set(x, i,
                  dtype == ACCEL_E4M3 && fabsl(value) > 240 ? 240 : value);
    }
    return x;
}

/* What a reference knows about its operands. */
struct operands {
    real a, b;
    /* An integer's bits, extended with zeros. */
    word x, y;
    unsigned bits;
    bool floats;
};

static word sign_extended(word x, unsigned bits)
{
    return x >> (bits - 1) ? x | ~(word)0 << bits : x;
}

static real wrapped(word x)
{
    return (uint64_t)x;
}

static real power(struct operands o)
{
    word result = 1;

    if (o.floats) {
        return powl(o.a, o.b);
    }
    if (o.b < 0 && fabsl(o.a) != 1) {
        return 0;
    }
    for (int bit = 63; bit >= 0; bit--) {
        result *= o.y >> bit & 1 ? result * o.x : result;
    }
    return wrapped(result);
}

static real quotient(struct operands o)
{
    if (o.floats) {
        return o.a / o.b;
    }
    return o.b ? (real)((__int128)o.a / (__int128)o.b) : -1;
}

static real extreme(real a, real b, bool larger)
{
    if (isnan(a) || isnan(b)) {
        return NAN;
    }
    return (a > b || (a == b && signbit(b))) == larger ? a : b;
}

static real sigmoid(real x)
{
    return 1 / (1 + expl(-x));
}

/* The name, the operands, the kinds of type, the error in ulps, the value. */
#define OPS(X)                                                       \
    X(abs, 1, NUMBERS, 0, fabsl(o.a))                                \
    X(cbrt, 1, FLOATS, 2, cbrtl(o.a))                                \
    X(ceil, 1, FLOATS, 0, ceill(o.a))                                \
    X(clz, 1, INTEGERS, 0,                                           \
      o.x ? __builtin_clzll(o.x) - (64 - o.bits) : o.bits)           \
    X(cos, 1, FLOATS, 2, cosl(o.a))                                  \
    X(erf, 1, FLOATS, 2, erfl(o.a))                                  \
    X(erfc, 1, FLOATS, 4, erfcl(o.a))                                \
    X(exp, 1, FLOATS, 2, expl(o.a))                                  \
    X(expm1, 1, FLOATS, 2, expm1l(o.a))                              \
    X(floor, 1, FLOATS, 0, floorl(o.a))                              \
    X(is_finite, 1, FLOATS, 0, isfinite(o.a) != 0)                   \
    X(log, 1, FLOATS, 2, logl(o.a))                                  \
    X(log1p, 1, FLOATS, 2, log1pl(o.a))                              \
    X(neg, 1, NUMBERS, 0, -o.a)                                      \
    X(not, 1, BITS, 0, o.bits == 1 ? !o.x : wrapped(~o.x))           \
    X(popcount, 1, INTEGERS, 0, __builtin_popcountll(o.x))           \
    X(recip, 1, FLOATS, 1, 1 / o.a)                                  \
    X(relu, 1, NUMBERS, 0, extreme(o.a, 0, true))                    \
    X(round, 1, FLOATS, 0, nearbyintl(o.a))                          \
    X(round_away, 1, FLOATS, 0, roundl(o.a))                         \
    X(rsqrt, 1, FLOATS, 2, 1 / sqrtl(o.a))                           \
    X(sigmoid, 1, FLOATS, 3, sigmoid(o.a))                           \
    X(sign, 1, NUMBERS, 0, o.a > 0 ? 1 : o.a < 0 ? -1 : o.a)         \
    X(sin, 1, FLOATS, 2, sinl(o.a))                                  \
    X(sqrt, 1, FLOATS, 1, sqrtl(o.a))                                \
    X(tan, 1, FLOATS, 3, tanl(o.a))                                  \
    X(tanh, 1, FLOATS, 2, tanhl(o.a))                                \
    X(trunc, 1, FLOATS, 0, truncl(o.a))                              \
    X(add, 2, ALL, 1, o.floats ? o.a + o.b : wrapped(o.x + o.y))     \
    X(and, 2, BITS, 0, wrapped(o.x &o.y))                            \
    X(atan2, 2, FLOATS, 3, atan2l(o.a, o.b))                         \
    X(div, 2, NUMBERS, 1, quotient(o))                               \
    X(eq, 2, ALL, 0, o.a == o.b)                                     \
    X(ge, 2, ALL, 0, o.a >= o.b)                                     \
    X(gt, 2, ALL, 0, o.a > o.b)                                      \
    X(le, 2, ALL, 0, o.a <= o.b)                                     \
    X(lt, 2, ALL, 0, o.a < o.b)                                      \
    X(max, 2, ALL, 0, extreme(o.a, o.b, true))                       \
    X(min, 2, ALL, 0, extreme(o.a, o.b, false))                      \
    X(mul, 2, ALL, 1, o.floats ? o.a *o.b : wrapped(o.x *o.y))       \
    X(ne, 2, ALL, 0, o.a != o.b)                                     \
    X(or, 2, BITS, 0, wrapped(o.x | o.y))                            \
    X(pow, 2, NUMBERS, 2, power(o))                                  \
    X(rem, 2, NUMBERS, 0, o.floats || o.b ? fmodl(o.a, o.b) : o.a)   \
    X(sar, 2, INTEGERS, 0,                                           \
      wrapped(sign_extended(o.x, o.bits) >> (o.y < 64 ? o.y : 64)))  \
    X(shl, 2, INTEGERS, 0, o.y < 64 ? wrapped(o.x << o.y) : 0)       \
    X(shr, 2, INTEGERS, 0, o.y < 64 ? wrapped(o.x >> o.y) : 0)       \
    X(sub, 2, NUMBERS, 1, o.floats ? o.a - o.b : wrapped(o.x - o.y)) \
    X(xor, 2, BITS, 0, wrapped(o.x ^ o.y))

#define DEFINE(name, count, kinds, ulps, value)     \
    static real reference_##name(struct operands o) \
    {                                               \
        return value;                               \
    }
#define ROW(name, count, kinds, ulps, value) \
    { #name, count, kinds, ulps, reference_##name },

OPS(DEFINE)

static const struct op_case {
    const char *name;
    unsigned count, kinds, ulps;
    real (*reference)(struct operands);
} ops[] = { OPS(ROW) };

static struct operands operands_of(enum accel_dtype dtype, real a, real b)
{
    unsigned bits = dtype == ACCEL_BOOL ? 1 : 8 * accel_dtype_size(dtype);
    word mask = ((word)1 << bits) - 1;

    if (is_float(dtype)) {
        return (struct operands){ a, b, .floats = true };
    }
    return (struct operands){ a, b, (word)(__int128)a & mask,
                              (word)(__int128)b & mask, bits };
}

static bool is_within(enum accel_dtype dtype, real got, real exact,
                      unsigned ulps)
{
    real wanted = as_type(dtype, exact);

    if (!is_float(dtype)) {
        return got == wanted;
    }
    if (!isfinite(wanted) || got == wanted) {
        return isnan(wanted)
                   ? isnan(got)
                   : got == wanted && !signbit(got) == !signbit(wanted);
    }

    real ulp = dtype == ACCEL_F64 ? 0x1p-52L : 2 * element_epsilon(dtype);
    real least = dtype == ACCEL_F64   ? 0x1p-1022L
                 : dtype == ACCEL_F16 ? 0x1p-14L
                                      : 0x1p-126L;

    return fabsl(got - exact) <= ulps * ulp * fmaxl(fabsl(exact), least);
}

static void check_op(const struct op_case *op, const struct array *a,
                     const struct array *b, const struct array *result)
{
    for (size_t i = 0; i < result->count; i++) {
        real x = array_get(a, i % SAMPLES), y = array_get(b, i / SAMPLES);
        real exact = op->reference(operands_of(a->dtype, x, y));

        if (!is_within(result->dtype, array_get(result, i), exact, op->ulps)) {
            fail_msg("%s of the %s %.21Lg and %.21Lg is %.21Lg, not %.21Lg",
                     op->name, accel_dtype_name(a->dtype), x, y,
                     array_get(result, i), as_type(result->dtype, exact));
        }
    }
}

static struct accel_value *apply(struct arrays *arrays,
                                 const struct op_case *op,
                                 struct accel_value *a, struct accel_value *b)
{
    return accel_graph_op(arrays->graph, op->name,
                          (struct accel_value *[]){ a, b }, op->count, NULL);
}

static bool is_fp8(enum accel_dtype dtype)
{
    return is_float(dtype) && accel_dtype_size(dtype) == 1;
}

static void each_op_is_right_in_each_type_or_refuses_it(void **state)
{
    for_each_type(dtype)
    {
        struct array *results[COUNT(ops)] = { NULL };
        struct arrays arrays;

        if (is_fp8(dtype)) {
            continue;
        }
        arrays_open(&arrays);

        struct array *a = samples(&arrays, dtype, false);
        struct array *b = samples(&arrays, dtype, true);

        for (size_t i = 0; i < COUNT(ops); i++) {
            struct accel_value *y = apply(&arrays, &ops[i], a->value, b->value);

            if (ops[i].kinds & qnpu_dtype_info(dtype)->kind) {
                results[i] = arrays_output(&arrays, y);
            } else {
                assert_null(y);
                assert_message(accel_dtype_name(dtype));
            }
        }
        arrays_run(&arrays, *state, NULL);
        for (size_t i = 0; i < COUNT(ops); i++) {
            if (results[i]) {
                check_op(&ops[i], a, b, results[i]);
            }
        }
        arrays_close(&arrays);
    }
}

static real cast_of(real x, enum accel_dtype from, enum accel_dtype to)
{
    if (!is_float(from) || is_float(to) || to == ACCEL_BOOL) {
        return x;
    }

    unsigned bits = accel_dtype_size(to) == 8 ? 64 : 32;
    bool is_signed = to != ACCEL_U32 && to != ACCEL_U64;
    real least = is_signed ? -ldexpl(1, (int)bits - 1) : 0;

    return isnan(x) ? 0
                    : fminl(fmaxl(truncl(x), least),
                            least + ldexpl(1, (int)bits) - 1);
}

static void casts_round_once_and_saturate(void **state)
{
    for_each_type(from)
    {
        struct arrays arrays;

        arrays_open(&arrays);

        struct array *x = samples(&arrays, from, false);

        for_each_type(to)
        {
            arrays_output(&arrays,
                          accel_graph_cast(arrays.graph, x->value, to));
        }
        arrays_run(&arrays, *state, NULL);
        for_each_type(to)
        {
            for (size_t i = 0; i < SAMPLES; i++) {
                real exact = cast_of(array_get(x, i), from, to);
                real got = array_get(&arrays.all[to], i);

                if (!(is_fp8(to) && fabsl(exact) > 240) &&
                    !is_within(to, got, exact, 0)) {
                    fail_msg("the %s %.21Lg as %s is %.21Lg",
                             accel_dtype_name(from), array_get(x, i),
                             accel_dtype_name(to), got);
                }
            }
        }
        arrays_close(&arrays);
    }
}

static void an_f64_is_not_rounded_twice_on_its_way_to_16_bits(void **state)
{
    struct arrays arrays;

    arrays_open(&arrays);

    struct array *x = arrays_input(&arrays, ACCEL_F64, DIMS(1));
    struct array *y = arrays_output(
        &arrays, accel_graph_cast(arrays.graph, x->value, ACCEL_F16));

    array_set(x, 0, 1 + 0x1p-11 + 0x1p-40);
    arrays_run(&arrays, *state, NULL);
    assert_true(array_get(y, 0) == 1 + 0x1p-10);
    arrays_close(&arrays);
}

/* A chain of random ops and casts, each on two earlier values. */
static struct accel_value *random_chain(struct arrays *arrays)
{
    struct accel_value *values[16] = {
        samples(arrays, 1 + random_below(QNPU_DTYPE_END - 1), false)->value,
        samples(arrays, 1 + random_below(QNPU_DTYPE_END - 1), true)->value,
    };

    for (size_t count = 2; count < COUNT(values);) {
        struct accel_value *a = values[count - 1];
        struct accel_value *b = values[random_below(count)];

        if (random_below(4) == 0) {
            values[count] = accel_graph_cast(
                arrays->graph, a, 1 + random_below(QNPU_DTYPE_END - 1));
        } else if (random_below(8) == 0) {
            values[count] = accel_graph_select(arrays->graph, b, a,
                                               values[random_below(count)]);
        } else {
            values[count] = apply(arrays, &PICK(ops), a, b);
        }
        count += values[count] != NULL;
    }
    return values[COUNT(values) - 1];
}

static void fusing_a_chain_changes_no_result(void **state)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct arrays arrays;
        real fused[SAMPLES * SAMPLES];

        random_seed(seed);
        arrays_open(&arrays);

        struct array *y = arrays_output(&arrays, random_chain(&arrays));

        arrays_run(&arrays, *state, NULL);
        for (size_t i = 0; i < y->count; i++) {
            fused[i] = array_get(y, i);
        }
        arrays_run(&arrays, *state, "fuse-elementwise");
        for (size_t i = 0; i < y->count; i++) {
            if (!is_within(y->dtype, fused[i], array_get(y, i), 0)) {
                fail_msg("seed %d: element %zu is %.21Lg, and %.21Lg unfused",
                         (int)seed, i, fused[i], array_get(y, i));
            }
        }
        arrays_close(&arrays);
    }
}

static void iota_counts_along_each_axis_of_eight(void **state)
{
    const accel_dim shape[] = { 2, 3, 2, 2, 3, 2, 2, 70 };
    struct arrays arrays;

    arrays_open(&arrays);

    struct accel_value *sum = accel_graph_scalar(arrays.graph, ACCEL_I64, 0);

    for (int axis = 0; axis < (int)COUNT(shape); axis++) {
        struct accel_value *index = accel_graph_op(
            arrays.graph, "iota", NULL, 0,
            ATTRS({ "dtype", ACCEL_I64 }, { "axis", axis },
                  { "shape", .list = shape, .count = COUNT(shape) }));
        struct accel_value *size =
            accel_graph_scalar(arrays.graph, ACCEL_I64, (double)shape[axis]);

        sum = accel_graph_binary(arrays.graph, ACCEL_MUL, sum, size);
        sum = accel_graph_binary(arrays.graph, ACCEL_ADD, sum, index);
    }

    struct array *y = arrays_output(&arrays, sum);

    arrays_run(&arrays, *state, NULL);
    for (size_t i = 0; i < y->count; i++) {
        assert_int_equal(array_get(y, i), i);
    }
    arrays_close(&arrays);
}

static struct accel_value *bitcast(struct arrays *arrays, struct accel_value *x,
                                   enum accel_dtype dtype)
{
    return accel_graph_op(arrays->graph, "bitcast", OPERANDS(x),
                          ATTRS({ "dtype", dtype }));
}

static void a_bitcast_keeps_every_bit(void **state)
{
    for_each_type(from)
    {
        struct arrays arrays;

        if (from == ACCEL_BOOL) {
            continue;
        }
        arrays_open(&arrays);

        struct array *x = arrays_input(&arrays, ACCEL_U64, DIMS(4096));
        struct accel_value *start = bitcast(&arrays, x->value, from);

        random_bytes(x->bytes, 8 * x->count);
        for_each_type(to)
        {
            size_t ratio = accel_dtype_size(to) / accel_dtype_size(from);
            accel_dim elements = 8 * 4096 / accel_dtype_size(from);
            struct accel_value *shaped =
                ratio > 1 ? accel_graph_reshape(arrays.graph, start,
                                                DIMS(elements / ratio, ratio))
                          : start;

            if (to != ACCEL_BOOL) {
                arrays_output(&arrays, bitcast(&arrays, shaped, to));
            }
        }
        arrays_run(&arrays, *state, NULL);
        for (size_t i = 1; i < arrays.count; i++) {
            assert_memory_equal(arrays.all[i].bytes, x->bytes, 8 * x->count);
        }
        arrays_close(&arrays);
    }
}

static void reduce_precision_rounds_as_a_narrower_type_would(void **state)
{
    struct arrays arrays;

    arrays_open(&arrays);
    for (int wide = 0; wide < 2; wide++) {
        struct array *x = samples(&arrays, wide ? ACCEL_F64 : ACCEL_F32, false);

        arrays_output(&arrays, accel_graph_op(arrays.graph, "reduce_precision",
                                              OPERANDS(x->value),
                                              ATTRS({ "exponent_bits", 5 },
                                                    { "mantissa_bits", 10 })));
    }
    arrays_run(&arrays, *state, NULL);
    for (size_t i = 0; i < 2 * SAMPLES; i++) {
        const struct array *x = &arrays.all[2 * (i / SAMPLES)];

        assert_true(is_within(ACCEL_F16, array_get(x + 1, i % SAMPLES),
                              array_get(x, i % SAMPLES), 0));
    }
    arrays_close(&arrays);
}

static void total_order_puts_each_float_in_its_place(void **state)
{
    static const real ordered[] = {
        -INFINITY, -2, -1, -0.0, 0, 1, INFINITY, NAN
    };
    static const enum accel_dtype types[] = { ACCEL_F64, ACCEL_F32, ACCEL_F16 };

    for (size_t t = 0; t < COUNT(types); t++) {
        struct arrays arrays;

        arrays_open(&arrays);

        struct array *x = arrays_input(&arrays, types[t], DIMS(COUNT(ordered)));
        struct array *keys =
            arrays_output(&arrays, accel_graph_op(arrays.graph, "total_order",
                                                  OPERANDS(x->value), NULL));

        for (size_t i = 0; i < x->count; i++) {
            array_set(x, i, ordered[i]);
        }
        arrays_run(&arrays, *state, NULL);
        for (size_t i = 1; i < x->count; i++) {
            assert_true(array_get(keys, i - 1) < array_get(keys, i));
        }
        arrays_close(&arrays);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_op_is_right_in_each_type_or_refuses_it),
        cmocka_unit_test(casts_round_once_and_saturate),
        cmocka_unit_test(an_f64_is_not_rounded_twice_on_its_way_to_16_bits),
        cmocka_unit_test(fusing_a_chain_changes_no_result),
        cmocka_unit_test(iota_counts_along_each_axis_of_eight),
        cmocka_unit_test(a_bitcast_keeps_every_bit),
        cmocka_unit_test(reduce_precision_rounds_as_a_narrower_type_would),
        cmocka_unit_test(total_order_puts_each_float_in_its_place),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

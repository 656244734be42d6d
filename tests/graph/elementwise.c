/* SPDX-License-Identifier: MIT */
/* Elementwise ops, casts and indices, in every type and on extreme values. */
#include "exact.h"

#include <math.h>
#include <string.h>

#define for_each_type(dtype) \
    for (enum accel_dtype dtype = 1; accel_dtype_name(dtype); (dtype)++)

#define SAMPLES EXTREME_VALUES

/* The samples, as a row or as a column. */
static struct array *samples(struct arrays *arrays, enum accel_dtype dtype,
                             bool column)
{
    struct array *x = arrays_input(
        arrays, dtype, DIMS(column ? SAMPLES : 1, column ? 1 : SAMPLES));

    for (size_t i = 0; i < SAMPLES; i++) {
        array_set(x, i, extreme_value(dtype, i));
    }
    return x;
}

static void check_op(const struct definition *op, const struct array *a,
                     const struct array *b, const struct array *result)
{
    for (size_t i = 0; i < result->count; i++) {
        real x = array_get(a, i % SAMPLES), y = array_get(b, i / SAMPLES);
        real exact = exact_result(op, a->dtype, x, y);

        if (!is_within(result->dtype, array_get(result, i), exact,
                       tolerance_of(op, a->dtype, x, y, exact))) {
            fail_msg("%s of the %s %.21Lg and %.21Lg is %.21Lg, not %.21Lg",
                     op->name, accel_dtype_name(a->dtype), x, y,
                     array_get(result, i), as_type(result->dtype, exact));
        }
    }
}

static struct accel_value *apply(struct arrays *arrays,
                                 const struct definition *op,
                                 struct accel_value *a, struct accel_value *b)
{
    return accel_graph_op(arrays->graph, op->name,
                          (struct accel_value *[]){ a, b }, op->operand_count,
                          NULL);
}

static void each_op_is_right_in_each_type_or_refuses_it(void **state)
{
    for_each_type(dtype)
    {
        struct array *results[ARRAYS_MAX] = { NULL };
        struct arrays arrays;

        if (is_fp8(dtype)) {
            continue;
        }
        arrays_open(&arrays);

        struct array *a = samples(&arrays, dtype, false);
        struct array *b = samples(&arrays, dtype, true);

        for (size_t i = 0; i < definition_count; i++) {
            struct accel_value *y =
                apply(&arrays, &definitions[i], a->value, b->value);

            if (has_kind(dtype, definitions[i].kinds)) {
                results[i] = arrays_output(&arrays, y);
            } else {
                assert_null(y);
                assert_message(accel_dtype_name(dtype));
            }
        }
        arrays_run(&arrays, *state, NULL);
        for (size_t i = 0; i < definition_count; i++) {
            if (results[i]) {
                check_op(&definitions[i], a, b, results[i]);
            }
        }
        arrays_close(&arrays);
    }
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

static void a_16_bit_scalar_is_rounded_in_a_product_too(void **state)
{
    struct arrays arrays;

    arrays_open(&arrays);

    struct array *x = arrays_input(&arrays, ACCEL_F32, DIMS(1, 1));
    struct accel_value *square =
        accel_graph_matmul(arrays.graph, x->value, x->value, ACCEL_F32);
    struct accel_value *tenth =
        accel_graph_scalar(arrays.graph, ACCEL_BF16, 0.1);
    struct array *y = arrays_output(
        &arrays, accel_graph_binary(arrays.graph, ACCEL_MUL, square, tenth));

    array_set(x, 0, 1);
    arrays_run(&arrays, *state, NULL);
    assert_true(array_get(y, 0) == 0.10009765625);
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
            values[count] = apply(
                arrays, &definitions[random_below(definition_count)], a, b);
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
        cmocka_unit_test(a_16_bit_scalar_is_rounded_in_a_product_too),
        cmocka_unit_test(fusing_a_chain_changes_no_result),
        cmocka_unit_test(iota_counts_along_each_axis_of_eight),
        cmocka_unit_test(a_bitcast_keeps_every_bit),
        cmocka_unit_test(reduce_precision_rounds_as_a_narrower_type_would),
        cmocka_unit_test(total_order_puts_each_float_in_its_place),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

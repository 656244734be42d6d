/* SPDX-License-Identifier: MIT */
/* The primitive op reduce, in every type and along every axis. */
#include "exact.h"

#include <math.h>

/* Of the @length elements of @x from @first, @stride apart. */
static real reduction_of(enum accel_reduction kind, const struct array *x,
                         size_t first, size_t stride, size_t length)
{
    bool finds = kind == ACCEL_REDUCE_ARGMAX;
    real all = identity(finds ? ACCEL_REDUCE_MAX : kind, x->dtype);
    size_t place = 0;

    for (size_t i = 0; i < length; i++) {
        real value = array_get(x, first + i * stride);

        place = !isnan(all) && !(value <= all) ? i : place;
        all = combine(finds ? ACCEL_REDUCE_MAX : kind, x->dtype, all, value);
    }
    return finds ? place : kind == ACCEL_REDUCE_MEAN ? all / length : all;
}

/* The floats' sums and products are exact, in any order. */
static real random_element(enum accel_dtype dtype, enum accel_reduction kind,
                           size_t length)
{
    static const real special[] = { INFINITY, -INFINITY, NAN };
    uint64_t bits = (uint64_t)random_bits() << 32 | random_bits();

    if (!qnpu_dtype_is_float(dtype)) {
        /* Else the result would seldom depend on all elements. */
        bool usual = random_below(length + 1);

        return kind == ACCEL_REDUCE_PRODUCT        ? bits | 1
               : kind == ACCEL_REDUCE_AND && usual ? UINT64_MAX
               : kind == ACCEL_REDUCE_OR && usual  ? 0
               : dtype == ACCEL_BOOL               ? bits & 1
                                                   : bits;
    }
    if (random_below(8 * length) == 0) {
        return PICK(special);
    }
    if (kind == ACCEL_REDUCE_PRODUCT) {
        return random_below(length) ? 1 : -2;
    }
    return (real)random_below(201) - 100;
}

static void check_reduction(struct fixture *fixture, enum accel_reduction kind,
                            enum accel_dtype dtype, const accel_dim shape[3])
{
    struct arrays arrays;

    arrays_open(&arrays);

    struct array *x = arrays_input(&arrays, dtype, 3, shape);
    struct accel_value *terms = x->value;

    /* An op that changes nothing, but is fused into the reduction. */
    if (random_below(2)) {
        terms = accel_graph_binary(arrays.graph, ACCEL_MAX, terms, terms);
    }

    struct array *y = arrays_output(
        &arrays, accel_graph_reduce(arrays.graph, kind, terms, 1));

    for (size_t i = 0; i < x->count; i++) {
        array_set(x, i, random_element(dtype, kind, shape[1]));
    }
    arrays_run(&arrays, fixture, NULL);
    for (size_t i = 0; i < y->count; i++) {
        size_t inner = shape[2];
        size_t first = i / inner * shape[1] * inner + i % inner;
        real wanted =
            as_type(y->dtype, reduction_of(kind, x, first, inner, shape[1]));
        real got = array_get(y, i);
        real slack = kind != ACCEL_REDUCE_MEAN ? 0
                     : dtype == ACCEL_F64      ? 0x1p-52
                                               : 2 * element_epsilon(dtype);

        if (isnan(wanted) ? !isnan(got)
                          : got != wanted &&
                                !(fabsl(got - wanted) <= slack * fabsl(got))) {
            fail_msg("reduction %d of %s[%d, %d, %d] gives %.21Lg at %zu, not "
                     "%.21Lg",
                     kind, accel_dtype_name(dtype), (int)shape[0],
                     (int)shape[1], (int)shape[2], got, i, wanted);
        }
    }
    arrays_close(&arrays);
}

static void each_reduction_is_exact_in_each_type(void **state)
{
    static const accel_dim shapes[][3] = {
        { 1, 1, 1 },    { 3, 0, 2 },   { 3, 0, 1 },    { 0, 5, 1 },
        { 700, 3, 1 },  { 5, 300, 1 }, { 2, 9000, 1 }, { 1, 5000, 3 },
        { 2, 37, 300 }, { 3, 16, 5 },
    };

    for (enum accel_dtype dtype = 1; accel_dtype_name(dtype); dtype++) {
        bool floats = qnpu_dtype_is_float(dtype);

        for (int kind = 0; kind <= ACCEL_REDUCE_XOR; kind++) {
            bool takes =
                floats
                    ? kind < ACCEL_REDUCE_AND && accel_dtype_size(dtype) > 1
                    : kind != ACCEL_REDUCE_MEAN && kind != ACCEL_REDUCE_ARGMAX;

            for (size_t i = 0; takes && i < COUNT(shapes); i++) {
                check_reduction(*state, kind, dtype, shapes[i]);
            }
        }
    }
}

static void a_sum_of_millions_does_not_drift(void **state)
{
    const accel_dim length = 20000000;
    struct arrays arrays;

    arrays_open(&arrays);
    for (int i = 0; i < 4; i++) {
        /* Along a row, and then down a column. */
        accel_dim width = i < 2 ? 1 : 2;
        struct array *x =
            arrays_input(&arrays, i % 2 ? ACCEL_F64 : ACCEL_F32, DIMS(width));
        struct accel_value *terms =
            accel_graph_broadcast(arrays.graph, x->value, DIMS(length, width));

        array_set(x, 0, 0.1L);
        arrays_output(&arrays, accel_graph_reduce(arrays.graph,
                                                  ACCEL_REDUCE_SUM, terms, 0));
    }
    arrays_run(&arrays, *state, NULL);
    for (size_t i = 0; i < arrays.count; i += 2) {
        const struct array *x = &arrays.all[i];
        real exact = array_get(x, 0) * length;

        assert_true(fabsl(array_get(x + 1, 0) - exact) <=
                    exact * (x->dtype == ACCEL_F64 ? 0x1p-50 : 0x1p-21));
    }
    arrays_close(&arrays);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_reduction_is_exact_in_each_type),
        cmocka_unit_test(a_sum_of_millions_does_not_drift),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

/* SPDX-License-Identifier: MIT */
/*
 * Composite functions against the C library, gradients against difference
 * quotients, and random bits. tests/torch tests the functions that C lacks.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "launcher.h"

#define POINTS 200

static void spread(double *x, double low, double high)
{
    for (int i = 0; i < POINTS; i++) {
        x[i] = low + (high - low) * (i + 0.37) / POINTS;
    }
}

static void run(struct fixture *fixture, struct accel_graph *g,
                struct accel_value *result, void *const *arrays)
{
    assert_ok(accel_graph_output(g, "y", result));

    struct accel_recipe *recipe = compile_once(fixture, g, NULL);

    assert_ok(launch_on(fixture, recipe, arrays, NULL));
    accel_recipe_destroy(recipe);
}

static void functions_are_within_a_few_roundings_of_the_c_librarys(void **state)
{
    static const struct {
        const char *name;
        long double (*exact)(long double);
        double low, high;
    } rows[] = {
        { "acos", acosl, -1, 1 },      { "acosh", acoshl, 1, 9 },
        { "asin", asinl, -1, 1 },      { "asinh", asinhl, -9, 9 },
        { "atan", atanl, -9, 9 },      { "atanh", atanhl, -1, 1 },
        { "cosh", coshl, -89, 89 },    { "exp2", exp2l, -99, 99 },
        { "lgamma", lgammal, -2, 19 }, { "log10", log10l, 0, 9 },
        { "log2", log2l, 0, 9 },       { "sinh", sinhl, -89, 89 },
    };
    double x[POINTS], y[POINTS];

    for (size_t row = 0; row < 2 * COUNT(rows); row++) {
        bool wide = row % 2;
        struct accel_graph *g = new_graph();
        struct accel_value *given =
            accel_graph_input(g, "x", ACCEL_F64, SIZES(POINTS));

        given = accel_graph_cast(g, given, wide ? ACCEL_F64 : ACCEL_F32);
        spread(x, rows[row / 2].low, rows[row / 2].high);
        run(*state, g,
            accel_graph_cast(g, OP(g, rows[row / 2].name, given), ACCEL_F64),
            ARRAYS(x, y));
        for (int i = 0; i < POINTS; i++) {
            long double exact = rows[row / 2].exact(wide ? x[i] : (float)x[i]);

            if (!(fabsl(y[i] - exact) <=
                  4 * (wide ? DBL_EPSILON : FLT_EPSILON) * fabsl(exact))) {
                fail_msg("%s(%a) is %a, not %La", rows[row / 2].name, x[i],
                         y[i], exact);
            }
        }
    }
}

static void a_gradient_is_the_slope_of_its_activation(void **state)
{
    static const struct {
        const char *name, *gradient;
        bool takes_result;
    } rows[] = {
        { "elu", "elu_grad" },
        { "elu", "elu_grad_from_result", true },
        { "gelu", "gelu_grad" },
        { "gelu_tanh", "gelu_tanh_grad" },
        { "hard_shrink", "shrink_grad" },
        { "hard_sigmoid", "hard_sigmoid_grad" },
        { "hard_swish", "hard_swish_grad" },
        { "leaky_relu", "leaky_relu_grad" },
        { "log_sigmoid", "log_sigmoid_grad" },
        { "mish", "mish_grad" },
        { "relu", "relu_grad" },
        { "sigmoid", "sigmoid_grad", true },
        { "silu", "silu_grad" },
        { "soft_shrink", "shrink_grad" },
        { "softplus", "softplus_grad" },
        { "tanh", "tanh_grad", true },
    };
    const double step = 1e-6;
    double x[POINTS], y[3][POINTS];

    spread(x, -5, 5);
    for (size_t row = 0; row < COUNT(rows); row++) {
        struct accel_graph *g = new_graph();
        struct accel_value *at =
            accel_graph_input(g, "x", ACCEL_F64, SIZES(POINTS));
        struct accel_value *h = accel_graph_scalar(g, ACCEL_F64, step);
        const char *name = rows[row].name;

        run(*state, g,
            accel_graph_op(
                g, "concat",
                VALUES(OP(g, name, OP(g, "add", at, h)),
                       OP(g, name, OP(g, "sub", at, h)),
                       OP(g, rows[row].gradient,
                          accel_graph_scalar(g, ACCEL_F64, 3),
                          rows[row].takes_result ? OP(g, name, at) : at)),
                WITH({ "axis", 0 })),
            ARRAYS(x, y));
        for (int i = 0; i < POINTS; i++) {
            double slope = (y[0][i] - y[1][i]) / (2 * step);

            if (!(fabs(y[2][i] - 3 * slope) < 1e-7)) {
                fail_msg("%s at %g is %g, not %g", rows[row].gradient, x[i],
                         y[2][i], 3 * slope);
            }
        }
    }
}

static struct accel_value *draw(struct accel_graph *g, const char *op,
                                enum accel_dtype dtype)
{
    struct accel_value *key = accel_graph_input(g, "key", ACCEL_I32, SIZES(2));

    return accel_graph_op(
        g, op, VALUES(key),
        WITH({ "shape", .list = (accel_dim[]){ 3, 1000 }, .count = 2 },
             { "dtype", dtype }));
}

static void random_bits_are_the_words_behind_the_uniform_floats(void **state)
{
    static uint64_t pairs[3000];
    static uint32_t words[3000];
    static float floats[3000];
    int32_t key[2] = { 0 };
    struct accel_graph *g = new_graph();

    run(*state, g, draw(g, "random_bits", ACCEL_U64), ARRAYS(key, pairs));
    g = new_graph();
    run(*state, g, draw(g, "random_bits", ACCEL_U32), ARRAYS(key, words));
    g = new_graph();
    run(*state, g, draw(g, "random_uniform", ACCEL_F32), ARRAYS(key, floats));

    /* Random123's known answer for a key and a counter of zero. */
    assert_int_equal(pairs[0], 0x99ba4efe6b200159);
    for (size_t i = 0; i < COUNT(words); i++) {
        assert_int_equal(words[i], (uint32_t)pairs[i]);
        assert_true(floats[i] == (float)(words[i] >> 8) * 0x1p-24F);
    }
}

static void refused(const struct accel_value *result, const char *cause)
{
    assert_null(result);
    assert_non_null(strstr(accel_last_error(), cause));
}

static void a_wrong_type_is_refused_by_name(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *real = accel_graph_scalar(g, ACCEL_F32, 1);

    refused(draw(g, "random_bits", ACCEL_I8), "u32 or u64");
    refused(draw(g, "random_normal", ACCEL_I32), "cannot give i32");
    refused(OP(g, "random_gamma", real, real), "the key is f32");
    refused(OP(g, "lgamma", i32(g, 1)), "i32");
    refused(OP(g, "gcd", real, real), "f32");
    refused(OP(g, "ldexp", real, real), "not an integer");
    accel_graph_destroy(g);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            functions_are_within_a_few_roundings_of_the_c_librarys),
        cmocka_unit_test(a_gradient_is_the_slope_of_its_activation),
        cmocka_unit_test(random_bits_are_the_words_behind_the_uniform_floats),
        cmocka_unit_test(a_wrong_type_is_refused_by_name),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

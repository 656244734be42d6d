/* SPDX-License-Identifier: MIT */
/* Ops on more dimensions than a packet has. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "launcher.h"

#define RANK 8
#define MAX_SIZE 3
#define MAX_ROWS 24
#define ROOM (MAX_ROWS * 3 * 3 * 3 * 3 * 3 * 3 * 3)

/* Axes 0 and 3 are symbols. */
static const int64_t runs[][2] = {
    { 2, 3 }, { MAX_ROWS, 2 }, { 1, 1 }, { 3, 0 }
};

struct trial {
    struct accel_graph *graph;
    /* The input with its axes shuffled, so that no two can be merged. */
    struct accel_value *x;
    int64_t sizes[RANK], order[RANK];
};

static float in[ROOM], shuffled[ROOM], out[ROOM];

static struct trial begin(uint64_t seed)
{
    struct trial t = { new_graph(), .order = { 0, 7, 6, 5, 4, 3, 2, 1 } };
    accel_dim shape[RANK];

    random_seed(seed);
    for (unsigned axis = 0; axis < RANK; axis++) {
        shape[axis] = t.sizes[axis] = 2 + (int64_t)random_below(MAX_SIZE - 1);
    }
    shape[0] = accel_graph_symbol(t.graph, "rows", 0, MAX_ROWS);
    shape[3] = accel_graph_symbol(t.graph, "n", 0, MAX_SIZE);
    t.x = accel_graph_input(t.graph, "x", ACCEL_F32, RANK, shape);
    for (int axis = 1; axis < RANK / 2; axis++) {
        t.x = accel_graph_transpose(t.graph, t.x, axis, RANK - axis);
    }
    return t;
}

/* Fills the input and its shuffled copy, and returns how many elements. */
static size_t prepare(struct trial *t, const int64_t *symbols)
{
    size_t strides[RANK], count = 1;

    t->sizes[0] = symbols[0];
    t->sizes[3] = symbols[1];
    for (unsigned axis = RANK; axis-- > 0;) {
        strides[axis] = count;
        count *= t->sizes[axis];
    }
    for (size_t i = 0; i < count; i++) {
        in[i] = (float)random_unit();
    }
    for (size_t i = 0; i < count; i++) {
        size_t from = 0, rest = i;

        for (unsigned axis = RANK; axis-- > 0;) {
            from += rest % t->sizes[t->order[axis]] * strides[t->order[axis]];
            rest /= t->sizes[t->order[axis]];
        }
        shuffled[i] = in[from];
    }
    return count;
}

static void check_elements(struct fixture *fixture, struct trial *t,
                           struct accel_recipe *recipe, float factor)
{
    for (size_t run = 0; run < COUNT(runs); run++) {
        size_t count = prepare(t, runs[run]);

        assert_ok(launch_on(fixture, recipe, ARRAYS(in, out), runs[run]));
        for (size_t i = 0; i < count; i++) {
            assert_true(out[i] == factor * shuffled[i]);
        }
    }
    accel_recipe_destroy(recipe);
}

static void a_copy_transposes_eight_axes(void **state)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct trial t = begin(seed);

        assert_ok(accel_graph_output(t.graph, "y", t.x));
        check_elements(*state, &t, compile_once(*state, t.graph, NULL), 1);
    }
}

static void a_generated_kernel_reads_eight_axes(void **state)
{
    struct trial t = begin(5);

    assert_ok(accel_graph_output(t.graph, "y", OP(t.graph, "add", t.x, t.x)));
    check_elements(*state, &t, compile_once(*state, t.graph, NULL), 2);
}

static void packets_repeat_inside_a_loop_over_tiles(void **state)
{
    const struct accel_compile_options options = {
        .struct_size = sizeof(options),
        .skip_passes = "fuse-elementwise,layout",
        .sram_size = 64 * KIB,
        .flags = ACCEL_COMPILE_LEAST_TRAFFIC,
    };
    struct trial t = begin(6);
    struct accel_value *y;
    struct accel_recipe *recipe;
    char *text;

    y = accel_graph_softmax(t.graph, OP(t.graph, "neg", t.x), -1);
    y = OP(t.graph, "select", OP(t.graph, "ge", y, OP(t.graph, "neg", y)),
           OP(t.graph, "add", t.x, t.x), y);
    assert_ok(accel_graph_output(t.graph, "y", y));
    recipe = compile_once(*state, t.graph, &options);
    assert_ok(accel_recipe_to_text(recipe, &text));
    assert_non_null(strstr(text, "join"));
    free(text);
    check_elements(*state, &t, recipe, 2);
}

REGION(any_left)
{
    y[0] = OP(g, "gt", x[0], i32(g, 0));
    return ACCEL_OK;
}

/* Adds the shuffled input, of which it takes the rows by a size from data. */
REGION(accumulate)
{
    struct accel_value *shuffled_x = opaque;
    accel_dim rows = accel_value_dim(shuffled_x, 0);
    struct accel_value *all = accel_graph_op(
        g, "size", NULL, 0, WITH({ "value", rows }, { "dtype", ACCEL_I64 }));
    struct accel_value *same = OP(g, "neg", OP(g, "trim", shuffled_x, all));

    y[0] = OP(g, "sub", x[0], i32(g, 1));
    y[1] = OP(g, "sub", x[1], accel_graph_slice(g, same, 0, 0, rows, 1));
    return ACCEL_OK;
}

static void packets_repeat_inside_a_while(void **state)
{
    struct trial t = begin(8);
    struct accel_value *results[2];

    assert_ok(accel_graph_apply(t.graph, "while", VALUES(i32(t.graph, 2), t.x),
                                WITH({ "cond", .region = { any_left } },
                                     { "body", .region = { accumulate, t.x } }),
                                results, 2));
    assert_ok(accel_graph_output(t.graph, "y", results[1]));
    check_elements(*state, &t, compile_once(*state, t.graph, NULL), 3);
}

static void a_kernel_on_rows_takes_eight_axes(void **state)
{
    struct trial t = begin(7);
    struct accel_recipe *recipe;

    assert_ok(accel_graph_output(t.graph, "y",
                                 accel_graph_softmax(t.graph, t.x, -1)));
    recipe = compile_once(*state, t.graph, NULL);
    for (size_t run = 0; run < COUNT(runs); run++) {
        size_t count = prepare(&t, runs[run]), length = t.sizes[1];

        assert_ok(launch_on(*state, recipe, ARRAYS(in, out), runs[run]));
        for (size_t i = 0; i < count; i++) {
            double sum = 0;

            for (size_t j = 0; j < length; j++) {
                sum += exp(shuffled[i - i % length + j]);
            }
            assert_true(fabs(out[i] - exp(shuffled[i]) / sum) < 1e-6);
        }
    }
    accel_recipe_destroy(recipe);
}

static void a_store_into_an_empty_slice_writes_nothing(void **state)
{
    for (int64_t count = 0; count < 2; count++) {
        struct accel_graph *g = new_graph();
        struct accel_value *x =
            accel_graph_input(g, "x", ACCEL_F32, SIZES(2, 1, 2, 2, 2, 2, 2));
        struct accel_value *y =
            accel_graph_input(g, "y", ACCEL_I32, SIZES(2, 1, 2, 1, 2));
        int32_t ones[8] = { 1, 1, 1, 1, 1, 1, 1, 1 };

        assert_ok(
            accel_graph_store(g, accel_graph_slice(g, x, 1, 0, count, 1), y));

        struct accel_recipe *recipe = compile_once(*state, g, NULL);

        memset(in, 0, 64 * sizeof(*in));
        assert_ok(launch_on(*state, recipe, ARRAYS(in, ones), NULL));
        for (size_t i = 0; i < 64; i++) {
            assert_true(in[i] == count);
        }
        accel_recipe_destroy(recipe);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_transposes_eight_axes),
        cmocka_unit_test(a_generated_kernel_reads_eight_axes),
        cmocka_unit_test(packets_repeat_inside_a_loop_over_tiles),
        cmocka_unit_test(packets_repeat_inside_a_while),
        cmocka_unit_test(a_kernel_on_rows_takes_eight_axes),
        cmocka_unit_test(a_store_into_an_empty_slice_writes_nothing),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

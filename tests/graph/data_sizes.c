/* SPDX-License-Identifier: MIT */
/* Sizes that the chip reads from data. */
#include <string.h>

#include "launcher.h"

#define MAX_ROWS 20
#define WIDTH 4

static float table[MAX_ROWS][WIDTH];

struct start {
    struct accel_graph *g;
    struct accel_value *whole, *count;
    /* The first @count rows of @whole. */
    struct accel_value *some;
    accel_dim rows, n;
};

static struct start begin(void)
{
    struct start s = { new_graph() };

    for (unsigned i = 0; i < MAX_ROWS * WIDTH; i++) {
        table[i / WIDTH][i % WIDTH] = (float)random_below(19) - 9;
    }
    s.rows = accel_graph_symbol(s.g, "rows", 0, INT32_MAX);
    s.whole = accel_graph_input(s.g, "x", ACCEL_F32, SIZES(s.rows, WIDTH));
    s.count = accel_graph_input(s.g, "count", ACCEL_I64, 0, NULL);
    s.some = OP(s.g, "trim", s.whole, s.count);
    s.n = accel_value_dim(s.some, 0);
    return s;
}

static void an_output_is_dense_in_its_real_shape(void **state)
{
    struct start s = begin();
    struct accel_value *gram = accel_graph_matmul(
        s.g, s.some, accel_graph_transpose(s.g, s.some, 0, 1), ACCEL_F32);
    struct accel_tensor_info info = { .struct_size = sizeof(info) };
    static float y[MAX_ROWS * MAX_ROWS];
    const int64_t rows = MAX_ROWS;
    struct accel_recipe *recipe;
    int64_t shape[2] = { 0 };

    assert_ok(accel_graph_output(s.g, "y", OP(s.g, "neg", gram)));
    assert_ok(accel_graph_output(s.g, "shape", OP(s.g, "shape_of", gram)));
    recipe = compile_once(*state, s.g, NULL);
    assert_ok(accel_recipe_get_tensor(recipe, 2, &rows, &info));
    assert_int_equal(info.bytes, sizeof(y));
    assert_int_equal(info.shape[1], MAX_ROWS);
    for (int64_t n = 0; n <= MAX_ROWS; n++) {
        assert_ok(
            launch_on(*state, recipe, ARRAYS(table, &n, y, shape), &rows));
        assert_true(shape[0] == n && shape[1] == n);
        for (int64_t i = 0; i < n * n; i++) {
            float sum = 0;

            for (unsigned k = 0; k < WIDTH; k++) {
                sum += table[i / n][k] * table[i % n][k];
            }
            assert_true(y[i] == -sum);
        }
    }
    accel_recipe_destroy(recipe);
}

/* Every second row from the third on, then all rows: (n - 3) / 2 rounds down.
 */
static void sizes_from_data_take_part_in_arithmetic(void **state)
{
    struct start s = begin();
    struct accel_graph *g = s.g;
    accel_dim half = accel_dim_div(g, accel_dim_sub(g, s.n, 3), 2);
    accel_dim count = accel_dim_max(g, accel_dim_add(g, half, 1), 0);
    struct accel_value *doubled = OP(g, "add", s.whole, s.whole);
    float y[2 * MAX_ROWS][WIDTH] = { 0 };
    const int64_t rows = MAX_ROWS;
    struct accel_recipe *recipe;

    assert_ok(accel_graph_output(
        g, "y",
        accel_graph_concat(
            g, VALUES(accel_graph_slice(g, s.whole, 0, 2, count, 2), doubled),
            0)));
    recipe = compile_once(*state, g, NULL);
    for (int64_t n = 0; n <= MAX_ROWS; n++) {
        unsigned at = 0;

        assert_ok(launch_on(*state, recipe, ARRAYS(table, &n, y), &rows));
        for (unsigned row = 2; row < n; row += 2) {
            assert_memory_equal(y[at++], table[row], sizeof(*table));
        }
        for (unsigned row = 0; row < MAX_ROWS; row++) {
            assert_true(y[at++][1] == 2 * table[row][1]);
        }
    }
    accel_recipe_destroy(recipe);
}

static void memory_is_planned_for_the_bound_of_each_launch(void **state)
{
    struct start s = begin();
    struct accel_value *y = accel_graph_softmax(s.g, s.some, 1);
    struct accel_recipe *recipe;
    const int64_t rows = 1024;
    uint64_t bytes;

    assert_ok(accel_graph_output(s.g, "y", accel_graph_softmax(s.g, y, 0)));
    recipe = compile_once(*state, s.g, NULL);
    assert_ok(accel_recipe_get_workspace(recipe, &rows, 0, &bytes));
    assert_in_range(bytes, rows * sizeof(*table), 4 * rows * sizeof(*table));
    accel_recipe_destroy(recipe);
}

static void a_size_outside_its_bounds_fails_the_job(void **state)
{
    struct start s = begin();
    float y[MAX_ROWS][WIDTH] = { 0 };
    struct accel_recipe *recipe;
    const int64_t rows = 7;
    int64_t n = 8;

    assert_ok(accel_graph_output(s.g, "y", s.some));
    recipe = compile_once(*state, s.g, NULL);
    assert_fails(launch_on(*state, recipe, ARRAYS(table, &n, y), &rows),
                 ACCEL_ERROR_JOB_FAILED, "outside its bounds (8 > 7)");
    n = -1;
    assert_fails(launch_on(*state, recipe, ARRAYS(table, &n, y), &rows),
                 ACCEL_ERROR_JOB_FAILED, "outside its bounds (-1 < 0)");
    accel_recipe_destroy(recipe);
}

/* Row number *@opaque of the argument. */
REGION(one_row)
{
    y[0] = accel_graph_slice(g, x[0], 0, *(const int *)opaque, 1, 1);
    return ACCEL_OK;
}

static void a_condition_on_a_size_is_checked_where_its_op_runs(void **state)
{
    struct start s = begin();
    int fifth = 4, first = 0;
    struct accel_value *row = accel_graph_op(
        s.g, "if", VALUES(OP(s.g, "gt", s.count, i32(s.g, 4)), s.some),
        WITH({ "true_branch", .region = { one_row, &fifth } },
             { "false_branch", .region = { one_row, &first } }));
    const int64_t rows = MAX_ROWS;
    struct accel_recipe *recipe;
    float y[WIDTH] = { 0 };
    int64_t n;

    assert_ok(accel_graph_output(s.g, "y", row));
    recipe = compile_once(*state, s.g, NULL);
    for (n = 6; n > 0; n--) {
        assert_ok(launch_on(*state, recipe, ARRAYS(table, &n, y), &rows));
        assert_memory_equal(y, table[n > 4 ? 4 : 0], sizeof(y));
    }
    assert_fails(launch_on(*state, recipe, ARRAYS(table, &n, y), &rows),
                 ACCEL_ERROR_JOB_FAILED,
                 "slice: it ends past the end of its axis (1 > 0)");
    accel_recipe_destroy(recipe);
}

REGION(trim_inside)
{
    y[0] = OP(g, "trim", x[0], x[1]);
    return ACCEL_OK;
}

static void mistakes_with_sizes_are_named(void **state)
{
    struct start s = begin();

    assert_null(accel_graph_input(s.g, "z", ACCEL_F32, SIZES(s.n)));
    assert_message("its shape depends on data");
    assert_int_equal(accel_dim_from_value(s.g, s.whole, 4), ACCEL_DIM_INVALID);
    assert_message("it needs one bool, i32 or i64, not f32[rows, 4]");
    assert_int_equal(accel_dim_from_value(s.g, s.count, -1), ACCEL_DIM_INVALID);
    assert_message("the bound -1 is negative");
    assert_null(accel_graph_op(
        s.g, "if", VALUES(OP(s.g, "gt", s.count, s.count), s.whole, s.count),
        WITH({ "true_branch", .region = { trim_inside } },
             { "false_branch", .region = { trim_inside } })));
    assert_message("belongs to a region that has ended");
    accel_graph_destroy(s.g);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_output_is_dense_in_its_real_shape),
        cmocka_unit_test(sizes_from_data_take_part_in_arithmetic),
        cmocka_unit_test(memory_is_planned_for_the_bound_of_each_launch),
        cmocka_unit_test(a_size_outside_its_bounds_fails_the_job),
        cmocka_unit_test(a_condition_on_a_size_is_checked_where_its_op_runs),
        cmocka_unit_test(mistakes_with_sizes_are_named),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

/* SPDX-License-Identifier: MIT */
/* Assertions, branches and loops: their limits, their errors and their cost. */
#include <stdio.h>
#include <string.h>

#include "launcher.h"

#define MAX_DEPTH 64
#define ROWS 64
#define WIDTH 256

static enum accel_status add_assert(struct accel_graph *g,
                                    struct accel_value *condition,
                                    const char *message)
{
    return accel_graph_apply(g, "assert", VALUES(condition),
                             WITH({ "message", .word = message }), NULL, 0);
}

static enum accel_status add_while(struct accel_graph *g,
                                   struct accel_value **values, size_t count,
                                   struct accel_region condition,
                                   struct accel_region body)
{
    struct accel_value *operands[4];

    memcpy(operands, values, count * sizeof(*values));
    return accel_graph_apply(
        g, "while", operands, count,
        WITH({ "cond", .region = condition }, { "body", .region = body }),
        values, count);
}

static struct accel_value *
add_if(struct accel_graph *g, struct accel_value *condition,
       struct accel_value *x, struct accel_region yes, struct accel_region no)
{
    return accel_graph_op(g, "if", VALUES(condition, x),
                          WITH({ "true_branch", .region = yes },
                               { "false_branch", .region = no }));
}

#define CALL(...) ((struct accel_region){ __VA_ARGS__ })

static struct accel_value *scalar_input(struct accel_graph *g,
                                        enum accel_dtype dtype)
{
    return accel_graph_input(g, "x", dtype, 0, NULL);
}

REGION(same)
{
    memcpy(y, x, result_count * sizeof(*y));
    return ACCEL_OK;
}

REGION(is_positive)
{
    y[0] = OP(g, "gt", x[0], i32(g, 0));
    return ACCEL_OK;
}

REGION(count_down)
{
    y[0] = OP(g, "sub", x[0], i32(g, 1));
    return ACCEL_OK;
}

static void one_false_element_fails_the_job_with_the_message(void **state)
{
    static uint8_t flags[3 * 5000];
    struct accel_graph *g = new_graph();
    accel_dim n = accel_graph_symbol(g, "n", 0, 5000);
    struct accel_recipe *recipe;

    assert_ok(add_assert(g, accel_graph_input(g, "x", ACCEL_BOOL, SIZES(3, n)),
                         "it is not so: 100%s"));
    recipe = compile_once(*state, g, NULL);
    for (int64_t size = 0; size <= 5000; size += 2500) {
        memset(flags, 2, sizeof(flags));
        assert_ok(launch_on(*state, recipe, ARRAYS(flags), &size));
        if (size > 0) {
            flags[random_below(3 * size)] = 0;
            assert_fails(launch_on(*state, recipe, ARRAYS(flags), &size),
                         ACCEL_ERROR_JOB_FAILED,
                         "a job failed: it is not so: 100%s");
        }
    }
    accel_recipe_destroy(recipe);
}

static void an_assertion_fails_before_the_op_that_it_guards(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *index = accel_graph_input(g, "i", ACCEL_I32, SIZES(1));
    struct accel_value *table = accel_graph_input(g, "t", ACCEL_I32, SIZES(2));
    int32_t at = 1, values[] = { 5, 6 }, result = 0;
    struct accel_recipe *recipe;

    assert_ok(add_assert(g, OP(g, "lt", index, i32(g, 2)), "too far"));
    assert_ok(accel_graph_output(g, "y", accel_graph_gather(g, table, index)));
    recipe = compile_once(*state, g, NULL);
    assert_ok(launch_on(*state, recipe, ARRAYS(&at, values, &result), NULL));
    assert_int_equal(result, 6);
    at = 2;
    assert_fails(launch_on(*state, recipe, ARRAYS(&at, values, &result), NULL),
                 ACCEL_ERROR_JOB_FAILED, "too far");
    accel_recipe_destroy(recipe);
}

REGION(gather_too_far)
{
    const int32_t numbers[] = { 9 };
    struct accel_value *nine =
        accel_graph_constant(g, ACCEL_I32, SIZES(1), numbers);

    y[0] = accel_graph_reshape(g, accel_graph_gather(g, nine, nine), 0, NULL);
    return ACCEL_OK;
}

static void a_branch_that_is_not_taken_cannot_fail(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *flag = scalar_input(g, ACCEL_BOOL);
    struct accel_recipe *recipe;
    uint8_t taken = 7;
    int32_t result = 0;

    assert_ok(accel_graph_output(
        g, "y", add_if(g, flag, i32(g, 4), CALL(same), CALL(gather_too_far))));
    recipe = compile_once(*state, g, NULL);
    assert_ok(launch_on(*state, recipe, ARRAYS(&taken, &result), NULL));
    assert_int_equal(result, 4);
    taken = 0;
    assert_fails(launch_on(*state, recipe, ARRAYS(&taken, &result), NULL),
                 ACCEL_ERROR_JOB_FAILED, "index out of range");
    accel_recipe_destroy(recipe);
}

REGION(own_number)
{
    y[0] = i32(g, *(const int32_t *)opaque);
    return ACCEL_OK;
}

static void an_index_out_of_range_selects_the_last_branch(void **state)
{
    static const int64_t cases[][2] = { { 0, 10 },        { 1, 11 },
                                        { 2, 12 },        { 3, 12 },
                                        { -1, 12 },       { INT64_MIN, 12 },
                                        { 1LL << 32, 12 } };
    int32_t numbers[] = { 10, 11, 12 }, result = 0;
    const struct accel_region branches[] = { { own_number, &numbers[0] },
                                             { own_number, &numbers[1] },
                                             { own_number, &numbers[2] } };
    struct accel_graph *g = new_graph();
    struct accel_recipe *recipe;

    assert_ok(accel_graph_output(
        g, "y",
        accel_graph_op(g, "case", VALUES(scalar_input(g, ACCEL_I64)),
                       WITH({ "branches", .regions = branches, .count = 3 }))));
    recipe = compile_once(*state, g, NULL);
    for (size_t i = 0; i < COUNT(cases); i++) {
        int64_t index = cases[i][0];

        assert_ok(launch_on(*state, recipe, ARRAYS(&index, &result), NULL));
        assert_int_equal(result, cases[i][1]);
    }
    accel_recipe_destroy(recipe);
}

/* Each loop runs once, and adds one to the total after its inner loop. */
REGION(nest)
{
    unsigned levels = *(const unsigned *)opaque - 1;
    struct accel_value *inner[] = { i32(g, 1), x[1] };
    enum accel_status status =
        levels ? add_while(g, inner, 2, CALL(is_positive), CALL(nest, &levels))
               : ACCEL_OK;

    y[0] = OP(g, "sub", x[0], i32(g, 1));
    y[1] = status == ACCEL_OK ? OP(g, "add", inner[1], i32(g, 1)) : NULL;
    return status;
}

static void regions_nest_64_deep(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *values[] = { i32(g, 3), i32(g, 0) };
    struct accel_value *unused[] = { values[0], values[1] };
    unsigned levels = MAX_DEPTH + 1;
    struct accel_recipe *recipe;
    int32_t total = 0;

    assert_int_equal(
        add_while(g, unused, 2, CALL(is_positive), CALL(nest, &levels)),
        ACCEL_ERROR_UNSUPPORTED);
    assert_message("nest at most 64 deep");
    levels--;
    assert_ok(add_while(g, values, 2, CALL(is_positive), CALL(nest, &levels)));
    assert_ok(accel_graph_output(g, "total", values[1]));
    recipe = compile_once(*state, g, NULL);
    assert_ok(launch_on(*state, recipe, ARRAYS(&total), NULL));
    assert_int_equal(total, 3 * MAX_DEPTH);
    accel_recipe_destroy(recipe);
}

REGION(leak)
{
    *(struct accel_value **)opaque = y[0] = OP(g, "neg", x[0]);
    return ACCEL_OK;
}

REGION(widen)
{
    y[0] = accel_graph_cast(g, x[0], ACCEL_I64);
    return ACCEL_OK;
}

REGION(declare_output)
{
    y[0] = x[0];
    return accel_graph_output(g, "y", x[0]);
}

REGION(store_into_argument)
{
    y[0] = x[0];
    return accel_graph_store(g, x[0], i32(g, 1));
}

static void mistakes_in_regions_are_named(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *x = scalar_input(g, ACCEL_I32), *inner;
    struct accel_value *flag = scalar_input(g, ACCEL_BOOL);

    assert_null(add_if(g, x, x, CALL(same), CALL(same)));
    assert_message("if: it needs one bool, not i32[]");
    assert_null(add_if(g, flag, x, CALL(same), CALL(widen)));
    assert_message("if: it is given i64[] in place of i32[]");
    assert_null(add_if(g, flag, x, CALL(declare_output), CALL(same)));
    assert_message("it is inside a region");
    assert_fails(add_while(g, VALUES(x), CALL(same), CALL(same)),
                 ACCEL_ERROR_INVALID, "while: it needs one bool");
    assert_fails(add_while(g, VALUES(x), CALL(is_positive), CALL(widen)),
                 ACCEL_ERROR_INVALID, "in place of i32[]");
    assert_fails(
        add_while(g, VALUES(x), CALL(is_positive), CALL(store_into_argument)),
        ACCEL_ERROR_INVALID, "only an input or a view of one can be written");
    assert_fails(add_assert(g, x, ""), ACCEL_ERROR_INVALID, "it takes bool");
    assert_non_null(add_if(g, flag, x, CALL(leak, &inner), CALL(same)));
    assert_null(OP(g, "neg", inner));
    assert_message("belongs to a region that has ended");
    accel_recipe_destroy(compile_once(*state, g, NULL));
}

static void malformed_regions_in_text_are_refused(void **state)
{
    static const char *const cases[][2] = {
        { "end_while", "it must follow do" },
        { "otherwise", "it must follow begin_case" },
        { "begin_case %p equals=1\nend_case", "it must follow otherwise" },
        { "begin_while\ndo %p", "its region has no end" },
        { "begin_while\ndo %i", "it needs one bool" },
        { "begin_while\n%n = neg %i\ndo %p\n%m = neg %n", "has ended" },
        { "assign %i, %i", "is no variable" },
        { "%v = variable : i32[]\nbegin_while\nassign %v, %i",
          "needs an initial value" },
        { "%v = variable : i32[data(4, 0)]", "has not been defined" },
        { "define_size %i size=4", "is not a new size" },
        { "define_size %i size=data(4, 0)\nguard 1 <= data(4, 0) \"\"",
          "use require" },
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct accel_graph *g;
        char text[256];

        snprintf(text, sizeof(text),
                 "accel-ir 1\n%%p = input \"p\" : bool[]\n"
                 "%%i = input \"i\" : i32[]\n%s\n",
                 cases[i][0]);
        assert_fails(accel_graph_from_text(text, strlen(text), NULL, &g),
                     ACCEL_ERROR_INVALID, cases[i][1]);
    }
}

/* Writes the row twice, so that there is a chain of updates. */
REGION(update)
{
    struct accel_value *const *row_and_index = opaque;

    y[0] = x[0];
    for (unsigned i = 0; i < 2; i++) {
        y[0] = OP(g, "dynamic_update_slice", y[0], row_and_index[0],
                  row_and_index[1], i32(g, 0));
    }
    return ACCEL_OK;
}

REGION(update_once)
{
    y[0] = OP(g, "sub", x[0], i32(g, 1));
    return update(opaque, g, x + 1, 1, y + 1, 1);
}

enum nesting {
    DIRECTLY,
    IN_A_BRANCH,
    IN_A_LOOP,
    NESTINGS
};

/* Row i - 1 becomes the row that is carried, which grows by one each time. */
REGION(write_row)
{
    struct accel_value *row = OP(g, "add", x[1], i32(g, 1));
    struct accel_value *place[] = { row, OP(g, "sub", x[0], i32(g, 1)) };
    struct accel_value *inner[] = { i32(g, 1), x[2] };

    switch (*(const enum nesting *)opaque) {
    case DIRECTLY:
        assert_ok(update(place, g, &x[2], 1, &inner[1], 1));
        break;
    case IN_A_BRANCH:
        inner[1] = add_if(g, OP(g, "gt", x[0], i32(g, 0)), x[2],
                          CALL(update, place), CALL(same));
        break;
    default:
        assert_ok(add_while(g, inner, 2, CALL(is_positive),
                            CALL(update_once, place)));
    }
    y[0] = place[1];
    y[1] = row;
    y[2] = inner[1];
    y[3] = x[3];
    return ACCEL_OK;
}

static uint64_t bytes_written(struct fixture *fixture)
{
    return stream_counter(fixture->stream, "hbm_write_bytes") +
           stream_counter(fixture->stream, "sram_write_bytes");
}

static void check_scan(struct fixture *fixture, enum nesting nesting)
{
    static int32_t row[WIDTH], rows[ROWS][WIDTH], weights[16 * ROWS][WIDTH];
    struct accel_graph *g = new_graph();
    struct accel_value *values[4] = { i32(g, ROWS) };
    uint64_t before = bytes_written(fixture);
    struct accel_recipe *recipe;

    values[1] = accel_graph_input(g, "row", ACCEL_I32, SIZES(1, WIDTH));
    values[2] = accel_graph_broadcast(g, i32(g, 0), SIZES(ROWS, WIDTH));
    values[3] = accel_graph_input(g, "w", ACCEL_I32, SIZES(16 * ROWS, WIDTH));
    assert_ok(
        add_while(g, values, 4, CALL(is_positive), CALL(write_row, &nesting)));
    assert_ok(accel_graph_output(g, "rows", values[2]));
    recipe = compile_once(fixture, g, NULL);
    random_bytes(row, sizeof(row));
    assert_ok(launch_on(fixture, recipe, ARRAYS(row, weights, rows), NULL));
    for (unsigned i = 0; i < ROWS * WIDTH; i++) {
        assert_int_equal((uint32_t)rows[i / WIDTH][i % WIDTH],
                         (uint32_t)row[i % WIDTH] + ROWS - i / WIDTH);
    }
    accel_recipe_destroy(recipe);
    assert_in_range(bytes_written(fixture) - before, sizeof(rows),
                    8 * sizeof(rows));
}

static void a_scan_writes_only_one_row_in_each_iteration(void **state)
{
    struct fixture *fixture = *state;

    for (enum nesting nesting = 0; nesting < NESTINGS; nesting++) {
        check_scan(fixture, nesting);
    }
    assert_int_equal(stream_counter(fixture->stream, "jobs"), NESTINGS);
}

REGION(add_captured)
{
    y[0] = OP(g, "sub", x[0], i32(g, 1));
    y[1] = OP(g, "add", x[1], opaque);
    return ACCEL_OK;
}

REGION(triple)
{
    struct accel_value *inner[] = { i32(g, 2), x[1] };

    assert_ok(
        add_while(g, inner, 2, CALL(is_positive), CALL(add_captured, x[1])));
    y[0] = OP(g, "sub", x[0], i32(g, 1));
    y[1] = inner[1];
    return ACCEL_OK;
}

static void an_inner_loop_sees_the_value_that_it_started_from(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *values[] = { i32(g, 4), i32(g, 1) };
    struct accel_recipe *recipe;
    int32_t power = 0;

    assert_ok(add_while(g, values, 2, CALL(is_positive), CALL(triple)));
    assert_ok(accel_graph_output(g, "power", values[1]));
    recipe = compile_once(*state, g, NULL);
    assert_ok(launch_on(*state, recipe, ARRAYS(&power), NULL));
    assert_int_equal(power, 81);
    accel_recipe_destroy(recipe);
}

/* Counts its input down to zero. */
static struct accel_recipe *compile_countdown(struct fixture *fixture,
                                              struct accel_region body)
{
    struct accel_graph *g = new_graph();
    struct accel_value *x = scalar_input(g, ACCEL_I32);

    assert_ok(add_while(g, &x, 1, CALL(is_positive), body));
    assert_ok(add_assert(g, OP(g, "eq", x, i32(g, 0)), "it is not zero"));
    assert_ok(accel_graph_output(g, "y", x));
    return compile_once(fixture, g, NULL);
}

static void a_loop_leaves_its_operands_unwritten(void **state)
{
    struct accel_recipe *recipe = compile_countdown(*state, CALL(count_down));
    struct accel_tensor_info info = { .struct_size = sizeof(info) };
    int32_t x = 3, y = 1;

    assert_ok(accel_recipe_get_tensor(recipe, 0, NULL, &info));
    assert_false(info.written);
    assert_ok(launch_on(*state, recipe, ARRAYS(&x, &y), NULL));
    assert_true(x == 3 && y == 0);
    accel_recipe_destroy(recipe);
}

static void reopen(struct fixture *fixture, const char *settings)
{
    accel_stream_destroy(fixture->stream);
    accel_device_close(fixture->device);
    configure_sim(settings);
    fixture->device = open_device(fixture->variant.device);
    fixture->stream = new_stream(fixture->device, 0);
}

static void an_endless_loop_is_a_hang(void **state)
{
    struct accel_recipe *recipe;
    int32_t x = 1, y = 0;

    reopen(*state, "job-budget-ms=100");
    recipe = compile_countdown(*state, CALL(same));
    assert_fails(launch_on(*state, recipe, ARRAYS(&x, &y), NULL),
                 ACCEL_ERROR_JOB_FAILED, "a job hung");
    x = 0;
    assert_ok(launch_on(*state, recipe, ARRAYS(&x, &y), NULL));
    accel_recipe_destroy(recipe);
}

static void an_endless_loop_leaves_time_for_other_streams(void **state)
{
    struct fixture *fixture = *state;
    struct accel_recipe *endless = compile_countdown(fixture, CALL(same));
    struct accel_recipe *finite = compile_countdown(fixture, CALL(count_down));
    struct accel_stream *stream =
        new_stream(fixture->device, ACCEL_STREAM_USER_MODE);
    int32_t x = 1000, y = 1;
    struct accel_buffer *buffer =
        new_buffer_of(fixture->device, (int32_t[]){ 1, 1 }, 2 * sizeof(x));
    const struct accel_binding tensors[] = { { buffer },
                                             { buffer, sizeof(x) } };

    assert_ok(accel_recipe_launch(
        endless, stream,
        &(struct accel_launch){ sizeof(struct accel_launch), tensors, 2 }));
    assert_ok(launch_on(fixture, finite, ARRAYS(&x, &y), NULL));
    assert_int_equal(y, 0);
    assert_int_equal(accel_stream_synchronize(stream, 0), ACCEL_ERROR_TIMEOUT);
    accel_stream_destroy(stream);
    accel_buffer_destroy(buffer);
    accel_recipe_destroy(endless);
    accel_recipe_destroy(finite);
}

static uint64_t modelled_ps(struct fixture *fixture, int32_t iterations)
{
    struct accel_recipe *recipe = compile_countdown(fixture, CALL(count_down));
    int32_t y = 0;

    assert_ok(launch_on(fixture, recipe, ARRAYS(&iterations, &y), NULL));
    accel_recipe_destroy(recipe);
    return stream_counter(fixture->stream, "modelled_ps");
}

static void a_timing_only_chip_runs_a_body_once(void **state)
{
    uint64_t never, once, estimate;

    reopen(*state, "");
    never = modelled_ps(*state, 0);
    once = modelled_ps(*state, 1) - never;
    reopen(*state, "timing-only=on");
    estimate = modelled_ps(*state, 1000);
    /* It does not test the condition a second time. */
    assert_in_range(estimate, never + 1, once);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_false_element_fails_the_job_with_the_message),
        cmocka_unit_test(an_assertion_fails_before_the_op_that_it_guards),
        cmocka_unit_test(a_branch_that_is_not_taken_cannot_fail),
        cmocka_unit_test(an_index_out_of_range_selects_the_last_branch),
        cmocka_unit_test(regions_nest_64_deep),
        cmocka_unit_test(mistakes_in_regions_are_named),
        cmocka_unit_test(malformed_regions_in_text_are_refused),
        cmocka_unit_test(a_scan_writes_only_one_row_in_each_iteration),
        cmocka_unit_test(an_inner_loop_sees_the_value_that_it_started_from),
        cmocka_unit_test(a_loop_leaves_its_operands_unwritten),
        cmocka_unit_test(an_endless_loop_is_a_hang),
        cmocka_unit_test(an_endless_loop_leaves_time_for_other_streams),
        cmocka_unit_test(a_timing_only_chip_runs_a_body_once),
    };

    fixture_settings = "check=on";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

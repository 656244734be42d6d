/* SPDX-License-Identifier: MIT */
/* The graph API at its edges: bad graphs, bad launches, and sizes. */
#include <stdlib.h>
#include <string.h>

#include "accel/accel.h"

#include "../support/device.h"

#define DIMS(...)                                                           \
    sizeof((accel_dim[]){ __VA_ARGS__ }) / sizeof(accel_dim), (accel_dim[]) \
    {                                                                       \
        __VA_ARGS__                                                         \
    }
#define F32(...) accel_graph_input(g, "x", ACCEL_F32, DIMS(__VA_ARGS__))
#define I32(...) accel_graph_input(g, "i", ACCEL_I32, DIMS(__VA_ARGS__))

#define assert_refused(call, text) \
    do {                           \
        assert_null(call);         \
        assert_message(text);      \
    } while (0)

static struct accel_graph *new_graph(void)
{
    struct accel_graph *graph;

    assert_ok(accel_graph_create(&graph));
    return graph;
}

static struct accel_recipe *compile(struct fixture *fixture,
                                    struct accel_graph *graph)
{
    struct accel_recipe *recipe;

    assert_ok(accel_graph_compile(graph, fixture->device, NULL, &recipe));
    accel_graph_destroy(graph);
    return recipe;
}

static void a_bad_op_is_named_with_its_values(void **state)
{
    struct accel_graph *g = new_graph();
    accel_dim t = accel_graph_symbol(g, "T", 1, 9);
    struct accel_value *x = F32(t, 768);
    const struct accel_attention_options newer_attention = {
        sizeof(newer_attention), .reserved = 1
    };
    const struct accel_conv_options newer_conv = { sizeof(newer_conv),
                                                   .reserved = 1 };

    assert_ok(accel_graph_set_scope(g, "h3.fc"));
    assert_refused(accel_graph_matmul(g, x, F32(3072, 8), ACCEL_F32),
                   "matmul \"h3.fc\": inner sizes differ (768 and 3072)");
    assert_refused(accel_graph_matmul(g, x, I32(768, 8), ACCEL_F32),
                   "f32 times i32 cannot give f32");
    assert_refused(
        accel_graph_binary(g, ACCEL_ADD, x, F32(accel_dim_add(g, t, 1), 768)),
        "add \"h3.fc\": shapes [T, 768] and [T+1, 768] do not broadcast");
    assert_refused(accel_graph_binary(g, ACCEL_MUL, x, I32(768)),
                   "cannot mix f32 and i32");
    assert_refused(accel_graph_unary(g, ACCEL_EXP, I32(4)), "floats, not i32");
    assert_refused(accel_graph_unary(g, 99, x), "no operation number 99");
    assert_refused(accel_graph_reshape(g, x, DIMS(t, 767)),
                   "[T, 768] and [T, 767] differ");
    assert_refused(accel_graph_slice(g, x, 1, 700, 69, 1), "(769 > 768)");
    assert_refused(accel_graph_slice(g, x, 1, 0, 1, -1), "the step is -1");
    assert_refused(accel_graph_softmax(g, x, -3), "no axis -3 in a rank of 2");
    assert_refused(accel_graph_gather(g, x, x), "indices are f32");
    assert_refused(accel_graph_rms_norm(g, x, F32(767), 0),
                   "the weight is [767], but the rows have 768");
    assert_refused(accel_graph_attention(g, F32(t, 6, 8), F32(t, 4, 8),
                                         F32(t, 4, 8), NULL),
                   "6 heads cannot share 4 groups");
    assert_refused(accel_graph_attention(g, x, x, x, &newer_attention),
                   "reserved field must be zero");
    assert_refused(accel_graph_conv2d(g, x, x, &newer_conv, ACCEL_F32),
                   "reserved field must be zero");
    assert_refused(accel_graph_put(g, x, x, x, 9), "there is no mode number 9");
    assert_refused(accel_graph_rope(g, F32(t, 1, 8), I32(t), F32(5), 0),
                   "(10 > 8)");
    assert_refused(accel_graph_scalar(g, ACCEL_U8, 256), "256 is no u8");
    assert_refused(accel_graph_cast(g, x, 0), "it needs an element type");
    assert_refused(accel_graph_constant(g, ACCEL_F32, DIMS(t), "data"),
                   "[T] is not a shape of plain sizes");
    assert_refused(F32(3, -1), "a size is negative");
    assert_refused(F32(1, 1, 1, 1, 1, 1, 1, 1, 1),
                   "a rank of 9 is more than 8");
    assert_refused(F32(INT64_C(1) << 40, INT64_C(1) << 40), "passes 2^62");
    assert_fails(accel_graph_store(g, accel_graph_unary(g, ACCEL_NEG, x), x),
                 ACCEL_ERROR_INVALID, "only an input");
    assert_fails(accel_graph_store(
                     g, accel_graph_broadcast(g, F32(768), DIMS(t, 768)), x),
                 ACCEL_ERROR_INVALID, "a broadcast view cannot be written");
    accel_graph_destroy(g);
}

static void
a_failure_reaches_the_output_and_the_graph_stays_usable(void **state)
{
    struct fixture *fixture = *state;
    struct accel_graph *g = new_graph(), *other = new_graph();
    struct accel_value *x = F32(2, 3);
    struct accel_value *bad = accel_graph_matmul(g, x, x, ACCEL_F32);
    const struct accel_compile_options typo = { sizeof(typo),
                                                .skip_passes = "dead-cod" };
    struct accel_recipe *recipe;

    bad = accel_graph_reshape(g, bad, DIMS(accel_value_dim(bad, 0)));
    assert_fails(accel_graph_output(g, "y", accel_graph_softmax(g, bad, 0)),
                 ACCEL_ERROR_INVALID, "inner sizes differ (3 and 2)");
    assert_refused(accel_graph_softmax(other, x, 0), "another graph");
    assert_refused(accel_graph_softmax(NULL, x, 0), "the graph is NULL");
    assert_ok(accel_graph_output(g, "y", x));
    assert_fails(accel_graph_compile(g, fixture->device, &typo, &recipe),
                 ACCEL_ERROR_INVALID,
                 "no pass \"dead-cod\"; the passes are dead-code,");

    uint64_t compiles = accel_compile_count();

    accel_recipe_destroy(compile(fixture, g));
    assert_int_equal(accel_compile_count(), compiles + 1);
    accel_graph_destroy(other);
}

/*
 * Otherwise each reuse of a slot would add a size that every launch must
 * compute.
 */
static void a_failed_size_reaches_the_output_with_its_status(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *x = F32(8);
    accel_dim huge = accel_dim_mul(g, INT64_C(1) << 40, INT64_C(1) << 40);

    assert_fails(accel_graph_output(g, "y", F32(huge)), ACCEL_ERROR_UNSUPPORTED,
                 "passes 2^62");
    assert_fails(accel_graph_output(
                     g, "y", accel_graph_top_k(g, x, accel_dim_div(g, 8, 0))),
                 ACCEL_ERROR_INVALID, "cannot divide a size by 0");
    assert_fails(accel_graph_output(g, "y", accel_graph_top_k(g, x, INT64_MAX)),
                 ACCEL_ERROR_INVALID, "is no size of this graph");
    accel_graph_destroy(g);
}

static void the_text_has_operands_in_the_order_of_the_call(void **state)
{
    struct accel_graph *g = new_graph();
    struct accel_value *x = F32(2, 3), *indices = I32(2, 1);
    char *text;

    assert_non_null(accel_graph_take(g, x, indices));
    assert_ok(accel_graph_to_text(g, &text));
    assert_non_null(strstr(text, "take %0, %1 : f32[2, 1]"));
    free(text);
    accel_graph_destroy(g);
}

static void the_largest_of_a_few_sizes_does_not_grow(void **state)
{
    struct accel_graph *g = new_graph();
    accel_dim sizes[5], largest = 0;

    for (size_t i = 0; i < COUNT(sizes); i++) {
        sizes[i] = accel_graph_symbol(g, "s", 0, 100);
        largest = accel_dim_max(g, largest, sizes[i]);
    }
    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_int_equal(accel_dim_max(g, largest, sizes[i]), largest);
        assert_int_equal(accel_dim_max(g, sizes[i], largest), largest);
        assert_int_not_equal(accel_dim_min(g, largest, sizes[i]), largest);
    }
    accel_graph_destroy(g);
}

static void equal_polynomials_are_equal_sizes(void **state)
{
    struct accel_graph *g = new_graph();
    accel_dim a = accel_graph_symbol(g, "a", 0, 100);
    accel_dim b = accel_graph_symbol(g, "b", 0, 100);
    accel_dim sum = accel_dim_add(g, a, b);

    assert_int_equal(accel_dim_sub(g, sum, a), b);
    assert_int_equal(
        accel_dim_mul(g, sum, accel_dim_sub(g, a, b)),
        accel_dim_sub(g, accel_dim_mul(g, a, a), accel_dim_mul(g, b, b)));
    assert_int_equal(
        accel_dim_div(g, accel_dim_add(g, accel_dim_mul(g, sum, 8), 7), 8),
        sum);
    assert_int_equal(accel_dim_min(g, sum, a), a);
    assert_int_equal(accel_dim_max(g, a, 100), 100);
    assert_int_equal(accel_dim_div(g, -7, 2), -4);
    assert_int_not_equal(accel_dim_min(g, a, b), a);
    assert_int_equal(accel_dim_div(g, a, b), ACCEL_DIM_INVALID);
    assert_message("by b, which may be below 1");
    assert_int_equal(accel_graph_symbol(g, "c", 5, 4), ACCEL_DIM_INVALID);
    assert_message("5 to 4 is not a range");
    accel_graph_destroy(g);
}

struct pair {
    accel_dim dim;
    int64_t value;
};

static struct pair random_size(struct accel_graph *g,
                               const struct pair *symbols, int depth)
{
    int64_t number = 1 + random_below(9);

    if (depth == 0) {
        return random_below(3) ? symbols[random_below(2)]
                               : (struct pair){ number, number };
    }

    struct pair a = random_size(g, symbols, depth - 1);
    struct pair b = random_size(g, symbols, depth - 1);
    int64_t least = a.value < b.value ? a.value : b.value;

    switch (random_below(6)) {
    case 0:
        return (struct pair){ accel_dim_add(g, a.dim, b.dim),
                              a.value + b.value };
    case 1:
        return (struct pair){ accel_dim_sub(g, a.dim, b.dim),
                              a.value - b.value };
    case 2:
        return (struct pair){ accel_dim_mul(g, a.dim, b.dim),
                              a.value * b.value };
    case 3:
        return (struct pair){ accel_dim_min(g, a.dim, b.dim), least };
    case 4:
        return (struct pair){ accel_dim_max(g, a.dim, b.dim),
                              a.value + b.value - least };
    default:
        return (struct pair){
            accel_dim_div(g, a.dim, number),
            (a.value - (a.value % number + number) % number) / number,
        };
    }
}

static enum accel_status launch(struct fixture *fixture,
                                struct accel_recipe *recipe,
                                const struct accel_binding *tensors,
                                size_t tensor_count, int64_t a, int64_t b)
{
    const struct accel_launch arguments = { sizeof(arguments), tensors,
                                            tensor_count, (int64_t[]){ a, b },
                                            2 };
    enum accel_status status =
        accel_recipe_launch(recipe, fixture->stream, &arguments);

    return status != ACCEL_OK
               ? status
               : accel_stream_synchronize(fixture->stream, PATIENCE);
}

static void random_sizes_reach_the_chip_with_their_values(void **state)
{
    enum {
        SIZES = 300
    };
    struct fixture *fixture = *state;
    struct accel_graph *g = new_graph();
    const struct pair symbols[] = { { accel_graph_symbol(g, "a", 0, 12), 11 },
                                    { accel_graph_symbol(g, "b", 2, 9), 3 } };
    struct accel_value *parts[SIZES];
    int32_t expected[SIZES], got[SIZES];

    random_seed(1);
    for (int i = 0; i < SIZES; i++) {
        struct pair size = random_size(g, symbols, 3);

        parts[i] = accel_graph_range(g, size.dim, 1);
        expected[i] = size.value;
    }
    assert_ok(
        accel_graph_output(g, "all", accel_graph_concat(g, parts, SIZES, 0)));

    struct accel_recipe *recipe = compile(fixture, g);
    struct accel_binding all = { new_buffer(fixture->device, sizeof(got)), 0 };

    assert_ok(launch(fixture, recipe, &all, 1, 11, 3));
    assert_ok(accel_buffer_read(all.buffer, 0, got, sizeof(got)));
    assert_memory_equal(got, expected, sizeof(got));
    accel_buffer_destroy(all.buffer);
    accel_recipe_destroy(recipe);
}

/* Tensors: a table of 8 rows of 4, count indices, and the rows. */
static struct accel_recipe *compile_lookup(struct fixture *fixture)
{
    struct accel_graph *g = new_graph();
    accel_dim start = accel_graph_symbol(g, "start", 0, 8);
    accel_dim count = accel_graph_symbol(g, "count", 1, 8);

    assert_ok(accel_graph_set_scope(g, "embed"));

    struct accel_value *table =
        accel_graph_slice(g, F32(8, 4), 0, start, count, 1);

    assert_ok(accel_graph_output(g, "rows",
                                 accel_graph_gather(g, table, I32(count))));
    return compile(fixture, g);
}

static void a_launch_checks_its_symbols_and_buffers(void **state)
{
    struct fixture *fixture = *state;
    struct accel_recipe *recipe = compile_lookup(fixture);
    struct accel_buffer *buffer = new_buffer(fixture->device, 288);
    struct accel_binding t[] = { { buffer, 0 },
                                 { buffer, 128 },
                                 { buffer, 160 } };

    assert_fails(launch(fixture, recipe, t, 2, 0, 8), ACCEL_ERROR_INVALID,
                 "takes 3 tensors and 2 symbols, but got 2 and 2");
    assert_fails(launch(fixture, recipe, t, 3, 0, 9), ACCEL_ERROR_INVALID,
                 "\"count\" is 9, outside its range of 1 to 8");
    assert_fails(launch(fixture, recipe, t, 3, 5, 4), ACCEL_ERROR_INVALID,
                 "slice \"embed\": it ends past the end of its axis (9 > 8)");
    t[2].offset = 164;
    assert_fails(
        launch(fixture, recipe, t, 3, 0, 8), ACCEL_ERROR_INVALID,
        "\"rows\" needs 128 bytes at offset 164, but its buffer has 288");
    t[2].offset = UINT64_MAX - 3;
    assert_fails(launch(fixture, recipe, t, 3, 0, 8), ACCEL_ERROR_INVALID,
                 "needs");
    t[2].offset = 162;
    assert_fails(launch(fixture, recipe, t, 3, 0, 1), ACCEL_ERROR_INVALID,
                 "not aligned for f32");
    t[2] = (struct accel_binding){ NULL, 0 };
    assert_fails(launch(fixture, recipe, t, 3, 0, 8), ACCEL_ERROR_INVALID,
                 "\"rows\" has no buffer");
    t[2] = (struct accel_binding){ buffer, 160 };
    assert_ok(launch(fixture, recipe, t, 3, 0, 8));
    accel_buffer_destroy(buffer);
    accel_recipe_destroy(recipe);
}

static void a_bad_index_fails_the_job_and_names_the_op(void **state)
{
    struct fixture *fixture = *state;
    struct accel_recipe *recipe = compile_lookup(fixture);
    struct accel_buffer *buffer = new_buffer(fixture->device, 288);
    struct accel_binding t[] = { { buffer, 0 },
                                 { buffer, 128 },
                                 { buffer, 160 } };

    assert_ok(
        accel_buffer_write(buffer, 128, &(int32_t){ 4 }, sizeof(int32_t)));
    assert_fails(launch(fixture, recipe, t, 3, 0, 4), ACCEL_ERROR_JOB_FAILED,
                 "gather \"embed\"");
    assert_ok(launch(fixture, recipe, t, 3, 0, 5));
    accel_buffer_destroy(buffer);
    accel_recipe_destroy(recipe);
}

static void a_tensor_may_reach_past_4_gib(void **state)
{
    struct fixture *fixture = *state;
    struct accel_graph *g = new_graph();
    const int64_t row = INT64_C(1) << 28;
    accel_dim rows = accel_graph_symbol(g, "rows", 1, 5);
    accel_dim column = accel_graph_symbol(g, "column", 0, row - 1);
    struct accel_value *x =
        accel_graph_slice(g, F32(rows, row), 1, column, 1, 1);
    float sum;

    assert_ok(accel_graph_store(g, x, accel_graph_scalar(g, ACCEL_I32, 3)));
    assert_ok(accel_graph_output(
        g, "sum",
        accel_graph_matmul(g, accel_graph_transpose(g, x, 0, 1), x,
                           ACCEL_F32)));

    struct accel_recipe *recipe = compile(fixture, g);
    struct accel_buffer *buffer = new_buffer(fixture->device, 5 * GIB + 4);
    struct accel_binding t[] = { { buffer, 0 }, { buffer, 5 * GIB } };

    assert_ok(launch(fixture, recipe, t, 2, 5, row - 1));
    assert_ok(accel_buffer_read(buffer, 5 * GIB, &sum, sizeof(sum)));
    assert_true(sum == 45);
    assert_int_equal(read_word(buffer, 5 * GIB - 8) >> 32, 0x40400000);
    accel_buffer_destroy(buffer);
    accel_recipe_destroy(recipe);
}

static void a_view_takes_any_offset_and_strides_within_its_base(void **state)
{
    struct fixture *fixture = *state;
    struct accel_graph *g = new_graph();
    accel_dim offset = accel_graph_symbol(g, "offset", 0, 99);
    accel_dim step = accel_graph_symbol(g, "step", 0, 99);
    /* Element 4i + j of this is number 3j + i of the input. */
    struct accel_value *x = accel_graph_transpose(g, I32(4, 3), 0, 1);
    const int32_t numbers[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 };
    int32_t found[4];

    assert_null(accel_graph_view(g, x, 9, DIMS(2, 2), (accel_dim[]){ 2, 1 }));
    assert_null(accel_graph_view(g, x, 5, DIMS(2), (accel_dim[]){ -1 }));
    assert_ok(accel_graph_output(
        g, "y",
        accel_graph_view(g, x, offset, DIMS(2, 2), (accel_dim[]){ step, 1 })));

    struct accel_recipe *recipe = compile(fixture, g);
    struct accel_buffer *buffer = new_buffer(fixture->device, 128);
    struct accel_binding t[] = { { buffer, 0 }, { buffer, 64 } };

    assert_ok(accel_buffer_write(buffer, 0, numbers, sizeof(numbers)));
    assert_ok(launch(fixture, recipe, t, 2, 3, 7));
    assert_ok(accel_buffer_read(buffer, 64, found, sizeof(found)));
    assert_memory_equal(found, ((int32_t[]){ 9, 1, 8, 11 }), sizeof(found));
    assert_int_equal(launch(fixture, recipe, t, 2, 3, 8), ACCEL_ERROR_INVALID);
    accel_buffer_destroy(buffer);
    accel_recipe_destroy(recipe);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_op_is_named_with_its_values),
        cmocka_unit_test(
            a_failure_reaches_the_output_and_the_graph_stays_usable),
        cmocka_unit_test(a_failed_size_reaches_the_output_with_its_status),
        cmocka_unit_test(the_text_has_operands_in_the_order_of_the_call),
        cmocka_unit_test(the_largest_of_a_few_sizes_does_not_grow),
        cmocka_unit_test(equal_polynomials_are_equal_sizes),
        cmocka_unit_test(random_sizes_reach_the_chip_with_their_values),
        cmocka_unit_test(a_launch_checks_its_symbols_and_buffers),
        cmocka_unit_test(a_bad_index_fails_the_job_and_names_the_op),
        cmocka_unit_test(a_view_takes_any_offset_and_strides_within_its_base),
        cmocka_unit_test(a_tensor_may_reach_past_4_gib),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

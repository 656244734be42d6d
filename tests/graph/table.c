/* SPDX-License-Identifier: MIT */
/* The op table, and adding its ops by name. */
#include "exact.h"

#include <stdlib.h>
#include <string.h>

#include "accel/inspect.h"

static void assert_text_is(const struct accel_graph *graph, const char *wanted)
{
    char *text;

    assert_ok(accel_graph_to_text(graph, &text));
    assert_string_equal(text, wanted);
    free(text);
}

static void names_are_sorted_and_differ(void **state)
{
    struct accel_op_info info = { sizeof(info) };
    struct accel_attr_info attr = { sizeof(attr) };
    const char *previous = "";

    for (size_t i = 0; i < accel_op_count(); i++) {
        assert_ok(accel_op_get(i, &info));
        if (strcmp(previous, info.name) >= 0) {
            fail_msg("%s follows %s", info.name, previous);
        }
        previous = info.name;
        assert_fails(accel_op_get_attr(i, info.attr_count, &attr),
                     ACCEL_ERROR_INVALID, info.name);
    }
    assert_fails(accel_op_get(accel_op_count(), &info), ACCEL_ERROR_INVALID,
                 "there is no op");
}

static void a_bad_call_names_its_cause_and_adds_nothing(void **state)
{
    const struct {
        const char *op;
        const struct accel_attr *attrs;
        const char *message;
    } cases[] = {
        { "cosine", NULL, "there is no op 'cosine'" },
        { "add", NULL, "add: it takes 2 operands, not 1" },
        { "cast", NULL, "cast: it needs the attribute 'dtype'" },
        { "cast", ATTRS({ "dtype", 99 }), "99 is not an element type" },
        { "cast", ATTRS({ "dtype", 1 }, { "dtype", 1 }), "given twice" },
        { "exp", ATTRS({ "base", 2 }), "it takes no attribute 'base'" },
        { "reshape", ATTRS({ "shape", .count = 2 }), "the list shape is NULL" },
        { "reduce", ATTRS({ "reduction", .word = "median" }),
          "reduction is 'median', not one of: sum, mean" },
        { "reduce", ATTRS({ "reduction", .word = "sum" }, { "axis", -3 }),
          "there is no axis -3 in a rank of 2" },
        { "transpose",
          ATTRS({ "permutation", .list = (int64_t[]){ 1, 1 }, .count = 2 }),
          "has axis 1 twice" },
        { "popcount", NULL, "popcount: it takes integers, not f16" },
    };
    struct accel_graph *graph;
    char *before;

    assert_ok(accel_graph_create(&graph));

    struct accel_value *x =
        accel_graph_input(graph, "x", ACCEL_F16, DIMS(2, 3));

    assert_ok(accel_graph_to_text(graph, &before));
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct accel_value *y = x;

        assert_fails(accel_graph_apply(graph, cases[i].op, OPERANDS(x),
                                       cases[i].attrs, &y, 1),
                     ACCEL_ERROR_INVALID, cases[i].message);
        assert_null(y);
        assert_fails(accel_graph_output(graph, "y", y), ACCEL_ERROR_INVALID,
                     cases[i].message);
        assert_text_is(graph, before);
    }
    free(before);
    accel_graph_destroy(graph);
}

static void complex_numbers_are_refused_by_name(void **state)
{
    static const char text[] = "accel-ir 1\n%x = input \"x\" : c64[2]\n";
    struct accel_graph *graph;
    enum accel_dtype dtype;

    assert_ok(accel_dtype_find("u16", &dtype));
    assert_int_equal(dtype, ACCEL_U16);
    assert_fails(accel_dtype_find("complex128", &dtype),
                 ACCEL_ERROR_UNSUPPORTED, "complex numbers");
    assert_fails(accel_graph_from_text(text, strlen(text), NULL, &graph),
                 ACCEL_ERROR_INVALID, "complex numbers");
}

static void wide_numbers_survive_the_text_form(void **state)
{
    static const char text[] =
        "accel-ir 1\n\n"
        "%0 = scalar value=18446744073709551615 : u64[]\n"
        "%1 = scalar value=-9223372036854775808 : i64[]\n"
        "%2 = scalar value=0.30000000000000004 : f64[]\n"
        "%3 = scalar value=4294967295 : u32[]\n"
        "%4 = constant : u16[2] = [0, 65535]\n"
        "%5 = constant : f64[2] = [1e+300, 0x7ff8000000000001]\n"
        "%6 = lt %3, %4 : bool[2]\n";
    struct accel_graph *graph;

    assert_ok(accel_graph_from_text(text, strlen(text), NULL, &graph));
    assert_text_is(graph, text);
    accel_graph_destroy(graph);
}

static void a_program_built_for_five_axes_still_gets_shapes(void **state)
{
    /* The two structs, as release 0.1 declared them. */
    struct {
        size_t struct_size;
        const char *name;
        unsigned dtype, rank;
        int64_t shape[5], bytes, written;
    } tensor = { sizeof(tensor) };
    struct {
        size_t struct_size;
        uint32_t rank, mesh_axes[5];
        int64_t size[5], repeat[5], start[5], count[5];
    } shard = { sizeof(shard) };
    const int64_t shape[] = { 2, 3, 4, 5, 6 };
    struct fixture *fixture = *state;
    struct accel_recipe *recipe;
    struct accel_graph *graph;

    assert_ok(accel_graph_create(&graph));
    assert_non_null(accel_graph_input(graph, "x", ACCEL_U8, 5, shape));
    assert_ok(accel_graph_compile(graph, fixture->device, NULL, &recipe));
    assert_ok(accel_recipe_get_tensor(recipe, 0, NULL, (void *)&tensor));
    assert_memory_equal(tensor.shape, shape, sizeof(shape));
    assert_int_equal(tensor.bytes, 720);
    assert_ok(accel_graph_get_shard(graph, 0, NULL, (void *)&shard));
    assert_memory_equal(shard.size, shape, sizeof(shape));
    assert_memory_equal(shard.count, shape, sizeof(shape));
    accel_recipe_destroy(recipe);
    accel_graph_destroy(graph);
}

static enum accel_status give_first(void *opaque, struct accel_graph *graph,
                                    struct accel_value *const *arguments,
                                    size_t argument_count,
                                    struct accel_value **results,
                                    size_t result_count)
{
    for (size_t i = 0; i < result_count; i++) {
        results[i] = argument_count ? arguments[i % argument_count] : opaque;
    }
    return ACCEL_OK;
}

static int64_t random_number(accel_dim symbol)
{
    const int64_t odd[] = { -1,        -9,        100,    INT32_MAX,
                            INT64_MAX, INT64_MIN, symbol, INT64_C(1) << 61 };

    return random_below(12) ? (int64_t)random_below(4) : PICK(odd);
}

static struct accel_value *random_input(struct accel_graph *graph,
                                        enum accel_dtype dtype, unsigned rank,
                                        accel_dim symbol)
{
    const accel_dim sizes[] = { 0, 1, 2, 2, 2, 2, 2, 2, 3, symbol };
    accel_dim shape[ACCEL_MAX_RANK];

    if (random_below(4) == 0) {
        dtype = 1 + random_below(QNPU_DTYPE_END - 1);
    }
    if (random_below(4) == 0) {
        rank = random_below(ACCEL_MAX_RANK + 1);
    }
    for (unsigned axis = 0; axis < rank; axis++) {
        shape[axis] = PICK(sizes);
    }
    return accel_graph_input(graph, "x", dtype, rank, shape);
}

#define MAX_ATTRS 24
#define MAX_LIST 10

/* Adds op number @op with random operands and attributes. */
static enum accel_status call_at_random(struct accel_graph *graph, size_t op)
{
    struct accel_op_info info = { sizeof(info) };
    struct accel_attr attrs[MAX_ATTRS + 1] = { 0 }, *attr = attrs;
    int64_t lists[MAX_ATTRS][MAX_LIST];
    struct accel_region regions[MAX_LIST];
    struct accel_value *operands[12], *results[8];
    accel_dim symbol = accel_graph_symbol(graph, "n", 0, 1000);
    enum accel_dtype dtype = 1 + random_below(QNPU_DTYPE_END - 1);
    unsigned rank = random_below(5);

    assert_ok(accel_op_get(op, &info));

    size_t count = info.min_operands + random_below(3);
    size_t wanted =
        info.results < 0 ? 1 + random_below(2) : (size_t)info.results;

    count = count < info.max_operands ? count : info.max_operands;
    for (size_t i = 0; i < count; i++) {
        operands[i] = random_input(graph, dtype, rank, symbol);
    }
    for (size_t i = 0; i < MAX_LIST; i++) {
        regions[i] =
            (struct accel_region){ give_first, count ? *operands : NULL };
    }
    for (size_t i = 0; i < info.attr_count; i++) {
        struct accel_attr_info about = { sizeof(about) };

        assert_ok(accel_op_get_attr(op, i, &about));
        if (about.optional && random_below(2)) {
            continue;
        }
        for (size_t j = 0; j < MAX_LIST; j++) {
            lists[i][j] = random_number(symbol);
        }
        *attr++ = (struct accel_attr){
            about.name,
            about.kind == ACCEL_ATTR_TYPE ? dtype : random_number(symbol),
            random_unit(),
            { lists[i] },
            random_below(2) ? rank : random_below(MAX_LIST + 1),
            about.choices ? NULL : "text",
            regions[0],
        };
        if (about.kind == ACCEL_ATTR_REGIONS) {
            attr[-1].regions = regions;
        }
    }

    enum accel_status status = accel_graph_apply(graph, info.name, operands,
                                                 count, attrs, results, wanted);

    for (size_t i = 0; status == ACCEL_OK && i < wanted; i++) {
        assert_ok(accel_graph_output(graph, "y", results[i]));
    }
    if (status != ACCEL_OK && !strstr(accel_last_error(), info.name)) {
        fail_msg("%s fails with: %s", info.name, accel_last_error());
    }
    return status;
}

static void any_call_is_refused_or_gives_a_graph_that_compiles(void **state)
{
    const struct accel_compile_options options = { sizeof(options),
                                                   .flags =
                                                       ACCEL_COMPILE_NO_CACHE };
    const char *rounds = getenv("CALLS_PER_OP");
    size_t calls = accel_op_count() * (rounds ? strtoul(rounds, NULL, 10) : 40);
    struct fixture *fixture = *state;
    size_t compiled = 0;

    for (size_t seed = 0; seed < calls; seed++) {
        struct accel_graph *graph;
        struct accel_recipe *recipe = NULL;

        random_seed(seed);
        assert_ok(accel_graph_create(&graph));
        if (call_at_random(graph, seed % accel_op_count()) == ACCEL_OK) {
            enum accel_status status =
                accel_graph_compile(graph, fixture->device, &options, &recipe);

            /* The sizes may be too large for the device. */
            if (status == ACCEL_ERROR_INVALID ||
                status == ACCEL_ERROR_JOB_FAILED) {
                fail_msg("seed %zu: %s", seed, accel_last_error());
            }
            compiled += status == ACCEL_OK;
        }
        accel_recipe_destroy(recipe);
        accel_graph_destroy(graph);
    }
    assert_true(compiled > calls / 8);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_sorted_and_differ),
        cmocka_unit_test(a_bad_call_names_its_cause_and_adds_nothing),
        cmocka_unit_test(complex_numbers_are_refused_by_name),
        cmocka_unit_test(wide_numbers_survive_the_text_form),
        cmocka_unit_test(a_program_built_for_five_axes_still_gets_shapes),
        cmocka_unit_test(any_call_is_refused_or_gives_a_graph_that_compiles),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

/* SPDX-License-Identifier: MIT */
/* Kernels that accel-cc built: their runtime, their text and their failures. */
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "accel/accel.h"

#include "../support/device.h"
#include "kernels/arithmetic.h"
#include "kernels/formats.h"
#include "kernels/talk.h"

static char *path_of(const char *name)
{
    static char path[4096];
    char *self = realpath("/proc/self/exe", NULL);

    snprintf(path, sizeof(path), "%s/%s.tpc", dirname(self), name);
    free(self);
    return path;
}

struct run {
    const char *kernel;
    accel_dim grid[2];
    accel_dim arg;
    /* Rows of 2 operands in, and of ANSWERS out. */
    const uint64_t *operands;
    uint64_t *answers;
    int64_t rows;
};

static enum accel_status run(struct fixture *fixture, struct run run)
{
    const size_t in = run.rows * 16, out = run.rows * 8 * ANSWERS;
    struct accel_buffer *buffer = new_buffer(fixture->device, in + out);
    const struct accel_binding tensors[] = { { buffer, 0 }, { buffer, in } };
    const struct accel_launch launch = { sizeof(launch), tensors, 2, NULL, 0 };
    struct accel_kernel *kernel;
    struct accel_recipe *recipe;
    struct accel_graph *g;

    assert_ok(accel_kernel_load(path_of(run.kernel), &kernel));
    assert_ok(accel_graph_create(&g));

    struct accel_value *x =
        accel_graph_input(g, "x", ACCEL_I32, 2, (accel_dim[]){ run.rows, 4 });
    const struct accel_kernel_call call = {
        sizeof(call),
        kernel,
        &x,
        1,
        (accel_dim[]){ run.rows, 2 * ANSWERS },
        2,
        ACCEL_I32,
        run.grid,
        2,
        &run.arg,
        1,
    };

    assert_ok(accel_graph_output(g, "y", accel_graph_kernel(g, &call)));
    accel_kernel_destroy(kernel);
    assert_ok(accel_graph_compile(g, fixture->device, NULL, &recipe));
    accel_graph_destroy(g);
    assert_ok(accel_buffer_write(buffer, 0, run.operands, in));
    assert_ok(accel_recipe_launch(recipe, fixture->stream, &launch));
    accel_recipe_destroy(recipe);

    enum accel_status status =
        accel_stream_synchronize(fixture->stream, PATIENCE);

    if (status == ACCEL_OK) {
        assert_ok(accel_buffer_read(buffer, in, run.answers, out));
    }
    accel_buffer_destroy(buffer);
    return status;
}

/*
 * Exponents that are near each other or near an end, and fractions with ties.
 */
static uint64_t awkward_double(void)
{
    static const uint64_t exponents[] = { 0,    1,    52,   511,  874,  896,
                                          970,  1022, 1023, 1023, 1024, 1053,
                                          1076, 1086, 1150, 1535, 2046, 2047 };
    uint64_t fraction = (uint64_t)random_bits() << 32 | random_bits();
    uint64_t exponent = PICK(exponents);
    unsigned shift = random_below(53);

    if (random_below(2)) {
        fraction = (random_below(2) ? fraction : UINT64_MAX) << shift;
    }
    return (uint64_t)random_below(2) << 63 | exponent << 52 |
           fraction % (UINT64_C(1) << 52);
}

static void double_and_wide_division_give_the_hosts_bits(void **state)
{
    enum {
        ROWS = 3000
    };
    static uint64_t operands[ROWS][2], got[ROWS][ANSWERS];
    uint64_t expected[ANSWERS];

    random_seed(7);
    for (int row = 0; row < ROWS; row++) {
        operands[row][0] = awkward_double();
        operands[row][1] =
            row % 9 ? awkward_double() : operands[row][0] + row % 3;
    }
    assert_ok(run(
        *state,
        (struct run){ "arithmetic", { ROWS, 1 }, 0, *operands, *got, ROWS }));
    for (int row = 0; row < ROWS; row++) {
        answer(operands[row], expected);
        for (int i = 0; i < ANSWERS; i++) {
            if (got[row][i] != expected[i]) {
                fail_msg("answer %d of %#jx and %#jx is %#jx, not %#jx", i,
                         (uintmax_t)operands[row][0],
                         (uintmax_t)operands[row][1], (uintmax_t)got[row][i],
                         (uintmax_t)expected[i]);
            }
        }
    }
}

static enum accel_status talk(struct fixture *fixture, enum talk what,
                              accel_dim i, accel_dim j)
{
    return run(fixture,
               (struct run){ .kernel = "talk", .grid = { i, j }, .arg = what });
}

static const char *take_log(struct fixture *fixture)
{
    const char *text;

    assert_ok(accel_stream_take_log(fixture->stream, &text));
    return text;
}

static void printf_writes_what_the_c_library_does(void **state)
{
    char expected[1024];
    size_t used = 0;

#define APPEND(...) \
    used += snprintf(expected + used, sizeof(expected) - used, __VA_ARGS__)
    PRINT_FORMATS(APPEND);
    assert_string_equal(take_log(*state), "");
    assert_ok(talk(*state, TALK_FORMATS, 1, 1));
    assert_string_equal(take_log(*state), expected);
    assert_string_equal(take_log(*state), "");
}

static void instances_print_in_order_on_any_number_of_threads(void **state)
{
    static char expected[16384];
    size_t used = 0;

    for (int n = 0; n < 1200; n++) {
        APPEND("%d,%d ", n % 400, n / 400);
    }
    assert_ok(talk(*state, TALK_INDEX, 400, 3));
    assert_string_equal(take_log(*state), expected);
}

static void a_full_log_says_how_much_it_lost(void **state)
{
    assert_ok(talk(*state, TALK_FLOOD, 2, 1));
    assert_string_equal(take_log(*state) + MIB - 8,
                        "\n[151432 more bytes did not fit]\n");
}

static void a_failure_names_its_source_line_and_keeps_the_log(void **state)
{
    for (enum talk what = TALK_ASSERT; what <= TALK_STRAY; what++) {
        char place[64];

        assert_fails(talk(*state, what, 1, 1), ACCEL_ERROR_JOB_FAILED,
                     what == TALK_ASSERT ? "trapped" : "outside its memory");
        snprintf(place, sizeof(place), "kernels/talk.c:%s in",
                 take_log(*state) + strlen("at line "));
        assert_message(place);
    }
}

static void every_damaged_or_short_file_is_refused(void **state)
{
    static unsigned char data[65536];
    FILE *file = fopen(path_of("arithmetic"), "rb");
    size_t size = fread(data, 1, sizeof(data), file);
    struct accel_kernel *kernel;

    fclose(file);
    for (size_t at = 0; at < size; at += at < 80 ? 1 : 97) {
        assert_int_not_equal(accel_kernel_load_memory(data, at, &kernel),
                             ACCEL_OK);
        data[at] ^= 0x10;
        assert_int_not_equal(accel_kernel_load_memory(data, size, &kernel),
                             ACCEL_OK);
        data[at] ^= 0x10;
    }
    assert_ok(accel_kernel_load_memory(data, size, &kernel));
    accel_kernel_destroy(kernel);
    assert_fails(accel_kernel_load("/proc/self/exe", &kernel),
                 ACCEL_ERROR_INVALID, "/proc/self/exe: it is not a kernel");
    assert_int_not_equal(accel_kernel_load(path_of("none"), &kernel), ACCEL_OK);
    assert_message("none.tpc: No such file");
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(double_and_wide_division_give_the_hosts_bits),
        cmocka_unit_test(printf_writes_what_the_c_library_does),
        cmocka_unit_test(instances_print_in_order_on_any_number_of_threads),
        cmocka_unit_test(a_full_log_says_how_much_it_lost),
        cmocka_unit_test(a_failure_names_its_source_line_and_keeps_the_log),
        cmocka_unit_test(every_damaged_or_short_file_is_refused),
    };

    fixture_settings = "threads=4";
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

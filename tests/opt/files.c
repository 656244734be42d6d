/* SPDX-License-Identifier: MIT */
/* Recipe files. Offsets are those of docs/recipes.md. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "support.h"

/* affine_graph(3), as version 1 of the format has it. */
#define SAMPLE SAMPLES "affine.recipe"

enum {
    VERSION = 8,
    SECTION_COUNT = 12,
    SIZE = 16,
    HEADER = 24,
    SECTION = 16,
    CHECKSUM = 8
};

static void seal(char *data, uint64_t size)
{
    memcpy(data + SIZE, &size, sizeof(size));

    uint64_t sum = XXH64(data, size - CHECKSUM, 0);

    memcpy(data + size - CHECKSUM, &sum, sizeof(sum));
}

static enum accel_status try_load(const char *data, size_t size)
{
    struct accel_recipe *recipe;
    enum accel_status status =
        accel_recipe_load_memory(NULL, data, size, &recipe);

    accel_recipe_destroy(recipe);
    return status;
}

static void a_saved_recipe_runs_when_loaded(void **state)
{
    const struct fixture *f = *state;
    struct accel_graph *graph = affine_graph(7);
    struct accel_recipe *recipe;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/r", fresh_folder());
    assert_ok(accel_graph_compile(graph, f->device, NULL, &recipe));
    accel_graph_destroy(graph);
    assert_ok(accel_recipe_save(recipe, path));
    assert_fails(accel_recipe_save(recipe, "/dev/full"), ACCEL_ERROR_SYSTEM,
                 "cannot write /dev/full");
    accel_recipe_destroy(recipe);
    assert_ok(accel_recipe_load(f->device, path, &recipe));
    assert_computes_affine(f, recipe, 7);
    accel_recipe_destroy(recipe);
    remove_folder();
    assert_int_not_equal(accel_recipe_load(f->device, path, &recipe), ACCEL_OK);
    assert_message(path);
}

static void a_large_recipe_is_read_from_a_pipe(void **state)
{
    static const float data[65536];
    const struct fixture *f = *state;
    const accel_dim count = COUNT(data);
    struct accel_tensor_info y = { .struct_size = sizeof(y) };
    struct accel_recipe *recipe;
    struct accel_graph *g;
    char path[32];
    int ends[2];

    assert_ok(accel_graph_create(&g));
    assert_ok(accel_graph_output(
        g, "y", accel_graph_constant(g, ACCEL_F32, 1, &count, data)));
    assert_ok(accel_graph_compile(g, f->device, NULL, &recipe));
    accel_graph_destroy(g);
    assert_int_equal(pipe(ends), 0);
    assert_true(fcntl(ends[1], F_SETPIPE_SZ, 2 * sizeof(data)) > 0);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[1]);
    assert_ok(accel_recipe_save(recipe, path));
    accel_recipe_destroy(recipe);
    close(ends[1]);

    snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
    assert_ok(accel_recipe_load(NULL, path, &recipe));
    close(ends[0]);
    assert_ok(accel_recipe_get_tensor(recipe, 0, NULL, &y));
    assert_int_equal(y.bytes, sizeof(data));
    accel_recipe_destroy(recipe);
}

static void the_sample_file_runs_and_describes_itself(void **state)
{
    const struct fixture *f = *state;
    struct accel_symbol_info symbol = { .struct_size = sizeof(symbol) };
    struct accel_tensor_info y = { .struct_size = sizeof(y) };
    struct accel_recipe *recipe;

    assert_ok(accel_recipe_load(f->device, SAMPLE, &recipe));
    assert_computes_affine(f, recipe, 3);
    assert_int_equal(accel_recipe_symbol_count(recipe), 1);
    assert_int_equal(accel_recipe_tensor_count(recipe), 2);
    assert_ok(accel_recipe_get_symbol(recipe, 0, &symbol));
    assert_string_equal(symbol.name, "T");
    assert_true(symbol.min == 1 && symbol.max == 9);
    assert_ok(accel_recipe_get_tensor(recipe, 1, (int64_t[]){ 5 }, &y));
    assert_string_equal(y.name, "y");
    assert_true(y.dtype == ACCEL_F32 && y.rank == 1 && y.shape[0] == 5 &&
                y.bytes == 20 && y.written);
    assert_ok(accel_recipe_get_tensor(recipe, 0, NULL, &y));
    assert_true(y.shape[0] == -1 && !y.written);
    assert_fails(accel_recipe_get_tensor(recipe, 2, NULL, &y),
                 ACCEL_ERROR_INVALID, "there is no tensor 2");
    assert_fails(accel_recipe_get_tensor(recipe, 0, (int64_t[]){ 10 }, &y),
                 ACCEL_ERROR_INVALID, "\"T\" is 10");
    accel_recipe_destroy(recipe);

    assert_ok(accel_recipe_load(NULL, SAMPLE, &recipe));
    assert_fails(accel_recipe_launch(recipe, f->stream, NULL),
                 ACCEL_ERROR_INVALID, "with no device");
    accel_recipe_destroy(recipe);
}

static void any_changed_byte_or_cut_is_refused(void **state)
{
    size_t size;
    char *data = read_file(SAMPLE, &size);

    for (size_t at = 0; at < size; at++) {
        data[at] ^= 0x10;
        assert_int_not_equal(try_load(data, size), ACCEL_OK);
        data[at] ^= 0x10;
        assert_int_not_equal(try_load(data, at), ACCEL_OK);
    }
    assert_ok(try_load(data, size));
    data[VERSION] = 2;
    assert_fails(try_load(data, size), ACCEL_ERROR_UNSUPPORTED, "version 2");
    free(data);
}

static void change_each_byte(const char *path)
{
    size_t size, refused = 0;
    char *data = read_file(path, &size), *text;

    for (size_t at = HEADER; at < size - CHECKSUM; at++) {
        struct accel_recipe *recipe;

        data[at] ^= 0x40;
        seal(data, size);
        if (accel_recipe_load_memory(NULL, data, size, &recipe) == ACCEL_OK) {
            assert_ok(accel_recipe_to_text(recipe, &text));
            free(text);
            accel_recipe_destroy(recipe);
        } else {
            assert_null(strstr(accel_last_error(), "checksum"));
            refused++;
        }
        data[at] ^= 0x40;
    }
    assert_true(refused > 100);
    free(data);
}

static void a_right_checksum_does_not_excuse_wrong_contents(void **state)
{
    change_each_byte(SAMPLE);
    change_each_byte(SAMPLES "folded.recipe");
}

static void an_unknown_section_is_passed_over_only_if_optional(void **state)
{
    static const char section[SECTION + 8] = { 99, 0, 1, 0, 1, 0, 0, 0, 5 };
    size_t size;
    char *old = read_file(SAMPLE, &size),
         *data = calloc(size + sizeof(section), 1);
    char *added = data + size - CHECKSUM;

    memcpy(data, old, size);
    memcpy(added, section, sizeof(section));
    size += sizeof(section);
    data[SECTION_COUNT]++;
    seal(data, size);
    assert_ok(try_load(data, size));
    added[2] = 0;
    seal(data, size);
    assert_fails(try_load(data, size), ACCEL_ERROR_UNSUPPORTED,
                 "it needs section 99");
    free(data);
    free(old);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_saved_recipe_runs_when_loaded),
        cmocka_unit_test(a_large_recipe_is_read_from_a_pipe),
        cmocka_unit_test(the_sample_file_runs_and_describes_itself),
        cmocka_unit_test(any_changed_byte_or_cut_is_refused),
        cmocka_unit_test(a_right_checksum_does_not_excuse_wrong_contents),
        cmocka_unit_test(an_unknown_section_is_passed_over_only_if_optional),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

/* SPDX-License-Identifier: MIT */
/*
 * Tests of the disk cache within one process. test_processes.py tests sharing
 * it between processes.
 */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

static const char *folder;

static void start_cache(const char *size)
{
    folder = fresh_folder();
    setenv("ACCEL_CACHE_DIR", folder, 1);
    setenv("ACCEL_CACHE_SIZE", size, 1);
}

static glob_t entries(void)
{
    char pattern[PATH_MAX];
    glob_t found = { 0 };

    snprintf(pattern, sizeof(pattern), "%s/*.recipe*", folder);
    glob(pattern, 0, NULL, &found);
    return found;
}

static size_t entry_count(void)
{
    glob_t found = entries();
    size_t count = found.gl_pathc;

    globfree(&found);
    return count;
}

/*
 * Gets a recipe and checks its result. Returns whether that needed a compile.
 */
static bool compiles_with(const struct fixture *f, int factor,
                          struct accel_compile_options options)
{
    struct accel_graph *graph = affine_graph(factor);
    uint64_t before = accel_compile_count();
    struct accel_recipe *recipe;

    options.struct_size = sizeof(options);
    assert_ok(accel_graph_compile(graph, f->device, &options, &recipe));
    assert_computes_affine(f, recipe, factor);
    accel_recipe_destroy(recipe);
    accel_graph_destroy(graph);
    return accel_compile_count() != before;
}

static bool compiles(const struct fixture *f, int factor)
{
    return compiles_with(f, factor, (struct accel_compile_options){ 0 });
}

static void two_alternating_graphs_both_stay_in_the_smallest_cache(void **state)
{
    start_cache("12K");
    for (int other = 10; other < 15; other++) {
        assert_true(compiles(*state, other));
    }
    for (int i = 0; i < 10; i++) {
        assert_int_equal(compiles(*state, i % 2), i < 2);
    }
}

static void options_are_part_of_the_key(void **state)
{
    const struct accel_compile_options options[] = {
        { .skip_passes = NULL },
        { .skip_passes = "fuse-elementwise" },
        { .sram_size = 4096 },
    };

    start_cache("1M");
    for (size_t i = 0; i < 2 * COUNT(options); i++) {
        assert_int_equal(compiles_with(*state, 2, options[i % COUNT(options)]),
                         i < COUNT(options));
    }
    assert_true(compiles_with(
        *state, 2,
        (struct accel_compile_options){ .flags = ACCEL_COMPILE_NO_CACHE }));
}

static void any_change_to_a_graph_is_a_new_entry(void **state)
{
    static const char base[] =
        "accel-ir 1\nsymbol T 1..4\nscope \"s\"\n"
        "%x = input \"x\" : f32[T, 8]\n"
        "%v = view %x offset=0 strides=[8, 1] : f32[T, 2]\n"
        "%y = softmax %v axis=0\n"
        "output \"y\" %y\nguard T <= 3 \"m\"\n";
    static const char *const edits[] = { "accel", "1..5",   "\"t",  "\"z",
                                         "T, 9",  "set=1",  "8, 2", "T, 3",
                                         "is=1",  "y\" %v", "<= 2", "\"n" };
    static const char *const places[] = { "accel", "1..4",   "\"s",  "\"x",
                                          "T, 8",  "set=0",  "8, 1", "T, 2",
                                          "is=0",  "y\" %y", "<= 3", "\"m" };
    const struct fixture *f = *state;

    start_cache("1M");
    for (size_t i = 0; i < COUNT(edits); i++) {
        struct accel_recipe *recipe;
        char text[sizeof(base)];

        memcpy(text, base, sizeof(base));
        memcpy(strstr(text, places[i]), edits[i], strlen(edits[i]));

        struct accel_graph *graph = parse(text);

        assert_ok(accel_graph_compile(graph, f->device, NULL, &recipe));
        accel_recipe_destroy(recipe);
        accel_graph_destroy(graph);
        assert_int_equal(entry_count(), i + 1);
    }
}

static void a_damaged_or_misplaced_entry_is_rebuilt(void **state)
{
    start_cache("1M");
    assert_true(compiles(*state, 2) && compiles(*state, 3));

    glob_t found = entries();
    size_t size;
    char *data = read_file(found.gl_pathv[0], &size);

    write_file(found.gl_pathv[1], data, size);
    data[size / 2] ^= 1;
    write_file(found.gl_pathv[0], data, size);
    assert_true(compiles(*state, 2) && compiles(*state, 3));
    assert_false(compiles(*state, 2) || compiles(*state, 3));
    write_file(found.gl_pathv[0], data, 0);
    write_file(found.gl_pathv[1], data, size / 2);
    assert_true(compiles(*state, 2) && compiles(*state, 3));
    globfree(&found);
    free(data);
}

static void
a_full_cache_drops_the_least_recently_used_and_only_its_own(void **state)
{
    char notes[PATH_MAX];

    start_cache("32K");
    snprintf(notes, sizeof(notes), "%s/notes", folder);
    write_file(notes, "mine", 4);
    for (int i = 0; i < 30; i++) {
        assert_true(compiles(*state, i));
        assert_false(compiles(*state, 0));
        assert_in_range(entry_count(), 1, 32 / 4);
    }
    assert_false(compiles(*state, 29));
    assert_true(compiles(*state, 1));
    assert_int_equal(access(notes, F_OK), 0);
}

static size_t folder_listings(int watch)
{
    _Alignas(struct inotify_event) char events[65536];
    ssize_t size = read(watch, events, sizeof(events));
    size_t count = 0;

    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(events + at);

        count += !!(event->mask & IN_ISDIR);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
    return count;
}

static void a_cache_with_room_is_listed_only_once(void **state)
{
    int watch = inotify_init1(IN_NONBLOCK);

    start_cache("1M");
    assert_true(inotify_add_watch(watch, folder, IN_OPEN) >= 0);
    for (int i = 0; i < 20; i++) {
        assert_true(compiles(*state, i));
    }
    assert_int_equal(folder_listings(watch), 1);
    close(watch);
}

static void a_cache_that_is_off_or_unwritable_is_no_error(void **state)
{
    start_cache("0");
    assert_true(compiles(*state, 2) && compiles(*state, 2));
    assert_int_equal(entry_count(), 0);
    start_cache("1M");
    setenv("ACCEL_CACHE_DIR", "/dev/null/recipes", 1);
    assert_true(compiles(*state, 2) && compiles(*state, 2));
}

static void only_its_owner_can_read_an_entry(void **state)
{
    mode_t mask = umask(0);
    struct stat info;

    start_cache("1M");
    assert_true(compiles(*state, 2));
    umask(mask);

    glob_t found = entries();

    assert_int_equal(found.gl_pathc, 1);
    assert_int_equal(stat(found.gl_pathv[0], &info), 0);
    assert_int_equal(info.st_mode & 0777, 0600);
    globfree(&found);
}

static void a_size_that_makes_no_sense_is_refused(void **state)
{
    static const char *const sizes[] = { "big", "-1", "1.5G",
                                         "1MB", "1 ", "99999999999999999999G" };
    const struct fixture *f = *state;
    struct accel_graph *graph = affine_graph(2);
    struct accel_recipe *recipe;

    for (size_t i = 0; i < COUNT(sizes); i++) {
        start_cache(sizes[i]);
        assert_fails(accel_graph_compile(graph, f->device, NULL, &recipe),
                     ACCEL_ERROR_INVALID, sizes[i]);
    }
    accel_graph_destroy(graph);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            two_alternating_graphs_both_stay_in_the_smallest_cache),
        cmocka_unit_test(options_are_part_of_the_key),
        cmocka_unit_test(any_change_to_a_graph_is_a_new_entry),
        cmocka_unit_test(a_damaged_or_misplaced_entry_is_rebuilt),
        cmocka_unit_test(
            a_full_cache_drops_the_least_recently_used_and_only_its_own),
        cmocka_unit_test(a_cache_with_room_is_listed_only_once),
        cmocka_unit_test(a_cache_that_is_off_or_unwritable_is_no_error),
        cmocka_unit_test(only_its_owner_can_read_an_entry),
        cmocka_unit_test(a_size_that_makes_no_sense_is_refused),
    };

    atexit(remove_folder);
    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

/* SPDX-License-Identifier: MIT */
/* Compiling for a profile, with no device. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

struct bytes {
    void *data;
    size_t size;
};

static struct bytes bytes_of(struct accel_recipe *recipe)
{
    struct bytes bytes;

    assert_ok(accel_recipe_save_memory(recipe, &bytes.data, &bytes.size));
    accel_recipe_destroy(recipe);
    return bytes;
}

static struct bytes compile_for(const struct accel_graph *graph,
                                const char *profile, const char *settings)
{
    struct accel_target *target;
    struct accel_recipe *recipe;

    assert_ok(accel_target_create(profile, settings, &target));
    assert_ok(accel_graph_compile_for(graph, target, NULL, &recipe));
    accel_target_destroy(target);
    return bytes_of(recipe);
}

static void compare_with_device(const struct accel_graph *graph,
                                const char *profile, const char *settings)
{
    struct bytes offline = compile_for(graph, profile, settings), online;
    struct accel_device *device;
    struct accel_recipe *recipe;
    char all[128];

    snprintf(all, sizeof(all), "profile=%s,%s", profile, settings);
    configure_sim(all);
    device = open_device(0);
    assert_string_equal(accel_device_profile(device), profile);
    assert_ok(accel_graph_compile(graph, device, NULL, &recipe));
    online = bytes_of(recipe);
    assert_int_equal(offline.size, online.size);
    assert_memory_equal(offline.data, online.data, online.size);
    assert_ok(
        accel_recipe_load_memory(device, offline.data, offline.size, &recipe));
    accel_recipe_destroy(recipe);
    accel_device_close(device);
    free(offline.data);
    free(online.data);
}

static void a_profile_gives_the_bytes_that_its_device_gives(void **state)
{
    static const char *const profiles[] = { "gaudi2", "gaudi3", "tpu-v4",
                                            "tpu-v5e" };
    glob_t samples;

    assert_int_equal(glob(SAMPLES "*.ir", 0, NULL, &samples), 0);
    for (size_t i = 0; i < samples.gl_pathc; i++) {
        size_t size;
        char *text = read_file(samples.gl_pathv[i], &size);
        struct accel_graph *graph = parse(text);

        for (size_t p = 0; p < COUNT(profiles); p++) {
            compare_with_device(graph, profiles[p], "");
            compare_with_device(graph, profiles[p], "sram-size=1M,tpc-count=3");
        }
        accel_graph_destroy(graph);
        free(text);
    }
    globfree(&samples);
}

static void a_recipe_for_a_profile_runs_once_it_is_loaded(void **state)
{
    struct accel_graph *graph = affine_graph(3);
    struct accel_recipe *recipe;
    struct bytes bytes;

    /* No chip can start with this, and a target does not read it. */
    configure_sim("profile=none");
    bytes = compile_for(graph, NULL, NULL);
    configure_sim("");
    assert_ok(accel_recipe_load_memory(((struct fixture *)*state)->device,
                                       bytes.data, bytes.size, &recipe));
    assert_computes_affine(*state, recipe, 3);
    accel_recipe_destroy(recipe);
    accel_graph_destroy(graph);
    free(bytes.data);
}

static void settings_override_a_profile_and_are_checked(void **state)
{
    static const char *const bad[][3] = {
        { "gaudi9", "", "gaudi9" },
        { "gaudi2", "sram=1M", "unknown property \"sram\"" },
        { "gaudi2", "tpc-count=0", "tpc-count" },
        { "gaudi2", "power-idle=900", "above power-limit" },
        { "gaudi2", "profile=gaudi3", "the settings name gaudi3" },
    };
    struct accel_target *target;
    uint64_t value;

    assert_ok(accel_target_create("gaudi3", "sram-size=3M", &target));
    assert_ok(accel_target_get_figure(target, "sram-size", &value));
    assert_int_equal(value, 3 * MIB);
    assert_ok(accel_target_get_figure(target, "tpc-count", &value));
    assert_int_equal(value, 64);
    accel_target_destroy(target);
    for (size_t i = 0; i < COUNT(bad); i++) {
        assert_fails(accel_target_create(bad[i][0], bad[i][1], &target),
                     ACCEL_ERROR_INVALID, bad[i][2]);
        assert_null(target);
    }
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_profile_gives_the_bytes_that_its_device_gives),
        cmocka_unit_test(a_recipe_for_a_profile_runs_once_it_is_loaded),
        cmocka_unit_test(settings_override_a_profile_and_are_checked),
    };

    return run_device_tests(tests, COUNT(tests), ON_DEVICE_1, argv);
}

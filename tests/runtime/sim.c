/* SPDX-License-Identifier: MIT */
/* The sim backend's settings, and its use of the host's memory. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "jobs.h"

static struct accel_device *open_sim(const char *settings)
{
    setenv("ACCEL_SIM", settings, 1);
    return open_device(0);
}

static uint64_t hw_param(struct accel_device *device, const char *name)
{
    uint64_t value;

    assert_ok(accel_device_get_figure(device, name, &value));
    return value;
}

static void settings_change_the_profile_in_any_order(void **state)
{
    struct accel_device *device =
        open_sim(" sram-size = 1M ,, profile=gaudi3,devices=3,\r\n");
    unsigned count;

    assert_string_equal(accel_device_profile(device), "gaudi3");
    assert_int_equal(hw_param(device, "hbm-size"), 128 * GIB);
    assert_int_equal(hw_param(device, "sram-size"), MIB);
    assert_ok(accel_device_count(&count));
    assert_int_equal(count, 3);
    accel_device_close(device);
}

static void a_bad_setting_is_named(void **state)
{
    static const char *const cases[][2] = {
        { "gaudi3", "\"gaudi3\" is not of the form NAME=VALUE" },
        { "profile=gaudi9", "gaudi9" },
        { "colour=red", "colour" },
        { "threads=many", "many" },
        { "hbm-size=1000", "hbm-size" },
        { "simd=mmx", "mmx" },
        { "devices=65", "from 0 to 64, not \"65\"" },
        { "devices=-1", "not \"-1\"" },
        { "devices=18446744073709551617", "from 0 to 64" },
        { "devices=", "not \"\"" },
        { "device=2", "did you mean devices=?" },
        { "job-budget-ms=0", "from 1 to" },
        { "job=3", "must follow an inject=" },
        { "inject=gremlins", "gremlins" },
        { "inject=hang,rate=2", "inject=hang,rate=2: " },
        { "inject=hang,device=1", "device=1, but devices=1" },
        { "inject=pcie-fatal", "accel-vm" },
    };
    struct accel_device *device;

    for (size_t i = 0; i < COUNT(cases); i++) {
        setenv("ACCEL_SIM", cases[i][0], 1);
        assert_fails(accel_device_open(0, &device), ACCEL_ERROR_INVALID,
                     cases[i][1]);
        assert_message("ACCEL_SIM: ");
        assert_null(device);
    }
}

static void the_sim_is_never_a_fallback(void **state)
{
    struct accel_device *device;
    unsigned count;

    setenv("ACCEL_BACKEND", "Sim", 1);
    assert_fails(accel_device_open(0, &device), ACCEL_ERROR_INVALID,
                 "ACCEL_BACKEND is \"Sim\"; it must be drm or sim");
    unsetenv("ACCEL_BACKEND");
    assert_ok(accel_device_count(&count));
    assert_int_equal(count, 0);
    assert_fails(accel_device_open(0, &device), ACCEL_ERROR_NO_DEVICE,
                 "accel-vm");
    assert_message("ACCEL_BACKEND=sim");
}

static void the_host_memory_limit_counts_hbm_and_sram(void **state)
{
    struct accel_device *device = open_sim("host-memory=64M");
    struct accel_stream *first = new_stream(device, 0), *second;
    struct accel_buffer *buffer;

    assert_fails(accel_stream_create(device, NULL, &second),
                 ACCEL_ERROR_NO_MEMORY, "host-memory");
    assert_fails(
        accel_buffer_create(device, ACCEL_MEMORY_HBM, 16 * MIB, &buffer),
        ACCEL_ERROR_NO_MEMORY, "host-memory");
    second = new_stream(device, ACCEL_STREAM_NO_SRAM);
    accel_stream_destroy(first);
    buffer = new_buffer(device, 60 * MIB);
    assert_stream_works(device, second);
    accel_buffer_destroy(buffer);
    accel_stream_destroy(second);
    accel_device_close(device);
}

static void fragmented_hbm_can_be_used_to_the_last_page(void **state)
{
    struct accel_device *device = open_sim("hbm-size=16M");
    struct accel_stream *stream = new_stream(device, 0);
    struct accel_buffer *small[64] = { 0 }, *large;
    uint64_t size = 0, *words;
    size_t count = 0;

    while (!accel_buffer_create(device, ACCEL_MEMORY_HBM, 256 * KIB,
                                &small[count])) {
        assert_ok(accel_stream_fill(stream, small[count++], 0, 256 * KIB, 7));
    }
    assert_null(strstr(accel_last_error(), "host-memory"));
    assert_ok(accel_stream_synchronize(stream, PATIENCE));
    for (size_t i = 0; i < count; i += 2) {
        accel_buffer_destroy(small[i]);
    }

    for (int round = 0; round < 2; round++) {
        size = memory_info(device).hbm_available;
        assert_in_range(size, 7 * MIB, 9 * MIB);
        large = new_buffer(device, size);
        assert_ok(accel_buffer_map(large, (void **)&words));
        for (size_t i = 0; i < size / 8; i += 512) {
            assert_int_equal(words[i], 0);
            words[i] = i + 1;
        }
        assert_ok(accel_stream_copy(stream, large, size / 2 + 8, large, 0,
                                    size / 2 - 8));
        assert_ok(accel_stream_synchronize(stream, PATIENCE));
        for (size_t i = 0; i < size / 16 - 1; i += 512) {
            assert_int_equal(words[size / 16 + 1 + i], i + 1);
        }
        accel_buffer_destroy(large);
    }
    for (size_t i = 1; i < count; i += 2) {
        assert_int_equal(read_word(small[i], 0), 0x0707070707070707);
        accel_buffer_destroy(small[i]);
    }
    accel_stream_destroy(stream);
    accel_device_close(device);
}

static size_t resident_bytes(void *data, size_t size)
{
    unsigned char *pages = malloc(size / 4096);
    size_t resident = 0;

    assert_int_equal(mincore(data, size, pages), 0);
    for (size_t i = 0; i < size / 4096; i++) {
        resident += (pages[i] & 1) * 4096;
    }
    free(pages);
    return resident;
}

static void hbm_costs_host_memory_only_from_touch_to_free(void **state)
{
    struct accel_device *device = open_sim("host-memory=2G");
    struct accel_stream *stream = new_stream(device, 0);
    struct accel_buffer *buffer = new_buffer(device, GIB);
    void *data;

    assert_ok(accel_buffer_map(buffer, &data));
    assert_int_equal(resident_bytes(data, GIB), 0);
    assert_ok(accel_stream_fill(stream, buffer, 8 * MIB, 16 * MIB, 1));
    assert_ok(accel_stream_synchronize(stream, PATIENCE));
    assert_in_range(resident_bytes(data, GIB), MIB, 16 * MIB);
    accel_buffer_destroy(buffer);
    assert_int_equal(resident_bytes(data, GIB), 0);
    accel_stream_destroy(stream);
    accel_device_close(device);
}

static void opens_share_a_chip_until_the_last_one_closes(void **state)
{
    struct accel_device *first = open_sim("profile=tpu-v4");
    struct accel_device *second = open_sim("profile=tpu-v5e");
    struct accel_stream *stream = new_stream(first, 0);

    accel_device_close(first);
    assert_ok(submit_once(stream, NULL));
    assert_ok(accel_stream_synchronize(stream, PATIENCE));
    accel_stream_destroy(stream);
    assert_string_equal(accel_device_profile(second), "tpu-v4");
    assert_int_equal(device_counter(second, "jobs"), 1);
    accel_device_close(second);

    first = open_device(0);
    assert_string_equal(accel_device_profile(first), "tpu-v5e");
    assert_int_equal(device_counter(first, "jobs"), 0);
    accel_device_close(first);
}

static void one_context_too_many_is_refused(void **state)
{
    struct accel_device *first = open_sim("contexts=1");
    struct accel_device *second = open_device(0);
    struct accel_stream *stream = new_stream(first, 0), *refused;

    assert_fails(accel_stream_create(second, NULL, &refused),
                 ACCEL_ERROR_UNSUPPORTED, "all 1 contexts");
    accel_stream_destroy(stream);
    accel_device_close(first);
    stream = new_stream(second, 0);
    assert_stream_works(second, stream);
    accel_stream_destroy(stream);
    accel_device_close(second);
}

static void dma_bufs_are_refused_with_advice(void **state)
{
    struct accel_device *device = open_sim("");
    struct accel_buffer *buffer = new_buffer(device, 1), *imported;
    int fd;

    assert_fails(accel_buffer_export(buffer, &fd), ACCEL_ERROR_UNSUPPORTED,
                 "accel-vm");
    assert_fails(accel_buffer_import(device, 0, 0, &imported),
                 ACCEL_ERROR_UNSUPPORTED, "accel_buffer_wrap()");
    accel_buffer_destroy(buffer);
    accel_device_close(device);
}

static void a_failed_boot_fails_the_open(void **state)
{
    struct accel_device *device;

    setenv("ACCEL_SIM", "devices=2,inject=failed-boot,device=1", 1);
    assert_fails(accel_device_open(1, &device), ACCEL_ERROR_DEVICE_LOST,
                 "device 1 failed to boot");
    accel_device_close(open_device(0));
}

static uint64_t failures_of_64_jobs(const char *settings)
{
    struct accel_device *device = open_sim(settings);
    struct accel_stream *stream = new_stream(device, ACCEL_STREAM_NO_SRAM);
    struct accel_buffer *buffer = new_buffer(device, 8);
    uint64_t failed = 0;

    for (int i = 0; i < 64; i++) {
        assert_ok(accel_stream_fill(stream, buffer, 0, 8, 1));
        failed = failed << 1 | !!accel_stream_synchronize(stream, PATIENCE);
    }
    accel_buffer_destroy(buffer);
    accel_stream_destroy(stream);
    accel_device_close(device);
    return failed;
}

static void the_same_settings_give_the_same_faults(void **state)
{
    uint64_t seeded = failures_of_64_jobs("inject=mmu-fault,rate=0.3,seed=5");

    assert_in_range(__builtin_popcountll(seeded), 5, 40);
    assert_int_equal(failures_of_64_jobs("inject=mmu-fault,rate=0.3,seed=5"),
                     seeded);
    assert_int_not_equal(
        failures_of_64_jobs("inject=mmu-fault,rate=0.3,seed=6"), seeded);
    assert_int_equal(
        failures_of_64_jobs("inject=mmu-fault,job=64,inject=dma-error,job=62"),
        5);
}

static int use_sim(void **state)
{
    return setenv("ACCEL_BACKEND", "sim", 1) || unsetenv("ACCEL_SIM");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, use_sim)
    static const struct CMUnitTest tests[] = {
        TEST(settings_change_the_profile_in_any_order),
        TEST(a_bad_setting_is_named),
        TEST(the_sim_is_never_a_fallback),
        TEST(the_host_memory_limit_counts_hbm_and_sram),
        TEST(fragmented_hbm_can_be_used_to_the_last_page),
        TEST(hbm_costs_host_memory_only_from_touch_to_free),
        TEST(opens_share_a_chip_until_the_last_one_closes),
        TEST(one_context_too_many_is_refused),
        TEST(dma_bufs_are_refused_with_advice),
        TEST(a_failed_boot_fails_the_open),
        TEST(the_same_settings_give_the_same_faults),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

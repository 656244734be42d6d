/* SPDX-License-Identifier: MIT */
/* A cmocka fixture with an open device, and assertions on libaccel's calls. */
#include "device.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "accel/pool.h"

const struct variant every_variant[4] = {
    { "device0", 0, 0 },
    { "device1", 1, 0 },
    { "user_mode", 1, ACCEL_STREAM_USER_MODE },
    { "polled", 1, ACCEL_STREAM_USER_MODE | ACCEL_STREAM_POLL },
};

struct test {
    struct fixture fixture;
    uint64_t hbm_used;
    char name[160];
};

void check_status(enum accel_status got, enum accel_status expected,
                  const char *text, const char *call, const char *file,
                  int line)
{
    char report[1024];

    if (got != expected || (text && !strstr(accel_last_error(), text))) {
        snprintf(report, sizeof(report),
                 "%.200s gave %d (\"%s\"), expected %d (\"%s\")", call, got,
                 got || text ? accel_last_error() : "", expected,
                 text ? text : "");
        _assert_true(false, report, file, line);
    }
}

bool backend_is_sim(void)
{
    const char *backend = getenv("ACCEL_BACKEND");

    return backend && !strcmp(backend, "sim");
}

void configure_sim(const char *settings)
{
    static char initial[512];
    char text[1024];

    if (!*initial) {
        const char *value = getenv("ACCEL_SIM");

        snprintf(initial, sizeof(initial), ",%s", value ? value : "");
    }
    /* Tests touch little of what they allocate, however small the host is. */
    snprintf(text, sizeof(text), "devices=2,host-memory=16G,%s%s", settings,
             initial);
    setenv("ACCEL_SIM", text, 1);
}

const char *fixture_settings = "";

static int set_up(void **state)
{
    struct test *test = *state;
    struct fixture *fixture = &test->fixture;

    random_seed(1);
    configure_sim(fixture_settings);
    fixture->device = open_device(fixture->variant.device);
    test->hbm_used = memory_info(fixture->device).hbm_used;
    fixture->stream =
        new_stream(fixture->device, fixture->variant.stream_flags);
    return 0;
}

static int tear_down(void **state)
{
    struct test *test = *state;
    uint64_t hbm_used;

    accel_stream_destroy(test->fixture.stream);
    accel_pool_trim(test->fixture.device);
    hbm_used = memory_info(test->fixture.device).hbm_used;
    accel_device_close(test->fixture.device);
    assert_in_range(hbm_used, 0, test->hbm_used);
    return 0;
}

int run_device_tests(const struct CMUnitTest *tests, size_t test_count,
                     const struct variant *variants, size_t variant_count,
                     char **argv)
{
    size_t count = test_count * variant_count;
    struct CMUnitTest *all = calloc(count, sizeof(*all));
    struct test *states = calloc(count, sizeof(*states));
    int failed;

    if (!all || !states) {
        abort();
    }
    /* Turn the disk cache off, so that every run of a test really compiles. */
    setenv("ACCEL_CACHE_SIZE", "0", 1);
    for (size_t i = 0; i < count; i++) {
        const struct variant *variant = &variants[i / test_count];

        all[i] = tests[i % test_count];
        snprintf(states[i].name, sizeof(states[i].name), "%s/%s", variant->name,
                 all[i].name);
        states[i].fixture.variant = *variant;
        all[i].name = states[i].name;
        all[i].initial_state = &states[i];
        if (!all[i].setup_func) {
            all[i].setup_func = set_up;
            all[i].teardown_func = tear_down;
        }
    }
    if (argv[1]) {
        cmocka_set_test_filter(argv[1]);
    }
    failed = _cmocka_run_group_tests(program_invocation_short_name, all, count,
                                     NULL, NULL);
    free(all);
    free(states);
    return failed != 0;
}

struct accel_device *open_device(unsigned index)
{
    struct accel_device *device;

    assert_ok(accel_device_open(index, &device));
    return device;
}

struct accel_stream *new_stream(struct accel_device *device, uint32_t flags)
{
    struct accel_stream_options options = {
        .struct_size = sizeof(options),
        .flags = flags,
    };
    struct accel_stream *stream;

    assert_ok(accel_stream_create(device, &options, &stream));
    return stream;
}

struct accel_buffer *new_buffer(struct accel_device *device, uint64_t size)
{
    struct accel_buffer *buffer;

    assert_ok(accel_buffer_create(device, ACCEL_MEMORY_HBM, size, &buffer));
    return buffer;
}

struct accel_buffer *new_buffer_of(struct accel_device *device,
                                   const void *data, size_t size)
{
    struct accel_buffer *buffer = new_buffer(device, size);

    assert_ok(accel_buffer_write(buffer, 0, data, size));
    return buffer;
}

struct accel_cmdbuf *new_cmdbuf(struct accel_device *device)
{
    struct accel_cmdbuf *cmdbuf;

    assert_ok(accel_cmdbuf_create(device, &cmdbuf));
    return cmdbuf;
}

struct accel_event *record(struct accel_stream *stream)
{
    struct accel_event *event;

    assert_ok(accel_stream_record(stream, &event));
    return event;
}

uint64_t read_word(struct accel_buffer *buffer, uint64_t offset)
{
    uint64_t word;

    assert_ok(accel_buffer_read(buffer, offset, &word, sizeof(word)));
    return word;
}

uint64_t device_counter(struct accel_device *device, const char *name)
{
    uint64_t value;

    assert_ok(accel_device_get_counter(device, name, &value));
    return value;
}

uint64_t stream_counter(struct accel_stream *stream, const char *name)
{
    uint64_t value;

    assert_ok(accel_stream_get_counter(stream, name, &value));
    return value;
}

struct accel_memory_info memory_info(struct accel_device *device)
{
    struct accel_memory_info info = { .struct_size = sizeof(info) };

    assert_ok(accel_device_get_memory(device, &info));
    return info;
}

struct accel_fault stream_fault(struct accel_stream *stream)
{
    struct accel_fault fault = { .struct_size = sizeof(fault) };

    assert_ok(accel_stream_get_fault(stream, &fault));
    return fault;
}

enum accel_status submit_once(struct accel_stream *stream,
                              struct accel_cmdbuf *cmdbuf)
{
    struct accel_job job = { .struct_size = sizeof(job), .cmdbuf = cmdbuf };
    enum accel_status status = accel_stream_submit(stream, &job);

    accel_cmdbuf_destroy(cmdbuf);
    return status;
}

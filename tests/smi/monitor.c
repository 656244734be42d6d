/* SPDX-License-Identifier: MIT */
/* Compares readings with what an open device reports. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../support/device.h"
#include "accel/monitor.h"

static struct accel_reading *take(uint32_t flags)
{
    struct accel_reading *reading;

    assert_ok(accel_reading_take(flags, &reading));
    return reading;
}

static struct accel_device_state state_of(const struct accel_reading *reading,
                                          unsigned device)
{
    struct accel_device_state state = { sizeof(state) };

    assert_ok(accel_reading_get_device(reading, device, &state));
    return state;
}

/* On a busy machine, a healthy chip can be late too. */
static struct accel_reading *take_fresh(unsigned device)
{
    for (int tries = 0;; tries++) {
        struct accel_reading *reading = take(0);

        if (state_of(reading, device).responding) {
            return reading;
        }
        accel_reading_destroy(reading);
        assert_true(tries < 60);
    }
}

static void a_reading_describes_the_device_of_that_number(void **fixture)
{
    const struct fixture *f = *fixture;
    struct accel_buffer *buffer = new_buffer(f->device, 6 * MIB);
    struct accel_reading *reading = take_fresh(f->variant.device);
    struct accel_device_state state = state_of(reading, f->variant.device);
    uint64_t read, asked;
    const char *name;
    unsigned count;

    assert_ok(accel_device_count(&count));
    assert_int_equal(accel_reading_device_count(reading), count);
    assert_string_equal(accel_health_name(state.health), "running");
    assert_string_equal(state.profile, accel_device_profile(f->device));
    assert_string_equal(state.topology, "all-to-all-2");
    assert_int_equal(state.chip_id, f->variant.device);
    assert_int_equal(state.hbm_total, memory_info(f->device).hbm_total);
    assert_int_equal(state.hbm_used, memory_info(f->device).hbm_used);
    assert_int_equal(access(state.path, F_OK) == 0, !backend_is_sim());
    for (unsigned i = 0; (name = accel_figure_name(i)); i++) {
        assert_ok(
            accel_reading_get_figure(reading, f->variant.device, name, &read));
        assert_ok(accel_device_get_figure(f->device, name, &asked));
        assert_int_equal(read, asked);
    }
    accel_reading_destroy(reading);
    accel_buffer_destroy(buffer);
}

static void the_first_ports_lead_to_the_other_chip(void **fixture)
{
    const struct fixture *f = *fixture;
    unsigned device = f->variant.device, hops;
    struct accel_reading *reading = take_fresh(device);

    assert_int_equal(state_of(reading, device).port_count, 24);
    for (unsigned port = 0; port < 24; port++) {
        struct accel_port_info info = { sizeof(info) };

        assert_ok(accel_reading_get_port(reading, device, port, &info));
        assert_int_equal(info.state,
                         port < 3 ? ACCEL_PORT_UP : ACCEL_PORT_UNWIRED);
        assert_int_equal(info.peer, port < 3 ? !device : -1);
    }
    assert_ok(accel_reading_get_hops(reading, device, !device, &hops));
    assert_int_equal(hops, 1);
    assert_fails(accel_reading_get_hops(reading, device, 2, &hops),
                 ACCEL_ERROR_INVALID, "a fabric of 2");
    accel_reading_destroy(reading);
}

static void busy_time_grows_by_that_of_the_jobs(void **fixture)
{
    const struct fixture *f = *fixture;
    unsigned device = f->variant.device;
    struct accel_buffer *buffer = new_buffer(f->device, 16 * MIB);
    struct accel_reading *first = take_fresh(device), *second;
    struct accel_device_state before = state_of(first, device), after;
    uint64_t jobs, busy;

    assert_ok(accel_stream_fill(f->stream, buffer, 0, 16 * MIB, 1));
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    busy = stream_counter(f->stream, "dma0_ns") +
           stream_counter(f->stream, "dma1_ns");
    second = take_fresh(device);
    after = state_of(second, device);

    assert_true(busy > 0);
    assert_int_equal(after.busy_ns - before.busy_ns, busy);
    assert_true(after.time_ns > before.time_ns);
    assert_true(after.joules > before.joules);
    assert_ok(accel_reading_get_counter(second, device, "jobs", &jobs));
    assert_int_equal(jobs, device_counter(f->device, "jobs"));
    accel_reading_destroy(first);
    accel_reading_destroy(second);
    accel_buffer_destroy(buffer);
}

/* Its entry for @device, or one whose pid is zero. */
static struct accel_process_state process_of(uint32_t flags, pid_t pid,
                                             unsigned device)
{
    struct accel_reading *reading = take(flags);
    struct accel_process_state found = { 0 };

    for (unsigned i = 0; i < accel_reading_process_count(reading); i++) {
        struct accel_process_state process = { sizeof(process) };

        assert_ok(accel_reading_get_process(reading, i, &process));
        if (process.pid == pid && process.device == device) {
            assert_int_equal(found.pid, 0);
            found = process;
        }
    }
    accel_reading_destroy(reading);
    return found;
}

static void a_process_has_one_entry_for_all_its_opens(void **fixture)
{
    const struct fixture *f = *fixture;
    const uint32_t flags = ACCEL_READING_PROCESSES;
    unsigned device = f->variant.device;
    uint64_t before = process_of(flags, getpid(), device).hbm_bytes;
    struct accel_device *again = open_device(device);
    struct accel_buffer *one = new_buffer(f->device, 4 * MIB);
    struct accel_buffer *two = new_buffer(again, 12 * KIB);

    assert_int_equal(process_of(flags, getpid(), device).hbm_bytes - before,
                     4 * MIB + 12 * KIB);
    assert_int_equal(process_of(flags, getpid(), !device).pid, 0);
    assert_int_equal(process_of(0, getpid(), device).pid, 0);
    accel_buffer_destroy(one);
    accel_buffer_destroy(two);
    accel_device_close(again);
}

static void memory_shared_with_a_child_counts_once(void **fixture)
{
    const struct fixture *f = *fixture;
    const uint32_t flags = ACCEL_READING_PROCESSES;
    unsigned device = f->variant.device;
    struct accel_buffer *buffer = new_buffer(f->device, 4 * MIB);
    uint64_t alone = process_of(flags, getpid(), device).hbm_bytes;
    int ends[2];
    pid_t child;

    assert_int_equal(pipe(ends), 0);
    child = fork();
    if (!child) {
        close(ends[1]);
        _exit(read(ends[0], &(char){ 0 }, 1) != 0);
    }
    assert_int_equal(process_of(flags, child, device).pid, child);
    assert_int_equal(process_of(flags, child, device).hbm_bytes +
                         process_of(flags, getpid(), device).hbm_bytes,
                     alone);
    close(ends[0]);
    close(ends[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);
    accel_buffer_destroy(buffer);
}

static void misuse_is_refused_with_its_cause(void **fixture)
{
    struct accel_reading *reading = take(0), *other;
    struct accel_device_state state = { sizeof(state) }, unsized = { 0 };
    struct accel_process_state process = { sizeof(process) };
    struct accel_port_info port = { sizeof(port) };
    const enum accel_status invalid = ACCEL_ERROR_INVALID;
    uint64_t value;

    assert_fails(accel_reading_take(2, &other), invalid, "0x2");
    assert_null(other);
    assert_fails(accel_reading_get_device(NULL, 0, &state), invalid, "NULL");
    assert_fails(accel_reading_get_device(reading, 2, &state), invalid,
                 "no device 2");
    assert_fails(accel_reading_get_device(reading, 0, &unsized), invalid,
                 "struct_size");
    assert_fails(accel_reading_get_port(reading, 0, 24, &port), invalid,
                 "no port 24");
    assert_fails(accel_reading_get_process(reading, 0, &process), invalid,
                 "no process 0");
    assert_fails(accel_reading_get_incidents(reading, 0, "woes", &value),
                 invalid, "\"woes\"");
    if (backend_is_sim()) {
        assert_fails(accel_reading_get_incidents(reading, 0, "faults", &value),
                     ACCEL_ERROR_UNSUPPORTED, "driver");
        assert_fails(accel_device_reset(""), ACCEL_ERROR_UNSUPPORTED, "sim");
    } else {
        assert_fails(accel_device_reset("../0000:00:00.0"),
                     ACCEL_ERROR_NO_DEVICE, "0000:00:00.0");
    }
    accel_reading_destroy(reading);
    accel_reading_destroy(NULL);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reading_describes_the_device_of_that_number),
        cmocka_unit_test(the_first_ports_lead_to_the_other_chip),
        cmocka_unit_test(busy_time_grows_by_that_of_the_jobs),
        cmocka_unit_test(misuse_is_refused_with_its_cause),
        /* The last two need the kernel driver's files. */
        cmocka_unit_test(a_process_has_one_entry_for_all_its_opens),
        cmocka_unit_test(memory_shared_with_a_child_counts_once),
    };
    size_t count = sizeof(tests) / sizeof(tests[0]);

    return run_device_tests(tests, backend_is_sim() ? count - 2 : count,
                            ON_BOTH_DEVICES, argv);
}

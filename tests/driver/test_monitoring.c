/* SPDX-License-Identifier: MIT */
/* fdinfo, hwmon, debugfs, tracepoints and the devcoredump. */
#include <stdio.h>

#include "client.h"
#include "drm/qnpu_coredump.h"

#define TRACING "/sys/kernel/tracing/"
#define DUMP SYSFS "devcoredump/data"

static const char *fdinfo(int fd)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
    return read_text(path);
}

/* In bytes or nanoseconds, by the units of the kernel's drm-usage-stats. */
static uint64_t fdinfo_value(int fd, const char *key)
{
    const char *text = fdinfo(fd);
    uint64_t value;
    char *unit;

    assert_contains(text, key);
    value = strtoull(strstr(text, key) + strlen(key), &unit, 10);
    if (!strncmp(unit, " KiB\n", 5) || !strncmp(unit, " MiB\n", 5)) {
        return value * (unit[1] == 'K' ? KIB : MIB);
    }
    assert_true(*unit == '\n' || !strncmp(unit, " ns\n", 4));
    return value;
}

TEST(fdinfo_names_the_driver_the_device_and_the_client)
{
    int fd = open_device();

    assert_contains(fdinfo(fd), "drm-driver:\tqnpu\n");
    assert_contains(fdinfo(fd), pci_address(options.device));
    assert_int_equal(fdinfo_value(fd, "drm-client-id:"),
                     fdinfo_value(dup(fd), "drm-client-id:"));
    assert_int_not_equal(fdinfo_value(fd, "drm-client-id:"),
                         fdinfo_value(open_device(), "drm-client-id:"));
}

TEST(fdinfo_counts_a_files_own_memory)
{
    int fd = open_device(), dmabuf;
    uint32_t handle = new_bo(fd, 3 * MIB, HBM);

    new_bo(fd, PAGE, HBM);
    new_bo(fd, 2 * PAGE, HOST);
    new_bo(open_device(), MIB, HBM);
    assert_int_equal(fdinfo_value(fd, "drm-total-hbm:"), 3 * MIB + PAGE);
    assert_int_equal(fdinfo_value(fd, "drm-resident-hbm:"), 3 * MIB + PAGE);
    assert_int_equal(fdinfo_value(fd, "drm-total-memory:"), 2 * PAGE);
    assert_int_equal(fdinfo_value(fd, "drm-shared-hbm:"), 0);
    assert_ok(bo_export(fd, handle, DRM_RDWR, &dmabuf));
    assert_int_equal(fdinfo_value(fd, "drm-shared-hbm:"), 3 * MIB);
}

TEST(fdinfo_counts_busy_time_by_engine_and_it_never_falls)
{
    struct client *c = client_new(), *idle = client_new();
    uint64_t busy;

    assert_gemm_is_right(c);
    busy = fdinfo_value(c->fd, "drm-engine-mme:");
    assert_in_range(busy, 1, PATIENCE);
    assert_int_equal(fdinfo_value(c->fd, "drm-engine-tpc:"), 0);
    assert_int_equal(fdinfo_value(idle->fd, "drm-engine-mme:"), 0);
    assert_ok(stream_destroy(c->fd, c->stream));
    assert_in_range(fdinfo_value(c->fd, "drm-engine-mme:"), busy, PATIENCE);
}

TEST(hwmon_agrees_with_the_chips_parameters_and_energy_grows)
{
    struct client *c = client_new();
    int64_t idle = hw_param(c->fd, QNPU_FIGURE_POWER_IDLE) * 1000000;
    int64_t limit = hw_param(c->fd, QNPU_FIGURE_POWER_LIMIT) * 1000000;
    int64_t energy = read_number(SYSFS "hwmon/*/energy1_input");
    int64_t hot = read_number(SYSFS "hwmon/*/temp1_max");

    assert_true(reads(SYSFS "hwmon/*/name", "qnpu"));
    assert_int_equal(read_number(SYSFS "hwmon/*/power1_cap"), limit);
    assert_in_range(read_number(SYSFS "hwmon/*/power1_input"), idle, limit);
    assert_in_range(read_number(SYSFS "hwmon/*/temp1_input"), 10000, hot);
    assert_int_equal(read_number(SYSFS "hwmon/*/temp1_max_alarm"), 0);
    assert_gemm_is_right(c);
    assert_true(read_number(SYSFS "hwmon/*/energy1_input") > energy);
}

TEST(debugfs_follows_streams_and_hbm)
{
    char *hbm = strdup(read_text(DEBUGFS "hbm")), pid[16];
    struct client *c = client_new();

    new_bo(c->fd, MIB, HBM);
    snprintf(pid, sizeof(pid), "[%d]", getpid());
    assert_contains(read_text(DEBUGFS "streams"), pid);
    assert_true(strcmp(read_text(DEBUGFS "hbm"), hbm) != 0);
    free(hbm);
}

SLOW_TEST(debugfs_measures_an_interrupts_round_trip)
{
    assert_in_range(read_number(DEBUGFS "irq_round_trip_ns"), 1, SECOND);
}

SLOW_TEST(tracepoints_follow_a_job_from_submit_to_its_end)
{
    static const char *const events[] = {
        "qnpu_vm_bind:",  "qnpu_job_submit:", "qnpu_job_run:",
        "qnpu_job_done:", "qnpu_stream_end:", "qnpu_recovery:",
    };
    const char *trace;
    struct client *c;

    write_text(TRACING "trace", "\n");
    write_text(TRACING "events/qnpu/enable", "1");
    c = client_new();
    assert_ok(run_store(c, c->data.va, 1));
    assert_errno(run_store(c, FREE_VA, 1), EIO);
    reset_chip();
    write_text(TRACING "events/qnpu/enable", "0");
    trace = read_text(TRACING "trace");
    assert_contains(trace, "qnpu_command:");
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        assert_contains(trace, events[i]);
        trace = strstr(trace, events[i]);
    }
}

TEST(a_timeout_dumps_the_guilty_job_and_a_fault_dumps_nothing)
{
    struct client *c = client_new();
    struct drm_qnpu_dump_header header;
    struct drm_qnpu_dump_stream stream;
    unsigned guilty = 0;
    const char *dump;
    size_t size;

    /* The kernel keeps only the first dump that nobody has dismissed. */
    try_write(DUMP, "1");
    assert_eventually(!exists(DUMP));
    assert_errno(run_store(c, FREE_VA, 1), EIO);
    assert_false(exists(DUMP));
    start_spin(c, new_stream(c));
    set_budget_ms(10);
    assert_eventually(exists(DUMP));

    dump = read_bytes(DUMP, &size);
    assert_true(size >= sizeof(header));
    memcpy(&header, dump, sizeof(header));
    assert_true(!memcmp(header.magic, DRM_QNPU_DUMP_MAGIC, 8));
    assert_int_equal(header.reason, DRM_QNPU_DUMP_TIMEOUT);
    assert_string_equal(header.device, pci_address(options.device));
    assert_int_equal(size, header.header_size +
                               header.stream_count * header.stream_size);
    for (size_t at = header.header_size; at < size; at += header.stream_size) {
        memcpy(&stream, dump + at, sizeof(stream));
        if (stream.flags & DRM_QNPU_DUMP_STREAM_GUILTY) {
            guilty++;
            assert_int_equal(stream.pid, getpid());
            assert_int_equal(stream.ring_started, stream.completed + 1);
            assert_in_range(stream.commands[QNPU_ENGINE_DMA1], c->commands.va,
                            c->commands.va + c->commands.size);
        }
    }
    assert_int_equal(guilty, 1);
    write_text(DUMP, "1");
}

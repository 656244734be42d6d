/* SPDX-License-Identifier: MIT */
/* The device in QEMU's migration stream. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device.h"

#define INJECTION \
    "'path':'/machine/peripheral/qnpu0','property':'%s','value':'all-ones'"
#define AER_WORDS 18
#define URI "file:/proc/%d/fd/%d"

static int stream = -1;

static bool has_status(const char *query, const char *status)
{
    const char *text =
        json_string_value(json_object_get(qmp(query, NO_ARGUMENTS), "status"));

    return text && !strcmp(text, status);
}

/* Migrates the running VM to a file, and returns the size of the stream. */
static uint64_t save(void)
{
    close(stream);
    stream = memfd_create("stream", MFD_CLOEXEC);
    qmp("migrate", "'uri':'" URI "'", getpid(), stream);
    assert_eventually(has_status("query-migrate", "completed"));
    return lseek(stream, 0, SEEK_END);
}

static const char *with_stream(const char *args)
{
    static char line[512];

    snprintf(line, sizeof(line), "%s -S -incoming " URI, args, getpid(),
             stream);
    return line;
}

/* Leaves the VM stopped. */
static void load(const char *args)
{
    qemu_start(with_stream(args));
    assert_eventually(has_status("query-status", "paused"));
}

static void go_on(void)
{
    qmp("cont", NO_ARGUMENTS);
}

TEST(a_job_goes_on_in_another_qemu_after_a_live_migration)
{
    uint64_t count;

    start_with_stream(QNPU0 SMALL);
    bus_write(HBM(0) + MIB, 0x5ec2e7, 8);
    start_counting(0);
    save();
    count = bus_read(RAM(0), 8);

    load(QNPU0 SMALL);
    assert_int_equal(bus_read(RAM(0), 8), count);
    assert_int_equal(bus_read(HBM(0) + MIB, 8), 0x5ec2e7);
    go_on();
    assert_eventually(bus_read(RAM(0), 8) > count);
    assert_int_equal(ring_field(0, started), 1);
    command(0, QNPU_CMD_NOP | QNPU_CMD_IRQ, 0);
    assert_eventually(take_interrupt(0, QNPU_VECTOR_COMMAND));
}

TEST(an_idle_96_gib_device_adds_under_1_mb_to_the_stream)
{
    uint64_t without;

    qemu_start("");
    without = save();
    start_with_stream(QNPU0 ",hbm-size=96G");
    assert_in_range(save(), without, without + 1000000);
}

TEST(an_interrupt_that_waits_in_d3hot_is_raised_after_the_load)
{
    uint64_t control;

    start_with_stream(QNPU0 SMALL);
    start_counting(0);
    control = find_capability(CONFIG(0), PCI_CAP_ID_PM) + PCI_PM_CTRL;
    bus_write(control, 3, 2);
    qmp("qom-set", "'path':'/machine/peripheral/qnpu0','property':'inject',"
                   "'value':'spurious-irq'");
    save();

    load(QNPU0 SMALL);
    go_on();
    assert_not_counting(0);
    assert_false(take_interrupt(0, QNPU_VECTOR_STREAM));
    bus_write(control, 0, 2);
    assert_counting(0);
    assert_eventually(take_interrupt(0, QNPU_VECTOR_STREAM));
}

TEST(a_device_that_is_off_the_bus_stays_off_until_it_is_cleared)
{
    start_with_stream(QNPU0 SMALL);
    qmp("qom-set", INJECTION, "inject");
    save();

    load(QNPU0 SMALL);
    go_on();
    assert_int_equal(bus_read(CONFIG(0) + PCI_VENDOR_ID, 4), UINT32_MAX);
    assert_int_equal(bus_read(HBM(0), 8), UINT64_MAX);
    qmp("qom-set", INJECTION, "clear-fault");
    boot(0);
    open_stream(0);
    assert_gemm_is_right(0);
}

static unsigned count_active_faults(void)
{
    json_t *list = qmp(
        "qom-get", "'path':'/machine/peripheral/qnpu0','property':'faults'");
    unsigned count = 0;

    for (size_t i = 0; i < json_array_size(list); i++) {
        count +=
            json_is_true(json_object_get(json_array_get(list, i), "active"));
    }
    return count;
}

/* The root port's AER registers, then the device's. */
static void read_error_logs(uint32_t logs[2][AER_WORDS])
{
    const uint64_t functions[] = { PORT_CONFIG(0), CONFIG(0) };

    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        uint64_t aer =
            find_extended_capability(functions[i], PCI_EXT_CAP_ID_ERR);

        for (size_t word = 0; word < AER_WORDS; word++) {
            logs[i][word] = bus_read(aer + 4 * word, 4);
        }
    }
}

static uint32_t link_capabilities(void)
{
    return bus_read(find_capability(CONFIG(0), PCI_CAP_ID_EXP) + PCI_EXP_LNKCAP,
                    4);
}

TEST(a_pcie_error_that_is_still_logged_is_there_after_the_load)
{
    static const char *const errors[] = { "pcie-correctable", "pcie-nonfatal",
                                          "pcie-fatal" };
    uint32_t before[2][AER_WORDS], after[2][AER_WORDS];

    for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
        uint32_t link;

        start_with_stream(QNPU0 SMALL);
        enable_error_reporting(0);
        link = link_capabilities();
        qmp("qom-set",
            "'path':'/machine/peripheral/qnpu0','property':'inject',"
            "'value':'%s'",
            errors[i]);
        assert_int_equal(link_capabilities(), link);
        read_error_logs(before);
        assert_int_not_equal(before[0][PCI_ERR_ROOT_ERR_SRC / 4], 0);
        save();

        load(QNPU0 SMALL);
        go_on();
        read_error_logs(after);
        assert_memory_equal(after, before, sizeof(before));
        assert_gemm_is_right(0);
    }
}

/* Version 0.1.0 saved this after an uncorrectable error. */
TEST(a_stream_with_cleared_link_capabilities_loads_with_the_right_ones)
{
    uint8_t header[PCI_STD_HEADER_SIZEOF];
    uint8_t *bytes, *config;
    uint64_t size, offset;
    uint32_t link;

    start_with_stream(QNPU0 SMALL);
    link = link_capabilities();
    offset =
        find_capability(CONFIG(0), PCI_CAP_ID_EXP) + PCI_EXP_LNKCAP - CONFIG(0);
    for (size_t i = 0; i < sizeof(header); i++) {
        header[i] = bus_read(CONFIG(0) + i, 1);
    }
    size = save();
    bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, stream, 0);
    assert_true(bytes != MAP_FAILED);
    config = memmem(bytes, size, header, sizeof(header));
    assert_non_null(config);
    assert_memory_equal(config + offset, &link, sizeof(link));
    memset(config + offset, 0, 2);
    munmap(bytes, size);

    load(QNPU0 SMALL);
    go_on();
    assert_int_equal(link_capabilities(), link);
    assert_gemm_is_right(0);
}

TEST(a_fault_on_the_command_line_does_not_outlast_the_load)
{
    qemu_start(QNPU0 SMALL ",inject=all-ones");
    assert_int_equal(count_active_faults(), 1);

    start_with_stream(QNPU0 SMALL);
    save();
    load(QNPU0 SMALL ",inject=all-ones");
    go_on();
    assert_gemm_is_right(0);
}

TEST(a_stream_from_another_profile_is_refused_with_both_names)
{
    qemu_start(QNPU0);
    save();
    qemu_stop();
    assert_contains(qemu_refusal(with_stream(QNPU0 ",profile=tpu-v4")),
                    "qnpu0: the state was saved with profile=gaudi2, but this "
                    "device has profile=tpu-v4");
}

static json_t *blockers(void)
{
    return json_object_get(qmp("query-migrate", NO_ARGUMENTS),
                           "blocked-reasons");
}

TEST(links_to_other_nodes_block_migration_while_the_device_is_there)
{
    char properties[128];
    /* Like accel-vm, give each concurrent run its own loopback addresses. */
    int id = getpid();

    snprintf(properties, sizeof(properties),
             "'chips':'2','nodes':'127.%d.%d.1-2'", 1 + id / 256 % 254,
             id % 256);
    qemu_start("");
    qmp_refusal("device_add",
                "'driver':'qnpu','bus':'rp0','inject':'meteor',%s", properties);
    assert_null(blockers());
    hot_add(0, properties);
    assert_contains(json_string_value(json_array_get(blockers(), 0)),
                    "qnpu0 has links to other nodes");
    hot_remove(0);
    assert_null(blockers());
}

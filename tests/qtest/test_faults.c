/* SPDX-License-Identifier: MIT */
/* Injection over QMP, and the faults that the PCI layer emulates. */
#include "device.h"

#define PROPERTY "'path':'/machine/peripheral/qnpu0','property':'%s'"
#define ASSIGNMENT PROPERTY ",'value':'%s'"

static void inject(const char *text)
{
    qmp("qom-set", ASSIGNMENT, "inject", text);
}

static void clear(const char *name)
{
    qmp("qom-set", ASSIGNMENT, "clear-fault", name);
}

static json_t *fault(const char *name, const char *member)
{
    json_t *list = qmp("qom-get", PROPERTY, "faults");

    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *entry = json_array_get(list, i);

        if (!strcmp(json_string_value(json_object_get(entry, "name")), name)) {
            return json_object_get(entry, member);
        }
    }
    failf("%s is not listed", name);
}

TEST(a_fault_fires_at_the_job_that_was_named)
{
    start_with_stream(QNPU0 SMALL);
    inject("mmu-fault,job=3");
    assert_int_equal(run_store(0, VA_RAM, 1), QNPU_ERROR_NONE);
    assert_int_equal(run_store(0, VA_RAM, 2), QNPU_ERROR_NONE);
    assert_true(json_is_true(fault("mmu-fault", "armed")));
    assert_int_equal(run_store(0, VA_RAM, 3), QNPU_ERROR_UNMAPPED);
    assert_true(json_is_false(fault("mmu-fault", "armed")));
    assert_int_equal(json_integer_value(fault("mmu-fault", "fired")), 1);
}

TEST(a_cleared_fault_does_not_fire)
{
    start_with_stream(QNPU0 SMALL);
    inject("dma-error,job=1");
    clear("all");
    assert_int_equal(run_store(0, VA_RAM, 1), QNPU_ERROR_NONE);
}

/* A mask of the jobs, out of 48, at which the fault fired. */
static uint64_t faulted_jobs(const char *text)
{
    uint64_t mask = 0;
    json_int_t fired = 0;

    start_with_stream(QNPU0 SMALL);
    inject(text);
    for (int i = 0; i < 48; i++) {
        assert_int_equal(run_store(0, VA_RAM, i), QNPU_ERROR_NONE);
        if (json_integer_value(fault("pcie-correctable", "fired")) > fired) {
            mask |= 1ULL << i;
            fired++;
        }
    }
    return mask;
}

TEST(the_same_seed_faults_the_same_jobs)
{
    uint64_t mask = faulted_jobs("pcie-correctable,rate=0.5,seed=7");

    assert_in_range(__builtin_popcountll(mask), 12, 36);
    assert_int_equal(faulted_jobs("pcie-correctable,rate=0.5,seed=7"), mask);
    assert_int_not_equal(faulted_jobs("pcie-correctable,rate=0.5,seed=8"),
                         mask);
}

TEST(a_bad_request_is_named_in_the_error)
{
    qemu_start(QNPU0 SMALL);
    assert_contains(qmp_refusal("qom-set", ASSIGNMENT, "inject", "meteor"),
                    "meteor");
    assert_contains(qmp_refusal("qom-set", ASSIGNMENT, "inject", "hang,rate=7"),
                    "rate");
    assert_contains(qmp_refusal("qom-set", ASSIGNMENT, "clear-fault", "meteor"),
                    "meteor");
    qemu_stop();
    assert_contains(qemu_refusal(QNPU0 ",inject=meteor"), "hang");
}

TEST(a_fault_can_be_armed_on_the_command_line)
{
    qemu_start(QNPU0 SMALL ",inject=failed-boot");
    enumerate(0);
    reg_write(0, QNPU_REG_CONTROL, QNPU_CONTROL_BOOT);
    assert_eventually(reg_read(0, QNPU_REG_FW_STATE) == QNPU_FW_FAILED);
}

TEST(a_device_that_is_gone_reads_all_ones_and_comes_back_reset)
{
    start_with_stream(QNPU0 SMALL);
    start_counting(0);
    inject("all-ones");
    assert_not_counting(0);
    assert_int_equal(bus_read(CONFIG(0) + PCI_VENDOR_ID, 4), UINT32_MAX);
    assert_int_equal(reg_read(0, QNPU_REG_MAGIC), UINT64_MAX);
    assert_int_equal(bus_read(REGS(0) + QNPU_MSIX_TABLE, 4), UINT32_MAX);
    assert_int_equal(bus_read(DOORBELLS(0), 4), UINT32_MAX);
    assert_int_equal(bus_read(HBM(0) + 512 * MIB, 8), UINT64_MAX);
    bus_write(CONFIG(0) + PCI_COMMAND, 0, 2);

    clear("all-ones");
    assert_not_counting(0);
    assert_int_equal(reg_read(0, QNPU_REG_MAGIC), QNPU_MAGIC);
    assert_int_equal(reg_read(0, QNPU_REG_FW_STATE), QNPU_FW_HALTED);
    boot(0);
    open_stream(0);
    command(0, QNPU_CMD_NOP | QNPU_CMD_IRQ, 0);
    assert_gemm_is_right(0);
    assert_false(take_interrupt(0, QNPU_VECTOR_COMMAND));
}

/* KVM cannot run a vector instruction on MMIO. */
TEST(all_ones_covers_all_of_hbm_and_costs_little_memory)
{
    const char *map;
    uint64_t before;

    start_with_stream(QNPU0 ",hbm-size=96G");
    before = qemu_status("VmRSS");
    for (int round = 0; round < 2; round++) {
        inject("all-ones");
        map = json_string_value(
            qmp("human-monitor-command", "'command-line':'info mtree -f'"));
        assert_contains(map, "0000010000000000-0000011fffffffff (prio 2, rom)");
        for (uint64_t at = 0; at < 128 * GIB; at += 5 * GIB + 4104) {
            bus_write(HBM(0) + at, 1, 8);
            assert_int_equal(bus_read(HBM(0) + at, 8), UINT64_MAX);
        }
        assert_in_range(qemu_status("VmRSS"), 0, before + 100 * MIB);
        clear("all-ones");
        assert_int_equal(bus_read(HBM(0), 8), 0);
    }
}

TEST(a_peer_cannot_read_a_device_that_is_gone)
{
    struct packets p = { 0 };

    start_with_stream(QNPU0 SMALL " " QNPU1 SMALL);
    enumerate(1);
    boot(1);
    open_stream(1);
    map_spare(1, HBM(0));
    emit_copy(&p, VA_RAM, VA_SPARE, 8);
    assert_int_equal(run(1, QNPU_ENGINE_DMA0, &p), QNPU_ERROR_NONE);
    inject("all-ones");
    assert_int_equal(run(1, QNPU_ENGINE_DMA0, &p), QNPU_ERROR_DMA);
}

TEST(a_device_that_vanished_in_a_job_can_be_unplugged)
{
    struct packets p = { 0 };

    start_with_stream(QNPU0 SMALL);
    inject("all-ones,job=1");
    emit_spin(&p);
    submit(0, QNPU_ENGINE_DMA0, &p);
    assert_eventually(reg_read(0, QNPU_REG_MAGIC) == UINT64_MAX);
    hot_remove(0);
    assert_eventually(!qemu_mapping_flags(GIB));
}

TEST(pcie_errors_reach_the_root_port_with_their_severity)
{
    static const struct {
        const char *name;
        uint32_t root_status;
    } cases[] = {
        { "pcie-correctable", PCI_ERR_ROOT_COR_RCV },
        { "pcie-nonfatal", PCI_ERR_ROOT_UNCOR_RCV | PCI_ERR_ROOT_NONFATAL_RCV },
        { "pcie-fatal", PCI_ERR_ROOT_UNCOR_RCV | PCI_ERR_ROOT_FIRST_FATAL |
                            PCI_ERR_ROOT_FATAL_RCV },
    };
    uint64_t status;

    start_with_stream(QNPU0 SMALL);
    enable_error_reporting(0);
    status = find_extended_capability(PORT_CONFIG(0), PCI_EXT_CAP_ID_ERR) +
             PCI_ERR_ROOT_STATUS;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        inject(cases[i].name);
        assert_int_equal(bus_read(status, 2), cases[i].root_status);
        bus_write(status, cases[i].root_status, 4);
    }
}

/* SPDX-License-Identifier: MIT */
/* What firmware and a driver would do for the device below a root port. */
#include "device.h"

#define Q35_PCIEXBAR 0x60
#define RING_JOBS 16

/* The huge page after the one at VA_RAM holds the driver's own data. */
#define TABLE(dev, level) (RAM(dev) + HUGE_PAGE + (level)*QNPU_PAGE_SIZE)
#define MESSAGE(dev, vector) (RAM(dev) + HUGE_PAGE + 32 * KIB + 4ULL * (vector))
#define COMMANDS_OFFSET (HUGE_PAGE + MIB)

static uint64_t submitted[PORTS];

uint64_t find_capability(uint64_t config, unsigned id)
{
    unsigned at = bus_read(config + PCI_CAPABILITY_LIST, 1);

    while (bus_read(config + at + PCI_CAP_LIST_ID, 1) != id) {
        at = bus_read(config + at + PCI_CAP_LIST_NEXT, 1);
        assert_in_range(at, PCI_STD_HEADER_SIZEOF, PCI_CFG_SPACE_SIZE - 4);
    }
    return config + at;
}

uint64_t find_extended_capability(uint64_t config, unsigned id)
{
    unsigned at = PCI_CFG_SPACE_SIZE;

    while (PCI_EXT_CAP_ID(bus_read(config + at, 4)) != id) {
        at = PCI_EXT_CAP_NEXT(bus_read(config + at, 4));
        assert_true(at);
    }
    return config + at;
}

void set_bits(uint64_t addr, uint16_t bits)
{
    bus_write(addr, bus_read(addr, 2) | bits, 2);
}

static void enable_config_space(void)
{
    port_write(0xcf8, 0x80000000 | Q35_PCIEXBAR);
    port_write(0xcfc, CONFIG(-1) | 1);
}

static void set_bar(int dev, int bar, uint64_t addr)
{
    bus_write(CONFIG(dev) + PCI_BASE_ADDRESS_0 + 4 * bar, (uint32_t)addr, 4);
    bus_write(CONFIG(dev) + PCI_BASE_ADDRESS_1 + 4 * bar, addr >> 32, 4);
}

void enumerate(int dev)
{
    uint16_t enable = PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER;
    uint64_t port = PORT_CONFIG(dev);

    enable_config_space();
    bus_write(port + PCI_SECONDARY_BUS, dev + 1, 1);
    bus_write(port + PCI_SUBORDINATE_BUS, dev + 1, 1);
    bus_write(port + PCI_PREF_MEMORY_BASE, 0xfff00000, 4);
    bus_write(port + PCI_PREF_BASE_UPPER32, HBM(dev) >> 32, 4);
    bus_write(port + PCI_PREF_LIMIT_UPPER32, DOORBELLS(dev) >> 32, 4);
    set_bits(port + PCI_COMMAND, enable);

    set_bar(dev, QNPU_BAR_REGS, REGS(dev));
    set_bar(dev, QNPU_BAR_DOORBELLS, DOORBELLS(dev));
    set_bar(dev, QNPU_BAR_HBM, HBM(dev));
    set_bits(CONFIG(dev) + PCI_COMMAND, enable);

    /* Messages go to RAM, where they can be seen. */
    for (unsigned i = 0; i < QNPU_VECTOR_COUNT; i++) {
        uint64_t entry = REGS(dev) + QNPU_MSIX_TABLE + i * PCI_MSIX_ENTRY_SIZE;

        bus_write(entry + PCI_MSIX_ENTRY_LOWER_ADDR, MESSAGE(dev, i), 4);
        bus_write(entry + PCI_MSIX_ENTRY_DATA, 1, 4);
        bus_write(entry + PCI_MSIX_ENTRY_VECTOR_CTRL, 0, 4);
    }
    set_bits(find_capability(CONFIG(dev), PCI_CAP_ID_MSIX) + PCI_MSIX_FLAGS,
             PCI_MSIX_FLAGS_ENABLE);
}

void enable_error_reporting(int dev)
{
    const uint64_t functions[] = { CONFIG(dev), PORT_CONFIG(dev) };

    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        set_bits(functions[i] + PCI_COMMAND, PCI_COMMAND_SERR);
        set_bits(find_capability(functions[i], PCI_CAP_ID_EXP) + PCI_EXP_DEVCTL,
                 PCI_EXP_DEVCTL_CERE | PCI_EXP_DEVCTL_NFERE |
                     PCI_EXP_DEVCTL_FERE);
    }
    set_bits(PORT_CONFIG(dev) + PCI_BRIDGE_CONTROL, PCI_BRIDGE_CTL_SERR);
}

bool take_interrupt(int dev, unsigned vector)
{
    if (!bus_read(MESSAGE(dev, vector), 4)) {
        return false;
    }
    bus_write(MESSAGE(dev, vector), 0, 4);
    return true;
}

uint64_t reg_read(int dev, unsigned reg)
{
    return bus_read(REGS(dev) + reg, 8);
}

void reg_write(int dev, unsigned reg, uint64_t value)
{
    bus_write(REGS(dev) + reg, value, 8);
}

void boot(int dev)
{
    reg_write(dev, QNPU_REG_CONTROL, QNPU_CONTROL_BOOT);
    assert_eventually(reg_read(dev, QNPU_REG_FW_STATE) != QNPU_FW_BUSY);
    assert_int_equal(reg_read(dev, QNPU_REG_FW_STATE), QNPU_FW_READY);
}

unsigned command_with(int dev, unsigned code, const uint64_t *args)
{
    for (unsigned i = 0; i < QNPU_CMD_ARGS; i++) {
        reg_write(dev, QNPU_REG_CMD_ARG(i), args[i]);
    }
    reg_write(dev, QNPU_REG_CMD, code);
    assert_eventually(reg_read(dev, QNPU_REG_CMD_STATUS) != QNPU_STATUS_BUSY);
    return reg_read(dev, QNPU_REG_CMD_STATUS);
}

static void map_huge_page(int dev, uint64_t va, uint64_t phys)
{
    bus_write(TABLE(dev, 1) + va / HUGE_PAGE * 8,
              phys | QNPU_PTE_VALID | QNPU_PTE_LEAF | QNPU_PTE_WRITE, 8);
}

void map_spare(int dev, uint64_t bus_addr)
{
    map_huge_page(dev, VA_SPARE, bus_addr | QNPU_PHYS_HOST);
    assert_int_equal(command(dev, QNPU_CMD_TLB_FLUSH, 0), QNPU_STATUS_OK);
}

void open_stream(int dev)
{
    for (int level = QNPU_PT_LEVELS - 1; level > 1; level--) {
        bus_write(TABLE(dev, level),
                  TABLE(dev, level - 1) | QNPU_PHYS_HOST | QNPU_PTE_VALID, 8);
    }
    map_huge_page(dev, VA_RAM, RAM(dev) | QNPU_PHYS_HOST);
    map_huge_page(dev, VA_RAM + HUGE_PAGE,
                  (RAM(dev) + HUGE_PAGE) | QNPU_PHYS_HOST);
    map_huge_page(dev, VA_HBM, 0);
    assert_int_equal(command(dev, QNPU_CMD_HBM_ALLOC, 0, HUGE_PAGE),
                     QNPU_STATUS_OK);
    assert_int_equal(command(dev, QNPU_CMD_CONTEXT_CREATE, 0,
                             TABLE(dev, QNPU_PT_LEVELS - 1) | QNPU_PHYS_HOST),
                     QNPU_STATUS_OK);
    assert_int_equal(command(dev, QNPU_CMD_STREAM_CREATE, 0, 0,
                             RING(dev) | QNPU_PHYS_HOST, RING_JOBS,
                             QNPU_PRIORITY_NORMAL),
                     QNPU_STATUS_OK);
    submitted[dev] = 0;
}

void start_with_stream(const char *args)
{
    qemu_start(args);
    enumerate(0);
    boot(0);
    open_stream(0);
}

void wipe(int dev)
{
    reg_write(dev, QNPU_REG_CONTROL, QNPU_CONTROL_WIPE);
    assert_eventually(reg_read(dev, QNPU_REG_FW_STATE) == QNPU_FW_HALTED);
}

void function_reset(int dev)
{
    set_bits(find_capability(CONFIG(dev), PCI_CAP_ID_EXP) + PCI_EXP_DEVCTL,
             PCI_EXP_DEVCTL_BCR_FLR);
}

static void power_slot(int dev, uint16_t control)
{
    enable_config_space();
    bus_write(find_capability(PORT_CONFIG(dev), PCI_CAP_ID_EXP) +
                  PCI_EXP_SLTCTL,
              control | PCI_EXP_SLTCTL_ATTN_IND_OFF, 2);
}

void hot_add(int dev, const char *properties)
{
    qmp("device_add", "'driver':'qnpu','id':'qnpu%d','bus':'rp%d',%s", dev, dev,
        properties);
    power_slot(dev, PCI_EXP_SLTCTL_PWR_ON | PCI_EXP_SLTCTL_PWR_IND_ON);
}

void hot_remove(int dev)
{
    qmp("device_del", "'id':'qnpu%d'", dev);
    power_slot(dev, PCI_EXP_SLTCTL_PWR_OFF | PCI_EXP_SLTCTL_PWR_IND_OFF);
}

void submit(int dev, unsigned engine, const struct packets *p)
{
    uint64_t slot = submitted[dev] % RING_JOBS;
    uint64_t offset = COMMANDS_OFFSET + slot * sizeof(p->bytes);
    struct qnpu_job job = { 0 };

    job.commands[engine] = VA_RAM + offset;
    job.command_size[engine] = p->size;
    bus_put(RAM(dev) + offset, p->bytes, p->size);
    bus_put(RING(dev) + QNPU_RING_JOBS_OFFSET + slot * sizeof(job), &job,
            sizeof(job));
    bus_write(DOORBELLS(dev), ++submitted[dev], 4);
}

unsigned finish(int dev)
{
    assert_eventually(ring_field(dev, completed) == submitted[dev] ||
                      ring_field(dev, state) == QNPU_STREAM_STOPPED);
    return ring_field(dev, state) ? ring_field(dev, error.error_class) : 0;
}

unsigned run(int dev, unsigned engine, const struct packets *p)
{
    submit(dev, engine, p);
    return finish(dev);
}

unsigned run_store(int dev, uint64_t va, uint64_t value)
{
    struct packets p = { 0 };

    emit_store(&p, va, value);
    return run(dev, QNPU_ENGINE_DMA0, &p);
}

void start_counting(int dev)
{
    struct packets p = { 0 };
    uint32_t loop = begin_loop(&p, 1ULL << 60);

    emit_store_round(&p, VA_RAM);
    end_loop(&p, loop);
    submit(dev, QNPU_ENGINE_DMA0, &p);
    assert_counting(dev);
}

void assert_counting(int dev)
{
    uint64_t count = bus_read(RAM(dev), 8);

    assert_eventually(bus_read(RAM(dev), 8) != count);
}

void assert_not_counting(int dev)
{
    uint64_t count = bus_read(RAM(dev), 8);

    sleep_ns(50 * MS);
    assert_int_equal(bus_read(RAM(dev), 8), count);
}

void assert_gemm_is_right(int dev)
{
    enum {
        N = 37
    };
    static float a[N * N], b[N * N], c[N * N];
    unsigned counter = QNPU_REG_COUNTER(QNPU_COUNTER_MME_OPS);
    uint64_t ops = reg_read(dev, counter);
    struct packets p = { 0 };

    gemm_operands(a, b, N, ops + dev);
    bus_put(RAM(dev), a, sizeof(a));
    bus_put(HBM(dev), b, sizeof(b));
    emit_gemm(&p, VA_HBM + MIB, VA_RAM, VA_HBM, N);
    assert_int_equal(run(dev, QNPU_ENGINE_MME, &p), QNPU_ERROR_NONE);
    bus_get(HBM(dev) + MIB, c, sizeof(c));
    assert_int_equal(gemm_errors(c, a, b, N), 0);
    assert_eventually(reg_read(dev, counter) == ops + 2 * N * N * N);
}

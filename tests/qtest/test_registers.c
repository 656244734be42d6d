/* SPDX-License-Identifier: MIT */
/* Registers, commands, interrupts, and accesses that a driver must not make. */
#include "device.h"

#define COMMAND_ENTRY \
    (REGS(0) + QNPU_MSIX_TABLE + QNPU_VECTOR_COMMAND * PCI_MSIX_ENTRY_SIZE)

TEST(a_register_reads_the_same_whole_and_in_halves)
{
    uint64_t at = REGS(0) + QNPU_REG_FIGURE(QNPU_FIGURE_HBM_SIZE);

    qemu_start(QNPU0 ",hbm-size=5G");
    enumerate(0);
    assert_int_equal(reg_read(0, QNPU_REG_MAGIC), QNPU_MAGIC);
    assert_int_equal(bus_read(at, 8), 5 * GIB);
    assert_int_equal(bus_read(at, 4), GIB);
    assert_int_equal(bus_read(at + 4, 4), 1);
}

TEST(commands_need_a_booted_firmware)
{
    qemu_start(QNPU0 SMALL);
    enumerate(0);
    assert_int_equal(reg_read(0, QNPU_REG_FW_STATE), QNPU_FW_HALTED);
    assert_int_equal(command(0, QNPU_CMD_NOP, 0), QNPU_STATUS_NOT_READY);
    boot(0);
    assert_eventually(take_interrupt(0, QNPU_VECTOR_EVENT));
    assert_int_equal(reg_read(0, QNPU_REG_FW_VERSION) >> 16, QNPU_FW_MAJOR);
    assert_int_not_equal(reg_read(0, QNPU_REG_HEARTBEAT),
                         reg_read(0, QNPU_REG_HEARTBEAT));
    assert_int_equal(command(0, QNPU_CMD_NOP, 0), QNPU_STATUS_OK);
    assert_int_equal(command(0, 0x7f, 0), QNPU_STATUS_INVALID);
    assert_int_equal(command(0, QNPU_CMD_HBM_ALLOC, GIB, QNPU_PAGE_SIZE),
                     QNPU_STATUS_INVALID);
}

TEST(a_command_or_a_job_interrupts_only_when_asked_to)
{
    start_with_stream(QNPU0 SMALL);
    assert_int_equal(run_store(0, VA_RAM, 1), QNPU_ERROR_NONE);
    sleep_ns(20 * MS);
    assert_false(take_interrupt(0, QNPU_VECTOR_COMMAND));
    assert_false(take_interrupt(0, QNPU_VECTOR_STREAM));

    command(0, QNPU_CMD_NOP | QNPU_CMD_IRQ, 0);
    assert_eventually(take_interrupt(0, QNPU_VECTOR_COMMAND));
    bus_write(RING(0) + offsetof(struct qnpu_ring, irq_enable), 1, 4);
    assert_int_equal(run_store(0, VA_RAM, 2), QNPU_ERROR_NONE);
    assert_eventually(take_interrupt(0, QNPU_VECTOR_STREAM));
}

TEST(a_masked_vector_stays_pending_until_it_is_unmasked)
{
    start_with_stream(QNPU0 SMALL);
    bus_write(COMMAND_ENTRY + PCI_MSIX_ENTRY_VECTOR_CTRL, 1, 4);
    command(0, QNPU_CMD_NOP | QNPU_CMD_IRQ, 0);
    assert_eventually(bus_read(REGS(0) + QNPU_MSIX_PBA, 4) ==
                      1 << QNPU_VECTOR_COMMAND);
    assert_false(take_interrupt(0, QNPU_VECTOR_COMMAND));
    bus_write(COMMAND_ENTRY + PCI_MSIX_ENTRY_VECTOR_CTRL, 0, 4);
    assert_true(take_interrupt(0, QNPU_VECTOR_COMMAND));
    assert_int_equal(bus_read(REGS(0) + QNPU_MSIX_PBA, 4), 0);
}

TEST(a_wipe_drops_an_interrupt_that_is_pending)
{
    qemu_start(QNPU0 SMALL);
    enumerate(0);
    for (int round = 0; round < 50; round++) {
        boot(0);
        bus_write(COMMAND_ENTRY + PCI_MSIX_ENTRY_VECTOR_CTRL, 1, 4);
        command(0, QNPU_CMD_NOP | QNPU_CMD_IRQ, 0);
        /*
         * In other rounds the interrupt may not have set the pending bit yet.
         */
        if (round % 2 == 0) {
            assert_eventually(bus_read(REGS(0) + QNPU_MSIX_PBA, 4));
        }
        wipe(0);
        assert_int_equal(bus_read(REGS(0) + QNPU_MSIX_PBA, 4), 0);
        bus_write(COMMAND_ENTRY + PCI_MSIX_ENTRY_VECTOR_CTRL, 0, 4);
        assert_false(take_interrupt(0, QNPU_VECTOR_COMMAND));
    }
    boot(0);
    command(0, QNPU_CMD_NOP | QNPU_CMD_IRQ, 0);
    assert_eventually(take_interrupt(0, QNPU_VECTOR_COMMAND));
}

TEST(a_message_aimed_at_the_devices_own_register_is_dropped)
{
    start_with_stream(QNPU0 SMALL " -trace qnpu_interrupt");
    bus_write(COMMAND_ENTRY + PCI_MSIX_ENTRY_LOWER_ADDR,
              REGS(0) + QNPU_REG_CMD_ARG(0), 8);
    command(0, QNPU_CMD_NOP | QNPU_CMD_IRQ, 77);
    assert_eventually(qemu_log_count("qnpu0 vector 0") == 1);
    assert_contains((reg_read(0, QNPU_REG_MAGIC), qemu_log()), "re-entrant");
    assert_gemm_is_right(0);
}

TEST(narrow_and_unaligned_accesses_read_zero_and_are_traced)
{
    start_with_stream(QNPU0 SMALL " -trace qnpu_bad_*");
    assert_int_equal(qemu_log_count("qnpu_bad_"), 0);
    assert_int_equal(bus_read(REGS(0) + QNPU_REG_MAGIC, 1), 0);
    assert_int_equal(bus_read(REGS(0) + QNPU_REG_MAGIC, 2), 0);
    assert_int_equal(bus_read(REGS(0) + QNPU_REG_MAGIC + 1, 4), 0);
    bus_write(REGS(0) + QNPU_REG_CONTROL, QNPU_CONTROL_WIPE, 1);
    assert_eventually(qemu_log_count("qnpu_bad_register qnpu0") == 4);
    assert_contains(qemu_log(), "offset 0x40 size 1 write 1");
    assert_gemm_is_right(0);
}

TEST(bad_doorbell_accesses_ring_nothing_and_are_traced)
{
    start_with_stream(QNPU0 SMALL ",streams=3 -trace qnpu_bad_*");
    bus_write(DOORBELLS(0), 1, 8);
    bus_write(DOORBELLS(0), 1, 2);
    bus_write(DOORBELLS(0) + 4, 1, 4);
    assert_int_equal(bus_read(DOORBELLS(0), 4), 0);
    assert_int_equal(qemu_log_count("qnpu_bad_doorbell_access"), 4);
    bus_write(DOORBELLS(0) + 2 * QNPU_DOORBELL_STRIDE, 9, 4);
    assert_eventually(qemu_log_count("qnpu_bad_doorbell qnpu0 stream 2"));
    bus_write(DOORBELLS(0) + 3 * QNPU_DOORBELL_STRIDE, 9, 4);
    assert_int_equal(ring_field(0, started), 0);
    assert_gemm_is_right(0);
}

TEST(random_register_writes_leave_a_device_that_resets)
{
    uint64_t seed = 1;

    start_with_stream(QNPU0 SMALL);
    for (int i = 0; i < 3000; i++) {
        unsigned size;

        seed = seed * 6364136223846793005 + 1442695040888963407;
        size = 1 << (seed >> 62);
        bus_write(REGS(0) + (seed >> 40) % 0x180 / size * size,
                  (seed >> 16 & 0xf) << (seed >> 20 & 12), size);
    }
    function_reset(0);
    enumerate(0);
    boot(0);
    open_stream(0);
    assert_gemm_is_right(0);
}

TEST(trace_events_follow_a_job_and_name_its_error)
{
    start_with_stream(QNPU0 SMALL " -trace qnpu_*");
    assert_int_equal(run_store(0, VA_RAM, 1), QNPU_ERROR_NONE);
    assert_int_equal(run_store(0, GIB, 1), QNPU_ERROR_UNMAPPED);
    assert_eventually(qemu_log_count("stream 0: unmapped address"));
    assert_contains(qemu_log(), "qnpu_control qnpu0 value 1");
    assert_contains(qemu_log(), "qnpu_command qnpu0 command 7");
    assert_contains(qemu_log(), "qnpu_doorbell qnpu0 stream 0 value 1");
    assert_contains(qemu_log(), "qnpu_job_start qnpu0 stream 0 job 0");
    assert_contains(qemu_log(),
                    "qnpu_packet qnpu0 stream 0 engine 2 opcode 0x8");
    assert_contains(qemu_log(), "qnpu_job_end qnpu0 stream 0 job 0");
    assert_contains(qemu_log(), "address 0x40000000");
}

/* SPDX-License-Identifier: MIT */
/* Jobs, and what they can and cannot reach on the bus. */
#include "device.h"

TEST(a_dma_job_copies_from_ram_through_hbm_and_back)
{
    static uint8_t in[10000], out[sizeof(in)];
    struct packets p = { 0 };

    for (size_t i = 0; i < sizeof(in); i++) {
        in[i] = i * 7 + i / 251;
    }
    start_with_stream(QNPU0 SMALL);
    bus_put(RAM(0) + 3, in, sizeof(in));
    emit_copy(&p, VA_HBM + 5, VA_RAM + 3, sizeof(in));
    emit_copy(&p, VA_RAM + MIB, VA_HBM + 5, sizeof(in));
    assert_int_equal(run(0, QNPU_ENGINE_DMA0, &p), QNPU_ERROR_NONE);
    bus_get(HBM(0) + 5, out, sizeof(out));
    assert_memory_equal(out, in, sizeof(in));
    bus_get(RAM(0) + MIB, out, sizeof(out));
    assert_memory_equal(out, in, sizeof(in));
    assert_int_equal(ring_field(0, counters[QNPU_COUNTER_DMA_BYTES]),
                     2 * sizeof(in));
}

TEST(two_devices_each_compute_a_gemm)
{
    start_with_stream(QNPU0 SMALL " " QNPU1 SMALL ",profile=tpu-v4,threads=3");
    enumerate(1);
    boot(1);
    open_stream(1);
    assert_gemm_is_right(0);
    assert_int_equal(reg_read(1, QNPU_REG_COUNTER(QNPU_COUNTER_MME_OPS)), 0);
    assert_gemm_is_right(1);
}

TEST(dma_to_anything_but_ram_stops_the_stream)
{
    const uint64_t targets[] = {
        REGS(0), DOORBELLS(0), CONFIG(-1), RAM_SIZE, -HUGE_PAGE,
    };

    for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
        start_with_stream(QNPU0 SMALL " -trace qnpu_bad_dma");
        map_spare(0, targets[i]);
        assert_int_equal(
            run_store(0, VA_SPARE + QNPU_REG_CONTROL, QNPU_CONTROL_WIPE),
            QNPU_ERROR_DMA);
        assert_contains(qemu_log(), "qnpu_bad_dma qnpu0");
        assert_int_equal(reg_read(0, QNPU_REG_FW_STATE), QNPU_FW_READY);
    }
}

TEST(dma_does_not_write_the_bios)
{
    uint64_t last = 4 * GIB - 16, before;

    start_with_stream(QNPU0 SMALL);
    before = bus_read(last, 8);
    map_spare(0, 4 * GIB - HUGE_PAGE);
    assert_int_equal(run_store(0, VA_SPARE + HUGE_PAGE - 16, ~before),
                     QNPU_ERROR_DMA);
    assert_int_equal(bus_read(last, 8), before);
}

TEST(a_copy_that_runs_from_ram_into_a_hole_stops_the_stream)
{
    struct packets p = { 0 };

    start_with_stream(QNPU0 SMALL " -m 255M");
    map_spare(0, 254 * MIB);
    emit_copy(&p, VA_HBM, VA_SPARE, HUGE_PAGE);
    assert_int_equal(run(0, QNPU_ENGINE_DMA0, &p), QNPU_ERROR_DMA);
}

TEST(no_write_lands_once_bus_mastering_is_off)
{
    start_with_stream(QNPU0 SMALL);
    start_counting(0);
    bus_write(CONFIG(0) + PCI_COMMAND, PCI_COMMAND_MEMORY, 2);
    assert_not_counting(0);
}

/* Device 0 sees the first huge page of device 1's HBM at VA_SPARE. */
static void start_with_peer(void)
{
    start_with_stream(QNPU0 SMALL " " QNPU1 SMALL);
    enumerate(1);
    boot(1);
    open_stream(1);
    map_spare(0, HBM(1));
}

TEST(a_peers_hbm_can_be_reached_until_it_is_unplugged)
{
    struct packets p = { 0 };
    uint32_t loop = begin_loop(&p, 1ULL << 60);

    start_with_peer();
    emit_fill(&p, VA_SPARE, 0xabcd, HUGE_PAGE);
    end_loop(&p, loop);
    submit(0, QNPU_ENGINE_DMA0, &p);
    assert_eventually(bus_read(HBM(1) + MIB, 4) == 0xabcd);
    hot_remove(1);
    assert_int_equal(finish(0), QNPU_ERROR_DMA);
}

TEST(a_copy_that_runs_into_a_peers_free_hbm_stops_the_stream)
{
    struct packets first = { 0 }, whole = { 0 };

    start_with_peer();
    assert_int_equal(command(1, QNPU_CMD_HBM_FREE, MIB, QNPU_PAGE_SIZE),
                     QNPU_STATUS_OK);
    emit_copy(&first, VA_HBM, VA_SPARE, MIB);
    assert_int_equal(run(0, QNPU_ENGINE_DMA0, &first), QNPU_ERROR_NONE);
    emit_copy(&whole, VA_HBM, VA_SPARE, HUGE_PAGE);
    assert_int_equal(run(0, QNPU_ENGINE_DMA0, &whole), QNPU_ERROR_DMA);
}

TEST(a_job_never_reads_zeros_from_a_peer_that_loses_its_hbm)
{
    struct packets p = { 0 };
    uint32_t loop = begin_loop(&p, 1ULL << 60);

    emit_copy(&p, VA_RAM, VA_SPARE, 8);
    end_loop(&p, loop);
    for (int round = 0; round < 8; round++) {
        start_with_peer();
        bus_write(HBM(1), 0xda7a, 8);
        submit(0, QNPU_ENGINE_DMA0, &p);
        assert_eventually(bus_read(RAM(0), 8) == 0xda7a);
        (round % 2 ? wipe : function_reset)(1);
        assert_int_equal(bus_read(RAM(0), 8), 0xda7a);
        assert_int_equal(finish(0), QNPU_ERROR_DMA);
        assert_int_equal(bus_read(RAM(0), 8), 0xda7a);
    }
}

/* SPDX-License-Identifier: MIT */
/*
 * Modelled time, on a chip whose parameters are round enough to check by hand.
 */
#include "check.h"

#include "qnpu/trace.h"

#include "riscv.h"

#define SRAM QNPU_SRAM_BASE
#define LAUNCH 1000
#define PACKET 100

/* In a nanosecond: a byte of HBM, half a byte of PCIe, 4096 multiplications. */
#define ROUND_FIGURES                                                       \
    "launch-ns=1000,packet-ns=100,hbm-rate=1000000000,hbm-efficiency=1000," \
    "pcie-rate=500000000,mme-count=1,mme-rows=64,mme-columns=64,"           \
    "mme-mhz=1000,mme-efficiency=1000,power-idle=100,power-limit=500"

static uint64_t modelled_ns(struct rig *rig, const struct job *job)
{
    uint64_t before = rig_counter(rig, QNPU_COUNTER_MODELLED_PS);

    assert_runs(rig, job);
    return (rig_counter(rig, QNPU_COUNTER_MODELLED_PS) - before + 500) / 1000 -
           LAUNCH;
}

static void add_fetch(struct job *job, unsigned engine, uint64_t src,
                      uint64_t size)
{
    EMIT(job, engine, COPY, qnpu_copy, .element_size = 1,
         .size = { size, 1, 1, 1, 1 }, .dst = { SRAM + engine * PAGE, { 1 } },
         .src = { src, { 1 } });
}

static void a_job_costs_its_launch_its_packets_and_their_bytes(void **state)
{
    struct rig *rig = *state;
    struct buffer hbm = buffer_new(&rig->context, 2 * PAGE, IN_HBM);
    struct buffer host = buffer_new(&rig->context, PAGE, IN_HOST);

    assert_int_equal(modelled_ns(rig, job_new()), 0);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_MODELLED_NJ), 100 * LAUNCH);
    assert_int_equal(modelled_ns(rig, copy_job(hbm.va, hbm.va + PAGE, PAGE)),
                     PACKET + 2 * PAGE);
    /* HBM at full use takes a quarter of the 400 W above idle. */
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_MODELLED_NJ),
                     100 * (2 * LAUNCH + PACKET + 2 * PAGE) + 100 * (2 * PAGE));
    assert_int_equal(modelled_ns(rig, copy_job(SRAM, host.va, PAGE)),
                     PACKET + 2 * PAGE);
}

static void
engines_overlap_but_share_a_memory_and_obey_their_waits(void **state)
{
    struct rig *rig = *state;
    struct buffer hbm = buffer_new(&rig->context, PAGE, IN_HBM);
    struct buffer host = buffer_new(&rig->context, PAGE, IN_HOST);
    struct job *job = job_new();

    add_fetch(job, DMA0, hbm.va, PAGE);
    add_fetch(job, DMA1, host.va, PAGE / 2);
    assert_int_equal(modelled_ns(rig, job), PACKET + PAGE);

    job = job_new();
    add_fetch(job, DMA0, hbm.va, PAGE);
    add_fetch(job, DMA1, hbm.va, PAGE / 2);
    assert_int_equal(modelled_ns(rig, job), PACKET + PAGE + PAGE / 2);

    job = job_new();
    EMIT(job, DMA0, WAIT, qnpu_sync, 3, 1);
    add_fetch(job, DMA0, hbm.va, PAGE);
    add_fetch(job, DMA1, host.va, PAGE / 2);
    EMIT(job, DMA1, SIGNAL, qnpu_sync, 3, 1);
    assert_int_equal(modelled_ns(rig, job), 2 * (PACKET + PAGE));
}

static void scattered_elements_each_cost_a_granule(void **state)
{
    struct rig *rig = *state;
    struct buffer hbm = buffer_new(&rig->context, 4 * PAGE, IN_HBM);
    struct job *job = job_new();

    EMIT(job, DMA0, COPY, qnpu_copy, .element_size = 4,
         .size = { 16, 1, 1, 1, 1 }, .dst = { SRAM, { 4 } },
         .src = { hbm.va, { 1024 } });
    assert_int_equal(modelled_ns(rig, job), PACKET + 16 * 256);
}

/* The time of a kernel that runs @insn on 64 x 64 lanes, if it is not 0. */
static uint64_t tile_ns(struct rig *rig, uint32_t insn, bool wide)
{
    struct buffer image = buffer_new(&rig->context, PAGE, IN_HBM);
    static struct kernel kernel;
    struct job *job = job_new();
    struct qnpu_launch launch;

    kernel.count = 0;
    put_shape(&kernel, 64, 64, wide);
    put_constant(&kernel, S0, QNPU_TPC_LOCAL_BASE);
    put(&kernel, insn ? insn : rv_addi(ZERO, ZERO, 0));
    put(&kernel, RV_RET);
    launch = kernel_launch(&kernel, &image, 1);
    job_launch(job, &launch, NULL);
    return modelled_ns(rig, job);
}

#define LANE_A_NANOSECOND                                                     \
    ",tpc-count=1,tpc-lanes=1,tpc-mhz=1000,tpc-issue-rate=1000,tpc-function-" \
    "cycles=5"

static void wide_lanes_cost_twice_and_functions_more(void **state)
{
    const uint32_t neg = rv_tile(UNARY, QNPU_UNARY_NEG, S0, S0, 0);
    const uint32_t tan = rv_tile(UNARY, QNPU_UNARY_TAN, S0, S0, 0);
    const uint32_t widen = rv_tile(UNARY, QNPU_UNARY_WIDEN_INT, S0, S0, 0);
    uint64_t rest = tile_ns(*state, 0, false);

    assert_int_equal(tile_ns(*state, neg, false), rest + 4096);
    assert_int_equal(tile_ns(*state, neg, true), rest + 2 * 4096);
    assert_int_equal(tile_ns(*state, widen, false), rest + 2 * 4096);
    assert_int_equal(tile_ns(*state, tan, true), rest + 10 * 4096);
}

static uint64_t gemm_ns(struct rig *rig, uint64_t m, uint64_t n, uint64_t k)
{
    struct job *job = job_new();

    EMIT(job, MME, GEMM, qnpu_gemm, m, n, k, { 1, 1, 1 }, ONE_F32,
         .a = { QNPU_BF16, .view = { SRAM, { 2, 2 * k } } },
         .b = { QNPU_BF16, .view = { SRAM, { 2, 2 * n } } },
         .c = { QNPU_F32, .view = { SRAM + MIB / 2, { 4, 4 * n } } });
    /* Subtract the packet's overhead and the time to fill the array. */
    return modelled_ns(rig, job) - PACKET - (64 + 64);
}

static void the_mme_works_in_whole_squares(void **state)
{
    assert_int_equal(gemm_ns(*state, 64, 64, 1000), 1000);
    assert_int_equal(gemm_ns(*state, 1, 3, 1000), 1000);
    assert_int_equal(gemm_ns(*state, 65, 129, 1000), 6 * 1000);
    assert_int_equal(gemm_ns(*state, 64, 64, 1), 64);
}

static void queues_of_any_length_keep_in_step(void **state)
{
    struct rig *rig = *state;
    struct buffer hbm = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_new();

    for (unsigned engine = DMA0; engine <= DMA1; engine++) {
        uint32_t loop = job_loop(job, engine, 1000, 0);

        add_fetch(job, engine, hbm.va, 256);
        job_end_loop(job, engine, loop);
    }
    assert_int_equal(modelled_ns(rig, job), 1000 * (PACKET + 2 * 256));
}

/* The host runs DMA0 first, but its SIGNAL comes last in modelled time. */
static void a_semaphore_that_is_counted_down_is_no_deadlock(void **state)
{
    struct rig *rig = *state;
    struct buffer hbm = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_new();
    uint32_t loop;

    EMIT(job, TPC, SIGNAL, qnpu_sync, 1, 1);
    add_fetch(job, DMA0, hbm.va, PAGE);
    EMIT(job, DMA0, SIGNAL, qnpu_sync, 1, -1);
    loop = job_loop(job, DMA0, 300, 0);
    add_fetch(job, DMA0, hbm.va, 256);
    job_end_loop(job, DMA0, loop);
    EMIT(job, DMA0, SIGNAL, qnpu_sync, 1, 1);
    EMIT(job, DMA1, WAIT, qnpu_sync, 1, 1);
    assert_int_equal(modelled_ns(rig, job),
                     PACKET + PAGE + 300 * (PACKET + 256));
}

static struct job *trace_job(uint64_t addr, uint64_t count)
{
    struct job *job = job_new();

    EMIT(job, DMA0, TRACE, qnpu_trace_packet, addr, count);
    return job;
}

static void records_go_round_their_ring_until_they_are_stopped(void **state)
{
    struct rig *rig = *state;
    struct buffer ring = buffer_new(&rig->context, 2 * PAGE, IN_HBM);
    const struct qnpu_trace_record *records = (void *)ring.data;

    assert_runs(rig, trace_job(ring.va, 3));
    assert_int_equal(records[0].number, 0);
    assert_runs(rig, copy_job(SRAM, ring.va + PAGE, 300));
    assert_int_equal(records[0].engine, DMA0);
    assert_int_equal(records[0].opcode, QNPU_OP_COPY);
    assert_int_equal(records[0].label, 1);
    assert_int_equal(records[0].bound, QNPU_RESOURCE_HBM);
    assert_int_equal(records[0].bytes[0], 300);
    assert_int_equal(records[0].start_ps, 2 * LAUNCH * 1000);
    assert_int_equal(records[0].end_ps - records[0].start_ps,
                     (PACKET + 300) * 1000);
    assert_int_equal(records[1].engine, QNPU_ENGINE_NONE);
    assert_int_equal(records[1].job, 1);
    assert_int_equal(records[1].end_ps, records[0].end_ps);
    assert_in_range(records[0].host_end_ns, records[1].host_start_ns,
                    records[1].host_end_ns);

    assert_runs(rig, job_new());
    assert_runs(rig, trace_job(0, 0));
    assert_runs(rig, job_new());
    assert_int_equal(records[0].number, 4);
    assert_int_equal(records[1].number, 2);
    assert_int_equal(records[3].number, 0);
}

static void a_bad_ring_fails_a_job(void **state)
{
    struct rig *rig = *state;
    struct buffer ring = buffer_new(&rig->context, PAGE, IN_HBM);

    assert_refused(rig, trace_job(-1, 1), FIELD(qnpu_trace_packet, addr));
    assert_refused(rig, trace_job(ring.va, -1),
                   FIELD(qnpu_trace_packet, count));
    assert_runs(rig, trace_job(ring.va + PAGE, 1));
    assert_error(rig_run(rig, job_new()), UNMAPPED, ring.va + PAGE, 1);
    assert_runs(rig, job_new());
}

static void timing_only_writes_nothing(void **state)
{
    struct rig *rig = *state;
    struct buffer hbm = buffer_new(&rig->context, 2 * PAGE, IN_HBM);

    hbm.data[0] = 1;
    assert_int_equal(modelled_ns(rig, copy_job(hbm.va + PAGE, hbm.va, PAGE)),
                     PACKET + 2 * PAGE);
    assert_int_equal(hbm.data[PAGE], 0);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_HBM_WRITE_BYTES), PAGE);
}

#define TIMED(test, more)                                                     \
    {                                                                         \
#test more, test, rig_setup, rig_teardown, (void *)ROUND_FIGURES more \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TIMED(a_job_costs_its_launch_its_packets_and_their_bytes, ""),
        TIMED(engines_overlap_but_share_a_memory_and_obey_their_waits, ""),
        TIMED(scattered_elements_each_cost_a_granule, ""),
        TIMED(the_mme_works_in_whole_squares, ""),
        TIMED(the_mme_works_in_whole_squares, ",timing-only=on"),
        TIMED(wide_lanes_cost_twice_and_functions_more, LANE_A_NANOSECOND),
        TIMED(wide_lanes_cost_twice_and_functions_more,
              LANE_A_NANOSECOND ",timing-only=on"),
        TIMED(queues_of_any_length_keep_in_step, ""),
        TIMED(a_semaphore_that_is_counted_down_is_no_deadlock, ""),
        TIMED(records_go_round_their_ring_until_they_are_stopped, ""),
        TIMED(a_bad_ring_fails_a_job, ""),
        TIMED(timing_only_writes_nothing, ",timing-only=on"),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

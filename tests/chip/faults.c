/* SPDX-License-Identifier: MIT */
/* Each injected fault, and when it fires. */
#include "check.h"

#include "riscv.h"

#define SRAM QNPU_SRAM_BASE
#define MS 1000000ULL
#define STATUS(name) qnpu_chip_fault_status(rig->chip, QNPU_FAULT_##name)

static void clear(struct rig *rig, const char *name)
{
    assert_true(qnpu_chip_clear_fault(rig->chip, name, NULL));
}

static void assert_event(struct rig *rig, enum qnpu_event event, uint64_t value)
{
    assert_int_equal(rig_read(rig, QNPU_REG_EVENT), event);
    assert_int_equal(rig_read(rig, QNPU_REG_EVENT_VALUE), value);
}

/*
 * Counts a vector's interrupts. One may still be on its way after its write is
 * visible, so first run a command, which completes after both.
 */
static uint64_t interrupts(struct rig *rig, unsigned vector)
{
    assert_status(OK, rig, QNPU_CMD_NOP);
    return rig->interrupts[vector];
}

static void bad_text_is_explained_and_arms_nothing(void **state)
{
    static const char *const cases[][2] = {
        { "", "choose from hang, " },
        { "melt", "pcie-fatal" },
        { "hang,", "unknown option \"\"" },
        { "hang,job", "job=N" },
        { "hang,depth=2", "\"depth\"" },
        { "hang,job=0", "from 1 to" },
        { "hang,job=-1", "\"-1\"" },
        { "hang,job=1,job=2", "twice" },
        { "hang,job=1,rate=0.5", "not both" },
        { "hang,seed=1", "needs a rate" },
        { "hang,rate=0", "above 0" },
        { "hang,rate=1.5", "\"1.5\"" },
        { "hang,rate=nan", "\"nan\"" },
        { "hang,rate=0.5x", "\"0.5x\"" },
        { "hang,value=5", "from 0 to 4" },
        { "ecc-corrected,value=256M", "to 268435455" },
        { "slow,value=1", "from 2 to 1000" },
        { "overheat,value=20", "from 95" },
        { "mmu-fault,value=1", "takes no value" },
    };
    struct rig *rig = *state;
    struct qnpu_message why;
    char text[1000] = { 0 };

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_false(qnpu_chip_inject(rig->chip, cases[i][0], &why));
        assert_says(&why, cases[i][1]);
    }
    memset(text, 'x', sizeof(text) - 1);
    assert_false(qnpu_chip_inject(rig->chip, text, &why));
    assert_says(&why, "not 999");
    assert_false(qnpu_chip_clear_fault(rig->chip, "melt", &why));
    assert_says(&why, "\"melt\"");
    for (unsigned fault = 0; fault < QNPU_FAULT_END; fault++) {
        struct qnpu_fault_status status =
            qnpu_chip_fault_status(rig->chip, fault);

        assert_false(status.armed || status.active || status.fired);
    }
}

static void every_fault_can_be_armed_by_name_and_cleared(void **state)
{
    struct rig *rig = *state;
    char text[64];

    for (unsigned fault = 0; fault < QNPU_FAULT_END; fault++) {
        snprintf(text, sizeof(text), "%s,rate=1",
                 qnpu_chip_fault_status(rig->chip, fault).name);
        rig_inject(rig, text);
        assert_true(qnpu_chip_fault_status(rig->chip, fault).armed);
    }
    clear(rig, "hang");
    assert_false(STATUS(HANG).armed);
    assert_true(STATUS(SLOW).armed);
    clear(rig, "all");
    assert_runs(rig, job_new());
    for (unsigned fault = 0; fault < QNPU_FAULT_END; fault++) {
        assert_int_equal(qnpu_chip_fault_status(rig->chip, fault).fired, 0);
    }
}

static void a_fault_fires_once_at_the_nth_job(void **state)
{
    struct rig *rig = *state;

    assert_runs(rig, job_new());
    rig_inject(rig, "mmu-fault,job=3");
    rig_inject(rig, "dma-error,job=5");
    for (int job = 1; job <= 8; job++) {
        assert_int_equal(STATUS(MMU_FAULT).armed, job <= 3);
        assert_int_equal(rig_run(rig, store_job(SRAM, 0)).error_class,
                         job == 3   ? QNPU_ERROR_UNMAPPED
                         : job == 5 ? QNPU_ERROR_DMA
                                    : QNPU_ERROR_NONE);
    }
    assert_int_equal(STATUS(MMU_FAULT).fired, 1);
}

static void a_fault_that_fires_now_hits_the_running_job(void **state)
{
    struct rig *rig = *state;
    struct qnpu_error error;

    stream_submit(&rig->stream, job_endless());
    AWAIT(ring_load(&rig->stream.ring->job_run_ns));
    rig_inject(rig, "dma-error");
    error = stream_finish(&rig->stream);
    assert_int_equal(error.error_class, QNPU_ERROR_DMA);
    assert_int_equal(error.engine, DMA0);
}

static uint64_t failures_of_64(const char *settings, const char *text,
                               uint64_t clock_step)
{
    struct rig *rig = rig_new(settings);
    uint64_t failures = 0;

    rig->clock_step = clock_step;
    rig_inject(rig, text);
    for (int i = 0; i < 64; i++) {
        struct job *job = copy_job(SRAM, SRAM + MIB / 2, MIB / 2);

        failures |= (uint64_t) !!rig_run(rig, job).error_class << i;
    }
    assert_int_equal(STATUS(MMU_FAULT).fired, __builtin_popcountll(failures));
    rig_free(rig);
    return failures;
}

static void a_seed_gives_the_same_faults_whatever_the_timing(void **state)
{
    uint64_t failures = failures_of_64("", "mmu-fault,rate=0.25,seed=7", 0);

    assert_in_range(__builtin_popcountll(failures), 6, 26);
    assert_int_equal(
        failures_of_64("threads=4", "mmu-fault,seed=7,rate=2.5e-1", 1000 * MS),
        failures);
    assert_int_not_equal(failures_of_64("", "mmu-fault,rate=.25,seed=8", 0),
                         failures);
    assert_int_equal(failures_of_64("", "mmu-fault,rate=1", 0), UINT64_MAX);
}

/* Hangs the rig's own stream, and sees that its run time grows. */
static void hang(struct rig *rig, const char *text)
{
    struct qnpu_ring *ring = rig->stream.ring;

    rig_inject(rig, text);
    stream_submit(&rig->stream, store_job(SRAM, 0));
    AWAIT(ring_load(&ring->started) == rig->stream.submitted &&
          ring_load(&ring->job_run_ns) > 10 * MS &&
          !rig->traces[QNPU_TRACE_PACKET] &&
          ring_load(&ring->counters[QNPU_COUNTER_DMA0_NS]) +
              ring_load(&ring->counters[QNPU_COUNTER_TPC_NS]));
    assert_false(stream_done(&rig->stream));
}

static void a_hang_ends_with_a_stop(void **state)
{
    struct rig *rig = *state;
    struct qnpu_error error;

    hang(rig, "hang");
    assert_true(STATUS(HANG).active);
    assert_status(OK, rig, QNPU_CMD_STREAM_STOP, 0);
    error = stream_finish(&rig->stream);
    assert_error(error, STOPPED, 0, 0);
    assert_int_equal(error.engine, DMA0);
    assert_false(STATUS(HANG).active);
    assert_runs(rig, job_new());
}

static void an_engine_hang_needs_that_engines_reset(void **state)
{
    struct rig *rig = *state;
    struct stream innocent;

    stream_create(&rig->context, &innocent, QNPU_PRIORITY_NORMAL);
    hang(rig, "engine-hang,value=1");
    stream_submit(&innocent, job_new());
    assert_int_equal(stream_finish(&innocent).error_class, 0);
    stream_submit(&innocent, job_endless());

    assert_status(STUCK, rig, QNPU_CMD_STREAM_DESTROY, 0);
    assert_int_equal(rig_read(rig, QNPU_REG_CMD_RESULT), 1 << TPC);
    assert_status(OK, rig, QNPU_CMD_ENGINE_RESET, 1 << DMA0);
    assert_status(STUCK, rig, QNPU_CMD_STREAM_STOP, 0);
    assert_status(OK, rig, QNPU_CMD_ENGINE_RESET, 1 << TPC | 1 << DMA0);
    assert_error(stream_finish(&rig->stream), STOPPED, 0, 0);
    assert_false(stream_stopped(&innocent));
}

static void a_chip_hang_needs_a_chip_reset(void **state)
{
    struct rig *rig = *state;

    hang(rig, "chip-hang");
    assert_status(STUCK, rig, QNPU_CMD_STREAM_STOP, 0);
    assert_status(STUCK, rig, QNPU_CMD_ENGINE_RESET, 1 << DMA0);
    assert_false(stream_stopped(&rig->stream));
    assert_int_equal(rig_control(rig, QNPU_CONTROL_RESET), QNPU_FW_HALTED);
    assert_false(STATUS(CHIP_HANG).active);
    rig_start(rig);
    assert_runs(rig, job_new());
}

static void clearing_a_hang_lets_the_job_end(void **state)
{
    struct rig *rig = *state;

    hang(rig, "chip-hang");
    clear(rig, NULL);
    assert_int_equal(stream_finish(&rig->stream).error_class, 0);
}

static void interrupts_can_be_lost_or_spurious(void **state)
{
    struct rig *rig = *state;

    rig->stream.ring->irq_enable = 1;
    rig_inject(rig, "lost-irq");
    assert_status(OK, rig, QNPU_CMD_NOP | QNPU_CMD_IRQ);
    assert_int_equal(interrupts(rig, QNPU_VECTOR_COMMAND), 1);
    assert_runs(rig, job_new());
    assert_int_equal(interrupts(rig, QNPU_VECTOR_STREAM), 0);
    assert_runs(rig, job_new());
    assert_int_equal(interrupts(rig, QNPU_VECTOR_STREAM), 1);

    rig_inject(rig, "spurious-irq,value=2");
    rig_inject(rig, "spurious-irq");
    assert_int_equal(interrupts(rig, QNPU_VECTOR_STREAM), 3);
    assert_int_equal(interrupts(rig, QNPU_VECTOR_COMMAND), 2);
    assert_event(rig, QNPU_EVENT_NONE, 0);
}

static void corrected_errors_queue_events_until_it_is_full(void **state)
{
    struct rig *rig = *state;
    char text[64];

    for (int i = 0; i < QNPU_EVENT_QUEUE + 5; i++) {
        snprintf(text, sizeof(text), "ecc-corrected,value=%d", i);
        rig_inject(rig, text);
    }
    assert_true(rig->interrupts[QNPU_VECTOR_EVENT] > QNPU_EVENT_QUEUE);
    assert_runs(rig, job_new());
    for (int i = 0; i < QNPU_EVENT_QUEUE; i++) {
        assert_event(rig, QNPU_EVENT_ECC_CORRECTED, i);
    }
    assert_event(rig, QNPU_EVENT_NONE, 0);
    rig_inject(rig, "ecc-corrected");
    assert_int_equal(rig_read(rig, QNPU_REG_EVENT), QNPU_EVENT_ECC_CORRECTED);
    assert_true(rig_read(rig, QNPU_REG_EVENT_VALUE) < RIG_HBM_SIZE);
}

static void a_bad_page_fails_every_job_that_touches_it(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, 3 * PAGE, IN_HBM);
    uint64_t bad = data.physical + PAGE;
    char text[64];

    assert_runs(rig, copy_job(SRAM, data.va, data.size));
    snprintf(text, sizeof(text), "ecc-uncorrected,value=%#llx", bad + 100ULL);
    rig_inject(rig, text);
    assert_event(rig, QNPU_EVENT_ECC_UNCORRECTED, bad + 100);
    assert_runs(rig, copy_job(data.va, data.va + 2 * PAGE, PAGE));
    assert_error(rig_run(rig, copy_job(SRAM, data.va, data.size)), ECC,
                 data.va + PAGE, 0);
    assert_event(rig, QNPU_EVENT_ECC_UNCORRECTED, bad);

    /* The page stays bad when it is reallocated, so a driver must retire it. */
    assert_status(OK, rig, QNPU_CMD_HBM_FREE, bad, PAGE);
    assert_status(OK, rig, QNPU_CMD_HBM_ALLOC, bad, PAGE);
    assert_error(rig_run(rig, store_job(data.va + PAGE, 0)), ECC,
                 data.va + PAGE, 0);
    assert_true(STATUS(ECC_UNCORRECTED).active);
    clear(rig, "ecc-uncorrected");
    assert_runs(rig, copy_job(SRAM, data.va, data.size));

    /* The root table lies in HBM's first page. */
    rig_inject(rig, "ecc-uncorrected,value=0");
    context_flush(&rig->context);
    assert_int_equal(rig_run(rig, store_job(SRAM, 0)).error_class,
                     QNPU_ERROR_ECC);
    rig_control(rig, QNPU_CONTROL_WIPE);
    assert_false(STATUS(ECC_UNCORRECTED).active);
}

static void with_no_offset_the_next_operand_in_hbm_goes_bad(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, PAGE, IN_HBM);

    rig_inject(rig, "ecc-uncorrected");
    assert_runs(rig, copy_job(SRAM, SRAM + 8, 8));
    assert_true(STATUS(ECC_UNCORRECTED).armed);
    for (int round = 0; round < 2; round++) {
        assert_error(rig_run(rig, copy_job(data.va + 8, SRAM, 8)), ECC,
                     data.va + 8, 0);
        assert_event(rig, QNPU_EVENT_ECC_UNCORRECTED, data.physical);
    }
    assert_int_equal(STATUS(ECC_UNCORRECTED).fired, 1);
}

static void a_bit_flip_changes_one_bit_of_any_engines_result(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct buffer image = buffer_new(&rig->context, PAGE, IN_HBM);
    struct qnpu_tensor tensor = {
        QNPU_F32, 0, { 2, 1, 1, 1, 1 }, { out.va, { 4 } }
    };
    struct qnpu_matrix in = { QNPU_F32, 0, { .addr = SRAM } };
    static struct kernel kernel;
    struct qnpu_launch launch;
    struct job *job;

    rig_inject(rig, "bit-flip,value=3");
    assert_runs(rig, copy_job(out.va, SRAM, 8));
    assert_int_equal(buffer_word(&out, 0), 8);
    assert_runs(rig, copy_job(out.va, SRAM, 8));
    assert_int_equal(buffer_word(&out, 0), 0);

    rig_inject(rig, "bit-flip");
    job = job_new();
    EMIT(job, MME, GEMM, qnpu_gemm, .m = 1, .n = 2, .k = 1,
         .batch = { 1, 1, 1 }, .a = in, .b = in,
         .c = { QNPU_F32, 0, tensor.view });
    assert_runs(rig, job);
    assert_int_equal(buffer_word(&out, 0), 1 << 30);

    rig_inject(rig, "bit-flip,value=33");
    put_length(&kernel, 2);
    put_constant(&kernel, S0, QNPU_TPC_LOCAL_BASE);
    put(&kernel, rv_tile(STORE, 0, S0, ZERO, S0));
    put(&kernel, RV_RET);
    launch = kernel_launch(&kernel, &image, 1);
    launch.tensor_count = 1;
    job = job_new();
    job_launch(job, &launch, &tensor);
    assert_runs(rig, job);
    assert_int_equal(buffer_word(&out, 0), 2);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_ERRORS), 0);
}

/* Load can only make the chip slower, so a lower bound always holds. */
static void assert_slowed(struct rig *rig, unsigned factor)
{
    uint64_t start = real_ns();

    rig->clock_step = 100000;
    stream_submit(&rig->stream, job_endless());
    AWAIT(ring_load(&rig->stream.ring->job_run_ns) >= 23 * MS);
    assert_true(real_ns() - start >= (factor - 1) * 20 * MS);
    stream_renew(&rig->stream);
}

static void overheating_throttles_until_it_is_cleared(void **state)
{
    struct rig *rig = *state;

    rig_inject(rig, "overheat");
    rig_inject(rig, "overheat,value=99");
    assert_int_equal(rig_read(rig, QNPU_REG_TEMPERATURE), 99000);
    assert_int_equal(rig_read(rig, QNPU_REG_THROTTLED), 1);
    assert_event(rig, QNPU_EVENT_THROTTLE, 1);
    assert_event(rig, QNPU_EVENT_NONE, 0);
    assert_slowed(rig, 2);

    rig_control(rig, QNPU_CONTROL_RESET);
    rig_start(rig);
    assert_event(rig, QNPU_EVENT_THROTTLE, 1);
    clear(rig, "overheat");
    assert_event(rig, QNPU_EVENT_THROTTLE, 0);
    assert_int_equal(rig_read(rig, QNPU_REG_THROTTLED), 0);
    assert_true(rig_read(rig, QNPU_REG_TEMPERATURE) <
                rig_read(rig, QNPU_REG_THROTTLE_AT));
}

static void a_slow_chip_takes_longer_and_still_answers(void **state)
{
    struct rig *rig = *state;

    rig_inject(rig, "slow,value=8");
    assert_slowed(rig, 8);
    assert_runs(rig, job_new());
}

static void dead_firmware_answers_nothing_until_a_reset(void **state)
{
    struct rig *rig = *state;

    for (int by_reset = 0; by_reset < 2; by_reset++) {
        uint64_t beat;

        rig_inject(rig, "dead-firmware");
        beat = rig_read(rig, QNPU_REG_HEARTBEAT);
        qnpu_chip_write(rig->chip, QNPU_REG_CMD, QNPU_CMD_NOP, 8);
        /* A live firmware would have served the command before this job. */
        assert_runs(rig, job_new());
        assert_runs(rig, job_new());
        assert_int_equal(rig_read(rig, QNPU_REG_CMD_STATUS), QNPU_STATUS_BUSY);
        assert_int_equal(rig_read(rig, QNPU_REG_HEARTBEAT), beat);
        if (by_reset) {
            rig_control(rig, QNPU_CONTROL_RESET);
            rig_start(rig);
        } else {
            clear(rig, "dead-firmware");
        }
        AWAIT(rig_read(rig, QNPU_REG_CMD_STATUS) == QNPU_STATUS_OK);
        assert_int_not_equal(rig_read(rig, QNPU_REG_HEARTBEAT), beat);
    }
}

static void boots_and_resets_fail_as_often_as_asked(void **state)
{
    struct rig *rig = *state;

    rig_inject(rig, "failed-reset,value=2");
    rig_inject(rig, "failed-boot");
    assert_int_equal(rig_control(rig, QNPU_CONTROL_RESET), QNPU_FW_FAILED);
    assert_int_equal(rig_control(rig, QNPU_CONTROL_BOOT), QNPU_FW_FAILED);
    rig_pci_reset(rig);
    assert_int_equal(rig_read(rig, QNPU_REG_FW_STATE), QNPU_FW_FAILED);
    assert_int_equal(rig_control(rig, QNPU_CONTROL_RESET), QNPU_FW_HALTED);
    assert_int_equal(rig_control(rig, QNPU_CONTROL_BOOT), QNPU_FW_FAILED);
    assert_status(NOT_READY, rig, QNPU_CMD_NOP);
    assert_int_equal(rig_control(rig, QNPU_CONTROL_RESET), QNPU_FW_HALTED);
    assert_int_equal(rig_control(rig, QNPU_CONTROL_BOOT), QNPU_FW_READY);
    assert_int_equal(STATUS(FAILED_RESET).fired, 2);
    assert_int_equal(STATUS(FAILED_BOOT).fired, 1);
}

static void a_corrupt_header_heals_at_the_next_write(void **state)
{
    struct rig *rig = *state;
    struct qnpu_ring *ring = rig->stream.ring;

    ring->irq_enable = 1;
    for (int by_command = 0; by_command < 2; by_command++) {
        uint64_t before = interrupts(rig, QNPU_VECTOR_STREAM);

        rig_inject(rig, "corrupt-completion");
        stream_submit(&rig->stream, job_new());
        AWAIT(rig->interrupts[QNPU_VECTOR_STREAM] > before);
        assert_true(ring->completed > rig->stream.submitted + RIG_SLOTS);
        assert_int_not_equal(ring->state, QNPU_STREAM_STOPPED);
        if (by_command) {
            assert_status(OK, rig, QNPU_CMD_STREAM_STOP, 0);
        } else {
            stream_submit(&rig->stream, job_new());
            AWAIT(rig->interrupts[QNPU_VECTOR_STREAM] > before + 1);
        }
        assert_int_equal(ring->completed, rig->stream.submitted);
        assert_int_equal(ring->started, rig->stream.submitted);
        assert_int_equal(ring->state, by_command);
    }
}

static void a_chip_off_the_bus_reads_all_ones_and_does_nothing(void **state)
{
    struct rig *rig = *state;

    rig_inject(rig, "all-ones,job=1");
    stream_submit(&rig->stream, store_job(SRAM, 0));
    AWAIT(rig->bus_faults[QNPU_FAULT_ALL_ONES] == 1);
    assert_int_equal(rig_read(rig, QNPU_REG_MAGIC), UINT64_MAX);
    assert_int_equal(qnpu_chip_read(rig->chip, QNPU_REG_FW_STATE, 4),
                     UINT32_MAX);
    qnpu_chip_write(rig->chip, QNPU_REG_CONTROL, QNPU_CONTROL_RESET, 8);
    qnpu_chip_doorbell(rig->chip, 0, 1000);
    sleep_ms(20);
    assert_false(stream_done(&rig->stream));

    clear(rig, "all-ones");
    assert_int_equal(rig->bus_faults[QNPU_FAULT_ALL_ONES], 0);
    assert_int_equal(rig_read(rig, QNPU_REG_FW_STATE), QNPU_FW_READY);
    assert_int_equal(stream_finish(&rig->stream).error_class, 0);
}

static void pcie_errors_go_to_the_host(void **state)
{
    struct rig *rig = *state;

    rig_inject(rig, "pcie-correctable,rate=1");
    rig_inject(rig, "pcie-nonfatal,job=2");
    rig_inject(rig, "pcie-fatal");
    for (int job = 0; job < 3; job++) {
        assert_runs(rig, job_new());
    }
    assert_int_equal(rig->bus_faults[QNPU_FAULT_PCIE_CORRECTABLE], 3);
    assert_int_equal(rig->bus_faults[QNPU_FAULT_PCIE_NONFATAL], 1);
    assert_int_equal(rig->bus_faults[QNPU_FAULT_PCIE_FATAL], 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(bad_text_is_explained_and_arms_nothing),
        RIG_TEST(every_fault_can_be_armed_by_name_and_cleared),
        RIG_TEST(a_fault_fires_once_at_the_nth_job),
        RIG_TEST(a_fault_that_fires_now_hits_the_running_job),
        cmocka_unit_test(a_seed_gives_the_same_faults_whatever_the_timing),
        RIG_TEST(a_hang_ends_with_a_stop),
        RIG_TEST(an_engine_hang_needs_that_engines_reset),
        RIG_TEST(a_chip_hang_needs_a_chip_reset),
        RIG_TEST(clearing_a_hang_lets_the_job_end),
        RIG_TEST(interrupts_can_be_lost_or_spurious),
        RIG_TEST(corrected_errors_queue_events_until_it_is_full),
        RIG_TEST(a_bad_page_fails_every_job_that_touches_it),
        RIG_TEST(with_no_offset_the_next_operand_in_hbm_goes_bad),
        RIG_TEST(a_bit_flip_changes_one_bit_of_any_engines_result),
        RIG_TEST(overheating_throttles_until_it_is_cleared),
        RIG_TEST(a_slow_chip_takes_longer_and_still_answers),
        RIG_TEST(dead_firmware_answers_nothing_until_a_reset),
        RIG_TEST(boots_and_resets_fail_as_often_as_asked),
        RIG_TEST(a_corrupt_header_heals_at_the_next_write),
        RIG_TEST(a_chip_off_the_bus_reads_all_ones_and_does_nothing),
        RIG_TEST(pcie_errors_go_to_the_host),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

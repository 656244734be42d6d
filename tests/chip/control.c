/* SPDX-License-Identifier: MIT */
/* Configuration, registers, the firmware's commands, resets and sensors. */
#include "check.h"

static void profiles_have_their_namesakes_peak_rates(void **state)
{
    static const struct {
        const char *name;
        uint64_t tera_ops, hbm_gib;
    } chips[] = { { "gaudi2", 432, 96 },
                  { "gaudi3", 1677, 128 },
                  { "tpu-v4", 275, 32 },
                  { "tpu-v5e", 197, 16 } };
    struct qnpu_config config;
    const uint64_t *figures = config.figures;

    for (size_t i = 0; i < COUNT(chips); i++) {
        assert_true(qnpu_config_init(&config, chips[i].name, NULL));
        assert_in_range(2 * figures[QNPU_FIGURE_MME_COUNT] *
                            figures[QNPU_FIGURE_MME_ROWS] *
                            figures[QNPU_FIGURE_MME_COLUMNS] *
                            figures[QNPU_FIGURE_MME_MHZ] / 1000000,
                        chips[i].tera_ops - 1, chips[i].tera_ops);
        assert_int_equal(figures[QNPU_FIGURE_HBM_SIZE], chips[i].hbm_gib << 30);
        assert_int_equal(config.threads, 1);
        assert_true(config.host_memory > 0);
    }
}

static void numbers_take_suffixes_and_hexadecimal(void **state)
{
    static const struct {
        const char *text;
        uint64_t value;
    } numbers[] = { { "4096", 4096 },
                    { "08192", 8192 },
                    { "0x2000", 8192 },
                    { "8k", 8192 },
                    { "3M", 3 << 20 },
                    { "5G", 5ULL << 30 },
                    { "2T", 2ULL << 40 },
                    { "0x1e000", 0x1e000 },
                    { "2.46e12", 2460000000000 },
                    { "5e+09", 5000000000 } };
    struct qnpu_config config;

    assert_true(qnpu_config_init(&config, NULL, NULL));
    for (size_t i = 0; i < COUNT(numbers); i++) {
        assert_true(
            qnpu_config_set(&config, "host-memory", numbers[i].text, NULL));
        assert_int_equal(config.host_memory, numbers[i].value);
    }
}

static void bad_settings_are_explained_and_change_nothing(void **state)
{
    static const char *const cases[][3] = {
        { "colour", "1", "power-limit" },
        { "threads", "0", "from 1 to 256, not 0" },
        { "threads", "4294967297", "not 4294967297" },
        { "threads", "-1", "\"-1\"" },
        { "threads", " 1", "whole number" },
        { "threads", "", "whole number" },
        { "threads", "0x", "whole number" },
        { "hbm-size", "1.5G", "\"1.5G\"" },
        { "hbm-rate", "1.25e1", "whole number" },
        { "hbm-rate", "1.2.5e9", "whole number" },
        { "hbm-rate", "1e-3", "whole number" },
        { "hbm-rate", "1e", "whole number" },
        { "hbm-rate", "2e19", "below 2^64" },
        { "hbm-size", "1GB", "\"1GB\"" },
        { "hbm-size", "1048577", "multiple of 4096" },
        { "hbm-size", "16777216T", "below 2^64" },
        { "hbm-size", "99999999999999999999", "below 2^64" },
        { "host-memory", "0", "host-memory" },
        { "streams", "1025", "to 1024" },
        { "sram-size", "5G", "sram-size" },
        { "e4m3-max", "300", "240 or 448" },
        { "simd", "mmx", "portable" },
    };
    struct qnpu_config config, before;
    struct qnpu_message why;

    assert_false(qnpu_config_init(&config, "gaudi9", &why));
    assert_says(&why,
                "\"gaudi9\"; choose from gaudi2, gaudi3, tpu-v4, tpu-v5e");
    assert_true(qnpu_config_init(&config, NULL, NULL));
    memcpy(&before, &config, sizeof(config));
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_false(qnpu_config_set(&config, cases[i][0], cases[i][1], &why));
        assert_says(&why, cases[i][2]);
        assert_memory_equal(&config, &before, sizeof(config));
    }
    assert_true(qnpu_config_set(&config, "power-idle", "700", NULL));
    assert_null(qnpu_chip_new(&config, NULL, NULL, NULL, &why));
    assert_says(&why, "power-idle (700) is above power-limit (600)");
}

static void the_chip_describes_itself(void **state)
{
    struct rig *rig = *state;
    uint64_t name = rig_read(rig, QNPU_REG_PROFILE);

    assert_int_equal(rig_read(rig, QNPU_REG_MAGIC), QNPU_MAGIC);
    assert_memory_equal(&name, "tpu-v5e", 8);
    assert_int_equal(rig_read(rig, QNPU_REG_FW_VERSION) >> 16, QNPU_FW_MAJOR);
    assert_int_equal(rig_read(rig, QNPU_REG_FIGURE(QNPU_FIGURE_MME_MHZ)), 1500);
    assert_int_equal(rig_read(rig, QNPU_REG_FIGURE(QNPU_FIGURE_TPC_COUNT)), 7);
    assert_int_equal(rig_read(rig, QNPU_REG_FIGURE(QNPU_FIGURE_SLOTS - 1)), 0);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_SLOTS - 1), 0);
    assert_int_equal(rig->traces[QNPU_TRACE_BAD_REGISTER], 0);
}

static void registers_work_in_halves(void **state)
{
    struct rig *rig = *state;
    uint64_t arg = QNPU_REG_CMD_ARG(3);

    qnpu_chip_write(rig->chip, arg, 0x11111111, 4);
    qnpu_chip_write(rig->chip, arg + 4, 0x22222222, 4);
    assert_int_equal(rig_read(rig, arg), 0x2222222211111111);
    assert_int_equal(qnpu_chip_read(rig->chip, arg, 4), 0x11111111);
    /* Reading the low half latches the high half. */
    qnpu_chip_write(rig->chip, arg, 0x3333333300000000, 8);
    assert_int_equal(qnpu_chip_read(rig->chip, arg + 4, 4), 0x22222222);
    assert_int_equal(qnpu_chip_read(rig->chip, arg + 4, 4), 0x33333333);

    qnpu_chip_write(rig->chip, QNPU_REG_CMD, QNPU_CMD_NOP | QNPU_CMD_IRQ, 4);
    qnpu_chip_write(rig->chip, QNPU_REG_CMD + 4, 0, 4);
    AWAIT(rig->interrupts[QNPU_VECTOR_COMMAND] == 1);
    assert_int_equal(rig_read(rig, QNPU_REG_CMD_STATUS), QNPU_STATUS_OK);
    assert_int_equal(rig->traces[QNPU_TRACE_BAD_REGISTER], 0);
}

static void bad_accesses_are_traced_and_ignored(void **state)
{
    struct rig *rig = *state;

    assert_int_equal(qnpu_chip_read(rig->chip, QNPU_REG_MAGIC, 2), 0);
    assert_int_equal(qnpu_chip_read(rig->chip, QNPU_REG_MAGIC + 4, 8), 0);
    assert_int_equal(rig_read(rig, 0x7f8), 0);
    qnpu_chip_write(rig->chip, QNPU_REG_MAGIC, 0, 8);
    qnpu_chip_write(rig->chip, QNPU_REG_CONTROL, QNPU_CONTROL_RESET, 1);
    qnpu_chip_write(rig->chip, QNPU_REG_CONTROL, 9, 8);
    qnpu_chip_write(rig->chip, QNPU_REG_CONTROL, QNPU_CONTROL_BOOT, 8);
    assert_int_equal(rig->traces[QNPU_TRACE_BAD_REGISTER], 7);

    qnpu_chip_doorbell(rig->chip, QNPU_MAX_STREAMS, 1);
    qnpu_chip_doorbell(rig->chip, 77, 1);
    AWAIT(rig->traces[QNPU_TRACE_BAD_DOORBELL] == 2);
    assert_int_equal(rig_read(rig, QNPU_REG_MAGIC), QNPU_MAGIC);
    assert_runs(rig, job_new());
}

static void the_firmware_serves_only_once_booted(void **state)
{
    struct rig *rig = rig_power_on("");
    uint64_t beat = rig_read(rig, QNPU_REG_HEARTBEAT);

    assert_int_equal(rig_read(rig, QNPU_REG_FW_STATE), QNPU_FW_HALTED);
    assert_int_equal(rig_read(rig, QNPU_REG_HEARTBEAT), beat);
    assert_status(NOT_READY, rig, QNPU_CMD_NOP);
    rig_start(rig);
    assert_int_not_equal(rig_read(rig, QNPU_REG_HEARTBEAT), beat);
    assert_status(OK, rig, QNPU_CMD_NOP);
    assert_status(INVALID, rig, 0xff);
    assert_status(INVALID, rig, 1ULL << 32 | QNPU_CMD_NOP);
    rig_free(rig);
}

static void a_command_keeps_the_arguments_it_was_written_with(void **state)
{
    struct rig *rig = *state;
    uint64_t used = rig_read(rig, QNPU_REG_MEMORY_USED);

    rig_pause(rig);
    qnpu_chip_write(rig->chip, QNPU_REG_CMD_ARG(0), 64 * MIB, 8);
    qnpu_chip_write(rig->chip, QNPU_REG_CMD_ARG(1), PAGE, 8);
    qnpu_chip_write(rig->chip, QNPU_REG_CMD, QNPU_CMD_HBM_ALLOC, 8);
    qnpu_chip_write(rig->chip, QNPU_REG_CMD_ARG(1), 9 * PAGE, 8);
    qnpu_chip_write(rig->chip, QNPU_REG_CMD, QNPU_CMD_HBM_FREE, 8);
    assert_int_equal(rig_read(rig, QNPU_REG_CMD_STATUS), QNPU_STATUS_BUSY);
    qnpu_chip_resume(rig->chip);
    AWAIT(rig_read(rig, QNPU_REG_CMD_STATUS) == QNPU_STATUS_OK);
    assert_int_equal(rig_read(rig, QNPU_REG_MEMORY_USED), used + PAGE);
}

static void hbm_is_allocated_in_free_whole_pages(void **state)
{
    struct rig *rig = *state;
    uint64_t at = 64 * MIB + 60 * PAGE;

    assert_status(INVALID, rig, QNPU_CMD_HBM_ALLOC, at + 1, PAGE);
    assert_status(INVALID, rig, QNPU_CMD_HBM_ALLOC, at, 100);
    assert_status(INVALID, rig, QNPU_CMD_HBM_ALLOC, at, 0);
    assert_status(INVALID, rig, QNPU_CMD_HBM_ALLOC, RIG_HBM_SIZE, PAGE);
    assert_status(INVALID, rig, QNPU_CMD_HBM_ALLOC, at, -at);
    assert_status(OK, rig, QNPU_CMD_HBM_ALLOC, at, 200 * PAGE);
    assert_status(INVALID, rig, QNPU_CMD_HBM_ALLOC, at - PAGE, 2 * PAGE);
    assert_status(INVALID, rig, QNPU_CMD_HBM_ALLOC, at + 199 * PAGE, PAGE);
    assert_status(INVALID, rig, QNPU_CMD_HBM_FREE, at, 201 * PAGE);
    assert_status(OK, rig, QNPU_CMD_HBM_FREE, at + PAGE, 199 * PAGE);
    assert_status(INVALID, rig, QNPU_CMD_HBM_FREE, at + PAGE, PAGE);
    assert_status(OK, rig, QNPU_CMD_HBM_ALLOC, RIG_HBM_SIZE - PAGE, PAGE);
}

static void hbm_starts_as_zeros_and_goes_back_to_the_host(void **state)
{
    struct rig *rig = *state;
    uint64_t at = 64 * MIB + 5 * PAGE;

    rig->hbm[at] = 1;
    assert_status(OK, rig, QNPU_CMD_HBM_ALLOC, at, 3 * PAGE);
    assert_int_equal(rig->hbm[at], 0);
    memset(rig->hbm + at, 7, 3 * PAGE);
    assert_status(OK, rig, QNPU_CMD_HBM_FREE, at + PAGE, PAGE);
    assert_int_equal(rig->hbm[at + PAGE - 1], 7);
    assert_int_equal(rig->hbm[at + PAGE], 0);
    assert_int_equal(rig->hbm[at + 2 * PAGE], 7);
    assert_status(OK, rig, QNPU_CMD_HBM_FREE, at, PAGE);
    assert_status(OK, rig, QNPU_CMD_HBM_FREE, at + 2 * PAGE, PAGE);
    assert_int_equal(rig->discarded_offset, 64 * MIB);
    assert_int_equal(rig->discarded_size, HUGE_PAGE);
}

static void hbm_and_sram_share_the_host_memory_cap(void **state)
{
    struct rig *rig = *state;
    uint64_t ring = buffer_new(&rig->context, 2 * PAGE, IN_HOST).physical;
    uint64_t room = 8 * MIB - RIG_SRAM_SIZE - PAGE;

    assert_int_equal(rig_read(rig, QNPU_REG_MEMORY_LIMIT), 8 * MIB);
    assert_status(NO_MEMORY, rig, QNPU_CMD_HBM_ALLOC, MIB, room + PAGE);
    assert_status(OK, rig, QNPU_CMD_HBM_ALLOC, MIB, room);
    assert_status(NO_MEMORY, rig, QNPU_CMD_STREAM_CREATE, 1, 0, ring, 1, 0,
                  PAGE);
    assert_status(OK, rig, QNPU_CMD_STREAM_DESTROY, 0);
    assert_status(OK, rig, QNPU_CMD_STREAM_CREATE, 1, 0, ring, 1, 0, PAGE);
    assert_int_equal(rig_read(rig, QNPU_REG_MEMORY_USED), room + 2 * PAGE);
}

static void contexts_and_streams_check_their_arguments(void **state)
{
    struct rig *rig = *state;
    uint64_t ring = buffer_new(&rig->context, 2 * PAGE, IN_HBM).physical;
    const uint64_t good[] = {
        QNPU_CMD_STREAM_CREATE, 1, 0, ring, 32, 2, PAGE, 0, 0
    };
    const uint64_t bad[][2] = {
        { 1, 0 },
        { 1, 512 },
        { 2, 1 },
        { 2, -1 },
        { 3, ring + 16 },
        { 3, 64 * MIB },
        { 3, QNPU_PHYS_HOST },
        { 4, 0 },
        { 4, 3 },
        { 4, 64 },
        { 4, 1ULL << 57 },
        { 5, 3 },
        { 6, 100 },
        { 6, 49 * MIB },
    };
    uint64_t words[COUNT(good)];

    for (size_t i = 0; i < COUNT(bad); i++) {
        memcpy(words, good, sizeof(words));
        words[bad[i][0]] = bad[i][1];
        assert_int_equal(rig_command(rig, words), QNPU_STATUS_INVALID);
    }
    assert_int_equal(rig_command(rig, good), QNPU_STATUS_OK);
    assert_status(INVALID, rig, QNPU_CMD_CONTEXT_CREATE, 0, 0);
    assert_status(INVALID, rig, QNPU_CMD_CONTEXT_CREATE, 512, 0);
    assert_status(INVALID, rig, QNPU_CMD_CONTEXT_CREATE, 1, QNPU_PTE_VALID);
    assert_status(INVALID, rig, QNPU_CMD_TLB_FLUSH, 1);
    assert_status(INVALID, rig, QNPU_CMD_STREAM_STOP, 2);
    assert_status(INVALID, rig, QNPU_CMD_STREAM_DESTROY, -1);
    assert_status(INVALID, rig, QNPU_CMD_ENGINE_RESET, 1 << QNPU_ENGINE_COUNT);
    assert_status(OK, rig, QNPU_CMD_STREAM_DESTROY, 0);
    assert_status(INVALID, rig, QNPU_CMD_CONTEXT_DESTROY, 0);
    assert_status(OK, rig, QNPU_CMD_STREAM_DESTROY, 1);
    assert_status(OK, rig, QNPU_CMD_CONTEXT_DESTROY, 0);
    assert_status(INVALID, rig, QNPU_CMD_CONTEXT_DESTROY, 0);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_ERRORS), 0);
}

static void a_reset_ends_all_work_and_keeps_hbm(void **state)
{
    struct rig *rig = *state;
    struct buffer kept = buffer_new(&rig->context, PAGE, IN_HBM);
    uint64_t flushes = rig->flushes;

    kept.data[0] = 42;
    stream_submit(&rig->stream, job_endless());
    AWAIT(ring_load(&rig->stream.ring->started) == 1);
    assert_int_equal(rig_control(rig, QNPU_CONTROL_RESET), QNPU_FW_HALTED);
    assert_true(rig->flushes > flushes);
    assert_int_equal(rig->stream.ring->started, 1);
    assert_int_equal(rig->stream.ring->completed, 0);
    assert_int_equal(rig_read(rig, QNPU_REG_MEMORY_USED), 2 * PAGE);
    rig_start(rig);
    assert_int_equal(kept.data[0], 42);
    assert_status(INVALID, rig, QNPU_CMD_HBM_ALLOC, kept.physical, PAGE);
    assert_runs(rig, job_new());
}

static void a_wipe_and_a_pci_reset_scrub_hbm(void **state)
{
    struct rig *rig = *state;

    for (int pci = 0; pci < 2; pci++) {
        struct buffer lost = buffer_new(&rig->context, PAGE, IN_HBM);

        lost.data[0] = 42;
        stream_submit(&rig->stream, job_endless());
        if (pci) {
            rig_pci_reset(rig);
        } else {
            rig_control(rig, QNPU_CONTROL_WIPE);
        }
        assert_int_equal(rig_read(rig, QNPU_REG_FW_STATE), QNPU_FW_HALTED);
        assert_int_equal(lost.data[0], 0);
        assert_int_equal(rig_read(rig, QNPU_REG_MEMORY_USED), 0);
        rig->hbm_used = 0;
        rig_start(rig);
        assert_runs(rig, job_new());
    }
}

static void sensors_follow_the_work(void **state)
{
    struct rig *rig = *state;
    uint64_t energy;

    rig->clock_frozen = true;
    rig->clock += 60000000000;
    assert_int_equal(rig_read(rig, QNPU_REG_POWER), 100000000);
    assert_int_equal(rig_read(rig, QNPU_REG_TEMPERATURE), 35000);
    energy = rig_read(rig, QNPU_REG_ENERGY);
    rig->clock += 1000000000;
    assert_int_equal(rig_read(rig, QNPU_REG_ENERGY) - energy, 100000000);

    /* Twenty seconds of work. Clock steps between time slices count as idle. */
    rig->clock_step = 50000000;
    energy = rig_read(rig, QNPU_REG_ENERGY);
    stream_submit(&rig->stream, job_endless());
    AWAIT(ring_load(&rig->stream.ring->job_run_ns) >= 20000000000);
    rig_pause(rig);
    rig->clock_step = 0;
    assert_in_range(rig_read(rig, QNPU_REG_POWER), 400000000, 600000000);
    assert_in_range(rig_read(rig, QNPU_REG_TEMPERATURE), 60000,
                    rig_read(rig, QNPU_REG_THROTTLE_AT));
    assert_true(rig_read(rig, QNPU_REG_ENERGY) - energy >= 20 * 600000000ULL);
    assert_int_equal(rig_read(rig, QNPU_REG_THROTTLED), 0);

    rig->clock += 60000000000;
    assert_int_equal(rig_read(rig, QNPU_REG_POWER), 100000000);
    assert_int_equal(rig_read(rig, QNPU_REG_TEMPERATURE), 35000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(profiles_have_their_namesakes_peak_rates),
        cmocka_unit_test(numbers_take_suffixes_and_hexadecimal),
        cmocka_unit_test(bad_settings_are_explained_and_change_nothing),
        RIG_TEST_WITH(the_chip_describes_itself, "profile=tpu-v5e,tpc-count=7"),
        RIG_TEST(registers_work_in_halves),
        RIG_TEST(bad_accesses_are_traced_and_ignored),
        cmocka_unit_test(the_firmware_serves_only_once_booted),
        RIG_TEST(a_command_keeps_the_arguments_it_was_written_with),
        RIG_TEST(hbm_is_allocated_in_free_whole_pages),
        RIG_TEST(hbm_starts_as_zeros_and_goes_back_to_the_host),
        RIG_TEST_WITH(hbm_and_sram_share_the_host_memory_cap, "host-memory=8M"),
        RIG_TEST(contexts_and_streams_check_their_arguments),
        RIG_TEST(a_reset_ends_all_work_and_keeps_hbm),
        RIG_TEST(a_wipe_and_a_pci_reset_scrub_hbm),
        RIG_TEST(sensors_follow_the_work),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

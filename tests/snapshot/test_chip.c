/* SPDX-License-Identifier: MIT */
/*
 * Saving a chip and loading it. With a file as its argument, this writes a new
 * sample instead, which a new version of the format needs.
 */
#include "../chip/check.h"

#include "../../qemu-device/chip/state/codec.h"
#include "../../qemu-device/chip/dma/dma.h"
#include "../../qemu-device/chip/mme/product.h"
#include "../../qemu-device/chip/core/internal.h"
#include "../../qemu-device/chip/tpc/tpc.h"
#include "scene.h"

#define SAMPLE SNAPSHOT_TESTS "/version-1.state"
#define SAMPLE_STEPS 14
#define SAMPLE_FAULT "pcie-fatal,job=100"

static struct qnpu_message why;

static void assert_loads(struct rig *rig, struct state state)
{
    if (!state_load(rig, state, &why)) {
        fail_msg("%s", why.text);
    }
}

static void assert_refusal(struct rig *rig, struct state state,
                           const char *reason)
{
    assert_false(state_load(rig, state, &why));
    assert_says(&why, reason);
}

static void finish(struct rig *rig)
{
    qnpu_chip_resume(rig->chip);
    AWAIT(scene_is_over(rig));
    rig_pause(rig);
}

static void assert_right(struct rig *rig)
{
    const char *wrong = scene_check(rig);

    if (wrong) {
        fail_msg("not so: %s", wrong);
    }
}

/* A bit for each kind of record in it. */
static uint32_t kinds_in(struct state state)
{
    struct record record;
    uint32_t kinds = 0;

    for (size_t at = 0; state_next(state, &at, &record);) {
        kinds |= 1U << record.kind;
    }
    return kinds;
}

/* Frees @rig, and returns another that has its state. */
static struct rig *move(struct rig *rig, const char *settings, uint32_t *kinds)
{
    struct state state = state_save(rig);

    rig_free(rig);
    rig = paused_rig(settings);
    assert_loads(rig, state);
    if (kinds) {
        *kinds |= kinds_in(state);
    }
    free(state.bytes);
    return rig;
}

static struct rig *finish_by_moving(struct rig *rig, const char *settings,
                                    uint32_t *kinds)
{
    while (!scene_is_over(rig)) {
        rig = move(rig, settings, kinds);
        scene_step(rig);
    }
    return rig;
}

static struct rig *begin(const char *settings)
{
    struct rig *rig = paused_rig(settings);

    scene_begin(rig, rig->thread_count > 1);
    return rig;
}

static struct state save_midway(void)
{
    struct rig *rig = begin(SCENE_SETTINGS);
    struct state state;

    rig_inject(rig, SAMPLE_FAULT);
    for (unsigned i = 0; i < SAMPLE_STEPS; i++) {
        scene_step(rig);
    }
    state = state_save(rig);
    rig_free(rig);
    return state;
}

static void
jobs_saved_and_loaded_after_every_slice_give_the_same_results(void **state)
{
    const char *settings = *state;
    struct rig *still = begin(settings), *moved = begin(settings);

    finish(still);
    moved = finish_by_moving(moved, settings, NULL);
    if (!strstr(settings, "timing-only")) {
        assert_right(moved);
    }
    assert_true(rig_counter(still, QNPU_COUNTER_MODELLED_PS) > 0);
    for (unsigned i = QNPU_COUNTER_JOBS; i <= QNPU_COUNTER_NIC_RECEIVED_BYTES;
         i++) {
        assert_int_equal(rig_counter(moved, i), rig_counter(still, i));
    }
    rig_free(still);
    rig_free(moved);
}

static void a_loop_of_jumps_goes_on_after_each_move(void **state)
{
    struct rig *once = paused_rig(SCENE_SETTINGS);
    struct rig *moved = paused_rig(SCENE_SETTINGS);

    scene_begin_jumps(once, 1);
    finish(once);
    scene_begin_jumps(moved, 3);
    moved = finish_by_moving(moved, SCENE_SETTINGS, NULL);
    assert_int_equal(rig_counter(moved, QNPU_COUNTER_JOBS), 4);
    assert_int_equal(rig_counter(moved, QNPU_COUNTER_DMA_BYTES),
                     3 * rig_counter(once, QNPU_COUNTER_DMA_BYTES));
    rig_free(once);
    rig_free(moved);
}

static struct qnpu_work *work_in(struct rig *rig, unsigned engine,
                                 unsigned opcode)
{
    struct qnpu_queue *queue = &rig->chip->streams[0]->job.queues[engine];

    return queue->loaded && queue->work.header.opcode == opcode ? &queue->work
                                                                : NULL;
}

/* With pieces half as long, twice as many are done. */
static bool halve(uint64_t *piece, uint64_t *done)
{
    assert_int_equal(*piece % 2, 0);
    *piece /= 2;
    *done *= 2;
    return *done;
}

static void
packets_split_by_another_release_finish_with_that_split(void **state)
{
    struct rig *rig = begin(SCENE_SETTINGS);
    bool gemm = false, conv = false, fill = false, kernel = false;

    while (!scene_is_over(rig)) {
        struct qnpu_core **cores = rig->chip->streams[0]->tpc.cores;
        struct qnpu_work *work = work_in(rig, QNPU_ENGINE_MME, QNPU_OP_GEMM);

        if (work && !gemm) {
            gemm = halve(&work->gemm.block[2], &work->next);
        }
        work = work_in(rig, QNPU_ENGINE_MME, QNPU_OP_CONV);
        if (work && !conv) {
            work->conv.gather_weights = true;
            conv = halve(&work->conv.block[0], &work->next);
        }
        work = work_in(rig, QNPU_ENGINE_DMA0, QNPU_OP_FILL);
        if (work && !fill) {
            fill = halve(&work->copy.tile[0], &work->next);
        }
        if (cores && cores[0]->gemm_blocks_done && !kernel) {
            kernel = halve(cores[0]->gemm_block, &cores[0]->gemm_blocks_done);
        }
        rig = move(rig, SCENE_SETTINGS, NULL);
        scene_step(rig);
    }
    assert_true(gemm && conv && fill && kernel);
    assert_right(rig);
    rig_free(rig);
}

/*
 * If the saved split of the GEMM were ignored, the chip could not be saved
 * again.
 */
static void a_timing_only_chip_ends_a_gemm_that_it_never_began(void **state)
{
    struct rig *rig = begin(SCENE_SETTINGS);
    struct qnpu_core **cores = NULL;

    while (!cores || !cores[0]->gemm_blocks_done) {
        assert_false(scene_is_over(rig));
        scene_step(rig);
        cores = rig->chip->streams[0]->tpc.cores;
    }
    rig->chip->config.figures[QNPU_FIGURE_TIMING_ONLY] = 1;
    for (unsigned steps = 0; cores[0]->gemm_blocks_done; steps++) {
        assert_in_range(steps, 0, 100);
        scene_step(rig);
    }
    rig_free(rig);
}

static void
every_simd_level_splits_a_gemm_in_a_way_that_can_be_loaded(void **state)
{
    static const uint64_t sizes[] = { 1, 17, 300, 4096, 65537, 1U << 31 };
    static const unsigned dtypes[] = { QNPU_F32, QNPU_BF16, QNPU_I8 };
    const uint64_t count = QNPU_COUNT(sizes);

    for (size_t level = 0; qnpu_simd_level(level); level++) {
        for (uint64_t i = 0; i < count * count * count * QNPU_COUNT(dtypes);
             i++) {
            const QnpuSimd simd = { .level = qnpu_simd_level(level) };
            struct qnpu_work work = { 0 };
            struct qnpu_gemm *gemm = (void *)work.body;
            struct qnpu_product product = { 0 };
            uint64_t rest = i;

            product.m = gemm->m = sizes[qnpu_take_digit(&rest, count)];
            product.n = gemm->n = sizes[qnpu_take_digit(&rest, count)];
            product.k = gemm->k = sizes[qnpu_take_digit(&rest, count)];
            product.factors[QNPU_ROLE_A].dtype = dtypes[rest];
            product.factors[QNPU_ROLE_B].dtype = dtypes[rest];
            qnpu_product_split(&simd, &product, 1, work.gemm.block);
            assert_true(qnpu_gemm_apply_split(&work));
        }
    }
}

/*
 * Returns the offset of the one byte in which @rig's current state differs from
 * @state.
 */
static size_t find_change(struct rig *rig, struct state state)
{
    struct state changed = state_save(rig);
    size_t at = 0;

    while (changed.bytes[at] == state.bytes[at]) {
        assert_true(++at < state.size);
    }
    free(changed.bytes);
    return at;
}

static void a_split_that_the_engine_cannot_run_is_refused(void **state)
{
    struct rig *rig = begin(SCENE_SETTINGS);
    struct qnpu_work *gemm, *conv, *fill;
    struct qnpu_work bad;
    struct state saved;

    while (!work_in(rig, QNPU_ENGINE_DMA0, QNPU_OP_FILL)) {
        scene_step(rig);
    }
    fill = work_in(rig, QNPU_ENGINE_DMA0, QNPU_OP_FILL);
    bad = *fill;
    bad.copy.tile[1] = 5;
    assert_false(qnpu_copy_apply_split(&bad));
    bad = *fill;
    bad.copy.across = QNPU_DIMS;
    assert_false(qnpu_copy_apply_split(&bad));

    gemm = work_in(rig, QNPU_ENGINE_MME, QNPU_OP_GEMM);
    assert_non_null(gemm);
    bad = *gemm;
    bad.gemm.block[0] = QNPU_GEMM_MAX_CARRY;
    assert_false(qnpu_gemm_apply_split(&bad));
    bad = *gemm;
    bad.gemm.block[2]++;
    assert_false(qnpu_gemm_apply_split(&bad));

    while (!work_in(rig, QNPU_ENGINE_MME, QNPU_OP_CONV)) {
        scene_step(rig);
    }
    conv = work_in(rig, QNPU_ENGINE_MME, QNPU_OP_CONV);
    bad = *conv;
    bad.conv.gather_input = true;
    bad.conv.block[0] = MIB;
    assert_false(qnpu_conv_apply_split(&bad));
    bad = *conv;
    bad.conv.block[1] = UINT64_C(1) << 40;
    assert_false(qnpu_conv_apply_split(&bad));

    /* The depthwise flag is saved two bytes before gather_weights. */
    rig->clock_frozen = true;
    rig->clock_step = 0;
    saved = state_save(rig);
    conv->conv.gather_weights = true;
    saved.bytes[find_change(rig, saved) - 2] = true;
    assert_refusal(rig, saved, "the engine cannot run the packet's split");
    free(saved.bytes);
    rig_free(rig);
}

/* A frame's delay follows the real clock, so this may take several tries. */
static void every_kind_of_record_is_loaded_held_frames_included(void **state)
{
    const uint32_t all = (1U << QNPU_RECORD_KINDS) - 1;
    uint32_t kinds = 0;

    for (unsigned round = 0; round < 100 && kinds != all; round++) {
        struct rig *rig = begin(SCENE_SETTINGS);

        rig_inject(rig, "link-delay,value=20000");
        rig_inject(rig, "link-reorder,rate=1");
        rig = finish_by_moving(rig, SCENE_SETTINGS, &kinds);
        assert_true(
            qnpu_chip_fault_status(rig->chip, QNPU_FAULT_LINK_DELAY).fired);
        assert_true(
            qnpu_chip_fault_status(rig->chip, QNPU_FAULT_LINK_REORDER).fired);
        assert_right(rig);
        rig_free(rig);
    }
    assert_int_equal(kinds, all);
}

static void a_chip_can_go_back_to_an_earlier_state(void **state)
{
    struct state midway = save_midway();
    struct rig *rig = begin(SCENE_SETTINGS);

    for (int round = 0; round < 2; round++) {
        finish(rig);
        assert_right(rig);
        assert_loads(rig, midway);
        assert_false(scene_is_over(rig));
    }
    free(midway.bytes);
    rig_free(rig);
}

static void the_sample_of_version_1_runs_to_its_end(void **state)
{
    static uint8_t bytes[128 << 10];
    struct rig *rig = paused_rig(SCENE_SETTINGS);
    FILE *file = fopen(SAMPLE, "rb");

    assert_non_null(file);
    assert_loads(rig,
                 (struct state){ bytes, fread(bytes, 1, sizeof(bytes), file) });
    fclose(file);
    assert_false(scene_is_over(rig));
    finish(rig);
    assert_right(rig);
    for (unsigned fault = 0; fault < QNPU_FAULT_END; fault++) {
        assert_int_equal(qnpu_chip_fault_status(rig->chip, fault).armed,
                         fault == QNPU_FAULT_PCIE_FATAL);
    }
    rig_free(rig);
}

static void armed_faults_and_hangs_survive_a_save(void **state)
{
    struct rig *rig = begin(SCENE_SETTINGS);

    rig_inject(rig, "hang,job=4");
    rig_inject(rig, "ecc-uncorrected,value=0x8000000");
    rig_inject(rig, "overheat,value=111");
    while (!qnpu_chip_fault_status(rig->chip, QNPU_FAULT_HANG).active) {
        assert_false(scene_is_over(rig));
        rig = move(rig, SCENE_SETTINGS, NULL);
        scene_step(rig);
    }
    rig = move(rig, SCENE_SETTINGS, NULL);
    assert_int_equal(rig_counter(rig, QNPU_COUNTER_JOBS), 2);
    assert_true(qnpu_chip_fault_status(rig->chip, QNPU_FAULT_HANG).active);
    assert_true(
        qnpu_chip_fault_status(rig->chip, QNPU_FAULT_ECC_UNCORRECTED).active);
    assert_int_equal(rig_read(rig, QNPU_REG_TEMPERATURE), 111000);
    assert_int_equal(rig_read(rig, QNPU_REG_EVENT), QNPU_EVENT_ECC_UNCORRECTED);
    assert_int_equal(rig_read(rig, QNPU_REG_EVENT_VALUE), 0x8000000);
    assert_int_equal(rig_read(rig, QNPU_REG_EVENT), QNPU_EVENT_THROTTLE);
    assert_true(qnpu_chip_clear_fault(rig->chip, "all", NULL));
    finish(rig);
    assert_right(rig);
    rig_free(rig);
}

static void a_command_that_was_written_is_answered_after_the_load(void **state)
{
    struct rig *rig = begin(SCENE_SETTINGS);
    uint64_t used = rig_read(rig, QNPU_REG_MEMORY_USED);

    qnpu_chip_write(rig->chip, QNPU_REG_CMD_ARG(0), 64 * MIB, 8);
    qnpu_chip_write(rig->chip, QNPU_REG_CMD_ARG(1), PAGE, 8);
    qnpu_chip_write(rig->chip, QNPU_REG_CMD, QNPU_CMD_HBM_ALLOC, 8);
    rig = move(rig, SCENE_SETTINGS, NULL);
    assert_int_equal(rig_read(rig, QNPU_REG_CMD_STATUS), QNPU_STATUS_BUSY);
    finish(rig);
    assert_int_equal(rig_read(rig, QNPU_REG_CMD_STATUS), QNPU_STATUS_OK);
    assert_int_equal(rig_read(rig, QNPU_REG_MEMORY_USED), used + PAGE);
    rig_free(rig);
}

static void sensors_go_on_from_where_they_were_on_any_clock(void **state)
{
    static const unsigned sensors[] = { QNPU_REG_ENERGY, QNPU_REG_POWER,
                                        QNPU_REG_TEMPERATURE };
    struct rig *rig = begin(SCENE_SETTINGS),
               *other = paused_rig(SCENE_SETTINGS);
    struct state saved;

    finish(rig);
    rig->clock_frozen = other->clock_frozen = true;
    rig->clock_step = other->clock_step = 0;
    other->clock = 1;
    saved = state_save(rig);
    assert_loads(other, saved);
    assert_true(rig_read(rig, QNPU_REG_ENERGY) > 0);
    for (unsigned i = 0; i < QNPU_COUNT(sensors); i++) {
        assert_int_equal(rig_read(other, sensors[i]),
                         rig_read(rig, sensors[i]));
    }
    free(saved.bytes);
    rig_free(rig);
    rig_free(other);
}

static size_t size_now(struct rig *rig)
{
    struct state saved;

    rig_pause(rig);
    saved = state_save(rig);
    qnpu_chip_resume(rig->chip);
    free(saved.bytes);
    return saved.size;
}

static void the_size_follows_what_is_allocated_and_written(void **state)
{
    struct rig *rig = *state;
    size_t idle = size_now(rig);

    assert_in_range(idle, 1, 2 * PAGE);
    memset(rig->hbm + 128 * MIB, 1, MIB);
    assert_in_range(size_now(rig), 1, idle + 64);
    assert_status(OK, rig, QNPU_CMD_HBM_ALLOC, 128 * MIB, 64 * MIB);
    assert_in_range(size_now(rig), idle, idle + 2 * PAGE);
    memset(rig->hbm + 128 * MIB, 1, 3 * MIB);
    assert_in_range(size_now(rig), 3 * MIB, 3 * MIB + idle + 2 * PAGE);
}

static void another_configuration_is_refused_by_name(void **state)
{
    static const char *const cases[][2] = {
        { "profile=tpu-v4," SCENE_SETTINGS,
          "profile=gaudi2, but this device has profile=tpu-v4" },
        { SCENE_SETTINGS ",threads=2", "threads=1, but this device has" },
        { SCENE_SETTINGS ",chip-id=1", "chip-id=0, but this device has" },
        { SCENE_SETTINGS ",host-memory=1M", "than host-memory=1048576 allows" },
    };
    struct state midway = save_midway();
    struct rig *rig;

    for (unsigned i = 0; i < QNPU_COUNT(cases); i++) {
        rig = paused_rig(cases[i][0]);
        assert_refusal(rig, midway, cases[i][1]);
        rig_free(rig);
    }
    rig = paused_rig(SCENE_SETTINGS ",hbm-efficiency=1,host-memory=8M");
    assert_loads(rig, midway);
    *(char *)memmem(midway.bytes, midway.size, "portable", 8) = 'P';
    assert_refusal(rig, midway, "simd=Portable, but this device has");
    free(midway.bytes);
    rig_free(rig);
}

static void a_state_that_is_cut_short_leaves_a_chip_as_new(void **state)
{
    struct state midway = save_midway();
    struct rig *rig = paused_rig(SCENE_SETTINGS);
    struct record record;

    for (size_t at = 0; state_next(midway, &at, &record);) {
        assert_refusal(rig, (struct state){ midway.bytes, at - 1 },
                       "cut short");
        assert_int_equal(rig_read(rig, QNPU_REG_MEMORY_USED), 0);
        assert_int_equal(rig_read(rig, QNPU_REG_FW_STATE), QNPU_FW_HALTED);
    }
    assert_null(rig_take_frame(rig));
    scene_begin(rig, false);
    finish(rig);
    assert_right(rig);
    free(midway.bytes);
    rig_free(rig);
}

static size_t find_record(struct state state, unsigned kind)
{
    struct record record;
    size_t start = 0;

    for (size_t at = 0; state_next(state, &at, &record); start = at) {
        if (record.kind == kind) {
            return start;
        }
    }
    fail_msg("no record is of kind %u", kind);
    return 0;
}

static void damage_and_later_releases_are_refused_with_the_cause(void **state)
{
    /* Byte @at of a record becomes @value. Its fields begin at 12. */
    static const struct {
        unsigned kind, at, value;
        const char *reason;
    } cases[] = {
        { QNPU_RECORD_CONFIG, 12, 2, "has version 2" },
        { QNPU_RECORD_SENSORS, 0, 99,
          "later release: no record is of kind 99" },
        { QNPU_RECORD_STREAM, 5, 99, "stream 25344 is out of place" },
        { QNPU_RECORD_HBM, 11, 1, "in HBM chunk 0, the record is too long" },
        { QNPU_RECORD_STREAM, 12, 1, "the context does not exist" },
        { QNPU_RECORD_JOB, 12, 5, "turn is 5, and can be at most 4" },
    };
    struct state midway = save_midway();
    struct rig *rig = paused_rig(SCENE_SETTINGS);

    for (unsigned i = 0; i < QNPU_COUNT(cases); i++) {
        uint8_t *byte =
            midway.bytes + find_record(midway, cases[i].kind) + cases[i].at;
        uint8_t kept = *byte;

        *byte = cases[i].value;
        assert_refusal(rig, midway, cases[i].reason);
        *byte = kept;
    }
    state_splice(&midway, find_record(midway, QNPU_RECORD_END), 0, 0, "\1", 1);
    assert_refusal(rig, midway, "has fields that are not known");
    free(midway.bytes);
    rig_free(rig);
}

static void fields_that_an_older_state_lacks_are_zero(void **state)
{
    struct state midway = save_midway();
    struct rig *rig = paused_rig(SCENE_SETTINGS);
    size_t start = find_record(midway, QNPU_RECORD_SCHEDULER), end = start;
    struct record record;

    state_next(midway, &end, &record);
    state_splice(&midway, start, 1, record.size - 1, "", 0);
    assert_loads(rig, midway);
    finish(rig);
    assert_right(rig);
    free(midway.bytes);
    rig_free(rig);
}

static int write_sample(const char *path)
{
    struct state midway = save_midway();
    FILE *file = fopen(path, "wb");

    REQUIRE(file && fwrite(midway.bytes, midway.size, 1, file) &&
            !fclose(file));
    free(midway.bytes);
    return 0;
}

#define MOVING(settings)                                                   \
    {                                                                      \
        "jobs_saved_and_loaded_after_every_slice_give_the_same_results "   \
        "(" settings ")",                                                  \
            jobs_saved_and_loaded_after_every_slice_give_the_same_results, \
            NULL, NULL, (void *)(settings)                                 \
    }

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        MOVING(SCENE_SETTINGS),
        MOVING("chips=2,threads=3"),
        MOVING("chips=2,check=on"),
        MOVING("chips=2,timing-only=on"),
        cmocka_unit_test(a_loop_of_jumps_goes_on_after_each_move),
        cmocka_unit_test(
            packets_split_by_another_release_finish_with_that_split),
        cmocka_unit_test(a_timing_only_chip_ends_a_gemm_that_it_never_began),
        cmocka_unit_test(
            every_simd_level_splits_a_gemm_in_a_way_that_can_be_loaded),
        cmocka_unit_test(a_split_that_the_engine_cannot_run_is_refused),
        cmocka_unit_test(every_kind_of_record_is_loaded_held_frames_included),
        cmocka_unit_test(a_chip_can_go_back_to_an_earlier_state),
        cmocka_unit_test(the_sample_of_version_1_runs_to_its_end),
        cmocka_unit_test(armed_faults_and_hangs_survive_a_save),
        cmocka_unit_test(a_command_that_was_written_is_answered_after_the_load),
        cmocka_unit_test(sensors_go_on_from_where_they_were_on_any_clock),
        RIG_TEST(the_size_follows_what_is_allocated_and_written),
        cmocka_unit_test(another_configuration_is_refused_by_name),
        cmocka_unit_test(a_state_that_is_cut_short_leaves_a_chip_as_new),
        cmocka_unit_test(damage_and_later_releases_are_refused_with_the_cause),
        cmocka_unit_test(fields_that_an_older_state_lacks_are_zero),
    };

    return argc > 1 ? write_sample(argv[1])
                    : cmocka_run_group_tests(tests, NULL, NULL);
}

/* SPDX-License-Identifier: MIT */
/*
 * Time slicing, pausing and sleep. The rig's clock moves in fixed steps here,
 * so the host's load changes no result.
 */
#include "check.h"

#include <time.h>

#include "riscv.h"

#define SRAM QNPU_SRAM_BASE
#define STEP_NS 500000
#define MS 1000000ULL
#define HUGE_SIZE (1ULL << 62)

static uint64_t run_ns(const struct stream *stream)
{
    return ring_load(&stream->ring->job_run_ns);
}

static struct job *huge_job(struct rig *rig, int kind)
{
    struct buffer data = buffer_new(&rig->context, 64 * PAGE, IN_SCATTERED_HBM);
    struct qnpu_matrix in = { QNPU_F32, 0, { .addr = SRAM } };
    struct qnpu_gemm gemm = { .m = 1,
                              .n = 1,
                              .k = 1,
                              .batch = { 1, 1, 1 },
                              .a = in,
                              .b = in,
                              .c = { QNPU_F32, 0, { .addr = SRAM + 64 } } };
    struct kernel kernel = { { kind == 4 ? RV_RET : rv_jal(ZERO, 0) }, 1 };
    struct qnpu_launch launch =
        kernel_launch(&kernel, &data, kind == 3 ? 1 : -1);
    struct job *job = job_new();

    switch (kind) {
    case 0:
        return job_endless();
    case 1:
        EMIT(job, DMA0, COPY, qnpu_copy, 8, 0, { -1, -1, -1, -1, -1 },
             { .addr = SRAM }, { .addr = data.va });
        return job;
    case 2:
        EMIT(job, DMA1, GATHER, qnpu_indexed, QNPU_I32, 0, -1, 8, 1,
             { SRAM, 0 }, { SRAM, 0 }, { data.va, 0 });
        return job;
    case 3:
    case 4:
    case 5:
        job_launch(job, &launch, NULL);
        return job;
    case 6:
        gemm.k = -1;
        break;
    case 7:
        gemm.batch[0] = gemm.batch[2] = HUGE_SIZE;
        break;
    case 8:
        gemm.m = gemm.n = gemm.k = HUGE_SIZE;
        break;
    case 9:
        gemm.m = gemm.n = -1;
        gemm.k = 0;
        break;
    default:
        return NULL;
    }
    job_packet(job, MME, QNPU_OP_GEMM, &gemm, sizeof(gemm));
    return job;
}

static void endless_work_lets_others_in_and_can_be_stopped(void **state)
{
    struct rig *rig = *state;
    unsigned threads = rig->thread_count;
    struct stream hog;
    struct job *job;

    stream_create(&rig->context, &hog, QNPU_PRIORITY_HIGH);
    for (int kind = 0; (job = huge_job(rig, kind)); kind++) {
        struct qnpu_error error;

        /* Threads would race for the one element that these write. */
        if (threads > 1 && (kind == 1 || kind >= 7)) {
            continue;
        }
        stream_submit(&hog, job);
        AWAIT(ring_load(&hog.ring->started) == hog.submitted);
        assert_runs(rig, job_new());
        assert_status(OK, rig, QNPU_CMD_STREAM_STOP, hog.id);
        assert_true(stream_stopped(&hog));
        error = stream_finish(&hog);
        assert_error(error, STOPPED, 0, 0);
        assert_int_not_equal(error.engine, QNPU_ENGINE_NONE);
        assert_int_not_equal(error.packet, 0);
    }
}

static void slices_end_even_if_the_clock_stands_still(void **state)
{
    struct rig *rig = *state;
    struct stream hog;

    rig->clock_frozen = true;
    stream_create(&rig->context, &hog, QNPU_PRIORITY_NORMAL);
    stream_submit(&hog, job_endless());
    AWAIT(ring_load(&hog.ring->started));
    assert_runs(rig, job_new());
}

static void priorities_share_by_weight_however_many_streams(void **state)
{
    static const unsigned priorities[] = { 0, 1, 2, 2, 2, 2 };
    struct stream streams[COUNT(priorities)];
    struct rig *rig = *state;
    uint64_t low;

    rig->clock_step = STEP_NS;
    for (size_t i = 0; i < COUNT(streams); i++) {
        stream_create(&rig->context, &streams[i], priorities[i]);
    }
    rig_pause(rig);
    for (size_t i = 0; i < COUNT(streams); i++) {
        stream_submit(&streams[i], job_endless());
    }
    qnpu_chip_resume(rig->chip);
    AWAIT(run_ns(&streams[0]) >= 100 * MS);
    rig_pause(rig);
    low = run_ns(&streams[0]);
    /* Each high-priority stream gets four times the low-priority one's time. */
    for (size_t i = 1; i < COUNT(streams); i++) {
        assert_in_range(100 * run_ns(&streams[i]) / low, 370, 430);
    }
}

static void a_newly_rung_stream_gets_the_next_slice(void **state)
{
    struct rig *rig = *state;
    struct stream hogs[8], late;

    rig->clock_step = STEP_NS;
    for (size_t i = 0; i < COUNT(hogs); i++) {
        stream_create(&rig->context, &hogs[i], QNPU_PRIORITY_NORMAL);
    }
    rig_pause(rig);
    for (size_t i = 0; i < COUNT(hogs); i++) {
        stream_submit(&hogs[i], job_endless());
    }
    qnpu_chip_resume(rig->chip);
    AWAIT(run_ns(&hogs[7]) >= 20 * MS);
    for (unsigned priority = 0; priority < QNPU_PRIORITY_COUNT; priority++) {
        uint64_t slices;

        stream_create(&rig->context, &late, priority);
        rig_pause(rig);
        slices = rig->slices;
        stream_submit(&late, job_new());
        qnpu_chip_resume(rig->chip);
        assert_int_equal(stream_finish(&late).error_class, 0);
        assert_int_equal(rig->slice_of_last_job_end, slices + 1);
    }
}

static void a_contended_slice_lasts_about_two_milliseconds(void **state)
{
    struct rig *rig = *state;
    struct stream other;
    uint64_t slices;

    rig->clock_step = 50000;
    stream_create(&rig->context, &other, QNPU_PRIORITY_NORMAL);
    rig_pause(rig);
    slices = rig->slices;
    stream_submit(&rig->stream, job_endless());
    stream_submit(&other, job_endless());
    qnpu_chip_resume(rig->chip);
    AWAIT(run_ns(&other) >= 40 * MS);
    rig_pause(rig);
    assert_in_range((run_ns(&other) + run_ns(&rig->stream)) /
                        (rig->slices - slices),
                    19 * MS / 10, 25 * MS / 10);
}

static void a_busy_queue_does_not_starve_the_others(void **state)
{
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);
    struct job *job = job_endless();

    EMIT(job, DMA1, STORE, qnpu_store, out.va, 1);
    stream_submit(&rig->stream, job);
    AWAIT(buffer_word(&out, 0));
    assert_false(stream_done(&rig->stream));
}

/* The job makes no progress, and is not charged for the time that passes. */
static void assert_parked(struct rig *rig)
{
    uint64_t slices = rig->slices, maps = rig->maps, ran = run_ns(&rig->stream);

    stream_ring(&rig->stream);
    rig->clock += 1000000 * MS;
    sleep_ms(20);
    assert_int_equal(rig->slices, slices);
    assert_int_equal(rig->maps, maps);
    assert_int_equal(run_ns(&rig->stream), ran);
}

static void pause_and_suspend_park_a_job_at_no_cost_to_it(void **state)
{
    struct rig *rig = *state;
    uint64_t ran;

    rig->clock_step = STEP_NS;
    assert_false(qnpu_chip_wait_paused(rig->chip, 1000));
    stream_submit(&rig->stream, job_endless());
    AWAIT(run_ns(&rig->stream));
    rig_pause(rig);
    rig_pause(rig);
    qnpu_chip_resume(rig->chip);
    assert_parked(rig);
    qnpu_chip_resume(rig->chip);

    assert_status(OK, rig, QNPU_CMD_SUSPEND);
    assert_parked(rig);
    ran = run_ns(&rig->stream);
    assert_status(OK, rig, QNPU_CMD_RESUME);
    AWAIT(run_ns(&rig->stream) > ran);
    assert_true(run_ns(&rig->stream) < 1000000 * MS);
}

static uint64_t cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* Otherwise a watchdog would detect an endless job late, or never. */
static void endless_work_is_charged_whichever_thread_runs_it(void **state)
{
    struct rig *rig = *state;

    for (int kind = 2; kind <= 6; kind++) {
        uint64_t before = cpu_ns();

        stream_submit(&rig->stream, huge_job(rig, kind));
        AWAIT(run_ns(&rig->stream) >= 60 * MS);
        rig_pause(rig);
        assert_in_range(cpu_ns() - before, 0,
                        2 * rig->thread_count * run_ns(&rig->stream));
        qnpu_chip_resume(rig->chip);
        stream_renew(&rig->stream);
    }
}

static void an_idle_chip_uses_no_cpu(void **state)
{
    struct rig *rig = *state;
    struct buffer data = buffer_new(&rig->context, 8 * MIB, IN_HBM);
    uint64_t before, reads;

    assert_runs(rig, copy_job(data.va, data.va + 4 * MIB, 4 * MIB));
    assert_status(OK, rig, QNPU_CMD_NOP);
    before = cpu_ns();
    reads = rig->clock_reads;
    sleep_ms(300);
    /* One spinning thread would use far more, even on a loaded machine. */
    assert_in_range(cpu_ns() - before, 0, 15 * MS);
    assert_int_equal(rig->clock_reads, reads);
}

static void no_doorbell_is_lost_as_the_chip_falls_asleep(void **state)
{
    struct rig *rig = *state;

    for (int round = 0; round < 1000; round++) {
        uint64_t until = real_ns() + random_below(100000);

        while (real_ns() < until) {
        }
        assert_runs(rig, job_new());
    }
}

static void every_stream_can_be_busy_at_once(void **state)
{
    static struct stream streams[511];
    struct rig *rig = *state;
    struct buffer out = buffer_new(&rig->context, PAGE, IN_HBM);

    for (size_t i = 0; i < COUNT(streams); i++) {
        stream_create(&rig->context, &streams[i], i % QNPU_PRIORITY_COUNT);
    }
    rig_pause(rig);
    for (size_t i = 0; i < COUNT(streams); i++) {
        stream_submit(&streams[i], store_job(out.va + 8 * i, i));
    }
    qnpu_chip_resume(rig->chip);
    for (size_t i = 0; i < COUNT(streams); i++) {
        assert_int_equal(stream_finish(&streams[i]).error_class, 0);
        assert_int_equal(buffer_word(&out, i), i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST_WITH(endless_work_lets_others_in_and_can_be_stopped,
                      "threads=1"),
        RIG_TEST_WITH(endless_work_lets_others_in_and_can_be_stopped,
                      "threads=3"),
        RIG_TEST(slices_end_even_if_the_clock_stands_still),
        RIG_TEST(priorities_share_by_weight_however_many_streams),
        RIG_TEST(a_newly_rung_stream_gets_the_next_slice),
        RIG_TEST(a_contended_slice_lasts_about_two_milliseconds),
        RIG_TEST(a_busy_queue_does_not_starve_the_others),
        RIG_TEST(pause_and_suspend_park_a_job_at_no_cost_to_it),
        RIG_TEST_WITH(endless_work_is_charged_whichever_thread_runs_it,
                      "threads=3"),
        RIG_TEST_WITH(an_idle_chip_uses_no_cpu, "threads=2"),
        RIG_TEST(no_doorbell_is_lost_as_the_chip_falls_asleep),
        RIG_TEST_WITH(every_stream_can_be_busy_at_once, "host-memory=1G"),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

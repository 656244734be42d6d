/* SPDX-License-Identifier: MIT */
/* The decisions that the kernel driver and the sim backend share. */
#include "qnpu/driver/policy.h"

#include "../support/device.h"

#define SECOND (1000 * QNPU_NS_PER_MS)
#define SLOTS 128

static void a_valid_header_is_accepted_and_a_corrupt_one_is_not(void **state)
{
    random_seed(1);
    for (int round = 0; round < 10000; round++) {
        struct qnpu_ring_known known = { .first = random_bits() % 1000,
                                         .slots = SLOTS,
                                         .user_mode = round % 2 };
        struct qnpu_ring_reading good = { .state = random_bits() % 2 }, bad;

        known.completed = known.first + random_bits() % 1000;
        good.completed = known.completed + random_bits() % 100;
        good.started = good.completed + random_bits() % 2;
        good.counted = good.completed - known.first;
        known.queued = known.user_mode ? 0 : good.started + random_bits() % 20;
        assert_true(qnpu_reading_is_plausible(&known, &good));

        bad = good;
        bad.state = QNPU_STREAM_STOPPED + 1;
        assert_false(qnpu_reading_is_plausible(&known, &bad));
        bad = good;
        bad.completed = known.completed - 1;
        assert_false(qnpu_reading_is_plausible(&known, &bad));
        bad = good;
        bad.started = ++bad.completed;
        assert_false(qnpu_reading_is_plausible(&known, &bad));
        bad = good;
        bad.started = good.completed + SLOTS + 1;
        assert_false(qnpu_reading_is_plausible(&known, &bad));
    }
}

static void a_record_needs_a_real_class_and_engine(void **state)
{
    struct drm_qnpu_error error = { .error_class = QNPU_ERROR_DMA,
                                    .engine = QNPU_ENGINE_NONE };

    assert_true(qnpu_error_is_plausible(&error));
    error.engine = 77;
    assert_false(qnpu_error_is_plausible(&error));
    error = (struct drm_qnpu_error){ .error_class = QNPU_ERROR_NONE };
    assert_false(qnpu_error_is_plausible(&error));
    error.error_class = QNPU_ERROR_END;
    assert_false(qnpu_error_is_plausible(&error));
}

static void
a_waiting_job_survives_three_resets_and_an_idle_stream_any(void **state)
{
    const struct qnpu_ring_known idle = { .queued = 5, .completed = 5 };
    const struct qnpu_ring_known waiting = { .queued = 6, .completed = 5 };
    const struct qnpu_ring_known user = { .completed = 5, .user_mode = true };
    unsigned replays = 0;

    assert_false(qnpu_survives_reset(&user, 5, &replays));
    assert_false(qnpu_survives_reset(&waiting, 6, &replays));
    for (int reset = 1; reset <= 5; reset++) {
        assert_true(qnpu_survives_reset(&idle, 5, &replays));
        assert_int_equal(qnpu_survives_reset(&waiting, 5, &replays),
                         reset <= 3);
    }
}

/* With a budget of 1 s and 10 streams, so a stall may last 7 s. 0 for never. */
static unsigned ticks_until_overdue(uint64_t tick_ns, uint64_t run_ns_per_tick)
{
    const struct qnpu_tick tick = { tick_ns, 1000, 10 };
    const struct qnpu_ring_known known = { .queued = 1 };
    struct qnpu_watch watch = { 0 };

    for (unsigned i = 0; i < 10000; i++) {
        if (qnpu_job_is_overdue(&watch, &tick, &known, true,
                                i * run_ns_per_tick)) {
            return i;
        }
    }
    return 0;
}

static void a_job_is_overdue_by_its_run_time_or_by_a_stall(void **state)
{
    assert_int_equal(ticks_until_overdue(SECOND / 10, SECOND / 10), 11);
    assert_int_equal(ticks_until_overdue(SECOND / 10, SECOND / 1000), 1001);
    assert_int_equal(ticks_until_overdue(SECOND / 10, 1), 0);
    assert_int_equal(ticks_until_overdue(SECOND / 10, 0), 71);
    assert_int_equal(ticks_until_overdue(SECOND / 50, 0), 351);
}

static void a_pause_counts_as_one_step_of_a_stall(void **state)
{
    assert_int_equal(ticks_until_overdue(3600 * SECOND, 0), 71);
}

static void a_stream_is_stopped_by_the_mildest_step_that_works(void **state)
{
    static const struct {
        int results[4];
        /* A digit for each step that is taken. */
        const char *steps;
    } cases[] = {
        { { 0 }, "0" },
        { { -ETIMEDOUT }, "03" },
        { { -EBUSY, 0, 0 }, "012" },
        { { -EBUSY, -EBUSY }, "013" },
        { { -EBUSY, 0, -EBUSY }, "0123" },
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        enum qnpu_halt_step step = QNPU_HALT_COMMAND;

        for (size_t n = 0; cases[i].steps[n]; n++) {
            assert_int_equal(step, cases[i].steps[n] - '0');
            step = qnpu_next_halt_step(step, cases[i].results[n]);
        }
        assert_int_equal(step, QNPU_HALT_DONE);
    }
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_valid_header_is_accepted_and_a_corrupt_one_is_not),
        cmocka_unit_test(a_record_needs_a_real_class_and_engine),
        cmocka_unit_test(
            a_waiting_job_survives_three_resets_and_an_idle_stream_any),
        cmocka_unit_test(a_job_is_overdue_by_its_run_time_or_by_a_stall),
        cmocka_unit_test(a_pause_counts_as_one_step_of_a_stall),
        cmocka_unit_test(a_stream_is_stopped_by_the_mildest_step_that_works),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

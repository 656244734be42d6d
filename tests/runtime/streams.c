/* SPDX-License-Identifier: MIT */
/* Streams and events of every kind: order, waits, failures and threads. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs.h"
#include "qnpu/stream.h"

static void jobs_run_in_order_far_past_the_size_of_the_ring(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *value = new_buffer(f->device, 8);
    struct accel_cmdbuf *cmdbuf = new_adder(f->device, value);
    uint64_t expected = 0;

    /*
     * Computes value = 3 * value + parameter, so the result depends on the
     * order of the jobs.
     */
    patch(cmdbuf, DMA, qnpu_store, value, REGISTER, 0, 2);
    for (uint64_t i = 0; i < 1500; i++) {
        assert_ok(submit_params(f->stream, cmdbuf, &i, 1));
        expected = 3 * expected + i;
    }
    accel_cmdbuf_destroy(cmdbuf);
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(value, 0), expected);
    assert_int_equal(stream_counter(f->stream, "jobs"), 1500);
    accel_buffer_destroy(value);
}

static void parameters_are_never_overwritten_before_they_are_read(void **state)
{
    static uint64_t params[QNPU_JOB_MAX_PARAMS];
    struct fixture *f = *state;
    struct accel_buffer *sum = new_buffer(f->device, 8);
    struct accel_cmdbuf *cmdbuf = new_adder(f->device, sum);
    uint64_t expected = 0;

    for (int i = 0; i < 120; i++) {
        size_t count =
            i % 40 ? 1 + random_below(COUNT(params) >> (i % 6)) : COUNT(params);

        params[0] = random_bits();
        expected += params[0];
        assert_ok(submit_params(f->stream, cmdbuf, params, count));
    }
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(sum, 0), expected);
    accel_cmdbuf_destroy(cmdbuf);
    accel_buffer_destroy(sum);
}

static void a_wait_times_out_and_the_work_goes_on(void **state)
{
    struct fixture *f = *state;
    struct hold hold = hold_stream(f->device, f->stream);
    struct accel_event *event = record(f->stream);

    assert_fails(accel_stream_synchronize(f->stream, 0), ACCEL_ERROR_TIMEOUT,
                 "timed out");
    assert_fails(accel_stream_synchronize(f->stream, 5 * MS),
                 ACCEL_ERROR_TIMEOUT, NULL);
    assert_fails(accel_event_wait(event, 1), ACCEL_ERROR_TIMEOUT, NULL);
    hold_release(&hold);
    assert_ok(accel_event_wait(event, ACCEL_FOREVER - 1));
    assert_ok(accel_stream_synchronize(f->stream, ACCEL_FOREVER));
    assert_ok(accel_event_wait(event, 0));
    accel_event_destroy(event);
    hold_free(&hold);
}

static void a_queued_job_keeps_its_buffers(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *dst = new_buffer(f->device, 8);
    struct hold hold = hold_stream(f->device, f->stream);
    struct accel_cmdbuf *cmdbuf = new_cmdbuf(f->device);
    struct accel_buffer *src = new_buffer_of(f->device, &(uint64_t){ 42 }, 8);
    struct accel_buffer *many[1100];
    struct accel_job job = { sizeof(job), cmdbuf, NULL, 0, many, COUNT(many) };
    uint64_t used;

    assert_ok(accel_stream_copy(f->stream, dst, 0, src, 0, 8));
    accel_buffer_destroy(src);
    src = new_buffer(f->device, MIB);
    for (size_t i = 0; i < COUNT(many); i++) {
        many[i] = src;
    }
    emit(cmdbuf, DMA, STORE, qnpu_store, accel_buffer_address(src), 1);
    assert_ok(accel_stream_submit(f->stream, &job));
    used = memory_info(f->device).hbm_used;
    accel_cmdbuf_destroy(cmdbuf);
    accel_buffer_destroy(src);
    assert_int_equal(memory_info(f->device).hbm_used, used);

    hold_release(&hold);
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(dst, 0), 42);
    assert_in_range(memory_info(f->device).hbm_used, 0, used - MIB);
    accel_buffer_destroy(dst);
    hold_free(&hold);
}

static void a_failure_cancels_what_is_behind_it_until_reported(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *words = new_buffer(f->device, 16);
    uint64_t address = accel_buffer_address(words);
    struct hold hold = hold_stream(f->device, f->stream);
    struct accel_event *before, *after, *late;

    assert_ok(submit_store(f, f->stream, address, 1));
    before = record(f->stream);
    assert_ok(submit_store(f, f->stream, BAD_ADDRESS, 1));
    assert_ok(submit_store(f, f->stream, address + 8, 2));
    after = record(f->stream);
    hold_release(&hold);

    assert_fails(accel_event_wait(after, PATIENCE), ACCEL_ERROR_JOB_FAILED,
                 "unmapped address");
    assert_fails(submit_store(f, f->stream, address + 8, 3),
                 ACCEL_ERROR_JOB_FAILED, "unmapped address");
    late = record(f->stream);
    assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, "unmapped address");
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    assert_int_equal(read_word(words, 0), 1);
    assert_int_equal(read_word(words, 8), 0);

    /* The new jobs take the numbers that the lost ones had. */
    for (int i = 0; i < 8; i++) {
        assert_stream_works(f->device, f->stream);
    }
    assert_ok(accel_event_wait(before, 0));
    assert_fails(accel_event_wait(after, 0), ACCEL_ERROR_JOB_FAILED, NULL);
    assert_fails(accel_event_wait(late, 0), ACCEL_ERROR_JOB_FAILED, NULL);
    assert_int_equal(stream_fault(f->stream).address, BAD_ADDRESS);
    assert_int_equal(stream_counter(f->stream, "errors"), 1);
    assert_int_equal(stream_counter(f->stream, "dma_bytes"), 8 * 8);

    accel_event_destroy(before);
    accel_event_destroy(after);
    accel_event_destroy(late);
    accel_buffer_destroy(words);
    hold_free(&hold);
}

static void a_full_stream_stops_waiting_when_its_job_fails(void **state)
{
    struct fixture *f = *state;
    enum accel_status status = submit_store(f, f->stream, BAD_ADDRESS, 1);

    for (int i = 0; i < 1000 && status == ACCEL_OK; i++) {
        status = submit_once(f->stream, NULL);
    }
    assert_fails(status, ACCEL_ERROR_JOB_FAILED, "unmapped address");
}

static void *wait_for_event(void *event)
{
    return (void *)(intptr_t)accel_event_wait(event, PATIENCE);
}

static enum accel_status join(pthread_t thread)
{
    void *status;

    assert_int_equal(pthread_join(thread, &status), 0);
    return (enum accel_status)(intptr_t)status;
}

static void destroying_a_stream_cancels_its_jobs_and_wakes_waiters(void **state)
{
    struct fixture *f = *state;
    struct hold hold = hold_stream(f->device, f->stream);
    struct accel_event *event = record(f->stream);
    pthread_t waiter;

    assert_int_equal(pthread_create(&waiter, NULL, wait_for_event, event), 0);
    usleep(10000);
    accel_stream_destroy(f->stream);
    f->stream = new_stream(f->device, f->variant.stream_flags);
    assert_stream_works(f->device, f->stream);
    assert_int_equal(join(waiter), ACCEL_ERROR_JOB_FAILED);
    assert_fails(accel_event_wait(event, PATIENCE), ACCEL_ERROR_JOB_FAILED,
                 "stream was destroyed");
    accel_event_destroy(event);
    hold_free(&hold);
}

/* The variant's stream waits for another one, then the other way round. */
static void follow_a_held_stream(struct fixture *f, uint32_t other_flags,
                                 bool first_fails)
{
    struct accel_stream *streams[] = { new_stream(f->device, other_flags),
                                       f->stream };

    for (int round = 0; round < 2; round++) {
        struct accel_stream *first = streams[round], *second = streams[!round];
        struct accel_buffer *words = new_buffer(f->device, 24);
        uint64_t address = accel_buffer_address(words);
        struct hold hold = hold_stream(f->device, first);
        struct accel_event *event;
        enum accel_status status;

        assert_ok(submit_store(f, first, address, 5));
        assert_ok(
            submit_store(f, first, first_fails ? BAD_ADDRESS : address, 7));
        event = record(first);
        assert_ok(submit_store(f, second, address + 16, 1));
        assert_ok(accel_stream_wait_event(second, event));
        accel_event_destroy(event);
        assert_ok(accel_stream_copy(second, words, 8, words, 0, 8));
        assert_fails(accel_stream_synchronize(second, 20 * MS),
                     ACCEL_ERROR_TIMEOUT, NULL);
        hold_release(&hold);

        status = first_fails ? ACCEL_ERROR_JOB_FAILED : ACCEL_OK;
        assert_fails(accel_stream_synchronize(second, PATIENCE), status,
                     first_fails ? "an event that failed" : NULL);
        assert_fails(accel_stream_synchronize(first, PATIENCE), status, NULL);
        assert_int_equal(stream_fault(second).kind,
                         first_fails ? ACCEL_FAULT_EVENT : ACCEL_FAULT_NONE);
        assert_int_equal(read_word(words, 8), first_fails ? 0 : 7);
        assert_int_equal(read_word(words, 16), 1);
        assert_stream_works(f->device, second);
        accel_buffer_destroy(words);
        hold_free(&hold);
    }
    accel_stream_destroy(streams[0]);
}

static void a_job_starts_after_the_event_that_it_waits_for(void **state)
{
    follow_a_held_stream(*state, 0, false);
    follow_a_held_stream(*state, ACCEL_STREAM_USER_MODE, false);
}

static void a_job_does_not_run_if_its_event_fails(void **state)
{
    follow_a_held_stream(*state, 0, true);
    follow_a_held_stream(*state, ACCEL_STREAM_USER_MODE, true);
}

static void a_job_does_not_run_if_its_event_was_cancelled(void **state)
{
    struct fixture *f = *state;

    for (int late = 0; late < 2; late++) {
        struct accel_stream *first = new_stream(f->device, 0);
        struct accel_buffer *word = new_buffer(f->device, 8);
        struct hold hold = hold_stream(f->device, first);
        struct accel_event *event = record(first);

        accel_stream_destroy(late ? NULL : first);
        assert_ok(accel_stream_wait_event(f->stream, event));
        accel_stream_fill(f->stream, word, 0, 8, 1);
        accel_stream_destroy(late ? first : NULL);
        assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                     ACCEL_ERROR_JOB_FAILED, "an event that failed");
        assert_int_equal(read_word(word, 0), 0);
        accel_event_destroy(event);
        accel_buffer_destroy(word);
        hold_free(&hold);
    }
}

/* A stream on another device holds up the variant's, which holds up a third. */
static void a_wait_passes_along_a_chain_and_across_devices(void **state)
{
    struct fixture *f = *state;
    struct accel_device *far = open_device(!f->variant.device);
    struct accel_stream *streams[] = { new_stream(far, 0), f->stream,
                                       new_stream(f->device, 0) };
    struct accel_buffer *word = new_buffer(f->device, 8);
    struct hold hold = hold_stream(far, streams[0]);

    for (int i = 1; i < 3; i++) {
        struct accel_event *event = record(streams[i - 1]);

        assert_ok(accel_stream_wait_event(streams[i], event));
        accel_event_destroy(event);
        assert_ok(accel_stream_fill(streams[i], word, 0, 3 - i, i));
    }
    assert_fails(accel_stream_synchronize(streams[2], 20 * MS),
                 ACCEL_ERROR_TIMEOUT, NULL);
    assert_int_equal(read_word(word, 0), 0);
    hold_release(&hold);
    assert_ok(accel_stream_synchronize(streams[2], PATIENCE));
    assert_int_equal(read_word(word, 0), 0x0102);
    accel_stream_destroy(streams[0]);
    accel_stream_destroy(streams[2]);
    accel_buffer_destroy(word);
    hold_free(&hold);
    accel_device_close(far);
}

static void a_waiting_stream_can_fail_or_be_destroyed(void **state)
{
    struct fixture *f = *state;
    struct accel_stream *first = new_stream(f->device, ACCEL_STREAM_USER_MODE);
    struct hold long_job = hold_stream(f->device, first);
    struct hold own = hold_stream(f->device, f->stream);
    struct accel_event *event = record(first);

    assert_ok(submit_store(f, f->stream, BAD_ADDRESS, 0));
    assert_ok(accel_stream_wait_event(f->stream, event));
    hold_release(&own);
    assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, "unmapped address");
    assert_ok(accel_stream_wait_event(f->stream, event));
    accel_stream_destroy(f->stream);
    f->stream = NULL;
    assert_fails(accel_event_wait(event, 0), ACCEL_ERROR_TIMEOUT, NULL);
    accel_event_destroy(event);
    accel_stream_destroy(first);
    hold_free(&long_job);
    hold_free(&own);
}

static void two_streams_take_turns_through_events(void **state)
{
    struct fixture *f = *state;
    struct accel_stream *streams[] = { f->stream, new_stream(f->device, 0) };
    struct accel_buffer *value = new_buffer(f->device, 8);
    struct accel_cmdbuf *cmdbuf = new_adder(f->device, value);
    struct accel_event *event = record(streams[1]);
    uint64_t expected = 0;

    patch(cmdbuf, DMA, qnpu_store, value, REGISTER, 0, 2);
    for (uint64_t i = 0; i < 200; i++) {
        struct accel_stream *stream = streams[random_below(2)];

        assert_ok(accel_stream_wait_event(stream, event));
        accel_event_destroy(event);
        assert_ok(submit_params(stream, cmdbuf, &i, 1));
        event = record(stream);
        expected = 3 * expected + i;
    }
    assert_ok(accel_event_wait(event, PATIENCE));
    assert_int_equal(read_word(value, 0), expected);
    accel_event_destroy(event);
    accel_cmdbuf_destroy(cmdbuf);
    accel_buffer_destroy(value);
    accel_stream_destroy(streams[1]);
}

struct shared {
    struct fixture *fixture;
    struct accel_cmdbuf *adder;
};

static void *add_many(void *argument)
{
    struct shared *shared = argument;
    struct fixture *f = shared->fixture;
    enum accel_status status = ACCEL_OK;

    for (uint64_t i = 1; i <= 200 && status == ACCEL_OK; i++) {
        struct accel_buffer *scratch;

        status = submit_params(f->stream, shared->adder, &i, 1);
        if (status == ACCEL_OK && i % 50 == 0) {
            accel_buffer_create(f->device, ACCEL_MEMORY_HBM, i, &scratch);
            status = accel_stream_fill(f->stream, scratch, 0, i, 1);
            accel_buffer_destroy(scratch);
        }
        if (status == ACCEL_OK && i % 100 == 0) {
            status = accel_stream_synchronize(f->stream, PATIENCE);
        }
    }
    return (void *)(intptr_t)status;
}

static void threads_share_a_stream_and_a_command_buffer(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *sum = new_buffer(f->device, 8);
    struct shared shared = { f, new_adder(f->device, sum) };
    pthread_t threads[4];

    for (size_t i = 0; i < COUNT(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, add_many, &shared),
                         0);
    }
    for (size_t i = 0; i < COUNT(threads); i++) {
        assert_int_equal(join(threads[i]), ACCEL_OK);
    }
    assert_int_equal(read_word(sum, 0), COUNT(threads) * 200 * 201 / 2);
    accel_cmdbuf_destroy(shared.adder);
    accel_buffer_destroy(sum);
}

static void *synchronize(void *stream)
{
    return (void *)(intptr_t)accel_stream_synchronize(stream, PATIENCE);
}

static void a_second_thread_also_learns_that_its_job_was_cancelled(void **state)
{
    struct fixture *f = *state;
    pthread_t other;

    assert_ok(submit_store(f, f->stream, BAD_ADDRESS, 1));
    assert_int_equal(pthread_create(&other, NULL, synchronize, f->stream), 0);
    assert_int_equal(join(other), ACCEL_ERROR_JOB_FAILED);
    assert_ok(submit_once(f->stream, NULL));
    assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                 ACCEL_ERROR_JOB_FAILED, "unmapped address");
    assert_stream_works(f->device, f->stream);
}

static _Atomic unsigned signals_seen;

static void count_signal(int number)
{
    signals_seen++;
}

static void signals_neither_fail_nor_cut_short_a_wait(void **state)
{
    struct itimerval often = { { 0, 2000 }, { 0, 2000 } }, never = { 0 };
    struct sigaction action = { .sa_handler = count_signal };
    struct fixture *f = *state;
    struct timespec start, end;
    struct hold hold;

    signals_seen = 0;
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    hold = hold_stream(f->device, f->stream);
    clock_gettime(CLOCK_MONOTONIC, &start);
    assert_fails(accel_stream_synchronize(f->stream, 50 * MS),
                 ACCEL_ERROR_TIMEOUT, NULL);
    clock_gettime(CLOCK_MONOTONIC, &end);
    hold_release(&hold);
    assert_stream_works(f->device, f->stream);
    hold_free(&hold);
    setitimer(ITIMER_REAL, &never, NULL);

    assert_int_not_equal(signals_seen, 0);
    assert_true((end.tv_sec - start.tv_sec) * 1000 * MS + end.tv_nsec -
                    start.tv_nsec >=
                50 * MS);
}

/* Assertions must not run in a child, so this gives an exit status. */
static int use_in_child(struct fixture *f, struct accel_event *event,
                        struct hold *hold)
{
    struct accel_device *device;
    struct accel_stream *stream;
    struct accel_buffer *buffer;
    uint8_t byte = 0;

    if (accel_stream_synchronize(f->stream, PATIENCE) != ACCEL_ERROR_INVALID ||
        accel_event_wait(event, PATIENCE) != ACCEL_ERROR_INVALID ||
        accel_buffer_write(hold->flag, 0, "", 1) != ACCEL_ERROR_INVALID ||
        submit_once(f->stream, NULL) != ACCEL_ERROR_INVALID ||
        !strstr(accel_last_error(), "fork()")) {
        return 1;
    }
    hold_free(hold);
    accel_event_destroy(event);
    accel_stream_destroy(f->stream);
    accel_device_close(f->device);

#ifdef __SANITIZE_THREAD__
    /* TSan forbids new threads in the child of a process that had several. */
    return 0;
#endif
    return accel_device_open(f->variant.device, &device) ||
           accel_stream_create(device, NULL, &stream) ||
           accel_buffer_create(device, ACCEL_MEMORY_HBM, 1, &buffer) ||
           accel_stream_fill(stream, buffer, 0, 1, 9) ||
           accel_stream_synchronize(stream, PATIENCE) ||
           accel_buffer_read(buffer, 0, &byte, 1) || byte != 9;
}

static void a_forked_child_neither_hangs_nor_disturbs_its_parent(void **state)
{
    struct fixture *f = *state;
    struct hold hold = hold_stream(f->device, f->stream);
    struct accel_event *event = record(f->stream);
    pid_t child = fork();
    int status;

    if (child == 0) {
        _exit(use_in_child(f, event, &hold));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_fails(accel_event_wait(event, 0), ACCEL_ERROR_TIMEOUT, NULL);
    hold_release(&hold);
    assert_ok(accel_event_wait(event, PATIENCE));
    assert_stream_works(f->device, f->stream);
    accel_event_destroy(event);
    hold_free(&hold);
}

static void every_priority_makes_progress_beside_a_long_job(void **state)
{
    struct fixture *f = *state;
    struct hold hold = hold_stream(f->device, f->stream);

    for (int priority = 0; priority <= ACCEL_PRIORITY_HIGH; priority++) {
        struct accel_stream_options options = {
            sizeof(options),
            f->variant.stream_flags,
            priority,
        };
        struct accel_stream *stream;

        assert_ok(accel_stream_create(f->device, &options, &stream));
        assert_stream_works(f->device, stream);
        accel_stream_destroy(stream);
    }
    hold_release(&hold);
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    hold_free(&hold);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_run_in_order_far_past_the_size_of_the_ring),
        cmocka_unit_test(parameters_are_never_overwritten_before_they_are_read),
        cmocka_unit_test(a_wait_times_out_and_the_work_goes_on),
        cmocka_unit_test(a_queued_job_keeps_its_buffers),
        cmocka_unit_test(a_failure_cancels_what_is_behind_it_until_reported),
        cmocka_unit_test(a_full_stream_stops_waiting_when_its_job_fails),
        cmocka_unit_test(
            destroying_a_stream_cancels_its_jobs_and_wakes_waiters),
        cmocka_unit_test(a_job_starts_after_the_event_that_it_waits_for),
        cmocka_unit_test(a_job_does_not_run_if_its_event_fails),
        cmocka_unit_test(a_job_does_not_run_if_its_event_was_cancelled),
        cmocka_unit_test(a_wait_passes_along_a_chain_and_across_devices),
        cmocka_unit_test(a_waiting_stream_can_fail_or_be_destroyed),
        cmocka_unit_test(two_streams_take_turns_through_events),
        cmocka_unit_test(threads_share_a_stream_and_a_command_buffer),
        cmocka_unit_test(
            a_second_thread_also_learns_that_its_job_was_cancelled),
        cmocka_unit_test(signals_neither_fail_nor_cut_short_a_wait),
        cmocka_unit_test(a_forked_child_neither_hangs_nor_disturbs_its_parent),
        cmocka_unit_test(every_priority_makes_progress_beside_a_long_job),
    };

    return run_device_tests(tests, COUNT(tests), ON_EVERY_STREAM, argv);
}

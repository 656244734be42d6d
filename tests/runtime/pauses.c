/* SPDX-License-Identifier: MIT */
/*
 * Time during which the host does not run the chip must not count towards any
 * timeout. On the sim backend each test stops a child process. In a guest, the
 * program asks test_runtime_slow.py to stop QEMU.
 */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "accel/collective.h"
#include "jobs.h"

#define HOGS 3

static atomic_bool over;

/* Runs @body in a child, and continues it @pause_ms after each of its stops. */
static void run_with_pauses(void (*body)(void), unsigned pause_ms)
{
    unsigned pauses = 0;
    pid_t child;
    int status;

    fflush(stdout);
    child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        /* On failure, abort: cmocka would run the next test in this child. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        body();
        _exit(0);
    }
    while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status)) {
        usleep(pause_ms * 1000);
        kill(child, SIGCONT);
        pauses++;
    }
    assert_int_equal(status, 0);
    assert_int_not_equal(pauses, 0);
}

static void pause_the_chip(void)
{
    if (backend_is_sim()) {
        kill(getpid(), SIGSTOP);
    } else {
        puts("# stop QEMU");
        fflush(stdout);
        assert_int_equal(getchar(), '\n');
    }
}

/* Waits until the stream's job has had another time slice. */
static void await_progress(struct accel_stream *stream)
{
    uint64_t before = stream_counter(stream, "dma0_ns");

    while (stream_counter(stream, "dma0_ns") == before) {
        assert_fails(accel_stream_synchronize(stream, MS), ACCEL_ERROR_TIMEOUT,
                     NULL);
    }
}

/* Keeps a firmware command in flight for most of the time. */
static void *allocate_and_free(void *device)
{
    enum accel_status status = ACCEL_OK;

    while (!over && status == ACCEL_OK) {
        struct accel_buffer *buffer = NULL;

        status =
            accel_buffer_create(device, ACCEL_MEMORY_HBM, 4 * MIB, &buffer);
        accel_buffer_destroy(buffer);
    }
    return (void *)(intptr_t)status;
}

static void pause_amid_jobs(void)
{
    struct accel_device *devices[2];
    struct accel_stream *streams[2];
    struct hold holds[2];
    pthread_t allocator;
    void *status;

    for (unsigned i = 0; i < 2; i++) {
        devices[i] = open_device(i);
        streams[i] = new_stream(devices[i], 0);
    }
    for (unsigned i = 0; i < 2; i++) {
        holds[i] = hold_stream(devices[i], streams[i]);
        await_progress(streams[i]);
    }
    assert_int_equal(
        pthread_create(&allocator, NULL, allocate_and_free, devices[1]), 0);
    pause_the_chip();
    over = true;
    assert_int_equal(pthread_join(allocator, &status), 0);
    assert_int_equal((intptr_t)status, ACCEL_OK);
    for (unsigned i = 0; i < 2; i++) {
        /* Give the driver's watchdog time to check the job a few times. */
        assert_fails(accel_stream_synchronize(streams[i], 250 * MS),
                     ACCEL_ERROR_TIMEOUT, NULL);
        await_progress(streams[i]);
        hold_release(&holds[i]);
        assert_ok(accel_stream_synchronize(streams[i], PATIENCE));
        hold_free(&holds[i]);
        accel_stream_destroy(streams[i]);
        accel_device_close(devices[i]);
    }
}

static void a_pause_longer_than_the_budget_fails_no_job(void **state)
{
    if (backend_is_sim()) {
        configure_sim("job-budget-ms=3000");
        run_with_pauses(pause_amid_jobs, 3500);
    } else {
        pause_amid_jobs();
    }
}

static void pause_while_a_rank_waits(void)
{
    const struct accel_comm_options options = {
        .struct_size = sizeof(options),
        .timeout_ns = 2000 * MS,
    };
    struct accel_comm *comms[2];

    for (unsigned rank = 0; rank < 2; rank++) {
        const struct accel_mesh mesh = { .struct_size = sizeof(mesh),
                                         .shape = { 2 },
                                         .rank = rank };

        assert_ok(accel_comm_create(open_device(rank), &mesh, &options,
                                    &comms[rank]));
    }
    assert_ok(accel_comm_barrier(comms[0]));
    for (int i = 0; i < 5; i++) {
        assert_fails(
            accel_stream_synchronize(accel_comm_stream(comms[0]), 20 * MS),
            ACCEL_ERROR_TIMEOUT, NULL);
        pause_the_chip();
    }
    assert_ok(accel_comm_barrier(comms[1]));
    for (unsigned rank = 0; rank < 2; rank++) {
        assert_ok(
            accel_stream_synchronize(accel_comm_stream(comms[rank]), PATIENCE));
    }
}

static void pauses_do_not_use_up_the_timeout_of_a_link(void **state)
{
    configure_sim("");
    run_with_pauses(pause_while_a_rank_waits, 550);
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    assert_int_equal(clock_gettime(clock, &now), 0);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static void *hog(void *used_ns)
{
    while (!over) {
    }
    *(uint64_t *)used_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

static void a_job_gets_its_whole_budget_on_a_busy_host(void **state)
{
    uint64_t used_ns, hog_ns[HOGS];
    pthread_t hogs[HOGS];
    cpu_set_t all, one;

    assert_int_equal(sched_getaffinity(0, sizeof(all), &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
    configure_sim("job-budget-ms=200");

    struct accel_device *device = open_device(0);
    struct accel_stream *stream = new_stream(device, 0);

    used_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    for (size_t i = 0; i < HOGS; i++) {
        assert_int_equal(pthread_create(&hogs[i], NULL, hog, &hog_ns[i]), 0);
    }

    struct hold hold = hold_stream(device, stream);
    enum accel_status status = accel_stream_synchronize(stream, PATIENCE);

    over = true;
    for (size_t i = 0; i < HOGS; i++) {
        assert_int_equal(pthread_join(hogs[i], NULL), 0);
        used_ns += hog_ns[i];
    }
    used_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID) - used_ns;
    assert_int_equal(sched_setaffinity(0, sizeof(all), &all), 0);
    assert_fails(status, ACCEL_ERROR_JOB_FAILED, "used up its budget");
    assert_in_range(used_ns, 150 * MS, UINT64_MAX);
    hold_free(&hold);
    accel_stream_destroy(stream);
    accel_device_close(device);
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pause_longer_than_the_budget_fails_no_job),
        cmocka_unit_test(pauses_do_not_use_up_the_timeout_of_a_link),
        cmocka_unit_test(a_job_gets_its_whole_budget_on_a_busy_host),
    };

    if (!backend_is_sim()) {
        cmocka_set_test_filter("a_pause_*");
    }
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

/* SPDX-License-Identifier: MIT */
/* The memory pool: reuse within and across streams, limits and statistics. */
#include <pthread.h>
#include <time.h>

#include "accel/pool.h"
#include "jobs.h"

static struct accel_buffer *allocate(struct fixture *f,
                                     struct accel_stream *stream, uint64_t size)
{
    struct accel_buffer *buffer;

    assert_ok(accel_pool_allocate(f->device, stream, ACCEL_MEMORY_HBM, size,
                                  &buffer));
    assert_int_equal(accel_buffer_size(buffer), size);
    assert_int_equal(accel_buffer_address(buffer) % ACCEL_POOL_ALIGNMENT, 0);
    return buffer;
}

static struct accel_pool_stats stats_of(struct fixture *f)
{
    struct accel_pool_stats stats = { .struct_size = sizeof(stats) };

    assert_ok(accel_pool_get_stats(f->device, ACCEL_MEMORY_HBM, &stats));
    return stats;
}

/* Frees a buffer while a job that fills it with 1 is queued on @user. */
static uint64_t free_in_use(struct fixture *f, struct accel_stream *user)
{
    struct accel_buffer *buffer = allocate(f, f->stream, 8);
    uint64_t address = accel_buffer_address(buffer);

    assert_ok(accel_stream_fill(user, buffer, 0, 8, 1));
    accel_buffer_destroy(buffer);
    return address;
}

static void a_stream_reuses_memory_that_its_queued_jobs_hold(void **state)
{
    struct fixture *f = *state;
    struct hold hold = hold_stream(f->device, f->stream);
    uint64_t address = free_in_use(f, f->stream);

    for (int i = 0; i < 50; i++) {
        assert_int_equal(free_in_use(f, f->stream), address);
    }
    assert_int_equal(stats_of(f).slab_allocations, 1);
    assert_int_equal(stats_of(f).allocated_bytes, 0);
    hold_release(&hold);
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    hold_free(&hold);
}

static void memory_is_not_reused_while_another_stream_needs_it(void **state)
{
    struct fixture *f = *state;
    struct accel_stream *other = new_stream(f->device, 0);
    struct hold hold = hold_stream(f->device, other);
    uint64_t address = free_in_use(f, other);
    struct accel_buffer *next = allocate(f, f->stream, 8);

    assert_int_not_equal(accel_buffer_address(next), address);
    accel_buffer_destroy(next);
    hold_release(&hold);
    assert_ok(accel_stream_synchronize(other, PATIENCE));
    assert_int_equal(free_in_use(f, f->stream), address);
    accel_stream_destroy(other);
    hold_free(&hold);
}

static void *release_soon(void *hold)
{
    nanosleep(&(struct timespec){ .tv_nsec = 30 * MS }, NULL);
    hold_release(hold);
    return NULL;
}

static void other_users_wait_for_the_earlier_jobs_on_a_block(void **state)
{
    struct fixture *f = *state;
    struct accel_stream *other = new_stream(f->device, 0);

    for (int by_cpu = 0; by_cpu < 2; by_cpu++) {
        struct hold hold = hold_stream(f->device, f->stream);
        uint64_t address = free_in_use(f, f->stream);
        struct accel_buffer *next = allocate(f, f->stream, 8);
        pthread_t releaser;

        assert_int_equal(accel_buffer_address(next), address);
        assert_int_equal(pthread_create(&releaser, NULL, release_soon, &hold),
                         0);
        assert_ok(by_cpu ? accel_buffer_write(next, 0, &(uint64_t){ 0 }, 8)
                         : accel_stream_fill(other, next, 0, 8, 0));
        pthread_join(releaser, NULL);
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        assert_ok(accel_stream_synchronize(other, PATIENCE));
        assert_int_equal(read_word(next, 0), 0);
        accel_buffer_destroy(next);
        hold_free(&hold);
    }
    accel_stream_destroy(other);
}

static void a_slab_moves_to_another_stream_only_when_idle(void **state)
{
    struct fixture *f = *state;
    struct accel_stream *other = new_stream(f->device, 0);
    struct hold hold = hold_stream(f->device, f->stream);
    uint64_t address = free_in_use(f, f->stream);
    struct accel_buffer *early = allocate(f, NULL, MIB), *late;

    assert_int_equal(stats_of(f).slab_allocations, 2);
    hold_release(&hold);
    assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
    accel_buffer_destroy(early);
    early = allocate(f, other, 8);
    late = allocate(f, NULL, 8);
    assert_int_equal(accel_buffer_address(late), address);
    assert_int_equal(stats_of(f).slab_allocations, 2);
    accel_stream_destroy(other);
    accel_buffer_destroy(early);
    accel_buffer_destroy(late);
    hold_free(&hold);
}

static void statistics_follow_allocations_and_trimming(void **state)
{
    struct fixture *f = *state;
    uint64_t used = memory_info(f->device).hbm_used;
    struct accel_buffer *small = allocate(f, f->stream, 300);
    struct accel_buffer *large = allocate(f, f->stream, 20 * MIB);
    struct accel_pool_stats stats = stats_of(f);

    assert_int_equal(stats.allocated_bytes, 20 * MIB + 512);
    assert_int_equal(stats.reserved_bytes,
                     memory_info(f->device).hbm_used - used);
    accel_buffer_destroy(large);
    assert_int_equal(stats_of(f).reserved_bytes, stats.reserved_bytes);
    assert_ok(accel_pool_trim(f->device));
    stats = stats_of(f);
    assert_int_equal(memory_info(f->device).hbm_used - used, 2 * MIB);
    assert_int_equal(stats.reserved_bytes, 2 * MIB);
    assert_int_equal(stats.peak_reserved_bytes, 22 * MIB);
    assert_int_equal(stats.peak_allocated_bytes, 20 * MIB + 512);
    assert_int_equal(stats.allocations - stats.frees, 1);
    assert_ok(accel_pool_reset_peaks(f->device));
    assert_int_equal(stats_of(f).peak_allocated_bytes, 512);
    accel_buffer_destroy(small);
}

static void a_rising_size_does_not_leave_a_slab_at_each_step(void **state)
{
    struct fixture *f = *state;

    for (uint64_t size = MIB; size <= 100 * MIB; size += MIB) {
        accel_buffer_destroy(allocate(f, f->stream, size));
    }
    assert_in_range(stats_of(f).peak_reserved_bytes, 100 * MIB, 400 * MIB);
}

static void unused_slabs_are_released_before_memory_runs_out(void **state)
{
    struct fixture *f = *state;
    uint64_t tenth = memory_info(f->device).hbm_available / 10;
    struct accel_buffer *kept = allocate(f, f->stream, 6 * tenth), *more;
    struct hold hold = hold_stream(f->device, f->stream);
    pthread_t releaser;

    /* The slab is free for this stream, but a queued job still holds it. */
    assert_ok(accel_stream_fill(f->stream, kept, 0, 8, 1));
    accel_buffer_destroy(kept);
    assert_int_equal(pthread_create(&releaser, NULL, release_soon, &hold), 0);
    kept = allocate(f, f->stream, 7 * tenth);
    pthread_join(releaser, NULL);
    assert_fails(accel_pool_allocate(f->device, f->stream, ACCEL_MEMORY_HBM,
                                     4 * tenth, &more),
                 ACCEL_ERROR_NO_MEMORY, "released its unused slabs");
    assert_message("bytes in 1 buffers");
    assert_int_equal(stats_of(f).failures, 1);
    accel_buffer_destroy(kept);
    accel_buffer_destroy(new_buffer(f->device, 8 * tenth));
    hold_free(&hold);
}

static void closing_a_device_frees_its_pool_in_any_order(void **state)
{
    struct fixture *f = *state,
                   own = { .device = open_device(f->variant.device) };
    uint64_t used = memory_info(f->device).hbm_used;
    struct accel_stream *stream = new_stream(own.device, 0);
    struct accel_buffer *buffer = allocate(&own, stream, 8);

    accel_buffer_destroy(allocate(&own, stream, 30 * MIB));
    accel_device_close(own.device);
    assert_ok(accel_stream_fill(stream, buffer, 0, 8, 1));
    assert_ok(accel_stream_synchronize(stream, PATIENCE));
    accel_stream_destroy(stream);
    assert_int_equal(read_word(buffer, 0), 0x0101010101010101);
    accel_buffer_destroy(buffer);
    assert_int_equal(memory_info(f->device).hbm_used, used);
}

static void a_buffer_outlives_the_failure_of_its_stream(void **state)
{
    struct fixture *f = *state;
    struct accel_buffer *buffer = allocate(f, f->stream, 8);

    for (uint8_t i = 0; i < 3; i++) {
        assert_ok(submit_store(f, f->stream, BAD_ADDRESS, 0));
        assert_fails(accel_stream_synchronize(f->stream, PATIENCE),
                     ACCEL_ERROR_JOB_FAILED, NULL);
        free_in_use(f, f->stream);
        assert_ok(accel_stream_fill(f->stream, buffer, 0, 8, i));
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        assert_int_equal(read_word(buffer, 0), i * 0x0101010101010101);
    }
    assert_int_equal(stats_of(f).slab_allocations, 1);
    accel_buffer_destroy(buffer);
}

static void a_slab_with_a_bad_page_is_not_used_again(void **state)
{
    configure_sim("inject=ecc-uncorrected,job=1");

    struct fixture f = { .device = open_device(0) };
    struct accel_stream *stream = new_stream(f.device, 0);
    struct accel_buffer *kept = allocate(&f, stream, 8);

    for (int round = 0; round < 2; round++) {
        struct accel_buffer *buffer = allocate(&f, stream, 16);

        assert_ok(accel_stream_copy(stream, buffer, 8, buffer, 0, 8));
        assert_fails(accel_stream_synchronize(stream, PATIENCE),
                     round ? ACCEL_OK : ACCEL_ERROR_JOB_FAILED,
                     round ? NULL : "uncorrectable");
        accel_buffer_destroy(buffer);
    }
    assert_int_equal(stats_of(&f).slab_allocations, 2);
    accel_buffer_destroy(kept);
    assert_int_equal(stats_of(&f).slab_frees, 1);
    accel_stream_destroy(stream);
    accel_device_close(f.device);
}

#define STEPS 600
#define LIVE 24

struct worker {
    struct fixture *fixture;
    struct accel_stream *streams[2];
    /* Each step copies the ends of the buffer that it frees to here. */
    struct accel_buffer *log;
    uint8_t expected[STEPS][2];
    unsigned seed;
};

/* Each buffer has a home stream and a user, and nothing else orders them. */
static void *churn(void *argument)
{
    struct worker *w = argument;
    struct {
        struct accel_buffer *buffer;
        struct accel_stream *user;
        uint8_t byte;
    } live[LIVE] = { 0 };

    random_seed(w->seed);
    for (unsigned step = 0; step < STEPS; step++) {
        __typeof__(*live) *slot = &PICK(live);
        uint64_t size = accel_buffer_size(slot->buffer);

        for (unsigned end = 0; slot->buffer && end < 2; end++) {
            assert_ok(accel_stream_copy(slot->user, w->log, 2 * step + end,
                                        slot->buffer, end * (size - 1), 1));
            w->expected[step][end] = slot->byte;
        }
        accel_buffer_destroy(slot->buffer);
        size = 1 + random_below(random_below(16) ? 5000 : 2 * MIB);
        slot->buffer = allocate(w->fixture, PICK(w->streams), size);
        slot->user = PICK(w->streams);
        slot->byte = random_bits();
        assert_ok(
            accel_stream_fill(slot->user, slot->buffer, 0, size, slot->byte));
    }
    for (unsigned i = 0; i < LIVE; i++) {
        accel_buffer_destroy(live[i].buffer);
    }
    return NULL;
}

static void threads_and_streams_never_share_live_memory(void **state)
{
    struct fixture *f = *state;
    struct accel_stream *other = new_stream(f->device, ACCEL_STREAM_USER_MODE);
    struct worker workers[2];
    pthread_t threads[2];
    uint8_t got[STEPS][2];

    for (unsigned i = 0; i < 2; i++) {
        workers[i] = (struct worker){ f,
                                      { f->stream, other },
                                      new_buffer(f->device, sizeof(got)),
                                      .seed = i + 1 };
        assert_int_equal(pthread_create(&threads[i], NULL, churn, &workers[i]),
                         0);
    }
    for (unsigned i = 0; i < 2; i++) {
        pthread_join(threads[i], NULL);
        assert_ok(accel_stream_synchronize(f->stream, PATIENCE));
        assert_ok(accel_stream_synchronize(other, PATIENCE));
        assert_ok(accel_buffer_read(workers[i].log, 0, got, sizeof(got)));
        assert_memory_equal(got, workers[i].expected, sizeof(got));
        accel_buffer_destroy(workers[i].log);
    }
    assert_int_equal(stats_of(f).allocated_bytes, 0);
    assert_ok(accel_pool_trim(f->device));
    assert_int_equal(stats_of(f).reserved_bytes, 0);
    accel_stream_destroy(other);
}

int main(int argc, char **argv)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_reuses_memory_that_its_queued_jobs_hold),
        cmocka_unit_test(memory_is_not_reused_while_another_stream_needs_it),
        cmocka_unit_test(other_users_wait_for_the_earlier_jobs_on_a_block),
        cmocka_unit_test(a_slab_moves_to_another_stream_only_when_idle),
        cmocka_unit_test(statistics_follow_allocations_and_trimming),
        cmocka_unit_test(a_rising_size_does_not_leave_a_slab_at_each_step),
        cmocka_unit_test(unused_slabs_are_released_before_memory_runs_out),
        cmocka_unit_test(closing_a_device_frees_its_pool_in_any_order),
        cmocka_unit_test(a_buffer_outlives_the_failure_of_its_stream),
        cmocka_unit_test(threads_and_streams_never_share_live_memory),
    };

    /* These inject faults through ACCEL_SIM. */
    static const struct CMUnitTest sim_tests[] = {
        cmocka_unit_test(a_slab_with_a_bad_page_is_not_used_again),
    };
    int failed =
        run_device_tests(tests, COUNT(tests), &every_variant[1], 2, argv);

    return failed |
           (backend_is_sim() ? cmocka_run_group_tests(sim_tests, NULL, NULL)
                             : 0);
}

/* SPDX-License-Identifier: MIT */
/*
 * Two threads race on one object. The debug kernel reports any bug in the
 * driver.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "client.h"

#define RACE_NS (700 * MS)

/* A thread that repeats one step until the race is over. */
struct racer {
    void (*step)(struct client *c);
    struct client *c;
    pthread_t thread;
};

static atomic_bool over;
/* The newest handle, or descriptor, that the creating side has got. */
static atomic_uint newest;
static atomic_uint successes;

static void *run_racer(void *opaque)
{
    struct racer *racer = opaque;

    while (!over) {
        racer->step(racer->c);
        sched_yield();
    }
    return NULL;
}

/* Runs until the steps have had some successes, and for RACE_NS at least. */
static void race_all(struct client *c, struct racer *racers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        racers[i].c = c;
        assert_ok(
            pthread_create(&racers[i].thread, NULL, run_racer, &racers[i]));
    }
    sleep_ns(RACE_NS);
    assert_eventually(successes >= 10);
    over = true;
    for (size_t i = 0; i < count; i++) {
        pthread_join(racers[i].thread, NULL);
    }
    client_free(c);
    assert_device_works();
}

#define RACER(function)    \
    {                      \
        .step = (function) \
    }
#define race(c, ...)                             \
    race_all(c, (struct racer[]){ __VA_ARGS__ }, \
             sizeof((struct racer[]){ __VA_ARGS__ }) / sizeof(struct racer))

static void create_stream(struct client *c)
{
    uint32_t stream;
    int error = stream_create(c->fd, &stream);

    assert_either(error, 0, EBUSY);
    if (!error) {
        newest = stream;
    }
}

static void destroy_next_stream(struct client *c)
{
    uint32_t last = newest;

    for (uint32_t stream = last + 1; stream + 3 > last && stream; stream--) {
        successes += !stream_destroy(c->fd, stream);
    }
}

SLOW_TEST(a_stream_is_not_found_before_it_is_ready)
{
    race(client_new(), RACER(create_stream), RACER(destroy_next_stream));
}

static void create_and_export(struct client *c)
{
    static unsigned round;
    uint32_t handle;
    int dmabuf;

    round++;
    assert_ok(bo_create(c->fd, PAGE, round % 2 ? HOST : HBM, &handle));
    if (!bo_export(c->fd, handle, round % 3 ? DRM_RDWR : 0, &dmabuf)) {
        /* This lets the other thread see both states, even with one CPU. */
        if (round % 5 == 0) {
            sched_yield();
        }
        close(dmabuf);
    }
    bo_close(c->fd, handle);
}

/*
 * Handles and descriptors are the lowest that are free. A success shows that
 * both guesses are right, without which there is no race.
 */
static void use_and_close_next(struct client *c)
{
    uint32_t handle = c->data.handle + 1;
    bool found_buffer, found_dmabuf;

    vm_map(c->fd, handle, FREE_VA, PAGE, 0);
    found_buffer = !bo_close(c->fd, handle);
    found_dmabuf = !close(newest);
    successes += found_buffer && found_dmabuf;
}

SLOW_TEST(a_buffer_or_a_dmabuf_is_not_found_before_it_is_ready)
{
    struct client *c = client_new();

    newest = dup(c->fd);
    close(newest);
    race(c, RACER(create_and_export), RACER(use_and_close_next));
}

static void replace_stream(struct client *c)
{
    assert_ok(stream_destroy(c->fd, atomic_exchange(&newest, new_stream(c))));
}

static void submit_to_newest(struct client *c)
{
    struct drm_qnpu_sync sync = { new_syncobj(c), DRM_QNPU_SYNC_SIGNAL, 0 };

    if (!CALL(c->fd, SUBMIT, submit, .stream = newest,
              .syncs = ARRAY_OF(&sync, 1))) {
        assert_either(finish(c, sync.handle), 0, ECANCELED);
        successes++;
    }
    assert_ok(syncobj_destroy(c->fd, sync.handle));
}

static void look_at_newest(struct client *c)
{
    char fdinfo[32];

    snprintf(fdinfo, sizeof(fdinfo), "/proc/self/fdinfo/%d", c->fd);
    assert_contains(read_text(fdinfo), "drm-engine-mme");
    read_text(DEBUGFS "streams");
    CALL(c->fd, STREAM_STATE, stream_state, .handle = newest);
    stream_wait(c->fd, newest, 1, MS);
}

SLOW_TEST(a_stream_may_be_destroyed_while_it_is_used_and_looked_at)
{
    struct client *c = client_new();

    newest = c->stream;
    race(c, RACER(replace_stream), RACER(submit_to_newest),
         RACER(look_at_newest));
}

static atomic_uint resets;

/* A success is a round during which the chip was reset. */
static void submit_and_fault(struct client *unused)
{
    unsigned before = resets;
    struct client *c = client_new();

    assert_either(run_store(c, c->data.va, 1), 0, ECONNRESET);
    c->stream = new_stream(c);
    assert_either(run_store(c, FREE_VA, 1), EIO, ECONNRESET);
    client_free(c);
    successes += resets != before;
}

static void bind_and_touch(struct client *c)
{
    uint32_t handle = new_bo(c->fd, PAGE, HBM);
    volatile char *map = map_bo(c->fd, handle, PAGE);

    assert_ok(vm_map(c->fd, handle, FREE_VA, PAGE, 0));
    /* The ioctl's own copy takes the page fault. */
    assert_ok(query(c->fd, DRM_QNPU_QUERY_MEMORY, (void *)map, 8));
    munmap((void *)map, PAGE);
    assert_ok(bo_close(c->fd, handle));
}

static void reset(struct client *c)
{
    reset_chip();
    resets++;
    sleep_ns(10 * MS);
}

SLOW_TEST(submits_faults_binds_and_resets_may_all_happen_at_once)
{
    race(client_new(), RACER(submit_and_fault), RACER(bind_and_touch),
         RACER(reset));
}

SLOW_TEST(
    a_job_released_during_its_streams_destruction_is_cancelled_or_completes)
{
    struct client *c = client_new();
    uint64_t seed = options.seed;

    for (uint64_t i = 1; i <= 60; i++) {
        uint32_t stream = new_stream(c), gate = shut_gate(c, c->stream);
        uint32_t fence = submit_store(c, stream, c->data.va, i, gate);
        uint64_t last;
        int error;

        open_gate(c);
        if (i % 2) {
            assert_ok(finish(c, gate));
        } else {
            sleep_ns(random_below(&seed, 4 * MS));
        }
        assert_ok(stream_destroy(c->fd, stream));
        last = c->data.words[0];
        error = finish(c, fence);
        assert_either(error, 0, ECANCELED);
        assert_true(error || last == i);
        assert_ok(finish(c, gate));
        assert_int_equal(c->data.words[0], last);
    }
}

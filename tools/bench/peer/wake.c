/* SPDX-License-Identifier: MIT */
/*
 * bench-peer wake: the round trip to a sleeping thread, which is a lower bound
 * for a job's latency.
 */
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "peer.h"

typedef struct Pair {
    sem_t asked, answered;
    bool stop; /* written before the last post to @asked */
} Pair;

static void *answer(void *context)
{
    Pair *pair = context;

    while (sem_wait(&pair->asked) == 0 && !pair->stop) {
        sem_post(&pair->answered);
    }
    return NULL;
}

static void ask(void *context, uint64_t repeats)
{
    Pair *pair = context;

    for (uint64_t i = 0; i < repeats; i++) {
        sem_post(&pair->asked);
        sem_wait(&pair->answered);
    }
}

static void run(const Options *options)
{
    Pair pair = { .stop = false };
    pthread_t thread;
    Timing timing;
    int error;

    sem_init(&pair.asked, 0, 0);
    sem_init(&pair.answered, 0, 0);
    error = pthread_create(&thread, NULL, answer, &pair);
    if (error) {
        fail("cannot start a thread: %s", strerror(error));
    }
    timing = measure(ask, &pair, options->rounds, 0);
    pair.stop = true;
    sem_post(&pair.asked);
    pthread_join(thread, NULL);
    report(options, "wake", json_object(), timing, UNIT_US, 1);
}

const Command wake_command = {
    BENCH_COMMAND("wake", "the round trip to a sleeping thread"),
    .cli.example = "bench-peer wake --rounds 10000",
    .cli.options = CLI_LIST("rounds=1000", "json"),
    .run = run,
};

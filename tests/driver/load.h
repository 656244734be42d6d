/* SPDX-License-Identifier: MIT */
/* Processes that run checked jobs and carry on through any failure. */
#ifndef TESTS_DRIVER_LOAD_H
#define TESTS_DRIVER_LOAD_H

#include <stdatomic.h>
#include <sys/types.h>

#define LOAD_MAX_WORKERS 8

/* Shared with the workers. */
struct load {
    /* Jobs that reported success: right, wrong, and wrong by a bit flip. */
    atomic_uint right;
    atomic_uint wrong;
    atomic_uint flipped;
    /* Jobs that reported an error, and fences that never signalled. */
    atomic_uint failed;
    atomic_uint stuck;
    /* Set before a bit flip is injected: it excuses one wrong answer. */
    atomic_bool flip_expected;
    atomic_bool stop;

    int device;
    unsigned count;
    unsigned started;
    pid_t workers[LOAD_MAX_WORKERS];
};

struct load *load_start_on(int device, unsigned workers);
/* On the device under test. */
struct load *load_start(unsigned workers);
/* Sends SIGKILL to a worker, and starts another in its place. */
void load_replace(struct load *load, unsigned worker);
/* Waits until more jobs have given the right answer. */
void load_await_progress(struct load *load);
/* Lets jobs end, and fails the test if any was wrong or stuck. */
void load_stop(struct load *load);

#endif

/* SPDX-License-Identifier: MIT */
/* Deadlines, the environment, threads, reference counts and fork(). */
#ifndef LIBACCEL_UTIL_OS_H
#define LIBACCEL_UTIL_OS_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A deadline is a time on CLOCK_MONOTONIC, in nanoseconds. */
#define DEADLINE_PAST 0
#define DEADLINE_NEVER INT64_MAX
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

int64_t os_now(void);
int64_t os_deadline(uint64_t timeout_ns);

void os_cond_init(pthread_cond_t *cond);
/* For a @cond from os_cond_init(). False once @deadline has passed. */
bool os_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock,
                  int64_t deadline);

/*
 * Blocks this thread's asynchronous signals, and gives its former mask. Threads
 * that it starts inherit the mask, so signals go to the program's own threads.
 */
void os_block_signals(sigset_t *before);

/* NULL if the variable is unset or empty, or the program is set-user-ID. */
const char *os_variable(const char *name);

/* An id for the calling thread that is never reused. */
uint64_t os_thread_id(void);

/* Differs between a parent and its child, after os_watch_forks(). */
extern unsigned os_fork_depth;
bool os_watch_forks(void);

static inline void ref_get(atomic_size_t *refs)
{
    atomic_fetch_add_explicit(refs, 1, memory_order_relaxed);
}

/* True if that was the last reference. */
static inline bool ref_put(atomic_size_t *refs)
{
    return atomic_fetch_sub_explicit(refs, 1, memory_order_acq_rel) == 1;
}

#endif

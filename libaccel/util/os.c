/* SPDX-License-Identifier: MIT */
/* Deadlines, the environment, threads and the tracking of fork(). */
#include "util/os.h"

#include <stdlib.h>
#include <time.h>

unsigned os_fork_depth;
static bool watching_forks;

int64_t os_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t os_deadline(uint64_t timeout_ns)
{
    /* The usual timeouts need no clock, which is slow in an emulated guest. */
    if (timeout_ns == 0) {
        return DEADLINE_PAST;
    }
    if (timeout_ns > INT64_MAX / 2) {
        return DEADLINE_NEVER;
    }
    return os_now() + (int64_t)timeout_ns;
}

void os_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attr;

    pthread_condattr_init(&attr);
    pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attr);
    pthread_condattr_destroy(&attr);
}

bool os_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock, int64_t deadline)
{
    struct timespec until = { deadline / NS_PER_S, deadline % NS_PER_S };

    return deadline == DEADLINE_NEVER
               ? !pthread_cond_wait(cond, lock)
               : !pthread_cond_timedwait(cond, lock, &until);
}

void os_block_signals(sigset_t *before)
{
    sigset_t blocked;

    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGFPE);
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

const char *os_variable(const char *name)
{
    const char *value = secure_getenv(name);

    return value && *value ? value : NULL;
}

uint64_t os_thread_id(void)
{
    static _Atomic uint64_t latest;
    static _Thread_local uint64_t id;

    if (!id) {
        id = ++latest;
    }
    return id;
}

static void enter_child(void)
{
    os_fork_depth++;
}

static void add_fork_handler(void)
{
    watching_forks = pthread_atfork(NULL, NULL, enter_child) == 0;
}

bool os_watch_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, add_fork_handler);
    return watching_forks;
}

/* SPDX-License-Identifier: MIT */
/* Starting threads, and waiting. */
#include "thread.h"

#include <sched.h>
#include <signal.h>
#include <time.h>

#define NS_PER_S 1000000000

int qnpu_thread_create(pthread_t *thread, void *(*body)(void *), void *arg)
{
    sigset_t blocked, before;
    int error;

    sigfillset(&blocked);
    /* These signals are synchronous, so they must not be blocked. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    error = pthread_create(thread, NULL, body, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

uint64_t qnpu_real_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t qnpu_cpu_ns(pthread_t thread)
{
    clockid_t clock;

    pthread_getcpuclockid(thread, &clock);
    return read_clock(clock);
}

void qnpu_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool qnpu_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock,
                          uint64_t deadline)
{
    struct timespec at = { deadline / NS_PER_S, deadline % NS_PER_S };

    return pthread_cond_timedwait(cond, lock, &at) == 0;
}

unsigned qnpu_cpu_count(void)
{
    cpu_set_t cpus;

    /* The call fails only if the host has more than CPU_SETSIZE CPUs. */
    return sched_getaffinity(0, sizeof(cpus), &cpus) ? CPU_SETSIZE
                                                     : CPU_COUNT(&cpus);
}

bool qnpu_spin_until(uint64_t deadline)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
    return qnpu_real_ns() < deadline;
}

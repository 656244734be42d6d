/* SPDX-License-Identifier: MIT */
/* Thread helpers that the scheduler and the worker pool share. */
#ifndef QNPU_THREAD_H
#define QNPU_THREAD_H

#include <pthread.h>

#include "util.h"

/* The thread takes no signals. Returns an errno value. */
int qnpu_thread_create(pthread_t *thread, void *(*body)(void *), void *arg);

/* The clock for waits. The host's own clock may be stopped, as under qtest. */
uint64_t qnpu_real_ns(void);
/* The CPU time that a live thread has had. It costs a system call. */
uint64_t qnpu_cpu_ns(pthread_t thread);
void qnpu_cond_init(pthread_cond_t *cond);
/* False once the real clock has reached @deadline. */
bool qnpu_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock,
                          uint64_t deadline);

/* How many CPUs this process may run on. */
unsigned qnpu_cpu_count(void);
/* One round of a busy wait: false once the real clock has reached @deadline. */
bool qnpu_spin_until(uint64_t deadline);

#endif

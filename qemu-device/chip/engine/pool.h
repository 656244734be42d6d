/* SPDX-License-Identifier: MIT */
/*
 * The workers. Worker 0 is the scheduler's own thread; the others are helpers,
 * which share packets that are large enough to be worth it.
 *
 * Work is estimated in nanoseconds. Estimates decide only when to read the
 * clock and when to share a packet, so they may be off by a factor of several.
 */
#ifndef QNPU_POOL_H
#define QNPU_POOL_H

#include <stdatomic.h>

#include "mmu.h"
#include "../util/thread.h"

#define QNPU_MAX_THREADS 256
#define QNPU_BOUNCE_SIZE (4 * QNPU_MIB)
/* The estimated work between two readings of the clock. */
#define QNPU_CHECK_NS 10000
/* Less work than this stays on one thread. */
#define QNPU_SHARE_NS 30000

enum qnpu_progress {
    QNPU_DONE,
    QNPU_PREEMPTED, /* the time slice is over */
    QNPU_BLOCKED,   /* on a semaphore */
    QNPU_WAITING,   /* for another chip; the NIC will wake the stream */
    QNPU_FAILED,    /* worker 0's trap says why */
};

struct qnpu_worker {
    struct qnpu_chip *chip;
    /* The parts of the chip that an engine may use. */
    const struct qnpu_config *config;
    const QnpuSimd *simd;
    struct qnpu_pool *pool;
    const _Atomic bool *slice_over;

    pthread_t thread;
    /* Neither buffer keeps its contents from one unit of work to the next. */
    void *gemm_scratch;
    uint8_t *bounce;
    /*
     * @work is the total estimated work, without the MMU's. @checked is the
     * total, with the MMU's, when the clock was last read.
     */
    uint64_t work;
    uint64_t checked;
    /* Counts that have not been added to a stream's yet. */
    uint64_t counters[QNPU_COUNTER_END];
    bool failed;
    uint64_t failed_unit;
    struct qnpu_mmu mmu;
};

typedef void qnpu_task_fn(struct qnpu_worker *worker, void *arg);

struct qnpu_pool {
    struct qnpu_worker *workers;
    unsigned count;
    unsigned started; /* how many helpers have a thread */
    uint64_t spin_ns;
    /* The CPU time that helpers used while worker 0 slept waiting for them. */
    uint64_t awaited_ns;
    /* Valid while the gate is open. */
    qnpu_task_fn *task;
    void *arg;
    /* The task's number, whether helpers may join it, and how many have. */
    _Atomic uint64_t gate;
    _Atomic unsigned sleepers;
    _Atomic bool quit;
    /* Guards only the two condition variables. */
    pthread_mutex_t lock;
    pthread_cond_t opened;
    pthread_cond_t emptied;
};

/* Returns 0 or a negative errno value. Destroy the pool in either case. */
int qnpu_pool_init(struct qnpu_pool *pool, struct qnpu_chip *chip,
                   unsigned count);
void qnpu_pool_destroy(struct qnpu_pool *pool);

/*
 * Runs @task on this thread and, if @share, on each helper that joins before
 * this thread has finished it. Returns false if a worker failed, and then
 * reports the trap of the lowest failed unit.
 */
bool qnpu_pool_run(struct qnpu_pool *pool, bool share, qnpu_task_fn *task,
                   void *arg);
/*
 * For worker 0: a clock that advances only while the pool has CPU time. Threads
 * that run in parallel count once.
 */
uint64_t qnpu_pool_cpu_ns(const struct qnpu_pool *pool);
/* For a task: reports the worker's trap, and makes the other workers stop. */
void qnpu_worker_fail(struct qnpu_worker *worker, uint64_t unit);

typedef bool qnpu_unit_fn(struct qnpu_worker *worker, const void *arg,
                          uint64_t unit);

/* Runs the units from *@next up to @end, or until the time slice is over. */
enum qnpu_progress qnpu_pool_split(struct qnpu_pool *pool, bool share,
                                   uint64_t *next, uint64_t end,
                                   qnpu_unit_fn *run, const void *arg);

static inline uint64_t qnpu_worker_work(const struct qnpu_worker *worker)
{
    return worker->work + worker->mmu.work;
}

/* Counts traffic for the memory that the last translated address is in. */
static inline void qnpu_worker_count(struct qnpu_worker *worker, uint64_t bytes,
                                     bool write)
{
    worker->counters[QNPU_COUNTER_HBM_READ_BYTES + 2 * worker->mmu.memory +
                     write] += bytes;
}

#endif

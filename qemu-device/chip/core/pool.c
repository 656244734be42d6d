/* SPDX-License-Identifier: MIT */
/*
 * The worker pool. The scheduler never waits for a helper thread that has not
 * joined the task, so sharing a packet costs nothing extra on a busy host.
 */
#include "internal.h"

#include <errno.h>

#define GATE_OPEN (UINT64_C(1) << 16)
#define GATE_INSIDE (GATE_OPEN - 1)
#define GATE_TASK (GATE_OPEN << 1)

/* Long enough to spin through the small packets between two shared ones. */
#define SPIN_NS 100000

#define SCRATCH_SIZE (QNPU_GEMM_SCRATCH_SIZE + QNPU_BOUNCE_SIZE)

static bool is_new(uint64_t gate, uint64_t last_task)
{
    return (gate & GATE_OPEN) && gate / GATE_TASK != last_task;
}

static void await_task(struct qnpu_pool *pool, uint64_t last_task)
{
    uint64_t deadline = qnpu_real_ns() + pool->spin_ns;

    do {
        if (is_new(pool->gate, last_task)) {
            return;
        }
    } while (qnpu_spin_until(deadline));

    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    /* Spin again after one wake-up, even if that task has already ended. */
    if (!is_new(pool->gate, last_task) && !pool->quit) {
        pthread_cond_wait(&pool->opened, &pool->lock);
    }
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void signal_all(struct qnpu_pool *pool, pthread_cond_t *cond)
{
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(cond);
    pthread_mutex_unlock(&pool->lock);
}

static void *help(void *arg)
{
    struct qnpu_worker *worker = arg;
    struct qnpu_pool *pool = worker->pool;
    uint64_t last_task = 0;

    qnpu_thread_enter(worker->chip, "qnpu-worker");
    while (!pool->quit) {
        uint64_t gate = pool->gate;

        if (!is_new(gate, last_task)) {
            await_task(pool, last_task);
        } else if (atomic_compare_exchange_weak(&pool->gate, &gate, gate + 1)) {
            last_task = gate / GATE_TASK;
            pool->task(worker, pool->arg);
            if (--pool->gate % GATE_TASK == 0) {
                signal_all(pool, &pool->emptied);
            }
        }
    }
    qnpu_thread_leave(worker->chip);
    return NULL;
}

int qnpu_pool_init(struct qnpu_pool *pool, struct qnpu_chip *chip,
                   unsigned count)
{
    pthread_mutex_init(&pool->lock, NULL);
    qnpu_cond_init(&pool->opened);
    qnpu_cond_init(&pool->emptied);
    /* With too few CPUs, a spinning thread keeps a working one waiting. */
    pool->spin_ns = count <= qnpu_cpu_count() ? SPIN_NS : 0;
    pool->workers = qnpu_pages_new(count * sizeof(*pool->workers), false);
    if (!pool->workers) {
        return -ENOMEM;
    }
    pool->count = count;

    for (unsigned i = 0; i < count; i++) {
        struct qnpu_worker *worker = &pool->workers[i];
        uint8_t *scratch = qnpu_pages_new(SCRATCH_SIZE, true);

        if (!scratch) {
            return -ENOMEM;
        }
        worker->chip = chip;
        worker->config = &chip->config;
        worker->simd = &chip->simd;
        worker->pool = pool;
        worker->slice_over = &chip->slice.over;
        worker->mmu.chip = chip;
        worker->mmu.simd = &chip->simd;
        worker->gemm_scratch = scratch;
        worker->bounce = scratch + QNPU_GEMM_SCRATCH_SIZE;
        if (i > 0) {
            int error = qnpu_thread_create(&worker->thread, help, worker);

            if (error) {
                return -error;
            }
            pool->started++;
        }
    }
    return 0;
}

void qnpu_pool_destroy(struct qnpu_pool *pool)
{
    pool->quit = true;
    signal_all(pool, &pool->opened);
    for (unsigned i = 1; i <= pool->started; i++) {
        pthread_join(pool->workers[i].thread, NULL);
    }
    for (unsigned i = 0; i < pool->count; i++) {
        qnpu_pages_free(pool->workers[i].gemm_scratch, SCRATCH_SIZE);
    }
    qnpu_pages_free(pool->workers, pool->count * sizeof(*pool->workers));
    pthread_cond_destroy(&pool->emptied);
    pthread_cond_destroy(&pool->opened);
    pthread_mutex_destroy(&pool->lock);
}

/*
 * Sleeps, since a helper may be running the only work, such as an endless
 * kernel.
 */
static void sleep_until_empty(struct qnpu_pool *pool)
{
    uint64_t before[QNPU_MAX_THREADS], longest = 0;
    unsigned count = pool->count;

    for (unsigned i = 1; i < count; i++) {
        before[i] = qnpu_cpu_ns(pool->workers[i].thread);
    }
    pthread_mutex_lock(&pool->lock);
    while (pool->gate & GATE_INSIDE) {
        pthread_cond_wait(&pool->emptied, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 1; i < count; i++) {
        longest =
            qnpu_max(longest, qnpu_cpu_ns(pool->workers[i].thread) - before[i]);
    }
    pool->awaited_ns += longest;
}

static void close_gate(struct qnpu_pool *pool)
{
    uint64_t deadline = qnpu_real_ns() + pool->spin_ns;

    pool->gate -= GATE_OPEN;
    while (pool->gate & GATE_INSIDE) {
        if (!qnpu_spin_until(deadline)) {
            sleep_until_empty(pool);
        }
    }
}

uint64_t qnpu_pool_cpu_ns(const struct qnpu_pool *pool)
{
    return qnpu_cpu_ns(pthread_self()) + pool->awaited_ns;
}

static void take_over(struct qnpu_worker *first, struct qnpu_worker *helper)
{
    for (unsigned i = 0; i < QNPU_COUNTER_END; i++) {
        first->counters[i] += helper->counters[i];
        helper->counters[i] = 0;
    }
    if (helper->failed &&
        (!first->failed || helper->failed_unit < first->failed_unit)) {
        first->failed = true;
        first->failed_unit = helper->failed_unit;
        first->mmu.trap = helper->mmu.trap;
    }
    helper->failed = false;
}

bool qnpu_pool_run(struct qnpu_pool *pool, bool share, qnpu_task_fn *task,
                   void *arg)
{
    struct qnpu_worker *first = pool->workers;

    first->failed = false;
    if (!share || pool->count == 1) {
        task(first, arg);
        return !first->failed;
    }

    pool->task = task;
    pool->arg = arg;
    pool->gate += GATE_TASK + GATE_OPEN;
    if (pool->sleepers) {
        signal_all(pool, &pool->opened);
    }
    task(first, arg);
    close_gate(pool);
    for (unsigned i = 1; i < pool->count; i++) {
        take_over(first, &pool->workers[i]);
    }
    return !first->failed;
}

void qnpu_worker_fail(struct qnpu_worker *worker, uint64_t unit)
{
    worker->failed = true;
    worker->failed_unit = unit;
    worker->chip->slice.over = true;
}

struct split {
    _Atomic uint64_t next;
    uint64_t end;
    qnpu_unit_fn *run;
    const void *arg;
};

static void run_units(struct qnpu_worker *worker, void *arg)
{
    struct split *split = arg;

    do {
        uint64_t unit = split->next++;

        if (unit >= split->end) {
            return;
        }
        if (!split->run(worker, split->arg, unit)) {
            qnpu_worker_fail(worker, unit);
            return;
        }
    } while (!qnpu_slice_over(worker));
}

enum qnpu_progress qnpu_pool_split(struct qnpu_pool *pool, bool share,
                                   uint64_t *next, uint64_t end,
                                   qnpu_unit_fn *run, const void *arg)
{
    struct split split = { *next, end, run, arg };

    if (end - *next == 1) {
        return run(pool->workers, arg, (*next)++) ? QNPU_DONE : QNPU_FAILED;
    }
    if (!qnpu_pool_run(pool, share, run_units, &split)) {
        return QNPU_FAILED;
    }
    *next = qnpu_min(split.next, end);
    return *next == end ? QNPU_DONE : QNPU_PREEMPTED;
}

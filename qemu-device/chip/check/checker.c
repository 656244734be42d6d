/* SPDX-License-Identifier: MIT */
/* Follows a job packet by packet, and finds the races between its queues. */
#include "checker.h"

#include <string.h>

/*
 * The most search steps for one access, which take a few milliseconds. An
 * access that needs more is assumed not to race.
 */
#define OVERLAP_BUDGET (1 << 19)
#define STEP_NS 5

static uint64_t bitmap_size(const struct qnpu_checker *checker)
{
    return checker->sram_size / 8 + sizeof(uint64_t);
}

void qnpu_checker_free(struct qnpu_checker *checker)
{
    if (checker) {
        qnpu_order_reset(&checker->order);
        qnpu_pages_free(checker->written, bitmap_size(checker));
        qnpu_pages_free(checker, sizeof(*checker));
    }
}

struct qnpu_checker *qnpu_checker_new(struct qnpu_job_state *job,
                                      uint64_t sram_size)
{
    struct qnpu_checker *checker = qnpu_pages_new(sizeof(*checker), false);

    if (!checker) {
        return NULL;
    }
    checker->job = job;
    checker->sram_size = sram_size;
    checker->written = qnpu_pages_new(bitmap_size(checker), false);
    if (!checker->written) {
        qnpu_checker_free(checker);
        return NULL;
    }
    return checker;
}

void qnpu_checker_begin_job(struct qnpu_checker *checker)
{
    qnpu_order_reset(&checker->order);
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        checker->history[engine].count = 0;
    }
    memset(checker->written, 0,
           qnpu_div_round_up(checker->written_end, 64) * sizeof(uint64_t));
    checker->written_end = 0;
}

bool qnpu_checker_end_job(struct qnpu_worker *worker,
                          struct qnpu_checker *checker)
{
    const struct qnpu_packet_name *by = &checker->unwritten_by;
    struct qnpu_job_state *job = checker->job;

    if (!checker->unwritten.error_class) {
        return true;
    }
    /*
     * The error record describes the queue's current packet, so point it there.
     */
    job->turn = by->engine;
    job->queues[by->engine].offset = by->addr - job->queues[by->engine].addr;
    job->queues[by->engine].work.header = by->header;
    worker->mmu.trap = checker->unwritten;
    return false;
}

static bool conflict(unsigned a, unsigned b)
{
    return (a | b) & QNPU_USE_WRITE && !(a & b & QNPU_USE_ATOMIC);
}

bool qnpu_checker_access(struct qnpu_worker *worker,
                         struct qnpu_checker *checker,
                         struct qnpu_access access)
{
    unsigned engine = checker->job->turn;
    const struct qnpu_queue *queue = &checker->job->queues[engine];
    const struct qnpu_clock *clock = &checker->order.clocks[engine];
    struct qnpu_history *own = &checker->history[engine];
    uint64_t budget = OVERLAP_BUDGET, addr;

    for (unsigned other = 0; other < QNPU_ENGINE_COUNT; other++) {
        const struct qnpu_history *history = &checker->history[other];
        uint64_t kept =
            other == engine ? 0 : qnpu_min(history->count, QNPU_HISTORY);

        for (uint64_t age = 1; age <= kept; age++) {
            const struct qnpu_access *old =
                &history->accesses[(history->count - age) % QNPU_HISTORY];

            if (old->number < clock->ended[other]) {
                break;
            }
            worker->work += STEP_NS;
            if (conflict(access.use, old->use) &&
                qnpu_footprints_overlap(&access.bytes, &old->bytes, &budget,
                                        &addr)) {
                return qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_RACE, addr,
                                     old->packet);
            }
        }
    }
    worker->work += (OVERLAP_BUDGET - budget) * STEP_NS;
    access.packet = queue->addr + queue->offset;
    access.number = clock->ended[engine];
    own->accesses[own->count++ % QNPU_HISTORY] = access;
    return true;
}

void qnpu_checker_declare(struct qnpu_checker *checker,
                          struct qnpu_footprint bytes, unsigned use)
{
    if (checker->declared_count < QNPU_MAX_OPERANDS) {
        checker->declared[checker->declared_count++] =
            (struct qnpu_access){ .bytes = bytes, .use = use };
    }
}

static const struct qnpu_work *current_work(const struct qnpu_checker *checker)
{
    return &checker->job->queues[checker->job->turn].work;
}

bool qnpu_checker_begin_packet(struct qnpu_worker *worker,
                               struct qnpu_checker *checker, bool runs)
{
    unsigned count = checker->declared_count;

    checker->declared_count = 0;
    if (!runs || current_work(checker)->header.opcode == QNPU_OP_LAUNCH) {
        return true;
    }
    /*
     * Handle reads first, so that an in-place sum does not hide its own read of
     * unwritten memory.
     */
    for (unsigned writes = 0; writes <= QNPU_USE_WRITE; writes++) {
        for (unsigned i = 0; i < count; i++) {
            const struct qnpu_access *access = &checker->declared[i];

            if ((access->use & QNPU_USE_WRITE) != writes) {
                continue;
            }
            if (!qnpu_checker_access(worker, checker, *access)) {
                return false;
            }
            qnpu_checker_touch(worker, checker, &access->bytes, access->use, 0);
        }
    }
    return true;
}

bool qnpu_checker_end_packet(struct qnpu_worker *worker,
                             struct qnpu_checker *checker)
{
    const struct qnpu_work *work = current_work(checker);
    const void *body = work->body;
    unsigned engine = checker->job->turn;

    if (work->header.opcode == QNPU_OP_LAUNCH &&
        !qnpu_checker_end_launch(worker, checker, body)) {
        return false;
    }
    checker->order.clocks[engine].ended[engine]++;
    if (work->header.opcode == QNPU_OP_WAIT) {
        qnpu_order_wait(&checker->order, engine, body);
    }
    return work->header.opcode != QNPU_OP_SIGNAL ||
           qnpu_order_signal(&checker->order, engine, body) ||
           qnpu_mmu_trap(&worker->mmu, QNPU_ERROR_INTERNAL, 0, 0);
}

/* SPDX-License-Identifier: MIT */
/*
 * Modelled time. Each queue records its packets as the host runs them. They are
 * then simulated in the order that silicon would run them: the queues run in
 * parallel, block on their waits, and share the memories and the MME.
 *
 * Time advances only when the next step of every queue is known, so it does not
 * depend on the order in which the host ran the queues.
 */
#ifndef QNPU_TIMELINE_H
#define QNPU_TIMELINE_H

#include "cost.h"
#include "../engine/job.h"

struct qnpu_timeline;

/* Where profile records go; none are written if @count is zero. */
struct qnpu_trace_ring {
    uint64_t addr, count;
};

/* What a stream keeps from job to job. */
struct qnpu_timing {
    const struct qnpu_job_state *job; /* the stream's */
    struct qnpu_timeline *timeline;   /* allocated at first use */
    uint64_t clock_ps;                /* at the start of the job */
    uint64_t host_start_ns;
    struct qnpu_trace_ring ring, next_ring;
    uint64_t records;
};

/* Those that return false have set a trap. */
void qnpu_timeline_begin_job(struct qnpu_chip *chip,
                             struct qnpu_timing *timing);
bool qnpu_timeline_end_job(struct qnpu_worker *worker,
                           struct qnpu_timing *timing);

/* Call before each packet. QNPU_BLOCKED if other queues must catch up first. */
enum qnpu_progress qnpu_timeline_make_room(struct qnpu_worker *worker,
                                           struct qnpu_timing *timing,
                                           unsigned engine);
/* Records a WAIT as it begins, or a SIGNAL. */
void qnpu_timeline_add_sync(struct qnpu_timing *timing, unsigned engine);
/* Records any other packet as it ends. */
void qnpu_timeline_add_work(struct qnpu_chip *chip, struct qnpu_timing *timing,
                            unsigned engine, const struct qnpu_cost *cost);

#endif

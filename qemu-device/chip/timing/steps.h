/* SPDX-License-Identifier: MIT */
/* A timeline's contents, for timeline.c and for the saved state. */
#ifndef QNPU_CHIP_STEPS_H
#define QNPU_CHIP_STEPS_H

#include "timeline.h"

#define QNPU_LANE_STEPS 64

struct qnpu_step {
    struct qnpu_packet header;
    struct qnpu_sync sync;
    struct qnpu_cost cost;
    uint64_t host_start_ns, host_end_ns;
};

/* One engine queue's steps that have yet to be simulated. */
struct qnpu_lane {
    struct qnpu_step steps[QNPU_LANE_STEPS];
    /* Free-running indices into @steps. */
    unsigned first, end;
    /* The progress of the first step, unless it is a WAIT or a SIGNAL. */
    bool begun, streaming;
    double start_ns, left_ns;
};

struct qnpu_timeline {
    struct qnpu_lane lanes[QNPU_ENGINE_COUNT];
    uint64_t sync[QNPU_SYNC_OBJECTS];
    /* Measured from the end of the job's launch latency. */
    double now_ns;
    double busy_ns[QNPU_RESOURCE_COUNT];
    /* The current job has added a step, so the fields above describe it. */
    bool used;
};

static inline struct qnpu_step *qnpu_first_step(struct qnpu_lane *lane)
{
    return lane->first == lane->end
               ? NULL
               : &lane->steps[lane->first % QNPU_LANE_STEPS];
}

static inline bool qnpu_queue_is_waiting(const struct qnpu_queue *queue)
{
    return queue->loaded && queue->work.header.opcode == QNPU_OP_WAIT;
}

#endif

/* SPDX-License-Identifier: MIT */
/* The progress of a stream's current job: its engine queues and semaphores. */
#ifndef QNPU_CHIP_JOB_H
#define QNPU_CHIP_JOB_H

#include "work.h"

struct qnpu_loop_state {
    /*
     * Offsets in the command buffer: the loop's body, and just past its
     * END_LOOP.
     */
    uint64_t start, end;
    uint64_t round, count;
    unsigned reg;
};

struct qnpu_queue {
    uint64_t addr, size;
    /* The offsets of the current packet and of the next one. */
    uint64_t offset, next_offset;
    /* @work holds the current packet, which is checked but not finished. */
    bool loaded;
    uint64_t host_start_ns; /* when that packet began, if profiling */
    unsigned depth;
    struct qnpu_loop_state loops[QNPU_LOOP_DEPTH];
    uint64_t registers[QNPU_QUEUE_REGISTERS];
    struct qnpu_work work;
};

struct qnpu_job_state {
    unsigned turn; /* the engine that runs next */
    uint64_t sync[QNPU_SYNC_OBJECTS];
    struct qnpu_queue queues[QNPU_ENGINE_COUNT];
};

#endif

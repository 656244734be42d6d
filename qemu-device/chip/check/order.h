/* SPDX-License-Identifier: MIT */
/*
 * The happens-before order of a job's packets. It follows from the order within
 * each engine queue and from the semaphores, and is tracked with vector clocks.
 */
#ifndef QNPU_ORDER_H
#define QNPU_ORDER_H

#include "qnpu/packets.h"

#include "../util/util.h"

/* For each queue, how many of its packets are known to have finished. */
struct qnpu_clock {
    uint64_t ended[QNPU_ENGINE_COUNT];
};

struct qnpu_signal {
    /* The sum of this signal's value and those of the earlier signals. */
    uint64_t total;
    struct qnpu_clock clock;
};

/* One queue's signals to one semaphore, oldest first. */
struct qnpu_signals {
    struct qnpu_signal *items;
    size_t count, room;
};

/* All zeros at the start of a job. */
struct qnpu_order {
    struct qnpu_clock clocks[QNPU_ENGINE_COUNT];
    struct qnpu_signals signals[QNPU_SYNC_OBJECTS][QNPU_ENGINE_COUNT];
    size_t signal_count;
};

void qnpu_order_reset(struct qnpu_order *order);
/* False if memory ran out. */
bool qnpu_order_signal(struct qnpu_order *order, unsigned engine,
                       const struct qnpu_sync *sync);
/* For a WAIT that has been satisfied. */
void qnpu_order_wait(struct qnpu_order *order, unsigned engine,
                     const struct qnpu_sync *sync);

#endif

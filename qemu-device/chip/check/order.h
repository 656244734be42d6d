/* SPDX-License-Identifier: MIT */
/*
 * Which packets of a job must end before which, whatever the timing. It follows
 * from the queues' own order and the sync objects, by vector clocks.
 */
#ifndef QNPU_ORDER_H
#define QNPU_ORDER_H

#include "qnpu/packets.h"

#include "../util/util.h"

/* For each queue, how many of its packets have surely ended. */
struct qnpu_clock {
    uint64_t ended[QNPU_ENGINE_COUNT];
};

struct qnpu_signal {
    /* The sum of its value and those before it. */
    uint64_t total;
    struct qnpu_clock clock;
};

/* One queue's signals to one object, oldest first. */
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

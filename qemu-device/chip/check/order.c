/* SPDX-License-Identifier: MIT */
/* The order that a job's semaphores impose on its packets. */
#include "order.h"

#include <stdlib.h>
#include <string.h>

/*
 * Beyond this many, a signal is merged with the previous one. That can hide a
 * race, but cannot report a false one.
 */
#define MAX_SIGNALS 262144

void qnpu_order_reset(struct qnpu_order *order)
{
    for (unsigned object = 0; object < QNPU_SYNC_OBJECTS; object++) {
        for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
            free(order->signals[object][engine].items);
        }
    }
    memset(order, 0, sizeof(*order));
}

static uint64_t plus(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}

bool qnpu_order_signal(struct qnpu_order *order, unsigned engine,
                       const struct qnpu_sync *sync)
{
    struct qnpu_signals *list = &order->signals[sync->object][engine];
    uint64_t before = list->count ? list->items[list->count - 1].total : 0;

    if (list->count && order->signal_count >= MAX_SIGNALS) {
        list->count--;
    } else if (list->count == list->room) {
        size_t room = qnpu_max(2 * list->room, 4);
        void *items = realloc(list->items, room * sizeof(*list->items));

        if (!items) {
            return false;
        }
        list->items = items;
        list->room = room;
    }
    list->items[list->count++] =
        (struct qnpu_signal){ plus(before, sync->value),
                              order->clocks[engine] };
    order->signal_count += order->signal_count < MAX_SIGNALS;
    return true;
}

/*
 * The highest value that a semaphore can have while only @ended packets of
 * @engine have finished.
 */
static uint64_t reachable(const struct qnpu_signals lists[QNPU_ENGINE_COUNT],
                          unsigned engine, uint64_t ended)
{
    uint64_t total = 0;

    for (const struct qnpu_signals *list = lists;
         list < lists + QNPU_ENGINE_COUNT; list++) {
        size_t low = 0, high = list->count;

        while (low < high) {
            size_t middle = low + (high - low) / 2;

            if (list->items[middle].clock.ended[engine] <= ended) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        total = plus(total, low ? list->items[low - 1].total : 0);
    }
    return total;
}

/*
 * After a wait, each queue is known to have run at least as far as is necessary
 * for the semaphore to reach the value.
 */
void qnpu_order_wait(struct qnpu_order *order, unsigned engine,
                     const struct qnpu_sync *sync)
{
    for (unsigned other = 0; other < QNPU_ENGINE_COUNT; other++) {
        uint64_t *low = &order->clocks[engine].ended[other];
        uint64_t high = order->clocks[other].ended[other];

        while (*low < high) {
            uint64_t middle = *low + (high - *low) / 2;

            if (reachable(order->signals[sync->object], other, middle) <
                sync->value) {
                *low = middle + 1;
            } else {
                high = middle;
            }
        }
    }
}

/* SPDX-License-Identifier: MIT */
/* Times work by the wall clock, and reports the result. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <jansson.h>

#include "options.h"

/* Seconds for one run of the work, over the rounds. */
typedef struct Timing {
    double median, least, most;
} Timing;

double seconds_now(void);

/* Runs the work @repeats times, and returns when all have ended. */
typedef void Work(void *context, uint64_t repeats);

/* Long enough to make the cost of starting and ending a round negligible. */
#define ROUND_SECONDS 0.02

/* Warms up, then times rounds that each repeat the work for @round_seconds. */
Timing measure(Work *work, void *context, unsigned rounds,
               double round_seconds);

/* Times single runs, with a pause before each. */
Timing measure_apart(Work *work, void *context, unsigned rounds,
                     unsigned pause_us);

typedef enum Unit {
    UNIT_GOPS,
    UNIT_GB_S,
    UNIT_US,
} Unit;

/*
 * Prints the result and frees @facts, an object of plain values that
 * say what was measured. @amount is the operations or bytes of one run.
 */
void report(const Options *options, const char *name, json_t *facts,
            Timing timing, Unit unit, double amount);

/* Likewise, for @facts with a modelled time and no measurement. */
void report_modelled(const Options *options, const char *name, json_t *facts);

#endif

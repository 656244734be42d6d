/* SPDX-License-Identifier: MIT */
/* Keeps recent readings, from which reports compute utilisation. */
#ifndef SMI_METER_H
#define SMI_METER_H

#include "report.h"

/* A meter is thread-safe. */
struct meter;

/*
 * The meter keeps the last @depth readings, and measures utilisation since the
 * oldest. This takes the first reading and waits briefly, so that a report can
 * follow at once. Exits on failure.
 */
struct meter *meter_new(size_t depth);
void meter_free(struct meter *meter);

/* If these fail, with false or NULL, accel_last_error() says why. */
bool meter_tick(struct meter *meter);
/* Reports the current state, with processes. Later reports are not affected. */
json_t *meter_report(struct meter *meter);

/* One report of the devices in @list, as report_select(). Exits on failure. */
json_t *measure(const char *list);
/* The same without the wait, and so without utilisation. */
json_t *report_now(const char *list);

void sleep_seconds(double seconds);

#endif

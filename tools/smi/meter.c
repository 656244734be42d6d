/* SPDX-License-Identifier: MIT */
/* Keeps recent readings, from which reports compute utilisation. */
#include "meter.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "smi.h"

/* Covers many of the chip's time slices, yet is too short to annoy a user. */
#define FIRST_WINDOW_SECONDS 0.25

struct meter {
    /* Protects the rest. Readings can be slow, so none is taken under it. */
    pthread_mutex_t lock;
    size_t depth, count;
    /* The oldest is first. */
    struct accel_reading *ticks[];
};

void sleep_seconds(double seconds)
{
    struct timespec left = { (time_t)seconds, (long)(fmod(seconds, 1) * 1e9) };

    while (nanosleep(&left, &left) && errno == EINTR) {
    }
}

struct meter *meter_new(size_t depth)
{
    struct meter *meter = allocated(
        calloc(1, sizeof(*meter) + depth * sizeof(struct accel_reading *)));

    pthread_mutex_init(&meter->lock, NULL);
    meter->depth = depth;
    if (!meter_tick(meter)) {
        fail("%s", accel_last_error());
    }
    sleep_seconds(FIRST_WINDOW_SECONDS);
    return meter;
}

void meter_free(struct meter *meter)
{
    for (size_t i = 0; i < meter->count; i++) {
        accel_reading_destroy(meter->ticks[i]);
    }
    pthread_mutex_destroy(&meter->lock);
    free(meter);
}

bool meter_tick(struct meter *meter)
{
    struct accel_reading *reading;

    if (accel_reading_take(0, &reading)) {
        return false;
    }
    pthread_mutex_lock(&meter->lock);
    if (meter->count == meter->depth) {
        accel_reading_destroy(meter->ticks[0]);
        meter->count--;
        for (size_t i = 0; i < meter->count; i++) {
            meter->ticks[i] = meter->ticks[i + 1];
        }
    }
    meter->ticks[meter->count++] = reading;
    pthread_mutex_unlock(&meter->lock);
    return true;
}

json_t *meter_report(struct meter *meter)
{
    struct accel_reading *reading;
    json_t *report;

    if (accel_reading_take(ACCEL_READING_PROCESSES, &reading)) {
        return NULL;
    }
    pthread_mutex_lock(&meter->lock);
    report = report_new(reading, meter->ticks, meter->count);
    pthread_mutex_unlock(&meter->lock);
    accel_reading_destroy(reading);
    return report;
}

static json_t *report_once(struct meter *meter, const char *list)
{
    json_t *report = meter_report(meter);

    if (!report) {
        fail("%s", accel_last_error());
    }
    report_select(report, list, true);
    return report;
}

json_t *measure(const char *list)
{
    struct meter *meter = meter_new(1);
    json_t *report = report_once(meter, list);

    meter_free(meter);
    return report;
}

json_t *report_now(const char *list)
{
    struct meter forgetful = { .lock = PTHREAD_MUTEX_INITIALIZER };

    return report_once(&forgetful, list);
}

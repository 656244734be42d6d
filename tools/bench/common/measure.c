/* SPDX-License-Identifier: MIT */
/* Times work by the wall clock, and reports the result. */
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PROGRESS_SECONDS 0.5

double seconds_now(void)
{
    struct timespec t;

    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static double time_work(Work *work, void *context, uint64_t repeats)
{
    double start = seconds_now();

    work(context, repeats);
    return seconds_now() - start;
}

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

static uint64_t calibrate(Work *work, void *context, double round_seconds)
{
    uint64_t repeats = 1;

    /* The first run also pays for page faults and cold caches. */
    if (time_work(work, context, 1) > 50 * round_seconds) {
        return 1;
    }
    for (;;) {
        double seconds = time_work(work, context, repeats);

        if (seconds >= round_seconds) {
            return repeats;
        }
        if (seconds >= round_seconds / 8) {
            return (uint64_t)((double)repeats * round_seconds / seconds) + 1;
        }
        repeats *= 8;
    }
}

/* Frees @seconds. */
static Timing summarise(double *seconds, unsigned rounds)
{
    Timing timing;

    qsort(seconds, rounds, sizeof(*seconds), compare_doubles);
    timing = (Timing){ (seconds[(rounds - 1) / 2] + seconds[rounds / 2]) / 2,
                       seconds[0], seconds[rounds - 1] };
    free(seconds);
    return timing;
}

Timing measure_apart(Work *work, void *context, unsigned rounds,
                     unsigned pause_us)
{
    double *seconds = allocate(rounds * sizeof(*seconds));

    for (unsigned i = 0; i < rounds; i++) {
        usleep(pause_us);
        seconds[i] = time_work(work, context, 1);
    }
    return summarise(seconds, rounds);
}

Timing measure(Work *work, void *context, unsigned rounds, double round_seconds)
{
    double *seconds = allocate(rounds * sizeof(*seconds));
    bool terminal = isatty(STDERR_FILENO), shown = false;
    double last_shown = seconds_now();
    uint64_t repeats = calibrate(work, context, round_seconds);

    for (unsigned i = 0; i < rounds; i++) {
        if (terminal && seconds_now() - last_shown > PROGRESS_SECONDS) {
            fprintf(stderr, "\rround %u of %u", i + 1, rounds);
            last_shown = seconds_now();
            shown = true;
        }
        seconds[i] = time_work(work, context, repeats) / (double)repeats;
    }
    if (shown) {
        fputs("\r\033[K", stderr);
    }
    return summarise(seconds, rounds);
}

static void print_facts(json_t *facts)
{
    const char *key;
    json_t *value;

    json_object_foreach(facts, key, value)
    {
        if (json_is_string(value)) {
            printf(" %s=%s", key, json_string_value(value));
        } else if (json_is_boolean(value)) {
            printf(" %s=%s", key, json_is_true(value) ? "yes" : "no");
        } else if (json_is_real(value)) {
            printf(" %s=%.6g", key, json_real_value(value));
        } else {
            printf(" %s=%" JSON_INTEGER_FORMAT, key, json_integer_value(value));
        }
    }
}

void report(const Options *options, const char *name, json_t *facts,
            Timing timing, Unit unit, double amount)
{
    static const char *const keys[] = { "gops", "gb_per_s", "time_us" };
    static const char *const labels[] = { "Gop/s", "GB/s", "us" };
    bool rate = unit != UNIT_US;
    double median = rate ? amount / timing.median / 1e9 : timing.median * 1e6;
    double low = rate ? amount / timing.most / 1e9 : timing.least * 1e6;
    double high = rate ? amount / timing.least / 1e9 : timing.most * 1e6;

    if (options->json) {
        json_t *result =
            json_pack("{ss sf sf sf sf si}", "benchmark", name, keys[unit],
                      median, "min", low, "max", high, "seconds", timing.median,
                      "rounds", (int)options->rounds);

        if (json_object_update(result, facts)) {
            fail("out of memory");
        }
        json_dumpf(result, stdout, JSON_REAL_PRECISION(6));
        json_decref(result);
    } else {
        printf("%s: %.4g %s (%.4g to %.4g)", name, median, labels[unit], low,
               high);
        print_facts(facts);
    }
    putchar('\n');
    json_decref(facts);
}

void report_modelled(const Options *options, const char *name, json_t *facts)
{
    if (options->json) {
        json_object_set_new(facts, "benchmark", json_string(name));
        json_object_set_new(facts, "modelled", json_true());
        json_dumpf(facts, stdout, JSON_REAL_PRECISION(6));
    } else {
        printf("%s, modelled and not measured:", name);
        print_facts(facts);
    }
    putchar('\n');
    json_decref(facts);
}

/* SPDX-License-Identifier: MIT */
/* Runs again what a program wrote to ACCEL_CAPTURE. See docs/capture.md. */
#ifndef ACCEL_REPLAY_H
#define ACCEL_REPLAY_H

#include "accel/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A job that failed in either run, or whose end the capture lacks. */
struct accel_replay_outcome {
    /* From 0, over all streams. */
    uint64_t job;
    bool differs;
    /*
     * The failure's message, or "" for success. @captured is NULL if the
     * program ended first. Both hold text from the file, unfiltered.
     */
    const char *captured, *replayed;
};

struct accel_replay_options {
    size_t struct_size;
    void (*outcome)(void *opaque, const struct accel_replay_outcome *outcome);
    /* Called after each job, with how much of the file is done. */
    void (*progress)(void *opaque, uint64_t done, uint64_t size);
    void *opaque;
    /*
     * For each job in user mode. With zero, one that ended in the capture may
     * take any time, and one that did not gets the driver's budget.
     */
    uint64_t timeout_ns;
};

struct accel_replay_summary {
    size_t struct_size;
    uint64_t jobs;
    /* In the replay. */
    uint64_t failures;
    uint64_t outcomes_differing;
    /* Ranges of memory. */
    uint64_t results_compared, results_differing;
    /* If one differs: the first, and how many jobs had run by then. */
    uint64_t first_address, first_size, first_after_jobs;
    /* Of the first device. Only the sim backend knows its SIMD level. */
    char backend[16], profile[32], captured_simd[16], replayed_simd[16];
};

/*
 * Replays the contents of a capture file on simulated chips of its own, which
 * have the captured figures and then the settings of ACCEL_SIM. Jobs that fail
 * or differ are findings, not errors. @options may be NULL.
 */
enum accel_status accel_replay(const void *data, size_t size,
                               const struct accel_replay_options *options,
                               struct accel_replay_summary *summary);

#ifdef __cplusplus
}
#endif

#endif

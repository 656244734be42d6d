/* SPDX-License-Identifier: MIT */
/* Replays a capture, which ACCEL_CAPTURE records. See docs/capture.md. */
#ifndef ACCEL_REPLAY_H
#define ACCEL_REPLAY_H

#include "accel/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A job that failed in either run, or whose end is not in the capture. */
struct accel_replay_outcome {
    /* The job's index, from 0, counted across all streams. */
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
     * The timeout for each job on a user-mode stream. With zero, a job that
     * ended in the capture has no timeout, and any other gets the driver's job
     * budget.
     */
    uint64_t timeout_ns;
};

struct accel_replay_summary {
    size_t struct_size;
    uint64_t jobs;
    /* Jobs that failed in the replay. */
    uint64_t failures;
    uint64_t outcomes_differing;
    /* Each result is a range of memory. */
    uint64_t results_compared, results_differing;
    /*
     * The first result that differs, if any, and how many jobs had run by then.
     */
    uint64_t first_address, first_size, first_after_jobs;
    /*
     * These describe the first device. Only the sim backend knows its SIMD
     * level.
     */
    char backend[16], profile[32], captured_simd[16], replayed_simd[16];
    /* It is from release 0.1, whose sums and functions gave other last bits. */
    bool other_rounding;
    uint8_t reserved[7];
};

/*
 * Replays the contents of a capture file on simulated chips of its own, which
 * have the captured hardware parameters, overridden by ACCEL_SIM. Jobs that
 * fail or differ are reported in @summary, and do not make the call fail.
 * @options may be NULL.
 */
enum accel_status accel_replay(const void *data, size_t size,
                               const struct accel_replay_options *options,
                               struct accel_replay_summary *summary);

#ifdef __cplusplus
}
#endif

#endif

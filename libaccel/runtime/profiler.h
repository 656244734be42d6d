/* SPDX-License-Identifier: MIT */
/* Copies the chip's records of one queue's packets to a file. */
#ifndef LIBACCEL_RUNTIME_PROFILER_H
#define LIBACCEL_RUNTIME_PROFILER_H

#include "runtime/cmdbuf.h"

struct profiler;

/* The packets that must be the queue's first job. */
struct profiler_packets {
    struct qnpu_packet header;
    struct qnpu_trace_packet trace;
};

/* Gives NULL unless ACCEL_PROFILE_DIR is set. Close it after a failure too. */
enum accel_status profiler_open(struct accel_device *device,
                                struct profiler **profiler,
                                struct profiler_packets *packets);
void profiler_close(struct profiler *profiler);

/* For each job that has succeeded, in order. It has a @cmdbuf or a @name. */
void profiler_take(struct profiler *profiler, uint64_t job,
                   const struct accel_cmdbuf *cmdbuf, const char *name);

#endif

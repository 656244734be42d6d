/* SPDX-License-Identifier: MIT */
/*
 * With timing-only, a launch runs a sample of its instances. And since nothing
 * is stored, a launch that a job repeats, as each layer of a model does, would
 * do just what it did before.
 */
#ifndef QNPU_SAMPLE_H
#define QNPU_SAMPLE_H

#include "tally.h"

struct qnpu_launch_memory;

/* Chooses the instances. Returns how many there are. */
uint64_t qnpu_sample_plan(const struct qnpu_launch *launch, uint64_t instances,
                          uint64_t *stride);

static inline uint64_t qnpu_sample_instance(const struct qnpu_work *work,
                                            uint64_t number)
{
    return (unsigned __int128)number * work->launch.stride % work->units;
}

/* Whether the job has had this launch. If so, the stream has its tally. */
bool qnpu_sample_recall(struct qnpu_worker *worker, struct qnpu_stream *stream,
                        const struct qnpu_work *work);
/* Makes the stream's tally that of all instances, and keeps it. */
void qnpu_sample_finish(struct qnpu_worker *worker, struct qnpu_stream *stream,
                        const struct qnpu_work *work);

#endif

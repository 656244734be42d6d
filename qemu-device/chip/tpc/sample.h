/* SPDX-License-Identifier: MIT */
/*
 * With timing-only, a launch runs only a sample of its instances. Nothing is
 * stored either, so a launch that a job repeats, as each layer of a model does,
 * would behave the same again and need not run.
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

/* Whether the job has already run this launch. If so, restores its tally. */
bool qnpu_sample_recall(struct qnpu_worker *worker, struct qnpu_stream *stream,
                        const struct qnpu_work *work);
/* Scales the stream's tally up to all instances, and remembers it. */
void qnpu_sample_finish(struct qnpu_worker *worker, struct qnpu_stream *stream,
                        const struct qnpu_work *work);

#endif

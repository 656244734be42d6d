/* SPDX-License-Identifier: MIT */
/*
 * What the core offers to the engines, the timing model and the checker. The
 * headers in this folder are all that those see of it: to them, the chip and
 * its streams are opaque.
 */
#ifndef QNPU_CHIP_ENGINE_H
#define QNPU_CHIP_ENGINE_H

#include "work.h"

struct qnpu_checker;
struct qnpu_mme_state;
struct qnpu_nic;
struct qnpu_peers;
struct qnpu_tpc_state;

/* Each engine's own state. Only that engine's headers define the type. */
struct qnpu_mme_state *qnpu_stream_mme(struct qnpu_stream *stream);
struct qnpu_tpc_state *qnpu_stream_tpc(struct qnpu_stream *stream);
struct qnpu_peers *qnpu_stream_peers(struct qnpu_stream *stream);
struct qnpu_nic *qnpu_chip_nic(struct qnpu_chip *chip);

/* NULL if there is no such stream. */
struct qnpu_stream *qnpu_stream_find(struct qnpu_chip *chip, uint64_t id);
/* Its class is zero unless the stream has stopped. */
const struct qnpu_error *qnpu_stream_error(const struct qnpu_stream *stream);
/* The number of the job that the stream is running. */
uint64_t qnpu_job_number(const struct qnpu_stream *stream);

/* The stream that has the time slice, and its checker: NULL unless check=on. */
struct qnpu_stream *qnpu_running_stream(const struct qnpu_worker *worker);
struct qnpu_checker *qnpu_running_checker(const struct qnpu_worker *worker);

/* The host's clock, in nanoseconds. */
uint64_t qnpu_clock(struct qnpu_chip *chip);
/* Adds one to a counter that belongs to no stream; from any thread. */
void qnpu_chip_count(struct qnpu_chip *chip, enum qnpu_counter counter);

/* Wakes the scheduler to check its doorbells and frames; from any thread. */
void qnpu_scheduler_ring(struct qnpu_chip *chip);
/* Makes a stream runnable. */
void qnpu_scheduler_admit(struct qnpu_chip *chip, struct qnpu_stream *stream);

/* The slow path of qnpu_slice_over(), which reads the clock. */
bool qnpu_slice_check(struct qnpu_worker *worker);

/*
 * Whether the time slice has ended. It is cheap enough to call for every
 * packet, but the caller must add to the worker's estimated work between calls.
 */
static inline bool qnpu_slice_over(struct qnpu_worker *worker)
{
    return qnpu_worker_work(worker) - worker->checked >= QNPU_CHECK_NS
               ? qnpu_slice_check(worker)
               : atomic_load_explicit(worker->slice_over, memory_order_relaxed);
}

static inline bool qnpu_timing_only(const struct qnpu_config *config)
{
    return config->figures[QNPU_FIGURE_TIMING_ONLY];
}

#endif

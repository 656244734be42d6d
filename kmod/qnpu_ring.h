/* SPDX-License-Identifier: GPL-2.0-only */
/* A stream's ring: queueing jobs, and validating the completions that the chip writes. */
#ifndef QNPU_RING_H
#define QNPU_RING_H

#include <linux/dma-fence.h>

#include "qnpu_device.h"

#define QNPU_RING_SLOTS	128
#define QNPU_RING_SIZE \
	PAGE_ALIGN(QNPU_RING_JOBS_OFFSET + QNPU_RING_SLOTS * sizeof(struct qnpu_job))

struct qnpu_stream;

/** struct qnpu_ring_job - A submitted job, as the ring sees it. */
struct qnpu_ring_job {
	/** @fence: The fence that user space sees. Its seqno is the job's number plus one. */
	struct dma_fence fence;
	/** @link: In the ring's jobs, until @fence signals. */
	struct list_head link;
	/** @slot: The descriptor that is copied to the ring. */
	struct qnpu_job slot;
};

/** struct qnpu_ring_state - What the driver knows of a ring. Under the rings' lock. */
struct qnpu_ring_state {
	/** @header: Shared with the chip, and with the program of a user-mode stream. */
	struct qnpu_ring *header;
	/** @jobs: Unsignalled jobs in order, whether on the ring yet or not. Holds their fences. */
	struct list_head jobs;
	/** @armed_link: In the rings' armed list, while there are jobs on it or waiters. */
	struct list_head armed_link;
	/** @first: The first job's number when the stream was last created on the chip. */
	u64 first;
	/** @queued: Jobs that have been put on the ring. Zero in user mode. */
	u64 queued;
	/** @completed: Jobs that have succeeded, from the last validated header. */
	u64 completed;
	/** @status: An enum drm_qnpu_stream_status, or QNPU_STREAM_DESTROYED. */
	u32 status;
	/** @stop_status: If not zero, the stream is being stopped and will end with this status. */
	u32 stop_status;
	/** @corrupt: The header failed validation, so its completions are ignored. */
	bool corrupt;
	/** @replays: Resets that the oldest job has been through. */
	unsigned int replays;
	/** @waiters: Threads in qnpu_ring_wait(). */
	unsigned int waiters;
	/** @wait: Woken when @completed or @status changes. */
	wait_queue_head_t wait;
	/** @error: The chip's error record, once the stream has ended. */
	struct drm_qnpu_error error;
	/** @saved_counters: Counter totals from before the last chip reset. */
	u64 saved_counters[QNPU_COUNTER_END];
};

/** struct qnpu_ring_view - A stream at one moment. */
struct qnpu_ring_view {
	/** @status: See struct qnpu_ring_state. */
	u32 status;
	/** @stop_status: See struct qnpu_ring_state. */
	u32 stop_status;
	/** @corrupt: See struct qnpu_ring_state. */
	bool corrupt;
	/** @known: The driver's counts of its jobs. */
	struct qnpu_ring_known known;
	/** @running: The chip says that the oldest job has begun. */
	bool running;
	/** @run_ns: That job's run time, as the chip reports it. */
	u64 run_ns;
};

int qnpu_rings_init(struct qnpu_device *qdev);
void qnpu_rings_interrupt(struct qnpu_device *qdev);
bool qnpu_rings_have_updates(struct qnpu_device *qdev, u64 *interrupts);
bool qnpu_rings_keep_watching(struct qnpu_device *qdev);
void qnpu_rings_suspend(struct qnpu_device *qdev);
void qnpu_rings_resume(struct qnpu_device *qdev);

void qnpu_ring_init(struct qnpu_stream *stream, void *memory);
bool qnpu_ring_has_room(struct qnpu_stream *stream, u64 number, unsigned int limit);
int qnpu_ring_add(struct qnpu_stream *stream, struct qnpu_ring_job *job, bool run);
void qnpu_ring_run(struct qnpu_stream *stream, struct qnpu_ring_job *job);
void qnpu_ring_mark_stopping(struct qnpu_stream *stream, u32 status);
void qnpu_ring_end(struct qnpu_stream *stream, u32 status);
bool qnpu_ring_reset(struct qnpu_stream *stream);

int qnpu_ring_wait(struct qnpu_stream *stream, u64 completed, ktime_t deadline);
int qnpu_ring_throttle(struct qnpu_stream *stream, u64 number, unsigned int limit);
void qnpu_ring_inspect(struct qnpu_stream *stream, struct qnpu_ring_view *view);
void qnpu_ring_report(struct qnpu_stream *stream, struct drm_qnpu_stream_state *state);
void qnpu_ring_counters(struct qnpu_stream *stream, u64 counters[QNPU_COUNTER_END]);
const struct qnpu_job *qnpu_ring_slot(struct qnpu_stream *stream, u64 number);

#endif

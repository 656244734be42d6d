// SPDX-License-Identifier: GPL-2.0-only
/*
 * A stream's ring: queueing jobs, and validating the completions that the chip
 * writes.
 *
 * All of this runs under one spinlock, so that a job goes from the submit ioctl
 * to the doorbell, and from the interrupt to its waiter, without passing
 * through another thread. Each field of a header is read once and checked,
 * because the chip may be broken and a user-mode stream's program may write
 * there too.
 */
#include <drm/drm_managed.h>

#include "qnpu_events.h"
#include "qnpu_stream.h"
#include "qnpu_trace.h"

/** struct qnpu_rings - What the rings of a chip share. */
struct qnpu_rings {
	/**
	 * @lock: Protects the other fields and every struct qnpu_ring_state.
	 * Taken before a fence's lock.
	 */
	spinlock_t lock;
	/** @armed: The streams that the interrupt handler polls. */
	struct list_head armed;
	/** @interrupts: The number of stream interrupts so far. */
	u64 interrupts;
	/** @paused: The doorbells must not be written. Jobs still go on their rings. */
	bool paused;
	/** @watched: The watchdog is scheduled at its fast rate. */
	bool watched;
};

static u32 qnpu_load32(const __le32 *field)
{
	return le32_to_cpu(READ_ONCE(*field));
}

static u64 qnpu_load64(const __le64 *field)
{
	return le64_to_cpu(READ_ONCE(*field));
}

static struct qnpu_job *qnpu_ring_slots(struct qnpu_ring_state *ring)
{
	return (void *)ring->header + QNPU_RING_JOBS_OFFSET;
}

/**
 * qnpu_ring_slot() - Find a job's slot in the ring.
 * @stream: The stream.
 * @number: The job's number.
 *
 * Return: The slot.
 */
const struct qnpu_job *qnpu_ring_slot(struct qnpu_stream *stream, u64 number)
{
	return &qnpu_ring_slots(&stream->ring)[number % QNPU_RING_SLOTS];
}

/* Keeps the stream in the armed list only while it has jobs on the ring or waiters. */
static void qnpu_ring_update_armed(struct qnpu_stream *stream)
{
	struct qnpu_rings *rings = stream->qdev->rings;
	struct qnpu_ring_state *ring = &stream->ring;

	if (ring->status || (ring->queued <= ring->completed && !ring->waiters)) {
		list_del_init(&ring->armed_link);
	} else if (list_empty(&ring->armed_link)) {
		list_add_tail(&ring->armed_link, &rings->armed);
		if (!rings->watched)
			qnpu_watchdog_watch_busy(stream->qdev);
		rings->watched = true;
	}
}

static void qnpu_ring_signal_oldest(struct qnpu_stream *stream, int error)
{
	struct qnpu_ring_job *job = list_first_entry(&stream->ring.jobs, typeof(*job), link);

	list_del(&job->link);
	trace_qnpu_job_done(stream, job->fence.seqno - 1, error);
	if (error)
		dma_fence_set_error(&job->fence, error);
	dma_fence_signal(&job->fence);
	dma_fence_put(&job->fence);
}

static int qnpu_ring_errno(u32 status)
{
	switch (status) {
	case DRM_QNPU_STREAM_FAULTED:
		return -EIO;
	case DRM_QNPU_STREAM_TIMED_OUT:
		return -ETIMEDOUT;
	case DRM_QNPU_STREAM_RESET:
		return -ECONNRESET;
	case DRM_QNPU_STREAM_LOST:
		return -ENODEV;
	default:
		return -ECANCELED;
	}
}

/* Ends a stream. The chip must have stopped all memory accesses for it. */
static void qnpu_ring_finish(struct qnpu_stream *stream, u32 status)
{
	struct qnpu_ring_state *ring = &stream->ring;
	int error = qnpu_ring_errno(status);

	WRITE_ONCE(ring->status, status);
	/* Tell a program that polls the ring, in case the chip did not write the state. */
	WRITE_ONCE(ring->header->state, cpu_to_le32(QNPU_STREAM_STOPPED));
	trace_qnpu_stream_end(stream, status, ring->error.error_class);

	for (; !list_empty(&ring->jobs); error = -ECANCELED)
		qnpu_ring_signal_oldest(stream, error);
	qnpu_ring_update_armed(stream);
	wake_up_all(&ring->wait);
}

/* The chip may still be running the stream, so the watchdog stops it before fences signal. */
static void qnpu_ring_mark_corrupt(struct qnpu_stream *stream)
{
	stream->ring.corrupt = true;
	if (!stream->ring.stop_status)
		stream->ring.stop_status = DRM_QNPU_STREAM_FAULTED;
	qnpu_watchdog_run_now(stream->qdev);
}

static struct qnpu_ring_known qnpu_ring_known(struct qnpu_stream *stream)
{
	return (struct qnpu_ring_known) {
		.first = stream->ring.first,
		.queued = stream->ring.queued,
		.completed = stream->ring.completed,
		.slots = QNPU_RING_SLOTS,
		.user_mode = stream->user_mode,
	};
}

/* Reads the fields in the opposite order to the chip's writes. */
static void qnpu_ring_read(const struct qnpu_ring *header, struct qnpu_ring_reading *reading)
{
	reading->state = qnpu_load32(&header->state);
	dma_rmb();
	reading->completed = qnpu_load64(&header->completed);
	dma_rmb();
	reading->started = qnpu_load64(&header->started);
	reading->counted = qnpu_load64(&header->counters[QNPU_COUNTER_JOBS]);
}

static void qnpu_ring_stopped(struct qnpu_stream *stream)
{
	const struct qnpu_error *record = &stream->ring.header->error;
	struct qnpu_ring_state *ring = &stream->ring;
	struct drm_qnpu_error error = {
		.error_class = qnpu_load32(&record->error_class),
		.engine = qnpu_load32(&record->engine),
		.opcode = qnpu_load32(&record->opcode),
		.label = qnpu_load32(&record->label),
		.packet = qnpu_load64(&record->packet),
		.address = qnpu_load64(&record->address),
		.pc = qnpu_load64(&record->pc),
		.detail = qnpu_load64(&record->detail),
	};

	if (!qnpu_error_is_plausible(&error)) {
		qnpu_ring_mark_corrupt(stream);
		return;
	}

	ring->error = error;
	if (error.error_class == QNPU_ERROR_ECC)
		qnpu_events_poll(stream->qdev);
	if (error.error_class != QNPU_ERROR_STOPPED)
		qnpu_count(stream->qdev, DRM_QNPU_INCIDENT_FAULTS);
	qnpu_ring_finish(stream, qnpu_status_of_error(&error, ring->stop_status));
}

static bool qnpu_ring_has_updates(struct qnpu_ring_state *ring)
{
	return !ring->status && !ring->corrupt &&
	       (qnpu_load64(&ring->header->completed) != ring->completed ||
		qnpu_load32(&ring->header->state) != QNPU_STREAM_ACTIVE);
}

/* Acts on what the chip has written. */
static void qnpu_ring_poll(struct qnpu_stream *stream)
{
	struct qnpu_ring_state *ring = &stream->ring;
	struct qnpu_ring_known known = qnpu_ring_known(stream);
	struct qnpu_ring_reading reading;
	u64 done;

	lockdep_assert_held(&stream->qdev->rings->lock);
	if (!qnpu_ring_has_updates(ring))
		return;

	qnpu_ring_read(ring->header, &reading);
	if (!qnpu_reading_is_plausible(&known, &reading)) {
		qnpu_ring_mark_corrupt(stream);
		return;
	}

	done = reading.completed - ring->completed;
	WRITE_ONCE(ring->completed, reading.completed);
	if (done)
		ring->replays = 0;
	for (; done && !stream->user_mode; done--)
		qnpu_ring_signal_oldest(stream, 0);

	if (reading.state == QNPU_STREAM_STOPPED)
		qnpu_ring_stopped(stream);
	qnpu_ring_update_armed(stream);
	if (ring->waiters)
		wake_up_all(&ring->wait);
}

/**
 * qnpu_rings_interrupt() - Handle the stream interrupt.
 * @qdev: The device.
 *
 * Polls every ring that has jobs or waiters.
 *
 * Context: Hard interrupt.
 */
void qnpu_rings_interrupt(struct qnpu_device *qdev)
{
	struct qnpu_rings *rings = qdev->rings;
	struct qnpu_stream *stream, *next;

	spin_lock(&rings->lock);
	rings->interrupts++;
	list_for_each_entry_safe(stream, next, &rings->armed, ring.armed_link)
		qnpu_ring_poll(stream);
	spin_unlock(&rings->lock);
}

/**
 * qnpu_rings_have_updates() - Check for ring updates that are not yet handled.
 * @qdev: The device.
 * @interrupts: Receives the number of stream interrupts so far.
 *
 * Return: True if there is one, in which case an interrupt is due.
 */
bool qnpu_rings_have_updates(struct qnpu_device *qdev, u64 *interrupts)
{
	struct qnpu_rings *rings = qdev->rings;
	struct qnpu_stream *stream;
	bool updated = false;

	spin_lock_irq(&rings->lock);
	*interrupts = rings->interrupts;
	list_for_each_entry(stream, &rings->armed, ring.armed_link)
		updated |= qnpu_ring_has_updates(&stream->ring);
	spin_unlock_irq(&rings->lock);
	return updated;
}

/**
 * qnpu_rings_keep_watching() - Decide whether the watchdog must tick again soon.
 * @qdev: The device.
 *
 * Return: True if any ring has jobs or waiters. If none has, the next job or
 * waiter restarts the watchdog.
 */
bool qnpu_rings_keep_watching(struct qnpu_device *qdev)
{
	struct qnpu_rings *rings = qdev->rings;
	bool busy;

	spin_lock_irq(&rings->lock);
	busy = !list_empty(&rings->armed);
	rings->watched = busy;
	spin_unlock_irq(&rings->lock);
	return busy;
}

static void qnpu_ring_doorbell(struct qnpu_stream *stream)
{
	struct qnpu_device *qdev = stream->qdev;

	/* writel() orders the slot before the doorbell. */
	if (!qdev->rings->paused)
		writel(stream->ring.queued, qdev->doorbells + stream->id * QNPU_DOORBELL_STRIDE);
}

/**
 * qnpu_rings_suspend() - Stop writing doorbells.
 * @qdev: The device.
 *
 * Jobs are still put on their rings.
 */
void qnpu_rings_suspend(struct qnpu_device *qdev)
{
	spin_lock_irq(&qdev->rings->lock);
	qdev->rings->paused = true;
	spin_unlock_irq(&qdev->rings->lock);
}

/**
 * qnpu_rings_resume() - Start writing doorbells again.
 * @qdev: The device.
 *
 * Rings the doorbell of each stream with unfinished jobs: those submitted while
 * suspended, and those that the chip dropped in a reset.
 *
 * Context: The caller holds the device lock.
 */
void qnpu_rings_resume(struct qnpu_device *qdev)
{
	struct qnpu_rings *rings = qdev->rings;
	struct qnpu_stream *stream;

	lockdep_assert_held(&qdev->lock);
	spin_lock_irq(&rings->lock);
	rings->paused = false;
	list_for_each_entry(stream, &qdev->streams, link) {
		if (!stream->ring.status && stream->ring.queued > stream->ring.completed)
			qnpu_ring_doorbell(stream);
	}
	rings->watched = !list_empty(&qdev->streams);
	if (rings->watched)
		qnpu_watchdog_watch_busy(qdev);
	spin_unlock_irq(&rings->lock);
}

/**
 * qnpu_rings_init() - Allocate the state that a device's rings share.
 * @qdev: The device.
 *
 * Return: 0 on success, or -ENOMEM.
 */
int qnpu_rings_init(struct qnpu_device *qdev)
{
	qdev->rings = drmm_kzalloc(&qdev->drm, sizeof(*qdev->rings), GFP_KERNEL);
	if (!qdev->rings)
		return -ENOMEM;

	spin_lock_init(&qdev->rings->lock);
	INIT_LIST_HEAD(&qdev->rings->armed);
	return 0;
}

/**
 * qnpu_ring_init() - Initialize a stream's ring.
 * @stream: The stream.
 * @memory: QNPU_RING_SIZE bytes of zeroed memory, shared with the chip.
 */
void qnpu_ring_init(struct qnpu_stream *stream, void *memory)
{
	struct qnpu_ring_state *ring = &stream->ring;

	ring->header = memory;
	ring->header->irq_enable = cpu_to_le32(!stream->user_mode);
	INIT_LIST_HEAD(&ring->jobs);
	INIT_LIST_HEAD(&ring->armed_link);
	init_waitqueue_head(&ring->wait);
}

/**
 * qnpu_ring_has_room() - Check whether a job can go straight on the ring.
 * @stream: The stream.
 * @number: The job's number.
 * @limit: The maximum number of jobs on the ring.
 *
 * Return: True if all earlier jobs have been put on the ring, and fewer than
 * @limit of them are unfinished.
 */
bool qnpu_ring_has_room(struct qnpu_stream *stream, u64 number, unsigned int limit)
{
	bool clear;

	spin_lock_irq(&stream->qdev->rings->lock);
	clear = stream->ring.queued == number && number - stream->ring.completed < limit;
	spin_unlock_irq(&stream->qdev->rings->lock);
	return clear;
}

static void qnpu_ring_put(struct qnpu_stream *stream, struct qnpu_ring_job *job)
{
	struct qnpu_ring_state *ring = &stream->ring;

	/* A job that is left off the ring is cancelled when the stream ends. */
	if (ring->status || ring->stop_status)
		return;

	trace_qnpu_job_run(stream, ring->queued, 0);
	qnpu_ring_slots(ring)[ring->queued++ % QNPU_RING_SLOTS] = job->slot;
	qnpu_ring_update_armed(stream);
	qnpu_ring_doorbell(stream);
}

/**
 * qnpu_ring_add() - Add a job to a stream.
 * @stream: The stream.
 * @job: The stream's next job.
 * @run: Put it on the ring now. If false, call qnpu_ring_run() later.
 *
 * On success the job's fence is guaranteed to signal.
 *
 * Return: 0 on success, or a negative error code if the stream has ended.
 */
int qnpu_ring_add(struct qnpu_stream *stream, struct qnpu_ring_job *job, bool run)
{
	int ret = 0;

	spin_lock_irq(&stream->qdev->rings->lock);
	if (stream->ring.status) {
		ret = qnpu_device_error(stream->qdev) ?: -ECANCELED;
	} else {
		trace_qnpu_job_submit(stream, job->fence.seqno - 1, 0);
		dma_fence_get(&job->fence);
		list_add_tail(&job->link, &stream->ring.jobs);
		if (run)
			qnpu_ring_put(stream, job);
	}
	spin_unlock_irq(&stream->qdev->rings->lock);
	return ret;
}

/**
 * qnpu_ring_run() - Put a job on the ring and ring the doorbell.
 * @stream: The stream.
 * @job: A job that was added with qnpu_ring_add().
 *
 * Jobs must be passed in order, and the caller ensures that a slot is free.
 */
void qnpu_ring_run(struct qnpu_stream *stream, struct qnpu_ring_job *job)
{
	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_put(stream, job);
	spin_unlock_irq(&stream->qdev->rings->lock);
}

/**
 * qnpu_ring_mark_stopping() - Record why a stream is about to be stopped.
 * @stream: The stream.
 * @status: The status that it will end with. Only the first one is kept.
 *
 * No more jobs are put on the ring after this.
 */
void qnpu_ring_mark_stopping(struct qnpu_stream *stream, u32 status)
{
	spin_lock_irq(&stream->qdev->rings->lock);
	if (!stream->ring.stop_status)
		stream->ring.stop_status = status;
	spin_unlock_irq(&stream->qdev->rings->lock);
}

static void qnpu_ring_end_locked(struct qnpu_stream *stream, u32 status)
{
	struct qnpu_ring_state *ring = &stream->ring;

	qnpu_ring_poll(stream);
	if (!ring->status)
		qnpu_ring_finish(stream, qnpu_status_of_end(status, ring->stop_status));
}

/**
 * qnpu_ring_end() - End a stream and signal its fences.
 * @stream: The stream, which the chip no longer runs.
 * @status: The status to end with; see qnpu_status_of_end().
 *
 * Jobs that the chip had already finished still succeed.
 */
void qnpu_ring_end(struct qnpu_stream *stream, u32 status)
{
	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_end_locked(stream, status);
	spin_unlock_irq(&stream->qdev->rings->lock);
}

/**
 * qnpu_ring_reset() - Decide whether a stream survives a chip reset.
 * @stream: The stream, which no longer exists on the chip.
 *
 * Return: True if it continues from job ring.first, or false if it has ended.
 */
bool qnpu_ring_reset(struct qnpu_stream *stream)
{
	struct qnpu_ring_state *ring = &stream->ring;
	struct qnpu_ring_known known;
	unsigned int i;
	bool lost;

	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_poll(stream);
	known = qnpu_ring_known(stream);
	lost = ring->status || ring->stop_status ||
	       !qnpu_survives_reset(&known, qnpu_load64(&ring->header->started), &ring->replays);
	if (lost) {
		qnpu_ring_end_locked(stream, DRM_QNPU_STREAM_RESET);
	} else {
		for (i = 0; i < QNPU_COUNTER_END; i++) {
			ring->saved_counters[i] += qnpu_load64(&ring->header->counters[i]);
			ring->header->counters[i] = 0;
		}
		ring->first = ring->completed;
	}
	spin_unlock_irq(&stream->qdev->rings->lock);
	return !lost;
}

static void qnpu_ring_count_waiter(struct qnpu_stream *stream, int change)
{
	struct qnpu_ring_state *ring = &stream->ring;

	spin_lock_irq(&stream->qdev->rings->lock);
	ring->waiters += change;
	if (stream->user_mode) {
		WRITE_ONCE(ring->header->irq_enable, cpu_to_le32(!!ring->waiters));
		/* Either the chip sees the flag, or the poll below sees the chip's update. */
		mb();
	}
	qnpu_ring_update_armed(stream);
	qnpu_ring_poll(stream);
	spin_unlock_irq(&stream->qdev->rings->lock);
}

static bool qnpu_ring_wait_over(struct qnpu_ring_state *ring, u64 completed)
{
	return READ_ONCE(ring->completed) >= completed || READ_ONCE(ring->status);
}

/**
 * qnpu_ring_wait() - Wait until a number of jobs have succeeded.
 * @stream: The stream.
 * @completed: The number of jobs, counted from the stream's creation.
 * @deadline: An absolute CLOCK_MONOTONIC time, or KTIME_MAX for none.
 *
 * Return: 0 on success, -ETIME at the deadline, -ERESTARTSYS on a signal,
 * -ECANCELED if the stream ended first, or -ENODEV if the device was unbound.
 */
int qnpu_ring_wait(struct qnpu_stream *stream, u64 completed, ktime_t deadline)
{
	struct qnpu_ring_state *ring = &stream->ring;
	int ret = -ETIME;
	ktime_t now;

	qnpu_ring_count_waiter(stream, 1);
	now = ktime_get();
	if (deadline > now) {
		ktime_t timeout = deadline == KTIME_MAX ? KTIME_MAX : deadline - now;

		ret = wait_event_interruptible_hrtimeout(ring->wait,
							 qnpu_ring_wait_over(ring, completed),
							 timeout);
	}
	qnpu_ring_count_waiter(stream, -1);

	spin_lock_irq(&stream->qdev->rings->lock);
	if (ring->completed >= completed)
		ret = 0;
	else if (ring->status)
		ret = qnpu_device_error(stream->qdev) == -ENODEV ? -ENODEV : -ECANCELED;
	spin_unlock_irq(&stream->qdev->rings->lock);
	return ret;
}

/**
 * qnpu_ring_throttle() - Wait until a stream has room for another pending job.
 * @stream: The stream.
 * @number: The new job's number.
 * @limit: The maximum number of unfinished jobs, including the new one.
 *
 * Return: 0 on success, or an error from qnpu_ring_wait().
 */
int qnpu_ring_throttle(struct qnpu_stream *stream, u64 number, unsigned int limit)
{
	if (number < READ_ONCE(stream->ring.completed) + limit)
		return 0;
	return qnpu_ring_wait(stream, number - limit + 1, KTIME_MAX);
}

/**
 * qnpu_ring_inspect() - Poll a ring and take a snapshot of its state.
 * @stream: The stream.
 * @view: Receives the snapshot.
 */
void qnpu_ring_inspect(struct qnpu_stream *stream, struct qnpu_ring_view *view)
{
	struct qnpu_ring_state *ring = &stream->ring;

	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_poll(stream);
	*view = (struct qnpu_ring_view) {
		.status = ring->status,
		.stop_status = ring->stop_status,
		.corrupt = ring->corrupt,
		.known = qnpu_ring_known(stream),
		.running = qnpu_load64(&ring->header->started) == ring->completed + 1,
		.run_ns = qnpu_load64(&ring->header->job_run_ns),
	};
	spin_unlock_irq(&stream->qdev->rings->lock);
}

/**
 * qnpu_ring_report() - Poll a ring and report its state to user space.
 * @stream: The stream.
 * @state: Receives the status, the count of completed jobs and the error
 *	record.
 */
void qnpu_ring_report(struct qnpu_stream *stream, struct drm_qnpu_stream_state *state)
{
	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_poll(stream);
	state->status = stream->ring.status;
	state->completed = stream->ring.completed;
	state->error = stream->ring.error;
	spin_unlock_irq(&stream->qdev->rings->lock);
}

/**
 * qnpu_ring_counters() - Read a stream's performance counters.
 * @stream: The stream.
 * @counters: Receives the totals, including those from before any chip reset.
 */
void qnpu_ring_counters(struct qnpu_stream *stream, u64 counters[QNPU_COUNTER_END])
{
	struct qnpu_ring_state *ring = &stream->ring;
	unsigned int i;

	spin_lock_irq(&stream->qdev->rings->lock);
	for (i = 0; i < QNPU_COUNTER_END; i++) {
		counters[i] = ring->saved_counters[i];
		if (!ring->corrupt)
			counters[i] += qnpu_load64(&ring->header->counters[i]);
	}
	spin_unlock_irq(&stream->qdev->rings->lock);
}

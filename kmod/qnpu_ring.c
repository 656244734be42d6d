// SPDX-License-Identifier: GPL-2.0-only
/*
 * A stream's ring: putting jobs on it, and believing what the chip writes there.
 *
 * All of this runs under one spinlock, so that a job goes from the submit ioctl
 * to the doorbell, and from the interrupt to its waiter, with no other thread
 * between. Each field of a header is read once and checked, because the chip may
 * be broken and a user-mode stream's program may write there too.
 */
#include <drm/drm_managed.h>

#include "qnpu_events.h"
#include "qnpu_stream.h"
#include "qnpu_trace.h"

/** struct qnpu_rings - What the rings of a chip share. */
struct qnpu_rings {
	/** @lock: Covers the rest, and each struct qnpu_ring_state. Comes before a fence's. */
	spinlock_t lock;
	/** @armed: The streams that an interrupt may be about. */
	struct list_head armed;
	/** @interrupts: How many there have been. */
	u64 interrupts;
	/** @paused: The doorbells must not be written. Jobs still go on their rings. */
	bool paused;
	/** @watched: The watchdog is due within a tick. */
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

const struct qnpu_job *qnpu_ring_slot(struct qnpu_stream *stream, u64 number)
{
	return &qnpu_ring_slots(&stream->ring)[number % QNPU_RING_SLOTS];
}

/* Keeps the stream in the armed list exactly while someone waits for the chip. */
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

/* The chip makes no more accesses for the stream. */
static void qnpu_ring_finish(struct qnpu_stream *stream, u32 status)
{
	struct qnpu_ring_state *ring = &stream->ring;
	int error = qnpu_ring_errno(status);

	WRITE_ONCE(ring->status, status);
	/* A program that polls the ring learns of an end that the chip did not write. */
	WRITE_ONCE(ring->header->state, cpu_to_le32(QNPU_STREAM_STOPPED));
	trace_qnpu_stream_end(stream, status, ring->error.error_class);

	for (; !list_empty(&ring->jobs); error = -ECANCELED)
		qnpu_ring_signal_oldest(stream, error);
	qnpu_ring_update_armed(stream);
	wake_up_all(&ring->wait);
}

/* The chip may well be running still, so the watchdog stops it before any fence signals. */
static void qnpu_ring_distrust(struct qnpu_stream *stream)
{
	stream->ring.distrusted = true;
	if (!stream->ring.verdict)
		stream->ring.verdict = DRM_QNPU_STREAM_FAULTED;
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

/* In the reverse of the order in which the chip writes. */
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
		qnpu_ring_distrust(stream);
		return;
	}

	ring->error = error;
	if (error.error_class == QNPU_ERROR_ECC)
		qnpu_events_poll(stream->qdev);
	if (error.error_class != QNPU_ERROR_STOPPED)
		qnpu_count(stream->qdev, DRM_QNPU_INCIDENT_FAULTS);
	qnpu_ring_finish(stream, qnpu_status_of_error(&error, ring->verdict));
}

static bool qnpu_ring_has_news(struct qnpu_ring_state *ring)
{
	return !ring->status && !ring->distrusted &&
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
	if (!qnpu_ring_has_news(ring))
		return;

	qnpu_ring_read(ring->header, &reading);
	if (!qnpu_reading_is_plausible(&known, &reading)) {
		qnpu_ring_distrust(stream);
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

/* Whether an interrupt is due, and in @interrupts how many have come so far. */
bool qnpu_rings_have_news(struct qnpu_device *qdev, u64 *interrupts)
{
	struct qnpu_rings *rings = qdev->rings;
	struct qnpu_stream *stream;
	bool news = false;

	spin_lock_irq(&rings->lock);
	*interrupts = rings->interrupts;
	list_for_each_entry(stream, &rings->armed, ring.armed_link)
		news |= qnpu_ring_has_news(&stream->ring);
	spin_unlock_irq(&rings->lock);
	return news;
}

/* Whether the watchdog must tick again. If not, the next job or waiter starts it. */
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

void qnpu_rings_suspend(struct qnpu_device *qdev)
{
	spin_lock_irq(&qdev->rings->lock);
	qdev->rings->paused = true;
	spin_unlock_irq(&qdev->rings->lock);
}

/* Rings for the jobs that came meanwhile, and for those that a reset made the chip forget. */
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

int qnpu_rings_init(struct qnpu_device *qdev)
{
	qdev->rings = drmm_kzalloc(&qdev->drm, sizeof(*qdev->rings), GFP_KERNEL);
	if (!qdev->rings)
		return -ENOMEM;

	spin_lock_init(&qdev->rings->lock);
	INIT_LIST_HEAD(&qdev->rings->armed);
	return 0;
}

/* @memory is QNPU_RING_SIZE bytes of zeros. */
void qnpu_ring_init(struct qnpu_stream *stream, void *memory)
{
	struct qnpu_ring_state *ring = &stream->ring;

	ring->header = memory;
	ring->header->irq_enable = cpu_to_le32(!stream->user_mode);
	INIT_LIST_HEAD(&ring->jobs);
	INIT_LIST_HEAD(&ring->armed_link);
	init_waitqueue_head(&ring->wait);
}

/* Whether all jobs before @number are on the ring, with fewer than @limit still there. */
bool qnpu_ring_is_clear(struct qnpu_stream *stream, u64 number, unsigned int limit)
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
	if (ring->status || ring->verdict)
		return;

	trace_qnpu_job_run(stream, ring->queued, 0);
	qnpu_ring_slots(ring)[ring->queued++ % QNPU_RING_SLOTS] = job->slot;
	qnpu_ring_update_armed(stream);
	qnpu_ring_doorbell(stream);
}

/**
 * qnpu_ring_add() - Take charge of a job's fence, which will then signal.
 * @stream: The stream.
 * @job: Its next job.
 * @run: Put it on the ring now. If not, qnpu_ring_run() follows.
 *
 * Return: 0, or an error if the stream has ended.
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

/* Jobs come in order, and the caller has made sure that there is a free slot. */
void qnpu_ring_run(struct qnpu_stream *stream, struct qnpu_ring_job *job)
{
	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_put(stream, job);
	spin_unlock_irq(&stream->qdev->rings->lock);
}

/* Says why the stream is about to be stopped. The first reason stands. */
void qnpu_ring_condemn(struct qnpu_stream *stream, u32 status)
{
	spin_lock_irq(&stream->qdev->rings->lock);
	if (!stream->ring.verdict)
		stream->ring.verdict = status;
	spin_unlock_irq(&stream->qdev->rings->lock);
}

static void qnpu_ring_end_locked(struct qnpu_stream *stream, u32 status)
{
	struct qnpu_ring_state *ring = &stream->ring;

	qnpu_ring_poll(stream);
	if (!ring->status)
		qnpu_ring_finish(stream, qnpu_status_of_end(status, ring->verdict));
}

/* Ends a stream that the chip has let go of. Jobs that it finished first succeed. */
void qnpu_ring_end(struct qnpu_stream *stream, u32 status)
{
	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_end_locked(stream, status);
	spin_unlock_irq(&stream->qdev->rings->lock);
}

/**
 * qnpu_ring_reset() - Decide a stream's fate after a reset of the chip.
 * @stream: The stream, which the chip has forgotten.
 *
 * Return: True if it goes on from job ring.first; otherwise it has ended.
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
	lost = ring->status || ring->verdict ||
	       !qnpu_survives_reset(&known, qnpu_load64(&ring->header->started), &ring->replays);
	if (lost) {
		qnpu_ring_end_locked(stream, DRM_QNPU_STREAM_RESET);
	} else {
		for (i = 0; i < QNPU_COUNTER_END; i++) {
			ring->earlier[i] += qnpu_load64(&ring->header->counters[i]);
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
		/* Either the chip sees the flag, or the poll below sees the chip's news. */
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

/* Sleeps until job @number would be among the @limit oldest, or the stream ends. */
int qnpu_ring_throttle(struct qnpu_stream *stream, u64 number, unsigned int limit)
{
	if (number < READ_ONCE(stream->ring.completed) + limit)
		return 0;
	return qnpu_ring_wait(stream, number - limit + 1, KTIME_MAX);
}

/* Polls the ring, and describes the stream. */
void qnpu_ring_inspect(struct qnpu_stream *stream, struct qnpu_ring_view *view)
{
	struct qnpu_ring_state *ring = &stream->ring;

	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_poll(stream);
	*view = (struct qnpu_ring_view) {
		.status = ring->status,
		.verdict = ring->verdict,
		.distrusted = ring->distrusted,
		.known = qnpu_ring_known(stream),
		.running = qnpu_load64(&ring->header->started) == ring->completed + 1,
		.run_ns = qnpu_load64(&ring->header->job_run_ns),
	};
	spin_unlock_irq(&stream->qdev->rings->lock);
}

void qnpu_ring_report(struct qnpu_stream *stream, struct drm_qnpu_stream_state *state)
{
	spin_lock_irq(&stream->qdev->rings->lock);
	qnpu_ring_poll(stream);
	state->status = stream->ring.status;
	state->completed = stream->ring.completed;
	state->error = stream->ring.error;
	spin_unlock_irq(&stream->qdev->rings->lock);
}

void qnpu_ring_counters(struct qnpu_stream *stream, u64 counters[QNPU_COUNTER_END])
{
	struct qnpu_ring_state *ring = &stream->ring;
	unsigned int i;

	spin_lock_irq(&stream->qdev->rings->lock);
	for (i = 0; i < QNPU_COUNTER_END; i++) {
		counters[i] = ring->earlier[i];
		if (!ring->distrusted)
			counters[i] += qnpu_load64(&ring->header->counters[i]);
	}
	spin_unlock_irq(&stream->qdev->rings->lock);
}

// SPDX-License-Identifier: GPL-2.0-only
/*
 * The watchdog, which bounds the time until a fence signals.
 *
 * It ticks while a job or a thread waits for the chip. The driver cannot tell
 * whether a user-mode stream is busy, so the watchdog ticks slowly while any
 * such stream is active. Otherwise it does not run.
 */
#include <linux/delay.h>
#include <linux/moduleparam.h>

#include "qnpu_coredump.h"
#include "qnpu_events.h"
#include "qnpu_stream.h"
#include "qnpu_watchdog.h"

#define QNPU_BUSY_TICK_MS	100
#define QNPU_IDLE_TICK_MS	1000
/* How long an interrupt may take to be handled. */
#define QNPU_LOST_IRQ_MS	20

static unsigned int qnpu_job_budget_ms = QNPU_DEFAULT_BUDGET_MS;

static int qnpu_set_job_budget(const char *text, const struct kernel_param *param)
{
	return param_set_uint_minmax(text, param, 1, QNPU_MAX_BUDGET_MS);
}

static const struct kernel_param_ops qnpu_job_budget_ops = {
	.set = qnpu_set_job_budget,
	.get = param_get_uint,
};

module_param_cb(job_budget_ms, &qnpu_job_budget_ops, &qnpu_job_budget_ms, 0644);
MODULE_PARM_DESC(job_budget_ms, "Chip run time that a submitted job may use, in ms (default 10000)");

/**
 * qnpu_watchdog_budget_ms() - Get the job_budget_ms module parameter.
 *
 * Return: The chip time that a submitted job may use, in milliseconds.
 */
unsigned int qnpu_watchdog_budget_ms(void)
{
	return READ_ONCE(qnpu_job_budget_ms);
}

static void qnpu_watchdog_stop(struct qnpu_stream *stream, enum drm_qnpu_dump_reason reason,
			       enum drm_qnpu_incident incident, u32 status)
{
	struct qnpu_device *qdev = stream->qdev;

	/* A program can corrupt its own ring, which does not indicate a chip fault. */
	if (!stream->user_mode) {
		dev_warn_ratelimited(qdev->drm.dev, "stopping stream %u of %s[%d]: %s\n",
				     stream->id, stream->process, stream->pid,
				     qnpu_coredump_reason(reason));
		qnpu_count(qdev, incident);
		qnpu_coredump_capture(qdev, reason, stream);
	}
	qnpu_stream_stop(stream, status);
}

/* Returns whether a user-mode stream is active. */
static bool qnpu_watchdog_check_streams(struct qnpu_device *qdev)
{
	ktime_t now = ktime_get();
	const struct qnpu_tick tick = {
		.elapsed_ns = ktime_to_ns(ktime_sub(now, qdev->watchdog_ran)),
		.budget_ms = qnpu_watchdog_budget_ms(),
		.streams = list_count_nodes(&qdev->streams),
	};
	struct qnpu_stream *stream;
	bool user_mode = false;

	qdev->watchdog_ran = now;
	list_for_each_entry(stream, &qdev->streams, link) {
		struct qnpu_ring_view view;

		qnpu_ring_inspect(stream, &view);
		if (view.status)
			continue;

		if (view.corrupt)
			qnpu_watchdog_stop(stream, DRM_QNPU_DUMP_BAD_COMPLETION,
					   DRM_QNPU_INCIDENT_BAD_COMPLETIONS,
					   DRM_QNPU_STREAM_FAULTED);
		else if (qnpu_job_is_overdue(&stream->watch, &tick, &view.known, view.running,
					     view.run_ns))
			qnpu_watchdog_stop(stream, DRM_QNPU_DUMP_TIMEOUT,
					   DRM_QNPU_INCIDENT_TIMEOUTS, DRM_QNPU_STREAM_TIMED_OUT);
		else
			user_mode |= stream->user_mode;
	}
	return user_mode;
}

static bool qnpu_watchdog_interrupt_is_due(struct qnpu_device *qdev, u64 before)
{
	u64 after;

	return qnpu_rings_have_updates(qdev, &after) && after == before;
}

/* Only counts lost interrupts. The tick that follows recovers by polling every ring. */
static void qnpu_watchdog_check_interrupt(struct qnpu_device *qdev)
{
	u64 before;

	if (!qnpu_rings_have_updates(qdev, &before))
		return;

	msleep(QNPU_LOST_IRQ_MS);
	if (!qnpu_watchdog_interrupt_is_due(qdev, before))
		return;

	/* On a busy host it may only be late. Count it as lost if a later one arrives first. */
	scoped_guard(mutex, &qdev->lock) {
		if (!qnpu_device_usable(qdev) || !qnpu_fw_alive(qdev) ||
		    qnpu_fw_time_interrupt(qdev) < 0)
			return;
	}
	msleep(QNPU_LOST_IRQ_MS);
	if (qnpu_watchdog_interrupt_is_due(qdev, before))
		qnpu_count(qdev, DRM_QNPU_INCIDENT_LOST_INTERRUPTS);
}

static void qnpu_watchdog_tick(struct qnpu_device *qdev)
{
	bool user_mode;

	guard(mutex)(&qdev->lock);

	qnpu_device_check(qdev);
	if (!qnpu_device_usable(qdev)) {
		/* qnpu_rings_resume() starts the watchdog again. */
		qnpu_rings_keep_watching(qdev);
		return;
	}

	user_mode = qnpu_watchdog_check_streams(qdev);
	qnpu_events_poll(qdev);
	if (qnpu_rings_keep_watching(qdev))
		queue_delayed_work(qdev->watchdog_wq, &qdev->watchdog,
				   msecs_to_jiffies(QNPU_BUSY_TICK_MS));
	else if (user_mode)
		qnpu_watchdog_watch_idle(qdev);
}

static void qnpu_watchdog_work(struct work_struct *work)
{
	struct qnpu_device *qdev = container_of(work, struct qnpu_device, watchdog.work);
	bool cookie = dma_fence_begin_signalling();

	qnpu_watchdog_check_interrupt(qdev);
	qnpu_watchdog_tick(qdev);
	dma_fence_end_signalling(cookie);
}

/**
 * qnpu_watchdog_init() - Initialize the watchdog, without starting it.
 * @qdev: The device.
 */
void qnpu_watchdog_init(struct qnpu_device *qdev)
{
	INIT_DELAYED_WORK(&qdev->watchdog, qnpu_watchdog_work);
}

/**
 * qnpu_watchdog_watch_idle() - Schedule a slow tick, unless a tick is pending.
 * @qdev: The device.
 *
 * Context: Any context.
 */
void qnpu_watchdog_watch_idle(struct qnpu_device *qdev)
{
	queue_delayed_work(qdev->watchdog_wq, &qdev->watchdog, msecs_to_jiffies(QNPU_IDLE_TICK_MS));
}

/**
 * qnpu_watchdog_watch_busy() - Schedule the next tick at the fast rate.
 * @qdev: The device.
 *
 * Context: Any context.
 */
void qnpu_watchdog_watch_busy(struct qnpu_device *qdev)
{
	mod_delayed_work(qdev->watchdog_wq, &qdev->watchdog, msecs_to_jiffies(QNPU_BUSY_TICK_MS));
}

/**
 * qnpu_watchdog_run_now() - Schedule a tick immediately.
 * @qdev: The device.
 *
 * Context: Any context.
 */
void qnpu_watchdog_run_now(struct qnpu_device *qdev)
{
	mod_delayed_work(qdev->watchdog_wq, &qdev->watchdog, 0);
}

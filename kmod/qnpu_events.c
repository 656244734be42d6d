// SPDX-License-Identifier: GPL-2.0-only
/* Asynchronous events from the firmware: HBM errors, throttling and link changes. */
#include "qnpu_device.h"
#include "qnpu_events.h"
#include "qnpu_hbm.h"
#include "qnpu_trace.h"

static u64 qnpu_events_take(struct qnpu_device *qdev, u64 *value)
{
	u64 event;

	guard(mutex)(&qdev->lock);

	if (!qnpu_device_usable(qdev))
		return QNPU_EVENT_NONE;

	event = qnpu_read(qdev, QNPU_REG_EVENT);
	if (event == QNPU_EVENT_NONE)
		return event;

	*value = qnpu_read(qdev, QNPU_REG_EVENT_VALUE);
	if (event == U64_MAX || *value == U64_MAX) {
		qnpu_device_check(qdev);
		return QNPU_EVENT_NONE;
	}
	return event;
}

static void qnpu_events_handle(struct qnpu_device *qdev, u64 event, u64 value)
{
	struct device *dev = qdev->drm.dev;

	trace_qnpu_event(qdev, event, value);
	switch (event) {
	case QNPU_EVENT_ECC_CORRECTED:
		qnpu_count(qdev, DRM_QNPU_INCIDENT_ECC_CORRECTED);
		break;
	case QNPU_EVENT_ECC_UNCORRECTED:
		dev_warn_ratelimited(dev, "uncorrectable error at HBM offset %#llx\n", value);
		qnpu_hbm_retire(qdev, value);
		qnpu_count(qdev, DRM_QNPU_INCIDENT_ECC_UNCORRECTED);
		break;
	case QNPU_EVENT_THROTTLE:
		dev_info_ratelimited(dev, "throttling %s\n", value ? "begins" : "ends");
		if (value)
			qnpu_count(qdev, DRM_QNPU_INCIDENT_THROTTLES);
		break;
	case QNPU_EVENT_LINK_DOWN:
		dev_info_ratelimited(dev, "%s\n", value ? "a link is down" : "the links are back");
		if (value)
			qnpu_count(qdev, DRM_QNPU_INCIDENT_LINK_DOWNS);
		break;
	default:
		/* Newer firmware may know more events. */
		break;
	}
}

static void qnpu_events_work(struct work_struct *work)
{
	struct qnpu_device *qdev = container_of(work, struct qnpu_device, event_work);
	unsigned int i;

	/* Any further event raises another interrupt. */
	for (i = 0; i < QNPU_EVENT_QUEUE; i++) {
		u64 value = 0;
		u64 event = qnpu_events_take(qdev, &value);

		if (event == QNPU_EVENT_NONE)
			break;
		qnpu_events_handle(qdev, event, value);
	}
}

/**
 * qnpu_events_init() - Initialize the work item that handles firmware events.
 * @qdev: The device.
 */
void qnpu_events_init(struct qnpu_device *qdev)
{
	INIT_WORK(&qdev->event_work, qnpu_events_work);
}

/**
 * qnpu_events_poll() - Schedule the handling of pending firmware events.
 * @qdev: The device.
 *
 * Context: Any context.
 */
void qnpu_events_poll(struct qnpu_device *qdev)
{
	queue_work(qdev->wq, &qdev->event_work);
}

/**
 * qnpu_events_flush() - Wait for the work that qnpu_events_poll() scheduled.
 * @qdev: The device.
 */
void qnpu_events_flush(struct qnpu_device *qdev)
{
	flush_work(&qdev->event_work);
}

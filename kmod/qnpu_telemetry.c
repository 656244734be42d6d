// SPDX-License-Identifier: GPL-2.0-only
/*
 * Samples of the whole chip, for monitors.
 *
 * Waking the chip and taking its lock can last as long as a recovery does. So a
 * work item takes the sample, and a reader that times out gets the previous
 * one.
 */
#include <linux/timekeeping.h>

#include <drm/drm_managed.h>

#include "qnpu_device.h"
#include "qnpu_hbm.h"
#include "qnpu_link.h"
#include "qnpu_monitor.h"

#define QNPU_TELEMETRY_WAIT_MS 1000

static_assert(sizeof(struct drm_qnpu_telemetry) < PAGE_SIZE);
static_assert(DRM_QNPU_INCIDENT_END <= DRM_QNPU_TELEMETRY_INCIDENTS);
static_assert(QNPU_FIGURE_END <= DRM_QNPU_TELEMETRY_FIGURES);
static_assert(QNPU_COUNTER_END <= DRM_QNPU_TELEMETRY_COUNTERS);
static_assert(QNPU_MAX_PORTS <= DRM_QNPU_TELEMETRY_PORTS);

/** struct qnpu_telemetry - The samples of one chip. */
struct qnpu_telemetry {
	/** @qdev: The device. */
	struct qnpu_device *qdev;
	/** @work: Takes a sample. */
	struct work_struct work;
	/** @draft: The sample that is being taken. Only @work uses it. */
	struct drm_qnpu_telemetry_chip draft;
	/** @wait: Woken when @work ends. */
	wait_queue_head_t wait;
	/** @lock: Protects the fields below. */
	spinlock_t lock;
	/** @served_ns: The start time of the last finished run of @work. */
	u64 served_ns;
	/** @chip: The last complete sample. */
	struct drm_qnpu_telemetry_chip chip;
	/** @memory: The last HBM usage from the allocator. */
	struct drm_qnpu_memory_info memory;
};

static int qnpu_telemetry_sample_ports(struct qnpu_device *qdev,
				       struct drm_qnpu_telemetry_port *ports)
{
	u64 fields[QNPU_PORT_FIELDS];
	unsigned int i;
	int ret;

	for (i = 0; i < qdev->hw_params[QNPU_FIGURE_LINK_COUNT]; i++) {
		ret = qnpu_port_read(qdev, i, fields);
		if (ret)
			return ret;

		ports[i] = (struct drm_qnpu_telemetry_port) {
			.state = fields[QNPU_PORT_STATE],
			.peer = fields[QNPU_PORT_PEER],
			.tx_bytes = fields[QNPU_PORT_TX_BYTES],
			.rx_bytes = fields[QNPU_PORT_RX_BYTES],
			.tx_frames = fields[QNPU_PORT_TX_FRAMES],
			.rx_frames = fields[QNPU_PORT_RX_FRAMES],
		};
	}
	return 0;
}

static int qnpu_telemetry_sample(struct qnpu_device *qdev, struct drm_qnpu_telemetry_chip *chip)
{
	int ret;

	ret = qnpu_device_pm_get(qdev);
	if (ret)
		return ret;

	/* The watchdog does not check an idle chip, so check its health here. */
	qnpu_device_lock(qdev);
	qnpu_device_check(qdev);
	qnpu_device_unlock(qdev);

	ret = qnpu_telemetry_sample_ports(qdev, chip->ports) ?:
	      qnpu_device_read(qdev, QNPU_REG_TEMPERATURE, &chip->temperature, 1) ?:
	      qnpu_device_read(qdev, QNPU_REG_THROTTLE_AT, &chip->throttle_at, 1) ?:
	      qnpu_device_read(qdev, QNPU_REG_THROTTLED, &chip->throttled, 1) ?:
	      qnpu_device_read(qdev, QNPU_REG_POWER, &chip->power, 1) ?:
	      qnpu_device_read(qdev, QNPU_REG_ENERGY, &chip->energy, 1) ?:
	      qnpu_device_read(qdev, QNPU_REG_COUNTER(0), chip->counters, QNPU_COUNTER_END);
	chip->time_ns = ktime_get_ns();
	qnpu_device_pm_put(qdev);
	return ret;
}

static void qnpu_telemetry_work(struct work_struct *work)
{
	struct qnpu_telemetry *telemetry = container_of(work, struct qnpu_telemetry, work);
	struct drm_qnpu_memory_info memory = {};
	u64 start_ns = ktime_get_ns();
	int chip_ret, memory_ret;

	chip_ret = qnpu_telemetry_sample(telemetry->qdev, &telemetry->draft);
	memory_ret = qnpu_hbm_query(telemetry->qdev, &memory);

	scoped_guard(spinlock, &telemetry->lock) {
		if (!chip_ret)
			telemetry->chip = telemetry->draft;
		if (!memory_ret)
			telemetry->memory = memory;
		WRITE_ONCE(telemetry->served_ns, start_ns);
	}
	wake_up_all(&telemetry->wait);
}

static void qnpu_telemetry_wait(struct qnpu_telemetry *telemetry, u64 asked_ns)
{
	unsigned int ms;

	for (ms = 0; ms < QNPU_TELEMETRY_WAIT_MS; ms += QNPU_WAIT_STEP_MS) {
		if (wait_event_timeout(telemetry->wait, READ_ONCE(telemetry->served_ns) >= asked_ns,
				       msecs_to_jiffies(QNPU_WAIT_STEP_MS)))
			return;
	}
}

/**
 * qnpu_telemetry_read() - Sample the device for a monitor.
 * @qdev: The device.
 * @result: Receives the sample. Every byte is written.
 *
 * Falls back to the previous sample if a new one is not ready within
 * QNPU_TELEMETRY_WAIT_MS.
 */
void qnpu_telemetry_read(struct qnpu_device *qdev, struct drm_qnpu_telemetry *result)
{
	struct qnpu_telemetry *telemetry = qdev->telemetry;
	u64 asked_ns = ktime_get_ns();
	unsigned int i;

	if (qnpu_device_health(qdev) != DRM_QNPU_HEALTH_RESETTING) {
		queue_work(qdev->wq, &telemetry->work);
		qnpu_telemetry_wait(telemetry, asked_ns);
	}

	memset(result, 0, sizeof(*result));
	result->health = qnpu_device_health(qdev);
	result->firmware_version = qdev->fw_version;
	strscpy(result->profile, qdev->profile);
	memcpy(result->figures, qdev->hw_params, sizeof(qdev->hw_params));
	for (i = 0; i < DRM_QNPU_INCIDENT_END; i++)
		result->incidents[i] = atomic64_read(&qdev->incidents[i]);

	spin_lock(&telemetry->lock);
	result->responding = telemetry->chip.time_ns >= asked_ns;
	result->hbm_used = telemetry->memory.hbm_used;
	result->hbm_available = telemetry->memory.hbm_available;
	result->chip = telemetry->chip;
	spin_unlock(&telemetry->lock);
}

/**
 * qnpu_telemetry_init() - Set up telemetry and take the first sample.
 * @qdev: The device.
 *
 * That way there is a sample even if the chip fails before anyone reads it.
 *
 * Return: 0 on success, or -ENOMEM.
 */
int qnpu_telemetry_init(struct qnpu_device *qdev)
{
	struct qnpu_telemetry *telemetry;

	telemetry = drmm_kzalloc(&qdev->drm, sizeof(*telemetry), GFP_KERNEL);
	if (!telemetry)
		return -ENOMEM;

	telemetry->qdev = qdev;
	INIT_WORK(&telemetry->work, qnpu_telemetry_work);
	init_waitqueue_head(&telemetry->wait);
	spin_lock_init(&telemetry->lock);
	qdev->telemetry = telemetry;
	qnpu_telemetry_work(&telemetry->work);
	return 0;
}

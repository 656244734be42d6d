// SPDX-License-Identifier: GPL-2.0-only
/* The life cycle of a chip: start, recovery, suspend and removal. */
#include <linux/delay.h>
#include <linux/dma-fence.h>
#include <linux/pci.h>
#include <linux/pm_runtime.h>

#include <drm/drm_drv.h>
#include <drm/drm_file.h>
#include <drm/drm_managed.h>

#include "qnpu_bo.h"
#include "qnpu_coredump.h"
#include "qnpu_device.h"
#include "qnpu_events.h"
#include "qnpu_fw.h"
#include "qnpu_hbm.h"
#include "qnpu_prime.h"
#include "qnpu_ring.h"
#include "qnpu_stream.h"
#include "qnpu_trace.h"
#include "qnpu_vm.h"
#include "qnpu_watchdog.h"

/* How long to let DMA in flight finish after bus mastering is disabled. */
#define QNPU_DRAIN_MS 100

/**
 * qnpu_device_lock() - Take the device lock, once any suspend or PCI reset is over.
 * @qdev: The device. The caller holds a runtime PM reference.
 */
void qnpu_device_lock(struct qnpu_device *qdev)
{
	mutex_lock(&qdev->lock);
	while (qdev->offline) {
		mutex_unlock(&qdev->lock);
		wait_event_idle(qdev->online_wait, !READ_ONCE(qdev->offline));
		mutex_lock(&qdev->lock);
	}
}

/**
 * qnpu_device_unlock() - Release the device lock.
 * @qdev: The device.
 */
void qnpu_device_unlock(struct qnpu_device *qdev)
{
	mutex_unlock(&qdev->lock);
}

/**
 * qnpu_device_usable() - Check whether the chip may be accessed now.
 * @qdev: The device.
 *
 * For work items, which take the lock without waiting for the device to come
 * back online.
 *
 * Context: The caller holds the device lock.
 * Return: True if the device is running and online.
 */
bool qnpu_device_usable(struct qnpu_device *qdev)
{
	lockdep_assert_held(&qdev->lock);
	return qdev->state == QNPU_DEVICE_RUNNING && !qdev->offline;
}

/**
 * qnpu_device_error() - Get the error with which new work is rejected.
 * @qdev: The device.
 *
 * The result is only a hint unless the caller holds the device lock.
 *
 * Return: 0 if the device is running, -EIO if it is wedged, or -ENODEV if it
 * has been unbound.
 */
int qnpu_device_error(struct qnpu_device *qdev)
{
	switch (READ_ONCE(qdev->state)) {
	case QNPU_DEVICE_RUNNING:
		return 0;
	case QNPU_DEVICE_WEDGED:
		return -EIO;
	default:
		return -ENODEV;
	}
}

/**
 * qnpu_device_health() - Get the device's health, for monitoring.
 * @qdev: The device.
 *
 * Takes no lock, because recovery may hold the device lock for a long time.
 *
 * Return: The health.
 */
enum drm_qnpu_health qnpu_device_health(struct qnpu_device *qdev)
{
	if (READ_ONCE(qdev->offline) & ~QNPU_OFFLINE_SLEEP)
		return DRM_QNPU_HEALTH_RESETTING;
	return qnpu_device_error(qdev) ? DRM_QNPU_HEALTH_WEDGED : DRM_QNPU_HEALTH_RUNNING;
}

/**
 * qnpu_device_pm_get() - Resume the device and take a runtime PM reference.
 * @qdev: The device.
 *
 * Drop the reference with qnpu_device_pm_put().
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_device_pm_get(struct qnpu_device *qdev)
{
	return qnpu_device_error(qdev) ?: pm_runtime_resume_and_get(qdev->drm.dev);
}

/**
 * qnpu_device_pm_put() - Drop a runtime PM reference.
 * @qdev: The device.
 */
void qnpu_device_pm_put(struct qnpu_device *qdev)
{
	pm_runtime_mark_last_busy(qdev->drm.dev);
	pm_runtime_put_autosuspend(qdev->drm.dev);
}

/**
 * qnpu_device_read() - Read consecutive 64-bit registers.
 * @qdev: The device.
 * @reg: The offset of the first register.
 * @values: Receives the values.
 * @count: The number of registers.
 *
 * Resumes and locks the device. All-ones is treated as a failed read, so it
 * must not be a valid value of these registers.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_device_read(struct qnpu_device *qdev, unsigned int reg, u64 *values, unsigned int count)
{
	unsigned int i;
	int ret;

	ret = qnpu_device_pm_get(qdev);
	if (ret)
		return ret;

	qnpu_device_lock(qdev);
	ret = qnpu_device_error(qdev);
	for (i = 0; i < count && !ret; i++) {
		values[i] = qnpu_read(qdev, reg + i * sizeof(u64));
		if (values[i] == U64_MAX) {
			qnpu_device_check(qdev);
			ret = -EIO;
		}
	}
	qnpu_device_unlock(qdev);
	qnpu_device_pm_put(qdev);
	return ret;
}

static void qnpu_device_wedged_work(struct work_struct *work)
{
	struct qnpu_device *qdev = container_of(work, struct qnpu_device, wedged_work);
	char recovery[] = "WEDGED=rebind,bus-reset";
	char *env[2] = { recovery };

	kobject_uevent_env(&qdev->drm.accel->kdev->kobj, KOBJ_CHANGE, env);
}

/**
 * qnpu_device_wedge() - Stop using the chip until a rebind or a PCI reset.
 * @qdev: The device.
 * @why: The reason, for the log.
 *
 * From now on memory is freed without telling the chip, so bus mastering is
 * disabled first.
 *
 * Context: The caller holds the device lock.
 */
void qnpu_device_wedge(struct qnpu_device *qdev, const char *why)
{
	lockdep_assert_held(&qdev->lock);
	if (qdev->state != QNPU_DEVICE_RUNNING)
		return;

	drm_err(&qdev->drm, "wedged: %s; rebind the driver or reset the device\n", why);
	trace_qnpu_recovery(qdev, "wedged");
	qnpu_coredump_capture(qdev, DRM_QNPU_DUMP_WEDGED, NULL);
	qnpu_rings_suspend(qdev);
	pci_clear_master(to_pci_dev(qdev->drm.dev));
	msleep(QNPU_DRAIN_MS);
	WRITE_ONCE(qdev->state, QNPU_DEVICE_WEDGED);
	qnpu_streams_end(qdev, DRM_QNPU_STREAM_LOST);
	queue_work(qdev->wq, &qdev->wedged_work);
}

/* This is a work item because it locks other devices, which may be in the same reset. */
static void qnpu_device_revoke_work(struct work_struct *work)
{
	qnpu_prime_revoke(container_of(work, struct qnpu_device, revoke_work));
}

/* Resets and boots the chip, and recreates the surviving contexts and streams. */
static void qnpu_device_restart(struct qnpu_device *qdev, bool wipe)
{
	qnpu_rings_suspend(qdev);
	if (wipe) {
		trace_qnpu_recovery(qdev, "HBM lost");
		WRITE_ONCE(qdev->hbm_epoch, qdev->hbm_epoch + 1);
		queue_work(qdev->wq, &qdev->revoke_work);
		qnpu_count(qdev, DRM_QNPU_INCIDENT_HBM_LOSSES);
	}

	if (qnpu_fw_halt(qdev, wipe)) {
		qnpu_device_wedge(qdev, "the reset failed");
		return;
	}
	if (qnpu_fw_boot(qdev)) {
		qnpu_device_wedge(qdev, "the firmware did not boot");
		return;
	}
	if (wipe)
		qnpu_streams_end(qdev, DRM_QNPU_STREAM_RESET);
	if (qnpu_vms_reset(qdev) || qnpu_streams_reset(qdev)) {
		qnpu_device_wedge(qdev, "the firmware refused a context or a stream");
		return;
	}
	qnpu_rings_resume(qdev);
}

/**
 * qnpu_device_reset() - Reset the chip, preserving HBM.
 * @qdev: The device, which must be usable.
 * @reason: The reason, for the core dump.
 *
 * On return the device is either running or wedged. If the chip is found
 * halted, something other than the driver has reset it, and HBM is already
 * lost.
 *
 * Context: The caller holds the device lock.
 */
void qnpu_device_reset(struct qnpu_device *qdev, enum drm_qnpu_dump_reason reason)
{
	if (!qnpu_fw_present(qdev)) {
		qnpu_device_wedge(qdev, "the chip has dropped off the bus");
		return;
	}

	if (qnpu_read(qdev, QNPU_REG_FW_STATE) == QNPU_FW_HALTED) {
		drm_warn(&qdev->drm, "the chip was reset from outside, and HBM is lost\n");
		qnpu_device_restart(qdev, true);
		return;
	}

	if (reason == DRM_QNPU_DUMP_FIRMWARE)
		qnpu_count(qdev, DRM_QNPU_INCIDENT_FIRMWARE_FAILURES);
	drm_warn(&qdev->drm, "resetting the chip: %s\n", qnpu_coredump_reason(reason));
	trace_qnpu_recovery(qdev, "chip reset");
	qnpu_coredump_capture(qdev, reason, NULL);
	qnpu_count(qdev, DRM_QNPU_INCIDENT_CHIP_RESETS);
	qnpu_device_restart(qdev, false);
}

/**
 * qnpu_device_check() - Reset the chip if its firmware's heartbeat has stopped.
 * @qdev: The device.
 *
 * Context: The caller holds the device lock.
 */
void qnpu_device_check(struct qnpu_device *qdev)
{
	if (qnpu_device_usable(qdev) && !qnpu_fw_alive(qdev))
		qnpu_device_reset(qdev, DRM_QNPU_DUMP_FIRMWARE);
}

/**
 * qnpu_device_command() - Run a firmware command, with recovery if it fails.
 * @qdev: The device.
 * @request: The command and its arguments.
 *
 * If the command fails unexpectedly, the chip is reset and the command is tried
 * once more.
 *
 * A command that revokes the chip's access to something has taken effect
 * whatever the result: a reset revokes the access too, and a wedged chip cannot
 * do DMA.
 *
 * Context: The caller has called qnpu_device_lock().
 * Return: 0 on success, -ENOMEM if the chip is out of resources, -EEXIST if the
 * connection already exists, -EIO or -ENODEV.
 */
int qnpu_device_command(struct qnpu_device *qdev, struct qnpu_fw_request request)
{
	int ret;

	ret = qnpu_device_error(qdev) ?: qnpu_fw_command(qdev, request);
	if (!ret || ret == -ENOMEM || qnpu_device_error(qdev) ||
	    (ret == -EEXIST && request.command == QNPU_CMD_CONNECT))
		return ret;

	qnpu_device_reset(qdev, DRM_QNPU_DUMP_FIRMWARE);
	if (qnpu_device_error(qdev))
		return -EIO;

	ret = qnpu_fw_command(qdev, request);
	/* The chip rejects the retry if the first attempt, or the reset, already had its effect. */
	if (ret == -EINVAL && request.command != QNPU_CMD_CONTEXT_CREATE &&
	    request.command != QNPU_CMD_STREAM_CREATE)
		return 0;
	if (!ret || ret == -ENOMEM)
		return ret;

	qnpu_device_wedge(qdev, "a command failed again after a reset");
	return -EIO;
}

/**
 * qnpu_device_suspend() - Stop using the registers until qnpu_device_resume().
 * @qdev: The device.
 * @reason: The reason. Several may apply at once.
 */
void qnpu_device_suspend(struct qnpu_device *qdev, enum qnpu_offline reason)
{
	guard(mutex)(&qdev->lock);

	if (qdev->state == QNPU_DEVICE_GONE)
		return;
	if (qnpu_device_usable(qdev) && reason != QNPU_OFFLINE_BUS_ERROR)
		qnpu_device_command(qdev, QNPU_REQUEST(QNPU_CMD_SUSPEND));
	qnpu_rings_suspend(qdev);
	WRITE_ONCE(qdev->offline, qdev->offline | reason);
}

static void qnpu_device_continue(struct qnpu_device *qdev)
{
	if (!qnpu_fw_present(qdev)) {
		qnpu_device_wedge(qdev, "the chip has dropped off the bus");
	} else if (qnpu_read(qdev, QNPU_REG_FW_STATE) != QNPU_FW_READY) {
		drm_warn(&qdev->drm, "the chip was reset from outside, and HBM is lost\n");
		qnpu_device_restart(qdev, true);
	} else if (!qnpu_device_command(qdev, QNPU_REQUEST(QNPU_CMD_RESUME))) {
		qnpu_rings_resume(qdev);
	}
}

/**
 * qnpu_device_resume() - Undo qnpu_device_suspend().
 * @qdev: The device.
 * @reason: The reason that no longer applies.
 *
 * The chip is used again once no reason is left. If it was reset in the
 * meantime, it is booted again and HBM counts as lost.
 */
void qnpu_device_resume(struct qnpu_device *qdev, enum qnpu_offline reason)
{
	guard(mutex)(&qdev->lock);

	if (!(qdev->offline & reason))
		return;
	WRITE_ONCE(qdev->offline, qdev->offline & ~reason);
	if (qdev->offline)
		return;

	if (qdev->state == QNPU_DEVICE_RUNNING) {
		qnpu_device_continue(qdev);
	} else if (reason != QNPU_OFFLINE_SLEEP) {
		/* A PCI reset can recover a wedged chip. */
		WRITE_ONCE(qdev->state, QNPU_DEVICE_RUNNING);
		pci_set_master(to_pci_dev(qdev->drm.dev));
		qnpu_device_restart(qdev, true);
	}
	qnpu_events_poll(qdev);
	wake_up_all(&qdev->online_wait);
}

/**
 * qnpu_device_wipe() - Reset a suspended chip and clear its HBM.
 * @qdev: The device.
 *
 * The next qnpu_device_resume() then boots it from scratch.
 */
void qnpu_device_wipe(struct qnpu_device *qdev)
{
	guard(mutex)(&qdev->lock);

	if (qdev->state == QNPU_DEVICE_RUNNING)
		qnpu_fw_halt(qdev, true);
}

/**
 * qnpu_device_fail() - Wedge the device after a permanent PCIe link failure.
 * @qdev: The device.
 */
void qnpu_device_fail(struct qnpu_device *qdev)
{
	guard(mutex)(&qdev->lock);

	qnpu_device_wedge(qdev, "the PCIe link did not recover");
	WRITE_ONCE(qdev->offline, qdev->offline & ~QNPU_OFFLINE_BUS_ERROR);
	wake_up_all(&qdev->online_wait);
}

static void qnpu_device_release(struct drm_device *drm, void *data)
{
	struct qnpu_device *qdev = to_qnpu_device(drm);

	if (qdev->sched_wq)
		destroy_workqueue(qdev->sched_wq);
	if (qdev->watchdog_wq)
		destroy_workqueue(qdev->watchdog_wq);
	if (qdev->wq)
		destroy_workqueue(qdev->wq);
	ida_destroy(&qdev->stream_ids);
	kfree(qdev->pci_state);
}

/* Tells lockdep up front that fence signalling depends on the device lock. */
static void qnpu_device_prime_lock(struct qnpu_device *qdev)
{
	bool cookie = dma_fence_begin_signalling();

	might_lock(&qdev->lock);
	dma_fence_end_signalling(cookie);
}

/**
 * qnpu_device_init() - Boot the chip and initialize the driver's state for it.
 * @qdev: The device.
 *
 * Everything is released together with the DRM device.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_device_init(struct qnpu_device *qdev)
{
	int ret;

	mutex_init(&qdev->lock);
	mutex_init(&qdev->vms_lock);
	mutex_init(&qdev->mapped_lock);
	init_waitqueue_head(&qdev->online_wait);
	init_completion(&qdev->command_irq);
	INIT_LIST_HEAD(&qdev->contexts);
	INIT_LIST_HEAD(&qdev->streams);
	INIT_LIST_HEAD(&qdev->vms);
	INIT_LIST_HEAD(&qdev->mapped);
	INIT_WORK(&qdev->wedged_work, qnpu_device_wedged_work);
	INIT_WORK(&qdev->revoke_work, qnpu_device_revoke_work);
	ida_init(&qdev->stream_ids);
	qnpu_device_prime_lock(qdev);
	qnpu_events_init(qdev);
	qnpu_watchdog_init(qdev);

	ret = drmm_add_action_or_reset(&qdev->drm, qnpu_device_release, NULL);
	if (ret)
		return ret;

	qdev->wq = alloc_workqueue("qnpu", WQ_UNBOUND, 0);
	qdev->watchdog_wq = alloc_ordered_workqueue("qnpu-watchdog", WQ_MEM_RECLAIM);
	qdev->sched_wq = alloc_ordered_workqueue("qnpu-sched", WQ_MEM_RECLAIM);
	if (!qdev->wq || !qdev->watchdog_wq || !qdev->sched_wq)
		return -ENOMEM;

	return qnpu_fw_init(qdev) ?: qnpu_hbm_init(qdev) ?: qnpu_rings_init(qdev) ?:
	       qnpu_coredump_init(qdev);
}

/**
 * qnpu_device_unplug() - Stop the chip and detach from it.
 * @qdev: The device, which need not be registered.
 *
 * Open files and buffers may outlive this call.
 */
void qnpu_device_unplug(struct qnpu_device *qdev)
{
	/* Stop the chip first: this signals every fence and unblocks every ioctl. */
	scoped_guard(mutex, &qdev->lock) {
		bool running = qdev->state == QNPU_DEVICE_RUNNING;
		bool halted;

		qnpu_rings_suspend(qdev);
		halted = !qdev->offline && !qnpu_fw_halt(qdev, true);
		pci_clear_master(to_pci_dev(qdev->drm.dev));
		if (running && !halted)
			msleep(QNPU_DRAIN_MS);
		WRITE_ONCE(qdev->state, QNPU_DEVICE_GONE);
		WRITE_ONCE(qdev->offline, 0);
		qnpu_streams_end(qdev, DRM_QNPU_STREAM_LOST);
		wake_up_all(&qdev->online_wait);
	}

	disable_delayed_work_sync(&qdev->watchdog);
	disable_work_sync(&qdev->event_work);
	flush_workqueue(qdev->wq);
	if (qdev->drm.registered)
		drm_dev_unplug(&qdev->drm);

	qnpu_prime_revoke(qdev);
	qnpu_vms_unplug(qdev);
	qnpu_bos_unplug(qdev);
}

// SPDX-License-Identifier: GPL-2.0-only
/* The firmware's protocol: reset, boot handshake, heartbeat and commands. */
#include <linux/ctype.h>
#include <linux/delay.h>
#include <linux/pci.h>

#include "qnpu_device.h"
#include "qnpu_fw.h"
#include "qnpu_trace.h"

/* The timeout while the heartbeat continues. A stopped heartbeat fails a command at once. */
#define QNPU_FW_TIMEOUT_MS	20000
/* Busy-wait this long first: an idle chip answers faster than the shortest sleep. */
#define QNPU_FW_SPIN_US		200
#define QNPU_FW_MAX_SLEEP_US	2000
/* A longer gap between polls means that the VM was paused, so count only this much. */
#define QNPU_FW_MAX_STEP_US	10000
#define QNPU_FW_IRQ_TIMEOUT_MS	1000

/**
 * qnpu_fw_present() - Check that the chip responds on the bus.
 * @qdev: The device.
 *
 * Context: The caller holds the device lock.
 * Return: True if the magic register reads correctly.
 */
bool qnpu_fw_present(struct qnpu_device *qdev)
{
	return qnpu_read(qdev, QNPU_REG_MAGIC) == QNPU_MAGIC;
}

/**
 * qnpu_fw_alive() - Check the firmware's heartbeat.
 * @qdev: The device.
 *
 * Context: The caller holds the device lock.
 * Return: True if the heartbeat register changed between two reads.
 */
bool qnpu_fw_alive(struct qnpu_device *qdev)
{
	u64 beat = qnpu_read(qdev, QNPU_REG_HEARTBEAT);

	return qnpu_read(qdev, QNPU_REG_HEARTBEAT) != beat;
}

/* Returns the first value of @reg that is not @busy, or @busy on timeout. */
static u64 qnpu_fw_wait(struct qnpu_device *qdev, unsigned int reg, u64 busy, bool check_alive)
{
	ktime_t last = ktime_get();
	s64 waited_ns = 0;
	u64 value;

	while ((value = qnpu_read(qdev, reg)) == busy) {
		unsigned long sleep_us;
		ktime_t now = ktime_get();
		s64 waited_us;

		waited_ns += min_t(s64, ktime_to_ns(ktime_sub(now, last)),
				   QNPU_FW_MAX_STEP_US * NSEC_PER_USEC);
		waited_us = div_s64(waited_ns, NSEC_PER_USEC);
		last = now;
		if (waited_us > QNPU_FW_TIMEOUT_MS * USEC_PER_MSEC)
			break;
		if (waited_us < QNPU_FW_SPIN_US)
			continue;
		if (check_alive && !qnpu_fw_alive(qdev))
			break;
		sleep_us = min_t(s64, waited_us / 4, QNPU_FW_MAX_SLEEP_US);
		usleep_range(sleep_us, 2 * sleep_us);
	}
	return value;
}

static int qnpu_fw_control(struct qnpu_device *qdev, u64 control, u64 wanted)
{
	qnpu_write(qdev, QNPU_REG_CONTROL, control);
	return qnpu_fw_wait(qdev, QNPU_REG_FW_STATE, QNPU_FW_BUSY, false) == wanted ? 0 : -EIO;
}

/**
 * qnpu_fw_halt() - Reset the chip and leave it halted.
 * @qdev: The device.
 * @wipe: Also clear HBM.
 *
 * A halted chip makes no memory accesses.
 *
 * Context: The caller holds the device lock.
 * Return: 0 on success, or -EIO.
 */
int qnpu_fw_halt(struct qnpu_device *qdev, bool wipe)
{
	return qnpu_fw_control(qdev, wipe ? QNPU_CONTROL_WIPE : QNPU_CONTROL_RESET,
			       QNPU_FW_HALTED);
}

/**
 * qnpu_fw_boot() - Boot the firmware of a halted chip.
 * @qdev: The device.
 *
 * Context: The caller holds the device lock.
 * Return: 0 on success, -EIO if it does not boot, or -EPROTO if its major
 * version is not supported.
 */
int qnpu_fw_boot(struct qnpu_device *qdev)
{
	u32 version;

	if (qnpu_fw_control(qdev, QNPU_CONTROL_BOOT, QNPU_FW_READY) || !qnpu_fw_alive(qdev))
		return -EIO;

	version = qnpu_read(qdev, QNPU_REG_FW_VERSION);
	if (upper_16_bits(version) != QNPU_FW_MAJOR) {
		drm_err(&qdev->drm, "the firmware is %u.%u, and this driver needs %u.x\n",
			upper_16_bits(version), lower_16_bits(version), QNPU_FW_MAJOR);
		return -EPROTO;
	}
	return 0;
}

static int qnpu_fw_errno(u64 status)
{
	switch (status) {
	case QNPU_STATUS_OK:
		return 0;
	case QNPU_STATUS_BUSY:
		return -ETIMEDOUT;
	case QNPU_STATUS_INVALID:
		return -EINVAL;
	case QNPU_STATUS_NO_MEMORY:
		return -ENOMEM;
	case QNPU_STATUS_STUCK:
		return -EBUSY;
	case QNPU_STATUS_EXISTS:
		return -EEXIST;
	default:
		return -EIO;
	}
}

/**
 * qnpu_fw_command() - Run a firmware command, without recovery.
 * @qdev: The device.
 * @request: The command and its arguments.
 *
 * The status is polled, so that recovery never depends on an interrupt.
 *
 * Context: The caller holds the device lock.
 * Return: 0 on success, -ETIMEDOUT if the firmware does not answer, or the
 * error code that corresponds to its status.
 */
int qnpu_fw_command(struct qnpu_device *qdev, struct qnpu_fw_request request)
{
	unsigned int i;
	u64 status;

	for (i = 0; i < request.count; i++)
		qnpu_write(qdev, QNPU_REG_CMD_ARG(i), request.args[i]);
	qnpu_write(qdev, QNPU_REG_CMD, request.command);
	status = qnpu_fw_wait(qdev, QNPU_REG_CMD_STATUS, QNPU_STATUS_BUSY, true);
	trace_qnpu_command(qdev, request.command, request.args[0], status);
	return qnpu_fw_errno(status);
}

/**
 * qnpu_fw_time_interrupt() - Measure the latency of the command interrupt.
 * @qdev: The device.
 *
 * Context: The caller holds the device lock.
 * Return: The nanoseconds from the register write until the interrupt woke the
 * caller, -ETIMEDOUT if no interrupt came, or -EIO if the command failed.
 */
s64 qnpu_fw_time_interrupt(struct qnpu_device *qdev)
{
	ktime_t start, end;
	unsigned long left = 0;
	unsigned int ms;
	u64 status;

	reinit_completion(&qdev->command_irq);
	start = ktime_get();
	qnpu_write(qdev, QNPU_REG_CMD, QNPU_CMD_NOP | QNPU_CMD_IRQ);
	for (ms = 0; !left && ms < QNPU_FW_IRQ_TIMEOUT_MS; ms += QNPU_WAIT_STEP_MS)
		left = wait_for_completion_timeout(&qdev->command_irq,
						   msecs_to_jiffies(QNPU_WAIT_STEP_MS));
	end = ktime_get();

	status = qnpu_fw_wait(qdev, QNPU_REG_CMD_STATUS, QNPU_STATUS_BUSY, true);
	if (status != QNPU_STATUS_OK)
		return -EIO;
	return left ? ktime_to_ns(end - start) : -ETIMEDOUT;
}

static int qnpu_fw_check_limits(struct qnpu_device *qdev, enum qnpu_figure param, u64 unit,
				u64 min, u64 max)
{
	u64 value = qdev->hw_params[param];

	if (value >= min && value <= max && IS_ALIGNED(value, unit))
		return 0;

	drm_err(&qdev->drm,
		"hardware parameter %u is %llu, not a multiple of %llu from %llu to %llu\n",
		param, value, unit, min, max);
	return -EPROTO;
}

static int qnpu_fw_read_identity(struct qnpu_device *qdev)
{
	struct pci_dev *pdev = to_pci_dev(qdev->drm.dev);
	u64 doorbells = pci_resource_len(pdev, QNPU_BAR_DOORBELLS) / QNPU_DOORBELL_STRIDE;
	__le64 name[QNPU_PROFILE_NAME_SIZE / sizeof(u64)];
	const char *text = (const char *)name;
	unsigned int i;

	qdev->fw_version = qnpu_read(qdev, QNPU_REG_FW_VERSION);
	for (i = 0; i < QNPU_FIGURE_END; i++)
		qdev->hw_params[i] = qnpu_read(qdev, QNPU_REG_FIGURE(i));
	for (i = 0; i < ARRAY_SIZE(name); i++)
		name[i] = cpu_to_le64(qnpu_read(qdev, QNPU_REG_PROFILE + i * sizeof(u64)));
	for (i = 0; i < sizeof(qdev->profile) - 1 && text[i]; i++)
		qdev->profile[i] = isascii(text[i]) && isprint(text[i]) ? text[i] : '?';

	return qnpu_fw_check_limits(qdev, QNPU_FIGURE_HBM_SIZE, QNPU_PAGE_SIZE, QNPU_PAGE_SIZE,
				    pci_resource_len(pdev, QNPU_BAR_HBM)) ?:
	       qnpu_fw_check_limits(qdev, QNPU_FIGURE_SRAM_SIZE, 1, 0,
				    BIT_ULL(QNPU_VA_BITS) - QNPU_SRAM_BASE) ?:
	       qnpu_fw_check_limits(qdev, QNPU_FIGURE_STREAMS, 1, 1,
				    min_t(u64, doorbells, QNPU_MAX_STREAMS)) ?:
	       qnpu_fw_check_limits(qdev, QNPU_FIGURE_CONTEXTS, 1, 1, QNPU_MAX_CONTEXTS) ?:
	       qnpu_fw_check_limits(qdev, QNPU_FIGURE_LINK_COUNT, 1, 0, QNPU_MAX_PORTS);
}

static int qnpu_fw_wipe(struct qnpu_device *qdev)
{
	guard(mutex)(&qdev->lock);
	return qnpu_fw_halt(qdev, true);
}

/**
 * qnpu_fw_init() - Wipe and boot the chip, and read its hardware parameters.
 * @qdev: The device.
 *
 * Works whatever state the previous owner left the chip in.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_fw_init(struct qnpu_device *qdev)
{
	struct pci_dev *pdev = to_pci_dev(qdev->drm.dev);
	int ret;

	scoped_guard(mutex, &qdev->lock)
		ret = qnpu_fw_present(qdev) ? 0 : -ENODEV;
	if (ret)
		return dev_err_probe(&pdev->dev, ret, "the chip does not answer\n");

	ret = qnpu_fw_wipe(qdev);
	if (ret) {
		pci_save_state(pdev);
		ret = pcie_reset_flr(pdev, false);
		pci_restore_state(pdev);
	}
	if (ret)
		return dev_err_probe(&pdev->dev, ret, "the chip does not reset\n");

	scoped_guard(mutex, &qdev->lock)
		ret = qnpu_fw_boot(qdev) ?: qnpu_fw_read_identity(qdev);
	if (ret)
		return dev_err_probe(&pdev->dev, ret, "the firmware's handshake failed\n");
	return 0;
}

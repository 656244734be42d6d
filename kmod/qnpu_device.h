/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of one chip, and its life cycle. */
#ifndef QNPU_DEVICE_H
#define QNPU_DEVICE_H

#include <linux/atomic.h>
#include <linux/completion.h>
#include <linux/idr.h>
#include <linux/io.h>
#include <linux/mutex.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include <drm/drm_device.h>
#include <drm/drm_print.h>
#include <drm/qnpu_accel.h>
#include <drm/qnpu_coredump.h>
#include <drm/qnpu_telemetry.h>

#include <qnpu/driver/policy.h>
#include <qnpu/figures.h>
#include <qnpu/mmu.h>
#include <qnpu/regs.h>
#include <qnpu/stream.h>

#include "qnpu_fw.h"

enum qnpu_device_state {
	QNPU_DEVICE_RUNNING,
	/* Recovery failed. The chip has bus mastering disabled and gets no commands. */
	QNPU_DEVICE_WEDGED,
	/* The driver is unbound. The registers are not mapped. */
	QNPU_DEVICE_GONE,
};

/* Reasons for which the registers are temporarily inaccessible. */
enum qnpu_offline {
	QNPU_OFFLINE_SLEEP = BIT(0),
	QNPU_OFFLINE_BUS_ERROR = BIT(1),
	QNPU_OFFLINE_PCI_RESET = BIT(2),
};

/** struct qnpu_device - A chip. It lives until its last file and dma-buf close. */
struct qnpu_device {
	/** @drm: The base class. */
	struct drm_device drm;
	/** @regs: The registers. Under @lock, and only while online. */
	void __iomem *regs;
	/** @doorbells: The doorbells. See struct qnpu_rings. */
	void __iomem *doorbells;
	/** @hw_params: Hardware parameters, by enum qnpu_figure. Constant after probe. */
	u64 hw_params[QNPU_FIGURE_END];
	/** @profile: Its name, in printable characters. Constant after probe. */
	char profile[QNPU_PROFILE_NAME_SIZE];
	/** @fw_version: The firmware's version. Constant after probe. */
	u32 fw_version;

	/**
	 * @lock: Protects the registers, and the driver's record of which
	 * objects exist on the chip. Recovery runs under it, and fences wait
	 * for recovery, so nothing may allocate memory or touch user memory
	 * while holding it.
	 */
	struct mutex lock;
	/** @state: Written under @lock. */
	enum qnpu_device_state state;
	/** @offline: A mask of enum qnpu_offline. Written under @lock. */
	unsigned int offline;
	/** @online_wait: Woken when @offline becomes zero or the device is unplugged. */
	wait_queue_head_t online_wait;
	/** @hbm_epoch: Counts the times that the chip has lost its HBM. Written under @lock. */
	u32 hbm_epoch;
	/** @contexts: The address spaces that have a hardware context. Under @lock. */
	struct list_head contexts;
	/** @streams: Every stream that holds an id. Under @lock. */
	struct list_head streams;
	/** @context_ids: Contexts in use. Under @lock. */
	DECLARE_BITMAP(context_ids, QNPU_MAX_CONTEXTS);
	/** @stream_ids: Streams in use. */
	struct ida stream_ids;

	/** @vms_lock: Protects @vms. Taken before the lock of any of them. */
	struct mutex vms_lock;
	/** @vms: Every address space. */
	struct list_head vms;
	/** @mapped_lock: Protects @mapped, and the DMA mappings of its buffers. */
	struct mutex mapped_lock;
	/** @mapped: Buffers with a DMA mapping, which must be removed at unbind. */
	struct list_head mapped;

	/** @hbm: The HBM allocator. */
	struct qnpu_hbm *hbm;
	/** @rings: The streams as the interrupt handler sees them. */
	struct qnpu_rings *rings;
	/** @coredump: Memory for one dump, allocated at probe. */
	struct qnpu_coredump *coredump;
	/** @telemetry: Samples for monitors. */
	struct qnpu_telemetry *telemetry;

	/** @wq: Runs the work items below that no fence waits for. They may allocate. */
	struct workqueue_struct *wq;
	/** @watchdog_wq: Runs @watchdog alone, so that it runs under memory pressure. */
	struct workqueue_struct *watchdog_wq;
	/** @sched_wq: Shared by the streams' schedulers. */
	struct workqueue_struct *sched_wq;
	/** @watchdog: Pending only while there is something to watch. */
	struct delayed_work watchdog;
	/** @watchdog_ran: When it last checked the streams. Under @lock. */
	ktime_t watchdog_ran;
	/** @event_work: Drains the firmware's events. */
	struct work_struct event_work;
	/** @wedged_work: Sends the uevent. */
	struct work_struct wedged_work;
	/** @revoke_work: Revokes other chips' access to lost HBM. */
	struct work_struct revoke_work;
	/** @command_irq: Completed by the command interrupt. */
	struct completion command_irq;
	/** @incidents: Error counters, by enum drm_qnpu_incident. */
	atomic64_t incidents[DRM_QNPU_INCIDENT_END];
	/** @pci_state: Configuration space as probe left it, for AER. */
	struct pci_saved_state *pci_state;
};

static inline struct qnpu_device *to_qnpu_device(struct drm_device *drm)
{
	return container_of(drm, struct qnpu_device, drm);
}

static inline void qnpu_count(struct qnpu_device *qdev, enum drm_qnpu_incident incident)
{
	atomic64_inc(&qdev->incidents[incident]);
}

static inline u64 qnpu_read(struct qnpu_device *qdev, unsigned int reg)
{
	lockdep_assert_held(&qdev->lock);
	return readq(qdev->regs + reg);
}

static inline void qnpu_write(struct qnpu_device *qdev, unsigned int reg, u64 value)
{
	lockdep_assert_held(&qdev->lock);
	writeq(value, qdev->regs + reg);
}

int qnpu_device_init(struct qnpu_device *qdev);
void qnpu_device_suspend(struct qnpu_device *qdev, enum qnpu_offline reason);
void qnpu_device_resume(struct qnpu_device *qdev, enum qnpu_offline reason);
void qnpu_device_wipe(struct qnpu_device *qdev);
void qnpu_device_fail(struct qnpu_device *qdev);
void qnpu_device_unplug(struct qnpu_device *qdev);

void qnpu_device_lock(struct qnpu_device *qdev);
void qnpu_device_unlock(struct qnpu_device *qdev);
bool qnpu_device_usable(struct qnpu_device *qdev);
int qnpu_device_error(struct qnpu_device *qdev);
enum drm_qnpu_health qnpu_device_health(struct qnpu_device *qdev);
int qnpu_device_pm_get(struct qnpu_device *qdev);
void qnpu_device_pm_put(struct qnpu_device *qdev);
int qnpu_device_read(struct qnpu_device *qdev, unsigned int reg, u64 *values, unsigned int count);

int qnpu_device_command(struct qnpu_device *qdev, struct qnpu_fw_request request);
void qnpu_device_check(struct qnpu_device *qdev);
void qnpu_device_reset(struct qnpu_device *qdev, enum drm_qnpu_dump_reason reason);
void qnpu_device_wedge(struct qnpu_device *qdev, const char *why);

#endif

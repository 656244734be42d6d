// SPDX-License-Identifier: GPL-2.0-only
/* Files for developers, in debugfs. They are not a stable ABI. */
#include <linux/debugfs.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "qnpu_fw.h"
#include "qnpu_hbm.h"
#include "qnpu_monitor.h"
#include "qnpu_stream.h"

#define QNPU_ROUND_TRIPS 1001

static int qnpu_streams_show(struct seq_file *m, void *data)
{
	struct qnpu_device *qdev = m->private;
	struct qnpu_stream *stream;

	seq_puts(m, "  id context mode   priority status     queued  completed       sram");
	seq_puts(m, " connections process\n");

	guard(mutex)(&qdev->lock);
	list_for_each_entry(stream, &qdev->streams, link) {
		struct qnpu_ring_view view;

		qnpu_ring_inspect(stream, &view);
		seq_printf(m, "%4u %7u %-6s %8u %6u %10llu %10llu %10llu %11u %*pE[%d]\n",
			   stream->id, stream->context, stream->user_mode ? "user" : "kernel",
			   stream->priority, view.status, view.known.queued, view.known.completed,
			   stream->sram_size, stream->connections, (int)strlen(stream->process),
			   stream->process, stream->pid);
	}
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(qnpu_streams);

static int qnpu_hbm_show(struct seq_file *m, void *data)
{
	struct drm_printer p = drm_seq_file_printer(m);

	qnpu_hbm_print(m->private, &p);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(qnpu_hbm);

static int qnpu_compare_times(const void *a, const void *b)
{
	s64 x = *(const s64 *)a, y = *(const s64 *)b;

	return (x > y) - (x < y);
}

static int qnpu_time_interrupts(struct qnpu_device *qdev, s64 *times)
{
	unsigned int i;

	for (i = 0; i < QNPU_ROUND_TRIPS; i++) {
		qnpu_device_lock(qdev);
		times[i] = qnpu_device_error(qdev) ?: qnpu_fw_time_interrupt(qdev);
		qnpu_device_unlock(qdev);
		if (times[i] < 0)
			return times[i];
	}
	return 0;
}

/* A lower bound for a job's round trip: a command that only raises an interrupt. */
static int qnpu_round_trip_get(void *data, u64 *median)
{
	s64 *times __free(kfree) = kmalloc_array(QNPU_ROUND_TRIPS, sizeof(*times), GFP_KERNEL);
	struct qnpu_device *qdev = data;
	int ret;

	if (!times)
		return -ENOMEM;

	ret = qnpu_device_pm_get(qdev);
	if (ret)
		return ret;

	ret = qnpu_time_interrupts(qdev, times);
	qnpu_device_pm_put(qdev);
	if (ret)
		return ret;

	sort(times, QNPU_ROUND_TRIPS, sizeof(*times), qnpu_compare_times, NULL);
	*median = times[QNPU_ROUND_TRIPS / 2];
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(qnpu_round_trip_fops, qnpu_round_trip_get, NULL, "%llu\n");

static int qnpu_reset_set(void *data, u64 value)
{
	struct qnpu_device *qdev = data;
	int ret;

	if (value != 1)
		return -EINVAL;

	ret = qnpu_device_pm_get(qdev);
	if (ret)
		return ret;

	qnpu_device_lock(qdev);
	if (qnpu_device_usable(qdev))
		qnpu_device_reset(qdev, DRM_QNPU_DUMP_REQUESTED);
	ret = qnpu_device_error(qdev);
	qnpu_device_unlock(qdev);
	qnpu_device_pm_put(qdev);
	return ret;
}
DEFINE_DEBUGFS_ATTRIBUTE(qnpu_reset_fops, NULL, qnpu_reset_set, "%llu\n");

/**
 * qnpu_debugfs_init() - Create the device's debugfs files.
 * @qdev: The device.
 *
 * The DRM core removes them when the device is unregistered.
 */
void qnpu_debugfs_init(struct qnpu_device *qdev)
{
	struct dentry *root = qdev->drm.debugfs_root;

	debugfs_create_file("streams", 0400, root, qdev, &qnpu_streams_fops);
	debugfs_create_file("hbm", 0400, root, qdev, &qnpu_hbm_fops);
	debugfs_create_file_unsafe("irq_round_trip_ns", 0400, root, qdev, &qnpu_round_trip_fops);
	debugfs_create_file_unsafe("reset", 0200, root, qdev, &qnpu_reset_fops);
}

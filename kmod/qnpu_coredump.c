// SPDX-License-Identifier: GPL-2.0-only
/*
 * Dumps of the chip's state, for devcoredump.
 *
 * Recovery must not allocate memory, so it writes the dump to a preallocated
 * buffer. A work item then passes a copy to devcoredump.
 */
#include <linux/devcoredump.h>
#include <linux/vmalloc.h>

#include <drm/drm_managed.h>

#include "qnpu_coredump.h"
#include "qnpu_stream.h"

static_assert(QNPU_ENGINE_COUNT <= DRM_QNPU_DUMP_ENGINES);

/** struct qnpu_coredump - The preallocated buffer for one dump. */
struct qnpu_coredump {
	/** @dev: The device. */
	struct device *dev;
	/** @work: Publishes the dump. */
	struct work_struct work;
	/** @size: The dump's size. While it is not zero, the dump belongs to @work. */
	size_t size;
	/** @header: The start of the dump. */
	struct drm_qnpu_dump_header header;
	/** @streams: The rest, with room for every stream. */
	struct drm_qnpu_dump_stream streams[];
};

/**
 * qnpu_coredump_reason() - Describe the reason for a dump.
 * @reason: The reason.
 *
 * Return: A static string for the log.
 */
const char *qnpu_coredump_reason(enum drm_qnpu_dump_reason reason)
{
	static const char *const reasons[] = {
		[DRM_QNPU_DUMP_TIMEOUT] = "a job hung or used its budget",
		[DRM_QNPU_DUMP_BAD_COMPLETION] = "a ring held implausible data",
		[DRM_QNPU_DUMP_STUCK] = "a stream would not stop",
		[DRM_QNPU_DUMP_FIRMWARE] = "the firmware failed",
		[DRM_QNPU_DUMP_REQUESTED] = "a reset was requested",
		[DRM_QNPU_DUMP_WEDGED] = "the chip could not be recovered",
	};

	return reasons[reason];
}

static void qnpu_coredump_work(struct work_struct *work)
{
	struct qnpu_coredump *dump = container_of(work, struct qnpu_coredump, work);
	size_t size = dump->size;
	void *copy = vmalloc(size);

	if (copy) {
		memcpy(copy, &dump->header, sizeof(dump->header));
		memcpy(copy + sizeof(dump->header), dump->streams, size - sizeof(dump->header));
	}
	/* Pairs with qnpu_coredump_capture(): the buffer is free again. */
	smp_store_release(&dump->size, 0);
	if (copy)
		dev_coredumpv(dump->dev, copy, size, GFP_KERNEL);
}

static void qnpu_coredump_stream(struct drm_qnpu_dump_stream *out, struct qnpu_stream *stream,
				 bool guilty)
{
	const struct qnpu_ring *header = stream->ring.header;
	struct qnpu_ring_view view;
	const struct qnpu_job *job;

	qnpu_ring_inspect(stream, &view);
	*out = (struct drm_qnpu_dump_stream) {
		.id = cpu_to_le32(stream->id),
		.context = cpu_to_le32(stream->context),
		.flags = cpu_to_le32((guilty ? DRM_QNPU_DUMP_STREAM_GUILTY : 0) |
				     (stream->user_mode ? DRM_QNPU_DUMP_STREAM_USER_MODE : 0)),
		.status = cpu_to_le32(view.status),
		.priority = cpu_to_le32(stream->priority),
		.pid = cpu_to_le32(stream->pid),
		.submitted = cpu_to_le64(view.known.queued),
		.completed = cpu_to_le64(view.known.completed),
		.ring_completed = header->completed,
		.ring_started = header->started,
		.ring_run_ns = header->job_run_ns,
		.ring_state = header->state,
		.error_class = header->error.error_class,
		.error_engine = header->error.engine,
		.error_opcode = header->error.opcode,
		.error_packet = header->error.packet,
		.error_address = header->error.address,
		.error_pc = header->error.pc,
		.error_detail = header->error.detail,
	};
	strscpy_pad(out->process, stream->process);

	if (view.running || view.known.queued > view.known.completed) {
		job = qnpu_ring_slot(stream, view.known.completed);
		memcpy(out->commands, job->commands, sizeof(job->commands));
		memcpy(out->command_size, job->command_size, sizeof(job->command_size));
	}
}

static __le64 qnpu_coredump_register(struct qnpu_device *qdev, unsigned int reg)
{
	return cpu_to_le64(qnpu_device_usable(qdev) ? qnpu_read(qdev, reg) : U64_MAX);
}

/**
 * qnpu_coredump_capture() - Record the chip's state for devcoredump.
 * @qdev: The device.
 * @reason: Why the dump is taken.
 * @guilty: The stream that caused it, or NULL.
 *
 * Does nothing while an earlier dump is still pending, because the first dump
 * of a series of failures is the most useful. Does not allocate memory.
 *
 * Context: The caller holds the device lock.
 */
void qnpu_coredump_capture(struct qnpu_device *qdev, enum drm_qnpu_dump_reason reason,
			   const struct qnpu_stream *guilty)
{
	struct qnpu_coredump *dump = qdev->coredump;
	struct qnpu_stream *stream;
	unsigned int count = 0;

	lockdep_assert_held(&qdev->lock);
	/* Pairs with qnpu_coredump_work(). */
	if (smp_load_acquire(&dump->size))
		return;

	list_for_each_entry(stream, &qdev->streams, link)
		qnpu_coredump_stream(&dump->streams[count++], stream, stream == guilty);

	dump->header = (struct drm_qnpu_dump_header) {
		.version = cpu_to_le32(DRM_QNPU_DUMP_VERSION),
		.header_size = cpu_to_le32(sizeof(dump->header)),
		.stream_size = cpu_to_le32(sizeof(dump->streams[0])),
		.stream_count = cpu_to_le32(count),
		.reason = cpu_to_le32(reason),
		.firmware_version = cpu_to_le32(qdev->fw_version),
		.time_ns = cpu_to_le64(ktime_get_real_ns()),
		.firmware_state = qnpu_coredump_register(qdev, QNPU_REG_FW_STATE),
		.command_status = qnpu_coredump_register(qdev, QNPU_REG_CMD_STATUS),
		.memory_used = qnpu_coredump_register(qdev, QNPU_REG_MEMORY_USED),
		.temperature = qnpu_coredump_register(qdev, QNPU_REG_TEMPERATURE),
		.throttled = qnpu_coredump_register(qdev, QNPU_REG_THROTTLED),
	};
	memcpy(dump->header.magic, DRM_QNPU_DUMP_MAGIC, sizeof(dump->header.magic));
	strscpy_pad(dump->header.device, dev_name(dump->dev));
	strscpy_pad(dump->header.profile, qdev->profile);

	dump->size = sizeof(dump->header) + count * sizeof(dump->streams[0]);
	queue_work(qdev->wq, &dump->work);
}

static void qnpu_coredump_release(struct drm_device *drm, void *dump)
{
	kvfree(dump);
}

/**
 * qnpu_coredump_init() - Preallocate the memory for one dump.
 * @qdev: The device.
 *
 * Return: 0 on success, or -ENOMEM.
 */
int qnpu_coredump_init(struct qnpu_device *qdev)
{
	struct qnpu_coredump *dump;

	dump = kvzalloc(struct_size(dump, streams, qdev->hw_params[QNPU_FIGURE_STREAMS]),
			GFP_KERNEL);
	if (!dump)
		return -ENOMEM;

	dump->dev = qdev->drm.dev;
	INIT_WORK(&dump->work, qnpu_coredump_work);
	qdev->coredump = dump;
	return drmm_add_action_or_reset(&qdev->drm, qnpu_coredump_release, dump);
}

// SPDX-License-Identifier: GPL-2.0-only
/* Streams: creating and stopping them on the chip, and their ioctls. */
#include <linux/capability.h>
#include <linux/slab.h>

#include <drm/drm_vma_manager.h>

#include "qnpu_bo.h"
#include "qnpu_drv.h"
#include "qnpu_fw.h"
#include "qnpu_host.h"
#include "qnpu_ioctl.h"
#include "qnpu_job.h"
#include "qnpu_mmap.h"
#include "qnpu_stream.h"
#include "qnpu_trace.h"
#include "qnpu_vm.h"

static struct qnpu_fw_request qnpu_stream_create_request(const struct qnpu_stream *stream)
{
	return QNPU_REQUEST(QNPU_CMD_STREAM_CREATE, stream->id, stream->context,
			    stream->ring_bo->extents[0].phys, QNPU_RING_SLOTS, stream->priority,
			    stream->sram_size, stream->ring.first);
}

static void qnpu_stream_release(struct kref *ref)
{
	struct qnpu_stream *stream = container_of(ref, struct qnpu_stream, ref);

	qnpu_queue_free(stream->queue);
	qnpu_bo_put(stream->doorbell_bo);
	qnpu_bo_put(stream->ring_bo);
	kfree(stream);
}

/**
 * qnpu_stream_put() - Drop a reference to a stream.
 * @stream: The stream.
 */
void qnpu_stream_put(struct qnpu_stream *stream)
{
	kref_put(&stream->ref, qnpu_stream_release);
}

/**
 * qnpu_stream_lookup() - Find a stream by its handle.
 * @qfile: The driver's state for the file.
 * @handle: The handle.
 *
 * Return: A new reference to the stream, or NULL if there is no such handle.
 */
struct qnpu_stream *qnpu_stream_lookup(struct qnpu_file *qfile, u32 handle)
{
	struct qnpu_stream *stream;

	xa_lock(&qfile->streams);
	stream = xa_load(&qfile->streams, handle);
	if (stream)
		kref_get(&stream->ref);
	xa_unlock(&qfile->streams);
	return stream;
}

static int qnpu_stream_reset_engines(struct qnpu_stream *stream)
{
	struct qnpu_device *qdev = stream->qdev;
	u64 engines = qnpu_read(qdev, QNPU_REG_CMD_RESULT) & (BIT(QNPU_ENGINE_COUNT) - 1);

	dev_warn_ratelimited(qdev->drm.dev, "stream %u is stuck; resetting engines %#llx\n",
			     stream->id, engines);
	trace_qnpu_recovery(qdev, "engine reset");
	qnpu_count(qdev, DRM_QNPU_INCIDENT_ENGINE_RESETS);
	return qnpu_fw_command(qdev, QNPU_REQUEST(QNPU_CMD_ENGINE_RESET, engines));
}

/* Sends STREAM_STOP or STREAM_DESTROY, escalating to an engine or chip reset if it fails. */
static void qnpu_stream_halt(struct qnpu_stream *stream, u32 command, u32 status)
{
	enum qnpu_halt_step step = stream->on_chip ? QNPU_HALT_COMMAND : QNPU_HALT_DONE;
	struct qnpu_device *qdev = stream->qdev;
	int ret = 0;

	qnpu_ring_mark_stopping(stream, status);
	for (; step != QNPU_HALT_DONE; step = qnpu_next_halt_step(step, ret)) {
		if (step == QNPU_HALT_RESET_CHIP)
			qnpu_device_reset(qdev, ret == -EBUSY ? DRM_QNPU_DUMP_STUCK :
								DRM_QNPU_DUMP_FIRMWARE);
		else if (step == QNPU_HALT_RESET_ENGINES)
			ret = qnpu_stream_reset_engines(stream);
		else
			ret = qnpu_fw_command(qdev, QNPU_REQUEST(command, stream->id));
	}
	qnpu_ring_end(stream, status);
}

/**
 * qnpu_stream_stop() - Stop a stream, resetting engines or the chip if necessary.
 * @stream: The stream.
 * @status: The status that it ends with.
 *
 * Its fences signal only after the chip has stopped running it.
 *
 * Context: The caller holds the device lock.
 */
void qnpu_stream_stop(struct qnpu_stream *stream, u32 status)
{
	trace_qnpu_recovery(stream->qdev, "stream stop");
	qnpu_stream_halt(stream, QNPU_CMD_STREAM_STOP, status);
}

/**
 * qnpu_streams_end() - End every stream, after the chip has lost them all.
 * @qdev: The device.
 * @status: The status that they end with.
 *
 * Context: The caller holds the device lock.
 */
void qnpu_streams_end(struct qnpu_device *qdev, u32 status)
{
	struct qnpu_stream *stream;

	lockdep_assert_held(&qdev->lock);
	list_for_each_entry(stream, &qdev->streams, link) {
		stream->on_chip = false;
		qnpu_ring_end(stream, status);
	}
}

/**
 * qnpu_streams_reset() - Recreate the streams that survive a chip reset.
 * @qdev: The device.
 *
 * The other streams are ended.
 *
 * Context: The caller holds the device lock.
 * Return: 0 on success, or a negative error code.
 */
int qnpu_streams_reset(struct qnpu_device *qdev)
{
	struct qnpu_stream *stream;
	int ret;

	lockdep_assert_held(&qdev->lock);
	list_for_each_entry(stream, &qdev->streams, link) {
		stream->on_chip = qnpu_ring_reset(stream);
		if (!stream->on_chip)
			continue;

		stream->watch = (struct qnpu_watch) {};
		ret = qnpu_fw_command(qdev, qnpu_stream_create_request(stream));
		if (ret)
			return ret;
	}
	return 0;
}

static int qnpu_stream_start(struct qnpu_stream *stream)
{
	struct qnpu_device *qdev = stream->qdev;
	int ret;

	qnpu_device_lock(qdev);
	ret = qnpu_vm_get_context(stream->vm);
	if (ret < 0)
		goto out_unlock;

	stream->context = ret;
	ret = qnpu_device_command(qdev, qnpu_stream_create_request(stream));
	if (ret) {
		qnpu_vm_put_context(stream->vm);
		goto out_unlock;
	}

	stream->on_chip = true;
	list_add_tail(&stream->link, &qdev->streams);
	if (stream->user_mode)
		qnpu_watchdog_watch_idle(qdev);
out_unlock:
	qnpu_device_unlock(qdev);
	return ret;
}

static int qnpu_stream_allow_mmap(struct qnpu_bo *bo, struct drm_file *file)
{
	return drm_gem_create_mmap_offset(&bo->base) ?:
	       drm_vma_node_allow(&bo->base.vma_node, file);
}

static void qnpu_stream_revoke_mmap(struct qnpu_bo *bo, struct drm_file *file)
{
	if (!bo)
		return;

	drm_vma_node_revoke(&bo->base.vma_node, file);
	qnpu_mmap_revoke(bo);
}

static int qnpu_stream_init_doorbell(struct qnpu_stream *stream)
{
	int ret;

	stream->doorbell_bo = qnpu_bo_new(stream->qdev, QNPU_BO_DOORBELL, PAGE_SIZE);
	if (!stream->doorbell_bo)
		return -ENOMEM;

	ret = qnpu_bo_alloc_extents(stream->doorbell_bo, 1);
	if (ret)
		return ret;

	qnpu_bo_add_extent(stream->doorbell_bo, stream->id * QNPU_DOORBELL_STRIDE, PAGE_SIZE);
	return 0;
}

static int qnpu_stream_init(struct qnpu_stream *stream)
{
	int ret;

	stream->ring_bo = qnpu_bo_new(stream->qdev, QNPU_BO_RING, QNPU_RING_SIZE);
	if (!stream->ring_bo)
		return -ENOMEM;

	ret = qnpu_host_alloc_contiguous(stream->ring_bo);
	if (ret)
		return ret;

	qnpu_ring_init(stream, page_address(stream->ring_bo->pages[0]));
	return stream->user_mode ? qnpu_stream_init_doorbell(stream) : qnpu_queue_create(stream);
}

static struct qnpu_stream *qnpu_stream_create(struct qnpu_device *qdev, struct drm_file *file,
					      const struct drm_qnpu_stream_create *args,
					      enum qnpu_priority priority)
{
	struct qnpu_stream *stream;
	int ret;

	stream = kzalloc(sizeof(*stream), GFP_KERNEL_ACCOUNT);
	if (!stream)
		return ERR_PTR(-ENOMEM);

	kref_init(&stream->ref);
	stream->qdev = qdev;
	stream->vm = to_qnpu_file(file)->vm;
	stream->priority = priority;
	stream->sram_size = args->sram_size;
	stream->user_mode = args->flags & DRM_QNPU_STREAM_USER_MODE;
	stream->pid = task_tgid_nr(current);
	get_task_comm(stream->process, current->group_leader);

	ret = qnpu_device_pm_get(qdev);
	if (ret)
		goto err_put;

	ret = ida_alloc_max(&qdev->stream_ids, qdev->hw_params[QNPU_FIGURE_STREAMS] - 1,
			    GFP_KERNEL);
	if (ret < 0) {
		ret = ret == -ENOSPC ? -EBUSY : ret;
		goto err_pm_put;
	}
	stream->id = ret;

	ret = qnpu_stream_init(stream);
	if (ret)
		goto err_free_id;

	ret = qnpu_stream_start(stream);
	if (ret)
		goto err_drain;
	return stream;

err_drain:
	qnpu_queue_drain(stream);
err_free_id:
	ida_free(&qdev->stream_ids, stream->id);
err_pm_put:
	qnpu_device_pm_put(qdev);
err_put:
	qnpu_stream_put(stream);
	return ERR_PTR(ret);
}

/* Consumes the handle's reference. Ioctls that still hold the stream see that it ended. */
static void qnpu_stream_destroy(struct qnpu_stream *stream, struct drm_file *file)
{
	struct qnpu_device *qdev = stream->qdev;

	/* The id will be reused, so this process must lose access to the doorbell. */
	qnpu_stream_revoke_mmap(stream->doorbell_bo, file);

	qnpu_device_lock(qdev);
	qnpu_stream_halt(stream, QNPU_CMD_STREAM_DESTROY, QNPU_STREAM_DESTROYED);
	list_del(&stream->link);
	qnpu_vm_put_context(stream->vm);
	qnpu_device_unlock(qdev);

	if (stream->user_mode)
		qnpu_stream_revoke_mmap(stream->ring_bo, file);
	qnpu_queue_drain(stream);
	qnpu_fdinfo_keep_times(to_qnpu_file(file), stream);
	ida_free(&qdev->stream_ids, stream->id);
	qnpu_device_pm_put(qdev);
	qnpu_stream_put(stream);
}

/**
 * qnpu_streams_close() - Destroy all streams of a file that is being closed.
 * @file: The DRM file.
 */
void qnpu_streams_close(struct drm_file *file)
{
	struct xarray *streams = &to_qnpu_file(file)->streams;
	struct qnpu_stream *stream;
	unsigned long handle;

	/* Mark them all first, or ending one could unblock a job of another. */
	xa_for_each(streams, handle, stream)
		qnpu_ring_mark_stopping(stream, QNPU_STREAM_DESTROYED);
	xa_for_each(streams, handle, stream)
		qnpu_stream_destroy(stream, file);
	xa_destroy(streams);
}

static int qnpu_stream_priority(u32 priority)
{
	switch (priority) {
	case DRM_QNPU_PRIORITY_LOW:
		return QNPU_PRIORITY_LOW;
	case DRM_QNPU_PRIORITY_NORMAL:
		return QNPU_PRIORITY_NORMAL;
	case DRM_QNPU_PRIORITY_HIGH:
		return capable(CAP_SYS_NICE) ? QNPU_PRIORITY_HIGH : -EACCES;
	default:
		return -EINVAL;
	}
}

static int qnpu_stream_publish(struct qnpu_stream *stream, struct drm_file *file,
			       struct drm_qnpu_stream_create *args)
{
	struct qnpu_file *qfile = to_qnpu_file(file);
	int ret;

	args->ring_jobs = 0;
	args->ring_offset = 0;
	args->doorbell_offset = 0;
	if (stream->user_mode) {
		ret = qnpu_stream_allow_mmap(stream->ring_bo, file) ?:
		      qnpu_stream_allow_mmap(stream->doorbell_bo, file);
		if (ret)
			return ret;

		args->ring_jobs = QNPU_RING_SLOTS;
		args->ring_offset = drm_vma_node_offset_addr(&stream->ring_bo->base.vma_node);
		args->doorbell_offset =
			drm_vma_node_offset_addr(&stream->doorbell_bo->base.vma_node);
	}

	/* This must be last: from here on, another thread may destroy the stream. */
	ret = xa_alloc_cyclic(&qfile->streams, &args->handle, stream, xa_limit_31b,
			      &qfile->next_handle, GFP_KERNEL);
	return min(ret, 0);
}

/**
 * qnpu_stream_create_ioctl() - Create a stream.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_stream_create.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_stream_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct qnpu_device *qdev = to_qnpu_device(drm);
	struct drm_qnpu_stream_create *args = data;
	struct qnpu_stream *stream;
	int ret;

	if (args->flags & ~DRM_QNPU_STREAM_USER_MODE || !PAGE_ALIGNED(args->sram_size) ||
	    args->sram_size > qdev->hw_params[QNPU_FIGURE_SRAM_SIZE])
		return -EINVAL;

	ret = qnpu_stream_priority(args->priority);
	if (ret < 0)
		return ret;

	stream = qnpu_stream_create(qdev, file, args, ret);
	if (IS_ERR(stream))
		return PTR_ERR(stream);

	ret = qnpu_stream_publish(stream, file, args);
	if (ret)
		qnpu_stream_destroy(stream, file);
	return ret;
}

/**
 * qnpu_stream_destroy_ioctl() - Destroy a stream and cancel its jobs.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_stream_destroy.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_stream_destroy_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_qnpu_stream_destroy *args = data;
	struct qnpu_stream *stream;

	if (args->pad)
		return -EINVAL;

	stream = xa_erase(&to_qnpu_file(file)->streams, args->handle);
	if (!stream)
		return -ENOENT;

	qnpu_stream_destroy(stream, file);
	return 0;
}

/**
 * qnpu_stream_state_ioctl() - Get a stream's status, error record and counters.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_stream_state.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_stream_state_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_qnpu_stream_state *args = data;
	u64 counters[QNPU_COUNTER_END];
	struct qnpu_stream *stream;

	stream = qnpu_stream_lookup(to_qnpu_file(file), args->handle);
	if (!stream)
		return -ENOENT;

	qnpu_ring_report(stream, args);
	qnpu_ring_counters(stream, counters);
	qnpu_stream_put(stream);
	if (args->status == QNPU_STREAM_DESTROYED)
		return -ENOENT;

	return qnpu_ioctl_write_array(&args->counters, counters, sizeof(u64), ARRAY_SIZE(counters));
}

/**
 * qnpu_stream_wait_ioctl() - Wait for a stream's jobs.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_stream_wait.
 * @file: The DRM file.
 *
 * This may sleep indefinitely, so it runs outside drm_dev_enter(). It accesses
 * no registers.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_stream_wait_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_qnpu_stream_wait *args = data;
	struct qnpu_stream *stream;
	int ret;

	if (args->pad)
		return -EINVAL;

	stream = qnpu_stream_lookup(to_qnpu_file(file), args->handle);
	if (!stream)
		return -ENOENT;

	ret = qnpu_ring_wait(stream, args->completed, args->deadline_ns);
	qnpu_stream_put(stream);
	return ret;
}

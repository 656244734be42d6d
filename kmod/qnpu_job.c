// SPDX-License-Identifier: GPL-2.0-only
/*
 * Submitted jobs: their fences, their dependencies and the submit ioctl.
 *
 * A job that has nothing to wait for goes straight on the ring. One that must
 * wait for a fence, for a slot or for an earlier job goes through the stream's
 * scheduler. In both cases user space gets the job's own fence, which refers to
 * nothing that could be freed before the fence is.
 */
#include <linux/dma-fence-chain.h>
#include <linux/module.h>
#include <linux/slab.h>

#include <drm/drm_syncobj.h>

#include "qnpu_compat.h"
#include "qnpu_drv.h"
#include "qnpu_ioctl.h"
#include "qnpu_job.h"
#include "qnpu_stream.h"

/* Direct submission and the scheduler may each fill half of the ring. */
#define QNPU_JOB_CREDITS (QNPU_RING_SLOTS / 2)

/** struct qnpu_queue - The jobs of one stream. */
struct qnpu_queue {
	/** @lock: Serializes submissions with each other and with qnpu_queue_drain(). */
	struct mutex lock;
	/** @submitted: The number of the next job. Under @lock. */
	u64 submitted;
	/** @drained: The scheduler is gone. Under @lock. */
	bool drained;
	/** @fence_context: The context of the jobs' fences. */
	u64 fence_context;
	/** @sched: The scheduler. It has no timeout, as the driver has its own watchdog. */
	struct drm_gpu_scheduler sched;
	/** @entity: Its only entity. */
	struct drm_sched_entity entity;
	/** @blocker: The fence that @entity last waited for. Owned by the scheduler's worker. */
	struct dma_fence *blocker;
	/** @scheduled_lock: Protects @scheduled, and keeps the queue alive while @idle is woken. */
	spinlock_t scheduled_lock;
	/** @scheduled: Jobs that @sched has not freed yet. */
	unsigned long scheduled;
	/** @idle: Woken when @scheduled becomes zero. */
	wait_queue_head_t idle;
};

/** struct qnpu_submission - A job. It lives as long as its fence. */
struct qnpu_submission {
	/** @base: Its fence and its slot. */
	struct qnpu_ring_job base;
	/** @fence_lock: The fence's lock. */
	spinlock_t fence_lock;
	/**
	 * @stream: Its stream. This and the fields below are valid only until
	 * the scheduler frees the job.
	 */
	struct qnpu_stream *stream;
	/** @sched: The scheduler's view. */
	struct drm_sched_job sched;
	/**
	 * @waits: Fences that it has yet to wait for. They are passed to the
	 * scheduler one at a time. If it had them all, it would wait for them
	 * even when cancelling the job.
	 */
	struct dma_fence **waits;
	/** @wait_count: Their number. */
	unsigned int wait_count;
};

/** struct qnpu_signal - A syncobj that gets the job's fence. */
struct qnpu_signal {
	/** @syncobj: The syncobj. */
	struct drm_syncobj *syncobj;
	/** @chain: The link for a timeline, or NULL. */
	struct dma_fence_chain *chain;
	/** @point: The point on that timeline. */
	u64 point;
};

/** struct qnpu_signals - A job's signals, preallocated so that installing cannot fail. */
struct qnpu_signals {
	/** @items: The syncobjs. */
	struct qnpu_signal *items;
	/** @count: Their number. */
	unsigned int count;
};

static const char *qnpu_fence_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static void qnpu_fence_release(struct dma_fence *fence)
{
	BUILD_BUG_ON(offsetof(struct qnpu_submission, base.fence));
	dma_fence_free(fence);
	module_put(THIS_MODULE);
}

/* A sync_file can outlive every file of the driver, so each fence holds the module. */
static const struct dma_fence_ops qnpu_fence_ops = {
	.get_driver_name = qnpu_fence_name,
	.get_timeline_name = qnpu_fence_name,
	.release = qnpu_fence_release,
};

static struct qnpu_submission *to_qnpu_submission(struct drm_sched_job *sched_job)
{
	return container_of(sched_job, struct qnpu_submission, sched);
}

static void qnpu_job_drop_waits(struct qnpu_submission *job)
{
	while (job->wait_count)
		dma_fence_put(job->waits[--job->wait_count]);
	kvfree(job->waits);
	job->waits = NULL;
}

static struct dma_fence *qnpu_job_prepare(struct drm_sched_job *sched_job,
					  struct drm_sched_entity *entity)
{
	struct qnpu_submission *job = to_qnpu_submission(sched_job);
	struct qnpu_queue *queue = job->stream->queue;

	if (!job->wait_count)
		return NULL;

	dma_fence_put(queue->blocker);
	queue->blocker = job->waits[--job->wait_count];
	return dma_fence_get(queue->blocker);
}

static struct dma_fence *qnpu_job_run(struct drm_sched_job *sched_job)
{
	struct qnpu_submission *job = to_qnpu_submission(sched_job);

	qnpu_ring_run(job->stream, &job->base);
	return dma_fence_get(&job->base.fence);
}

static void qnpu_queue_count(struct qnpu_queue *queue, long change)
{
	spin_lock_irq(&queue->scheduled_lock);
	queue->scheduled += change;
	if (!queue->scheduled)
		wake_up(&queue->idle);
	spin_unlock_irq(&queue->scheduled_lock);
}

static void qnpu_job_free(struct drm_sched_job *sched_job)
{
	struct qnpu_submission *job = to_qnpu_submission(sched_job);
	struct qnpu_queue *queue = job->stream->queue;

	drm_sched_job_cleanup(sched_job);
	qnpu_job_drop_waits(job);
	dma_fence_put(&job->base.fence);
	qnpu_queue_count(queue, -1);
}

static const struct drm_sched_backend_ops qnpu_sched_ops = {
	.prepare_job = qnpu_job_prepare,
	.run_job = qnpu_job_run,
	.free_job = qnpu_job_free,
};

/**
 * qnpu_queue_create() - Create a stream's job queue and its scheduler.
 * @stream: The stream.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_queue_create(struct qnpu_stream *stream)
{
	struct qnpu_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL_ACCOUNT);
	struct qnpu_device *qdev = stream->qdev;
	struct drm_gpu_scheduler *sched;
	int ret;

	if (!queue)
		return -ENOMEM;

	sched = &queue->sched;
	ret = qnpu_sched_init(sched, &qnpu_sched_ops, qdev->sched_wq, QNPU_JOB_CREDITS,
			      qdev->drm.dev);
	if (ret)
		goto err_free;

	/* There is only one run queue, because the chip handles priorities. */
	ret = drm_sched_entity_init(&queue->entity, DRM_SCHED_PRIORITY_KERNEL, &sched, 1, NULL);
	if (ret)
		goto err_fini_sched;

	mutex_init(&queue->lock);
	spin_lock_init(&queue->scheduled_lock);
	init_waitqueue_head(&queue->idle);
	queue->fence_context = dma_fence_context_alloc(1);
	stream->queue = queue;
	return 0;

err_fini_sched:
	drm_sched_fini(sched);
err_free:
	kfree(queue);
	return ret;
}

/**
 * qnpu_queue_drain() - Shut down a stream's scheduler, if it has one.
 * @stream: The stream. All of its fences must have signalled.
 */
void qnpu_queue_drain(struct qnpu_stream *stream)
{
	struct qnpu_queue *queue = stream->queue;

	if (!queue)
		return;

	scoped_guard(mutex, &queue->lock)
		queue->drained = true;

	drm_sched_entity_fini(&queue->entity);
	if (queue->blocker) {
		/* Taking the fence's lock waits for any running callback into the entity. */
		dma_fence_get_status(queue->blocker);
		dma_fence_put(queue->blocker);
	}

	spin_lock_irq(&queue->scheduled_lock);
	wait_event_lock_irq(queue->idle, !queue->scheduled, queue->scheduled_lock);
	spin_unlock_irq(&queue->scheduled_lock);
	drm_sched_fini(&queue->sched);
}

/**
 * qnpu_queue_free() - Free a job queue.
 * @queue: A queue that has been drained, or NULL.
 */
void qnpu_queue_free(struct qnpu_queue *queue)
{
	kfree(queue);
}

static int qnpu_job_read_commands(struct qnpu_job *slot, const struct drm_qnpu_submit *args)
{
	struct drm_qnpu_commands commands;
	unsigned long engines = 0;
	u32 i;
	int ret;

	if (args->commands.count > QNPU_ENGINE_COUNT || args->param_count > QNPU_JOB_MAX_PARAMS ||
	    !IS_ALIGNED(args->params_va, sizeof(u64)))
		return -EINVAL;

	slot->params = cpu_to_le64(args->params_va);
	slot->param_count = cpu_to_le32(args->param_count);
	for (i = 0; i < args->commands.count; i++) {
		ret = qnpu_ioctl_read_element(&args->commands, i, &commands, sizeof(commands));
		if (ret)
			return ret;
		if (commands.engine >= QNPU_ENGINE_COUNT ||
		    __test_and_set_bit(commands.engine, &engines) ||
		    !IS_ALIGNED(commands.va | commands.size, sizeof(u64)))
			return -EINVAL;

		slot->commands[commands.engine] = cpu_to_le64(commands.va);
		slot->command_size[commands.engine] = cpu_to_le32(commands.size);
	}
	return 0;
}

static int qnpu_job_add_wait(struct qnpu_submission *job, struct drm_file *file,
			     const struct drm_qnpu_sync *sync, unsigned int room)
{
	struct dma_fence *fence;
	int ret;

	ret = drm_syncobj_find_fence(file, sync->handle, sync->point, 0, &fence);
	if (ret)
		return ret;

	/* Jobs of one stream already run in order. */
	if (fence->context == job->stream->queue->fence_context || dma_fence_is_signaled(fence)) {
		dma_fence_put(fence);
		return 0;
	}

	if (!job->waits)
		job->waits = kvmalloc_array(room, sizeof(*job->waits), GFP_KERNEL_ACCOUNT);
	if (!job->waits) {
		dma_fence_put(fence);
		return -ENOMEM;
	}
	job->waits[job->wait_count++] = fence;
	return 0;
}

static int qnpu_signals_add(struct qnpu_signals *signals, struct drm_file *file,
			    const struct drm_qnpu_sync *sync, unsigned int room)
{
	struct qnpu_signal *signal;

	if (!signals->items)
		signals->items = kvcalloc(room, sizeof(*signal), GFP_KERNEL);
	if (!signals->items)
		return -ENOMEM;

	signal = &signals->items[signals->count];
	signal->syncobj = drm_syncobj_find(file, sync->handle);
	if (!signal->syncobj)
		return -ENOENT;

	signals->count++;
	signal->point = sync->point;
	if (sync->point)
		signal->chain = dma_fence_chain_alloc();
	return sync->point && !signal->chain ? -ENOMEM : 0;
}

static void qnpu_signals_install(struct qnpu_signals *signals, struct dma_fence *fence)
{
	struct qnpu_signal *signal;

	for (signal = signals->items; signal < signals->items + signals->count; signal++) {
		if (signal->chain)
			drm_syncobj_add_point(signal->syncobj, signal->chain, fence, signal->point);
		else
			drm_syncobj_replace_fence(signal->syncobj, fence);
		signal->chain = NULL;
	}
}

static void qnpu_signals_free(struct qnpu_signals *signals)
{
	while (signals->count--) {
		dma_fence_chain_free(signals->items[signals->count].chain);
		drm_syncobj_put(signals->items[signals->count].syncobj);
	}
	kvfree(signals->items);
}

static int qnpu_job_read_syncs(struct qnpu_submission *job, struct qnpu_signals *signals,
			       struct drm_file *file, const struct drm_qnpu_array *syncs)
{
	struct drm_qnpu_sync sync;
	u32 i;
	int ret;

	for (i = 0; i < syncs->count; i++) {
		ret = qnpu_ioctl_read_element(syncs, i, &sync, sizeof(sync));
		if (ret)
			return ret;
		if (sync.flags & ~DRM_QNPU_SYNC_SIGNAL)
			return -EINVAL;

		if (sync.flags & DRM_QNPU_SYNC_SIGNAL)
			ret = qnpu_signals_add(signals, file, &sync, syncs->count - i);
		else
			ret = qnpu_job_add_wait(job, file, &sync, syncs->count - i);
		if (ret)
			return ret;
	}
	return 0;
}

static void qnpu_job_discard(struct qnpu_submission *job)
{
	qnpu_job_drop_waits(job);
	kfree(job);
}

/* Takes ownership of @job. */
static int qnpu_job_push(struct qnpu_submission *job, struct qnpu_signals *signals, u64 client_id)
{
	struct qnpu_stream *stream = job->stream;
	struct dma_fence *fence = &job->base.fence;
	struct qnpu_queue *queue = stream->queue;
	bool direct;
	int ret = 0;

	guard(mutex)(&queue->lock);

	/* Only another submission could use up the room, and the lock excludes that. */
	direct = !job->wait_count && qnpu_ring_has_room(stream, queue->submitted, QNPU_JOB_CREDITS);
	if (queue->drained)
		ret = -ECANCELED;
	else if (!direct)
		ret = qnpu_sched_job_init(&job->sched, &queue->entity, client_id);
	if (ret) {
		qnpu_job_discard(job);
		return ret;
	}

	__module_get(THIS_MODULE);
	spin_lock_init(&job->fence_lock);
	dma_fence_init(fence, &qnpu_fence_ops, &job->fence_lock, queue->fence_context,
		       queue->submitted + 1);

	ret = qnpu_ring_add(stream, &job->base, direct);
	if (ret) {
		if (!direct)
			drm_sched_job_cleanup(&job->sched);
		qnpu_job_drop_waits(job);
		goto out_put;
	}

	WRITE_ONCE(queue->submitted, queue->submitted + 1);
	if (!direct) {
		dma_fence_get(fence);
		qnpu_queue_count(queue, 1);
		drm_sched_job_arm(&job->sched);
		drm_sched_entity_push_job(&job->sched);
	}
	qnpu_signals_install(signals, fence);
out_put:
	dma_fence_put(fence);
	return ret;
}

static int qnpu_job_submit(struct qnpu_stream *stream, struct drm_file *file,
			   const struct drm_qnpu_submit *args)
{
	struct qnpu_signals signals = {};
	struct qnpu_submission *job;
	int ret;

	/* Limit how many fences must be signalled with interrupts off when a stream ends. */
	ret = qnpu_ring_throttle(stream, READ_ONCE(stream->queue->submitted), DRM_QNPU_PENDING_MAX);
	if (ret)
		return ret;

	job = kzalloc(sizeof(*job), GFP_KERNEL_ACCOUNT);
	if (!job)
		return -ENOMEM;

	job->stream = stream;
	ret = qnpu_job_read_commands(&job->base.slot, args) ?:
	      qnpu_job_read_syncs(job, &signals, file, &args->syncs);
	if (ret)
		qnpu_job_discard(job);
	else
		ret = qnpu_job_push(job, &signals, file->client_id);
	qnpu_signals_free(&signals);
	return ret;
}

/**
 * qnpu_submit_ioctl() - Submit a job to a stream.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_submit.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_submit_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_qnpu_submit *args = data;
	struct qnpu_stream *stream;
	int ret;

	if (args->flags || args->pad)
		return -EINVAL;

	stream = qnpu_stream_lookup(to_qnpu_file(file), args->stream);
	if (!stream)
		return -ENOENT;

	ret = stream->user_mode ? -EINVAL : qnpu_job_submit(stream, file, args);
	qnpu_stream_put(stream);
	return ret;
}

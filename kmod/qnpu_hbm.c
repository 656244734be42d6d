// SPDX-License-Identifier: GPL-2.0-only
/* The HBM allocator, and the retirement of bad pages. */
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include <drm/drm_managed.h>
#include <drm/drm_mm.h>

#include "qnpu_bo.h"
#include "qnpu_device.h"
#include "qnpu_events.h"
#include "qnpu_hbm.h"

/* A chip with more bad pages than this is not worth using. */
#define QNPU_HBM_MAX_RETIRED 1024

/** struct qnpu_hbm - The allocator of one chip. */
struct qnpu_hbm {
	/** @lock: Protects the other fields. */
	struct mutex lock;
	/** @mm: The range allocator, in bytes. */
	struct drm_mm mm;
	/** @free: Bytes in the holes of @mm. */
	u64 free;
	/** @used: Bytes that buffers hold. */
	u64 used;
	/** @retired_count: Entries of @retired. */
	unsigned int retired_count;
	/** @retired: Bad pages. Each is reserved in @mm once no buffer holds it. */
	struct drm_mm_node *retired[QNPU_HBM_MAX_RETIRED];
};

/** struct qnpu_hbm_block - A contiguous part of a buffer. */
struct qnpu_hbm_block {
	/** @link: In the buffer's list, in order. */
	struct list_head link;
	/** @node: Where it lies. */
	struct drm_mm_node node;
	/** @on_chip: The chip has allocated it. */
	bool on_chip;
	/** @epoch: The device's hbm_epoch at that time. */
	u32 epoch;
};

/* Best fit, aligned for the largest huge page possible. */
static int qnpu_hbm_place(struct qnpu_hbm *hbm, struct drm_mm_node *node, u64 size)
{
	int level;

	for (level = QNPU_PT_MAX_LEAF_LEVEL; level >= 0; level--) {
		u64 align = BIT_ULL(QNPU_PT_SHIFT(level));

		if (size >= align &&
		    !drm_mm_insert_node_generic(&hbm->mm, node, size, level ? align : 0, 0,
						DRM_MM_INSERT_BEST))
			return 0;
	}
	return -ENOSPC;
}

/* Reserves one block if it fits, or else several smaller ones. Returns their number. */
static long qnpu_hbm_reserve(struct qnpu_hbm *hbm, struct list_head *blocks, u64 left)
{
	u64 size = left;
	long count = 0;

	guard(mutex)(&hbm->lock);

	if (left > hbm->free)
		return -ENOMEM;

	for (; left; count++) {
		struct qnpu_hbm_block *block = kzalloc(sizeof(*block), GFP_KERNEL_ACCOUNT);

		if (!block)
			return -ENOMEM;

		/* This terminates: at least one page is free, and holes are whole pages. */
		size = min(size, left);
		while (qnpu_hbm_place(hbm, &block->node, size))
			size = BIT_ULL(ilog2(size - 1));

		list_add_tail(&block->link, blocks);
		hbm->free -= size;
		hbm->used += size;
		left -= size;
		cond_resched();
	}
	return count;
}

/* Reserves the bad pages that no buffer holds, so that they are never allocated. */
static void qnpu_hbm_reserve_retired(struct qnpu_hbm *hbm)
{
	unsigned int i;

	lockdep_assert_held(&hbm->lock);
	for (i = 0; i < hbm->retired_count; i++) {
		struct drm_mm_node *node = hbm->retired[i];

		if (!drm_mm_node_allocated(node) && !drm_mm_reserve_node(&hbm->mm, node))
			hbm->free -= QNPU_PAGE_SIZE;
	}
}

static int qnpu_hbm_commit(struct qnpu_device *qdev, struct qnpu_hbm_block *block)
{
	int ret;

	qnpu_device_lock(qdev);
	ret = qnpu_device_command(qdev, QNPU_REQUEST(QNPU_CMD_HBM_ALLOC, block->node.start,
						     block->node.size));
	block->on_chip = !ret;
	block->epoch = qdev->hbm_epoch;
	qnpu_device_unlock(qdev);
	return ret;
}

/*
 * A block that was lost with the chip's HBM is not reallocated on the chip, so
 * that a job which relies on its contents faults. There is then nothing to
 * free.
 */
static void qnpu_hbm_decommit(struct qnpu_device *qdev, struct qnpu_hbm_block *block)
{
	qnpu_device_lock(qdev);
	if (block->on_chip && block->epoch == qdev->hbm_epoch)
		qnpu_device_command(qdev, QNPU_REQUEST(QNPU_CMD_HBM_FREE, block->node.start,
						       block->node.size));
	qnpu_device_unlock(qdev);
}

/**
 * qnpu_hbm_alloc() - Back a buffer with zeroed HBM.
 * @bo: The buffer.
 *
 * Call qnpu_hbm_free() afterwards, even if this fails.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_hbm_alloc(struct qnpu_bo *bo)
{
	struct qnpu_device *qdev = to_qnpu_device(bo->base.dev);
	struct qnpu_hbm_block *block;
	long count;
	int ret;

	/* The CPU reaches the buffer through the BAR, which needs power. */
	ret = qnpu_device_pm_get(qdev);
	if (ret)
		return ret;
	bo->awake = true;

	count = qnpu_hbm_reserve(qdev->hbm, &bo->blocks, bo->base.size);
	if (count < 0)
		return count;

	ret = qnpu_bo_alloc_extents(bo, count);
	if (ret)
		return ret;

	list_for_each_entry(block, &bo->blocks, link) {
		if (fatal_signal_pending(current))
			return -EINTR;
		ret = qnpu_hbm_commit(qdev, block);
		if (ret)
			return ret;
		qnpu_bo_add_extent(bo, block->node.start, block->node.size);
	}
	return 0;
}

/**
 * qnpu_hbm_free() - Free a buffer's HBM.
 * @bo: The buffer, which may be only partly allocated.
 */
void qnpu_hbm_free(struct qnpu_bo *bo)
{
	struct qnpu_device *qdev = to_qnpu_device(bo->base.dev);
	struct qnpu_hbm_block *block, *next;
	struct qnpu_hbm *hbm = qdev->hbm;

	if (!bo->awake)
		return;

	list_for_each_entry(block, &bo->blocks, link)
		qnpu_hbm_decommit(qdev, block);

	/* A page that has just failed a job must not go to the next buffer. */
	qnpu_events_flush(qdev);

	scoped_guard(mutex, &hbm->lock) {
		list_for_each_entry_safe(block, next, &bo->blocks, link) {
			hbm->free += block->node.size;
			hbm->used -= block->node.size;
			drm_mm_remove_node(&block->node);
			kfree(block);
		}
		qnpu_hbm_reserve_retired(hbm);
	}
	qnpu_device_pm_put(qdev);
}

/**
 * qnpu_hbm_is_lost() - Check whether an HBM buffer has lost its contents.
 * @bo: The buffer.
 *
 * Return: True if the chip has lost its HBM since @bo was allocated. Once true,
 * it stays true.
 */
bool qnpu_hbm_is_lost(struct qnpu_bo *bo)
{
	struct qnpu_hbm_block *oldest = list_first_entry(&bo->blocks, typeof(*oldest), link);

	return oldest->epoch != READ_ONCE(to_qnpu_device(bo->base.dev)->hbm_epoch);
}

/**
 * qnpu_hbm_check_contents() - Check that an HBM buffer still holds its data.
 * @bo: The buffer.
 *
 * Success means that the CPU's reads so far returned what was written, and not
 * zeros or garbage from a chip that was reset or removed.
 *
 * Return: 0 if the data is intact, -ESTALE if it was lost, or -ENODEV if the
 * device is wedged or unbound.
 */
int qnpu_hbm_check_contents(struct qnpu_bo *bo)
{
	struct qnpu_device *qdev = to_qnpu_device(bo->base.dev);
	int ret;

	qnpu_device_lock(qdev);
	if (qnpu_device_usable(qdev) && qnpu_read(qdev, QNPU_REG_FW_STATE) != QNPU_FW_READY)
		qnpu_device_reset(qdev, DRM_QNPU_DUMP_FIRMWARE);
	if (qnpu_device_error(qdev))
		ret = -ENODEV;
	else
		ret = qnpu_hbm_is_lost(bo) ? -ESTALE : 0;
	qnpu_device_unlock(qdev);
	return ret;
}

static int qnpu_hbm_add_retired(struct qnpu_hbm *hbm, u64 page)
{
	struct drm_mm_node *node;
	unsigned int i;

	guard(mutex)(&hbm->lock);

	for (i = 0; i < hbm->retired_count; i++) {
		if (hbm->retired[i]->start == page)
			return -EEXIST;
	}
	if (hbm->retired_count == QNPU_HBM_MAX_RETIRED)
		return -ENOSPC;

	node = kzalloc(sizeof(*node), GFP_KERNEL);
	if (!node)
		return -ENOMEM;

	node->start = page;
	node->size = QNPU_PAGE_SIZE;
	hbm->retired[hbm->retired_count++] = node;
	qnpu_hbm_reserve_retired(hbm);
	return 0;
}

/**
 * qnpu_hbm_retire() - Stop allocating a bad page of HBM.
 * @qdev: The device.
 * @offset: An offset in HBM within the page.
 *
 * A page that belongs to a buffer is retired when the buffer is freed. If there
 * is no memory to record the page, the next job that touches it reports it
 * again. Too many bad pages wedge the device.
 */
void qnpu_hbm_retire(struct qnpu_device *qdev, u64 offset)
{
	int ret;

	if (offset >= qdev->hw_params[QNPU_FIGURE_HBM_SIZE])
		return;

	ret = qnpu_hbm_add_retired(qdev->hbm, offset & QNPU_PHYS_ADDR_MASK);
	if (!ret) {
		qnpu_count(qdev, DRM_QNPU_INCIDENT_RETIRED_PAGES);
	} else if (ret == -ENOSPC) {
		guard(mutex)(&qdev->lock);
		qnpu_device_wedge(qdev, "too many pages of HBM are bad");
	}
}

/**
 * qnpu_hbm_query() - Report HBM usage.
 * @qdev: The device.
 * @info: Receives the totals.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_hbm_query(struct qnpu_device *qdev, struct drm_qnpu_memory_info *info)
{
	struct qnpu_hbm *hbm = qdev->hbm;
	u64 limit = 0, used = 0;
	int ret;

	/* A wedged chip has no memory available, but the other totals are still valid. */
	ret = qnpu_device_read(qdev, QNPU_REG_MEMORY_LIMIT, &limit, 1) ?:
	      qnpu_device_read(qdev, QNPU_REG_MEMORY_USED, &used, 1);
	if (ret && ret != -EIO)
		return ret;
	qnpu_events_flush(qdev);

	guard(mutex)(&hbm->lock);
	info->hbm_total = qdev->hw_params[QNPU_FIGURE_HBM_SIZE];
	info->hbm_used = hbm->used;
	info->hbm_retired = hbm->retired_count * QNPU_PAGE_SIZE;
	info->hbm_available = 0;
	if (!ret && used < limit)
		info->hbm_available = min(hbm->free, limit - used) & QNPU_PHYS_ADDR_MASK;
	return 0;
}

/**
 * qnpu_hbm_print() - Print the allocator's state and the retired pages.
 * @qdev: The device.
 * @p: The printer.
 */
void qnpu_hbm_print(struct qnpu_device *qdev, struct drm_printer *p)
{
	struct qnpu_hbm *hbm = qdev->hbm;
	unsigned int i;

	guard(mutex)(&hbm->lock);
	drm_mm_print(&hbm->mm, p);
	for (i = 0; i < hbm->retired_count; i++)
		drm_printf(p, "retired: %#018llx%s\n", hbm->retired[i]->start,
			   drm_mm_node_allocated(hbm->retired[i]) ? "" : " (still in a buffer)");
}

static void qnpu_hbm_release(struct drm_device *drm, void *data)
{
	struct qnpu_hbm *hbm = data;
	unsigned int i;

	for (i = 0; i < hbm->retired_count; i++) {
		if (drm_mm_node_allocated(hbm->retired[i]))
			drm_mm_remove_node(hbm->retired[i]);
		kfree(hbm->retired[i]);
	}
	drm_mm_takedown(&hbm->mm);
}

/**
 * qnpu_hbm_init() - Create the HBM allocator.
 * @qdev: The device.
 *
 * Return: 0 on success, or -ENOMEM.
 */
int qnpu_hbm_init(struct qnpu_device *qdev)
{
	struct qnpu_hbm *hbm = drmm_kzalloc(&qdev->drm, sizeof(*hbm), GFP_KERNEL);

	if (!hbm)
		return -ENOMEM;

	mutex_init(&hbm->lock);
	hbm->free = qdev->hw_params[QNPU_FIGURE_HBM_SIZE];
	drm_mm_init(&hbm->mm, 0, hbm->free);
	qdev->hbm = hbm;
	return drmm_add_action_or_reset(&qdev->drm, qnpu_hbm_release, hbm);
}

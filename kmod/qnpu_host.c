// SPDX-License-Identifier: GPL-2.0-only
/* Host memory behind a buffer: the driver's own pages, or a process's. */
#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include <drm/drm_prime.h>

#include "qnpu_bo.h"
#include "qnpu_device.h"
#include "qnpu_host.h"

/* An oversized request fails with ENOMEM instead of invoking the OOM killer. */
#define QNPU_HOST_GFP	(GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN)
#define QNPU_HUGE_ORDER	(QNPU_PT_SHIFT(1) - PAGE_SHIFT)
/* Pages pinned between two checks for a signal. */
#define QNPU_PIN_BATCH	4096

static unsigned long qnpu_host_pages_wanted(struct qnpu_bo *bo)
{
	return bo->base.size >> PAGE_SHIFT;
}

static enum dma_data_direction qnpu_host_direction(struct qnpu_bo *bo)
{
	return bo->read_only ? DMA_TO_DEVICE : DMA_BIDIRECTIONAL;
}

static int qnpu_host_alloc_array(struct qnpu_bo *bo, unsigned long limit)
{
	if (qnpu_host_pages_wanted(bo) > limit)
		return -ENOMEM;

	bo->pages = kvmalloc_array(qnpu_host_pages_wanted(bo), sizeof(*bo->pages),
				   GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	return bo->pages ? 0 : -ENOMEM;
}

static int qnpu_host_map(struct qnpu_bo *bo)
{
	struct sg_table *sgt = drm_prime_pages_to_sg(bo->base.dev, bo->pages, bo->page_count);

	if (IS_ERR(sgt))
		return PTR_ERR(sgt);

	if (dma_map_sgtable(bo->base.dev->dev, sgt, qnpu_host_direction(bo), QNPU_DMA_ATTRS)) {
		sg_free_table(sgt);
		kfree(sgt);
		return -ENOMEM;
	}
	return qnpu_bo_adopt_mapping(bo, sgt);
}

/**
 * qnpu_host_unmap() - Remove and free the DMA mapping of a host buffer.
 * @bo: The buffer.
 */
void qnpu_host_unmap(struct qnpu_bo *bo)
{
	dma_unmap_sgtable(bo->base.dev->dev, bo->sgt, qnpu_host_direction(bo), QNPU_DMA_ATTRS);
	sg_free_table(bo->sgt);
	kfree(bo->sgt);
}

/* Appends the first @count pages of a block of 2^@order. */
static bool qnpu_host_add_block(struct qnpu_bo *bo, unsigned int order, unsigned long count,
				gfp_t effort)
{
	struct page *page = alloc_pages(QNPU_HOST_GFP | effort, order);
	unsigned long i;

	if (!page)
		return false;

	split_page(page, order);
	for (i = 0; i < BIT(order); i++) {
		if (i < count)
			bo->pages[bo->page_count++] = page + i;
		else
			__free_page(page + i);
	}
	return true;
}

/**
 * qnpu_host_alloc() - Back a buffer with zeroed host pages, mapped for DMA.
 * @bo: The buffer.
 *
 * The largest blocks come first, so that huge pages fall on aligned offsets.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_host_alloc(struct qnpu_bo *bo)
{
	unsigned int order = min(QNPU_HUGE_ORDER, MAX_PAGE_ORDER);
	unsigned long left;
	int ret;

	ret = qnpu_host_alloc_array(bo, si_mem_available());
	if (ret)
		return ret;

	while ((left = qnpu_host_pages_wanted(bo) - bo->page_count)) {
		order = min_t(unsigned int, order, ilog2(left));
		while (!qnpu_host_add_block(bo, order, BIT(order),
					    order ? __GFP_NORETRY : __GFP_RETRY_MAYFAIL)) {
			if (!order--)
				return -ENOMEM;
		}
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return qnpu_host_map(bo);
}

/**
 * qnpu_host_alloc_contiguous() - Back a small buffer with contiguous host pages.
 * @bo: The buffer.
 *
 * The memory is contiguous for both the CPU and the chip.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_host_alloc_contiguous(struct qnpu_bo *bo)
{
	int ret;

	ret = qnpu_host_alloc_array(bo, MAX_ORDER_NR_PAGES);
	if (ret)
		return ret;

	if (!qnpu_host_add_block(bo, get_order(bo->base.size), qnpu_host_pages_wanted(bo), 0))
		return -ENOMEM;

	return qnpu_host_map(bo) ?: bo->extent_count == 1 ? 0 : -ENOMEM;
}

static int qnpu_host_charge(struct qnpu_bo *bo)
{
	unsigned long count = qnpu_host_pages_wanted(bo);

	bo->mm = current->mm;
	mmgrab(bo->mm);
	if (atomic64_add_return(count, &bo->mm->pinned_vm) > rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT &&
	    !capable(CAP_IPC_LOCK))
		return -ENOMEM;
	return 0;
}

/**
 * qnpu_host_pin() - Back a buffer with pinned pages of the current process.
 * @bo: The buffer.
 * @address: The page-aligned user address of the first page.
 *
 * The pages count against RLIMIT_MEMLOCK.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_host_pin(struct qnpu_bo *bo, u64 address)
{
	unsigned int flags = FOLL_LONGTERM | (bo->read_only ? 0 : FOLL_WRITE);
	unsigned long left;
	int ret;

	ret = qnpu_host_alloc_array(bo, totalram_pages()) ?: qnpu_host_charge(bo);
	if (ret)
		return ret;

	while ((left = qnpu_host_pages_wanted(bo) - bo->page_count)) {
		ret = pin_user_pages_fast(address + (bo->page_count << PAGE_SHIFT),
					  min_t(unsigned long, left, QNPU_PIN_BATCH), flags,
					  bo->pages + bo->page_count);
		if (ret <= 0)
			return ret ?: -EFAULT;
		bo->page_count += ret;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return qnpu_host_map(bo);
}

/**
 * qnpu_host_free() - Free or unpin a buffer's host pages.
 * @bo: The buffer, which may be only partly allocated.
 */
void qnpu_host_free(struct qnpu_bo *bo)
{
	unsigned long i;

	if (bo->mm) {
		unpin_user_pages_dirty_lock(bo->pages, bo->page_count, !bo->read_only);
		atomic64_sub(qnpu_host_pages_wanted(bo), &bo->mm->pinned_vm);
		mmdrop(bo->mm);
	} else {
		for (i = 0; i < bo->page_count; i++) {
			put_page(bo->pages[i]);
			cond_resched();
		}
	}
	kvfree(bo->pages);
}

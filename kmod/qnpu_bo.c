// SPDX-License-Identifier: GPL-2.0-only
/* Buffer objects: the code common to all kinds, and the ioctls that create them. */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "qnpu_bo.h"
#include "qnpu_device.h"
#include "qnpu_hbm.h"
#include "qnpu_host.h"
#include "qnpu_mmap.h"
#include "qnpu_prime.h"

static_assert(PAGE_SIZE == QNPU_PAGE_SIZE, "the CPU's pages must be the size of the chip's");

static void qnpu_bo_drop_mapping(struct qnpu_bo *bo)
{
	if (!bo->sgt)
		return;

	if (bo->kind == QNPU_BO_IMPORT)
		qnpu_prime_unmap(bo);
	else
		qnpu_host_unmap(bo);
	list_del(&bo->mapped_link);
	bo->sgt = NULL;
}

/* Also handles a partly initialized buffer. */
static void qnpu_bo_free(struct drm_gem_object *obj)
{
	struct qnpu_device *qdev = to_qnpu_device(obj->dev);
	struct qnpu_bo *bo = to_qnpu_bo(obj);

	scoped_guard(mutex, &qdev->mapped_lock)
		qnpu_bo_drop_mapping(bo);

	if (bo->kind == QNPU_BO_HBM)
		qnpu_hbm_free(bo);
	else if (bo->kind == QNPU_BO_IMPORT)
		qnpu_prime_free(bo);
	else
		qnpu_host_free(bo);

	if (bo->dummy)
		put_page(bo->dummy);
	drm_gem_object_release(obj);
	mutex_destroy(&bo->fault_lock);
	kvfree(bo->extents);
	kfree(bo);
}

static const struct drm_gem_object_funcs qnpu_bo_funcs = {
	.free = qnpu_bo_free,
	.export = qnpu_prime_export,
	.mmap = qnpu_mmap_bo,
	.vm_ops = &qnpu_mmap_vm_ops,
};

/**
 * qnpu_bo_new() - Create a buffer object with no backing memory yet.
 * @qdev: The device.
 * @kind: Where its memory will come from.
 * @size: Its size in bytes, a multiple of the page size.
 *
 * Return: The buffer, or NULL if out of memory.
 */
struct qnpu_bo *qnpu_bo_new(struct qnpu_device *qdev, enum qnpu_bo_kind kind, u64 size)
{
	struct qnpu_bo *bo = kzalloc(sizeof(*bo), GFP_KERNEL_ACCOUNT);

	if (!bo)
		return NULL;

	bo->kind = kind;
	bo->base.funcs = &qnpu_bo_funcs;
	INIT_LIST_HEAD(&bo->blocks);
	INIT_LIST_HEAD(&bo->peer_link);
	mutex_init(&bo->fault_lock);
	drm_gem_private_object_init(&qdev->drm, &bo->base, size);
	return bo;
}

/**
 * qnpu_bo_alloc_extents() - Allocate a buffer's array of extents.
 * @bo: The buffer.
 * @count: The maximum number of extents.
 *
 * Return: 0 on success, or -ENOMEM.
 */
int qnpu_bo_alloc_extents(struct qnpu_bo *bo, unsigned long count)
{
	bo->extents = kvmalloc_array(count, sizeof(*bo->extents),
				     GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	return bo->extents ? 0 : -ENOMEM;
}

/**
 * qnpu_bo_add_extent() - Append a range of memory to a buffer.
 * @bo: The buffer.
 * @phys: The range's physical address, as the chip sees it.
 * @size: Its size in bytes.
 *
 * Adjacent ranges are merged, so that huge pages can span them.
 */
void qnpu_bo_add_extent(struct qnpu_bo *bo, u64 phys, u64 size)
{
	struct qnpu_extent *last = bo->extent_count ? &bo->extents[bo->extent_count - 1] : NULL;

	if (last && last->phys + last->size == phys) {
		last->size += size;
		return;
	}
	bo->extents[bo->extent_count++] = (struct qnpu_extent) {
		.offset = last ? last->offset + last->size : 0,
		.phys = phys,
		.size = size,
	};
}

/**
 * qnpu_bo_find_extent() - Look up the extent that contains an offset.
 * @bo: The buffer.
 * @offset: A byte offset, which must lie within the buffer.
 *
 * Return: The extent.
 */
const struct qnpu_extent *qnpu_bo_find_extent(const struct qnpu_bo *bo, u64 offset)
{
	unsigned long low = 0, high = bo->extent_count;

	while (high - low > 1) {
		unsigned long middle = low + (high - low) / 2;

		if (bo->extents[middle].offset <= offset)
			low = middle;
		else
			high = middle;
	}
	return &bo->extents[low];
}

/**
 * qnpu_bo_adopt_mapping() - Use a DMA mapping as a buffer's backing memory.
 * @bo: The buffer.
 * @sgt: The mapping. The buffer owns it from now on, even on failure.
 *
 * Return: 0 on success, -ENOMEM, or -EINVAL if the mapping is too small or not
 * page-aligned.
 */
int qnpu_bo_adopt_mapping(struct qnpu_bo *bo, struct sg_table *sgt)
{
	struct qnpu_device *qdev = to_qnpu_device(bo->base.dev);
	struct scatterlist *sg;
	unsigned int i;
	u64 total = 0;
	int ret;

	scoped_guard(mutex, &qdev->mapped_lock) {
		bo->sgt = sgt;
		list_add(&bo->mapped_link, &qdev->mapped);
	}

	ret = qnpu_bo_alloc_extents(bo, sgt->nents);
	if (ret)
		return ret;

	for_each_sgtable_dma_sg(sgt, sg, i) {
		if (!sg_dma_len(sg))
			continue;
		if (!PAGE_ALIGNED(sg_dma_address(sg) | sg_dma_len(sg)))
			return -EINVAL;
		qnpu_bo_add_extent(bo, sg_dma_address(sg) | QNPU_PHYS_HOST, sg_dma_len(sg));
		total += sg_dma_len(sg);
	}
	return total >= bo->base.size ? 0 : -EINVAL;
}

/**
 * qnpu_bos_unplug() - Remove the DMA mappings of all of a device's buffers.
 * @qdev: The device.
 *
 * The IOMMU domain may change or disappear after unbind, so the mappings cannot
 * wait until the buffers are freed. The pages stay allocated.
 */
void qnpu_bos_unplug(struct qnpu_device *qdev)
{
	struct qnpu_bo *bo, *next;

	guard(mutex)(&qdev->mapped_lock);
	list_for_each_entry_safe(bo, next, &qdev->mapped, mapped_link) {
		qnpu_bo_drop_mapping(bo);
		cond_resched();
	}
}

/**
 * qnpu_bo_create_ioctl() - Create a buffer in HBM or host memory.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_bo_create.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_bo_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct qnpu_device *qdev = to_qnpu_device(drm);
	struct drm_qnpu_bo_create *args = data;
	bool host = args->flags & DRM_QNPU_BO_HOST;
	u64 size = PAGE_ALIGN(args->size);
	struct qnpu_bo *bo;
	int ret;

	/* A size that wraps around becomes zero. */
	if (!size || args->flags & ~DRM_QNPU_BO_HOST)
		return -EINVAL;

	ret = qnpu_device_error(qdev);
	if (ret)
		return ret;

	bo = qnpu_bo_new(qdev, host ? QNPU_BO_HOST : QNPU_BO_HBM, size);
	if (!bo)
		return -ENOMEM;

	ret = host ? qnpu_host_alloc(bo) : qnpu_hbm_alloc(bo);
	if (!ret)
		ret = drm_gem_handle_create(file, &bo->base, &args->handle);
	if (!ret)
		args->size = size;
	qnpu_bo_put(bo);
	return ret;
}

/**
 * qnpu_bo_userptr_ioctl() - Create a buffer from the calling process's pages.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_bo_userptr.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_bo_userptr_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct qnpu_device *qdev = to_qnpu_device(drm);
	struct drm_qnpu_bo_userptr *args = data;
	struct qnpu_bo *bo;
	u64 end;
	int ret;

	if (!args->size || !PAGE_ALIGNED(args->pointer | args->size) ||
	    check_add_overflow(args->pointer, args->size, &end) ||
	    args->flags & ~DRM_QNPU_BO_READ_ONLY)
		return -EINVAL;
	if (!access_ok(u64_to_user_ptr(args->pointer), args->size))
		return -EFAULT;

	ret = qnpu_device_error(qdev);
	if (ret)
		return ret;

	bo = qnpu_bo_new(qdev, QNPU_BO_USER, args->size);
	if (!bo)
		return -ENOMEM;

	bo->read_only = args->flags & DRM_QNPU_BO_READ_ONLY;
	ret = qnpu_host_pin(bo, args->pointer);
	if (!ret)
		ret = drm_gem_handle_create(file, &bo->base, &args->handle);
	qnpu_bo_put(bo);
	return ret;
}

static int qnpu_bo_check_mappable(struct qnpu_bo *bo)
{
	struct qnpu_bo *source = bo->kind == QNPU_BO_IMPORT ? qnpu_prime_source(bo) : bo;

	if (bo->kind == QNPU_BO_USER)
		return -EINVAL;
	return source && source->kind == QNPU_BO_HBM ? qnpu_hbm_check_contents(source) : 0;
}

/**
 * qnpu_bo_mmap_offset_ioctl() - Get the offset at which to mmap() a buffer.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_bo_mmap_offset.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_bo_mmap_offset_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_qnpu_bo_mmap_offset *args = data;
	struct drm_gem_object *obj;
	int ret;

	if (args->pad)
		return -EINVAL;

	obj = drm_gem_object_lookup(file, args->handle);
	if (!obj)
		return -ENOENT;

	ret = qnpu_bo_check_mappable(to_qnpu_bo(obj)) ?: drm_gem_create_mmap_offset(obj);
	if (!ret)
		args->offset = drm_vma_node_offset_addr(&obj->vma_node);
	drm_gem_object_put(obj);
	return ret;
}

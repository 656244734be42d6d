/* SPDX-License-Identifier: GPL-2.0-only */
/* Buffer objects. A buffer keeps the same memory for its whole lifetime. */
#ifndef QNPU_BO_H
#define QNPU_BO_H

#include <linux/dma-mapping.h>
#include <linux/scatterlist.h>

#include <drm/drm_gem.h>

struct qnpu_device;

/* The CPU and the chips share a buffer's pages, so DMA ownership is never transferred. */
#define QNPU_DMA_ATTRS DMA_ATTR_SKIP_CPU_SYNC

enum qnpu_bo_kind {
	QNPU_BO_HBM,
	QNPU_BO_HOST,
	/* Pinned pages of a process. */
	QNPU_BO_USER,
	/* A dma-buf: another device's, or a read-only view of one of ours. */
	QNPU_BO_IMPORT,
	/* These two have an mmap offset but no handle. A ring is host memory, a doorbell MMIO. */
	QNPU_BO_RING,
	QNPU_BO_DOORBELL,
};

/** struct qnpu_extent - A part of a buffer that the chip sees as contiguous. */
struct qnpu_extent {
	/** @offset: Where it starts in the buffer. */
	u64 offset;
	/**
	 * @phys: Its physical address as the chip sees it, with QNPU_PHYS_HOST
	 * set for host memory. For a doorbell, the offset in the doorbell BAR.
	 */
	u64 phys;
	/** @size: In bytes, a multiple of the page size. */
	u64 size;
};

/** struct qnpu_bo - A buffer. Fields are constant after creation, unless noted. */
struct qnpu_bo {
	/** @base: The base class. */
	struct drm_gem_object base;
	/** @kind: Where its memory comes from. */
	enum qnpu_bo_kind kind;
	/** @read_only: Nothing may write through this object. */
	bool read_only;
	/** @awake: It holds a runtime PM reference. */
	bool awake;
	/** @revoked: Its memory is permanently inaccessible. Set under @fault_lock. */
	bool revoked;
	/** @extents: They cover the buffer, in order. */
	struct qnpu_extent *extents;
	/** @extent_count: Their number. */
	unsigned long extent_count;

	/** @blocks: Its HBM. */
	struct list_head blocks;
	/** @pages: Its host memory. */
	struct page **pages;
	/** @page_count: How many of @pages it holds. */
	unsigned long page_count;
	/** @mm: The process that pinned pages are charged to. */
	struct mm_struct *mm;

	/** @sgt: Its DMA mapping, until unplug. Under the device's mapped_lock. */
	struct sg_table *sgt;
	/** @mapped_link: In the device's list, while there is @sgt. */
	struct list_head mapped_link;
	/** @peer_link: In qnpu_peers, if it is an import of another chip's HBM. */
	struct list_head peer_link;

	/** @fault_lock: Orders CPU faults against revocation. */
	struct mutex fault_lock;
	/** @dummy: The page that is mapped once the memory is gone. Under @fault_lock. */
	struct page *dummy;
};

static inline struct qnpu_bo *to_qnpu_bo(struct drm_gem_object *obj)
{
	return container_of(obj, struct qnpu_bo, base);
}

static inline void qnpu_bo_put(struct qnpu_bo *bo)
{
	if (bo)
		drm_gem_object_put(&bo->base);
}

struct qnpu_bo *qnpu_bo_new(struct qnpu_device *qdev, enum qnpu_bo_kind kind, u64 size);
int qnpu_bo_alloc_extents(struct qnpu_bo *bo, unsigned long count);
void qnpu_bo_add_extent(struct qnpu_bo *bo, u64 phys, u64 size);
const struct qnpu_extent *qnpu_bo_find_extent(const struct qnpu_bo *bo, u64 offset);
int qnpu_bo_adopt_mapping(struct qnpu_bo *bo, struct sg_table *sgt);
void qnpu_bos_unplug(struct qnpu_device *qdev);

int qnpu_bo_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int qnpu_bo_userptr_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int qnpu_bo_mmap_offset_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

#endif

// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sharing buffers as dma-bufs.
 *
 * A dma-buf whose file is not open for writing is read-only to its importers
 * too: each gets a read-only object of its own, even on the exporting device.
 */
#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/file.h>
#include <linux/pci.h>
#include <linux/sizes.h>

#include <drm/drm_drv.h>
#include <drm/drm_prime.h>

#include "qnpu_bo.h"
#include "qnpu_compat.h"
#include "qnpu_device.h"
#include "qnpu_hbm.h"
#include "qnpu_mmap.h"
#include "qnpu_prime.h"
#include "qnpu_vm.h"

/* A scatterlist's lengths have 32 bits. */
#define QNPU_MAX_SEGMENT SZ_1G

/* Imports that map another chip's BAR. The lock is taken before a device's vms_lock. */
static LIST_HEAD(qnpu_peers);
static DEFINE_MUTEX(qnpu_peers_lock);

static struct qnpu_bo *qnpu_prime_exported_bo(struct dma_buf *dmabuf)
{
	return to_qnpu_bo(dmabuf->priv);
}

static int qnpu_prime_attach(struct dma_buf *dmabuf, struct dma_buf_attachment *attach)
{
	/* HBM has no struct pages, so other drivers must support peer-to-peer. */
	if (qnpu_prime_exported_bo(dmabuf)->kind == QNPU_BO_HBM && !attach->peer2peer &&
	    strcmp(dev_driver_string(attach->dev), KBUILD_MODNAME))
		return -EOPNOTSUPP;
	return 0;
}

static void qnpu_prime_unmap_hbm(struct device *dev, struct sg_table *sgt,
				 enum dma_data_direction dir)
{
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_dma_sg(sgt, sg, i) {
		if (sg_dma_len(sg))
			dma_unmap_resource(dev, sg_dma_address(sg), sg_dma_len(sg), dir,
					   QNPU_DMA_ATTRS);
	}
	sg_free_table(sgt);
}

static int qnpu_prime_map_hbm(struct qnpu_bo *bo, struct device *dev, struct sg_table *sgt,
			      enum dma_data_direction dir)
{
	phys_addr_t bar = pci_resource_start(to_pci_dev(bo->base.dev->dev), QNPU_BAR_HBM);
	const struct qnpu_extent *extent, *end = bo->extents + bo->extent_count;
	unsigned int count = 0;
	struct scatterlist *sg;
	u64 done, size;
	int ret;

	if (qnpu_device_error(to_qnpu_device(bo->base.dev)) == -ENODEV)
		return -ENODEV;

	for (extent = bo->extents; extent < end; extent++)
		count += DIV_ROUND_UP_ULL(extent->size, QNPU_MAX_SEGMENT);
	ret = sg_alloc_table(sgt, count, GFP_KERNEL);
	if (ret)
		return ret;

	sg = sgt->sgl;
	for (extent = bo->extents; extent < end; extent++) {
		for (done = 0; done < extent->size; done += size, sg = sg_next(sg)) {
			dma_addr_t address;

			size = min_t(u64, extent->size - done, QNPU_MAX_SEGMENT);
			address = dma_map_resource(dev, bar + extent->phys + done, size, dir,
						   QNPU_DMA_ATTRS);
			if (dma_mapping_error(dev, address)) {
				qnpu_prime_unmap_hbm(dev, sgt, dir);
				return -ENOMEM;
			}
			sg_dma_address(sg) = address;
			sg_dma_len(sg) = size;
		}
	}
	return 0;
}

static int qnpu_prime_map_pages(struct qnpu_bo *bo, struct device *dev, struct sg_table *sgt,
				enum dma_data_direction dir)
{
	unsigned int segment = min_t(size_t, dma_max_mapping_size(dev), QNPU_MAX_SEGMENT);
	int ret;

	ret = sg_alloc_table_from_pages_segment(sgt, bo->pages, bo->page_count, 0, bo->base.size,
						segment, GFP_KERNEL);
	if (ret)
		return ret;

	ret = dma_map_sgtable(dev, sgt, dir, QNPU_DMA_ATTRS);
	if (ret)
		sg_free_table(sgt);
	return ret;
}

static struct sg_table *qnpu_prime_map_dma_buf(struct dma_buf_attachment *attach,
					       enum dma_data_direction dir)
{
	struct qnpu_bo *bo = qnpu_prime_exported_bo(attach->dmabuf);
	struct sg_table *sgt = kzalloc(sizeof(*sgt), GFP_KERNEL);
	int ret;

	if (!sgt)
		return ERR_PTR(-ENOMEM);

	if (bo->kind == QNPU_BO_HBM)
		ret = qnpu_prime_map_hbm(bo, attach->dev, sgt, dir);
	else
		ret = qnpu_prime_map_pages(bo, attach->dev, sgt, dir);
	if (ret) {
		kfree(sgt);
		return ERR_PTR(ret);
	}
	return sgt;
}

static void qnpu_prime_unmap_dma_buf(struct dma_buf_attachment *attach, struct sg_table *sgt,
				     enum dma_data_direction dir)
{
	if (qnpu_prime_exported_bo(attach->dmabuf)->kind == QNPU_BO_HBM) {
		qnpu_prime_unmap_hbm(attach->dev, sgt, dir);
	} else {
		dma_unmap_sgtable(attach->dev, sgt, dir, QNPU_DMA_ATTRS);
		sg_free_table(sgt);
	}
	kfree(sgt);
}

static const struct dma_buf_ops qnpu_prime_ops = {
	.attach = qnpu_prime_attach,
	.map_dma_buf = qnpu_prime_map_dma_buf,
	.unmap_dma_buf = qnpu_prime_unmap_dma_buf,
	.mmap = drm_gem_dmabuf_mmap,
	.release = drm_gem_dmabuf_release,
};

/**
 * qnpu_prime_export() - Create a dma-buf for an HBM or host buffer.
 * @obj: The GEM object.
 * @flags: The open flags of the dma-buf's file.
 *
 * Return: The dma-buf, or an ERR_PTR().
 */
struct dma_buf *qnpu_prime_export(struct drm_gem_object *obj, int flags)
{
	enum qnpu_bo_kind kind = to_qnpu_bo(obj)->kind;
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	int ret;

	if (kind != QNPU_BO_HBM && kind != QNPU_BO_HOST)
		return ERR_PTR(-EINVAL);

	/* Mappings of the dma-buf are found, and revoked, by this offset. */
	ret = drm_gem_create_mmap_offset(obj);
	if (ret)
		return ERR_PTR(ret);

	info.ops = &qnpu_prime_ops;
	info.size = obj->size;
	info.flags = flags;
	info.priv = obj;
	info.resv = obj->resv;
	return drm_gem_dmabuf_export(obj->dev, &info);
}

static int qnpu_prime_export_read_only(struct drm_gem_object *obj, u32 flags, int *fd)
{
	struct dma_buf *dmabuf = qnpu_prime_export(obj, flags);
	int ret;

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);

	ret = dma_buf_fd(dmabuf, flags);
	if (ret < 0) {
		dma_buf_put(dmabuf);
		return ret;
	}
	*fd = ret;
	return 0;
}

/**
 * qnpu_prime_handle_to_fd() - Export a buffer as a dma-buf file descriptor.
 * @drm: The DRM device.
 * @file: The DRM file.
 * @handle: The buffer's handle.
 * @flags: DRM_CLOEXEC and DRM_RDWR.
 * @fd: Receives the file descriptor.
 *
 * The DRM core caches one dma-buf for each object, with the access mode of its
 * first export. The cached one must be writable, so read-only exports bypass
 * the cache.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_prime_handle_to_fd(struct drm_device *drm, struct drm_file *file, u32 handle, u32 flags,
			    int *fd)
{
	struct drm_gem_object *obj = drm_gem_object_lookup(file, handle);
	int ret;

	if (!obj)
		return -ENOENT;

	if (flags & DRM_RDWR || to_qnpu_bo(obj)->read_only)
		ret = drm_gem_prime_handle_to_fd(drm, file, handle, flags | DRM_RDWR, fd);
	else
		ret = qnpu_prime_export_read_only(obj, flags, fd);
	drm_gem_object_put(obj);
	return ret;
}

static enum dma_data_direction qnpu_prime_direction(struct qnpu_bo *bo)
{
	return bo->read_only ? DMA_TO_DEVICE : DMA_BIDIRECTIONAL;
}

static int qnpu_prime_share_extents(struct qnpu_bo *bo, const struct qnpu_bo *source)
{
	int ret = qnpu_bo_alloc_extents(bo, source->extent_count);

	if (ret)
		return ret;

	bo->extent_count = source->extent_count;
	memcpy(bo->extents, source->extents, bo->extent_count * sizeof(*bo->extents));
	return 0;
}

static int qnpu_prime_add_peer(struct qnpu_bo *bo, struct qnpu_bo *source)
{
	guard(mutex)(&qnpu_peers_lock);

	if (drm_dev_is_unplugged(source->base.dev))
		return -ENODEV;
	if (qnpu_hbm_is_lost(source))
		return -ESTALE;
	list_add(&bo->peer_link, &qnpu_peers);
	return 0;
}

/* @source is the buffer behind @dmabuf, if this driver exported it. */
static int qnpu_prime_fill(struct qnpu_bo *bo, struct dma_buf *dmabuf, struct qnpu_bo *source)
{
	struct dma_buf_attachment *attach;
	struct sg_table *sgt;
	int ret;

	attach = dma_buf_attach(dmabuf, bo->base.dev->dev);
	if (IS_ERR(attach))
		return PTR_ERR(attach);

	get_dma_buf(dmabuf);
	bo->base.import_attach = attach;
	bo->base.resv = dmabuf->resv;
	if (source && source->base.dev == bo->base.dev)
		return qnpu_prime_share_extents(bo, source);

	sgt = dma_buf_map_attachment_unlocked(attach, qnpu_prime_direction(bo));
	if (IS_ERR(sgt))
		return PTR_ERR(sgt);

	ret = qnpu_bo_adopt_mapping(bo, sgt);
	if (!ret && source && source->kind == QNPU_BO_HBM)
		ret = qnpu_prime_add_peer(bo, source);
	return ret;
}

/**
 * qnpu_prime_import() - Import a dma-buf.
 * @drm: The DRM device.
 * @dmabuf: The dma-buf.
 *
 * Return: The original object for a writable dma-buf of this same device, a new
 * object for any other, or an ERR_PTR().
 */
struct drm_gem_object *qnpu_prime_import(struct drm_device *drm, struct dma_buf *dmabuf)
{
	bool writable = dmabuf->file->f_mode & FMODE_WRITE;
	struct qnpu_bo *bo, *source = NULL;
	int idx, ret;

	if (dmabuf->ops == &qnpu_prime_ops)
		source = qnpu_prime_exported_bo(dmabuf);
	if (source && source->base.dev == drm && writable) {
		drm_gem_object_get(&source->base);
		return &source->base;
	}
	if (!dmabuf->size || !PAGE_ALIGNED(dmabuf->size))
		return ERR_PTR(-EINVAL);

	bo = qnpu_bo_new(to_qnpu_device(drm), QNPU_BO_IMPORT, dmabuf->size);
	if (!bo)
		return ERR_PTR(-ENOMEM);

	bo->read_only = !writable;
	ret = -ENODEV;
	if (drm_dev_enter(drm, &idx)) {
		ret = qnpu_prime_fill(bo, dmabuf, source);
		drm_dev_exit(idx);
	}
	if (ret) {
		qnpu_bo_put(bo);
		return ERR_PTR(ret);
	}
	return &bo->base;
}

/**
 * qnpu_prime_source() - Find the buffer that an import refers to.
 * @bo: An imported buffer.
 *
 * Return: The exported buffer, or NULL if another driver exported it.
 */
struct qnpu_bo *qnpu_prime_source(struct qnpu_bo *bo)
{
	struct dma_buf *dmabuf = bo->base.import_attach->dmabuf;

	return dmabuf->ops == &qnpu_prime_ops ? qnpu_prime_exported_bo(dmabuf) : NULL;
}

/**
 * qnpu_prime_unmap() - Remove the DMA mapping of an imported buffer.
 * @bo: The buffer.
 */
void qnpu_prime_unmap(struct qnpu_bo *bo)
{
	dma_buf_unmap_attachment_unlocked(bo->base.import_attach, bo->sgt,
					  qnpu_prime_direction(bo));
}

/**
 * qnpu_prime_free() - Detach an imported buffer from its dma-buf.
 * @bo: The buffer.
 */
void qnpu_prime_free(struct qnpu_bo *bo)
{
	scoped_guard(mutex, &qnpu_peers_lock)
		list_del(&bo->peer_link);
	if (bo->base.import_attach)
		drm_prime_gem_destroy(&bo->base, NULL);
}

/**
 * qnpu_prime_revoke() - Revoke other chips' access to lost HBM.
 * @qdev: The device that exported the HBM.
 *
 * Otherwise their jobs would read zeros as if they were data. After unplug all
 * exported HBM is revoked, because the BAR may soon hold a new owner's data.
 */
void qnpu_prime_revoke(struct qnpu_device *qdev)
{
	struct qnpu_bo *bo, *next;

	guard(mutex)(&qnpu_peers_lock);
	list_for_each_entry_safe(bo, next, &qnpu_peers, peer_link) {
		struct qnpu_bo *source = qnpu_prime_source(bo);

		if (source->base.dev != &qdev->drm)
			continue;
		if (!qnpu_hbm_is_lost(source) && !drm_dev_is_unplugged(&qdev->drm))
			continue;
		qnpu_mmap_revoke(bo);
		qnpu_vms_revoke(bo);
		list_del_init(&bo->peer_link);
	}
}

QNPU_IMPORT_NS("DMA_BUF");

// SPDX-License-Identifier: GPL-2.0-only
/* The CPU's mappings of buffers, rings and doorbells. */
#include <linux/dma-buf.h>
#include <linux/pci.h>

#include <drm/drm_drv.h>

#include "qnpu_bo.h"
#include "qnpu_compat.h"
#include "qnpu_device.h"
#include "qnpu_mmap.h"

/* A fault maps an aligned window. It is smaller for MMIO, which is mapped page by page. */
#define QNPU_PAGES_WINDOW	PMD_SIZE
#define QNPU_IO_WINDOW		(32 * PAGE_SIZE)

static bool qnpu_mmap_is_io(const struct qnpu_bo *bo)
{
	return bo->kind == QNPU_BO_HBM || bo->kind == QNPU_BO_DOORBELL;
}

/* The offset in the buffer that @address maps. Also correct for a split VMA. */
static u64 qnpu_mmap_offset(struct qnpu_bo *bo, struct vm_area_struct *vma, unsigned long address)
{
	return ((vma->vm_pgoff - drm_vma_node_start(&bo->base.vma_node)) << PAGE_SHIFT) +
	       (address - vma->vm_start);
}

/* Returns the PFN at @offset, and sets @run to the contiguous bytes from there. */
static unsigned long qnpu_mmap_pfn(struct qnpu_bo *bo, u64 offset, u64 *run)
{
	const struct qnpu_extent *extent = qnpu_bo_find_extent(bo, offset);
	int bar = bo->kind == QNPU_BO_HBM ? QNPU_BAR_HBM : QNPU_BAR_DOORBELLS;

	offset -= extent->offset;
	*run = extent->size - offset;
	return PHYS_PFN(pci_resource_start(to_pci_dev(bo->base.dev->dev), bar) +
			extent->phys + offset);
}

static vm_fault_t qnpu_mmap_dummy(struct qnpu_bo *bo, struct vm_fault *vmf)
{
	/* Each buffer has its own page, so that no data passes between processes. */
	if (!bo->dummy)
		bo->dummy = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (!bo->dummy)
		return VM_FAULT_OOM;

	if (qnpu_mmap_is_io(bo))
		return vmf_insert_pfn(vmf->vma, vmf->address, page_to_pfn(bo->dummy));
	return vmf_insert_page(vmf->vma, vmf->address, bo->dummy);
}

static int qnpu_mmap_page_range(struct qnpu_bo *bo, struct vm_area_struct *vma,
				unsigned long start, unsigned long end)
{
	struct page **pages = bo->pages + (qnpu_mmap_offset(bo, vma, start) >> PAGE_SHIFT);
	unsigned long count = (end - start) >> PAGE_SHIFT;

	return count ? vm_insert_pages(vma, start, pages, &count) : 0;
}

static vm_fault_t qnpu_mmap_pages(struct qnpu_bo *bo, struct vm_fault *vmf)
{
	unsigned long window = ALIGN_DOWN(vmf->address, QNPU_PAGES_WINDOW);
	struct vm_area_struct *vma = vmf->vma;
	int ret;

	/* Insertion stops at a page that is already mapped, so start at the faulting one. */
	ret = qnpu_mmap_page_range(bo, vma, vmf->address,
				   min(window + QNPU_PAGES_WINDOW, vma->vm_end));
	if (ret && ret != -EBUSY)
		return vmf_error(ret);

	qnpu_mmap_page_range(bo, vma, max(window, vma->vm_start), vmf->address);
	return VM_FAULT_NOPAGE;
}

static vm_fault_t qnpu_mmap_io(struct qnpu_bo *bo, struct vm_fault *vmf)
{
	unsigned long window = ALIGN_DOWN(vmf->address, QNPU_IO_WINDOW);
	struct vm_area_struct *vma = vmf->vma;
	unsigned long end = min(window + QNPU_IO_WINDOW, vma->vm_end);
	unsigned long address;

	for (address = max(window, vma->vm_start); address < end; address += PAGE_SIZE) {
		u64 run;
		unsigned long pfn = qnpu_mmap_pfn(bo, qnpu_mmap_offset(bo, vma, address), &run);
		vm_fault_t ret = vmf_insert_pfn(vma, address, pfn);

		if (ret & VM_FAULT_ERROR)
			return ret;
	}
	return VM_FAULT_NOPAGE;
}

static vm_fault_t qnpu_mmap_io_huge(struct qnpu_bo *bo, struct vm_fault *vmf)
{
	unsigned long start = ALIGN_DOWN(vmf->address, PMD_SIZE);
	struct vm_area_struct *vma = vmf->vma;
	unsigned long pfn;
	u64 run;

	if (start < vma->vm_start || start + PMD_SIZE > vma->vm_end)
		return VM_FAULT_FALLBACK;

	pfn = qnpu_mmap_pfn(bo, qnpu_mmap_offset(bo, vma, start), &run);
	if (run < PMD_SIZE || !IS_ALIGNED(pfn, PMD_SIZE >> PAGE_SHIFT))
		return VM_FAULT_FALLBACK;

	return qnpu_insert_pfn_pmd(vmf, pfn);
}

static vm_fault_t qnpu_mmap_fault(struct vm_fault *vmf)
{
	struct qnpu_bo *bo = to_qnpu_bo(vmf->vma->vm_private_data);
	vm_fault_t ret;
	int idx;

	if (qnpu_mmap_offset(bo, vmf->vma, vmf->vma->vm_end) > bo->base.size)
		return VM_FAULT_SIGBUS;

	guard(mutex)(&bo->fault_lock);

	if (bo->revoked)
		return qnpu_mmap_dummy(bo, vmf);
	/* Host pages outlast the device. A poller must see that its ring has stopped. */
	if (!qnpu_mmap_is_io(bo))
		return qnpu_mmap_pages(bo, vmf);
	if (!drm_dev_enter(bo->base.dev, &idx))
		return qnpu_mmap_dummy(bo, vmf);

	ret = qnpu_mmap_io(bo, vmf);
	drm_dev_exit(idx);
	return ret;
}

static vm_fault_t qnpu_mmap_huge_fault(struct vm_fault *vmf, unsigned int order)
{
	struct qnpu_bo *bo = to_qnpu_bo(vmf->vma->vm_private_data);
	vm_fault_t ret;
	int idx;

	/* HBM is revoked only by unplug, so the fault lock is not needed. */
	if (order != PMD_ORDER || bo->kind != QNPU_BO_HBM ||
	    qnpu_mmap_offset(bo, vmf->vma, vmf->vma->vm_end) > bo->base.size ||
	    !drm_dev_enter(bo->base.dev, &idx))
		return VM_FAULT_FALLBACK;

	ret = qnpu_mmap_io_huge(bo, vmf);
	drm_dev_exit(idx);
	return ret;
}

const struct vm_operations_struct qnpu_mmap_vm_ops = {
	.fault = qnpu_mmap_fault,
	.huge_fault = qnpu_mmap_huge_fault,
	.open = drm_gem_vm_open,
	.close = drm_gem_vm_close,
};

static int qnpu_mmap_import(struct drm_gem_object *obj, struct vm_area_struct *vma)
{
	int ret;

	vma->vm_private_data = NULL;
	vma->vm_ops = NULL;
	ret = dma_buf_mmap(obj->import_attach->dmabuf, vma, 0);
	/* The exporter now owns the VMA, and will not drop the DRM core's reference. */
	if (!ret)
		drm_gem_object_put(obj);
	return ret;
}

/**
 * qnpu_mmap_bo() - Set up a CPU mapping of a buffer.
 * @obj: The GEM object.
 * @vma: The new mapping, which must be shared.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_mmap_bo(struct drm_gem_object *obj, struct vm_area_struct *vma)
{
	struct qnpu_bo *bo = to_qnpu_bo(obj);

	if (!(vma->vm_flags & VM_MAYSHARE) || bo->kind == QNPU_BO_USER)
		return -EINVAL;

	if (bo->read_only) {
		if (vma->vm_flags & VM_WRITE)
			return -EACCES;
		vm_flags_clear(vma, VM_MAYWRITE);
	}

	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	if (bo->kind == QNPU_BO_IMPORT)
		return qnpu_mmap_import(obj, vma);

	vma->vm_page_prot = vm_get_page_prot(vma->vm_flags);
	if (!qnpu_mmap_is_io(bo)) {
		vm_flags_set(vma, VM_MIXEDMAP);
		return 0;
	}

	vm_flags_set(vma, VM_IO | VM_PFNMAP | VM_HUGEPAGE);
	/* HBM is coherent with the CPU's caches: see qnpu_pci_claim_hbm(). */
	if (bo->kind != QNPU_BO_HBM)
		vma->vm_page_prot = pgprot_noncached(vma->vm_page_prot);
	vma->vm_page_prot = pgprot_decrypted(vma->vm_page_prot);
	return 0;
}

/**
 * qnpu_mmap_revoke() - Revoke all CPU mappings of a buffer.
 * @bo: The buffer.
 *
 * After this returns, every access through a mapping goes to a dummy page.
 */
void qnpu_mmap_revoke(struct qnpu_bo *bo)
{
	guard(mutex)(&bo->fault_lock);
	WRITE_ONCE(bo->revoked, true);
	drm_vma_node_unmap(&bo->base.vma_node, bo->base.dev->anon_inode->i_mapping);
}

#ifdef CONFIG_TRANSPARENT_HUGEPAGE
/**
 * qnpu_mmap_get_area() - Choose an address that is aligned for huge pages.
 * @filp: The file being mapped.
 * @address: The caller's hint.
 * @size: The size of the mapping.
 * @pgoff: Ignored, because a mapping always starts at the start of its buffer.
 * @flags: The mmap() flags.
 *
 * Return: The address, or a negative error code.
 */
unsigned long qnpu_mmap_get_area(struct file *filp, unsigned long address, unsigned long size,
				 unsigned long pgoff, unsigned long flags)
{
	return thp_get_unmapped_area(filp, address, size, 0, flags);
}
#endif

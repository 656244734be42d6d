// SPDX-License-Identifier: GPL-2.0-only
/*
 * A file's address space on the chip.
 *
 * Buffers are never evicted, so there is no need to find a buffer's mappings
 * quickly. A mapping holds a reference to its buffer, but the buffer keeps no
 * list of mappings. That keeps reservation locks out of both bind and submit.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include <drm/drm_gpuvm.h>

#include "qnpu_bo.h"
#include "qnpu_device.h"
#include "qnpu_drv.h"
#include "qnpu_fw.h"
#include "qnpu_ioctl.h"
#include "qnpu_pt.h"
#include "qnpu_trace.h"
#include "qnpu_vm.h"

/** struct qnpu_vm - An address space. */
struct qnpu_vm {
	/** @base: Its mappings. Under @lock. */
	struct drm_gpuvm base;
	/** @lock: Taken before the device lock. No buffer is freed under it. */
	struct mutex lock;
	/** @pt: Its page tables. Under @lock. */
	struct qnpu_pt pt;
	/** @root: The chip's address of their root. */
	u64 root;
	/** @link: In the device's vms. */
	struct list_head link;
	/** @streams: How many streams use it. Under the device's lock, as are the next two. */
	unsigned int streams;
	/** @context: Its context, while it has streams. */
	unsigned int context;
	/** @context_link: In the device's contexts, while it has streams. */
	struct list_head context_link;
};

/** struct qnpu_mapping - A part of a buffer at an address. */
struct qnpu_mapping {
	/** @base: The base class. */
	struct drm_gpuva base;
	/** @next: In a bind's list of removed mappings. */
	struct qnpu_mapping *next;
};

/* One op may split a mapping in two, and add its own. */
#define QNPU_MAPPINGS_PER_OP 3

/** struct qnpu_bind - The state of one bind ioctl. */
struct qnpu_bind {
	/** @vm: The address space. */
	struct qnpu_vm *vm;
	/** @spare: Allocated ahead, so that an op cannot fail halfway. */
	struct qnpu_mapping *spare[QNPU_MAPPINGS_PER_OP];
	/** @spare_count: Entries of @spare. */
	unsigned int spare_count;
	/** @removed: Mappings that hold their buffers until the TLB is flushed. */
	struct qnpu_mapping *removed;
};

static struct qnpu_device *qnpu_vm_device(struct qnpu_vm *vm)
{
	return to_qnpu_device(vm->base.drm);
}

static int qnpu_bind_refill(struct qnpu_bind *bind)
{
	while (bind->spare_count < QNPU_MAPPINGS_PER_OP) {
		struct qnpu_mapping *mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);

		if (!mapping)
			return -ENOMEM;
		bind->spare[bind->spare_count++] = mapping;
	}
	return 0;
}

static void qnpu_bind_insert(struct qnpu_bind *bind, struct drm_gpuva_op_map *op)
{
	drm_gem_object_get(op->gem.obj);
	drm_gpuva_map(&bind->vm->base, &bind->spare[--bind->spare_count]->base, op);
}

static void qnpu_bind_remove(struct qnpu_bind *bind, struct drm_gpuva *va)
{
	struct qnpu_mapping *mapping = container_of(va, struct qnpu_mapping, base);

	drm_gpuva_remove(va);
	mapping->next = bind->removed;
	bind->removed = mapping;
}

/* Drops what the bind holds. The caller must have flushed the TLB. */
static void qnpu_bind_finish(struct qnpu_bind *bind)
{
	while (bind->spare_count)
		kfree(bind->spare[--bind->spare_count]);

	while (bind->removed) {
		struct qnpu_mapping *mapping = bind->removed;

		bind->removed = mapping->next;
		drm_gem_object_put(mapping->base.gem.obj);
		kfree(mapping);
		cond_resched();
	}
}

static int qnpu_vm_step_unmap(struct drm_gpuva_op *op, void *priv)
{
	qnpu_bind_remove(priv, op->unmap.va);
	return 0;
}

static int qnpu_vm_step_remap(struct drm_gpuva_op *op, void *priv)
{
	qnpu_bind_remove(priv, op->remap.unmap->va);
	if (op->remap.prev)
		qnpu_bind_insert(priv, op->remap.prev);
	if (op->remap.next)
		qnpu_bind_insert(priv, op->remap.next);
	return 0;
}

static void qnpu_vm_free(struct drm_gpuvm *gpuvm)
{
	struct qnpu_vm *vm = container_of(gpuvm, struct qnpu_vm, base);

	mutex_destroy(&vm->lock);
	kfree(vm);
}

static const struct drm_gpuvm_ops qnpu_vm_ops = {
	.vm_free = qnpu_vm_free,
	.sm_step_unmap = qnpu_vm_step_unmap,
	.sm_step_remap = qnpu_vm_step_remap,
};

/* Flushes the TLB if any valid entry has changed. */
static void qnpu_vm_flush(struct qnpu_vm *vm)
{
	struct qnpu_device *qdev = qnpu_vm_device(vm);

	lockdep_assert_held(&vm->lock);
	if (!vm->pt.stale)
		return;

	/* With no streams the chip has no context to flush, and may be asleep. */
	mutex_lock(&qdev->lock);
	while (vm->streams && qdev->offline) {
		mutex_unlock(&qdev->lock);
		wait_event_idle(qdev->online_wait, !READ_ONCE(qdev->offline) ||
				!READ_ONCE(vm->streams));
		mutex_lock(&qdev->lock);
	}
	if (vm->streams)
		qnpu_device_command(qdev, QNPU_REQUEST(QNPU_CMD_TLB_FLUSH, vm->context));
	mutex_unlock(&qdev->lock);
	qnpu_pt_flushed(&vm->pt);
}

static int qnpu_bind_check(const struct drm_qnpu_bind_op *op, const struct qnpu_bo *bo)
{
	if (op->pad || !op->size || !PAGE_ALIGNED(op->va | op->size | op->offset) ||
	    op->va < QNPU_VA_START || op->va > QNPU_VA_END || op->size > QNPU_VA_END - op->va)
		return -EINVAL;

	if (op->type == DRM_QNPU_BIND_UNMAP)
		return op->flags || op->handle || op->offset ? -EINVAL : 0;
	if (op->type != DRM_QNPU_BIND_MAP || op->flags & ~DRM_QNPU_BIND_READ_ONLY)
		return -EINVAL;

	if (!bo)
		return -ENOENT;
	if (op->offset > bo->base.size || op->size > bo->base.size - op->offset)
		return -EINVAL;
	if (bo->read_only && !(op->flags & DRM_QNPU_BIND_READ_ONLY))
		return -EACCES;
	if (READ_ONCE(bo->revoked))
		return -ENODEV;
	return qnpu_device_error(to_qnpu_device(bo->base.dev));
}

/* Applies one op. On failure, nothing has changed. */
static int qnpu_bind_op(struct qnpu_bind *bind, const struct drm_qnpu_bind_op *op,
			struct qnpu_bo *bo)
{
	struct qnpu_vm *vm = bind->vm;
	const struct qnpu_pt_change change = {
		.va = op->va,
		.size = op->size,
		.bo = bo,
		.offset = op->offset,
		.writable = !(op->flags & DRM_QNPU_BIND_READ_ONLY),
	};
	int ret;

	ret = qnpu_bind_check(op, bo) ?: qnpu_bind_refill(bind) ?:
	      qnpu_pt_prepare(&vm->pt, &change) ?:
	      drm_gpuvm_sm_unmap(&vm->base, bind, op->va, op->size);
	if (ret)
		return ret;

	if (bo) {
		struct drm_gpuva_op_map map = {
			.va = { .addr = op->va, .range = op->size },
			.gem = { .obj = &bo->base, .offset = op->offset },
		};

		qnpu_bind_insert(bind, &map);
	}
	qnpu_pt_commit(&vm->pt, &change);
	trace_qnpu_vm_bind(qnpu_vm_device(vm), op);
	return 0;
}

/**
 * qnpu_vm_bind_ioctl() - Map and unmap buffers in the file's address space.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_vm_bind.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_vm_bind_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct qnpu_bind bind = { .vm = to_qnpu_file(file)->vm };
	struct drm_qnpu_vm_bind *args = data;
	struct drm_qnpu_bind_op *ops;
	struct qnpu_bo *refused = NULL;
	int ret = 0;

	args->done = 0;
	if (args->flags)
		return -EINVAL;

	ops = qnpu_ioctl_read_array(&args->ops, sizeof(*ops));
	if (IS_ERR(ops))
		return PTR_ERR(ops);

	mutex_lock(&bind.vm->lock);
	for (; args->done < args->ops.count; args->done++) {
		const struct drm_qnpu_bind_op *op = &ops[args->done];
		struct drm_gem_object *obj = drm_gem_object_lookup(file, op->handle);
		struct qnpu_bo *bo = obj ? to_qnpu_bo(obj) : NULL;

		ret = fatal_signal_pending(current) ? -EINTR : qnpu_bind_op(&bind, op, bo);
		if (ret) {
			/* This may be the last reference, so drop it after unlocking. */
			refused = bo;
			break;
		}
		qnpu_bo_put(bo);
	}
	qnpu_vm_flush(bind.vm);
	mutex_unlock(&bind.vm->lock);

	qnpu_bo_put(refused);
	qnpu_bind_finish(&bind);
	kvfree(ops);
	return ret;
}

/**
 * qnpu_vms_revoke() - Make every access by the chip to a buffer fault.
 * @bo: The buffer.
 *
 * Clears the page table entries. The mappings themselves remain until they are
 * unmapped.
 */
void qnpu_vms_revoke(struct qnpu_bo *bo)
{
	struct qnpu_device *qdev = to_qnpu_device(bo->base.dev);
	struct drm_gpuva *va;
	struct qnpu_vm *vm;

	guard(mutex)(&qdev->vms_lock);
	list_for_each_entry(vm, &qdev->vms, link) {
		guard(mutex)(&vm->lock);

		drm_gpuvm_for_each_va(va, &vm->base) {
			struct qnpu_pt_change change = { .va = va->va.addr, .size = va->va.range };

			if (va->gem.obj == &bo->base && vm->pt.root)
				qnpu_pt_commit(&vm->pt, &change);
		}
		qnpu_vm_flush(vm);
	}
}

/**
 * qnpu_vm_get_context() - Get an address space's hardware context for a new stream.
 * @vm: The address space.
 *
 * The context is created for the first stream and destroyed with the last.
 *
 * Context: The caller holds the device lock.
 * Return: The context's number, -EBUSY if all contexts are in use, or another
 * negative error code.
 */
int qnpu_vm_get_context(struct qnpu_vm *vm)
{
	struct qnpu_device *qdev = qnpu_vm_device(vm);
	unsigned int limit = qdev->hw_params[QNPU_FIGURE_CONTEXTS];
	int ret;

	lockdep_assert_held(&qdev->lock);
	if (!vm->streams) {
		vm->context = find_first_zero_bit(qdev->context_ids, limit);
		if (vm->context >= limit)
			return -EBUSY;

		ret = qnpu_device_command(qdev, QNPU_REQUEST(QNPU_CMD_CONTEXT_CREATE, vm->context,
							     vm->root));
		if (ret)
			return ret;
		__set_bit(vm->context, qdev->context_ids);
		list_add_tail(&vm->context_link, &qdev->contexts);
	}
	WRITE_ONCE(vm->streams, vm->streams + 1);
	return vm->context;
}

/**
 * qnpu_vm_put_context() - Undo qnpu_vm_get_context().
 * @vm: The address space.
 *
 * Context: The caller holds the device lock.
 */
void qnpu_vm_put_context(struct qnpu_vm *vm)
{
	struct qnpu_device *qdev = qnpu_vm_device(vm);

	lockdep_assert_held(&qdev->lock);
	WRITE_ONCE(vm->streams, vm->streams - 1);
	if (vm->streams)
		return;

	list_del(&vm->context_link);
	__clear_bit(vm->context, qdev->context_ids);
	qnpu_device_command(qdev, QNPU_REQUEST(QNPU_CMD_CONTEXT_DESTROY, vm->context));
	wake_up_all(&qdev->online_wait);
}

/**
 * qnpu_vms_reset() - Recreate the hardware contexts after a chip reset.
 * @qdev: The device.
 *
 * Context: The caller holds the device lock.
 * Return: 0 on success, or a negative error code.
 */
int qnpu_vms_reset(struct qnpu_device *qdev)
{
	struct qnpu_vm *vm;
	int ret;

	list_for_each_entry(vm, &qdev->contexts, context_link) {
		ret = qnpu_fw_command(qdev, QNPU_REQUEST(QNPU_CMD_CONTEXT_CREATE, vm->context,
							 vm->root));
		if (ret)
			return ret;
	}
	return 0;
}

/**
 * qnpu_vms_unplug() - Free the page tables of every address space.
 * @qdev: The device.
 *
 * They are DMA memory, which must be freed before the driver is unbound.
 */
void qnpu_vms_unplug(struct qnpu_device *qdev)
{
	struct qnpu_vm *vm;

	guard(mutex)(&qdev->vms_lock);
	list_for_each_entry(vm, &qdev->vms, link) {
		guard(mutex)(&vm->lock);
		qnpu_pt_fini(&vm->pt);
	}
}

/**
 * qnpu_vm_create() - Create an empty address space.
 * @qdev: The device.
 *
 * Context: Between drm_dev_enter() and drm_dev_exit().
 * Return: The address space, or NULL if out of memory.
 */
struct qnpu_vm *qnpu_vm_create(struct qnpu_device *qdev)
{
	struct drm_gem_object *resv_obj;
	struct qnpu_vm *vm;

	vm = kzalloc(sizeof(*vm), GFP_KERNEL_ACCOUNT);
	if (!vm)
		return NULL;
	if (qnpu_pt_init(&vm->pt, qdev->drm.dev))
		goto err_free;
	resv_obj = drm_gpuvm_resv_object_alloc(&qdev->drm);
	if (!resv_obj)
		goto err_fini_pt;

	mutex_init(&vm->lock);
	vm->root = qnpu_pt_root(&vm->pt);
	drm_gpuvm_init(&vm->base, KBUILD_MODNAME, 0, &qdev->drm, resv_obj, QNPU_VA_START,
		       QNPU_VA_END - QNPU_VA_START, 0, 0, &qnpu_vm_ops);
	drm_gem_object_put(resv_obj);

	scoped_guard(mutex, &qdev->vms_lock)
		list_add(&vm->link, &qdev->vms);
	return vm;

err_fini_pt:
	qnpu_pt_fini(&vm->pt);
err_free:
	kfree(vm);
	return NULL;
}

/**
 * qnpu_vm_destroy() - Unmap everything and free an address space.
 * @vm: The address space, which must have no streams left.
 */
void qnpu_vm_destroy(struct qnpu_vm *vm)
{
	struct qnpu_bind bind = { .vm = vm };
	struct drm_gpuva *va, *next;

	scoped_guard(mutex, &qnpu_vm_device(vm)->vms_lock) {
		list_del(&vm->link);
		qnpu_pt_fini(&vm->pt);
	}

	drm_gpuvm_for_each_va_safe(va, next, &vm->base)
		qnpu_bind_remove(&bind, va);
	qnpu_bind_finish(&bind);
	drm_gpuvm_put(&vm->base);
}

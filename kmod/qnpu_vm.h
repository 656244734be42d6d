/* SPDX-License-Identifier: GPL-2.0-only */
/* A file's address space on the chip. */
#ifndef QNPU_VM_H
#define QNPU_VM_H

#include <linux/types.h>

#include <qnpu/mmu.h>

/* Page zero stays unmapped, so that a null pointer faults. */
#define QNPU_VA_START	QNPU_PAGE_SIZE
#define QNPU_VA_END	QNPU_SRAM_BASE

struct drm_device;
struct drm_file;
struct qnpu_bo;
struct qnpu_device;
struct qnpu_vm;

struct qnpu_vm *qnpu_vm_create(struct qnpu_device *qdev);
void qnpu_vm_destroy(struct qnpu_vm *vm);
int qnpu_vm_bind_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
void qnpu_vms_revoke(struct qnpu_bo *bo);
void qnpu_vms_unplug(struct qnpu_device *qdev);

int qnpu_vm_get_context(struct qnpu_vm *vm);
void qnpu_vm_put_context(struct qnpu_vm *vm);
int qnpu_vms_reset(struct qnpu_device *qdev);

#endif

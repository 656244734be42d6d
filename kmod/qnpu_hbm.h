/* SPDX-License-Identifier: GPL-2.0-only */
/* The HBM allocator. */
#ifndef QNPU_HBM_H
#define QNPU_HBM_H

#include <linux/types.h>

struct drm_printer;
struct drm_qnpu_memory_info;
struct qnpu_bo;
struct qnpu_device;

int qnpu_hbm_init(struct qnpu_device *qdev);
int qnpu_hbm_alloc(struct qnpu_bo *bo);
void qnpu_hbm_free(struct qnpu_bo *bo);
bool qnpu_hbm_is_lost(struct qnpu_bo *bo);
int qnpu_hbm_check_contents(struct qnpu_bo *bo);
void qnpu_hbm_retire(struct qnpu_device *qdev, u64 offset);
int qnpu_hbm_query(struct qnpu_device *qdev, struct drm_qnpu_memory_info *info);
void qnpu_hbm_print(struct qnpu_device *qdev, struct drm_printer *p);

#endif

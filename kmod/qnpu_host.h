/* SPDX-License-Identifier: GPL-2.0-only */
/* Host memory for buffers. Freeing the buffer cleans up, even after a failed allocation. */
#ifndef QNPU_HOST_H
#define QNPU_HOST_H

#include <linux/types.h>

struct qnpu_bo;

int qnpu_host_alloc(struct qnpu_bo *bo);
int qnpu_host_alloc_contiguous(struct qnpu_bo *bo);
int qnpu_host_pin(struct qnpu_bo *bo, u64 address);
void qnpu_host_unmap(struct qnpu_bo *bo);
void qnpu_host_free(struct qnpu_bo *bo);

#endif

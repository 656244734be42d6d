/* SPDX-License-Identifier: GPL-2.0-only */
/* Helpers for copying ioctl arrays and results to and from user memory. */
#ifndef QNPU_IOCTL_H
#define QNPU_IOCTL_H

#include <linux/types.h>

struct drm_qnpu_array;

int qnpu_ioctl_read_element(const struct drm_qnpu_array *array, u32 index, void *element,
			    size_t size);
void *qnpu_ioctl_read_array(const struct drm_qnpu_array *array, size_t size);
int qnpu_ioctl_write(void __user *to, size_t room, const void *data, size_t size);
int qnpu_ioctl_write_array(const struct drm_qnpu_array *array, const void *elements, size_t size,
			   u32 count);

#endif

// SPDX-License-Identifier: GPL-2.0-only
/*
 * Helpers for copying ioctl arrays and results to and from user memory.
 *
 * No element struct has been extended yet, so its size is also the minimum
 * stride.
 */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include <drm/qnpu_accel.h>

#include "qnpu_ioctl.h"

static int qnpu_ioctl_check_array(const struct drm_qnpu_array *array, size_t size)
{
	if (!array->count)
		return 0;
	if (array->count > DRM_QNPU_ARRAY_MAX || array->stride < size)
		return -EINVAL;
	return array->stride > PAGE_SIZE ? -E2BIG : 0;
}

static void __user *qnpu_ioctl_element(const struct drm_qnpu_array *array, u32 index)
{
	return u64_to_user_ptr(array->pointer) + (size_t)index * array->stride;
}

/**
 * qnpu_ioctl_read_element() - Copy one element of an array from user memory.
 * @array: The array in user memory.
 * @index: The element's index.
 * @element: Receives the element.
 * @size: The size of the kernel's version of the element.
 *
 * Return: 0 on success, -EINVAL or -E2BIG for a bad count or stride, -E2BIG if
 * fields unknown to this driver are not zero, or -EFAULT.
 */
int qnpu_ioctl_read_element(const struct drm_qnpu_array *array, u32 index, void *element,
			    size_t size)
{
	return qnpu_ioctl_check_array(array, size) ?:
	       copy_struct_from_user(element, size, qnpu_ioctl_element(array, index),
				     array->stride);
}

/**
 * qnpu_ioctl_read_array() - Copy a whole array from user memory.
 * @array: The array in user memory.
 * @size: The size of the kernel's version of an element.
 *
 * Return: The copy, to be freed with kvfree(), or an ERR_PTR().
 */
void *qnpu_ioctl_read_array(const struct drm_qnpu_array *array, size_t size)
{
	int ret = qnpu_ioctl_check_array(array, size);
	void *elements;
	u32 i;

	if (ret)
		return ERR_PTR(ret);

	elements = kvmalloc_array(array->count, size, GFP_KERNEL);
	if (!elements)
		return ERR_PTR(-ENOMEM);

	for (i = 0; i < array->count; i++) {
		ret = qnpu_ioctl_read_element(array, i, elements + i * size, size);
		if (ret) {
			kvfree(elements);
			return ERR_PTR(ret);
		}
	}
	return elements;
}

/**
 * qnpu_ioctl_write() - Copy a result to user memory, truncated or zero-padded to fit.
 * @to: The user's buffer.
 * @room: The size of @to.
 * @data: The result.
 * @size: The size of @data.
 *
 * Return: 0 on success, or -EFAULT.
 */
int qnpu_ioctl_write(void __user *to, size_t room, const void *data, size_t size)
{
	size = min(size, room);
	return copy_to_user(to, data, size) || clear_user(to + size, room - size) ? -EFAULT : 0;
}

/**
 * qnpu_ioctl_write_array() - Fill an array in user memory.
 * @array: The array in user memory.
 * @elements: The elements to copy.
 * @size: The size of each of them.
 * @count: Their number. Any further elements of @array are zeroed.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_ioctl_write_array(const struct drm_qnpu_array *array, const void *elements, size_t size,
			   u32 count)
{
	int ret = qnpu_ioctl_check_array(array, size);
	u32 i;

	for (i = 0; i < array->count && !ret; i++)
		ret = qnpu_ioctl_write(qnpu_ioctl_element(array, i), array->stride,
				       elements + min(i, count) * size, i < count ? size : 0);
	return ret;
}

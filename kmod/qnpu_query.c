// SPDX-License-Identifier: GPL-2.0-only
/* The query ioctl. */
#include <linux/uaccess.h>

#include "qnpu_device.h"
#include "qnpu_drv.h"
#include "qnpu_hbm.h"
#include "qnpu_ioctl.h"
#include "qnpu_vm.h"
#include "qnpu_watchdog.h"

union qnpu_result {
	struct drm_qnpu_device_info device;
	struct drm_qnpu_memory_info memory;
	u64 figures[QNPU_FIGURE_END];
	u64 counters[QNPU_COUNTER_END];
};

/* Returns the result's size, or a negative error code. */
static int qnpu_query(struct qnpu_device *qdev, u32 type, union qnpu_result *result)
{
	switch (type) {
	case DRM_QNPU_QUERY_DEVICE:
		strscpy(result->device.profile, qdev->profile);
		result->device.va_start = QNPU_VA_START;
		result->device.va_end = QNPU_VA_END;
		result->device.firmware_version = qdev->fw_version;
		result->device.job_budget_ms = qnpu_watchdog_budget_ms();
		return sizeof(result->device);
	case DRM_QNPU_QUERY_FIGURES:
		memcpy(result->figures, qdev->hw_params, sizeof(result->figures));
		return sizeof(result->figures);
	case DRM_QNPU_QUERY_COUNTERS:
		return qnpu_device_read(qdev, QNPU_REG_COUNTER(0), result->counters,
					QNPU_COUNTER_END) ?: sizeof(result->counters);
	case DRM_QNPU_QUERY_MEMORY:
		return qnpu_hbm_query(qdev, &result->memory) ?: sizeof(result->memory);
	default:
		return -EINVAL;
	}
}

/**
 * qnpu_query_ioctl() - Get information about the device.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_query.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_query_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_qnpu_query *args = data;
	union qnpu_result result;
	int size;

	memset(&result, 0, sizeof(result));
	size = qnpu_query(to_qnpu_device(drm), args->type, &result);
	if (size < 0)
		return size;

	if (args->pointer &&
	    qnpu_ioctl_write(u64_to_user_ptr(args->pointer), args->size, &result, size))
		return -EFAULT;

	args->size = size;
	return 0;
}

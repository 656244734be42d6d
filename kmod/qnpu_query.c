// SPDX-License-Identifier: GPL-2.0-only
/* The query ioctl. */
#include <linux/uaccess.h>

#include "qnpu_device.h"
#include "qnpu_drv.h"
#include "qnpu_hbm.h"
#include "qnpu_ioctl.h"
#include "qnpu_vm.h"
#include "qnpu_watchdog.h"

union qnpu_answer {
	struct drm_qnpu_device_info device;
	struct drm_qnpu_memory_info memory;
	u64 figures[QNPU_FIGURE_END];
	u64 counters[QNPU_COUNTER_END];
};

/* Returns the answer's size. */
static int qnpu_query(struct qnpu_device *qdev, u32 type, union qnpu_answer *answer)
{
	switch (type) {
	case DRM_QNPU_QUERY_DEVICE:
		strscpy(answer->device.profile, qdev->profile);
		answer->device.va_start = QNPU_VA_START;
		answer->device.va_end = QNPU_VA_END;
		answer->device.firmware_version = qdev->fw_version;
		answer->device.job_budget_ms = qnpu_watchdog_budget_ms();
		return sizeof(answer->device);
	case DRM_QNPU_QUERY_FIGURES:
		memcpy(answer->figures, qdev->figures, sizeof(answer->figures));
		return sizeof(answer->figures);
	case DRM_QNPU_QUERY_COUNTERS:
		return qnpu_device_read(qdev, QNPU_REG_COUNTER(0), answer->counters,
					QNPU_COUNTER_END) ?: sizeof(answer->counters);
	case DRM_QNPU_QUERY_MEMORY:
		return qnpu_hbm_query(qdev, &answer->memory) ?: sizeof(answer->memory);
	default:
		return -EINVAL;
	}
}

int qnpu_query_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct drm_qnpu_query *args = data;
	union qnpu_answer answer;
	int size;

	memset(&answer, 0, sizeof(answer));
	size = qnpu_query(to_qnpu_device(drm), args->type, &answer);
	if (size < 0)
		return size;

	if (args->pointer &&
	    qnpu_ioctl_write(u64_to_user_ptr(args->pointer), args->size, &answer, size))
		return -EFAULT;

	args->size = size;
	return 0;
}

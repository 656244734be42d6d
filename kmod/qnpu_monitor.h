/* SPDX-License-Identifier: GPL-2.0-only */
/* Monitoring interfaces: sysfs, hwmon and debugfs. */
#ifndef QNPU_MONITOR_H
#define QNPU_MONITOR_H

struct attribute_group;
struct drm_qnpu_telemetry;
struct qnpu_device;

extern const struct attribute_group *qnpu_sysfs_groups[];

int qnpu_telemetry_init(struct qnpu_device *qdev);
void qnpu_telemetry_read(struct qnpu_device *qdev, struct drm_qnpu_telemetry *result);
int qnpu_hwmon_init(struct qnpu_device *qdev);
void qnpu_debugfs_init(struct qnpu_device *qdev);

#endif

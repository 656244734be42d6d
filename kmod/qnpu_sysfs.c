// SPDX-License-Identifier: GPL-2.0-only
/* The PCI device's files in sysfs. Only "telemetry" wakes the chip. */
#include <linux/device.h>
#include <linux/sysfs.h>

#include "qnpu_device.h"
#include "qnpu_monitor.h"

static ssize_t state_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct qnpu_device *qdev = dev_get_drvdata(dev);

	switch (qnpu_device_health(qdev)) {
	case DRM_QNPU_HEALTH_WEDGED:
		return sysfs_emit(buf, "wedged\n");
	case DRM_QNPU_HEALTH_RESETTING:
		return sysfs_emit(buf, "resetting\n");
	default:
		return sysfs_emit(buf, "%s\n", READ_ONCE(qdev->offline) & QNPU_OFFLINE_SLEEP ?
					       "suspended" : "running");
	}
}
static DEVICE_ATTR_RO(state);

static ssize_t firmware_version_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct qnpu_device *qdev = dev_get_drvdata(dev);

	return sysfs_emit(buf, "%u.%u\n", upper_16_bits(qdev->fw_version),
			  lower_16_bits(qdev->fw_version));
}
static DEVICE_ATTR_RO(firmware_version);

static ssize_t profile_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct qnpu_device *qdev = dev_get_drvdata(dev);

	return sysfs_emit(buf, "%s\n", qdev->profile);
}
static DEVICE_ATTR_RO(profile);

/*
 * A plain attribute, like amdgpu's gpu_metrics: sysfs calls this once and keeps
 * the result, so a reader that takes it in pieces still gets a consistent
 * sample.
 */
static ssize_t telemetry_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	qnpu_telemetry_read(dev_get_drvdata(dev), (struct drm_qnpu_telemetry *)buf);
	return sizeof(struct drm_qnpu_telemetry);
}
static DEVICE_ATTR_RO(telemetry);

static struct attribute *qnpu_attrs[] = {
	&dev_attr_state.attr,
	&dev_attr_firmware_version.attr,
	&dev_attr_profile.attr,
	&dev_attr_telemetry.attr,
	NULL
};

static const struct attribute_group qnpu_group = {
	.attrs = qnpu_attrs,
};

struct qnpu_incident_attribute {
	struct device_attribute base;
	enum drm_qnpu_incident incident;
};

static ssize_t qnpu_incident_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct qnpu_incident_attribute *file = container_of(attr, typeof(*file), base);
	struct qnpu_device *qdev = dev_get_drvdata(dev);

	return sysfs_emit(buf, "%lld\n", atomic64_read(&qdev->incidents[file->incident]));
}

#define QNPU_INCIDENT_ATTR(name, incident) \
	(&(&(struct qnpu_incident_attribute) { __ATTR(name, 0444, qnpu_incident_show, NULL), \
					       incident })->base.attr)

static struct attribute *qnpu_incident_attrs[] = {
	QNPU_INCIDENT_ATTR(faults, DRM_QNPU_INCIDENT_FAULTS),
	QNPU_INCIDENT_ATTR(timeouts, DRM_QNPU_INCIDENT_TIMEOUTS),
	QNPU_INCIDENT_ATTR(bad_completions, DRM_QNPU_INCIDENT_BAD_COMPLETIONS),
	QNPU_INCIDENT_ATTR(lost_interrupts, DRM_QNPU_INCIDENT_LOST_INTERRUPTS),
	QNPU_INCIDENT_ATTR(firmware_failures, DRM_QNPU_INCIDENT_FIRMWARE_FAILURES),
	QNPU_INCIDENT_ATTR(engine_resets, DRM_QNPU_INCIDENT_ENGINE_RESETS),
	QNPU_INCIDENT_ATTR(chip_resets, DRM_QNPU_INCIDENT_CHIP_RESETS),
	QNPU_INCIDENT_ATTR(hbm_losses, DRM_QNPU_INCIDENT_HBM_LOSSES),
	QNPU_INCIDENT_ATTR(ecc_corrected, DRM_QNPU_INCIDENT_ECC_CORRECTED),
	QNPU_INCIDENT_ATTR(ecc_uncorrected, DRM_QNPU_INCIDENT_ECC_UNCORRECTED),
	QNPU_INCIDENT_ATTR(retired_pages, DRM_QNPU_INCIDENT_RETIRED_PAGES),
	QNPU_INCIDENT_ATTR(throttles, DRM_QNPU_INCIDENT_THROTTLES),
	QNPU_INCIDENT_ATTR(pcie_errors, DRM_QNPU_INCIDENT_PCIE_ERRORS),
	QNPU_INCIDENT_ATTR(link_downs, DRM_QNPU_INCIDENT_LINK_DOWNS),
	NULL
};

static const struct attribute_group qnpu_incident_group = {
	.name = "errors",
	.attrs = qnpu_incident_attrs,
};

const struct attribute_group *qnpu_sysfs_groups[] = { &qnpu_group, &qnpu_incident_group, NULL };

// SPDX-License-Identifier: GPL-2.0-only
/* Temperature, power and energy, through hwmon. The chip's units are hwmon's. */
#include <linux/hwmon.h>
#include <linux/units.h>

#include "qnpu_device.h"
#include "qnpu_monitor.h"

static unsigned int qnpu_hwmon_register(enum hwmon_sensor_types type, u32 attr)
{
	if (type == hwmon_energy)
		return QNPU_REG_ENERGY;
	if (type == hwmon_power)
		return QNPU_REG_POWER;
	if (attr == hwmon_temp_max)
		return QNPU_REG_THROTTLE_AT;
	return attr == hwmon_temp_max_alarm ? QNPU_REG_THROTTLED : QNPU_REG_TEMPERATURE;
}

static int qnpu_hwmon_read(struct device *dev, enum hwmon_sensor_types type, u32 attr, int channel,
			   long *result)
{
	struct qnpu_device *qdev = dev_get_drvdata(dev);
	u64 value = 0;
	int ret = 0;

	if (type == hwmon_power && attr == hwmon_power_cap)
		value = size_mul(qdev->hw_params[QNPU_FIGURE_POWER_LIMIT], MICROWATT_PER_WATT);
	else
		ret = qnpu_device_read(qdev, qnpu_hwmon_register(type, attr), &value, 1);

	*result = min_t(u64, value, LONG_MAX);
	return ret;
}

static umode_t qnpu_hwmon_is_visible(const void *data, enum hwmon_sensor_types type, u32 attr,
				     int channel)
{
	return 0444;
}

static const struct hwmon_ops qnpu_hwmon_ops = {
	.is_visible = qnpu_hwmon_is_visible,
	.read = qnpu_hwmon_read,
};

static const struct hwmon_channel_info *const qnpu_hwmon_channels[] = {
	HWMON_CHANNEL_INFO(temp, HWMON_T_INPUT | HWMON_T_MAX | HWMON_T_MAX_ALARM),
	HWMON_CHANNEL_INFO(power, HWMON_P_INPUT | HWMON_P_CAP),
	HWMON_CHANNEL_INFO(energy, HWMON_E_INPUT),
	NULL
};

static const struct hwmon_chip_info qnpu_hwmon_chip = {
	.ops = &qnpu_hwmon_ops,
	.info = qnpu_hwmon_channels,
};

/**
 * qnpu_hwmon_init() - Register the hwmon device, if the kernel has hwmon.
 * @qdev: The device.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_hwmon_init(struct qnpu_device *qdev)
{
	if (!IS_REACHABLE(CONFIG_HWMON))
		return 0;

	return PTR_ERR_OR_ZERO(devm_hwmon_device_register_with_info(qdev->drm.dev, KBUILD_MODNAME,
								    qdev, &qnpu_hwmon_chip, NULL));
}

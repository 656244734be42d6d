// SPDX-License-Identifier: GPL-2.0-only
/*
 * Links to other chips: the ports, and the connections of streams.
 *
 * A connection lasts as long as its stream runs. Only user-mode streams have
 * connections, and they never survive a reset, so connections need no restoring
 * or cleanup.
 */
#include <linux/device.h>
#include <linux/sysfs.h>

#include "qnpu_drv.h"
#include "qnpu_link.h"
#include "qnpu_stream.h"
#include "qnpu_trace.h"

/**
 * qnpu_port_read() - Read and validate a port's registers.
 * @qdev: The device.
 * @port: The port's index.
 * @fields: Receives the values.
 *
 * Return: 0 on success, -EIO if a value is out of range, or another negative
 * error code.
 */
int qnpu_port_read(struct qnpu_device *qdev, unsigned int port, u64 fields[QNPU_PORT_FIELDS])
{
	int ret = qnpu_device_read(qdev, QNPU_REG_PORT(port, 0), fields, QNPU_PORT_FIELDS);

	if (ret)
		return ret;
	if (fields[QNPU_PORT_STATE] > QNPU_PORT_UP ||
	    (fields[QNPU_PORT_PEER] != QNPU_PEER_NONE &&
	     fields[QNPU_PORT_PEER] >= qdev->hw_params[QNPU_FIGURE_CHIPS]))
		return -EIO;
	return 0;
}

/**
 * qnpu_port_state_ioctl() - Get a port's state and counters.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_port_state.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_port_state_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct qnpu_device *qdev = to_qnpu_device(drm);
	struct drm_qnpu_port_state *args = data;
	u64 fields[QNPU_PORT_FIELDS];
	int ret;

	if (args->pad || args->port >= qdev->hw_params[QNPU_FIGURE_LINK_COUNT])
		return -EINVAL;

	ret = qnpu_port_read(qdev, args->port, fields);
	if (ret)
		return ret;

	args->state = fields[QNPU_PORT_STATE];
	args->peer = fields[QNPU_PORT_PEER];
	args->tx_bytes = fields[QNPU_PORT_TX_BYTES];
	args->rx_bytes = fields[QNPU_PORT_RX_BYTES];
	args->tx_frames = fields[QNPU_PORT_TX_FRAMES];
	args->rx_frames = fields[QNPU_PORT_RX_FRAMES];
	return 0;
}

static int qnpu_stream_connect(struct qnpu_stream *stream,
			       const struct drm_qnpu_stream_connect *args)
{
	struct qnpu_device *qdev = stream->qdev;
	struct qnpu_ring_view view;
	int ret;

	ret = qnpu_device_error(qdev);
	if (ret)
		return ret;

	/* A destroyed stream's id may already belong to another stream. */
	qnpu_ring_inspect(stream, &view);
	if (view.status)
		return -ECANCELED;

	ret = qnpu_device_command(qdev, QNPU_REQUEST(QNPU_CMD_CONNECT, stream->id, args->number,
						     args->chip, args->name, args->peer_name,
						     args->timeout_ms));
	if (ret)
		return ret == -ENOMEM ? -EBUSY : ret;
	if (!stream->on_chip)
		return -ECANCELED;

	trace_qnpu_connect(qdev, stream->id, args->number, args->chip);
	stream->connections++;
	return 0;
}

/**
 * qnpu_stream_connect_ioctl() - Connect a user-mode stream to a peer stream.
 * @drm: The DRM device.
 * @data: A struct drm_qnpu_stream_connect.
 * @file: The DRM file.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_stream_connect_ioctl(struct drm_device *drm, void *data, struct drm_file *file)
{
	struct qnpu_device *qdev = to_qnpu_device(drm);
	struct drm_qnpu_stream_connect *args = data;
	struct qnpu_stream *stream;
	int ret = -EINVAL;

	if (args->flags || args->pad || args->number >= QNPU_MAX_CONNECTIONS || !args->timeout_ms ||
	    (args->chip >= qdev->hw_params[QNPU_FIGURE_CHIPS] &&
	     args->chip != qdev->hw_params[QNPU_FIGURE_CHIP_ID]))
		return -EINVAL;

	stream = qnpu_stream_lookup(to_qnpu_file(file), args->handle);
	if (!stream)
		return -ENOENT;

	if (stream->user_mode) {
		qnpu_device_lock(qdev);
		ret = qnpu_stream_connect(stream, args);
		qnpu_device_unlock(qdev);
	}
	qnpu_stream_put(stream);
	return ret;
}

static const char * const qnpu_port_files[QNPU_PORT_FIELDS] = {
	[QNPU_PORT_STATE] = "state",
	[QNPU_PORT_PEER] = "peer",
	[QNPU_PORT_TX_BYTES] = "tx_bytes",
	[QNPU_PORT_RX_BYTES] = "rx_bytes",
	[QNPU_PORT_TX_FRAMES] = "tx_frames",
	[QNPU_PORT_RX_FRAMES] = "rx_frames",
};

struct qnpu_port_attribute {
	struct device_attribute base;
	unsigned int port, field;
};

/* A port's folder in sysfs. */
struct qnpu_port_group {
	struct attribute_group base;
	char name[sizeof("port4294967295")];
	struct qnpu_port_attribute files[QNPU_PORT_FIELDS];
	struct attribute *attrs[QNPU_PORT_FIELDS + 1];
};

static ssize_t qnpu_port_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	static const char * const states[] = {
		[QNPU_PORT_UNWIRED] = "unwired",
		[QNPU_PORT_DOWN] = "down",
		[QNPU_PORT_UP] = "up",
	};
	struct qnpu_port_attribute *file = container_of(attr, typeof(*file), base);
	u64 fields[QNPU_PORT_FIELDS];
	int ret;

	ret = qnpu_port_read(dev_get_drvdata(dev), file->port, fields);
	if (ret)
		return ret;

	if (file->field == QNPU_PORT_STATE)
		return sysfs_emit(buf, "%s\n", states[fields[QNPU_PORT_STATE]]);
	if (file->field == QNPU_PORT_PEER && fields[QNPU_PORT_PEER] == QNPU_PEER_NONE)
		return sysfs_emit(buf, "none\n");
	return sysfs_emit(buf, "%llu\n", fields[file->field]);
}

/**
 * qnpu_links_init() - Create a sysfs directory for each port.
 * @qdev: The device.
 *
 * The directories are removed at unbind, before the registers are unmapped.
 *
 * Return: 0 on success, or a negative error code.
 */
int qnpu_links_init(struct qnpu_device *qdev)
{
	unsigned int count = qdev->hw_params[QNPU_FIGURE_LINK_COUNT], port, field;
	struct device *dev = qdev->drm.dev;
	struct qnpu_port_group *groups;
	int ret = 0;

	groups = devm_kcalloc(dev, count, sizeof(*groups), GFP_KERNEL);
	if (!groups)
		return -ENOMEM;

	for (port = 0; port < count && !ret; port++) {
		struct qnpu_port_group *group = &groups[port];

		for (field = 0; field < QNPU_PORT_FIELDS; field++) {
			struct qnpu_port_attribute *file = &group->files[field];

			sysfs_attr_init(&file->base.attr);
			file->base.attr.name = qnpu_port_files[field];
			file->base.attr.mode = 0444;
			file->base.show = qnpu_port_show;
			file->port = port;
			file->field = field;
			group->attrs[field] = &file->base.attr;
		}
		snprintf(group->name, sizeof(group->name), "port%u", port);
		group->base.name = group->name;
		group->base.attrs = group->attrs;
		ret = devm_device_add_group(dev, &group->base);
	}
	return ret;
}

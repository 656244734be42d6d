/* SPDX-License-Identifier: GPL-2.0-only */
/* The firmware's protocol. Nothing here recovers from a failure. */
#ifndef QNPU_FW_H
#define QNPU_FW_H

#include <linux/args.h>
#include <linux/types.h>

#include <qnpu/regs.h>

struct qnpu_device;

/** struct qnpu_fw_request - A command with its arguments. */
struct qnpu_fw_request {
	/** @command: An enum qnpu_command. */
	u32 command;
	/** @count: How many arguments it has. */
	u32 count;
	/** @args: The arguments. */
	u64 args[QNPU_CMD_ARGS];
};

#define QNPU_REQUEST(cmd, ...) \
	((struct qnpu_fw_request) { cmd, COUNT_ARGS(__VA_ARGS__), { __VA_ARGS__ } })

int qnpu_fw_init(struct qnpu_device *qdev);

bool qnpu_fw_present(struct qnpu_device *qdev);
bool qnpu_fw_alive(struct qnpu_device *qdev);
int qnpu_fw_halt(struct qnpu_device *qdev, bool wipe);
int qnpu_fw_boot(struct qnpu_device *qdev);
int qnpu_fw_command(struct qnpu_device *qdev, struct qnpu_fw_request request);
s64 qnpu_fw_time_interrupt(struct qnpu_device *qdev);

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/* The watchdog, which bounds the time until a fence signals. */
#ifndef QNPU_WATCHDOG_H
#define QNPU_WATCHDOG_H

#include <linux/types.h>

struct qnpu_device;

/** struct qnpu_watch - What the watchdog saw of a stream at its last tick. */
struct qnpu_watch {
	/** @seen: It had a job on its ring. If not, the rest means nothing. */
	bool seen;
	/** @running: That job had begun. */
	bool running;
	/** @job: Its number. */
	u64 job;
	/** @run_ns: The longest run time that the chip has reported for it. */
	u64 run_ns;
	/** @stalled_ms: How long the watchdog has seen none of these change. */
	unsigned int stalled_ms;
};

unsigned int qnpu_watchdog_budget_ms(void);
void qnpu_watchdog_init(struct qnpu_device *qdev);

/* These may be called from any context. */
void qnpu_watchdog_watch_idle(struct qnpu_device *qdev);
void qnpu_watchdog_watch_busy(struct qnpu_device *qdev);
void qnpu_watchdog_run_now(struct qnpu_device *qdev);

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/* The watchdog, which bounds the time until a fence signals. */
#ifndef QNPU_WATCHDOG_H
#define QNPU_WATCHDOG_H

struct qnpu_device;

unsigned int qnpu_watchdog_budget_ms(void);
void qnpu_watchdog_init(struct qnpu_device *qdev);

void qnpu_watchdog_watch_idle(struct qnpu_device *qdev);
void qnpu_watchdog_watch_busy(struct qnpu_device *qdev);
void qnpu_watchdog_run_now(struct qnpu_device *qdev);

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/* Asynchronous events from the firmware. */
#ifndef QNPU_EVENTS_H
#define QNPU_EVENTS_H

struct qnpu_device;

void qnpu_events_init(struct qnpu_device *qdev);
void qnpu_events_poll(struct qnpu_device *qdev);
void qnpu_events_flush(struct qnpu_device *qdev);

#endif

/* SPDX-License-Identifier: GPL-2.0-only */
/* Streams: creating and stopping them on the chip, and their ioctls. */
#ifndef QNPU_STREAM_DRIVER_H
#define QNPU_STREAM_DRIVER_H

#include <linux/kref.h>
#include <linux/sched.h>

#include "qnpu_device.h"
#include "qnpu_ring.h"
#include "qnpu_watchdog.h"

struct drm_file;
struct qnpu_file;

/* An internal status. User space never sees it, because the handle is already gone. */
#define QNPU_STREAM_DESTROYED (DRM_QNPU_STREAM_LOST + 1)

/** struct qnpu_stream - A stream. Fields are constant unless noted. */
struct qnpu_stream {
	/** @ref: Held by its handle, and by ioctls in progress. */
	struct kref ref;
	/** @qdev: Its device. */
	struct qnpu_device *qdev;
	/** @vm: Its address space, until it is destroyed. */
	struct qnpu_vm *vm;
	/** @id: The chip's number for it. */
	unsigned int id;
	/** @context: The chip's number for @vm. */
	unsigned int context;
	/** @priority: In the chip's encoding. */
	enum qnpu_priority priority;
	/** @sram_size: In bytes. */
	u64 sram_size;
	/** @user_mode: Its program writes the ring and the doorbell. */
	bool user_mode;
	/** @pid: The process that created it. */
	pid_t pid;
	/** @process: That process's name. */
	char process[TASK_COMM_LEN];
	/** @ring_bo: The ring's memory. */
	struct qnpu_bo *ring_bo;
	/** @doorbell_bo: The doorbell's page, for a user-mode stream. */
	struct qnpu_bo *doorbell_bo;
	/** @queue: Its submitted jobs, unless it is a user-mode stream. */
	struct qnpu_queue *queue;

	/** @link: In the device's streams. Under the device's lock. */
	struct list_head link;
	/** @on_chip: It exists on the chip. Under the device's lock. */
	bool on_chip;
	/** @connections: The number of its connections. Under the device's lock. */
	unsigned int connections;
	/** @watch: The watchdog's state. Under the device's lock. */
	struct qnpu_watch watch;
	/** @ring: The state of its ring. Under the rings' lock. */
	struct qnpu_ring_state ring;
};

struct qnpu_stream *qnpu_stream_lookup(struct qnpu_file *qfile, u32 handle);
void qnpu_stream_put(struct qnpu_stream *stream);
void qnpu_streams_close(struct drm_file *file);

void qnpu_stream_stop(struct qnpu_stream *stream, u32 status);
int qnpu_streams_reset(struct qnpu_device *qdev);
void qnpu_streams_end(struct qnpu_device *qdev, u32 status);

int qnpu_stream_create_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int qnpu_stream_destroy_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int qnpu_stream_state_ioctl(struct drm_device *drm, void *data, struct drm_file *file);
int qnpu_stream_wait_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

#endif

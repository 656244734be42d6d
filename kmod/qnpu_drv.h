/* SPDX-License-Identifier: GPL-2.0-only */
/* The DRM driver, and what it keeps for each open file. */
#ifndef QNPU_DRV_H
#define QNPU_DRV_H

#include <linux/xarray.h>

#include <drm/drm_file.h>

#include <qnpu/types.h>

struct drm_printer;
struct qnpu_stream;

/** struct qnpu_file - An open file. */
struct qnpu_file {
	/** @vm: Its address space. */
	struct qnpu_vm *vm;
	/** @streams: Its streams by handle. Its lock also protects the fields below. */
	struct xarray streams;
	/** @next_handle: Handles are allocated cyclically, so that a stale one is rejected. */
	u32 next_handle;
	/** @past_ns: Engine time used by its destroyed streams. */
	u64 past_ns[QNPU_ENGINE_COUNT];
	/** @shown_ns: The times that fdinfo last reported, which must never decrease. */
	u64 shown_ns[QNPU_ENGINE_COUNT];
};

static inline struct qnpu_file *to_qnpu_file(struct drm_file *file)
{
	return file->driver_priv;
}

extern const struct drm_driver qnpu_drm_driver;

/* qnpu_fdinfo.c */
void qnpu_fdinfo_keep_times(struct qnpu_file *qfile, struct qnpu_stream *stream);
void qnpu_fdinfo_show(struct drm_printer *p, struct drm_file *file);

/* qnpu_query.c */
int qnpu_query_ioctl(struct drm_device *drm, void *data, struct drm_file *file);

#endif

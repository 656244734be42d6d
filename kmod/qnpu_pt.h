/* SPDX-License-Identifier: GPL-2.0-only */
/* The page tables of one address space. The caller provides locking. */
#ifndef QNPU_PT_H
#define QNPU_PT_H

#include <linux/types.h>

struct device;
struct qnpu_bo;

/** struct qnpu_pt - A tree of page tables. */
struct qnpu_pt {
	/** @dev: The device that reads them. */
	struct device *dev;
	/** @root: The top table, or NULL after qnpu_pt_fini(). */
	struct qnpu_table *root;
	/** @retired: Tables that are unlinked, but that the chip may use until a flush. */
	struct qnpu_table *retired;
	/** @stale: A TLB flush is needed, because a valid entry has changed. */
	bool stale;
};

/** struct qnpu_pt_change - A range to map or to unmap. */
struct qnpu_pt_change {
	/** @va: Its start. */
	u64 va;
	/** @size: Its size. */
	u64 size;
	/** @bo: The buffer to map, or NULL to unmap. */
	const struct qnpu_bo *bo;
	/** @offset: Where in @bo the mapping starts. */
	u64 offset;
	/** @writable: The chip may write through the mapping. */
	bool writable;
};

int qnpu_pt_init(struct qnpu_pt *pt, struct device *dev);
void qnpu_pt_fini(struct qnpu_pt *pt);
u64 qnpu_pt_root(const struct qnpu_pt *pt);
int qnpu_pt_prepare(struct qnpu_pt *pt, const struct qnpu_pt_change *change);
void qnpu_pt_commit(struct qnpu_pt *pt, const struct qnpu_pt_change *change);
void qnpu_pt_flushed(struct qnpu_pt *pt);

#endif

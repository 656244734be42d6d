// SPDX-License-Identifier: GPL-2.0-only
/* Per-file engine and memory usage. See Documentation/gpu/drm-usage-stats.rst. */
#include "qnpu_bo.h"
#include "qnpu_drv.h"
#include "qnpu_stream.h"

static const char *const qnpu_engine_names[QNPU_ENGINE_COUNT] = {
	[QNPU_ENGINE_MME] = "mme",
	[QNPU_ENGINE_TPC] = "tpc",
	[QNPU_ENGINE_DMA0] = "dma0",
	[QNPU_ENGINE_DMA1] = "dma1",
	[QNPU_ENGINE_NIC] = "nic",
};

static void qnpu_fdinfo_add_times(u64 *sums, struct qnpu_stream *stream)
{
	u64 counters[QNPU_COUNTER_END];
	unsigned int i;

	qnpu_ring_counters(stream, counters);
	for (i = 0; i < QNPU_ENGINE_COUNT; i++)
		sums[i] += counters[QNPU_COUNTER_MME_NS + i];
}

/**
 * qnpu_fdinfo_keep_times() - Add a stream's engine times to its file's totals.
 * @qfile: The driver's state for the file.
 * @stream: The stream, which is being destroyed.
 */
void qnpu_fdinfo_keep_times(struct qnpu_file *qfile, struct qnpu_stream *stream)
{
	xa_lock(&qfile->streams);
	qnpu_fdinfo_add_times(qfile->past_ns, stream);
	xa_unlock(&qfile->streams);
}

static void qnpu_fdinfo_engines(struct drm_printer *p, struct qnpu_file *qfile)
{
	u64 ns[QNPU_ENGINE_COUNT];
	struct qnpu_stream *stream;
	unsigned long i;

	xa_lock(&qfile->streams);
	memcpy(ns, qfile->past_ns, sizeof(ns));
	xa_for_each(&qfile->streams, i, stream)
		qnpu_fdinfo_add_times(ns, stream);
	for (i = 0; i < QNPU_ENGINE_COUNT; i++) {
		ns[i] = max(ns[i], qfile->shown_ns[i]);
		qfile->shown_ns[i] = ns[i];
	}
	xa_unlock(&qfile->streams);

	for (i = 0; i < QNPU_ENGINE_COUNT; i++)
		drm_printf(p, "drm-engine-%s:\t%llu ns\n", qnpu_engine_names[i], ns[i]);
}

static bool qnpu_fdinfo_in_hbm(struct qnpu_bo *bo)
{
	return !(bo->extents[0].phys & QNPU_PHYS_HOST);
}

static void qnpu_fdinfo_memory(struct drm_printer *p, struct drm_file *file)
{
	struct drm_memory_stats hbm = {}, host = {};
	struct drm_gem_object *obj;
	int handle;

	spin_lock(&file->table_lock);
	idr_for_each_entry(&file->object_idr, obj, handle) {
		struct drm_memory_stats *stats = qnpu_fdinfo_in_hbm(to_qnpu_bo(obj)) ? &hbm : &host;

		if (drm_gem_object_is_shared_for_memory_stats(obj))
			stats->shared += obj->size;
		else
			stats->private += obj->size;
		stats->resident += obj->size;
	}
	spin_unlock(&file->table_lock);

	drm_print_memory_stats(p, &hbm, DRM_GEM_OBJECT_RESIDENT, "hbm");
	drm_print_memory_stats(p, &host, DRM_GEM_OBJECT_RESIDENT, "memory");
}

/**
 * qnpu_fdinfo_show() - Print a file's engine and memory usage.
 * @p: The printer.
 * @file: The DRM file.
 */
void qnpu_fdinfo_show(struct drm_printer *p, struct drm_file *file)
{
	qnpu_fdinfo_engines(p, to_qnpu_file(file));
	qnpu_fdinfo_memory(p, file);
}

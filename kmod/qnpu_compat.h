/* SPDX-License-Identifier: GPL-2.0-only */
/* Differences between kernel versions. Kbuild's test compiles set QNPU_HAVE_*. */
#ifndef QNPU_COMPAT_H
#define QNPU_COMPAT_H

#include <linux/mm.h>

#include <drm/gpu_scheduler.h>

#include "qnpu_features.h"

#ifdef QNPU_HAVE_PFN_T
#include <linux/pfn_t.h>
#endif

/* MODULE_IMPORT_NS() takes a bare name in older kernels and a string in newer ones. */
#define QNPU_IMPORT_NS(name) MODULE_INFO(import_ns, name)

/* A scheduler with one run queue and no timeout. */
static inline int qnpu_sched_init(struct drm_gpu_scheduler *sched,
				  const struct drm_sched_backend_ops *ops,
				  struct workqueue_struct *wq, u32 credits, struct device *dev)
{
#ifdef QNPU_HAVE_SCHED_INIT_ARGS
	const struct drm_sched_init_args args = {
		.ops = ops,
		.submit_wq = wq,
		.num_rqs = 1,
		.credit_limit = credits,
		.timeout = MAX_SCHEDULE_TIMEOUT,
		.name = KBUILD_MODNAME,
		.dev = dev,
	};

	return drm_sched_init(sched, &args);
#else
	return drm_sched_init(sched, ops, wq, 1, credits, 0, MAX_SCHEDULE_TIMEOUT, NULL, NULL,
			      KBUILD_MODNAME, dev);
#endif
}

static inline int qnpu_sched_job_init(struct drm_sched_job *job, struct drm_sched_entity *entity,
				      u64 client_id)
{
#ifdef QNPU_HAVE_SCHED_CLIENT_ID
	return drm_sched_job_init(job, entity, 1, NULL, client_id);
#else
	return drm_sched_job_init(job, entity, 1, NULL);
#endif
}

static inline vm_fault_t qnpu_insert_pfn_pmd(struct vm_fault *vmf, unsigned long pfn)
{
#if !defined(CONFIG_ARCH_SUPPORTS_PMD_PFNMAP)
	return VM_FAULT_FALLBACK;
#elif defined(QNPU_HAVE_PFN_T)
	/* PFN_DEV alone makes the entry special, as for vfio's BARs. */
	return vmf_insert_pfn_pmd(vmf, __pfn_to_pfn_t(pfn, PFN_DEV),
				  vmf->flags & FAULT_FLAG_WRITE);
#else
	return vmf_insert_pfn_pmd(vmf, pfn, vmf->flags & FAULT_FLAG_WRITE);
#endif
}

#endif

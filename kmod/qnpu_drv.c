// SPDX-License-Identifier: GPL-2.0-only
/* The DRM driver: files, and the table of ioctls. */
#include <linux/module.h>
#include <linux/slab.h>

#include <drm/drm_accel.h>
#include <drm/drm_drv.h>
#include <drm/drm_ioctl.h>

#include "qnpu_bo.h"
#include "qnpu_drv.h"
#include "qnpu_job.h"
#include "qnpu_link.h"
#include "qnpu_mmap.h"
#include "qnpu_prime.h"
#include "qnpu_stream.h"
#include "qnpu_vm.h"

static int qnpu_open(struct drm_device *drm, struct drm_file *file)
{
	struct qnpu_file *qfile;
	int idx;

	qfile = kzalloc(sizeof(*qfile), GFP_KERNEL_ACCOUNT);
	if (!qfile)
		return -ENOMEM;

	if (!drm_dev_enter(drm, &idx)) {
		kfree(qfile);
		return -ENODEV;
	}
	qfile->vm = qnpu_vm_create(to_qnpu_device(drm));
	drm_dev_exit(idx);
	if (!qfile->vm) {
		kfree(qfile);
		return -ENOMEM;
	}

	xa_init_flags(&qfile->streams, XA_FLAGS_ALLOC1);
	file->driver_priv = qfile;
	return 0;
}

static void qnpu_postclose(struct drm_device *drm, struct drm_file *file)
{
	struct qnpu_file *qfile = to_qnpu_file(file);

	qnpu_streams_close(file);
	qnpu_vm_destroy(qfile->vm);
	kfree(qfile);
}

/* Wraps a handler in drm_dev_enter() and drm_dev_exit(), so no error path can miss the exit. */
static int qnpu_enter(struct drm_device *drm, void *data, struct drm_file *file,
		      drm_ioctl_t *handler)
{
	int idx, ret;

	if (!drm_dev_enter(drm, &idx))
		return -ENODEV;

	ret = handler(drm, data, file);
	drm_dev_exit(idx);
	return ret;
}

#define QNPU_DEFINE_ENTERED(name) \
	static int qnpu_##name##_entered(struct drm_device *drm, void *data, \
					 struct drm_file *file) \
	{ \
		return qnpu_enter(drm, data, file, qnpu_##name##_ioctl); \
	}

QNPU_DEFINE_ENTERED(query)
QNPU_DEFINE_ENTERED(bo_create)
QNPU_DEFINE_ENTERED(bo_userptr)
QNPU_DEFINE_ENTERED(vm_bind)
QNPU_DEFINE_ENTERED(stream_create)
QNPU_DEFINE_ENTERED(port_state)

/* Only ioctls that create DMA mappings or resume the device need drm_dev_enter(). */
static const struct drm_ioctl_desc qnpu_ioctls[] = {
	DRM_IOCTL_DEF_DRV(QNPU_QUERY, qnpu_query_entered, 0),
	DRM_IOCTL_DEF_DRV(QNPU_BO_CREATE, qnpu_bo_create_entered, 0),
	DRM_IOCTL_DEF_DRV(QNPU_BO_MMAP_OFFSET, qnpu_bo_mmap_offset_ioctl, 0),
	DRM_IOCTL_DEF_DRV(QNPU_VM_BIND, qnpu_vm_bind_entered, 0),
	DRM_IOCTL_DEF_DRV(QNPU_STREAM_CREATE, qnpu_stream_create_entered, 0),
	DRM_IOCTL_DEF_DRV(QNPU_STREAM_DESTROY, qnpu_stream_destroy_ioctl, 0),
	DRM_IOCTL_DEF_DRV(QNPU_STREAM_STATE, qnpu_stream_state_ioctl, 0),
	DRM_IOCTL_DEF_DRV(QNPU_SUBMIT, qnpu_submit_ioctl, 0),
	DRM_IOCTL_DEF_DRV(QNPU_STREAM_WAIT, qnpu_stream_wait_ioctl, 0),
	DRM_IOCTL_DEF_DRV(QNPU_BO_USERPTR, qnpu_bo_userptr_entered, 0),
	DRM_IOCTL_DEF_DRV(QNPU_STREAM_CONNECT, qnpu_stream_connect_ioctl, 0),
	DRM_IOCTL_DEF_DRV(QNPU_PORT_STATE, qnpu_port_state_entered, 0),
};

static const struct file_operations qnpu_fops = {
	.owner = THIS_MODULE,
	DRM_ACCEL_FOPS,
	.get_unmapped_area = qnpu_mmap_get_area,
	.show_fdinfo = drm_show_fdinfo,
};

const struct drm_driver qnpu_drm_driver = {
	.driver_features = DRIVER_COMPUTE_ACCEL | DRIVER_GEM | DRIVER_SYNCOBJ |
			   DRIVER_SYNCOBJ_TIMELINE,
	.open = qnpu_open,
	.postclose = qnpu_postclose,
	.show_fdinfo = qnpu_fdinfo_show,
	.prime_handle_to_fd = qnpu_prime_handle_to_fd,
	.gem_prime_import = qnpu_prime_import,
	.ioctls = qnpu_ioctls,
	.num_ioctls = ARRAY_SIZE(qnpu_ioctls),
	.fops = &qnpu_fops,
	.name = KBUILD_MODNAME,
	.desc = "qnpu AI accelerator",
	.major = 1,
	.minor = 0,
};

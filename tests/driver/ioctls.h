/* SPDX-License-Identifier: MIT */
/*
 * One function for each ioctl. All return zero or an errno, and never fail the
 * test.
 */
#ifndef TESTS_DRIVER_IOCTLS_H
#define TESTS_DRIVER_IOCTLS_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#include "drm/qnpu_accel.h"
#include "qnpu/figures.h"
#include "qnpu/mmu.h"
#include "qnpu/stream.h"

#define PAGE QNPU_PAGE_SIZE
#define POINTER(p) ((uint64_t)(uintptr_t)(p))
#define ARRAY_OF(p, n) \
    ((struct drm_qnpu_array){ sizeof(*(p)), (n), POINTER(p) })

/* Restarts after a signal. */
int call(int fd, uint32_t request, void *arg);
/*
 * Calls an ioctl with an argument that is built from designated initialisers.
 */
#define CALL(fd, id, type, ...) \
    call(fd, DRM_IOCTL_QNPU_##id, &(struct drm_qnpu_##type){ __VA_ARGS__ })

int query(int fd, uint32_t type, void *answer, uint32_t size);
int bo_create(int fd, uint64_t size, uint32_t flags, uint32_t *handle);
int bo_userptr(int fd, void *pages, uint64_t size, uint32_t flags,
               uint32_t *handle);
int bo_offset(int fd, uint32_t handle, uint64_t *offset);
int bo_mmap(int fd, uint32_t handle, size_t size, int protection, void **map);
int bo_close(int fd, uint32_t handle);
int bo_export(int fd, uint32_t handle, uint32_t flags, int *dmabuf);
int bo_import(int fd, int dmabuf, uint32_t *handle);

int bind_op(int fd, struct drm_qnpu_bind_op op);
int vm_map(int fd, uint32_t handle, uint64_t va, uint64_t size, uint32_t flags);
int vm_unmap(int fd, uint64_t va, uint64_t size);

int stream_create(int fd, uint32_t *stream);
int stream_destroy(int fd, uint32_t stream);
int stream_wait(int fd, uint32_t stream, uint64_t completed,
                int64_t timeout_ns);

int syncobj_create(int fd, uint32_t *syncobj);
int syncobj_destroy(int fd, uint32_t syncobj);
/* Gives ETIME at the end of the timeout. */
int syncobj_wait(int fd, uint32_t syncobj, uint64_t point, int64_t timeout_ns);
int syncobj_export(int fd, uint32_t syncobj, int *sync_file);
int syncobj_import(int fd, uint32_t syncobj, int sync_file);

/* Gives the fence's own error, or EINPROGRESS until it has signalled. */
int sync_file_error(int sync_file);
/* The same for a binary syncobj, after waiting for it. */
int syncobj_error(int fd, uint32_t syncobj, int64_t timeout_ns);

/* A user-mode stream as its program sees it. */
struct user_stream {
    uint32_t handle;
    uint32_t slots;
    uint64_t queued;
    volatile struct qnpu_ring *ring;
    volatile uint32_t *doorbell;
};

int user_stream_create(int fd, uint32_t priority, struct user_stream *stream);
void user_stream_queue(struct user_stream *stream, const struct qnpu_job *job);
void user_stream_unmap(struct user_stream *stream);

#endif

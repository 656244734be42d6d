/* SPDX-License-Identifier: MIT */
/*
 * One function for each ioctl. All return zero or an errno, and never fail the
 * test.
 */
#include "ioctls.h"

#include <linux/sync_file.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "suite.h"

int call(int fd, uint32_t request, void *arg)
{
    while (ioctl(fd, request, arg) < 0) {
        if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

int query(int fd, uint32_t type, void *answer, uint32_t size)
{
    return CALL(fd, QUERY, query, type, size, POINTER(answer));
}

int bo_create(int fd, uint64_t size, uint32_t flags, uint32_t *handle)
{
    struct drm_qnpu_bo_create arg = { .size = size, .flags = flags };
    int error = call(fd, DRM_IOCTL_QNPU_BO_CREATE, &arg);

    *handle = arg.handle;
    return error;
}

int bo_userptr(int fd, void *pages, uint64_t size, uint32_t flags,
               uint32_t *handle)
{
    struct drm_qnpu_bo_userptr arg = { POINTER(pages), size, flags, 0 };
    int error = call(fd, DRM_IOCTL_QNPU_BO_USERPTR, &arg);

    *handle = arg.handle;
    return error;
}

int bo_offset(int fd, uint32_t handle, uint64_t *offset)
{
    struct drm_qnpu_bo_mmap_offset arg = { .handle = handle };
    int error = call(fd, DRM_IOCTL_QNPU_BO_MMAP_OFFSET, &arg);

    *offset = arg.offset;
    return error;
}

static int map_at(int fd, uint64_t offset, size_t size, int protection,
                  void **map)
{
    void *at = mmap(NULL, size, protection, MAP_SHARED, fd, offset);

    *map = at == MAP_FAILED ? NULL : at;
    return *map ? 0 : errno;
}

int bo_mmap(int fd, uint32_t handle, size_t size, int protection, void **map)
{
    uint64_t offset;
    int error = bo_offset(fd, handle, &offset);

    return error ? error : map_at(fd, offset, size, protection, map);
}

int bo_close(int fd, uint32_t handle)
{
    struct drm_gem_close arg = { .handle = handle };

    return call(fd, DRM_IOCTL_GEM_CLOSE, &arg);
}

int bo_export(int fd, uint32_t handle, uint32_t flags, int *dmabuf)
{
    struct drm_prime_handle arg = { handle, flags, -1 };
    int error = call(fd, DRM_IOCTL_PRIME_HANDLE_TO_FD, &arg);

    *dmabuf = arg.fd;
    return error;
}

int bo_import(int fd, int dmabuf, uint32_t *handle)
{
    struct drm_prime_handle arg = { .fd = dmabuf };
    int error = call(fd, DRM_IOCTL_PRIME_FD_TO_HANDLE, &arg);

    *handle = arg.handle;
    return error;
}

int bind_op(int fd, struct drm_qnpu_bind_op op)
{
    return CALL(fd, VM_BIND, vm_bind, .ops = ARRAY_OF(&op, 1));
}

int vm_map(int fd, uint32_t handle, uint64_t va, uint64_t size, uint32_t flags)
{
    return bind_op(fd, (struct drm_qnpu_bind_op){ .type = DRM_QNPU_BIND_MAP,
                                                  .flags = flags,
                                                  .handle = handle,
                                                  .va = va,
                                                  .size = size });
}

int vm_unmap(int fd, uint64_t va, uint64_t size)
{
    return bind_op(fd, (struct drm_qnpu_bind_op){ .type = DRM_QNPU_BIND_UNMAP,
                                                  .va = va,
                                                  .size = size });
}

int stream_create(int fd, uint32_t *stream)
{
    struct drm_qnpu_stream_create arg = { 0 };
    int error = call(fd, DRM_IOCTL_QNPU_STREAM_CREATE, &arg);

    *stream = arg.handle;
    return error;
}

int stream_destroy(int fd, uint32_t stream)
{
    return CALL(fd, STREAM_DESTROY, stream_destroy, .handle = stream);
}

int stream_wait(int fd, uint32_t stream, uint64_t completed, int64_t timeout_ns)
{
    return CALL(fd, STREAM_WAIT, stream_wait, stream, 0, completed,
                now_ns() + timeout_ns);
}

int syncobj_create(int fd, uint32_t *syncobj)
{
    struct drm_syncobj_create arg = { 0 };
    int error = call(fd, DRM_IOCTL_SYNCOBJ_CREATE, &arg);

    *syncobj = arg.handle;
    return error;
}

int syncobj_destroy(int fd, uint32_t syncobj)
{
    struct drm_syncobj_destroy arg = { .handle = syncobj };

    return call(fd, DRM_IOCTL_SYNCOBJ_DESTROY, &arg);
}

int syncobj_wait(int fd, uint32_t syncobj, uint64_t point, int64_t timeout_ns)
{
    struct drm_syncobj_timeline_wait arg = {
        .handles = POINTER(&syncobj),
        .points = POINTER(&point),
        .timeout_nsec = now_ns() + timeout_ns,
        .count_handles = 1,
    };

    return call(fd, DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT, &arg);
}

int syncobj_export(int fd, uint32_t syncobj, int *sync_file)
{
    struct drm_syncobj_handle arg = {
        .handle = syncobj,
        .flags = DRM_SYNCOBJ_HANDLE_TO_FD_FLAGS_EXPORT_SYNC_FILE,
        .fd = -1,
    };
    int error = call(fd, DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD, &arg);

    *sync_file = arg.fd;
    return error;
}

int syncobj_import(int fd, uint32_t syncobj, int sync_file)
{
    struct drm_syncobj_handle arg = {
        .handle = syncobj,
        .flags = DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE,
        .fd = sync_file,
    };

    return call(fd, DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE, &arg);
}

int sync_file_error(int sync_file)
{
    /* Asking for the fence's details makes the kernel fetch its names. */
    struct sync_fence_info fence;
    struct sync_file_info info = { .num_fences = 1,
                                   .sync_fence_info = POINTER(&fence) };
    int error = call(sync_file, SYNC_IOC_FILE_INFO, &info);

    if (error) {
        return error;
    }
    if (!info.status) {
        return EINPROGRESS;
    }
    return info.status < 0 ? -info.status : 0;
}

int syncobj_error(int fd, uint32_t syncobj, int64_t timeout_ns)
{
    int error = syncobj_wait(fd, syncobj, 0, timeout_ns), sync_file;

    if (error) {
        return error == ETIME ? EINPROGRESS : error;
    }
    error = syncobj_export(fd, syncobj, &sync_file);
    if (!error) {
        error = sync_file_error(sync_file);
        close(sync_file);
    }
    return error;
}

static size_t ring_size(const struct user_stream *stream)
{
    return QNPU_RING_JOBS_OFFSET + stream->slots * sizeof(struct qnpu_job);
}

int user_stream_create(int fd, uint32_t priority, struct user_stream *stream)
{
    struct drm_qnpu_stream_create arg = { .flags = DRM_QNPU_STREAM_USER_MODE,
                                          .priority = priority };
    int error = call(fd, DRM_IOCTL_QNPU_STREAM_CREATE, &arg);
    void *ring = NULL, *doorbell = NULL;

    *stream =
        (struct user_stream){ .handle = arg.handle, .slots = arg.ring_jobs };
    if (!error) {
        error = map_at(fd, arg.ring_offset, ring_size(stream),
                       PROT_READ | PROT_WRITE, &ring);
    }
    if (!error) {
        error = map_at(fd, arg.doorbell_offset, PAGE, PROT_WRITE, &doorbell);
    }
    stream->ring = ring;
    stream->doorbell = doorbell;
    return error;
}

void user_stream_queue(struct user_stream *stream, const struct qnpu_job *job)
{
    struct qnpu_job *slots =
        (struct qnpu_job *)((char *)stream->ring + QNPU_RING_JOBS_OFFSET);

    slots[stream->queued++ % stream->slots] = *job;
    atomic_thread_fence(memory_order_seq_cst);
    *stream->doorbell = stream->queued;
}

void user_stream_unmap(struct user_stream *stream)
{
    if (stream->ring) {
        munmap((void *)stream->ring, ring_size(stream));
    }
    if (stream->doorbell) {
        munmap((void *)stream->doorbell, PAGE);
    }
}

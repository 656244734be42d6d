/* SPDX-License-Identifier: MIT */
/* The drm backend: the kernel's driver, through /dev/accel. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xf86drm.h>

#include "backend/drm-nodes.h"
#include "qnpu/regs.h"
#include "util/error.h"

struct drm_file {
    int fd;

    /*
     * Importing a buffer that the file already has returns the same GEM handle,
     * and the kernel does not count references to handles. So @users counts
     * them, for buffers that were exported or imported. @lock protects it, and
     * every import and close of a handle.
     */
    pthread_mutex_t lock;
    uint32_t *users;
    size_t handle_slots;
};

struct drm_memory {
    struct backend_memory base;
    struct drm_file *file;
    uint32_t handle;
    /* The dma-buf that it was imported from, or -1. */
    int dma_buf;
    int protection;
};

struct drm_stream {
    struct backend_stream base;
    struct drm_file *file;
    /* Set to zero, which the driver rejects, once the stream is stopped. */
    _Atomic uint32_t handle;
    /*
     * Timeline point N + 1 signals the end of job N. A user-mode stream has a
     * doorbell instead.
     */
    uint32_t timeline;
    volatile uint32_t *doorbell;
};

static int call(const struct drm_file *file, unsigned long request, void *args)
{
    /* drmIoctl() repeats a call that a signal interrupted. */
    return drmIoctl(file->fd, (unsigned)request, args) ? -errno : 0;
}

static int map(int fd, uint64_t offset, uint64_t size, int protection,
               void **data)
{
    void *at;

    if (size != (size_t)size) {
        return -ENOMEM;
    }
    at = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);
    if (at == MAP_FAILED) {
        return -errno;
    }
    *data = at;
    return 0;
}

static enum accel_status open_node(const char *path, int *fd)
{
    drmVersion *version;
    bool ours;

    *fd = TEMP_FAILURE_RETRY(open(path, O_RDWR | O_CLOEXEC));
    if (*fd < 0 && (errno == EACCES || errno == EPERM)) {
        return error_set(ACCEL_ERROR_SYSTEM,
                         "no permission to open %s: join the group that owns "
                         "it, or set ACCEL_BACKEND=sim",
                         path);
    }
    if (*fd < 0) {
        return error_from_errno(-errno, "cannot open %s", path);
    }

    /* After a hot-unplug, the name may have gone to another driver. */
    version = drmGetVersion(*fd);
    ours = version && !strcmp(version->name, DRIVER_NAME);
    drmFreeVersion(version);
    if (!ours) {
        close(*fd);
        return error_set(ACCEL_ERROR_NO_DEVICE,
                         "%s does not answer as a qnpu device", path);
    }
    return ACCEL_OK;
}

static enum accel_status drm_open(unsigned index,
                                  struct backend_device **device)
{
    struct backend_node node;
    struct drm_file *file;
    int fd;

    TRY(drm_find_node(index, &node));
    TRY(open_node(node.path, &fd));

    file = calloc(1, sizeof(*file));
    if (!file) {
        close(fd);
        return error_no_memory();
    }
    file->fd = fd;
    pthread_mutex_init(&file->lock, NULL);
    *device = (struct backend_device *)file;
    return ACCEL_OK;
}

static void drm_close(struct backend_device *device)
{
    struct drm_file *file = (struct drm_file *)device;

    close(file->fd);
    pthread_mutex_destroy(&file->lock);
    free(file->users);
    free(file);
}

static int drm_query(struct backend_device *device,
                     enum drm_qnpu_query_type type, void *answer, uint32_t size)
{
    struct drm_qnpu_query args = { type, size, (uintptr_t)answer };

    return call((struct drm_file *)device, DRM_IOCTL_QNPU_QUERY, &args);
}

static int drm_port_state(struct backend_device *device,
                          struct drm_qnpu_port_state *state)
{
    return call((struct drm_file *)device, DRM_IOCTL_QNPU_PORT_STATE, state);
}

static struct drm_memory *memory_new(struct backend_device *device,
                                     uint64_t size)
{
    struct drm_memory *memory = calloc(1, sizeof(*memory));

    if (memory) {
        memory->base.size = size;
        memory->file = (struct drm_file *)device;
        memory->dma_buf = -1;
        memory->protection = PROT_READ | PROT_WRITE;
    }
    return memory;
}

static void drm_memory_free(struct backend_memory *base)
{
    struct drm_memory *memory = (struct drm_memory *)base;
    struct drm_file *file = memory->file;
    uint32_t handle = memory->handle;

    pthread_mutex_lock(&file->lock);
    if (handle && (handle >= file->handle_slots || !file->users[handle] ||
                   !--file->users[handle])) {
        drmCloseBufferHandle(file->fd, handle);
    }
    pthread_mutex_unlock(&file->lock);
    if (memory->dma_buf >= 0) {
        close(memory->dma_buf);
    }
    free(memory);
}

static int memory_finish(struct drm_memory *memory, int err,
                         struct backend_memory **result)
{
    if (err) {
        drm_memory_free(&memory->base);
    } else {
        *result = &memory->base;
    }
    return err;
}

static int drm_memory_create(struct backend_device *device, uint64_t size,
                             uint32_t flags, struct backend_memory **result)
{
    struct drm_qnpu_bo_create args = { .size = size, .flags = flags };
    struct drm_memory *memory = memory_new(device, size);
    int err;

    if (!memory) {
        return -ENOMEM;
    }
    err = call(memory->file, DRM_IOCTL_QNPU_BO_CREATE, &args);
    memory->handle = err ? 0 : args.handle;
    return memory_finish(memory, err, result);
}

static int drm_memory_wrap(struct backend_device *device, void *data,
                           uint64_t size, uint32_t flags,
                           struct backend_memory **result)
{
    struct drm_qnpu_bo_userptr args = { (uintptr_t)data, size, flags, 0 };
    struct drm_memory *memory = memory_new(device, size);
    int err;

    if (!memory) {
        return -ENOMEM;
    }
    err = call(memory->file, DRM_IOCTL_QNPU_BO_USERPTR, &args);
    memory->handle = err ? 0 : args.handle;
    return memory_finish(memory, err, result);
}

/* Makes room to count the users of @handle. The file is locked. */
static int make_handle_slot(struct drm_file *file, uint32_t handle)
{
    size_t slots = 2 * (size_t)handle;
    uint32_t *users;

    if (handle < file->handle_slots) {
        return 0;
    }
    users = reallocarray(file->users, slots, sizeof(*users));
    if (!users) {
        return -ENOMEM;
    }
    memset(users + file->handle_slots, 0,
           (slots - file->handle_slots) * sizeof(*users));
    file->users = users;
    file->handle_slots = slots;
    return 0;
}

static int import_dma_buf(struct drm_memory *memory, int fd)
{
    struct drm_file *file = memory->file;
    off_t size;
    int err;

    pthread_mutex_lock(&file->lock);
    err = drmPrimeFDToHandle(file->fd, fd, &memory->handle)
              ? -errno
              : make_handle_slot(file, memory->handle);
    if (!err) {
        file->users[memory->handle]++;
    }
    pthread_mutex_unlock(&file->lock);
    if (err) {
        return err;
    }

    memory->dma_buf = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    size = memory->dma_buf < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (size < 0) {
        return -errno;
    }
    memory->base.size = size;
    return 0;
}

static int drm_memory_import(struct backend_device *device, int fd,
                             uint32_t flags, struct backend_memory **result)
{
    struct drm_memory *memory = memory_new(device, 0);

    if (!memory) {
        return -ENOMEM;
    }
    if (flags & DRM_QNPU_BO_READ_ONLY) {
        memory->protection = PROT_READ;
    }
    return memory_finish(memory, import_dma_buf(memory, fd), result);
}

static int drm_memory_export(struct backend_memory *base, int *fd)
{
    struct drm_memory *memory = (struct drm_memory *)base;
    struct drm_file *file = memory->file;
    int err;

    /* From now on an import may give this handle a second user. */
    pthread_mutex_lock(&file->lock);
    err = make_handle_slot(file, memory->handle);
    if (!err && !file->users[memory->handle]) {
        file->users[memory->handle] = 1;
    }
    pthread_mutex_unlock(&file->lock);
    if (!err && drmPrimeHandleToFD(file->fd, memory->handle,
                                   DRM_CLOEXEC | DRM_RDWR, fd)) {
        err = -errno;
    }
    return err;
}

static int drm_memory_map(struct backend_memory *base, void **data)
{
    struct drm_memory *memory = (struct drm_memory *)base;
    struct drm_qnpu_bo_mmap_offset args = { .handle = memory->handle };
    int err;

    if (memory->dma_buf >= 0) {
        return map(memory->dma_buf, 0, base->size, memory->protection, data);
    }
    err = call(memory->file, DRM_IOCTL_QNPU_BO_MMAP_OFFSET, &args);
    return err ? err
               : map(memory->file->fd, args.offset, base->size,
                     memory->protection, data);
}

static void drm_memory_unmap(struct backend_memory *memory, void *data)
{
    munmap(data, memory->size);
}

static int drm_memory_check(struct backend_memory *base)
{
    struct drm_memory *memory = (struct drm_memory *)base;
    struct drm_qnpu_bo_mmap_offset args = { .handle = memory->handle };

    return call(memory->file, DRM_IOCTL_QNPU_BO_MMAP_OFFSET, &args);
}

static int vm_bind(struct drm_memory *memory, struct drm_qnpu_bind_op op)
{
    struct drm_qnpu_vm_bind args = { .ops = { sizeof(op), 1, (uintptr_t)&op } };

    op.size = memory->base.size;
    return call(memory->file, DRM_IOCTL_QNPU_VM_BIND, &args);
}

static int drm_bind(struct backend_memory *base, uint64_t va, bool read_only)
{
    struct drm_memory *memory = (struct drm_memory *)base;
    struct drm_qnpu_bind_op op = {
        .type = DRM_QNPU_BIND_MAP,
        .flags = read_only ? DRM_QNPU_BIND_READ_ONLY : 0,
        .handle = memory->handle,
        .va = va,
    };

    return vm_bind(memory, op);
}

static void drm_unbind(struct backend_memory *memory, uint64_t va)
{
    struct drm_qnpu_bind_op op = { .type = DRM_QNPU_BIND_UNMAP, .va = va };

    /*
     * If this fails, the next bind at this address or closing the file unbinds.
     */
    vm_bind((struct drm_memory *)memory, op);
}

static size_t ring_size(const struct backend_stream *stream)
{
    return QNPU_RING_JOBS_OFFSET + stream->ring_jobs * sizeof(struct qnpu_job);
}

static void drm_stream_stop(struct backend_stream *base)
{
    struct drm_stream *stream = (struct drm_stream *)base;
    struct drm_qnpu_stream_destroy args = {
        .handle = atomic_exchange(&stream->handle, 0),
    };

    call(stream->file, DRM_IOCTL_QNPU_STREAM_DESTROY, &args);
}

static void drm_stream_free(struct backend_stream *base)
{
    struct drm_stream *stream = (struct drm_stream *)base;

    if (base->ring) {
        munmap(base->ring, ring_size(base));
    }
    if (stream->doorbell) {
        munmap((void *)stream->doorbell, QNPU_DOORBELL_STRIDE);
    }
    if (stream->timeline) {
        drmSyncobjDestroy(stream->file->fd, stream->timeline);
    }
    free(stream);
}

static int map_ring(struct drm_stream *stream,
                    const struct drm_qnpu_stream_create *args)
{
    void *ring = NULL, *doorbell = NULL;
    int fd = stream->file->fd;
    int err;

    stream->base.ring_jobs = args->ring_jobs;
    err = map(fd, args->ring_offset, ring_size(&stream->base),
              PROT_READ | PROT_WRITE, &ring);
    if (!err) {
        err = map(fd, args->doorbell_offset, QNPU_DOORBELL_STRIDE, PROT_WRITE,
                  &doorbell);
    }
    stream->base.ring = ring;
    stream->doorbell = doorbell;
    return err;
}

static int drm_stream_create(struct backend_device *device,
                             const struct drm_qnpu_stream_create *request,
                             struct backend_stream **result)
{
    struct drm_stream *stream = calloc(1, sizeof(*stream));
    struct drm_qnpu_stream_create args = *request;
    int err;

    if (!stream) {
        return -ENOMEM;
    }
    stream->file = (struct drm_file *)device;
    err = call(stream->file, DRM_IOCTL_QNPU_STREAM_CREATE, &args);
    if (err) {
        free(stream);
        return err;
    }
    stream->handle = args.handle;

    if (args.flags & DRM_QNPU_STREAM_USER_MODE) {
        err = map_ring(stream, &args);
    } else if (drmSyncobjCreate(stream->file->fd, 0, &stream->timeline)) {
        err = -errno;
    }
    if (err) {
        drm_stream_stop(&stream->base);
        drm_stream_free(&stream->base);
        return err;
    }
    *result = &stream->base;
    return 0;
}

static int drm_stream_state(struct backend_stream *base,
                            struct drm_qnpu_stream_state *state,
                            uint64_t *counters)
{
    struct drm_stream *stream = (struct drm_stream *)base;

    *state = (struct drm_qnpu_stream_state){ .handle = stream->handle };
    if (counters) {
        state->counters = (struct drm_qnpu_array){
            sizeof(*counters),
            QNPU_COUNTER_END,
            (uintptr_t)counters,
        };
    }
    return call(stream->file, DRM_IOCTL_QNPU_STREAM_STATE, state);
}

static int drm_stream_wait(struct backend_stream *base, uint64_t completed,
                           int64_t deadline)
{
    struct drm_stream *stream = (struct drm_stream *)base;
    struct drm_qnpu_stream_wait args = {
        .handle = stream->handle,
        .completed = completed,
        .deadline_ns = deadline,
    };

    return call(stream->file, DRM_IOCTL_QNPU_STREAM_WAIT, &args);
}

static int drm_stream_connect(struct backend_stream *base,
                              const struct drm_qnpu_stream_connect *request)
{
    struct drm_stream *stream = (struct drm_stream *)base;
    struct drm_qnpu_stream_connect args = *request;

    args.handle = stream->handle;
    return call(stream->file, DRM_IOCTL_QNPU_STREAM_CONNECT, &args);
}

static int drm_submit(struct backend_stream *base,
                      const struct backend_job *job)
{
    struct drm_stream *stream = (struct drm_stream *)base;
    struct drm_qnpu_sync syncs[2];
    struct drm_qnpu_submit args = {
        .stream = stream->handle,
        .commands = { sizeof(*job->commands), job->command_count,
                      (uintptr_t)job->commands },
        .syncs = { sizeof(*syncs), 0, (uintptr_t)syncs },
        .params_va = job->params,
        .param_count = job->param_count,
    };

    if (job->after) {
        syncs[args.syncs.count++] = (struct drm_qnpu_sync){
            .handle = ((struct drm_stream *)job->after)->timeline,
            .point = job->after_job + 1,
        };
    }
    if (job->awaited) {
        syncs[args.syncs.count++] = (struct drm_qnpu_sync){
            .handle = stream->timeline,
            .flags = DRM_QNPU_SYNC_SIGNAL,
            .point = job->number + 1,
        };
    }
    return call(stream->file, DRM_IOCTL_QNPU_SUBMIT, &args);
}

static void drm_doorbell(struct backend_stream *base, uint64_t submitted)
{
    /* A full barrier, so that the chip sees the job before the doorbell. */
    __sync_synchronize();
    *((struct drm_stream *)base)->doorbell = (uint32_t)submitted;
}

const struct backend drm_backend = {
    .name = "drm",
    .count = drm_count,
    .survey = drm_survey,
    .reset = drm_reset,
    .open = drm_open,
    .close = drm_close,
    .query = drm_query,
    .port_state = drm_port_state,
    .memory_create = drm_memory_create,
    .memory_wrap = drm_memory_wrap,
    .memory_import = drm_memory_import,
    .memory_export = drm_memory_export,
    .memory_free = drm_memory_free,
    .memory_map = drm_memory_map,
    .memory_unmap = drm_memory_unmap,
    .memory_check = drm_memory_check,
    .bind = drm_bind,
    .unbind = drm_unbind,
    .stream_create = drm_stream_create,
    .stream_stop = drm_stream_stop,
    .stream_free = drm_stream_free,
    .stream_state = drm_stream_state,
    .stream_wait = drm_stream_wait,
    .stream_connect = drm_stream_connect,
    .submit = drm_submit,
    .doorbell = drm_doorbell,
};

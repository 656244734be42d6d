/* SPDX-License-Identifier: MIT */
/* Buffers: memory, its address on the chip, and the CPU's access to it. */
#include "runtime/buffer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "qnpu/mmu.h"
#include "runtime/capture.h"
#include "runtime/pool.h"
#include "runtime/queue.h"

/* Unmapped after each buffer, so that an overrun faults. */
#define GUARD_SIZE QNPU_PAGE_SIZE

/*
 * Linux allows a process 65,530 mappings. Once buffers hold this many, reads
 * and writes unmap the buffer again afterwards.
 */
#define KEPT_MAPPINGS_MAX 16384

static atomic_uint kept_mappings;

static uint64_t whole_pages(uint64_t size)
{
    return (size + QNPU_PAGE_SIZE - 1) & QNPU_PHYS_ADDR_MASK;
}

static enum accel_status check_size(const struct accel_device *device,
                                    uint64_t size)
{
    if (size >= device->addresses.end - device->addresses.start) {
        return error_set(ACCEL_ERROR_NO_MEMORY,
                         "a buffer of %" PRIu64
                         " bytes is larger than the device's address space",
                         size);
    }
    return ACCEL_OK;
}

static enum accel_status check_flags(uint32_t flags)
{
    if (flags & ~ACCEL_BUFFER_READ_ONLY) {
        return error_set(ACCEL_ERROR_INVALID, "unknown buffer flags %#" PRIx32,
                         flags & ~ACCEL_BUFFER_READ_ONLY);
    }
    return ACCEL_OK;
}

static void release_address(struct accel_device *device, struct range *va)
{
    pthread_mutex_lock(&device->addresses_lock);
    range_free(&device->addresses, va);
    pthread_mutex_unlock(&device->addresses_lock);
}

static int bind(struct accel_buffer *buffer)
{
    struct accel_device *device = buffer->device;
    uint64_t size = whole_pages(buffer->size) + GUARD_SIZE;
    int err = 0;

    pthread_mutex_lock(&device->addresses_lock);
    if (buffer->va.start) {
        buffer->va.size = size;
        range_insert(&device->addresses, &buffer->va);
    } else if (!range_alloc(&device->addresses, &buffer->va, size)) {
        err = -ENOMEM;
    }
    pthread_mutex_unlock(&device->addresses_lock);

    if (!err && buffer->memory) {
        err = device->ops->bind(buffer->memory, buffer->va.start,
                                buffer->read_only);
        if (err) {
            release_address(device, &buffer->va);
        }
    }
    return err;
}

/*
 * Binds @memory at @address, or anywhere if that is zero. The buffer takes
 * ownership of @memory, which is freed on failure.
 */
static int buffer_new(struct accel_device *device,
                      struct backend_memory *memory, uint64_t address,
                      uint64_t size, bool read_only,
                      struct accel_buffer **result)
{
    struct accel_buffer *buffer = calloc(1, sizeof(*buffer));
    int err = -ENOMEM;

    if (buffer) {
        buffer->refs = 1;
        buffer->device = device;
        buffer->va.start = address;
        buffer->size = size;
        buffer->memory = memory;
        buffer->read_only = read_only;
        err = bind(buffer);
    }
    if (err) {
        if (memory) {
            device->ops->memory_free(memory);
        }
        free(buffer);
        return err;
    }
    device_get(device);
    *result = buffer;
    return 0;
}

static int try_allocate(struct accel_device *device, uint32_t flags,
                        uint64_t address, uint64_t size, bool read_only,
                        struct accel_buffer **buffer)
{
    struct backend_memory *memory = NULL;
    int err = 0;

    if (size) {
        err = device->ops->memory_create(device->backend, whole_pages(size),
                                         flags, &memory);
    }
    return err ? err
               : buffer_new(device, memory, address, size, read_only, buffer);
}

static int allocate_once(struct accel_device *device, enum accel_memory memory,
                         uint64_t size, bool read_only,
                         struct accel_buffer **buffer)
{
    bool host = memory == ACCEL_MEMORY_HOST;
    int err = try_allocate(device, host ? DRM_QNPU_BO_HOST : 0, 0, size,
                           read_only, buffer);

    if (!err && device->capture) {
        capture_buffer(*buffer, host);
    }
    return err;
}

enum accel_status buffer_explain(struct accel_device *device,
                                 enum accel_memory memory, uint64_t size,
                                 int err)
{
    struct drm_qnpu_memory_info info;

    if (err == -ENOMEM && memory == ACCEL_MEMORY_HBM &&
        !device->ops->query(device->backend, DRM_QNPU_QUERY_MEMORY, &info,
                            sizeof(info))) {
        bool capped = info.hbm_available + info.hbm_used + info.hbm_retired <
                      info.hbm_total;

        return error_set(ACCEL_ERROR_NO_MEMORY,
                         "cannot allocate %" PRIu64 " bytes of HBM: %" PRIu64
                         " of %" PRIu64 " are available%s",
                         size, (uint64_t)info.hbm_available,
                         (uint64_t)info.hbm_total,
                         capped ? " under the device's host-memory limit" : "");
    }
    return error_from_errno(err, "cannot allocate %" PRIu64 " bytes of %s",
                            size,
                            memory == ACCEL_MEMORY_HBM ? "HBM" : "host memory");
}

enum accel_status buffer_check_request(const struct accel_device *device,
                                       enum accel_memory memory, uint64_t size)
{
    if (memory != ACCEL_MEMORY_HBM && memory != ACCEL_MEMORY_HOST) {
        return error_set(ACCEL_ERROR_INVALID, "unknown kind of memory %d",
                         (int)memory);
    }
    return check_size(device, size);
}

static enum accel_status allocate(struct accel_device *device,
                                  enum accel_memory memory, uint64_t size,
                                  bool read_only, struct accel_buffer **buffer)
{
    unsigned step = 0;
    int err;

    TRY(buffer_check_request(device, memory, size));
    do {
        err = allocate_once(device, memory, size, read_only, buffer);
    } while (err == -ENOMEM && pool_reclaim(device, step++));
    return err ? buffer_explain(device, memory, size, err) : ACCEL_OK;
}

enum accel_status accel_buffer_create(struct accel_device *device,
                                      enum accel_memory memory, uint64_t size,
                                      struct accel_buffer **buffer)
{
    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(device);
    TRY(device_enter(device));
    return allocate(device, memory, size, false, buffer);
}

int buffer_create_slab(struct accel_device *device, enum accel_memory memory,
                       uint64_t size, struct accel_buffer **buffer)
{
    int err = allocate_once(device, memory, size, false, buffer);

    if (!err) {
        (*buffer)->host_slab = memory == ACCEL_MEMORY_HOST;
    }
    return err;
}

enum accel_status buffer_create_at(struct accel_device *device,
                                   uint64_t address, uint64_t size, bool host,
                                   bool read_only, struct accel_buffer **buffer)
{
    uint64_t span = whole_pages(size) + GUARD_SIZE;
    int err;

    TRY(check_size(device, size));
    if (address == 0 || address % QNPU_PAGE_SIZE ||
        address > device->addresses.end - span ||
        !range_is_free(&device->addresses, address, span)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "there is no room for a buffer of %" PRIu64
                         " bytes at 0x%" PRIx64,
                         size, address);
    }
    err = try_allocate(device, host ? DRM_QNPU_BO_HOST : 0, address, size,
                       read_only, buffer);
    return err ? error_from_errno(err, "cannot allocate %" PRIu64 " bytes",
                                  size)
               : ACCEL_OK;
}

enum accel_status accel_buffer_wrap(struct accel_device *device, void *data,
                                    uint64_t size, uint32_t flags,
                                    struct accel_buffer **buffer)
{
    bool read_only = flags & ACCEL_BUFFER_READ_ONLY;
    struct backend_memory *memory = NULL;
    int err = 0;

    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(device);
    REQUIRE(data);
    TRY(device_enter(device));
    TRY(check_flags(flags));
    TRY(check_size(device, size));
    if ((uintptr_t)data % QNPU_PAGE_SIZE) {
        return error_set(ACCEL_ERROR_INVALID,
                         "cannot wrap memory at %p: the address must be a "
                         "multiple of %llu",
                         data, QNPU_PAGE_SIZE);
    }

    if (size) {
        err = device->ops->memory_wrap(device->backend, data, whole_pages(size),
                                       read_only ? DRM_QNPU_BO_READ_ONLY : 0,
                                       &memory);
    }
    if (err == -EFAULT) {
        return error_set(ACCEL_ERROR_INVALID,
                         "cannot wrap %" PRIu64 " bytes at %p: not all of them "
                         "are ordinary, %s memory",
                         size, data, read_only ? "readable" : "writable");
    }
    if (err == -ENOMEM || err == -EPERM) {
        return error_set(ACCEL_ERROR_NO_MEMORY,
                         "cannot pin %" PRIu64 " bytes at %p: raise the limit "
                         "on locked memory (ulimit -l)",
                         size, data);
    }
    if (!err) {
        err = buffer_new(device, memory, 0, size, read_only, buffer);
    }
    if (err) {
        return error_from_errno(err, "cannot wrap %" PRIu64 " bytes at %p",
                                size, data);
    }
    (*buffer)->wrapped = true;
    (*buffer)->data = data;
    if (device->capture) {
        capture_buffer(*buffer, true);
        capture_watch(*buffer, CAPTURE_WRAPPED);
    }
    return ACCEL_OK;
}

static enum accel_status check_dma_bufs(const struct accel_device *device)
{
    TRY(device_enter(device));
    if (!device->ops->memory_import) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "the %s backend has no dma-bufs; run the program "
                         "with accel-vm, or share memory by "
                         "accel_buffer_wrap()",
                         device->ops->name);
    }
    return ACCEL_OK;
}

enum accel_status accel_buffer_import(struct accel_device *device, int fd,
                                      uint32_t flags,
                                      struct accel_buffer **buffer)
{
    bool read_only = flags & ACCEL_BUFFER_READ_ONLY;
    struct backend_memory *memory;
    int err;

    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(device);
    TRY(check_dma_bufs(device));
    TRY(check_flags(flags));

    err = device->ops->memory_import(
        device->backend, fd, read_only ? DRM_QNPU_BO_READ_ONLY : 0, &memory);
    if (err == -EBADF || err == -EINVAL) {
        return error_set(ACCEL_ERROR_INVALID,
                         "file descriptor %d is not a dma-buf that the device "
                         "can use",
                         fd);
    }
    if (!err) {
        err = buffer_new(device, memory, 0, memory->size, read_only, buffer);
    }
    if (!err && device->capture) {
        capture_buffer(*buffer, true);
        capture_watch(*buffer, CAPTURE_SHARED);
    }
    return err ? error_from_errno(err, "cannot import file descriptor %d", fd)
               : ACCEL_OK;
}

enum accel_status accel_buffer_export(struct accel_buffer *buffer, int *fd)
{
    int err;

    REQUIRE(fd);
    *fd = -1;
    REQUIRE(buffer);
    TRY(check_dma_bufs(buffer->device));
    if (!buffer->memory || buffer->wrapped || buffer->read_only) {
        return error_set(ACCEL_ERROR_INVALID, "cannot export %s buffer",
                         buffer->wrapped     ? "a wrapped"
                         : buffer->read_only ? "a read-only"
                         : buffer->slab      ? "a pooled"
                                             : "an empty");
    }
    if (buffer->device->capture) {
        capture_watch(buffer, CAPTURE_MAPPED);
    }
    err = buffer->device->ops->memory_export(buffer->memory, fd);
    return err ? error_from_errno(err, "cannot export the buffer") : ACCEL_OK;
}

void buffer_free(struct accel_buffer *buffer)
{
    struct accel_device *device = buffer->device;

    if (buffer->slab) {
        pool_release(buffer);
        return;
    }
    if (device->capture) {
        capture_buffer_end(buffer);
    }
    if (buffer->memory) {
        if (buffer->data && !buffer->wrapped) {
            device->ops->memory_unmap(buffer->memory, buffer->data);
            kept_mappings--;
        }
        device->ops->unbind(buffer->memory, buffer->va.start);
        device->ops->memory_free(buffer->memory);
    }
    release_address(device, &buffer->va);
    free(buffer);
    device_put(device);
}

void accel_buffer_destroy(struct accel_buffer *buffer)
{
    if (buffer && !device_is_inherited(buffer->device)) {
        buffer_put(buffer);
    }
}

uint64_t accel_buffer_size(const struct accel_buffer *buffer)
{
    return buffer ? buffer->size : 0;
}

uint64_t accel_buffer_address(const struct accel_buffer *buffer)
{
    return buffer ? buffer->va.start : 0;
}

static enum accel_status map_once(struct accel_buffer *buffer, void **data)
{
    int err = buffer->device->ops->memory_map(buffer->memory, data);

    return err ? error_from_errno(err,
                                  "cannot map a buffer of %" PRIu64 " bytes",
                                  buffer->size)
               : ACCEL_OK;
}

static uint64_t offset_in_slab(const struct accel_buffer *buffer)
{
    return buffer->va.start - buffer->slab->va.start;
}

/* Waits for the jobs that used a pooled buffer's memory before it did. */
static enum accel_status await_block(const struct accel_buffer *buffer)
{
    return buffer->home
               ? queue_wait_until_past(buffer->home, buffer->busy_until)
               : ACCEL_OK;
}

enum accel_status buffer_map_unwatched(struct accel_buffer *buffer, void **data)
{
    void *first = NULL;

    if (buffer->slab) {
        TRY(buffer_map_unwatched(buffer->slab, data));
        *data = (char *)*data + offset_in_slab(buffer);
        return ACCEL_OK;
    }
    *data = buffer->data;
    if (*data) {
        return ACCEL_OK;
    }
    TRY(map_once(buffer, data));
    if (atomic_compare_exchange_strong(&buffer->data, &first, *data)) {
        kept_mappings++;
    } else {
        buffer->device->ops->memory_unmap(buffer->memory, *data);
        *data = first;
    }
    return ACCEL_OK;
}

enum accel_status accel_buffer_map(struct accel_buffer *buffer, void **data)
{
    static max_align_t nothing;

    REQUIRE(data);
    *data = NULL;
    REQUIRE(buffer);
    TRY(device_enter(buffer->device));
    if (!buffer->memory && !buffer->slab) {
        *data = &nothing;
        return ACCEL_OK;
    }
    TRY(await_block(buffer));
    TRY(buffer_map_unwatched(buffer, data));
    if (buffer->device->capture) {
        capture_watch(buffer->slab ? buffer->slab : buffer, CAPTURE_MAPPED);
    }
    return ACCEL_OK;
}

enum accel_status buffer_check_access(const struct accel_buffer *buffer,
                                      const char *action, uint64_t offset,
                                      uint64_t size, bool write)
{
    if (offset > buffer->size || size > buffer->size - offset) {
        return error_set(ACCEL_ERROR_INVALID,
                         "cannot %s %" PRIu64 " bytes at offset %" PRIu64
                         " of a buffer of %" PRIu64,
                         action, size, offset, buffer->size);
    }
    if (write && buffer->read_only) {
        return error_set(ACCEL_ERROR_INVALID, "cannot %s a read-only buffer",
                         action);
    }
    return ACCEL_OK;
}

/* Copies from @src into the buffer or, if @src is NULL, from it to @dst. */
static enum accel_status transfer(struct accel_buffer *buffer, uint64_t offset,
                                  void *dst, const void *src, size_t size,
                                  bool keep_mapping)
{
    struct accel_device *device = buffer->device;
    enum accel_status status = ACCEL_OK;
    void *data;
    int err;

    if (size == 0) {
        return ACCEL_OK;
    }
    if (buffer->slab) {
        TRY(await_block(buffer));
        offset += offset_in_slab(buffer);
        buffer = buffer->slab;
    }
    keep_mapping = keep_mapping || buffer->data;
    TRY(keep_mapping ? buffer_map_unwatched(buffer, &data)
                     : map_once(buffer, &data));
    if (device->capture) {
        status = capture_transfer(buffer, data, offset, dst, src, size);
    } else if (src) {
        memmove((char *)data + offset, src, size);
    } else {
        memmove(dst, (char *)data + offset, size);
    }
    if (!keep_mapping) {
        device->ops->memory_unmap(buffer->memory, data);
    }

    /* A mapping of lost memory does not fault: it reads as garbage. */
    err = buffer->wrapped || buffer->host_slab
              ? 0
              : device->ops->memory_check(buffer->memory);
    return err ? error_from_errno(err, "cannot %s the buffer",
                                  src ? "write" : "read")
               : status;
}

enum accel_status accel_buffer_write(struct accel_buffer *buffer,
                                     uint64_t offset, const void *data,
                                     size_t size)
{
    REQUIRE(buffer);
    if (size) {
        REQUIRE(data);
    }
    TRY(device_enter(buffer->device));
    TRY(buffer_check_access(buffer, "write", offset, size, true));
    return transfer(buffer, offset, NULL, data, size,
                    kept_mappings < KEPT_MAPPINGS_MAX);
}

enum accel_status accel_buffer_read(struct accel_buffer *buffer,
                                    uint64_t offset, void *data, size_t size)
{
    REQUIRE(buffer);
    if (size) {
        REQUIRE(data);
    }
    TRY(device_enter(buffer->device));
    TRY(buffer_check_access(buffer, "read", offset, size, false));
    return transfer(buffer, offset, data, NULL, size,
                    kept_mappings < KEPT_MAPPINGS_MAX);
}

enum accel_status buffer_create_constant(struct accel_device *device,
                                         const void *data, size_t size,
                                         struct accel_buffer **buffer)
{
    enum accel_status status;

    TRY(allocate(device, ACCEL_MEMORY_HBM, size, true, buffer));
    status = transfer(*buffer, 0, NULL, data, size, false);
    if (status != ACCEL_OK) {
        buffer_put(*buffer);
        *buffer = NULL;
    }
    return status;
}

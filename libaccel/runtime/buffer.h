/* SPDX-License-Identifier: MIT */
/* The internals of a buffer. */
#ifndef LIBACCEL_RUNTIME_BUFFER_H
#define LIBACCEL_RUNTIME_BUFFER_H

#include "runtime/device.h"

struct accel_buffer {
    atomic_size_t refs;
    struct accel_device *device;
    uint64_t size;
    /* Its addresses and the unmapped page after them. Pooled: only a start. */
    struct range va;
    /* NULL if the size is zero, or the buffer is pooled. */
    struct backend_memory *memory;
    bool read_only;
    /* @data is the caller's own memory. */
    bool wrapped;
    /* It is a slab of host memory, which no reset can wipe. */
    bool host_slab;
    /* The CPU's mapping. Set once, when it is first needed. */
    _Atomic(void *) data;
    /* Owned by the capture, and protected by its lock. */
    struct watch *watch;
    bool labels_captured;

    /* For a pooled buffer, which is a block of a slab: see pool.c. */
    struct accel_buffer *slab;
    struct heap_block *block;
    /* A reference, or NULL. Its first @busy_until jobs may access the block. */
    struct queue *home;
    uint64_t busy_until;
};

/* HBM that holds @data, and that jobs can read but not write. */
enum accel_status buffer_create_constant(struct accel_device *device,
                                         const void *data, size_t size,
                                         struct accel_buffer **buffer);

/* Checks the arguments of an allocation. */
enum accel_status buffer_check_request(const struct accel_device *device,
                                       enum accel_memory memory, uint64_t size);
/* Reclaims nothing, and returns zero or a negative errno. */
int buffer_create_slab(struct accel_device *device, enum accel_memory memory,
                       uint64_t size, struct accel_buffer **buffer);
/* Sets the message for an allocation that failed with @err. */
enum accel_status buffer_explain(struct accel_device *device,
                                 enum accel_memory memory, uint64_t size,
                                 int err);

/* For a replay, which is the only user of the device. */
enum accel_status buffer_create_at(struct accel_device *device,
                                   uint64_t address, uint64_t size, bool host,
                                   bool read_only,
                                   struct accel_buffer **buffer);

/*
 * A mapping that a capture does not scan for writes. The buffer must not be
 * empty.
 */
enum accel_status buffer_map_unwatched(struct accel_buffer *buffer,
                                       void **data);

void buffer_free(struct accel_buffer *buffer);

static inline struct accel_buffer *buffer_get(struct accel_buffer *buffer)
{
    ref_get(&buffer->refs);
    return buffer;
}

static inline void buffer_put(struct accel_buffer *buffer)
{
    if (buffer && ref_put(&buffer->refs)) {
        buffer_free(buffer);
    }
}

/* @action, such as "copy from", is for the message. */
enum accel_status buffer_check_access(const struct accel_buffer *buffer,
                                      const char *action, uint64_t offset,
                                      uint64_t size, bool write);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The stream-ordered memory pool of an open device.
 *
 * The pool takes slabs of memory from the driver, cuts buffers from them, and
 * keeps what is freed for reuse. Once it holds enough, allocating and freeing
 * make no system call and wait for nothing.
 */
#ifndef ACCEL_POOL_H
#define ACCEL_POOL_H

#include "accel/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The device address of a pooled buffer is a multiple of this. */
#define ACCEL_POOL_ALIGNMENT 256

/*
 * Allocates a buffer with undefined contents. It works wherever another buffer
 * does, except that it cannot be exported and has no guard page. Free it with
 * accel_buffer_destroy(), even while jobs that were given it are in flight.
 *
 * Name the @stream that will use the buffer most. The buffer may then reuse
 * memory that this stream's queued jobs still access, since its own jobs come
 * after them. Any other stream, and CPU access, first waits for those jobs. If
 * @stream is NULL, the buffer gets memory that no job accesses.
 *
 * Before it reports ACCEL_ERROR_NO_MEMORY, the pool releases its unused slabs
 * and waits for the device's jobs. So does accel_buffer_create().
 */
enum accel_status accel_pool_allocate(struct accel_device *device,
                                      struct accel_stream *stream,
                                      enum accel_memory memory, uint64_t size,
                                      struct accel_buffer **buffer);

/* Returns each slab that holds no buffer to the driver, once its jobs end. */
enum accel_status accel_pool_trim(struct accel_device *device);

struct accel_pool_stats {
    size_t struct_size;
    /* In buffers, each rounded up to ACCEL_POOL_ALIGNMENT. */
    uint64_t allocated_bytes, peak_allocated_bytes;
    /* In slabs, whether allocated or not. */
    uint64_t reserved_bytes, peak_reserved_bytes;
    /* The rest are totals since the device was opened. */
    uint64_t allocations, frees;
    uint64_t slab_allocations, slab_frees;
    /* Allocations that were refused. */
    uint64_t failures;
};

enum accel_status accel_pool_get_stats(struct accel_device *device,
                                       enum accel_memory memory,
                                       struct accel_pool_stats *stats);
/* Lowers each peak to the current value. */
enum accel_status accel_pool_reset_peaks(struct accel_device *device);

#ifdef __cplusplus
}
#endif

#endif

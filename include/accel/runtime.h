/* SPDX-License-Identifier: MIT */
/*
 * The runtime: devices, buffers, streams and events.
 *
 * ACCEL_BACKEND chooses where devices come from. "drm", the default, is the
 * kernel's driver. "sim" is the same chip inside this process, configured by
 * ACCEL_SIM, a list such as "devices=2,profile=gaudi3,threads=4".
 */
#ifndef ACCEL_RUNTIME_H
#define ACCEL_RUNTIME_H

#include "accel/base.h"

#ifdef __cplusplus
extern "C" {
#endif

struct accel_device;
struct accel_buffer;
struct accel_stream;
struct accel_event;

/* A timeout, in nanoseconds, that never expires. */
#define ACCEL_FOREVER UINT64_MAX

enum accel_status accel_device_count(unsigned *count);

/* Each open device has its own isolated address space. */
enum accel_status accel_device_open(unsigned index,
                                    struct accel_device **device);
void accel_device_close(struct accel_device *device);

/* "drm" or "sim". */
const char *accel_device_backend(const struct accel_device *device);
const char *accel_device_profile(const struct accel_device *device);

/*
 * Reads a hardware parameter, which this API calls a figure. @name is that of
 * its device property, such as "sram-size".
 */
enum accel_status accel_device_get_figure(struct accel_device *device,
                                          const char *name, uint64_t *value);
/* A counter of the whole chip, by name: "mme_ops". */
enum accel_status accel_device_get_counter(struct accel_device *device,
                                           const char *name, uint64_t *value);
/* The names that those two accept, from index 0 until NULL. */
const char *accel_figure_name(unsigned index);
const char *accel_counter_name(unsigned index);

struct accel_memory_info {
    size_t struct_size;
    uint64_t hbm_total;
    uint64_t hbm_used;      /* by all processes */
    uint64_t hbm_available; /* what could be allocated now */
};

enum accel_status accel_device_get_memory(struct accel_device *device,
                                          struct accel_memory_info *info);

enum accel_port_state {
    ACCEL_PORT_UNWIRED = 0,
    ACCEL_PORT_DOWN = 1,
    ACCEL_PORT_UP = 2,
};

struct accel_port_info {
    size_t struct_size;
    enum accel_port_state state;
    /* The "chip-id" of the chip at the other end; -1 for a switch or none. */
    int32_t peer;
    /* Totals since power-on. The bytes include headers. */
    uint64_t tx_bytes, rx_bytes, tx_frames, rx_frames;
};

/* @port must be below the hardware parameter "link-count". */
enum accel_status accel_device_get_port(struct accel_device *device,
                                        unsigned port,
                                        struct accel_port_info *info);

enum accel_memory {
    ACCEL_MEMORY_HBM = 0,
    ACCEL_MEMORY_HOST = 1,
};

/* The buffer is zero-filled. Its size may be zero. */
enum accel_status accel_buffer_create(struct accel_device *device,
                                      enum accel_memory memory, uint64_t size,
                                      struct accel_buffer **buffer);

enum accel_buffer_flags {
    /* A job that writes the buffer fails, and so does accel_buffer_write(). */
    ACCEL_BUFFER_READ_ONLY = 1 << 0,
};

/*
 * Creates a buffer from the caller's own memory, which must be aligned to 4096
 * bytes. Jobs can access the whole of its last page. Keep the memory mapped
 * until the buffer is destroyed and the jobs that were given it have been
 * waited for.
 */
enum accel_status accel_buffer_wrap(struct accel_device *device, void *data,
                                    uint64_t size, uint32_t flags,
                                    struct accel_buffer **buffer);

/*
 * Share memory as a dma-buf with other devices, drivers and processes. The
 * caller closes @fd in both cases. An imported buffer's size is a whole number
 * of pages. Only the kernel can make a dma-buf, so the sim backend supports
 * neither.
 */
enum accel_status accel_buffer_export(struct accel_buffer *buffer, int *fd);
enum accel_status accel_buffer_import(struct accel_device *device, int fd,
                                      uint32_t flags,
                                      struct accel_buffer **buffer);

/* Jobs that were given the buffer keep it alive until they end. */
void accel_buffer_destroy(struct accel_buffer *buffer);

uint64_t accel_buffer_size(const struct accel_buffer *buffer);
/* The buffer's device address, for use in packets and job parameters. */
uint64_t accel_buffer_address(const struct accel_buffer *buffer);

/*
 * CPU access to a buffer in HBM or host memory. None of these waits for the
 * buffer's jobs. A mapping lasts as long as its buffer. Direct I/O cannot reach
 * mapped HBM, so read() and write() on it may fail with EFAULT; use a host
 * buffer for files.
 */
enum accel_status accel_buffer_map(struct accel_buffer *buffer, void **data);
enum accel_status accel_buffer_write(struct accel_buffer *buffer,
                                     uint64_t offset, const void *data,
                                     size_t size);
enum accel_status accel_buffer_read(struct accel_buffer *buffer,
                                    uint64_t offset, void *data, size_t size);

enum accel_priority {
    ACCEL_PRIORITY_NORMAL = 0,
    ACCEL_PRIORITY_LOW = 1,
    ACCEL_PRIORITY_HIGH = 2,
};

enum accel_stream_flags {
    /*
     * Jobs go to the chip without the kernel and may run for any time. On other
     * streams, a job that exceeds the driver's time budget is treated as hung.
     */
    ACCEL_STREAM_USER_MODE = 1 << 0,
    /* Waits spin instead of sleeping. Needs ACCEL_STREAM_USER_MODE. */
    ACCEL_STREAM_POLL = 1 << 1,
    /* Allocate no SRAM. Otherwise the stream gets "sram-size" bytes. */
    ACCEL_STREAM_NO_SRAM = 1 << 2,
};

struct accel_stream_options {
    size_t struct_size;
    uint32_t flags;
    enum accel_priority priority;
};

/* A stream runs its jobs in order. @options may be NULL. */
enum accel_status
accel_stream_create(struct accel_device *device,
                    const struct accel_stream_options *options,
                    struct accel_stream **stream);
/* Cancels the jobs that have not ended. */
void accel_stream_destroy(struct accel_stream *stream);

/* Queues a copy between two buffers, or between separate parts of one. */
enum accel_status accel_stream_copy(struct accel_stream *stream,
                                    struct accel_buffer *dst,
                                    uint64_t dst_offset,
                                    struct accel_buffer *src,
                                    uint64_t src_offset, uint64_t size);
enum accel_status accel_stream_fill(struct accel_stream *stream,
                                    struct accel_buffer *dst, uint64_t offset,
                                    uint64_t size, uint8_t byte);

/*
 * Waits for all that was queued before the call.
 *
 * When a job fails, the jobs queued behind it are cancelled, and submissions
 * fail until this call has reported the failure. The stream then accepts jobs
 * again. Any other thread whose job was cancelled gets the error from its own
 * next call of this function.
 */
enum accel_status accel_stream_synchronize(struct accel_stream *stream,
                                           uint64_t timeout_ns);

enum accel_fault_kind {
    ACCEL_FAULT_NONE = 0,
    ACCEL_FAULT_ERROR = 1, /* the chip stopped the job */
    ACCEL_FAULT_HANG = 2,  /* the job hung, or used up its budget */
    ACCEL_FAULT_RESET = 3, /* the job was lost in a reset */
    ACCEL_FAULT_LOST = 4,  /* the device is gone or wedged */
    ACCEL_FAULT_EVENT = 5, /* the stream waited for an event that failed */
};

/*
 * The fields from error_class on are the chip's error record: see
 * qnpu/stream.h.
 */
struct accel_fault {
    size_t struct_size;
    enum accel_fault_kind kind;
    uint32_t error_class;
    uint32_t engine;
    uint32_t opcode;
    uint32_t label;
    uint32_t reserved;
    uint64_t packet;
    uint64_t address;
    uint64_t pc;
    uint64_t detail;
};

/* The stream's latest failure. */
enum accel_status accel_stream_get_fault(struct accel_stream *stream,
                                         struct accel_fault *fault);
/* A counter of this stream's own work, over its whole life. */
enum accel_status accel_stream_get_counter(struct accel_stream *stream,
                                           const char *name, uint64_t *value);

/*
 * An event covers all jobs queued on the stream so far, since the last failure
 * that accel_stream_synchronize() reported.
 */
enum accel_status accel_stream_record(struct accel_stream *stream,
                                      struct accel_event **event);
/*
 * Later jobs of @stream start after @event, which may belong to any open
 * device. If the event fails they never start: @stream fails, with
 * ACCEL_FAULT_EVENT, at this point in its job order. The call does not wait for
 * the event.
 */
enum accel_status accel_stream_wait_event(struct accel_stream *stream,
                                          struct accel_event *event);
/*
 * ACCEL_OK only if every one of the event's jobs succeeded. A job whose end had
 * not been seen when the device was lost counts as failed.
 */
enum accel_status accel_event_wait(struct accel_event *event,
                                   uint64_t timeout_ns);
void accel_event_destroy(struct accel_event *event);

#ifdef __cplusplus
}
#endif

#endif

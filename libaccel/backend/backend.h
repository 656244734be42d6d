/* SPDX-License-Identifier: MIT */
/*
 * The interface between the runtime and a driver. The operations mirror the
 * kernel driver's and use its structs. An int result is zero, or the negative
 * errno that the kernel would return: see uapi/drm/qnpu_accel.h.
 */
#ifndef LIBACCEL_BACKEND_H
#define LIBACCEL_BACKEND_H

#include <sys/types.h>

#include "drm/qnpu_accel.h"
#include "drm/qnpu_telemetry.h"
#include "qnpu/stream.h"
#include "util/array.h"

/* The runtime never has more unfinished jobs than this on a stream. */
#define BACKEND_MAX_JOBS 256

struct backend_device;

/* Base structs: each backend embeds them as the first member of its own. */
struct backend_memory {
    /* Whole pages. */
    uint64_t size;
};

struct backend_stream {
    /* The ring of a user-mode stream, or NULL. */
    struct qnpu_ring *ring;
    uint32_t ring_jobs;
};

struct backend_job {
    /* How many jobs the stream was given before this one. */
    uint64_t number;
    const struct drm_qnpu_commands *commands;
    uint32_t command_count;
    uint32_t param_count;
    uint64_t params;
    /* Whether another job may name this one as @after_job. */
    bool awaited;
    /* If not NULL, start once that stream's job has ended, even in failure. */
    struct backend_stream *after;
    uint64_t after_job;
};

/* Fills in the slot of a stream's ring that @job belongs in. */
static inline void backend_write_job(struct qnpu_ring *ring, uint32_t ring_jobs,
                                     const struct backend_job *job)
{
    struct qnpu_job *slot =
        (struct qnpu_job *)((char *)ring + QNPU_RING_JOBS_OFFSET) +
        (job->number & (ring_jobs - 1));

    *slot = (struct qnpu_job){ .params = job->params,
                               .param_count = job->param_count };
    for (uint32_t i = 0; i < job->command_count; i++) {
        slot->commands[job->commands[i].engine] = job->commands[i].va;
        slot->command_size[job->commands[i].engine] = job->commands[i].size;
    }
}

/* Identifies a device. A simulated device has only a name. */
struct backend_node {
    char name[32];
    char path[48];
    char pci_address[32];
    dev_t number;
};

struct backend_sample {
    struct backend_node node;
    /* All zeros if the device is being added or removed. */
    struct drm_qnpu_telemetry telemetry;
    bool has_stats;
};

struct backend_survey {
    ARRAY(struct backend_sample) samples;
};

struct backend {
    const char *name;

    /* These four set the error message when they fail. */
    enum accel_status (*count)(unsigned *count);
    /* Appends a sample of each device. */
    enum accel_status (*survey)(struct backend_survey *survey);
    /* NULL where there is no PCI bus. */
    enum accel_status (*reset)(const char *pci_address);
    enum accel_status (*open)(unsigned index, struct backend_device **device);
    /* Called after all of the device's memory and streams have been freed. */
    void (*close)(struct backend_device *device);
    /* @size is that of the answer. */
    int (*query)(struct backend_device *device, enum drm_qnpu_query_type type,
                 void *answer, uint32_t size);
    int (*port_state)(struct backend_device *device,
                      struct drm_qnpu_port_state *state);

    /* @flags are DRM_QNPU_BO_*, and @size is whole pages. */
    int (*memory_create)(struct backend_device *device, uint64_t size,
                         uint32_t flags, struct backend_memory **memory);
    int (*memory_wrap)(struct backend_device *device, void *data, uint64_t size,
                       uint32_t flags, struct backend_memory **memory);
    /* Both are NULL where there are no dma-bufs. */
    int (*memory_import)(struct backend_device *device, int fd, uint32_t flags,
                         struct backend_memory **memory);
    int (*memory_export)(struct backend_memory *memory, int *fd);
    void (*memory_free)(struct backend_memory *memory);
    /* Maps all of the memory for the CPU. Not for wrapped memory. */
    int (*memory_map)(struct backend_memory *memory, void **data);
    void (*memory_unmap)(struct backend_memory *memory, void *data);
    /* Checks that mappings are still valid: -ESTALE if a reset has wiped it. */
    int (*memory_check)(struct backend_memory *memory);
    /* Maps all of the memory for the chip, at an unused address. */
    int (*bind)(struct backend_memory *memory, uint64_t va, bool read_only);
    void (*unbind)(struct backend_memory *memory, uint64_t va);

    int (*stream_create)(struct backend_device *device,
                         const struct drm_qnpu_stream_create *args,
                         struct backend_stream **stream);
    /*
     * Cancels the stream's jobs and releases it on the chip. Later calls of
     * this do nothing. Until stream_free(), its ring can still be read, and
     * other calls on it fail.
     */
    void (*stream_stop)(struct backend_stream *stream);
    void (*stream_free)(struct backend_stream *stream);
    /* @counters is NULL, or has room for QNPU_COUNTER_END. */
    int (*stream_state)(struct backend_stream *stream,
                        struct drm_qnpu_stream_state *state,
                        uint64_t *counters);
    int (*stream_wait)(struct backend_stream *stream, uint64_t completed,
                       int64_t deadline);
    int (*stream_connect)(struct backend_stream *stream,
                          const struct drm_qnpu_stream_connect *args);
    /*
     * A job is sent with doorbell() on a user-mode stream, and otherwise with
     * submit(). The caller serialises the calls.
     */
    int (*submit)(struct backend_stream *stream, const struct backend_job *job);
    void (*doorbell)(struct backend_stream *stream, uint64_t submitted);
};

extern const struct backend drm_backend;
extern const struct backend sim_backend;

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Records what a process does with its devices. Writes through the API are
 * recorded as they happen. Only buffers that can change without an API call are
 * scanned.
 */
#include "runtime/capture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "backend/sim.h"
#include "capture/journal.h"
#include "qnpu/mmu.h"
#include "util/os.h"
#include "runtime/buffer.h"

struct watch {
    LIST_ENTRY(watch) link;
    struct accel_buffer *buffer;
    const char *data;
    bool shared;
    /* A hash of each page, as the replay will have it. */
    uint64_t hashes[];
};

/* One for the life of the process. */
struct capture {
    /* Recursive, because describing a failure reads the job's packets. */
    pthread_mutex_t lock;
    struct journal journal;
    uint32_t opens;
    uint64_t streams;
    bool in_job;
    LIST_HEAD(, watch) watches;
};

static pthread_mutex_t current_lock = PTHREAD_MUTEX_INITIALIZER;
static struct capture *current;
static bool watching_forks;

/* The parent's file stays open and locked, so the child opens another. */
static void enter_child(void)
{
    pthread_mutex_init(&current_lock, NULL);
    current = NULL;
}

static void watch_forks(void)
{
    watching_forks = pthread_atfork(NULL, NULL, enter_child) == 0;
}

static enum accel_status start(const char *pattern)
{
    struct capture *capture = calloc(1, sizeof(*capture));
    enum accel_status status;
    pthread_mutexattr_t attr;

    if (!capture) {
        return error_no_memory();
    }
    status = journal_open(&capture->journal, pattern);
    if (status != ACCEL_OK) {
        free(capture);
        return status;
    }
    pthread_mutexattr_init(&attr);
    pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&capture->lock, &attr);
    pthread_mutexattr_destroy(&attr);
    current = capture;
    return ACCEL_OK;
}

static struct capture *lock(const struct accel_device *device)
{
    pthread_mutex_lock(&device->capture->lock);
    return device->capture;
}

static void unlock(struct capture *capture)
{
    pthread_mutex_unlock(&capture->lock);
}

static enum accel_status commit_and_unlock(struct capture *capture)
{
    enum accel_status status = journal_commit(&capture->journal);

    unlock(capture);
    return status;
}

#define ADD(device, type, body, tail, tail_size)            \
    journal_add(&(device)->capture->journal, RECORD_##type, \
                (device)->capture_id, body, sizeof(*(body)), tail, tail_size)

enum accel_status capture_open(struct accel_device *device, unsigned index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *pattern = os_variable("ACCEL_CAPTURE");
    struct record_open open = { .index = index,
                                .job_budget_ms = device->info.job_budget_ms };
    enum accel_status status;

    if (!pattern) {
        return ACCEL_OK;
    }
    pthread_once(&once, watch_forks);
    if (!watching_forks) {
        return error_no_memory();
    }
    pthread_mutex_lock(&current_lock);
    status = current ? ACCEL_OK : start(pattern);
    device->capture = current;
    pthread_mutex_unlock(&current_lock);
    TRY(status);

    snprintf(open.backend, sizeof(open.backend), "%s", device->ops->name);
    snprintf(open.profile, sizeof(open.profile), "%s", device->info.profile);
    if (device->ops == &sim_backend) {
        snprintf(open.simd, sizeof(open.simd), "%s",
                 sim_simd_level(device->backend));
    }
    memcpy(open.figures, device->target.figures,
           sizeof(device->target.figures));
    device->capture_id = lock(device)->opens++;
    ADD(device, OPEN, &open, NULL, 0);
    return commit_and_unlock(device->capture);
}

void capture_close(struct accel_device *device)
{
    journal_add(&lock(device)->journal, RECORD_CLOSE, device->capture_id, NULL,
                0, NULL, 0);
    unlock(device->capture);
}

void capture_buffer(struct accel_buffer *buffer, bool host)
{
    struct capture *capture = lock(buffer->device);
    struct record_range range = {
        buffer->va.start,
        buffer->size,
        (host ? RANGE_HOST : 0) | (buffer->read_only ? RANGE_READ_ONLY : 0),
    };

    ADD(buffer->device, BUFFER, &range, NULL, 0);
    unlock(capture);
}

void capture_buffer_end(struct accel_buffer *buffer)
{
    struct capture *capture = lock(buffer->device);
    struct record_range range = { .address = buffer->va.start };

    if (buffer->watch) {
        LIST_REMOVE(buffer->watch, link);
        free(buffer->watch);
    }
    ADD(buffer->device, BUFFER_END, &range, NULL, 0);
    unlock(capture);
}

static void add_data(const struct accel_buffer *buffer, uint64_t offset,
                     const char *data, size_t size, uint64_t flags)
{
    struct record_range range = { buffer->va.start + offset, size, flags };

    while (size && !data[size - 1]) {
        size--;
    }
    ADD(buffer->device, DATA, &range, data, size);
}

static void add_digest(const struct accel_buffer *buffer, uint64_t offset,
                       const void *data, size_t size)
{
    struct record_range range = { buffer->va.start + offset, size,
                                  XXH3_64bits(data, size) };

    ADD(buffer->device, DIGEST, &range, NULL, 0);
}

static enum accel_status start_watch(struct accel_buffer *buffer,
                                     enum capture_exposure exposure)
{
    static const char zeros[QNPU_PAGE_SIZE];
    uint64_t blank = XXH3_64bits(zeros, sizeof(zeros));
    size_t pages = buffer->memory->size / QNPU_PAGE_SIZE;
    struct watch *watch;
    void *data;

    TRY(buffer_map_unwatched(buffer, &data));
    watch = malloc(sizeof(*watch) + pages * sizeof(*watch->hashes));
    if (!watch) {
        return error_no_memory();
    }
    watch->buffer = buffer;
    watch->data = data;
    watch->shared = exposure == CAPTURE_SHARED;
    for (size_t i = 0; i < pages; i++) {
        watch->hashes[i] =
            exposure == CAPTURE_MAPPED
                ? XXH3_64bits(watch->data + i * QNPU_PAGE_SIZE, QNPU_PAGE_SIZE)
                : blank;
    }
    LIST_INSERT_HEAD(&buffer->device->capture->watches, watch, link);
    buffer->watch = watch;
    return ACCEL_OK;
}

void capture_watch(struct accel_buffer *buffer, enum capture_exposure exposure)
{
    struct capture *capture = lock(buffer->device);

    if (buffer->memory && !buffer->watch) {
        journal_note(&capture->journal, start_watch(buffer, exposure));
    }
    unlock(capture);
}

static void scan(struct watch *watch, uint64_t flags)
{
    size_t pages = watch->buffer->memory->size / QNPU_PAGE_SIZE;

    for (size_t i = 0; i < pages; i++) {
        const char *page = watch->data + i * QNPU_PAGE_SIZE;
        char copy[QNPU_PAGE_SIZE];

        if (XXH3_64bits(page, sizeof(copy)) != watch->hashes[i]) {
            /* Another thread may be writing: hash just what is recorded. */
            memcpy(copy, page, sizeof(copy));
            watch->hashes[i] = XXH3_64bits(copy, sizeof(copy));
            add_data(watch->buffer, i * QNPU_PAGE_SIZE, copy, sizeof(copy),
                     flags);
        }
    }
}

/* Changes count as results of a job on @device, unless that is NULL. */
static void scan_all(struct capture *capture, const struct accel_device *device)
{
    for (struct watch *watch = LIST_FIRST(&capture->watches); watch;
         watch = LIST_NEXT(watch, link)) {
        bool result = watch->buffer->device == device && !watch->shared;

        scan(watch, result ? RANGE_RESULT : 0);
    }
}

static void add_changes(const struct accel_buffer *buffer, const char *data,
                        uint64_t offset, const char *src, size_t size)
{
    for (size_t done = 0; done < size; done += QNPU_PAGE_SIZE) {
        size_t part =
            size - done < QNPU_PAGE_SIZE ? size - done : QNPU_PAGE_SIZE;

        if (memcmp(data + offset + done, src + done, part) != 0) {
            add_data(buffer, offset + done, src + done, part, 0);
        }
    }
}

enum accel_status capture_transfer(struct accel_buffer *buffer, char *data,
                                   uint64_t offset, void *dst, const void *src,
                                   size_t size)
{
    struct capture *capture = lock(buffer->device);
    enum accel_status status;

    if (src) {
        if (!buffer->watch) {
            add_changes(buffer, data, offset, src, size);
        }
        memmove(data + offset, src, size);
    } else {
        memmove(dst, data + offset, size);
        if (!buffer->watch && !capture->in_job) {
            add_digest(buffer, offset, dst, size);
            return commit_and_unlock(capture);
        }
    }
    status = journal_status(&capture->journal);
    unlock(capture);
    return status;
}

uint64_t capture_stream(struct accel_device *device,
                        const struct drm_qnpu_stream_create *args)
{
    struct record_stream stream = {
        .id = lock(device)->streams++,
        .user_mode = !!(args->flags & DRM_QNPU_STREAM_USER_MODE),
        .sram_size = args->sram_size,
    };

    ADD(device, STREAM, &stream, NULL, 0);
    unlock(device->capture);
    return stream.id;
}

void capture_stream_end(struct accel_device *device, uint64_t id)
{
    struct capture *capture = lock(device);
    struct record_stream stream = { .id = id };

    ADD(device, STREAM_END, &stream, NULL, 0);
    unlock(capture);
}

/* Records what an error message needs, once for each command buffer. */
static uint64_t add_cmdbuf(const struct accel_cmdbuf *cmdbuf,
                           const struct record_commands *commands)
{
    struct cmdbuf_parts parts = cmdbuf_parts(cmdbuf);
    struct accel_buffer *buffer = parts.buffer;
    struct record_labels labels = { buffer->va.start, *commands };

    if (!buffer->labels_captured) {
        buffer->labels_captured = true;
        ADD(buffer->device, LABELS, &labels, parts.names, parts.names_size);
        for (size_t i = 0; i < parts.kernel_count; i++) {
            const struct accel_kernel *file = parts.kernels[i].kernel;
            struct record_kernel kernel = { labels.buffer,
                                            parts.kernels[i].packet };

            ADD(buffer->device, KERNEL, &kernel, file->data, file->size);
        }
    }
    return labels.buffer;
}

enum accel_status capture_job(struct accel_device *device, uint64_t stream,
                              const struct queue_job *job,
                              const struct backend_job *sent)
{
    struct capture *capture = lock(device);
    struct record_job record = {
        .stream = stream,
        .params = sent->params,
        .param_count = sent->param_count,
        .checks_event = job->checks_event,
    };
    enum accel_status status;

    for (uint32_t i = 0; i < sent->command_count; i++) {
        const struct drm_qnpu_commands *commands = &sent->commands[i];

        record.commands.address[commands->engine] = commands->va;
        record.commands.size[commands->engine] = commands->size;
    }
    if (job->cmdbuf) {
        record.cmdbuf = add_cmdbuf(job->cmdbuf, &record.commands);
    } else if (job->name) {
        snprintf(record.name, sizeof(record.name), "%s", job->name);
    }
    scan_all(capture, NULL);
    ADD(device, JOB, &record, NULL, 0);
    status = journal_commit(&capture->journal);
    capture->in_job = status == ACCEL_OK;
    if (status != ACCEL_OK) {
        unlock(capture);
    }
    return status;
}

static enum accel_status digest(struct accel_buffer *buffer, uint64_t offset,
                                uint64_t size)
{
    void *data;

    if (size && !buffer->read_only) {
        TRY(buffer_map_unwatched(buffer, &data));
        add_digest(buffer, offset, (char *)data + offset, size);
    }
    return ACCEL_OK;
}

static enum accel_status digest_results(const struct queue_job *job)
{
    if (job->name) {
        return job->written_size ? digest(job->buffers[0], job->written_offset,
                                          job->written_size)
                                 : ACCEL_OK;
    }
    for (size_t i = 0; i < job->buffer_count; i++) {
        TRY(digest(job->buffers[i], 0, job->buffers[i]->size));
    }
    return ACCEL_OK;
}

enum accel_status capture_job_end(struct accel_device *device,
                                  const struct queue_job *job,
                                  const struct failure *failure)
{
    struct capture *capture = device->capture;
    struct record_outcome outcome = { .kind = ACCEL_FAULT_NONE };

    if (failure) {
        const struct accel_fault *fault = &failure->fault;

        outcome = (struct record_outcome){ fault->kind,   fault->error_class,
                                           fault->packet, fault->address,
                                           fault->pc,     fault->detail };
        ADD(device, OUTCOME, &outcome, failure->message,
            strlen(failure->message));
    } else {
        ADD(device, OUTCOME, &outcome, NULL, 0);
        journal_note(&capture->journal, digest_results(job));
    }
    scan_all(capture, failure ? NULL : device);
    capture->in_job = false;
    return commit_and_unlock(capture);
}

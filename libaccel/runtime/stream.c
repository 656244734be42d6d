/* SPDX-License-Identifier: MIT */
/*
 * Streams. Each has one submission queue at a time, which is replaced once its
 * failure has been reported.
 */
#include "runtime/stream.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "accel/kernel.h"
#include "runtime/buffer.h"
#include "runtime/log.h"
#include "runtime/strided.h"
#include "util/sized_struct.h"

#define STREAM_FLAGS \
    (ACCEL_STREAM_USER_MODE | ACCEL_STREAM_POLL | ACCEL_STREAM_NO_SRAM)

#define UNNOTIFIED_MAX 1024

struct accel_stream {
    struct accel_device *device;
    struct accel_stream_options options;

    /* Protects the fields below. It is never held during a wait. */
    pthread_mutex_t lock;
    struct queue *queue;
    /* @queue has failed, and accel_stream_synchronize() has said so. */
    bool reported;
    /* The latest failure that was reported. */
    struct failure failure;
    /* Threads that lost a job and have not synchronized since, oldest first. */
    uint64_t unnotified[UNNOTIFIED_MAX];
    unsigned unnotified_count;
    /* The totals of the queues before @queue. */
    uint64_t counters[QNPU_COUNTER_END];
    struct accel_buffer *workspace;
    struct log log;
};

static enum accel_status check_options(const struct accel_stream_options *opts)
{
    if (opts->flags & ~STREAM_FLAGS) {
        return error_set(ACCEL_ERROR_INVALID, "unknown stream flags %#" PRIx32,
                         opts->flags & ~STREAM_FLAGS);
    }
    if ((opts->flags & ACCEL_STREAM_POLL) &&
        !(opts->flags & ACCEL_STREAM_USER_MODE)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "ACCEL_STREAM_POLL needs ACCEL_STREAM_USER_MODE");
    }
    if ((unsigned)opts->priority > ACCEL_PRIORITY_HIGH) {
        return error_set(ACCEL_ERROR_INVALID, "unknown priority %d",
                         (int)opts->priority);
    }
    return ACCEL_OK;
}

enum accel_status
accel_stream_create(struct accel_device *device,
                    const struct accel_stream_options *options,
                    struct accel_stream **stream)
{
    struct accel_stream_options opts;
    struct queue *queue;

    REQUIRE(stream);
    *stream = NULL;
    REQUIRE(device);
    TRY(device_enter(device));
    TRY(sized_struct_read(&opts, sizeof(opts), options,
                          "accel_stream_options"));
    TRY(check_options(&opts));
    TRY(queue_create(device, &opts, &queue));

    *stream = calloc(1, sizeof(**stream));
    if (!*stream) {
        queue_destroy(queue);
        return error_no_memory();
    }
    (*stream)->device = device_get(device);
    (*stream)->options = opts;
    (*stream)->queue = queue;
    pthread_mutex_init(&(*stream)->lock, NULL);
    return ACCEL_OK;
}

void accel_stream_destroy(struct accel_stream *stream)
{
    if (!stream || device_is_inherited(stream->device)) {
        return;
    }
    queue_destroy(stream->queue);
    buffer_put(stream->workspace);
    log_close(&stream->log);
    device_put(stream->device);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

struct accel_device *stream_device(const struct accel_stream *stream)
{
    return stream->device;
}

uint64_t stream_sram_size(const struct accel_stream *stream)
{
    return stream->options.flags & ACCEL_STREAM_NO_SRAM
               ? 0
               : stream->device->target.figures[QNPU_FIGURE_SRAM_SIZE];
}

/*
 * Whether the queue ended while idle, as in a reset, so that no job was lost.
 */
static bool ended_idle(const struct queue *queue)
{
    const struct failure *failure = queue_failure(queue);

    return failure && failure->fault.kind != ACCEL_FAULT_LOST &&
           !queue_lost_job_thread(queue, 0);
}

static bool may_have_spoilt_memory(const struct accel_fault *fault)
{
    return fault->kind == ACCEL_FAULT_RESET ||
           fault->error_class == QNPU_ERROR_ECC;
}

/* Replaces a queue that has ended and has no failure left to report. */
static enum accel_status recover(struct accel_stream *stream)
{
    struct queue *queue;

    if (!stream->reported && !ended_idle(stream->queue)) {
        return ACCEL_OK;
    }
    if (may_have_spoilt_memory(&queue_failure(stream->queue)->fault)) {
        device_drop_caches(stream->device);
    }
    TRY(queue_create(stream->device, &stream->options, &queue));
    queue_refresh(stream->queue, stream->counters);
    queue_destroy(stream->queue);
    stream->queue = queue;
    stream->reported = false;

    /* The workspace may be the cause: a bad page, or HBM that a reset wiped. */
    buffer_put(stream->workspace);
    stream->workspace = NULL;
    return ACCEL_OK;
}

enum accel_status stream_with_queue(struct accel_stream *stream,
                                    enum accel_status (*work)(struct queue *,
                                                              void *),
                                    void *argument)
{
    enum accel_status status = ACCEL_OK;
    bool again = true;

    for (int attempt = 0; attempt < 2 && again; attempt++) {
        struct queue *queue;

        pthread_mutex_lock(&stream->lock);
        status = recover(stream);
        queue = queue_get(stream->queue);
        pthread_mutex_unlock(&stream->lock);

        if (status == ACCEL_OK) {
            status = work(queue, argument);
        }
        again = status == ACCEL_ERROR_JOB_FAILED && ended_idle(queue);
        queue_put(queue);
    }
    return status;
}

static enum accel_status submit_to(struct queue *queue, void *job)
{
    return queue_submit(queue, job);
}

enum accel_status stream_submit(struct accel_stream *stream,
                                struct queue_job *job)
{
    return stream_with_queue(stream, submit_to, job);
}

enum accel_status accel_stream_submit(struct accel_stream *stream,
                                      const struct accel_job *job)
{
    struct queue_job queued = { 0 };
    struct accel_job args;

    REQUIRE(stream);
    REQUIRE(job);
    TRY(device_enter(stream->device));
    TRY(sized_struct_read(&args, sizeof(args), job, "accel_job"));
    if (args.param_count > QNPU_JOB_MAX_PARAMS) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "a job takes at most %d parameters, not %zu",
                         QNPU_JOB_MAX_PARAMS, args.param_count);
    }
    if ((args.param_count && !args.params) ||
        (args.buffer_count && !args.buffers)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "the job's %s are NULL, but their count is not zero",
                         args.param_count && !args.params ? "params"
                                                          : "buffers");
    }
    for (size_t i = 0; i < args.buffer_count; i++) {
        if (!args.buffers[i]) {
            return error_set(ACCEL_ERROR_INVALID,
                             "the job's buffer %zu is NULL", i);
        }
        TRY(device_owns(stream->device, args.buffers[i]->device, "buffer"));
    }
    if (args.cmdbuf) {
        TRY(cmdbuf_seal(args.cmdbuf, stream->device, &queued.image));
        queued.cmdbuf = args.cmdbuf;
        queued.words = args.params;
        queued.word_count = args.param_count;
    }
    queued.buffers = args.buffers;
    queued.buffer_count = args.buffer_count;
    return stream_submit(stream, &queued);
}

static enum accel_status check_operand(const struct accel_stream *stream,
                                       const struct accel_buffer *buffer,
                                       const char *action, uint64_t offset,
                                       uint64_t size, bool write)
{
    TRY(device_enter(stream->device));
    TRY(device_owns(stream->device, buffer->device, "buffer"));
    return buffer_check_access(buffer, action, offset, size, write);
}

static struct strided bytes(uint64_t size)
{
    return (struct strided){ 1, 1, { { (int64_t)size, { 1, 1 } } } };
}

enum accel_status accel_stream_copy(struct accel_stream *stream,
                                    struct accel_buffer *dst,
                                    uint64_t dst_offset,
                                    struct accel_buffer *src,
                                    uint64_t src_offset, uint64_t size)
{
    REQUIRE(stream);
    REQUIRE(dst);
    REQUIRE(src);
    TRY(check_operand(stream, dst, "copy to", dst_offset, size, true));
    TRY(check_operand(stream, src, "copy from", src_offset, size, false));
    if (dst == src && dst_offset < src_offset + size &&
        src_offset < dst_offset + size) {
        return error_set(ACCEL_ERROR_INVALID,
                         "cannot copy %" PRIu64 " bytes from offset %" PRIu64
                         " to offset %" PRIu64 " of one buffer: they overlap",
                         size, src_offset, dst_offset);
    }
    return strided_copy(stream, __func__, bytes(size),
                        (struct accel_binding){ dst, dst_offset },
                        (struct accel_binding){ src, src_offset }, false);
}

enum accel_status accel_stream_fill(struct accel_stream *stream,
                                    struct accel_buffer *dst, uint64_t offset,
                                    uint64_t size, uint8_t byte)
{
    REQUIRE(stream);
    REQUIRE(dst);
    TRY(check_operand(stream, dst, "fill", offset, size, true));
    return strided_fill(stream, __func__, bytes(size),
                        (struct accel_binding){ dst, offset }, byte);
}

/* Removes @thread from the threads to notify; false if it was not listed. */
static bool take_notification(struct accel_stream *stream, uint64_t thread)
{
    for (unsigned i = 0; i < stream->unnotified_count; i++) {
        if (stream->unnotified[i] == thread) {
            memmove(&stream->unnotified[i], &stream->unnotified[i + 1],
                    (--stream->unnotified_count - i) * sizeof(thread));
            return true;
        }
    }
    return false;
}

/*
 * The stream accepts jobs again, but must still notify each thread that lost
 * one.
 */
static void note_failure(struct accel_stream *stream)
{
    uint64_t thread;

    stream->reported = true;
    stream->failure = *queue_failure(stream->queue);
    for (unsigned i = 0; (thread = queue_lost_job_thread(stream->queue, i));
         i++) {
        if (!take_notification(stream, thread) &&
            stream->unnotified_count == UNNOTIFIED_MAX) {
            take_notification(stream, stream->unnotified[0]);
        }
        stream->unnotified[stream->unnotified_count++] = thread;
    }
}

enum accel_status accel_stream_synchronize(struct accel_stream *stream,
                                           uint64_t timeout_ns)
{
    enum accel_status status;
    struct queue *queue;
    uint64_t count;

    REQUIRE(stream);
    TRY(device_enter(stream->device));
    pthread_mutex_lock(&stream->lock);
    queue = queue_get(stream->queue);
    count = stream->reported ? 0 : queue_submitted(queue);
    pthread_mutex_unlock(&stream->lock);

    status = queue_wait(queue, count, os_deadline(timeout_ns));

    pthread_mutex_lock(&stream->lock);
    if (status == ACCEL_ERROR_JOB_FAILED) {
        if (queue == stream->queue && !stream->reported) {
            note_failure(stream);
        }
        take_notification(stream, os_thread_id());
    } else if (status == ACCEL_OK && stream->unnotified_count &&
               take_notification(stream, os_thread_id())) {
        status = failure_report(&stream->failure);
    }
    pthread_mutex_unlock(&stream->lock);
    queue_put(queue);
    return status;
}

enum accel_status accel_stream_get_fault(struct accel_stream *stream,
                                         struct accel_fault *fault)
{
    const struct failure *failure;
    struct accel_fault answer;

    REQUIRE(stream);
    REQUIRE(fault);
    TRY(device_enter(stream->device));
    pthread_mutex_lock(&stream->lock);
    queue_refresh(stream->queue, NULL);
    failure = queue_failure(stream->queue);
    answer = failure && !ended_idle(stream->queue) ? failure->fault
                                                   : stream->failure.fault;
    pthread_mutex_unlock(&stream->lock);
    return sized_struct_write(fault, &answer, sizeof(answer), "accel_fault");
}

enum accel_status accel_stream_get_counter(struct accel_stream *stream,
                                           const char *name, uint64_t *value)
{
    uint64_t counters[QNPU_COUNTER_END];
    unsigned index;

    REQUIRE(stream);
    REQUIRE(name);
    REQUIRE(value);
    TRY(device_enter(stream->device));
    TRY(device_find_counter(name, &index));
    pthread_mutex_lock(&stream->lock);
    memcpy(counters, stream->counters, sizeof(counters));
    queue_refresh(stream->queue, counters);
    pthread_mutex_unlock(&stream->lock);
    *value = counters[index];
    return ACCEL_OK;
}

static enum accel_status grow_workspace(struct accel_stream *stream,
                                        uint64_t size)
{
    /*
     * Grow by half, so that a rising size does not reallocate at each launch.
     */
    uint64_t ample = accel_buffer_size(stream->workspace) / 2 * 3;

    buffer_put(stream->workspace);
    if (ample > size &&
        accel_buffer_create(stream->device, ACCEL_MEMORY_HBM, ample,
                            &stream->workspace) == ACCEL_OK) {
        return ACCEL_OK;
    }
    return accel_buffer_create(stream->device, ACCEL_MEMORY_HBM, size,
                               &stream->workspace);
}

enum accel_status stream_get_workspace(struct accel_stream *stream,
                                       uint64_t size,
                                       struct accel_buffer **buffer)
{
    enum accel_status status;

    TRY(device_enter(stream->device));
    pthread_mutex_lock(&stream->lock);
    status = recover(stream);
    if (status == ACCEL_OK &&
        (!stream->workspace || stream->workspace->size < size)) {
        status = grow_workspace(stream, size);
    }
    *buffer = status == ACCEL_OK ? buffer_get(stream->workspace) : NULL;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

enum accel_status stream_get_log(struct accel_stream *stream,
                                 struct accel_buffer **buffer)
{
    enum accel_status status;

    TRY(device_enter(stream->device));
    pthread_mutex_lock(&stream->lock);
    status = log_open(&stream->log, stream->device);
    *buffer = stream->log.buffer;
    pthread_mutex_unlock(&stream->lock);
    return status;
}

enum accel_status accel_stream_take_log(struct accel_stream *stream,
                                        const char **text)
{
    enum accel_status status;

    REQUIRE(text);
    *text = "";
    REQUIRE(stream);
    TRY(device_enter(stream->device));
    pthread_mutex_lock(&stream->lock);
    status = log_take(&stream->log);
    if (status == ACCEL_OK) {
        *text = stream->log.text;
    }
    pthread_mutex_unlock(&stream->lock);
    return status;
}

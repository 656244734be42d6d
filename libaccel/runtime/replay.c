/* SPDX-License-Identifier: MIT */
/*
 * Replays a capture's records on the sim backend. It drives the backend's
 * streams itself, because a queue's memory is in the capture like any buffer.
 */
#include "accel/replay.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "util/array.h"
#include "backend/sim.h"
#include "capture/reader.h"
#include "qnpu/driver/policy.h"
#include "qnpu/mmu.h"
#include "util/os.h"
#include "runtime/buffer.h"
#include "runtime/cmdbuf.h"
#include "runtime/failure.h"
#include "util/sized_struct.h"

/* Each open device gets its own chip and threads. */
#define MAX_OPENS QNPU_MAX_CONTEXTS
#define WAIT_STEP_NS (QNPU_WAIT_STEP_MS * NS_PER_MS)

#define refuse(...) error_set(ACCEL_ERROR_INVALID, __VA_ARGS__)

struct replay_buffer {
    /* Must be first, so that a tree node can be cast to this struct. */
    struct range range;
    struct accel_buffer *buffer;
    struct accel_cmdbuf *cmdbuf;
};

struct replay_stream {
    struct record_stream captured;
    /* NULL until its first job, and again after a failure. */
    struct backend_stream *stream;
    uint64_t submitted;
};

struct replay_open {
    uint32_t id;
    struct accel_device *device;
    struct range_space buffers;
    ARRAY(struct replay_stream) streams;
};

struct replay {
    struct reader reader;
    struct accel_replay_options options;
    struct accel_replay_summary summary;
    ARRAY(struct replay_open) opens;
};

/* Such a name is safe in a list of settings, and on a terminal. */
#define IS_NAME(field)                     \
    (memchr(field, '\0', sizeof(field)) && \
     !(field)[strspn(field, "abcdefghijklmnopqrstuvwxyz0123456789-_.")])

static enum accel_status open_chip(const struct record_open *captured,
                                   struct accel_device **device)
{
    const char *user = os_variable("ACCEL_SIM");
    struct backend_device *backend;
    enum accel_status status;
    char *settings = NULL;
    size_t size;
    FILE *text = open_memstream(&settings, &size);

    if (!text) {
        return error_no_memory();
    }
    fprintf(text, "devices=%d,profile=%s", SIM_MAX_DEVICES, captured->profile);
    if (captured->job_budget_ms) {
        fprintf(text, ",job-budget-ms=%" PRIu32, captured->job_budget_ms);
    }
    for (unsigned i = 0; i < QNPU_FIGURE_END; i++) {
        /* A parameter that is newer than the capture reads as zero. */
        if (captured->figures[i]) {
            fprintf(text, ",%s=%" PRIu64, accel_figure_name(i),
                    captured->figures[i]);
        }
    }
    fprintf(text, ",%s", user ? user : "");
    status = fclose(text)
                 ? error_no_memory()
                 : sim_open_private(settings, captured->index, &backend);
    free(settings);
    TRY(status);
    return device_new(&sim_backend, backend, device);
}

static enum accel_status add_open(struct replay *replay,
                                  const struct record *record)
{
    const struct record_open *captured = &record->device;
    struct accel_replay_summary *summary = &replay->summary;
    struct replay_open open = { .id = record->open };
    enum accel_status status;

    if (!IS_NAME(captured->backend) || !IS_NAME(captured->profile) ||
        !IS_NAME(captured->simd)) {
        return refuse("a device's backend, profile or SIMD level is no name");
    }
    if (replay->opens.count == MAX_OPENS) {
        return refuse("more than %d devices are open at once", MAX_OPENS);
    }
    TRY(open_chip(captured, &open.device));
    if (!summary->profile[0]) {
        memcpy(summary->backend, captured->backend, sizeof(summary->backend));
        memcpy(summary->profile, captured->profile, sizeof(summary->profile));
        memcpy(summary->captured_simd, captured->simd, sizeof(captured->simd));
        snprintf(summary->replayed_simd, sizeof(summary->replayed_simd), "%s",
                 sim_simd_level(open.device->backend));
    }
    status = array_push(&replay->opens, &open);
    if (status != ACCEL_OK) {
        device_put(open.device);
    }
    return status;
}

static void stop_stream(struct replay_stream *stream)
{
    if (stream->stream) {
        sim_backend.stream_stop(stream->stream);
        sim_backend.stream_free(stream->stream);
        stream->stream = NULL;
        stream->submitted = 0;
    }
}

static void remove_buffer(struct replay_open *open, struct replay_buffer *entry)
{
    range_free(&open->buffers, &entry->range);
    cmdbuf_put(entry->cmdbuf);
    buffer_put(entry->buffer);
    free(entry);
}

static void remove_open(struct replay *replay, struct replay_open *open)
{
    for (size_t i = 0; i < open->streams.count; i++) {
        stop_stream(&open->streams.items[i]);
    }
    free(open->streams.items);
    while (open->buffers.root) {
        remove_buffer(open, (struct replay_buffer *)open->buffers.root);
    }
    device_put(open->device);
    *open = replay->opens.items[--replay->opens.count];
}

static enum accel_status add_buffer(struct replay_open *open,
                                    const struct record_range *range)
{
    struct replay_buffer *entry = calloc(1, sizeof(*entry));
    enum accel_status status;

    if (!entry) {
        return error_no_memory();
    }
    status = buffer_create_at(open->device, range->address, range->size,
                              range->value & RANGE_HOST,
                              range->value & RANGE_READ_ONLY, &entry->buffer);
    if (status != ACCEL_OK) {
        free(entry);
        return status;
    }
    entry->range.start = entry->buffer->va.start;
    entry->range.size = entry->buffer->va.size;
    range_insert(&open->buffers, &entry->range);
    return ACCEL_OK;
}

static enum accel_status find_buffer(const struct replay_open *open,
                                     uint64_t address,
                                     struct replay_buffer **entry)
{
    *entry = (struct replay_buffer *)range_find(&open->buffers, address);
    return *entry ? ACCEL_OK
                  : refuse("there is no buffer at 0x%" PRIx64, address);
}

static enum accel_status find_bytes(const struct replay_open *open,
                                    const struct record_range *range,
                                    char **bytes)
{
    struct replay_buffer *entry;
    uint64_t offset, size;
    void *data;

    TRY(find_buffer(open, range->address, &entry));
    offset = range->address - entry->range.start;
    size = entry->buffer->memory ? entry->buffer->memory->size : 0;
    if (offset >= size || range->size > size - offset) {
        return refuse("%" PRIu64 " bytes at 0x%" PRIx64
                      " do not fit their buffer",
                      range->size, range->address);
    }
    TRY(buffer_map_unwatched(entry->buffer, &data));
    *bytes = (char *)data + offset;
    return ACCEL_OK;
}

static void count_result(struct accel_replay_summary *summary,
                         const struct record_range *range, bool same)
{
    summary->results_compared++;
    if (!same && summary->results_differing++ == 0) {
        summary->first_address = range->address;
        summary->first_size = range->size;
        summary->first_after_jobs = summary->jobs;
    }
}

static enum accel_status put_data(struct replay *replay,
                                  const struct replay_open *open,
                                  const struct record *record)
{
    const struct record_range *range = &record->range;
    char page[QNPU_PAGE_SIZE] = { 0 };
    char *bytes = NULL;

    if (range->size > sizeof(page) || record->tail_size > range->size) {
        return refuse("%zu bytes of data are given for a range of %" PRIu64
                      ", which is at most a page",
                      record->tail_size, range->size);
    }
    TRY(find_bytes(open, range, &bytes));
    memcpy(page, record->tail, record->tail_size);
    if (range->value & RANGE_RESULT) {
        count_result(&replay->summary, range,
                     memcmp(bytes, page, range->size) == 0);
    }
    memcpy(bytes, page, range->size);
    return ACCEL_OK;
}

static enum accel_status check_digest(struct replay *replay,
                                      const struct replay_open *open,
                                      const struct record_range *range)
{
    char *bytes = NULL;

    TRY(find_bytes(open, range, &bytes));
    count_result(&replay->summary, range,
                 XXH3_64bits(bytes, range->size) == range->value);
    return ACCEL_OK;
}

static enum accel_status add_stream(struct replay_open *open,
                                    const struct record_stream *captured)
{
    /* Failed streams stay in this list, but no longer exist on the chip. */
    if (open->streams.count == 64 * QNPU_MAX_STREAMS) {
        return refuse("%zu streams exist at once", open->streams.count);
    }
    return array_push(&open->streams,
                      &(struct replay_stream){ .captured = *captured });
}

static enum accel_status find_stream(const struct replay_open *open,
                                     uint64_t id, struct replay_stream **stream)
{
    for (size_t i = 0; i < open->streams.count; i++) {
        *stream = &open->streams.items[i];
        if ((*stream)->captured.id == id) {
            return ACCEL_OK;
        }
    }
    return refuse("there is no stream %" PRIu64, id);
}

static enum accel_status read_commands(const struct record_commands *commands,
                                       struct cmdbuf_image *image)
{
    image->count = 0;
    for (uint32_t engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        uint64_t size = commands->size[engine];

        if (size > INT32_MAX) {
            return refuse("engine %s has %" PRIu64 " bytes of packets",
                          engine_name(engine), size);
        }
        if (size) {
            image->commands[image->count++] =
                (struct drm_qnpu_commands){ engine, size,
                                            commands->address[engine] };
        }
    }
    return ACCEL_OK;
}

static enum accel_status add_labels(const struct replay_open *open,
                                    const struct record *record)
{
    struct replay_buffer *entry;
    struct cmdbuf_image image;

    TRY(find_buffer(open, record->labels.buffer, &entry));
    TRY(read_commands(&record->labels.commands, &image));
    if (entry->cmdbuf) {
        return refuse("a command buffer is given twice");
    }
    if (record->tail_size && record->tail[record->tail_size - 1]) {
        return refuse("a label has no end");
    }
    return cmdbuf_restore(entry->buffer, &image, record->tail,
                          record->tail_size, &entry->cmdbuf);
}

static enum accel_status find_cmdbuf(const struct replay_open *open,
                                     uint64_t address,
                                     struct accel_cmdbuf **cmdbuf)
{
    struct replay_buffer *entry;

    TRY(find_buffer(open, address, &entry));
    *cmdbuf = entry->cmdbuf;
    return *cmdbuf
               ? ACCEL_OK
               : refuse("there is no command buffer at 0x%" PRIx64, address);
}

static enum accel_status submit(const struct replay_open *open,
                                struct replay_stream *stream,
                                const struct record_job *job)
{
    struct drm_qnpu_stream_create args = {
        .flags = stream->captured.user_mode ? DRM_QNPU_STREAM_USER_MODE : 0,
        .priority = DRM_QNPU_PRIORITY_NORMAL,
        .sram_size = stream->captured.sram_size,
    };
    struct cmdbuf_image image;
    struct backend_job sent = {
        .number = stream->submitted++,
        .commands = image.commands,
        .params = job->params,
        .param_count = job->param_count,
    };
    int err = 0;

    TRY(read_commands(&job->commands, &image));
    sent.command_count = image.count;
    if (!stream->stream) {
        err = sim_backend.stream_create(open->device->backend, &args,
                                        &stream->stream);
    }
    if (err) {
        return error_from_errno(
            err, "cannot create a stream with %" PRIu64 " bytes of SRAM",
            stream->captured.sram_size);
    }
    if (stream->stream->ring) {
        backend_write_job(stream->stream->ring, stream->stream->ring_jobs,
                          &sent);
        sim_backend.doorbell(stream->stream, stream->submitted);
    } else {
        err = sim_backend.submit(stream->stream, &sent);
    }
    return err ? error_from_errno(err, "cannot submit a job") : ACCEL_OK;
}

/*
 * Waits in short steps, so that a pause of the process uses up only one step of
 * the timeout.
 */
static int wait_for_user_job(struct replay_stream *stream, uint64_t timeout_ns)
{
    int err;

    do {
        uint64_t step = timeout_ns < WAIT_STEP_NS ? timeout_ns : WAIT_STEP_NS;

        err = sim_backend.stream_wait(stream->stream, stream->submitted,
                                      os_deadline(step));
        timeout_ns -= step;
    } while (err == -ETIME && timeout_ns > 0);
    return err;
}

/* Leaves @failure as it is if the job succeeds. */
static void await(const struct replay_open *open, struct replay_stream *stream,
                  const struct record_job *job,
                  const struct accel_cmdbuf *cmdbuf, uint64_t timeout_ns,
                  struct failure *failure)
{
    struct drm_qnpu_stream_state state;
    bool user_mode = stream->stream->ring;
    struct failed_job failed = {
        .label = job->name[0] ? job->name : NULL,
        .checks_event = job->checks_event,
        .budget_ms = user_mode ? 0 : open->device->info.job_budget_ms,
    };
    int err = user_mode
                  ? wait_for_user_job(stream, timeout_ns)
                  : sim_backend.stream_wait(stream->stream, stream->submitted,
                                            DEADLINE_NEVER);

    if (!err) {
        return;
    }
    if (sim_backend.stream_state(stream->stream, &state, NULL)) {
        state =
            (struct drm_qnpu_stream_state){ .status = DRM_QNPU_STREAM_LOST };
    }
    if (cmdbuf) {
        failed.label = cmdbuf_label_name(cmdbuf, state.error.label);
        failed_job_locate(&failed, cmdbuf, &state.error);
    }
    failure_describe(failure, &state, &failed);
    if (err == -ETIME) {
        failure->fault.kind = ACCEL_FAULT_HANG;
        snprintf(failure->message, sizeof(failure->message),
                 "a job in user mode was still running after %" PRIu64 " ms",
                 timeout_ns / NS_PER_MS);
    }
    stop_stream(stream);
}

/* Where a hang or a reset stops a job is a matter of timing. */
static bool same_outcome(const struct record_outcome *captured,
                         const struct accel_fault *fault)
{
    return captured->kind == fault->kind &&
           (fault->kind != ACCEL_FAULT_ERROR ||
            (captured->error_class == fault->error_class &&
             captured->packet == fault->packet &&
             captured->address == fault->address && captured->pc == fault->pc &&
             captured->detail == fault->detail));
}

/* @end is NULL if the capture stops at the job. */
static void report(struct replay *replay, const struct record *end,
                   const struct failure *failure)
{
    const struct accel_replay_options *options = &replay->options;
    char message[ERROR_MESSAGE_SIZE] = "";
    struct accel_replay_outcome outcome = {
        .job = replay->summary.jobs++,
        .captured = end ? message : NULL,
        .replayed = failure->message,
        .differs = end && !same_outcome(&end->outcome, &failure->fault),
    };

    if (end) {
        memcpy(message, end->tail, end->tail_size);
    }
    replay->summary.failures += failure->message[0] != '\0';
    replay->summary.outcomes_differing += outcome.differs;
    if (options->outcome && (!end || outcome.differs || failure->message[0])) {
        options->outcome(options->opaque, &outcome);
    }
    if (options->progress) {
        options->progress(options->opaque, replay->reader.offset,
                          replay->reader.size);
    }
}

static enum accel_status run_job(struct replay *replay,
                                 const struct replay_open *open,
                                 const struct record_job *job)
{
    uint64_t timeout_ns = replay->options.timeout_ns;
    struct accel_cmdbuf *cmdbuf = NULL;
    struct replay_stream *stream = NULL;
    struct failure failure = { 0 };
    struct record end;
    bool ended = reader_next(&replay->reader, &end);

    if (ended &&
        (end.type != RECORD_OUTCOME || end.tail_size >= ERROR_MESSAGE_SIZE)) {
        return refuse("a job is not followed by a valid outcome");
    }
    if (!IS_NAME(job->name)) {
        return refuse("a job's name is no name");
    }
    if (job->cmdbuf) {
        TRY(find_cmdbuf(open, job->cmdbuf, &cmdbuf));
    }
    if (!timeout_ns) {
        timeout_ns =
            ended ? ACCEL_FOREVER
                  : (uint64_t)open->device->info.job_budget_ms * NS_PER_MS;
    }
    TRY(find_stream(open, job->stream, &stream));
    TRY(submit(open, stream, job));
    await(open, stream, job, cmdbuf, timeout_ns, &failure);
    report(replay, ended ? &end : NULL, &failure);
    return ACCEL_OK;
}

static enum accel_status apply_to(struct replay *replay,
                                  struct replay_open *open,
                                  const struct record *record)
{
    struct replay_stream *stream = NULL;
    struct accel_cmdbuf *cmdbuf = NULL;
    struct replay_buffer *entry;

    switch (record->type) {
    case RECORD_CLOSE:
        remove_open(replay, open);
        return ACCEL_OK;
    case RECORD_BUFFER:
        return add_buffer(open, &record->range);
    case RECORD_BUFFER_END:
        TRY(find_buffer(open, record->range.address, &entry));
        remove_buffer(open, entry);
        return ACCEL_OK;
    case RECORD_DATA:
        return put_data(replay, open, record);
    case RECORD_DIGEST:
        return check_digest(replay, open, &record->range);
    case RECORD_STREAM:
        return add_stream(open, &record->stream);
    case RECORD_STREAM_END:
        TRY(find_stream(open, record->stream.id, &stream));
        stop_stream(stream);
        *stream = open->streams.items[--open->streams.count];
        return ACCEL_OK;
    case RECORD_LABELS:
        return add_labels(open, record);
    case RECORD_KERNEL:
        TRY(find_cmdbuf(open, record->kernel.buffer, &cmdbuf));
        return cmdbuf_add_kernel(cmdbuf, record->kernel.packet, record->tail,
                                 record->tail_size);
    case RECORD_JOB:
        return run_job(replay, open, &record->job);
    default:
        return refuse("a record of type %d is out of place", record->type);
    }
}

static enum accel_status apply(struct replay *replay,
                               const struct record *record)
{
    for (size_t i = 0; i < replay->opens.count; i++) {
        if (replay->opens.items[i].id == record->open) {
            return apply_to(replay, &replay->opens.items[i], record);
        }
    }
    return record->type == RECORD_OPEN
               ? add_open(replay, record)
               : refuse("device %" PRIu32 " is not open", record->open);
}

static enum accel_status apply_all(struct replay *replay)
{
    uint64_t offset = replay->reader.offset;
    struct record record;

    for (; reader_next(&replay->reader, &record);
         offset = replay->reader.offset) {
        enum accel_status status = apply(replay, &record);

        if (status != ACCEL_OK) {
            return error_set(status,
                             "cannot replay the record at byte %" PRIu64 ": %s",
                             offset, accel_last_error());
        }
    }
    return ACCEL_OK;
}

enum accel_status accel_replay(const void *data, size_t size,
                               const struct accel_replay_options *options,
                               struct accel_replay_summary *summary)
{
    struct replay replay = { 0 };
    enum accel_status status;

    if (size) {
        REQUIRE(data);
    }
    REQUIRE(summary);
    TRY(sized_struct_read(&replay.options, sizeof(replay.options), options,
                          "accel_replay_options"));
    TRY(reader_open(&replay.reader, data, size));
    replay.summary.other_rounding = replay.reader.version == 1;
    status = apply_all(&replay);
    while (replay.opens.count) {
        remove_open(&replay, replay.opens.items);
    }
    free(replay.opens.items);
    TRY(status);
    return sized_struct_write(summary, &replay.summary, sizeof(replay.summary),
                              "accel_replay_summary");
}

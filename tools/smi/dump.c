/* SPDX-License-Identifier: MIT */
/* Decoding the driver's devcoredump. No field of it is trusted. */
#include "dump.h"

#include <endian.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "../common/count.h"
#include "drm/qnpu_accel.h"
#include "drm/qnpu_coredump.h"
#include "qnpu/regs.h"
#include "qnpu/stream.h"

#define NAME(names, value) name_of(names, COUNT(names), value)
#define TEXT(field) text_of(field, sizeof(field))
#define NS_PER_SECOND 1000000000

static const char *const reasons[] = {
    [DRM_QNPU_DUMP_TIMEOUT] = "timeout",
    [DRM_QNPU_DUMP_BAD_COMPLETION] = "bad-completion",
    [DRM_QNPU_DUMP_STUCK] = "stuck-stream",
    [DRM_QNPU_DUMP_FIRMWARE] = "firmware-failure",
    [DRM_QNPU_DUMP_REQUESTED] = "requested-reset",
    [DRM_QNPU_DUMP_WEDGED] = "wedged",
};

static const char *const statuses[] = {
    [DRM_QNPU_STREAM_ACTIVE] = "active",
    [DRM_QNPU_STREAM_FAULTED] = "faulted",
    [DRM_QNPU_STREAM_TIMED_OUT] = "timed-out",
    [DRM_QNPU_STREAM_RESET] = "reset",
    [DRM_QNPU_STREAM_LOST] = "lost",
};

static const char *const ring_states[] = {
    [QNPU_STREAM_ACTIVE] = "active",
    [QNPU_STREAM_STOPPED] = "stopped",
};

static const char *const firmware_states[] = {
    [QNPU_FW_HALTED] = "halted",
    [QNPU_FW_BUSY] = "busy",
    [QNPU_FW_READY] = "ready",
    [QNPU_FW_FAILED] = "failed",
};

static const char *const command_statuses[] = {
    [QNPU_STATUS_OK] = "ok",           [QNPU_STATUS_BUSY] = "busy",
    [QNPU_STATUS_INVALID] = "invalid", [QNPU_STATUS_NO_MEMORY] = "no-memory",
    [QNPU_STATUS_STUCK] = "stuck",     [QNPU_STATUS_NOT_READY] = "not-ready",
    [QNPU_STATUS_EXISTS] = "exists",
};

static const char *const priorities[] = {
    [QNPU_PRIORITY_LOW] = "low",
    [QNPU_PRIORITY_NORMAL] = "normal",
    [QNPU_PRIORITY_HIGH] = "high",
};

static const char *const engines[] = {
    [QNPU_ENGINE_MME] = "mme",   [QNPU_ENGINE_TPC] = "tpc",
    [QNPU_ENGINE_DMA0] = "dma0", [QNPU_ENGINE_DMA1] = "dma1",
    [QNPU_ENGINE_NIC] = "nic",
};

#define ERROR_MEANING(name, value, meaning) [value] = (meaning),
static const char *const errors[] = { QNPU_ERRORS(ERROR_MEANING) };

/* Addresses are text, since many readers of JSON round large numbers. */
static json_t *hex_of(uint64_t value)
{
    return json_sprintf("0x%" PRIx64, value);
}

/* A count is text too, if it is so large that the chip must be broken. */
static json_t *count_of(uint64_t value)
{
    return value >> 53 ? hex_of(value) : json_integer((json_int_t)value);
}

static json_t *name_of(const char *const *names, size_t count, uint64_t value)
{
    if (value < count && names[value]) {
        return json_string(names[value]);
    }
    return json_sprintf("unknown (0x%" PRIx64 ")", value);
}

/* A process can choose any name, so all but printable ASCII is escaped. */
static json_t *text_of(const char *field, size_t size)
{
    char text[4 * sizeof(((struct drm_qnpu_dump_header *)0)->device) + 1];
    size_t used = 0;

    for (size_t i = 0; i < size && field[i]; i++) {
        unsigned char byte = field[i];
        bool plain = byte >= ' ' && byte <= '~' && byte != '\\';

        used += snprintf(text + used, sizeof(text) - used,
                         plain ? "%c" : "\\x%02x", byte);
    }
    return json_stringn(text, used);
}

static json_t *time_of(uint64_t ns)
{
    time_t seconds = (time_t)(ns / NS_PER_SECOND);
    struct tm parts;
    char text[32];

    if (!gmtime_r(&seconds, &parts) ||
        !strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ", &parts)) {
        return json_null();
    }
    return json_string(text);
}

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static json_t *decode_error(const struct drm_qnpu_dump_stream *stream)
{
    uint32_t engine = le32toh(stream->error_engine);
    json_t *out;

    if (!stream->error_class) {
        return json_null();
    }
    out = json_object();
    put(out, "class", NAME(errors, le32toh(stream->error_class)));
    put(out, "engine",
        engine == QNPU_ENGINE_NONE ? json_null() : NAME(engines, engine));
    put(out, "opcode", hex_of(le32toh(stream->error_opcode)));
    put(out, "packet", hex_of(le64toh(stream->error_packet)));
    put(out, "address", hex_of(le64toh(stream->error_address)));
    put(out, "pc", hex_of(le64toh(stream->error_pc)));
    put(out, "detail", hex_of(le64toh(stream->error_detail)));
    return out;
}

static json_t *decode_ring(const struct drm_qnpu_dump_stream *stream)
{
    json_t *out = json_object();

    put(out, "state", NAME(ring_states, le32toh(stream->ring_state)));
    put(out, "started", count_of(le64toh(stream->ring_started)));
    put(out, "completed", count_of(le64toh(stream->ring_completed)));
    put(out, "job_run_ns", count_of(le64toh(stream->ring_run_ns)));
    put(out, "error", decode_error(stream));
    return out;
}

static json_t *decode_commands(const struct drm_qnpu_dump_stream *stream)
{
    json_t *out = json_array();

    for (unsigned i = 0; i < DRM_QNPU_DUMP_ENGINES; i++) {
        if (stream->command_size[i]) {
            json_t *buffer = json_object();

            put(buffer, "engine", NAME(engines, i));
            put(buffer, "address", hex_of(le64toh(stream->commands[i])));
            put(buffer, "bytes", count_of(le32toh(stream->command_size[i])));
            json_array_append_new(out, buffer);
        }
    }
    return out;
}

static json_t *decode_stream(const struct drm_qnpu_dump_stream *stream)
{
    uint32_t flags = le32toh(stream->flags);
    bool user_mode = flags & DRM_QNPU_DUMP_STREAM_USER_MODE;
    json_t *out = json_object();

    put(out, "id", count_of(le32toh(stream->id)));
    put(out, "guilty", json_boolean(flags & DRM_QNPU_DUMP_STREAM_GUILTY));
    put(out, "process", TEXT(stream->process));
    put(out, "pid", count_of(le32toh(stream->pid)));
    put(out, "context", count_of(le32toh(stream->context)));
    put(out, "user_mode", json_boolean(user_mode));
    put(out, "priority", NAME(priorities, le32toh(stream->priority)));
    put(out, "status", NAME(statuses, le32toh(stream->status)));
    put(out, "submitted",
        user_mode ? json_null() : count_of(le64toh(stream->submitted)));
    put(out, "completed", count_of(le64toh(stream->completed)));
    put(out, "ring", decode_ring(stream));
    put(out, "commands", decode_commands(stream));
    return out;
}

static json_t *decode_registers(const struct drm_qnpu_dump_header *header)
{
    json_t *out;

    if (le64toh(header->firmware_state) == UINT64_MAX) {
        return json_null();
    }
    out = json_object();
    put(out, "firmware_state",
        NAME(firmware_states, le64toh(header->firmware_state)));
    put(out, "command_status",
        NAME(command_statuses, le64toh(header->command_status)));
    put(out, "memory_used_bytes", count_of(le64toh(header->memory_used)));
    put(out, "temperature_celsius",
        json_real((double)le64toh(header->temperature) / 1000));
    put(out, "throttled", json_boolean(header->throttled));
    return out;
}

static json_t *decode_header(const struct drm_qnpu_dump_header *header)
{
    uint32_t firmware = le32toh(header->firmware_version);
    json_t *out = json_object();

    put(out, "version", count_of(le32toh(header->version)));
    put(out, "reason", NAME(reasons, le32toh(header->reason)));
    put(out, "time", time_of(le64toh(header->time_ns)));
    put(out, "pci_address", TEXT(header->device));
    put(out, "profile", TEXT(header->profile));
    put(out, "firmware_version",
        json_sprintf("%u.%u", firmware >> 16, firmware & 0xffff));
    put(out, "registers", decode_registers(header));
    return out;
}

static __attribute__((format(printf, 2, 3))) bool
refuse(struct dump_problem *problem, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(problem->text, sizeof(problem->text), format, args);
    va_end(args);
    return false;
}

/* Checks that the dump is exactly as long as its header says. */
static bool read_header(struct drm_qnpu_dump_header *header, const void *data,
                        size_t size, struct dump_problem *problem)
{
    uint64_t header_size, stream_size, wanted;

    if (size < sizeof(header->magic) ||
        memcmp(data, DRM_QNPU_DUMP_MAGIC, sizeof(header->magic)) != 0) {
        return refuse(problem, "not a qnpu dump: it does not start with \"%s\"",
                      DRM_QNPU_DUMP_MAGIC);
    }
    memcpy(header, data, size < sizeof(*header) ? size : sizeof(*header));
    if (size >= offsetof(struct drm_qnpu_dump_header, header_size) &&
        le32toh(header->version) != DRM_QNPU_DUMP_VERSION) {
        return refuse(problem, "the dump has version %u; this command reads %u",
                      le32toh(header->version), DRM_QNPU_DUMP_VERSION);
    }
    if (size < sizeof(*header)) {
        return refuse(problem, "truncated: %zu bytes, and a header has %zu",
                      size, sizeof(*header));
    }

    header_size = le32toh(header->header_size);
    stream_size = le32toh(header->stream_size);
    if (header_size < sizeof(*header) ||
        stream_size < sizeof(struct drm_qnpu_dump_stream)) {
        return refuse(problem,
                      "damaged: a header of %" PRIu64 " bytes or streams of "
                      "%" PRIu64 " are too small",
                      header_size, stream_size);
    }
    wanted = header_size + stream_size * le32toh(header->stream_count);
    if (size != wanted) {
        return refuse(problem, "%s: %zu bytes, and its header says %" PRIu64,
                      size < wanted ? "truncated" : "damaged", size, wanted);
    }
    return true;
}

json_t *dump_decode(const void *data, size_t size, struct dump_problem *problem)
{
    struct drm_qnpu_dump_header header = { 0 };
    json_t *out, *streams;

    if (!read_header(&header, data, size, problem)) {
        return NULL;
    }
    streams = json_array();
    for (size_t at = le32toh(header.header_size); at < size;
         at += le32toh(header.stream_size)) {
        struct drm_qnpu_dump_stream stream;

        memcpy(&stream, (const char *)data + at, sizeof(stream));
        json_array_append_new(streams, decode_stream(&stream));
    }
    out = decode_header(&header);
    if (json_object_set_new(out, "streams", streams) != 0) {
        json_decref(out);
        refuse(problem, "out of memory");
        return NULL;
    }
    return out;
}

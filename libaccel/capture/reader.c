/* SPDX-License-Identifier: MIT */
/* Checks a capture file's framing, and walks its records. */
#include "capture/reader.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "util/error.h"

#define FRAME_SIZE (sizeof(struct record_header) + sizeof(uint64_t))

#define refuse(...) error_set(ACCEL_ERROR_INVALID, __VA_ARGS__)

static const size_t body_sizes[RECORD_TYPE_END] = {
    [RECORD_OPEN] = sizeof(struct record_open),
    [RECORD_BUFFER] = sizeof(struct record_range),
    [RECORD_BUFFER_END] = sizeof(struct record_range),
    [RECORD_DATA] = sizeof(struct record_range),
    [RECORD_DIGEST] = sizeof(struct record_range),
    [RECORD_STREAM] = sizeof(struct record_stream),
    [RECORD_STREAM_END] = sizeof(struct record_stream),
    [RECORD_LABELS] = sizeof(struct record_labels),
    [RECORD_KERNEL] = sizeof(struct record_kernel),
    [RECORD_JOB] = sizeof(struct record_job),
    [RECORD_OUTCOME] = sizeof(struct record_outcome),
};

static enum accel_status read_header(const char *data, size_t size,
                                     struct capture_header *header)
{
    size_t magic = size < sizeof(header->magic) ? size : sizeof(header->magic);

    if (magic && memcmp(data, CAPTURE_MAGIC, magic) != 0) {
        return refuse("it is not a capture");
    }
    if (size < sizeof(*header)) {
        return refuse("the capture is truncated: it has only %zu bytes", size);
    }
    memcpy(header, data, sizeof(*header));
    if (header->version > CAPTURE_VERSION) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "the capture has format version %" PRIu64
                         ", but this libaccel reads up to %d; use a newer one",
                         header->version, CAPTURE_VERSION);
    }
    if (header->version == 0 || header->size < sizeof(*header) ||
        header->checksum !=
            XXH3_64bits(header, offsetof(struct capture_header, checksum))) {
        return refuse("the capture's header is damaged");
    }
    if (header->size > size) {
        return refuse("the capture is truncated: it has %zu bytes of %" PRIu64,
                      size, header->size);
    }
    return ACCEL_OK;
}

/*
 * Returns what is wrong with the next record, or steps over it and returns
 * NULL.
 */
static const char *check_record(struct reader *reader, uint64_t *checksum)
{
    const char *start = reader->data + reader->offset;
    uint64_t room = reader->size - reader->offset, stored;
    struct record_header header;

    if (room < FRAME_SIZE) {
        return "runs past the end";
    }
    memcpy(&header, start, sizeof(header));
    if (header.size > room - FRAME_SIZE) {
        return "runs past the end";
    }
    memcpy(&stored, start + sizeof(header) + header.size, sizeof(stored));
    *checksum =
        XXH3_64bits_withSeed(start, sizeof(header) + header.size, *checksum);
    if (stored != *checksum) {
        return "has a wrong checksum";
    }
    if (header.type == 0 || header.type >= RECORD_TYPE_END) {
        return "has an unknown type";
    }
    if (header.size < body_sizes[header.type]) {
        return "is too short for its type";
    }
    reader->offset += FRAME_SIZE + header.size;
    return NULL;
}

enum accel_status reader_open(struct reader *reader, const void *data,
                              size_t size)
{
    struct capture_header header = { 0 };
    uint64_t checksum = 0;

    TRY(read_header(data, size, &header));
    *reader =
        (struct reader){ data, sizeof(header), header.size, header.version };
    while (reader->offset < reader->size) {
        const char *problem = check_record(reader, &checksum);

        if (problem) {
            return refuse("the capture is damaged: the record at byte %" PRIu64
                          " %s",
                          reader->offset, problem);
        }
    }
    reader->offset = sizeof(header);
    return ACCEL_OK;
}

bool reader_next(struct reader *reader, struct record *record)
{
    const char *body = reader->data + reader->offset;
    struct record_header header;
    size_t size;

    if (reader->offset == reader->size) {
        return false;
    }
    memcpy(&header, body, sizeof(header));
    body += sizeof(header);
    size = body_sizes[header.type];
    record->type = header.type;
    record->open = header.open;
    memcpy(&record->device, body, size);
    record->tail = body + size;
    record->tail_size = header.size - size;
    reader->offset += FRAME_SIZE + header.size;
    return true;
}

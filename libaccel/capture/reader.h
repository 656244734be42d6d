/* SPDX-License-Identifier: MIT */
/* Splits a capture file into records. The caller validates their contents. */
#ifndef LIBACCEL_CAPTURE_READER_H
#define LIBACCEL_CAPTURE_READER_H

#include "accel/base.h"
#include "capture/format.h"

struct reader {
    const char *data;
    uint64_t offset, size, version;
};

struct record {
    enum record_type type;
    uint32_t open;
    union {
        struct record_open device;
        struct record_range range;
        struct record_stream stream;
        struct record_labels labels;
        struct record_kernel kernel;
        struct record_job job;
        struct record_outcome outcome;
    };
    const char *tail;
    size_t tail_size;
};

/* Checks the framing and the checksums of the whole file. */
enum accel_status reader_open(struct reader *reader, const void *data,
                              size_t size);
/* False at the end. */
bool reader_next(struct reader *reader, struct record *record);

#endif

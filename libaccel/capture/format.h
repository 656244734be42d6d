/* SPDX-License-Identifier: MIT */
/*
 * The capture file: a header, then records. Numbers are little-endian. Each
 * open device and each stream has an id, and a buffer is identified by its open
 * device and its address.
 */
#ifndef LIBACCEL_CAPTURE_FORMAT_H
#define LIBACCEL_CAPTURE_FORMAT_H

#include <stdint.h>

#include "qnpu/figures.h"
#include "qnpu/stream.h"

#define CAPTURE_MAGIC "QNPUCAP"
/* Version 1 has the same layout, but its chip rounded floats differently. */
#define CAPTURE_VERSION 2

/*
 * The header is rewritten after the records that it covers are in the file. So
 * bytes past @size come from a writer that was killed, and a file shorter than
 * @size is truncated.
 */
struct capture_header {
    char magic[8];
    uint64_t version;
    uint64_t size;
    /* XXH3 of the above. */
    uint64_t checksum;
};

enum record_type {
    RECORD_OPEN = 1,
    RECORD_CLOSE,
    RECORD_BUFFER,
    RECORD_BUFFER_END,
    RECORD_DATA,
    RECORD_DIGEST,
    RECORD_STREAM,
    RECORD_STREAM_END,
    RECORD_LABELS,
    RECORD_KERNEL,
    RECORD_JOB,
    RECORD_OUTCOME,
    RECORD_TYPE_END,
};

/*
 * Then @size bytes: the type's struct and its tail. Then the XXH3 of both,
 * seeded with the checksum of the record before, or with zero.
 */
struct record_header {
    uint32_t type;
    uint32_t open;
    uint64_t size;
};

/* RECORD_CLOSE has no struct. Names are padded with at least one NUL. */
struct record_open {
    char backend[16], profile[QNPU_PROFILE_NAME_SIZE], simd[16];
    uint32_t index, job_budget_ms;
    uint64_t figures[QNPU_FIGURE_SLOTS];
};

enum record_range_flags {
    RANGE_HOST = 1 << 0,
    RANGE_READ_ONLY = 1 << 1,
    /* The data appeared while a job ran, so the replay should have it too. */
    RANGE_RESULT = 1 << 2,
};

/*
 * RECORD_BUFFER and RECORD_BUFFER_END: the buffer, which starts as zeros.
 * RECORD_DATA: the range now holds the tail, and zeros after that.
 * RECORD_DIGEST: @value is the range's XXH3. In the others it is the flags.
 */
struct record_range {
    uint64_t address, size, value;
};

/* Also used by RECORD_STREAM_END. */
struct record_stream {
    uint64_t id, user_mode, sram_size;
};

/* The packets of a job, by engine. */
struct record_commands {
    uint64_t address[QNPU_ENGINE_COUNT], size[QNPU_ENGINE_COUNT];
};

/* Marks a buffer as a command buffer. The tail is its labels, concatenated. */
struct record_labels {
    uint64_t buffer;
    struct record_commands commands;
};

/* The tail is the kernel file of the TPC packet at offset @packet. */
struct record_kernel {
    uint64_t buffer, packet;
};

/* Its outcome comes next, unless the file ends. */
struct record_job {
    uint64_t stream;
    /* The address of its command buffer, or zero. */
    uint64_t cmdbuf;
    struct record_commands commands;
    uint64_t params;
    uint32_t param_count, checks_event;
    /* Set for a job that the library itself submits. */
    char name[32];
};

/* As struct accel_fault. The tail is the message, with no NUL. */
struct record_outcome {
    uint32_t kind, error_class;
    uint64_t packet, address, pc, detail;
};

#endif

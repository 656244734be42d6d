/* SPDX-License-Identifier: MIT */
/*
 * The encoding of saved state. One function describes each part of the chip,
 * and serves for both directions, so the two cannot drift apart.
 *
 * The state is a series of records. Each has a kind, an index and a size, as
 * little-endian 32-bit numbers, and then its fields, which are mostly LEB128.
 * It grows by new kinds, and by fields at the end of a record or of an array:
 * what an older state lacks is read as zero.
 *
 * After the first failure nothing more is read or written, and each number is
 * read as zero.
 */
#ifndef QNPU_CODEC_H
#define QNPU_CODEC_H

#include "../snapshot.h"
#include "../util/util.h"

/* A chunk has 64 pages, so that a 64-bit mask has one bit for each. */
#define QNPU_CHUNK_SIZE (256 * QNPU_KIB)

/* X(NAME, name). Saved states hold their numbers, so add only at the end. */
#define QNPU_RECORDS(X)              \
    X(END, "end")                    \
    X(CONFIG, "configuration")       \
    X(FIRMWARE, "firmware")          \
    X(SENSORS, "sensors")            \
    X(FAULT, "fault")                \
    X(HBM, "HBM chunk")              \
    X(NIC, "NIC")                    \
    X(PORT, "port")                  \
    X(CONTEXT, "context")            \
    X(STREAM, "stream")              \
    X(SRAM, "SRAM chunk")            \
    X(CONNECTION, "connection")      \
    X(JOB, "job")                    \
    X(QUEUE, "queue")                \
    X(TIMELINE, "timeline")          \
    X(CARRY, "partial sums")         \
    X(CORE, "core")                  \
    X(LOCAL, "local memory")         \
    X(STREAM_FRAME, "queued frame")  \
    X(DELAYED_FRAME, "late frame")   \
    X(OVERTAKEN_FRAME, "held frame") \
    X(FRAME, "frame")                \
    X(SCHEDULER, "scheduler")

#define QNPU_RECORD_ENUM(id, name) QNPU_RECORD_##id,
enum qnpu_record {
    QNPU_RECORDS(QNPU_RECORD_ENUM) QNPU_RECORD_KINDS
};

struct qnpu_record_header {
    uint32_t kind, index, size;
};

struct qnpu_codec {
    struct qnpu_chip *chip;
    bool loading, failed;
    /* By the host's clock. */
    uint64_t now;

    qnpu_transfer_fn *transfer;
    void *opaque;
    struct qnpu_message *why;

    /* The open record, and the current offset in its fields. */
    bool open;
    struct qnpu_record_header record;
    uint8_t *fields;
    uint32_t at;
    /* When loading: the header after it, if that has been read. */
    bool has_next;
    struct qnpu_record_header next;
};

void qnpu_codec_start(struct qnpu_codec *codec, struct qnpu_chip *chip,
                      bool loading, qnpu_transfer_fn *transfer, void *opaque,
                      struct qnpu_message *why);
/* Adds the last record. Returns whether everything succeeded. */
bool qnpu_codec_finish(struct qnpu_codec *codec);

/*
 * Opens a record: when saving, if it is @present; when loading, if it comes
 * next. So an index is never taken from the saved state. These three functions
 * call the host, so no lock may be held.
 */
bool qnpu_codec_record(struct qnpu_codec *codec, enum qnpu_record kind,
                       uint32_t index, bool present);
/* The same for a record that every state has. */
bool qnpu_codec_require(struct qnpu_codec *codec, enum qnpu_record kind);
/*
 * When loading, returns whether more records of @kind follow; when saving,
 * returns @may. This lets a loop end early. It closes the open record.
 */
bool qnpu_codec_more(struct qnpu_codec *codec, enum qnpu_record kind, bool may);

/* Both return false. The second reports that the open record is invalid. */
bool qnpu_codec_fail(struct qnpu_codec *codec, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
bool qnpu_codec_refuse(struct qnpu_codec *codec, const char *problem);

/* Fails unless @valid. Returns whether there has been no failure so far. */
static inline bool qnpu_codec_check(struct qnpu_codec *codec, bool valid,
                                    const char *problem)
{
    return valid ? !codec->failed : qnpu_codec_refuse(codec, problem);
}

/* Returns @memory, and fails if that is NULL. */
void *qnpu_codec_allocated(struct qnpu_codec *codec, void *memory);
/* Counts HBM or SRAM against the host-memory cap, or fails. */
bool qnpu_codec_charge(struct qnpu_codec *codec, uint64_t size);

/* Writes @value or reads one, and returns it. */
uint64_t qnpu_codec_number(struct qnpu_codec *codec, uint64_t value,
                           uint64_t most, const char *name);

#define QNPU_FIELD_UP_TO(codec, field, most)                             \
    do {                                                                 \
        uint64_t value_ = qnpu_codec_number(codec, field, most, #field); \
                                                                         \
        if ((codec)->loading) {                                          \
            (field) = value_;                                            \
        }                                                                \
    } while (0)
#define QNPU_FIELD(codec, field) \
    QNPU_FIELD_UP_TO(codec, field, UINT64_MAX >> (64 - 8 * sizeof(field)))
#define QNPU_FLAG(codec, field) QNPU_FIELD_UP_TO(codec, field, 1)

/* Unsigned numbers of @size bytes each. Trailing zeros are not stored. */
void qnpu_codec_array(struct qnpu_codec *codec, void *array, size_t size,
                      size_t count, const char *name);
#define QNPU_ARRAY(codec, array)                                 \
    qnpu_codec_array(codec, (void *)(array), sizeof((array)[0]), \
                     QNPU_COUNT(array), #array)

void qnpu_codec_real(struct qnpu_codec *codec, double *value);
/* A reading of the host's clock, or zero. Its age is what is preserved. */
void qnpu_codec_time(struct qnpu_codec *codec, uint64_t *time);
/* Only for data whose layout is part of the hardware's interface. */
void qnpu_codec_bytes(struct qnpu_codec *codec, void *data, size_t size);

/*
 * Saves or loads the pages of the chunk at @data that are in the mask @pages
 * and are not all zeros. A load leaves the other pages unchanged.
 */
void qnpu_codec_chunk(struct qnpu_codec *codec, uint8_t *data, uint64_t pages);
/* The mask of the pages that chunk @index has, in @size bytes of memory. */
uint64_t qnpu_chunk_pages(uint64_t size, uint64_t index);
/* Whole pages, as a record of @kind for each chunk that is not all zeros. */
void qnpu_codec_memory(struct qnpu_codec *codec, enum qnpu_record kind,
                       void *data, uint64_t size);

/* The parts of the chip. A load starts with each in its power-on state. */
struct qnpu_stream;
/* snapshot_stream.c */
void qnpu_streams_describe(struct qnpu_codec *codec);
/* snapshot_nic.c */
void qnpu_nic_describe(struct qnpu_codec *codec);
void qnpu_connections_describe(struct qnpu_codec *codec,
                               struct qnpu_stream *stream);
/* Resumes the transfers of the stream's EXCHANGE, which has been checked. */
void qnpu_transfers_describe(struct qnpu_codec *codec,
                             struct qnpu_stream *stream);
/* Call this after the stream's job has been described. */
void qnpu_peers_describe(struct qnpu_codec *codec, struct qnpu_stream *stream);
/* snapshot_timeline.c */
void qnpu_timeline_describe(struct qnpu_codec *codec,
                            struct qnpu_stream *stream);

#endif

/* SPDX-License-Identifier: MIT */
/* The records and fields of saved state. */
#include "codec.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "../core/internal.h"

/* The largest record is a job with the maximum number of parameters. */
#define RECORD_ROOM QNPU_MIB
#define LEB128_MORE 0x80

#define RECORD_NAME(id, name) name,
static const char *const names[] = { QNPU_RECORDS(RECORD_NAME) };

bool qnpu_codec_fail(struct qnpu_codec *codec, const char *format, ...)
{
    va_list args;

    if (!codec->failed && codec->why) {
        va_start(args, format);
        vsnprintf(codec->why->text, sizeof(codec->why->text), format, args);
        va_end(args);
    }
    codec->failed = true;
    return false;
}

bool qnpu_codec_refuse(struct qnpu_codec *codec, const char *problem)
{
    return qnpu_codec_fail(codec, "%s: in %s %" PRIu32 ", %s",
                           codec->loading ? "the saved state is damaged"
                                          : "the state cannot be saved",
                           names[codec->record.kind], codec->record.index,
                           problem);
}

void *qnpu_codec_allocated(struct qnpu_codec *codec, void *memory)
{
    if (!memory) {
        qnpu_codec_fail(codec, "there is no memory for the chip's state");
    }
    return memory;
}

bool qnpu_codec_charge(struct qnpu_codec *codec, uint64_t size)
{
    return qnpu_memory_charge(codec->chip, size) ||
           qnpu_codec_fail(codec,
                           "the saved state has more memory allocated than "
                           "host-memory=%" PRIu64 " allows",
                           codec->chip->config.host_memory);
}

static bool move(struct qnpu_codec *codec, void *data, size_t size)
{
    if (codec->failed || !size || codec->transfer(codec->opaque, data, size)) {
        return !codec->failed;
    }
    return qnpu_codec_fail(codec, "%s",
                           codec->loading ? "the saved state is cut short"
                                          : "the state cannot be written");
}

void qnpu_codec_start(struct qnpu_codec *codec, struct qnpu_chip *chip,
                      bool loading, qnpu_transfer_fn *transfer, void *opaque,
                      struct qnpu_message *why)
{
    *codec = (struct qnpu_codec){
        .chip = chip,
        .loading = loading,
        .now = qnpu_clock(chip),
        .transfer = transfer,
        .opaque = opaque,
        .why = why,
    };
    codec->fields =
        qnpu_codec_allocated(codec, qnpu_pages_new(RECORD_ROOM, false));
}

static void close_record(struct qnpu_codec *codec)
{
    if (!codec->open) {
        return;
    }
    codec->open = false;
    if (!codec->loading) {
        codec->record.size = codec->at;
        move(codec, &codec->record, sizeof(codec->record));
        move(codec, codec->fields, codec->at);
    } else if (codec->at != codec->record.size) {
        qnpu_codec_fail(codec,
                        "the saved state is damaged, or from a later release: "
                        "%s %" PRIu32 " has fields that are not known",
                        names[codec->record.kind], codec->record.index);
    }
}

bool qnpu_codec_more(struct qnpu_codec *codec, enum qnpu_record kind, bool may)
{
    close_record(codec);
    if (codec->loading && !codec->has_next) {
        codec->has_next = move(codec, &codec->next, sizeof(codec->next));
    }
    return !codec->failed && (codec->loading ? codec->next.kind == kind : may);
}

bool qnpu_codec_record(struct qnpu_codec *codec, enum qnpu_record kind,
                       uint32_t index, bool present)
{
    if (!qnpu_codec_more(codec, kind, present) ||
        (codec->loading && codec->next.index != index)) {
        return false;
    }
    codec->record = (struct qnpu_record_header){ kind, index, RECORD_ROOM };
    codec->at = 0;
    if (codec->loading) {
        codec->has_next = false;
        if (codec->next.size > RECORD_ROOM) {
            return qnpu_codec_refuse(codec, "the record is too long");
        }
        codec->record.size = codec->next.size;
        move(codec, codec->fields, codec->record.size);
    }
    codec->open = !codec->failed;
    return codec->open;
}

bool qnpu_codec_require(struct qnpu_codec *codec, enum qnpu_record kind)
{
    if (qnpu_codec_record(codec, kind, 0, true)) {
        return true;
    }
    if (codec->next.kind >= QNPU_RECORD_KINDS) {
        return qnpu_codec_fail(codec,
                               "the saved state is damaged, or from a later "
                               "release: no record is of kind %" PRIu32,
                               codec->next.kind);
    }
    return qnpu_codec_fail(
        codec, "the saved state is damaged: %s %" PRIu32 " is out of place",
        names[codec->next.kind], codec->next.index);
}

bool qnpu_codec_finish(struct qnpu_codec *codec)
{
    qnpu_codec_require(codec, QNPU_RECORD_END);
    close_record(codec);
    qnpu_pages_free(codec->fields, RECORD_ROOM);
    return !codec->failed;
}

void qnpu_codec_bytes(struct qnpu_codec *codec, void *data, size_t size)
{
    if (!size ||
        !qnpu_codec_check(codec, size <= codec->record.size - codec->at,
                          "a field runs past the record's end")) {
        return;
    }
    if (codec->loading) {
        memcpy(data, codec->fields + codec->at, size);
    } else {
        memcpy(codec->fields + codec->at, data, size);
    }
    codec->at += size;
}

static void write_number(struct qnpu_codec *codec, uint64_t value)
{
    do {
        uint8_t byte = value < LEB128_MORE ? value : value | LEB128_MORE;

        qnpu_codec_bytes(codec, &byte, 1);
        value /= LEB128_MORE;
    } while (value);
}

static uint64_t read_number(struct qnpu_codec *codec)
{
    uint8_t byte = codec->at < codec->record.size ? LEB128_MORE : 0;
    uint64_t value = 0;

    for (unsigned shift = 0; byte & LEB128_MORE; shift += 7) {
        qnpu_codec_bytes(codec, &byte, 1);
        if (!qnpu_codec_check(codec, shift < 63 || byte <= 1,
                              "a number has more than 64 bits")) {
            return 0;
        }
        value |= (uint64_t)(byte % LEB128_MORE) << shift;
    }
    return value;
}

uint64_t qnpu_codec_number(struct qnpu_codec *codec, uint64_t value,
                           uint64_t most, const char *name)
{
    char problem[160];

    if (codec->loading) {
        value = read_number(codec);
    } else {
        write_number(codec, value);
    }
    if (value > most) {
        snprintf(problem, sizeof(problem),
                 "%s is %" PRIu64 ", and can be at most %" PRIu64, name, value,
                 most);
        qnpu_codec_refuse(codec, problem);
    }
    return codec->failed ? 0 : value;
}

static uint64_t element(const uint8_t *array, size_t size, size_t index)
{
    uint64_t value = 0;

    memcpy(&value, array + index * size, size);
    return value;
}

void qnpu_codec_array(struct qnpu_codec *codec, void *array, size_t size,
                      size_t count, const char *name)
{
    size_t used = count;

    while (used && !element(array, size, used - 1)) {
        used--;
    }
    used = qnpu_codec_number(codec, used, count, "the length of an array");
    if (codec->loading) {
        memset(array, 0, size * count);
    }
    for (size_t i = 0; i < used; i++) {
        uint64_t value = qnpu_codec_number(codec, element(array, size, i),
                                           UINT64_MAX >> (64 - 8 * size), name);

        if (codec->loading) {
            memcpy((uint8_t *)array + i * size, &value, size);
        }
    }
}

void qnpu_codec_real(struct qnpu_codec *codec, double *value)
{
    uint64_t bits;

    memcpy(&bits, value, sizeof(bits));
    QNPU_FIELD(codec, bits);
    if (codec->loading) {
        memcpy(value, &bits, sizeof(bits));
    }
}

void qnpu_codec_time(struct qnpu_codec *codec, uint64_t *time)
{
    uint64_t age = *time ? codec->now - *time + 1 : 0;

    QNPU_FIELD(codec, age);
    if (codec->loading) {
        *time = age ? codec->now - age + 1 : 0;
    }
}

static uint64_t filled_pages(const uint8_t *data, uint64_t pages)
{
    static const uint8_t zeros[QNPU_PAGE_SIZE];
    uint64_t filled = 0;

    for (; pages; pages &= pages - 1) {
        unsigned page = __builtin_ctzll(pages);

        if (memcmp(data + page * sizeof(zeros), zeros, sizeof(zeros)) != 0) {
            filled |= UINT64_C(1) << page;
        }
    }
    return filled;
}

void qnpu_codec_chunk(struct qnpu_codec *codec, uint8_t *data, uint64_t pages)
{
    uint64_t filled = codec->loading ? 0 : filled_pages(data, pages);

    QNPU_FIELD(codec, filled);
    qnpu_codec_check(codec, !(filled & ~pages), "a page does not exist");
    for (; filled && !codec->failed; filled &= filled - 1) {
        qnpu_codec_bytes(codec, data + __builtin_ctzll(filled) * QNPU_PAGE_SIZE,
                         QNPU_PAGE_SIZE);
    }
}

uint64_t qnpu_chunk_pages(uint64_t size, uint64_t index)
{
    uint64_t left = size - index * QNPU_CHUNK_SIZE;

    return left < QNPU_CHUNK_SIZE ? ~(UINT64_MAX << left / QNPU_PAGE_SIZE)
                                  : UINT64_MAX;
}

void qnpu_codec_memory(struct qnpu_codec *codec, enum qnpu_record kind,
                       void *data, uint64_t size)
{
    for (uint64_t i = 0; i < qnpu_div_round_up(size, QNPU_CHUNK_SIZE); i++) {
        uint8_t *chunk = (uint8_t *)data + i * QNPU_CHUNK_SIZE;
        uint64_t pages = qnpu_chunk_pages(size, i);

        if (!codec->loading) {
            pages = filled_pages(chunk, pages);
        }
        if (qnpu_codec_record(codec, kind, i, pages)) {
            qnpu_codec_chunk(codec, chunk, pages);
        }
    }
}

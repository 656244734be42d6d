/* SPDX-License-Identifier: MIT */
/* Appends records to a capture file. The caller provides the locking. */
#ifndef LIBACCEL_CAPTURE_JOURNAL_H
#define LIBACCEL_CAPTURE_JOURNAL_H

#include "capture/format.h"
#include "util/array.h"
#include "util/error.h"

struct journal {
    char *path;
    int fd;
    uint64_t written, checksum;
    ARRAY(char) pending;
    /* The first failure, after which nothing is written. */
    enum accel_status status;
    char message[ERROR_MESSAGE_SIZE];
};

/* @pattern is the value of ACCEL_CAPTURE. */
enum accel_status journal_open(struct journal *journal, const char *pattern);
void journal_add(struct journal *journal, enum record_type type, uint32_t open,
                 const void *body, size_t size, const void *tail,
                 size_t tail_size);
/* Unless @status is ACCEL_OK, ends the capture with this thread's message. */
void journal_note(struct journal *journal, enum accel_status status);
/* Returns the first failure, if there has been one. */
enum accel_status journal_status(const struct journal *journal);
/*
 * Writes out the records so far, so that they survive a crash of the process.
 */
enum accel_status journal_commit(struct journal *journal);

#endif

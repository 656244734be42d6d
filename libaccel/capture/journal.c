/* SPDX-License-Identifier: MIT */
/* Creates a capture file, and keeps it valid while it grows. */
#include "capture/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#define PENDING_MAX (1 << 20)

void journal_note(struct journal *journal, enum accel_status status)
{
    if (status != ACCEL_OK && journal->status == ACCEL_OK) {
        journal->status = status;
        snprintf(journal->message, sizeof(journal->message), "%s",
                 accel_last_error());
    }
}

enum accel_status journal_status(const struct journal *journal)
{
    return journal->status == ACCEL_OK
               ? ACCEL_OK
               : error_set(journal->status, "ACCEL_CAPTURE: %s",
                           journal->message);
}

static enum accel_status cannot(const struct journal *journal, const char *verb)
{
    return error_set(ACCEL_ERROR_SYSTEM, "cannot %s %.300s: %s", verb,
                     journal->path, strerror(errno));
}

static void write_at(struct journal *journal, const void *data, size_t size,
                     uint64_t offset)
{
    for (size_t done = 0; done < size && journal->status == ACCEL_OK;) {
        ssize_t count = pwrite(journal->fd, (const char *)data + done,
                               size - done, (off_t)(offset + done));

        if (count >= 0) {
            done += count;
        } else if (errno != EINTR) {
            journal_note(journal, cannot(journal, "write"));
        }
    }
}

static void flush(struct journal *journal)
{
    write_at(journal, journal->pending.items, journal->pending.count,
             journal->written);
    journal->written += journal->pending.count;
    journal->pending.count = 0;
}

enum accel_status journal_commit(struct journal *journal)
{
    struct capture_header header = { .magic = CAPTURE_MAGIC,
                                     .version = CAPTURE_VERSION };

    flush(journal);
    header.size = journal->written;
    header.checksum =
        XXH3_64bits(&header, offsetof(struct capture_header, checksum));
    write_at(journal, &header, sizeof(header), 0);
    return journal_status(journal);
}

static void append(struct journal *journal, const void *data, size_t size)
{
    if (size && journal->status == ACCEL_OK) {
        journal_note(journal,
                     array_append(&journal->pending, (const char *)data, size));
    }
}

void journal_add(struct journal *journal, enum record_type type, uint32_t open,
                 const void *body, size_t size, const void *tail,
                 size_t tail_size)
{
    struct record_header header = { type, open, size + tail_size };
    size_t start;

    /*
     * Flush before the record, not after it: a final free has no way to report
     * a failure.
     */
    if (tail_size && journal->pending.count >= PENDING_MAX) {
        flush(journal);
    }
    start = journal->pending.count;
    append(journal, &header, sizeof(header));
    append(journal, body, size);
    append(journal, tail, tail_size);
    if (journal->status == ACCEL_OK) {
        journal->checksum = XXH3_64bits_withSeed(journal->pending.items + start,
                                                 journal->pending.count - start,
                                                 journal->checksum);
        append(journal, &journal->checksum, sizeof(journal->checksum));
    }
}

/* Locks the file, and truncates it only if no other process is writing it. */
static enum accel_status take(struct journal *journal, bool *busy)
{
    journal->fd = open(journal->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (journal->fd < 0) {
        return cannot(journal, "create");
    }
    if (flock(journal->fd, LOCK_EX | LOCK_NB)) {
        *busy = errno == EWOULDBLOCK;
        return cannot(journal, "lock");
    }
    return ftruncate(journal->fd, 0) ? cannot(journal, "empty") : ACCEL_OK;
}

static void give_up(struct journal *journal)
{
    if (journal->fd >= 0) {
        close(journal->fd);
    }
    free(journal->path);
}

static enum accel_status try_name(struct journal *journal, const char *pattern,
                                  bool with_suffix, bool *busy)
{
    const char *mark = strstr(pattern, "%p");
    size_t length = mark ? (size_t)(mark - pattern) : strlen(pattern);
    enum accel_status status;
    char pid[32] = "";

    *journal = (struct journal){ .written = sizeof(struct capture_header) };
    if (mark || with_suffix) {
        snprintf(pid, sizeof(pid), "%s%d", mark ? "" : ".", (int)getpid());
    }
    if (asprintf(&journal->path, "%.*s%s%s", (int)length, pattern, pid,
                 mark ? mark + 2 : "") < 0) {
        return error_no_memory();
    }
    journal_note(journal, take(journal, busy));
    status = journal_commit(journal);
    if (status != ACCEL_OK) {
        give_up(journal);
    }
    return status;
}

enum accel_status journal_open(struct journal *journal, const char *pattern)
{
    bool busy = false;
    enum accel_status status = try_name(journal, pattern, false, &busy);

    return busy ? try_name(journal, pattern, true, &busy) : status;
}

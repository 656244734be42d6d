/* SPDX-License-Identifier: MIT */
/* Download, resume and verify one file of the cache. */
#include "hub/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/retry.h"
#include "util/file.h"
#include "util/progress.h"

enum {
    HASH_STEP = 1 << 20
};

typedef struct Transfer {
    const Blob *blob;
    Http *http;
    const char *path; /* of the incomplete file */
    int fd;
    uint64_t size; /* of the incomplete file */
    bool answered; /* this attempt has received its first bytes */
    bool fatal;    /* another attempt would not help; `cause` says why */
    bool range_refused;
    Error cause;
    Progress progress;
} Transfer;

static bool has_right_contents(const char *path, const Blob *blob)
{
    bool git = strlen(blob->hash) == SHA1_DIGITS;
    const struct nettle_hash *hash = git ? &nettle_sha1 : &nettle_sha256;
    union {
        struct sha1_ctx sha1;
        struct sha256_ctx sha256;
    } state;
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autofree uint8_t *data = xcalloc(HASH_STEP, 1);
    g_autofree char *label = g_strdup_printf("checking %s", blob->name);
    Progress progress = progress_begin(label, blob->size, NULL);
    char digits[SHA256_DIGITS + 1] = "";
    uint64_t size = 0;
    ssize_t got = -1;

    hash->init(&state);
    if (git) {
        g_autofree char *header = g_strdup_printf("blob %" PRIu64, blob->size);

        hash->update(&state, strlen(header) + 1, (const uint8_t *)header);
    }
    while (fd >= 0 && (got = read(fd, data, HASH_STEP)) > 0) {
        hash->update(&state, (size_t)got, data);
        size += (uint64_t)got;
        progress_update(&progress, size);
    }
    progress_end(&progress);
    hash->digest(&state, hash->digest_size, data);
    base16_encode_update(digits, hash->digest_size, data);
    return got == 0 && size == blob->size && streq(digits, blob->hash);
}

static bool give_up_writing(Transfer *transfer)
{
    transfer->fatal = true;
    return fail(&transfer->cause, "cannot write %s: %s", transfer->path,
                strerror(errno));
}

static bool start_over(Transfer *transfer)
{
    transfer->size = 0;
    return ftruncate(transfer->fd, 0) == 0 || give_up_writing(transfer);
}

static bool store(void *opaque, Span bytes)
{
    Transfer *transfer = opaque;

    /* A server may ignore the range and send the whole file. */
    if (!transfer->answered && http_status(transfer->http) == HTTP_OK &&
        !start_over(transfer)) {
        return false;
    }
    transfer->answered = true;
    if (bytes.size > transfer->blob->size - transfer->size) {
        transfer->fatal = true;
        return fail(&transfer->cause,
                    "the server sent more than the %" PRIu64
                    " bytes that it announced",
                    transfer->blob->size);
    }
    if (!file_write_all(transfer->fd, bytes)) {
        return give_up_writing(transfer);
    }
    transfer->size += bytes.size;
    progress_update(&transfer->progress, transfer->size);
    return true;
}

/*
 * Requests the rest of the file. If it is still incomplete, `err` says why.
 * Returns true the first time that the server refuses the range, which restarts
 * the download from the beginning.
 */
static bool attempt(Transfer *transfer, Error *err)
{
    long status;

    transfer->answered = false;
    if (!http_get(transfer->http, transfer->blob->url, transfer->size, store,
                  transfer, err)) {
        return false;
    }
    status = http_status(transfer->http);
    if (status == HTTP_OK || status == HTTP_PARTIAL_CONTENT) {
        error_set(err, "the server ended the file early");
    } else {
        error_set(err, "the server answered with HTTP status %ld", status);
    }
    if (status != HTTP_RANGE_NOT_SATISFIABLE || transfer->range_refused) {
        return false;
    }
    transfer->range_refused = true;
    return start_over(transfer);
}

static bool receive_rest(Transfer *transfer, Error *err)
{
    const Blob *blob = transfer->blob;
    uint64_t furthest = transfer->size;
    unsigned retries = 0;

    while (transfer->size < blob->size) {
        bool restarted = attempt(transfer, err);

        progress_end(&transfer->progress);
        if (transfer->fatal) {
            *err = transfer->cause;
            return false;
        }
        if (transfer->size > furthest) {
            furthest = transfer->size;
            retries = 0;
        } else if (!restarted &&
                   !retry_after_pause(transfer->http, &retries, err)) {
            break;
        }
    }
    if (transfer->size < blob->size) {
        error_prepend(err, "stopped at byte %" PRIu64 " of %" PRIu64,
                      transfer->size, blob->size);
        error_append(err, "run the command again to resume");
        return false;
    }
    return true;
}

static bool download(Http *http, const Blob *blob, Error *err)
{
    g_autofree char *path = g_strdup_printf("%s.incomplete", blob->path);
    autoclose int fd =
        open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    Transfer transfer = {
        .blob = blob,
        .http = http,
        .path = path,
        .fd = fd,
        .progress = progress_begin(blob->name, blob->size, NULL),
    };
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0) {
        return fail(err, "cannot write %s: %s", path, strerror(errno));
    }
    transfer.size = (uint64_t)status.st_size;

    /* Data from an earlier run may be the corrupt part, so retry once. */
    for (bool resumed = transfer.size > 0;; resumed = false) {
        if (!receive_rest(&transfer, err)) {
            return false;
        }
        if (has_right_contents(path, blob)) {
            break;
        }
        if (!resumed || !start_over(&transfer)) {
            unlink(path);
            return fail(err,
                        "the data do not have the checksum %s, and were "
                        "discarded",
                        blob->hash);
        }
    }
    if (fsync(fd) < 0 || rename(path, blob->path) < 0) {
        return fail(err, "cannot write %s: %s", blob->path, strerror(errno));
    }
    return true;
}

/* The same lock as huggingface_hub takes. It lasts until `*fd` is closed. */
static bool lock(const Blob *blob, int *fd, Error *err)
{
    *fd = open(blob->lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*fd >= 0 && flock(*fd, LOCK_EX | LOCK_NB) == 0) {
        return true;
    }
    if (*fd >= 0 && errno == EWOULDBLOCK) {
        report("waiting for another download of %s", blob->name);
        if (flock(*fd, LOCK_EX) == 0) {
            return true;
        }
    }
    return fail(err, "cannot lock %s: %s", blob->lock_path, strerror(errno));
}

bool blob_fetch(Http *http, const Blob *blob, Error *err)
{
    autoclose int lock_fd = -1;

    if (!file_make_parents(blob->path, err) ||
        !file_make_parents(blob->lock_path, err) ||
        !lock(blob, &lock_fd, err)) {
        return false;
    }
    if (has_right_contents(blob->path, blob)) {
        return true;
    }
    if (unlink(blob->path) == 0) {
        report("the cached %s is damaged; downloading it again", blob->name);
    }
    return download(http, blob, err) ||
           fail_in(err, "cannot download %s", blob->name);
}

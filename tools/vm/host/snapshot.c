/* SPDX-License-Identifier: MIT */
/* Reading and writing the file of a saved VM. */
#include "snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "description.h"

#define MAGIC "qnpu-vm\n"
/* This also covers protocol.h, since the guest's agent is saved with it. */
#define FORMAT_VERSION 1
#define MAX_DESCRIPTION (16 << 20)
#define CHUNK_SIZE (1 << 20)

/* Little-endian, as every host of accel-vm is. */
typedef struct Header {
    char magic[sizeof(MAGIC) - 1];
    uint32_t version;
    uint32_t description_size;
    uint64_t stream_size;
    /* XXH3 of all that follows the header, and then of the fields above. */
    uint64_t checksum;
} Header;

struct SnapshotWriter {
    char *path;
    int fd;
    char *temporary; /* its name until the commit, if it has one */
    Header header;
    XXH3_state_t *hash;
};

static uint64_t finish_hash(XXH3_state_t *hash, const Header *header)
{
    XXH3_64bits_update(hash, header, offsetof(Header, checksum));
    return XXH3_64bits_digest(hash);
}

static bool check_header(int fd, Header *header, Buffer *error)
{
    struct stat status;
    uint64_t size, needed;
    ssize_t got = 0;

    if (fstat(fd, &status) < 0 ||
        (S_ISREG(status.st_mode) &&
         (got = pread(fd, header, sizeof(*header), 0)) < 0)) {
        buffer_printf(error, "%m");
        return false;
    }
    size = status.st_size;
    needed = sizeof(*header) + header->description_size + header->stream_size;
    if (memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0) {
        buffer_printf(error, "it is not a file from 'accel-vm save'");
    } else if (got < (ssize_t)sizeof(*header)) {
        buffer_printf(error, "it is cut short, in its header");
    } else if (header->version != FORMAT_VERSION) {
        buffer_printf(error,
                      "it has version %u, and this accel-vm reads version %d",
                      header->version, FORMAT_VERSION);
    } else if (header->description_size > MAX_DESCRIPTION ||
               header->stream_size > INT64_MAX) {
        buffer_printf(error, "its header is damaged");
    } else if (size != needed) {
        buffer_printf(error,
                      "it is %s: it has %" PRIu64
                      " bytes, and should have %" PRIu64,
                      size < needed ? "cut short" : "damaged", size, needed);
    } else {
        return true;
    }
    return false;
}

static bool check_content(int fd, const Header *header, Buffer *description,
                          Buffer *error)
{
    char *chunk = allocated(calloc(1, CHUNK_SIZE));
    off_t offset = sizeof(*header);
    XXH3_state_t hash;
    ssize_t got;

    XXH3_64bits_reset(&hash);
    while ((got = pread(fd, chunk, CHUNK_SIZE, offset)) > 0) {
        size_t missing = header->description_size - description->size;

        buffer_append(description, chunk,
                      missing < (size_t)got ? missing : (size_t)got);
        XXH3_64bits_update(&hash, chunk, got);
        offset += got;
    }
    free(chunk);
    if (got < 0) {
        buffer_printf(error, "%m");
    } else if (finish_hash(&hash, header) != header->checksum) {
        buffer_printf(error, "it is damaged: its checksum does not match");
    } else {
        return true;
    }
    return false;
}

bool snapshot_read(Snapshot *snapshot, int fd, Buffer *error)
{
    Buffer description = { 0 };
    Header header = { 0 };
    bool sound;

    *snapshot = (Snapshot){ .fd = fd };
    sound = check_header(fd, &header, error) &&
            check_content(fd, &header, &description, error) &&
            description_decode(snapshot, buffer_data(&description),
                               description.size, error);
    snapshot->stream_offset = sizeof(header) + header.description_size;
    buffer_free(&description);
    return sound;
}

void snapshot_free(Snapshot *snapshot)
{
    words_free(&snapshot->options);
    words_free(&snapshot->exports.folders);
    words_free(&snapshot->open_files);
    free(snapshot->machine);
    free(snapshot->commands.items);
    free(snapshot->reports);
    close_fd(&snapshot->fd);
}

static bool cannot_write(const SnapshotWriter *writer, Buffer *error)
{
    buffer_printf(error, "cannot write %s: %m", writer->path);
    return false;
}

/* A file with no name is not left behind, however this process ends. */
static void open_temporary(SnapshotWriter *writer)
{
    char *folder = xasprintf("%s", writer->path);

    /* It holds the guest's memory, and in it the user's environment. */
    writer->fd = open(dirname(folder), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    free(folder);
    if (writer->fd < 0 && errno == EOPNOTSUPP) {
        writer->temporary = xasprintf("%s.XXXXXX", writer->path);
        writer->fd = mkostemp(writer->temporary, O_CLOEXEC);
    }
}

SnapshotWriter *snapshot_create(const char *path, Buffer *error)
{
    SnapshotWriter *writer = allocated(calloc(1, sizeof(*writer)));
    char *real = realpath(path, NULL);
    struct stat status;

    writer->path = real ? real : xasprintf("%s", path);
    writer->fd = -1;
    writer->hash = XXH3_createState();
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        buffer_printf(error, "%s is not a regular file", path);
        snapshot_close(writer);
        return NULL;
    }
    open_temporary(writer);
    if (!writer->hash || writer->fd < 0 ||
        lseek(writer->fd, sizeof(Header), SEEK_SET) < 0) {
        cannot_write(writer, error);
        snapshot_close(writer);
        return NULL;
    }
    memcpy(writer->header.magic, MAGIC, sizeof(writer->header.magic));
    writer->header.version = FORMAT_VERSION;
    XXH3_64bits_reset(writer->hash);
    return writer;
}

static bool write_hashed(SnapshotWriter *writer, const void *data, size_t size,
                         Buffer *error)
{
    XXH3_64bits_update(writer->hash, data, size);
    return write_all(writer->fd, data, size) || cannot_write(writer, error);
}

bool snapshot_describe(SnapshotWriter *writer, const Snapshot *snapshot,
                       Buffer *error)
{
    Buffer bytes = { 0 };
    bool done;

    description_encode(snapshot, &bytes);
    writer->header.description_size = bytes.size;
    done = write_hashed(writer, buffer_data(&bytes), bytes.size, error);
    buffer_free(&bytes);
    return done;
}

bool snapshot_append(SnapshotWriter *writer, const void *data, size_t size,
                     Buffer *error)
{
    writer->header.stream_size += size;
    return write_hashed(writer, data, size, error);
}

/* Only a rename replaces a file atomically, and it needs a source name. */
static bool give_name(SnapshotWriter *writer)
{
    char *self = xasprintf("/proc/self/fd/%d", writer->fd);
    char *name = xasprintf("%s.%d", writer->path, (int)getpid());

    if (linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0) {
        writer->temporary = name;
    } else {
        free(name);
    }
    free(self);
    return writer->temporary;
}

/*
 * Errors are ignored: not every file system can sync a folder, and the old file
 * is already replaced.
 */
static void sync_folder(const char *path)
{
    char *copy = xasprintf("%s", path);
    int fd = open(dirname(copy), O_RDONLY | O_CLOEXEC);

    fsync(fd);
    close_fd(&fd);
    free(copy);
}

bool snapshot_commit(SnapshotWriter *writer, Buffer *error)
{
    Header *header = &writer->header;

    header->checksum = finish_hash(writer->hash, header);
    if (lseek(writer->fd, 0, SEEK_SET) < 0 ||
        !write_all(writer->fd, header, sizeof(*header)) ||
        fsync(writer->fd) < 0 || (!writer->temporary && !give_name(writer)) ||
        rename(writer->temporary, writer->path) < 0) {
        return cannot_write(writer, error);
    }
    sync_folder(writer->path);
    free(writer->temporary);
    writer->temporary = NULL;
    return true;
}

void snapshot_close(SnapshotWriter *writer)
{
    if (!writer) {
        return;
    }
    if (writer->temporary && writer->fd >= 0) {
        unlink(writer->temporary);
    }
    close_fd(&writer->fd);
    XXH3_freeState(writer->hash);
    free(writer->temporary);
    free(writer->path);
    free(writer);
}

/* SPDX-License-Identifier: MIT */
/* Reads and replaces whole files. */
#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/error.h"
#include "util/os.h"

#define FIRST_READ 65536

enum accel_status path_format(char *path, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int length = vsnprintf(path, PATH_MAX, format, args);
    va_end(args);
    if (length < 0 || length >= PATH_MAX) {
        return error_from_errno(-ENAMETOOLONG, "%.100s...", path);
    }
    return ACCEL_OK;
}

const char *dump_folder(void)
{
    const char *folder = os_variable("ACCEL_DUMP_DIR");

    return folder ? folder : "accel-dump";
}

enum accel_status file_open(struct file_reader *file, const char *path)
{
    *file = (struct file_reader){ .path = path,
                                  .fd = open(path, O_RDONLY | O_CLOEXEC) };
    return file->fd < 0 ? error_from_errno(-errno, "cannot read %s", path)
                        : ACCEL_OK;
}

enum accel_status file_read(struct file_reader *file, size_t limit)
{
    for (ssize_t got = 1; got > 0 && file->size <= limit; file->size += got) {
        if (file->size == file->room) {
            size_t room = file->room ? 2 * file->room : FIRST_READ;
            char *larger = realloc(file->data, room);

            if (!larger) {
                return error_from_errno(-ENOMEM, "cannot read %s", file->path);
            }
            file->data = larger;
            file->room = room;
        }
        got = TEMP_FAILURE_RETRY(
            read(file->fd, file->data + file->size, file->room - file->size));
        if (got < 0) {
            return error_from_errno(-errno, "cannot read %s", file->path);
        }
    }
    return ACCEL_OK;
}

void file_close(struct file_reader *file)
{
    close(file->fd);
    free(file->data);
}

static int write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t done = write(fd, data, size);

        if (done >= 0) {
            data += done;
            size -= done;
        } else if (errno != EINTR) {
            return -errno;
        }
    }
    return 0;
}

static int write_parts(const char *path, int flags, mode_t mode,
                       const struct file_part *parts, size_t count)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | flags, mode);
    int err = 0;

    if (fd < 0) {
        return -errno;
    }
    for (size_t i = 0; i < count && !err; i++) {
        err = write_all(fd, parts[i].data, parts[i].size);
    }
    return close(fd) && !err ? -errno : err;
}

enum accel_status file_replace(const char *path, mode_t mode,
                               const struct file_part *parts, size_t count)
{
    char temporary[PATH_MAX];
    struct stat old;
    int err;

    /* A rename would put a file in the place of a link, a pipe or a device. */
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode)) {
        err = write_parts(path, O_CREAT | O_TRUNC, mode, parts, count);
    } else {
        TRY(path_format(temporary, "%s.%x-%" PRIx64 "-%" PRIx64, path,
                        (unsigned)getpid(), os_thread_id(),
                        (uint64_t)os_now()));
        err = write_parts(temporary, O_CREAT | O_EXCL, mode, parts, count);
        if (!err && rename(temporary, path)) {
            err = -errno;
        }
        if (err && err != -EEXIST) {
            unlink(temporary);
        }
    }
    return err ? error_from_errno(err, "cannot write %s", path) : ACCEL_OK;
}

enum accel_status folder_create(const char *path)
{
    char above[PATH_MAX];

    if (mkdir(path, 0777) == 0 || errno == EEXIST) {
        return ACCEL_OK;
    }
    TRY(path_format(above, "%s", path));
    for (char *at = above; *at && (at = strchr(at + 1, '/'));) {
        *at = '\0';
        mkdir(above, 0777);
        *at = '/';
    }
    if (mkdir(path, 0777) && errno != EEXIST) {
        return error_from_errno(-errno, "cannot create the folder %s", path);
    }
    return ACCEL_OK;
}

/* SPDX-License-Identifier: MIT */
/* Whole files, read and replaced. */
#include "file.h"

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

#include "error.h"
#include "os.h"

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

static int read_all(int fd, size_t limit, char **data, size_t *size)
{
    for (size_t room = 0;;) {
        if (*size == room) {
            room = room ? 2 * room : FIRST_READ;

            char *larger = realloc(*data, room);

            if (!larger) {
                return -ENOMEM;
            }
            *data = larger;
        }

        ssize_t got = read(fd, *data + *size, room - *size);

        if (got == 0 || (got < 0 && errno != EINTR)) {
            return got ? -errno : 0;
        }
        *size += got > 0 ? got : 0;
        if (*size > limit) {
            return 0;
        }
    }
}

enum accel_status file_read(const char *path, size_t limit, char **data,
                            size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    *data = NULL;
    *size = 0;
    if (fd < 0) {
        return error_from_errno(-errno, "cannot read %s", path);
    }

    int err = read_all(fd, limit, data, size);

    close(fd);
    if (err) {
        free(*data);
        *data = NULL;
        return error_from_errno(err, "cannot read %s", path);
    }
    return ACCEL_OK;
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

static int write_parts(const char *path, int flags,
                       const struct file_part *parts, size_t count)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    int err = 0;

    if (fd < 0) {
        return -errno;
    }
    for (size_t i = 0; i < count && !err; i++) {
        err = write_all(fd, parts[i].data, parts[i].size);
    }
    return close(fd) && !err ? -errno : err;
}

enum accel_status file_replace(const char *path, const struct file_part *parts,
                               size_t count)
{
    char draft[PATH_MAX];
    struct stat old;
    int err;

    /* A rename would put a file in the place of a link, a pipe or a device. */
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode)) {
        err = write_parts(path, O_CREAT | O_TRUNC, parts, count);
    } else {
        TRY(path_format(draft, "%s.%x-%" PRIx64 "-%" PRIx64, path,
                        (unsigned)getpid(), os_thread_id(),
                        (uint64_t)os_now()));
        err = write_parts(draft, O_CREAT | O_EXCL, parts, count);
        if (!err && rename(draft, path)) {
            err = -errno;
        }
        if (err && err != -EEXIST) {
            unlink(draft);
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

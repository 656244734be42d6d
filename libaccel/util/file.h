/* SPDX-License-Identifier: MIT */
/* Reads and replaces whole files. */
#ifndef LIBACCEL_UTIL_FILE_H
#define LIBACCEL_UTIL_FILE_H

#include <sys/types.h>

#include "accel/base.h"

struct file_part {
    const void *data;
    size_t size;
};

/* A reader never seeks, so the file may be a pipe. */
struct file_reader {
    const char *path;
    int fd;
    /* All that has been read. */
    char *data;
    size_t size, room;
};

enum accel_status file_open(struct file_reader *file, const char *path);
/* Reads to the end of the file, or until the size exceeds @limit. */
enum accel_status file_read(struct file_reader *file, size_t limit);
void file_close(struct file_reader *file);

/*
 * Replaces a file atomically: a reader finds either the old contents or the
 * new, even if the writer is killed. The new contents are first written to
 * @path plus a suffix. @mode is as for open().
 */
enum accel_status file_replace(const char *path, mode_t mode,
                               const struct file_part *parts, size_t count);

/* Also creates its parent folders. */
enum accel_status folder_create(const char *path);

/* @path holds PATH_MAX bytes. */
__attribute__((format(printf, 2, 3))) enum accel_status
path_format(char *path, const char *format, ...);

/* The default folder for dumps of graphs and tensors. */
const char *dump_folder(void);

#endif

/* SPDX-License-Identifier: MIT */
/* Whole files, read and replaced. */
#ifndef LIBACCEL_UTIL_FILE_H
#define LIBACCEL_UTIL_FILE_H

#include <sys/types.h>

#include "accel/base.h"

struct file_part {
    const void *data;
    size_t size;
};

/* It reads each byte once and in order, so the file may be a pipe. */
struct file_reader {
    const char *path;
    int fd;
    /* All that has been read. */
    char *data;
    size_t size, room;
};

enum accel_status file_open(struct file_reader *file, const char *path);
/* Reads on to the end, or until the size has passed @limit. */
enum accel_status file_read(struct file_reader *file, size_t limit);
void file_close(struct file_reader *file);

/*
 * A reader finds the old contents or the new, whenever the writer is killed.
 * Meanwhile the new are in a file whose name is @path and a suffix. @mode
 * is as for open().
 */
enum accel_status file_replace(const char *path, mode_t mode,
                               const struct file_part *parts, size_t count);

/* With the folders above it. */
enum accel_status folder_create(const char *path);

/* @path holds PATH_MAX bytes. */
__attribute__((format(printf, 2, 3))) enum accel_status
path_format(char *path, const char *format, ...);

/* Where graphs and tensors are dumped, unless the program says. */
const char *dump_folder(void);

#endif

/* SPDX-License-Identifier: MIT */
/* Whole files, read and replaced. */
#ifndef LIBACCEL_FILE_H
#define LIBACCEL_FILE_H

#include "accel/base.h"

struct file_part {
    const void *data;
    size_t size;
};

/* Reads to the end, or until @limit is passed. The caller frees *@data. */
enum accel_status file_read(const char *path, size_t limit, char **data,
                            size_t *size);

/*
 * A reader finds the old contents or the new, whenever the writer is killed.
 * Meanwhile the new are in a file whose name is @path and a suffix.
 */
enum accel_status file_replace(const char *path, const struct file_part *parts,
                               size_t count);

/* With the folders above it. */
enum accel_status folder_create(const char *path);

/* @path holds PATH_MAX bytes. */
__attribute__((format(printf, 2, 3))) enum accel_status
path_format(char *path, const char *format, ...);

/* Where graphs and tensors are dumped, unless the program says. */
const char *dump_folder(void);

#endif

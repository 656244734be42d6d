/* SPDX-License-Identifier: MIT */
/* A kernel file that has been checked. */
#ifndef LIBACCEL_RUNTIME_KERNEL_H
#define LIBACCEL_RUNTIME_KERNEL_H

#include "accel/kernel.h"
#include "tpc/kernel_file.h"

struct accel_kernel {
    struct tpc_file_header header;
    /* The whole file. */
    const unsigned char *data;
    size_t size;
};

bool kernel_has_magic(const void *data, size_t room);
/*
 * Checks the kernel file at @data, which has @room bytes. @kernel points into
 * it.
 */
enum accel_status kernel_parse(const void *data, size_t room,
                               struct accel_kernel *kernel);

struct source_line {
    const char *file;
    uint32_t line;
};

/* The line is 0 if it is not known. */
struct source_line kernel_find_line(const struct accel_kernel *kernel,
                                    uint64_t pc);

#endif

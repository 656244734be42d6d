/* SPDX-License-Identifier: MIT */
/*
 * Where the kernels of one stream print. All zeros is a log that is not in use.
 */
#ifndef LIBACCEL_RUNTIME_LOG_H
#define LIBACCEL_RUNTIME_LOG_H

#include "accel/runtime.h"
#include "tpc/kernel_file.h"

#define LOG_SIZE (1 << 20)

struct log {
    struct accel_buffer *buffer;
    /* The text that was last returned to the caller. */
    char *text;
};

enum accel_status log_open(struct log *log, struct accel_device *device);
/* Moves what has been printed to the log's text. */
enum accel_status log_take(struct log *log);
void log_close(struct log *log);

#endif

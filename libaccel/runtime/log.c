/* SPDX-License-Identifier: MIT */
/* The buffer that kernels print to. */
#include "runtime/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/error.h"

#define ROOM (LOG_SIZE - TPC_LOG_HEADER)
#define NOTICE_SIZE 64

enum accel_status log_open(struct log *log, struct accel_device *device)
{
    if (log->buffer) {
        return ACCEL_OK;
    }
    return accel_buffer_create(device, ACCEL_MEMORY_HOST, LOG_SIZE,
                               &log->buffer);
}

enum accel_status log_take(struct log *log)
{
    uint64_t printed = 0;

    _Static_assert(sizeof(printed) == TPC_LOG_HEADER, "it is the header");
    if (log->buffer) {
        TRY(accel_buffer_read(log->buffer, 0, &printed, sizeof(printed)));
    }

    size_t kept = printed < ROOM ? printed : ROOM;

    free(log->text);
    log->text = calloc(1, kept + NOTICE_SIZE);
    if (!log->text) {
        return error_no_memory();
    }
    if (printed == 0) {
        return ACCEL_OK;
    }
    if (printed > kept) {
        snprintf(log->text + kept, NOTICE_SIZE,
                 "\n[%" PRIu64 " more bytes did not fit]\n", printed - kept);
    }
    TRY(accel_buffer_read(log->buffer, TPC_LOG_HEADER, log->text, kept));
    return accel_buffer_write(log->buffer, 0, &(uint64_t){ 0 },
                              sizeof(printed));
}

void log_close(struct log *log)
{
    accel_buffer_destroy(log->buffer);
    free(log->text);
}

/* SPDX-License-Identifier: MIT */
/* The message behind accel_last_error(). */
#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[ERROR_MESSAGE_SIZE];
static _Thread_local enum accel_status last_status;

const char *accel_last_error(void)
{
    return message;
}

enum accel_status error_last_status(void)
{
    return last_status;
}

enum accel_status error_set(enum accel_status status, const char *format, ...)
{
    char text[ERROR_MESSAGE_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    memcpy(message, text, strlen(text) + 1);
    last_status = status;
    return status;
}

enum accel_status error_no_memory(void)
{
    return error_set(ACCEL_ERROR_NO_MEMORY, "the host is out of memory");
}

enum accel_status error_from_errno(int err, const char *format, ...)
{
    char what[ERROR_MESSAGE_SIZE], cause[128];
    va_list args;

    va_start(args, format);
    vsnprintf(what, sizeof(what), format, args);
    va_end(args);

    switch (-err) {
    case ENODEV:
        return error_set(ACCEL_ERROR_DEVICE_LOST, "%s: the device is gone",
                         what);
    case EIO:
        return error_set(ACCEL_ERROR_DEVICE_LOST, "%s: the device is wedged",
                         what);
    case ESTALE:
        return error_set(ACCEL_ERROR_DEVICE_LOST,
                         "%s: a reset has wiped the device's HBM", what);
    case ENOMEM:
        return error_set(ACCEL_ERROR_NO_MEMORY, "%s: out of memory", what);
    default:
        return error_set(ACCEL_ERROR_SYSTEM, "%s: %s", what,
                         strerror_r(-err, cause, sizeof(cause)));
    }
}

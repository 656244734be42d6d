/* SPDX-License-Identifier: MIT */
/* The message behind accel_last_error(), and early returns. */
#ifndef LIBACCEL_UTIL_ERROR_H
#define LIBACCEL_UTIL_ERROR_H

#include "accel/base.h"

#define ERROR_MESSAGE_SIZE 512

/*
 * Sets this thread's error message, and returns @status. The old message may be
 * one of the arguments.
 */
__attribute__((format(printf, 2, 3))) enum accel_status
error_set(enum accel_status status, const char *format, ...);

/*
 * The last error's status, for a function that reports failure by returning an
 * invalid value.
 */
enum accel_status error_last_status(void);

enum accel_status error_no_memory(void);

/* As error_set(), with the status and the cause of the negative errno @err. */
__attribute__((format(printf, 2, 3))) enum accel_status
error_from_errno(int err, const char *format, ...);

/* Returns from the calling function if its argument @pointer is NULL. */
#define REQUIRE(pointer)                                                      \
    do {                                                                      \
        if (!(pointer)) {                                                     \
            return error_set(ACCEL_ERROR_INVALID, "%s: %s is NULL", __func__, \
                             #pointer);                                       \
        }                                                                     \
    } while (0)

/* Returns from the calling function unless @call gives ACCEL_OK. */
#define TRY(call)                           \
    do {                                    \
        enum accel_status status_ = (call); \
        if (status_ != ACCEL_OK) {          \
            return status_;                 \
        }                                   \
    } while (0)

#endif

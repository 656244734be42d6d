/* SPDX-License-Identifier: MIT */
/*
 * Definitions that all of libaccel uses: status codes, error messages and
 * element types.
 *
 * The library never prints, exits or aborts. Any object may be used from any
 * thread, but only one thread at a time may use a graph or fill a command
 * buffer. A function that frees an object accepts NULL, and objects may be
 * freed in any order.
 *
 * A struct that begins with struct_size may gain fields in later versions: set
 * that field to the struct's size, and zero the reserved fields and those that
 * you do not know. An enum may gain values, so treat a status that you do not
 * know as a failure.
 *
 * A child of fork() must open devices of its own. In the child, calls on the
 * parent's objects fail, and freeing them does nothing.
 */
#ifndef ACCEL_BASE_H
#define ACCEL_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum accel_status {
    ACCEL_OK = 0,
    ACCEL_ERROR_INVALID = 1,     /* the caller's arguments are wrong */
    ACCEL_ERROR_NO_DEVICE = 2,   /* there is no such device */
    ACCEL_ERROR_NO_MEMORY = 3,   /* on the host or on the device */
    ACCEL_ERROR_TIMEOUT = 4,     /* a wait timed out; the work continues */
    ACCEL_ERROR_JOB_FAILED = 5,  /* see accel_stream_get_fault() */
    ACCEL_ERROR_DEVICE_LOST = 6, /* it is gone or wedged */
    ACCEL_ERROR_UNSUPPORTED = 7, /* valid, but exceeds a limit */
    ACCEL_ERROR_SYSTEM = 8,      /* a system call failed */
};

/*
 * Describes this thread's last failure. The string is valid until the thread's
 * next failure.
 */
const char *accel_last_error(void);

/* The library's version, such as "0.1.0". */
const char *accel_version(void);

/* The numbers are those of the chip's enum qnpu_dtype. */
enum accel_dtype {
    ACCEL_F32 = 1,
    ACCEL_BF16 = 2,
    ACCEL_F16 = 3,
    ACCEL_E4M3 = 4, /* its maximum is the hardware parameter "e4m3-max" */
    ACCEL_E5M2 = 5,
    ACCEL_I8 = 6,
    ACCEL_U8 = 7,
    ACCEL_I16 = 8,
    ACCEL_I32 = 9,
    ACCEL_I64 = 10,
    ACCEL_BOOL = 11, /* a byte: any value but zero is true */
    ACCEL_U16 = 12,
    ACCEL_U32 = 13,
    ACCEL_U64 = 14,
    ACCEL_F64 = 15,
};

/* Bytes in one element, or 0 if @dtype is not a type. */
size_t accel_dtype_size(enum accel_dtype dtype);
/* "f32", "bf16", "f16", "e4m3", "e5m2", "i8", ..., or NULL. */
const char *accel_dtype_name(enum accel_dtype dtype);
/* The reverse. Complex types are refused as unsupported. */
enum accel_status accel_dtype_find(const char *name, enum accel_dtype *dtype);

#ifdef __cplusplus
}
#endif

#endif

/* SPDX-License-Identifier: MIT */
/* The library's version, and element types. */
#include "accel/base.h"

#include <string.h>

#include "qnpu/types.h"

#include "util/error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "packets and tensors are written in the host's byte order");

const char *accel_version(void)
{
    return QNPU_VERSION;
}

size_t accel_dtype_size(enum accel_dtype dtype)
{
    return qnpu_dtype_size(dtype);
}

const char *accel_dtype_name(enum accel_dtype dtype)
{
    return qnpu_dtype_size(dtype) ? qnpu_dtype_info(dtype)->name : NULL;
}

enum accel_status accel_dtype_find(const char *name, enum accel_dtype *dtype)
{
    REQUIRE(name);
    REQUIRE(dtype);
    for (*dtype = 1; accel_dtype_name(*dtype); ++*dtype) {
        if (strcmp(name, accel_dtype_name(*dtype)) == 0) {
            return ACCEL_OK;
        }
    }
    *dtype = 0;
    if (!strcmp(name, "c64") || !strcmp(name, "c128") ||
        !strncmp(name, "complex", strlen("complex"))) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "%.32s: complex numbers are not supported", name);
    }
    return error_set(ACCEL_ERROR_INVALID,
                     "'%.32s' is not an element type such as f32", name);
}

/* SPDX-License-Identifier: MIT */
/* Copies the public structs that begin with struct_size. */
#include "util/sized_struct.h"

#include <string.h>

#include "util/error.h"

/* No struct will grow this large, so a larger struct_size is uninitialised. */
#define SIZED_STRUCT_MAX 4096

static enum accel_status sized_struct_size(const void *sized,
                                           const char *type_name, size_t *size)
{
    memcpy(size, sized, sizeof(*size));
    if (*size < sizeof(*size) || *size > SIZED_STRUCT_MAX) {
        return error_set(ACCEL_ERROR_INVALID,
                         "%s: struct_size is %zu; set it to the struct's size",
                         type_name, *size);
    }
    return ACCEL_OK;
}

enum accel_status sized_struct_read(void *dst, size_t dst_size, const void *src,
                                    const char *type_name)
{
    const unsigned char *bytes = src;
    size_t size;

    if (!src) {
        memset(dst, 0, dst_size);
        return ACCEL_OK;
    }
    TRY(sized_struct_size(src, type_name, &size));
    if (size < dst_size) {
        memset(dst, 0, dst_size);
    }
    for (size_t i = dst_size; i < size; i++) {
        if (bytes[i]) {
            return error_set(ACCEL_ERROR_UNSUPPORTED,
                             "%s: byte %zu is set, but libaccel %s knows only "
                             "the first %zu",
                             type_name, i, QNPU_VERSION, dst_size);
        }
    }
    memcpy(dst, src, size < dst_size ? size : dst_size);
    return ACCEL_OK;
}

enum accel_status sized_struct_write(void *dst, const void *src,
                                     size_t src_size, const char *type_name)
{
    size_t size;

    TRY(sized_struct_size(dst, type_name, &size));
    memset(dst, 0, size);
    memcpy(dst, src, size < src_size ? size : src_size);
    memcpy(dst, &size, sizeof(size));
    return ACCEL_OK;
}

/* SPDX-License-Identifier: MIT */
/* The library's version, and element types. */
#include "accel/base.h"
#include "qnpu/types.h"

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
    static const char *const names[QNPU_DTYPE_END] = {
        [ACCEL_F32] = "f32",   [ACCEL_BF16] = "bf16", [ACCEL_F16] = "f16",
        [ACCEL_E4M3] = "e4m3", [ACCEL_E5M2] = "e5m2", [ACCEL_I8] = "i8",
        [ACCEL_U8] = "u8",     [ACCEL_I16] = "i16",   [ACCEL_I32] = "i32",
        [ACCEL_I64] = "i64",
    };

    return (unsigned)dtype < QNPU_DTYPE_END ? names[dtype] : NULL;
}

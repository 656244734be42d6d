/* SPDX-License-Identifier: MIT */
/* Turns elements of any type into signed integers that are in their order. */
#ifndef LIBACCEL_KERNELS_KEYS_H
#define LIBACCEL_KERNELS_KEYS_H

#include "tpc/index.h"

#include "index_abi.h"

TPC_INLINE const struct qnpu_dtype_info *tensor_type(unsigned tensor)
{
    return qnpu_dtype_info(tpc_launch()->tensors[tensor].dtype);
}

TPC_INLINE bool tensor_is_wide(unsigned tensor)
{
    return tensor_type(tensor)->size == sizeof(int64_t);
}

TPC_INLINE void *lane_at(void *tile, long index, bool wide)
{
    return (char *)tile + (index * sizeof(int32_t) << wide);
}

TPC_INLINE long lane_value(const void *lane, bool wide)
{
    return wide ? *(const int64_t *)lane : *(const int32_t *)lane;
}

/* The two zeros are equal, and so are all NaNs, which follow infinity. */
TPC_INLINE void make_keys(void *tile, void *spare, enum qnpu_dtype_kind kind,
                          bool descending, struct tile_shape shape)
{
    long top = shape.wide ? 63 : 31;

    if (kind == QNPU_KIND_FLOAT) {
        /* Arithmetic gives only one NaN, which is positive. */
        tile_binary_s(ADD, tile, tile, 0, shape);
        tile_binary_s(SAR, spare, tile, top, shape);
        tile_binary_s(AND, tile, tile, (1UL << top) - 1, shape);
        /* Negating keeps a narrow type's low bits zero, which sorts faster. */
        tile_binary(XOR, tile, tile, spare, shape);
        if (descending) {
            tile_binary(ISUB, tile, spare, tile, shape);
        } else {
            tile_binary(ISUB, tile, tile, spare, shape);
        }
        return;
    }

    long flip = (kind == QNPU_KIND_SIGNED ? 0 : 1UL << top) ^ -(long)descending;

    if (flip) {
        tile_binary_s(XOR, tile, tile, flip, shape);
    }
}

#endif

/* SPDX-License-Identifier: MIT */
/* Reads the value of a scalar on the host. */
#include <float.h>
#include <math.h>

#include "compiler/ir/op.h"

bool dtype_round(enum accel_dtype dtype, double *value)
{
    bool half = dtype == ACCEL_F16;
    int bits = half ? 11 : 8, exponent;

    if (dtype == ACCEL_F32) {
        *value = (float)*value;
    }
    if ((!half && dtype != ACCEL_BF16) || !isnormal(*value)) {
        return true;
    }

    double fraction = frexp(*value, &exponent);

    *value = ldexp(nearbyint(ldexp(fraction, bits)), exponent - bits);
    return fabs(*value) > (half ? 0x1p-14 : FLT_MIN) &&
           fabs(*value) <= (half ? 65504 : FLT_MAX);
}

bool node_number(const struct accel_value *node, double *value)
{
    int64_t lane = node->attr[SCALAR_LANE];

    if (!node_is(node, OP_IMMEDIATE)) {
        return false;
    }
    if (dtype_is_float(node->dtype)) {
        *value = dtype_is_wide(node->dtype) ? double_from_bits(lane)
                                            : float_from_bits(lane);
        return dtype_round(node->dtype, value);
    }
    lane = dtype_lane(node->dtype) == ACCEL_I32 ? (int32_t)lane : lane;
    *value = (double)lane;
    return fabs(*value) < 0x1p53 && (lane >= 0 || node->dtype != ACCEL_U64);
}

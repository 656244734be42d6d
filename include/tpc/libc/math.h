/* SPDX-License-Identifier: MIT */
/*
 * Functions of one float. Most are a tile instruction on one lane, so they cost
 * as much as a short tile.
 */
#ifndef TPC_LIBC_MATH_H
#define TPC_LIBC_MATH_H

#include "tpc/tpc.h"

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define isfinite(x) __builtin_isfinite(x)

#define fabsf(x) __builtin_fabsf(x)
#define sqrtf(x) __builtin_sqrtf(x)
#define fminf(x, y) __builtin_fminf(x, y)
#define fmaxf(x, y) __builtin_fmaxf(x, y)
#define fmaf(x, y, z) __builtin_fmaf(x, y, z)

#define TPC_ONE_LANE(function, op)     \
    TPC_INLINE float function(float x) \
    {                                  \
        tile_##op(&x, &x, 1);          \
        return x;                      \
    }

TPC_ONE_LANE(expf, exp)
TPC_ONE_LANE(logf, log)
TPC_ONE_LANE(sinf, sin)
TPC_ONE_LANE(cosf, cos)
TPC_ONE_LANE(tanhf, tanh)
TPC_ONE_LANE(erff, erf)
TPC_ONE_LANE(floorf, floor)
TPC_ONE_LANE(ceilf, ceil)
TPC_ONE_LANE(rintf, round)

#endif

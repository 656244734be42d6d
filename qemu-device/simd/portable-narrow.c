/* SPDX-License-Identifier: MIT */
/* Operations on 32-bit lanes, for any host. */
#include "target.h"

#include "isa/portable.h"
#include "lane/narrow.h"

#include "lane/operations.h"

const LaneKernels qnpu_simd_portable_narrow = { LANE_KERNELS() };

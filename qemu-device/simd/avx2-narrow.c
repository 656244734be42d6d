/* SPDX-License-Identifier: MIT */
/* Operations on 32-bit lanes, for AVX2. */
#include "target.h"

#ifdef __x86_64__
TARGET_BEGIN(AVX2_FEATURES)
#include "isa/avx2.h"
#include "lane/narrow.h"

#include "lane/operations.h"
TARGET_END

const LaneKernels qnpu_simd_avx2_narrow = { LANE_KERNELS() };
#endif

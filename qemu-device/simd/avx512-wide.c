/* SPDX-License-Identifier: MIT */
/* Operations on 64-bit lanes, for AVX-512. */
#include "target.h"

#ifdef __x86_64__
TARGET_BEGIN(AVX512_FEATURES)
#include "isa/avx512.h"
#include "lane/wide.h"

#include "lane/resize.h"
TARGET_END

const LaneKernels qnpu_simd_avx512_wide = { WIDE_KERNELS };
#endif

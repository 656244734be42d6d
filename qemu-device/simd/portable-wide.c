/* SPDX-License-Identifier: MIT */
/* Operations on 64-bit lanes, for any host. */
#include "target.h"

#include "isa/portable.h"
#include "lane/wide.h"

#include "lane/resize.h"

const LaneKernels qnpu_simd_portable_wide = { WIDE_KERNELS };

/* SPDX-License-Identifier: MIT */
/* Loads and stores of tiles, for AVX2. */
#include "target.h"

#ifdef __x86_64__
TARGET_BEGIN(AVX2_FEATURES)
#include "isa/avx2.h"
#include "template/move.h"
TARGET_END

const TileKernels qnpu_simd_avx2_tile = TILE_KERNELS(avx2);
#endif

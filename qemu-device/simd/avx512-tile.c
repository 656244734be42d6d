/* SPDX-License-Identifier: MIT */
/* Loads and stores of tiles, for AVX-512. */
#include "target.h"

#ifdef __x86_64__
TARGET_BEGIN(AVX512_FEATURES)
#include "isa/avx512.h"
#include "template/move.h"
TARGET_END

const TileKernels qnpu_simd_avx512_tile = TILE_KERNELS(avx512);
#endif

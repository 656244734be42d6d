/* SPDX-License-Identifier: MIT */
/* Loads and stores of tiles, for any host. */
#include "target.h"

#include "isa/portable.h"
#include "template/move.h"

const TileKernels qnpu_simd_portable_tile = TILE_KERNELS(portable);

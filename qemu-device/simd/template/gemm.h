/* SPDX-License-Identifier: MIT */
/*
 * The GEMM kernels, for whichever instruction set and form precede this file.
 *
 * A lane always belongs to one element of C, and takes that element's words in
 * order of K. So the kernels differ only in where B's vectors come from, and
 * all give the same bits.
 */
#ifndef QNPU_SIMD_TEMPLATE_GEMM_H
#define QNPU_SIMD_TEMPLATE_GEMM_H

#include "gemm-pack-a.h"
#include "gemm-strip.h"
#include "gemm-sweep.h"

#if GROUP == 1
#include "weight-rows.h"
#define WEIGHT_KERNELS                                  \
    .pack_weights = pack_weights,                       \
    .multiply_packed_weights = multiply_packed_weights, \
    .multiply_weights = multiply_weights,
#else
#define WEIGHT_KERNELS
#endif

#define GEMM_KERNELS                                                    \
    {                                                                   \
        .group = GROUP, .lanes = LANES, .panel_cols = PANEL_COLS,       \
        .word_format = WORD_FORMAT, .pack_a = pack_a, .pack_b = pack_b, \
        .multiply_packed = multiply_packed,                             \
        .multiply_in_place = multiply_in_place, WEIGHT_KERNELS          \
    }

#endif

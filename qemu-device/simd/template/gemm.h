/* SPDX-License-Identifier: MIT */
/*
 * The GEMM kernels, for the instruction set and the multiply instruction (a
 * header in form/) that were included before this file.
 *
 * Each lane accumulates one element of C, run by run along K. A "word" is the
 * 32 bits of A or B that a lane multiplies in one step: GROUP elements that are
 * consecutive in K. So the kernels differ only in where B's vectors come from,
 * and all give the same bits.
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

#if FLOAT_SUMS
#include "gemm-nonzero.h"
#define FLOAT_KERNELS .has_nan = has_nan, .multiply_nonzero = multiply_nonzero,
#else
#define FLOAT_KERNELS
#endif

#define GEMM_KERNELS                                                         \
    {                                                                        \
        .group = GROUP, .lanes = LANES, .panel_cols = PANEL_COLS,            \
        .word_format = WORD_FORMAT, .pack_a = pack_a, .pack_b = pack_b,      \
        .multiply_packed = multiply_packed,                                  \
        .multiply_in_place = multiply_in_place, WEIGHT_KERNELS FLOAT_KERNELS \
    }

#endif

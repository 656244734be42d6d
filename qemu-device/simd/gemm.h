/* SPDX-License-Identifier: MIT */
/* The internal form of a GEMM, shared by its loops and its planning. */
#ifndef QNPU_SIMD_GEMM_H
#define QNPU_SIMD_GEMM_H

#include "kernels.h"

/* Up to this many rows of A, B is read in place and never packed. */
#define THIN_ROWS 8

typedef struct Problem {
    const GemmKernels *kernels;
    const TileKernels *tile;
    View a, b, c, bias, addend, carry;
    Weights weights; /* in place of @b, if it has a format */
    float alpha;
    bool turned; /* it computes the transpose of what was asked, as B' x A' */
} Problem;

void qnpu_simd_gemm_problem(const QnpuSimd *simd, const QnpuGemm *gemm,
                            Problem *problem);

/* The size of equal blocks of at most @limit. Both are multiples of @unit. */
static inline size_t even_block(size_t total, size_t limit, size_t unit)
{
    size_t size;

    if (total <= unit) {
        return unit;
    }
    size = DIV_UP(total, DIV_UP(total, limit));
    return ALIGN_UP(size, unit);
}

#endif

/* SPDX-License-Identifier: MIT */
/* The internal form of a GEMM, shared by its loops and its planning. */
#ifndef QNPU_SIMD_GEMM_H
#define QNPU_SIMD_GEMM_H

#include "kernels.h"

typedef struct Problem {
    const GemmKernels *kernels;
    const TileKernels *tile;
    View a, b, c, bias, addend, carry, prior;
    Weights weights; /* in place of @b, if it has a format */
    float alpha;
    bool skip_zeros;
    bool turned; /* it computes the transpose of what was asked, as B' x A' */
} Problem;

void qnpu_simd_gemm_problem(const QnpuSimd *simd, const QnpuGemm *gemm,
                            Problem *problem);

/* Whether all operands have the type of the sums, which is not f32. */
static inline bool is_uniform(const QnpuGemm *gemm)
{
    return gemm->a.dtype != QNPU_F32 &&
           gemm->a.dtype == qnpu_sum_dtype(gemm->a.dtype);
}

void qnpu_simd_gemm_uniform(const QnpuSimd *simd, const Problem *p,
                            enum qnpu_dtype dtype, void *scratch);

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

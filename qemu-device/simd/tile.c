/* SPDX-License-Identifier: MIT */
/* Passes each tile operation to the chosen level. */
#include "kernels.h"

static const LaneKernels *kernels_for(const QnpuSimd *simd, bool wide)
{
    return simd->level->tile->lanes[wide];
}

void qnpu_simd_tile_unary(const QnpuSimd *simd, enum qnpu_tile_unary op,
                          void *dst, const void *src, QnpuTileShape shape)
{
    size_t count = shape.rows * shape.length;

    if (op < QNPU_UNARY_SPREAD_ROWS) {
        kernels_for(simd, shape.wide || op >= QNPU_UNARY_WIDEN_FLOAT)
            ->unary[op](dst, src, count);
    } else if (op == QNPU_UNARY_SPREAD_COLUMNS && shape.length > 1) {
        size_t pitch = shape.length * (shape.wide ? 8 : 4);

        qnpu_simd_copy(simd, &(QnpuCopy){ 1, shape.rows, pitch, dst, 0,
                                          (ptrdiff_t)pitch, src, 0, 0 });
    } else if (op == QNPU_UNARY_SPREAD_COLUMNS && count) {
        kernels_for(simd, shape.wide)->spread_rows(dst, src, 1, count);
    } else if (shape.length == 1) {
        kernels_for(simd, shape.wide)->unary[QNPU_UNARY_COPY](dst, src, count);
    } else if (count) {
        kernels_for(simd, shape.wide)
            ->spread_rows(dst, src, shape.rows, shape.length);
    }
}

void qnpu_simd_tile_binary(const QnpuSimd *simd, enum qnpu_tile_binary op,
                           void *dst, QnpuTileSource a, QnpuTileSource b,
                           QnpuTileShape shape)
{
    kernels_for(simd, shape.wide)
        ->binary[op](dst, a, b, shape.rows * shape.length);
}

void qnpu_simd_tile_ternary(const QnpuSimd *simd, enum qnpu_tile_ternary op,
                            void *dst, QnpuTileSource a, QnpuTileSource b,
                            QnpuTileSource c, QnpuTileShape shape)
{
    kernels_for(simd, shape.wide)
        ->ternary(op, dst, a, b, c, shape.rows * shape.length);
}

void qnpu_simd_tile_reduce(const QnpuSimd *simd, enum qnpu_tile_reduce op,
                           bool columns, void *dst, const void *src,
                           QnpuTileShape shape)
{
    if (columns ? shape.length : shape.rows) {
        kernels_for(simd, shape.wide)
            ->reduce[op][columns](dst, src, shape.rows, shape.length);
    }
}

void qnpu_simd_tile_ramp(const QnpuSimd *simd, void *dst, uint64_t first,
                         uint64_t step, QnpuTileShape shape)
{
    kernels_for(simd, shape.wide)
        ->ramp(dst, first, step, shape.rows * shape.length);
}

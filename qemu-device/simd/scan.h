/* SPDX-License-Identifier: MIT */
/* The scans of include/qnpu/tpc_scan.h, under the rules of simd.h. */
#ifndef QNPU_SIMD_SCAN_H
#define QNPU_SIMD_SCAN_H

#include "../../include/qnpu/tpc_scan.h"
#include "simd.h"

/* @dst may be exactly @src. */
typedef struct QnpuScan {
    enum qnpu_tile_scan op;
    bool wide, columns, reverse;
    size_t rows, length;
    void *dst;
    const void *src;
    void *carries;
} QnpuScan;

void qnpu_simd_scan(const QnpuSimd *simd, const QnpuScan *scan);

/* What it calls, by the level. */
void qnpu_simd_portable_scan(const QnpuScan *scan);
void qnpu_simd_avx2_scan(const QnpuScan *scan);
void qnpu_simd_avx512_scan(const QnpuScan *scan);

#endif

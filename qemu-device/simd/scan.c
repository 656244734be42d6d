/* SPDX-License-Identifier: MIT */
/* Passes a scan to the instruction set of the level's other tile operations. */
#include "scan.h"

#include "kernels.h"

void qnpu_simd_scan(const QnpuSimd *simd, const QnpuScan *scan)
{
#ifdef __x86_64__
    if (simd->level->tile == &qnpu_simd_avx512_tile) {
        qnpu_simd_avx512_scan(scan);
        return;
    }
    if (simd->level->tile == &qnpu_simd_avx2_tile) {
        qnpu_simd_avx2_scan(scan);
        return;
    }
#endif
    qnpu_simd_portable_scan(scan);
}

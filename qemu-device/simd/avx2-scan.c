/* SPDX-License-Identifier: MIT */
/* Scans for AVX2. */
#include "target.h"

#include "scan.h"

#ifdef __x86_64__
#define SCAN_KERNEL qnpu_simd_avx2_scan

TARGET_BEGIN(AVX2_FEATURES)
#include "isa/avx2.h"
#include "template/scan.h"
TARGET_END
#endif

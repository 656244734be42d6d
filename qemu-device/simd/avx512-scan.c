/* SPDX-License-Identifier: MIT */
/* Scans for AVX-512. */
#include "target.h"

#include "scan.h"

#ifdef __x86_64__
#define SCAN_KERNEL qnpu_simd_avx512_scan

TARGET_BEGIN(AVX512_FEATURES)
#include "isa/avx512.h"
#include "template/scan.h"
TARGET_END
#endif

/* SPDX-License-Identifier: MIT */
/* Scans for any host. */
#include "target.h"

#include "scan.h"

#define SCAN_KERNEL qnpu_simd_portable_scan

#include "isa/portable.h"
#include "template/scan.h"

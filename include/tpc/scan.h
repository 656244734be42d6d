/* SPDX-License-Identifier: MIT */
/* Scans of tiles, for TPC kernels. qnpu/tpc_scan.h defines the instruction. */
#ifndef TPC_SCAN_H
#define TPC_SCAN_H

#include "qnpu/tpc_scan.h"

#include "tpc.h"

/*
 * @code is a constant: an enum qnpu_tile_scan, plus any of QNPU_SCAN_REVERSE
 * and QNPU_TILE_COLUMNS. @carries has 64 bits for each line, and is updated.
 */
#define tile_scan(code, dst, a, carries, shape) \
    TPC_SHAPED(QNPU_TILE_OPCODE, QNPU_TILE_SCAN, code, dst, a, carries, shape)

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The TPC's instructions for running sums, products and extremes. tpc.h defines
 * tiles and their shape.
 */
#ifndef QNPU_TPC_SCAN_H
#define QNPU_TPC_SCAN_H

#include "tpc.h"

/* A class of QNPU_TILE_OPCODE. funct7 is an enum qnpu_tile_scan and its flags. */
#define QNPU_TILE_SCAN	7

/*
 * A scan runs along each row, or with QNPU_TILE_COLUMNS down each column. rs2 is
 * the address of a carry for each such line, in local memory. For each lane in
 * turn, carry = op(carry, rs1's lane), and rd's lane is the new carry.
 *
 * A carry is an f64 or a 64-bit integer, even if the lanes are narrow, so a sum
 * of f32 does not drift. Narrow integers are sign-extended. Only a sum of narrow
 * floats along a row may be reordered, by the host's SIMD level.
 */
enum qnpu_tile_scan {
	QNPU_SCAN_SUM = 0,
	QNPU_SCAN_PRODUCT = 1,
	QNPU_SCAN_MIN = 2,		/* these two as the binary operations */
	QNPU_SCAN_MAX = 3,
	QNPU_SCAN_ISUM = 4,
	QNPU_SCAN_IPRODUCT = 5,
	QNPU_SCAN_IMIN = 6,
	QNPU_SCAN_IMAX = 7,
	QNPU_SCAN_UMIN = 8,
	QNPU_SCAN_UMAX = 9,
	QNPU_SCAN_END
};

#define QNPU_SCANS(X) \
	X(SUM) X(PRODUCT) X(MIN) X(MAX) X(ISUM) X(IPRODUCT) X(IMIN) X(IMAX) \
	X(UMIN) X(UMAX)

/* Add this to a scan's funct7 to start from the last lane of each line. */
#define QNPU_SCAN_REVERSE	32

#endif

/* SPDX-License-Identifier: MIT */
/* Fits layouts of any rank into the five dimensions of a packet. */
#ifndef LIBACCEL_COMPILER_BACKEND_OUTER_DIMS_H
#define LIBACCEL_COMPILER_BACKEND_OUTER_DIMS_H

#include "compiler/ir/layout.h"

/*
 * Leaves the first @kept dimensions alone, at most QNPU_DIMS, and merges the
 * others, in which all the layouts must have the same sizes. If more than
 * QNPU_DIMS remain, the smallest are removed, and the offsets then depend on an
 * index for each. The chip repeats every packet that is given one of these
 * layouts, once for each value of the indices, so the caller writes its packet
 * as usual. Pass all of a packet's layouts that have outer dimensions at once.
 *
 * If a size overflows, packet_end() fails.
 */
void lower_outer_dims(struct layout *layouts, unsigned count, unsigned kept);

#endif

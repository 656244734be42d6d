/* SPDX-License-Identifier: MIT */
/*
 * The TPC's instructions whose addresses depend on data: loads and stores by
 * index, sorting and compaction. tpc.h defines tiles and their shape.
 */
#ifndef QNPU_TPC_INDEX_H
#define QNPU_TPC_INDEX_H

#include "tpc.h"

/*
 * R4-type. funct3 is an enum qnpu_index_op. funct2 is an enum qnpu_index_bounds
 * for the first three, and zero for the others.
 */
#define QNPU_TILE_OPCODE_INDEX	0x7b

enum qnpu_index_op {
	/*
	 * Move the tile at rd from or to the launch's tensor number rs1,
	 * converting as a load or store does. rs2 is the address of a struct
	 * qnpu_tile_index. rs3 is that of a signed 64-bit index for each row.
	 * The tile must not overlap them. The rows are stored in order.
	 */
	QNPU_INDEX_GATHER = 0,
	QNPU_INDEX_SCATTER = 1,
	/* A scatter that stores op(element, lane) in each element. */
	QNPU_INDEX_UPDATE = 2,
	/*
	 * Sorts each row of the tile at rd, as signed integers, and moves the
	 * lanes of the tile at rs1 in the same way. Equal keys keep their order.
	 */
	QNPU_INDEX_SORT = 3,
	/*
	 * The same, for rows whose first rs2 lanes are sorted, as are the rest.
	 * If they are not, the order is unspecified.
	 */
	QNPU_INDEX_MERGE = 4,
	/*
	 * Copies to rd, in order, the lanes of rs1 whose lane of rs2 has a bit
	 * set, and writes their number to the lane at rs3. The tile at rd has
	 * the full shape, and its other lanes are unspecified.
	 */
	QNPU_INDEX_COMPACT = 5,
	/* Reverses each row of the tile at rd. */
	QNPU_INDEX_REVERSE = 6,
	QNPU_INDEX_END
};

/* What happens to a row that its index puts outside the tensor. */
enum qnpu_index_bounds {
	/* The instruction fails with QNPU_ERROR_INDEX, and stores nothing. */
	QNPU_BOUNDS_FAIL = 0,
	/* The row loads as zeros, and is not stored. */
	QNPU_BOUNDS_SKIP = 1,
	/* It moves to the nearest position that fits, and fails if none does. */
	QNPU_BOUNDS_CLAMP = 2,
	/* A negative index counts from the end. Any other bad one fails. */
	QNPU_BOUNDS_WRAP = 3,
};

/**
 * struct qnpu_tile_index - where the rows of a gather or scatter are
 * @at: the coordinates of lane 0 of a row, but for the terms below
 * @dim: the dimension whose coordinate is the row's index, from 0 to 3; its
 *	entry of @at is ignored
 * @group: if not zero, row r adds r / @group to the coordinate after @dim
 * @interleaved: 1 to add r % @group instead, or else 0
 * @op: for an update, an enum qnpu_tile_binary
 *
 * A row runs along dimension 0. It is a QNPU_ERROR_TPC_ACCESS if anything but
 * its index puts it outside the tensor.
 */
struct qnpu_tile_index {
	__le64 at[QNPU_DIMS];
	__le32 dim;
	__le32 group;
	__le32 interleaved;
	__le32 op;
};

#endif

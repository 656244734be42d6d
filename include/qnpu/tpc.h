/* SPDX-License-Identifier: MIT */
/*
 * The TPC's instruction set: RV64IMF and the tile instructions.
 *
 * A launch runs one instance of a kernel for each point of its index space, in
 * an unspecified order. An instance starts at the entry point with its index in
 * a0..a4, sp at the top of local memory and ra zero, and ends by jumping to
 * address zero. Its loads and stores reach only the three regions below;
 * tensors are accessible only through tile loads and stores. Local memory
 * starts with zeros or with what earlier instances of the same stream left
 * there.
 */
#ifndef QNPU_TPC_H
#define QNPU_TPC_H

#include "types.h"

/* Read-only: the body of the launch packet, after patching. */
#define QNPU_TPC_LAUNCH_BASE	0x1000
/* Read-only, and the only executable region: the kernel's code and constants. */
#define QNPU_TPC_IMAGE_BASE	0x10000
#define QNPU_TPC_IMAGE_MAX	0x40000
/* Read and write: local memory, which holds the stack and all tiles. */
#define QNPU_TPC_LOCAL_BASE	0x100000
#define QNPU_TPC_LOCAL_SIZE	0x40000

/*
 * A tile is a dense array of lanes, row after row, at an address that is a
 * multiple of the lane size. A source tile may lie in any region. The core's
 * shape says what an instruction works on: the number of rows, the length of a
 * row, and whether lanes are narrow (f32 or i32) or wide (f64 or i64). At entry
 * it is one narrow row of length zero.
 *
 * Tile instructions write no register. They read rd as the address of the
 * destination. A destination may start at the same address as a source; if it
 * overlaps one in any other way its lanes are unspecified.
 *
 * This limits the rows, the length, and their product.
 */
#define QNPU_TILE_MAX_LENGTH	16384

/* R-type. funct3 is an enum qnpu_tile_class, funct7 the class's operation. */
#define QNPU_TILE_OPCODE	0x0b
/* R-type. funct3 is a mask of QNPU_TILE_SCALAR_*, funct7 a binary operation. */
#define QNPU_TILE_OPCODE_BINARY	0x2b
/* R4-type. funct3 is a mask of QNPU_TILE_SCALAR_*, funct2 a ternary one. */
#define QNPU_TILE_OPCODE_TERNARY 0x5b

/* The register holds no address: its low bits are the value of every lane. */
#define QNPU_TILE_SCALAR_RS1	1
#define QNPU_TILE_SCALAR_RS2	2
#define QNPU_TILE_SCALAR_RS3	4

enum qnpu_tile_class {
	/* Sets the shape. rs1 is the length; funct7 holds QNPU_SHAPE_* flags. */
	QNPU_TILE_LENGTH = 0,
	/*
	 * Move the tile at rd from or to the launch's tensor number rs1. rs2 is
	 * the address of five signed 64-bit coordinates, those of lane 0.
	 * funct7 is the dimension along which a row runs, plus
	 * QNPU_TILE_ROWS_ALONG(). Lanes outside the tensor load its pad value,
	 * and are not stored.
	 *
	 * A lane is a float for a tensor of floats, and otherwise an integer.
	 * Floats round once, to nearest even, and finite values saturate when
	 * converted to FP8. Integers are truncated, or extended as the tensor's
	 * type is signed or not. A bool is 1 unless it is 0, in both
	 * directions. The pad value is a narrow lane, extended like an element.
	 */
	QNPU_TILE_LOAD = 1,
	QNPU_TILE_STORE = 2,
	/* rd[i] = op(rs1[i]) */
	QNPU_TILE_UNARY = 3,
	/* rd[r] = op(rs1[r][0], rs1[r][1], ...); see also QNPU_TILE_COLUMNS. */
	QNPU_TILE_REDUCE = 4,
	/* rd[i] = op(i, rs1, rs2), where i counts through all rows */
	QNPU_TILE_GENERATE = 5,
	/* funct7 is an enum qnpu_tile_mme. */
	QNPU_TILE_MME = 6,
};

#define QNPU_SHAPE_WIDE		1	/* lanes have 64 bits, not 32 */
#define QNPU_SHAPE_ROWS		2	/* there are rs2 rows, not one */

/*
 * Add this to the funct7 of a load or store to declare that it may have lanes
 * outside the tensor. Its only effect is that check=on does not report them.
 */
#define QNPU_TILE_CLIPPED	8
/*
 * The dimension along which the row number of a load or store runs. If the rows
 * themselves run along it, each starts where the one before it ends.
 */
#define QNPU_TILE_ROWS_ALONG(dim) ((dim) << 4)

/* Add this to a reduction's funct7 for rd[i] = op(rs1[0][i], rs1[1][i], ...). */
#define QNPU_TILE_COLUMNS	64

enum qnpu_tile_unary {
	QNPU_UNARY_COPY = 0,
	QNPU_UNARY_NEG = 1,
	QNPU_UNARY_ABS = 2,
	QNPU_UNARY_RECIP = 3,
	QNPU_UNARY_SQRT = 4,
	QNPU_UNARY_RSQRT = 5,
	QNPU_UNARY_EXP = 6,
	QNPU_UNARY_LOG = 7,
	QNPU_UNARY_SIN = 8,
	QNPU_UNARY_COS = 9,
	QNPU_UNARY_TANH = 10,
	QNPU_UNARY_ERF = 11,
	QNPU_UNARY_SIGMOID = 12,
	QNPU_UNARY_FLOOR = 13,
	QNPU_UNARY_CEIL = 14,
	QNPU_UNARY_ROUND = 15,		/* ties to even */
	QNPU_UNARY_TO_FLOAT = 16,	/* from a signed integer */
	QNPU_UNARY_TO_INT = 17,		/* toward zero; saturates; NaN gives 0 */
	QNPU_UNARY_EXPM1 = 18,
	QNPU_UNARY_LOG1P = 19,
	QNPU_UNARY_TAN = 20,
	QNPU_UNARY_CBRT = 21,
	QNPU_UNARY_ERFC = 22,
	QNPU_UNARY_TRUNC = 23,
	QNPU_UNARY_CLZ = 24,		/* 0 gives the lane's width */
	QNPU_UNARY_POPCOUNT = 25,
	QNPU_UNARY_UINT_TO_FLOAT = 26,
	QNPU_UNARY_TO_UINT = 27,	/* toward zero; saturates; NaN gives 0 */
	QNPU_UNARY_ROUND_BF16 = 28,	/* to that type and back */
	QNPU_UNARY_ROUND_F16 = 29,
	/* The source is narrow and the destination wide, whatever the shape. */
	QNPU_UNARY_WIDEN_FLOAT = 30,
	QNPU_UNARY_WIDEN_INT = 31,
	QNPU_UNARY_WIDEN_UINT = 32,
	/* The source is wide and the destination narrow, whatever the shape. */
	QNPU_UNARY_NARROW_FLOAT = 33,
	/* Rounds to odd, so that rounding on to 16 bits is as if done once. */
	QNPU_UNARY_NARROW_FLOAT_ODD = 34,
	QNPU_UNARY_NARROW_INT = 35,
	QNPU_UNARY_NARROW_INT_TO_FLOAT = 36,
	QNPU_UNARY_NARROW_UINT_TO_FLOAT = 37,
	/* The source has one lane for each row: rd[r][i] = rs1[r]. */
	QNPU_UNARY_SPREAD_ROWS = 38,
	/* The source has one lane for each column: rd[r][i] = rs1[i]. */
	QNPU_UNARY_SPREAD_COLUMNS = 39,
	QNPU_UNARY_END
};

/* Comparisons give the integers 0 and 1. Integer arithmetic wraps. */
enum qnpu_tile_binary {
	QNPU_BINARY_ADD = 0,
	QNPU_BINARY_SUB = 1,
	QNPU_BINARY_MUL = 2,
	QNPU_BINARY_DIV = 3,
	QNPU_BINARY_MIN = 4,		/* NaN if either is; -0 is below +0 */
	QNPU_BINARY_MAX = 5,
	QNPU_BINARY_EQ = 6,
	QNPU_BINARY_LT = 7,
	QNPU_BINARY_LE = 8,
	QNPU_BINARY_IADD = 9,
	QNPU_BINARY_ISUB = 10,
	QNPU_BINARY_IMUL = 11,
	QNPU_BINARY_IMIN = 12,
	QNPU_BINARY_IMAX = 13,
	QNPU_BINARY_IEQ = 14,
	QNPU_BINARY_ILT = 15,
	QNPU_BINARY_ILE = 16,
	QNPU_BINARY_AND = 17,
	QNPU_BINARY_OR = 18,
	QNPU_BINARY_XOR = 19,
	QNPU_BINARY_SHL = 20,		/* counts are modulo the lane's width */
	QNPU_BINARY_SHR = 21,
	QNPU_BINARY_SAR = 22,
	/* Toward zero. x / 0 is all ones, x % 0 is x, and MIN / -1 is MIN. */
	QNPU_BINARY_IDIV = 23,
	QNPU_BINARY_IREM = 24,
	QNPU_BINARY_UDIV = 25,
	QNPU_BINARY_UREM = 26,
	QNPU_BINARY_UMIN = 27,
	QNPU_BINARY_UMAX = 28,
	QNPU_BINARY_ULT = 29,
	QNPU_BINARY_ULE = 30,
	QNPU_BINARY_NE = 31,		/* 1 if either is NaN */
	QNPU_BINARY_INE = 32,
	/* These have the special cases of C's fmod(), pow() and atan2(). */
	QNPU_BINARY_REM = 33,
	QNPU_BINARY_POW = 34,
	QNPU_BINARY_ATAN2 = 35,
	QNPU_BINARY_END
};

enum qnpu_tile_ternary {
	QNPU_TERNARY_FMA = 0,		/* rs1 * rs2 + rs3, fused or not */
	QNPU_TERNARY_SELECT = 1,	/* rs2 where rs1 has a bit set, else rs3 */
	QNPU_TERNARY_END
};

/*
 * Sums are pairwise. The order of a sum or product depends on the host's SIMD
 * level, and on the shape: for a row, not on the number of rows. A reduction of
 * no lanes gives the operation's identity.
 */
enum qnpu_tile_reduce {
	QNPU_REDUCE_SUM = 0,
	QNPU_REDUCE_MIN = 1,		/* NaN if any is; +inf if empty */
	QNPU_REDUCE_MAX = 2,		/* NaN if any is; -inf if empty */
	QNPU_REDUCE_ARGMAX = 3,		/* first NaN, else first largest; or 0 */
	QNPU_REDUCE_ISUM = 4,
	QNPU_REDUCE_PRODUCT = 5,
	QNPU_REDUCE_IPRODUCT = 6,
	QNPU_REDUCE_IMIN = 7,
	QNPU_REDUCE_IMAX = 8,
	QNPU_REDUCE_UMIN = 9,
	QNPU_REDUCE_UMAX = 10,
	QNPU_REDUCE_AND = 11,
	QNPU_REDUCE_OR = 12,
	QNPU_REDUCE_XOR = 13,
	QNPU_REDUCE_END
};

enum qnpu_tile_generate {
	QNPU_GENERATE_RAMP = 0,		/* the integer rs1 + i * rs2 */
	QNPU_GENERATE_END
};

/*
 * The MME runs concurrently with the core. From GEMM until the next WAIT, the
 * kernel must not touch C nor write A or B. GEMMs run in the order that they
 * were issued, and the end of an instance waits for them.
 */
enum qnpu_tile_mme {
	QNPU_MME_GEMM = 0,	/* rs1: a struct qnpu_tile_gemm, read at once */
	QNPU_MME_WAIT = 1,
	QNPU_MME_QUANTIZED_GEMM = 2,	/* a struct qnpu_tile_quantized_gemm */
	QNPU_MME_END
};

#define QNPU_BLOCK_LOCAL 0xffffffffU

/**
 * struct qnpu_block - a matrix in local memory, or a part of a tensor
 * @tensor: the number of one of the launch's tensors, or QNPU_BLOCK_LOCAL
 * @local: the address of element (0, 0) in local memory, where A and B are f32
 * @row: in local memory, the bytes from row to row; in a tensor, the dimension
 *	along which the row number runs
 * @column: the same for columns; a different dimension from @row
 * @at: the coordinates of element (0, 0) in the tensor
 *
 * A block that is not entirely within bounds is a QNPU_ERROR_TPC_ACCESS.
 */
struct qnpu_block {
	__le32 tensor;
	__le32 local;
	__le32 row;
	__le32 column;
	__le64 at[QNPU_DIMS];
};

/* The limit on each of m, n and k, and on their product. */
#define QNPU_TILE_GEMM_MAX_SIDE	16384
#define QNPU_TILE_GEMM_MAX_WORK	(1 << 26)

#define QNPU_TILE_GEMM_ACCUMULATE 1	/* add to C */
#define QNPU_TILE_GEMM_SKIP_ZEROS 2	/* as QNPU_GEMM_SKIP_ZEROS */

/*
 * C = @alpha * A B, summed as a GEMM packet would. @alpha is the bits of an
 * f32. A and B have types that a GEMM packet takes. C is in local memory, and has
 * the type of the sums; so it is f32 unless A is a tensor of f64 or integers.
 */
struct qnpu_tile_gemm {
	__le32 m;
	__le32 n;
	__le32 k;
	__le32 alpha;
	__le32 flags;
	__le32 reserved;
	struct qnpu_block a;
	struct qnpu_block b;
	struct qnpu_block c;
};

/*
 * The fields are those of a struct qnpu_quantized_gemm, but @block is not zero.
 * B is in a tensor of QNPU_U8 or QNPU_I8.
 */
struct qnpu_tile_quantized_gemm {
	struct qnpu_tile_gemm gemm;
	__le32 format;
	__le32 block;
	struct qnpu_block scales;
};

#endif

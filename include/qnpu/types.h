/* SPDX-License-Identifier: MIT */
/*
 * Element types and engines of the qnpu chip.
 *
 * The headers in this folder are the hardware contract. They are read by the
 * device, the driver, the library and TPC kernels. Everything in memory is
 * little-endian, and a field named "reserved" must be zero.
 */
#ifndef QNPU_TYPES_H
#define QNPU_TYPES_H

#if defined(__KERNEL__) || defined(__linux__)
#include <linux/types.h>
#else
#include <stdint.h>
#define __u8 uint8_t
#define __le16 uint16_t
#define __le32 uint32_t
#define __le64 uint64_t
#endif

/* Tensors and index spaces have five dimensions. Dimension 0 is innermost. */
#define QNPU_DIMS 5

/* Zero is invalid, so that a descriptor that was never filled in is caught. */
enum qnpu_dtype {
	QNPU_F32 = 1,
	QNPU_BF16 = 2,
	QNPU_F16 = 3,
	/*
	 * Bias 7. Where QNPU_FIGURE_E4M3_MAX is 448, only 0x7f and 0xff are
	 * NaN. Where it is 240, exponent 15 holds infinities and NaNs. The
	 * codes up to 240 mean the same in both.
	 */
	QNPU_E4M3 = 4,
	QNPU_E5M2 = 5,
	QNPU_I8 = 6,
	QNPU_U8 = 7,
	QNPU_I16 = 8,
	QNPU_I32 = 9,
	QNPU_I64 = 10,
	/* A byte. Any value but zero is true, and the chip writes 0 or 1. */
	QNPU_BOOL = 11,
	QNPU_U16 = 12,
	QNPU_U32 = 13,
	QNPU_U64 = 14,
	QNPU_F64 = 15,
	QNPU_DTYPE_END
};

/* Each is one bit, so that a mask can name several. */
enum qnpu_dtype_kind {
	QNPU_KIND_FLOAT = 1,
	QNPU_KIND_SIGNED = 2,
	QNPU_KIND_UNSIGNED = 4,
	QNPU_KIND_BOOL = 8,
};

struct qnpu_dtype_info {
	char name[6];
	__u8 size;
	__u8 kind;
};

/* Returns all zeros if @dtype is not a type. */
static inline const struct qnpu_dtype_info *qnpu_dtype_info(unsigned int dtype)
{
	static const struct qnpu_dtype_info types[QNPU_DTYPE_END] = {
		[QNPU_F64] = { "f64", 8, QNPU_KIND_FLOAT },
		[QNPU_F32] = { "f32", 4, QNPU_KIND_FLOAT },
		[QNPU_BF16] = { "bf16", 2, QNPU_KIND_FLOAT },
		[QNPU_F16] = { "f16", 2, QNPU_KIND_FLOAT },
		[QNPU_E4M3] = { "e4m3", 1, QNPU_KIND_FLOAT },
		[QNPU_E5M2] = { "e5m2", 1, QNPU_KIND_FLOAT },
		[QNPU_I8] = { "i8", 1, QNPU_KIND_SIGNED },
		[QNPU_I16] = { "i16", 2, QNPU_KIND_SIGNED },
		[QNPU_I32] = { "i32", 4, QNPU_KIND_SIGNED },
		[QNPU_I64] = { "i64", 8, QNPU_KIND_SIGNED },
		[QNPU_U8] = { "u8", 1, QNPU_KIND_UNSIGNED },
		[QNPU_U16] = { "u16", 2, QNPU_KIND_UNSIGNED },
		[QNPU_U32] = { "u32", 4, QNPU_KIND_UNSIGNED },
		[QNPU_U64] = { "u64", 8, QNPU_KIND_UNSIGNED },
		[QNPU_BOOL] = { "bool", 1, QNPU_KIND_BOOL },
	};

	return &types[dtype < QNPU_DTYPE_END ? dtype : 0];
}

/* Bytes in one element, or 0 if @dtype is not a type. */
static inline unsigned int qnpu_dtype_size(unsigned int dtype)
{
	return qnpu_dtype_info(dtype)->size;
}

static inline int qnpu_dtype_is_float(unsigned int dtype)
{
	return qnpu_dtype_info(dtype)->kind == QNPU_KIND_FLOAT;
}

/* How a column of quantised weights is encoded, as bytes in the order of K. */
enum qnpu_weight_format {
	/* A signed byte each. */
	QNPU_WEIGHTS_INT8 = 1,
	/* Two per byte, low nibble first. A weight is its nibble minus 8. */
	QNPU_WEIGHTS_INT4 = 2,
	QNPU_WEIGHTS_END
};

/* A scale covers a multiple of this many weights, or a whole column. */
#define QNPU_WEIGHT_BLOCK_UNIT 16

/* The bytes that hold the first @count weights of a column. */
static inline unsigned long long qnpu_weight_bytes(unsigned int format,
						   unsigned long long count)
{
	return format == QNPU_WEIGHTS_INT4 ? count / 2 + count % 2 : count;
}

/* A stream has one engine queue for each of these. */
enum qnpu_engine {
	QNPU_ENGINE_MME = 0,
	QNPU_ENGINE_TPC = 1,
	QNPU_ENGINE_DMA0 = 2,
	QNPU_ENGINE_DMA1 = 3,
	QNPU_ENGINE_NIC = 4,
	QNPU_ENGINE_COUNT
};

/* In an error record: the job or the ring was at fault, not an engine. */
#define QNPU_ENGINE_NONE 0xff

#endif

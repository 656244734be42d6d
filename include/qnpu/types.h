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
	QNPU_DTYPE_END
};

/* Bytes in one element, or 0 if @dtype is not a type. */
static inline unsigned int qnpu_dtype_size(unsigned int dtype)
{
	switch (dtype) {
	case QNPU_E4M3:
	case QNPU_E5M2:
	case QNPU_I8:
	case QNPU_U8:
		return 1;
	case QNPU_BF16:
	case QNPU_F16:
	case QNPU_I16:
		return 2;
	case QNPU_F32:
	case QNPU_I32:
		return 4;
	case QNPU_I64:
		return 8;
	default:
		return 0;
	}
}

static inline int qnpu_dtype_is_float(unsigned int dtype)
{
	return dtype >= QNPU_F32 && dtype <= QNPU_E5M2;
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

/* SPDX-License-Identifier: MIT */
/*
 * Packets: what a command buffer holds.
 *
 * A packet is a header, a body and any number of patches. Addresses are virtual
 * addresses of the stream's context. Strides are in bytes, below 2^48, and may
 * be zero. Work with a size of zero does nothing and touches no memory. Each
 * engine queue runs its packets in order, and finishes one before it starts the
 * next.
 */
#ifndef QNPU_PACKETS_H
#define QNPU_PACKETS_H

#include "types.h"

enum qnpu_opcode {
	/* Any queue. */
	QNPU_OP_NOP = 0x01,
	QNPU_OP_WAIT = 0x02,
	QNPU_OP_SIGNAL = 0x03,
	QNPU_OP_LOOP = 0x04,
	QNPU_OP_END_LOOP = 0x05,
	QNPU_OP_ALU = 0x06,
	QNPU_OP_LOAD = 0x07,
	QNPU_OP_STORE = 0x08,
	QNPU_OP_TRACE = 0x09,
	QNPU_OP_JUMP = 0x0a,
	QNPU_OP_CHECK = 0x0b,
	/* The DMA queues. */
	QNPU_OP_COPY = 0x10,
	QNPU_OP_FILL = 0x11,
	QNPU_OP_GATHER = 0x12,
	QNPU_OP_SCATTER = 0x13,
	/* The MME queue. */
	QNPU_OP_GEMM = 0x20,
	QNPU_OP_QUANTIZED_GEMM = 0x21,
	QNPU_OP_CONV = 0x22,
	/* The TPC queue. */
	QNPU_OP_LAUNCH = 0x30,
	/* The NIC queue. */
	QNPU_OP_EXCHANGE = 0x40,
};

#define QNPU_PACKET_MAX_BODY_WORDS 512

/**
 * struct qnpu_packet - the header of every packet, 8-byte aligned
 * @opcode: an enum qnpu_opcode
 * @patch_count: how many struct qnpu_patch follow the body
 * @body_words: the body's size in 64-bit words, which must be that of the
 *	opcode's struct; a NOP's body has any size and is ignored
 * @label: a user-defined number for the packet, copied to error records
 */
struct qnpu_packet {
	__u8 opcode;
	__u8 patch_count;
	__le16 body_words;
	__le32 label;
};

/* 64-bit registers per engine queue. They are zero when a job starts. */
#define QNPU_QUEUE_REGISTERS 32

enum qnpu_patch_source {
	QNPU_SOURCE_PARAM = 0,		/* the job's parameter block */
	QNPU_SOURCE_REGISTER = 1,	/* the queue's registers */
};

/**
 * struct qnpu_patch - takes a size, an address or a count from data
 * @word: which 64-bit word of the body to change
 * @source: an enum qnpu_patch_source
 * @index: which parameter or register
 * @scale: the chip adds @scale times that value to its own copy of the word,
 *	modulo 2^64, before it checks the packet
 */
struct qnpu_patch {
	__le16 word;
	__le16 source;
	__le32 index;
	__le64 scale;
};

/* 64-bit semaphores per stream. They are zero when a job starts. */
#define QNPU_SYNC_OBJECTS 256

/* WAIT blocks until semaphore @object is at least @value. SIGNAL adds @value. */
struct qnpu_sync {
	__le64 object;
	__le64 value;
};

#define QNPU_LOOP_DEPTH 4

/**
 * struct qnpu_loop - runs the packets up to the matching END_LOOP @count times
 * @count: may be zero
 * @reg: is set to 0, 1, ... at the start of each iteration
 * @length: bytes from the end of this packet to the end of its END_LOOP, which
 *	has no body
 */
struct qnpu_loop {
	__le64 count;
	__le32 reg;
	__le32 length;
};

/**
 * struct qnpu_jump - continues at another packet of the queue
 * @distance: signed bytes from the end of this packet, a multiple of 8. Inside
 *	a LOOP, the target is in its body or is its END_LOOP. Outside, the target
 *	may be the end of the queue.
 * @conditional: 1 to jump only if @value is not zero, or 0 to jump always
 * @reserved: zero
 * @value: a patch supplies it
 *
 * A timing-only chip takes no jump that is conditional or goes backward.
 */
struct qnpu_jump {
	__le64 distance;
	__le32 conditional;
	__le32 reserved;
	__le64 value;
};

/*
 * Fails the job with QNPU_ERROR_CHECK unless @low <= @value <= @high, as signed
 * numbers. Register @reg becomes @value. A timing-only chip takes @value to be
 * @high, and never fails.
 */
struct qnpu_check {
	__le64 value;
	__le64 low;
	__le64 high;
	__le32 reg;
	__le32 reserved;
};

/* Signed. DIV rounds toward zero, and dividing by zero is a packet error. */
enum qnpu_alu_op {
	QNPU_ALU_ADD = 0,
	QNPU_ALU_MUL = 1,
	QNPU_ALU_DIV = 2,
	QNPU_ALU_MOD = 3,
	QNPU_ALU_MIN = 4,
	QNPU_ALU_MAX = 5,
	QNPU_ALU_FLOOR_DIV = 6,
	QNPU_ALU_END
};

/* Register @reg becomes @a @op @b. Patches supply operands that vary. */
struct qnpu_alu {
	__le32 op;
	__le32 reg;
	__le64 a;
	__le64 b;
};

/*
 * Register @reg becomes the QNPU_I32 or QNPU_I64 at @addr, sign-extended, or
 * the QNPU_BOOL there as 0 or 1.
 */
struct qnpu_load {
	__le32 dtype;
	__le32 reg;
	__le64 addr;
};

/* Atomically writes the 64-bit @value to @addr, which is 8-byte aligned. */
struct qnpu_store {
	__le64 addr;
	__le64 value;
};

/*
 * Starts tracing with the stream's next job. @addr is an array of @count struct
 * qnpu_trace_record, and record number N goes to slot (N - 1) % @count. A
 * @count of zero stops tracing. A job fails if its record cannot be written.
 */
struct qnpu_trace_packet {
	__le64 addr;
	__le64 count;
};

/* Element (i0, ..., i4) lies at @addr + i0 * @stride[0] + ... */
struct qnpu_view {
	__le64 addr;
	__le64 stride[QNPU_DIMS];
};

/*
 * A strided copy of elements of 1, 2, 4 or 8 bytes; with permuted strides, a
 * transposition. @dst may be exactly @src. If it overlaps itself, or overlaps
 * @src in any other way, the result is unspecified.
 */
struct qnpu_copy {
	__le32 element_size;
	__le32 reserved;
	__le64 size[QNPU_DIMS];
	struct qnpu_view dst;
	struct qnpu_view src;
};

/* Sets each element to the low @element_size bytes of @pattern. */
struct qnpu_fill {
	__le32 element_size;
	__le32 reserved;
	__le64 size[QNPU_DIMS];
	struct qnpu_view dst;
	__le64 pattern;
};

/* Row i starts at @addr + i * @stride. */
struct qnpu_rows {
	__le64 addr;
	__le64 stride;
};

/**
 * struct qnpu_indexed - GATHER: rows[i] = table[index[i]]; SCATTER: the reverse
 * @index_dtype: QNPU_I32 or QNPU_I64
 * @reserved: zero
 * @count: how many indices; they are processed in order
 * @row_bytes: the size of one row, which is contiguous
 * @table_rows: an index outside 0 to @table_rows - 1 is a QNPU_ERROR_INDEX
 * @index: the indices
 * @table: the side that is indexed
 * @rows: the side that is walked in order
 */
struct qnpu_indexed {
	__le32 index_dtype;
	__le32 reserved;
	__le64 count;
	__le64 row_bytes;
	__le64 table_rows;
	struct qnpu_rows index;
	struct qnpu_rows table;
	struct qnpu_rows rows;
};

#define QNPU_GEMM_BATCH_DIMS 3

/* A term whose element of A is zero is left out, even if B's is not finite. */
#define QNPU_GEMM_SKIP_ZEROS 1

/* A batch of matrices: dimension 0 is the column, 1 the row, 2 to 4 the batch. */
struct qnpu_matrix {
	__le32 dtype;
	__le32 reserved;
	struct qnpu_view view;
};

/**
 * struct qnpu_gemm - C = @alpha * A B + bias + addend, for each batch index
 * @m: rows of A and C
 * @n: columns of B and C
 * @k: columns of A and rows of B; if zero, the product is zero
 * @batch: the sizes of the batch dimensions, 1 where unused
 * @alpha: the bits of an f32; must be 1.0 unless the sums are f32
 * @flags: a mask of QNPU_GEMM_*; zero in a QUANTIZED_GEMM
 * @a: any type of float, QNPU_I8, QNPU_I32 or QNPU_I64
 * @b: any float of up to 32 bits if @a is one, else of the type of @a
 * @c: QNPU_F32, QNPU_BF16 or QNPU_F16 for those floats, which are summed in f32;
 *	QNPU_I32 for QNPU_I8; else of the type of @a. Sums of integers wrap.
 * @bias: one row, added to every row, so its row stride must be zero; of a type
 *	that @c could have; absent if all its fields are zero
 * @addend: shaped like @c, and may be @c itself; otherwise as @bias
 *
 * Where C overlaps itself or any other operand the result is unspecified.
 */
struct qnpu_gemm {
	__le64 m;
	__le64 n;
	__le64 k;
	__le64 batch[QNPU_GEMM_BATCH_DIMS];
	__le32 alpha;
	__le32 flags;
	struct qnpu_matrix a;
	struct qnpu_matrix b;
	struct qnpu_matrix c;
	struct qnpu_matrix bias;
	struct qnpu_matrix addend;
};

/**
 * struct qnpu_quantized_gemm - a GEMM of floats whose B is codes and scales
 * @gemm: its @b is QNPU_U8, and has qnpu_weight_bytes() rows
 * @format: an enum qnpu_weight_format
 * @reserved: zero
 * @block: how many rows of B share a row of @scales: a multiple of
 *	QNPU_WEIGHT_BLOCK_UNIT below 2^48, or zero for all of them
 * @scales: any type of float; a column for each of B's, a row for each block,
 *	of which the last may be short
 *
 * Each element of B is a weight times its scale. The products for each group of
 * QNPU_WEIGHT_BLOCK_UNIT weights in a column are summed in f32, and the sum is
 * then scaled.
 */
struct qnpu_quantized_gemm {
	struct qnpu_gemm gemm;
	__le32 format;
	__le32 reserved;
	__le64 block;
	struct qnpu_matrix scales;
};

/* The limits of each number in a CONV, and of the weights in one filter. */
#define QNPU_CONV_MAX_SIZE	0x7fffffff
#define QNPU_CONV_MAX_TERMS	262144

/* A tap outside the input is left out, even if its weight is not finite. */
#define QNPU_CONV_SKIP_PADDING	1

/*
 * Along one axis, tap t of output o's window is at o * @stride + t * @dilation
 * - @pad. Where that is not from 0 to @input - 1, the input counts as zero.
 */
struct qnpu_conv_axis {
	__le64 input;
	__le64 output;
	__le64 window;
	__le64 stride;
	__le64 dilation;
	__le64 pad;
};

/**
 * struct qnpu_conv - output = @alpha * (input * weights) + bias + addend
 * @images: how many
 * @groups: the filters of a group see only that group's channels
 * @in_channels: of one group
 * @out_channels: of one group
 * @axis: x, then y
 * @alpha: as in a GEMM
 * @flags: a mask of QNPU_CONV_SKIP_PADDING
 * @input: its dimensions are x, y, channel and image; typed as a GEMM's A
 * @weights: x, y, channel within the group, and filter; typed as B
 * @output: as @input; typed as C
 * @bias: as a GEMM's; its strides along x and y must be zero
 * @addend: as a GEMM's
 */
struct qnpu_conv {
	__le64 images;
	__le64 groups;
	__le64 in_channels;
	__le64 out_channels;
	struct qnpu_conv_axis axis[2];
	__le32 alpha;
	__le32 flags;
	struct qnpu_matrix input;
	struct qnpu_matrix weights;
	struct qnpu_matrix output;
	struct qnpu_matrix bias;
	struct qnpu_matrix addend;
};

/* A kernel's operand. @pad is the value that a load returns outside @size. */
struct qnpu_tensor {
	__le32 dtype;
	__le32 pad;
	__le64 size[QNPU_DIMS];
	struct qnpu_view view;
};

#define QNPU_LAUNCH_ARGS	16
#define QNPU_LAUNCH_MAX_TENSORS	16

/* One instance at a time, with dimension 0 of the index running fastest. */
#define QNPU_LAUNCH_IN_ORDER	1

/**
 * struct qnpu_launch - runs a kernel over an index space
 * @image_addr: the kernel's code and constants, 4-byte aligned
 * @image_size: in bytes, at most QNPU_TPC_IMAGE_MAX
 * @entry: the offset of the first instruction in the image
 * @grid: the sizes of the index space, 1 where unused
 * @args: the kernel's arguments
 * @tensor_count: at most QNPU_LAUNCH_MAX_TENSORS
 * @flags: QNPU_LAUNCH_IN_ORDER or zero
 * @tensors: the body ends after @tensor_count of them
 */
struct qnpu_launch {
	__le64 image_addr;
	__le32 image_size;
	__le32 entry;
	__le64 grid[QNPU_DIMS];
	__le64 args[QNPU_LAUNCH_ARGS];
	__le32 tensor_count;
	__le32 flags;
	struct qnpu_tensor tensors[];
};

/* A range of @size contiguous bytes. */
struct qnpu_span {
	__le64 addr;
	__le64 size;
};

#define QNPU_EXCHANGE_MAX_TRANSFERS 32

/**
 * struct qnpu_transfer - an EXCHANGE's body is one or more of these
 * @connection: its number in the stream
 * @tag: a user-defined value, which both ends must agree on
 * @send: is written to the peer's @receive
 * @receive: takes the peer's @send
 *
 * The Nth transfer over a connection is matched with the peer's Nth, even if it
 * moves no data. The two must have the same @tag, and each must receive as much
 * as the other sends. The transfers of a packet run concurrently, but those
 * over the same connection run in order. The packet ends when all bytes have
 * arrived, both ways. Where a @receive overlaps another span the result is
 * unspecified.
 */
struct qnpu_transfer {
	__le64 connection;
	__le64 tag;
	struct qnpu_span send;
	struct qnpu_span receive;
};

#endif

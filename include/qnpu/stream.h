/* SPDX-License-Identifier: MIT */
/*
 * A stream's ring, its jobs, and what the chip reports about them.
 *
 * Jobs are counted from zero for the life of the stream. To queue job number N,
 * write it to slot N modulo the ring's size, then write the low 32 bits of
 * N + 1 to the stream's doorbell. A slot is free again once its job completed.
 */
#ifndef QNPU_STREAM_H
#define QNPU_STREAM_H

#include "types.h"

#define QNPU_JOB_MAX_PARAMS	65536
#define QNPU_RING_MAX_JOBS	4096
/* A ring is physically contiguous: one page of header, then the slots. */
#define QNPU_RING_JOBS_OFFSET	4096

/**
 * struct qnpu_job - one slot of a ring
 * @commands: for each engine, the virtual address of its packets
 * @command_size: their size in bytes, a multiple of 8; zero for an idle engine
 * @param_count: how many 64-bit parameters there are
 * @params: their virtual address; they are read once, when the job starts
 * @reserved: zero
 */
struct qnpu_job {
	__le64 commands[QNPU_ENGINE_COUNT];
	__le32 command_size[QNPU_ENGINE_COUNT];
	__le32 param_count;
	__le64 params;
	__le64 reserved[7];
};

/* X(NAME, value, meaning), with what the record's address and detail hold. */
#define QNPU_ERRORS(X) \
	X(NONE, 0, "no error") \
	/* detail: the doorbell's value, if that ran ahead of the ring */ \
	X(JOB, 1, "invalid job") \
	/* detail: the byte offset of the bad field from the packet's header */ \
	X(PACKET, 2, "invalid packet") \
	/* address; detail: 1 for a write */ \
	X(UNMAPPED, 3, "unmapped address") \
	X(READ_ONLY, 4, "write to a read-only mapping") \
	/* address; detail: the entry, which may point at unallocated HBM */ \
	X(PAGE_TABLE, 5, "invalid page table entry") \
	/* address */ \
	X(DMA, 6, "host memory access failed") \
	X(ECC, 7, "uncorrectable HBM error") \
	/* address: that of the index, or 0 in a kernel; detail: its value */ \
	X(INDEX, 8, "index out of range") \
	/* detail: the semaphore */ \
	X(DEADLOCK, 9, "wait that nothing can satisfy") \
	/* pc; detail: the instruction */ \
	X(TPC_INSTRUCTION, 10, "illegal TPC instruction") \
	/* pc; address: in the TPC's own address space */ \
	X(TPC_ACCESS, 11, "TPC access outside its memory") \
	/* pc; detail: a0 at the ebreak */ \
	X(TPC_TRAP, 12, "TPC kernel trapped") \
	X(STOPPED, 13, "stopped by the driver") \
	X(INTERNAL, 14, "the chip ran out of resources") \
	/* These four come only with check=on. address; detail: the other packet */ \
	X(RACE, 15, "race between engines") \
	/* address; pc, if a kernel read it */ \
	X(UNWRITTEN, 16, "read of SRAM that the job has not written") \
	/* pc; address: the tensor's; detail: its number */ \
	X(TPC_BOUNDS, 17, "TPC access outside a tensor") \
	/* pc; address: in local memory; detail: the pc that issued the GEMM */ \
	X(TPC_RACE, 18, "TPC race with its own MME operation") \
	/* In these three, pc is the connection. detail: milliseconds waited */ \
	X(LINK, 19, "no answer over a link") \
	/* detail: the class of the original error */ \
	X(PEER, 20, "the peer has closed the connection") \
	/* address, detail: the two tags, which may be those of other chips */ \
	X(MISMATCH, 21, "the ends of a transfer disagree") \
	/* detail: the value; address: the limit that it passed */ \
	X(CHECK, 22, "a value is outside its range")

#define QNPU_ERROR_ENUM(name, value, meaning) QNPU_ERROR_##name = (value),
enum qnpu_error_class {
	QNPU_ERRORS(QNPU_ERROR_ENUM)
	QNPU_ERROR_END
};

/**
 * struct qnpu_error - why a stream stopped; fields that do not apply are zero
 * @error_class: an enum qnpu_error_class
 * @engine: an enum qnpu_engine, or QNPU_ENGINE_NONE
 * @opcode: of the packet at fault
 * @label: of the packet at fault
 * @job: the number of the job at fault
 * @packet: the virtual address of the packet at fault
 * @address: the address that could not be reached
 * @pc: the TPC's program counter, or the NIC's connection
 * @detail: depends on the class
 * @reserved: zero
 */
struct qnpu_error {
	__le32 error_class;
	__le32 engine;
	__le32 opcode;
	__le32 label;
	__le64 job;
	__le64 packet;
	__le64 address;
	__le64 pc;
	__le64 detail;
	__le64 reserved;
};

/*
 * X(NAME, value, name). Counters are kept for each stream and for the whole
 * chip. The busy times are host time, in the order of enum qnpu_engine. Memory
 * traffic counts each operand of a packet, or each tile, once. The modelled
 * time and energy are what the jobs would take on silicon if each ran alone.
 * Dropped frames are counted only for the whole chip.
 */
#define QNPU_COUNTERS(X) \
	X(MME_NS, 0, "mme_ns") \
	X(TPC_NS, 1, "tpc_ns") \
	X(DMA0_NS, 2, "dma0_ns") \
	X(DMA1_NS, 3, "dma1_ns") \
	X(NIC_NS, 4, "nic_ns") \
	X(JOBS, 5, "jobs") \
	X(PACKETS, 6, "packets") \
	X(MME_OPS, 7, "mme_ops") \
	X(TPC_INSTRUCTIONS, 8, "tpc_instructions") \
	X(TPC_LANES, 9, "tpc_lanes") \
	X(DMA_BYTES, 10, "dma_bytes") \
	X(HBM_READ_BYTES, 11, "hbm_read_bytes") \
	X(HBM_WRITE_BYTES, 12, "hbm_write_bytes") \
	X(SRAM_READ_BYTES, 13, "sram_read_bytes") \
	X(SRAM_WRITE_BYTES, 14, "sram_write_bytes") \
	X(HOST_READ_BYTES, 15, "host_read_bytes") \
	X(HOST_WRITE_BYTES, 16, "host_write_bytes") \
	X(ERRORS, 17, "errors") \
	X(MODELLED_PS, 18, "modelled_ps") \
	X(MODELLED_NJ, 19, "modelled_nj") \
	X(NIC_SENT_BYTES, 20, "nic_sent_bytes") \
	X(NIC_RECEIVED_BYTES, 21, "nic_received_bytes") \
	X(NIC_RETRANSMITS, 22, "nic_retransmits") \
	X(NIC_DUPLICATES, 23, "nic_duplicates") \
	X(NIC_DROPPED_MALFORMED, 24, "nic_dropped_malformed") \
	X(NIC_DROPPED_CONNECTION, 25, "nic_dropped_connection") \
	X(NIC_DROPPED_KEY, 26, "nic_dropped_key") \
	X(NIC_DROPPED_RANGE, 27, "nic_dropped_range") \
	X(NIC_DROPPED_OVERFLOW, 28, "nic_dropped_overflow") \
	X(NIC_DROPPED_NOTICES, 29, "nic_dropped_notices")

#define QNPU_COUNTER_ENUM(name, value, text) QNPU_COUNTER_##name = (value),
enum qnpu_counter {
	QNPU_COUNTERS(QNPU_COUNTER_ENUM)
	QNPU_COUNTER_END
};

/* Counters that a chip does not keep read as zero. */
#define QNPU_COUNTER_SLOTS 64

enum qnpu_stream_state {
	QNPU_STREAM_ACTIVE = 0,
	QNPU_STREAM_STOPPED = 1,	/* permanently; @error says why */
};

/**
 * struct qnpu_ring - the header of a ring
 * @irq_enable: the only field that the host writes. If set, the chip interrupts
 *	when @completed or @state changes. The chip reads it after that write,
 *	with a full barrier between.
 * @reserved0: zero
 * @completed: how many jobs have succeeded. Written after their results and
 *	@counters.
 * @started: how many jobs have begun: @completed, or one more
 * @job_run_ns: how long the chip has worked on the job that has begun. Time
 *	given to other streams, spent paused, or in which the host did not run
 *	the chip's threads does not count.
 * @state: an enum qnpu_stream_state. Written after @error, and once the stream
 *	makes no more accesses.
 * @reserved1: zero
 * @error: the first error
 * @counters: by enum qnpu_counter, as of the end of the last time slice
 */
struct qnpu_ring {
	__le32 irq_enable;
	__le32 reserved0[15];
	__le64 completed;
	__le64 started;
	__le64 job_run_ns;
	__le32 state;
	__le32 reserved1[9];
	struct qnpu_error error;
	__le64 counters[QNPU_COUNTER_SLOTS];
};

enum qnpu_priority {
	QNPU_PRIORITY_LOW = 0,
	QNPU_PRIORITY_NORMAL = 1,
	QNPU_PRIORITY_HIGH = 2,
	QNPU_PRIORITY_COUNT
};

#endif

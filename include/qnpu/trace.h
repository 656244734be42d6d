/* SPDX-License-Identifier: MIT */
/* The records that the chip writes once a TRACE packet has enabled tracing. */
#ifndef QNPU_TRACE_H
#define QNPU_TRACE_H

#include "types.h"

/* Shared resources. The memories are in the order of the traffic counters. */
enum qnpu_resource {
	QNPU_RESOURCE_MME = 0,
	QNPU_RESOURCE_TPC = 1,
	QNPU_RESOURCE_LINK = 2,	/* the busiest link */
	QNPU_RESOURCE_HBM = 3,
	QNPU_RESOURCE_SRAM = 4,
	QNPU_RESOURCE_PCIE = 5,
	QNPU_RESOURCE_COUNT
};

/* In a record: the packet's fixed cost was more than any resource's time. */
#define QNPU_RESOURCE_NONE 0xff

#define QNPU_MEMORY_COUNT (QNPU_RESOURCE_COUNT - QNPU_RESOURCE_HBM)

/**
 * struct qnpu_trace_record - a packet that did work, or a whole job
 * @number: counts the stream's records from 1, so that a lost one can be
 *	detected
 * @job: the job's number
 * @label: the packet's
 * @engine: an enum qnpu_engine; QNPU_ENGINE_NONE for the job's own record, which
 *	follows those of its packets
 * @opcode: the packet's
 * @bound: the enum qnpu_resource that is its bottleneck
 * @reserved: zero
 * @start_ps: in the stream's modelled time, in which jobs run back to back
 * @end_ps: likewise
 * @host_start_ns: by the host's clock
 * @host_end_ns: likewise
 * @busy_ps: how long it would keep each resource busy if it ran alone
 * @mme_ops: 2mnk
 * @tpc_lanes: the lanes that its tile instructions processed
 * @bytes: moved in each memory, in whole granules
 */
struct qnpu_trace_record {
	__le64 number;
	__le64 job;
	__le32 label;
	__u8 engine;
	__u8 opcode;
	__u8 bound;
	__u8 reserved;
	__le64 start_ps;
	__le64 end_ps;
	__le64 host_start_ns;
	__le64 host_end_ns;
	__le64 busy_ps[QNPU_RESOURCE_COUNT];
	__le64 mme_ops;
	__le64 tpc_lanes;
	__le64 bytes[QNPU_MEMORY_COUNT];
};

#endif

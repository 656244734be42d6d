/* SPDX-License-Identifier: MIT */
/*
 * The format of the driver's devcoredump: a header, then one record for each
 * stream. All fields are little-endian. It holds the state of the chip and of
 * its rings, but no buffer contents.
 *
 * Both structs are only ever appended to, and the header gives their sizes. The
 * version changes only if an old reader would misread a new dump.
 */
#ifndef QNPU_COREDUMP_FORMAT_H
#define QNPU_COREDUMP_FORMAT_H

#include <linux/types.h>

#define DRM_QNPU_DUMP_MAGIC	"QNPUDUMP"
#define DRM_QNPU_DUMP_VERSION	1

/** enum drm_qnpu_dump_reason - Why a dump was taken. */
enum drm_qnpu_dump_reason {
	/** @DRM_QNPU_DUMP_TIMEOUT: A job hung or used its budget. */
	DRM_QNPU_DUMP_TIMEOUT = 1,
	/** @DRM_QNPU_DUMP_BAD_COMPLETION: A ring held implausible data. */
	DRM_QNPU_DUMP_BAD_COMPLETION = 2,
	/** @DRM_QNPU_DUMP_STUCK: A stream would not stop. */
	DRM_QNPU_DUMP_STUCK = 3,
	/** @DRM_QNPU_DUMP_FIRMWARE: The firmware failed. */
	DRM_QNPU_DUMP_FIRMWARE = 4,
	/** @DRM_QNPU_DUMP_REQUESTED: A reset was requested. */
	DRM_QNPU_DUMP_REQUESTED = 5,
	/** @DRM_QNPU_DUMP_WEDGED: The chip could not be recovered. */
	DRM_QNPU_DUMP_WEDGED = 6,
};

/**
 * struct drm_qnpu_dump_header - The start of a dump.
 * @magic: DRM_QNPU_DUMP_MAGIC, without a NUL.
 * @version: DRM_QNPU_DUMP_VERSION.
 * @header_size: The size of this struct.
 * @stream_size: The size of a struct drm_qnpu_dump_stream.
 * @stream_count: How many of those follow.
 * @reason: An enum drm_qnpu_dump_reason.
 * @firmware_version: Major in bits 31:16, minor in bits 15:0.
 * @time_ns: When it was taken, on CLOCK_REALTIME.
 * @device: The PCI address, padded with NULs.
 * @profile: The chip's profile, padded with NULs.
 * @firmware_state: This and the next four are registers, or all-ones if the
 *	chip was inaccessible.
 * @command_status: Of the last command.
 * @memory_used: In bytes.
 * @temperature: In millidegrees Celsius.
 * @throttled: 0 or 1.
 */
struct drm_qnpu_dump_header {
	char magic[8];
	__le32 version;
	__le32 header_size;
	__le32 stream_size;
	__le32 stream_count;
	__le32 reason;
	__le32 firmware_version;
	__le64 time_ns;
	char device[32];
	char profile[32];
	__le64 firmware_state;
	__le64 command_status;
	__le64 memory_used;
	__le64 temperature;
	__le64 throttled;
};

/* The dump was taken because of this stream. */
#define DRM_QNPU_DUMP_STREAM_GUILTY	(1 << 0)
/* The program writes the ring itself, so @submitted is not known. */
#define DRM_QNPU_DUMP_STREAM_USER_MODE	(1 << 1)

#define DRM_QNPU_DUMP_ENGINES 8

/**
 * struct drm_qnpu_dump_stream - One stream.
 * @id: The chip's number for it.
 * @context: The chip's number for its address space.
 * @flags: DRM_QNPU_DUMP_STREAM_*.
 * @status: An enum drm_qnpu_stream_status.
 * @priority: An enum qnpu_priority.
 * @pid: The process that created it, in the initial namespace.
 * @process: Its name, padded with NULs.
 * @submitted: Jobs that the driver put on the ring.
 * @completed: Jobs that the driver has accepted as complete.
 * @ring_completed: This and the fields up to @error_detail are the ring's
 *	header, copied without validation. See struct qnpu_ring.
 * @ring_started: Jobs begun.
 * @ring_run_ns: Run time of the job that has begun.
 * @ring_state: An enum qnpu_stream_state.
 * @error_class: An enum qnpu_error_class.
 * @error_engine: An enum qnpu_engine.
 * @error_opcode: Of the packet at fault.
 * @error_packet: Its address.
 * @error_address: The address that could not be reached.
 * @error_pc: The TPC's program counter.
 * @error_detail: Depends on the class.
 * @commands: By engine, the command buffers of job number @completed.
 * @command_size: Their sizes; zero for an idle engine.
 */
struct drm_qnpu_dump_stream {
	__le32 id;
	__le32 context;
	__le32 flags;
	__le32 status;
	__le32 priority;
	__le32 pid;
	char process[16];
	__le64 submitted;
	__le64 completed;
	__le64 ring_completed;
	__le64 ring_started;
	__le64 ring_run_ns;
	__le32 ring_state;
	__le32 error_class;
	__le32 error_engine;
	__le32 error_opcode;
	__le64 error_packet;
	__le64 error_address;
	__le64 error_pc;
	__le64 error_detail;
	__le64 commands[DRM_QNPU_DUMP_ENGINES];
	__le32 command_size[DRM_QNPU_DUMP_ENGINES];
};

#endif

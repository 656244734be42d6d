/* SPDX-License-Identifier: MIT */
#ifndef QNPU_ACCEL_H
#define QNPU_ACCEL_H

#include "drm.h"

#if defined(__cplusplus)
extern "C" {
#endif

/**
 * DOC: Overview
 *
 * Each open file has one address space on the chip. A program creates buffers,
 * binds them at addresses of its own choice, creates a stream, and submits jobs
 * to it. Every access of a job goes through that address space, so the driver
 * never looks inside a command buffer. Buffers never move, and nothing is
 * synchronised implicitly.
 *
 * Fields named pad must be zero, and unknown flags are refused with EINVAL.
 * Structs, ioctls and query types are only ever appended to. Once the device is
 * gone every ioctl fails with ENODEV. While it is wedged, new work fails with
 * EIO.
 *
 * The layouts of packets and rings, and the numbers of engines, error classes,
 * hardware parameters ("figures") and counters, are defined by the hardware:
 * see the headers in qnpu/.
 */

enum drm_qnpu_ioctl_id {
	DRM_QNPU_QUERY = 0,
	DRM_QNPU_BO_CREATE,
	DRM_QNPU_BO_MMAP_OFFSET,
	DRM_QNPU_VM_BIND,
	DRM_QNPU_STREAM_CREATE,
	DRM_QNPU_STREAM_DESTROY,
	DRM_QNPU_STREAM_STATE,
	DRM_QNPU_SUBMIT,
	DRM_QNPU_STREAM_WAIT,
	DRM_QNPU_BO_USERPTR,
	DRM_QNPU_STREAM_CONNECT,
	DRM_QNPU_PORT_STATE,
};

/**
 * struct drm_qnpu_array - An array in user memory.
 *
 * Elements may be shorter than the driver's struct, but not shorter than its
 * first version, and are extended with zeros. In longer elements the extra
 * bytes must be zero, or the ioctl fails with E2BIG.
 */
struct drm_qnpu_array {
	/** @stride: Size of one element. */
	__u32 stride;
	/** @count: Number of elements, at most DRM_QNPU_ARRAY_MAX. */
	__u32 count;
	/** @pointer: Address of the first. */
	__u64 pointer;
};

#define DRM_QNPU_ARRAY_MAX 4096

/** enum drm_qnpu_query_type - What DRM_IOCTL_QNPU_QUERY can tell. */
enum drm_qnpu_query_type {
	/** @DRM_QNPU_QUERY_DEVICE: A struct drm_qnpu_device_info. */
	DRM_QNPU_QUERY_DEVICE = 0,
	/** @DRM_QNPU_QUERY_FIGURES: A __u64 for each hardware parameter. */
	DRM_QNPU_QUERY_FIGURES,
	/** @DRM_QNPU_QUERY_COUNTERS: A __u64 for each counter of the chip. */
	DRM_QNPU_QUERY_COUNTERS,
	/** @DRM_QNPU_QUERY_MEMORY: A struct drm_qnpu_memory_info. */
	DRM_QNPU_QUERY_MEMORY,
};

/** struct drm_qnpu_device_info - Facts that do not change. */
struct drm_qnpu_device_info {
	/** @profile: Name of the chip's profile, ended by NUL. */
	char profile[32];
	/** @va_start: Lowest address that can be bound. */
	__u64 va_start;
	/** @va_end: End of the addresses that can be bound. */
	__u64 va_end;
	/** @firmware_version: Major in bits 31:16, minor in bits 15:0. */
	__u32 firmware_version;
	/** @job_budget_ms: Chip run time that a submitted job may use. */
	__u32 job_budget_ms;
};

/** struct drm_qnpu_memory_info - The device's memory, in bytes. */
struct drm_qnpu_memory_info {
	/** @hbm_total: Size of HBM. */
	__u64 hbm_total;
	/** @hbm_used: Held by the buffers of all processes. */
	__u64 hbm_used;
	/**
	 * @hbm_available: What could be allocated now. This accounts for
	 * retired pages and for the chip's combined limit on HBM and SRAM.
	 */
	__u64 hbm_available;
	/** @hbm_retired: Out of use after uncorrectable errors. */
	__u64 hbm_retired;
};

/** struct drm_qnpu_query - Argument of DRM_IOCTL_QNPU_QUERY. */
struct drm_qnpu_query {
	/** @type: An enum drm_qnpu_query_type. */
	__u32 type;
	/**
	 * @size: In: size of the buffer at @pointer. The result is truncated or
	 * zero-padded to fit. Out: the result's full size.
	 */
	__u32 size;
	/** @pointer: Where the result goes, or 0 to query its size. */
	__u64 pointer;
};

/* The buffer is in the host's memory, not in HBM. */
#define DRM_QNPU_BO_HOST	(1 << 0)
/*
 * For DRM_IOCTL_QNPU_BO_USERPTR. The chip cannot write the buffer: a bind
 * without DRM_QNPU_BIND_READ_ONLY fails with EACCES. A buffer imported from a
 * dma-buf that was exported without DRM_RDWR is also read-only, for mmap() too,
 * and stays so if it is exported again.
 */
#define DRM_QNPU_BO_READ_ONLY	(1 << 1)

/**
 * struct drm_qnpu_bo_create - Argument of DRM_IOCTL_QNPU_BO_CREATE.
 *
 * A new buffer holds zeros. Fails with ENOMEM if there is no room for it.
 */
struct drm_qnpu_bo_create {
	/** @size: In: bytes, not zero. Out: rounded up to whole pages. */
	__u64 size;
	/** @flags: DRM_QNPU_BO_HOST or zero. */
	__u32 flags;
	/** @handle: Out: the GEM handle. */
	__u32 handle;
};

/**
 * struct drm_qnpu_bo_userptr - Argument of DRM_IOCTL_QNPU_BO_USERPTR.
 *
 * Makes a buffer of the caller's own pages. They stay pinned for its life and
 * count against RLIMIT_MEMLOCK. The buffer cannot be mapped with mmap() or
 * exported.
 */
struct drm_qnpu_bo_userptr {
	/** @pointer: Page-aligned address. */
	__u64 pointer;
	/** @size: Whole pages, not zero. */
	__u64 size;
	/** @flags: DRM_QNPU_BO_READ_ONLY or zero. */
	__u32 flags;
	/** @handle: Out: the GEM handle. */
	__u32 handle;
};

/**
 * struct drm_qnpu_bo_mmap_offset - Argument of DRM_IOCTL_QNPU_BO_MMAP_OFFSET.
 *
 * For a buffer in HBM, fails with ESTALE if a reset has lost its contents, and
 * with ENODEV if its chip is wedged or off the bus. A mapping cannot report
 * either, so a program may call this again after a copy, to check that the data
 * was valid.
 */
struct drm_qnpu_bo_mmap_offset {
	/** @handle: The buffer. */
	__u32 handle;
	/** @pad: Zero. */
	__u32 pad;
	/** @offset: Out: the offset for a MAP_SHARED mmap() of the file. */
	__u64 offset;
};

/** enum drm_qnpu_bind_type - What a struct drm_qnpu_bind_op does. */
enum drm_qnpu_bind_type {
	/** @DRM_QNPU_BIND_MAP: Map part of a buffer over whatever was there. */
	DRM_QNPU_BIND_MAP = 0,
	/** @DRM_QNPU_BIND_UNMAP: Unmap whatever lies in the range. */
	DRM_QNPU_BIND_UNMAP,
};

/* The chip may not write through this mapping. */
#define DRM_QNPU_BIND_READ_ONLY	(1 << 0)

/**
 * struct drm_qnpu_bind_op - One change to the address space.
 *
 * Addresses, offsets and sizes are whole pages. A mapping keeps its buffer
 * alive. Huge pages are used where the address and the memory have the same
 * alignment.
 */
struct drm_qnpu_bind_op {
	/** @type: An enum drm_qnpu_bind_type. */
	__u32 type;
	/** @flags: DRM_QNPU_BIND_READ_ONLY or zero. Zero to unmap. */
	__u32 flags;
	/** @handle: The buffer. Zero to unmap. */
	__u32 handle;
	/** @pad: Zero. */
	__u32 pad;
	/** @offset: Where in the buffer the mapping starts. Zero to unmap. */
	__u64 offset;
	/** @va: The address on the chip. */
	__u64 va;
	/** @size: Not zero. */
	__u64 size;
};

/**
 * struct drm_qnpu_vm_bind - Argument of DRM_IOCTL_QNPU_VM_BIND.
 *
 * The changes take effect before the call returns. It never waits for jobs: a
 * job that later uses an unmapped address faults.
 */
struct drm_qnpu_vm_bind {
	/** @ops: Array of struct drm_qnpu_bind_op, done in order. */
	struct drm_qnpu_array ops;
	/** @flags: Zero. */
	__u32 flags;
	/** @done: Out: how many ops were applied. On failure, the rest were not. */
	__u32 done;
};

/** enum drm_qnpu_priority - A stream's share of the chip. */
enum drm_qnpu_priority {
	/** @DRM_QNPU_PRIORITY_NORMAL: The default. */
	DRM_QNPU_PRIORITY_NORMAL = 0,
	/** @DRM_QNPU_PRIORITY_LOW: A smaller share. */
	DRM_QNPU_PRIORITY_LOW,
	/** @DRM_QNPU_PRIORITY_HIGH: A larger share. Needs CAP_SYS_NICE. */
	DRM_QNPU_PRIORITY_HIGH,
};

/*
 * The program maps the ring and the doorbell, and queues jobs itself. They have
 * no fence and no budget, and DRM_IOCTL_QNPU_SUBMIT refuses the stream.
 */
#define DRM_QNPU_STREAM_USER_MODE	(1 << 0)

/**
 * struct drm_qnpu_stream_create - Argument of DRM_IOCTL_QNPU_STREAM_CREATE.
 *
 * Fails with EBUSY if the chip has no free stream or context, and with ENOMEM
 * if there is no room for the SRAM.
 */
struct drm_qnpu_stream_create {
	/** @flags: DRM_QNPU_STREAM_USER_MODE or zero. */
	__u32 flags;
	/** @priority: An enum drm_qnpu_priority. */
	__u32 priority;
	/** @sram_size: Whole pages, from zero up to the chip's sram-size. */
	__u64 sram_size;
	/** @handle: Out: the stream, never zero. */
	__u32 handle;
	/** @ring_jobs: Out: slots in the ring of a user-mode stream. */
	__u32 ring_jobs;
	/** @ring_offset: Out: mmap() offset of a user-mode stream's ring. */
	__u64 ring_offset;
	/** @doorbell_offset: Out: mmap() offset of its doorbell page. */
	__u64 doorbell_offset;
};

/**
 * struct drm_qnpu_stream_destroy - Argument of DRM_IOCTL_QNPU_STREAM_DESTROY.
 *
 * Jobs that have not ended are cancelled, and their fences get ECANCELED.
 */
struct drm_qnpu_stream_destroy {
	/** @handle: The stream. */
	__u32 handle;
	/** @pad: Zero. */
	__u32 pad;
};

/**
 * enum drm_qnpu_stream_status - Whether a stream has ended, and why.
 *
 * A stream that has ended cannot be restarted; create another. The fence of the
 * job that was running gets the error named here, and later ones get ECANCELED.
 */
enum drm_qnpu_stream_status {
	/** @DRM_QNPU_STREAM_ACTIVE: It takes jobs. */
	DRM_QNPU_STREAM_ACTIVE = 0,
	/** @DRM_QNPU_STREAM_FAULTED: The chip stopped it. EIO. */
	DRM_QNPU_STREAM_FAULTED,
	/** @DRM_QNPU_STREAM_TIMED_OUT: A job hung or used its budget. ETIMEDOUT. */
	DRM_QNPU_STREAM_TIMED_OUT,
	/** @DRM_QNPU_STREAM_RESET: Its work was lost in a reset. ECONNRESET. */
	DRM_QNPU_STREAM_RESET,
	/** @DRM_QNPU_STREAM_LOST: The device is wedged or gone. ENODEV. */
	DRM_QNPU_STREAM_LOST,
};

/** struct drm_qnpu_error - The chip's record of why a stream stopped. */
struct drm_qnpu_error {
	/** @error_class: An enum qnpu_error_class; zero if there is no record. */
	__u32 error_class;
	/** @engine: An enum qnpu_engine, or QNPU_ENGINE_NONE. */
	__u32 engine;
	/** @opcode: Of the packet at fault. */
	__u32 opcode;
	/** @label: Of the packet at fault. */
	__u32 label;
	/** @packet: Address of the packet at fault. */
	__u64 packet;
	/** @address: The address that could not be reached. */
	__u64 address;
	/** @pc: The TPC's program counter, or the NIC's connection. */
	__u64 pc;
	/** @detail: Depends on the class. */
	__u64 detail;
};

/** struct drm_qnpu_stream_state - Argument of DRM_IOCTL_QNPU_STREAM_STATE. */
struct drm_qnpu_stream_state {
	/** @handle: The stream. */
	__u32 handle;
	/** @status: Out: an enum drm_qnpu_stream_status. */
	__u32 status;
	/**
	 * @completed: Out: how many jobs have succeeded. Once the fence of a
	 * job has signalled, it succeeded if and only if it is among these.
	 */
	__u64 completed;
	/** @error: Out: set once the stream has ended. */
	struct drm_qnpu_error error;
	/** @counters: Room for the stream's counters, each a __u64, or empty. */
	struct drm_qnpu_array counters;
};

/**
 * struct drm_qnpu_stream_wait - Argument of DRM_IOCTL_QNPU_STREAM_WAIT.
 *
 * Sleeps until a stream has completed a number of jobs. Fails with ETIME at the
 * deadline, and with ECANCELED if the stream ends first.
 */
struct drm_qnpu_stream_wait {
	/** @handle: The stream, of either kind. */
	__u32 handle;
	/** @pad: Zero. */
	__u32 pad;
	/** @completed: The number to wait for. */
	__u64 completed;
	/** @deadline_ns: An absolute time on CLOCK_MONOTONIC. */
	__s64 deadline_ns;
};

/** struct drm_qnpu_commands - One command buffer of a job. */
struct drm_qnpu_commands {
	/** @engine: An enum qnpu_engine. A job names each at most once. */
	__u32 engine;
	/** @size: In bytes, a multiple of 8. */
	__u32 size;
	/** @va: Address on the chip, a multiple of 8. */
	__u64 va;
};

/* Signal the syncobj when the job ends. Without this, wait for it first. */
#define DRM_QNPU_SYNC_SIGNAL	(1 << 0)

/** struct drm_qnpu_sync - A syncobj that a job waits for or signals. */
struct drm_qnpu_sync {
	/** @handle: The syncobj. One that is waited for must have a fence. */
	__u32 handle;
	/** @flags: DRM_QNPU_SYNC_SIGNAL or zero. */
	__u32 flags;
	/** @point: A point on its timeline, or zero for a binary syncobj. */
	__u64 point;
};

#define DRM_QNPU_PENDING_MAX 16384

/**
 * struct drm_qnpu_submit - Argument of DRM_IOCTL_QNPU_SUBMIT.
 *
 * Queues one job, with one fence. Fails with ECANCELED if the stream has ended,
 * and sleeps while DRM_QNPU_PENDING_MAX of its jobs are unfinished. The job
 * runs once the fences that it waits for have signalled, even if they have
 * errors.
 */
struct drm_qnpu_submit {
	/** @stream: The stream. */
	__u32 stream;
	/** @flags: Zero. */
	__u32 flags;
	/** @commands: Array of struct drm_qnpu_commands; may be empty. */
	struct drm_qnpu_array commands;
	/** @syncs: Array of struct drm_qnpu_sync. */
	struct drm_qnpu_array syncs;
	/** @params_va: Address of the parameter block, a multiple of 8. */
	__u64 params_va;
	/** @param_count: Number of 64-bit parameters. */
	__u32 param_count;
	/** @pad: Zero. */
	__u32 pad;
};

/**
 * struct drm_qnpu_stream_connect - Argument of DRM_IOCTL_QNPU_STREAM_CONNECT.
 *
 * Gives a stream its end of a connection, for EXCHANGE packets, and returns at
 * once. The connection opens when a stream of @chip has asked for the other
 * end, with the two names swapped. It closes when either stream ends. Only the
 * names prevent others from connecting, so choose them at random.
 *
 * A peer can delay a job indefinitely, so the stream must be in user mode.
 * Fails with EEXIST if the stream already uses @number or the chip already uses
 * @name, with EBUSY if the chip has no free connection, and with ECANCELED if
 * the stream has ended.
 */
struct drm_qnpu_stream_connect {
	/** @handle: The stream. */
	__u32 handle;
	/** @flags: Zero. */
	__u32 flags;
	/** @number: The connection's number in packets; below QNPU_MAX_CONNECTIONS. */
	__u32 number;
	/** @chip: The peer's chip-id, which may be this chip's own. */
	__u32 chip;
	/** @name: Of this end. */
	__u64 name;
	/** @peer_name: Of the other end. */
	__u64 peer_name;
	/** @timeout_ms: A transfer that stalls for this long fails. Not zero. */
	__u32 timeout_ms;
	/** @pad: Zero. */
	__u32 pad;
};

/** struct drm_qnpu_port_state - Argument of DRM_IOCTL_QNPU_PORT_STATE. */
struct drm_qnpu_port_state {
	/** @port: Below the chip's link-count. */
	__u32 port;
	/** @pad: Zero. */
	__u32 pad;
	/** @state: Out: an enum qnpu_port_state. */
	__u32 state;
	/** @peer: Out: the chip-id at its far end, or QNPU_PEER_NONE. */
	__u32 peer;
	/** @tx_bytes: Out: sent since power-on, with headers. */
	__u64 tx_bytes;
	/** @rx_bytes: Out: received likewise. */
	__u64 rx_bytes;
	/** @tx_frames: Out: sent since power-on. */
	__u64 tx_frames;
	/** @rx_frames: Out: received likewise. */
	__u64 rx_frames;
};

#define DRM_IOCTL_QNPU(access, id, type) \
	DRM_IO##access(DRM_COMMAND_BASE + DRM_QNPU_##id, struct drm_qnpu_##type)

/* An enum, so that bindings generators see the values. */
enum {
	DRM_IOCTL_QNPU_QUERY = DRM_IOCTL_QNPU(WR, QUERY, query),
	DRM_IOCTL_QNPU_BO_CREATE = DRM_IOCTL_QNPU(WR, BO_CREATE, bo_create),
	DRM_IOCTL_QNPU_BO_MMAP_OFFSET = DRM_IOCTL_QNPU(WR, BO_MMAP_OFFSET, bo_mmap_offset),
	DRM_IOCTL_QNPU_VM_BIND = DRM_IOCTL_QNPU(WR, VM_BIND, vm_bind),
	DRM_IOCTL_QNPU_STREAM_CREATE = DRM_IOCTL_QNPU(WR, STREAM_CREATE, stream_create),
	DRM_IOCTL_QNPU_STREAM_DESTROY = DRM_IOCTL_QNPU(W, STREAM_DESTROY, stream_destroy),
	DRM_IOCTL_QNPU_STREAM_STATE = DRM_IOCTL_QNPU(WR, STREAM_STATE, stream_state),
	DRM_IOCTL_QNPU_SUBMIT = DRM_IOCTL_QNPU(W, SUBMIT, submit),
	DRM_IOCTL_QNPU_STREAM_WAIT = DRM_IOCTL_QNPU(W, STREAM_WAIT, stream_wait),
	DRM_IOCTL_QNPU_BO_USERPTR = DRM_IOCTL_QNPU(WR, BO_USERPTR, bo_userptr),
	DRM_IOCTL_QNPU_STREAM_CONNECT = DRM_IOCTL_QNPU(W, STREAM_CONNECT, stream_connect),
	DRM_IOCTL_QNPU_PORT_STATE = DRM_IOCTL_QNPU(WR, PORT_STATE, port_state),
};

#if defined(__cplusplus)
}
#endif

#endif

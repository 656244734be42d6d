/* SPDX-License-Identifier: MIT */
/*
 * The PCI identity, the registers, and the firmware's commands and events.
 *
 * Registers are 64 bits wide. Each may be accessed whole or as two aligned
 * halves, low half first. Other reads return zero, and other writes are
 * ignored.
 */
#ifndef QNPU_REGS_H
#define QNPU_REGS_H

#define QNPU_PCI_VENDOR		0x1234
#define QNPU_PCI_DEVICE		0x9e70
#define QNPU_PCI_CLASS		0x1200

#define QNPU_BAR_REGS		0
#define QNPU_BAR_DOORBELLS	2
#define QNPU_BAR_HBM		4

#define QNPU_REGS_SIZE		0x4000
#define QNPU_MSIX_TABLE		0x2000
#define QNPU_MSIX_PBA		0x3000

/* Stream N's doorbell is the 32-bit word at the start of page N. */
#define QNPU_DOORBELL_STRIDE	0x1000

#define QNPU_VECTOR_COMMAND	0	/* a command with QNPU_CMD_IRQ ended */
#define QNPU_VECTOR_EVENT	1	/* an event was queued, or a boot ended */
#define QNPU_VECTOR_STREAM	2	/* see struct qnpu_ring */
#define QNPU_VECTOR_COUNT	3

/* Identity, read-only. */
#define QNPU_REG_MAGIC		0x000
#define   QNPU_MAGIC		0x75706e71	/* "qnpu" */
#define QNPU_REG_PROFILE	0x020	/* QNPU_PROFILE_NAME_SIZE bytes */
#define QNPU_REG_FIGURE(n)	(0x400 + 8 * (n))

/*
 * Reset. After power-on and after any reset, the firmware is halted and there
 * are no contexts, streams or events. A write to QNPU_REG_CONTROL returns at
 * once; QNPU_REG_FW_STATE reads BUSY until it has taken effect.
 */
#define QNPU_REG_CONTROL	0x040
#define   QNPU_CONTROL_BOOT	1	/* start the halted firmware */
#define   QNPU_CONTROL_RESET	2	/* HBM and its allocations are kept */
#define   QNPU_CONTROL_WIPE	3	/* as FLR: HBM is scrubbed and freed too */
#define QNPU_REG_FW_STATE	0x048
#define   QNPU_FW_HALTED	0
#define   QNPU_FW_BUSY		1
#define   QNPU_FW_READY		2
#define   QNPU_FW_FAILED	3	/* the boot or the reset failed */
/* Major in bits 31:16, minor in 15:0. A driver must check the major version. */
#define QNPU_REG_FW_VERSION	0x050
#define   QNPU_FW_MAJOR		1
#define   QNPU_FW_MINOR		0
/* While the firmware is ready and alive, no two reads give the same value. */
#define QNPU_REG_HEARTBEAT	0x058

/*
 * Commands, one at a time. Write the arguments, then QNPU_REG_CMD. The status
 * reads BUSY from that write until the command has finished. Commands run
 * between time slices.
 */
#define QNPU_REG_CMD		0x080
#define   QNPU_CMD_IRQ		0x100
#define QNPU_REG_CMD_STATUS	0x088
#define QNPU_REG_CMD_RESULT	0x090
#define QNPU_REG_CMD_ARG(n)	(0x0c0 + 8 * (n))
#define QNPU_CMD_ARGS		8

enum qnpu_command {
	QNPU_CMD_NOP = 1,
	/*
	 * offset, size: whole pages. Allocated HBM starts as zeros and counts
	 * against QNPU_REG_MEMORY_LIMIT. The engines cannot access unallocated
	 * HBM.
	 */
	QNPU_CMD_HBM_ALLOC = 2,
	QNPU_CMD_HBM_FREE = 3,
	/* context, physical address of the root table */
	QNPU_CMD_CONTEXT_CREATE = 4,
	/* context, which must have no streams */
	QNPU_CMD_CONTEXT_DESTROY = 5,
	/* context. Afterwards, no access uses a stale page table entry. */
	QNPU_CMD_TLB_FLUSH = 6,
	/*
	 * stream, context, physical address of the ring, slots in the ring (a
	 * power of two), priority, bytes of SRAM (whole pages, counted against
	 * QNPU_REG_MEMORY_LIMIT), number of the first job. The chip fills in its
	 * fields of the ring's header, with counters of zero.
	 */
	QNPU_CMD_STREAM_CREATE = 7,
	/*
	 * stream. Stops it with QNPU_ERROR_STOPPED unless it has stopped
	 * already. With QNPU_STATUS_STUCK the result is a mask of the engines
	 * that must be reset first.
	 */
	QNPU_CMD_STREAM_STOP = 8,
	/* stream. As STREAM_STOP, and the chip drops the stream and its ring. */
	QNPU_CMD_STREAM_DESTROY = 9,
	/* mask of engines. Stops the streams that are stuck in them, no others. */
	QNPU_CMD_ENGINE_RESET = 10,
	/*
	 * Pause all streams between time slices, and resume them. A suspended
	 * chip does not access memory, and may be put in D3hot, which keeps all
	 * its state.
	 */
	QNPU_CMD_SUSPEND = 11,
	QNPU_CMD_RESUME = 12,
	/*
	 * stream, number in the stream, the peer's chip-id, name, the peer's
	 * name, timeout in milliseconds. The connection opens once the peer has
	 * created the other end, and closes when either stream stops. Names are
	 * unique within a chip, and numbers within a stream.
	 */
	QNPU_CMD_CONNECT = 13,
};

enum qnpu_status {
	QNPU_STATUS_OK = 0,
	QNPU_STATUS_BUSY = 1,
	QNPU_STATUS_INVALID = 2,
	QNPU_STATUS_NO_MEMORY = 3,
	QNPU_STATUS_STUCK = 4,
	QNPU_STATUS_NOT_READY = 5,	/* the firmware has not booted */
	QNPU_STATUS_EXISTS = 6,
};

#define QNPU_MAX_TIMEOUT_MS	0xffffffffULL

/*
 * Events. A read of QNPU_REG_EVENT pops the oldest from the queue and puts its
 * value in QNPU_REG_EVENT_VALUE. The queue drops events when it is full.
 */
#define QNPU_REG_EVENT		0x100
#define QNPU_REG_EVENT_VALUE	0x108
#define QNPU_EVENT_QUEUE	64

enum qnpu_event {
	QNPU_EVENT_NONE = 0,
	QNPU_EVENT_ECC_CORRECTED = 1,	/* value: the HBM offset */
	QNPU_EVENT_ECC_UNCORRECTED = 2,	/* value: the HBM offset */
	QNPU_EVENT_THROTTLE = 3,	/* value: 1 as it begins, 0 as it ends */
	QNPU_EVENT_LINK_DOWN = 4,	/* value: likewise */
};

/* State, read-only. */
#define QNPU_REG_MEMORY_LIMIT	0x140	/* bytes of HBM and SRAM, together */
#define QNPU_REG_MEMORY_USED	0x148
#define QNPU_REG_TEMPERATURE	0x150	/* millidegrees Celsius */
#define QNPU_REG_THROTTLE_AT	0x158	/* millidegrees Celsius */
#define QNPU_REG_THROTTLED	0x160	/* 0 or 1 */
#define QNPU_REG_POWER		0x168	/* microwatts */
#define QNPU_REG_ENERGY		0x170	/* microjoules since power-on */
#define QNPU_REG_COUNTER(n)	(0x800 + 8 * (n))	/* since power-on */

/* Ports, read-only. Their counts are since power-on, and include headers. */
#define QNPU_REG_PORT(n, field)	(0x1000 + 8 * (QNPU_PORT_SLOTS * (n) + (field)))
#define QNPU_PORT_SLOTS		8

enum qnpu_port_field {
	QNPU_PORT_STATE = 0,	/* an enum qnpu_port_state */
	QNPU_PORT_PEER = 1,	/* the chip-id at its far end, or QNPU_PEER_NONE */
	QNPU_PORT_TX_BYTES = 2,
	QNPU_PORT_RX_BYTES = 3,
	QNPU_PORT_TX_FRAMES = 4,
	QNPU_PORT_RX_FRAMES = 5,
	QNPU_PORT_FIELDS
};

enum qnpu_port_state {
	QNPU_PORT_UNWIRED = 0,
	QNPU_PORT_DOWN = 1,
	QNPU_PORT_UP = 2,
};

/* The port leads to a switch, or nowhere. */
#define QNPU_PEER_NONE		0xffffffffU

#endif

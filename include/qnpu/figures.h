/* SPDX-License-Identifier: MIT */
/*
 * A chip's hardware parameters, which the API calls "figures". A profile gives
 * a value for each. Each is also a device property, with the name listed here.
 */
#ifndef QNPU_FIGURES_H
#define QNPU_FIGURES_H

/* X(NAME, value, property, meaning) */
#define QNPU_FIGURES(X) \
	X(HBM_SIZE, 0, "hbm-size", "bytes of HBM") \
	X(HBM_RATE, 1, "hbm-rate", "HBM bandwidth in bytes/s") \
	X(SRAM_SIZE, 2, "sram-size", "bytes of SRAM that a stream may have") \
	X(STREAMS, 3, "streams", "number of streams") \
	X(CONTEXTS, 4, "contexts", "number of address spaces") \
	X(MME_COUNT, 5, "mme-count", "number of matrix units") \
	X(MME_ROWS, 6, "mme-rows", "rows of one matrix unit") \
	X(MME_COLUMNS, 7, "mme-columns", "columns of one matrix unit") \
	X(MME_MHZ, 8, "mme-mhz", "clock of the matrix units in MHz") \
	X(MME_FP8_RATE, 9, "mme-fp8-rate", "FP8 rate in percent of bf16's") \
	X(MME_INT8_RATE, 10, "mme-int8-rate", "int8 rate in percent of bf16's") \
	X(E4M3_MAX, 11, "e4m3-max", "largest E4M3 value: 240 or 448") \
	X(TPC_COUNT, 12, "tpc-count", "number of vector cores") \
	X(TPC_LANES, 13, "tpc-lanes", "32-bit lanes of one vector core") \
	X(TPC_MHZ, 14, "tpc-mhz", "clock of the vector cores in MHz") \
	X(LINK_COUNT, 15, "link-count", "number of ports for links") \
	X(LINK_RATE, 16, "link-rate", "bandwidth of one port in bytes/s") \
	X(POWER_IDLE, 17, "power-idle", "power at rest in watts") \
	X(POWER_LIMIT, 18, "power-limit", "greatest power in watts") \
	X(SRAM_RATE, 19, "sram-rate", "SRAM bandwidth in bytes/s") \
	X(PCIE_RATE, 20, "pcie-rate", "bandwidth to host memory in bytes/s") \
	X(ACCESS_GRANULE, 21, "access-granule", "least bytes of an access or a vector") \
	X(MME_GRANULE, 22, "mme-granule", "side of the least square of an array") \
	X(MME_HOLDS_WEIGHTS, 23, "mme-holds-weights", "1 if arrays hold B, 0 if C") \
	X(MME_F32_RATE, 24, "mme-f32-rate", "f32 rate in percent of bf16's") \
	X(LAUNCH_NS, 25, "launch-ns", "fixed cost of a job in ns") \
	X(PACKET_NS, 26, "packet-ns", "fixed cost of a packet in ns") \
	X(HBM_EFFICIENCY, 27, "hbm-efficiency", "thousandths of hbm-rate sustained") \
	X(MME_EFFICIENCY, 28, "mme-efficiency", "thousandths of the peak sustained") \
	X(TPC_ISSUE_RATE, 29, "tpc-issue-rate", "vector operations in 1000 cycles") \
	X(TPC_FUNCTION_CYCLES, 30, "tpc-function-cycles", "cost of exp, div and the like") \
	X(TIMING_ONLY, 31, "timing-only", "1 or on to skip the arithmetic") \
	X(LINK_DIMS, 32, "link-dims", "axes of the torus, or 0 for all to all") \
	X(LINK_GROUP, 33, "link-group", "chips wired all to all, or in a ring") \
	X(LINK_NS, 34, "link-ns", "latency of one hop in ns") \
	X(LINK_EFFICIENCY, 35, "link-efficiency", "thousandths of link-rate sustained") \
	X(CHIPS, 36, "chips", "number of chips that are wired together") \
	X(CHIP_ID, 37, "chip-id", "this chip's number among them") \
	X(FABRIC_X, 38, "fabric-x", "length of the torus's first axis, or 0") \
	X(FABRIC_Y, 39, "fabric-y", "length of its second axis, or 0")

#define QNPU_FIGURE_ENUM(name, value, property, meaning) \
	QNPU_FIGURE_##name = (value),
enum qnpu_figure {
	QNPU_FIGURES(QNPU_FIGURE_ENUM)
	QNPU_FIGURE_END
};

/* Parameters that a chip does not implement read as zero. */
#define QNPU_FIGURE_SLOTS	64
#define QNPU_MAX_STREAMS	1024
#define QNPU_MAX_CONTEXTS	1024
#define QNPU_MAX_PORTS		64
#define QNPU_MAX_CHIPS		16384
/* The limit for all of a chip's streams together. */
#define QNPU_MAX_CONNECTIONS	16384
/* A profile's name, padded with at least one NUL. */
#define QNPU_PROFILE_NAME_SIZE	32

#endif

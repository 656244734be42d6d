/* SPDX-License-Identifier: MIT */
/*
 * The cost of work on the silicon that a chip's hardware parameters describe.
 * The chip times its packets with these formulas, and the compiler uses them as
 * its cost model. docs/timing.md explains them. Times are in nanoseconds.
 */
#ifndef QNPU_TIMING_H
#define QNPU_TIMING_H

#include <math.h>
#include <stdint.h>

#include "figures.h"
#include "trace.h"

static inline double qnpu_round_up(double value, double unit)
{
	return ceil(value / unit) * unit;
}

/* Multiplications per nanosecond, with operands of the types @a and @b. */
static inline double qnpu_mme_peak(const uint64_t *figures, unsigned int a, unsigned int b)
{
	double percent = 100;

	if ((a == QNPU_F32 && b == QNPU_F32) || a == QNPU_I32) {
		percent = figures[QNPU_FIGURE_MME_F32_RATE];
	} else if (qnpu_dtype_size(a) == 8) {
		/* A product of 64 bits takes four passes of 32-bit multipliers. */
		percent = figures[QNPU_FIGURE_MME_F32_RATE] / 4.0;
	} else if (a == QNPU_I8) {
		percent = figures[QNPU_FIGURE_MME_INT8_RATE];
	} else if (qnpu_dtype_size(a) == 1 && qnpu_dtype_size(b) == 1) {
		percent = figures[QNPU_FIGURE_MME_FP8_RATE];
	}

	return percent / 100 * figures[QNPU_FIGURE_MME_COUNT] * figures[QNPU_FIGURE_MME_ROWS] *
	       figures[QNPU_FIGURE_MME_COLUMNS] * figures[QNPU_FIGURE_MME_MHZ] / 1000;
}

/*
 * The systolic arrays hold one matrix, rounded up to whole squares, while the
 * remaining dimension streams through. Each square takes at least as long as
 * loading the next one does.
 */
static inline double qnpu_mme_ns(const uint64_t *figures, unsigned int a, unsigned int b,
				 double m, double n, double k)
{
	double side = figures[QNPU_FIGURE_MME_GRANULE];
	int holds_b = figures[QNPU_FIGURE_MME_HOLDS_WEIGHTS];
	double cells = qnpu_round_up(holds_b ? k : m, side) * qnpu_round_up(n, side);

	return cells * fmax(holds_b ? m : k, side) / qnpu_mme_peak(figures, a, b) * 1000 /
	       figures[QNPU_FIGURE_MME_EFFICIENCY];
}

/* The pipeline latency, from the first operand in to the first result out. */
static inline double qnpu_mme_fill_ns(const uint64_t *figures)
{
	return 1000.0 * (figures[QNPU_FIGURE_MME_ROWS] + figures[QNPU_FIGURE_MME_COLUMNS]) /
	       figures[QNPU_FIGURE_MME_MHZ];
}

/* The time for @lanes simple lane operations, spread over all the cores. */
static inline double qnpu_tpc_ns(const uint64_t *figures, double lanes)
{
	return lanes * 1e6 / figures[QNPU_FIGURE_TPC_COUNT] / figures[QNPU_FIGURE_TPC_LANES] /
	       figures[QNPU_FIGURE_TPC_MHZ] / figures[QNPU_FIGURE_TPC_ISSUE_RATE];
}

static inline double qnpu_memory_ns(const uint64_t *figures, enum qnpu_resource memory,
				    double bytes)
{
	if (memory == QNPU_RESOURCE_HBM)
		return bytes * 1e12 / figures[QNPU_FIGURE_HBM_RATE] /
		       figures[QNPU_FIGURE_HBM_EFFICIENCY];

	return bytes * 1e9 / figures[memory == QNPU_RESOURCE_SRAM ? QNPU_FIGURE_SRAM_RATE :
								    QNPU_FIGURE_PCIE_RATE];
}

#endif

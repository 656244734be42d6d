/* SPDX-License-Identifier: MIT */
/*
 * bench-peer: runs accel-bench's workloads on one host thread, as a baseline.
 */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include "../common/measure.h"
#include "../common/operands.h"

extern const Command gemm_command, conv_command, read_command, copy_command,
    wake_command;

/* Never NULL, and in huge pages where the host has them, as HBM is. */
void *allocate_pages(size_t size);

#endif

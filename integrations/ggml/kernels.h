/* SPDX-License-Identifier: MIT */
/* The backend's TPC kernels, which are built into it. */
#ifndef GGML_QNPU_KERNELS_H
#define GGML_QNPU_KERNELS_H

#include "accel/kernel.h"

#include "kernels/abi.h"

typedef enum Kernel {
    KERNEL_UNPACK,
    KERNEL_PACK,
    KERNEL_EXPERTS,
    KERNEL_COUNT
} Kernel;

/* Call once, before any use of kernels[]. */
enum accel_status kernels_load(void);
extern struct accel_kernel *kernels[KERNEL_COUNT];

#endif

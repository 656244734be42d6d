/* SPDX-License-Identifier: MIT */
/* The two halves of accel-cc: running clang, and packing what it linked. */
#ifndef TOOLS_CC_CC_H
#define TOOLS_CC_CC_H

#include <stdbool.h>
#include <stdio.h>

#include "../common/fail.h"

/* Writes the kernel file for the ELF program in @elf_fd, or says why not. */
bool pack_kernel(int elf_fd, const char *name, FILE *out);

#endif

/* SPDX-License-Identifier: MIT */
/* TPC machine code as text. */
#ifndef LIBACCEL_COMPILER_TEXT_TPC_CODE_H
#define LIBACCEL_COMPILER_TEXT_TPC_CODE_H

#include <stdint.h>
#include <stdio.h>

/* @address is that of the instruction. An invalid one is written as ".word". */
void write_tpc_instruction(FILE *out, uint32_t word, uint32_t address);

#endif

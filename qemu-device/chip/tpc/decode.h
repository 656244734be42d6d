/* SPDX-License-Identifier: MIT */
/* The TPC's instructions, decoded for the interpreter. */
#ifndef QNPU_CHIP_DECODE_H
#define QNPU_CHIP_DECODE_H

#include <stdint.h>

enum qnpu_step_kind {
    QNPU_DO_ILLEGAL,
    QNPU_DO_NOTHING,
    QNPU_DO_AUIPC,
    QNPU_DO_JAL,
    QNPU_DO_JALR,
    QNPU_DO_FLW,
    QNPU_DO_FSW,
    /* These six round to nearest even, unless frm says otherwise. */
    QNPU_DO_FADD,
    QNPU_DO_FSUB,
    QNPU_DO_FMUL,
    QNPU_DO_FDIV,
    QNPU_DO_FMADD,
    QNPU_DO_FNMSUB,
    QNPU_DO_SHAPE,
    /* The functions that run these four decode them further. */
    QNPU_DO_FLOAT,
    QNPU_DO_SYSTEM,
    QNPU_DO_TILE,
    QNPU_DO_INDEX,
    /* Each of the rest is the first of eight, to which funct3 is added. */
    QNPU_DO_LOAD,
    QNPU_DO_STORE = QNPU_DO_LOAD + 8,
    QNPU_DO_BRANCH = QNPU_DO_STORE + 8,
    QNPU_DO_OP = QNPU_DO_BRANCH + 8,
    QNPU_DO_OP_32 = QNPU_DO_OP + 8,
    QNPU_DO_IMM = QNPU_DO_OP_32 + 8,
    QNPU_DO_IMM_32 = QNPU_DO_IMM + 8,
    QNPU_DO_MULDIV = QNPU_DO_IMM_32 + 8,
    QNPU_DO_MULDIV_32 = QNPU_DO_MULDIV + 8,
    /* Add this to one of the four before MULDIV for sub and sra. */
    QNPU_DO_ALTERNATE = QNPU_DO_MULDIV_32 + 8 - QNPU_DO_OP,
};

/*
 * A function of @word alone, so it stays valid for any image and address that
 * hold that word. All zeros is the decoding of the word 0.
 */
struct qnpu_decoded {
    _Alignas(16) uint32_t word;
    int32_t immediate;
    uint8_t kind, rd, rs1, rs2;
};

struct qnpu_decoded qnpu_tpc_decode(uint32_t word);

#endif

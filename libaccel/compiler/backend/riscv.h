/* SPDX-License-Identifier: MIT */
/* Encodes the TPC's scalar instructions. */
#ifndef LIBACCEL_COMPILER_BACKEND_RISCV_H
#define LIBACCEL_COMPILER_BACKEND_RISCV_H

#include <stdint.h>

enum rv_opcode {
    RV_LOAD = 0x03,
    RV_OP_IMM = 0x13,
    RV_OP_IMM_32 = 0x1b,
    RV_STORE = 0x23,
    RV_OP = 0x33,
    RV_LUI = 0x37,
    RV_BRANCH = 0x63,
    RV_JALR = 0x67,
    RV_JAL = 0x6f,
};

enum rv_funct3 {
    RV_ADD = 0,
    RV_SLL = 1,
    RV_WIDTH_32 = 2,
    RV_WIDTH_64 = 3,
    RV_BLT = 4,
    RV_BGE = 5,
};

enum rv_funct7 {
    RV_MUL = 0x01,
    RV_SUB = 0x20
};

static inline uint32_t rv_r_type(unsigned opcode, unsigned funct3,
                                 unsigned funct7, unsigned rd, unsigned rs1,
                                 unsigned rs2)
{
    return opcode | rd << 7 | funct3 << 12 | rs1 << 15 | rs2 << 20 |
           funct7 << 25;
}

/* It takes the low 12 bits of @immediate. */
static inline uint32_t rv_i_type(unsigned opcode, unsigned funct3, unsigned rd,
                                 unsigned rs1, uint32_t immediate)
{
    return opcode | rd << 7 | funct3 << 12 | rs1 << 15 | immediate << 20;
}

static inline uint32_t rv_store_64(unsigned source, unsigned base,
                                   uint32_t offset)
{
    return rv_r_type(RV_STORE, RV_WIDTH_64, offset >> 5 & 0x7f, offset & 0x1f,
                     base, source);
}

/* A branch over the next instruction. An offset below 32 fits in rd's field. */
static inline uint32_t rv_skip_if(enum rv_funct3 condition, unsigned rs1,
                                  unsigned rs2)
{
    return rv_r_type(RV_BRANCH, condition, 0, 8, rs1, rs2);
}

/* A jump by this many instructions. */
static inline uint32_t rv_jump(int32_t distance)
{
    uint32_t offset = (uint32_t)distance * 4;

    return RV_JAL | (offset & 0xff000) | (offset >> 11 & 1) << 20 |
           (offset >> 1 & 0x3ff) << 21 | (offset >> 20 & 1) << 31;
}

#endif

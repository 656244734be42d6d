/* SPDX-License-Identifier: MIT */
/* A small assembler for TPC kernels, from the RISC-V manual's formats. */
#ifndef TESTS_CHIP_RISCV_H
#define TESTS_CHIP_RISCV_H

#include "rig.h"

enum {
    ZERO = 0,
    RA = 1,
    SP = 2,
    T0 = 5,
    T1,
    T2,
    S0,
    S1,
    A0,
    A1,
    A2,
    A3,
    A4,
    A5,
};

#define RV_LOAD 0x03
#define RV_LOAD_FP 0x07
#define RV_OP_IMM 0x13
#define RV_AUIPC 0x17
#define RV_OP_IMM_32 0x1b
#define RV_STORE 0x23
#define RV_STORE_FP 0x27
#define RV_OP 0x33
#define RV_LUI 0x37
#define RV_OP_32 0x3b
#define RV_OP_FP 0x53
#define RV_JALR 0x67
#define RV_SYSTEM 0x73
#define RV_EBREAK 0x00100073
#define RV_RET 0x00008067

static inline uint32_t rv_r(uint32_t opcode, uint32_t funct3, uint32_t funct7,
                            uint32_t rd, uint32_t rs1, uint32_t rs2)
{
    return funct7 << 25 | rs2 << 20 | rs1 << 15 | funct3 << 12 | rd << 7 |
           opcode;
}

static inline uint32_t rv_i(uint32_t opcode, uint32_t funct3, uint32_t rd,
                            uint32_t rs1, uint32_t imm)
{
    return imm << 20 | rv_r(opcode, funct3, 0, rd, rs1, 0);
}

static inline uint32_t rv_s(uint32_t opcode, uint32_t funct3, uint32_t rs2,
                            uint32_t rs1, uint32_t imm)
{
    return rv_r(opcode, funct3, imm >> 5 & 0x7f, imm & 31, rs1, rs2);
}

static inline uint32_t rv_branch(uint32_t funct3, uint32_t rs1, uint32_t rs2,
                                 uint32_t offset)
{
    return rv_r(0x63, funct3, (offset >> 12 & 1) << 6 | (offset >> 5 & 0x3f),
                (offset & 0x1e) | (offset >> 11 & 1), rs1, rs2);
}

static inline uint32_t rv_jal(uint32_t rd, uint32_t offset)
{
    return (offset >> 20 & 1) << 31 | (offset >> 1 & 0x3ff) << 21 |
           (offset >> 11 & 1) << 20 | (offset >> 12 & 0xff) << 12 | rd << 7 |
           0x6f;
}

#define rv_addi(rd, rs1, imm) rv_i(RV_OP_IMM, 0, rd, rs1, imm)
#define rv_ld(rd, rs1, imm) rv_i(RV_LOAD, 3, rd, rs1, imm)
#define rv_sd(rs2, rs1, imm) rv_s(RV_STORE, 3, rs2, rs1, imm)
#define rv_tile(class, op, rd, rs1, rs2) \
    rv_r(QNPU_TILE_OPCODE, QNPU_TILE_##class, op, rd, rs1, rs2)

#define KERNEL_WORDS 4096

struct kernel {
    uint32_t code[KERNEL_WORDS];
    uint32_t count;
};

static inline void put(struct kernel *kernel, uint32_t insn)
{
    REQUIRE(kernel->count < KERNEL_WORDS);
    kernel->code[kernel->count++] = insn;
}

/* Always two instructions. */
static inline void put_constant(struct kernel *kernel, unsigned rd,
                                uint32_t value)
{
    put(kernel, ((value + 0x800) & 0xfffff000) | rd << 7 | RV_LUI);
    put(kernel, rv_i(RV_OP_IMM_32, 0, rd, rd, value & 0xfff));
}

/* Uses T2. */
static inline void put_length(struct kernel *kernel, uint32_t length)
{
    put_constant(kernel, T2, length);
    put(kernel, rv_tile(LENGTH, 0, 0, T2, 0));
}

static inline void put_shape(struct kernel *kernel, uint32_t rows,
                             uint32_t length, bool wide)
{
    put_constant(kernel, T1, rows);
    put_constant(kernel, T2, length);
    put(kernel, rv_tile(LENGTH, QNPU_SHAPE_ROWS | (wide ? QNPU_SHAPE_WIDE : 0),
                        0, T2, T1));
}

/* The launch's argument number @index, in the TPC's address space. */
#define ARG_ADDR(index) \
    (QNPU_TPC_LAUNCH_BASE + offsetof(struct qnpu_launch, args[index]))

/* Writes the kernel to @image, and describes @instances runs of it. */
static inline struct qnpu_launch kernel_launch(const struct kernel *kernel,
                                               const struct buffer *image,
                                               uint64_t instances)
{
    buffer_write(image, 0, kernel->code, 4 * kernel->count);
    return (struct qnpu_launch){ .image_addr = image->va,
                                 .image_size = 4 * kernel->count,
                                 .grid = { instances, 1, 1, 1, 1 } };
}

#endif

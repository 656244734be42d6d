/* SPDX-License-Identifier: MIT */
/*
 * The header for kernels that run on the TPC, the chip's programmable vector
 * cores. A kernel is plain C that defines tpc_main(). It keeps tiles in arrays
 * on its stack, which is the core's local memory, and has no writable globals.
 * qnpu/tpc.h defines each instruction.
 *
 * Every tile function takes the number of lanes last. A name that ends in _s
 * takes one value for all lanes in place of its second tile.
 */
#ifndef TPC_TPC_H
#define TPC_TPC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "qnpu/packets.h"
#include "qnpu/tpc.h"

/*
 * With nodebug, a fault in one of these is reported at the line that called it.
 */
#define TPC_INLINE static inline __attribute__((always_inline, nodebug, unused))

/* Runs one instance. The arguments are its coordinates in the index space. */
__attribute__((section(".text.entry"))) void tpc_main(long i0, long i1, long i2,
                                                      long i3, long i4);

TPC_INLINE const struct qnpu_launch *tpc_launch(void)
{
    return (const struct qnpu_launch *)QNPU_TPC_LAUNCH_BASE;
}

TPC_INLINE long tpc_arg(unsigned index)
{
    return (long)tpc_launch()->args[index];
}

TPC_INLINE long tpc_size(unsigned tensor, unsigned dim)
{
    return (long)tpc_launch()->tensors[tensor].size[dim];
}

union tpc_lane {
    float f;
    int32_t i;
};

TPC_INLINE int32_t tpc_float_bits(float value)
{
    return (union tpc_lane){ .f = value }.i;
}

TPC_INLINE float tpc_float_arg(unsigned index)
{
    return (union tpc_lane){ .i = (int32_t)tpc_arg(index) }.f;
}

TPC_INLINE long tpc_min(long a, long b)
{
    return a < b ? a : b;
}

#define TPC_INSN(opcode, funct3, funct7, rd, rs1, rs2)                        \
    __asm__ volatile(".insn r %0, %1, %2, %z3, %z4, %z5"                      \
                     :                                                        \
                     : "i"(opcode), "i"(funct3), "i"(funct7),                 \
                       "rJ"((long)(rd)), "rJ"((long)(rs1)), "rJ"((long)(rs2)) \
                     : "memory")

#define TPC_TILE(opcode, funct3, funct7, rd, rs1, rs2, n)         \
    do {                                                          \
        TPC_INSN(QNPU_TILE_OPCODE, QNPU_TILE_LENGTH, 0, 0, n, 0); \
        TPC_INSN(opcode, funct3, funct7, rd, rs1, rs2);           \
    } while (0)

/* @dim is a constant. @at holds the coordinates of lane 0. */
#define tile_load_along(dim, dst, tensor, at, n) \
    TPC_TILE(QNPU_TILE_OPCODE, QNPU_TILE_LOAD, dim, dst, tensor, at, n)
#define tile_store_along(dim, src, tensor, at, n) \
    TPC_TILE(QNPU_TILE_OPCODE, QNPU_TILE_STORE, dim, src, tensor, at, n)

TPC_INLINE void tile_load(void *dst, unsigned tensor, const long at[QNPU_DIMS],
                          long n)
{
    tile_load_along(0, dst, tensor, at, n);
}

TPC_INLINE void tile_store(const void *src, unsigned tensor,
                           const long at[QNPU_DIMS], long n)
{
    tile_store_along(0, src, tensor, at, n);
}

/*
 * Outside a tensor, a load gives its pad value and a store is dropped. check=on
 * reports that as an error, unless the kernel uses one of these to say that it
 * is intended.
 */
#define tile_load_clipped(dim, dst, tensor, at, n) \
    tile_load_along((dim) + QNPU_TILE_CLIPPED, dst, tensor, at, n)
#define tile_store_clipped(dim, src, tensor, at, n) \
    tile_store_along((dim) + QNPU_TILE_CLIPPED, src, tensor, at, n)

TPC_INLINE void tile_ramp(int32_t *dst, int32_t start, int32_t step, long n)
{
    TPC_TILE(QNPU_TILE_OPCODE, QNPU_TILE_GENERATE, QNPU_GENERATE_RAMP, dst,
             start, step, n);
}

TPC_INLINE void tile_fill(float *dst, float value, long n)
{
    tile_ramp((int32_t *)dst, tpc_float_bits(value), 0, n);
}

#define TPC_UNARY(name, op, to, from)                                        \
    TPC_INLINE void tile_##name(to dst[], const from a[], long n)            \
    {                                                                        \
        TPC_TILE(QNPU_TILE_OPCODE, QNPU_TILE_UNARY, QNPU_UNARY_##op, dst, a, \
                 0, n);                                                      \
    }

TPC_UNARY(copy, COPY, float, float)
TPC_UNARY(neg, NEG, float, float)
TPC_UNARY(abs, ABS, float, float)
TPC_UNARY(recip, RECIP, float, float)
TPC_UNARY(sqrt, SQRT, float, float)
TPC_UNARY(rsqrt, RSQRT, float, float)
TPC_UNARY(exp, EXP, float, float)
TPC_UNARY(log, LOG, float, float)
TPC_UNARY(sin, SIN, float, float)
TPC_UNARY(cos, COS, float, float)
TPC_UNARY(tanh, TANH, float, float)
TPC_UNARY(erf, ERF, float, float)
TPC_UNARY(sigmoid, SIGMOID, float, float)
TPC_UNARY(floor, FLOOR, float, float)
TPC_UNARY(ceil, CEIL, float, float)
TPC_UNARY(round, ROUND, float, float)
TPC_UNARY(to_float, TO_FLOAT, float, int32_t)
TPC_UNARY(to_int, TO_INT, int32_t, float)

#define TPC_BINARY(name, op, to, from, bits)                                  \
    TPC_INLINE void tile_##name(to dst[], const from a[], const from b[],     \
                                long n)                                       \
    {                                                                         \
        TPC_TILE(QNPU_TILE_OPCODE_BINARY, 0, QNPU_BINARY_##op, dst, a, b, n); \
    }                                                                         \
    TPC_INLINE void tile_##name##_s(to dst[], const from a[], from b, long n) \
    {                                                                         \
        TPC_TILE(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS2,               \
                 QNPU_BINARY_##op, dst, a, bits(b), n);                       \
    }
#define TPC_FLOAT_BINARY(name, op, to) \
    TPC_BINARY(name, op, to, float, tpc_float_bits)
#define TPC_INT_BINARY(name, op) TPC_BINARY(name, op, int32_t, int32_t, +)

TPC_FLOAT_BINARY(add, ADD, float)
TPC_FLOAT_BINARY(sub, SUB, float)
TPC_FLOAT_BINARY(mul, MUL, float)
TPC_FLOAT_BINARY(div, DIV, float)
TPC_FLOAT_BINARY(min, MIN, float)
TPC_FLOAT_BINARY(max, MAX, float)
TPC_FLOAT_BINARY(eq, EQ, int32_t)
TPC_FLOAT_BINARY(lt, LT, int32_t)
TPC_FLOAT_BINARY(le, LE, int32_t)
TPC_INT_BINARY(iadd, IADD)
TPC_INT_BINARY(isub, ISUB)
TPC_INT_BINARY(imul, IMUL)
TPC_INT_BINARY(imin, IMIN)
TPC_INT_BINARY(imax, IMAX)
TPC_INT_BINARY(ieq, IEQ)
TPC_INT_BINARY(ilt, ILT)
TPC_INT_BINARY(ile, ILE)
TPC_INT_BINARY(and, AND)
TPC_INT_BINARY(or, OR)
TPC_INT_BINARY(xor, XOR)
TPC_INT_BINARY(shl, SHL)
TPC_INT_BINARY(shr, SHR)
TPC_INT_BINARY(sar, SAR)

#define TPC_TERNARY(name, op, first)                                         \
    TPC_INLINE void tile_##name(float *dst, const first a[], const float *b, \
                                const float *c, long n)                      \
    {                                                                        \
        TPC_INSN(QNPU_TILE_OPCODE, QNPU_TILE_LENGTH, 0, 0, n, 0);            \
        __asm__ volatile(".insn r4 %0, 0, %1, %2, %3, %4, %5"                \
                         :                                                   \
                         : "i"(QNPU_TILE_OPCODE_TERNARY),                    \
                           "i"(QNPU_TERNARY_##op), "r"(dst), "r"(a), "r"(b), \
                           "r"(c)                                            \
                         : "memory");                                        \
    }

TPC_TERNARY(fma, FMA, float)
TPC_TERNARY(select, SELECT, int32_t)

#define TPC_REDUCE(name, op, to, from)                                 \
    TPC_INLINE to tile_reduce_##name(const from a[], long n)           \
    {                                                                  \
        to result = 0;                                                 \
                                                                       \
        TPC_TILE(QNPU_TILE_OPCODE, QNPU_TILE_REDUCE, QNPU_REDUCE_##op, \
                 &result, a, 0, n);                                    \
        return result;                                                 \
    }

TPC_REDUCE(sum, SUM, float, float)
TPC_REDUCE(min, MIN, float, float)
TPC_REDUCE(max, MAX, float, float)
TPC_REDUCE(argmax, ARGMAX, int32_t, float)
TPC_REDUCE(isum, ISUM, int32_t, int32_t)

/* Loads one element of an integer vector. */
TPC_INLINE int32_t tpc_load_int(unsigned tensor, long index)
{
    const long at[QNPU_DIMS] = { index };
    int32_t value = 0;

    tile_load(&value, tensor, at, 1);
    return value;
}

/* Fails the job. The error record holds @detail. */
TPC_INLINE _Noreturn void tpc_trap(long detail)
{
    __asm__ volatile("mv a0, %0\n\tebreak" : : "r"(detail) : "a0", "memory");
    __builtin_unreachable();
}

/* Traps with @value unless 0 <= @value < @limit. */
TPC_INLINE long tpc_check_index(long value, long limit)
{
    if (value < 0 || value >= limit) {
        tpc_trap(value);
    }
    return value;
}

/* A row-major matrix in local memory, with @stride lanes from row to row. */
TPC_INLINE struct qnpu_block tpc_local_block(const float *data, long stride)
{
    return (struct qnpu_block){
        .tensor = QNPU_BLOCK_LOCAL,
        .local = (uint32_t)(uintptr_t)data,
        .row = stride * sizeof(float),
        .column = sizeof(float),
    };
}

/* The MME (the matrix engine) runs asynchronously until tpc_mme_wait(). */
TPC_INLINE void tpc_mme_issue(const struct qnpu_tile_gemm *gemm)
{
    TPC_INSN(QNPU_TILE_OPCODE, QNPU_TILE_MME, QNPU_MME_GEMM, 0, gemm, 0);
}

TPC_INLINE void
tpc_mme_issue_quantized(const struct qnpu_tile_quantized_gemm *gemm)
{
    TPC_INSN(QNPU_TILE_OPCODE, QNPU_TILE_MME, QNPU_MME_QUANTIZED_GEMM, 0, gemm,
             0);
}

TPC_INLINE void tpc_mme_wait(void)
{
    TPC_INSN(QNPU_TILE_OPCODE, QNPU_TILE_MME, QNPU_MME_WAIT, 0, 0, 0);
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The header for kernels that run on the TPC, the chip's programmable vector
 * cores. A kernel is plain C that defines tpc_main(). It keeps tiles in arrays
 * on its stack, which is the core's local memory, and has no writable globals.
 * qnpu/tpc.h defines each instruction.
 *
 * Every tile function takes the number of lanes last, or a struct tile_shape
 * for tiles of several rows or of 64-bit lanes. A name that ends in _s takes
 * one value for all lanes in place of its second tile.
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

#define TPC_INSN4(funct3, funct2, rd, rs1, rs2, rs3)                      \
    __asm__ volatile(".insn r4 %0, %1, %2, %3, %4, %5, %6"                \
                     :                                                    \
                     : "i"(QNPU_TILE_OPCODE_TERNARY), "i"(funct3),        \
                       "i"(funct2), "r"(rd), "r"(rs1), "r"(rs2), "r"(rs3) \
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
TPC_UNARY(expm1, EXPM1, float, float)
TPC_UNARY(log1p, LOG1P, float, float)
TPC_UNARY(tan, TAN, float, float)
TPC_UNARY(cbrt, CBRT, float, float)
TPC_UNARY(erfc, ERFC, float, float)
TPC_UNARY(trunc, TRUNC, float, float)
TPC_UNARY(clz, CLZ, int32_t, int32_t)
TPC_UNARY(popcount, POPCOUNT, int32_t, int32_t)
TPC_UNARY(uint_to_float, UINT_TO_FLOAT, float, uint32_t)
TPC_UNARY(to_uint, TO_UINT, uint32_t, float)
TPC_UNARY(round_bf16, ROUND_BF16, float, float)
TPC_UNARY(round_f16, ROUND_F16, float, float)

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
#define TPC_UINT_BINARY(name, op, to) TPC_BINARY(name, op, to, uint32_t, +)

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
TPC_INT_BINARY(idiv, IDIV)
TPC_INT_BINARY(irem, IREM)
TPC_INT_BINARY(ine, INE)
TPC_UINT_BINARY(udiv, UDIV, uint32_t)
TPC_UINT_BINARY(urem, UREM, uint32_t)
TPC_UINT_BINARY(umin, UMIN, uint32_t)
TPC_UINT_BINARY(umax, UMAX, uint32_t)
TPC_UINT_BINARY(ult, ULT, int32_t)
TPC_UINT_BINARY(ule, ULE, int32_t)
TPC_FLOAT_BINARY(ne, NE, int32_t)
TPC_FLOAT_BINARY(rem, REM, float)
TPC_FLOAT_BINARY(pow, POW, float)
TPC_FLOAT_BINARY(atan2, ATAN2, float)

#define TPC_TERNARY(name, op, first)                                         \
    TPC_INLINE void tile_##name(float *dst, const first a[], const float *b, \
                                const float *c, long n)                      \
    {                                                                        \
        TPC_INSN(QNPU_TILE_OPCODE, QNPU_TILE_LENGTH, 0, 0, n, 0);            \
        TPC_INSN4(0, QNPU_TERNARY_##op, dst, a, b, c);                       \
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
TPC_REDUCE(product, PRODUCT, float, float)
TPC_REDUCE(iproduct, IPRODUCT, int32_t, int32_t)
TPC_REDUCE(imin, IMIN, int32_t, int32_t)
TPC_REDUCE(imax, IMAX, int32_t, int32_t)
TPC_REDUCE(umin, UMIN, uint32_t, uint32_t)
TPC_REDUCE(umax, UMAX, uint32_t, uint32_t)
TPC_REDUCE(and, AND, int32_t, int32_t)
TPC_REDUCE(or, OR, int32_t, int32_t)
TPC_REDUCE(xor, XOR, int32_t, int32_t)

/* A dense array of @rows x @length lanes, of 64 bits if @wide. */
struct tile_shape {
    long rows, length;
    bool wide;
};

TPC_INLINE struct tile_shape tile_rows(long rows, long length)
{
    return (struct tile_shape){ rows, length, false };
}

TPC_INLINE struct tile_shape tile_wide_rows(long rows, long length)
{
    return (struct tile_shape){ rows, length, true };
}

/*
 * Each instruction sets its shape anew, because the compiler may call memcpy(),
 * which changes it, between any two statements.
 */
TPC_INLINE void tpc_set_shape(struct tile_shape shape)
{
    if (shape.wide) {
        TPC_INSN(QNPU_TILE_OPCODE, QNPU_TILE_LENGTH,
                 QNPU_SHAPE_ROWS | QNPU_SHAPE_WIDE, 0, shape.length,
                 shape.rows);
    } else {
        TPC_INSN(QNPU_TILE_OPCODE, QNPU_TILE_LENGTH, QNPU_SHAPE_ROWS, 0,
                 shape.length, shape.rows);
    }
}

#define TPC_SHAPED(opcode, funct3, funct7, rd, rs1, rs2, shape)        \
    do {                                                               \
        long rd_ = (long)(rd), rs1_ = (long)(rs1), rs2_ = (long)(rs2); \
                                                                       \
        tpc_set_shape(shape);                                          \
        TPC_INSN(opcode, funct3, funct7, rd_, rs1_, rs2_);             \
    } while (0)

/*
 * A row runs along @dim, and the row number along @row_dim. Both are constants,
 * and QNPU_TILE_CLIPPED may be added to @dim.
 */
#define tile_load_rows(dim, row_dim, dst, tensor, at, shape) \
    TPC_SHAPED(QNPU_TILE_OPCODE, QNPU_TILE_LOAD,             \
               (dim) + QNPU_TILE_ROWS_ALONG(row_dim), dst, tensor, at, shape)
#define tile_store_rows(dim, row_dim, src, tensor, at, shape) \
    TPC_SHAPED(QNPU_TILE_OPCODE, QNPU_TILE_STORE,             \
               (dim) + QNPU_TILE_ROWS_ALONG(row_dim), src, tensor, at, shape)

/*
 * @op is the end of an operation's name in qnpu/tpc.h, as in tile_unary(EXP,
 * ...). A scalar is given as its bits.
 */
#define tile_unary(op, dst, a, shape)                                         \
    TPC_SHAPED(QNPU_TILE_OPCODE, QNPU_TILE_UNARY, QNPU_UNARY_##op, dst, a, 0, \
               shape)
#define tile_binary(op, dst, a, b, shape) \
    TPC_SHAPED(QNPU_TILE_OPCODE_BINARY, 0, QNPU_BINARY_##op, dst, a, b, shape)
#define tile_binary_s(op, dst, a, bits, shape)                \
    TPC_SHAPED(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS2, \
               QNPU_BINARY_##op, dst, a, bits, shape)
/* @scalars is a mask of QNPU_TILE_SCALAR_*. */
#define tile_ternary(op, scalars, dst, a, b, c, shape)                \
    do {                                                              \
        long rd_ = (long)(dst), rs1_ = (long)(a), rs2_ = (long)(b),   \
             rs3_ = (long)(c);                                        \
                                                                      \
        tpc_set_shape(shape);                                         \
        TPC_INSN4(scalars, QNPU_TERNARY_##op, rd_, rs1_, rs2_, rs3_); \
    } while (0)
#define tile_reduce_rows(op, dst, a, shape)                                  \
    TPC_SHAPED(QNPU_TILE_OPCODE, QNPU_TILE_REDUCE, QNPU_REDUCE_##op, dst, a, \
               0, shape)
#define tile_reduce_columns(op, dst, a, shape)     \
    TPC_SHAPED(QNPU_TILE_OPCODE, QNPU_TILE_REDUCE, \
               QNPU_REDUCE_##op + QNPU_TILE_COLUMNS, dst, a, 0, shape)
#define tile_ramp_rows(dst, start, step, shape)                               \
    TPC_SHAPED(QNPU_TILE_OPCODE, QNPU_TILE_GENERATE, QNPU_GENERATE_RAMP, dst, \
               start, step, shape)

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

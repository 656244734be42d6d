/* SPDX-License-Identifier: MIT */
/*
 * The TPC's RV64IMF. Integer results are checked against the manual's
 * definitions in C, and floating-point ones against the host's own unit.
 */
#include "check.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

#include "riscv.h"

#define CASES 4096
#define LOCAL QNPU_TPC_LOCAL_BASE
#define IMAGE QNPU_TPC_IMAGE_BASE

enum {
    NX = 1,
    UF = 2,
    OF = 4,
    DZ = 8,
    NV = 16
};
enum {
    RNE,
    RTZ,
    RDN,
    RUP,
    RMM,
    DYNAMIC = 7
};

/* In: A1, A2, A3, and their low halves as f1, f2, f3. Out: A5, f5 and fcsr. */
struct operands {
    uint64_t a, b, c;
};
struct outcome {
    uint64_t x, f, fcsr;
};

static struct {
    struct buffer image, in, out;
    struct operands *cases;
    const struct outcome *outcomes;
} bench;

static int bench_setup(void **state)
{
    struct rig *rig = *state = rig_new("");

    random_seed(1);
    bench.image = buffer_new(&rig->context, 4 * KERNEL_WORDS, IN_HBM);
    bench.in = buffer_new(&rig->context, CASES * sizeof(*bench.cases), IN_HBM);
    bench.out = buffer_new(&rig->context, bench.in.size, IN_HBM);
    bench.cases = (void *)bench.in.data;
    bench.outcomes = (void *)bench.out.data;
    return 0;
}

/* Runs @body on each case; S0 points at its operands. */
static void run_cases(struct rig *rig, unsigned cases, const uint32_t *body,
                      size_t count)
{
    const struct qnpu_tensor tensors[] = {
        { QNPU_I32, 0, { 6, cases, 1, 1, 1 }, { bench.in.va, { 4, 24 } } },
        { QNPU_I32, 0, { 6, cases, 1, 1, 1 }, { bench.out.va, { 4, 24 } } },
    };
    static struct kernel kernel;
    struct job *job = job_new();
    struct qnpu_launch launch;

    kernel.count = 0;
    put_constant(&kernel, S1, LOCAL);
    put(&kernel, rv_addi(S0, S1, 64));
    put(&kernel, rv_sd(A0, S1, 8));
    put_length(&kernel, 6);
    put(&kernel, rv_tile(LOAD, 0, S0, ZERO, S1));
    for (unsigned i = 0; i < 3; i++) {
        put(&kernel, rv_ld(A1 + i, S0, 8 * i));
        put(&kernel, rv_i(RV_LOAD_FP, 2, 1 + i, S0, 8 * i));
    }
    for (size_t i = 0; i < count; i++) {
        put(&kernel, body[i]);
    }
    put(&kernel, rv_i(RV_SYSTEM, 2, T0, ZERO, 3));
    put(&kernel, rv_sd(A5, S0, 0));
    put(&kernel, rv_sd(ZERO, S0, 8));
    put(&kernel, rv_s(RV_STORE_FP, 2, 5, S0, 8));
    put(&kernel, rv_sd(T0, S0, 16));
    put(&kernel, rv_addi(T0, ZERO, 1));
    put(&kernel, rv_tile(STORE, 0, S0, T0, S1));
    put(&kernel, RV_RET);
    launch = kernel_launch(&kernel, &bench.image, cases);
    launch.tensor_count = 2;
    job_launch(job, &launch, tensors);
    assert_runs(rig, job);
}

#define RUN(cases, ...)                                      \
    run_cases(rig, cases, (const uint32_t[]){ __VA_ARGS__ }, \
              COUNT(((const uint32_t[]){ __VA_ARGS__ })))

static uint64_t random_integer(void)
{
    static const uint64_t edges[] = {
        0,
        1,
        2,
        -1,
        -2,
        31,
        32,
        63,
        64,
        INT32_MAX,
        INT32_MIN,
        UINT32_MAX,
        1ULL << 31,
        1ULL << 32,
        INT64_MAX,
        INT64_MIN,
        (1 << 24) + 1,
        (1ULL << 60) + (1ULL << 36),
        (1ULL << 60) + (1ULL << 36) + 1,
    };
    uint64_t bits = (uint64_t)random_bits() << 32 | random_bits();

    return random_below(2) ? PICK(edges)
                           : bits >> random_below(2) * random_below(64);
}

static void random_integers(void)
{
    for (int i = 0; i < CASES; i++) {
        bench.cases[i].a = random_integer();
        bench.cases[i].b = random_integer();
    }
}

/* @expected is written in terms of a, b and their signed and 32-bit forms. */
#define EXPECT(expected, ...)                                  \
    do {                                                       \
        RUN(CASES, __VA_ARGS__);                               \
        for (int i = 0; i < CASES; i++) {                      \
            view(i);                                           \
            assert_int_equal(bench.outcomes[i].x, (expected)); \
        }                                                      \
    } while (0)
#define OP(funct3, funct7) rv_r(RV_OP, funct3, funct7, A5, A1, A2)
#define OP32(funct3, funct7) rv_r(RV_OP_32, funct3, funct7, A5, A1, A2)
#define IMM(funct3, imm) rv_i(RV_OP_IMM, funct3, A5, A1, imm)
#define IMM32(funct3, imm) rv_i(RV_OP_IMM_32, funct3, A5, A1, imm)
#define W(value) ((int64_t)(int32_t)(value))

static uint64_t a, b;
static __int128 sa, sb;
static uint32_t wa, wb;

static void view(int i)
{
    wa = a = bench.cases[i].a;
    wb = b = bench.cases[i].b;
    sa = (int64_t)a;
    sb = (int64_t)b;
}

static void integer_operations_follow_the_manual(void **state)
{
    struct rig *rig = *state;

    random_integers();
    EXPECT(a + b, OP(0, 0));
    EXPECT(a - b, OP(0, 32));
    EXPECT(a << (b & 63), OP(1, 0));
    EXPECT(sa < sb, OP(2, 0));
    EXPECT(a < b, OP(3, 0));
    EXPECT(a ^ b, OP(4, 0));
    EXPECT(a >> (b & 63), OP(5, 0));
    EXPECT(sa >> (b & 63), OP(5, 32));
    EXPECT(a | b, OP(6, 0));
    EXPECT(a & b, OP(7, 0));
    EXPECT(W(a + b), OP32(0, 0));
    EXPECT(W(a - b), OP32(0, 32));
    EXPECT(W(wa << (b & 31)), OP32(1, 0));
    EXPECT(W(wa >> (b & 31)), OP32(5, 0));
    EXPECT(W(a) >> (b & 31), OP32(5, 32));
    EXPECT(a - 2048, IMM(0, -2048));
    EXPECT(a + 1024, IMM(0, 1024));
    EXPECT(a << 45, IMM(1, 45));
    EXPECT(sa < -1, IMM(2, -1));
    EXPECT(a < UINT64_MAX, IMM(3, -1));
    EXPECT(~a, IMM(4, -1));
    EXPECT(a >> 33, IMM(5, 33));
    EXPECT(sa >> 63, IMM(5, 0x400 | 63));
    EXPECT(a | 2047, IMM(6, 2047));
    EXPECT(a & ~15ULL, IMM(7, -16));
    EXPECT(W(a + 1025), IMM32(0, 1025));
    EXPECT(W(wa << 31), IMM32(1, 31));
    EXPECT(W(a), IMM32(5, 0));
    EXPECT(W(a) >> 7, IMM32(5, 0x400 | 7));
    EXPECT(W(0x80001000), 0x80001000 | A5 << 7 | RV_LUI);
    EXPECT(0, rv_addi(ZERO, A1, 1), rv_addi(A5, ZERO, 0),
           0x0ff0000f /* fence */);
}

static void multiplication_and_division_follow_the_manual(void **state)
{
    struct rig *rig = *state;

    random_integers();
    EXPECT(a * b, OP(0, 1));
    EXPECT(sa * sb >> 64, OP(1, 1));
    EXPECT(sa * (__int128)b >> 64, OP(2, 1));
    EXPECT((unsigned __int128)a * b >> 64, OP(3, 1));
    EXPECT(b ? sa / sb : -1, OP(4, 1));
    EXPECT(b ? a / b : UINT64_MAX, OP(5, 1));
    EXPECT(b ? sa % sb : sa, OP(6, 1));
    EXPECT(b ? a % b : a, OP(7, 1));
    EXPECT(W(a * b), OP32(0, 1));
    EXPECT(wb ? W(W(a) / W(b)) : -1, OP32(4, 1));
    EXPECT(wb ? W(wa / wb) : -1, OP32(5, 1));
    EXPECT(wb ? W(a) % W(b) : W(a), OP32(6, 1));
    EXPECT(wb ? W(wa % wb) : W(a), OP32(7, 1));
}

static void loads_and_stores_take_any_alignment(void **state)
{
#define LOAD(funct3) rv_addi(T0, S0, 100), rv_i(RV_LOAD, funct3, A5, T0, -99)
#define STORE(funct3) \
    rv_addi(T0, S0, 100), rv_s(RV_STORE, funct3, A2, T0, -99), rv_ld(A5, S0, 0)
    struct rig *rig = *state;

    random_integers();
    EXPECT((int8_t)(a >> 8), LOAD(0));
    EXPECT((int16_t)(a >> 8), LOAD(1));
    EXPECT(W(a >> 8), LOAD(2));
    EXPECT(a >> 8 | b << 56, LOAD(3));
    EXPECT((uint8_t)(a >> 8), LOAD(4));
    EXPECT((uint16_t)(a >> 8), LOAD(5));
    EXPECT((uint32_t)(a >> 8), LOAD(6));
    EXPECT((a & ~0xff00ULL) | (b & 0xff) << 8, STORE(0));
    EXPECT((a & ~0xffff00ULL) | (b & 0xffff) << 8, STORE(1));
    EXPECT((a & ~0xffffffff00ULL) | (b & 0xffffffff) << 8, STORE(2));
    EXPECT((a & 0xff) | b << 8, STORE(3));
}

static void branches_and_jumps_go_both_ways(void **state)
{
#define SKIPS(funct3) rv_branch(funct3, A1, A2, 8), rv_addi(A5, ZERO, 1)
    static uint32_t far[1500];
    struct rig *rig = *state;

    random_integers();
    EXPECT(a != b, SKIPS(0));
    EXPECT(a == b, SKIPS(1));
    EXPECT(sa >= sb, SKIPS(4));
    EXPECT(sa < sb, SKIPS(5));
    EXPECT(a >= b, SKIPS(6));
    EXPECT(a < b, SKIPS(7));
    /* JALR clears the lowest bit, and may link to its own source. */
    EXPECT(8, T1 << 7 | RV_AUIPC, rv_addi(A5, T1, 0),
           rv_i(RV_JALR, 0, A5, A5, 17), 0, rv_r(RV_OP, 0, 32, A5, A5, T1),
           rv_addi(A5, A5, -4));

    /* Zero is an illegal instruction, so a jump to any other address fails. */
    far[0] = rv_jal(ZERO, 4 * 1497);
    far[1497] = rv_jal(ZERO, -4 * 1496);
    far[1] = rv_branch(0, ZERO, ZERO, 4 * 1000);
    far[1001] = rv_branch(0, ZERO, ZERO, -4 * 999);
    far[2] = rv_jal(T0, 4 * 1496);
    far[1498] = 0x1000 | T1 << 7 | RV_AUIPC;
    far[1499] = rv_r(RV_OP, 0, 32, A5, T1, T0);
    run_cases(rig, 1, far, COUNT(far));
    assert_int_equal(bench.outcomes[0].x, 0x1000 + 4 * 1495);
}

static void fflags_and_frm_are_fields_of_fcsr(void **state)
{
#define CSR(funct3, rd, rs1, csr) rv_i(RV_SYSTEM, funct3, rd, rs1, csr)
    struct rig *rig = *state;

    random_integers();
    EXPECT(a & 0xff, CSR(1, 0, A1, 3), CSR(1, A5, A2, 3));
    EXPECT(a >> 5 & 7, CSR(1, 0, A1, 3), CSR(2, A5, 0, 2));
    EXPECT((a | b) & 31, CSR(1, 0, A1, 3), CSR(2, 0, A2, 1), CSR(2, A5, 0, 1));
    EXPECT(a & 0xff & ~((b & 7) << 5), CSR(1, 0, A1, 3), CSR(3, 0, A2, 2),
           CSR(2, A5, 0, 3));
    EXPECT(3 << 5 | 5, CSR(5, 0, 3, 2), CSR(6, 0, 7, 1), CSR(7, 0, 2, 3),
           CSR(2, A5, 0, 3));
}

static float to_float(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof(value));
    return value;
}

static uint32_t to_bits(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof(bits));
    return isnan(value) ? 0x7fc00000 : bits;
}

static bool signals(uint32_t bits)
{
    return (bits & 0x7fc00000) == 0x7f800000 && bits & 0x3fffff;
}

/*
 * Favours exponents that are close together, and fractions that cause ties and
 * carries.
 */
static uint32_t random_float(void)
{
    static const uint32_t exponents[] = { 0,   0,   1,   2,   24,  63,
                                          64,  103, 125, 126, 126, 127,
                                          127, 128, 150, 151, 157, 158,
                                          159, 190, 191, 253, 254, 255 };
    static const uint32_t fractions[] = {
        0, 0, 1, 2, 3, 0x800, 0x200000, 0x400000, 0x400001, 0x7ffffe, 0x7fffff
    };
    uint32_t sign = random_bits() & 0x80000000;
    uint32_t exponent = random_below(8) ? PICK(exponents) : random_below(256);

    return sign | exponent << 23 |
           (random_below(3) ? PICK(fractions) : random_below(1 << 23));
}

static void random_floats(void)
{
    for (int i = 0; i < CASES; i++) {
        struct operands *in = &bench.cases[i];

        in->a = random_float();
        in->b = random_float();
        in->c = random_below(8) ? random_float()
                                : to_bits(-to_float(in->a) * to_float(in->b));
    }
}

enum {
    ADD,
    SUB,
    MUL,
    DIV,
    SQRT,
    MADD,
    MSUB,
    NMSUB,
    NMADD,
    FROM_W,
    FROM_WU,
    FROM_L,
    FROM_LU,
    OPERATIONS
};

/* volatile keeps each operation between the changes of the environment. */
#define DEFINE_HOST(name, type, fused, root)                                   \
    static type name(int op, const struct operands *operands)                  \
    {                                                                          \
        const volatile struct operands *in = operands;                         \
        volatile type out;                                                     \
                                                                               \
        if (op >= FROM_W) {                                                    \
            out = op == FROM_W    ? (long double)(int32_t)in->a                \
                  : op == FROM_WU ? (long double)(uint32_t)in->a               \
                  : op == FROM_L  ? (long double)(int64_t)in->a                \
                                  : (long double)in->a;                         \
        } else if (op >= MADD) {                                               \
            out = fused(                                                       \
                to_float(in->a ^ (op >= NMSUB ? 1U << 31 : 0)),                \
                to_float(in->b),                                               \
                to_float(in->c ^ (op == MSUB || op == NMADD ? 1U << 31 : 0))); \
        } else if (op == SQRT) {                                               \
            out = root(to_float(in->a));                                       \
        } else {                                                               \
            volatile type x = to_float(in->a), y = to_float(in->b);            \
                                                                               \
            out = op == ADD   ? x + y                                          \
                  : op == SUB ? x - y                                          \
                  : op == MUL ? x * y                                          \
                              : x / y;                                         \
        }                                                                      \
        return out;                                                            \
    }
DEFINE_HOST(host_float, float, fmaf, sqrtf)
DEFINE_HOST(host_wide, long double, fmal, sqrtl)

static const int host_modes[] = { FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD,
                                  FE_UPWARD, FE_TONEAREST };

static float host_rounded(int op, const struct operands *in, int mode,
                          unsigned *flags)
{
    float value;
    int raised;

    fesetround(host_modes[mode]);
    feclearexcept(FE_ALL_EXCEPT);
    value = host_float(op, in);
    raised = fetestexcept(FE_ALL_EXCEPT);
    fesetround(FE_TONEAREST);
    *flags = (raised & FE_INEXACT ? NX : 0) | (raised & FE_UNDERFLOW ? UF : 0) |
             (raised & FE_OVERFLOW ? OF : 0) |
             (raised & FE_DIVBYZERO ? DZ : 0) | (raised & FE_INVALID ? NV : 0);
    return value;
}

static uint32_t reference(int op, const struct operands *in, int mode,
                          unsigned *flags)
{
    float value = host_rounded(op, in, mode, flags);
    float x = to_float(in->a), y = to_float(in->b);
    unsigned ignored;

    /* The host has no RMM, which differs from RNE only at an exact tie. */
    if (mode == RMM && *flags & NX) {
        long double down = host_rounded(op, in, RDN, &ignored);
        long double up = host_rounded(op, in, RUP, &ignored), wide;

        feclearexcept(FE_ALL_EXCEPT);
        wide = host_wide(op, in);
        if (!fetestexcept(FE_INEXACT) && wide == (down + up) / 2) {
            value = wide < 0 ? down : up;
        }
    }
    /*
     * RISC-V raises invalid for 0 * infinity even if the addend is a quiet NaN.
     * IEEE 754 leaves that to the implementation.
     */
    if (op >= MADD && op <= NMADD &&
        ((isinf(x) && y == 0) || (x == 0 && isinf(y)))) {
        *flags |= NV;
    }
    return to_bits(value);
}

static uint32_t encode(int op, unsigned mode)
{
    if (op >= FROM_W) {
        return rv_r(RV_OP_FP, mode, 0x68, 5, A1, op - FROM_W);
    }
    if (op >= MADD) {
        return rv_r(0x43 + 4 * (op - MADD), mode, 3 << 2, 5, 1, 2);
    }
    return op == SQRT ? rv_r(RV_OP_FP, mode, 0x2c, 5, 1, 0)
                      : rv_r(RV_OP_FP, mode, 4 * op, 5, 1, 2);
}

/* The flags in @before were set before the operation. */
static void check_rounded(int op, int mode, int i, unsigned before)
{
    const struct operands *in = &bench.cases[i];
    const struct outcome *out = &bench.outcomes[i];
    unsigned flags, mask = 31;
    uint32_t expected = reference(op, in, mode, &flags);

#ifndef __x86_64__
    /* Other hosts may detect tininess before rounding. */
    mask &= fabsf(to_float(expected)) == FLT_MIN ? ~UF : ~0;
#endif
    if (out->f != expected || (out->fcsr ^ (flags | before)) & mask) {
        fail_msg(
            "operation %d, mode %d of %#lx %#lx %#lx: %#lx with flags %#lx, "
            "not %#x with %#x",
            op, mode, in->a, in->b, in->c, out->f, out->fcsr & 31, expected,
            flags);
    }
}

static void arithmetic_is_exact_in_every_rounding_mode(void **state)
{
    struct rig *rig = *state;

    for (int op = 0; op < OPERATIONS; op++) {
        for (int round = 0; round < 10; round++) {
            int mode = round / 2;

            (op >= FROM_W ? random_integers : random_floats)();
            if (round % 2) {
                RUN(CASES, CSR(5, 0, mode, 2), encode(op, DYNAMIC));
            } else {
                RUN(CASES, encode(op, mode));
            }
            for (int i = 0; i < CASES; i++) {
                check_rounded(op, mode, i, 0);
            }
        }
    }
}

/* The interpreter then uses the host's arithmetic where it can. */
static void arithmetic_stays_exact_once_inexact_is_set(void **state)
{
    struct rig *rig = *state;

    for (int op = 0; op < FROM_W; op++) {
        for (int mode = 0; mode < 5; mode++) {
            random_floats();
            RUN(CASES, CSR(5, 0, NX, 1), CSR(5, 0, mode, 2),
                encode(op, DYNAMIC));
            for (int i = 0; i < CASES; i++) {
                check_rounded(op, mode, i, NX);
            }
        }
    }
}

static void conversions_to_integers_round_and_saturate(void **state)
{
    static long double (*const rounders[])(
        long double) = { nearbyintl, truncl, floorl, ceill, roundl };
    static const long double ranges[][2] = { { INT32_MIN, INT32_MAX },
                                             { 0, UINT32_MAX },
                                             { INT64_MIN, INT64_MAX },
                                             { 0, UINT64_MAX } };
    struct rig *rig = *state;

    for (unsigned round = 0; round < 4 * COUNT(rounders); round++) {
        unsigned format = round % 4, mode = round / 4;
        const long double *range = ranges[format];

        random_floats();
        RUN(CASES, rv_r(RV_OP_FP, mode, 0x60, A5, 1, format));
        for (int i = 0; i < CASES; i++) {
            float value = to_float(bench.cases[i].a);
            long double whole = rounders[mode](value);
            unsigned flags = whole != value ? NX : 0;
            uint64_t expected;

            if (!(whole >= range[0] && whole <= range[1])) {
                whole = range[!(whole < 0)];
                flags = NV;
            }
            expected = whole < 0 ? (uint64_t)(int64_t)whole : (uint64_t)whole;
            assert_int_equal(bench.outcomes[i].x,
                             format < 2 ? (uint64_t)W(expected) : expected);
            assert_int_equal(bench.outcomes[i].fcsr, flags);
        }
    }
}

static uint32_t extreme(bool max)
{
    float x = to_float(wa), y = to_float(wb);

    if (isnan(x) || isnan(y)) {
        return to_bits(isnan(x) ? y : x);
    }
    return (x < y || (x == y && signbit(x))) == max ? wb : wa;
}

static unsigned class_of(float value, uint32_t bits)
{
    switch (fpclassify(value)) {
    case FP_INFINITE:
        return value < 0 ? 0 : 7;
    case FP_NORMAL:
        return value < 0 ? 1 : 6;
    case FP_SUBNORMAL:
        return value < 0 ? 2 : 5;
    case FP_ZERO:
        return signbit(value) ? 3 : 4;
    default:
        return signals(bits) ? 8 : 9;
    }
}

static void exact_float_operations_follow_the_manual(void **state)
{
#define EXPECT_FLOAT(field, expected, invalid, funct7, funct3, rd, rs1, rs2) \
    RUN(CASES, rv_r(RV_OP_FP, funct3, funct7, rd, rs1, rs2));                \
    for (int i = 0; i < CASES; i++) {                                        \
        view(i);                                                             \
        assert_int_equal(bench.outcomes[i].field, (expected));               \
        assert_int_equal(bench.outcomes[i].fcsr, (invalid) ? NV : 0);        \
    }
#define X to_float(wa)
#define Y to_float(wb)
#define SIGNALS (signals(wa) || signals(wb))
    struct rig *rig = *state;

    random_floats();
    EXPECT_FLOAT(f, wa << 1 >> 1 | wb >> 31 << 31, 0, 0x10, 0, 5, 1, 2);
    EXPECT_FLOAT(f, wa << 1 >> 1 | ~wb >> 31 << 31, 0, 0x10, 1, 5, 1, 2);
    EXPECT_FLOAT(f, wa ^ wb >> 31 << 31, 0, 0x10, 2, 5, 1, 2);
    EXPECT_FLOAT(f, extreme(false), SIGNALS, 0x14, 0, 5, 1, 2);
    EXPECT_FLOAT(f, extreme(true), SIGNALS, 0x14, 1, 5, 1, 2);
    EXPECT_FLOAT(x, X <= Y, isunordered(X, Y), 0x50, 0, A5, 1, 2);
    EXPECT_FLOAT(x, X < Y, isunordered(X, Y), 0x50, 1, A5, 1, 2);
    EXPECT_FLOAT(x, X == Y, SIGNALS, 0x50, 2, A5, 1, 2);
    EXPECT_FLOAT(x, W(a), 0, 0x70, 0, A5, 1, 0);
    EXPECT_FLOAT(x, 1U << class_of(X, wa), 0, 0x70, 1, A5, 1, 0);
    EXPECT_FLOAT(f, wb, 0, 0x78, 0, 5, A2, 0);
}

static void what_is_not_rv64imf_is_illegal(void **state)
{
    const uint32_t illegal[] = {
        0,
        0xffffffff,
        0x00010001, /* compressed */
        0x00000073, /* ecall */
        0x0000100f, /* fence.i */
        0x0005202f, /* amoadd.w */
        0xc0002573, /* rdcycle */
        OP(1, 32),
        OP(0, 2),
        OP32(2, 0),
        OP32(1, 1),
        IMM(1, 0x400),
        IMM(5, 0x200),
        IMM32(1, 32),
        IMM32(4, 0),
        rv_i(RV_LOAD, 7, A5, SP, -8),
        rv_s(RV_STORE, 4, A5, SP, -8),
        rv_i(RV_LOAD_FP, 3, 1, SP, -8), /* fld */
        rv_i(RV_JALR, 1, 0, 0, 0),
        rv_branch(2, 0, 0, 4),
        rv_r(RV_OP_FP, 0, 1, 1, 1, 1), /* fadd.d */
        rv_r(0x43, 0, 1, 1, 1, 1),     /* fmadd.d */
        encode(ADD, 5),
        encode(ADD, DYNAMIC), /* frm is set to 6 */
        rv_r(RV_OP_FP, 0, 0x2c, 1, 1, 1),
        rv_r(RV_OP_FP, 3, 0x10, 1, 1, 1),
        rv_r(RV_OP_FP, 0, 0x60, 1, 1, 4),
    };
    struct rig *rig = *state;

    for (size_t i = 0; i < COUNT(illegal); i++) {
        struct kernel kernel = { { CSR(5, 0, 6, 2), illegal[i], RV_RET }, 3 };
        struct qnpu_launch launch = kernel_launch(&kernel, &bench.image, 1);
        struct job *job = job_new();
        struct qnpu_error error;

        job_launch(job, &launch, NULL);
        error = rig_run(rig, job);
        assert_error(error, TPC_INSTRUCTION, 0, illegal[i]);
        assert_int_equal(error.pc, IMAGE + 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integer_operations_follow_the_manual),
        cmocka_unit_test(multiplication_and_division_follow_the_manual),
        cmocka_unit_test(loads_and_stores_take_any_alignment),
        cmocka_unit_test(branches_and_jumps_go_both_ways),
        cmocka_unit_test(fflags_and_frm_are_fields_of_fcsr),
        cmocka_unit_test(arithmetic_is_exact_in_every_rounding_mode),
        cmocka_unit_test(arithmetic_stays_exact_once_inexact_is_set),
        cmocka_unit_test(conversions_to_integers_round_and_saturate),
        cmocka_unit_test(exact_float_operations_follow_the_manual),
        cmocka_unit_test(what_is_not_rv64imf_is_illegal),
    };

    return cmocka_run_group_tests(tests, bench_setup, rig_teardown);
}

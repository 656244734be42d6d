/* SPDX-License-Identifier: MIT */
/*
 * The TPC's interpreter: RV64IM and the floating-point CSRs. A core keeps each
 * instruction decoded, and checks on every fetch that the word is still the
 * same. So a launch has no set-up cost, and code that changes under it is
 * harmless.
 */
#include "tpc.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define INSTRUCTION_NS 2
/* A jump checks for the end of the time slice after this many instructions. */
#define BURST 4096

#define REG_A0 10
#define EBREAK 0x00100073

#define CSR_FFLAGS 1
#define CSR_FRM 2
#define CSR_FCSR 3
#define FFLAGS_BITS 5
#define FFLAG_INEXACT 1

_Static_assert(offsetof(struct qnpu_core, tile_length) ==
                   offsetof(struct qnpu_core, tile_rows) + 4,
               "set_shape() stores both at once");

#define ALWAYS_INLINE inline __attribute__((always_inline))

static inline uint64_t extend32(uint32_t value)
{
    return (int64_t)(int32_t)value;
}

static ALWAYS_INLINE uint64_t compute(unsigned funct3, bool alternate,
                                      uint64_t a, uint64_t b)
{
    switch (funct3) {
    case 0:
        return alternate ? a - b : a + b;
    case 1:
        return a << b % 64;
    case 2:
        return (int64_t)a < (int64_t)b;
    case 3:
        return a < b;
    case 4:
        return a ^ b;
    case 5:
        return alternate ? (uint64_t)((int64_t)a >> b % 64) : a >> b % 64;
    case 6:
        return a | b;
    default:
        return a & b;
    }
}

static ALWAYS_INLINE uint64_t compute32(unsigned funct3, bool alternate,
                                        uint64_t a, uint64_t b)
{
    return extend32(compute(funct3, alternate,
                            alternate ? extend32(a) : (uint32_t)a,
                            funct3 ? b % 32 : b));
}

static ALWAYS_INLINE uint64_t multiply_divide(unsigned funct3, uint64_t a,
                                              uint64_t b)
{
    switch (funct3) {
    case 0:
        return a * b;
    case 1:
        return (__int128)(int64_t)a * (int64_t)b >> 64;
    case 2:
        return (__int128)(int64_t)a * b >> 64;
    case 3:
        return (unsigned __int128)a * b >> 64;
    case 4:
        if (b == UINT64_MAX) {
            return -a;
        }
        return b ? (int64_t)a / (int64_t)b : -1;
    case 5:
        return b ? a / b : UINT64_MAX;
    case 6:
        if (b == UINT64_MAX) {
            return 0;
        }
        return b ? (uint64_t)((int64_t)a % (int64_t)b) : a;
    default:
        return b ? a % b : a;
    }
}

static ALWAYS_INLINE uint64_t multiply_divide32(unsigned funct3, uint64_t a,
                                                uint64_t b)
{
    return extend32(funct3 & 1
                        ? multiply_divide(funct3, (uint32_t)a, (uint32_t)b)
                        : multiply_divide(funct3, extend32(a), extend32(b)));
}

static ALWAYS_INLINE bool is_taken(unsigned funct3, uint64_t a, uint64_t b)
{
    bool holds = funct3 < 4   ? a == b
                 : funct3 < 6 ? (int64_t)a < (int64_t)b
                              : a < b;

    return holds != (funct3 & 1);
}

static ALWAYS_INLINE bool load(const struct qnpu_tpc *tpc, uint64_t addr,
                               unsigned funct3, uint64_t *result)
{
    unsigned size = 1U << funct3 % 4, spare = 64 - 8 * size;
    const uint8_t *from = qnpu_tpc_readable(tpc, addr, size);
    uint64_t value = 0;

    if (!from) {
        return false;
    }
    memcpy(&value, from, size);
    *result =
        funct3 < 4 ? (uint64_t)((int64_t)(value << spare) >> spare) : value;
    return true;
}

static ALWAYS_INLINE bool store(const struct qnpu_tpc *tpc, uint64_t addr,
                                unsigned funct3, uint64_t value)
{
    unsigned size = 1U << funct3 % 4;
    uint8_t *to = qnpu_tpc_writable(tpc, addr, size);

    if (to) {
        memcpy(to, &value, size);
    }
    return to;
}

static inline float float_in(const struct qnpu_core *core, unsigned reg)
{
    float value;

    memcpy(&value, &core->f[reg], sizeof(value));
    return value;
}

/*
 * Keeps the host's @result if it is surely right. A normal number can raise
 * only the inexact flag, which most kernels set early and never clear.
 */
static ALWAYS_INLINE bool keep_float(struct qnpu_core *core, unsigned rd,
                                     float result)
{
    if (core->frm || !(core->fflags & FFLAG_INEXACT) ||
        !(fabsf(result) > FLT_MIN && fabsf(result) <= FLT_MAX)) {
        return false;
    }
    memcpy(&core->f[rd], &result, sizeof(result));
    return true;
}

static ALWAYS_INLINE bool set_shape(struct qnpu_core *core,
                                    const struct qnpu_decoded *insn)
{
    unsigned flags = QNPU_FUNCT7(insn->word);
    uint64_t length = core->x[insn->rs1];
    uint64_t rows = flags & QNPU_SHAPE_ROWS ? core->x[insn->rs2] : 1;

    if (!qnpu_tile_shape_fits(rows, length)) {
        return false;
    }
    /* One store, since the next instruction loads both at once. */
    memcpy((char *)core + offsetof(struct qnpu_core, tile_rows),
           &(uint64_t){ rows | length << 32 }, 8);
    core->tile_wide = flags & QNPU_SHAPE_WIDE;
    return true;
}

static bool op_system(const struct qnpu_tpc *tpc, uint32_t insn)
{
    struct qnpu_core *core = tpc->core;
    unsigned funct3 = QNPU_FUNCT3(insn), csr = insn >> 20;
    uint64_t operand = funct3 & 4 ? QNPU_RS1(insn) : core->x[QNPU_RS1(insn)];
    uint64_t old, value;

    if (insn == EBREAK) {
        return qnpu_mmu_trap(&tpc->worker->mmu, QNPU_ERROR_TPC_TRAP, 0,
                             core->x[REG_A0]);
    }
    if (funct3 % 4 == 0 || csr < CSR_FFLAGS || csr > CSR_FCSR) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    old = csr == CSR_FFLAGS ? core->fflags
          : csr == CSR_FRM  ? core->frm
                            : core->frm << FFLAGS_BITS | core->fflags;
    value = funct3 % 4 == 1   ? operand
            : funct3 % 4 == 2 ? old | operand
                              : old & ~operand;
    if (csr != CSR_FRM) {
        core->fflags = value & QNPU_FFLAGS_MASK;
    }
    if (csr != CSR_FFLAGS) {
        core->frm =
            (csr == CSR_FCSR ? value >> FFLAGS_BITS : value) & QNPU_FRM_MASK;
    }
    core->x[QNPU_RD(insn)] = old;
    return true;
}

/* What comes after an instruction. */
enum flow {
    FLOW_NEXT,
    FLOW_JUMP,
    /* It may have taken long, or have begun a GEMM. */
    FLOW_POLL,
    FLOW_TRAP,
};

#define A (x[insn->rs1])
#define B (x[insn->rs2])
#define IMMEDIATE ((uint64_t)(int64_t)insn->immediate)
#define FLOAT_A float_in(core, insn->rs1)
#define FLOAT_B float_in(core, insn->rs2)
#define FLOAT_C float_in(core, QNPU_RS3(insn->word))

/* Each funct3 has a case of its own, in which it is a constant. */
#define EACH_FUNCT3(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

#define RESULT_CASE(kind, value) \
    case kind: {                 \
        x[insn->rd] = value;     \
        return FLOW_NEXT;        \
    }
#define COMPUTE_CASES(funct3, alternate)                  \
    RESULT_CASE(QNPU_DO_OP + (funct3) + (alternate),      \
                compute(funct3, alternate, A, B))         \
    RESULT_CASE(QNPU_DO_OP_32 + (funct3) + (alternate),   \
                compute32(funct3, alternate, A, B))       \
    RESULT_CASE(QNPU_DO_IMM + (funct3) + (alternate),     \
                compute(funct3, alternate, A, IMMEDIATE)) \
    RESULT_CASE(QNPU_DO_IMM_32 + (funct3) + (alternate),  \
                compute32(funct3, alternate, A, IMMEDIATE))
#define LOAD_CASE(funct3)                                              \
    case QNPU_DO_LOAD + (funct3): {                                    \
        bool loaded = load(copy, A + IMMEDIATE, funct3, &x[insn->rd]); \
                                                                       \
        x[0] = 0;                                                      \
        return loaded ? FLOW_NEXT : FLOW_TRAP;                         \
    }
#define STORE_CASE(funct3)                                                    \
    case QNPU_DO_STORE + (funct3): {                                          \
        return store(copy, A + IMMEDIATE, funct3, B) ? FLOW_NEXT : FLOW_TRAP; \
    }
#define BRANCH_CASE(funct3)                                    \
    case QNPU_DO_BRANCH + (funct3): {                          \
        *target = pc + IMMEDIATE;                              \
        return is_taken(funct3, A, B) ? FLOW_JUMP : FLOW_NEXT; \
    }
#define INTEGER_CASES(funct3)                                                  \
    COMPUTE_CASES(funct3, 0)                                                   \
    RESULT_CASE(QNPU_DO_MULDIV + (funct3), multiply_divide(funct3, A, B))      \
    RESULT_CASE(QNPU_DO_MULDIV_32 + (funct3), multiply_divide32(funct3, A, B)) \
    LOAD_CASE(funct3)                                                          \
    STORE_CASE(funct3)                                                         \
    BRANCH_CASE(funct3)
#define FLOAT_CASE(kind, value)                  \
    case kind: {                                 \
        if (keep_float(core, insn->rd, value)) { \
            return FLOW_NEXT;                    \
        }                                        \
        break;                                   \
    }

/*
 * @copy equals @tpc, but its address never escapes, so its fields can stay in
 * the host's registers.
 */
static ALWAYS_INLINE enum flow execute(const struct qnpu_tpc *tpc,
                                       const struct qnpu_tpc *copy,
                                       const struct qnpu_decoded *insn,
                                       uint64_t pc, uint64_t *target)
{
    struct qnpu_core *core = copy->core;
    uint64_t *x = core->x, value;
    bool ok;

    switch (insn->kind) {
        EACH_FUNCT3(INTEGER_CASES)
        COMPUTE_CASES(0, QNPU_DO_ALTERNATE)
        COMPUTE_CASES(5, QNPU_DO_ALTERNATE)
        RESULT_CASE(QNPU_DO_AUIPC, pc + IMMEDIATE)
        FLOAT_CASE(QNPU_DO_FADD, FLOAT_A + FLOAT_B)
        FLOAT_CASE(QNPU_DO_FSUB, FLOAT_A - FLOAT_B)
        FLOAT_CASE(QNPU_DO_FMUL, FLOAT_A * FLOAT_B)
        FLOAT_CASE(QNPU_DO_FDIV, FLOAT_A / FLOAT_B)
        FLOAT_CASE(QNPU_DO_FMADD, fmaf(FLOAT_A, FLOAT_B, FLOAT_C))
        FLOAT_CASE(QNPU_DO_FNMSUB, fmaf(-FLOAT_A, FLOAT_B, FLOAT_C))
    case QNPU_DO_FLOAT:
    case QNPU_DO_SYSTEM:
        break;
    case QNPU_DO_NOTHING:
        return FLOW_NEXT;
    case QNPU_DO_JAL:
    case QNPU_DO_JALR:
        *target = insn->kind == QNPU_DO_JAL ? pc + IMMEDIATE
                                            : (A + IMMEDIATE) & ~UINT64_C(1);
        x[insn->rd] = pc + 4;
        x[0] = 0;
        return FLOW_JUMP;
    case QNPU_DO_FLW:
        if (!load(copy, A + IMMEDIATE, 2, &value)) {
            return FLOW_TRAP;
        }
        core->f[insn->rd] = value;
        return FLOW_NEXT;
    case QNPU_DO_FSW:
        return store(copy, A + IMMEDIATE, 2, core->f[insn->rs2]) ? FLOW_NEXT
                                                                 : FLOW_TRAP;
    case QNPU_DO_SHAPE:
        return set_shape(core, insn) || qnpu_tpc_illegal(tpc, insn->word)
                   ? FLOW_NEXT
                   : FLOW_TRAP;
    case QNPU_DO_TILE:
        core->pc = pc;
        return qnpu_tpc_tile(tpc, insn->word) ? FLOW_POLL : FLOW_TRAP;
    case QNPU_DO_INDEX:
        core->pc = pc;
        ok = qnpu_tpc_index(tpc, insn->word);
        x[0] = 0;
        return ok ? FLOW_POLL : FLOW_TRAP;
    default:
        qnpu_tpc_illegal(tpc, insn->word);
        return FLOW_TRAP;
    }
    ok = insn->kind == QNPU_DO_SYSTEM ? op_system(tpc, insn->word)
                                      : qnpu_tpc_float(tpc, insn->word);
    x[0] = 0;
    return ok ? FLOW_NEXT : FLOW_TRAP;
}

/* @offset is a multiple of 4, inside the image. */
static ALWAYS_INLINE const struct qnpu_decoded *
fetch(const struct qnpu_tpc *tpc, uint64_t offset)
{
    uint32_t word = __atomic_load_n((const uint32_t *)(tpc->image + offset),
                                    __ATOMIC_RELAXED);
    struct qnpu_decoded *insn =
        &tpc->core->decoded[offset / 4 % QNPU_DECODED_COUNT];

    if (__builtin_expect(insn->word != word, 0)) {
        *insn = qnpu_tpc_decode(word);
    }
    return insn;
}

static enum qnpu_progress run_burst(const struct qnpu_tpc *tpc)
{
    const struct qnpu_tpc copy = *tpc;
    /* A jump to a misaligned address ends its burst, and fails the next. */
    const uint64_t end = copy.core->pc % 4 ? 0 : copy.image_size / 4 * 4;
    enum qnpu_progress progress = QNPU_PREEMPTED;
    struct qnpu_core *core = copy.core;
    uint64_t offset = core->pc - QNPU_TPC_IMAGE_BASE, target, count = 0;

    for (;;) {
        enum flow flow;

        if (offset >= end) {
            target = offset + QNPU_TPC_IMAGE_BASE;
            progress = !target || qnpu_tpc_outside(tpc, target) ? QNPU_DONE
                                                                : QNPU_FAILED;
            break;
        }
        count++;
        flow = execute(tpc, &copy, fetch(&copy, offset),
                       offset + QNPU_TPC_IMAGE_BASE, &target);
        if (flow == FLOW_TRAP) {
            progress = QNPU_FAILED;
            break;
        }
        if (flow == FLOW_JUMP) {
            offset = target - QNPU_TPC_IMAGE_BASE;
            if (count >= BURST || offset % 4) {
                break;
            }
            continue;
        }
        offset += 4;
        if (flow == FLOW_POLL &&
            (core->gemm_blocks_done || qnpu_slice_over(tpc->worker))) {
            break;
        }
    }
    core->pc = offset + QNPU_TPC_IMAGE_BASE;
    if (progress == QNPU_FAILED) {
        tpc->worker->mmu.trap.pc = core->pc;
    }
    tpc->worker->work += INSTRUCTION_NS * count;
    tpc->worker->counters[QNPU_COUNTER_TPC_INSTRUCTIONS] += count;
    core->tally.sums[QNPU_TALLY_INSTRUCTIONS] += count;
    return progress;
}

enum qnpu_progress qnpu_tpc_run(const struct qnpu_tpc *tpc)
{
    enum qnpu_progress progress;

    do {
        if (!tpc->core->gemm_blocks_done) {
            progress = run_burst(tpc);
        } else if (qnpu_tpc_gemm_step(tpc)) {
            progress = QNPU_PREEMPTED;
        } else {
            tpc->worker->mmu.trap.pc = tpc->core->pc - 4;
            progress = QNPU_FAILED;
        }
    } while (progress == QNPU_PREEMPTED && !qnpu_slice_over(tpc->worker));
    return progress;
}

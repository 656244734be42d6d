/* SPDX-License-Identifier: MIT */
/*
 * The TPC's interpreter: RV64IM and the floating-point CSRs. It decodes each
 * instruction as it runs it, so a launch has no set-up cost and code that
 * changes under it is harmless.
 */
#include "tpc.h"

#include <string.h>

#define INSTRUCTION_NS 2
/*
 * How many instructions run between two checks for the end of the time slice.
 */
#define BURST 4096

#define REG_A0 10
#define EBREAK 0x00100073
#define FUNCT7_MULDIV 0x01
#define FUNCT7_ALTERNATE 0x20

#define CSR_FFLAGS 1
#define CSR_FRM 2
#define CSR_FCSR 3
#define FFLAGS_BITS 5

#define ALWAYS_INLINE inline __attribute__((always_inline))

static inline uint64_t extend32(uint32_t value)
{
    return (int64_t)(int32_t)value;
}

/* Instruction bit 31, copied to every bit from @from up. */
static inline uint64_t sign_from(uint32_t insn, unsigned from)
{
    return (uint64_t)((int64_t)(int32_t)insn >> 31) << from;
}

static inline uint64_t imm_i(uint32_t insn)
{
    return (int64_t)(int32_t)insn >> 20;
}

static inline uint64_t imm_s(uint32_t insn)
{
    return (imm_i(insn) & ~UINT64_C(31)) | QNPU_RD(insn);
}

static inline uint64_t imm_u(uint32_t insn)
{
    return extend32(insn & 0xfffff000);
}

static inline uint64_t imm_b(uint32_t insn)
{
    return sign_from(insn, 12) | (insn << 4 & 0x800) | (insn >> 20 & 0x7e0) |
           (insn >> 7 & 0x1e);
}

static inline uint64_t imm_j(uint32_t insn)
{
    return sign_from(insn, 20) | (insn & 0xff000) | (insn >> 9 & 0x800) |
           (insn >> 20 & 0x7fe);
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

static ALWAYS_INLINE bool op_register(const struct qnpu_tpc *tpc, uint64_t *x,
                                      uint32_t insn, unsigned funct3, bool word)
{
    uint64_t a = x[QNPU_RS1(insn)], b = x[QNPU_RS2(insn)];
    unsigned funct7 = QNPU_FUNCT7(insn);
    bool has_alternate = funct3 == 0 || funct3 == 5;

    if (funct7 == 0 && (!word || has_alternate || funct3 == 1)) {
        a = word ? compute32(funct3, false, a, b)
                 : compute(funct3, false, a, b);
    } else if (funct7 == FUNCT7_ALTERNATE && has_alternate) {
        a = word ? compute32(funct3, true, a, b) : compute(funct3, true, a, b);
    } else if (funct7 == FUNCT7_MULDIV && (!word || !funct3 || funct3 >= 4)) {
        a = word ? multiply_divide32(funct3, a, b)
                 : multiply_divide(funct3, a, b);
    } else {
        return qnpu_tpc_illegal(tpc, insn);
    }
    x[QNPU_RD(insn)] = a;
    return true;
}

static ALWAYS_INLINE bool op_immediate(const struct qnpu_tpc *tpc, uint64_t *x,
                                       uint32_t insn, unsigned funct3,
                                       bool word)
{
    uint64_t a = x[QNPU_RS1(insn)];
    bool alternate = false;

    if (funct3 == 1 || funct3 == 5) {
        /* The count of a 64-bit shift takes the lowest bit of funct7. */
        unsigned funct7 = QNPU_FUNCT7(insn) & (word ? ~0U : ~1U);

        alternate = funct3 == 5 && funct7 == FUNCT7_ALTERNATE;
        if (funct7 && !alternate) {
            return qnpu_tpc_illegal(tpc, insn);
        }
    } else if (word && funct3) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    x[QNPU_RD(insn)] = word ? compute32(funct3, alternate, a, imm_i(insn))
                            : compute(funct3, alternate, a, imm_i(insn));
    return true;
}

static ALWAYS_INLINE bool load(const struct qnpu_tpc *tpc, uint64_t *x,
                               uint32_t insn, unsigned funct3, bool to_float)
{
    unsigned size = 1U << funct3 % 4, spare = 64 - 8 * size;
    const uint8_t *from;
    uint64_t value = 0;

    if (to_float ? funct3 != 2 : funct3 == 7) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    from = qnpu_tpc_readable(tpc, x[QNPU_RS1(insn)] + imm_i(insn), size);
    if (!from) {
        return false;
    }
    memcpy(&value, from, size);
    if (to_float) {
        tpc->core->f[QNPU_RD(insn)] = value;
    } else {
        x[QNPU_RD(insn)] =
            funct3 < 4 ? (uint64_t)((int64_t)(value << spare) >> spare) : value;
    }
    return true;
}

static ALWAYS_INLINE bool store(const struct qnpu_tpc *tpc, const uint64_t *x,
                                uint32_t insn, unsigned funct3, bool from_float)
{
    uint64_t value =
        from_float ? tpc->core->f[QNPU_RS2(insn)] : x[QNPU_RS2(insn)];
    unsigned size = 1U << funct3 % 4;
    uint8_t *to;

    if (from_float ? funct3 != 2 : funct3 >= 4) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    to = qnpu_tpc_writable(tpc, x[QNPU_RS1(insn)] + imm_s(insn), size);
    if (!to) {
        return false;
    }
    memcpy(to, &value, size);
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

/*
 * One jump dispatches on both the opcode and funct3, so that funct3 is a
 * constant in each case.
 */
#define KEY(opcode, funct3) ((opcode) | (funct3) << 7)
#define ARM(opcode, funct3, function, flag) \
    case KEY(opcode, funct3):               \
        return function(tpc, x, insn, funct3, flag);
#define ARMS(opcode, function, flag) \
    ARM(opcode, 0, function, flag)   \
    ARM(opcode, 1, function, flag)   \
    ARM(opcode, 2, function, flag)   \
    ARM(opcode, 3, function, flag)   \
    ARM(opcode, 4, function, flag)   \
    ARM(opcode, 5, function, flag)   \
    ARM(opcode, 6, function, flag)   \
    ARM(opcode, 7, function, flag)
/* clang-format off */
#define ANY_FUNCT3(opcode) \
    KEY(opcode, 0) \
    : case KEY(opcode, 1) \
    : case KEY(opcode, 2) \
    : case KEY(opcode, 3) \
    : case KEY(opcode, 4) \
    : case KEY(opcode, 5) \
    : case KEY(opcode, 6) \
    : case KEY(opcode, 7)
/* clang-format on */

/* *@next is the address after the instruction, until a jump changes it. */
static ALWAYS_INLINE bool branch(const struct qnpu_tpc *tpc, const uint64_t *x,
                                 uint32_t insn, unsigned funct3, uint64_t *next)
{
    if (funct3 == 2 || funct3 == 3) {
        return qnpu_tpc_illegal(tpc, insn);
    }
    if (is_taken(funct3, x[QNPU_RS1(insn)], x[QNPU_RS2(insn)])) {
        *next += imm_b(insn) - 4;
    }
    return true;
}

/* An instruction that may take long sets *@stop to end the burst. */
static ALWAYS_INLINE bool execute(const struct qnpu_tpc *tpc, uint64_t *x,
                                  uint32_t insn, uint64_t *next, bool *stop)
{
    uint64_t target;

    switch (KEY(QNPU_OPCODE(insn), QNPU_FUNCT3(insn))) {
        ARMS(QNPU_RV_OP, op_register, false)
        ARMS(QNPU_RV_OP_32, op_register, true)
        ARMS(QNPU_RV_OP_IMM, op_immediate, false)
        ARMS(QNPU_RV_OP_IMM_32, op_immediate, true)
        ARMS(QNPU_RV_LOAD, load, false)
        ARM(QNPU_RV_LOAD_FP, 2, load, true)
        ARMS(QNPU_RV_STORE, store, false)
        ARM(QNPU_RV_STORE_FP, 2, store, true)
        ARMS(QNPU_RV_BRANCH, branch, next)
    case ANY_FUNCT3(QNPU_RV_LUI):
        x[QNPU_RD(insn)] = imm_u(insn);
        return true;
    case ANY_FUNCT3(QNPU_RV_AUIPC):
        x[QNPU_RD(insn)] = *next - 4 + imm_u(insn);
        return true;
    case ANY_FUNCT3(QNPU_RV_JAL):
        x[QNPU_RD(insn)] = *next;
        *next += imm_j(insn) - 4;
        return true;
    case KEY(QNPU_RV_JALR, 0):
        target = (x[QNPU_RS1(insn)] + imm_i(insn)) & ~UINT64_C(1);
        x[QNPU_RD(insn)] = *next;
        *next = target;
        return true;
    case KEY(QNPU_RV_MISC_MEM, 0):
        return true;
    case ANY_FUNCT3(QNPU_RV_SYSTEM):
        return op_system(tpc, insn);
    case ANY_FUNCT3(QNPU_RV_OP_FP):
    case ANY_FUNCT3(QNPU_RV_MADD):
    case ANY_FUNCT3(QNPU_RV_MSUB):
    case ANY_FUNCT3(QNPU_RV_NMSUB):
    case ANY_FUNCT3(QNPU_RV_NMADD):
        return qnpu_tpc_float(tpc, insn);
    case ANY_FUNCT3(QNPU_TILE_OPCODE):
    case ANY_FUNCT3(QNPU_TILE_OPCODE_BINARY):
    case ANY_FUNCT3(QNPU_TILE_OPCODE_TERNARY):
        *stop = true;
        tpc->core->pc = *next - 4;
        return qnpu_tpc_tile(tpc, insn);
    case ANY_FUNCT3(QNPU_TILE_OPCODE_INDEX):
        *stop = true;
        tpc->core->pc = *next - 4;
        return qnpu_tpc_index(tpc, insn);
    default:
        return qnpu_tpc_illegal(tpc, insn);
    }
}

static enum qnpu_progress run_burst(const struct qnpu_tpc *tpc)
{
    enum qnpu_progress progress = QNPU_PREEMPTED;
    struct qnpu_worker *worker = tpc->worker;
    const uint32_t *code = (const void *)tpc->image;
    uint64_t code_words = tpc->image_size / 4;
    uint64_t *x = tpc->core->x, pc = tpc->core->pc;
    unsigned count = 0;
    bool stop = false;

    while (count < BURST && !stop) {
        uint64_t offset = pc - QNPU_TPC_IMAGE_BASE, next = pc + 4;
        /* The rotation puts a misaligned address out of range too. */
        uint64_t word = offset >> 2 | offset << 62;

        if (word >= code_words) {
            progress =
                !pc || qnpu_tpc_outside(tpc, pc) ? QNPU_DONE : QNPU_FAILED;
            break;
        }
        count++;
        if (!execute(tpc, x, __atomic_load_n(&code[word], __ATOMIC_RELAXED),
                     &next, &stop)) {
            progress = QNPU_FAILED;
            break;
        }
        x[0] = 0;
        pc = next;
    }
    if (progress == QNPU_FAILED) {
        worker->mmu.trap.pc = pc;
    }
    tpc->core->pc = pc;
    worker->work += INSTRUCTION_NS * count;
    worker->counters[QNPU_COUNTER_TPC_INSTRUCTIONS] += count;
    tpc->core->tally.sums[QNPU_TALLY_INSTRUCTIONS] += count;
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

/* SPDX-License-Identifier: MIT */
/* Decodes RV64IMF, and tells the tile instructions from it. */
#include "decode.h"

#include "tpc.h"

#define FUNCT7_MULDIV 0x01
#define FUNCT7_ALTERNATE 0x20
#define FUNCT3_WORD 2
#define ROUND_DYNAMIC 7

/* Instruction bit 31, copied to every bit from @from up. */
static uint32_t sign_from(uint32_t insn, unsigned from)
{
    return (uint32_t)((int32_t)insn >> 31) << from;
}

static uint32_t immediate_of(uint32_t insn)
{
    switch (QNPU_OPCODE(insn)) {
    case QNPU_RV_STORE:
    case QNPU_RV_STORE_FP:
        return sign_from(insn, 12) | QNPU_FUNCT7(insn) << 5 | QNPU_RD(insn);
    case QNPU_RV_LUI:
    case QNPU_RV_AUIPC:
        return insn & 0xfffff000;
    case QNPU_RV_BRANCH:
        return sign_from(insn, 12) | (insn << 4 & 0x800) |
               (insn >> 20 & 0x7e0) | (insn >> 7 & 0x1e);
    case QNPU_RV_JAL:
        return sign_from(insn, 20) | (insn & 0xff000) | (insn >> 9 & 0x800) |
               (insn >> 20 & 0x7fe);
    default:
        return sign_from(insn, 12) | insn >> 20;
    }
}

static unsigned register_kind(unsigned funct3, unsigned funct7, bool word)
{
    unsigned kind = (word ? QNPU_DO_OP_32 : QNPU_DO_OP) + funct3;
    bool has_alternate = funct3 == 0 || funct3 == 5;

    if (funct7 == 0 && (!word || has_alternate || funct3 == 1)) {
        return kind;
    }
    if (funct7 == FUNCT7_ALTERNATE && has_alternate) {
        return kind + QNPU_DO_ALTERNATE;
    }
    if (funct7 == FUNCT7_MULDIV && (!word || !funct3 || funct3 >= 4)) {
        return (word ? QNPU_DO_MULDIV_32 : QNPU_DO_MULDIV) + funct3;
    }
    return QNPU_DO_ILLEGAL;
}

static unsigned immediate_kind(unsigned funct3, unsigned funct7, bool word)
{
    unsigned kind = (word ? QNPU_DO_IMM_32 : QNPU_DO_IMM) + funct3;

    if (funct3 != 1 && funct3 != 5) {
        return word && funct3 ? QNPU_DO_ILLEGAL : kind;
    }
    /* The count of a 64-bit shift takes the lowest bit of funct7. */
    funct7 &= word ? ~0U : ~1U;
    if (funct3 == 5 && funct7 == FUNCT7_ALTERNATE) {
        return kind + QNPU_DO_ALTERNATE;
    }
    return funct7 ? QNPU_DO_ILLEGAL : kind;
}

static unsigned float_kind(uint32_t insn)
{
    if (QNPU_FUNCT2(insn) ||
        (QNPU_FUNCT3(insn) && QNPU_FUNCT3(insn) != ROUND_DYNAMIC)) {
        return QNPU_DO_FLOAT;
    }
    switch (QNPU_OPCODE(insn)) {
    case QNPU_RV_MADD:
        return QNPU_DO_FMADD;
    case QNPU_RV_NMSUB:
        return QNPU_DO_FNMSUB;
    case QNPU_RV_OP_FP:
        return QNPU_RS3(insn) < 4 ? QNPU_DO_FADD + QNPU_RS3(insn)
                                  : QNPU_DO_FLOAT;
    default:
        return QNPU_DO_FLOAT;
    }
}

/* Arithmetic has no effect but on rd, so the interpreter never sees rd = 0. */
static unsigned writing(uint32_t insn, unsigned kind)
{
    return kind == QNPU_DO_ILLEGAL || QNPU_RD(insn) ? kind : QNPU_DO_NOTHING;
}

static unsigned kind_of(uint32_t insn)
{
    unsigned opcode = QNPU_OPCODE(insn), funct3 = QNPU_FUNCT3(insn),
             funct7 = QNPU_FUNCT7(insn);

    switch (opcode) {
    case QNPU_RV_OP:
    case QNPU_RV_OP_32:
        return writing(insn,
                       register_kind(funct3, funct7, opcode == QNPU_RV_OP_32));
    case QNPU_RV_OP_IMM:
    case QNPU_RV_OP_IMM_32:
        return writing(
            insn, immediate_kind(funct3, funct7, opcode == QNPU_RV_OP_IMM_32));
    case QNPU_RV_LUI:
        return writing(insn, QNPU_DO_IMM);
    case QNPU_RV_AUIPC:
        return writing(insn, QNPU_DO_AUIPC);
    case QNPU_RV_LOAD:
        return funct3 < 7 ? QNPU_DO_LOAD + funct3 : QNPU_DO_ILLEGAL;
    case QNPU_RV_STORE:
        return funct3 < 4 ? QNPU_DO_STORE + funct3 : QNPU_DO_ILLEGAL;
    case QNPU_RV_LOAD_FP:
        return funct3 == FUNCT3_WORD ? QNPU_DO_FLW : QNPU_DO_ILLEGAL;
    case QNPU_RV_STORE_FP:
        return funct3 == FUNCT3_WORD ? QNPU_DO_FSW : QNPU_DO_ILLEGAL;
    case QNPU_RV_BRANCH:
        return funct3 / 2 != 1 ? QNPU_DO_BRANCH + funct3 : QNPU_DO_ILLEGAL;
    case QNPU_RV_JAL:
        return QNPU_DO_JAL;
    case QNPU_RV_JALR:
        return funct3 ? QNPU_DO_ILLEGAL : QNPU_DO_JALR;
    case QNPU_RV_MISC_MEM:
        return funct3 ? QNPU_DO_ILLEGAL : QNPU_DO_NOTHING;
    case QNPU_RV_SYSTEM:
        return QNPU_DO_SYSTEM;
    case QNPU_RV_OP_FP:
    case QNPU_RV_MADD:
    case QNPU_RV_MSUB:
    case QNPU_RV_NMSUB:
    case QNPU_RV_NMADD:
        return float_kind(insn);
    case QNPU_TILE_OPCODE:
        if (funct3 != QNPU_TILE_LENGTH) {
            return QNPU_DO_TILE;
        }
        return funct7 & ~(QNPU_SHAPE_WIDE | QNPU_SHAPE_ROWS) ? QNPU_DO_ILLEGAL
                                                             : QNPU_DO_SHAPE;
    case QNPU_TILE_OPCODE_BINARY:
    case QNPU_TILE_OPCODE_TERNARY:
        return QNPU_DO_TILE;
    case QNPU_TILE_OPCODE_INDEX:
        return QNPU_DO_INDEX;
    default:
        return QNPU_DO_ILLEGAL;
    }
}

struct qnpu_decoded qnpu_tpc_decode(uint32_t word)
{
    return (struct qnpu_decoded){
        .word = word,
        .immediate = (int32_t)immediate_of(word),
        .kind = kind_of(word),
        .rd = QNPU_RD(word),
        /* lui runs as an addition to register zero. */
        .rs1 = QNPU_OPCODE(word) == QNPU_RV_LUI ? 0 : QNPU_RS1(word),
        .rs2 = QNPU_RS2(word),
    };
}

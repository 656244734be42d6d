/* SPDX-License-Identifier: MIT */
/* Disassembles RV64IMF and the tile instructions. */
#include "compiler/text/tpc_code.h"

#include <stdbool.h>
#include <string.h>

#include "qnpu/tpc_index.h"
#include "qnpu/tpc_scan.h"

#define X_NAMES                                                         \
    "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 " \
    "s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6"
#define UNARY_NAMES                                                         \
    "copy neg abs recip sqrt rsqrt exp log sin cos tanh erf sigmoid floor " \
    "ceil round to_float to_int expm1 log1p tan cbrt erfc trunc clz "       \
    "popcount uint_to_float to_uint round_bf16 round_f16 widen_float "      \
    "widen_int widen_uint narrow_float narrow_float_odd narrow_int "        \
    "narrow_int_to_float narrow_uint_to_float spread_rows spread_columns"
#define BINARY_NAMES                                                       \
    "add sub mul div min max eq lt le iadd isub imul imin imax ieq ilt "   \
    "ile and or xor shl shr sar idiv irem udiv urem umin umax ult ule ne " \
    "ine rem pow atan2"
#define REDUCE_NAMES \
    "sum min max argmax isum product iproduct imin imax umin umax and or xor"

_Static_assert(QNPU_UNARY_END == 40 && QNPU_BINARY_END == 36 &&
                   QNPU_TERNARY_END == 2 && QNPU_REDUCE_END == 14 &&
                   QNPU_GENERATE_END == 1 && QNPU_MME_END == 3,
               "a new operation needs its name here");

/* The bits that choose among the instructions of one opcode. */
#define F3(value) ((uint32_t)(value) << 12)
#define F7(value) ((uint32_t)(value) << 25)
#define RS2(value) ((uint32_t)(value) << 20)
#define ALL_F3 F3(7)
#define ALL_F7 F7(127)

/* Which field indexes an entry's names. */
enum selector {
    ONLY,
    BY_F3,
    BY_F7,
    BY_F6,   /* funct7 without its top bit */
    BY_SCAN, /* funct7 without the flags of a scan */
    BY_F2,
    BY_RS2
};

/*
 * In @operands, d, 1, 2 and 3 are integer registers, and D, A, B and C float
 * ones. x, y and z are rs1 to rs3 of a tile instruction, in brackets unless
 * they are scalars. i, s, b, u, j and h are immediates, and 7 is funct7.
 */
static const struct form {
    uint32_t match, mask;
    enum selector selector;
    const char *prefix, *names, *operands;
} forms[] = {
    { 0x37, 0, ONLY, "", "lui", "d,u" },
    { 0x17, 0, ONLY, "", "auipc", "d,u" },
    { 0x6f, 0, ONLY, "", "jal", "d,j" },
    { 0x67, ALL_F3, ONLY, "", "jalr", "d,i(1)" },
    { 0x63, 0, BY_F3, "", "beq bne - - blt bge bltu bgeu", "1,2,b" },
    { 0x03, 0, BY_F3, "", "lb lh lw ld lbu lhu lwu", "d,i(1)" },
    { 0x23, 0, BY_F3, "", "sb sh sw sd", "2,s(1)" },
    { 0x13, 0, BY_F3, "", "addi - slti sltiu xori - ori andi", "d,1,i" },
    { 0x13, F7(126), BY_F3, "", "- slli - - - srli", "d,1,h" },
    { 0x13 | F7(32), F7(126), BY_F3, "", "- - - - - srai", "d,1,h" },
    { 0x1b, 0, BY_F3, "", "addiw", "d,1,i" },
    { 0x1b, ALL_F7, BY_F3, "", "- slliw - - - srliw", "d,1,h" },
    { 0x1b | F7(32), ALL_F7, BY_F3, "", "- - - - - sraiw", "d,1,h" },
    { 0x33, ALL_F7, BY_F3, "", "add sll slt sltu xor srl or and", "d,1,2" },
    { 0x33 | F7(32), ALL_F7, BY_F3, "", "sub - - - - sra", "d,1,2" },
    { 0x33 | F7(1), ALL_F7, BY_F3, "",
      "mul mulh mulhsu mulhu div divu rem remu", "d,1,2" },
    { 0x3b, ALL_F7, BY_F3, "", "addw sllw - - - srlw", "d,1,2" },
    { 0x3b | F7(32), ALL_F7, BY_F3, "", "subw - - - - sraw", "d,1,2" },
    { 0x3b | F7(1), ALL_F7, BY_F3, "", "mulw - - - divw divuw remw remuw",
      "d,1,2" },
    { 0x0f, ALL_F3, ONLY, "", "fence", "" },
    { 0x73, ALL_F7 | 0xfff80, BY_RS2, "", "ecall ebreak", "" },
    { 0x07, 0, BY_F3, "", "- - flw", "D,i(1)" },
    { 0x27, 0, BY_F3, "", "- - fsw", "B,s(1)" },
    { 0x43, F7(3), ONLY, "", "fmadd.s", "D,A,B,C" },
    { 0x47, F7(3), ONLY, "", "fmsub.s", "D,A,B,C" },
    { 0x4b, F7(3), ONLY, "", "fnmsub.s", "D,A,B,C" },
    { 0x4f, F7(3), ONLY, "", "fnmadd.s", "D,A,B,C" },
    { 0x53, 0, BY_F7, "", "fadd.s - - - fsub.s - - - fmul.s - - - fdiv.s",
      "D,A,B" },
    { 0x53 | F7(0x10), ALL_F7, BY_F3, "", "fsgnj.s fsgnjn.s fsgnjx.s",
      "D,A,B" },
    { 0x53 | F7(0x14), ALL_F7, BY_F3, "", "fmin.s fmax.s", "D,A,B" },
    { 0x53 | F7(0x2c), ALL_F7, BY_RS2, "", "fsqrt.s", "D,A" },
    { 0x53 | F7(0x50), ALL_F7, BY_F3, "", "fle.s flt.s feq.s", "d,A,B" },
    { 0x53 | F7(0x60), ALL_F7, BY_RS2, "fcvt.", "w.s wu.s l.s lu.s", "d,A" },
    { 0x53 | F7(0x68), ALL_F7, BY_RS2, "fcvt.", "s.w s.wu s.l s.lu", "D,1" },
    { 0x53 | F7(0x70), ALL_F7 | RS2(31), BY_F3, "", "fmv.x.w fclass.s", "d,A" },
    { 0x53 | F7(0x78), ALL_F7 | RS2(31), BY_F3, "", "fmv.w.x", "D,1" },
#define TILE(kind) QNPU_TILE_OPCODE | F3(QNPU_TILE_##kind), ALL_F3
    { TILE(LENGTH), BY_F7, "tile.", "length length.wide", "1" },
    { TILE(LENGTH), BY_F7, "tile.", "- - shape shape.wide", "1,2" },
    { TILE(LOAD), ONLY, "tile.", "load", "(d),1,(2),7" },
    { TILE(STORE), ONLY, "tile.", "store", "(d),1,(2),7" },
    { TILE(UNARY), BY_F7, "tile.", UNARY_NAMES, "(d),(1)" },
    { TILE(REDUCE), BY_F7, "tile.reduce.", REDUCE_NAMES, "(d),(1)" },
    { QNPU_TILE_OPCODE | F3(QNPU_TILE_REDUCE) | F7(QNPU_TILE_COLUMNS),
      ALL_F3 | F7(QNPU_TILE_COLUMNS), BY_F6, "tile.reduce.columns.",
      REDUCE_NAMES, "(d),(1)" },
#define SCAN(flags, prefix)                                                  \
    {                                                                        \
        QNPU_TILE_OPCODE | F3(QNPU_TILE_SCAN) | F7(flags),                   \
            ALL_F3 | F7(QNPU_TILE_COLUMNS | QNPU_SCAN_REVERSE), BY_SCAN,     \
            prefix, "sum product min max isum iproduct imin imax umin umax", \
            "(d),(1),(2)"                                                    \
    }
    SCAN(0, "tile.scan."),
    SCAN(QNPU_SCAN_REVERSE, "tile.scan.reverse."),
    SCAN(QNPU_TILE_COLUMNS, "tile.scan.columns."),
    SCAN(QNPU_TILE_COLUMNS | QNPU_SCAN_REVERSE, "tile.scan.columns.reverse."),
    { TILE(GENERATE), BY_F7, "tile.", "ramp", "(d),1,2" },
    { TILE(MME), BY_F7, "tile.mme.", "gemm - quantized", "(1)" },
    { TILE(MME), BY_F7, "tile.mme.", "- wait", "" },
    { QNPU_TILE_OPCODE_BINARY, 0, BY_F7, "tile.", BINARY_NAMES, "(d),x,y" },
    { QNPU_TILE_OPCODE_TERNARY, 0, BY_F2, "tile.", "fma select", "(d),x,y,z" },
#define INDEX(op) QNPU_TILE_OPCODE_INDEX | F3(QNPU_INDEX_##op), ALL_F3
#define BOUNDS_NAMES "fail skip clamp wrap"
    { INDEX(GATHER), BY_F2, "tile.gather.", BOUNDS_NAMES, "(d),1,(2),(3)" },
    { INDEX(SCATTER), BY_F2, "tile.scatter.", BOUNDS_NAMES, "(d),1,(2),(3)" },
    { INDEX(UPDATE), BY_F2, "tile.update.", BOUNDS_NAMES, "(d),1,(2),(3)" },
    { INDEX(SORT), BY_F2, "tile.", "sort", "(d),(1)" },
    { INDEX(MERGE), BY_F2, "tile.", "merge", "(d),(1),2" },
    { INDEX(COMPACT), BY_F2, "tile.", "compact", "(d),(1),(2),(3)" },
    { INDEX(REVERSE), BY_F2, "tile.", "reverse", "(d)" },
};

static uint32_t bits(uint32_t word, unsigned low, unsigned count)
{
    return word >> low & ((1U << count) - 1);
}

/* Writes name number @index of a list, unless it is missing or is a dash. */
static bool write_name(FILE *out, const char *prefix, const char *names,
                       unsigned index)
{
    for (; index > 0 && *names; index--) {
        names += strcspn(names, " ");
        names += *names == ' ';
    }
    if (!*names || *names == '-') {
        return false;
    }
    fprintf(out, "%s%.*s", prefix, (int)strcspn(names, " "), names);
    return true;
}

static void write_operand(FILE *out, char letter, uint32_t word,
                          uint32_t address)
{
    static const char registers[] = "d123DABC_xyz";
    static const unsigned places[] = { 7, 15, 20, 27 };
    const char *found = strchr(registers, letter);
    uint32_t sign = word >> 31 ? UINT32_MAX : 0;

    if (found) {
        unsigned field = (found - registers) % 4,
                 kind = (found - registers) / 4;
        unsigned number = bits(word, places[field], 5);
        bool tile = kind == 2 && !bits(word, 11 + field, 1);

        if (kind == 1) {
            fprintf(out, "f%u", number);
        } else {
            write_name(out, tile ? "(" : "", X_NAMES, number);
            fputs(tile ? ")" : "", out);
        }
        return;
    }
    switch (letter) {
    case 'i':
        fprintf(out, "%d", (int32_t)(sign << 12 | word >> 20));
        break;
    case 's':
        fprintf(
            out, "%d",
            (int32_t)(sign << 12 | bits(word, 25, 7) << 5 | bits(word, 7, 5)));
        break;
    case 'b':
        fprintf(out, "%#x",
                address + (sign << 12 | bits(word, 7, 1) << 11 |
                           bits(word, 25, 6) << 5 | bits(word, 8, 4) << 1));
        break;
    case 'j':
        fprintf(out, "%#x",
                address + (sign << 20 | bits(word, 12, 8) << 12 |
                           bits(word, 20, 1) << 11 | bits(word, 21, 10) << 1));
        break;
    case 'u':
        fprintf(out, "%#x", word >> 12);
        break;
    case 'h':
        fprintf(out, "%u", bits(word, 20, 6));
        break;
    case '7':
        fprintf(out, "%u", word >> 25);
        break;
    default:
        fprintf(out, "%c%s", letter, letter == ',' ? " " : "");
        break;
    }
}

void write_tpc_instruction(FILE *out, uint32_t word, uint32_t address)
{
    const unsigned indices[] = {
        [BY_F3] = bits(word, 12, 3),   [BY_F7] = bits(word, 25, 7),
        [BY_SCAN] = bits(word, 25, 5), [BY_F6] = bits(word, 25, 6),
        [BY_F2] = bits(word, 25, 2),   [BY_RS2] = bits(word, 20, 5),
    };

    for (size_t i = 0; i < sizeof(forms) / sizeof(*forms); i++) {
        const struct form *form = &forms[i];

        if ((word & (form->mask | 0x7f)) == form->match &&
            write_name(out, form->prefix, form->names,
                       indices[form->selector])) {
            fputs(*form->operands ? " " : "", out);
            for (const char *letter = form->operands; *letter; letter++) {
                write_operand(out, *letter, word, address);
            }
            return;
        }
    }
    fprintf(out, ".word 0x%08x", word);
}

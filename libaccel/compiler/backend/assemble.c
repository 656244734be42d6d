/* SPDX-License-Identifier: MIT */
/*
 * Assigns local memory to the steps of a tile program, and writes their
 * instructions.
 *
 * A step whose value is constant along a row is *uniform*: it takes one lane,
 * and is passed to other steps in a register.
 */
#include "compiler/backend/assemble.h"

#include <stdlib.h>

/* Local memory: the coordinates, a lane for each step, and then the tiles. */
#define COORDINATES QNPU_TPC_LOCAL_BASE
#define UNIFORMS (COORDINATES + 64)
#define TILES (QNPU_TPC_LOCAL_BASE + 4096)
#define TILE_LANES ((QNPU_TPC_LOCAL_SIZE - 4096) / 4)
_Static_assert(UNIFORMS + 4 * TILE_PROGRAM_MAX_STEPS <= TILES, "no room");

/* Long enough to hide the scalar work, short enough for the host's L1 cache. */
#define PREFERRED_LANES 2048
#define LANES_PER_CACHE_LINE 16

enum reg {
    ZERO = 0,
    RA = 1,
    /* rs1 to rs3 of the current instruction, then its rd. */
    OPERAND = 5,
    DESTINATION = 8,
    SCRATCH = 9,
    INDEX = 10, /* a0 to a4 */
    AT = 15,
    LANES = 16,
    ONE = 17,
};

enum opcode {
    RV_LOAD = 0x03,
    RV_OP_IMM = 0x13,
    RV_OP_IMM_32 = 0x1b,
    RV_STORE = 0x23,
    RV_OP = 0x33,
    RV_LUI = 0x37,
    RV_BRANCH = 0x63,
    RV_JALR = 0x67,
};

enum {
    WIDTH_32 = 2,
    WIDTH_64 = 3,
    BRANCH_GE = 5
};
enum {
    FUNCT7_MUL = 0x01,
    FUNCT7_SUB = 0x20
};

struct place {
    bool uniform;
    unsigned last_use;
    /* Used only if the step is not uniform. */
    unsigned tile;
};

struct assembler {
    const struct tile_program *program;
    struct tile_code *code;
    enum accel_status status;
    struct place places[TILE_PROGRAM_MAX_STEPS];
    unsigned tile_count;
    /* Holds a uniform step that is broadcast to a whole row. */
    unsigned spare_tile;
    /* The register from which the current tile length was set. */
    enum reg length;
};

int64_t tile_lanes_for(unsigned tiles)
{
    int64_t lanes = TILE_LANES / (tiles ? tiles : 1);

    lanes -= lanes % LANES_PER_CACHE_LINE;
    return lanes < QNPU_TILE_MAX_LENGTH ? lanes : QNPU_TILE_MAX_LENGTH;
}

static void put(struct assembler *as, uint32_t word)
{
    if (as->status == ACCEL_OK) {
        as->status = array_push(&as->code->words, &word);
    }
}

static void r_type(struct assembler *as, unsigned opcode, unsigned funct3,
                   unsigned funct7, unsigned rd, unsigned rs1, unsigned rs2)
{
    put(as,
        opcode | rd << 7 | funct3 << 12 | rs1 << 15 | rs2 << 20 | funct7 << 25);
}

static void i_type(struct assembler *as, unsigned opcode, unsigned funct3,
                   unsigned rd, unsigned rs1, uint32_t immediate)
{
    put(as, opcode | rd << 7 | funct3 << 12 | rs1 << 15 | immediate << 20);
}

static void s_type(struct assembler *as, unsigned width, unsigned base,
                   unsigned source, uint32_t offset)
{
    r_type(as, RV_STORE, width, offset >> 5 & 0x7f, offset & 0x1f, base,
           source);
}

/* Loads all but the low 12 bits, and returns the register to add those to. */
static enum reg load_upper(struct assembler *as, enum reg reg, uint32_t value)
{
    uint32_t upper = (value + 0x800) & ~0xfffU;

    if (upper == 0) {
        return ZERO;
    }
    put(as, RV_LUI | reg << 7 | upper);
    return reg;
}

static void load_immediate(struct assembler *as, enum reg reg, uint32_t value)
{
    enum reg upper = load_upper(as, reg, value);

    if (upper == ZERO || value & 0xfff) {
        i_type(as, RV_OP_IMM_32, 0, reg, upper, value);
    }
}

static void load_memory(struct assembler *as, enum reg reg, unsigned width,
                        uint32_t address)
{
    i_type(as, RV_LOAD, width, reg, load_upper(as, reg, address), address);
}

static void set_length(struct assembler *as, enum reg length)
{
    if (as->length != length) {
        as->length = length;
        r_type(as, QNPU_TILE_OPCODE, QNPU_TILE_LENGTH, 0, 0, length, 0);
    }
}

static uint32_t tile_address(const struct assembler *as, unsigned tile)
{
    return TILES + tile * as->code->lanes * 4;
}

static uint32_t address_of(const struct assembler *as, unsigned step)
{
    const struct place *place = &as->places[step];

    return place->uniform ? UNIFORMS + 4 * step : tile_address(as, place->tile);
}

/* The address of the argument's low 32 bits, which serve as a lane in place. */
#define ROW_LENGTH                                               \
    (QNPU_TPC_LAUNCH_BASE + offsetof(struct qnpu_launch, args) + \
     TILE_ARG_ROW_LENGTH * sizeof(uint64_t))

/* Loads a uniform step's value, or any other step's address. */
static void load_operand(struct assembler *as, enum reg reg, unsigned step)
{
    const struct tile_step *source = &as->program->steps[step];

    if (source->kind == STEP_IMMEDIATE) {
        load_immediate(as, reg, source->code);
    } else if (source->kind == STEP_LENGTH) {
        load_memory(as, reg, WIDTH_32, ROW_LENGTH);
    } else if (as->places[step].uniform) {
        load_memory(as, reg, WIDTH_32, address_of(as, step));
    } else {
        load_immediate(as, reg, address_of(as, step));
    }
}

/* The address of a step's lanes, as many as the tile length says. */
static void load_tile(struct assembler *as, enum reg reg, unsigned step)
{
    if (!as->places[step].uniform) {
        load_operand(as, reg, step);
        return;
    }
    load_operand(as, SCRATCH, step);
    load_immediate(as, reg,
                   as->length == ONE ? address_of(as, step)
                                     : tile_address(as, as->spare_tile));
    r_type(as, QNPU_TILE_OPCODE, QNPU_TILE_GENERATE, QNPU_GENERATE_RAMP, reg,
           SCRATCH, ZERO);
}

static void transfer(struct assembler *as, enum qnpu_tile_class direction,
                     uint32_t tensor)
{
    /* If the row is empty, the one lane of a broadcast row does not exist. */
    bool clipped = as->program->reduces && as->length == ONE;

    load_immediate(as, OPERAND, tensor);
    r_type(as, QNPU_TILE_OPCODE, direction, clipped ? QNPU_TILE_CLIPPED : 0,
           DESTINATION, OPERAND, AT);
}

/* Loads the operands, and returns the mask of those that are scalars. */
static unsigned load_operands(struct assembler *as,
                              const struct tile_step *step)
{
    unsigned scalars = 0;

    for (unsigned i = 0; i < step->operand_count; i++) {
        load_operand(as, OPERAND + i, step->operands[i]);
        scalars |= as->places[step->operands[i]].uniform << i;
    }
    return scalars;
}

static void assemble_step(struct assembler *as, unsigned number)
{
    const struct tile_step *step = &as->program->steps[number];
    bool one_lane = as->places[number].uniform && step->kind != STEP_REDUCE;

    if (step->kind == STEP_IMMEDIATE || step->kind == STEP_LENGTH) {
        return;
    }
    set_length(as, one_lane ? ONE : LANES);
    load_immediate(as, DESTINATION, address_of(as, number));
    switch (step->kind) {
    case STEP_LOAD:
        transfer(as, QNPU_TILE_LOAD, step->code);
        break;
    case STEP_BINARY:
        r_type(as, QNPU_TILE_OPCODE_BINARY, load_operands(as, step), step->code,
               DESTINATION, OPERAND, OPERAND + 1);
        break;
    case STEP_TERNARY:
        r_type(as, QNPU_TILE_OPCODE_TERNARY, load_operands(as, step),
               (OPERAND + 2) << 2 | step->code, DESTINATION, OPERAND,
               OPERAND + 1);
        break;
    default:
        load_tile(as, OPERAND, step->operands[0]);
        r_type(as, QNPU_TILE_OPCODE,
               step->kind == STEP_UNARY ? QNPU_TILE_UNARY : QNPU_TILE_REDUCE,
               step->code, DESTINATION, OPERAND, ZERO);
        break;
    }
}

/*
 * AT = the coordinates of lane 0, LANES = min(lanes, what is left of the row).
 */
static void assemble_prologue(struct assembler *as)
{
    load_immediate(as, ONE, 1);
    load_immediate(as, AT, COORDINATES);
    load_immediate(as, LANES, as->code->lanes);
    r_type(as, RV_OP, 0, FUNCT7_MUL, INDEX, INDEX, LANES);
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        s_type(as, WIDTH_64, AT, INDEX + dim, dim * sizeof(uint64_t));
    }
    load_memory(as, SCRATCH, WIDTH_64, ROW_LENGTH);
    r_type(as, RV_OP, 0, FUNCT7_SUB, SCRATCH, SCRATCH, INDEX);
    /* Skips one instruction: an offset below 32 fits in the rd field. */
    r_type(as, RV_BRANCH, BRANCH_GE, 0, 8, SCRATCH, LANES);
    i_type(as, RV_OP_IMM, 0, LANES, SCRATCH, 0);
}

static bool is_uniform(const struct assembler *as, const struct tile_step *step)
{
    if (step->kind == STEP_LOAD) {
        return as->program->tensors[step->code].stride[0] == 0;
    }
    for (unsigned i = 0; i < step->operand_count; i++) {
        if (!as->places[step->operands[i]].uniform &&
            step->kind != STEP_REDUCE) {
            return false;
        }
    }
    return true;
}

static unsigned take_tile(struct assembler *as, bool *taken)
{
    unsigned tile = 0;

    while (taken[tile]) {
        tile++;
    }
    taken[tile] = true;
    if (tile >= as->tile_count) {
        as->tile_count = tile + 1;
    }
    return tile;
}

static bool spreads(const struct assembler *as, const struct tile_step *step)
{
    return step->kind == STEP_REDUCE && as->places[step->operands[0]].uniform;
}

/* An operand's tile is freed first, so that a step can work in place. */
static void place_steps(struct assembler *as)
{
    const struct tile_program *program = as->program;
    bool taken[TILE_PROGRAM_MAX_STEPS + 1] = { false };
    bool spare;

    for (unsigned s = 0; s < program->step_count; s++) {
        as->places[s] =
            (struct place){ is_uniform(as, &program->steps[s]), s, 0 };
        for (unsigned i = 0; i < program->steps[s].operand_count; i++) {
            as->places[program->steps[s].operands[i]].last_use = s;
        }
    }
    as->places[program->result].last_use = program->step_count;
    spare = as->places[program->result].uniform && !program->result_per_row;
    for (unsigned s = 0; s < program->step_count; s++) {
        const struct tile_step *step = &program->steps[s];

        for (unsigned i = 0; i < step->operand_count; i++) {
            const struct place *operand = &as->places[step->operands[i]];

            if (!operand->uniform && operand->last_use == s) {
                taken[operand->tile] = false;
            }
        }
        if (!as->places[s].uniform) {
            as->places[s].tile = take_tile(as, taken);
        }
        spare |= spreads(as, step);
    }
    as->spare_tile = as->tile_count;
    as->tile_count += spare;
}

enum accel_status tile_assemble(const struct tile_program *tiles,
                                int64_t longest_row, struct tile_code *code)
{
    struct assembler as = { .program = tiles, .code = code };

    place_steps(&as);

    *code = (struct tile_code){ .lanes = tile_lanes_for(as.tile_count) };
    if (tiles->reduces && longest_row > code->lanes) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "compile: %u rows of a fused reduction do not fit in "
                         "local memory; skip the pass fuse-elementwise",
                         as.tile_count);
    }
    if (!tiles->reduces && code->lanes > PREFERRED_LANES) {
        code->lanes = PREFERRED_LANES;
    }

    assemble_prologue(&as);
    for (unsigned step = 0; step < tiles->step_count; step++) {
        assemble_step(&as, step);
    }
    set_length(&as, tiles->result_per_row ? ONE : LANES);
    load_tile(&as, DESTINATION, tiles->result);
    transfer(&as, QNPU_TILE_STORE, 0);
    i_type(&as, RV_JALR, 0, ZERO, RA, 0);
    if (as.status != ACCEL_OK) {
        free(code->words.items);
    }
    return as.status;
}

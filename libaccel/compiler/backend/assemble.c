/* SPDX-License-Identifier: MIT */
/* Writes the instructions of a tile program. */
#include "compiler/backend/assemble.h"

#include <stdlib.h>

#include "compiler/backend/riscv.h"
#include "compiler/backend/tile_places.h"

/* Local memory: the coordinates, a spare cell, the cells, and the tiles. */
#define COORDINATES QNPU_TPC_LOCAL_BASE
#define SPARE_CELL (COORDINATES + 56)
#define CELLS (COORDINATES + 64)
/* Tiles start at a multiple of this, which one instruction can load. */
#define PAGE 4096
#define LANES_PER_CACHE_LINE 16

enum reg {
    ZERO = 0,
    RA = 1,
    /* rs1 to rs3 of the current instruction, then its rd. */
    OPERAND = 5,
    DESTINATION = 8,
    SCRATCH = 9,
    /* a0 to a4: the coordinates of the tile's first lane. */
    INDEX = 10,
    AT = 15,
    /* The tile's length, then its rows. */
    COUNT = 16,
    ONE = 18,
    LAUNCH = 19,
};

#define NO_SHAPE UINT32_MAX

struct assembler {
    const struct tile_program *program;
    struct tile_code *code;
    enum accel_status status;
    uint32_t tile_bytes;
    /* The instruction that set the current shape. */
    uint32_t shape;
    struct places places;
};

static int64_t lanes_in(size_t bytes, unsigned tiles, size_t lane_size)
{
    int64_t lanes = (int64_t)(bytes / lane_size / (tiles ? tiles : 1));

    lanes -= lanes % LANES_PER_CACHE_LINE;
    return lanes < QNPU_TILE_MAX_LENGTH ? lanes : QNPU_TILE_MAX_LENGTH;
}

int64_t tile_lanes_for(unsigned tiles)
{
    return lanes_in(QNPU_TPC_LOCAL_SIZE - PAGE, tiles, sizeof(uint32_t));
}

static uint32_t cell_address(unsigned cell)
{
    return CELLS + cell * sizeof(uint64_t);
}

static uint32_t first_tile(const struct places *places)
{
    return (cell_address(places->cell_count) + PAGE - 1) / PAGE * PAGE;
}

int64_t tile_capacity(const struct tile_program *tiles, bool has_rows)
{
    struct places places;

    tile_place_steps(tiles, has_rows, &places);
    return lanes_in(QNPU_TPC_LOCAL_BASE + QNPU_TPC_LOCAL_SIZE -
                        first_tile(&places),
                    places.tile_count, places.lane_size);
}

static void put(struct assembler *as, uint32_t word)
{
    if (as->status == ACCEL_OK) {
        as->status = array_push(as->code, &word);
    }
}

static void tile_insn(struct assembler *as, enum qnpu_tile_class class,
                      unsigned funct7, enum reg rd, enum reg rs1, enum reg rs2)
{
    put(as, rv_r_type(QNPU_TILE_OPCODE, class, funct7, rd, rs1, rs2));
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

/* The register gets @value, sign-extended. */
static void load_word(struct assembler *as, enum reg reg, uint32_t value)
{
    enum reg upper = load_upper(as, reg, value);

    if (upper == ZERO || value & 0xfff) {
        put(as, rv_i_type(RV_OP_IMM_32, RV_ADD, reg, upper, value));
    }
}

static void load_bits(struct assembler *as, enum reg reg,
                      const struct tile_step *step)
{
    uint64_t low = (uint64_t)(int32_t)step->bits;

    if (!dtype_is_wide(step->lane) || step->bits == low) {
        load_word(as, reg, low);
        return;
    }
    load_word(as, reg, (step->bits - low) >> 32);
    put(as, rv_i_type(RV_OP_IMM, RV_SLL, reg, reg, 32));
    if (low) {
        load_word(as, SCRATCH, low);
        put(as, rv_r_type(RV_OP, RV_ADD, 0, reg, reg, SCRATCH));
    }
}

static void load_arg(struct assembler *as, enum reg reg, unsigned arg)
{
    put(as, rv_i_type(RV_LOAD, RV_WIDTH_64, reg, LAUNCH,
                      offsetof(struct qnpu_launch, args[arg])));
}

/* Lanes for the rows alone are held as one row. */
static void set_shape(struct assembler *as, enum extent extent,
                      enum accel_dtype lane)
{
    static const enum reg lengths[] = { ONE, COUNT, COUNT + 1, COUNT };
    bool rows = extent == EXTENT_BOTH;
    uint32_t shape = rv_r_type(QNPU_TILE_OPCODE, QNPU_TILE_LENGTH,
                               (dtype_is_wide(lane) ? QNPU_SHAPE_WIDE : 0) |
                                   (rows ? QNPU_SHAPE_ROWS : 0),
                               0, lengths[extent], rows ? COUNT + 1 : ZERO);

    if (as->shape != shape) {
        as->shape = shape;
        put(as, shape);
    }
}

static uint32_t tile_address(const struct assembler *as, unsigned tile)
{
    return first_tile(&as->places) + tile * as->tile_bytes;
}

static uint32_t address_of(const struct assembler *as, unsigned step)
{
    const struct place *place =
        &as->places.steps[as->places.steps[step].holder];

    return place->extent ? tile_address(as, place->slot)
                         : cell_address(place->slot);
}

/* Whether it has no lanes in memory, but is made in a register at each use. */
static bool is_scalar(const struct tile_step *step)
{
    return step->kind == STEP_IMMEDIATE || step->kind == STEP_ARGUMENT ||
           step->kind == STEP_POSITION;
}

static const struct tile_step *holder_of(const struct assembler *as,
                                         unsigned step)
{
    return &as->program->steps[as->places.steps[step].holder];
}

/* Loads the value of a uniform step. */
static void load_value(struct assembler *as, enum reg reg, unsigned number)
{
    const struct tile_step *step = holder_of(as, number);
    uint32_t address = address_of(as, number);

    if (step->kind == STEP_IMMEDIATE) {
        load_bits(as, reg, step);
    } else if (step->kind == STEP_ARGUMENT) {
        load_arg(as, reg, step->bits);
    } else if (step->kind == STEP_POSITION) {
        put(as,
            rv_i_type(RV_OP_IMM, RV_ADD, reg, INDEX + as->program->reduced, 0));
    } else {
        enum reg base =
            address - COORDINATES < 0x800 ? AT : load_upper(as, reg, address);

        put(as, rv_i_type(RV_LOAD,
                          dtype_is_wide(step->lane) ? RV_WIDTH_64 : RV_WIDTH_32,
                          reg, base, address));
    }
}

/*
 * Loads the address of a step's lanes over all of @extent. If it has fewer,
 * they are spread over the next of the spare tiles.
 */
static void load_lanes(struct assembler *as, enum reg reg, unsigned step,
                       enum extent extent, unsigned *spares)
{
    enum extent own = as->places.steps[step].extent;

    if (own == extent && !is_scalar(holder_of(as, step))) {
        load_word(as, reg, address_of(as, step));
        return;
    }
    set_shape(as, extent, tile_lane(as->program, step));
    /* Only an instruction of one operand gets here for a uniform step. */
    if (own) {
        load_word(as, SCRATCH, address_of(as, step));
    } else {
        load_value(as, OPERAND + 1, step);
    }
    load_word(as, reg,
              extent ? tile_address(as, as->places.spare_tile + (*spares)++)
                     : SPARE_CELL);
    if (own) {
        tile_insn(as, QNPU_TILE_UNARY,
                  own == EXTENT_ROWS ? QNPU_UNARY_SPREAD_ROWS
                                     : QNPU_UNARY_SPREAD_COLUMNS,
                  reg, SCRATCH, ZERO);
    } else {
        tile_insn(as, QNPU_TILE_GENERATE, QNPU_GENERATE_RAMP, reg, OPERAND + 1,
                  ZERO);
    }
}

/* Moves the tile at DESTINATION. */
static void transfer(struct assembler *as, enum qnpu_tile_class direction,
                     unsigned tensor, enum extent extent)
{
    const struct tile_program *program = as->program;
    unsigned along =
        extent == EXTENT_BOTH ? QNPU_TILE_ROWS_ALONG(1) : extent == EXTENT_ROWS;

    /* If the row is empty, the one lane of a broadcast row does not exist. */
    if (program->mode == TILES_WHOLE_ROWS && !(extent & EXTENT_LENGTH)) {
        along += QNPU_TILE_CLIPPED;
    }
    load_word(as, OPERAND,
              __builtin_popcount(~program->indices & ((1U << tensor) - 1)));
    tile_insn(as, direction, along, DESTINATION, OPERAND, AT);
}

/* Such a layout has a stride of 1 in at most one dimension, and else of 0. */
static void assemble_index(struct assembler *as, const struct tile_step *step,
                           enum extent extent)
{
    load_arg(as, OPERAND, step->bits);
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        if (as->program->tensors[step->code].stride[dim]) {
            put(as, rv_r_type(RV_OP, RV_ADD, 0, OPERAND, OPERAND, INDEX + dim));
        }
    }
    tile_insn(as, QNPU_TILE_GENERATE, QNPU_GENERATE_RAMP, DESTINATION, OPERAND,
              extent ? ONE : ZERO);
}

/* Loads the operands, and returns the mask of those that are scalars. */
static unsigned load_operands(struct assembler *as,
                              const struct tile_step *step, enum extent extent)
{
    unsigned scalars = 0, spares = 0;

    for (unsigned i = 0; i < step->operand_count; i++) {
        if (step->operand_count == 1 ||
            as->places.steps[step->operands[i]].extent) {
            load_lanes(as, OPERAND + i, step->operands[i], extent, &spares);
        } else {
            load_value(as, OPERAND + i, step->operands[i]);
            scalars |= 1U << i;
        }
    }
    return scalars;
}

static void assemble_step(struct assembler *as, unsigned number)
{
    const struct tile_step *step = &as->program->steps[number];
    enum extent extent = working_extent(as->program, &as->places, number);

    if (!as->places.steps[number].live || is_scalar(step) ||
        step->kind == STEP_CARRIED) {
        return;
    }

    unsigned scalars = load_operands(as, step, extent);

    set_shape(as, extent, step->lane);
    load_word(as, DESTINATION, address_of(as, number));
    switch (step->kind) {
    case STEP_LOAD:
        transfer(as, QNPU_TILE_LOAD, step->code, extent);
        break;
    case STEP_INDEX:
        assemble_index(as, step, extent);
        break;
    case STEP_UNARY:
        tile_insn(as, QNPU_TILE_UNARY, step->code, DESTINATION, OPERAND, ZERO);
        break;
    case STEP_BINARY:
        put(as, rv_r_type(QNPU_TILE_OPCODE_BINARY, scalars, step->code,
                          DESTINATION, OPERAND, OPERAND + 1));
        break;
    case STEP_TERNARY:
        put(as, rv_r_type(QNPU_TILE_OPCODE_TERNARY, scalars,
                          (OPERAND + 2) << 2 | step->code, DESTINATION, OPERAND,
                          OPERAND + 1));
        break;
    default:
        tile_insn(as, QNPU_TILE_REDUCE,
                  step->code + (as->program->reduced ? QNPU_TILE_COLUMNS : 0),
                  DESTINATION, OPERAND, ZERO);
        break;
    }
}

static void store_coordinate(struct assembler *as, unsigned dim)
{
    put(as, rv_store_64(INDEX + dim, AT, dim * sizeof(uint64_t)));
}

/* Given a whole tile's size in COUNT, limits it to what is left of the domain.
 */
static void clip_count(struct assembler *as, unsigned dim)
{
    load_arg(as, SCRATCH, TILE_ARG_DOMAIN + dim);
    put(as, rv_r_type(RV_OP, RV_ADD, RV_SUB, SCRATCH, SCRATCH, INDEX + dim));
    put(as, rv_skip_if(RV_BGE, SCRATCH, COUNT + dim));
    put(as, rv_i_type(RV_OP_IMM, RV_ADD, COUNT + dim, SCRATCH, 0));
}

static void assemble_prologue(struct assembler *as)
{
    load_word(as, ONE, 1);
    load_word(as, AT, COORDINATES);
    load_word(as, LAUNCH, QNPU_TPC_LAUNCH_BASE);
    for (unsigned dim = 0; dim < QNPU_DIMS; dim++) {
        if (as->places.whole >> dim & 1) {
            load_arg(as, COUNT + dim, TILE_ARG_TILE + dim);
            put(as, rv_r_type(RV_OP, RV_ADD, RV_MUL, INDEX + dim, INDEX + dim,
                              COUNT + dim));
            clip_count(as, dim);
        }
        store_coordinate(as, dim);
    }
}

/* Gives each carried step its first value, or else its next. */
static void assemble_carries(struct assembler *as, bool first)
{
    for (unsigned s = 0; s < as->program->loop_end; s++) {
        const struct tile_step *step = &as->program->steps[s];

        if (step->kind != STEP_CARRIED) {
            continue;
        }
        set_shape(as, as->places.reduced, step->lane);
        load_word(as, DESTINATION, address_of(as, s));
        if (first) {
            load_bits(as, OPERAND, step);
        } else {
            load_word(as, OPERAND, address_of(as, step->operands[0]));
        }
        tile_insn(as, first ? QNPU_TILE_GENERATE : QNPU_TILE_UNARY,
                  first ? QNPU_GENERATE_RAMP : QNPU_UNARY_COPY, DESTINATION,
                  OPERAND, ZERO);
    }
}

static void assemble_loop(struct assembler *as)
{
    unsigned dim = as->program->reduced;

    assemble_carries(as, true);

    size_t top = as->code->count;

    put(as, rv_skip_if(RV_BLT, ZERO, COUNT + dim));
    put(as, 0);
    as->shape = NO_SHAPE;
    for (unsigned step = 0; step < as->program->loop_end; step++) {
        assemble_step(as, step);
    }
    assemble_carries(as, false);
    put(as, rv_r_type(RV_OP, RV_ADD, 0, INDEX + dim, INDEX + dim, COUNT + dim));
    store_coordinate(as, dim);
    clip_count(as, dim);
    put(as, rv_jump((int32_t)(top - as->code->count)));
    if (as->status == ACCEL_OK) {
        as->code->items[top + 1] =
            rv_jump((int32_t)(as->code->count - top - 1));
    }
    as->shape = NO_SHAPE;
    put(as, rv_store_64(ZERO, AT, dim * sizeof(uint64_t)));
}

enum accel_status tile_assemble(const struct tile_program *tiles, bool has_rows,
                                int64_t lanes, struct tile_code *code)
{
    struct assembler as;
    unsigned spares = 0;

    as.program = tiles;
    as.code = code;
    as.status = ACCEL_OK;
    as.shape = NO_SHAPE;
    tile_place_steps(tiles, has_rows, &as.places);
    lanes += -lanes & (LANES_PER_CACHE_LINE - 1);
    as.tile_bytes = lanes * as.places.lane_size;

    enum extent stored =
        tiles->result_is_reduced ? as.places.reduced : as.places.whole;

    assemble_prologue(&as);
    if (tiles->loop_end) {
        assemble_loop(&as);
    }
    for (unsigned step = tiles->loop_end; step < tiles->step_count; step++) {
        assemble_step(&as, step);
    }
    load_lanes(&as, DESTINATION, tiles->result, stored, &spares);
    set_shape(&as, stored, tile_lane(tiles, tiles->result));
    transfer(&as, QNPU_TILE_STORE, 0, stored);
    put(&as, rv_i_type(RV_JALR, 0, ZERO, RA, 0));
    if (as.status != ACCEL_OK) {
        free(code->items);
    }
    return as.status;
}

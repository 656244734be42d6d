/* SPDX-License-Identifier: MIT */
/* Adds steps to a tile program. */
#include "compiler/backend/tile_program.h"

void tile_start(struct tile_program *tiles, struct layout result)
{
    tiles->mode = TILES_ELEMENTWISE;
    tiles->reduced = tiles->step_count = tiles->loop_end = tiles->indices = 0;
    tiles->result_is_reduced = false;
    tiles->tensors[0] = result;
    tiles->tensor_count = 1;
    tiles->arg_count = TILE_ARG_FREE;
}

static unsigned add_step(struct tile_program *tiles, struct tile_step step)
{
    tiles->steps[tiles->step_count] = step;
    return tiles->step_count++;
}

unsigned tile_bits(struct tile_program *tiles, enum accel_dtype lane,
                   uint64_t bits)
{
    return add_step(tiles,
                    (struct tile_step){ STEP_IMMEDIATE, lane, .bits = bits });
}

unsigned tile_number(struct tile_program *tiles, unsigned like, double number)
{
    enum accel_dtype lane = tile_lane(tiles, like);

    return tile_bits(tiles, lane,
                     lane == ACCEL_F64   ? double_bits(number)
                     : lane == ACCEL_F32 ? float_bits((float)number)
                                         : (uint64_t)(int64_t)number);
}

unsigned tile_size(struct tile_program *tiles, accel_dim size)
{
    unsigned arg = tiles->arg_count - 1;

    /* The means of a kernel all divide by the same size. */
    while (arg >= TILE_ARG_FREE && tiles->args[arg] != size) {
        arg--;
    }
    if (arg < TILE_ARG_FREE) {
        arg = tiles->arg_count++;
        tiles->args[arg] = size;
    }
    return add_step(
        tiles, (struct tile_step){ STEP_ARGUMENT, ACCEL_I64, .bits = arg });
}

unsigned tile_position(struct tile_program *tiles)
{
    return add_step(tiles, (struct tile_step){ STEP_POSITION, ACCEL_I32 });
}

unsigned tile_load(struct tile_program *tiles, struct layout layout)
{
    tiles->tensors[tiles->tensor_count] = layout;
    return add_step(tiles, (struct tile_step){ STEP_LOAD,
                                               dtype_lane(layout.base->dtype),
                                               tiles->tensor_count++ });
}

unsigned tile_index(struct tile_program *tiles, struct layout layout,
                    enum accel_dtype dtype, int64_t most)
{
    unsigned number = tile_load(tiles, layout);
    struct tile_step *step = &tiles->steps[number];

    step->kind = STEP_INDEX;
    step->lane =
        dtype_is_wide(dtype) || most > INT32_MAX ? ACCEL_I64 : ACCEL_I32;
    step->bits = tiles->arg_count++;
    /* The launch sets it, once the layout is final. */
    tiles->args[step->bits] = ACCEL_DIM_INVALID;
    tiles->indices |= 1U << step->code;
    return tile_convert(tiles, number, dtype);
}

unsigned tile_carried(struct tile_program *tiles, unsigned first)
{
    struct tile_step step = tiles->steps[first];

    step.kind = STEP_CARRIED;
    return add_step(tiles, step);
}

void tile_carry(struct tile_program *tiles, unsigned carried, unsigned next)
{
    tiles->steps[carried].operands[0] = next;
}

static enum accel_dtype integer_lane(enum accel_dtype lane)
{
    return dtype_is_wide(lane) ? ACCEL_I64 : ACCEL_I32;
}

static unsigned add_unary(struct tile_program *tiles, enum qnpu_tile_unary op,
                          unsigned a, enum accel_dtype lane)
{
    return add_step(tiles,
                    (struct tile_step){ STEP_UNARY, lane, op, { a }, 1 });
}

unsigned tile_unary(struct tile_program *tiles, enum qnpu_tile_unary op,
                    unsigned a)
{
    return add_unary(tiles, op, a, tile_lane(tiles, a));
}

static bool compares(enum qnpu_tile_binary op)
{
    return (op >= QNPU_BINARY_EQ && op <= QNPU_BINARY_LE) ||
           (op >= QNPU_BINARY_IEQ && op <= QNPU_BINARY_ILE) ||
           (op >= QNPU_BINARY_ULT && op <= QNPU_BINARY_INE);
}

static bool is_comparison(const struct tile_step *step)
{
    return step->kind == STEP_BINARY && compares(step->code);
}

unsigned tile_binary(struct tile_program *tiles, enum qnpu_tile_binary op,
                     unsigned a, unsigned b)
{
    enum accel_dtype lane = tile_lane(tiles, a);

    return add_step(tiles, (struct tile_step){
                               STEP_BINARY,
                               compares(op) ? integer_lane(lane) : lane,
                               op,
                               { a, b },
                               2,
                           });
}

unsigned tile_ternary(struct tile_program *tiles, enum qnpu_tile_ternary op,
                      unsigned a, unsigned b, unsigned c)
{
    return add_step(tiles, (struct tile_step){
                               STEP_TERNARY,
                               tile_lane(tiles, c),
                               op,
                               { a, b, c },
                               3,
                           });
}

unsigned tile_reduce(struct tile_program *tiles, enum qnpu_tile_reduce op,
                     unsigned a)
{
    enum accel_dtype lane = tile_lane(tiles, a);

    return add_step(tiles,
                    (struct tile_step){
                        STEP_REDUCE,
                        op == QNPU_REDUCE_ARGMAX ? integer_lane(lane) : lane,
                        op,
                        { a },
                        1,
                    });
}

unsigned tile_choose(const struct tile_program *tiles, unsigned a,
                     unsigned on_float, unsigned on_signed,
                     unsigned on_unsigned)
{
    enum qnpu_dtype_kind kind = dtype_kind(tile_lane(tiles, a));

    return kind == QNPU_KIND_FLOAT    ? on_float
           : kind == QNPU_KIND_SIGNED ? on_signed
                                      : on_unsigned;
}

unsigned tile_as(struct tile_program *tiles, unsigned a, enum accel_dtype lane)
{
    /* The assembler gives a copy no instruction. */
    return tile_lane(tiles, a) == lane
               ? a
               : add_unary(tiles, QNPU_UNARY_COPY, a, lane);
}

static unsigned to_bool(struct tile_program *tiles, unsigned a)
{
    if (!is_comparison(&tiles->steps[a])) {
        a = tile_binary(tiles,
                        dtype_is_float(tile_lane(tiles, a)) ? QNPU_BINARY_NE
                                                            : QNPU_BINARY_INE,
                        a, tile_number(tiles, a, 0));
    }
    return tile_convert(tiles, a, ACCEL_I32);
}

unsigned tile_select(struct tile_program *tiles, unsigned condition, unsigned a,
                     unsigned b)
{
    enum accel_dtype lane = integer_lane(tile_lane(tiles, a));

    if (!dtype_is_wide(lane) && dtype_is_wide(tile_lane(tiles, condition))) {
        condition = to_bool(tiles, condition);
    }
    return tile_ternary(tiles, QNPU_TERNARY_SELECT,
                        tile_convert(tiles, condition, lane), a, b);
}

static unsigned between_integers(struct tile_program *tiles, unsigned a,
                                 enum accel_dtype to)
{
    const struct tile_step *step = &tiles->steps[a];

    if (dtype_is_wide(step->lane) == dtype_is_wide(to)) {
        return tile_as(tiles, a, to);
    }
    if (!dtype_is_wide(to)) {
        return add_unary(tiles, QNPU_UNARY_NARROW_INT, a, to);
    }
    if (step->kind == STEP_UNARY && step->code == QNPU_UNARY_NARROW_INT &&
        is_comparison(&tiles->steps[step->operands[0]])) {
        return tile_as(tiles, step->operands[0], to);
    }
    return add_unary(tiles,
                     step->lane == ACCEL_I32 ? QNPU_UNARY_WIDEN_INT
                                             : QNPU_UNARY_WIDEN_UINT,
                     a, to);
}

static unsigned integer_to_float(struct tile_program *tiles, unsigned a,
                                 enum accel_dtype to)
{
    if (dtype_is_wide(tile_lane(tiles, a)) && !dtype_is_wide(to)) {
        return add_unary(tiles,
                         tile_choose(tiles, a, 0,
                                     QNPU_UNARY_NARROW_INT_TO_FLOAT,
                                     QNPU_UNARY_NARROW_UINT_TO_FLOAT),
                         a, to);
    }
    if (!dtype_is_wide(tile_lane(tiles, a)) && dtype_is_wide(to)) {
        a = between_integers(tiles, a, ACCEL_I64);
    }
    return add_unary(
        tiles,
        tile_choose(tiles, a, 0, QNPU_UNARY_TO_FLOAT, QNPU_UNARY_UINT_TO_FLOAT),
        a, to);
}

static unsigned float_to_integer(struct tile_program *tiles, unsigned a,
                                 enum accel_dtype to)
{
    bool is_signed = dtype_kind(to) == QNPU_KIND_SIGNED;

    if (dtype_is_wide(to)) {
        a = tile_convert(tiles, a, ACCEL_F64);
    } else if (dtype_is_wide(tile_lane(tiles, a))) {
        unsigned least = tile_number(tiles, a, is_signed ? INT32_MIN : 0);
        unsigned most =
            tile_number(tiles, a, is_signed ? INT32_MAX : (double)UINT32_MAX);

        a = tile_binary(tiles, QNPU_BINARY_MAX, a, least);
        a = tile_binary(tiles, QNPU_BINARY_MIN, a, most);
        return between_integers(tiles, float_to_integer(tiles, a, ACCEL_I64),
                                to);
    }
    return add_unary(tiles, is_signed ? QNPU_UNARY_TO_INT : QNPU_UNARY_TO_UINT,
                     a, to);
}

unsigned tile_convert(struct tile_program *tiles, unsigned a,
                      enum accel_dtype dtype)
{
    enum accel_dtype from = tile_lane(tiles, a), to = dtype_lane(dtype);

    if (dtype == ACCEL_BOOL) {
        return to_bool(tiles, a);
    }
    if (from == to) {
        return a;
    }
    if (!dtype_is_float(from)) {
        return dtype_is_float(to) ? integer_to_float(tiles, a, to)
                                  : between_integers(tiles, a, to);
    }
    if (!dtype_is_float(to)) {
        return float_to_integer(tiles, a, to);
    }
    return add_unary(tiles,
                     dtype == ACCEL_F64   ? QNPU_UNARY_WIDEN_FLOAT
                     : dtype == ACCEL_F32 ? QNPU_UNARY_NARROW_FLOAT
                                          : QNPU_UNARY_NARROW_FLOAT_ODD,
                     a, to);
}

unsigned tile_round(struct tile_program *tiles, unsigned a,
                    enum accel_dtype dtype)
{
    unsigned bits = 8 * accel_dtype_size(dtype);

    if (bits >= 32) {
        return a;
    }
    if (dtype == ACCEL_BOOL) {
        return to_bool(tiles, a);
    }
    if (dtype_is_float(dtype)) {
        return tile_unary(tiles,
                          dtype == ACCEL_BF16 ? QNPU_UNARY_ROUND_BF16
                                              : QNPU_UNARY_ROUND_F16,
                          a);
    }
    if (dtype_kind(dtype) == QNPU_KIND_UNSIGNED) {
        return tile_binary(tiles, QNPU_BINARY_AND, a,
                           tile_number(tiles, a, (1 << bits) - 1));
    }

    unsigned spare = tile_number(tiles, a, 32 - bits);

    return tile_binary(tiles, QNPU_BINARY_SAR,
                       tile_binary(tiles, QNPU_BINARY_SHL, a, spare), spare);
}

/* SPDX-License-Identifier: MIT */
/*
 * The steps of a reduction. The TPC sums a tile pairwise, and the tiles' sums
 * are added with more precision, so the error does not grow with the length.
 */
#include <math.h>

#include "compiler/backend/tile_program.h"
#include "compiler/ir/op.h"

/* Both arrays are indexed by element kind: float, signed, unsigned. */
struct combiner {
    enum qnpu_tile_reduce reduce[3];
    enum qnpu_tile_binary combine[3];
};

#define COMBINER(r0, r1, r2, b0, b1, b2)                          \
    {                                                             \
        { QNPU_REDUCE_##r0, QNPU_REDUCE_##r1, QNPU_REDUCE_##r2 }, \
        {                                                         \
            QNPU_BINARY_##b0, QNPU_BINARY_##b1, QNPU_BINARY_##b2  \
        }                                                         \
    }

static const struct combiner combiners[] = {
    [ACCEL_REDUCE_SUM] = COMBINER(SUM, ISUM, ISUM, ADD, IADD, IADD),
    [ACCEL_REDUCE_MEAN] = COMBINER(SUM, ISUM, ISUM, ADD, IADD, IADD),
    [ACCEL_REDUCE_MIN] = COMBINER(MIN, IMIN, UMIN, MIN, IMIN, UMIN),
    [ACCEL_REDUCE_MAX] = COMBINER(MAX, IMAX, UMAX, MAX, IMAX, UMAX),
    [ACCEL_REDUCE_PRODUCT] =
        COMBINER(PRODUCT, IPRODUCT, IPRODUCT, MUL, IMUL, IMUL),
    [ACCEL_REDUCE_AND] = COMBINER(AND, AND, AND, AND, AND, AND),
    [ACCEL_REDUCE_OR] = COMBINER(OR, OR, OR, OR, OR, OR),
    [ACCEL_REDUCE_XOR] = COMBINER(XOR, XOR, XOR, XOR, XOR, XOR),
};

/* The reduction's identity: its result for an empty input of @dtype. */
static unsigned identity(struct tile_program *tiles, enum accel_reduction kind,
                         enum accel_dtype dtype, unsigned like)
{
    uint64_t ones = dtype == ACCEL_BOOL
                        ? 1
                        : UINT64_MAX >> (64 - 8 * accel_dtype_size(dtype));
    bool is_signed = dtype_kind(dtype) == QNPU_KIND_SIGNED;

    if (kind == ACCEL_REDUCE_AND) {
        return tile_bits(tiles, tile_lane(tiles, like),
                         is_signed ? UINT64_MAX : ones);
    }
    if (kind != ACCEL_REDUCE_MIN && kind != ACCEL_REDUCE_MAX) {
        return tile_number(tiles, like, kind == ACCEL_REDUCE_PRODUCT);
    }
    if (dtype_is_float(dtype)) {
        return tile_number(tiles, like,
                           kind == ACCEL_REDUCE_MIN ? INFINITY : -INFINITY);
    }
    return tile_bits(tiles, tile_lane(tiles, like),
                     kind == ACCEL_REDUCE_MIN ? ones >> is_signed
                     : is_signed              ? ~(ones >> 1)
                                              : 0);
}

/* Knuth's two-sum gives each addition's rounding error, to add at the end. */
static unsigned carry_f64_sum(struct tile_program *tiles, unsigned part)
{
    unsigned zero = tile_number(tiles, part, 0);
    unsigned sum = tile_carried(tiles, zero), lost = tile_carried(tiles, zero);
    unsigned next = tile_binary(tiles, QNPU_BINARY_ADD, sum, part);
    unsigned added = tile_binary(tiles, QNPU_BINARY_SUB, next, sum);
    unsigned kept = tile_binary(tiles, QNPU_BINARY_SUB, next, added);
    unsigned of_sum = tile_binary(tiles, QNPU_BINARY_SUB, sum, kept);
    unsigned of_part = tile_binary(tiles, QNPU_BINARY_SUB, part, added);
    unsigned error = tile_binary(tiles, QNPU_BINARY_ADD, of_sum, of_part);

    tile_carry(tiles, sum, next);
    tile_carry(tiles, lost, tile_binary(tiles, QNPU_BINARY_ADD, lost, error));
    tiles->loop_end = tiles->step_count;

    /* After an infinity, the error is NaN. */
    unsigned usable = tile_binary(tiles, QNPU_BINARY_EQ, lost, lost);

    return tile_select(tiles, usable,
                       tile_binary(tiles, QNPU_BINARY_ADD, sum, lost), sum);
}

static unsigned carry_argmax(struct tile_program *tiles, unsigned a)
{
    unsigned best = tile_carried(tiles, tile_number(tiles, a, -INFINITY));
    unsigned place = tile_carried(tiles, tile_bits(tiles, ACCEL_I32, 0));
    unsigned largest = tile_reduce(tiles, QNPU_REDUCE_MAX, a);
    unsigned lane = tile_convert(
        tiles, tile_reduce(tiles, QNPU_REDUCE_ARGMAX, a), ACCEL_I32);
    unsigned here =
        tile_binary(tiles, QNPU_BINARY_IADD, lane, tile_position(tiles));
    unsigned not_larger = tile_binary(tiles, QNPU_BINARY_LE, largest, best);
    unsigned stays =
        tile_binary(tiles, QNPU_BINARY_OR, not_larger,
                    tile_binary(tiles, QNPU_BINARY_NE, best, best));

    tile_carry(tiles, place, tile_select(tiles, stays, place, here));
    tile_carry(tiles, best, tile_binary(tiles, QNPU_BINARY_MAX, best, largest));
    tiles->loop_end = tiles->step_count;
    return place;
}

static unsigned combine(struct tile_program *tiles, enum accel_reduction kind,
                        enum accel_dtype dtype, unsigned a, bool carry)
{
    unsigned column = tile_choose(tiles, a, 0, 1, 2);
    enum qnpu_tile_binary op = combiners[kind].combine[column];
    unsigned part = tile_reduce(tiles, combiners[kind].reduce[column], a);

    if (carry && op == QNPU_BINARY_ADD && dtype == ACCEL_F64) {
        return carry_f64_sum(tiles, part);
    }
    if (carry && (op == QNPU_BINARY_ADD || op == QNPU_BINARY_MUL)) {
        part = tile_convert(tiles, part, ACCEL_F64);
    }

    unsigned first = identity(tiles, kind, dtype, part);

    if (!carry) {
        /*
         * For an empty row, the TPC returns the identity of the lane's type.
         * A narrower integer type needs its own identity combined in.
         */
        return dtype_lane(dtype) != dtype && !dtype_is_float(dtype)
                   ? tile_binary(tiles, op, part, first)
                   : part;
    }

    unsigned total = tile_carried(tiles, first);

    tile_carry(tiles, total, tile_binary(tiles, op, total, part));
    tiles->loop_end = tiles->step_count;
    return total;
}

unsigned tile_reduction(struct tile_program *tiles,
                        const struct accel_value *node, unsigned a, bool carry)
{
    const struct accel_value *x = node->inputs[0];
    enum accel_reduction kind = node->attr[REDUCE_KIND];
    unsigned result;

    if (kind == ACCEL_REDUCE_ARGMAX) {
        result = carry ? carry_argmax(tiles, a)
                       : tile_reduce(tiles, QNPU_REDUCE_ARGMAX, a);
    } else if (kind == ACCEL_REDUCE_SUM && x->dtype == ACCEL_BOOL) {
        result = combine(tiles, ACCEL_REDUCE_OR, x->dtype, a, carry);
    } else {
        result = combine(tiles, kind, x->dtype, a, carry);
    }
    if (kind == ACCEL_REDUCE_MEAN) {
        unsigned count = tile_size(tiles, x->shape[node->attr[REDUCE_AXIS]]);

        result =
            tile_binary(tiles, QNPU_BINARY_DIV, result,
                        tile_convert(tiles, count, tile_lane(tiles, result)));
    }
    return tile_convert(tiles, result, node->dtype);
}

/* SPDX-License-Identifier: MIT */
/* Random sizes, types, elements and operands. */
#include "draw.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "makers.h"

int64_t between(int64_t low, int64_t high)
{
    return low + (int64_t)random_below(high - low + 1);
}

struct list any_axes(unsigned count, unsigned limit)
{
    struct list axes = { 0 };

    while (axes.count < count) {
        int64_t axis = between(0, limit - 1);

        if (list_find(&axes, axis) < 0) {
            list_add_number(&axes, axis);
        }
    }
    return axes;
}

struct list sorted_axes(unsigned count, unsigned limit)
{
    struct list axes = { 0 };

    for (unsigned axis = 0; axis < limit; axis++) {
        if (random_below(limit - axis) < count - axes.count) {
            list_add_number(&axes, axis);
        }
    }
    return axes;
}

struct size size_from(int64_t n, int64_t least)
{
    char name[16];

    if (sample.seed % 2 == 0 || sample.symbol_count == SAMPLE_SYMBOLS ||
        !one_in(3)) {
        return N(n);
    }
    snprintf(name, sizeof(name), "n%u", sample.symbol_count);

    int64_t min = one_in(4) ? between(least, n) : least;
    int64_t max = n + between(n == min, 1) * between(1, 2 * n + 3);
    struct size size = { accel_graph_symbol(sample.graph, name, min, max), n };

    return sample.symbols[sample.symbol_count++] = size;
}

struct size any_size(int64_t most)
{
    static const int64_t usual[] = { 1, 1, 2,  2,  2,  3,  3,  4,  5,   6,
                                     7, 8, 15, 16, 17, 32, 33, 64, 129, 257 };
    int64_t n = PICK(usual);

    while (n > most && n > 1) {
        n = PICK(usual);
    }
    return size_from(one_in(60) ? 0 : n, 0);
}

struct list any_shape(unsigned rank, int64_t elements)
{
    struct list order = any_axes(rank, rank), shape = { rank };

    for (unsigned i = 0; i < rank; i++) {
        /* Leaves a factor of two for each later axis, if it can. */
        int64_t most = elements >> (rank - 1 - i);
        struct size size = most <= 2 && elements > 1 && !one_in(4)
                               ? size_from(2, 0)
                               : any_size(most);

        list_set(&shape, order.n[i], size);
        elements /= size.n ? size.n : 1;
    }
    return shape;
}

bool is_plain(struct size size)
{
    return size.dim == size.n;
}

enum accel_dtype any_type(unsigned kinds)
{
    for (;;) {
        enum accel_dtype dtype =
            one_in(5) ? ACCEL_F32 : between(1, QNPU_DTYPE_END - 1);

        if (has_kind(dtype, kinds) && (kinds == STORAGE || !is_fp8(dtype))) {
            return dtype;
        }
    }
}

static uint64_t any_bits(void)
{
    uint64_t high = random_bits();

    return high << 32 | random_bits();
}

static real any_fraction(void)
{
    return (real)any_bits() * 0x1p-64L;
}

enum style {
    STYLE_SMALL,
    STYLE_FEW,
    STYLE_SIGNED,
    STYLE_POSITIVE,
    STYLE_WIDE,
    STYLE_COUNT
};

static real any_element(enum accel_dtype dtype, enum style style)
{
    if (style == STYLE_SMALL) {
        return (real)between(-8, 8) / (is_float(dtype) ? 4 : 1);
    }
    if (style == STYLE_FEW || dtype == ACCEL_BOOL) {
        return between(0, dtype == ACCEL_BOOL ? 1 : 2);
    }
    if (!is_float(dtype)) {
        return style == STYLE_POSITIVE ? random_below(70)
               : style == STYLE_WIDE   ? any_bits() >> random_below(64)
                                       : any_bits();
    }

    real x =
        style == STYLE_POSITIVE ? 2 * any_fraction() : 6 * any_fraction() - 3;

    return style == STYLE_WIDE ? ldexpl(x, (int)between(-14, 12)) : x;
}

struct tensor *random_tensor(enum accel_dtype dtype, struct list shape)
{
    struct tensor *x = tensor_new(dtype, shape);
    enum style style = random_below(STYLE_COUNT);
    /* One extreme among many shows how far it spreads. */
    size_t rarity = one_in(2) ? 0 : one_in(2) ? x->count / 2 + 1 : 3;

    for (size_t i = 0; i < x->count; i++) {
        x->values[i] =
            rarity && one_in(rarity)
                ? extreme_value(dtype, random_below(EXTREME_VALUES))
                : as_type(dtype, is_fp8(dtype)
                                     ? any_element(dtype, style % STYLE_WIDE)
                                     : any_element(dtype, style));
    }
    return x;
}

/* An input with a margin before, between and after the slice that is @x. */
static struct tensor *supply_stepped(const struct tensor *x, unsigned axis)
{
    struct size size = list_at(&x->shape, axis);
    int64_t start = between(0, 2), step = between(1, 3), margin = between(0, 1);
    struct list shape = x->shape;

    margin += start;
    shape.n[axis] = size.n * step + margin;
    shape.dim[axis] =
        sample.has_data_sizes
            ? shape.n[axis]
            : accel_dim_add(sample.graph,
                            accel_dim_mul(sample.graph, size.dim, step),
                            margin);

    struct tensor *base = random_tensor(x->dtype, shape);

    for_each_point(p, &x->shape)
    {
        int64_t at[ACCEL_MAX_RANK];

        memcpy(at, p.at, sizeof(at));
        at[axis] = start + step * at[axis];
        base->values[offset_in(base, at)] = x->values[p.index];
    }
    return slice(supply(base), axis, N(start), size, step);
}

static struct tensor *supply_transposed(const struct tensor *x)
{
    struct list order = any_axes(x->shape.count, x->shape.count);
    struct list shape = x->shape;

    for (unsigned i = 0; i < order.count; i++) {
        list_set(&shape, order.n[i], list_at(&x->shape, i));
    }

    struct tensor *base = tensor_new(x->dtype, shape);

    for_each_point(p, &x->shape)
    {
        int64_t at[ACCEL_MAX_RANK];

        for (unsigned i = 0; i < order.count; i++) {
            at[order.n[i]] = p.at[i];
        }
        base->values[offset_in(base, at)] = x->values[p.index];
    }
    return transpose(supply(base), order);
}

struct tensor *supply(struct tensor *x)
{
    unsigned rank = x->shape.count;
    bool plain = true, small = x->count < 2000;

    for (unsigned axis = 0; axis < rank; axis++) {
        if (!is_plain(list_at(&x->shape, axis))) {
            if (sample.has_data_sizes) {
                return supply_stepped(x, axis);
            }
            plain = false;
        }
    }
    if (rank > 1 && x->count <= LARGEST && one_in(5)) {
        return supply_transposed(x);
    }
    if (rank > 0 && x->count < LARGEST / 6 && one_in(6)) {
        return supply_stepped(x, random_below(rank));
    }
    return plain && small && one_in(5) ? as_constant(x) : as_input(x);
}

struct tensor *fresh(enum accel_dtype dtype, struct list shape)
{
    if (shape.count == 0 && !is_fp8(dtype) && one_in(2)) {
        return scalar(dtype, random_tensor(dtype, shape)->values[0]);
    }
    if (shape.count > 0 && list_product(&shape) <= LARGEST && one_in(12)) {
        struct list thin = shape;

        list_set(&thin, random_below(shape.count), N(1));
        return broadcast(fresh(dtype, thin), shape);
    }
    return supply(random_tensor(dtype, shape));
}

struct tensor *fresh_between(enum accel_dtype dtype, struct list shape,
                             int64_t low, int64_t high)
{
    struct tensor *x = tensor_new(dtype, shape);

    low = (int64_t)fmaxl(low, identity(ACCEL_REDUCE_MAX, dtype));
    high = (int64_t)fminl(high, identity(ACCEL_REDUCE_MIN, dtype));
    for (size_t i = 0; i < x->count; i++) {
        x->values[i] = is_float(dtype)
                           ? as_type(dtype, low + (high - low) * any_fraction())
                           : between(low, high);
    }
    return supply(x);
}

struct tensor *wild_indices(enum accel_dtype dtype, struct list shape,
                            int64_t size)
{
    struct tensor *x = tensor_new(dtype, shape);

    for (size_t i = 0; i < x->count; i++) {
        x->values[i] =
            one_in(8) ? extreme_value(dtype, random_below(EXTREME_VALUES))
                      : as_type(dtype, one_in(6) ? between(-size - 1, size + 1)
                                                 : (int64_t)random_below(size));
    }
    return supply(x);
}

struct tensor *operand(enum accel_dtype dtype, struct list shape)
{
    for (size_t i = sample.pool_count; i-- > 0;) {
        struct tensor *x = sample.pool[i];

        if (x->dtype == dtype && same_dims(&x->shape, &shape) && one_in(3)) {
            return x;
        }
    }
    return fresh(dtype, shape);
}

struct tensor *partner(enum accel_dtype dtype, struct list shape)
{
    struct list own = { 0 };

    if (one_in(2)) {
        return operand(dtype, shape);
    }
    for (unsigned i = random_below(shape.count + 1); i < shape.count; i++) {
        list_add(&own, one_in(3) ? N(1) : list_at(&shape, i));
    }
    return operand(dtype, own);
}

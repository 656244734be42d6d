/* SPDX-License-Identifier: MIT */
/* Reductions of a tile's rows or columns. */
#ifndef QNPU_SIMD_LANE_FOLD_H
#define QNPU_SIMD_LANE_FOLD_H

/* Each entry is an operation, its identity, and its value in x, y or f, g. */
#define FOR_EACH_FOLD(X)                                  \
    X(SUM, 0, f + g)                                      \
    X(PRODUCT, EXPONENT_BIAS << MANTISSA_BITS, (f) * (g)) \
    X(MIN, INF_BITS, lesser_int(x, y))                    \
    X(MAX, INF_BITS | SIGN_BIT, greater_int(x, y))        \
    X(ISUM, 0, x + y)                                     \
    X(IPRODUCT, 1, (x) * (y))                             \
    X(IMIN, ~SIGN_BIT, lesser_int(x, y))                  \
    X(IMAX, SIGN_BIT, greater_int(x, y))                  \
    X(UMIN, ~(Word)0, pick(x < y, x, y))                  \
    X(UMAX, 0, pick(x < y, y, x))                         \
    X(AND, ~(Word)0, (x) & (y))                           \
    X(OR, 0, x | y)                                       \
    X(XOR, 0, x ^ y)

#if WIDTH == 16
#define EVERY_OTHER(i)                                                  \
    LIST_OF(i, (i) + 2, (i) + 4, (i) + 6, (i) + 8, (i) + 10, (i) + 12,  \
            (i) + 14, (i) + 16, (i) + 18, (i) + 20, (i) + 22, (i) + 24, \
            (i) + 26, (i) + 28, (i) + 30)
#elif WIDTH == 8
#define EVERY_OTHER(i) \
    LIST_OF(i, (i) + 2, (i) + 4, (i) + 6, (i) + 8, (i) + 10, (i) + 12, (i) + 14)
#elif WIDTH == 4
#define EVERY_OTHER(i) LIST_OF(i, (i) + 2, (i) + 4, (i) + 6)
#else
#define EVERY_OTHER(i) LIST_OF(i, (i) + 2)
#endif

/* A run of more vectors than this is split in two, so sums are pairwise. */
#define FOLD_LEAF 32

/* A reduction combines terms: lanes, or for MIN and MAX their sort keys. */
INLINE bool has_keys(enum qnpu_tile_reduce op)
{
    return op == QNPU_REDUCE_MIN || op == QNPU_REDUCE_MAX;
}

/* Makes floats sort as integers. It is its own inverse. */
INLINE Bits flip_negatives(Bits x)
{
    return x ^ ((Bits)((Ints)x >> (LANE_BITS - 1)) & ~SIGN_BIT);
}

/* A NaN gets the key that wins, which turns back into a NaN. */
INLINE Bits to_term(enum qnpu_tile_reduce op, Bits x)
{
    if (!has_keys(op)) {
        return x;
    }
    return pick(unordered((Reals)x),
                all(op == QNPU_REDUCE_MIN ? SIGN_BIT : ~SIGN_BIT),
                flip_negatives(x));
}

INLINE Bits from_term(enum qnpu_tile_reduce op, Bits x)
{
    if (has_keys(op)) {
        return one_nan((Reals)flip_negatives(x));
    }
    /* A sum starts at +0, so it is never -0. */
    return op == QNPU_REDUCE_SUM       ? one_nan((Reals)x + 0)
           : op == QNPU_REDUCE_PRODUCT ? one_nan((Reals)x)
                                       : x;
}

INLINE Bits combine(enum qnpu_tile_reduce op, Bits x, Bits y)
{
    Reals f = (Reals)x, g = (Reals)y;

    switch (op) {
    default:
        return x;
#define COMBINE_CASE(name, identity, value) \
    case QNPU_REDUCE_##name:                \
        return (Bits)(value);
        FOR_EACH_FOLD(COMBINE_CASE)
    }
}

INLINE Bits identity_of(enum qnpu_tile_reduce op)
{
    switch (op) {
    default: /* NOLINT(bugprone-branch-clone) */
        return all(0);
#define IDENTITY_CASE(name, identity, value) \
    case QNPU_REDUCE_##name:                 \
        return all(identity);
        FOR_EACH_FOLD(IDENTITY_CASE) /* NOLINT(bugprone-branch-clone) */
    }
}

/* Combines @count vectors that lie @stride bytes apart, lane by lane. */
typedef Bits FoldRun(const char *src, size_t stride, size_t count);

INLINE Bits fold_run(enum qnpu_tile_reduce op, FoldRun *recurse,
                     const char *src, size_t stride, size_t count)
{
    Bits none = to_term(op, identity_of(op));
    Bits parts[4] = { none, none, none, none };

    if (count > FOLD_LEAF) {
        size_t half = ALIGN_UP(count / 2, FOLD_LEAF);

        return combine(op, recurse(src, stride, half),
                       recurse(src + half * stride, stride, count - half));
    }
    for (size_t i = 0; i < count; i += 4) {
        UNROLL
        for (size_t j = 0; j < 4; j++) {
            if (__builtin_expect(i + j < count, 1)) {
                parts[j] =
                    combine(op, parts[j],
                            to_term(op, (Bits)load(src + (i + j) * stride)));
            }
        }
    }
    return combine(op, combine(op, parts[0], parts[1]),
                   combine(op, parts[2], parts[3]));
}

/* The first @count lanes at @p as terms. It may read on up to @end. */
INLINE Bits first_terms(enum qnpu_tile_reduce op, const char *p, size_t count,
                        const char *end)
{
    Bits x = read_lanes(p, MIN_OF((size_t)(end - p), VEC_BYTES));

    return to_term(op, pick(lane_indices() < (Int)count, x, identity_of(op)));
}

/*
 * Combines adjacent lanes until the @count vectors, a power of two, have become
 * one. The vectors from @used on count as identities, and are not read.
 */
INLINE Bits fold_tree(enum qnpu_tile_reduce op, Bits *terms, size_t used,
                      size_t count)
{
    for (; count > 1; count /= 2, used = DIV_UP(used, 2)) {
        if (used % 2) {
            terms[used] = to_term(op, identity_of(op));
        }
        for (size_t i = 0; i < used; i += 2) {
            Bits a = terms[i], b = terms[i + 1];

            terms[i / 2] =
                combine(op, __builtin_shufflevector(a, b, EVERY_OTHER(0)),
                        __builtin_shufflevector(a, b, EVERY_OTHER(1)));
        }
    }
    return terms[0];
}

/*
 * Each row first becomes one vector, and one tree then serves WIDTH rows. Rows
 * that divide a vector evenly enter the tree as they lie.
 */
INLINE void fold_rows(enum qnpu_tile_reduce op, FoldRun *run, char *dst,
                      const char *src, size_t rows, size_t length)
{
    const size_t pitch = length * LANE_BYTES,
                 whole = length > WIDTH ? length / WIDTH : 0;
    const bool packed = length && length < WIDTH && !(length & (length - 1));
    const size_t step = packed ? VEC_BYTES : pitch;
    const char *end = src + rows * pitch;
    Bits terms[WIDTH];

    for (size_t first = 0; first < rows; first += WIDTH) {
        size_t count = MIN_OF(rows - first, WIDTH);
        size_t used = packed ? DIV_UP(count * length, WIDTH) : count;
        const char *p = src + first * pitch;

        if (length <= WIDTH && (size_t)(end - p) >= used * step + VEC_BYTES) {
            for (size_t i = 0; i < used; i++, p += step) {
                terms[i] = first_terms(op, p, step / LANE_BYTES, p + VEC_BYTES);
            }
        } else {
            for (size_t i = 0; i < used; i++, p += step) {
                Bits x = first_terms(op, p + whole * VEC_BYTES,
                                     step / LANE_BYTES - whole * WIDTH, end);

                terms[i] = whole ? combine(op, run(p, VEC_BYTES, whole), x) : x;
            }
        }
        write_lanes(
            dst + first * LANE_BYTES,
            from_term(op, fold_tree(op, terms, used, packed ? length : WIDTH)),
            count * LANE_BYTES);
    }
}

/* Short rows share a vector, whose parts are combined at the end. */
INLINE void fold_columns(enum qnpu_tile_reduce op, FoldRun *run, char *dst,
                         const char *src, size_t rows, size_t length)
{
    const size_t shared = MAX_OF(WIDTH / length, 1);
    const size_t step = shared * length, lanes = rows * length;
    const Bits none = to_term(op, identity_of(op));

    for (size_t column = 0; column < length; column += WIDTH) {
        size_t whole = column + WIDTH <= length ? rows
                       : lanes >= column + WIDTH
                           ? (lanes - column - WIDTH) / step + 1
                           : 0;
        Bits total = run(src + column * LANE_BYTES, step * LANE_BYTES, whole);

        for (size_t at = column + whole * step; at < lanes; at += step) {
            total = combine(op, total,
                            first_terms(op, src + at * LANE_BYTES, lanes - at,
                                        src + lanes * LANE_BYTES));
        }
        for (size_t parts = shared; parts > 1; parts -= parts / 2) {
            const Bits room[2] = { total, none };
            Bits upper = (Bits)load((const char *)room +
                                    DIV_UP(parts, 2) * length * LANE_BYTES);

            total = combine(
                op, total,
                pick(lane_indices() < (Int)(parts / 2 * length), upper, none));
        }
        write_lanes(dst + column * LANE_BYTES, from_term(op, total),
                    MIN_OF(length - column, WIDTH) * LANE_BYTES);
    }
}

#define DEFINE_FOLD(name, identity, value)                                    \
    NOINLINE Bits run_##name(const char *src, size_t stride, size_t count)    \
    {                                                                         \
        return fold_run(QNPU_REDUCE_##name, run_##name, src, stride, count);  \
    }                                                                         \
    NOINLINE void rows_##name(char *dst, const char *src, size_t rows,        \
                              size_t length)                                  \
    {                                                                         \
        fold_rows(QNPU_REDUCE_##name, run_##name, dst, src, rows, length);    \
    }                                                                         \
    NOINLINE void columns_##name(char *dst, const char *src, size_t rows,     \
                                 size_t length)                               \
    {                                                                         \
        fold_columns(QNPU_REDUCE_##name, run_##name, dst, src, rows, length); \
    }
FOR_EACH_FOLD(DEFINE_FOLD)

INLINE Ints wins(Bits x, Bits largest)
{
    return ((Reals)x == (Reals)largest) | unordered((Reals)x);
}

/* The places of the winners in the first vector that has any, else all ones. */
INLINE Bits find_winners(const char *row, size_t length, const char *end,
                         Bits largest)
{
    for (size_t i = 0; i < length; i += WIDTH) {
        const char *p = row + i * LANE_BYTES;
        Ints places = lane_indices() + (Int)i;
        Ints found =
            wins(read_lanes(p, MIN_OF((size_t)(end - p), VEC_BYTES)), largest) &
            (places < (Int)length);

        if (any_lane(found)) {
            return (Bits)(places | ~found);
        }
    }
    return all(0);
}

static void rows_ARGMAX(char *dst, const char *src, size_t rows, size_t length)
{
    const size_t pitch = length * LANE_BYTES;
    Bits places[WIDTH];
    Word largest[WIDTH];

    for (size_t first = 0; first < rows; first += WIDTH) {
        size_t count = MIN_OF(rows - first, WIDTH);

        rows_MAX((char *)largest, src + first * pitch, count, length);
        for (size_t i = 0; i < count; i++) {
            places[i] = find_winners(src + (first + i) * pitch, length,
                                     src + rows * pitch, all(largest[i]));
        }
        write_lanes(dst + first * LANE_BYTES,
                    fold_tree(QNPU_REDUCE_UMIN, places, count, WIDTH),
                    count * LANE_BYTES);
    }
}

static void columns_ARGMAX(char *dst, const char *src, size_t rows,
                           size_t length)
{
    for (size_t column = 0; column < length; column += WIDTH) {
        size_t bytes = MIN_OF(length - column, WIDTH) * LANE_BYTES;
        Reals best = all_real(-INFINITY);
        Bits place = all(0);

        for (size_t row = 0; row < rows; row++) {
            Reals x = (Reals)read_lanes(
                src + (row * length + column) * LANE_BYTES, bytes);
            Ints better = ~(x <= best) & ~unordered(best);

            best = pick_real(better, x, best);
            place = pick(better, all((Word)row), place);
        }
        write_lanes(dst + column * LANE_BYTES, place, bytes);
    }
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Packs a unit of quantised weights, or multiplies by it directly. A unit is
 * UNIT rows that share a row of scales. Its products are summed unscaled, and
 * the sum is scaled once. Used only with form/f32.h.
 */
#ifndef QNPU_SIMD_TEMPLATE_WEIGHT_UNIT_H
#define QNPU_SIMD_TEMPLATE_WEIGHT_UNIT_H

#include "gemm-sweep.h"

/*
 * The most rows of A, and the most vectors of a single row, whose sums fit in
 * registers.
 */
#define HELD_ROWS 4
#define HELD_VECS 8

/* A unit's layout. Always a compile-time constant, to specialise the code. */
typedef struct Layout {
    /*
     * 0: rows of bytes, @stride apart. 8 or 4: each lane holds four bytes of
     * its column, in vectors that follow each other along K. Nibbles are stored
     * times 16, and the odd ones are in a second plane, @stride further on.
     */
    unsigned lane_bits;
    size_t vecs;
    /* Bytes from one vector of columns to the next. */
    size_t code_step, scale_step;
    Format scale_format;
    size_t fetches; /* for each unit; at most UNIT */
} Layout;

typedef struct Unit {
    const char *codes, *scales;
    ptrdiff_t stride;
    size_t k, col, vecs;
    /* What to prefetch meanwhile, as in a Fetcher. */
    uintptr_t ahead, spacing;
} Unit;

/*
 * A weight is read in the top bits of its lane, so that it keeps its sign. This
 * factor scales it back down.
 */
INLINE VecF lowering(Layout layout)
{
    return splat_f(1 / (layout.lane_bits == 8 ? 0x1p24f : 0x1p28f));
}

/*
 * An element of A above this might overflow when multiplied by a weight that
 * has not yet been scaled down.
 */
#define MOST_RAISED_INPUT 0x1p90f

/*
 * Returns row @k of the unit. If the unit is laid out in rows, @codes is the
 * start of that row.
 */
INLINE VecF unit_weights(Layout layout, const char *codes, ptrdiff_t stride,
                         size_t k)
{
    size_t byte = k * layout.lane_bits / 8;

    if (!layout.lane_bits) {
        return int_to_float(load_signed_bytes(codes));
    }
    codes += layout.lane_bits == 4 && k % 2 ? stride : 0;
    return int_to_float(
        (VecI)byte_to_top(load(codes + byte / 4 * VEC_BYTES), byte % 4));
}

INLINE const char *next_row(Layout layout, const char *codes, ptrdiff_t stride,
                            size_t k)
{
    codes += !layout.lane_bits && k < UNIT - 1 ? stride : 0;
    /* If addresses and lanes stayed live across rows, the sums would spill. */
    OPAQUE_ANEW(codes);
    return codes;
}

INLINE Vec unit_scales(Layout layout, const Unit *unit, size_t vec)
{
    return widen(layout.scale_format,
                 load_bytes(unit->scales + vec * layout.scale_step,
                            layout.scale_format == FORMAT_F16 ? VEC_BYTES / 2
                                                              : VEC_BYTES));
}

/* Where the scales of a unit are packed. Its weights follow them. */
INLINE uint32_t *packed_unit(const Sink *sink, const Unit *unit, size_t vec)
{
    return packed_at(sink, packed_weight_words(unit->k),
                     unit->col + vec * LANES);
}

INLINE void pack_panel(Layout layout, const Unit *unit, size_t vec,
                       const Sink *sink)
{
    const char *codes = unit->codes + vec * layout.code_step;
    uint32_t *to = packed_unit(sink, unit, vec);

    UNROLL
    for (size_t j = 0; j < PANEL_VECS; j++) {
        store(to + j * LANES, unit_scales(layout, unit, vec + j));
    }
    UNROLL
    for (size_t k = 0; k < UNIT; k++) {
        UNROLL
        for (size_t j = 0; j < PANEL_VECS; j++) {
            VecF w = unit_weights(layout, codes + j * layout.code_step,
                                  unit->stride, k);

            store(to + (1 + k) * PANEL_COLS + j * LANES,
                  (Vec)(layout.lane_bits ? w * lowering(layout) : w));
        }
        codes = next_row(layout, codes, unit->stride, k);
    }
}

INLINE void add_scaled(const Sink *sink, size_t row, size_t col, Vec sum,
                       Vec scales)
{
    char *at = sink->sums.data + (ptrdiff_t)row * sink->sums.pitch + col * 4;

    store(at, step(load(at), sum, scales));
}

/* A part of a unit's work: @width vectors from @vec on, for @rows rows. */
typedef struct Patch {
    size_t rows, width; /* constants */
    size_t row, vec;
} Patch;

INLINE void multiply_patch(Layout layout, Patch patch, const Unit *unit,
                           const Sink *sink)
{
    ptrdiff_t pitch = sink->a.pitch;
    const char *a = sink->a.data + (ptrdiff_t)patch.row * pitch + unit->k * 4;
    const char *codes = unit->codes + patch.vec * layout.code_step;
    Vec sums[HELD_ROWS][HELD_VECS] = { 0 };
    uintptr_t ahead = unit->ahead;

    OPAQUE_ANEW(a);
    UNROLL
    for (size_t k = 0; k < UNIT; k++) {
        /* Spread the prefetches out, to overlap them with the multiplies. */
        if (patch.rows == 1 && k * layout.fetches % UNIT < layout.fetches) {
            OPAQUE_ANEW(ahead);
            prefetch_l2(ahead);
            ahead += unit->spacing;
        }
        UNROLL
        for (size_t j = 0; j < patch.width; j++) {
            VecF w = unit_weights(layout, codes + j * layout.code_step,
                                  unit->stride, k);

            UNROLL
            for (size_t i = 0; i < patch.rows; i++) {
                Vec word = load_splat(a + (ptrdiff_t)i * pitch + k * 4);

                sums[i][j] = step(sums[i][j], word, (Vec)w);
            }
        }
        codes = next_row(layout, codes, unit->stride, k);
    }
    UNROLL
    for (size_t at = 0; at < patch.width * patch.rows; at++) {
        size_t i = at % patch.rows, j = at / patch.rows, vec = patch.vec + j;
        VecF sum = (VecF)sums[i][j];

        if (vec < unit->vecs) {
            add_scaled(sink, patch.row + i, unit->col + vec * LANES,
                       (Vec)(layout.lane_bits ? sum * lowering(layout) : sum),
                       unit_scales(layout, unit, vec));
        }
    }
}

INLINE void take_unit(Layout layout, const Unit *unit, const Sink *sink)
{
    size_t rows = sink->a.rows;

    /* With an odd number of rows, the single-row patch does the prefetching. */
    if (rows % 2 == 0) {
        UNROLL
        for (size_t i = 0; i < layout.fetches; i++) {
            prefetch_l2(unit->ahead + i * unit->spacing);
        }
    }
    for (size_t vec = 0; rows != 1 && vec < unit->vecs; vec += PANEL_VECS) {
        size_t row = 0;

        if (sink->packed) {
            pack_panel(layout, unit, vec, sink);
        }
        for (; row + HELD_ROWS <= rows; row += HELD_ROWS) {
            multiply_patch(layout, (Patch){ HELD_ROWS, PANEL_VECS, row, vec },
                           unit, sink);
        }
        if (row + 2 <= rows) {
            multiply_patch(layout, (Patch){ 2, PANEL_VECS, row, vec }, unit,
                           sink);
        }
    }
    if (rows % 2) {
        multiply_patch(layout, (Patch){ 1, layout.vecs, rows - 1, 0 }, unit,
                       sink);
    }
}

/*
 * Like take_unit(), for layouts with nonzero lane_bits. It also handles a
 * partial unit of @depth rows, and elements of A above MOST_RAISED_INPUT.
 */
NOINLINE void take_unit_slowly(Layout layout, const Unit *unit, size_t depth,
                               const Sink *sink)
{
    for (size_t vec = 0; vec < unit->vecs; vec++) {
        Vec v[1 + UNIT] = { unit_scales(layout, unit, vec) };

        for (size_t k = 0; k < depth; k++) {
            v[1 + k] =
                (Vec)(unit_weights(layout, unit->codes + vec * layout.code_step,
                                   unit->stride, k) *
                      lowering(layout));
        }
        for (size_t i = 0; sink->packed && i <= depth; i++) {
            store(packed_unit(sink, unit, vec) + i * PANEL_COLS, v[i]);
        }
        for (size_t row = 0; row < sink->a.rows; row++) {
            const char *a = sink->a.data + (ptrdiff_t)row * sink->a.pitch;
            Vec sum = splat(0);

            for (size_t k = 0; k < depth; k++) {
                sum = step(sum, load_splat(a + (unit->k + k) * 4), v[1 + k]);
            }
            add_scaled(sink, row, unit->col + vec * LANES, sum, v[0]);
        }
    }
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Sweeps int8 weights and scales that are contiguous along N. They need no
 * transposing, so this is the best layout for token decoding. The edges, and
 * other layouts, go to weight-columns.h.
 */
#ifndef QNPU_SIMD_TEMPLATE_WEIGHT_ROWS_H
#define QNPU_SIMD_TEMPLATE_WEIGHT_ROWS_H

#include "weight-columns.h"

/* A whole cache line of each row, where there are registers for it. */
#define LINE_VECS MIN_OF(CACHE_LINE / LANES, HELD_VECS)

/* Processes @unit's rows up to column @end, @vecs vectors at a time. */
INLINE void take_along_rows(Format format, size_t vecs, Unit *unit, size_t end,
                            const Fetcher *next, ptrdiff_t scale_stride,
                            const Sink *sink)
{
    size_t size = format == FORMAT_F16 ? 2 : 4, cols = vecs * LANES;
    const Layout layout = { 0,      vecs,
                            LANES,  LANES * size,
                            format, vecs == LINE_VECS ? UNIT : 0 };

    unit->vecs = vecs;
    for (; unit->col + cols <= end; unit->col += cols) {
        if (unit->col % CACHE_LINE == 0) {
            unit->ahead = next->at + unit->col / CACHE_LINE * next->step;
            UNROLL
            for (size_t i = 0; i < size; i++) {
                prefetch_l2((uintptr_t)unit->scales + scale_stride +
                            i * CACHE_LINE);
            }
        }
        take_unit(layout, unit, sink);
        unit->codes += cols;
        unit->scales += cols * size;
    }
}

INLINE void sweep_rows(Format format, const Weights *b, Sink sink, Swept part)
{
    for (size_t k = 0; k < part.words; k += UNIT) {
        Unit unit = {
            .codes = view_at(&b->codes, k, 0),
            .scales = view_at(&b->scales, (b->phase + k) / b->block, 0),
            .stride = b->codes.row_stride,
            .k = k,
        };
        Fetcher next =
            fetcher(unit.codes, UNIT, unit.stride, part.cols, CACHE_LINE);

        unit.spacing = next.spacing;
        take_along_rows(format, LINE_VECS, &unit, part.cols, &next,
                        b->scales.row_stride, &sink);
        take_along_rows(format, PANEL_VECS, &unit, part.cols, &next,
                        b->scales.row_stride, &sink);
    }
}

/* Sweeps the weights from row @k and column @col on, @cols wide. */
INLINE void sweep_rest(const Weights *b, Sink sink, size_t k, size_t col,
                       size_t cols)
{
    if (k < b->depth && cols) {
        Weights rest = weights_part(b, k, b->depth, col, cols);

        if (sink.packed) {
            sink.packed = packed_at(&sink, packed_weight_words(k), col);
        } else {
            sink.a.data += k * 4;
            sink.sums.data += col * 4;
        }
        sweep_weight_columns(&rest, sink);
    }
}

NOINLINE void sweep_weights(const Weights *b, Sink sink)
{
    Swept done = { b->depth - b->depth % UNIT,
                   b->codes.cols - b->codes.cols % PANEL_COLS };
    Format format = b->scales.format;
    bool in_rows = b->format == QNPU_WEIGHTS_INT8 && b->codes.col_stride == 1 &&
                   b->scales.col_stride == (ptrdiff_t)format_size(format);

    if (in_rows && format == FORMAT_F16) {
        sweep_rows(FORMAT_F16, b, sink, done);
    } else if (in_rows && format == FORMAT_F32) {
        sweep_rows(FORMAT_F32, b, sink, done);
    } else {
        done = (Swept){ 0, 0 };
    }
    sweep_rest(b, sink, done.words, 0, done.cols);
    sweep_rest(b, sink, 0, done.cols, b->codes.cols - done.cols);
}

static void pack_weights(const Weights *b, uint32_t *packed)
{
    sweep_weights(
        b, (Sink){ .packed = packed, .words = packed_weight_words(b->depth) });
}

static void multiply_weights(const Words *a, const Weights *b, Sums sums)
{
    sweep_weights(b, (Sink){ .words = a->words, .a = *a, .sums = sums });
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * Packs quantised weights, or multiplies by them. Any layout works, but weights
 * that are contiguous along K are fastest. A band of columns is transposed a
 * square at a time, so that a lane holds four bytes of one column.
 */
#ifndef QNPU_SIMD_TEMPLATE_WEIGHT_COLUMNS_H
#define QNPU_SIMD_TEMPLATE_WEIGHT_COLUMNS_H

#include "weight-unit.h"

/* Even one row needs this many independent sums to hide the latency. */
#define BAND_VECS 4
#define BAND_COLS ((size_t)BAND_VECS * LANES)
#define SCALE_SLOTS ((size_t)2 * LANES)

/* VEC_BYTES bytes of each column of a band, with the scales for each unit. */
typedef struct Square {
    Vec planes[2][BAND_VECS][LANES];
    Vec scales[BAND_VECS][SCALE_SLOTS];
    size_t scale_of[2 * VEC_BYTES / UNIT];
    bool huge_inputs;
    size_t k, depth;
    size_t col, vecs;
    Fetcher next;
} Square;

INLINE void take_square(unsigned bits, const Square *square, const Sink *sink)
{
    const Layout layout = { bits,
                            BAND_VECS,
                            sizeof(square->planes[0][0]),
                            sizeof(square->scales[0]),
                            FORMAT_F32,
                            BAND_COLS * UNIT * bits / 8 / VEC_BYTES };
    uintptr_t ahead = square->next.at;

    for (size_t k = 0; k < square->depth; k += UNIT) {
        const Unit unit = {
            .codes = (const char *)square->planes + k * bits / 32 * VEC_BYTES,
            .scales = (const char *)square->scales +
                      square->scale_of[k / UNIT] * VEC_BYTES,
            .stride = sizeof(square->planes[0]),
            .k = square->k + k,
            .col = square->col,
            .vecs = square->vecs,
            .ahead = ahead,
            .spacing = square->next.spacing,
        };

        ahead += layout.fetches * unit.spacing;
        if (k + UNIT <= square->depth && !square->huge_inputs) {
            take_unit(layout, &unit, sink);
        } else {
            const Unit copy = unit;

            take_unit_slowly(layout, &copy, MIN_OF(square->depth - k, UNIT),
                             sink);
        }
    }
}

#ifndef HAVE_LOAD_TRANSPOSED
INLINE void load_transposed(Vec v[LANES], const char *p, ptrdiff_t stride)
{
    Vec rows[LANES];

    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        OPAQUE(p);
        rows[i] = load(p);
        p += i < LANES - 1 ? stride : 0;
    }
    transpose(rows);
    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        v[i] = rows[i];
    }
}
#endif

NOINLINE void read_edge(const View *codes, size_t byte, size_t col,
                        Vec lanes[LANES])
{
    size_t bytes = MIN_OF(codes->rows - byte, VEC_BYTES);

    for (size_t i = 0; i < LANES; i++) {
        lanes[i] = col + i < codes->cols
                       ? load_elements(view_at(codes, byte, col + i),
                                       codes->row_stride, 1, bytes)
                       : splat(0);
    }
    transpose(lanes);
}

INLINE void read_lanes(unsigned bits, const View *codes, size_t byte,
                       Square *square)
{
    bool whole = codes->row_stride == 1 && byte + VEC_BYTES <= codes->rows;

    for (size_t j = 0; j < BAND_VECS; j++) {
        size_t col = square->col + j * LANES;
        Vec v[LANES];

        if (whole && col + LANES <= codes->cols) {
            load_transposed(v, view_at(codes, byte, col), codes->col_stride);
        } else {
            read_edge(codes, byte, col, square->planes[0][j]);
            memcpy(v, square->planes[0][j], sizeof(v));
        }
        UNROLL
        for (size_t i = 0; i < LANES; i++) {
            if (bits == 4) {
                v[i] ^= 0x88888888;
                square->planes[1][j][i] = v[i] & 0xf0f0f0f0;
                v[i] = v[i] << 4 & 0xf0f0f0f0;
            }
            square->planes[0][j][i] = v[i];
        }
    }
}

/*
 * Reads the scales of LANES columns for LANES blocks, and keeps those from
 * @block on. Near the end it starts earlier, so that every load is full and in
 * bounds.
 */
INLINE void read_adjoining_scales(Format format, const View *scales,
                                  size_t block, size_t col, Vec to[LANES])
{
    size_t first = MIN_OF(block, scales->rows - LANES);
    const char *p = view_at(scales, first, col);
    Vec v[LANES];

    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        v[i] = widen(format, load_bytes(p + (ptrdiff_t)i * scales->col_stride,
                                        LANES * format_size(format)));
    }
    transpose(v);
    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        to[(first + i - block) % LANES] = v[i];
    }
}

/*
 * Reads the scales of LANES blocks from @block on. The two halves of the
 * square's table are filled alternately, since one square may need the end of
 * one and the start of the next.
 */
NOINLINE void read_scales(const View *scales, size_t block, Square *square)
{
    Format format = scales->format;

    for (size_t j = 0; j < BAND_VECS; j++) {
        Vec *to = &square->scales[j][block % SCALE_SLOTS];
        size_t col = square->col + j * LANES;
        bool adjoin = scales->row_stride == (ptrdiff_t)format_size(format) &&
                      scales->rows >= LANES && col + LANES <= scales->cols;

        if (adjoin && format == FORMAT_F16) {
            read_adjoining_scales(FORMAT_F16, scales, block, col, to);
        } else if (adjoin && format == FORMAT_F32) {
            read_adjoining_scales(FORMAT_F32, scales, block, col, to);
        } else if (col < scales->cols) {
            read_block(scales, block, col, to);
        } else {
            memset(to, 0, LANES * sizeof(*to));
        }
    }
}

/* Prefetches the next band's scales, if they are contiguous. */
INLINE void fetch_scales(const View *scales, size_t col)
{
    size_t length = scales->rows * format_size(scales->format);
    uintptr_t next = (uintptr_t)view_at(scales, 0, col) + BAND_COLS * length;

    if (scales->col_stride == (ptrdiff_t)length) {
        for (size_t at = 0; at < BAND_COLS * length; at += CACHE_LINE) {
            prefetch_l2(next + at);
        }
    }
}

INLINE void sweep_band(unsigned bits, const Weights *b, const Sink *sink,
                       size_t col, bool huge_inputs)
{
    const size_t deepest = VEC_BYTES * 8 / bits;
    size_t block = 0, block_end = b->block - b->phase;
    Square square;

    square.col = col;
    square.huge_inputs = huge_inputs;
    square.next = fetcher(view_at(&b->codes, 0, col), BAND_COLS,
                          b->codes.col_stride, b->codes.rows, VEC_BYTES);
    square.vecs = DIV_UP(MIN_OF(b->codes.cols - col, BAND_COLS), LANES);
    read_scales(&b->scales, 0, &square);
    fetch_scales(&b->scales, col);
    for (square.k = 0; square.k < b->depth; square.k += deepest) {
        square.depth = MIN_OF(b->depth - square.k, deepest);
        for (size_t unit = 0; unit * UNIT < square.depth; unit++) {
            if (square.k + unit * UNIT == block_end) {
                block_end += b->block;
                if (++block % LANES == 0) {
                    read_scales(&b->scales, block, &square);
                }
            }
            square.scale_of[unit] = block % SCALE_SLOTS;
        }
        read_lanes(bits, &b->codes, square.k * bits / 8, &square);
        take_square(bits, &square, sink);
        square.next.at += square.next.step;
    }
}

INLINE bool has_huge_inputs(const Words *a, size_t depth)
{
    VecI huge = { 0 };

    for (size_t row = 0; row < a->rows; row++) {
        const char *p = a->data + (ptrdiff_t)row * a->pitch;

        for (size_t k = 0; k + UNIT <= depth; k += UNIT) {
            UNROLL
            for (size_t i = 0; i < UNIT; i += LANES) {
                huge |= abs_f((VecF)load(p + (k + i) * 4)) > MOST_RAISED_INPUT;
            }
        }
    }
    return any(huge);
}

NOINLINE void sweep_weight_columns(const Weights *b, Sink sink)
{
    bool huge_inputs = has_huge_inputs(&sink.a, b->depth);

    for (size_t col = 0; col < b->codes.cols; col += BAND_COLS) {
        if (b->format == QNPU_WEIGHTS_INT8) {
            sweep_band(8, b, &sink, col, huge_inputs);
        } else {
            sweep_band(4, b, &sink, col, huge_inputs);
        }
    }
}

#endif

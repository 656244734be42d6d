/* SPDX-License-Identifier: MIT */
/*
 * Reads quantised weights as f32 vectors, and packs them or multiplies by them
 * at once. For the f32 form only.
 *
 * A band of columns is transposed a square at a time, so that a lane holds four
 * bytes of one column. Each weight is then moved to the top of its lane, which
 * gives it its sign, and the scale makes up for the power of two.
 */
#ifndef QNPU_SIMD_TEMPLATE_GEMM_WEIGHTS_H
#define QNPU_SIMD_TEMPLATE_GEMM_WEIGHTS_H

#include "gemm-sweep.h"

/* A sum's steps wait for each other, so even one row needs this many sums. */
#define BAND_VECS 4
#define BAND_COLS ((size_t)BAND_VECS * LANES)
/* The most rows of A whose sums stay in registers. */
#define HELD_ROWS 4
#define UNIT QNPU_WEIGHT_BLOCK_UNIT
#define SCALE_SLOTS ((size_t)2 * LANES)
/* Below this, a scale would lose bits by making up for 2^28. */
#define LEAST_FAST_SCALE (1 / 0x1p98f)

/* VEC_BYTES bytes of each column of a band, with the scales for each unit. */
typedef struct Square {
    /* Signed bytes. Nibbles have a plane each, and are times 16. */
    Vec planes[2][BAND_VECS][LANES];
    Vec scales[BAND_VECS][SCALE_SLOTS];
    size_t scale_of[2 * VEC_BYTES / UNIT];
    bool tiny_scales;
    size_t k, depth;
    size_t col, vecs;
    Fetcher next;
} Square;

/* The @index-th weight of each lane, times 2 to the power of 32 - @bits. */
INLINE VecI raise_weight(unsigned bits, const Vec *lanes, size_t index)
{
    size_t plane = bits == 4 ? index % 2 : 0;

    return (VecI)byte_to_top(lanes[plane * BAND_VECS * LANES],
                             index * bits / 8);
}

/* A part of a square's work: @width vectors from @vec on, for @rows rows. */
typedef struct Patch {
    size_t rows, width; /* constants; no rows packs */
    size_t row, vec;
} Patch;

INLINE void take_unit(unsigned bits, Patch patch, const Square *square,
                      size_t unit, const Sink *sink,
                      Vec sums[HELD_ROWS][BAND_VECS])
{
    const size_t per_lane = 32 / bits, first = square->k + unit * UNIT;
    const VecF shrunk = splat_f(1 / (bits == 8 ? 0x1p24f : 0x1p28f));
    ptrdiff_t pitch = sink->a.pitch;
    VecF scales[BAND_VECS];
    uint32_t *packed = NULL;
    const char *a = NULL;

    if (patch.rows) {
        a = sink->a.data + (ptrdiff_t)patch.row * pitch + first * 4;
    } else {
        packed = packed_at(sink, first, square->col + patch.vec * LANES);
    }
    UNROLL
    for (size_t j = 0; j < patch.width; j++) {
        scales[j] =
            (VecF)square->scales[patch.vec + j][square->scale_of[unit]] *
            shrunk;
    }
    for (size_t lane = 0; lane < UNIT / per_lane; lane++) {
        const Vec *lanes =
            &square->planes[0][patch.vec][unit * UNIT / per_lane + lane];

        UNROLL
        for (size_t i = 0; i < per_lane; i++) {
            size_t k = lane * per_lane + i;

            /* Kept from one weight to the next, they would push sums out. */
            OPAQUE_ANEW(lanes);
            UNROLL
            for (size_t j = 0; j < patch.width; j++) {
                VecI weight = raise_weight(bits, lanes + j * LANES, i);
                Vec b = (Vec)(int_to_float(weight) * scales[j]);

                if (!patch.rows) {
                    store(packed + k * PANEL_COLS + j * LANES, b);
                }
                UNROLL
                for (size_t row = 0; row < patch.rows; row++) {
                    Vec word = load_splat(a + (ptrdiff_t)row * pitch + k * 4);

                    sums[row][j] = step(sums[row][j], word, b);
                }
            }
        }
    }
}

INLINE void take_units(unsigned bits, Patch patch, const Square *square,
                       size_t units, const Sink *sink)
{
    const size_t fetches = patch.width * LANES * UNIT * bits / 8 / VEC_BYTES;
    uintptr_t spacing = square->next.spacing;
    uintptr_t ahead = square->next.at + patch.vec * LANES * spacing;
    ptrdiff_t pitch = sink->sums.pitch;
    Vec sums[HELD_ROWS][BAND_VECS];
    char *at = NULL;

    if (patch.rows) {
        at = sink->sums.data + (ptrdiff_t)patch.row * pitch +
             (square->col + patch.vec * LANES) * 4;
    }
    UNROLL
    for (size_t i = 0; i < patch.rows * patch.width; i++) {
        size_t row = i / patch.width, j = i % patch.width;

        sums[row][j] = patch.vec + j < square->vecs
                           ? load(at + (ptrdiff_t)row * pitch + j * VEC_BYTES)
                           : splat(0);
    }
    for (size_t unit = 0; unit < units; unit++) {
        /* Spread out, these wait for memory while the multiplier works. */
        UNROLL
        for (size_t i = 0; i < fetches; i++) {
            OPAQUE(ahead);
            prefetch_l2(ahead);
            ahead += spacing;
        }
        take_unit(bits, patch, square, unit, sink, sums);
    }
    UNROLL
    for (size_t i = 0; i < patch.rows * patch.width; i++) {
        size_t row = i / patch.width, j = i % patch.width;

        if (patch.vec + j < square->vecs) {
            store(at + (ptrdiff_t)row * pitch + j * VEC_BYTES, sums[row][j]);
        }
    }
}

/* Takes the square's weights from the @first on, whatever their scales. */
NOINLINE void take_slowly(unsigned bits, const Square *square, size_t first,
                          const Sink *sink)
{
    size_t per_lane = 32 / bits;

    for (size_t k = first; k < square->depth; k++) {
        for (size_t j = 0; j < square->vecs; j++) {
            VecI raised = raise_weight(
                bits, &square->planes[0][j][k / per_lane], k % per_lane);
            Vec b = (Vec)(int_to_float(raised >> (int)(32 - bits)) *
                          (VecF)square->scales[j][square->scale_of[k / UNIT]]);

            deliver(sink->packed, sink, &b, 1, 1, square->k + k,
                    square->col + j * LANES);
        }
    }
}

INLINE void take_panel(unsigned bits, const Square *square, size_t vec,
                       size_t units, const Sink *sink)
{
    size_t row = 0;

    if (sink->packed) {
        take_units(bits, (Patch){ 0, PANEL_VECS, 0, vec }, square, units, sink);
        return;
    }
    for (; row + HELD_ROWS <= sink->a.rows; row += HELD_ROWS) {
        take_units(bits, (Patch){ HELD_ROWS, PANEL_VECS, row, vec }, square,
                   units, sink);
    }
    if (row + 2 <= sink->a.rows) {
        take_units(bits, (Patch){ 2, PANEL_VECS, row, vec }, square, units,
                   sink);
    }
}

INLINE void take_square(unsigned bits, const Square *square, const Sink *sink)
{
    size_t units = square->tiny_scales ? 0 : square->depth / UNIT;
    size_t rows = sink->a.rows;

    for (size_t vec = 0; rows != 1 && vec < square->vecs; vec += PANEL_VECS) {
        take_panel(bits, square, vec, units, sink);
    }
    if (rows % 2) {
        take_units(bits, (Patch){ 1, BAND_VECS, rows - 1, 0 }, square, units,
                   sink);
    }
    if (units * UNIT < square->depth) {
        take_slowly(bits, square, units * UNIT, sink);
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
 * Reads the scales of LANES columns for LANES blocks that end by the last, so
 * that all the loads are whole, and keeps those from @block on.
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

INLINE bool has_tiny_scale(const Vec *scales, size_t count)
{
    VecI tiny = { 0 };

    for (size_t i = 0; i < count; i++) {
        VecF size = abs_f((VecF)scales[i]);

        tiny |= (size > 0) & (size < LEAST_FAST_SCALE);
    }
    return any(tiny);
}

/*
 * Reads the scales of LANES blocks from @block on. The halves of the square's
 * table take turns, since one square may need the end of one and the start of
 * the next.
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
            continue;
        }
        if (adjoin && format == FORMAT_F32) {
            read_adjoining_scales(FORMAT_F32, scales, block, col, to);
        } else if (col < scales->cols) {
            read_block(scales, block, col, to);
        } else {
            memset(to, 0, LANES * sizeof(*to));
        }
        square->tiny_scales |=
            has_tiny_scale(to, MIN_OF(scales->rows - block, LANES));
    }
}

/* Those of the next band, if they lie together. */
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
                       size_t col)
{
    const size_t deepest = VEC_BYTES * 8 / bits;
    size_t block = 0, block_end = b->block - b->phase;
    Square square;

    square.col = col;
    square.tiny_scales = false;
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

NOINLINE void sweep_weights(const Weights *b, Sink sink)
{
    for (size_t col = 0; col < b->codes.cols; col += BAND_COLS) {
        if (b->format == QNPU_WEIGHTS_INT8) {
            sweep_band(8, b, &sink, col);
        } else {
            sweep_band(4, b, &sink, col);
        }
    }
}

#endif

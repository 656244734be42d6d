/* SPDX-License-Identifier: MIT */
/* Loads, stores and transposes matrices, with type conversion. */
#ifndef QNPU_SIMD_TEMPLATE_MOVE_H
#define QNPU_SIMD_TEMPLATE_MOVE_H

#include "convert.h"

typedef enum Move {
    MOVE_LOAD,
    MOVE_ADD,
    MOVE_STORE,
} Move;

/* Like load_elements(), but avoids its store-forwarding stall. */
INLINE Vec gather(const char *p, ptrdiff_t stride, size_t size)
{
    Vec lanes = { 0 };

    UNROLL
    for (ptrdiff_t i = 0; i < LANES; i++) {
        uint32_t element = 0;

        memcpy(&element, p + i * stride, size);
        lanes[i] = element;
    }
    return size == 4 ? lanes : shrink(lanes, size);
}

INLINE void move_vector(Move move, Format format, char *elements,
                        ptrdiff_t stride, char *lanes, size_t count)
{
    size_t size = format_size(format);

    if (move == MOVE_STORE) {
        store_elements(elements, stride, size, count,
                       narrow(format, load_bytes(lanes, count * 4)));
        return;
    }

    Vec x = widen(format, count == LANES && stride != (ptrdiff_t)size
                              ? gather(elements, stride, size)
                              : load_elements(elements, stride, size, count));

    if (move == MOVE_ADD) {
        Vec sum = load_bytes(lanes, count * 4);

        x = format == FORMAT_I32 ? sum + x : canonical((VecF)sum + (VecF)x);
    }
    store_bytes(lanes, x, count * 4);
}

INLINE void move_rows(Move move, Format format, View view, Sums sums)
{
    ptrdiff_t size = (ptrdiff_t)format_size(format);
    size_t dense = view.col_stride == size ? view.cols - view.cols % LANES : 0;
    size_t row = 0;

    /* A short row's whole vector spills into rows that are loaded after it. */
    if (move == MOVE_LOAD && view.cols < LANES && view.col_stride == size &&
        sums.pitch == (ptrdiff_t)view.cols * 4) {
        for (; (view.rows - row) * view.cols >= LANES; row++) {
            store(sums.data + (ptrdiff_t)row * sums.pitch,
                  widen(format, load_bytes(view_at(&view, row, 0),
                                           view.cols * (size_t)size)));
        }
    }
    for (; row < view.rows; row++) {
        char *elements = view_at(&view, row, 0);
        char *lanes = sums.data + (ptrdiff_t)row * sums.pitch;
        size_t col = 0;

        for (; col < dense; col += LANES) {
            move_vector(move, format, elements + (ptrdiff_t)col * size, size,
                        lanes + col * 4, LANES);
        }
        for (; col < view.cols; col += LANES) {
            move_vector(move, format,
                        elements + (ptrdiff_t)col * view.col_stride,
                        view.col_stride, lanes + col * 4,
                        MIN_OF(view.cols - col, LANES));
        }
    }
}

#define MOVE_CASE(FORMAT)                     \
    case FORMAT: {                            \
        move_rows(MOVE, FORMAT, *view, sums); \
        break;                                \
    }
#define FOR_EACH_SUM_FORMAT(X) FOR_EACH_FLOAT_FORMAT(X) X(FORMAT_I32)
#define FOR_EACH_SMALL_FLOAT_FORMAT(X) \
    X(FORMAT_BF16) X(FORMAT_F16) FOR_EACH_FP8_FORMAT(X)
#define FOR_EACH_SHORT_INT_FORMAT(X) \
    X(FORMAT_I8) X(FORMAT_U8) X(FORMAT_I16) X(FORMAT_U16) X(FORMAT_BOOL)

static void load_view(const View *view, Sums sums)
{
    switch (view->format) {
    default:
        move_rows(MOVE_LOAD, FORMAT_I32, *view, sums);
        break;
#define MOVE MOVE_LOAD
        FOR_EACH_SMALL_FLOAT_FORMAT(MOVE_CASE)
        FOR_EACH_SHORT_INT_FORMAT(MOVE_CASE)
#undef MOVE
    }
}

static void add_view(const View *view, Sums sums)
{
    switch (view->format) {
    default:
        break;
#define MOVE MOVE_ADD
        FOR_EACH_SUM_FORMAT(MOVE_CASE)
#undef MOVE
    }
}

static void store_view(const View *view, Sums sums)
{
    switch (view->format) {
    default:
        move_rows(MOVE_STORE, FORMAT_I32, *view, sums);
        break;
#define MOVE MOVE_STORE
        FOR_EACH_SMALL_FLOAT_FORMAT(MOVE_CASE)
        FOR_EACH_SHORT_INT_FORMAT(MOVE_CASE)
#undef MOVE
    }
}

INLINE void scale_vector(char *lanes, size_t bytes, float alpha, bool integers)
{
    Vec sum = load_bytes(lanes, bytes);
    VecF x = integers ? int_to_float((VecI)sum) : (VecF)sum;

    store_bytes(lanes, canonical(x * alpha), bytes);
}

static void scale(Sums sums, size_t rows, size_t cols, float alpha,
                  bool integers)
{
    for (size_t row = 0; row < rows; row++) {
        char *lanes = sums.data + (ptrdiff_t)row * sums.pitch;
        size_t col = 0;

        for (; col + LANES <= cols; col += LANES) {
            scale_vector(lanes + col * 4, VEC_BYTES, alpha, integers);
        }
        if (col < cols) {
            scale_vector(lanes + col * 4, (cols - col) * 4, alpha, integers);
        }
    }
}

INLINE void transpose_square(size_t size, const QnpuCopy *c, size_t row,
                             size_t col, size_t rows, size_t cols)
{
    ptrdiff_t src_pitch = c->src_row_stride, dst_pitch = c->dst_col_stride;
    const char *src =
        (const char *)c->src + (ptrdiff_t)row * src_pitch + col * size;
    char *dst = (char *)c->dst + (ptrdiff_t)col * dst_pitch + row * size;
    Vec v[LANES];

    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        Vec raw = i < rows
                      ? load_bytes(src + (ptrdiff_t)i * src_pitch, cols * size)
                      : splat(0);

        v[i] = size == 4 ? raw : extend(raw, size);
    }
    transpose(v);
    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        if (i < cols) {
            store_bytes(dst + (ptrdiff_t)i * dst_pitch,
                        size == 4 ? v[i] : shrink(v[i], size), rows * size);
        }
    }
}

NOINLINE void transpose_edge(const QnpuCopy *c, size_t row, size_t col)
{
    transpose_square(c->element_size, c, row, col, MIN_OF(c->rows - row, LANES),
                     MIN_OF(c->cols - col, LANES));
}

/*
 * Works in bands of rows, so that each source cache line stays cached until all
 * of it has been read.
 */
INLINE void transpose_bands(size_t size, const QnpuCopy *c)
{
    const size_t band_rows = 128;

    for (size_t band = 0; band < c->rows; band += band_rows) {
        size_t end = MIN_OF(band + band_rows, c->rows);

        for (size_t col = 0; col < c->cols; col += LANES) {
            for (size_t row = band; row < end; row += LANES) {
                if (row + LANES <= end && col + LANES <= c->cols) {
                    transpose_square(size, c, row, col, LANES, LANES);
                } else {
                    transpose_edge(c, row, col);
                }
            }
        }
    }
}

static void transpose_matrix(const QnpuCopy *copy)
{
    if (copy->element_size == 4) {
        transpose_bands(4, copy);
    } else if (copy->element_size == 2) {
        transpose_bands(2, copy);
    } else {
        transpose_bands(1, copy);
    }
}

#define TILE_KERNELS(level)                                                  \
    {                                                                        \
        .load = load_view, .add = add_view, .store = store_view,             \
        .scale = scale, .transpose = transpose_matrix,                       \
        .lanes = { &qnpu_simd_##level##_narrow, &qnpu_simd_##level##_wide }, \
    }

#endif

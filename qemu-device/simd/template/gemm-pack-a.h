/* SPDX-License-Identifier: MIT */
/*
 * Packs rows of A, of any format and layout, into the 32-bit words that the
 * multiply instruction takes.
 */
#ifndef QNPU_SIMD_TEMPLATE_GEMM_PACK_A_H
#define QNPU_SIMD_TEMPLATE_GEMM_PACK_A_H

#include "gemm-sweep.h"

INLINE void pack_a_rows(Format format, const View *a, char *packed,
                        ptrdiff_t pitch)
{
    size_t size = format_size(format);
    size_t depth = a->cols;

    for (size_t row = 0; row < a->rows; row++) {
        const char *from = view_at(a, row, 0);
        char *to = packed + (ptrdiff_t)row * pitch;
        size_t k = 0;

        for (; k + VEC_DEPTH <= depth; k += VEC_DEPTH, to += VEC_BYTES) {
            store(to, to_words(format,
                               load_bytes(from + k * size, VEC_DEPTH * size)));
        }
        if (k < depth) {
            store(to, to_words(format, load_bytes(from + k * size,
                                                  (depth - k) * size)));
        }
    }
}

NOINLINE void pack_a_any(const View *a, char *packed, ptrdiff_t pitch)
{
    View turned = view_transposed(a);
    Vec v[LANES] = { 0 };

    for (size_t word = 0; word * GROUP < a->cols; word += LANES) {
        for (size_t row = 0; row < a->rows; row += LANES) {
            read_block(&turned, word, row, v);
            transpose(v);
            for (size_t i = 0; i < MIN_OF(a->rows - row, LANES); i++) {
                store(packed + (ptrdiff_t)(row + i) * pitch + word * 4, v[i]);
            }
        }
    }
}

static void pack_a(const View *a, char *packed, ptrdiff_t pitch)
{
    if (a->col_stride != (ptrdiff_t)format_size(a->format)) {
        pack_a_any(a, packed, pitch);
        return;
    }
    switch (a->format) {
    default:
        break;
#define PACK(FORMAT)                           \
    case FORMAT: {                             \
        pack_a_rows(FORMAT, a, packed, pitch); \
        break;                                 \
    }
        FOR_EACH_INPUT(PACK)
#undef PACK
    }
}

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The slow path of a GEMM that skips the zeros of A. It adds in the same order
 * as the other kernels, so a sum of finite terms keeps its bits.
 */
#ifndef QNPU_SIMD_TEMPLATE_GEMM_NONZERO_H
#define QNPU_SIMD_TEMPLATE_GEMM_NONZERO_H

#include "gemm-pack-a.h"

static bool has_nan(Sums sums, size_t rows, size_t cols)
{
    VecI found = { 0 };

    for (size_t row = 0; row < rows; row++) {
        const char *p = sums.data + (ptrdiff_t)row * sums.pitch;

        for (size_t col = 0; col < cols; col += LANES) {
            found |= is_nan((VecF)load(p + col * 4));
        }
    }
    return any(found);
}

/* Has all bits set in each element of @word that is not zero. */
INLINE uint32_t nonzero_elements(uint32_t word)
{
    if (GROUP == 1) {
        return word & ~F32_SIGN ? UINT32_MAX : 0;
    }
    return (word & 0x7fff ? 0xffff : 0) | (word & 0x7fff0000 ? 0xffff0000 : 0);
}

/* Adds one run: @b has at most RUN_WORDS words. */
static void add_nonzero_run(const Words *a, const View *b, size_t col,
                            Sums sums)
{
    Vec run[THIN_ROWS] = { 0 }, v[LANES];

    for (size_t first = 0; first < a->words; first += LANES) {
        size_t count = read_block(b, first, col, v);

        for (size_t row = 0; row < a->rows; row++) {
            const char *p = a->data + (ptrdiff_t)row * a->pitch + first * 4;

            for (size_t i = 0; i < count; i++) {
                Vec word = load_splat(p + i * 4);

                run[row] =
                    step(run[row], word, v[i] & nonzero_elements(word[0]));
            }
        }
    }
    for (size_t row = 0; row < a->rows; row++) {
        char *p = sums.data + (ptrdiff_t)row * sums.pitch + col * 4;

        store(p, add_sums(load(p), run[row]));
    }
}

static void multiply_nonzero(const View *a, const View *b, Sums sums)
{
    size_t depth = RUN_WORDS * GROUP;
    char packed[THIN_ROWS * RUN_WORDS * 4];

    for (size_t k = 0; k < a->cols; k += depth) {
        View a_run = view_part(a, 0, a->rows, k, depth);
        View b_run = view_part(b, k, depth, 0, b->cols);
        Words words = { packed, RUN_WORDS * 4, a->rows,
                        DIV_UP(a_run.cols, GROUP) };

        pack_a(&a_run, packed, words.pitch);
        for (size_t col = 0; col < b->cols; col += LANES) {
            add_nonzero_run(&words, &b_run, col, sums);
        }
    }
}

#endif

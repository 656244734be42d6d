/* SPDX-License-Identifier: MIT */
/* Strided copies: finds the fastest way that the strides allow. */
#include <string.h>

#include "kernels.h"

/* A matrix with a side shorter than this is copied element by element. */
#define NARROW 6

static QnpuCopy turned(const QnpuCopy *c)
{
    return (QnpuCopy){ c->cols, c->rows,           c->element_size,
                       c->dst,  c->dst_col_stride, c->dst_row_stride,
                       c->src,  c->src_col_stride, c->src_row_stride };
}

/* Repeats one element by doubling what is written, while that stays cached. */
static void fill_row(char *dst, const char *src, size_t size, size_t count)
{
    size_t total = size * count;
    size_t chunk = size;

    memmove(dst, src, size);
    for (size_t done = size; done < total;) {
        size_t bytes = MIN_OF(chunk, total - done);

        memcpy(dst + done, dst, bytes);
        done += bytes;
        if (chunk < 8192) {
            chunk = done;
        }
    }
}

static inline __attribute__((always_inline)) void
copy_elements(const QnpuCopy *c, char *dst, const char *src, size_t size)
{
    ptrdiff_t to = c->dst_col_stride, from = c->src_col_stride;
    size_t cols = c->cols;

    for (size_t i = 0; i < cols; i++) {
        memmove(dst + (ptrdiff_t)i * to, src + (ptrdiff_t)i * from, size);
    }
}

static void copy_row(const QnpuCopy *c, char *dst, const char *src)
{
    size_t size = c->element_size;
    bool dense = c->dst_col_stride == (ptrdiff_t)size;

    if (dense && c->src_col_stride == (ptrdiff_t)size) {
        memmove(dst, src, c->cols * size);
    } else if (dense && c->src_col_stride == 0) {
        fill_row(dst, src, size, c->cols);
    } else if (size == 1) {
        copy_elements(c, dst, src, 1);
    } else if (size == 2) {
        copy_elements(c, dst, src, 2);
    } else if (size == 4) {
        copy_elements(c, dst, src, 4);
    } else if (size == 8) {
        copy_elements(c, dst, src, 8);
    } else {
        copy_elements(c, dst, src, size);
    }
}

void qnpu_simd_copy(const QnpuSimd *simd, const QnpuCopy *copy)
{
    ptrdiff_t size = (ptrdiff_t)copy->element_size;
    QnpuCopy c = *copy;

    if (!c.rows || !c.cols || !size) {
        return;
    }
    /* Swap the axes so that rows are long and contiguous in the destination. */
    if (c.cols == 1 ||
        (c.rows > 1 && c.dst_col_stride != size && c.dst_row_stride == size)) {
        c = turned(copy);
    }
    if (c.cols < NARROW && c.rows > c.cols &&
        c.dst_row_stride >= (ptrdiff_t)c.cols * c.dst_col_stride &&
        c.dst_col_stride >= size && size <= 8) {
        /* No two elements overlap, so a few long passes can replace many. */
        c = turned(&c);
    } else if (c.rows >= NARROW && c.dst_col_stride == size &&
               c.src_row_stride == size && c.src_col_stride != size &&
               c.src_col_stride != 0 && (size == 1 || size == 2 || size == 4)) {
        c = turned(&c);
        simd->level->tile->transpose(&c);
        return;
    }
    for (size_t row = 0; row < c.rows; row++) {
        copy_row(&c, (char *)c.dst + (ptrdiff_t)row * c.dst_row_stride,
                 (const char *)c.src + (ptrdiff_t)row * c.src_row_stride);
    }
}

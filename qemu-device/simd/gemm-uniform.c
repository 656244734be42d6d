/* SPDX-License-Identifier: MIT */
/*
 * The loops of a GEMM whose operands all have the type of its sums: f64, i32 or
 * i64. A block of B is packed into panels, and strips of A's rows pass over it.
 */
#include <math.h>
#include <string.h>

#include "gemm.h"

/* A block of B is RUN_WORDS deep, and its rows have this many bytes. */
#define BLOCK_BYTES ((size_t)1024)
#define BLOCK_ROWS ((size_t)80 * STRIP_ROWS)
#define SUMS_PITCH (BLOCK_BYTES + CACHE_LINE)

typedef struct Scratch {
    char b[RUN_WORDS * BLOCK_BYTES];
    char sums[BLOCK_ROWS * SUMS_PITCH];
} Scratch;

_Static_assert(sizeof(Scratch) <= QNPU_GEMM_SCRATCH_SIZE, "scratch too small");

/* A part of C, and its sums. */
typedef struct Block {
    const QnpuSimd *simd;
    const Problem *p;
    enum qnpu_dtype dtype;
    size_t size;
    size_t row, col;
    View sums;
} Block;

static void copy_view(const Block *block, const View *to, const View *from)
{
    qnpu_simd_copy(block->simd,
                   &(QnpuCopy){ from->rows, from->cols, block->size, to->data,
                                to->row_stride, to->col_stride, from->data,
                                from->row_stride, from->col_stride });
}

static View part_of(const Block *block, const View *whole)
{
    return view_part(whole, block->row, block->sums.rows, block->col,
                     block->sums.cols);
}

static void add_element(enum qnpu_dtype dtype, char *to, const char *from)
{
    union {
        double real;
        uint64_t wide;
        uint32_t narrow;
    } x, y;

    if (dtype == QNPU_I32) {
        memcpy(&x.narrow, to, 4);
        memcpy(&y.narrow, from, 4);
        x.narrow += y.narrow;
        memcpy(to, &x.narrow, 4);
        return;
    }
    memcpy(&x, to, 8);
    memcpy(&y, from, 8);
    if (dtype == QNPU_F64) {
        x.real += y.real;
    } else {
        x.wide += y.wide;
    }
    memcpy(to, &x, 8);
}

static void add_operand(const Block *block, const View *whole)
{
    View sums = block->sums, part;

    if (!whole->data) {
        return;
    }
    part = part_of(block, whole);
    for (size_t i = 0; i < part.rows; i++) {
        for (size_t j = 0; j < part.cols; j++) {
            add_element(block->dtype, view_at(&sums, i, j),
                        view_at(&part, i, j));
        }
    }
}

/* A NaN's payload would depend on the order of the operands; see canonical().
 */
static void unify_nans(View sums)
{
    for (size_t i = 0; i < sums.rows; i++) {
        double *row = (double *)view_at(&sums, i, 0);

        for (size_t j = 0; j < sums.cols; j++) {
            if (isnan(row[j])) {
                row[j] = NAN;
            }
        }
    }
}

/* The strip's share of the panel that starts @at bytes into a row of B. */
static void select_panel(const Block *block, size_t at, Scratch *scratch,
                         UniformStrip *strip)
{
    const UniformKernels *kernels = block->simd->level->uniform;

    strip->bytes =
        MIN_OF(block->sums.cols * block->size - at, kernels->panel_bytes);
    strip->b.data = scratch->b + at * RUN_WORDS;
    strip->b.pitch = (ptrdiff_t)ALIGN_UP(strip->bytes, kernels->vector_bytes);
}

static void multiply_run(const Block *block, size_t k, Scratch *scratch)
{
    const UniformKernels *kernels = block->simd->level->uniform;
    const Problem *p = block->p;
    size_t bytes = block->sums.cols * block->size;
    UniformStrip strip = { .dtype = block->dtype, .skip_zeros = p->skip_zeros };

    for (size_t at = 0; at < bytes; at += kernels->panel_bytes) {
        select_panel(block, at, scratch, &strip);

        View b = view_part(&p->b, k, RUN_WORDS, block->col + at / block->size,
                           strip.bytes / block->size);
        View panel = { .data = strip.b.data,
                       .row_stride = strip.b.pitch,
                       .col_stride = (ptrdiff_t)block->size };

        if (strip.bytes % kernels->vector_bytes) {
            memset(panel.data, 0, b.rows * panel.row_stride);
        }
        copy_view(block, &panel, &b);
    }
    for (size_t at = 0; at < bytes; at += kernels->panel_bytes) {
        select_panel(block, at, scratch, &strip);
        for (size_t row = 0; row < block->sums.rows; row += STRIP_ROWS) {
            strip.a = view_part(&p->a, block->row + row,
                                MIN_OF(block->sums.rows - row, STRIP_ROWS), k,
                                RUN_WORDS);
            strip.to = (Sums){ view_at(&block->sums, row, 0) + at, SUMS_PITCH };
            kernels->multiply(&strip);
        }
    }
}

static void multiply_block(const Block *block, Scratch *scratch)
{
    const Problem *p = block->p;
    View c = part_of(block, &p->c);

    for (size_t row = 0; row < c.rows; row++) {
        memset(view_at(&block->sums, row, 0), 0,
               ALIGN_UP(c.cols * block->size, CACHE_LINE));
    }
    add_operand(block, &p->carry);
    for (size_t k = 0; k < p->a.cols; k += RUN_WORDS) {
        multiply_run(block, k, scratch);
    }
    add_operand(block, &p->prior);
    add_operand(block, &p->bias);
    add_operand(block, &p->addend);
    if (block->dtype == QNPU_F64) {
        unify_nans(block->sums);
    }
    copy_view(block, &c, &block->sums);
}

void qnpu_simd_gemm_uniform(const QnpuSimd *simd, const Problem *p,
                            enum qnpu_dtype dtype, void *memory)
{
    Scratch *scratch = memory;
    Block block = { simd, p, dtype, qnpu_dtype_size(dtype) };
    size_t height = even_block(p->c.rows, BLOCK_ROWS, STRIP_ROWS);
    size_t width = BLOCK_BYTES / block.size;

    for (block.row = 0; block.row < p->c.rows; block.row += height) {
        for (block.col = 0; block.col < p->c.cols; block.col += width) {
            block.sums = view_part(&p->c, block.row, height, block.col, width);
            block.sums.data = scratch->sums;
            block.sums.row_stride = SUMS_PITCH;
            block.sums.col_stride = (ptrdiff_t)block.size;
            multiply_block(&block, scratch);
        }
    }
}

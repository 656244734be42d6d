/* SPDX-License-Identifier: MIT */
/*
 * The loops of a GEMM, for every type and level.
 *
 * A block of B is packed to stay in L2, and strips of A's rows pass over it.
 * With few rows, packing would cost more than it saves, so B passes over them.
 * Blocks of K hold whole runs of a sum, so blocking changes no bits.
 */
#include <string.h>

#include "gemm.h"

#define KIB ((size_t)1024)
/* A block of B takes half of L2, which is larger where vectors are wider. */
#define BLOCK_BYTES_PER_LANE (32 * KIB)
/* Its depth in words, chosen so that it is 128 columns wide. */
#define BLOCK_WORDS_PER_LANE 64
#define BLOCK_COLS 1024
/* A multiple of the strip's height and of every level's lanes. */
#define TURNED_A_ROWS 48
#define THIN_WORDS 8192
#define THIN_SUM_BYTES (128 * KIB)
#define MAX_RUNS 512
#define MAX_LANES 16

/* An odd number of cache lines, which spreads rows over the cache's sets. */
#define PITCH(words) \
    (((4 * (size_t)(words) + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE)

typedef struct Scratch {
    /* An eighth more is room for the scales of quantised weights. */
    uint32_t b[BLOCK_BYTES_PER_LANE * MAX_LANES / 4 * 9 / 8];
    char a[MAX_OF(TURNED_A_ROWS * PITCH(BLOCK_WORDS_PER_LANE * MAX_LANES),
                  PITCH(THIN_WORDS) * THIN_ROWS)];
    char strip[STRIP_ROWS * BLOCK_COLS * 4];
    Run runs[MAX_RUNS];
    char partial[3072 * KIB]; /* sums between blocks of K, or a thin GEMM's */
} Scratch;

_Static_assert(sizeof(Scratch) <= QNPU_GEMM_SCRATCH_SIZE, "scratch too small");

static bool has_int_sums(const Problem *p)
{
    return p->a.format == FORMAT_I8;
}

static void load_carry(const Problem *p, Sums sums, size_t row, size_t rows,
                       size_t col, size_t cols)
{
    View part = view_part(&p->carry, row, rows, col, cols);

    p->tile->load(&part, sums);
}

/*
 * A zero in A changes a sum only by making it NaN. So the fast kernels take all
 * terms, and only a part that has a NaN is summed again.
 */
static void skip_zeros(const Problem *p, Sums sums, size_t row, size_t rows,
                       size_t col, size_t cols)
{
    View a = view_part(&p->a, row, rows, 0, p->a.cols);
    View b = view_part(&p->b, 0, p->b.rows, col, cols);

    if (!p->kernels->has_nan(sums, rows, cols)) {
        return;
    }
    memset(sums.data, 0, rows * sums.pitch);
    if (p->carry.data) {
        load_carry(p, sums, row, rows, col, cols);
    }
    p->kernels->multiply_nonzero(&a, &b, sums);
}

/* Turns the sums of the part of C at [@row, @col] into its elements. */
static void finish(const Problem *p, Sums sums, size_t row, size_t rows,
                   size_t col, size_t cols)
{
    View part;

    if (p->skip_zeros && p->a.cols > 0) {
        skip_zeros(p, sums, row, rows, col, cols);
    }
    if (p->prior.data) {
        part = view_part(&p->prior, row, rows, col, cols);
        p->tile->add(&part, sums);
    }
    if (p->c.format != FORMAT_I32) {
        p->tile->scale(sums, rows, cols, p->alpha, has_int_sums(p));
    }
    if (p->bias.data) {
        part = view_part(&p->bias, row, rows, col, cols);
        p->tile->add(&part, sums);
    }
    if (p->addend.data) {
        part = view_part(&p->addend, row, rows, col, cols);
        p->tile->add(&part, sums);
    }
    part = view_part(&p->c, row, rows, col, cols);
    p->tile->store(&part, sums);
}

/* Whether finish() would only copy. */
static bool sums_are_final(const Problem *p)
{
    bool same = has_int_sums(p) ? p->c.format == FORMAT_I32
                                : p->c.format == FORMAT_F32 && p->alpha == 1;

    return same && p->c.col_stride == 4 && !p->bias.data && !p->addend.data &&
           !p->prior.data && !p->skip_zeros;
}

/* Returns @a in place if it is already in word format, or else packs it. */
static Words words_of(const Problem *p, const View *a, Scratch *scratch)
{
    const GemmKernels *kernels = p->kernels;
    size_t words = DIV_UP(a->cols, kernels->group);
    ptrdiff_t pitch = (ptrdiff_t)PITCH(words);

    if (a->format == kernels->word_format && a->cols % kernels->group == 0 &&
        a->col_stride == (ptrdiff_t)format_size(a->format)) {
        return (Words){ a->data, a->row_stride, a->rows, words };
    }
    kernels->pack_a(a, scratch->a, pitch);
    return (Words){ scratch->a, pitch, a->rows, words };
}

/* At most THIN_ROWS rows from @row on. */
static void multiply_thin(const Problem *p, size_t row, Scratch *scratch)
{
    size_t rows = MIN_OF(p->c.rows - row, THIN_ROWS);
    size_t depth = THIN_WORDS * p->kernels->group;
    size_t width = THIN_SUM_BYTES / 4 / rows / MAX_LANES * MAX_LANES;

    for (size_t col = 0; col < p->c.cols; col += width) {
        size_t cols = MIN_OF(p->c.cols - col, width);
        size_t pitch = PITCH(cols);
        Sums sums = { scratch->partial, (ptrdiff_t)pitch };
        Sums run = { sums.data + rows * pitch, sums.pitch };
        bool has_runs = !has_int_sums(p) && !p->weights.format;

        memset(sums.data, 0, (1 + has_runs) * rows * pitch);
        if (p->carry.data) {
            load_carry(p, sums, row, rows, col, cols);
        }
        for (size_t k = 0; k < p->a.cols; k += depth) {
            View a = view_part(&p->a, row, rows, k, depth);
            Words words = words_of(p, &a, scratch);

            if (p->weights.format) {
                Weights b = weights_part(&p->weights, k, depth, col, cols);

                p->kernels->multiply_weights(&words, &b, sums);
            } else {
                View b = view_part(&p->b, k, depth, col, cols);

                p->kernels->multiply_in_place(&words, &b, sums, run);
            }
        }
        finish(p, sums, row, rows, col, cols);
    }
}

/* Prefetching is only a hint, so what does not fit the list is left out. */
static void add_run(Strip *strip, Run *runs, uintptr_t start, size_t bytes)
{
    if (strip->run_count < MAX_RUNS) {
        runs[strip->run_count++] =
            (Run){ start - start % CACHE_LINE, start + bytes };
    }
}

/* Lists the @share-th of @shares parts of @view for prefetching. */
static void add_runs(Strip *strip, Run *runs, View view, size_t share,
                     size_t shares)
{
    size_t size = format_size(view.format);
    size_t count, end;

    if (view.col_stride != (ptrdiff_t)size) {
        view = view_transposed(&view);
    }
    if (view.col_stride != (ptrdiff_t)size) {
        return;
    }
    count = DIV_UP(view.rows, shares);
    end = MIN_OF(view.rows, (share + 1) * count);
    for (size_t row = share * count; row < end; row++) {
        add_run(strip, runs, (uintptr_t)view_at(&view, row, 0),
                view.cols * size);
    }
}

/* One block of B, and the rows of C that it is applied to. */
typedef struct Block {
    size_t row, rows;
    size_t col, cols;
    size_t k, depth;
    size_t group_rows; /* how many rows of A are packed at once */
    ptrdiff_t pitch;   /* of the partial sums */
    bool last;         /* the last block along K */
    View next_b;       /* no rows if there is none */
} Block;

/* Lists the memory to prefetch for the strip after the one at @row. */
static void plan_prefetch(const Problem *p, const Block *block, size_t row,
                          Strip *strip, Run *runs)
{
    size_t next = row + STRIP_ROWS;
    size_t next_group = row - row % block->group_rows + block->group_rows;

    strip->runs = runs;
    strip->run_count = 0;
    if (next_group < block->rows) {
        add_runs(strip, runs,
                 view_part(&p->a, block->row + next_group, block->group_rows,
                           block->k, block->depth),
                 row % block->group_rows / STRIP_ROWS,
                 block->group_rows / STRIP_ROWS);
    }
    if (next < block->rows && (block->k || !block->last)) {
        uintptr_t bytes = (uintptr_t)block->pitch * STRIP_ROWS;
        uintptr_t start = (uintptr_t)(block->k ? strip->from : strip->to).data;

        add_run(strip, runs, start + bytes, bytes);
    }
    if (next < block->rows && block->last) {
        add_runs(strip, runs,
                 view_part(&p->c, block->row + next, STRIP_ROWS, block->col,
                           block->cols),
                 0, 1);
        if (p->addend.data && p->addend.data != p->c.data) {
            add_runs(strip, runs,
                     view_part(&p->addend, block->row + next, STRIP_ROWS,
                               block->col, block->cols),
                     0, 1);
        }
    }
    if (block->next_b.rows) {
        add_runs(strip, runs, block->next_b, row / STRIP_ROWS,
                 DIV_UP(block->rows, STRIP_ROWS));
    }
}

static void multiply_strip(const Problem *p, const Block *block, size_t row,
                           Words a, Scratch *scratch)
{
    Strip strip = { .a = a, .packed_b = scratch->b, .cols = block->cols };
    size_t c_row = block->row + row;
    bool direct = block->last && sums_are_final(p) &&
                  block->cols % p->kernels->lanes == 0;
    Sums near = { scratch->strip, block->pitch };
    Sums partial = near;

    if (block->k || !block->last) {
        partial.data = scratch->partial + (ptrdiff_t)row * block->pitch;
    }
    if (block->k) {
        strip.from = partial;
    } else if (p->carry.data) {
        load_carry(p, near, c_row, a.rows, block->col, block->cols);
        strip.from = near;
    }
    if (direct) {
        strip.to = (Sums){ view_at(&p->c, c_row, block->col), p->c.row_stride };
    } else {
        strip.to = block->last ? near : partial;
    }
    plan_prefetch(p, block, row, &strip, scratch->runs);
    if (p->weights.format) {
        p->kernels->multiply_packed_weights(&strip);
    } else {
        p->kernels->multiply_packed(&strip);
    }
    if (block->last && !direct) {
        finish(p, near, c_row, a.rows, block->col, block->cols);
    }
}

static void multiply_block(const Problem *p, const Block *block,
                           Scratch *scratch)
{
    if (p->weights.format) {
        Weights b = weights_part(&p->weights, block->k, block->depth,
                                 block->col, block->cols);

        p->kernels->pack_weights(&b, scratch->b);
    } else {
        View b =
            view_part(&p->b, block->k, block->depth, block->col, block->cols);

        p->kernels->pack_b(&b, scratch->b);
    }
    for (size_t row = 0; row < block->rows; row += block->group_rows) {
        View a = view_part(&p->a, block->row + row,
                           MIN_OF(block->group_rows, block->rows - row),
                           block->k, block->depth);
        Words group = words_of(p, &a, scratch);

        for (size_t i = 0; i < group.rows; i += STRIP_ROWS) {
            Words strip = { group.data + (ptrdiff_t)i * group.pitch,
                            group.pitch, MIN_OF(group.rows - i, STRIP_ROWS),
                            group.words };

            multiply_strip(p, block, row + i, strip, scratch);
        }
    }
}

/* The memory that holds a part of B, for prefetching. */
static View b_memory(const Problem *p, size_t k, size_t depth, size_t col,
                     size_t cols)
{
    return p->weights.format
               ? weights_part(&p->weights, k, depth, col, cols).codes
               : view_part(&p->b, k, depth, col, cols);
}

static void multiply_blocked(const Problem *p, Scratch *scratch)
{
    const GemmKernels *kernels = p->kernels;
    size_t m = p->c.rows, n = p->c.cols, k = p->a.cols;
    size_t unit = kernels->panel_cols;
    /* A is widened again for each block, and FP8 is slow to widen. */
    bool fp8 = format_size(p->a.format) == 1 && !has_int_sums(p);
    size_t deepest = BLOCK_WORDS_PER_LANE * kernels->lanes / (fp8 ? 2 : 1);
    size_t all = DIV_UP(k, kernels->group);
    size_t words =
        even_block(all, deepest, all > deepest ? RUN_WORDS : MAX_LANES);
    size_t area = BLOCK_BYTES_PER_LANE * kernels->lanes / 4;
    size_t widest = MIN_OF(area / words, BLOCK_COLS) / unit * unit;
    size_t width = even_block(n, widest, unit);
    size_t height = m;
    Block block = { .depth = words * kernels->group,
                    .pitch = (ptrdiff_t)width * 4,
                    .group_rows = STRIP_ROWS };

    if (k > block.depth) {
        size_t room = sizeof(scratch->partial) / 4 / width;

        height = even_block(m, room - room % STRIP_ROWS, STRIP_ROWS);
    }
    if (p->a.col_stride != (ptrdiff_t)format_size(p->a.format)) {
        block.group_rows = TURNED_A_ROWS;
    }
    for (block.row = 0; block.row < m; block.row += height) {
        block.rows = MIN_OF(m - block.row, height);
        for (block.col = 0; block.col < n; block.col += width) {
            block.cols = MIN_OF(n - block.col, width);
            for (block.k = 0; block.k < k; block.k += block.depth) {
                size_t next_col = block.col;
                size_t next_k = block.k + block.depth;

                block.last = next_k >= k;
                if (block.last) {
                    next_col += width;
                    next_k = 0;
                }
                block.next_b = next_col < n ? b_memory(p, next_k, block.depth,
                                                       next_col, width)
                                            : (View){ 0 };
                multiply_block(p, &block, scratch);
            }
        }
    }
}

void qnpu_simd_gemm(const QnpuSimd *simd, const QnpuGemm *gemm, void *scratch)
{
    Problem p;

    if (!gemm->m || !gemm->n) {
        return;
    }
    qnpu_simd_gemm_problem(simd, gemm, &p);
    if (is_uniform(gemm)) {
        qnpu_simd_gemm_uniform(simd, &p, gemm->a.dtype, scratch);
        return;
    }
    if (p.c.rows > THIN_ROWS && gemm->k) {
        multiply_blocked(&p, scratch);
        return;
    }
    for (size_t row = 0; row < p.c.rows; row += THIN_ROWS) {
        multiply_thin(&p, row, scratch);
    }
}

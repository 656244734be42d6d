/* SPDX-License-Identifier: MIT */
/*
 * Reads B, of any format and layout, as vectors of words, and packs them or
 * multiplies by them directly.
 */
#ifndef QNPU_SIMD_TEMPLATE_GEMM_SWEEP_H
#define QNPU_SIMD_TEMPLATE_GEMM_SWEEP_H

#include "fetch.h"

#define PANEL_COLS ((size_t)PANEL_VECS * LANES)
/* The elements along K in one vector of words. */
#define VEC_DEPTH ((size_t)LANES * GROUP)
/*
 * The words taken at once from a B that is contiguous along N. Rows a power of
 * two apart share a cache set, so more than eight would evict each other.
 */
#define BAND_WORDS ((size_t)MIN_OF(8 / GROUP, LANES))

/*
 * A sweep's output: B is packed into @packed, or @a x B is added to @sums. For
 * floats, @sums holds the current run, which is added to @totals when it ends.
 */
typedef struct Sink {
    uint32_t *packed;
    size_t words;
    Words a;
    Sums sums, totals;
} Sink;

INLINE Vec add_sums(Vec a, Vec b)
{
    return FLOAT_SUMS ? (Vec)((VecF)a + (VecF)b) : a + b;
}

/* Ends the runs of the columns from @col up to @end. */
INLINE void end_runs(const Sink *sink, size_t col, size_t end)
{
    for (size_t row = 0; row < sink->a.rows; row++) {
        char *run = sink->sums.data + (ptrdiff_t)row * sink->sums.pitch;
        char *total = sink->totals.data + (ptrdiff_t)row * sink->totals.pitch;

        for (size_t at = col * 4; at < end * 4; at += VEC_BYTES) {
            store(total + at, add_sums(load(total + at), load(run + at)));
            store(run + at, splat(0));
        }
    }
}

/* Whether a sweep that has taken @words words is at the end of a run. */
INLINE bool ends_run(bool pack, size_t words)
{
    return FLOAT_SUMS && !pack && words % RUN_WORDS == 0;
}

INLINE uint32_t *packed_at(const Sink *sink, size_t word, size_t col)
{
    size_t in_panel = col % PANEL_COLS;

    return sink->packed + (col - in_panel) * sink->words + word * PANEL_COLS +
           in_panel;
}

/*
 * Packs a block of B into @sink, or multiplies by it. The block starts at word
 * @word of column @col, and is @words deep and @width vectors wide. @v holds it
 * in row-major order.
 */
INLINE void deliver(bool pack, const Sink *sink, const Vec *v, size_t words,
                    size_t width, size_t word, size_t col)
{
    if (pack) {
        uint32_t *to = packed_at(sink, word, col);

        UNROLL
        for (size_t i = 0; i < words * width; i++) {
            store(to + i / width * PANEL_COLS + i % width * LANES,
                  v[i] ^ B_FLIP);
        }
        return;
    }

    for (size_t row = 0; row < sink->a.rows; row++) {
        const char *a =
            sink->a.data + (ptrdiff_t)row * sink->a.pitch + word * 4;
        char *at =
            sink->sums.data + (ptrdiff_t)row * sink->sums.pitch + col * 4;
        Vec sums[2];

        OPAQUE(a);
        UNROLL
        for (size_t j = 0; j < width; j++) {
            sums[j] = load(at + j * VEC_BYTES);
        }
        UNROLL
        for (size_t i = 0; i < words * width; i++) {
            sums[i % width] = step(
                sums[i % width], load_splat(a + i / width * 4), v[i] ^ B_FLIP);
        }
        UNROLL
        for (size_t j = 0; j < width; j++) {
            store(at + j * VEC_BYTES, sums[j]);
        }
    }
}

/*
 * Reads up to LANES words of up to LANES columns of @b, whatever its format
 * and strides, padded with zeros. Returns the number of words.
 */
NOINLINE size_t read_block(const View *b, size_t word, size_t col, Vec v[LANES])
{
    size_t size = format_size(b->format);
    size_t depth = MIN_OF(b->rows - word * GROUP, VEC_DEPTH);
    size_t cols = MIN_OF(b->cols - col, LANES);
    size_t words = DIV_UP(depth, GROUP);
    const char *p = view_at(b, word * GROUP, col);

    if (b->col_stride == (ptrdiff_t)size && b->row_stride != (ptrdiff_t)size) {
        for (size_t i = 0; i < words; i++) {
            Vec rows[GROUP];

            UNROLL
            for (size_t j = 0; j < GROUP; j++) {
                size_t k = i * GROUP + j;

                rows[j] = k < depth
                              ? load_bytes(p + (ptrdiff_t)k * b->row_stride,
                                           cols * size)
                              : splat(0);
            }
            v[i] = to_words(b->format, interleave(b->format, rows));
        }
        return words;
    }

    for (size_t i = 0; i < LANES; i++) {
        v[i] = i < cols
                   ? to_words(b->format,
                              load_elements(p + (ptrdiff_t)i * b->col_stride,
                                            b->row_stride, size, depth))
                   : splat(0);
    }
    transpose(v);
    return words;
}

/* Sweeps from @word and @col on, up to @end_col: the edges and odd layouts. */
NOINLINE void sweep_any(const View *b, Sink sink, size_t word, size_t col,
                        size_t end_col)
{
    for (; col < end_col; col += LANES) {
        for (size_t w = word; w < sink.words; w += LANES) {
            Vec v[LANES];
            size_t count = read_block(b, w, col, v);

            if (count == LANES) {
                deliver(sink.packed, &sink, v, LANES, 1, w, col);
            }
            for (size_t i = 0; count < LANES && i < count; i++) {
                deliver(sink.packed, &sink, &v[i], 1, 1, w + i, col);
            }
            if (ends_run(sink.packed, w + count)) {
                end_runs(&sink, col, col + LANES);
            }
        }
    }
}

/* How many words the raw elements in one lane expand to. */
INLINE size_t words_per_lane(Format format)
{
    return 4 / GROUP / format_size(format);
}

/* Extracts word @index from the raw elements in each lane. */
INLINE Vec word_in_lanes(Format format, Vec lanes, size_t index)
{
    size_t bytes = GROUP * format_size(format);

    if (bytes == 4) {
        return to_words(format, lanes);
    }
    if (format == FORMAT_BF16) {
        return index ? lanes & 0xffff0000u : lanes << 16;
    }
    return to_words(format,
                    shrink(lanes >> (uint32_t)(8 * bytes * index), bytes));
}

/*
 * The vectors of columns that a sweep along K takes at once. Each step of a sum
 * depends on the previous one. For a narrow format that latency is the
 * bottleneck, so two sums are interleaved.
 */
INLINE size_t sweep_width(Format format)
{
    return words_per_lane(format) > 1 ? 2 : 1;
}

/*
 * Sweeps one square: LANES vectors, loaded from the columns at @p. Elements are
 * transposed before they are widened, while they fill fewer vectors.
 */
INLINE void sweep_square(Format format, bool pack, const Sink *sink,
                         const char *p, ptrdiff_t stride, size_t word,
                         size_t col)
{
    size_t per_lane = words_per_lane(format), width = sweep_width(format);
    size_t depth = LANES / width;
    Vec raw[LANES];

    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        OPAQUE(p);
        raw[i] = width == 1 ? load(p) : load_halves(p, p + LANES * stride);
        p += i < LANES - 1 ? stride : 0;
    }
#ifdef HAVE_TRANSPOSE_HALVES
    /* f16 is widened from adjacent elements, which this transpose produces. */
    if (format == FORMAT_F16) {
        transpose_halves(raw);
        UNROLL
        for (size_t first = 0; first < LANES; first += depth) {
            Vec v[LANES];

            UNROLL
            for (size_t i = 0; i < depth; i++) {
                v[2 * i] = to_words(format, raw[first + i]);
                v[2 * i + 1] = to_words(format, high_half(raw[first + i]));
            }
            deliver(pack, sink, v, depth, width, word + first, col);
        }
        return;
    }
#endif
    transpose(raw);
    UNROLL
    for (size_t part = 0; part < per_lane; part++) {
        Vec v[LANES];

        UNROLL
        for (size_t i = 0; i < LANES; i++) {
            size_t w = part * depth + i / width;

            v[i] = word_in_lanes(format, raw[i % width * depth + w / per_lane],
                                 w % per_lane);
        }
        deliver(pack, sink, v, depth, width, word + part * depth, col);
    }
}

/* The part of B that a fast sweep has covered. */
typedef struct Swept {
    size_t words, cols;
} Swept;

/* Sweeps along K, over one square's width of columns, starting at @col. */
INLINE void sweep_columns(Format format, bool pack, const View *b,
                          const Sink *sink, size_t col, size_t sink_col)
{
    size_t span = sweep_width(format) * LANES;
    size_t piece = VEC_BYTES / sweep_width(format);
    size_t length = b->rows * format_size(format);
    const char *first = view_at(b, 0, col);
    ptrdiff_t stride = b->col_stride;
    Fetcher next = fetcher(first, span, stride, length, piece);
    bool staged = piece < CACHE_LINE && needs_stage(span, stride, length);
    Stage stage;

    for (size_t at = 0; at + piece <= length; at += piece) {
        const char *p =
            staged ? stage_lines(&stage, first, span, stride, at) : first + at;

        fetch(&next, span, piece);
        sweep_square(format, pack, sink, p, staged ? CACHE_LINE : stride,
                     at / 4 * words_per_lane(format), sink_col);
        if (ends_run(pack, (at + piece) / 4 * words_per_lane(format))) {
            end_runs(sink, sink_col, sink_col + span);
        }
    }
}

/*
 * Sweeps most of a B that is contiguous along K, a square of lanes at a time.
 */
INLINE Swept sweep_along_k(Format format, bool pack, const View *b, Sink sink)
{
    size_t span = sweep_width(format) * LANES;
    size_t words = LANES / sweep_width(format) * words_per_lane(format);
    size_t cols = b->cols - b->cols % span;

    for (size_t col = 0; col < cols; col += span) {
        if (pack || sink.a.rows != 1) {
            sweep_columns(format, pack, b, &sink, col, col);
            continue;
        }

        /* One row's sums stay in registers, which cuts their latency. */
        Vec sums[2];
        Sink one = { .a = sink.a,
                     .sums = { (char *)sums, 0 },
                     .totals = { sink.totals.data + col * 4, 0 } };

        one.a.rows = 1;
        UNROLL
        for (size_t i = 0; i < span / LANES; i++) {
            sums[i] = load(sink.sums.data + col * 4 + i * VEC_BYTES);
        }
        sweep_columns(format, false, b, &one, col, 0);
        UNROLL
        for (size_t i = 0; i < span / LANES; i++) {
            store(sink.sums.data + col * 4 + i * VEC_BYTES, sums[i]);
        }
    }
    return (Swept){ b->rows / GROUP / words * words, cols };
}

/* The same for a B that is contiguous along N, a band of rows at a time. */
INLINE Swept sweep_along_n(Format format, bool pack, const View *b, Sink sink)
{
    size_t cols = b->cols - b->cols % LANES;
    size_t size = format_size(format);
    size_t band_rows = BAND_WORDS * GROUP;
    size_t bands = b->rows / band_rows;
    ptrdiff_t stride = b->row_stride;

    for (size_t band = 0; band < bands; band++) {
        const char *first = view_at(b, band * band_rows, 0);
        Fetcher next =
            fetcher(first, band_rows, stride, b->cols * size, LANES * size);

        for (size_t col = 0; col < cols; col += LANES) {
            const char *p = first + col * size;
            Vec v[BAND_WORDS];

            fetch(&next, band_rows, LANES * size);
            UNROLL
            for (size_t i = 0; i < BAND_WORDS; i++) {
                Vec rows[GROUP];

                UNROLL
                for (size_t j = 0; j < GROUP; j++) {
                    OPAQUE(p);
                    rows[j] = load_bytes(p, LANES * size);
                    p += i * GROUP + j < band_rows - 1 ? stride : 0;
                }
                v[i] = to_words(format, interleave(format, rows));
            }
            deliver(pack, &sink, v, BAND_WORDS, 1, band * BAND_WORDS, col);
        }
        if (ends_run(pack, (band + 1) * BAND_WORDS)) {
            end_runs(&sink, 0, cols);
        }
    }
    return (Swept){ bands * BAND_WORDS, cols };
}

INLINE void sweep(bool pack, const View *b, Sink sink)
{
    ptrdiff_t size = (ptrdiff_t)format_size(b->format);
    Swept done = { 0, 0 };

    switch (b->format) {
    default:
        break;
#define SWEEP(FORMAT)                                    \
    case FORMAT: {                                       \
        if (b->row_stride == size) {                     \
            done = sweep_along_k(FORMAT, pack, b, sink); \
        } else if (b->col_stride == size) {              \
            done = sweep_along_n(FORMAT, pack, b, sink); \
        }                                                \
        break;                                           \
    }
        FOR_EACH_INPUT(SWEEP)
#undef SWEEP
    }
    if (done.words < sink.words) {
        sweep_any(b, sink, done.words, 0, done.cols);
    }
    if (done.cols < b->cols) {
        sweep_any(b, sink, 0, done.cols, b->cols);
    }
}

static void pack_b(const View *b, uint32_t *packed)
{
    sweep(true, b, (Sink){ .packed = packed, .words = DIV_UP(b->rows, GROUP) });
}

/* What a row of A would sum to against a B of zeros, because of B_FLIP. */
INLINE uint32_t flip_excess(const Words *a, size_t row)
{
    const char *p = a->data + (ptrdiff_t)row * a->pitch;
    size_t bytes = a->words * 4;
    Vec sums[4] = { 0 };
    uint32_t total = 0;
    size_t at = 0;

    for (; at + 4 * VEC_BYTES <= bytes; at += 4 * VEC_BYTES) {
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            sums[i] =
                step(sums[i], load(p + at + i * VEC_BYTES), splat(B_FLIP));
        }
    }
    for (; at < bytes; at += VEC_BYTES) {
        Vec words = load_bytes(p + at, MIN_OF(bytes - at, VEC_BYTES));

        sums[0] = step(sums[0], words, splat(B_FLIP));
    }
    sums[0] += sums[1] + sums[2] + sums[3];
    UNROLL
    for (size_t i = 0; i < LANES; i++) {
        total += sums[0][i];
    }
    return total;
}

static void multiply_in_place(const Words *a, const View *b, Sums sums,
                              Sums run)
{
    Sink sink = { .words = a->words,
                  .a = *a,
                  .sums = FLOAT_SUMS ? run : sums,
                  .totals = sums };

    sweep(false, b, sink);
    if (FLOAT_SUMS && a->words % RUN_WORDS) {
        end_runs(&sink, 0, b->cols);
    }
    for (size_t row = 0; B_FLIP && row < a->rows; row++) {
        char *p = sums.data + (ptrdiff_t)row * sums.pitch;
        uint32_t excess = flip_excess(a, row);

        for (size_t col = 0; col < b->cols; col += LANES) {
            store(p + col * 4, load(p + col * 4) - excess);
        }
    }
}

#endif

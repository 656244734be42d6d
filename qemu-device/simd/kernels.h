/* SPDX-License-Identifier: MIT */
/* The interface between each instruction set's kernels and the common code. */
#ifndef QNPU_SIMD_KERNELS_H
#define QNPU_SIMD_KERNELS_H

#include "simd.h"

/* For a macro that expands to several arguments or initialisers. */
#define LIST_OF(...) __VA_ARGS__

#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))
#define DIV_UP(a, b) ((a) / (b) + ((a) % (b) != 0))
#define ALIGN_UP(a, b) (DIV_UP(a, b) * (b))

#define CACHE_LINE 64

/* An element type, which distinguishes the two variants of E4M3. */
typedef enum Format {
    FORMAT_NONE = 0,
    FORMAT_F32 = QNPU_F32,
    FORMAT_BF16 = QNPU_BF16,
    FORMAT_F16 = QNPU_F16,
    FORMAT_E4M3 = QNPU_E4M3,
    FORMAT_E5M2 = QNPU_E5M2,
    FORMAT_I8 = QNPU_I8,
    FORMAT_U8 = QNPU_U8,
    FORMAT_I16 = QNPU_I16,
    FORMAT_I32 = QNPU_I32,
    FORMAT_I64 = QNPU_I64,
    FORMAT_BOOL = QNPU_BOOL,
    FORMAT_U16 = QNPU_U16,
    FORMAT_U32 = QNPU_U32,
    FORMAT_U64 = QNPU_U64,
    FORMAT_F64 = QNPU_F64,
    FORMAT_E4M3_240 = QNPU_DTYPE_END,
} Format;

#define FOR_EACH_FP8_FORMAT(X) X(FORMAT_E4M3) X(FORMAT_E4M3_240) X(FORMAT_E5M2)
#define FOR_EACH_FLOAT_FORMAT(X) \
    X(FORMAT_F32) X(FORMAT_BF16) X(FORMAT_F16) FOR_EACH_FP8_FORMAT(X)

static inline Format format_of(const QnpuSimd *simd, enum qnpu_dtype dtype)
{
    return dtype == QNPU_E4M3 && simd->e4m3_240 ? FORMAT_E4M3_240
                                                : (Format)dtype;
}

static inline size_t format_size(Format format)
{
    return format == FORMAT_E4M3_240 ? 1 : qnpu_dtype_size(format);
}

/* A matrix in the caller's memory. */
typedef struct View {
    char *data;
    Format format;
    size_t rows, cols;
    ptrdiff_t row_stride, col_stride;
} View;

static inline char *view_at(const View *view, size_t row, size_t col)
{
    return view->data + (ptrdiff_t)row * view->row_stride +
           (ptrdiff_t)col * view->col_stride;
}

/* At most @rows x @cols from [@row, @col], clipped to the view's edges. */
static inline View view_part(const View *view, size_t row, size_t rows,
                             size_t col, size_t cols)
{
    View part = *view;

    part.data = view_at(view, row, col);
    part.rows = MIN_OF(rows, view->rows - row);
    part.cols = MIN_OF(cols, view->cols - col);
    return part;
}

static inline View view_transposed(const View *view)
{
    return (View){ view->data, view->format,     view->cols,
                   view->rows, view->col_stride, view->row_stride };
}

/* A quantised B of @depth rows; see QnpuQuantization. */
typedef struct Weights {
    enum qnpu_weight_format format;
    View codes, scales;
    size_t depth, block, phase;
} Weights;

#define UNIT ((size_t)QNPU_WEIGHT_BLOCK_UNIT)

/* When packed, each unit of weights has a word of scales before it. */
static inline size_t packed_weight_words(size_t depth)
{
    return depth + DIV_UP(depth, UNIT);
}

/* As view_part(). @row is a multiple of UNIT, and the part is not empty. */
static inline Weights weights_part(const Weights *all, size_t row, size_t rows,
                                   size_t col, size_t cols)
{
    Weights part = *all;

    part.depth = MIN_OF(rows, all->depth - row);
    part.phase = (all->phase + row) % all->block;
    part.codes =
        view_part(&all->codes, qnpu_weight_bytes(all->format, row),
                  qnpu_weight_bytes(all->format, part.depth), col, cols);
    part.scales =
        view_part(&all->scales, (all->phase + row) / all->block,
                  DIV_UP(part.phase + part.depth, all->block), col, cols);
    return part;
}

/* Rows of 32-bit lanes, @pitch bytes apart. */
typedef struct Sums {
    char *data;
    ptrdiff_t pitch;
} Sums;

/* Rows of A, as the 32-bit words that the multiply instruction takes. */
typedef struct Words {
    const char *data;
    ptrdiff_t pitch;
    size_t rows, words;
} Words;

/* Addresses that are only prefetched, so they need not be valid. */
typedef struct Run {
    uintptr_t start, end;
} Run;

#define STRIP_ROWS 6
/* Up to this many rows of A, B is read in place and never packed. */
#define THIN_ROWS 8
/* The length of a run of a sum of floats; see QnpuGemm. */
#define RUN_WORDS ((size_t)128)

/* to = from + a x packed_b, in whole vectors, for up to STRIP_ROWS rows. */
typedef struct Strip {
    Words a;
    const uint32_t *packed_b;
    size_t cols;
    Sums from; /* zeros if its data is NULL */
    Sums to;
    const Run *runs; /* to fetch into the cache meanwhile */
    size_t run_count;
} Strip;

/* Packed B is a row of panels, each @panel_cols words wide and as deep as B. */
typedef struct GemmKernels {
    size_t group; /* elements in a word */
    size_t lanes;
    size_t panel_cols;
    Format word_format; /* an A of this format needs no packing */
    /* Writes whole vectors, so @pitch must leave room. */
    void (*pack_a)(const View *a, char *packed, ptrdiff_t pitch);
    void (*pack_b)(const View *b, uint32_t *packed);
    void (*multiply_packed)(const Strip *strip);
    /*
     * sums += a x b, in whole vectors, reading @b once and in order. @run is
     * working memory of the same shape, and holds zeros before and after.
     */
    void (*multiply_in_place)(const Words *a, const View *b, Sums sums,
                              Sums run);
    /* Only the kernels for floats have these two, for at most THIN_ROWS rows.
     */
    bool (*has_nan)(Sums sums, size_t rows, size_t cols);
    /* sums += a x b, without the terms whose element of @a is zero. */
    void (*multiply_nonzero)(const View *a, const View *b, Sums sums);
    /* The same for quantised weights, which only the f32 kernels take. */
    void (*pack_weights)(const Weights *b, uint32_t *packed);
    void (*multiply_packed_weights)(const Strip *strip);
    void (*multiply_weights)(const Words *a, const Weights *b, Sums sums);
} GemmKernels;

/*
 * to += a x b, in whole vectors, for a GEMM whose operands all have the type of
 * its sums. @a has up to STRIP_ROWS rows and RUN_WORDS columns.
 */
typedef struct UniformStrip {
    View a;
    enum qnpu_dtype dtype;
    bool skip_zeros;
    Sums b, to;
    size_t bytes; /* in a row of @b, at most a panel's */
} UniformStrip;

typedef struct UniformKernels {
    size_t vector_bytes, panel_bytes;
    void (*multiply)(const UniformStrip *strip);
} UniformKernels;

typedef void UnaryKernel(char *dst, const char *src, size_t count);
typedef void RowsKernel(char *dst, const char *src, size_t rows, size_t length);

/* The operations on lanes of one width. */
typedef struct LaneKernels {
    /* Only the wide table has the conversions between widths. */
    UnaryKernel *unary[QNPU_UNARY_SPREAD_ROWS];
    UnaryKernel *narrow_bool; /* gives 0 only for 0 */
    void (*binary[QNPU_BINARY_END])(char *dst, QnpuTileSource a,
                                    QnpuTileSource b, size_t count);
    void (*ternary)(enum qnpu_tile_ternary op, char *dst, QnpuTileSource a,
                    QnpuTileSource b, QnpuTileSource c, size_t count);
    /* By rows, then by columns. There is at least one result. */
    RowsKernel *reduce[QNPU_REDUCE_END][2];
    RowsKernel *spread_rows;
    void (*ramp)(char *dst, uint64_t first, uint64_t step, size_t count);
} LaneKernels;

/*
 * Everything else. Each moves or changes exactly the lanes that it is given,
 * which are narrow. Elements have at most 32 bits.
 */
typedef struct TileKernels {
    void (*load)(const View *from, Sums to);
    void (*add)(const View *from, Sums to);
    void (*store)(const View *to, Sums from);
    /* The results are floats. The inputs are integers if @integers. */
    void (*scale)(Sums sums, size_t rows, size_t cols, float alpha,
                  bool integers);
    /*
     * Elements of 1, 2 or 4 bytes, contiguous along src's rows and dst's
     * columns.
     */
    void (*transpose)(const QnpuCopy *copy);
    const LaneKernels *lanes[2]; /* narrow, then wide */
} TileKernels;

struct QnpuSimdLevel {
    const char *name;
    unsigned features;       /* what it needs of the host; see level.c */
    const GemmKernels *f32;  /* any float types */
    const GemmKernels *bf16; /* bf16 and FP8 only */
    const GemmKernels *int8;
    const UniformKernels *uniform; /* f64, i32 and i64 */
    const TileKernels *tile;
};

extern const GemmKernels qnpu_simd_portable_f32, qnpu_simd_portable_i16;
extern const GemmKernels qnpu_simd_avx2_f32, qnpu_simd_avx2_i16;
extern const GemmKernels qnpu_simd_avx512_f32, qnpu_simd_avx512_i16;
extern const GemmKernels qnpu_simd_avx512_vnni, qnpu_simd_avx512_bf16;
extern const UniformKernels qnpu_simd_portable_uniform, qnpu_simd_avx2_uniform,
    qnpu_simd_avx512_uniform;
extern const TileKernels qnpu_simd_portable_tile, qnpu_simd_avx2_tile,
    qnpu_simd_avx512_tile;
extern const LaneKernels qnpu_simd_portable_narrow, qnpu_simd_portable_wide;
extern const LaneKernels qnpu_simd_avx2_narrow, qnpu_simd_avx2_wide;
extern const LaneKernels qnpu_simd_avx512_narrow, qnpu_simd_avx512_wide;

#endif

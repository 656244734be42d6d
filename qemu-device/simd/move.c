/* SPDX-License-Identifier: MIT */
/*
 * Moves tiles from and to matrices. A level's kernels convert rows of elements
 * of up to 32 bits; this file reduces every other case to those.
 */
#include "kernels.h"

/* The number of lanes that a move of two steps handles at a time. */
#define STAGE_LANES 2048
/* With fewer rows than this, a strided row is faster than a transpose. */
#define TRANSPOSED_ROWS 4

typedef struct Move {
    const QnpuSimd *simd;
    bool store, wide;
} Move;

static size_t lane_size(Move move)
{
    return move.wide ? 8 : 4;
}

static Sums tile_part(Move move, Sums tile, size_t row, size_t col)
{
    return (Sums){ tile.data + (ptrdiff_t)row * tile.pitch +
                       col * lane_size(move),
                   tile.pitch };
}

/* A tile as a matrix of unconverted elements. */
static View tile_view(Move move, Sums tile, size_t rows, size_t cols)
{
    return (View){ tile.data,  move.wide ? FORMAT_I64 : FORMAT_I32, rows, cols,
                   tile.pitch, (ptrdiff_t)lane_size(move) };
}

/* Moves elements that are already lanes, in any layout. */
static void copy_lanes(Move move, const View *view, Sums tile)
{
    View lanes = tile_view(move, tile, view->rows, view->cols);
    const View *to = move.store ? view : &lanes,
               *from = move.store ? &lanes : view;

    qnpu_simd_copy(move.simd,
                   &(QnpuCopy){ view->rows, view->cols, lane_size(move),
                                to->data, to->row_stride, to->col_stride,
                                from->data, from->row_stride,
                                from->col_stride });
}

/* The elements have the lanes' width, or the lanes are narrow and they less. */
static void move_directly(Move move, View view, Sums tile)
{
    const TileKernels *kernels = move.simd->level->tile;

    if (move.wide && view.col_stride != 8) {
        copy_lanes(move, &view, tile);
        return;
    }
    if (move.wide) {
        view = (View){ view.data,     FORMAT_I32,      view.rows,
                       2 * view.cols, view.row_stride, 4 };
    }
    (move.store ? kernels->store : kernels->load)(&view, tile);
}

/* The conversion between a format's lanes of the two widths. */
static UnaryKernel *resizer(Move move, Format format)
{
    const LaneKernels *kernels = move.simd->level->tile->lanes[true];
    unsigned kind =
        qnpu_dtype_info(format == FORMAT_E4M3_240 ? QNPU_E4M3
                                                  : (unsigned)format)
            ->kind;

    if (move.wide != move.store) {
        return kernels
            ->unary[kind == QNPU_KIND_FLOAT    ? QNPU_UNARY_WIDEN_FLOAT
                    : kind == QNPU_KIND_SIGNED ? QNPU_UNARY_WIDEN_INT
                                               : QNPU_UNARY_WIDEN_UINT];
    }
    if (kind == QNPU_KIND_FLOAT) {
        return kernels
            ->unary[format_size(format) < 4 ? QNPU_UNARY_NARROW_FLOAT_ODD
                                            : QNPU_UNARY_NARROW_FLOAT];
    }
    return kind == QNPU_KIND_BOOL ? kernels->narrow_bool
                                  : kernels->unary[QNPU_UNARY_NARROW_INT];
}

/* Converts between @tile and @other, whose lanes have the other width. */
static void resize(Move move, const View *view, Sums other, Sums tile)
{
    UnaryKernel *convert = resizer(move, view->format);
    size_t rows = view->rows, cols = view->cols;

    if (tile.pitch == (ptrdiff_t)(cols * lane_size(move)) &&
        other.pitch == (ptrdiff_t)(cols * (move.wide ? 4 : 8))) {
        cols *= rows;
        rows = 1;
    }
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {
        char *mine = tile.data + row * tile.pitch,
             *theirs = other.data + row * other.pitch;

        convert(move.store ? theirs : mine, move.store ? mine : theirs, cols);
    }
}

static void move_matrix(Move move, View view, Sums tile);

/*
 * Moves the matrix in blocks, each through a buffer that holds it transposed,
 * or else in lanes of the other width.
 */
static void move_staged(Move move, const View *view, Sums tile, bool transposed)
{
    _Alignas(CACHE_LINE) char buffer[STAGE_LANES * 8];
    Move inner = { move.simd, move.store, transposed ? move.wide : !move.wide };
    size_t cols =
        MIN_OF(view->cols,
               transposed ? STAGE_LANES / MIN_OF(ALIGN_UP(view->rows, 16), 64) /
                                16 * 16
                          : STAGE_LANES);
    size_t rows = transposed ? STAGE_LANES / ALIGN_UP(cols, 16) / 16 * 16
                             : STAGE_LANES / cols;

    for (size_t row = 0; row < view->rows; row += rows) {
        for (size_t col = 0; col < view->cols; col += cols) {
            View part = view_part(view, row, rows, col, cols);
            View source = transposed ? view_transposed(&part) : part;
            Sums stage = { buffer,
                           (ptrdiff_t)(source.cols * lane_size(inner)) };
            View staged = tile_view(inner, stage, source.rows, source.cols);

            if (!move.store) {
                move_matrix(inner, source, stage);
            }
            if (transposed) {
                staged = view_transposed(&staged);
                copy_lanes(move, &staged, tile_part(move, tile, row, col));
            } else {
                resize(move, &part, stage, tile_part(move, tile, row, col));
            }
            if (move.store) {
                move_matrix(inner, source, stage);
            }
        }
    }
}

/* Loads each repeated element once. The tile is dense. */
static void load_repeated(Move move, View view, Sums tile)
{
    size_t rows = view.rows, cols = view.cols;
    QnpuTileShape shape = { rows, cols, move.wide };

    if (view.col_stride) {
        view.rows = 1;
    } else {
        view.cols = 1;
    }
    move_matrix(move, view,
                (Sums){ tile.data, (ptrdiff_t)(view.cols * lane_size(move)) });
    qnpu_simd_tile_unary(move.simd,
                         view.col_stride ? QNPU_UNARY_SPREAD_COLUMNS
                                         : QNPU_UNARY_SPREAD_ROWS,
                         tile.data, tile.data, shape);
}

static void move_matrix(Move move, View view, Sums tile)
{
    ptrdiff_t size = (ptrdiff_t)format_size(view.format);
    bool dense = tile.pitch == (ptrdiff_t)(view.cols * lane_size(move));

    if (dense && view.rows > 1) {
        if (view.cols == 1) {
            view.col_stride = view.row_stride;
        }
        if (view.row_stride == (ptrdiff_t)view.cols * view.col_stride) {
            view.cols *= view.rows;
            tile.pitch *= (ptrdiff_t)view.rows;
            view.rows = 1;
        }
    }
    if (dense && !move.store &&
        ((view.cols > 1 && !view.col_stride) ||
         (view.rows > 1 && !view.row_stride))) {
        load_repeated(move, view, tile);
    } else if (view.rows >= TRANSPOSED_ROWS && view.cols > 1 &&
               view.row_stride == size && view.col_stride != size) {
        if (size == (ptrdiff_t)lane_size(move)) {
            copy_lanes(move, &view, tile);
        } else {
            move_staged(move, &view, tile, true);
        }
    } else if ((size == 8) == move.wide) {
        move_directly(move, view, tile);
    } else if (size >= 4 && view.col_stride == size) {
        resize(move, &view, (Sums){ view.data, view.row_stride }, tile);
    } else {
        move_staged(move, &view, tile, false);
    }
}

static void move_tile(const QnpuSimd *simd, bool store,
                      const QnpuMatrix *matrix, const void *tile, size_t pitch,
                      QnpuTileShape shape)
{
    if (shape.rows && shape.length) {
        move_matrix((Move){ simd, store, shape.wide },
                    (View){ matrix->data, format_of(simd, matrix->dtype),
                            shape.rows, shape.length, matrix->row_stride,
                            matrix->col_stride },
                    (Sums){ (char *)tile, (ptrdiff_t)pitch });
    }
}

void qnpu_simd_tile_load(const QnpuSimd *simd, void *dst, size_t pitch,
                         const QnpuMatrix *from, QnpuTileShape shape)
{
    move_tile(simd, false, from, dst, pitch, shape);
}

void qnpu_simd_tile_store(const QnpuSimd *simd, const QnpuMatrix *to,
                          const void *src, size_t pitch, QnpuTileShape shape)
{
    move_tile(simd, true, to, src, pitch, shape);
}

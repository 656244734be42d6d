/* SPDX-License-Identifier: MIT */
/*
 * Reduces the windows of one row of the output, for a group of channels. A tap
 * is one place in the window: a tile holds what it sees for a block of columns.
 */
#include "tpc/tpc.h"

#include "abi.h"

enum {
    X,
    Y
};

struct range {
    long start, end;
};

struct block {
    long channel, channels, row, image;
    struct range columns, y_taps;
    /*
     * Whether the tile has one row for each channel, rather than for each
     * column. Only the second kind can be updated in part of its columns.
     */
    bool planar;
};

struct tiles {
    uint64_t result[POOL_TILE], seen[POOL_TILE];
    /* For POOL_POSITION. */
    uint64_t positions[POOL_TILE], better[POOL_TILE];
};

/* The i of @within for which 0 <= @first + i * @step < @size. */
static struct range inside(long first, long step, long size,
                           struct range within)
{
    long start = first < 0 ? (step - 1 - first) / step : 0;
    long end = first < size ? (size - first + step - 1) / step : 0;

    start = tpc_min(start > within.start ? start : within.start, within.end);
    return (struct range){ start,
                           tpc_min(end > start ? end : start, within.end) };
}

TPC_INLINE long input_size(unsigned side)
{
    return side == X ? tpc_arg(POOL_ARG_WIDTH) : tpc_size(POOL_INPUT, 3);
}

TPC_INLINE long coordinate(unsigned side, long output, long tap)
{
    return output * tpc_arg(POOL_ARG_STRIDE + side) +
           tap * tpc_arg(POOL_ARG_DILATION + side) -
           tpc_arg(POOL_ARG_PAD + side);
}

static struct range taps_inside(unsigned side, long output)
{
    return inside(coordinate(side, output, 0),
                  tpc_arg(POOL_ARG_DILATION + side), input_size(side),
                  (struct range){ 0, tpc_arg(POOL_ARG_WINDOW + side) });
}

static struct range columns_inside(long tap, struct range within)
{
    return inside(coordinate(X, 0, tap), tpc_arg(POOL_ARG_STRIDE + X),
                  input_size(X), within);
}

TPC_INLINE struct tile_shape shape_of(const struct block *block,
                                      struct range columns)
{
    long count = columns.end - columns.start;
    bool wide = tpc_arg(POOL_ARG_WIDE);

    return block->planar ? (struct tile_shape){ block->channels, count, wide }
                         : (struct tile_shape){ count, block->channels, wide };
}

TPC_INLINE void *lane_at(void *tile, long lane)
{
    return (char *)tile + (lane << (2 + tpc_arg(POOL_ARG_WIDE)));
}

TPC_INLINE void *from_column(const struct block *block, void *tile, long column)
{
    return lane_at(tile, (column - block->columns.start) * block->channels);
}

#define BINARY_CASE(name)                    \
    case QNPU_BINARY_##name:                 \
        tile_binary(name, dst, a, b, shape); \
        break;

TPC_INLINE void binary(long op, void *dst, const void *a, const void *b,
                       struct tile_shape shape)
{
    switch (op) {
        BINARY_CASE(ADD)
        BINARY_CASE(MUL)
        BINARY_CASE(MIN)
        BINARY_CASE(MAX)
        BINARY_CASE(IADD)
        BINARY_CASE(IMUL)
        BINARY_CASE(IMIN)
        BINARY_CASE(IMAX)
        BINARY_CASE(UMIN)
        BINARY_CASE(UMAX)
    default:
        tpc_trap(op);
    }
}

/* The first of equal elements wins, and so does the last NaN. */
static void note_position(struct tiles *tiles, const void *best,
                          void *positions, long position,
                          struct tile_shape shape)
{
    switch (tpc_arg(POOL_ARG_OP)) {
    case QNPU_BINARY_MAX:
        tile_binary(LT, tiles->better, best, tiles->seen, shape);
        tile_ternary(SELECT, QNPU_TILE_SCALAR_RS2, positions, tiles->better,
                     position, positions, shape);
        tile_binary(NE, tiles->better, tiles->seen, tiles->seen, shape);
        break;
    case QNPU_BINARY_IMAX:
        tile_binary(ILT, tiles->better, best, tiles->seen, shape);
        break;
    default:
        tile_binary(ULT, tiles->better, best, tiles->seen, shape);
    }
    tile_ternary(SELECT, QNPU_TILE_SCALAR_RS2, positions, tiles->better,
                 position, positions, shape);
}

/* Until the block ends, positions are those of the window of column 0. */
TPC_INLINE long position_of(const struct block *block, long y_tap, long x_tap)
{
    return coordinate(Y, block->row, y_tap) * input_size(X) +
           coordinate(X, 0, x_tap);
}

/* A window of nothing but the least value gives its first element. */
static void start_positions(const struct block *block, struct tiles *tiles)
{
    tile_ramp_rows(tiles->positions, 0, 0, shape_of(block, block->columns));
    for (long tap = tpc_arg(POOL_ARG_WINDOW + X) - 1; tap >= 0; tap--) {
        struct range columns = columns_inside(tap, block->columns);

        if (columns.start < columns.end) {
            tile_ramp_rows(from_column(block, tiles->positions, columns.start),
                           position_of(block, block->y_taps.start, tap), 0,
                           shape_of(block, columns));
        }
    }
}

static void finish_positions(const struct block *block, struct tiles *tiles)
{
    struct tile_shape shape = shape_of(block, block->columns);
    struct tile_shape line = { 1, block->columns.end - block->columns.start,
                               shape.wide };
    long stride = tpc_arg(POOL_ARG_STRIDE + X);

    tile_ramp_rows(tiles->better, block->columns.start * stride, stride, line);
    if (block->planar) {
        tile_unary(SPREAD_COLUMNS, tiles->seen, tiles->better, shape);
    } else {
        tile_unary(SPREAD_ROWS, tiles->seen, tiles->better, shape);
    }
    tile_binary(IADD, tiles->result, tiles->positions, tiles->seen, shape);
}

static void divide(void *tile, long count, struct tile_shape shape)
{
    struct tile_shape one = { 1, 1, shape.wide };
    uint64_t divisor = count;

    tile_unary(TO_FLOAT, &divisor, &divisor, one);
    tile_binary_s(DIV, tile, tile, divisor, shape);
}

static void finish_means(const struct block *block, void *sums, bool border)
{
    long height = block->y_taps.end - block->y_taps.start;

    if (tpc_arg(POOL_ARG_FINISH) == POOL_MEAN_WITH_PADDING) {
        height = tpc_arg(POOL_ARG_WINDOW + Y);
        border = false;
    }
    if (!border) {
        divide(sums, height * tpc_arg(POOL_ARG_WINDOW + X),
               shape_of(block, block->columns));
        return;
    }
    for (long at = block->columns.start; at < block->columns.end; at++) {
        struct range taps = taps_inside(X, at);

        divide(from_column(block, sums, at), height * (taps.end - taps.start),
               shape_of(block, (struct range){ at, at + 1 }));
    }
}

/* Splits @x into a phase and a step, with room for @steps from there on. */
TPC_INLINE void seek(long at[QNPU_DIMS], long x, long steps)
{
    long stride = tpc_arg(POOL_ARG_STRIDE + X);

    at[2] = tpc_min(x / stride, tpc_size(POOL_INPUT, 2) - steps);
    at[1] = x - at[2] * stride;
}

/* In a block at the @border, some taps fall outside the input's columns. */
static void pool_block(const struct block *block, struct tiles *tiles,
                       bool border)
{
    long finish = tpc_arg(POOL_ARG_FINISH), op = tpc_arg(POOL_ARG_OP);
    struct tile_shape whole = shape_of(block, block->columns);
    long at[QNPU_DIMS] = { block->channel, 0, 0, 0, block->image };
    long to[QNPU_DIMS] = { block->channel, block->columns.start, block->row,
                           block->image };
    /* Whether the first tap can be loaded as the result so far. */
    bool fresh = !border && block->y_taps.start < block->y_taps.end;

    if (!fresh) {
        tile_ramp_rows(tiles->result, tpc_arg(POOL_ARG_IDENTITY), 0, whole);
    }
    if (finish == POOL_POSITION) {
        start_positions(block, tiles);
    }
    for (long y_tap = block->y_taps.start; y_tap < block->y_taps.end; y_tap++) {
        at[3] = coordinate(Y, block->row, y_tap);
        for (long x_tap = 0; x_tap < tpc_arg(POOL_ARG_WINDOW + X); x_tap++) {
            struct range columns =
                border ? columns_inside(x_tap, block->columns) : block->columns;
            struct tile_shape shape = shape_of(block, columns);
            void *result = from_column(block, tiles->result, columns.start);
            void *seen = fresh ? result : tiles->seen;

            if (columns.start == columns.end) {
                continue;
            }
            seek(at, coordinate(X, columns.start, x_tap),
                 columns.end - columns.start);
            if (block->planar) {
                tile_load_rows(2, 0, seen, POOL_INPUT, at, shape);
            } else {
                tile_load_rows(0, 2, seen, POOL_INPUT, at, shape);
            }
            if (fresh) {
                fresh = false;
                continue;
            }
            if (finish == POOL_POSITION) {
                note_position(
                    tiles, result,
                    from_column(block, tiles->positions, columns.start),
                    position_of(block, y_tap, x_tap), shape);
            }
            binary(op, result, result, seen, shape);
        }
    }
    if (finish == POOL_POSITION) {
        finish_positions(block, tiles);
    } else if (finish != POOL_AS_IS) {
        finish_means(block, tiles->result, border);
    }
    if (block->planar) {
        tile_store_rows(1, 0, tiles->result, POOL_OUTPUT, to, whole);
    } else {
        tile_store_rows(0, 1, tiles->result, POOL_OUTPUT, to, whole);
    }
}

static void pool_columns(struct block *block, struct tiles *tiles, long start,
                         long end, bool border)
{
    long most = tpc_min(POOL_TILE / block->channels, tpc_size(POOL_INPUT, 2));

    block->planar = !border && tpc_arg(POOL_ARG_PLANAR);
    for (; start < end; start += most) {
        block->columns = (struct range){ start, tpc_min(start + most, end) };
        pool_block(block, tiles, border);
    }
}

void tpc_main(long row, long group, long image, long i3, long i4)
{
    long channel = group * tpc_arg(POOL_ARG_CHANNELS);
    long width = tpc_size(POOL_OUTPUT, 1);
    struct block block = {
        .channel = channel,
        .channels = tpc_min(tpc_size(POOL_INPUT, 0) - channel,
                            tpc_arg(POOL_ARG_CHANNELS)),
        .row = row,
        .image = image,
        .y_taps = taps_inside(Y, row),
    };
    struct range middle =
        columns_inside(tpc_arg(POOL_ARG_WINDOW + X) - 1,
                       columns_inside(0, (struct range){ 0, width }));
    struct tiles tiles;

    pool_columns(&block, &tiles, 0, middle.start, true);
    pool_columns(&block, &tiles, middle.start, middle.end, false);
    pool_columns(&block, &tiles, middle.end, width, true);
}

/* SPDX-License-Identifier: MIT */
/*
 * One block of a convolution. The windows of a few pixels are gathered into the
 * worker's own buffer, a part of K at a time, and multiplied from there.
 */
#include "conv.h"

#include <math.h>
#include <string.h>

#include "../engine/plane.h"

_Static_assert((QNPU_CONV_LINE_BYTES + QNPU_CACHE_LINE) *
                       (uint64_t)QNPU_CONV_LINES <=
                   QNPU_INPUT_ROOM,
               "every block fits");

struct pixel {
    uint64_t x, y, image;
};

struct block {
    struct qnpu_worker *worker;
    const struct qnpu_conv_run *run;
    struct pixel first;
    /* The block's first input channel and first output channel. */
    uint64_t channel, filter;
    struct qnpu_product product;
};

/*
 * Reads @count elements, from @offset bytes into an operand, and packs them at
 * @to.
 */
static bool read_run(const struct block *block, unsigned role, uint64_t offset,
                     uint64_t stride, uint64_t count, uint8_t *to)
{
    const struct qnpu_factor *operand = &block->run->operands[role];
    unsigned size = qnpu_dtype_size(operand->dtype);
    struct qnpu_worker *worker = block->worker;
    struct qnpu_window window = { .stride = { stride } };

    if (operand->data) {
        window.data = operand->data + offset;
    } else {
        struct qnpu_plane plane = {
            operand->addr + offset, { count, 1 }, { stride, 0 }, size
        };

        if (!qnpu_plane_open(&worker->mmu, &plane, false,
                             qnpu_product_room(worker, QNPU_ROLE_SCALES),
                             &window)) {
            return false;
        }
    }
    if (window.stride[0] == size || count == 1) {
        memcpy(to, window.data, count * size);
        return true;
    }
    qnpu_simd_copy(worker->simd,
                   &(QnpuCopy){ .rows = 1,
                                .cols = count,
                                .element_size = size,
                                .dst = to,
                                .dst_col_stride = size,
                                .src = window.data,
                                .src_col_stride = window.stride[0] });
    return true;
}

static uint64_t pixel_offset(const struct qnpu_matrix *operand, struct pixel at)
{
    const __le64 *stride = operand->view.stride;

    return at.x * stride[QNPU_CONV_X] + at.y * stride[QNPU_CONV_Y] +
           at.image * stride[QNPU_CONV_IMAGE];
}

/* The input coordinate of a tap of a pixel's window. It may be out of range. */
static int64_t tap_place(const struct qnpu_conv_axis *axis, uint64_t at,
                         uint64_t tap)
{
    return (int64_t)(at * axis->stride + tap * axis->dilation) -
           (int64_t)axis->pad;
}

static void next_pixel(const struct qnpu_conv *conv, struct pixel *at)
{
    if (++at->x == conv->axis[0].output) {
        at->x = 0;
        if (++at->y == conv->axis[1].output) {
            at->y = 0;
            at->image++;
        }
    }
}

/* Whether tap number @tap of a pixel's window lies in the input. */
static bool tap_is_inside(const struct qnpu_conv *conv, struct pixel at,
                          uint64_t tap)
{
    const struct qnpu_conv_axis *x = &conv->axis[0], *y = &conv->axis[1];

    return (uint64_t)tap_place(x, at.x, tap % x->window) < x->input &&
           (uint64_t)tap_place(y, at.y, tap / x->window) < y->input;
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

/*
 * Elements of a window that are evenly spaced in the input: those from @start
 * to @end, counted from the tap (@x, @y), with @channels per tap.
 */
struct segment {
    uint64_t x, y;
    int64_t channels, start, end;
};

/* Gathers @segment for each of the block's pixels, with zeros for padding. */
static bool gather_segment(const struct block *block, struct segment segment,
                           uint8_t *to, uint64_t pitch)
{
    const struct qnpu_conv *conv = block->run->conv;
    uint64_t step = conv->input.view.stride[QNPU_CONV_CHANNEL];
    uint64_t size = qnpu_dtype_size(conv->input.dtype);
    int64_t width = (int64_t)conv->axis[0].input, start = segment.start,
            end = segment.end;
    struct pixel at = block->first;

    block->worker->work += block->product.m * (4 + (end - start) / 8);
    for (uint64_t row = 0; row < block->product.m; row++, to += pitch) {
        int64_t x = tap_place(&conv->axis[0], at.x, segment.x);
        int64_t y = tap_place(&conv->axis[1], at.y, segment.y);
        int64_t low = 0, high = 0;

        if (y >= 0 && y < (int64_t)conv->axis[1].input && x > -end &&
            x < width) {
            low = clamp(-x * segment.channels, start, end);
            high = clamp((width - x) * segment.channels, start, end);
        }
        if (high - low < end - start) {
            memset(to, 0, (end - start) * size);
        }
        /*
         * A negative x wraps around, and adding the steps to @low undoes that.
         */
        if (low < high &&
            !read_run(
                block, QNPU_ROLE_A,
                pixel_offset(&conv->input, (struct pixel){ x, y, at.image }) +
                    (block->channel + low) * step,
                step, high - low, to + (low - start) * size)) {
            return false;
        }
        next_pixel(conv, &at);
    }
    return true;
}

/* The segment of at most @taps taps that starts at term @k and ends by @end. */
static struct segment segment_at(const struct qnpu_conv *conv, uint64_t taps,
                                 uint64_t k, uint64_t end)
{
    uint64_t length = taps * conv->in_channels, tap = k / length * taps;

    return (struct segment){
        .x = tap % conv->axis[0].window,
        .y = tap / conv->axis[0].window,
        .channels = (int64_t)conv->in_channels,
        .start = (int64_t)(k % length),
        .end = (int64_t)qnpu_min(length, k % length + end - k),
    };
}

/* An odd number of cache lines, which spreads rows over the cache's sets. */
static uint64_t pitch_for(uint64_t bytes)
{
    return (qnpu_div_round_up(bytes, QNPU_CACHE_LINE) | 1) * QNPU_CACHE_LINE;
}

static bool gather_input(const struct block *block, uint64_t k,
                         struct qnpu_product *part)
{
    const struct qnpu_conv *conv = block->run->conv;
    const __le64 *stride = conv->input.view.stride;
    struct qnpu_factor *a = &part->factors[QNPU_ROLE_A];
    bool taps_adjoin =
        conv->axis[0].dilation == 1 &&
        stride[QNPU_CONV_X] ==
            qnpu_mul_sat(conv->in_channels, stride[QNPU_CONV_CHANNEL]);

    a->data = qnpu_product_room(block->worker, QNPU_ROLE_A);
    a->stride[0] = qnpu_dtype_size(a->dtype);
    a->stride[1] = pitch_for(part->k * a->stride[0]);
    for (uint64_t done = 0; done < part->k;) {
        struct segment segment =
            segment_at(conv, taps_adjoin ? conv->axis[0].window : 1, k + done,
                       k + part->k);

        if (!gather_segment(block, segment, a->data + done * a->stride[0],
                            a->stride[1])) {
            return false;
        }
        done += segment.end - segment.start;
    }
    return true;
}

static bool gather_weights(const struct block *block, uint64_t k,
                           struct qnpu_product *part)
{
    const struct qnpu_conv *conv = block->run->conv;
    uint64_t step = conv->weights.view.stride[QNPU_CONV_CHANNEL];
    struct qnpu_factor *b = &part->factors[QNPU_ROLE_B];

    b->data = qnpu_product_room(block->worker, QNPU_ROLE_B);
    b->stride[1] = qnpu_dtype_size(b->dtype);
    b->stride[0] = pitch_for(part->k * b->stride[1]);
    block->worker->work += part->n * part->k;
    for (uint64_t done = 0; done < part->k;) {
        struct segment segment = segment_at(conv, 1, k + done, k + part->k);

        for (uint64_t i = 0; i < part->n; i++) {
            struct pixel tap = { segment.x, segment.y, block->filter + i };

            if (!read_run(block, QNPU_ROLE_B,
                          pixel_offset(&conv->weights, tap) +
                              segment.start * step,
                          step, segment.end - segment.start,
                          b->data + i * b->stride[0] + done * b->stride[1])) {
                return false;
            }
        }
        done += segment.end - segment.start;
    }
    return true;
}

/*
 * Adds the terms from @start up to @end to @sums. The @first such call for a
 * block starts from zero, and the @last one stores the output.
 */
static bool multiply(const struct block *block, void *sums, uint64_t start,
                     uint64_t end, bool first, bool last)
{
    const struct qnpu_conv_plan *plan = block->run->plan;
    uint64_t at[3] = { 0, 0, start };

    do {
        const uint64_t size[3] = { plan->block[0], plan->block[1],
                                   qnpu_min(plan->block[2], end - at[2]) };
        struct qnpu_product part = block->product;

        qnpu_product_narrow(&part, at, size);
        qnpu_product_chain(&part, QNPU_ROLE_CARRY, sums,
                           first && at[2] == start,
                           last && at[2] + size[2] == end);
        if ((plan->gather_input && !gather_input(block, at[2], &part)) ||
            (plan->gather_weights && !gather_weights(block, at[2], &part)) ||
            !qnpu_product_run(block->worker, &part)) {
            return false;
        }
        at[2] += size[2];
    } while (at[2] < end);
    return true;
}

/* Applies the epilogue to sums that are complete. */
static bool store_sums(struct block *block, void *sums)
{
    block->product.k = 0;
    qnpu_product_chain(&block->product, QNPU_ROLE_CARRY, sums, false, true);
    return qnpu_product_run(block->worker, &block->product);
}

static bool skips_padding(const struct qnpu_conv *conv,
                          const struct qnpu_conv_plan *plan)
{
    return conv->flags & QNPU_CONV_SKIP_PADDING && plan->gather_input &&
           plan->terms && qnpu_dtype_is_float(conv->input.dtype);
}

/* Sums one pixel again, without the taps that are in the padding. */
static bool sum_inner_taps(const struct block *block, struct pixel at,
                           uint8_t *sums)
{
    const struct qnpu_conv *conv = block->run->conv;
    uint64_t channels = conv->in_channels, taps = block->product.k / channels;
    struct block part = *block;

    part.first = at;
    part.product.m = 1;
    memset(sums, 0, part.product.n * qnpu_sum_size(conv->input.dtype));
    for (uint64_t start = 0, end = 0; end < taps; start = ++end) {
        while (end < taps && tap_is_inside(conv, at, end)) {
            end++;
        }
        if (start < end && !multiply(&part, sums, start * channels,
                                     end * channels, false, false)) {
            return false;
        }
    }
    return true;
}

/* The first of @count sums, from @at on, that is NaN; or @count. */
static uint64_t find_nan(const void *sums, unsigned size, uint64_t at,
                         uint64_t count)
{
    while (at < count &&
           !isnan(size == sizeof(double) ? ((const double *)sums)[at]
                                         : ((const float *)sums)[at])) {
        at++;
    }
    return at;
}

/*
 * Padding changes a sum only by making it NaN, if a weight is not finite. So it
 * is multiplied as usual, and only the NaNs at the borders are summed again.
 */
static bool multiply_without_padding(struct block *block)
{
    const struct qnpu_conv *conv = block->run->conv;
    uint8_t *sums = qnpu_product_room(block->worker, QNPU_ROLE_PRIOR);
    uint8_t *again = qnpu_product_room(block->worker, QNPU_ROLE_C);
    uint64_t n = block->product.n, terms = block->product.k;
    uint64_t last_tap = terms / conv->in_channels - 1;
    unsigned size = qnpu_sum_size(conv->input.dtype);
    struct pixel at = block->first;

    if (!multiply(block, sums, 0, terms, true, false)) {
        return false;
    }
    for (uint64_t i = 0; i < block->product.m; i++, next_pixel(conv, &at)) {
        uint8_t *row = sums + i * n * size;
        bool inner =
            tap_is_inside(conv, at, 0) && tap_is_inside(conv, at, last_tap);
        uint64_t column = inner ? n : find_nan(row, size, 0, n);

        if (column < n && !sum_inner_taps(block, at, again)) {
            return false;
        }
        for (; column < n; column = find_nan(row, size, column + 1, n)) {
            memcpy(row + column * size, again + column * size, size);
        }
    }
    return store_sums(block, sums);
}

/* Zeroes the row of @weights of each pixel that has this @tap in the padding.
 */
static void clear_padded_rows(const struct block *block, uint64_t tap,
                              uint8_t *weights)
{
    uint64_t pitch = block->product.n * sizeof(float);
    struct pixel at = block->first;

    for (uint64_t row = 0; row < block->product.m; row++) {
        if (!tap_is_inside(block->run->conv, at, tap)) {
            memset(weights + row * pitch, 0, pitch);
        }
        next_pixel(block->run->conv, &at);
    }
}

/* Each column is a group, so a tap is an elementwise product of two tiles. */
static bool multiply_depthwise(struct block *block)
{
    const struct qnpu_conv *conv = block->run->conv;
    const QnpuSimd *simd = block->worker->simd;
    struct qnpu_product *product = &block->product;
    uint64_t n = product->n, lanes = product->m * n;
    uint64_t size = qnpu_dtype_size(conv->input.dtype);
    uint8_t *sums = qnpu_product_room(block->worker, QNPU_ROLE_PRIOR);
    uint8_t *raw = sums + 4 * lanes, *a = raw + 4 * lanes, *b = a + 4 * lanes;

    memset(sums, 0, 4 * lanes);
    for (uint64_t k = 0; k < product->k; k++) {
        struct pixel tap = { k % conv->axis[0].window, k / conv->axis[0].window,
                             block->filter };
        struct segment segment = { tap.x, tap.y, (int64_t)n, 0, (int64_t)n };

        if (!read_run(block, QNPU_ROLE_B, pixel_offset(&conv->weights, tap),
                      conv->weights.view.stride[QNPU_CONV_IMAGE], n, raw)) {
            return false;
        }
        qnpu_simd_load(simd, b, raw, conv->weights.dtype,
                       qnpu_dtype_size(conv->weights.dtype), n);
        for (uint64_t done = n; done < lanes; done *= 2) {
            memcpy(b + 4 * done, b, 4 * qnpu_min(done, lanes - done));
        }
        if (conv->flags & QNPU_CONV_SKIP_PADDING) {
            clear_padded_rows(block, k, b);
        }
        if (!gather_segment(block, segment, raw, n * size)) {
            return false;
        }
        qnpu_simd_load(simd, a, raw, conv->input.dtype, size, lanes);
        qnpu_simd_tile_ternary(
            simd, QNPU_TERNARY_FMA, sums, (QnpuTileSource){ .lanes = a },
            (QnpuTileSource){ .lanes = b }, (QnpuTileSource){ .lanes = sums },
            (QnpuTileShape){ 1, lanes, false });
    }
    block->worker->counters[QNPU_COUNTER_MME_OPS] += 2 * lanes * product->k;
    return store_sums(block, sums);
}

/* Whether @count gathered rows of A, or columns of B, fit their buffer. */
static bool lines_fit(const struct qnpu_matrix *operand, uint64_t count,
                      uint64_t depth)
{
    uint64_t bytes = depth * qnpu_dtype_size(operand->dtype);

    /* read_run() uses the scales' part of the bounce buffer for one line. */
    return bytes <= QNPU_OUTPUT_ROOM &&
           count * pitch_for(bytes) <= QNPU_INPUT_ROOM;
}

bool qnpu_conv_block_fits(const struct qnpu_conv *conv,
                          const struct qnpu_conv_plan *plan)
{
    const uint64_t *size = plan->block;
    const uint64_t whole[3] = { size[0], size[1], qnpu_max(plan->terms, 1) };
    uint64_t tile_bytes = qnpu_sum_size(conv->input.dtype) * size[0] * size[1];

    if (!qnpu_product_split_is_valid(whole, plan->terms) ||
        !qnpu_product_split_is_valid(size, plan->terms)) {
        return false;
    }
    if (plan->depthwise) {
        return 4 * tile_bytes <= QNPU_OUTPUT_ROOM;
    }
    return ((size[2] >= plan->terms && !skips_padding(conv, plan)) ||
            tile_bytes <= QNPU_OUTPUT_ROOM) &&
           (!plan->gather_input || lines_fit(&conv->input, size[0], size[2])) &&
           (!plan->gather_weights ||
            lines_fit(&conv->weights, size[1], size[2]));
}

/* The operand in @role, starting at the block's first pixel and channel. */
static struct qnpu_factor factor_of(const struct block *block, unsigned role)
{
    struct qnpu_factor factor = block->run->operands[role];
    uint64_t offset = (role == QNPU_ROLE_A ? block->channel : block->filter) *
                      factor.stride[0];

    if (role == QNPU_ROLE_A && block->run->plan->gather_input) {
        return factor;
    }
    if (role != QNPU_ROLE_B) {
        offset += pixel_offset(qnpu_conv_operand(block->run->conv, role),
                               block->first);
    }
    factor.addr += offset;
    if (factor.data) {
        factor.data += offset;
    }
    return factor;
}

bool qnpu_conv_block(struct qnpu_worker *worker, const void *arg, uint64_t unit)
{
    const struct qnpu_conv_run *run = arg;
    const struct qnpu_conv_plan *plan = run->plan;
    const struct qnpu_conv *conv = run->conv;
    const uint64_t *size = plan->block;
    uint64_t row = size[0] * qnpu_take_digit(
                                 &unit, qnpu_div_round_up(plan->rows, size[0]));
    uint64_t column =
        size[1] *
        qnpu_take_digit(&unit, qnpu_div_round_up(plan->columns, size[1]));
    uint64_t group =
        plan->depthwise ? column : qnpu_take_digit(&unit, conv->groups);
    uint64_t pixel = unit * plan->rows + row;
    struct block block = {
        .worker = worker,
        .run = run,
        .channel = group * conv->in_channels,
        .filter =
            plan->depthwise ? column : group * conv->out_channels + column,
        .product = { .m = qnpu_min(size[0], plan->rows - row),
                     .n = qnpu_min(size[1], plan->columns - column),
                     .k = plan->terms },
    };

    block.first.x = qnpu_take_digit(&pixel, conv->axis[0].output);
    block.first.y = qnpu_take_digit(&pixel, conv->axis[1].output);
    block.first.image = pixel;
    memcpy(&block.product.alpha, &conv->alpha, sizeof(block.product.alpha));
    for (unsigned role = 0; role < QNPU_CONV_OPERANDS; role++) {
        block.product.factors[role] = factor_of(&block, role);
    }
    if (plan->depthwise) {
        return multiply_depthwise(&block);
    }
    if (skips_padding(conv, plan)) {
        return multiply_without_padding(&block);
    }
    return multiply(&block, qnpu_product_room(worker, QNPU_ROLE_PRIOR), 0,
                    plan->terms, true, true);
}

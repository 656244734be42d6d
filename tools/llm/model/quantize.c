/* SPDX-License-Identifier: MIT */
/*
 * Quantised matrices.
 *
 * A few input channels of a matrix are far larger than the rest, and would
 * dominate each token's scale. So, as in SmoothQuant, each channel is divided
 * by a factor and its weights are multiplied by it. The factor makes the
 * largest activation and the largest weight equal.
 */
#include "model/quantize.h"

typedef struct accel_graph Graph;
typedef struct accel_value Value;

/* Keeps the scale of a row of zeros from being zero. */
#define LEAST_PEAK 1e-20
/*
 * A channel's peak is taken to be at least this fraction of the largest. Some
 * channels become active only late in a text, so calibration misses them, and
 * smoothing would scale them far above the others.
 */
#define LEAST_SHARE 0.05

enum {
    INT4_ZERO = 8,
    INT4_LEVELS = 16
};

const char *quantization_name(Quantization kind)
{
    static const char *const names[] = {
        [QUANTIZE_NONE] = "none",
        [QUANTIZE_INT8] = "int8",
        [QUANTIZE_FP8] = "fp8",
        [QUANTIZE_INT4] = "int4",
        [QUANTIZE_INT8_WEIGHTS] = "int8 weights",
    };

    return names[kind];
}

PartType quantized_part(const QuantizedMatrix *matrix, int part)
{
    int64_t outputs = matrix->outputs, inputs = matrix->inputs;

    if (part == PART_SMOOTHING) {
        return (PartType){ ACCEL_F32, { 1, inputs } };
    }
    if (matrix->kind == QUANTIZE_INT4) {
        return part == PART_CODES
                   ? (PartType){ ACCEL_U8, { outputs, inputs / 2 } }
                   : (PartType){ ACCEL_BF16, { outputs, inputs / INT4_BLOCK } };
    }
    if (part == PART_SCALES) {
        return (PartType){ ACCEL_F32, { outputs, 1 } };
    }
    return (PartType){ matrix->kind == QUANTIZE_FP8 ? ACCEL_E4M3 : ACCEL_I8,
                       { outputs, inputs } };
}

static Value *with_number(Graph *graph, enum accel_binary op, Value *x,
                          double number)
{
    return accel_graph_binary(graph, op, x,
                              accel_graph_scalar(graph, ACCEL_F32, number));
}

static Value *multiply(Graph *graph, Value *x, Value *y)
{
    return accel_graph_binary(graph, ACCEL_MUL, x, y);
}

static Value *divide(Graph *graph, Value *x, Value *y)
{
    return accel_graph_binary(graph, ACCEL_DIV, x, y);
}

Value *peak_along(Graph *graph, Value *x, int axis)
{
    return accel_graph_reduce(graph, ACCEL_REDUCE_MAX,
                              accel_graph_unary(graph, ACCEL_ABS, x), axis);
}

/* Eight-bit codes, with each row's peak at the largest finite code. */
static Value *encode_rows(Graph *graph, const QuantizedMatrix *matrix, Value *x,
                          Value **scales)
{
    bool fp8 = matrix->kind == QUANTIZE_FP8;
    Value *peaks =
        with_number(graph, ACCEL_ADD, peak_along(graph, x, -1), LEAST_PEAK);

    *scales =
        with_number(graph, ACCEL_DIV, peaks, fp8 ? matrix->e4m3_max : INT8_MAX);
    x = divide(graph, x, *scales);
    if (fp8) {
        return accel_graph_cast(graph, x, ACCEL_E4M3);
    }
    return accel_graph_cast(graph, accel_graph_unary(graph, ACCEL_ROUND, x),
                            ACCEL_I8);
}

/* A block's largest magnitude maps to -8, so that all 16 codes are used. */
static Value *block_scales(Graph *graph, Value *blocks)
{
    Value *low = accel_graph_reduce(graph, ACCEL_REDUCE_MIN, blocks, -1);
    Value *high = with_number(
        graph, ACCEL_MAX,
        accel_graph_reduce(graph, ACCEL_REDUCE_MAX, blocks, -1), LEAST_PEAK);
    Value *low_wins = accel_graph_binary(
        graph, ACCEL_LT, high, accel_graph_unary(graph, ACCEL_NEG, low));
    Value *extreme = accel_graph_select(graph, low_wins, low, high);

    return accel_graph_cast(
        graph, with_number(graph, ACCEL_DIV, extreme, -INT4_ZERO), ACCEL_BF16);
}

static Value *encode_blocks(Graph *graph, const QuantizedMatrix *matrix,
                            Value *x, Value **scales)
{
    accel_dim blocks[] = { matrix->outputs, matrix->inputs / INT4_BLOCK,
                           INT4_BLOCK };
    accel_dim flat[] = { matrix->outputs, matrix->inputs };
    Value *steps, *low, *high;

    x = accel_graph_reshape(graph, x, 3, blocks);
    steps = block_scales(graph, x);
    *scales = accel_graph_reshape(graph, steps, 2, blocks);
    x = accel_graph_unary(graph, ACCEL_ROUND, divide(graph, x, steps));
    x = with_number(graph, ACCEL_ADD, x, INT4_ZERO);
    x = with_number(graph, ACCEL_MIN, x, INT4_LEVELS - 1);
    x = accel_graph_reshape(graph, x, 2, flat);
    low = accel_graph_slice(graph, x, 1, 0, matrix->inputs / 2, 2);
    high = accel_graph_slice(graph, x, 1, 1, matrix->inputs / 2, 2);
    x = accel_graph_binary(graph, ACCEL_ADD, low,
                           with_number(graph, ACCEL_MUL, high, INT4_LEVELS));
    return accel_graph_cast(graph, x, ACCEL_U8);
}

static Value *raise_smallest(Graph *graph, Value *peaks)
{
    Value *top = accel_graph_reduce(graph, ACCEL_REDUCE_MAX, peaks, -1);
    Value *least = with_number(graph, ACCEL_MUL, top, LEAST_SHARE);

    return accel_graph_binary(graph, ACCEL_MAX, peaks,
                              with_number(graph, ACCEL_ADD, least, LEAST_PEAK));
}

void quantize_matrix(Graph *graph, const QuantizedMatrix *matrix, Value *stored,
                     Value *peaks, Value *parts[PART_COUNT])
{
    Value *x = accel_graph_cast(graph, stored, ACCEL_F32), *ratio;

    if (matrix->inputs_first) {
        x = accel_graph_transpose(graph, x, 0, 1);
    }
    ratio = divide(graph, raise_smallest(graph, peak_along(graph, x, 0)),
                   raise_smallest(graph, peaks));
    parts[PART_SMOOTHING] = accel_graph_unary(graph, ACCEL_SQRT, ratio);
    x = divide(graph, x, parts[PART_SMOOTHING]);
    parts[PART_CODES] =
        matrix->kind == QUANTIZE_INT4
            ? encode_blocks(graph, matrix, x, &parts[PART_SCALES])
            : encode_rows(graph, matrix, x, &parts[PART_SCALES]);
}

Value *quantized_product(Graph *graph, const QuantizedMatrix *matrix, Value *x,
                         Value *const parts[PART_COUNT])
{
    Value *token_scales, *sums;

    x = multiply(graph, x, parts[PART_SMOOTHING]);
    if (matrix->kind != QUANTIZE_INT8 && matrix->kind != QUANTIZE_FP8) {
        return accel_graph_quantized_matmul(
            graph, x, parts[PART_CODES], parts[PART_SCALES],
            matrix->kind == QUANTIZE_INT4 ? ACCEL_WEIGHTS_INT4
                                          : ACCEL_WEIGHTS_INT8,
            ACCEL_F32);
    }
    /* bf16 halves the traffic, and its error is negligible beside FP8's. */
    x = matrix->kind == QUANTIZE_FP8 ? accel_graph_cast(graph, x, ACCEL_BF16)
                                     : x;
    x = encode_rows(graph, matrix, x, &token_scales);
    sums = accel_graph_matmul(
        graph, x, accel_graph_transpose(graph, parts[PART_CODES], 0, 1),
        matrix->kind == QUANTIZE_INT8 ? ACCEL_I32 : ACCEL_BF16);
    x = multiply(graph, accel_graph_cast(graph, sums, ACCEL_F32), token_scales);
    return multiply(graph, x,
                    accel_graph_transpose(graph, parts[PART_SCALES], 0, 1));
}

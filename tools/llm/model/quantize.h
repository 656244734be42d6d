/* SPDX-License-Identifier: MIT */
/* Quantised matrices: the operations that make one, and those that use it. */
#ifndef LLM_MODEL_QUANTIZE_H
#define LLM_MODEL_QUANTIZE_H

#include "accel/graph.h"

typedef enum {
    QUANTIZE_NONE,
    QUANTIZE_INT8,         /* weights and activations */
    QUANTIZE_FP8,          /* likewise, in E4M3 */
    QUANTIZE_INT4,         /* weights, with a scale for each block */
    QUANTIZE_INT8_WEIGHTS, /* where the other kinds do not fit */
} Quantization;

enum {
    INT4_BLOCK = 32
};

typedef struct QuantizedMatrix {
    Quantization kind;
    int64_t outputs, inputs;
    bool inputs_first; /* in the checkpoint; codes are [outputs, inputs] */
    double e4m3_max;
} QuantizedMatrix;

enum {
    PART_CODES,
    PART_SCALES,
    PART_SMOOTHING, /* a factor for each input, applied to the activations */
    PART_COUNT,
};

typedef struct PartType {
    enum accel_dtype dtype;
    int64_t shape[2];
} PartType;

const char *quantization_name(Quantization kind);
PartType quantized_part(const QuantizedMatrix *matrix, int part);

/* `peaks` is [1, inputs]: the largest magnitudes that calibration saw. */
void quantize_matrix(struct accel_graph *graph, const QuantizedMatrix *matrix,
                     struct accel_value *stored, struct accel_value *peaks,
                     struct accel_value *parts[PART_COUNT]);

/* From f32 [tokens, inputs] to f32 [tokens, outputs], each row on its own. */
struct accel_value *
quantized_product(struct accel_graph *graph, const QuantizedMatrix *matrix,
                  struct accel_value *x,
                  struct accel_value *const parts[PART_COUNT]);

/* The largest magnitude along an axis. */
struct accel_value *peak_along(struct accel_graph *graph, struct accel_value *x,
                               int axis);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * A convolution of one square image, padded by half its window. The image is
 * [H, W, C] and holds the pattern SIDE_A. The weights are [O, KH, KW, C /
 * groups] and hold SIDE_B. The result is [H, W, O] of f32, or of i32 for int8.
 */
#ifndef BENCH_LAYER_H
#define BENCH_LAYER_H

#include "measure.h"

/* The side length of the result. */
uint64_t layer_side(const Layer *layer);
/* The number of products in each element of the result. */
uint64_t layer_terms(const Layer *layer);
/*
 * Ends the program unless the corners and a seeded sample of @result are right.
 */
void layer_check(const Options *options, const void *result);
/* As report(), with the layer added to @facts. */
void layer_report(const Options *options, json_t *facts, Timing timing);

#define LAYER_EXAMPLE "--dtype bf16 --layer 56x64x64x3x1"
#define LAYER_OPTIONS "dtype=bf16", "layer=56x64x64x3x1"

#endif

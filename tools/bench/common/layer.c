/* SPDX-License-Identifier: MIT */
/* The sizes of a convolution, and the check of its result. */
#include "layer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "operands.h"

#define SAMPLES 256
/* A prime above any count of elements, so that its multiples spread out. */
#define SAMPLE_STEP UINT64_C(1000000000000037)

uint64_t layer_side(const Layer *layer)
{
    return (layer->side + layer->window / 2 * 2 - layer->window) /
               layer->stride +
           1;
}

uint64_t layer_terms(const Layer *layer)
{
    return layer->window * layer->window * (layer->in / layer->groups);
}

static int64_t expected(const Layer *l, const int8_t *image,
                        const int8_t *weights, uint64_t index)
{
    uint64_t side = layer_side(l), depth = l->in / l->groups;
    uint64_t filter = index % l->out, pixel = index / l->out;
    int64_t sum = 0;

    for (uint64_t tap = 0; tap < l->window * l->window; tap++) {
        /* In the leading padding, these wrap around to large values. */
        uint64_t y = pixel / side * l->stride + tap / l->window - l->window / 2;
        uint64_t x = pixel % side * l->stride + tap % l->window - l->window / 2;
        uint64_t a =
            (y * l->side + x) * l->in + filter / (l->out / l->groups) * depth;
        uint64_t b = filter * layer_terms(l) + tap * depth;

        for (uint64_t i = 0; y < l->side && x < l->side && i < depth; i++) {
            sum += (int64_t)image[(a + i) % PERIOD] * weights[(b + i) % PERIOD];
        }
    }
    return sum;
}

void layer_check(const Options *options, const void *result)
{
    const Layer *l = &options->layer;
    int8_t *image = period_new(ACCEL_I8, SIDE_A),
           *weights = period_new(ACCEL_I8, SIDE_B);
    uint64_t row = layer_side(l) * l->out, count = layer_side(l) * row;
    const uint64_t corners[] = { 0, row - 1, count - row, count - 1 };

    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint64_t index =
            i < COUNT(corners) ? corners[i] : i * SAMPLE_STEP % count;
        double want = (double)expected(l, image, weights, index);
        double got = options->dtype == ACCEL_I8
                         ? (double)((const int32_t *)result)[index]
                         : (double)((const float *)result)[index];

        if (got != want) {
            fail("wrong result: element %" PRIu64 " is %.9g, not %.9g", index,
                 got, want);
        }
    }
    free(image);
    free(weights);
}

void layer_report(const Options *options, json_t *facts, Timing timing)
{
    const Layer *l = &options->layer;
    double side = (double)layer_side(l);
    char text[LAYER_TEXT_SIZE];

    json_object_set_new(facts, "dtype",
                        json_string(dtype_name(options->dtype)));
    json_object_set_new(facts, "layer", json_string(layer_text(l, text)));
    json_object_set_new(facts, "checked", json_integer(SAMPLES));
    report(options, "conv", facts, timing, UNIT_GOPS,
           2 * side * side * (double)l->out * (double)layer_terms(l));
}

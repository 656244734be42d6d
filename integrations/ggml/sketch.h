/* SPDX-License-Identifier: MIT */
/*
 * A sketch is a ggml graph split into three parts: its structure, which decides
 * the operations; its numbers, which may be symbols in a recipe; and its
 * addresses.
 *
 * A tensor that is not a view is a root. Views are not operations here: each
 * says which elements of its root it shows.
 */
#ifndef GGML_QNPU_SKETCH_H
#define GGML_QNPU_SKETCH_H

#include "repack.h"

#define NO_TENSOR (-1)
#define MAX_SOURCES 5

enum {
    /* It covers all of its root, with the root's own layout. */
    TENSOR_WHOLE = 1 << 0,
    /* A root that is read and written where ggml has put it. */
    TENSOR_IN_MEMORY = 1 << 1,
    TENSOR_WRITTEN = 1 << 2,
    /* A computed root that someone outside the graph reads. */
    TENSOR_RESULT = 1 << 3,
    /* It has a Repacked. */
    TENSOR_REPACKED = 1 << 4,
    TENSOR_EMPTY = 1 << 5,
    /*
     * Its strides and its span follow from its sizes, so their numbers are 0.
     */
    TENSOR_DENSE = 1 << 6,
    /* Its Repacked is transposed. */
    TENSOR_TRANSPOSED = 1 << 7,
};

/* Compared as bytes. Tensors are in the order of their first mention. */
typedef struct Structure {
    int32_t type;
    int32_t op; /* GGML_OP_NONE unless the graph computes it */
    int32_t root;
    int32_t src[MAX_SOURCES];
    int32_t params[GGML_MAX_OP_PARAMS / sizeof(int32_t)];
    /* 0, 1 or 2 for more: a size of 1 broadcasts, so it cannot be a symbol. */
    uint8_t extent[GGML_MAX_DIMS];
    uint32_t flags;
} Structure;

/* Strides and offsets are in elements, or in bytes for a quantised type. */
enum {
    NUMBER_SIZES = 0,
    NUMBER_STRIDES = NUMBER_SIZES + GGML_MAX_DIMS,
    NUMBER_OFFSET = NUMBER_STRIDES + GGML_MAX_DIMS,
    NUMBER_SPAN, /* only for a root */
    NUMBERS_PER_TENSOR
};

typedef struct Place {
    const struct ggml_tensor *tensor;
    const Repacked *repacked;
} Place;

typedef struct Sketch {
    size_t count;
    Structure *structure;
    int64_t *numbers;
    Place *places;
    /* As queue.h counts it. */
    double work;
} Sketch;

/*
 * If the graph cannot run, logs why and returns false. Always free the sketch.
 */
bool sketch_make(Sketch *sketch, const struct ggml_cgraph *graph);
void sketch_free(Sketch *sketch);

#endif

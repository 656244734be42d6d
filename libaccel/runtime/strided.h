/* SPDX-License-Identifier: MIT */
/* Copies between two strided arrays of one shape, on the chip or the CPU. */
#ifndef LIBACCEL_RUNTIME_STRIDED_H
#define LIBACCEL_RUNTIME_STRIDED_H

#include "accel/recipe.h"

enum side {
    DST,
    SRC
};

struct strided_axis {
    int64_t size;
    /* In bytes, for each side. */
    int64_t stride[2];
};

/* An axis may be empty only if it is the only one. */
struct strided {
    unsigned element_size, rank;
    struct strided_axis axes[ACCEL_MAX_RANK];
};

/*
 * Sorts the axes by their strides on @side, innermost first. Drops those of
 * size 1, and merges those that are contiguous on both sides.
 */
void strided_simplify(struct strided *copy, enum side side);
/* Gives @side dense strides, innermost first, and returns its size in bytes. */
uint64_t strided_make_dense(struct strided *copy, enum side side);
/* The bytes from the first element of @side to the end of its last. */
uint64_t strided_span(const struct strided *copy, enum side side);

void strided_copy_on_cpu(struct strided copy, char *dst, const char *src);

/* @name is for error messages. The caller has checked the bounds. */
enum accel_status strided_copy(struct accel_stream *stream, const char *name,
                               struct strided copy, struct accel_binding dst,
                               struct accel_binding src, bool staged);
enum accel_status strided_fill(struct accel_stream *stream, const char *name,
                               struct strided fill, struct accel_binding dst,
                               uint64_t pattern);

#endif

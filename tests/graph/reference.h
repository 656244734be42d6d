/* SPDX-License-Identifier: MIT */
/* Each of these adds an op to a model's graph, and computes it by its
 * definition. */
#ifndef TESTS_GRAPH_REFERENCE_H
#define TESTS_GRAPH_REFERENCE_H

#include "model.h"

/* Coordinates count from the innermost axis, so that they broadcast. */
struct point {
    long at[ACCEL_MAX_RANK];
};

struct point point_of(const struct tensor *x, size_t index);
/* An axis of size 1 is broadcast, so its coordinate is ignored. */
struct element *element_at(const struct tensor *x, struct point point);
struct size inner_size(const struct shape *shape, unsigned index);
struct shape broadcast_shapes(struct shape a, struct shape b);

/* What f32 arithmetic may add to the error, relative to its terms. */
#define F32_SLACK 2e-6
/* Sets an element of @x, and adds the rounding error of @x's type to @error. */
void set_element(struct tensor *x, size_t index, double value, double error);

/* Moving data. */
struct tensor *reshape(struct model *m, struct tensor *x, struct shape shape);
struct tensor *transpose(struct model *m, struct tensor *x, unsigned axis0,
                         unsigned axis1);
struct tensor *slice(struct model *m, struct tensor *x, unsigned axis,
                     struct size start, struct size count, long step);
struct tensor *broadcast(struct model *m, struct tensor *x, struct shape shape);
struct tensor *concat(struct model *m, struct tensor *a, struct tensor *b,
                      unsigned axis);
struct tensor *gather(struct model *m, struct tensor *table,
                      struct tensor *indices);
void scatter(struct model *m, struct tensor *dst, struct tensor *indices,
             struct tensor *rows);
void store(struct model *m, struct tensor *dst, struct tensor *x);

/* Elementwise. */
struct tensor *scalar(struct model *m, enum accel_dtype dtype, double number);
struct tensor *range(struct model *m, struct size start, struct size count);
struct element converted(struct element x, enum accel_dtype from,
                         enum accel_dtype to);
struct tensor *cast(struct model *m, struct tensor *x, enum accel_dtype dtype);
struct tensor *unary(struct model *m, enum accel_unary op, struct tensor *x);
struct tensor *binary(struct model *m, enum accel_binary op, struct tensor *a,
                      struct tensor *b);
struct tensor *choose(struct model *m, struct tensor *condition,
                      struct tensor *a, struct tensor *b);

/* Sums. */
struct tensor *matmul(struct model *m, struct tensor *a, struct tensor *b,
                      enum accel_dtype dtype);
struct tensor *reduce(struct model *m, enum accel_reduction op,
                      struct tensor *x, unsigned axis);
struct tensor *softmax(struct model *m, struct tensor *x, unsigned axis);
/* RMS norm if @bias is NULL. */
struct tensor *norm(struct model *m, struct tensor *x, struct tensor *weight,
                    struct tensor *bias, float epsilon);
struct tensor *rope(struct model *m, struct tensor *x, struct tensor *positions,
                    struct tensor *frequencies, enum accel_rope_style style);
/* @mask may be NULL. */
struct tensor *attention(struct model *m, struct tensor *q, struct tensor *k,
                         struct tensor *v, struct tensor *mask, bool causal);

#endif

/* SPDX-License-Identifier: MIT */
/*
 * The interface to ops/, which translates ggml's operations into graph nodes.
 *
 * The value of a tensor has four axes, in the opposite order to ggml's. A
 * failure gives NULL, which later calls pass on.
 */
#ifndef GGML_QNPU_OPS_H
#define GGML_QNPU_OPS_H

#include "accel/ops.h"

#include "blocks.h"
#include "sketch.h"

typedef struct accel_graph Graph;
typedef struct accel_value Value;

/* As a ggml_tensor, but its sizes may be symbols. */
typedef struct Tensor {
    struct Translation *translation;
    Graph *graph;
    enum ggml_type type;
    enum ggml_op op;
    const accel_dim *ne;
    const int32_t *params;
    const struct Tensor *src[MAX_SOURCES];
} Tensor;

typedef struct Op {
    /* How many of a node's sources it reads. */
    unsigned sources;
    /* Checks what this op needs beyond op_is_supported()'s common rules. */
    bool (*supports)(const struct ggml_tensor *node);
    /* The node's elements in their order. Floats are converted afterwards. */
    Value *(*compute)(const Tensor *node);
    /* Replaces compute() for an op that changes a part of its destination. */
    enum accel_status (*stores)(const Tensor *node);
    /* Whether it reads its first source with load_part(). May be NULL. */
    bool (*takes_weights)(const struct ggml_tensor *node);
    /* A bit for each parameter that the sizes imply; it reads as zero. */
    uint32_t implied_params;
} Op;

/* NULL if there is none. */
const Op *op_find(enum ggml_op op);
bool op_is_supported(const struct ggml_tensor *node);

extern const Op op_arithmetic, op_function, op_unary, op_glu, op_add_id;
extern const Op op_copy, op_repeat, op_concat, op_pad, op_get_rows, op_set_rows;
extern const Op op_norm, op_group_norm, op_reduce, op_pool, op_sort, op_rope;
extern const Op op_mul_mat, op_mul_mat_id, op_soft_max, op_flash_attn;

/* translate.c */

/* As it is stored: a quantised tensor is bytes. */
Value *load_raw(const Tensor *tensor);
Value *load_part(const Tensor *tensor, Part part);
/*
 * Whether @source is an @op that ran just before @node and changed no memory,
 * so that @node may compute from that op's sources instead.
 */
bool directly_follows(const Tensor *node, const Tensor *source,
                      enum ggml_op op);

/* values.c */

typedef struct Shape {
    accel_dim dims[4];
} Shape;

#define DIMS(...)                                                           \
    sizeof((accel_dim[]){ __VA_ARGS__ }) / sizeof(accel_dim), (accel_dim[]) \
    {                                                                       \
        __VA_ARGS__                                                         \
    }

/* Zero for a type that is not supported. */
enum accel_dtype dtype_of(enum ggml_type type);
bool is_float(enum ggml_type type);
/* Whether it and all of its sources are floats. */
bool all_floats(const struct ggml_tensor *node);

Shape shape_of(const Tensor *tensor);
float float_param(const Tensor *node, unsigned index);
/* Whether a size is a plain number. An op that needs one fails otherwise. */
bool is_fixed(accel_dim size);
Value *fail_unfixed(Graph *graph);

/* Loads floats as some float type, and integers in their own type. */
Value *load(const Tensor *tensor);
Value *load_f32(const Tensor *tensor);
Value *as_f32(Graph *graph, Value *x);

/* Returns the number of elements. */
accel_dim dense_strides(Graph *graph, Shape shape, accel_dim strides[4]);
/* Unlike a reshape, it need not be provable that the sizes agree. */
Value *reshaped(Graph *graph, Value *x, Shape shape);
/* Along @axis: a b c a b c ..., or, @in_place, a a b b c c. */
Value *repeat_axis(Graph *graph, Value *x, int axis, accel_dim size,
                   bool in_place);
/* Repeats the axes that broadcasting cannot stretch to @shape. */
Value *repeat_to(Graph *graph, Value *x, Shape shape);

Value *unary(Graph *graph, enum accel_unary op, Value *x);
Value *binary(Graph *graph, enum accel_binary op, Value *a, Value *b);
/* x op number, or x itself if that would change nothing. */
Value *with(Graph *graph, Value *x, enum accel_binary op, float number);

/* products.c */

/*
 * The product a b, where consecutive matrices of @a on axes 0 and 1 share one
 * matrix of @b. If @a holds @weights of attention, its zeros hide rows of @b.
 */
Value *shared_matmul(Graph *graph, Value *a, Value *b, bool weights);

/* attention.c */

/*
 * Whether a MUL_MAT is the last step of attention, as llama.cpp writes it with
 * flash attention off; and that attention as one op.
 */
bool ends_attention(const Tensor *node);
Value *whole_attention(const Tensor *node);

#endif

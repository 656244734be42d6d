/* SPDX-License-Identifier: MIT */
/*
 * Graphs of operations on tensors. accel/recipe.h compiles and runs them.
 *
 * Shapes list the outermost size first, and a negative axis counts from the
 * innermost. Values belong to their graph and go with it.
 *
 * A call that fails adds nothing, leaves a message, and returns NULL or
 * ACCEL_DIM_INVALID. Given those, later calls fail with the same message. So
 * it is enough to check the calls that return a status.
 */
#ifndef ACCEL_GRAPH_H
#define ACCEL_GRAPH_H

#include "accel/base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ACCEL_MAX_RANK 5

struct accel_graph;
struct accel_value;

enum accel_status accel_graph_create(struct accel_graph **graph);
void accel_graph_destroy(struct accel_graph *graph);

/* Names the operations that follow, in messages: "h3.fc". NULL for no name. */
enum accel_status accel_graph_set_scope(struct accel_graph *graph,
                                        const char *name);

/*
 * A size: either a plain number, of magnitude below 2^62, or what one of these
 * functions returned. Sizes that are equal as polynomials compare equal.
 */
typedef int64_t accel_dim;
#define ACCEL_DIM_INVALID INT64_MIN

/* A size from @min to @max, given at launch. Symbols are numbered from 0. */
accel_dim accel_graph_symbol(struct accel_graph *graph, const char *name,
                             int64_t min, int64_t max);
accel_dim accel_dim_add(struct accel_graph *graph, accel_dim a, accel_dim b);
accel_dim accel_dim_sub(struct accel_graph *graph, accel_dim a, accel_dim b);
accel_dim accel_dim_mul(struct accel_graph *graph, accel_dim a, accel_dim b);
/* Rounds down. */
accel_dim accel_dim_div(struct accel_graph *graph, accel_dim a, accel_dim b);
accel_dim accel_dim_min(struct accel_graph *graph, accel_dim a, accel_dim b);
accel_dim accel_dim_max(struct accel_graph *graph, accel_dim a, accel_dim b);

enum accel_dtype accel_value_dtype(const struct accel_value *value);
unsigned accel_value_rank(const struct accel_value *value);
accel_dim accel_value_dim(const struct accel_value *value, int axis);

/*
 * Inputs and outputs are dense, row-major tensors in buffers given at launch.
 * They are numbered together from 0, in the order of these calls.
 */
struct accel_value *accel_graph_input(struct accel_graph *graph,
                                      const char *name, enum accel_dtype dtype,
                                      unsigned rank, const accel_dim *shape);
enum accel_status accel_graph_output(struct accel_graph *graph,
                                     const char *name,
                                     struct accel_value *value);

/*
 * Writes @value, broadcast and converted, into an input or a view of one. The
 * operations added after this call see the change, and those before do not.
 */
enum accel_status accel_graph_store(struct accel_graph *graph,
                                    struct accel_value *dst,
                                    struct accel_value *value);
/* Likewise dst[indices[i]] = rows[i], in order; the reverse of a gather. */
enum accel_status accel_graph_scatter(struct accel_graph *graph,
                                      struct accel_value *dst,
                                      struct accel_value *indices,
                                      struct accel_value *rows);

/* @data is copied, and becomes part of the recipe. Make weights inputs. */
struct accel_value *accel_graph_constant(struct accel_graph *graph,
                                         enum accel_dtype dtype, unsigned rank,
                                         const accel_dim *shape,
                                         const void *data);
/*
 * A value of rank 0, of any type but FP8. One of a 16-bit float may stay in
 * f32, so compare with a constant instead.
 */
struct accel_value *accel_graph_scalar(struct accel_graph *graph,
                                       enum accel_dtype dtype, double number);
/* The @count ACCEL_I32 values @start, @start + 1, ... */
struct accel_value *accel_graph_range(struct accel_graph *graph,
                                      accel_dim start, accel_dim count);

/*
 * Views. They move no data, and show an input as it is when they are used. The
 * exception is a reshape that no strides can express, which is a copy.
 */
struct accel_value *accel_graph_reshape(struct accel_graph *graph,
                                        struct accel_value *x, unsigned rank,
                                        const accel_dim *shape);
/* Exchanges two axes. */
struct accel_value *accel_graph_transpose(struct accel_graph *graph,
                                          struct accel_value *x, int axis0,
                                          int axis1);
/*
 * @count elements from @start, every @step-th. A range that only some values of
 * the symbols overrun is checked at launch.
 */
struct accel_value *accel_graph_slice(struct accel_graph *graph,
                                      struct accel_value *x, int axis,
                                      accel_dim start, accel_dim count,
                                      int64_t step);
struct accel_value *accel_graph_broadcast(struct accel_graph *graph,
                                          struct accel_value *x, unsigned rank,
                                          const accel_dim *shape);
/*
 * Element (i, j, ...) is number @offset + i * strides[0] + j * strides[1] + ...
 * of @x, counted in row-major order. @x is copied unless it lies in that order.
 */
struct accel_value *accel_graph_view(struct accel_graph *graph,
                                     struct accel_value *x, accel_dim offset,
                                     unsigned rank, const accel_dim *shape,
                                     const accel_dim *strides);

struct accel_value *accel_graph_concat(struct accel_graph *graph,
                                       struct accel_value *const *values,
                                       unsigned count, int axis);
/*
 * The rows table[indices[...]]. Indices are ACCEL_I32 or ACCEL_I64, and one
 * that is out of range fails the job.
 */
struct accel_value *accel_graph_gather(struct accel_graph *graph,
                                       struct accel_value *table,
                                       struct accel_value *indices);

/*
 * Elementwise operations broadcast as NumPy's do. Operands are all floats or
 * all integers; if their types differ, the result is ACCEL_F32 or the wider
 * integer. Arithmetic is in f32 or in 32-bit integers, ACCEL_I64's too, and a
 * 16-bit float between two operations may stay in f32. A cast to another type
 * always rounds: to nearest for floats, toward zero for integers.
 */
struct accel_value *accel_graph_cast(struct accel_graph *graph,
                                     struct accel_value *x,
                                     enum accel_dtype dtype);

enum accel_unary {
    ACCEL_NEG,
    ACCEL_ABS,
    ACCEL_RELU,
    /* The rest take floats only. */
    ACCEL_RECIP,
    ACCEL_SQRT,
    ACCEL_RSQRT,
    ACCEL_EXP,
    ACCEL_LOG,
    ACCEL_SIN,
    ACCEL_COS,
    ACCEL_TANH,
    ACCEL_ERF,
    ACCEL_SIGMOID,
    ACCEL_FLOOR,
    ACCEL_CEIL,
    ACCEL_ROUND,
    ACCEL_SILU,
    ACCEL_GELU,
    ACCEL_GELU_TANH,
};

struct accel_value *accel_graph_unary(struct accel_graph *graph,
                                      enum accel_unary op,
                                      struct accel_value *x);

enum accel_binary {
    ACCEL_ADD,
    ACCEL_SUB,
    ACCEL_MUL,
    ACCEL_DIV, /* floats only */
    ACCEL_MIN,
    ACCEL_MAX,
    /* These give 0 or 1, as ACCEL_U8. */
    ACCEL_EQ,
    ACCEL_NE,
    ACCEL_LT,
    ACCEL_LE,
    /* Bitwise, on integers. */
    ACCEL_AND,
    ACCEL_OR,
    ACCEL_XOR,
};

struct accel_value *accel_graph_binary(struct accel_graph *graph,
                                       enum accel_binary op,
                                       struct accel_value *a,
                                       struct accel_value *b);
/* @a where the integer @condition is not zero, and @b elsewhere. */
struct accel_value *accel_graph_select(struct accel_graph *graph,
                                       struct accel_value *condition,
                                       struct accel_value *a,
                                       struct accel_value *b);

/*
 * [..., M, K] times [..., K, N], with the leading axes broadcast. Any two types
 * of float are summed in f32, and @dtype is ACCEL_F32, ACCEL_BF16 or ACCEL_F16.
 * Two ACCEL_I8 give ACCEL_I32. A transposed operand costs nothing; operands
 * that are both bf16, FP8 or int8 are the fastest.
 */
struct accel_value *accel_graph_matmul(struct accel_graph *graph,
                                       struct accel_value *a,
                                       struct accel_value *b,
                                       enum accel_dtype dtype);

enum accel_weight_format {
    /* ACCEL_I8 [N, K]. */
    ACCEL_WEIGHTS_INT8,
    /*
     * ACCEL_U8 [N, K / 2]. Weight 2j is the low nibble of byte j, and a nibble
     * stands for its value minus 8.
     */
    ACCEL_WEIGHTS_INT4,
};

/*
 * Floats [..., M, K] times the transpose of N rows of K quantised weights,
 * which gives [..., M, N]. @scales is floats [N, K / block], where block is a
 * multiple of 16, or [N, 1]. Each weight stands for itself times its scale: in
 * f32, the products with each 16 weights are summed, and then scaled.
 * For a single row, int8 is fastest if @weights and @scales are both transposes
 * of what lies in memory.
 */
struct accel_value *accel_graph_quantized_matmul(
    struct accel_graph *graph, struct accel_value *a,
    struct accel_value *weights, struct accel_value *scales,
    enum accel_weight_format format, enum accel_dtype dtype);

/* Each pair is for the height, then the width. */
struct accel_conv_options {
    size_t struct_size;
    /* In these three, zero stands for 1. */
    uint32_t stride[2], dilation[2], groups;
    /* Rows and columns of zeros: top and left; bottom and right. */
    uint32_t pad_before[2], pad_after[2];
    uint32_t reserved;
};

/*
 * Images [N, C, H, W] and weights [O, C / groups, KH, KW] give [N, O, H', W'],
 * where H' = (H + padding - dilation * (KH - 1) - 1) / stride + 1. The types
 * are those of accel_graph_matmul(). N, H and W may be symbolic; a filter has
 * at most 262,144 weights. @options may be NULL. A bias [O, 1, 1] and then a
 * residual that are added to the result cost no pass of their own.
 *
 * The compiler keeps images with their channels innermost. An input of the
 * graph that lies otherwise is copied at each launch, and a constant once; to
 * spare that, pass a transposed view of [N, H, W, C] or [O, KH, KW, C].
 */
struct accel_value *accel_graph_conv2d(struct accel_graph *graph,
                                       struct accel_value *x,
                                       struct accel_value *weights,
                                       const struct accel_conv_options *options,
                                       enum accel_dtype dtype);

enum accel_pooling {
    /* These two take only the pixels of the input. */
    ACCEL_POOL_MAX,
    ACCEL_POOL_MEAN,
    /* The padding counts, as zeros. */
    ACCEL_POOL_MEAN_WITH_PADDING,
};

/* As struct accel_conv_options. */
struct accel_pool_options {
    size_t struct_size;
    uint32_t window[2];
    /* Zero stands for the window's size. */
    uint32_t stride[2];
    /* Less than the window's size. */
    uint32_t pad_before[2], pad_after[2];
};

/* Reduces each window of each channel of floats [N, C, H, W]. */
struct accel_value *
accel_graph_pool2d(struct accel_graph *graph, enum accel_pooling kind,
                   struct accel_value *x,
                   const struct accel_pool_options *options);

enum accel_reduction {
    ACCEL_REDUCE_SUM,
    ACCEL_REDUCE_MEAN,
    ACCEL_REDUCE_MIN,
    ACCEL_REDUCE_MAX,
    ACCEL_REDUCE_ARGMAX, /* the first of the largest, as ACCEL_I32 */
};

/* Reduces floats along an axis, which stays, with a size of 1. */
struct accel_value *accel_graph_reduce(struct accel_graph *graph,
                                       enum accel_reduction op,
                                       struct accel_value *x, int axis);
struct accel_value *accel_graph_softmax(struct accel_graph *graph,
                                        struct accel_value *x, int axis);

enum accel_scan {
    ACCEL_SCAN_SUM,
    ACCEL_SCAN_PRODUCT,
    ACCEL_SCAN_MIN,
    ACCEL_SCAN_MAX,
};

/*
 * Each element combined with all before it along the last axis, for floats or
 * integers; of an ACCEL_I64, only the low 32 bits count. It takes the scalar
 * unit, so it is far slower than a reduction.
 */
struct accel_value *accel_graph_scan(struct accel_graph *graph,
                                     enum accel_scan kind,
                                     struct accel_value *x);

/* Over the last axis. @weight and @bias are vectors of any type of float. */
struct accel_value *accel_graph_layer_norm(struct accel_graph *graph,
                                           struct accel_value *x,
                                           struct accel_value *weight,
                                           struct accel_value *bias,
                                           float epsilon);
struct accel_value *accel_graph_rms_norm(struct accel_graph *graph,
                                         struct accel_value *x,
                                         struct accel_value *weight,
                                         float epsilon);

enum accel_rope_style {
    ACCEL_ROPE_HALVES,      /* pairs i and i + R, as in Llama */
    ACCEL_ROPE_INTERLEAVED, /* pairs 2i and 2i + 1, as in GPT-J */
};

/*
 * Rotary embedding of @x, [tokens, heads, D] or [batch, tokens, heads, D]. Pair
 * i of a head turns by positions[token] * frequencies[i] radians. @positions
 * holds integers and broadcasts over the batch. @frequencies is [R], and the
 * elements past 2R are left as they are.
 */
struct accel_value *accel_graph_rope(struct accel_graph *graph,
                                     struct accel_value *x,
                                     struct accel_value *positions,
                                     struct accel_value *frequencies,
                                     enum accel_rope_style style);

struct accel_attention_options {
    size_t struct_size;
    /* Added to the scores; broadcast to [batch, heads, T, S]. May be NULL. */
    struct accel_value *mask;
    /* Multiplies the scores. Zero stands for 1 / sqrt(D). */
    float scale;
    /* Query t sees the keys up to t + S - T: the queries are the last T. */
    bool causal;
    /* Makes a NULL @mask an error: a failed one is then not taken for none. */
    bool masked;
    uint16_t reserved;
};

/*
 * softmax(scale * Q K^T + mask) V, without ever storing the scores. @q is
 * [T, heads, D], @k is [S, groups, D] and @v is [S, groups, E], each with or
 * all without a leading batch axis; groups divides heads. The result is
 * [T, heads, E], of @q's type. A query that sees no key gives zeros. D and E
 * are at most 1024. @options may be NULL.
 */
struct accel_value *
accel_graph_attention(struct accel_graph *graph, struct accel_value *q,
                      struct accel_value *k, struct accel_value *v,
                      const struct accel_attention_options *options);

/*
 * Attention for several sequences whose keys and values lie in pages. @q is
 * [T, heads, D], @k is [pages, keys of a page, groups, D] and @v is like it.
 * Sequence i has the queries from starts[i] up to starts[i + 1], and lengths[i]
 * keys in the pages page_table[i][0], page_table[i][1], ... Those three hold
 * integers; one that is out of range fails the job. The result of a query that
 * is in no sequence is unspecified. There can be no mask. Pages of 64 keys or
 * more are the fastest.
 */
struct accel_value *accel_graph_paged_attention(
    struct accel_graph *graph, struct accel_value *q, struct accel_value *k,
    struct accel_value *v, struct accel_value *page_table,
    struct accel_value *starts, struct accel_value *lengths,
    const struct accel_attention_options *options);

/*
 * The ACCEL_I32 indices of the @k largest floats along the last axis, largest
 * first; NaN counts as largest, and ties go to the lower index. @k is at most
 * 4096.
 */
struct accel_value *accel_graph_top_k(struct accel_graph *graph,
                                      struct accel_value *x, accel_dim k);
/*
 * x[..., indices[..., j]], where the two agree in all but the last axis. An
 * index that is out of range fails the job. Here, in embedding bags and in
 * paged attention, an ACCEL_I64 index stands for its low 32 bits.
 */
struct accel_value *accel_graph_take(struct accel_graph *graph,
                                     struct accel_value *x,
                                     struct accel_value *indices);

enum accel_put_mode {
    ACCEL_PUT_REPLACE,
    ACCEL_PUT_ADD,
};

/*
 * A copy of @x, [B, R, W], in which row indices[b, t] of each b is replaced by
 * rows[b, t], or has it added, in the order of t. An index that is out of range
 * fails the job. Of ACCEL_I64 indices and rows, only the low 32 bits count.
 */
struct accel_value *accel_graph_put(struct accel_graph *graph,
                                    struct accel_value *x,
                                    struct accel_value *indices,
                                    struct accel_value *rows,
                                    enum accel_put_mode mode);

enum accel_bag_mode {
    ACCEL_BAG_SUM,
    ACCEL_BAG_MEAN,
    ACCEL_BAG_MAX
};

/*
 * Row i of the result reduces weights[j] * table[indices[j]] over the j from
 * offsets[i] up to the next offset, or to the end. @weights broadcasts, so a
 * scalar 1 stands for none. An empty bag gives zeros, and a bad index or offset
 * fails the job.
 */
struct accel_value *accel_graph_embedding_bag(struct accel_graph *graph,
                                              enum accel_bag_mode mode,
                                              struct accel_value *table,
                                              struct accel_value *indices,
                                              struct accel_value *offsets,
                                              struct accel_value *weights);

enum accel_distribution {
    ACCEL_RANDOM_UNIFORM, /* multiples of 2^-24 in [0, 1) */
    ACCEL_RANDOM_NORMAL,
};

/*
 * ACCEL_F32 numbers from Threefry-2x32. Each depends only on its row-major
 * index and on @key, which is two ACCEL_I32: change the key to get new ones.
 */
struct accel_value *accel_graph_random(struct accel_graph *graph,
                                       enum accel_distribution distribution,
                                       struct accel_value *key, unsigned rank,
                                       const accel_dim *shape);

#ifdef __cplusplus
}
#endif

#endif

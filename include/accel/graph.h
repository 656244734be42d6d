/* SPDX-License-Identifier: MIT */
/*
 * Graphs of operations on tensors. accel/recipe.h compiles and runs them.
 *
 * Shapes list the outermost size first, and a negative axis counts from the
 * innermost. A graph owns its values, and frees them when it is destroyed.
 *
 * A call that fails adds nothing, sets the error message, and returns NULL or
 * ACCEL_DIM_INVALID. A later call that is passed such a result fails with the
 * same message. So it is enough to check the calls that return a status.
 */
#ifndef ACCEL_GRAPH_H
#define ACCEL_GRAPH_H

#include "accel/base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ACCEL_MAX_RANK 8

struct accel_graph;
struct accel_value;

enum accel_status accel_graph_create(struct accel_graph **graph);
void accel_graph_destroy(struct accel_graph *graph);

/*
 * Sets the name that error messages give to the operations that follow, such as
 * "h3.fc". NULL for no name.
 */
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
/*
 * A size that the chip reads from @value, which is one integer. The job fails
 * unless it is from 0 to @bound, for which memory is planned. An output with
 * such a size is dense in its real shape, which the op shape_of gives.
 */
accel_dim accel_dim_from_value(struct accel_graph *graph,
                               struct accel_value *value, accel_dim bound);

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

/*
 * @data is copied, and becomes part of the recipe. Pass weights as inputs, not
 * as constants.
 */
struct accel_value *accel_graph_constant(struct accel_graph *graph,
                                         enum accel_dtype dtype, unsigned rank,
                                         const accel_dim *shape,
                                         const void *data);
/* A value of rank 0, of any type but FP8. */
struct accel_value *accel_graph_scalar(struct accel_graph *graph,
                                       enum accel_dtype dtype, double number);
/* The @count ACCEL_I32 values @start, @start + 1, ... */
struct accel_value *accel_graph_range(struct accel_graph *graph,
                                      accel_dim start, accel_dim count);

/*
 * Views. They copy no data, so a view of an input shows what the input holds
 * when the view is used. The exception is a reshape that strides cannot
 * express, which makes a copy.
 */
struct accel_value *accel_graph_reshape(struct accel_graph *graph,
                                        struct accel_value *x, unsigned rank,
                                        const accel_dim *shape);
/* Exchanges two axes. */
struct accel_value *accel_graph_transpose(struct accel_graph *graph,
                                          struct accel_value *x, int axis0,
                                          int axis1);
/*
 * @count elements from @start, every @step-th. If the range is out of bounds
 * for only some values of the symbols, it is checked at launch.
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
 * of @x, counted in row-major order. @x is copied unless it is stored in that
 * order.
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
 * all integers and bools. If their types differ, the result is ACCEL_F64 or
 * ACCEL_F32, or the narrowest integer that holds both. Each result is rounded
 * or wrapped to its type. A cast rounds to nearest for floats, and toward zero
 * for integers. accel/ops.h has many more operations.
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
    ACCEL_DIV,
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
 * [..., M, K] times [..., K, N], with the leading axes broadcast. The operands
 * are both floats or both integers, and floats cannot give an integer @dtype.
 * A float result is accumulated in f32, or in f64 if any of the types is f64.
 * An integer one is exact and wraps, and a bool says whether any term is true.
 * A transposed operand costs nothing; operands that are both bf16, FP8 or int8
 * are the fastest.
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
     * n encodes the weight n - 8.
     */
    ACCEL_WEIGHTS_INT4,
};

/*
 * Floats [..., M, K] times the transpose of N rows of K quantised weights,
 * which gives [..., M, N]. @scales is floats [N, K / block], where block is a
 * multiple of 16, or [N, 1]. Each weight is multiplied by its block's scale:
 * the products are summed in f32 in runs of 16 weights, and each sum is then
 * scaled. When M is 1, int8 is fastest if @weights and @scales are both
 * transposed views of row-major tensors.
 */
struct accel_value *accel_graph_quantized_matmul(
    struct accel_graph *graph, struct accel_value *a,
    struct accel_value *weights, struct accel_value *scales,
    enum accel_weight_format format, enum accel_dtype dtype);

/* Each pair is for the height, then the width. */
struct accel_conv_options {
    size_t struct_size;
    /* In these three, zero means 1. */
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
 * residual that are added to the result are fused into the convolution.
 *
 * The compiler keeps images with their channels innermost. A graph input in
 * another layout is copied at each launch, and a constant is copied once. To
 * avoid the copy, pass a transposed view of [N, H, W, C] or [O, KH, KW, C].
 */
struct accel_value *accel_graph_conv2d(struct accel_graph *graph,
                                       struct accel_value *x,
                                       struct accel_value *weights,
                                       const struct accel_conv_options *options,
                                       enum accel_dtype dtype);

enum accel_pooling {
    /* These two ignore the padding. */
    ACCEL_POOL_MAX,
    ACCEL_POOL_MEAN,
    /* The padding counts, as zeros. */
    ACCEL_POOL_MEAN_WITH_PADDING,
};

/* The fields are as in struct accel_conv_options. */
struct accel_pool_options {
    size_t struct_size;
    uint32_t window[2];
    /* Zero means the window's size. */
    uint32_t stride[2];
    /* Less than the window's size. */
    uint32_t pad_before[2], pad_after[2];
};

/* Reduces each window of each channel of [N, C, H, W]. A mean needs floats. */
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
    ACCEL_REDUCE_PRODUCT,
    /* Bitwise, on integers and bools. */
    ACCEL_REDUCE_AND,
    ACCEL_REDUCE_OR,
    ACCEL_REDUCE_XOR,
};

/*
 * Reduces along an axis, which the result keeps, with size 1. A mean and an
 * argmax take only floats.
 */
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
 * An inclusive scan along the last axis, in any type. Sums and products of
 * floats are carried in f64. The op scan takes any axis and any combiner.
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
 * i of a head is rotated by positions[token] * frequencies[i] radians.
 * @positions holds integers and broadcasts over the batch. @frequencies is [R],
 * and the elements past 2R are left as they are. All 64 bits of a position
 * count. Past position 4096 the angle is not rounded to f32.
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
    /* Multiplies the scores. Zero means 1 / sqrt(D). */
    float scale;
    /* Query t sees the keys up to t + S - T: the queries are the last T. */
    bool causal;
    /*
     * Requires a @mask. Set it so that a NULL from a failed call is reported as
     * an error, and not taken to mean that there is no mask.
     */
    bool masked;
    uint16_t reserved;
};

/*
 * softmax(scale * Q K^T + mask) V, without ever storing the scores. @q is [T,
 * heads, D], @k is [S, groups, D] and @v is [S, groups, E], and either all or
 * none of them have a leading batch axis. heads must be a multiple of groups.
 * The result is [T, heads, E], of @q's type. A query that sees no key gives
 * zeros. A key is hidden by causality, or by a mask of -inf or false; nothing
 * in it then reaches that query, not even a NaN. @options may be NULL.
 *
 * In f64, or if D or E is above 1024, the scores are stored after all.
 */
struct accel_value *
accel_graph_attention(struct accel_graph *graph, struct accel_value *q,
                      struct accel_value *k, struct accel_value *v,
                      const struct accel_attention_options *options);

/*
 * Attention for several sequences whose keys and values are stored in pages. @q
 * is [T, heads, D], @k is [pages, page size, groups, D], and @v is laid out
 * likewise. Sequence i has the queries from starts[i] up to starts[i + 1], and
 * lengths[i] keys in the pages page_table[i][0], page_table[i][1], ...
 * @page_table, @starts and @lengths hold integers; a value that is out of range
 * fails the job. The result of a query that is in no sequence is unspecified.
 * It takes no mask, no f64, and a D and an E of at most 1024. Pages of 64 keys
 * or more are the fastest.
 */
struct accel_value *accel_graph_paged_attention(
    struct accel_graph *graph, struct accel_value *q, struct accel_value *k,
    struct accel_value *v, struct accel_value *page_table,
    struct accel_value *starts, struct accel_value *lengths,
    const struct accel_attention_options *options);

/*
 * The ACCEL_I32 indices of the @k largest elements along the last axis, largest
 * first; NaN counts as largest, and ties go to the lower index.
 */
struct accel_value *accel_graph_top_k(struct accel_graph *graph,
                                      struct accel_value *x, accel_dim k);
/*
 * x[..., indices[..., j]], where @x and @indices have the same shape except for
 * the last axis. An index that is out of range fails the job.
 */
struct accel_value *accel_graph_take(struct accel_graph *graph,
                                     struct accel_value *x,
                                     struct accel_value *indices);

enum accel_put_mode {
    ACCEL_PUT_REPLACE,
    ACCEL_PUT_ADD,
};

/*
 * Returns a copy of @x, which is [B, R, W]. For each b, and each t in order,
 * rows[b, t] replaces or is added to row indices[b, t] of batch b. An index
 * that is out of range fails the job.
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
 * offsets[i] up to the next offset, or to the end. @weights broadcasts, so pass
 * a scalar 1 for an unweighted bag. An empty bag gives zeros, and a bad index
 * or offset fails the job.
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

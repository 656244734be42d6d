/* SPDX-License-Identifier: MIT */
/* Softmax and flash attention, with masks, ALiBi, soft caps and sinks. */
#include <float.h>
#include <math.h>

#include "ops.h"

/* The limit of accel_graph_attention(). */
#define MAX_HEAD_SIZE 1024

enum {
    PARAM_SCALE,
    PARAM_MAX_BIAS,
    PARAM_SOFT_CAP
};

/* ALiBi: a geometric series, then its half steps for the heads past 2^n. */
static Value *slopes(Graph *g, accel_dim heads, float max_bias)
{
    if (!is_fixed(heads)) {
        return fail_unfixed(g);
    }

    float *table = allocate(heads, sizeof(*table));
    int64_t whole = 1;

    while (2 * whole <= heads) {
        whole *= 2;
    }
    for (int64_t h = 0; h < heads; h++) {
        double steps = h < whole ? (double)h + 1 : (double)(h - whole) + 0.5;

        table[h] = (float)exp2(-max_bias * steps / (double)whole);
    }

    Value *x = accel_graph_constant(g, ACCEL_F32, DIMS(heads, 1, 1), table);

    free(table);
    return x;
}

/* What is added to scores of this shape. */
static Value *load_mask(const Tensor *node, const Tensor *mask, Shape scores)
{
    float max_bias = float_param(node, PARAM_MAX_BIAS);
    Graph *g = node->graph;
    Value *x = load(mask);

    /* The mask may have extra rows. */
    if (mask->ne[1] != scores.dims[2]) {
        x = accel_graph_slice(g, x, 2, 0, scores.dims[2], 1);
    }
    x = repeat_to(g, x, scores);
    return max_bias > 0
               ? binary(g, ACCEL_MUL, x, slopes(g, scores.dims[1], max_bias))
               : x;
}

/* A head's sink takes part as one more score. A masked row gives zeros. */
static Value *soft_max_with(Graph *g, Value *x, const Tensor *sinks)
{
    Value *sink =
        sinks ? accel_graph_reshape(g, load(sinks), DIMS(1, sinks->ne[0], 1, 1))
              : accel_graph_scalar(g, ACCEL_F32, -FLT_MAX);
    Value *most = binary(g, ACCEL_MAX,
                         accel_graph_reduce(g, ACCEL_REDUCE_MAX, x, 3), sink);
    Value *rest = unary(g, ACCEL_EXP, binary(g, ACCEL_SUB, sink, most));

    x = unary(g, ACCEL_EXP, binary(g, ACCEL_SUB, x, most));
    return binary(g, ACCEL_DIV, x,
                  binary(g, ACCEL_ADD,
                         accel_graph_reduce(g, ACCEL_REDUCE_SUM, x, 3), rest));
}

static Value *soft_max(const Tensor *node)
{
    Graph *g = node->graph;
    Value *x = with(g, load_f32(node->src[0]), ACCEL_MUL,
                    float_param(node, PARAM_SCALE));

    if (node->src[1]) {
        x = binary(g, ACCEL_ADD, x,
                   load_mask(node, node->src[1], shape_of(node)));
    }
    return node->src[2] ? soft_max_with(g, x, node->src[2])
                        : accel_graph_softmax(g, x, 3);
}

const Op op_soft_max = { 3, all_floats, soft_max };

enum {
    Q,
    K,
    V,
    MASK,
    SINKS
};

static bool supports_flash_attn(const struct ggml_tensor *node)
{
    for (int i = Q; i <= V; i++) {
        const struct ggml_tensor *x = node->src[i];

        if (!(is_float(x->type) || format_of(x->type)) ||
            x->ne[0] > MAX_HEAD_SIZE) {
            return false;
        }
    }
    return node->src[K]->ne[2] == node->src[V]->ne[2];
}

/* For what the fused kernel cannot do. This stores the scores. */
static Value *attend_in_steps(const Tensor *node, Value *const in[])
{
    float scale = float_param(node, PARAM_SCALE);
    float cap = float_param(node, PARAM_SOFT_CAP);
    Graph *g = node->graph;
    Value *x = grouped_matmul(g, in[Q], accel_graph_transpose(g, in[K], 2, 3));

    x = with(g, x, ACCEL_MUL, cap != 0 ? scale / cap : scale);
    if (cap != 0) {
        x = with(g, unary(g, ACCEL_TANH, x), ACCEL_MUL, cap);
    }
    if (node->src[MASK]) {
        x = binary(g, ACCEL_ADD, x, in[MASK]);
    }
    x = grouped_matmul(g, soft_max_with(g, x, node->src[SINKS]), in[V]);
    return accel_graph_transpose(g, x, 1, 2);
}

static Value *flash_attn(const Tensor *node)
{
    struct accel_attention_options options = {
        .struct_size = sizeof(options),
        .scale = float_param(node, PARAM_SCALE),
        .masked = node->src[MASK] != NULL,
    };
    Shape scores = shape_of(node->src[Q]);
    Value *in[MASK + 1] = { NULL };
    Graph *g = node->graph;

    for (int i = Q; i <= V; i++) {
        in[i] = i == Q ? load_f32(node->src[i]) : load(node->src[i]);
    }
    scores.dims[3] = node->src[K]->ne[1];
    if (options.masked) {
        options.mask = in[MASK] = load_mask(node, node->src[MASK], scores);
    }
    if (node->src[SINKS] || float_param(node, PARAM_SOFT_CAP) != 0 ||
        options.scale == 0) {
        return attend_in_steps(node, in);
    }
    for (int i = Q; i <= V; i++) {
        in[i] = accel_graph_transpose(g, in[i], 1, 2);
    }
    return accel_graph_attention(g, in[Q], in[K], in[V], &options);
}

const Op op_flash_attn = { SINKS + 1, supports_flash_attn, flash_attn };

/* SPDX-License-Identifier: MIT */
/* Softmax and flash attention, with masks, ALiBi, soft caps and sinks. */
#include <float.h>
#include <math.h>

#include "ops.h"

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

/* A NaN or an infinity in the score of a hidden key is dropped. */
static Value *add_mask(Graph *g, Value *x, Value *mask)
{
    Value *hidden =
        binary(g, ACCEL_EQ, mask, accel_graph_scalar(g, ACCEL_F32, -INFINITY));

    return accel_graph_select(g, hidden, mask, binary(g, ACCEL_ADD, x, mask));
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
        x = add_mask(g, x, load_mask(node, node->src[1], shape_of(node)));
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

        if (!is_float(x->type) && !format_of(x->type)) {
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
    Value *x =
        shared_matmul(g, in[Q], accel_graph_transpose(g, in[K], 2, 3), false);

    x = with(g, x, ACCEL_MUL, cap != 0 ? scale / cap : scale);
    if (cap != 0) {
        x = with(g, unary(g, ACCEL_TANH, x), ACCEL_MUL, cap);
    }
    if (node->src[MASK]) {
        x = add_mask(g, x, in[MASK]);
    }
    x = shared_matmul(g, soft_max_with(g, x, node->src[SINKS]), in[V], true);
    return accel_graph_transpose(g, x, 1, 2);
}

/* The operands are [batch, heads, tokens, D]. The result has heads inside. */
static Value *attend(Graph *g, Value *in[], bool masked, float scale)
{
    const struct accel_attr attrs[] = { { "scale", .real = scale }, { 0 } };

    for (int i = Q; i <= V; i++) {
        in[i] = accel_graph_transpose(g, in[i], 1, 2);
    }
    return accel_graph_op(g, "attention", in, MASK + masked, attrs);
}

static Value *flash_attn(const Tensor *node)
{
    Shape scores = shape_of(node->src[Q]);
    Value *in[MASK + 1] = { NULL };

    for (int i = Q; i <= V; i++) {
        in[i] = i == Q ? load_f32(node->src[i]) : load(node->src[i]);
    }
    scores.dims[3] = node->src[K]->ne[1];
    if (node->src[MASK]) {
        in[MASK] = load_mask(node, node->src[MASK], scores);
    }
    if (node->src[SINKS] || float_param(node, PARAM_SOFT_CAP) != 0) {
        return attend_in_steps(node, in);
    }
    return attend(node->graph, in, node->src[MASK],
                  float_param(node, PARAM_SCALE));
}

const Op op_flash_attn = { SINKS + 1, supports_flash_attn, flash_attn };

bool ends_attention(const Tensor *node)
{
    const Tensor *v = node->src[0], *weights = node->src[1];

    if (!directly_follows(node, weights, GGML_OP_SOFT_MAX) || weights->src[2] ||
        !directly_follows(weights, weights->src[0], GGML_OP_MUL_MAT)) {
        return false;
    }

    const Tensor *k = weights->src[0]->src[0], *q = weights->src[0]->src[1];

    return k->ne[2] == v->ne[2] && k->ne[3] == q->ne[3] &&
           v->ne[3] == q->ne[3] && is_fixed(q->ne[2]) && is_fixed(k->ne[2]);
}

Value *whole_attention(const Tensor *node)
{
    const Tensor *weights = node->src[1], *scores = weights->src[0];
    const Tensor *mask = weights->src[1];
    Graph *g = node->graph;
    Value *in[] = {
        [Q] = load_f32(scores->src[1]),
        [K] = load(scores->src[0]),
        [V] = accel_graph_transpose(g, load(node->src[0]), 2, 3),
        [MASK] = mask ? load_mask(weights, mask, shape_of(weights)) : NULL,
    };

    return accel_graph_transpose(
        g, attend(g, in, mask, float_param(weights, PARAM_SCALE)), 1, 2);
}

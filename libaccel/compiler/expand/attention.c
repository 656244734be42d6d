/* SPDX-License-Identifier: MIT */
/*
 * Attention's gradient, and attention itself for operands that the fused kernel
 * does not support. Both store the scores, in f32 or f64. As in the kernel, a
 * masked key never affects a query's result, even if it holds a NaN.
 */
#include <float.h>
#include <math.h>

#include "compiler/expand/formula.h"
#include "compiler/expand/products.h"

enum {
    Q,
    K,
    V,
    MASK
};

/*
 * The query heads that share one key/value head (a group) are stacked as rows.
 * So q is [batch, groups, rows, D], and k and v are [batch, groups, S, D or E].
 */
struct attention {
    struct accel_graph *graph;
    struct accel_value *q, *k, *v;
    enum accel_dtype sums;
    /* Of the scores: batch, heads, T and S. */
    accel_dim shape[4];
    struct accel_value *scale;
    /* Both broadcast to the scores' shape. @hidden is NULL without masking. */
    struct accel_value *hidden, *weights;
};

enum accel_status attention_check_heads(struct accel_value *node,
                                        bool ranks_agree, const char *wanted)
{
    struct accel_value *const *in = node->inputs;
    struct dim_table *dims = node_dims(node);
    accel_dim heads = node_inner_dim(in[Q], 1),
              groups = node_inner_dim(in[K], 1);
    struct accel_value like_k = *in[V];

    ranks_agree &= like_k.rank == in[K]->rank;
    if (ranks_agree) {
        like_k.shape[like_k.rank - 1] = node_inner_dim(in[Q], 0);
    }
    if (!ranks_agree || !node_has_shape(in[K], like_k.rank, like_k.shape)) {
        return node_invalid(
            node, "%s, %s and %s are not %s", node_shape_text(in[Q]).text,
            node_shape_text(in[K]).text, node_shape_text(in[V]).text, wanted);
    }
    for (unsigned i = Q; i <= V; i++) {
        TRY(node_check_float(node, in[i]));
    }
    if (heads != groups && (!dim_is_number(heads) || !dim_is_number(groups) ||
                            groups < 1 || heads % groups != 0)) {
        return node_invalid(node, "%s heads cannot share %s groups of keys",
                            dim_text(dims, heads).text,
                            dim_text(dims, groups).text);
    }
    node->dtype = in[Q]->dtype;
    node_shape_like(node, in[Q]);
    node->shape[node->rank - 1] = node_inner_dim(in[V], 0);
    return ACCEL_OK;
}

enum accel_status attention_check_operands(struct accel_value *node)
{
    struct accel_value *const *in = node->inputs;
    const accel_dim scores[] = { node_inner_dim(in[Q], 3),
                                 node_inner_dim(in[Q], 1),
                                 node_inner_dim(in[Q], 2),
                                 node_inner_dim(in[K], 2) };

    TRY(attention_check_heads(
        node,
        (in[Q]->rank == 3 || in[Q]->rank == 4) && in[K]->rank == in[Q]->rank &&
            node_inner_dim(in[K], 3) == scores[0],
        "[T, heads, D], [S, groups, D] and [S, groups, E]"));
    if (node->input_count <= MASK) {
        return ACCEL_OK;
    }
    if (in[MASK]->dtype != ACCEL_BOOL) {
        TRY(node_check_float(node, in[MASK]));
    }
    return node_check_broadcast(node, in[MASK], 4, scores);
}

/* From [batch, T, heads, D] to [batch, groups, rows, D]. */
static struct accel_value *by_group(const struct attention *a,
                                    struct accel_value *x, accel_dim groups)
{
    struct accel_graph *graph = a->graph;
    struct dim_table *dims = &graph->dims;
    accel_dim heads = node_inner_dim(x, 1);
    accel_dim share = heads == groups ? 1 : heads / groups;

    const accel_dim shape[] = { a->shape[0], groups,
                                dim_mul(dims, share, node_inner_dim(x, 2)),
                                node_inner_dim(x, 0) };

    if (a->sums == ACCEL_F64 || x->dtype == ACCEL_F64) {
        x = graph_convert(graph, x, a->sums);
    }
    return accel_graph_reshape(graph, accel_graph_transpose(graph, x, -2, -3),
                               4, shape);
}

/*
 * Undoes by_group(). The result has the type and shape of @like, except that it
 * keeps the last dimension of @x.
 */
static struct accel_value *by_token(struct accel_value *x,
                                    const struct accel_value *like)
{
    struct accel_graph *graph = like->graph;
    const accel_dim shape[] = { node_inner_dim(like, 3),
                                node_inner_dim(like, 1),
                                node_inner_dim(like, 2),
                                x ? node_inner_dim(x, 0) : 0 };

    x = accel_graph_reshape(graph, graph_convert(graph, x, like->dtype),
                            like->rank, shape + 4 - like->rank);
    return accel_graph_transpose(graph, x, -2, -3);
}

static struct accel_value *turned(struct accel_graph *graph,
                                  struct accel_value *x)
{
    return accel_graph_transpose(graph, x, -1, -2);
}

/* The products of the rows of @x with those of @y, in the scores' shape. */
static struct accel_value *pair_rows(const struct attention *a,
                                     struct accel_value *x,
                                     struct accel_value *y)
{
    return accel_graph_reshape(
        a->graph,
        graph_multiply(a->graph, x, turned(a->graph, y), a->sums, false), 4,
        a->shape);
}

/* @weights has the scores' shape, and is zero for hidden keys. */
static struct accel_value *weigh(const struct attention *a,
                                 struct accel_value *weights, bool transposed,
                                 struct accel_value *x)
{
    struct accel_graph *graph = a->graph;

    weights = accel_graph_reshape(
        graph, weights,
        SHAPE(a->shape[0], a->q->shape[1], a->q->shape[2], a->shape[3]));
    return graph_multiply(graph, transposed ? turned(graph, weights) : weights,
                          x, a->sums, a->hidden);
}

static struct accel_value *hide(const struct attention *a,
                                struct accel_value *x, double value)
{
    return a->hidden ? accel_graph_select(
                           a->graph, a->hidden,
                           accel_graph_scalar(a->graph, a->sums, value), x)
                     : x;
}

static struct accel_value *future_keys(const struct attention *a,
                                       enum causality causality)
{
    struct accel_graph *graph = a->graph;
    accel_dim tokens = a->shape[2], keys = a->shape[3];
    accel_dim lead = causality == CAUSAL_LOWER_RIGHT
                         ? dim_sub(&graph->dims, keys, tokens)
                         : 0;

    return formula(graph, "key, token, lead: key > token + lead",
                   graph_iota(graph, ACCEL_I32, SHAPE(keys), 0),
                   graph_iota(graph, ACCEL_I32, SHAPE(tokens, 1), 0),
                   graph_size(graph, ACCEL_I32, lead));
}

static bool find_weights(struct attention *a, struct accel_value *mask,
                         enum causality causality)
{
    struct accel_graph *graph = a->graph;
    struct accel_value *scores = formula(graph, "x, scale: x * scale",
                                         pair_rows(a, a->q, a->k), a->scale);

    if (mask && mask->dtype == ACCEL_BOOL) {
        a->hidden = formula(graph, "seen: !seen", mask);
    } else if (mask) {
        mask = graph_convert(graph, mask, a->sums);
        a->hidden = formula(graph, "mask: mask == -inf", mask);
        scores = accel_graph_binary(graph, ACCEL_ADD, scores, mask);
    }
    if (mask && !a->hidden) {
        return false;
    }
    if (causality != CAUSAL_NOT) {
        struct accel_value *future = future_keys(a, causality);

        a->hidden =
            mask ? formula(graph, "a, b: a | b", a->hidden, future) : future;
        if (!a->hidden) {
            return false;
        }
    }
    /* Softmax gives NaN for a fully masked row; the outer hide() zeroes it. */
    a->weights =
        hide(a, accel_graph_softmax(graph, hide(a, scores, -INFINITY), 3), 0);
    return a->weights;
}

/* @in holds q, k, v and the mask, which may be NULL. */
static bool start(struct attention *a, const struct call *call,
                  struct accel_value *const in[MASK + 1])
{
    const struct accel_attr *scale = &call->args[ATTENTION_SCALE];
    struct accel_graph *graph = call->graph;
    accel_dim groups = node_inner_dim(in[K], 1);

    *a = (struct attention){
        .graph = graph,
        .sums = ACCEL_F32,
        .shape = { node_inner_dim(in[Q], 3), node_inner_dim(in[Q], 1),
                   node_inner_dim(in[Q], 2), node_inner_dim(in[K], 2) },
    };
    for (unsigned i = Q; i <= MASK; i++) {
        a->sums = in[i] && in[i]->dtype == ACCEL_F64 ? ACCEL_F64 : a->sums;
    }
    a->q = by_group(a, in[Q], groups);
    a->k = by_group(a, in[K], groups);
    a->v = by_group(a, in[V], groups);
    a->scale =
        scale->name
            ? accel_graph_scalar(graph, a->sums, scale->real)
            : formula(graph, "size: 1 / sqrt(max(size, 1))",
                      graph_size(graph, a->sums, node_inner_dim(in[Q], 0)));
    return a->q && a->k && a->v &&
           find_weights(a, in[MASK], causality_of(call));
}

struct accel_value *attention_in_steps(struct call *call)
{
    struct accel_value *const *operands = call->operands;
    struct accel_value *const in[] = { operands[Q], operands[K], operands[V],
                                       call->operand_count > MASK
                                           ? operands[MASK]
                                           : NULL };
    struct attention a;

    if (!start(&a, call, in)) {
        return NULL;
    }
    /*
     * The product skips zero weights, to ignore masked keys. Keep the weight of
     * an unmasked key above zero, so that it is not skipped if it underflows.
     */
    if (a.hidden) {
        struct accel_value *least = accel_graph_scalar(
            a.graph, a.sums, a.sums == ACCEL_F64 ? DBL_MIN : FLT_MIN);

        a.weights = hide(
            &a, accel_graph_binary(a.graph, ACCEL_MAX, a.weights, least), 0);
    }
    return by_token(weigh(&a, a.weights, false, a.v), in[Q]);
}

static enum accel_status check_gradient(const struct call *call)
{
    struct accel_value forward = call->draft;
    const struct accel_value *gradient = call->operands[0];

    forward.inputs++;
    forward.input_count--;
    TRY(attention_check_operands(&forward));
    TRY(node_check_float(&forward, gradient));
    if (!node_has_shape(gradient, forward.rank, forward.shape)) {
        return node_invalid(&forward, "the gradient is %s, and the result %s",
                            node_shape_text(gradient).text,
                            node_shape_text(&forward).text);
    }
    return ACCEL_OK;
}

/* The MME is faster if both factors are bf16, which has the range of f32. */
static struct accel_value *beside(struct accel_value *x,
                                  const struct accel_value *other)
{
    return other->dtype == ACCEL_BF16
               ? graph_convert(other->graph, x, ACCEL_BF16)
               : x;
}

static struct accel_value *build_gradient(struct call *call)
{
    struct accel_value *const *operands = call->operands + 1;
    struct accel_value *const in[] = { operands[Q], operands[K], operands[V],
                                       call->operand_count > 1 + MASK
                                           ? operands[MASK]
                                           : NULL };
    struct accel_value *gradient, *slopes, *mean;
    struct accel_graph *graph = call->graph;
    struct attention a;

    BUILD_TRY(graph, check_gradient(call));
    if (!start(&a, call, in)) {
        return NULL;
    }
    gradient = by_group(&a, call->operands[0], a.k->shape[1]);
    if (!gradient) {
        return NULL;
    }
    slopes = pair_rows(&a, gradient, a.v);
    mean = accel_graph_reduce(
        graph, ACCEL_REDUCE_SUM,
        hide(&a, accel_graph_binary(graph, ACCEL_MUL, a.weights, slopes), 0),
        3);
    slopes = formula(graph, "w, slope, mean, scale: w * (slope - mean) * scale",
                     a.weights, slopes, mean, a.scale);
    slopes = beside(hide(&a, slopes, 0), a.q);
    if (call->result_count > K) {
        call->results[K] = by_token(weigh(&a, slopes, true, a.q), in[K]);
    }
    if (call->result_count > V) {
        call->results[V] = by_token(
            weigh(&a, beside(a.weights, gradient), true, gradient), in[V]);
    }
    return by_token(weigh(&a, slopes, false, a.k), in[Q]);
}

const struct op op_attention_gradient = {
    .name = "attention_gradient",
    TAKES_BETWEEN(1 + MASK, 2 + MASK),
    .operands = "gradient, q, k, v, mask",
    .summary = "The gradients of attention for q, k and v, from that of its "
               "result. It computes the scores again, in f32 or f64.",
    ATTENTION_PARAMS,
    .results = 3,
    .build = build_gradient,
};

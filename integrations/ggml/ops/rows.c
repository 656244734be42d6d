/* SPDX-License-Identifier: MIT */
/* Operations along each row. */
#include "ops.h"

static bool takes_floats(const struct ggml_tensor *node)
{
    return is_float(node->src[0]->type);
}

/*
 * Spelled out, so that the compiler fuses the weight and the bias that follow.
 */
static Value *norm(const Tensor *node)
{
    float epsilon = float_param(node, 0);
    Value *x = load_f32(node->src[0]), *size;
    Graph *g = node->graph;

    if (node->op == GGML_OP_NORM) {
        x = binary(g, ACCEL_SUB, x,
                   accel_graph_reduce(g, ACCEL_REDUCE_MEAN, x, 3));
    }
    size = binary(g, ACCEL_MUL, x, x);
    if (node->op == GGML_OP_L2_NORM) {
        size = unary(g, ACCEL_SQRT,
                     accel_graph_reduce(g, ACCEL_REDUCE_SUM, size, 3));
        return binary(g, ACCEL_DIV, x, with(g, size, ACCEL_MAX, epsilon));
    }
    size = accel_graph_reduce(g, ACCEL_REDUCE_MEAN, size, 3);
    return binary(g, ACCEL_MUL, x,
                  unary(g, ACCEL_RSQRT, with(g, size, ACCEL_ADD, epsilon)));
}

const Op op_norm = { 1, takes_floats, norm };

static Value *reduce(const Tensor *node)
{
    enum accel_reduction op = node->op == GGML_OP_ARGMAX ? ACCEL_REDUCE_ARGMAX
                              : node->op == GGML_OP_MEAN ? ACCEL_REDUCE_MEAN
                                                         : ACCEL_REDUCE_SUM;

    return accel_graph_reduce(node->graph, op, load_f32(node->src[0]), 3);
}

const Op op_reduce = { 1, takes_floats, reduce };

static Value *sort(const Tensor *node)
{
    bool ascending =
        node->op == GGML_OP_ARGSORT && node->params[0] == GGML_SORT_ORDER_ASC;
    const struct accel_attr attrs[] = { { "k", node->ne[0] },
                                        { "smallest", ascending },
                                        { 0 } };

    return accel_graph_op(node->graph, "top_k",
                          &(Value *){ load_f32(node->src[0]) }, 1, attrs);
}

const Op op_sort = { 1, takes_floats, sort };

/* SPDX-License-Identifier: MIT */
/* Operations along each row. */
#include "accel/ops.h"

#include "ops.h"

static bool takes_floats(const struct ggml_tensor *node)
{
    return is_float(node->src[0]->type);
}

static const int64_t last_axis[] = { 3 };

static Value *norm(const Tensor *node)
{
    bool length = node->op == GGML_OP_L2_NORM;
    const struct accel_attr attrs[] = {
        { "axes", .list = last_axis, .count = 1 },
        { "epsilon", .real = float_param(node, 0) },
        { length ? NULL : "centered", node->op == GGML_OP_NORM },
        { 0 },
    };
    Value *x = load_f32(node->src[0]);

    return accel_graph_op(node->graph, length ? "l2_normalize" : "normalize",
                          &x, 1, attrs);
}

const Op op_norm = { 1, takes_floats, norm };

static bool supports_group_norm(const struct ggml_tensor *node)
{
    return takes_floats(node) && node->op_params[0] > 0 &&
           node->ne[2] % node->op_params[0] == 0;
}

static Value *group_norm(const Tensor *node)
{
    const struct accel_attr attrs[] = {
        { "groups", node->params[0] },
        { "epsilon", .real = float_param(node, 1) },
        { 0 },
    };
    Value *x = load_f32(node->src[0]);

    return accel_graph_op(node->graph, "group_norm", &x, 1, attrs);
}

const Op op_group_norm = { 1, supports_group_norm, group_norm };

static Value *reduce(const Tensor *node)
{
    Value *x = load_f32(node->src[0]);
    Graph *g = node->graph;

    switch (node->op) {
    case GGML_OP_SUM:
        return accel_graph_op(g, "reduce_axes", &x, 1, NULL);
    case GGML_OP_CUMSUM:
        return accel_graph_scan(g, ACCEL_SCAN_SUM, x);
    case GGML_OP_ARGMAX:
        return accel_graph_reduce(g, ACCEL_REDUCE_ARGMAX, x, 3);
    case GGML_OP_MEAN:
        return accel_graph_reduce(g, ACCEL_REDUCE_MEAN, x, 3);
    default:
        return accel_graph_reduce(g, ACCEL_REDUCE_SUM, x, 3);
    }
}

/* ggml defines a sum of all elements only where those of a row are adjacent. */
static bool supports_reduce(const struct ggml_tensor *node)
{
    return takes_floats(node) &&
           (node->op != GGML_OP_SUM ||
            node->src[0]->nb[0] == ggml_type_size(node->src[0]->type));
}

const Op op_reduce = { 1, supports_reduce, reduce };

/* The parameters are the kind, then the sizes, strides and paddings, x first.
 */
static Value *pool(const Tensor *node)
{
    const int32_t *p = node->params;
    bool flat = node->op == GGML_OP_POOL_1D, max = p[0] == GGML_OP_POOL_MAX;
    const struct accel_attr attrs[] = {
        { "kind", .word = max    ? "max"
                          : flat ? "mean"
                                 : "mean_with_padding" },
        { "width", p[1] },
        { "stride_x", p[flat ? 2 : 3] },
        { "left", p[flat ? 3 : 5] },
        { "right", p[flat ? 3 : 5] },
        { "height", flat ? 1 : p[2] },
        { "stride_y", flat ? 1 : p[4] },
        { "top", flat ? 0 : p[6] },
        { "bottom", flat ? 0 : p[6] },
        { 0 },
    };
    Value *x = load_f32(node->src[0]);

    return accel_graph_op(node->graph, "pool2d", &x, 1, attrs);
}

/* ggml has results of its own for a window that holds nothing but padding. */
static bool supports_pool(const struct ggml_tensor *node)
{
    const int32_t *p = node->op_params;

    return takes_floats(node) &&
           (node->op == GGML_OP_POOL_1D ? p[3] < p[1]
                                        : p[5] < p[1] && p[6] < p[2]);
}

const Op op_pool = { 1, supports_pool, pool };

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

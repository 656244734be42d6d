/* SPDX-License-Identifier: MIT */
/* Matrix products: plain, with quantised weights, and by chosen experts. */
#include "kernels.h"
#include "ops.h"

/* The precision that the second source asks to keep. */
#define PARAM_PRECISION 3

static Value *multiply(Graph *g, Value *a, Value *b, bool skip_zeros)
{
    const struct accel_attr attrs[] = { { "dtype", ACCEL_F32 },
                                        { "skip_zeros", skip_zeros },
                                        { 0 } };

    return accel_graph_op(g, "matmul", (Value *[]){ a, b }, 2, attrs);
}

Value *shared_matmul(Graph *g, Value *a, Value *b, bool weights)
{
    if (!a || !b) {
        return NULL;
    }

    accel_dim batch = accel_value_dim(a, 0), heads = accel_value_dim(a, 1);
    accel_dim groups = accel_value_dim(b, 1), m = accel_value_dim(a, 2);
    accel_dim k = accel_value_dim(b, 2), n = accel_value_dim(b, 3);

    if (accel_value_dim(b, 0) != 1) {
        b = repeat_axis(g, b, 0, batch, true);
    }
    if (groups == 1 || groups == heads || !b) {
        return multiply(g, a, b, weights);
    }
    a = accel_graph_reshape(
        g, a, DIMS(batch, groups, accel_dim_div(g, heads, groups), m, k));
    b = accel_graph_reshape(g, b, DIMS(accel_value_dim(b, 0), groups, 1, k, n));
    return accel_graph_reshape(g, multiply(g, a, b, weights),
                               DIMS(batch, heads, m, n));
}

static bool supports_product(const struct ggml_tensor *node)
{
    enum ggml_type weights = node->src[0]->type;

    return (is_float(weights) || format_of(weights)) &&
           is_float(node->src[1]->type);
}

/* The sum of each group of each row, which is what an offset multiplies. */
static Value *group_sums(const Tensor *x, const Format *format)
{
    const accel_dim *ne = x->ne;
    Graph *g = x->graph;
    accel_dim groups = accel_dim_div(g, ne[0], format->group);
    Value *split = accel_graph_reshape(
        g, load(x), DIMS(ne[3], ne[2], ne[1], groups, format->group));
    Value *ones = accel_graph_broadcast(g, accel_graph_scalar(g, ACCEL_F32, 1),
                                        DIMS(format->group, 1));

    return accel_graph_reshape(g, accel_graph_matmul(g, split, ones, ACCEL_F32),
                               DIMS(ne[3], ne[2], ne[1], groups));
}

/* Drops the first 4 - @rank axes, whose sizes are 1. */
static Value *trimmed(Graph *g, Value *x, unsigned rank)
{
    accel_dim shape[4];

    for (int axis = 0; x && axis < 4; axis++) {
        shape[axis] = accel_value_dim(x, axis);
    }
    return x ? accel_graph_reshape(g, x, rank, &shape[4 - rank]) : NULL;
}

static Value *quantized_product(const Tensor *weights, const Tensor *x)
{
    const Format *format = format_of(weights->type);
    Graph *g = x->graph;
    Value *codes = trimmed(g, load_part(weights, PART_CODES), 2);
    Value *scales = trimmed(g, load_part(weights, PART_SCALES), 2);
    Value *y = accel_graph_quantized_matmul(
        g, load(x), codes, scales,
        format_has_nibbles(format) ? ACCEL_WEIGHTS_INT4 : ACCEL_WEIGHTS_INT8,
        ACCEL_F32);

    if (format_parts(format) <= PART_OFFSETS) {
        return y;
    }

    Value *offsets =
        accel_graph_transpose(g, load_part(weights, PART_OFFSETS), 2, 3);

    return binary(
        g, ACCEL_ADD, y,
        accel_graph_matmul(g, group_sums(x, format), offsets, ACCEL_F32));
}

static Value *mul_mat(const Tensor *node)
{
    const Tensor *weights = node->src[0];
    Graph *g = node->graph;

    if (ends_attention(node)) {
        return whole_attention(node);
    }
    if (format_of(weights->type) && weights->ne[2] == 1 &&
        weights->ne[3] == 1) {
        return quantized_product(weights, node->src[1]);
    }

    Value *x = load(node->src[1]);

    /* As ggml's CPU backend does. The MME is faster when both are bf16. */
    if (weights->type == GGML_TYPE_BF16 &&
        node->params[PARAM_PRECISION] != GGML_PREC_F32) {
        x = accel_graph_cast(g, x, ACCEL_BF16);
    }
    return shared_matmul(g, x, accel_graph_transpose(g, load(weights), 2, 3),
                         node->src[1]->op == GGML_OP_SOFT_MAX);
}

static bool has_one_matrix(const struct ggml_tensor *node)
{
    return ggml_is_matrix(node->src[0]);
}

const Op op_mul_mat = { 2, supports_product, mul_mat,
                        .takes_weights = has_one_matrix };

/* @weights are floats, or codes if there is a @format. */
static Value *by_experts(const Tensor *node, Value *x, Value *weights,
                         Value *scales, const Format *format)
{
    const accel_dim *ne = node->ne;
    Graph *g = node->graph;
    Shape shape = shape_of(node);
    const accel_dim grid[] = {
        accel_dim_div(g, accel_dim_add(g, ne[0], EXPERT_COLUMNS - 1),
                      EXPERT_COLUMNS),
        node->src[0]->ne[2],
    };
    const accel_dim args[EXPERTS_ARG_COUNT] = {
        [EXPERTS_ARG_GROUP] = format ? format->group : 0,
        [EXPERTS_ARG_NIBBLES] = format && format_has_nibbles(format),
    };
    Value *inputs[] = {
        [EXPERTS_WEIGHTS] = weights, [EXPERTS_SCALES] = scales
    };
    const struct accel_kernel_call call = {
        .struct_size = sizeof(call),
        .kernel = kernels[KERNEL_EXPERTS],
        .inputs = inputs,
        .input_count = format ? EXPERTS_SCALES + 1 : EXPERTS_SCALES,
        .shape = shape.dims,
        .rank = 4,
        .dtype = ACCEL_F32,
        .grid = grid,
        .grid_rank = COUNT(grid),
        .args = args,
        .arg_count = COUNT(args),
    };

    if (!x) {
        return NULL;
    }

    const Shape rows = { { 1, ne[2], ne[1], accel_value_dim(x, 3) } };

    inputs[EXPERTS_INPUT] =
        accel_graph_broadcast(g, repeat_to(g, x, rows), 4, rows.dims);
    inputs[EXPERTS_CHOICES] = accel_graph_reshape(
        g, load(node->src[2]), DIMS(accel_dim_mul(g, ne[2], ne[1])));
    return accel_graph_kernel(g, &call);
}

static Value *mul_mat_id(const Tensor *node)
{
    const Tensor *weights = node->src[0];
    const Format *format = format_of(weights->type);
    Value *x = load(node->src[1]);

    if (!format) {
        return by_experts(node, x, load(weights), NULL, NULL);
    }

    Value *codes = load_part(weights, PART_CODES);
    Value *y =
        by_experts(node, x, codes, load_part(weights, PART_SCALES), format);

    if (format_parts(format) <= PART_OFFSETS) {
        return y;
    }
    x = group_sums(node->src[1], format);
    return binary(
        node->graph, ACCEL_ADD, y,
        by_experts(node, x, load_part(weights, PART_OFFSETS), NULL, NULL));
}

const Op op_mul_mat_id = { 3, supports_product, mul_mat_id,
                           .takes_weights = supports_product };

/* SPDX-License-Identifier: MIT */
/* Operations on each element, computed in f32. */
#include "accel/ops.h"

#include "ops.h"

#define QUICK_GELU_SLOPE 1.702f

static Value *arithmetic(const Tensor *node)
{
    enum accel_binary op = node->op == GGML_OP_SUB   ? ACCEL_SUB
                           : node->op == GGML_OP_MUL ? ACCEL_MUL
                           : node->op == GGML_OP_DIV ? ACCEL_DIV
                                                     : ACCEL_ADD;
    Value *a = load_f32(node->src[0]);

    return binary(
        node->graph, op, a,
        repeat_to(node->graph, load_f32(node->src[1]), shape_of(node)));
}

const Op op_arithmetic = { 2, all_floats, arithmetic };

static Value *clamp(Graph *g, Value *x, float least, float most)
{
    return with(g, with(g, x, ACCEL_MIN, most), ACCEL_MAX, least);
}

/* An op that has one operand, and one attribute unless @attribute is NULL. */
static Value *apply(Graph *g, const char *op, Value *x, const char *attribute,
                    float value)
{
    const struct accel_attr attrs[] = { { attribute, .real = value }, { 0 } };

    return accel_graph_op(g, op, &x, 1, attrs);
}

static Value *function(const Tensor *node)
{
    float first = float_param(node, 0), second = float_param(node, 1);
    Graph *g = node->graph;

    if (node->op == GGML_OP_FILL) {
        return accel_graph_broadcast(g, accel_graph_scalar(g, ACCEL_F32, first),
                                     4, shape_of(node).dims);
    }

    Value *x = load_f32(node->src[0]);

    switch (node->op) {
    case GGML_OP_SCALE:
        return with(g, with(g, x, ACCEL_MUL, first), ACCEL_ADD, second);
    case GGML_OP_CLAMP:
        return clamp(g, x, first, second);
    case GGML_OP_LEAKY_RELU:
        return apply(g, "leaky_relu", x, "slope", first);
    case GGML_OP_SQR:
        return binary(g, ACCEL_MUL, x, x);
    case GGML_OP_SQRT:
        return unary(g, ACCEL_SQRT, x);
    case GGML_OP_LOG:
        return unary(g, ACCEL_LOG, x);
    default:
        return unary(g, node->op == GGML_OP_SIN ? ACCEL_SIN : ACCEL_COS, x);
    }
}

const Op op_function = { 1, all_floats, function };

static const char *const unary_names[GGML_UNARY_OP_COUNT] = {
    [GGML_UNARY_OP_ABS] = "abs",
    [GGML_UNARY_OP_CEIL] = "ceil",
    [GGML_UNARY_OP_ELU] = "elu",
    [GGML_UNARY_OP_EXP] = "exp",
    [GGML_UNARY_OP_EXPM1] = "expm1",
    [GGML_UNARY_OP_FLOOR] = "floor",
    [GGML_UNARY_OP_GELU] = "gelu_tanh",
    [GGML_UNARY_OP_GELU_ERF] = "gelu",
    [GGML_UNARY_OP_GELU_QUICK] = "swish",
    [GGML_UNARY_OP_HARDSIGMOID] = "hard_sigmoid",
    [GGML_UNARY_OP_HARDSWISH] = "hard_swish",
    [GGML_UNARY_OP_NEG] = "neg",
    [GGML_UNARY_OP_RELU] = "relu",
    [GGML_UNARY_OP_ROUND] = "round_away",
    [GGML_UNARY_OP_SGN] = "signum",
    [GGML_UNARY_OP_SIGMOID] = "sigmoid",
    [GGML_UNARY_OP_SILU] = "silu",
    [GGML_UNARY_OP_SOFTPLUS] = "softplus",
    [GGML_UNARY_OP_STEP] = "step",
    [GGML_UNARY_OP_TANH] = "tanh",
    [GGML_UNARY_OP_TRUNC] = "trunc",
};

static Value *activate(Graph *g, enum ggml_unary_op op, Value *x)
{
    return apply(g, unary_names[op], x,
                 op == GGML_UNARY_OP_GELU_QUICK ? "beta" : NULL,
                 QUICK_GELU_SLOPE);
}

static bool supports_unary(const struct ggml_tensor *node)
{
    return all_floats(node) && unary_names[ggml_get_unary_op(node)];
}

static Value *activation(const Tensor *node)
{
    return activate(node->graph, node->params[0], load_f32(node->src[0]));
}

const Op op_unary = { 1, supports_unary, activation };

static bool supports_glu(const struct ggml_tensor *node)
{
    return all_floats(node) &&
           ggml_get_glu_op(node) <= GGML_GLU_OP_SWIGLU_CLAMP;
}

/* The gate or the value: either separate sources, or the halves of each row. */
static Value *glu_operand(const Tensor *node, bool second)
{
    bool swapped = node->params[1];

    if (node->src[1]) {
        return load_f32(node->src[second]);
    }
    return as_f32(node->graph,
                  accel_graph_slice(node->graph, load(node->src[0]), 3,
                                    second != swapped ? node->ne[0] : 0,
                                    node->ne[0], 1));
}

static Value *glu(const Tensor *node)
{
    static const enum ggml_unary_op gates[] = {
        [GGML_GLU_OP_REGLU] = GGML_UNARY_OP_RELU,
        [GGML_GLU_OP_GEGLU] = GGML_UNARY_OP_GELU,
        [GGML_GLU_OP_GEGLU_ERF] = GGML_UNARY_OP_GELU_ERF,
        [GGML_GLU_OP_GEGLU_QUICK] = GGML_UNARY_OP_GELU_QUICK,
        [GGML_GLU_OP_SWIGLU] = GGML_UNARY_OP_SILU,
        [GGML_GLU_OP_SWIGLU_CLAMP] = GGML_UNARY_OP_SILU,
    };
    enum ggml_glu_op op = node->params[0];
    Value *gate = glu_operand(node, false), *x = glu_operand(node, true);
    float limit = float_param(node, 3);
    Graph *g = node->graph;

    if (op == GGML_GLU_OP_SWIGLU_OAI || op == GGML_GLU_OP_SWIGLU_CLAMP) {
        gate = with(g, gate, ACCEL_MIN, limit);
        x = clamp(g, x, -limit, limit);
    }
    if (op == GGML_GLU_OP_SWIGLU_OAI) {
        gate = apply(g, "swish", gate, "beta", float_param(node, 2));
        x = with(g, x, ACCEL_ADD, 1);
    } else {
        gate = activate(g, gates[op], gate);
    }
    return binary(g, ACCEL_MUL, gate, x);
}

const Op op_glu = { 2, supports_glu, glu };

static bool supports_add_id(const struct ggml_tensor *node)
{
    return is_float(node->src[0]->type) && is_float(node->src[1]->type);
}

/* Adds to each row the row of a table that an index names. */
static Value *add_id(const Tensor *node)
{
    const Tensor *table = node->src[1];
    Graph *g = node->graph;
    Value *x = load(node->src[0]), *rows = load(table);
    Value *ids = accel_graph_reshape(g, load(node->src[2]),
                                     DIMS(1, node->ne[2], node->ne[1]));

    rows = accel_graph_reshape(g, rows, DIMS(table->ne[1], table->ne[0]));
    return binary(g, ACCEL_ADD, x, accel_graph_gather(g, rows, ids));
}

const Op op_add_id = { 3, supports_add_id, add_id };

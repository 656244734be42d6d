/* SPDX-License-Identifier: MIT */
/* Operations on each element, computed in f32. */
#include "ops.h"

#define QUICK_GELU_SLOPE 1.702f
/* Above this, softplus(x) is x. */
#define SOFTPLUS_LINEAR 20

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
    case GGML_OP_LEAKY_RELU: {
        Value *below = with(g, with(g, x, ACCEL_MIN, 0), ACCEL_MUL, first);

        return binary(g, ACCEL_ADD, unary(g, ACCEL_RELU, x), below);
    }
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

/* @a where x <= @limit, and @b elsewhere. */
static Value *choose(Graph *g, Value *x, float limit, Value *a, Value *b)
{
    return accel_graph_select(g, with(g, x, ACCEL_LE, limit), a, b);
}

static Value *step(Graph *g, Value *x)
{
    return as_f32(g, with(g, unary(g, ACCEL_NEG, x), ACCEL_LT, 0));
}

static Value *sign(Graph *g, Value *x)
{
    Value *above = step(g, x);

    return binary(g, ACCEL_SUB, above, as_f32(g, with(g, x, ACCEL_LT, 0)));
}

static Value *swish(Graph *g, Value *x, float slope)
{
    return binary(g, ACCEL_MUL, x,
                  unary(g, ACCEL_SIGMOID, with(g, x, ACCEL_MUL, slope)));
}

static Value *hard_sigmoid(Graph *g, Value *x)
{
    return clamp(g, with(g, with(g, x, ACCEL_ADD, 3), ACCEL_DIV, 6), 0, 1);
}

static Value *exp_plus(Graph *g, Value *x, float addend)
{
    return with(g, unary(g, ACCEL_EXP, x), ACCEL_ADD, addend);
}

/* Rounds toward zero, once @bias has been added to the magnitude. */
static Value *toward_zero(Graph *g, Value *x, float bias)
{
    Value *size =
        unary(g, ACCEL_FLOOR, with(g, unary(g, ACCEL_ABS, x), ACCEL_ADD, bias));

    return binary(g, ACCEL_MUL, size, sign(g, x));
}

static Value *activate(Graph *g, enum ggml_unary_op op, Value *x)
{
    static const enum accel_unary plain[GGML_UNARY_OP_COUNT] = {
        [GGML_UNARY_OP_ABS] = ACCEL_ABS,
        [GGML_UNARY_OP_CEIL] = ACCEL_CEIL,
        [GGML_UNARY_OP_EXP] = ACCEL_EXP,
        [GGML_UNARY_OP_FLOOR] = ACCEL_FLOOR,
        [GGML_UNARY_OP_GELU] = ACCEL_GELU_TANH,
        [GGML_UNARY_OP_GELU_ERF] = ACCEL_GELU,
        [GGML_UNARY_OP_NEG] = ACCEL_NEG,
        [GGML_UNARY_OP_RELU] = ACCEL_RELU,
        [GGML_UNARY_OP_SIGMOID] = ACCEL_SIGMOID,
        [GGML_UNARY_OP_SILU] = ACCEL_SILU,
        [GGML_UNARY_OP_TANH] = ACCEL_TANH,
    };

    switch (op) {
    case GGML_UNARY_OP_SGN:
        return sign(g, x);
    case GGML_UNARY_OP_STEP:
        return step(g, x);
    case GGML_UNARY_OP_ELU:
        return choose(g, x, 0, exp_plus(g, x, -1), x);
    case GGML_UNARY_OP_EXPM1:
        return exp_plus(g, x, -1);
    case GGML_UNARY_OP_SOFTPLUS:
        return choose(g, x, SOFTPLUS_LINEAR,
                      unary(g, ACCEL_LOG, exp_plus(g, x, 1)), x);
    case GGML_UNARY_OP_GELU_QUICK:
        return swish(g, x, QUICK_GELU_SLOPE);
    case GGML_UNARY_OP_HARDSIGMOID:
        return hard_sigmoid(g, x);
    case GGML_UNARY_OP_HARDSWISH:
        return binary(g, ACCEL_MUL, x, hard_sigmoid(g, x));
    case GGML_UNARY_OP_ROUND:
        /*
         * With a bias of exactly 0.5, the float just below 0.5 would round up.
         */
        return toward_zero(g, x, 0x1.fffffep-2f);
    case GGML_UNARY_OP_TRUNC:
        return toward_zero(g, x, 0);
    default:
        return unary(g, plain[op], x);
    }
}

/* Rejects any unary op that a later ggml adds. */
static bool supports_unary(const struct ggml_tensor *node)
{
    enum ggml_unary_op op = ggml_get_unary_op(node);

    return all_floats(node) && op != GGML_UNARY_OP_XIELU &&
           op <= GGML_UNARY_OP_TRUNC;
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
        gate = swish(g, gate, float_param(node, 2));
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

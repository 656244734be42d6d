/* SPDX-License-Identifier: MIT */
/* Elementwise ops. Each expands into the steps of a generated kernel. */
#include <math.h>

#include "compiler/backend/tile_program.h"
#include "compiler/ir/build.h"

enum takes {
    FLOATS = 1,
    INTEGERS = 2,
    NUMBERS = FLOATS | INTEGERS
};

struct elementwise {
    struct op op;
    enum takes takes;
    /* The tile instruction's operation, if the op is a single instruction. */
    unsigned float_code, integer_code;
    bool compares;
};

static const struct elementwise *elementwise_of(const struct accel_value *node)
{
    return (const struct elementwise *)node->op;
}

static bool on_floats(const struct accel_value *node)
{
    return dtype_is_float(node->inputs[node->input_count - 1]->dtype);
}

static enum accel_status promote(struct accel_value *node,
                                 const struct accel_value *a,
                                 const struct accel_value *b)
{
    size_t size_a = accel_dtype_size(a->dtype);
    size_t size_b = accel_dtype_size(b->dtype);

    if (dtype_is_float(a->dtype) != dtype_is_float(b->dtype)) {
        return node_invalid(node, "it cannot mix %s and %s; add a cast",
                            accel_dtype_name(a->dtype),
                            accel_dtype_name(b->dtype));
    }
    if (a->dtype == b->dtype) {
        node->dtype = a->dtype;
    } else if (dtype_is_float(a->dtype)) {
        node->dtype = ACCEL_F32;
    } else if (size_a == size_b) {
        node->dtype = ACCEL_I16; /* holds both i8 and u8 */
    } else {
        node->dtype = size_a > size_b ? a->dtype : b->dtype;
    }
    return ACCEL_OK;
}

static enum accel_status broadcast_inputs(struct accel_value *node)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        TRY(node_broadcast_with(node, node->inputs[i], 0));
    }
    return ACCEL_OK;
}

static enum accel_status infer_arithmetic(struct accel_value *node)
{
    const struct elementwise *op = elementwise_of(node);

    TRY(promote(node, node->inputs[0], node->inputs[node->input_count - 1]));
    if (op->takes == FLOATS) {
        TRY(node_check_float(node, node->inputs[0]));
    } else if (op->takes == INTEGERS) {
        TRY(node_check_integer(node, node->inputs[0]));
    }
    if (op->compares) {
        node->dtype = ACCEL_U8;
    }
    return broadcast_inputs(node);
}

static unsigned expand_unary(struct tile_program *tiles,
                             const struct accel_value *node, const unsigned *x)
{
    return tile_unary(tiles, elementwise_of(node)->float_code, *x);
}

static unsigned expand_neg(struct tile_program *tiles,
                           const struct accel_value *node, const unsigned *x)
{
    if (on_floats(node)) {
        return tile_unary(tiles, QNPU_UNARY_NEG, *x);
    }
    return tile_binary(tiles, QNPU_BINARY_ISUB, tile_integer(tiles, 0), *x);
}

static unsigned expand_abs(struct tile_program *tiles,
                           const struct accel_value *node, const unsigned *x)
{
    if (on_floats(node)) {
        return tile_unary(tiles, QNPU_UNARY_ABS, *x);
    }
    return tile_binary(tiles, QNPU_BINARY_IMAX, *x, expand_neg(tiles, node, x));
}

static unsigned expand_relu(struct tile_program *tiles,
                            const struct accel_value *node, const unsigned *x)
{
    return tile_binary(tiles,
                       on_floats(node) ? QNPU_BINARY_MAX : QNPU_BINARY_IMAX, *x,
                       tile_integer(tiles, 0));
}

static unsigned times(struct tile_program *tiles, unsigned a, unsigned b)
{
    return tile_binary(tiles, QNPU_BINARY_MUL, a, b);
}

static unsigned affine(struct tile_program *tiles, unsigned x, double scale,
                       double shift)
{
    unsigned a = tile_float(tiles, (float)scale);
    unsigned b = tile_float(tiles, (float)shift);

    return tile_ternary(tiles, QNPU_TERNARY_FMA, x, a, b);
}

static unsigned expand_silu(struct tile_program *tiles,
                            const struct accel_value *node, const unsigned *x)
{
    return times(tiles, *x, tile_unary(tiles, QNPU_UNARY_SIGMOID, *x));
}

static unsigned expand_gelu(struct tile_program *tiles,
                            const struct accel_value *node, const unsigned *x)
{
    unsigned scaled = times(tiles, *x, tile_float(tiles, (float)M_SQRT1_2));
    unsigned erf = tile_unary(tiles, QNPU_UNARY_ERF, scaled);

    return times(tiles, *x, affine(tiles, erf, 0.5, 0.5));
}

/*
 * (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
 */
static unsigned expand_gelu_tanh(struct tile_program *tiles,
                                 const struct accel_value *node,
                                 const unsigned *x)
{
    const double linear = 2 * M_2_SQRTPI * M_SQRT1_2;
    unsigned slope =
        affine(tiles, times(tiles, *x, *x), linear * 0.044715, linear);
    unsigned gate =
        tile_unary(tiles, QNPU_UNARY_SIGMOID, times(tiles, *x, slope));

    return times(tiles, *x, gate);
}

#define COMPOSED(name, takes_, function)                                     \
    {                                                                        \
        { name, TAKES(1), .infer = infer_arithmetic, .expand = (function) }, \
            .takes = (takes_)                                                \
    }
#define UNARY(name, code)                                                      \
    {                                                                          \
        { name, TAKES(1), .infer = infer_arithmetic, .expand = expand_unary }, \
            .takes = FLOATS, .float_code = QNPU_UNARY_##code                   \
    }

static const struct elementwise unary_ops[] = {
    [ACCEL_NEG] = COMPOSED("neg", NUMBERS, expand_neg),
    [ACCEL_ABS] = COMPOSED("abs", NUMBERS, expand_abs),
    [ACCEL_RELU] = COMPOSED("relu", NUMBERS, expand_relu),
    [ACCEL_RECIP] = UNARY("recip", RECIP),
    [ACCEL_SQRT] = UNARY("sqrt", SQRT),
    [ACCEL_RSQRT] = UNARY("rsqrt", RSQRT),
    [ACCEL_EXP] = UNARY("exp", EXP),
    [ACCEL_LOG] = UNARY("log", LOG),
    [ACCEL_SIN] = UNARY("sin", SIN),
    [ACCEL_COS] = UNARY("cos", COS),
    [ACCEL_TANH] = UNARY("tanh", TANH),
    [ACCEL_ERF] = UNARY("erf", ERF),
    [ACCEL_SIGMOID] = UNARY("sigmoid", SIGMOID),
    [ACCEL_FLOOR] = UNARY("floor", FLOOR),
    [ACCEL_CEIL] = UNARY("ceil", CEIL),
    [ACCEL_ROUND] = UNARY("round", ROUND),
    [ACCEL_SILU] = COMPOSED("silu", FLOATS, expand_silu),
    [ACCEL_GELU] = COMPOSED("gelu", FLOATS, expand_gelu),
    [ACCEL_GELU_TANH] = COMPOSED("gelu_tanh", FLOATS, expand_gelu_tanh),
};

static unsigned expand_binary(struct tile_program *tiles,
                              const struct accel_value *node, const unsigned *x)
{
    const struct elementwise *op = elementwise_of(node);

    return tile_binary(
        tiles, on_floats(node) ? op->float_code : op->integer_code, x[0], x[1]);
}

static unsigned expand_ne(struct tile_program *tiles,
                          const struct accel_value *node, const unsigned *x)
{
    unsigned equal = expand_binary(tiles, node, x);

    return tile_binary(tiles, QNPU_BINARY_XOR, equal, tile_integer(tiles, 1));
}

#define BINARY(name, flags, takes_, on_float, on_integer)            \
    {                                                                \
        { name, flags, TAKES(2), .infer = infer_arithmetic,          \
          .expand = expand_binary },                                 \
            .takes = (takes_), .float_code = QNPU_BINARY_##on_float, \
            .integer_code = QNPU_BINARY_##on_integer                 \
    }
#define COMPARISON(name, code, function)                           \
    {                                                              \
        { name, OP_EXACT, TAKES(2), .infer = infer_arithmetic,     \
          .expand = (function) },                                  \
            NUMBERS, QNPU_BINARY_##code, QNPU_BINARY_I##code, true \
    }

static const struct elementwise binary_ops[] = {
    [ACCEL_ADD] = BINARY("add", 0, NUMBERS, ADD, IADD),
    [ACCEL_SUB] = BINARY("sub", 0, NUMBERS, SUB, ISUB),
    [ACCEL_MUL] = BINARY("mul", 0, NUMBERS, MUL, IMUL),
    [ACCEL_DIV] = BINARY("div", 0, FLOATS, DIV, DIV),
    [ACCEL_MIN] = BINARY("min", OP_EXACT, NUMBERS, MIN, IMIN),
    [ACCEL_MAX] = BINARY("max", OP_EXACT, NUMBERS, MAX, IMAX),
    [ACCEL_EQ] = COMPARISON("eq", EQ, expand_binary),
    [ACCEL_NE] = COMPARISON("ne", EQ, expand_ne),
    [ACCEL_LT] = COMPARISON("lt", LT, expand_binary),
    [ACCEL_LE] = COMPARISON("le", LE, expand_binary),
    [ACCEL_AND] = BINARY("and", OP_EXACT, INTEGERS, AND, AND),
    [ACCEL_OR] = BINARY("or", OP_EXACT, INTEGERS, OR, OR),
    [ACCEL_XOR] = BINARY("xor", OP_EXACT, INTEGERS, XOR, XOR),
};

const struct op *op_unary(enum accel_unary kind)
{
    return kind < sizeof(unary_ops) / sizeof(*unary_ops) ? &unary_ops[kind].op
                                                         : NULL;
}

const struct op *op_binary(enum accel_binary kind)
{
    return kind < sizeof(binary_ops) / sizeof(*binary_ops)
               ? &binary_ops[kind].op
               : NULL;
}

static struct accel_value *unknown(struct accel_graph *graph,
                                   const struct op *family, int kind)
{
    struct accel_value draft = { .op = family };

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    return draft_invalid(&draft, "there is no operation number %d", kind);
}

struct accel_value *accel_graph_unary(struct accel_graph *graph,
                                      enum accel_unary op,
                                      struct accel_value *x)
{
    static const struct op family = { .name = "unary" };

    if (!op_unary(op)) {
        return unknown(graph, &family, op);
    }
    return graph_add(graph,
                     &(struct accel_value){ .op = op_unary(op), INPUTS(x) });
}

struct accel_value *accel_graph_binary(struct accel_graph *graph,
                                       enum accel_binary op,
                                       struct accel_value *a,
                                       struct accel_value *b)
{
    static const struct op family = { .name = "binary" };

    if (!op_binary(op)) {
        return unknown(graph, &family, op);
    }
    return graph_add(
        graph, &(struct accel_value){ .op = op_binary(op), INPUTS(a, b) });
}

static enum accel_status infer_select(struct accel_value *node)
{
    TRY(node_check_integer(node, node->inputs[0]));
    TRY(promote(node, node->inputs[1], node->inputs[2]));
    return broadcast_inputs(node);
}

static unsigned expand_select(struct tile_program *tiles,
                              const struct accel_value *node, const unsigned *x)
{
    return tile_ternary(tiles, QNPU_TERNARY_SELECT, x[0], x[1], x[2]);
}

const struct op op_select = {
    .name = "select",
    .flags = OP_EXACT,
    TAKES(3),
    .infer = infer_select,
    .expand = expand_select,
};

struct accel_value *accel_graph_select(struct accel_graph *graph,
                                       struct accel_value *condition,
                                       struct accel_value *a,
                                       struct accel_value *b)
{
    return graph_add(graph, &(struct accel_value){ .op = &op_select,
                                                   INPUTS(condition, a, b) });
}

static unsigned expand_cast(struct tile_program *tiles,
                            const struct accel_value *node, const unsigned *x)
{
    return tile_convert(tiles, *x, node->inputs[0]->dtype, node->dtype);
}

const struct op op_cast = {
    .name = "cast",
    TAKES(1),
    .infer = broadcast_inputs,
    .expand = expand_cast,
};

struct accel_value *accel_graph_cast(struct accel_graph *graph,
                                     struct accel_value *x,
                                     enum accel_dtype dtype)
{
    struct accel_value draft = { .op = &op_cast, INPUTS(x), .dtype = dtype };

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    if (x->dtype != dtype) {
        return graph_add(graph, &draft);
    }
    /* An input may be written later, and the cast's result must not change. */
    return node_base(x)->op == &op_input ? graph_add_copy(graph, x) : x;
}

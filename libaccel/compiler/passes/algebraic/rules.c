/* SPDX-License-Identifier: MIT */
/*
 * The rules of the algebraic pass. Each has two formulas, in the language of
 * expand/formula.h, and then its types, its flags and any further condition.
 * The first rule that matches a node is applied.
 *
 *     x, y, z   any value
 *     c, d      a scalar; the host computes an op of these alone
 *     w, b      a vector as long as the last axis, which is the rule's axis
 *     p         the result of a matrix product
 *     t, u      the type that like() converts to
 *
 * sum(), mean(), amax(), length() and softmax() all work along one axis of x.
 * An op's operands must have its own type, may be broadcast, and are tried in
 * both orders if the op commutes.
 *
 * No rule may change which results are NaN or infinite. That excludes x * 0 and
 * x - x for floats, and any regrouping of a product that could overflow.
 * tests/opt/rules.c checks each rule.
 */
#include "compiler/passes/algebraic/rules.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define TYPE(name) (UINT32_C(1) << ACCEL_##name)
#define F32 TYPE(F32)
#define F32_F64 (F32 | TYPE(F64))
#define HALVES (TYPE(BF16) | TYPE(F16))
#define FLOATS (F32_F64 | HALVES)
#define SIGNED (TYPE(I8) | TYPE(I16) | TYPE(I32) | TYPE(I64))
#define INTEGERS (SIGNED | TYPE(U8) | TYPE(U16) | TYPE(U32) | TYPE(U64))
#define NUMBERS (FLOATS | INTEGERS)
#define BITS (INTEGERS | TYPE(BOOL))
#define ANY UINT32_MAX

static double constant(const struct match *match)
{
    double value = NAN;

    node_number(match->nodes[VAR_C], &value);
    return value;
}

static bool is_true(const struct match *match)
{
    return constant(match) != 0;
}

static bool is_false(const struct match *match)
{
    return constant(match) == 0;
}

/* Its reciprocal is exact and normal in every type. */
static bool is_power_of_two(const struct match *match)
{
    int exponent;

    return fabs(frexp(constant(match), &exponent)) == 0.5 && exponent > -13 &&
           exponent < 15;
}

/* Neither dividing by it nor multiplying by its reciprocal can overflow. */
static bool shrinks(const struct match *match)
{
    return fabs(constant(match)) > 1 && fabs(constant(match)) < 0x1p100;
}

static bool is_epsilon(const struct match *match)
{
    return constant(match) >= 0 && isfinite(constant(match));
}

/* Leaves the start of a layer norm, x - mean(x), for its own rule. */
static bool is_uncentred(const struct match *match)
{
    const struct accel_value *x = match->nodes[VAR_X];

    return is_epsilon(match) && !(x->input_count == 2 &&
                                  node_is(node_base(x->inputs[1]), OP_REDUCES));
}

static bool selects_by_bool(const struct match *match)
{
    return match->nodes[VAR_X]->dtype == ACCEL_BOOL;
}

static bool is_integer(enum accel_dtype dtype)
{
    return dtype_kind(dtype) & KINDS_INTEGER;
}

/* Whether converting x to t loses nothing that converting it to u would see. */
static bool is_detour(const struct match *match)
{
    enum accel_dtype from = match->nodes[VAR_X]->dtype;
    enum accel_dtype via = match->nodes[VAR_T]->dtype;
    enum accel_dtype to = match->nodes[VAR_U]->dtype;

    if (from == ACCEL_BOOL) {
        return true;
    }
    if (is_integer(from) && dtype_is_float(via)) {
        /* A float saturates where an integer would wrap. */
        return (TYPE(F32) | TYPE(F64)) >> via & 1 &&
               accel_dtype_size(from) < accel_dtype_size(via) &&
               (to == from || dtype_is_float(to));
    }
    if (is_integer(from) && is_integer(via) && is_integer(to) &&
        accel_dtype_size(to) <= accel_dtype_size(via)) {
        return true;
    }
    return dtype_is_float(from) == dtype_is_float(via) &&
           accel_dtype_size(from) < accel_dtype_size(via) &&
           (dtype_kind(via) != QNPU_KIND_UNSIGNED ||
            dtype_kind(from) == QNPU_KIND_UNSIGNED);
}

#define SQRT2 "1.4142135623730951"
#define SQRT_HALF "0.7071067811865476"
/* Twice the factor by which GELU multiplies x, as each library spells it. */
#define ERF_DIV "(1 + erf(x / " SQRT2 "))"
#define ERF_MUL "(1 + erf(x * " SQRT_HALF "))"
#define ERFC "erfc(-x * " SQRT_HALF ")"
#define TANH "(1 + tanh(0.7978845608028654 * (x + 0.044715 * (x * x * x))))"
#define EXPS "e = exp(x - amax(x)); "
#define CENTRED "e = x - mean(x); "

/* clang-format off */
static const struct rule rules[] = {
    /* Arithmetic on scalars, which later rules and passes can then read. */
    { "c + d", "c + d", F32_F64 },
    { "c - d", "c - d", F32_F64 },
    { "c * d", "c * d", F32_F64 },
    { "c / d", "c / d", F32_F64 },
    { "sqrt(c)", "sqrt(c)", F32_F64 },
    { "c < d", "c < d", TYPE(BOOL) },
    { "like(c, t)", "like(c, t)", F32_F64 },

    /* Identities. x + 0 is none for floats, since -0 + 0 is 0. */
    { "x + 0", "x", INTEGERS },
    { "x + -0.0", "x", FLOATS },
    { "sum(x) + 0", "sum(x)", F32_F64, WHOLE },
    { "x - 0", "x", NUMBERS },
    { "x * 1", "x", NUMBERS },
    { "x / 1", "x", NUMBERS },
    { "x * 0", "0", INTEGERS },
    { "x - x", "0", INTEGERS },
    { "-(-x)", "x", NUMBERS },
    { "x + -y", "x - y", NUMBERS },
    { "x - -y", "x + y", NUMBERS },
    { "abs(abs(x))", "abs(x)", NUMBERS },
    { "abs(-x)", "abs(x)", FLOATS | SIGNED },
    { "relu(relu(x))", "relu(x)", NUMBERS },
    { "max(x, -inf)", "x", FLOATS },
    { "min(x, inf)", "x", FLOATS },
    { "max(x, x)", "x", NUMBERS },
    { "min(x, x)", "x", NUMBERS },
    { "x & x", "x", BITS },
    { "x | x", "x", BITS },
    { "x | 0", "x", BITS },
    { "x ^ 0", "x", BITS },
    { "x & 1", "x", TYPE(BOOL) },
    { "x << 0", "x", INTEGERS },
    { "x >> 0", "x", INTEGERS },
    { "!!x", "x", BITS },
    { "x ? y : y", "y", ANY },
    { "c ? y : z", "y", ANY, 0, is_true },
    { "c ? y : z", "z", ANY, 0, is_false },
    { "!x ? y : z", "x ? z : y", ANY, 0, selects_by_bool },
    { "like(like(x, t), u)", "like(x, u)", ANY, 0, is_detour },

    /* Cheaper ops. The MME can multiply its result, but not divide it. */
    { "sum(x) / length(x)", "mean(x)", F32, INEXACT | WHOLE },
    { "x / c", "x * (1 / c)", FLOATS, 0, is_power_of_two },
    { "p / c", "p * (1 / c)", F32, INEXACT, shrinks },
    { "pow(x, 2)", "x * x", FLOATS, INEXACT },
    { "pow(x, 3)", "x * x * x", F32_F64, INEXACT },
    { "1 / sqrt(x)", "rsqrt(x)", FLOATS, INEXACT },
    { "recip(sqrt(x))", "rsqrt(x)", FLOATS, INEXACT },

    /* Activations. Where x is doubled first, it must still overflow. */
    { "1 / (1 + exp(-x))", "sigmoid(x)", FLOATS, INEXACT | WHOLE },
    { "x * sigmoid(x)", "silu(x)", FLOATS, INEXACT | WHOLE },
    { "x / (1 + exp(-x))", "silu(x)", FLOATS, INEXACT | WHOLE },
    { "x * " ERF_DIV, "2 * gelu(x)", FLOATS, INEXACT | WHOLE },
    { "x * " ERF_MUL, "2 * gelu(x)", FLOATS, INEXACT | WHOLE },
    { "0.5 * x * " ERF_DIV, "gelu(x)", FLOATS, INEXACT | WHOLE },
    { "0.5 * x * " ERF_MUL, "gelu(x)", FLOATS, INEXACT | WHOLE },
    { "0.5 * x * " ERFC, "gelu(x)", FLOATS, INEXACT | WHOLE },
    { "x * (0.5 * " ERF_DIV ")", "gelu(x)", FLOATS, INEXACT | WHOLE },
    { "0.5 * x * " TANH, "gelu_tanh(x)", FLOATS, INEXACT | WHOLE },
    { "x * (0.5 * " TANH ")", "gelu_tanh(x)", FLOATS, INEXACT | WHOLE },
    { "x * " TANH, "2 * gelu_tanh(x)", FLOATS, INEXACT | WHOLE },

    /* Softmax, which fuse-attention looks for. */
    { EXPS "e / sum(e)", "softmax(x)", F32 | HALVES, INEXACT | WHOLE },
    { EXPS "e * recip(sum(e))", "softmax(x)", F32, INEXACT | WHOLE },
    { EXPS "e / like(sum(f32(e)), t)", "softmax(x)", HALVES, INEXACT | WHOLE },

    /* Norms. In a narrower type, the squares would overflow sooner. */
    { "x * rsqrt(mean(x * x) + c) * w", "rms_norm(x, w, c)", F32, INEXACT | WHOLE, is_uncentred },
    { "x / sqrt(mean(x * x) + c) * w", "rms_norm(x, w, c)", F32, INEXACT | WHOLE, is_uncentred },
    { CENTRED "e * rsqrt(mean(e * e) + c) * w + b", "layer_norm(x, w, b, c)", F32, INEXACT | WHOLE, is_epsilon },
    { CENTRED "e / sqrt(mean(e * e) + c) * w + b", "layer_norm(x, w, b, c)", F32, INEXACT | WHOLE, is_epsilon },
};
/* clang-format on */

#define RULE_COUNT (sizeof(rules) / sizeof(*rules))

const struct op axis_ops[AXIS_OP_COUNT + 1] = {
    [AXIS_SUM] = { "sum" },
    [AXIS_MEAN] = { "mean" },
    [AXIS_MAX] = { "amax" },
    [AXIS_LENGTH] = { "length" },
    [AXIS_SOFTMAX] = { "softmax" },
    [AXIS_RMS_NORM] = { "rms_norm" },
    [AXIS_LAYER_NORM] = { "layer_norm" },
};

int term_axis_op(const struct term *term)
{
    for (int i = 0; term->kind == TERM_OP && i < AXIS_OP_COUNT; i++) {
        if (term->op == &axis_ops[i]) {
            return i;
        }
    }
    return -1;
}

static enum accel_status parse(const char *text, struct pattern *pattern)
{
    struct formula formula;
    char whole[256];

    snprintf(whole, sizeof(whole), RULE_VARIABLES ": %s", text);
    TRY(formula_parse_with(whole, axis_ops, &formula));
    if (formula.term_count > PATTERN_MAX_TERMS) {
        return error_set(ACCEL_ERROR_UNSUPPORTED, "the rule '%s' is too long",
                         text);
    }
    memcpy(pattern->terms, formula.terms,
           formula.term_count * sizeof(*formula.terms));
    pattern->term_count = formula.term_count;
    pattern->result = formula.result;
    return ACCEL_OK;
}

static struct parsed_rule parsed_rules[RULE_COUNT];
static enum accel_status parse_status;
static char parse_message[ERROR_MESSAGE_SIZE];

static void parse_all(void)
{
    for (size_t i = 0; i < RULE_COUNT && parse_status == ACCEL_OK; i++) {
        parsed_rules[i].rule = &rules[i];
        parse_status = parse(rules[i].search, &parsed_rules[i].search);
        if (parse_status == ACCEL_OK) {
            parse_status = parse(rules[i].replace, &parsed_rules[i].replace);
        }
    }
    snprintf(parse_message, sizeof(parse_message), "%s", accel_last_error());
}

enum accel_status rules_get(const struct parsed_rule **parsed, size_t *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, parse_all);
    *parsed = parsed_rules;
    *count = RULE_COUNT;
    return parse_status ? error_set(parse_status, "%s", parse_message)
                        : ACCEL_OK;
}

/* SPDX-License-Identifier: MIT */
/* Adds one side of a rule to a graph. */
#include "compiler/passes/algebraic/rules.h"

#include <math.h>
#include <string.h>

struct builder {
    struct accel_graph *graph;
    const struct pattern *pattern;
    const struct match *match;
    /* NULL for a number, which has no type until it is used. */
    struct accel_value *values[PATTERN_MAX_TERMS];
};

static struct accel_value *add_number(const struct builder *b, unsigned index,
                                      enum accel_dtype dtype)
{
    const struct term *term = &b->pattern->terms[index];

    return dtype_is_float(dtype)
               ? accel_graph_scalar(b->graph, dtype, term->real)
               : graph_integer(b->graph, dtype, term->integer);
}

/*
 * Computes the ops that IEEE 754 defines exactly. A double has enough bits that
 * rounding its result to f32 gives what f32 arithmetic would.
 */
static bool evaluate(const struct term *term, const double *x, double *result)
{
    const char *name = term->kind == TERM_CAST ? "cast" : term->op->name;
    const struct {
        const char *name;
        double value;
    } results[] = {
        { "add", x[0] + x[1] }, { "sub", x[0] - x[1] }, { "mul", x[0] * x[1] },
        { "div", x[0] / x[1] }, { "sqrt", sqrt(x[0]) }, { "lt", x[0] < x[1] },
        { "cast", x[0] },
    };

    for (size_t i = 0; i < sizeof(results) / sizeof(*results); i++) {
        if (!strcmp(name, results[i].name)) {
            *result = results[i].value;
            return true;
        }
    }
    return false;
}

/* Gives a scalar in place of @node, if the host can compute that. */
static struct accel_value *fold(const struct term *term,
                                struct accel_value *node)
{
    double x[FORMULA_MAX_OPERANDS] = { 0 }, result;
    bool is_own_op = term->kind == TERM_CAST ? node_is(node, OP_CONVERTS)
                                             : node->op == term->op;
    /* FP8 has no scalars, and integers do not follow IEEE 754. */
    bool known = is_own_op &&
                 (node->op->compares || (dtype_is_float(node->dtype) &&
                                         accel_dtype_size(node->dtype) > 1));

    for (unsigned i = 0; known && i < node->input_count; i++) {
        known = node_number(node->inputs[i], &x[i]) &&
                node->inputs[i]->dtype == node->inputs[0]->dtype;
    }
    return known && evaluate(term, x, &result)
               ? accel_graph_scalar(node->graph, node->dtype, result)
               : node;
}

static struct accel_value *add_axis_op(const struct builder *b,
                                       const struct term *term,
                                       struct accel_value *const *x)
{
    struct accel_graph *graph = b->graph;
    int axis = -1 - b->match->axis;
    double epsilon = 0;

    node_number(x[term->operand_count - 1], &epsilon);
    switch (term_axis_op(term)) {
    case AXIS_SUM:
        return accel_graph_reduce(graph, ACCEL_REDUCE_SUM, x[0], axis);
    case AXIS_MEAN:
        return accel_graph_reduce(graph, ACCEL_REDUCE_MEAN, x[0], axis);
    case AXIS_MAX:
        return accel_graph_reduce(graph, ACCEL_REDUCE_MAX, x[0], axis);
    case AXIS_LENGTH:
        return graph_size(graph, x[0]->dtype, b->match->length);
    case AXIS_SOFTMAX:
        return accel_graph_softmax(graph, x[0], axis);
    case AXIS_RMS_NORM:
        return accel_graph_rms_norm(graph, x[0], x[1], (float)epsilon);
    default:
        return accel_graph_layer_norm(graph, x[0], x[1], x[2], (float)epsilon);
    }
}

static struct accel_value *add_term(const struct builder *b,
                                    const struct term *term,
                                    enum accel_dtype dtype)
{
    struct accel_value *x[FORMULA_MAX_OPERANDS] = { NULL };

    for (unsigned i = 0; i < term->operand_count; i++) {
        x[i] = b->values[term->operands[i]];
        dtype = x[i] ? x[i]->dtype : dtype;
    }
    for (unsigned i = 0; i < term->operand_count; i++) {
        x[i] = x[i] ? x[i] : add_number(b, term->operands[i], dtype);
        if (!x[i]) {
            return NULL;
        }
    }
    if (term->kind == TERM_CAST) {
        return graph_convert(b->graph, x[0], term->dtype ? term->dtype : dtype);
    }
    if (term_axis_op(term) >= 0) {
        return add_axis_op(b, term, x);
    }
    return accel_graph_op(b->graph, term->op->name, x, term->operand_count,
                          NULL);
}

struct accel_value *pattern_build(struct accel_graph *graph,
                                  const struct pattern *pattern,
                                  const struct match *match,
                                  enum accel_dtype dtype, bool folds)
{
    struct builder b = { graph, pattern, match };

    memcpy(b.values, match->nodes, VARIABLE_COUNT * sizeof(*b.values));
    for (unsigned i = VARIABLE_COUNT; i < pattern->term_count; i++) {
        const struct term *term = &pattern->terms[i];

        if (term->kind == TERM_NUMBER) {
            continue;
        }
        b.values[i] = add_term(&b, term, dtype);
        if (b.values[i] && folds) {
            b.values[i] = fold(term, b.values[i]);
        }
        if (!b.values[i]) {
            return NULL;
        }
    }
    return b.values[pattern->result] ? b.values[pattern->result]
                                     : add_number(&b, pattern->result, dtype);
}

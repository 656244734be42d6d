/* SPDX-License-Identifier: MIT */
/* Adds the ops of a formula to a graph. */
#include "compiler/expand/formula.h"

#include <string.h>

static struct accel_value *add_number(struct accel_graph *graph,
                                      const struct term *term,
                                      enum accel_dtype dtype)
{
    if (!dtype_is_float(dtype)) {
        return graph_integer(graph, dtype, term->integer);
    }
    /* FP8 has no scalars. */
    return accel_graph_scalar(
        graph, accel_dtype_size(dtype) == 1 ? ACCEL_F32 : dtype, term->real);
}

static struct accel_value *add_term(struct accel_graph *graph,
                                    const struct formula *formula,
                                    const struct term *term,
                                    struct accel_value *const *values,
                                    enum accel_dtype dtype)
{
    struct accel_value *operands[FORMULA_MAX_OPERANDS] = { NULL };

    for (unsigned i = 0; i < term->operand_count; i++) {
        operands[i] = values[term->operands[i]];
        if (operands[i] && operands[i]->dtype != ACCEL_BOOL) {
            dtype = operands[i]->dtype;
        }
    }
    if (term->kind == TERM_CAST) {
        dtype = term->dtype   ? term->dtype
                : operands[1] ? operands[1]->dtype
                              : dtype;
    }
    for (unsigned i = 0; i < term->operand_count; i++) {
        if (!operands[i]) {
            operands[i] =
                add_number(graph, &formula->terms[term->operands[i]], dtype);
        }
    }
    if (term->kind == TERM_CAST) {
        return graph_convert(graph, operands[0], dtype);
    }
    return accel_graph_op(graph, term->op->name, operands, term->operand_count,
                          NULL);
}

struct accel_value *formula_build(struct accel_graph *graph,
                                  const struct formula *formula,
                                  struct accel_value *const *variables)
{
    /* NULL for a number, which has no type until it is used. */
    struct accel_value *values[FORMULA_MAX_TERMS] = { NULL };
    enum accel_dtype dtype = ACCEL_I32;

    for (unsigned i = formula->variable_count; i-- > 0;) {
        values[i] = variables[i];
        if (!values[i]) {
            return NULL;
        }
        dtype = values[i]->dtype == ACCEL_BOOL ? dtype : values[i]->dtype;
    }
    for (unsigned i = formula->variable_count; i < formula->term_count; i++) {
        const struct term *term = &formula->terms[i];

        if (term->kind != TERM_NUMBER) {
            values[i] = add_term(graph, formula, term, values, dtype);
            if (!values[i]) {
                return NULL;
            }
        }
    }
    return values[formula->result]
               ? values[formula->result]
               : add_number(graph, &formula->terms[formula->result], dtype);
}

struct accel_value *formula_add(struct accel_graph *graph, const char *text,
                                struct accel_value *const *variables,
                                size_t count)
{
    struct formula parsed;

    BUILD_TRY(graph, formula_parse(text, &parsed));
    if (parsed.variable_count != count) {
        return graph_fail(graph, error_set(ACCEL_ERROR_INVALID,
                                           "'%.64s' was given %zu operands",
                                           text, count));
    }
    return formula_build(graph, &parsed, variables);
}

static struct accel_value *build_in(struct call *call, bool wide)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *draft = &call->draft;
    struct accel_value *variables[FORMULA_MAX_OPERANDS + CALL_MAX_PARAMS];
    unsigned count = 0;

    BUILD_TRY(graph, node_promote(draft, 0));
    BUILD_TRY(graph, node_check_kind(draft, draft));

    enum accel_dtype dtype =
        wide ? ACCEL_F64 : dtype_for_arithmetic(draft->dtype);

    for (; count < call->operand_count; count++) {
        BUILD_TRY(graph, node_broadcast_with(draft, call->operands[count], 0));
        variables[count] = graph_convert(graph, call->operands[count], dtype);
    }
    for (unsigned i = 0; op_param(draft->op, i); i++) {
        variables[count++] =
            accel_graph_scalar(graph, dtype, call->args[i].real);
    }

    for (unsigned i = 0; i < count; i++) {
        if (!variables[i]) {
            return NULL;
        }
    }

    struct accel_value *result =
        draft->op->expansion
            ? draft->op->expansion(call, variables)
            : formula_add(graph, draft->op->formula, variables, count);

    if (result && result->dtype == dtype) {
        result = graph_convert(graph, result, draft->dtype);
    }
    /* An input may be written later, and the result must not change then. */
    if (result && node_is(node_base(result), OP_INPUT)) {
        result = graph_add_copy(graph, result);
    }
    return result && !node_has_shape(result, draft->rank, draft->shape)
               ? accel_graph_broadcast(graph, result, draft->rank, draft->shape)
               : result;
}

struct accel_value *build_formula(struct call *call)
{
    return build_in(call, false);
}

struct accel_value *build_in_f64(struct call *call)
{
    return build_in(call, true);
}

struct accel_value *graph_polynomial(struct accel_graph *graph,
                                     struct accel_value *x, const double *terms,
                                     size_t count)
{
    struct accel_value *sum =
        x ? accel_graph_scalar(graph, x->dtype, terms[--count]) : NULL;

    while (sum && count--) {
        sum = accel_graph_binary(
            graph, ACCEL_ADD, accel_graph_binary(graph, ACCEL_MUL, sum, x),
            accel_graph_scalar(graph, x->dtype, terms[count]));
    }
    return sum;
}

/* SPDX-License-Identifier: MIT */
/* Adds an op by its name: checks the call, and runs the op's build(). */
#include "compiler/ir/call.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static enum accel_status find_choice(const struct call *call,
                                     const struct op_attr *param,
                                     struct accel_attr *arg)
{
    char choices[ERROR_MESSAGE_SIZE] = "";

    for (arg->integer = 0; param->names[arg->integer]; arg->integer++) {
        const char *name = param->names[arg->integer];
        size_t used = strlen(choices);

        if (strcmp(arg->word, name) == 0) {
            return ACCEL_OK;
        }
        snprintf(choices + used, sizeof(choices) - used, "%s%s",
                 used ? ", " : "", name);
    }
    return node_invalid(&call->draft, "%s is '%.64s', not one of: %s",
                        param->name, arg->word, choices);
}

static enum accel_status check_sizes(struct call *call, const accel_dim *sizes,
                                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!draft_check_dim(&call->draft, sizes[i])) {
            return call->graph->failure;
        }
    }
    return ACCEL_OK;
}

static enum accel_status check_arg(struct call *call,
                                   const struct op_attr *param,
                                   struct accel_attr *arg)
{
    const struct accel_value *draft = &call->draft;

    switch (param->kind) {
    case ATTR_ENUM:
        if (arg->word) {
            return find_choice(call, param, arg);
        }
        break;
    case ATTR_AXIS:
        if (arg->integer < 0 &&
            arg->integer >= -(int64_t)call->operands[0]->rank) {
            arg->integer += call->operands[0]->rank;
        }
        break;
    case ATTR_SIZE:
        return check_sizes(call, &arg->integer, 1);
    case ATTR_SIZES:
    case ATTR_LIST:
        return arg->count && !arg->list
                   ? node_invalid(draft, "the list %s is NULL", param->name)
                   : check_sizes(call, arg->list, arg->count);
    case ATTR_REGIONS:
        for (size_t i = 0; i < arg->count; i++) {
            if (!arg->regions || !arg->regions[i].build) {
                return node_invalid(draft, "one of its %s is NULL",
                                    param->name);
            }
        }
        break;
    case ATTR_TYPE:
        if (arg->integer != (int)arg->integer ||
            !accel_dtype_size(arg->integer)) {
            return node_invalid(draft, "%" PRId64 " is not an element type",
                                arg->integer);
        }
        break;
    case ATTR_TEXT:
    case ATTR_REGION:
        if (param->kind == ATTR_TEXT ? !arg->word : !arg->region.build) {
            return node_invalid(draft, "its %s is NULL", param->name);
        }
        break;
    default:
        break;
    }
    return node_check_attr(draft, param, arg->integer);
}

static enum accel_status take_arg(struct call *call,
                                  const struct accel_attr *given)
{
    const struct op_attr *param;

    for (unsigned i = 0; (param = op_param(call->draft.op, i)); i++) {
        if (strcmp(param->name, given->name) != 0) {
            continue;
        }
        if (call->args[i].name) {
            return node_invalid(&call->draft, "%s is given twice", param->name);
        }
        call->args[i] = *given;
        return check_arg(call, param, &call->args[i]);
    }
    return node_invalid(&call->draft, "it takes no attribute '%.64s'",
                        given->name);
}

static enum accel_status take_args(struct call *call,
                                   const struct accel_attr *attrs)
{
    const struct op_attr *param;

    for (; attrs && attrs->name; attrs++) {
        TRY(take_arg(call, attrs));
    }
    for (unsigned i = 0; (param = op_param(call->draft.op, i)); i++) {
        struct accel_attr *arg = &call->args[i];

        if (arg->name) {
            continue;
        }
        if (!param->optional) {
            return node_invalid(&call->draft, "it needs the attribute '%s'",
                                param->name);
        }
        if (param->kind == ATTR_REAL || param->kind == ATTR_F32) {
            arg->real = param->preset;
        } else {
            arg->integer = (int64_t)param->preset;
        }
        if (param->kind == ATTR_AXIS) {
            TRY(check_arg(call, param, arg));
        }
    }
    return ACCEL_OK;
}

static enum accel_status check_result_count(const struct call *call)
{
    int results = op_result_count(call->draft.op);

    if (call->result_count && !call->results) {
        return node_invalid(&call->draft, "the array of results is NULL");
    }
    if (results != ACCEL_OP_ANY_RESULTS && call->result_count > 1 &&
        call->result_count > (size_t)results) {
        return node_invalid(&call->draft, "it has %d results, not %zu", results,
                            call->result_count);
    }
    return ACCEL_OK;
}

static enum accel_status set_attr(struct accel_value *draft, unsigned index,
                                  const struct accel_attr *arg)
{
    const struct op_attr *attr = &draft->op->attrs[index];

    if (attr->kind == ATTR_F32) {
        draft->attr[index] = float_bits((float)arg->real);
    } else if (attr->kind != ATTR_SIZES) {
        draft->attr[index] = arg->integer;
    } else if (arg->count != draft->rank) {
        return node_invalid(draft, "there are %zu %s for %u axes", arg->count,
                            attr->name, draft->rank);
    } else if (arg->count) {
        memcpy(&draft->attr[index], arg->list, arg->count * sizeof(*arg->list));
    }
    return ACCEL_OK;
}

struct accel_value *call_add_node(struct call *call)
{
    struct accel_value *draft = &call->draft;
    const struct op_attr *param;

    for (unsigned i = 0; (param = op_param(draft->op, i)); i++) {
        const struct accel_attr *arg = &call->args[i];

        if (strcmp(param->name, "dtype") == 0) {
            draft->dtype = arg->integer;
        } else if (strcmp(param->name, "shape") == 0 &&
                   !draft_set_shape(draft, arg->count, arg->list)) {
            return NULL;
        }
        for (unsigned index = 0; index < NODE_ATTRS; index++) {
            const char *name = draft->op->attrs[index].name;

            if (name && strcmp(name, param->name) == 0) {
                BUILD_TRY(call->graph, set_attr(draft, index, arg));
            }
        }
    }
    return graph_add(call->graph, draft);
}

enum accel_status call_region(struct call *call, struct accel_region region,
                              struct accel_value *const *arguments,
                              size_t argument_count,
                              struct accel_value **results, size_t result_count)
{
    struct accel_graph *graph = call->graph;

    for (size_t i = 0; i < argument_count; i++) {
        if (!arguments[i]) {
            return error_set(graph->failure, "%s", graph->message);
        }
    }
    for (size_t i = 0; i < result_count; i++) {
        results[i] = NULL;
    }
    graph->failure = ACCEL_OK;
    graph->expanding = false;

    enum accel_status status = region.build(
        region.opaque, graph, arguments, argument_count, results, result_count);

    graph->expanding = true;
    for (size_t i = 0; status == ACCEL_OK && i < result_count; i++) {
        if (!results[i] && graph->failure) {
            status = graph->failure;
        } else if (!results[i] || results[i]->graph != graph ||
                   results[i]->op->flags & OP_EFFECT) {
            return node_invalid(
                &call->draft, "result %zu of a region is no value of the graph",
                i);
        }
    }
    if (status == ACCEL_OK) {
        return ACCEL_OK;
    }
    /* If regions nest, one mention leaves room for the cause. */
    if (graph->failure && strstr(graph->message, "a region failed")) {
        return error_set(status, "%s", graph->message);
    }
    return node_error(&call->draft, status, "a region failed%s%s",
                      graph->failure ? ": " : "",
                      graph->failure ? graph->message : "");
}

/* If one of a composite's own ops failed, the message must name both. */
static enum accel_status blame(const struct call *call)
{
    const struct accel_graph *graph = call->graph;
    const char *name = call->draft.op->name;
    size_t length = strlen(name);

    if (strncmp(graph->message, name, length) == 0 &&
        strchr(" :", graph->message[length])) {
        return error_set(graph->failure, "%s", graph->message);
    }
    return error_set(graph->failure, "%s: %s", name, graph->message);
}

static enum accel_status run(struct call *call, const struct accel_attr *attrs)
{
    const struct op *op = call->draft.op;

    TRY(node_check_inputs(&call->draft));
    TRY(check_result_count(call));
    TRY(take_args(call, attrs));

    struct accel_value *first =
        op->build ? op->build(call) : call_add_node(call);

    if (!first) {
        return blame(call);
    }
    for (size_t i = 1; i < call->result_count; i++) {
        if (!call->results[i]) {
            return blame(call);
        }
    }
    if (call->result_count) {
        call->results[0] = first;
    }
    return ACCEL_OK;
}

static enum accel_status apply(struct call *call, const char *name,
                               size_t operand_count,
                               const struct accel_attr *attrs)
{
    struct accel_graph *graph = call->graph;
    const struct op *op = name ? op_find(name, strlen(name)) : NULL;

    if (!op || !op->summary) {
        return error_set(ACCEL_ERROR_INVALID, "there is no op '%.64s'",
                         name ? name : "");
    }
    if ((operand_count && !call->operands) || operand_count > INT32_MAX) {
        return error_set(ACCEL_ERROR_INVALID,
                         "%s: its %zu operands are NULL, or too many", name,
                         operand_count);
    }
    call->operand_count = operand_count;
    call->draft = (struct accel_value){
        .op = op,
        .inputs = (struct accel_value **)call->operands,
        .input_count = operand_count,
    };
    return draft_open(graph, &call->draft) ? run(call, attrs) : graph->failure;
}

/*
 * An op that has nothing to do, such as a pad by zero, may return its operand.
 * If that is an input, a later store must not change the result.
 */
static enum accel_status detach_results(struct call *call)
{
    for (size_t i = 0; i < call->result_count; i++) {
        struct accel_value **result = &call->results[i];

        if (node_is(node_base(*result), OP_INPUT)) {
            *result = graph_add_copy(call->graph, *result);
            TRY(graph_status(call->graph, *result));
        }
    }
    return ACCEL_OK;
}

enum accel_status accel_graph_apply(struct accel_graph *graph, const char *name,
                                    struct accel_value *const *operands,
                                    size_t operand_count,
                                    const struct accel_attr *attrs,
                                    struct accel_value **results,
                                    size_t result_count)
{
    struct call call = { .graph = graph,
                         .operands = operands,
                         .results = results,
                         .result_count = result_count };
    size_t clear = results ? result_count : 0;

    for (size_t i = 0; i < clear; i++) {
        results[i] = NULL;
    }
    if (!graph) {
        return error_set(ACCEL_ERROR_INVALID, "%.64s: the graph is NULL",
                         name ? name : "op");
    }

    size_t nodes = graph->nodes.count, guards = graph->guards.count;
    size_t tensors = graph->tensors.count;
    bool nested = graph->expanding;

    graph->expanding = true;

    enum accel_status status = apply(&call, name, operand_count, attrs);

    graph->expanding = nested;
    if (status == ACCEL_OK && !nested && !node_is(&call.draft, OP_GIVES_VIEW)) {
        status = detach_results(&call);
    }
    if (status != ACCEL_OK) {
        graph->nodes.count = nodes;
        graph->guards.count = guards;
        graph->tensors.count = tensors;
        for (size_t i = 0; i < clear; i++) {
            results[i] = NULL;
        }
        graph_fail(graph, status);
    }
    return status;
}

struct accel_value *accel_graph_op(struct accel_graph *graph, const char *name,
                                   struct accel_value *const *operands,
                                   size_t operand_count,
                                   const struct accel_attr *attrs)
{
    struct accel_value *result;

    accel_graph_apply(graph, name, operands, operand_count, attrs, &result, 1);
    return result;
}

/* SPDX-License-Identifier: MIT */
/* Control flow, assertions and sizes from data, in terms of primitive ops. */
#include <limits.h>
#include <string.h>

#include "compiler/ir/call.h"
#include "compiler/ir/region.h"

static struct accel_value *add_marker(struct accel_graph *graph,
                                      const struct op *op, int64_t equals)
{
    return graph_add(
        graph, &(struct accel_value){ .op = op, .attr[CASE_EQUALS] = equals });
}

/* Has the type and shape of @like, and also its value if @initialised. */
static struct accel_value *add_variable(struct accel_graph *graph,
                                        struct accel_value *like,
                                        bool initialised)
{
    struct accel_value draft = {
        .op = &op_variable,
        .inputs = &like,
        .input_count = initialised,
        .dtype = like->dtype,
    };

    node_shape_like(&draft, like);
    return graph_add(graph, &draft);
}

static struct accel_value **new_values(struct accel_graph *graph, size_t count)
{
    struct accel_value **values =
        arena_zeroed(&graph->arena, count, sizeof(*values));

    if (!values) {
        graph_fail(graph, ACCEL_ERROR_NO_MEMORY);
    }
    return values;
}

/* Assigns all the values as if at once. The variables are adjacent nodes. */
static enum accel_status assign_all(struct call *call,
                                    struct accel_value *const *variables,
                                    struct accel_value **values, size_t count)
{
    struct accel_graph *graph = call->graph;

    for (size_t i = 0; i < count; i++) {
        size_t base = node_base(values[i])->id;

        TRY(node_check_same_type(&call->draft, values[i], variables[i]));
        if (values[i] != variables[i] && base >= variables[0]->id &&
            base <= variables[count - 1]->id) {
            values[i] = graph_add_copy(graph, values[i]);
            TRY(graph_status(graph, values[i]));
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct accel_value draft = { .op = &op_assign,
                                     INPUTS(variables[i], values[i]) };

        if (values[i] != variables[i]) {
            TRY(graph_status(graph, graph_add(graph, &draft)));
        }
    }
    return ACCEL_OK;
}

static struct accel_value *give_results(struct call *call,
                                        struct accel_value *const *variables)
{
    for (size_t i = 0; i < call->result_count; i++) {
        call->results[i] = variables[i];
    }
    return call->result_count ? variables[0]
                              : graph_node_before(call->graph, NULL);
}

/*
 * The types of a case's results are known only after its first branch, and yet
 * their variables must precede its @marker. So the branch is set aside while
 * they are added, which also checks their sizes in the right scope.
 */
static enum accel_status declare_results(struct accel_graph *graph,
                                         const struct accel_value *marker,
                                         struct accel_value *const *values,
                                         struct accel_value **variables,
                                         size_t count)
{
    size_t length = graph->nodes.count - marker->id;
    struct accel_value **branch =
        arena_copy(&graph->arena, &graph->nodes.items[marker->id],
                   length * sizeof(*branch));

    if (!branch) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    graph->nodes.count = marker->id;
    for (size_t i = 0; i < count; i++) {
        variables[i] = add_variable(graph, values[i], false);
        TRY(graph_status(graph, variables[i]));
    }
    for (size_t i = 0; i < length; i++) {
        branch[i]->id = graph->nodes.count;
        TRY(array_push(&graph->nodes, &branch[i]));
    }
    return ACCEL_OK;
}

/* Runs branch i if the first operand is @first + i, and otherwise the last. */
static struct accel_value *add_case(struct call *call,
                                    const struct accel_region *branches,
                                    size_t branch_count, int64_t first)
{
    struct accel_graph *graph = call->graph;
    size_t count = call->result_count;
    struct accel_value **values = new_values(graph, count);
    struct accel_value **variables = new_values(graph, count);
    struct accel_value draft = {
        .op = &op_begin_case,
        INPUTS(graph_make_loadable(graph, call->operands[0])),
        .attr[CASE_EQUALS] = first,
    };
    const struct accel_value *marker = graph_add(graph, &draft);

    for (size_t i = 0; i < branch_count; i++) {
        if (i + 1 == branch_count && i > 0) {
            marker = add_marker(graph, &op_otherwise, 0);
        } else if (i > 0) {
            marker = add_marker(graph, &op_next_case, first + (int64_t)i);
        }
        if (!marker || !values || !variables) {
            return NULL;
        }
        BUILD_TRY(graph, call_region(call, branches[i], call->operands + 1,
                                     call->operand_count - 1, values, count));
        if (i == 0) {
            BUILD_TRY(graph,
                      declare_results(graph, marker, values, variables, count));
        }
        BUILD_TRY(graph, assign_all(call, variables, values, count));
    }
    return add_marker(graph, &op_end_case, 0) ? give_results(call, variables)
                                              : NULL;
}

enum {
    IF_TRUE,
    IF_FALSE
};

static struct accel_value *build_if(struct call *call)
{
    const struct accel_region branches[] = { call->args[IF_TRUE].region,
                                             call->args[IF_FALSE].region };

    BUILD_TRY(call->graph,
              node_check_condition(&call->draft, call->operands[0]));
    return add_case(call, branches, 2, true);
}

static struct accel_value *build_case(struct call *call)
{
    const struct accel_attr *branches = &call->args[0];

    if (branches->count == 0 || branches->count > INT32_MAX) {
        return call_invalid(call, "it has %zu branches", branches->count);
    }
    /* With one branch, every index selects that. */
    if (branches->count == 1) {
        const struct accel_region twice[] = { *branches->regions,
                                              *branches->regions };

        return add_case(call, twice, 2, 0);
    }
    return add_case(call, branches->regions, branches->count, 0);
}

enum {
    WHILE_CONDITION,
    WHILE_BODY
};

static struct accel_value *build_while(struct call *call)
{
    struct accel_graph *graph = call->graph;
    size_t count = call->operand_count;
    struct accel_value **values = new_values(graph, count);
    struct accel_value **variables = new_values(graph, count);
    struct accel_value *condition;

    if (call->result_count > count) {
        return call_invalid(call, "it has %zu results, not %zu", count,
                            call->result_count);
    }
    for (size_t i = 0; variables && i < count; i++) {
        variables[i] = add_variable(graph, call->operands[i], true);
        if (!variables[i]) {
            return NULL;
        }
    }
    if (!values || !variables || !add_marker(graph, &op_begin_while, 0)) {
        return NULL;
    }
    BUILD_TRY(graph, call_region(call, call->args[WHILE_CONDITION].region,
                                 variables, count, &condition, 1));
    BUILD_TRY(graph, node_check_condition(&call->draft, condition));
    if (!graph_add(graph,
                   &(struct accel_value){ .op = &op_do, INPUTS(condition) })) {
        return NULL;
    }
    BUILD_TRY(graph, call_region(call, call->args[WHILE_BODY].region, variables,
                                 count, values, count));
    BUILD_TRY(graph, assign_all(call, variables, values, count));
    /* A value that is only passed on needs no memory of its own. */
    for (size_t i = 0; i < count; i++) {
        if (values[i] == variables[i]) {
            variables[i]->op = &op_copy;
        }
    }
    return add_marker(graph, &op_end_while, 0) ? give_results(call, variables)
                                               : NULL;
}

static struct accel_value *build_assert(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *all = call->operands[0];
    const char *message = call->args[0].word;

    if (all->dtype != ACCEL_BOOL) {
        return call_invalid(call, "it takes bool, not %s",
                            accel_dtype_name(all->dtype));
    }

    accel_dim count = node_elements(all);

    if (count != 1) {
        all = accel_graph_reshape(graph, all, 1, &count);
        all = accel_graph_op(graph, "reduce", OPERANDS(all),
                             ATTRS({ "reduction", .word = "and" }, { "axis" }));
    }
    return graph_add(graph, &(struct accel_value){
                                .op = &op_check,
                                INPUTS(all),
                                .data = *message ? message : NULL,
                                .data_size = strlen(message),
                            });
}

static struct accel_value *build_trim(struct call *call)
{
    struct accel_value *x = call->operands[0];
    int axis = (int)call->args[0].integer;
    accel_dim count =
        accel_dim_from_value(call->graph, call->operands[1], x->shape[axis]);

    return accel_graph_slice(call->graph, x, axis, 0, count, 1);
}

static struct accel_value *build_shape_of(struct call *call)
{
    struct accel_graph *graph = call->graph;
    const struct accel_value *x = call->operands[0];
    struct accel_value *sizes[ACCEL_MAX_RANK];

    if (x->rank == 0) {
        return accel_graph_broadcast(graph, graph_integer(graph, ACCEL_I64, 0),
                                     1, (accel_dim[]){ 0 });
    }
    for (unsigned axis = 0; axis < x->rank; axis++) {
        sizes[axis] = accel_graph_reshape(
            graph, graph_size(graph, ACCEL_I64, x->shape[axis]), 1,
            (accel_dim[]){ 1 });
    }
    return accel_graph_concat(graph, sizes, x->rank, 0);
}

const struct op control_ops[] = {
    {
        .name = "if",
        TAKES_BETWEEN(1, UINT_MAX),
        .operands = "condition, arguments...",
        .summary = "The results of one of two regions, which takes the "
                   "arguments. The other does not run.",
        PARAMS({ "true_branch", ATTR_REGION }, { "false_branch", ATTR_REGION }),
        .results = ACCEL_OP_ANY_RESULTS,
        .build = build_if,
    },
    {
        .name = "case",
        TAKES_BETWEEN(1, UINT_MAX),
        .operands = "index, arguments...",
        .summary = "The results of the region with this index, or of the last "
                   "one if there is none such. It takes the arguments.",
        PARAMS({ "branches", ATTR_REGIONS }),
        .results = ACCEL_OP_ANY_RESULTS,
        .build = build_case,
    },
    {
        .name = "while",
        TAKES_BETWEEN(0, UINT_MAX),
        .operands = "values...",
        .summary = "Replaces the values by the body's results for as long as "
                   "cond gives true for them.",
        PARAMS({ "cond", ATTR_REGION }, { "body", ATTR_REGION }),
        .results = ACCEL_OP_ANY_RESULTS,
        .build = build_while,
    },
    {
        .name = "assert",
        .flags = OP_EFFECT,
        TAKES(1),
        .operands = "condition",
        .summary = "Fails the job with the message if an element is false. It "
                   "gives no value.",
        PARAMS({ "message", ATTR_TEXT }),
        .build = build_assert,
    },
    {
        .name = "trim",
        .flags = OP_GIVES_VIEW,
        TAKES(2),
        .operands = "x, count",
        .summary = "The first count elements along the axis, whose size then "
                   "depends on data.",
        PARAMS({ "axis", ATTR_AXIS, PRESET(0) }),
        .build = build_trim,
    },
    {
        .name = "shape_of",
        TAKES(1),
        .operands = "x",
        .summary = "The sizes of x as a vector of i64, including those that "
                   "depend on data.",
        .build = build_shape_of,
    },
    { 0 },
};

/* SPDX-License-Identifier: MIT */
/* Adds nodes and sizes to a graph, and records the error if one is invalid. */
#include "compiler/ir/build.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "compiler/ir/region.h"

static enum accel_status no_graph(const char *what)
{
    return error_set(ACCEL_ERROR_INVALID, "%s: the graph is NULL", what);
}

struct accel_value *graph_fail(struct accel_graph *graph,
                               enum accel_status status)
{
    graph->failure = status;
    snprintf(graph->message, sizeof(graph->message), "%s", accel_last_error());
    return NULL;
}

/* The caller passed in the result of a failed call, or an invalid argument. */
static void repeat_failure(struct accel_graph *graph, const char *who,
                           const char *what)
{
    if (graph->failure != ACCEL_OK) {
        error_set(graph->failure, "%s", graph->message);
    } else {
        graph_fail(graph, error_set(ACCEL_ERROR_INVALID, "%s: %s", who, what));
    }
}

enum accel_status graph_status(const struct accel_graph *graph,
                               const struct accel_value *node)
{
    if (node) {
        return ACCEL_OK;
    }
    return graph ? graph->failure : ACCEL_ERROR_INVALID;
}

enum accel_status accel_graph_set_scope(struct accel_graph *graph,
                                        const char *name)
{
    if (!graph) {
        return no_graph("scope");
    }
    graph->scope = name ? arena_string(&graph->arena, name) : NULL;
    return name && !graph->scope ? ACCEL_ERROR_NO_MEMORY : ACCEL_OK;
}

static bool check_dim(struct accel_graph *graph, const char *who, accel_dim dim)
{
    if (dim == ACCEL_DIM_INVALID) {
        repeat_failure(graph, who, "a size is ACCEL_DIM_INVALID");
        return false;
    }
    if (!dim_is_valid(&graph->dims, dim)) {
        graph_fail(graph, error_set(ACCEL_ERROR_INVALID,
                                    "%s: %" PRId64 " is no size of this graph",
                                    who, dim));
        return false;
    }
    return true;
}

static accel_dim dim_result(struct accel_graph *graph, accel_dim dim)
{
    if (dim == ACCEL_DIM_INVALID) {
        graph_fail(graph, error_last_status());
    }
    return dim;
}

static accel_dim add_symbol(struct accel_graph *graph, const char *name,
                            struct dim_range range)
{
    if (!name || !*name) {
        error_set(ACCEL_ERROR_INVALID, "symbol: it needs a name");
        return ACCEL_DIM_INVALID;
    }
    if (range.min < 0 || range.min > range.max || range.max >= DIM_LIMIT) {
        error_set(ACCEL_ERROR_INVALID,
                  "symbol \"%s\": %" PRId64 " to %" PRId64
                  " is not a range between 0 and 2^62",
                  name, range.min, range.max);
        return ACCEL_DIM_INVALID;
    }
    name = arena_string(&graph->arena, name);
    return name ? dim_symbol(&graph->dims, name, range) : ACCEL_DIM_INVALID;
}

accel_dim accel_graph_symbol(struct accel_graph *graph, const char *name,
                             int64_t min, int64_t max)
{
    if (!graph) {
        no_graph("symbol");
        return ACCEL_DIM_INVALID;
    }
    return dim_result(graph,
                      add_symbol(graph, name, (struct dim_range){ min, max }));
}

static accel_dim apply(struct accel_graph *graph,
                       accel_dim (*operation)(struct dim_table *, accel_dim,
                                              accel_dim),
                       accel_dim a, accel_dim b)
{
    if (!graph) {
        no_graph("size");
        return ACCEL_DIM_INVALID;
    }
    if (!check_dim(graph, "size", a) || !check_dim(graph, "size", b)) {
        return ACCEL_DIM_INVALID;
    }
    return dim_result(graph, operation(&graph->dims, a, b));
}

accel_dim accel_dim_add(struct accel_graph *graph, accel_dim a, accel_dim b)
{
    return apply(graph, dim_add, a, b);
}

accel_dim accel_dim_sub(struct accel_graph *graph, accel_dim a, accel_dim b)
{
    return apply(graph, dim_sub, a, b);
}

accel_dim accel_dim_mul(struct accel_graph *graph, accel_dim a, accel_dim b)
{
    return apply(graph, dim_mul, a, b);
}

accel_dim accel_dim_div(struct accel_graph *graph, accel_dim a, accel_dim b)
{
    return apply(graph, dim_div, a, b);
}

accel_dim accel_dim_min(struct accel_graph *graph, accel_dim a, accel_dim b)
{
    return apply(graph, dim_min, a, b);
}

accel_dim accel_dim_max(struct accel_graph *graph, accel_dim a, accel_dim b)
{
    return apply(graph, dim_max, a, b);
}

enum accel_dtype accel_value_dtype(const struct accel_value *value)
{
    return value ? value->dtype : 0;
}

unsigned accel_value_rank(const struct accel_value *value)
{
    return value ? value->rank : 0;
}

accel_dim accel_value_dim(const struct accel_value *value, int axis)
{
    if (!value) {
        return ACCEL_DIM_INVALID;
    }

    struct accel_value draft = *value;

    return draft_check_axis(&draft, value->rank, &axis) ? value->shape[axis]
                                                        : ACCEL_DIM_INVALID;
}

bool draft_open(struct accel_graph *graph, struct accel_value *draft)
{
    if (!graph) {
        no_graph(draft->op->name);
        return false;
    }
    draft->graph = graph;
    draft->scope = graph->scope;
    for (unsigned i = 0; i < draft->input_count; i++) {
        if (!draft->inputs[i]) {
            repeat_failure(graph, node_name(draft).text, "an operand is NULL");
            return false;
        }
        if (draft->inputs[i]->graph != graph) {
            draft_invalid(draft, "operand %u belongs to another graph", i);
            return false;
        }
    }
    return true;
}

bool draft_check_dim(struct accel_value *draft, accel_dim dim)
{
    return dim_is_valid(node_dims(draft), dim) ||
           check_dim(draft->graph, node_name(draft).text, dim);
}

bool draft_set_shape(struct accel_value *draft, unsigned rank,
                     const accel_dim *shape)
{
    if (rank > ACCEL_MAX_RANK) {
        graph_fail(draft->graph, node_error(draft, ACCEL_ERROR_UNSUPPORTED,
                                            "a rank of %u is more than %d",
                                            rank, ACCEL_MAX_RANK));
        return false;
    }
    if (rank > 0 && !shape) {
        draft_invalid(draft, "the shape is NULL");
        return false;
    }
    draft->rank = rank;
    for (unsigned i = 0; i < rank; i++) {
        if (!draft_check_dim(draft, shape[i])) {
            return false;
        }
        draft->shape[i] = shape[i];
    }
    return true;
}

bool draft_check_axis(struct accel_value *draft, unsigned rank, int *axis)
{
    if (*axis < -(int)rank || *axis >= (int)rank) {
        draft_invalid(draft, "there is no axis %d in a rank of %u", *axis,
                      rank);
        return false;
    }
    if (*axis < 0) {
        *axis += rank;
    }
    return true;
}

static enum accel_status check_result(const struct accel_value *node)
{
    if (node->op->flags & OP_EFFECT) {
        return ACCEL_OK;
    }
    if (!node->dtype) {
        return node_invalid(node, "it needs an element type for its result");
    }
    if (!accel_dtype_size(node->dtype)) {
        return node_invalid(node, "%d is not an element type", node->dtype);
    }
    for (unsigned i = 0; i < node->rank; i++) {
        TRY(node_require(node, 0, node->shape[i], "a size is negative"));
    }
    if (node_bytes(node) == ACCEL_DIM_INVALID) {
        return node_error(node, ACCEL_ERROR_UNSUPPORTED, "%s: %s",
                          node_shape_text(node).text, accel_last_error());
    }
    return ACCEL_OK;
}

static enum accel_status append_node(struct accel_value *draft)
{
    struct accel_graph *graph = draft->graph;

    TRY(node_check_declared(draft));
    if (!(draft->op->flags & OP_GIVEN_SHAPE)) {
        draft->rank = 0;
    }
    TRY(draft->op->infer(draft));
    TRY(check_result(draft));
    TRY(node_check_scope(draft));

    struct accel_value *node = arena_copy(&graph->arena, draft, sizeof(*draft));

    if (!node) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    node->id = graph->nodes.count;
    node->inputs = arena_copy(&graph->arena, draft->inputs,
                              draft->input_count * sizeof(*draft->inputs));
    if (draft->data) {
        node->data = arena_copy(&graph->arena, draft->data, draft->data_size);
    }
    if (!node->inputs || (draft->data && !node->data)) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    node_follow(node, graph_node_before(graph, NULL));
    return array_push(&graph->nodes, &node);
}

struct accel_value *graph_add(struct accel_graph *graph,
                              struct accel_value *draft)
{
    if (!draft_open(graph, draft)) {
        return NULL;
    }

    size_t guards = graph->guards.count, tensors = graph->tensors.count;
    size_t nodes = graph->nodes.count;
    enum accel_status status = append_node(draft);

    if (status != ACCEL_OK) {
        graph->nodes.count = nodes;
        graph->guards.count = guards;
        graph->tensors.count = tensors;
        return graph_fail(graph, status);
    }
    return graph_node_before(graph, NULL);
}

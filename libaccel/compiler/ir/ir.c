/* SPDX-License-Identifier: MIT */
/* Creates, copies and frees graphs, and answers queries about their nodes. */
#include "compiler/ir/ir.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/region.h"

enum accel_status accel_graph_create(struct accel_graph **graph)
{
    REQUIRE(graph);
    *graph = calloc(1, sizeof(**graph));
    return *graph ? ACCEL_OK : error_no_memory();
}

void accel_graph_destroy(struct accel_graph *graph)
{
    if (!graph) {
        return;
    }
    accel_graph_destroy(graph->init);
    free(graph->nodes.items);
    free(graph->tensors.items);
    free(graph->guards.items);
    dim_table_free(&graph->dims);
    arena_free(&graph->arena);
    free(graph);
}

static enum accel_status copy_contents(struct accel_graph *copy,
                                       const struct accel_graph *graph)
{
    TRY(dim_table_copy(&copy->dims, &graph->dims));
    TRY(array_append(&copy->tensors, graph->tensors.items,
                     graph->tensors.count));
    TRY(array_append(&copy->guards, graph->guards.items, graph->guards.count));
    for_each_node(node, graph) {
        struct accel_value *new_node =
            arena_copy(&copy->arena, node, sizeof(*node));
        struct accel_value **inputs =
            arena_zeroed(&copy->arena, node->input_count, sizeof(*inputs));

        if (!new_node || !inputs) {
            return ACCEL_ERROR_NO_MEMORY;
        }
        new_node->graph = copy;
        new_node->inputs = inputs;
        for (unsigned i = 0; i < node->input_count; i++) {
            inputs[i] = copy->nodes.items[node->inputs[i]->id];
        }
        new_node->placement = NULL;
        node_follow(new_node, graph_node_before(copy, NULL));
        TRY(array_push(&copy->nodes, &new_node));
    }
    for_each_node(new_node, copy) {
        if (new_node->fused_into) {
            new_node->fused_into = copy->nodes.items[new_node->fused_into->id];
        }
    }
    copy->first_pass = graph->first_pass;
    if (graph->init) {
        TRY(graph_copy(graph->init, &copy->init));
        TRY(graph_own_data(copy->init));
    }
    return ACCEL_OK;
}

enum accel_status graph_copy(const struct accel_graph *graph,
                             struct accel_graph **copy)
{
    TRY(accel_graph_create(copy));

    enum accel_status status = copy_contents(*copy, graph);

    if (status != ACCEL_OK) {
        accel_graph_destroy(*copy);
        *copy = NULL;
    }
    return status;
}

static bool own_string(struct accel_graph *graph, const char **string)
{
    return !*string || (*string = arena_string(&graph->arena, *string));
}

enum accel_status graph_own_data(struct accel_graph *graph)
{
    bool ok = true;

    for (size_t i = 0; i < graph->dims.symbols.count; i++) {
        ok = ok && own_string(graph, &graph->dims.symbols.items[i].name);
    }
    for (size_t i = 0; i < graph->guards.count; i++) {
        ok = ok && own_string(graph, &graph->guards.items[i].message);
    }
    for (size_t i = 0; i < graph->tensors.count; i++) {
        ok = ok && own_string(graph, &graph->tensors.items[i].name);
    }
    for_each_node(node, graph) {
        ok = ok && own_string(graph, &node->scope) &&
             own_string(graph, &node->label);
        if (ok && node->data) {
            node->data = arena_copy(&graph->arena, node->data, node->data_size);
            ok = node->data != NULL;
        }
    }
    return ok ? ACCEL_OK : ACCEL_ERROR_NO_MEMORY;
}

void graph_analyse(struct accel_graph *graph)
{
    size_t id = 0, epoch = 0;

    for_each_node(node, graph) {
        node->id = id++;
        node->uses = 0;
        node->written = false;
        node->epoch = epoch;
        node_follow(node, graph_node_before(graph, node));
        for (unsigned i = 0; i < node->input_count; i++) {
            node->inputs[i]->uses++;
        }
        if (node->op->flags & OP_WRITES_INPUT) {
            node_base(node->inputs[0])->written = true;
            epoch++;
        }
    }
}

struct accel_value *node_base(const struct accel_value *node)
{
    return node_is(node, OP_VIEW) ? node->inputs[0]
                                  : (struct accel_value *)node;
}

bool node_is_mutable(const struct accel_value *node)
{
    return node_base(node)->written;
}

bool node_reads_mutable(const struct accel_value *node)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        if (node_is_mutable(node->inputs[i])) {
            return true;
        }
    }
    return false;
}

bool node_can_sink(const struct accel_value *node,
                   const struct accel_value *later)
{
    return node->region == later->region &&
           (node->epoch == later->epoch || !node_reads_mutable(node));
}

accel_dim node_elements(const struct accel_value *node)
{
    return dim_product(node_dims(node), node->rank, node->shape);
}

accel_dim node_bytes(const struct accel_value *node)
{
    return dim_mul(node_dims(node), node_elements(node),
                   accel_dtype_size(node->dtype));
}

bool node_has_shape(const struct accel_value *node, unsigned rank,
                    const accel_dim *shape)
{
    return node->rank == rank &&
           memcmp(node->shape, shape, rank * sizeof(*shape)) == 0;
}

struct dim_text node_shape_text(const struct accel_value *node)
{
    return shape_text(node_dims(node), node->rank, node->shape);
}

struct node_name node_name(const struct accel_value *node)
{
    const char *scope = node->op->flags & OP_NAMED ? node->data : node->scope;
    struct node_name name;

    if (scope) {
        snprintf(name.text, sizeof(name.text), "%s \"%.128s\"", node->op->name,
                 scope);
    } else {
        snprintf(name.text, sizeof(name.text), "%s", node->op->name);
    }
    return name;
}

enum accel_status node_error(const struct accel_value *node,
                             enum accel_status status, const char *format, ...)
{
    char cause[ERROR_MESSAGE_SIZE];
    va_list args;

    va_start(args, format);
    vsnprintf(cause, sizeof(cause), format, args);
    va_end(args);
    return error_set(status, "%s: %s", node_name(node).text, cause);
}

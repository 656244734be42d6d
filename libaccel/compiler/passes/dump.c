/* SPDX-License-Identifier: MIT */
/* Keeps intermediate values, for a launch to write to files. */
#include "compiler/passes/dump.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/ir/region.h"

/* Weights would swamp the rest, so an input must be asked for by number. */
static bool matches(const char *pattern, const struct accel_value *node,
                    size_t number)
{
    const char *scope = node->scope ? node->scope : "";
    char name[ERROR_MESSAGE_SIZE];

    snprintf(name, sizeof(name), "%%%zu", number);
    if (strcmp(pattern, name) == 0) {
        return true;
    }
    if (node_is(node_base(node), OP_INPUT)) {
        return false;
    }
    snprintf(name, sizeof(name), "%s:%s", scope, node->op->name);
    return fnmatch(pattern, scope, 0) == 0 || fnmatch(pattern, name, 0) == 0;
}

/* A file holds one value for each launch, of a shape that the host knows. */
static bool can_dump(const struct accel_value *node)
{
    return !(node->op->flags & OP_EFFECT) && !node->region &&
           !node_is(node, OP_VARIABLE) && !node_is_sized_by_data(node);
}

static enum accel_status add_dump(struct accel_graph *graph,
                                  struct accel_value *node, size_t number)
{
    char name[ERROR_MESSAGE_SIZE];

    snprintf(name, sizeof(name), "%zu-%s%s%s", number, node->op->name,
             node->scope ? "-" : "", node->scope ? node->scope : "");
    graph->scope = node->scope;
    /* NumPy has no bf16 and no FP8; f32 holds all their values. */
    if (dtype_is_float(node->dtype) && node->dtype != ACCEL_F32 &&
        node->dtype != ACCEL_F16) {
        node = accel_graph_cast(graph, node, ACCEL_F32);
    }
    TRY(accel_graph_output(graph, name, node));
    graph->tensors.items[graph->tensors.count - 1].dumped = true;
    return ACCEL_OK;
}

enum accel_status graph_add_dumps(struct accel_graph *graph,
                                  const char *patterns, size_t *count)
{
    size_t node_count = graph->nodes.count, size = strlen(patterns) + 1;
    struct accel_value **nodes = arena_copy(&graph->arena, graph->nodes.items,
                                            node_count * sizeof(*nodes));
    char *list = arena_string(&graph->arena, patterns);

    if (!nodes || !list) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    if (graph->first_pass > 0) {
        return error_set(ACCEL_ERROR_INVALID,
                         "dump: the graph has been through the slice pass or "
                         "a later one; use it as it was built");
    }
    for (char *comma = list; (comma = strchr(comma, ',')); comma++) {
        *comma = '\0';
    }
    /*
     * Each dump directly follows its value, before any write can change a view.
     */
    graph->nodes.count = 0;
    for (size_t i = 0; i < node_count; i++) {
        const char *pattern = list;

        TRY(array_push(&graph->nodes, &nodes[i]));
        while (pattern < list + size &&
               !(*pattern && matches(pattern, nodes[i], i))) {
            pattern += strlen(pattern) + 1;
        }
        if (pattern < list + size && can_dump(nodes[i])) {
            TRY(add_dump(graph, nodes[i], i));
            ++*count;
        }
    }
    return ACCEL_OK;
}

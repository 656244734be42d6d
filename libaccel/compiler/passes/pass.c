/* SPDX-License-Identifier: MIT */
/* Runs a pass, and carries out the removals that it asked for. */
#include "compiler/passes/pass.h"

#include <stdlib.h>

#include "compiler/ir/build.h"

void rewrite_remove(struct rewrite *rewrite, struct accel_value *node)
{
    rewrite->removed[node->id] = true;
    rewrite->progress = true;
}

void rewrite_replace(struct rewrite *rewrite, struct accel_value *node,
                     struct accel_value *other)
{
    rewrite->replacements[node->id] = other;
    rewrite_remove(rewrite, node);
}

void rewrite_inputs(struct rewrite *rewrite, struct accel_value *node)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        while (rewrite->replacements[node->inputs[i]->id]) {
            node->inputs[i] = rewrite->replacements[node->inputs[i]->id];
        }
    }
}

void *rewrite_table(struct rewrite *rewrite, size_t entry_size)
{
    return arena_zeroed(&rewrite->arena, rewrite->graph->nodes.count + 1,
                        entry_size);
}

enum accel_status rewrite_keep(struct rewrite *rewrite,
                               struct accel_value *node)
{
    return array_push(&rewrite->order, &node);
}

struct accel_value *rewrite_add(struct rewrite *rewrite, const struct op *op,
                                struct accel_value *input,
                                const struct accel_value *like)
{
    struct accel_graph *graph = rewrite->graph;
    struct accel_value draft = {
        .graph = graph,
        .id = graph->nodes.count,
        .op = op,
        .inputs = arena_copy(&graph->arena, &input, sizeof(input)),
        .input_count = input != NULL,
    };

    if (like) {
        draft.scope = like->scope;
        draft.dtype = like->dtype;
        node_shape_like(&draft, like);
    }

    struct accel_value *node = arena_copy(&graph->arena, &draft, sizeof(draft));

    if (!draft.inputs || !node || rewrite_keep(rewrite, node) != ACCEL_OK) {
        return NULL;
    }
    return node;
}

static enum accel_status sweep(struct rewrite *rewrite)
{
    struct accel_graph *graph = rewrite->graph;
    size_t kept = 0;

    if (rewrite->order.count > 0) {
        graph->nodes.count = 0;
        TRY(array_append(&graph->nodes, rewrite->order.items,
                         rewrite->order.count));
    }
    for_each_node(node, graph) {
        if (!rewrite->removed[node->id]) {
            rewrite_inputs(rewrite, node);
            graph->nodes.items[kept++] = node;
        }
    }
    graph->nodes.count = kept;
    graph_analyse(graph);
    return ACCEL_OK;
}

enum accel_status pass_run(const struct pass *pass, struct accel_graph *graph,
                           const struct target *target)
{
    struct rewrite rewrite = { .graph = graph, .pass = pass, .target = target };
    enum accel_status status = ACCEL_ERROR_NO_MEMORY;

    rewrite.replacements =
        rewrite_table(&rewrite, sizeof(*rewrite.replacements));
    rewrite.removed = rewrite_table(&rewrite, sizeof(*rewrite.removed));
    if (rewrite.replacements && rewrite.removed) {
        status = pass->run(&rewrite);
    }
    if (status == ACCEL_OK && rewrite.progress) {
        status = sweep(&rewrite);
    }
    free(rewrite.order.items);
    arena_free(&rewrite.arena);
    return status;
}

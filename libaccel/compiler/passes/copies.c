/* SPDX-License-Identifier: MIT */
/* Removes a copy if its users can read the original in place. */
#include "compiler/passes/pass.h"

static enum accel_status run(struct rewrite *rewrite)
{
    bool *layout_matters = arena_zeroed(
        &rewrite->arena, rewrite->graph->nodes.count, sizeof(*layout_matters));

    if (!layout_matters) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    /*
     * Visit users first, so that their needs propagate through a chain of
     * copies.
     */
    for_each_node_reverse(node, rewrite->graph) {
        bool matters = node->op->flags & OP_NEEDS_LAYOUT;

        if (node_is(node, OP_COPIES) && !node_reads_mutable(node) &&
            (!layout_matters[node->id] || !node_is(node->inputs[0], OP_VIEW))) {
            rewrite_replace(rewrite, node, node->inputs[0]);
            matters = layout_matters[node->id];
        }
        for (unsigned i = 0; i < node->input_count; i++) {
            layout_matters[node->inputs[i]->id] |= matters;
        }
    }
    return ACCEL_OK;
}

const struct pass pass_copies = { "copies", run };

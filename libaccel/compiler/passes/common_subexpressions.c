/* SPDX-License-Identifier: MIT */
/* Replaces a node by an earlier one that computes the same value. */
#include "compiler/passes/pass.h"

#include <stdlib.h>

struct finder {
    struct intern_table seen;
    ARRAY(char) key;
};

static enum accel_status add_to_key(struct finder *finder, const void *data,
                                    size_t size)
{
    return array_append(&finder->key, data, size);
}

static enum accel_status make_key(struct finder *finder,
                                  const struct accel_value *node)
{
    /*
     * A view reads nothing: it shows whatever its base holds when it is used.
     */
    bool timed = !node_is(node, OP_VIEW) && node_reads_mutable(node);
    const uint64_t head[] = { (uintptr_t)node->op,
                              node->dtype,
                              node->rank,
                              node->input_count,
                              timed ? node->epoch : 0,
                              (uintptr_t)node->region };

    finder->key.count = 0;
    TRY(add_to_key(finder, head, sizeof(head)));
    TRY(add_to_key(finder, node->shape, node->rank * sizeof(*node->shape)));
    TRY(add_to_key(finder, node->attr, sizeof(node->attr)));
    TRY(add_to_key(finder, node->inputs,
                   node->input_count * sizeof(*node->inputs)));
    return add_to_key(finder, node->data, node->data_size);
}

static enum accel_status merge(struct rewrite *rewrite, struct finder *finder)
{
    for_each_node(node, rewrite->graph) {
        size_t first = node->id;

        if (node->op->flags & (OP_EFFECT | OP_NAMED | OP_COLLECTIVE) ||
            node->written) {
            continue;
        }
        rewrite_inputs(rewrite, node);
        TRY(make_key(finder, node));
        TRY(intern(&finder->seen, finder->key.items, finder->key.count,
                   &first));
        if (first != node->id) {
            rewrite_replace(rewrite, node, rewrite->graph->nodes.items[first]);
        }
    }
    return ACCEL_OK;
}

static enum accel_status run(struct rewrite *rewrite)
{
    struct finder finder = { 0 };
    enum accel_status status = merge(rewrite, &finder);

    intern_free(&finder.seen);
    free(finder.key.items);
    return status;
}

const struct pass pass_common_subexpressions = { "common-subexpressions", run };

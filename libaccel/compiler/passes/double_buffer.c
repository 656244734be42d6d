/* SPDX-License-Identifier: MIT */
/*
 * In a loop, prefetches an input's tile into SRAM by DMA if several packets
 * read it. The DMA engine runs one iteration ahead of the readers, and fills
 * the other half of the tile's double buffer. A tile that is read only once
 * stays where it is, since a copy would only add traffic.
 */
#include "compiler/passes/pass.h"

struct readers {
    const struct accel_value *first;
    bool several;
    struct accel_value *copy;
};

static bool is_input_slice(const struct accel_value *node)
{
    return node_is(node, OP_VIEW) &&
           dim_is_per_round(node_dims(node), node->attr[VIEW_OFFSET]);
}

static enum accel_status run(struct rewrite *rewrite)
{
    struct readers *readers = rewrite_table(rewrite, sizeof(*readers));

    if (!readers) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    for_each_node(node, rewrite->graph) {
        const struct accel_value *packet =
            node->fused_into ? node->fused_into : node;

        for (unsigned i = 0; i < node->input_count; i++) {
            struct readers *of = &readers[node->inputs[i]->id];

            of->several |= of->first && of->first != packet;
            of->first = packet;
        }
    }
    for_each_node(node, rewrite->graph) {
        for (unsigned i = 0; i < node->input_count; i++) {
            struct accel_value *copy = readers[node->inputs[i]->id].copy;

            node->inputs[i] = copy ? copy : node->inputs[i];
        }
        TRY(rewrite_keep(rewrite, node));
        if (is_input_slice(node) && readers[node->id].several) {
            readers[node->id].copy = rewrite_add(rewrite, &op_copy, node, node);
            if (!readers[node->id].copy) {
                return ACCEL_ERROR_NO_MEMORY;
            }
            rewrite->progress = true;
        }
    }
    return ACCEL_OK;
}

const struct pass pass_double_buffer = { "double-buffer", run };

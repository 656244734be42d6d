/* SPDX-License-Identifier: MIT */
/*
 * Moves the nodes that depend only on constants to the initialisation graph.
 * The device runs that each time the recipe is loaded. Its results are never
 * stored, since a fault in one run would then spoil all later ones.
 */
#include "compiler/passes/pass.h"

#include <string.h>

/*
 * A folded result stays in HBM, so above this size it may not exceed its
 * inputs.
 */
#define SMALL_BYTES 65536

struct facts {
    bool known;
    /* A node that cannot be folded reads it. */
    bool wanted;
};

static bool is_known(const struct facts *facts, const struct accel_value *node)
{
    accel_dim bytes = node_bytes(node);
    int64_t room = SMALL_BYTES;

    if (node->op->flags & (OP_EFFECT | OP_NAMED | OP_COLLECTIVE) ||
        !dim_is_number(bytes) || node->fused_into || node->placement) {
        return false;
    }
    /* An op in a region may fail on its constants, and yet never run. */
    if (node->written || node->region) {
        return false;
    }
    /* An empty tensor has a known size even if its shape has a symbol. */
    for (unsigned axis = 0; axis < node->rank; axis++) {
        if (!dim_is_number(node->shape[axis])) {
            return false;
        }
    }
    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        if (!dim_is_number(node->attr[i])) {
            return false;
        }
    }
    for (unsigned i = 0; i < node->input_count; i++) {
        accel_dim input = node_bytes(node_base(node->inputs[i]));

        if (!facts[node->inputs[i]->id].known) {
            return false;
        }
        room = input > room ? input : room;
    }
    return bytes <= room || node_is(node, OP_VIEW | OP_STORED);
}

static bool is_folded(const struct facts *facts, const struct accel_value *node)
{
    return facts[node->id].known && facts[node->id].wanted &&
           !node_is(node, OP_STORED | OP_IMMEDIATE);
}

/* Cuts a copy of the graph down to the folded nodes and what they need. */
static enum accel_status make_init(struct accel_graph *init,
                                   const struct facts *facts,
                                   const struct target *target)
{
    size_t count = init->nodes.count, kept = 0;

    init->tensors.count = init->guards.count = init->first_pass = 0;
    dim_table_free(&init->dims);
    init->dims = (struct dim_table){ 0 };
    for (size_t id = 0; id < count; id++) {
        if (is_folded(facts, init->nodes.items[id])) {
            TRY(accel_graph_output(init, "folded", init->nodes.items[id]));
        }
    }
    for_each_node(node, init) {
        if (node->id >= count || facts[node->id].known) {
            init->nodes.items[kept++] = node;
        }
    }
    init->nodes.count = kept;
    graph_analyse(init);
    TRY(pass_run(&pass_dead_code, init, target));
    return graph_own_data(init);
}

static enum accel_status fold(struct rewrite *rewrite,
                              const struct facts *facts)
{
    struct accel_graph *graph = rewrite->graph, *init;
    int64_t outputs = 0;

    TRY(graph_copy(graph, &init));

    enum accel_status status = make_init(init, facts, rewrite->target);

    if (status != ACCEL_OK) {
        accel_graph_destroy(init);
        return status;
    }
    graph->init = init;
    for_each_node(node, graph) {
        if (is_folded(facts, node)) {
            node->op = &op_folded;
            node->input_count = 0;
            node->data = NULL;
            node->data_size = 0;
            memset(node->attr, 0, sizeof(node->attr));
            node->attr[FOLDED_OUTPUT] = outputs++;
        }
    }
    rewrite->progress = true;
    graph_analyse(graph);
    return pass_dead_code.run(rewrite);
}

static enum accel_status run(struct rewrite *rewrite)
{
    struct facts *facts = rewrite_table(rewrite, sizeof(*facts));
    bool any = false;

    if (!facts) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    /* The graph has been folded already. */
    if (rewrite->graph->init) {
        return ACCEL_OK;
    }
    for_each_node(node, rewrite->graph) {
        bool known = is_known(facts, node);

        facts[node->id].known = known;
        for (unsigned i = 0; i < node->input_count && !known; i++) {
            const struct accel_value *base = node_base(node->inputs[i]);

            facts[base->id].wanted = true;
            any |= is_folded(facts, base);
        }
    }
    return any ? fold(rewrite, facts) : ACCEL_OK;
}

const struct pass pass_fold_constants = { "fold-constants", run };

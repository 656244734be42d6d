/* SPDX-License-Identifier: MIT */
/*
 * If a variable of an inner loop, or the result of a case, only ends up in a
 * variable of an enclosing loop, the two become one. That saves a copy in each
 * iteration, and lets the inner region update the value in place.
 */
#include "compiler/ir/region.h"
#include "compiler/passes/pass.h"

/* The graph is visited backward, so "next" is the nearest later node. */
struct facts {
    /* For a variable: the id of the next node that reads or writes it. */
    size_t next_touch;
    /* Its last use, if that is an assign to a variable that may replace it. */
    struct accel_value *handover;
    /* For a case's result: the id of the end of the case that assigns it. */
    size_t assigned_until;
    /* For a marker that opens a region: the ids of the next and last markers.
     */
    size_t region_end, statement_end;
};

static void note_marker(struct facts *facts, const struct accel_value *marker)
{
    const struct accel_value *opener =
        region_after(graph_node_before(marker->graph, marker));

    facts[opener->id].region_end = marker->id;
    facts[opener->id].statement_end = node_is(marker, OP_OPENS_REGION)
                                          ? facts[marker->id].statement_end
                                          : marker->id;
}

static bool is_handover(const struct facts *facts,
                        const struct accel_value *assign)
{
    const struct accel_value *outer = assign->inputs[0];
    const struct accel_value *inner = assign->inputs[1];

    return node_is(inner, OP_VARIABLE) && inner->written &&
           inner->region == assign->region && !facts[inner->id].next_touch &&
           outer->input_count && outer->id < inner->id;
}

/* Whether no path from this assign to the handover needs the outer value. */
static bool may_overwrite(struct facts *facts, const struct accel_value *assign)
{
    const struct accel_value *result = assign->inputs[0];
    const struct accel_value *value = assign->inputs[1];
    struct facts *own = &facts[result->id];
    const struct accel_value *outer = own->handover->inputs[0];
    size_t needed_at = facts[outer->id].next_touch;

    if (!assign->region || assign->region->region != result->region ||
        (value != outer && node_base(value) == outer)) {
        return false;
    }

    const struct facts *branch = &facts[assign->region->id];

    if (!own->assigned_until) {
        own->assigned_until = branch->statement_end;
        return needed_at == own->handover->id;
    }
    return own->assigned_until == branch->statement_end &&
           needed_at > branch->region_end;
}

static void note_assign(struct facts *facts, struct accel_value *assign)
{
    const struct accel_value *variable = assign->inputs[0];

    if (facts[variable->id].handover && !variable->input_count &&
        !may_overwrite(facts, assign)) {
        facts[variable->id].handover = NULL;
    }
    if (is_handover(facts, assign)) {
        facts[assign->inputs[1]->id].handover = assign;
    }
}

static void share(struct rewrite *rewrite, const struct facts *facts,
                  struct accel_value *inner)
{
    const struct accel_value *handover = facts[inner->id].handover;
    struct accel_value *outer = handover->inputs[0];

    /* An inner loop must start from the outer value, and be its only user. */
    if (!inner->input_count || (inner->inputs[0] == outer &&
                                facts[outer->id].next_touch == handover->id)) {
        rewrite_replace(rewrite, inner, outer);
    }
}

static bool is_assign(const struct accel_value *node)
{
    return node_is(node, OP_WRITES_INPUT) &&
           node_is(node->inputs[0], OP_VARIABLE);
}

static enum accel_status run(struct rewrite *rewrite)
{
    struct facts *facts = rewrite_table(rewrite, sizeof(*facts));

    if (!facts) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    for_each_node_reverse(node, rewrite->graph) {
        if (node_is(node, OP_CLOSES_REGION)) {
            note_marker(facts, node);
        } else if (is_assign(node)) {
            note_assign(facts, node);
        } else if (facts[node->id].handover) {
            share(rewrite, facts, node);
        }
        for (unsigned i = 0; !node_is(node, OP_VIEW) && i < node->input_count;
             i++) {
            facts[node_base(node->inputs[i])->id].next_touch = node->id;
        }
    }
    for_each_node(node, rewrite->graph) {
        rewrite_inputs(rewrite, node);
        if (is_assign(node) && node->inputs[0] == node->inputs[1]) {
            rewrite_remove(rewrite, node);
        }
    }
    return ACCEL_OK;
}

const struct pass pass_share_variables = { "share-variables", run };

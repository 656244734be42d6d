/* SPDX-License-Identifier: MIT */
/*
 * Applies the rules of rules.c, in one walk over the graph. A node is matched
 * after its inputs have been rewritten, so one rule can prepare for another.
 *
 * The graph's list is built again during the walk. Old nodes keep their old ids
 * until the end, and the use counts are kept current.
 */
#include "compiler/passes/algebraic/rules.h"

#include "compiler/ir/layout.h"
#include "compiler/passes/pass.h"

/* What the users of a node need of a value that replaces it. */
enum {
    NEEDS_DENSE = 1 << 0,
    NEEDS_OWN_MEMORY = 1 << 1,
};

struct walk {
    struct rewrite *rewrite;
    const struct parsed_rule *rules;
    size_t rule_count;
    /* For each old node. */
    uint8_t *needs;
    bool changed;
};

/*
 * Adds or removes a use of each input, and continues with any input that gains
 * its first use or loses its last.
 */
static void count_inputs(const struct accel_value *node, bool used)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        struct accel_value *input = node->inputs[i];

        if (used ? input->uses++ == 0 : --input->uses == 0) {
            count_inputs(input, used);
        }
    }
}

static void hold_variables(const struct match *match, int uses)
{
    /* The variables from t on stand for casts that are part of the match. */
    for (unsigned i = 0; i < VAR_T; i++) {
        if (match->nodes[i]) {
            match->nodes[i]->uses += uses;
        }
    }
}

/* As count_inputs(), but it stops at the variables, so it takes constant time.
 */
static void count_match(const struct accel_value *node,
                        const struct match *match, bool used)
{
    hold_variables(match, 1);
    count_inputs(node, used);
    hold_variables(match, -1);
}

/* Whether only @root needs the ops of the match. */
static bool is_whole(const struct pattern *search, const struct match *match,
                     const struct accel_value *root)
{
    bool whole = true;

    count_match(root, match, false);
    for (unsigned i = VARIABLE_COUNT; i < search->term_count; i++) {
        const struct accel_value *node = match->nodes[i];

        whole &= !node || node == root || !node->input_count || !node->uses;
    }
    count_match(root, match, true);
    return whole;
}

static bool is_whole_view(const struct accel_value *node)
{
    struct layout layout = layout_of(node);

    return layout_is_whole(&layout);
}

/* Gives @value the shape of @node, and whatever else its users rely on. */
static struct accel_value *adapt(const struct walk *walk,
                                 const struct accel_value *node,
                                 struct accel_value *value)
{
    unsigned needs = walk->needs[node->id];

    if (value && !node_has_shape(value, node->rank, node->shape)) {
        value =
            accel_graph_broadcast(node->graph, value, node->rank, node->shape);
    }
    if (value && (node_is_mutable(value) ||
                  (needs & NEEDS_DENSE && !is_whole_view(value)) ||
                  (needs & NEEDS_OWN_MEMORY && node_is(value, OP_VIEW)))) {
        value = graph_add_copy(node->graph, value);
    }
    return value;
}

static enum accel_status apply(struct walk *walk, struct accel_value *node,
                               const struct parsed_rule *rule,
                               const struct match *match)
{
    struct accel_graph *graph = node->graph;
    struct accel_value *value;

    graph->scope = node->scope;
    value =
        adapt(walk, node,
              pattern_build(graph, &rule->replace, match, node->dtype, true));
    TRY(graph_status(graph, value));
    if (value->uses == 0) {
        count_match(value, match, true);
    }
    value->uses += node->uses;
    count_match(node, match, false);
    walk->rewrite->replacements[node->id] = value;
    walk->changed = true;
    return ACCEL_OK;
}

/* Makes @node read the base of the view that is this input. */
static void skip_view(struct walk *walk, struct accel_value *node,
                      unsigned input)
{
    struct accel_value *view = node->inputs[input];

    node->inputs[input] = node_base(view);
    if (--view->uses > 0) {
        node_base(view)->uses++;
    }
    walk->changed = true;
}

static void update_inputs(struct walk *walk, struct accel_value *node)
{
    struct accel_value **inputs = node->inputs;

    for (unsigned i = 0; i < node->input_count; i++) {
        struct accel_value *other = walk->rewrite->replacements[inputs[i]->id];

        inputs[i] = other ? other : inputs[i];
    }
    /* adapt() has seen to it that the inner view covers all of its base. */
    if (node_is(node, OP_VIEW) && node_is(inputs[0], OP_VIEW)) {
        skip_view(walk, node, 0);
    }
    /* StableHLO broadcasts each scalar, which would hide it from the passes. */
    for (unsigned i = 0; node->op->compute && i < node->input_count; i++) {
        const struct accel_value *other = inputs[node->input_count - 1 - i];

        if (other != inputs[i] && node_is(inputs[i], OP_VIEW) &&
            node_is(node_base(inputs[i]), OP_IMMEDIATE) &&
            node_has_shape(other, node->rank, node->shape)) {
            skip_view(walk, node, i);
        }
    }
}

static enum accel_status visit(struct walk *walk, struct accel_value *node)
{
    bool exact = walk->rewrite->target->exact;
    struct match match;

    update_inputs(walk, node);
    for (size_t i = 0; node->op->expand && node->uses && i < walk->rule_count;
         i++) {
        const struct parsed_rule *rule = &walk->rules[i];
        unsigned flags = rule->rule->flags;

        if (!(exact && flags & INEXACT) && rule_matches(rule, node, &match) &&
            (!(flags & WHOLE) || is_whole(&rule->search, &match, node))) {
            return apply(walk, node, rule, &match);
        }
    }
    return array_push(&node->graph->nodes, &node);
}

static enum accel_status run(struct rewrite *rewrite)
{
    struct accel_graph *graph = rewrite->graph;
    size_t count = graph->nodes.count;
    const char *scope = graph->scope;
    struct accel_value **nodes =
        arena_copy(&rewrite->arena, graph->nodes.items, count * sizeof(*nodes));
    struct walk walk = { rewrite,
                         .needs = rewrite_table(rewrite, sizeof(uint8_t)) };

    if (!nodes || !walk.needs) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    TRY(rules_get(&walk.rules, &walk.rule_count));
    for_each_node(node, graph) {
        for (unsigned i = 0;
             node_is(node, OP_NEEDS_LAYOUT) && i < node->input_count; i++) {
            walk.needs[node->inputs[i]->id] |=
                node_is(node, OP_VIEW) ? NEEDS_DENSE : NEEDS_OWN_MEMORY;
        }
    }
    graph->nodes.count = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(visit(&walk, nodes[i]));
    }
    graph->scope = scope;
    if (!walk.changed) {
        return ACCEL_OK;
    }
    graph_analyse(graph);
    return pass_run(&pass_dead_code, graph, rewrite->target);
}

const struct pass pass_algebraic = { "algebraic", run };

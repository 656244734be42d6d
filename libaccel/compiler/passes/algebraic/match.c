/* SPDX-License-Identifier: MIT */
/*
 * Matches the left side of a rule against a node. The time that this takes
 * depends on the rule, and not on the graph.
 */
#include "compiler/passes/algebraic/rules.h"

#include <math.h>

#include "compiler/ir/layout.h"

/* A term that is still to be matched, and those that come after it. */
struct goal {
    unsigned term;
    struct accel_value *node;
    /* The type that the node must have, or zero. */
    enum accel_dtype dtype;
    const struct goal *next;
};

struct matcher {
    const struct parsed_rule *rule;
    const struct accel_value *root;
    struct match *match;
};

struct accel_value *node_unbroadcast(struct accel_value *node)
{
    struct accel_value *base = node_base(node);

    if (base == node || base->rank > node->rank || base->dtype != node->dtype) {
        return node;
    }

    struct layout view = layout_of(node), whole = layout_of(base);
    bool same = view.offset == 0;

    for (unsigned dim = 0; same && dim < node->rank; dim++) {
        same = view.stride[dim] == whole.stride[dim] &&
               (whole.size[dim] == 1 || view.size[dim] == whole.size[dim]);
    }
    return same ? base : node;
}

/* A number is compared as a program would write it in the scalar's type. */
static bool is_number(const struct accel_value *node, double wanted)
{
    double value;

    return node_number(node, &value) && dtype_round(node->dtype, &wanted) &&
           double_bits(value) == double_bits(wanted);
}

static bool is_length(const struct accel_value *node, accel_dim length)
{
    double value;

    return node->op->is_size
               ? node->attr[0] == length
               : node_number(node, &value) && dim_is_number(length) &&
                     value == (double)length;
}

static bool solve(const struct matcher *m, const struct goal *goal);

static bool solve_operands(const struct matcher *m, const struct term *term,
                           struct accel_value *node, bool swapped,
                           const struct goal *next)
{
    struct goal goals[FORMULA_MAX_OPERANDS];

    for (unsigned i = node->input_count; i-- > 0; next = &goals[i]) {
        /* The first of three operands is a select's condition. */
        bool any = node_is(node, OP_CONVERTS) || node->op->compares ||
                   (i == 0 && node->input_count == 3);

        goals[i] = (struct goal){ term->operands[i], node->inputs[i ^ swapped],
                                  any ? 0 : node->dtype, next };
    }
    return solve(m, next);
}

static bool solve_reduction(const struct matcher *m, const struct term *term,
                            struct accel_value *node, const struct goal *next)
{
    static const enum accel_reduction kinds[] = {
        [AXIS_SUM] = ACCEL_REDUCE_SUM,
        [AXIS_MEAN] = ACCEL_REDUCE_MEAN,
        [AXIS_MAX] = ACCEL_REDUCE_MAX,
    };
    struct match *match = m->match;
    int before = match->axis;

    if (!node_is(node, OP_REDUCES) ||
        node->attr[REDUCE_KIND] != kinds[term_axis_op(term)]) {
        return false;
    }

    int axis = (int)layout_dim(node, node->attr[REDUCE_AXIS]);
    accel_dim length = node_inner_dim(node->inputs[0], axis);

    if (before >= 0 && (axis != before || length != match->length)) {
        return false;
    }
    match->axis = axis;
    match->length = length;
    if (solve_operands(m, term, node, false, next)) {
        return true;
    }
    match->axis = before;
    return false;
}

static bool solve_cast(const struct matcher *m, const struct term *term,
                       struct accel_value *node, const struct goal *next)
{
    /* The second operand of like() stands for the cast itself. */
    const struct goal type = { term->operands[1], node, 0, next };

    return node_is(node, OP_CONVERTS) &&
           (!term->dtype || term->dtype == node->dtype) &&
           solve_operands(m, term, node, false, term->dtype ? next : &type);
}

static bool solve_term(const struct matcher *m, const struct term *term,
                       struct accel_value *node, const struct goal *next)
{
    if (term->kind == TERM_VARIABLE) {
        return solve(m, next);
    }
    if (term->kind == TERM_NUMBER) {
        return is_number(node, term->real) && solve(m, next);
    }
    /* The replacement runs where the root does, after any write or in a loop.
     */
    if (node != m->root &&
        (node_reads_mutable(node) || node->region != m->root->region)) {
        return false;
    }
    if (term->kind == TERM_CAST) {
        return solve_cast(m, term, node, next);
    }
    if (term->op == node->op) {
        return solve_operands(m, term, node, false, next) ||
               (node->op->commutes &&
                solve_operands(m, term, node, true, next));
    }
    if (term_axis_op(term) == AXIS_LENGTH) {
        return m->match->axis >= 0 && is_length(node, m->match->length) &&
               solve(m, next);
    }
    return term_axis_op(term) >= 0 && term_axis_op(term) < AXIS_LENGTH &&
           solve_reduction(m, term, node, next);
}

static bool variable_fits(const struct match *match, enum variable variable)
{
    const struct accel_value *node = match->nodes[variable];
    double value;

    switch (variable) {
    case VAR_X:
        /* Looking through a broadcast must not have shortened the axis. */
        return match->axis < 0 ||
               ((int)node->rank > match->axis &&
                node_inner_dim(node, match->axis) == match->length);
    case VAR_C:
    case VAR_D:
        return node_number(node, &value);
    case VAR_W:
    case VAR_B:
        return match->axis == 0 && node_has_shape(node, 1, &match->length);
    case VAR_P:
        return node->op->factors;
    default:
        return true;
    }
}

static bool meets_conditions(const struct matcher *m)
{
    for (unsigned i = 0; i < VARIABLE_COUNT; i++) {
        if (m->match->nodes[i] && !variable_fits(m->match, i)) {
            return false;
        }
    }
    return !m->rule->rule->condition || m->rule->rule->condition(m->match);
}

/* Matches all remaining goals, or else leaves the match as it was. */
static bool solve(const struct matcher *m, const struct goal *goal)
{
    if (!goal) {
        return meets_conditions(m);
    }

    const struct term *term = &m->rule->search.terms[goal->term];
    struct accel_value *node = node_unbroadcast(goal->node);
    struct accel_value **bound = &m->match->nodes[goal->term];

    if (goal->dtype && node->dtype != goal->dtype) {
        return false;
    }
    if (*bound) {
        return *bound == node && solve(m, goal->next);
    }
    *bound = node;
    if (solve_term(m, term, node, goal->next)) {
        return true;
    }
    *bound = NULL;
    return false;
}

bool rule_matches(const struct parsed_rule *rule, struct accel_value *root,
                  struct match *match)
{
    const struct term *top = &rule->search.terms[rule->search.result];

    if (!(top->kind == TERM_CAST ? node_is(root, OP_CONVERTS)
                                 : top->op == root->op) ||
        !(rule->rule->types >> root->dtype & 1)) {
        return false;
    }
    *match = (struct match){ .axis = -1 };
    return solve(&(struct matcher){ rule, root, match },
                 &(struct goal){ rule->search.result, root });
}

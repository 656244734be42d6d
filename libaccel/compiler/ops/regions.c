/* SPDX-License-Identifier: MIT */
/*
 * The markers of regions, and the variables that carry values out of them:
 *
 *     begin_case %i equals=0 ... next_case equals=1 ... otherwise ... end_case
 *     begin_while ... do %condition ... end_while
 */
#include "compiler/backend/control.h"
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "compiler/ir/region.h"

static enum accel_status infer_variable(struct accel_value *node)
{
    return node->input_count ? node_check_same_type(node, node->inputs[0], node)
                             : ACCEL_OK;
}

/* Its operand, if it has one, is its initial value. */
const struct op op_variable = {
    .name = "variable",
    .flags = OP_VARIABLE | OP_GIVEN_SHAPE | OP_NEEDS_LAYOUT,
    TAKES_BETWEEN(0, 1),
    .infer = infer_variable,
    .lower = lower_moves,
    .destination = destination_is_result,
};

static enum accel_status infer_assign(struct accel_value *node)
{
    const struct accel_value *variable = node->inputs[0];

    if (variable->op != &op_variable) {
        return node_invalid(node, "%s is no variable",
                            node_name(variable).text);
    }
    if (node_base(node->inputs[1]) == variable) {
        return node_invalid(node, "the value is part of the variable");
    }
    /* It has memory only from its first use on, which a loop would repeat. */
    for (const struct accel_value *region = graph_open_region(node->graph);
         region && region != variable->region; region = region->region) {
        if (!variable->input_count &&
            (region->op == &op_begin_while || region->op == &op_do)) {
            return node_invalid(node, "a variable that a loop changes needs "
                                      "an initial value");
        }
    }
    return node_check_same_type(node, node->inputs[1], variable);
}

const struct op op_assign = {
    .name = "assign",
    .flags = OP_EFFECT | OP_WRITES_INPUT,
    TAKES(2),
    .infer = infer_assign,
    .lower = lower_moves,
    .destination = destination_is_first_input,
};

static enum accel_status check_depth(struct accel_value *node)
{
    unsigned depth = 0;

    for (const struct accel_value *region = graph_open_region(node->graph);
         region; region = region->region) {
        depth++;
    }
    if (depth == REGION_MAX_DEPTH) {
        return node_error(node, ACCEL_ERROR_UNSUPPORTED,
                          "regions nest at most %d deep", REGION_MAX_DEPTH);
    }
    return ACCEL_OK;
}

static const struct op *open_op(const struct accel_value *node)
{
    const struct accel_value *region = graph_open_region(node->graph);

    return region ? region->op : NULL;
}

static enum accel_status check_follows(const struct accel_value *node,
                                       bool follows, const char *what)
{
    return follows ? ACCEL_OK : node_invalid(node, "it must follow %s", what);
}

static struct statement *innermost(const struct program *program)
{
    return &program->statements.items[program->statements.count - 1];
}

static enum accel_status begin_statement(struct program *program,
                                         const struct accel_value *node)
{
    TRY(control_barrier(program, node));

    const struct statement statement = {
        .marker = node,
        .first_task = program->tasks.count,
        .next_label = control_new_label(program),
        .end_label = control_new_label(program),
    };

    return array_push(&program->statements, &statement);
}

static enum accel_status end_statement(struct program *program,
                                       const struct accel_value *node)
{
    TRY(control_label(program, node, innermost(program)->end_label));
    program->statements.count--;
    return ACCEL_OK;
}

#define OPENS (OP_EFFECT | OP_FENCE | OP_OPENS_REGION)
#define CLOSES (OP_EFFECT | OP_FENCE | OP_CLOSES_REGION)
#define EQUALS \
    .attrs[CASE_EQUALS] = { "equals", ATTR_NUMBER, NULL, INT32_MIN, INT32_MAX }

static enum accel_status infer_begin_case(struct accel_value *node)
{
    TRY(check_depth(node));
    return node_check_loadable(node, node->inputs[0]);
}

/* A branch that is skipped leaves the index in its register for the next. */
static enum accel_status test_index(struct program *program,
                                    const struct accel_value *node)
{
    return control_jump_unless(program, node, node->attr[CASE_EQUALS],
                               innermost(program)->next_label);
}

static enum accel_status lower_begin_case(struct program *program,
                                          const struct accel_value *node)
{
    TRY(control_load(program, node, EVERY_ENGINE, node->inputs[0]));
    TRY(begin_statement(program, node));
    return test_index(program, node);
}

const struct op op_begin_case = {
    .name = "begin_case",
    .flags = OPENS,
    TAKES(1),
    EQUALS,
    .infer = infer_begin_case,
    .lower = lower_begin_case,
};

static enum accel_status infer_branch(struct accel_value *node)
{
    return check_follows(
        node, open_op(node) == &op_begin_case || open_op(node) == &op_next_case,
        "begin_case or next_case");
}

static enum accel_status lower_branch(struct program *program,
                                      const struct accel_value *node)
{
    struct statement *statement = innermost(program);

    TRY(control_barrier(program, node));
    TRY(control_jump(program, node, statement->end_label));
    TRY(control_label(program, node, statement->next_label));
    statement->next_label = control_new_label(program);
    return node->op == &op_next_case ? test_index(program, node) : ACCEL_OK;
}

const struct op op_next_case = {
    .name = "next_case",
    .flags = CLOSES | OP_OPENS_REGION,
    EQUALS,
    .infer = infer_branch,
    .lower = lower_branch,
};

const struct op op_otherwise = {
    .name = "otherwise",
    .flags = CLOSES | OP_OPENS_REGION,
    .infer = infer_branch,
    .lower = lower_branch,
};

static enum accel_status infer_end_case(struct accel_value *node)
{
    return check_follows(node, open_op(node) == &op_otherwise, "otherwise");
}

static enum accel_status lower_end_case(struct program *program,
                                        const struct accel_value *node)
{
    TRY(control_barrier(program, node));
    return end_statement(program, node);
}

const struct op op_end_case = {
    .name = "end_case",
    .flags = CLOSES,
    .infer = infer_end_case,
    .lower = lower_end_case,
};

static enum accel_status lower_begin_while(struct program *program,
                                           const struct accel_value *node)
{
    TRY(begin_statement(program, node));
    return control_label(program, node, innermost(program)->next_label);
}

const struct op op_begin_while = {
    .name = "begin_while",
    .flags = OPENS,
    .infer = check_depth,
    .lower = lower_begin_while,
};

static enum accel_status infer_do(struct accel_value *node)
{
    TRY(check_follows(node, open_op(node) == &op_begin_while, "begin_while"));
    return node_check_condition(node, node->inputs[0]);
}

static enum accel_status lower_do(struct program *program,
                                  const struct accel_value *node)
{
    TRY(control_load(program, node, EVERY_ENGINE, node->inputs[0]));
    TRY(control_barrier(program, node));
    return control_jump_unless(program, node, true,
                               innermost(program)->end_label);
}

const struct op op_do = {
    .name = "do",
    .flags = CLOSES | OP_OPENS_REGION,
    TAKES(1),
    .infer = infer_do,
    .lower = lower_do,
};

static enum accel_status infer_end_while(struct accel_value *node)
{
    return check_follows(node, open_op(node) == &op_do, "do");
}

static enum accel_status lower_end_while(struct program *program,
                                         const struct accel_value *node)
{
    const struct statement *loop = innermost(program);

    TRY(control_end_iteration(program, node, loop->marker, loop->first_task));
    TRY(control_jump(program, node, loop->next_label));
    return end_statement(program, node);
}

const struct op op_end_while = {
    .name = "end_while",
    .flags = CLOSES,
    .infer = infer_end_while,
    .lower = lower_end_while,
};

/* SPDX-License-Identifier: MIT */
/*
 * Checks that the chip makes, and sizes that it reads from data. Every engine
 * makes a check, so no later op starts unless the check has passed.
 */
#include <string.h>

#include "compiler/backend/control.h"
#include "compiler/backend/packet.h"
#include "compiler/ir/call.h"

static enum accel_status infer_check(struct accel_value *node)
{
    return node_check_condition(node, node->inputs[0]);
}

static enum accel_status lower_check(struct program *program,
                                     const struct accel_value *node)
{
    TRY(control_load(program, node, EVERY_ENGINE, node->inputs[0]));
    return control_check(program, node, EVERY_ENGINE,
                         (struct control_check){
                             .loaded = true,
                             .low = true,
                             .high = true,
                             .message = node->data,
                             .message_size = node->data_size,
                         });
}

/* Fails the job if its operand is false. Its data is the message. */
const struct op op_check = {
    .name = "check",
    .flags = OP_EFFECT | OP_FENCE | OP_DATA,
    TAKES(1),
    .infer = infer_check,
    .lower = lower_check,
};

static enum accel_status infer_require(struct accel_value *node)
{
    return ACCEL_OK;
}

static enum accel_status lower_require(struct program *program,
                                       const struct accel_value *node)
{
    return control_check(program, node, EVERY_ENGINE,
                         (struct control_check){
                             .value = node->attr[REQUIRE_LOW],
                             .low = INT64_MIN,
                             .high = node->attr[REQUIRE_HIGH],
                             .message = node->data,
                             .message_size = node->data_size,
                         });
}

/* A guard on sizes that depend on data. */
const struct op op_require = {
    .name = "require",
    .flags = OP_EFFECT | OP_FENCE | OP_DATA,
    .attrs[REQUIRE_LOW] = { "low", ATTR_SIZE },
    .attrs[REQUIRE_HIGH] = { "high", ATTR_SIZE },
    .infer = infer_require,
    .lower = lower_require,
};

static enum accel_status infer_define_size(struct accel_value *node)
{
    const struct dim_table *dims = node_dims(node);
    accel_dim size = node->attr[DEFINED_SIZE];

    if (dim_is_number(size) || dim_expr(dims, size)->kind != EXPR_DATA ||
        dim_is_per_round(dims, size) || dim_entry(dims, size)->source) {
        return node_invalid(node, "%s is not a new size of the form data(...)",
                            dim_text(dims, size).text);
    }
    /* The node's own memory holds the size, once that has been checked. */
    node->dtype = ACCEL_I64;
    return node_check_loadable(node, node->inputs[0]);
}

/* A packet that uses the size reads this node's memory, and so waits for it. */
static enum accel_status lower_define_size(struct program *program,
                                           const struct accel_value *node)
{
    static const char message[] = "a size from data is outside its bounds";
    struct layout cell = layout_of(node);
    struct packet packet;

    if (program->loop) {
        return node_invalid(node, "it is inside a loop over tiles");
    }
    TRY(control_load(program, node, QNPU_ENGINE_TPC, node->inputs[0]));
    TRY(control_check(
        program, node, QNPU_ENGINE_TPC,
        (struct control_check){
            .loaded = true,
            .high = dim_expr(node_dims(node), node->attr[DEFINED_SIZE])->a,
            .message = message,
            .message_size = strlen(message),
        }));

    struct qnpu_store *store = packet_begin(
        &packet, program, node, QNPU_ENGINE_TPC, QNPU_OP_STORE, sizeof(*store));

    packet_set_address(&packet, &store->addr, &cell, ACCESS_WRITE);
    packet_set_register(&packet, &store->value, CONDITION_REGISTER);
    return packet_end(&packet);
}

const struct op op_define_size = {
    .name = "define_size",
    .flags = OP_EFFECT | OP_FENCE,
    TAKES(1),
    .attrs[DEFINED_SIZE] = { "size", ATTR_SIZE },
    .infer = infer_define_size,
    .lower = lower_define_size,
};

accel_dim accel_dim_from_value(struct accel_graph *graph,
                               struct accel_value *value, accel_dim bound)
{
    struct accel_value draft = { .op = &op_define_size, INPUTS(value) };

    if (!draft_open(graph, &draft) || !draft_check_dim(&draft, bound)) {
        return ACCEL_DIM_INVALID;
    }
    if (dim_range(&graph->dims, bound).max < 0) {
        draft_invalid(&draft, "the bound %s is negative",
                      dim_text(&graph->dims, bound).text);
        return ACCEL_DIM_INVALID;
    }
    draft.inputs[0] = graph_make_loadable(graph, value);
    draft.attr[DEFINED_SIZE] = dim_new_data(&graph->dims, bound);
    return graph_add(graph, &draft) ? draft.attr[DEFINED_SIZE]
                                    : ACCEL_DIM_INVALID;
}

/* SPDX-License-Identifier: MIT */
/* The graph's inputs and outputs, and writes to its inputs. */
#include <string.h>

#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "compiler/ir/region.h"

static enum accel_status declare(struct accel_value *node)
{
    struct accel_graph *graph = node->graph;

    if (!node->data || !*(const char *)node->data) {
        return error_set(ACCEL_ERROR_INVALID, "%s: it needs a name",
                         node->op->name);
    }

    struct graph_tensor tensor = {
        .name = arena_string(&graph->arena, node->data),
        .dtype = node->dtype,
        .bytes = dim_upper_bound(&graph->dims, node_bytes(node)),
        .rank = node->rank,
    };
    bool bounded = tensor.bytes != ACCEL_DIM_INVALID;

    for (unsigned axis = 0; axis < node->rank; axis++) {
        tensor.shape[axis] = dim_upper_bound(&graph->dims, node->shape[axis]);
        bounded &= tensor.shape[axis] != ACCEL_DIM_INVALID;
    }
    if (node_is_sized_by_data(node) && !node->input_count) {
        return node_invalid(node, "its shape depends on data");
    }
    if (node_is_sized_by_data(node) && !bounded) {
        return node_error(node, ACCEL_ERROR_UNSUPPORTED, "%s",
                          accel_last_error());
    }
    node->attr[TENSOR_NUMBER] = graph->tensors.count;
    return tensor.name ? array_push(&graph->tensors, &tensor)
                       : ACCEL_ERROR_NO_MEMORY;
}

const struct op op_input = {
    .name = "input",
    .flags = OP_NAMED | OP_GIVEN_SHAPE | OP_INPUT,
    .infer = declare,
};

struct accel_value *accel_graph_input(struct accel_graph *graph,
                                      const char *name, enum accel_dtype dtype,
                                      unsigned rank, const accel_dim *shape)
{
    struct accel_value draft = {
        .op = &op_input,
        .dtype = dtype,
        .data = name,
        .data_size = name ? strlen(name) + 1 : 0,
    };

    if (!draft_open(graph, &draft) || !draft_set_shape(&draft, rank, shape)) {
        return NULL;
    }
    return graph_add(graph, &draft);
}

static enum accel_status infer_output(struct accel_value *node)
{
    if (graph_open_region(node->graph)) {
        return node_invalid(node, "it is inside a region; make the value a "
                                  "result of that region");
    }
    node->dtype = node->inputs[0]->dtype;
    node_shape_like(node, node->inputs[0]);
    return declare(node);
}

static enum accel_status lower_output(struct program *program,
                                      const struct accel_value *node)
{
    struct layout value = layout_of(node->inputs[0]);
    const struct storage *from = program_storage(program, value.base);

    if (from->kind == STORAGE_TENSOR &&
        from->index == program_storage(program, node)->index) {
        return ACCEL_OK;
    }
    return lower_copy(program, node, layout_of(node), value);
}

const struct op op_output = {
    .name = "output",
    .flags = OP_NAMED | OP_EFFECT,
    TAKES(1),
    .infer = infer_output,
    .lower = lower_output,
    .destination = destination_is_result,
};

enum accel_status accel_graph_output(struct accel_graph *graph,
                                     const char *name,
                                     struct accel_value *value)
{
    struct accel_value draft = {
        .op = &op_output,
        INPUTS(value),
        .data = name,
        .data_size = name ? strlen(name) + 1 : 0,
    };

    return graph_status(graph, graph_add(graph, &draft));
}

enum accel_status node_check_destination(const struct accel_value *node)
{
    struct layout dst = layout_of(node->inputs[0]);

    if (dst.base->op != &op_input) {
        return node_invalid(node,
                            "only an input or a view of one can be written, "
                            "not the result of %s",
                            node_name(dst.base).text);
    }
    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        if (dst.size[dim] != 1 && dst.stride[dim] == 0 &&
            node_elements(node->inputs[0]) != 0) {
            return node_invalid(node, "a broadcast view cannot be written");
        }
    }
    for (unsigned i = 1; i < node->input_count; i++) {
        if (node_base(node->inputs[i]) == dst.base) {
            return node_invalid(
                node, "operand %u is part of the destination; copy it first",
                i);
        }
    }
    return ACCEL_OK;
}

struct accel_value *graph_separate(struct accel_graph *graph,
                                   struct accel_value *x,
                                   const struct accel_value *dst)
{
    return x && node_base(x) == node_base(dst) ? graph_add_copy(graph, x) : x;
}

static enum accel_status infer_store(struct accel_value *node)
{
    const struct accel_value *dst = node->inputs[0];

    TRY(node_check_destination(node));
    return node_check_broadcast(node, node->inputs[1], dst->rank, dst->shape);
}

const struct op op_store = {
    .name = "store",
    .flags = OP_EFFECT | OP_WRITES_INPUT,
    TAKES(2),
    .infer = infer_store,
    .lower = lower_moves,
    .link = link_broadcast,
    .destination = destination_is_first_input,
};

enum accel_status accel_graph_store(struct accel_graph *graph,
                                    struct accel_value *dst,
                                    struct accel_value *value)
{
    struct accel_value draft = { .op = &op_store, INPUTS(dst, value) };

    if (!draft_open(graph, &draft)) {
        return graph_status(graph, NULL);
    }
    draft.inputs[1] = graph_separate(graph, value, dst);
    return graph_status(graph, graph_add(graph, &draft));
}

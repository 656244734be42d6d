/* SPDX-License-Identifier: MIT */
/* Tracks the region of each node, and checks what a node may use. */
#include "compiler/ir/region.h"

#include <string.h>

#include "compiler/ir/build.h"

static bool is_visible(const struct accel_value *node)
{
    const struct accel_value *region = graph_open_region(node->graph);

    while (region && region != node->region) {
        region = region->region;
    }
    return region == node->region;
}

static enum accel_status visit_sizes(const struct accel_value *node,
                                     dim_visitor *visit, void *opaque)
{
    const struct dim_table *dims = node_dims(node);

    for (unsigned axis = 0; axis < node->rank; axis++) {
        TRY(dim_visit_data(dims, node->shape[axis], visit, opaque));
    }
    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        enum attr_kind kind = node->op->attrs[i].kind;
        unsigned count = kind == ATTR_SIZES ? node->rank : kind == ATTR_SIZE;

        for (unsigned j = i; j < i + count; j++) {
            TRY(dim_visit_data(dims, node->attr[j], visit, opaque));
        }
    }
    return ACCEL_OK;
}

static enum accel_status stop(void *opaque, accel_dim atom)
{
    return ACCEL_ERROR_INVALID;
}

bool node_is_sized_by_data(const struct accel_value *node)
{
    return node_dims(node)->data_count &&
           visit_sizes(node, stop, NULL) != ACCEL_OK;
}

static enum accel_status check_size(void *opaque, accel_dim atom)
{
    const struct accel_value *draft = opaque;
    const struct accel_value *source =
        dim_entry(node_dims(draft), atom)->source;

    if (source && is_visible(source)) {
        return ACCEL_OK;
    }
    return node_invalid(
        draft, "the size %s %s", dim_text(node_dims(draft), atom).text,
        source ? "belongs to a region that has ended" : "has not been defined");
}

enum accel_status node_check_scope(const struct accel_value *draft)
{
    struct dim_table *dims = node_dims(draft);

    for (unsigned i = 0; i < draft->input_count; i++) {
        if (draft->inputs[i]->region && !is_visible(draft->inputs[i])) {
            return node_invalid(draft,
                                "operand %u, %s, belongs to a region that has "
                                "ended; make it a result of that region",
                                i, node_name(draft->inputs[i]).text);
        }
    }
    if (draft->op == &op_define_size) {
        return dim_visit_data(dims,
                              dim_expr(dims, draft->attr[DEFINED_SIZE])->a,
                              check_size, (void *)draft);
    }
    return dims->data_count ? visit_sizes(draft, check_size, (void *)draft)
                            : ACCEL_OK;
}

void node_follow(struct accel_value *node, const struct accel_value *before)
{
    node->region = region_after(before);
    if (node->op->flags & OP_CLOSES_REGION) {
        node->region = node->region->region;
    }
    node->block = (before ? before->block : 0) + !!(node->op->flags & OP_FENCE);
    if (node->op == &op_define_size) {
        dim_entry(node_dims(node), node->attr[DEFINED_SIZE])->source = node;
    }
}

enum accel_status graph_check_closed(const struct accel_graph *graph)
{
    const struct accel_value *region = graph_open_region(graph);

    return region ? node_invalid(region, "its region has no end") : ACCEL_OK;
}

/* Graph text lists a node's requirements just before it. */
static bool was_just_required(const struct accel_graph *graph, accel_dim low,
                              accel_dim high)
{
    const struct accel_value *node = graph_node_before(graph, NULL);

    for (unsigned i = 0; i < 4 * NODE_ATTRS && node && node->op == &op_require;
         i++, node = graph_node_before(graph, node)) {
        if (node->attr[REQUIRE_LOW] == low &&
            node->attr[REQUIRE_HIGH] == high) {
            return true;
        }
    }
    return false;
}

enum accel_status graph_add_requirement(struct accel_graph *graph,
                                        accel_dim low, accel_dim high,
                                        const char *message)
{
    struct accel_value draft = {
        .op = &op_require,
        .attr = { [REQUIRE_LOW] = low, [REQUIRE_HIGH] = high },
        .data = message,
        .data_size = strlen(message),
    };

    if (graph->lists_requirements || was_just_required(graph, low, high)) {
        return ACCEL_OK;
    }
    return graph_status(graph, graph_add(graph, &draft));
}

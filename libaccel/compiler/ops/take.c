/* SPDX-License-Identifier: MIT */
/* The gather ops take and take_rows, and searchsorted. */
#include <string.h>

#include "compiler/ops/indexed.h"

enum {
    SOURCE,
    INDICES
};

enum {
    TAKE_BOUNDS
};

static enum accel_status infer_same_rows(struct accel_value *node)
{
    const struct accel_value *a = node->inputs[0], *b = node->inputs[1];

    if (a->rank == 0) {
        return node_invalid(node, "a scalar has no rows");
    }
    if (a->rank != b->rank ||
        memcmp(a->shape, b->shape, (a->rank - 1) * sizeof(accel_dim)) != 0) {
        return node_invalid(node, "%s and %s have different rows",
                            node_shape_text(a).text, node_shape_text(b).text);
    }
    node_shape_like(node, b);
    return ACCEL_OK;
}

static enum accel_status infer_take(struct accel_value *node)
{
    node->dtype = node->inputs[SOURCE]->dtype;
    TRY(node_check_integer(node, node->inputs[INDICES]));
    return infer_same_rows(node);
}

static enum accel_status lower_take(struct program *program,
                                    const struct accel_value *node)
{
    struct indexed_launch launch = {
        &kernel_indexed,
        { layout_of(node->inputs[SOURCE]), layout_of(node->inputs[INDICES]),
          layout_of(node) },
        .has_columns = node->rank > node->inputs[INDICES]->rank,
        .written = INDEXED_ROWS,
        .action = QNPU_INDEX_GATHER,
        .bounds = node->attr[TAKE_BOUNDS],
    };

    return lower_indexed_launch(program, node, &launch);
}

const struct op op_take = {
    .name = "take",
    TAKES(2),
    .operands = "x, indices",
    .summary = "x[..., indices[..., j]], along the last axis. An index that is "
               "out of range fails the job, gives zero (skip), or is clamped. "
               "With wrap, a negative one counts from the end.",
    .attrs[TAKE_BOUNDS] = BOUNDS_ATTR(FAIL),
    .infer = infer_take,
    .lower = lower_take,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

struct accel_value *accel_graph_take(struct accel_graph *graph,
                                     struct accel_value *x,
                                     struct accel_value *indices)
{
    return graph_take(graph, x, indices, QNPU_BOUNDS_FAIL);
}

static enum accel_status infer_take_rows(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[SOURCE];

    TRY(check_table_and_indices(node, x, node->inputs[INDICES]));
    node->dtype = x->dtype;
    node_shape_like(node, x);
    node->shape[x->rank - 2] = node_inner_dim(node->inputs[INDICES], 0);
    return ACCEL_OK;
}

static int link_take_rows(const struct accel_value *node, unsigned input,
                          unsigned axis)
{
    return input == SOURCE && axis == node->rank - 2 ? LINK_WHOLE : (int)axis;
}

const struct op op_take_rows = {
    .name = "take_rows",
    TAKES(2),
    .operands = "x, indices",
    .summary = "x[b, indices[b, t]], for x of [B, R, W] and indices of [B, T]. "
               "bounds is as for take.",
    .attrs[TAKE_BOUNDS] = BOUNDS_ATTR(FAIL),
    .infer = infer_take_rows,
    .lower = lower_take,
    .link = link_take_rows,
};

enum {
    SEARCH_RIGHT
};

static enum accel_status infer_search(struct accel_value *node)
{
    const struct accel_value *sorted = node->inputs[0];
    const struct accel_value *values = node->inputs[1];

    if (sorted->dtype != values->dtype) {
        return node_invalid(node, "it cannot search %s for %s; add a cast",
                            accel_dtype_name(sorted->dtype),
                            accel_dtype_name(values->dtype));
    }
    node->dtype = ACCEL_I64;
    return infer_same_rows(node);
}

static enum accel_status lower_search(struct program *program,
                                      const struct accel_value *node)
{
    struct indexed_launch launch = {
        &kernel_search,
        { layout_of(node->inputs[0]), layout_of(node),
          layout_of(node->inputs[1]) },
        .written = INDEXED_INDICES,
        .action = QNPU_INDEX_GATHER,
        .right = node->attr[SEARCH_RIGHT],
    };

    return lower_indexed_launch(program, node, &launch);
}

static struct accel_value *build_search(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *sorted = call->operands[0], *values = call->operands[1];

    if (sorted->rank != 1 || values->rank == 1) {
        return call_add_node(call);
    }
    return graph_reshape_like(
        graph,
        accel_graph_op(graph, call->draft.op->name,
                       OPERANDS(sorted, graph_flatten(graph, values)),
                       ATTRS({ "right", call->args[SEARCH_RIGHT].integer })),
        values);
}

const struct op op_searchsorted = {
    .name = "searchsorted",
    TAKES(2),
    .operands = "sorted, values",
    .summary = "For each value, the i64 number of elements that precede it in "
               "its row of sorted, which is in the order that sort gives. With "
               "right, equal elements count too. A vector serves all values.",
    .attrs[SEARCH_RIGHT] = { "right", ATTR_BOOL, PRESET(false) },
    .build = build_search,
    .infer = infer_search,
    .lower = lower_search,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

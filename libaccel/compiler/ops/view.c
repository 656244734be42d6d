/* SPDX-License-Identifier: MIT */
/*
 * Views. Each kind is worked out as it is added, to an offset and strides into
 * the node that holds the memory, so a chain of them is one node.
 */
#include <inttypes.h>

#include "compiler/ir/build.h"
#include "compiler/ir/layout.h"

static enum accel_status check_bounds(const struct accel_value *node)
{
    struct dim_table *dims = node_dims(node);
    accel_dim start = node->attr[VIEW_OFFSET], end = dim_add(dims, start, 1);
    accel_dim room = node_elements(node->inputs[0]);

    TRY(node_require(node, 0, start, "the offset is negative"));
    for (unsigned axis = 0; axis < node->rank; axis++) {
        accel_dim stride = node->attr[VIEW_STRIDES + axis];
        accel_dim last = dim_sub(dims, node->shape[axis], 1);

        TRY(node_require(node, 0, stride, "a stride is negative"));
        end = dim_add(dims, end, dim_mul(dims, last, stride));
    }
    /* An empty view may have any offset. */
    if (!dim_is_never_negative(dims, dim_sub(dims, room, end))) {
        end = dim_mul(dims, end, dim_min(dims, node_elements(node), 1));
    }
    return node_require(node, end, room, "it ends past the end of its operand");
}

static enum accel_status infer_view(struct accel_value *node)
{
    if (node->inputs[0]->op == &op_view) {
        return node_invalid(node, "its operand is a view; name that one's");
    }
    node->dtype = node->inputs[0]->dtype;
    return check_bounds(node);
}

const struct op op_view = {
    .name = "view",
    .flags = OP_NEEDS_LAYOUT | OP_GIVEN_SHAPE | OP_VIEW,
    TAKES(1),
    .attrs[VIEW_OFFSET] = { "offset", ATTR_SIZE },
    .attrs[VIEW_STRIDES] = { "strides", ATTR_SIZES },
    .infer = infer_view,
};

/* Only for messages. */
static const struct op op_reshape = { .name = "reshape" };
static const struct op op_transpose = { .name = "transpose" };
static const struct op op_slice = { .name = "slice" };
static const struct op op_broadcast = { .name = "broadcast" };

void view_from_layout(struct accel_value *view, const struct layout *layout)
{
    view->attr[VIEW_OFFSET] = layout->offset;
    for (unsigned axis = 0; axis < view->rank; axis++) {
        unsigned dim = layout_dim(view, axis);

        view->shape[axis] = layout->size[dim];
        view->attr[VIEW_STRIDES + axis] =
            layout->size[dim] == 1 ? 0 : layout->stride[dim];
    }
}

struct accel_value *graph_add_view(struct accel_graph *graph, unsigned rank,
                                   const struct layout *layout)
{
    struct accel_value *base = node_base(layout->base);
    struct accel_value draft = {
        .op = &op_view,
        INPUTS(base),
        .rank = rank,
    };

    view_from_layout(&draft, layout);
    if (node_has_shape(base, rank, draft.shape) && layout_is_whole(layout)) {
        return base;
    }
    return graph_add(graph, &draft);
}

/*
 * Splits the runs of evenly spaced elements in @from into the sizes of @to.
 * False if a new dimension would straddle two runs.
 */
static bool restride(struct layout from, struct layout *to)
{
    struct dim_table *dims = node_dims(from.base);
    accel_dim taken = 1;
    unsigned run = 0;

    layouts_collapse(&from, 1, 0);
    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        to->stride[dim] = 0;
        if (to->size[dim] == 1) {
            continue;
        }
        to->stride[dim] = dim_mul(dims, from.stride[run], taken);
        taken = dim_mul(dims, taken, to->size[dim]);
        if (taken == from.size[run]) {
            taken = 1;
            run++;
        }
    }
    return taken == 1 || dim_product(dims, ACCEL_MAX_RANK, to->size) == 0;
}

static struct layout resized(const struct accel_value *x,
                             const struct accel_value *like)
{
    struct layout layout = layout_of(x);

    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        layout.size[dim] = node_inner_dim(like, dim);
    }
    return layout;
}

struct accel_value *accel_graph_reshape(struct accel_graph *graph,
                                        struct accel_value *x, unsigned rank,
                                        const accel_dim *shape)
{
    struct accel_value draft = { .op = &op_reshape, INPUTS(x) };

    if (!draft_open(graph, &draft) || !draft_set_shape(&draft, rank, shape)) {
        return NULL;
    }
    if (node_elements(&draft) != node_elements(x)) {
        return draft_invalid(
            &draft, "%s and %s differ in their number of elements",
            node_shape_text(x).text, node_shape_text(&draft).text);
    }

    struct layout layout = resized(x, &draft);

    if (!restride(layout_of(x), &layout)) {
        x = graph_add_copy(graph, x);
        if (!x) {
            return NULL;
        }
        layout = resized(x, &draft);
        restride(layout_of(x), &layout);
    }
    return graph_add_view(graph, rank, &layout);
}

struct accel_value *accel_graph_view(struct accel_graph *graph,
                                     struct accel_value *x, accel_dim offset,
                                     unsigned rank, const accel_dim *shape,
                                     const accel_dim *strides)
{
    struct accel_value draft = { .op = &op_view,
                                 INPUTS(x),
                                 .attr[VIEW_OFFSET] = offset };

    if (!draft_open(graph, &draft) || !draft_set_shape(&draft, rank, shape) ||
        !draft_check_dim(&draft, offset)) {
        return NULL;
    }
    if (rank && !strides) {
        return draft_invalid(&draft, "the strides are NULL");
    }
    for (unsigned axis = 0; axis < rank; axis++) {
        if (!draft_check_dim(&draft, strides[axis])) {
            return NULL;
        }
        draft.attr[VIEW_STRIDES + axis] = strides[axis];
    }

    size_t guards = graph->guards.count, nodes = graph->nodes.count;
    enum accel_status status = check_bounds(&draft);
    struct layout layout;

    if (status != ACCEL_OK) {
        graph->guards.count = guards;
        graph->nodes.count = nodes;
        return graph_fail(graph, status);
    }
    x = graph_make_dense(graph, x);
    if (!x) {
        return NULL;
    }
    layout = layout_of(&draft);
    layout.base = node_base(x);
    layout.offset = dim_add(&graph->dims, layout_of(x).offset, offset);
    return graph_add_view(graph, rank, &layout);
}

struct accel_value *accel_graph_transpose(struct accel_graph *graph,
                                          struct accel_value *x, int axis0,
                                          int axis1)
{
    struct accel_value draft = { .op = &op_transpose, INPUTS(x) };

    if (!draft_open(graph, &draft) ||
        !draft_check_axis(&draft, x->rank, &axis0) ||
        !draft_check_axis(&draft, x->rank, &axis1)) {
        return NULL;
    }

    struct layout layout = layout_of(x);

    layout_swap(&layout, layout_dim(x, axis0), layout_dim(x, axis1));
    return graph_add_view(graph, x->rank, &layout);
}

static enum accel_status check_slice(const struct accel_value *draft,
                                     accel_dim size, accel_dim start,
                                     accel_dim count, int64_t step)
{
    struct dim_table *dims = node_dims(draft);

    if (step < 1 || step > INT32_MAX) {
        return node_invalid(
            draft, "the step is %" PRId64 ", not from 1 to 2^31", step);
    }

    /* One past the last element; for an empty slice, one step less. */
    accel_dim end = dim_add(
        dims, start, dim_sub(dims, dim_mul(dims, count, step), step - 1));

    TRY(node_require(draft, 0, start, "the start is negative"));
    TRY(node_require(draft, 0, count, "the count is negative"));
    return node_require(draft, end, size, "it ends past the end of its axis");
}

struct accel_value *accel_graph_slice(struct accel_graph *graph,
                                      struct accel_value *x, int axis,
                                      accel_dim start, accel_dim count,
                                      int64_t step)
{
    struct accel_value draft = { .op = &op_slice, INPUTS(x) };

    if (!draft_open(graph, &draft) ||
        !draft_check_axis(&draft, x->rank, &axis) ||
        !draft_check_dim(&draft, start) || !draft_check_dim(&draft, count)) {
        return NULL;
    }

    size_t guards = graph->guards.count, nodes = graph->nodes.count;
    enum accel_status status =
        check_slice(&draft, x->shape[axis], start, count, step);

    if (status != ACCEL_OK) {
        graph->guards.count = guards;
        graph->nodes.count = nodes;
        return graph_fail(graph, status);
    }

    struct layout layout = layout_of(x);
    unsigned dim = layout_dim(x, axis);

    layout_slice(&layout, dim, start, count);
    layout.stride[dim] = dim_mul(&graph->dims, layout.stride[dim], step);
    return graph_add_view(graph, x->rank, &layout);
}

struct accel_value *accel_graph_broadcast(struct accel_graph *graph,
                                          struct accel_value *x, unsigned rank,
                                          const accel_dim *shape)
{
    struct accel_value draft = { .op = &op_broadcast, INPUTS(x) };

    if (!draft_open(graph, &draft) || !draft_set_shape(&draft, rank, shape)) {
        return NULL;
    }

    enum accel_status status =
        node_check_broadcast(&draft, x, rank, draft.shape);

    if (status != ACCEL_OK) {
        return graph_fail(graph, status);
    }

    struct layout layout = resized(x, &draft);

    return graph_add_view(graph, rank, &layout);
}

/* SPDX-License-Identifier: MIT */
/* The views, by name. Each becomes the primitive op view. */
#include "compiler/ir/call.h"
#include "compiler/ir/layout.h"

static struct accel_value *build_reshape(struct call *call)
{
    return accel_graph_reshape(call->graph, call->operands[0],
                               call->args[0].count, call->args[0].list);
}

static struct accel_value *build_broadcast(struct call *call)
{
    return accel_graph_broadcast(call->graph, call->operands[0],
                                 call->args[0].count, call->args[0].list);
}

static struct accel_value *build_slice(struct call *call)
{
    const struct accel_attr *args = call->args;

    return accel_graph_slice(call->graph, call->operands[0],
                             (int)args[0].integer, args[1].integer,
                             args[2].integer, args[3].integer);
}

/* Checks that @axes has one entry for each of x's axes, all different. */
static enum accel_status check_axes(const struct call *call,
                                    const struct accel_attr *axes, size_t rank)
{
    unsigned seen = 0;

    if (axes->count != call->operands[0]->rank) {
        return node_invalid(&call->draft, "there are %zu %s for %u axes",
                            axes->count, axes->name, call->operands[0]->rank);
    }
    for (size_t i = 0; i < axes->count; i++) {
        if ((uint64_t)axes->list[i] >= rank || seen >> axes->list[i] & 1) {
            return node_invalid(&call->draft,
                                "%s has axis %d twice, or it is not below %zu",
                                axes->name, (int)axes->list[i], rank);
        }
        seen |= 1U << axes->list[i];
    }
    return ACCEL_OK;
}

static struct accel_value *build_transpose(struct call *call)
{
    struct accel_value *x = call->operands[0];
    struct layout from = layout_of(x), to = from;

    BUILD_TRY(call->graph, check_axes(call, &call->args[0], x->rank));
    for (unsigned axis = 0; axis < x->rank; axis++) {
        unsigned dim = layout_dim(x, call->args[0].list[axis]);

        to.size[layout_dim(x, axis)] = from.size[dim];
        to.stride[layout_dim(x, axis)] = from.stride[dim];
    }
    return graph_add_view(call->graph, x->rank, &to);
}

static struct accel_value *build_broadcast_in_dim(struct call *call)
{
    const struct accel_attr *shape = &call->args[0], *axes = &call->args[1];
    struct accel_value *x = call->operands[0], *draft = &call->draft;
    struct layout from = layout_of(x), to = { from.base, from.offset };

    if (!draft_set_shape(draft, shape->count, shape->list)) {
        return NULL;
    }
    BUILD_TRY(call->graph, check_axes(call, axes, draft->rank));
    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        to.size[dim] = node_inner_dim(draft, dim);
    }
    for (unsigned axis = 0; axis < x->rank; axis++) {
        unsigned dim = layout_dim(draft, axes->list[axis]);

        if (x->shape[axis] != 1 && x->shape[axis] != to.size[dim]) {
            return call_invalid(call, "%s does not broadcast to %s",
                                node_shape_text(x).text,
                                node_shape_text(draft).text);
        }
        to.stride[dim] = from.stride[layout_dim(x, axis)];
    }
    return graph_add_view(call->graph, draft->rank, &to);
}

const struct op shape_ops[] = {
    { "reshape", OP_GIVES_VIEW, TAKES(1), .operands = "x",
      .summary = "The elements of x in row-major order, in a new shape.",
      PARAMS({ "shape", ATTR_LIST }), .build = build_reshape },
    { "broadcast", OP_GIVES_VIEW, TAKES(1), .operands = "x",
      .summary = "x broadcast to a shape, as in NumPy.",
      PARAMS({ "shape", ATTR_LIST }), .build = build_broadcast },
    { "broadcast_in_dim", OP_GIVES_VIEW, TAKES(1), .operands = "x",
      .summary = "x broadcast to a shape, in which its axis i is "
                 "broadcast_dimensions[i].",
      PARAMS({ "shape", ATTR_LIST }, { "broadcast_dimensions", ATTR_LIST }),
      .build = build_broadcast_in_dim },
    { "transpose", OP_GIVES_VIEW, TAKES(1), .operands = "x",
      .summary = "Axis i of the result is axis permutation[i] of x.",
      PARAMS({ "permutation", ATTR_LIST }), .build = build_transpose },
    { "slice", OP_GIVES_VIEW, TAKES(1), .operands = "x",
      .summary = "count elements along an axis: those at start, start + step, "
                 "and so on.",
      PARAMS({ "axis", ATTR_AXIS }, { "start", ATTR_SIZE },
             { "count", ATTR_SIZE }, { "step", ATTR_SIZE, PRESET(1) }),
      .build = build_slice },
    { 0 },
};

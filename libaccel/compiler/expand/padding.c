/* SPDX-License-Identifier: MIT */
/* Ops that extend, reverse or overwrite a value at positions that sizes fix. */
#include <string.h>

#include "compiler/expand/formula.h"
#include "compiler/expand/selection.h"

enum {
    ARG_LOW,
    ARG_HIGH,
    ARG_INTERIOR,
    ARG_MODE = ARG_INTERIOR
};

/* A padded axis: @before new elements, @count old ones from @start, @after. */
struct padded_axis {
    accel_dim before, start, count, after;
};

static enum accel_status split_axis(struct call *call, accel_dim size,
                                    accel_dim low, accel_dim high,
                                    struct padded_axis *parts)
{
    struct dim_table *dims = &call->graph->dims;
    accel_dim total = dim_add(dims, size, dim_add(dims, low, high));
    accel_dim cut_low = dim_max(dims, dim_sub(dims, 0, low), 0);
    accel_dim cut_high = dim_max(dims, dim_sub(dims, 0, high), 0);

    parts->before = dim_max(dims, low, 0);
    if (cut_high != 0) {
        parts->before = dim_min(dims, parts->before, total);
    }
    parts->start = dim_min(dims, cut_low, size);
    parts->count = dim_sub(dims, size, dim_add(dims, cut_low, cut_high));
    if (parts->count != size) {
        parts->count = dim_max(dims, parts->count, 0);
    }
    parts->after =
        dim_sub(dims, total, dim_add(dims, parts->before, parts->count));
    return node_require(&call->draft, 0, total,
                        "it removes more than an axis has");
}

/* Leaves out the parts that are known to be empty. */
static struct accel_value *join(struct accel_graph *graph, unsigned axis,
                                struct accel_value *before,
                                struct accel_value *middle,
                                struct accel_value *after)
{
    struct accel_value *all[] = { before, middle, after }, *parts[3];
    unsigned count = 0;

    for (unsigned i = 0; i < 3; i++) {
        if (!all[i] || all[i]->shape[axis] != 0) {
            parts[count++] = all[i];
        }
    }
    return count > 1 ? accel_graph_concat(graph, parts, count, (int)axis)
           : count   ? parts[0]
                     : middle;
}

/* @value, broadcast to the shape of @x with a new size along @axis. */
static struct accel_value *fill_like(struct accel_value *x, unsigned axis,
                                     accel_dim size, struct accel_value *value)
{
    accel_dim shape[ACCEL_MAX_RANK];

    memcpy(shape, x->shape, sizeof(shape));
    shape[axis] = size;
    return accel_graph_broadcast(x->graph, value, x->rank, shape);
}

static struct accel_value *surround(struct accel_value *x, unsigned axis,
                                    struct padded_axis parts,
                                    struct accel_value *value)
{
    struct accel_value *before = fill_like(x, axis, parts.before, value);
    struct accel_value *after = fill_like(x, axis, parts.after, value);

    return join(
        x->graph, axis, before,
        accel_graph_slice(x->graph, x, (int)axis, parts.start, parts.count, 1),
        after);
}

static struct accel_value *pad_interior(struct call *call,
                                        struct accel_value *x, unsigned axis,
                                        accel_dim gap)
{
    struct accel_graph *graph = call->graph;
    struct dim_table *dims = &graph->dims;
    accel_dim shape[ACCEL_MAX_RANK];
    struct accel_value *spaced =
        accel_graph_reshape(graph, x,
                            DIMS(node_elements_between(x, 0, axis + 1), 1,
                                 node_elements_between(x, axis + 1, x->rank)));

    BUILD_TRY(graph, node_require(&call->draft, 0, gap,
                                  "the interior padding is negative"));
    if (!spaced) {
        return NULL;
    }
    memcpy(shape, x->shape, sizeof(shape));
    shape[axis] = dim_mul(dims, shape[axis], dim_add(dims, gap, 1));
    spaced =
        surround(spaced, 1, (struct padded_axis){ .count = 1, .after = gap },
                 call->operands[1]);
    return accel_graph_slice(
        graph, accel_graph_reshape(graph, spaced, x->rank, shape), (int)axis, 0,
        dim_max(dims, dim_sub(dims, shape[axis], gap), 0), 1);
}

static enum accel_status check_edges(const struct call *call)
{
    TRY(call_check_length(call, &call->args[ARG_LOW], call->operands[0]->rank));
    return call_check_length(call, &call->args[ARG_HIGH],
                             call->operands[0]->rank);
}

static struct accel_value *build_pad(struct call *call)
{
    struct accel_value *x = call->operands[0], *value = call->operands[1];
    const struct accel_attr *interior = &call->args[ARG_INTERIOR];

    BUILD_TRY(call->graph, check_edges(call));
    if (interior->name) {
        BUILD_TRY(call->graph, call_check_length(call, interior, x->rank));
    }
    if (value->rank != 0 || value->dtype != x->dtype) {
        return call_invalid(call, "the padding is %s%s, not a scalar of %s",
                            accel_dtype_name(value->dtype),
                            node_shape_text(value).text,
                            accel_dtype_name(x->dtype));
    }
    for (unsigned axis = 0; x && axis < interior->count; axis++) {
        if (interior->list[axis] != 0) {
            x = pad_interior(call, x, axis, interior->list[axis]);
        }
    }
    for (unsigned axis = accel_value_rank(x); x && axis-- > 0;) {
        struct padded_axis parts;

        BUILD_TRY(call->graph,
                  split_axis(call, x->shape[axis],
                             call->args[ARG_LOW].list[axis],
                             call->args[ARG_HIGH].list[axis], &parts));
        x = surround(x, axis, parts, value);
    }
    return x;
}

/* The sources of @count elements, the first of which would be at @first. */
static struct accel_value *edge_sources(struct call *call, accel_dim size,
                                        accel_dim first, accel_dim count)
{
    static const char *const formulas[] = {
        "i, a, n: p = max(2 * n - 2, 1); j = abs(i + a) % p; min(j, p - j)",
        "i, a, n: min(max(i + a, 0), n - 1)",
        "i, a, n: ((i + a) % n + n) % n",
    };
    struct accel_graph *graph = call->graph;
    struct accel_value *steps = graph_count_to(graph, count);
    struct accel_value *start = graph_size(graph, ACCEL_I64, first);

    return formula(graph, formulas[call->args[ARG_MODE].integer], steps, start,
                   graph_size(graph, ACCEL_I64, size));
}

/* The padding of one axis of @size elements, and the sources of its two edges.
 */
static enum accel_status find_edges(struct call *call, unsigned axis,
                                    accel_dim size, struct padded_axis *parts,
                                    struct accel_value *sources[2])
{
    struct dim_table *dims = &call->graph->dims;
    accel_dim low = call->args[ARG_LOW].list[axis];

    TRY(split_axis(call, size, low, call->args[ARG_HIGH].list[axis], parts));
    sources[0] = edge_sources(call, size, dim_sub(dims, 0, low), parts->before);
    sources[1] = edge_sources(
        call, size,
        dim_sub(dims, dim_add(dims, parts->before, parts->count), low),
        parts->after);
    return ACCEL_OK;
}

static bool is_padded(const struct call *call, unsigned axis)
{
    return call->args[ARG_LOW].list[axis] || call->args[ARG_HIGH].list[axis];
}

static struct accel_value *build_extend(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *edges[2];
    struct padded_axis parts;

    BUILD_TRY(graph, check_edges(call));
    for (unsigned axis = x->rank; x && axis-- > 0;) {
        if (!is_padded(call, axis)) {
            continue;
        }
        BUILD_TRY(graph, find_edges(call, axis, x->shape[axis], &parts, edges));
        for (unsigned i = 0; i < 2; i++) {
            edges[i] =
                graph_index_select(graph, x, axis, edges[i], QNPU_BOUNDS_FAIL);
        }
        x = join(
            graph, axis, edges[0],
            accel_graph_slice(graph, x, (int)axis, parts.start, parts.count, 1),
            edges[1]);
    }
    return x;
}

static struct accel_value *put_along(struct accel_graph *graph,
                                     struct accel_value *x, int64_t axis,
                                     struct accel_value *indices,
                                     struct accel_value *updates,
                                     enum put_mode mode)
{
    return accel_graph_op(
        graph, "index_put", OPERANDS(x, updates, indices),
        ATTRS({ "axes", .list = &axis, .count = 1 }, { "mode", mode }));
}

static struct accel_value *fold_edges(struct call *call,
                                      struct accel_value *grad, int axis)
{
    struct accel_graph *graph = call->graph;
    struct dim_table *dims = &graph->dims;
    accel_dim size = dim_sub(dims, grad->shape[axis],
                             dim_add(dims, call->args[ARG_LOW].list[axis],
                                     call->args[ARG_HIGH].list[axis]));
    struct accel_value *sources[2], *edges[2], *result;
    struct padded_axis parts;

    BUILD_TRY(graph, find_edges(call, axis, size, &parts, sources));
    edges[0] = accel_graph_slice(graph, grad, axis, 0, parts.before, 1);
    edges[1] = accel_graph_slice(graph, grad, axis,
                                 dim_add(dims, parts.before, parts.count),
                                 parts.after, 1);
    result = surround(
        grad, axis,
        (struct padded_axis){
            parts.start, parts.before, parts.count,
            dim_sub(dims, size, dim_add(dims, parts.start, parts.count)) },
        graph_integer(graph, grad->dtype, 0));
    edges[0] = accel_graph_concat(graph, edges, 2, axis);
    return put_along(graph, result, axis,
                     accel_graph_concat(graph, sources, 2, 0), edges[0],
                     PUT_ADD);
}

static struct accel_value *build_extend_gradient(struct call *call)
{
    struct accel_value *grad = graph_widen(call->graph, call->operands[0]);

    BUILD_TRY(call->graph, check_edges(call));
    for (unsigned axis = 0; grad && axis < grad->rank; axis++) {
        grad = is_padded(call, axis) ? fold_edges(call, grad, (int)axis) : grad;
    }
    return graph_convert(call->graph, grad, call->operands[0]->dtype);
}

/* Reverses the axes from @first up to @end as one, and may reshape @x. */
static struct accel_value *reverse_axes(struct accel_value *x,
                                        const struct accel_value *like,
                                        unsigned first, unsigned end)
{
    struct accel_graph *graph = like->graph;
    accel_dim outer = node_elements_between(like, 0, first);
    accel_dim size = node_elements_between(like, first, end);
    accel_dim inner = node_elements_between(like, end, like->rank);
    struct accel_value *steps;

    if (size == 1) {
        return x;
    }
    if (inner == 1) {
        return accel_graph_op(
            graph, "reverse_rows",
            OPERANDS(accel_graph_reshape(graph, x, DIMS(outer, size))), NULL);
    }
    steps = graph_count_to(graph, size);
    steps = formula(graph, "i, n: n - 1 - i", steps,
                    graph_size(graph, ACCEL_I64, size));
    return graph_index_select(
        graph, accel_graph_reshape(graph, x, DIMS(outer, size, inner)), 1,
        steps, QNPU_BOUNDS_FAIL);
}

static struct accel_value *build_reverse(struct call *call)
{
    struct accel_value *given = call->operands[0], *x = given;
    unsigned mask = 0;

    BUILD_TRY(call->graph,
              call_check_axes(call, &call->args[0], x->rank, &mask));
    for (unsigned first = 0, end = 0; first < given->rank; first = ++end) {
        end += __builtin_ctz(~(mask >> first));
        x = reverse_axes(x, given, first, end);
    }
    return graph_reshape_like(call->graph, x, given);
}

static struct accel_value *build_update_slice(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *update, *before;
    int axis = (int)call->args[0].integer;
    accel_dim start = call->args[1].integer, step = call->args[2].integer;
    accel_dim count = accel_value_dim(call->operands[1], axis), end;

    if (!accel_graph_slice(graph, x, axis, start, count, step)) {
        return NULL;
    }
    update = fill_like(x, axis, count,
                       graph_convert(graph, call->operands[1], x->dtype));
    if (step != 1) {
        struct accel_value *steps = graph_count_to(graph, count);
        struct accel_value *first = graph_size(graph, ACCEL_I64, start);

        return put_along(graph, x, axis,
                         formula(graph, "i, first, step: first + i * step",
                                 steps, first,
                                 graph_size(graph, ACCEL_I64, step)),
                         update, PUT_REPLACE);
    }
    end = dim_add(&graph->dims, start, count);
    before = accel_graph_slice(graph, x, axis, 0, start, 1);
    return join(graph, axis, before, update,
                accel_graph_slice(graph, x, axis, end,
                                  dim_sub(&graph->dims, x->shape[axis], end),
                                  1));
}

static struct accel_value *build_tile(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];
    const struct accel_attr *repeats = &call->args[0];

    BUILD_TRY(graph, call_check_length(call, repeats, x->rank));
    for (unsigned axis = x->rank; x && axis-- > 0;) {
        accel_dim outer = node_elements_between(x, 0, axis),
                  shape[ACCEL_MAX_RANK];
        accel_dim inner = node_elements_between(x, axis, x->rank);
        struct accel_value *copies;

        if (repeats->list[axis] == 1) {
            continue;
        }
        memcpy(shape, x->shape, sizeof(shape));
        shape[axis] = dim_mul(&graph->dims, shape[axis], repeats->list[axis]);
        copies = accel_graph_reshape(graph, x, DIMS(outer, 1, inner));
        copies = accel_graph_broadcast(graph, copies,
                                       DIMS(outer, repeats->list[axis], inner));
        x = accel_graph_reshape(graph, copies, x->rank, shape);
    }
    return x;
}

#define EDGE_PARAMS                    \
    { "edge_padding_low", ATTR_LIST }, \
    {                                  \
        "edge_padding_high", ATTR_LIST \
    }
#define EXTEND_PARAMS                        \
    PARAMS(EDGE_PARAMS, { "mode", ATTR_ENUM, \
                          ATTR_NAMES("reflect", "replicate", "circular") })

const struct op padding_ops[] = {
    { "pad", TAKES(2), .operands = "x, padding",
      .summary = "StableHLO's pad. Each list has an entry for each axis. "
                 "Negative padding at an edge removes elements.",
      PARAMS(EDGE_PARAMS, { "interior_padding", ATTR_LIST, PRESET(0) }),
      .build = build_pad },
    { "extend", TAKES(1), .operands = "x",
      .summary = "Pads x with its own elements: their mirror image, without "
                 "the one at the edge; that one; or those at the other end.",
      EXTEND_PARAMS, .build = build_extend },
    { "extend_gradient", TAKES(1), .operands = "grad",
      .summary = "The gradient of extend, given that of its result.",
      EXTEND_PARAMS, .build = build_extend_gradient },
    { "reverse", TAKES(1), .operands = "x",
      .summary = "x, with its elements in reverse order along these axes.",
      PARAMS({ "dimensions", ATTR_LIST }), .build = build_reverse },
    { "update_slice", TAKES(2), .operands = "x, update",
      .summary = "A copy of x, in which update replaces a slice along an axis.",
      PARAMS({ "axis", ATTR_AXIS }, { "start", ATTR_SIZE },
             { "step", ATTR_SIZE, PRESET(1) }),
      .build = build_update_slice },
    { "tile", TAKES(1), .operands = "x",
      .summary = "All of x, repeated a number of times along each axis.",
      PARAMS({ "repeats", ATTR_LIST }), .build = build_tile },
    { 0 },
};

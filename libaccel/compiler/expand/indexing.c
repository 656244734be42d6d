/* SPDX-License-Identifier: MIT */
/* Indexing as NumPy, PyTorch and ONNX have it. */
#include "compiler/expand/formula.h"
#include "compiler/expand/selection.h"

#define PUT_MEAN PUT_MODE_END

enum {
    ARG_AXES,
    ARG_BOUNDS,
    ARG_MODE,
    ARG_INCLUDE_SELF
};

#define STORE_PARAMS                                                      \
    { "mode", ATTR_ENUM, ATTR_NAMES(PUT_MODE_NAMES, "mean"), PRESET(0) }, \
    {                                                                     \
        "include_self", ATTR_BOOL, PRESET(true)                           \
    }

/* Gives @indices the selection's rank, with its own axes just before @end. */
static struct accel_value *align(const struct selection *selection,
                                 struct accel_value *indices, unsigned end)
{
    accel_dim shape[ACCEL_MAX_RANK];

    for (unsigned i = 0; i < selection->rank; i++) {
        shape[i] = i < end ? node_inner_dim(indices, end - 1 - i) : 1;
    }
    return accel_graph_reshape(indices->graph, indices, selection->rank, shape);
}

/* The operands from @first on are the indices. */
static enum accel_status select_by_arrays(struct call *call, unsigned first,
                                          struct selection *selection)
{
    const struct accel_attr *axes = &call->args[ARG_AXES];
    struct accel_value *x = call->operands[0], joint = call->draft;
    struct accel_value *const *indices = &call->operands[first];
    unsigned mask = 0, ahead;

    TRY(call_check_length(call, axes, call->operand_count - first));
    TRY(call_check_axes(call, axes, x->rank, &mask));
    for (size_t i = 0; i < axes->count; i++) {
        TRY(node_check_integer(&joint, indices[i]));
        TRY(node_broadcast_with(&joint, indices[i], 0));
    }
    ahead = __builtin_ctz(mask);
    ahead = mask >> ahead == (1U << axes->count) - 1 ? ahead : 0;
    *selection = (struct selection){ .bounds = call->args[ARG_BOUNDS].integer };
    for (unsigned axis = 0; axis < x->rank; axis++) {
        for (unsigned i = 0; axis == ahead && i < joint.rank; i++) {
            selection_add_axis(selection, joint.shape[i], FOLLOWS_NOTHING);
        }
        if (!(mask >> axis & 1)) {
            selection_add_axis(selection, x->shape[axis], (int)axis);
        }
    }
    TRY(selection_check(call, selection, x));
    for (size_t i = 0; i < axes->count; i++) {
        selection->starts[axes->list[i]] =
            align(selection, indices[i], ahead + joint.rank);
        TRY(graph_status(call->graph, selection->starts[axes->list[i]]));
    }
    return ACCEL_OK;
}

static enum accel_status select_elements(struct call *call,
                                         struct selection *selection)
{
    struct accel_value *x = call->operands[0], *indices = call->operands[1];
    int along = (int)call->args[ARG_AXES].integer;

    TRY(node_check_integer(&call->draft, indices));
    if (indices->rank != x->rank) {
        return node_invalid(
            &call->draft, "%s and its indices %s differ in rank",
            node_shape_text(x).text, node_shape_text(indices).text);
    }
    *selection = (struct selection){ .bounds = call->args[ARG_BOUNDS].integer };
    selection->starts[along] = indices;
    for (int axis = 0; axis < (int)x->rank; axis++) {
        selection_add_axis(selection, indices->shape[axis],
                           axis == along ? FOLLOWS_NOTHING : axis);
    }
    return selection_check(call, selection, x);
}

static struct accel_value *divide_by_counts(struct row_access access,
                                            struct accel_value *sums,
                                            bool include_self)
{
    struct accel_graph *graph = access.table->graph;
    const accel_dim *shape = access.table->shape;
    struct accel_value *counts = graph_filled(graph, ACCEL_I64, include_self,
                                              DIMS(shape[0], shape[1], 1));
    struct accel_value *ones = graph_filled(
        graph, ACCEL_I64, 1, DIMS(shape[0], access.indices->shape[1], 1));

    counts =
        graph_put(graph, counts, access.indices, ones, PUT_ADD, access.bounds);
    if (dtype_is_float(access.table->dtype)) {
        return formula(graph, "sum, n: sum / like(max(n, 1), sum)", sums,
                       counts);
    }
    return formula(graph,
                   "sum, n: d = like(max(n, 1), sum); q = sum / d;"
                   "sum % d < 0 ? q - 1 : q",
                   sums, counts);
}

static struct accel_value *store(struct call *call,
                                 const struct selection *selection,
                                 struct accel_value *updates)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *rows, *result;
    int64_t mode = call->args[ARG_MODE].integer;
    bool include_self = call->args[ARG_INCLUDE_SELF].integer;
    enum accel_dtype dtype = x->dtype;
    struct row_access access;

    updates = graph_convert(graph, updates, dtype);
    if (mode == PUT_REPLACE || (include_self && mode != PUT_MEAN)) {
        return selection_store(selection, x, updates, mode);
    }
    if (!selection_find_rows(selection, x, &access)) {
        return NULL;
    }
    rows = selection_as_rows(selection, &access, updates);
    result = access.table;
    if (rows && !include_self) {
        /* Any one of the updates can stand in for an extreme's identity. */
        struct accel_value *identity =
            mode == PUT_MIN || mode == PUT_MAX
                ? rows
                : graph_filled(graph, dtype, mode == PUT_MUL, 3, rows->shape);

        result = graph_put(graph, result, access.indices, identity, PUT_REPLACE,
                           access.bounds);
    }
    if (mode != PUT_MEAN) {
        result =
            graph_put(graph, result, access.indices, rows, mode, access.bounds);
        return graph_reshape_like(graph, result, x);
    }
    result = graph_convert(graph, result,
                           dtype_is_float(dtype) ? dtype_for_arithmetic(dtype)
                           : dtype == ACCEL_U64  ? ACCEL_U64
                                                 : ACCEL_I64);
    result =
        graph_put(graph, result, access.indices, rows, PUT_ADD, access.bounds);
    result = divide_by_counts(access, result, include_self);
    return graph_reshape_like(graph, graph_convert(graph, result, dtype), x);
}

static struct accel_value *build_index(struct call *call)
{
    struct selection selection;

    BUILD_TRY(call->graph, select_by_arrays(call, 1, &selection));
    return selection_load(&selection, call->operands[0]);
}

static struct accel_value *build_index_put(struct call *call)
{
    struct selection selection;

    BUILD_TRY(call->graph, select_by_arrays(call, 2, &selection));
    return store(call, &selection, call->operands[1]);
}

static struct accel_value *build_gather_elements(struct call *call)
{
    struct selection selection;

    BUILD_TRY(call->graph, select_elements(call, &selection));
    return selection_load(&selection, call->operands[0]);
}

static struct accel_value *build_scatter_elements(struct call *call)
{
    struct accel_value *updates = call->operands[2];
    struct selection selection;

    BUILD_TRY(call->graph, select_elements(call, &selection));
    for (int axis = 0; accel_value_rank(updates) == selection.rank &&
                       axis < (int)selection.rank;
         axis++) {
        updates = accel_graph_slice(call->graph, updates, axis, 0,
                                    selection.shape[axis], 1);
    }
    return store(call, &selection, updates);
}

/* Broadcasts the first operand and the mask together, and flattens them. */
static enum accel_status flatten_masked(struct call *call,
                                        struct accel_value *flat[2])
{
    struct accel_value *draft = &call->draft;

    TRY(node_broadcast_with(draft, call->operands[0], 0));
    TRY(node_broadcast_with(draft, call->operands[1], 0));
    for (unsigned i = 0; i < 2; i++) {
        struct accel_value *x = call->operands[i];

        x = i ? graph_convert(call->graph, x, ACCEL_BOOL) : x;
        x = accel_graph_broadcast(call->graph, x, draft->rank, draft->shape);
        flat[i] = graph_flatten(call->graph, x);
        TRY(graph_status(call->graph, flat[i]));
    }
    return ACCEL_OK;
}

static struct accel_value *build_masked_scatter(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *flat[2], *places, *source, *zero;

    BUILD_TRY(graph, flatten_masked(call, flat));
    /* Where the mask is false, an element in front of the source is read. */
    source = graph_convert(graph, call->operands[2], flat[0]->dtype);
    zero = graph_filled(graph, flat[0]->dtype, 0, DIMS(1));
    source = accel_graph_concat(
        graph, OPERANDS(zero, graph_flatten(graph, source)), 0);
    places = accel_graph_scan(graph, ACCEL_SCAN_SUM,
                              graph_convert(graph, flat[1], ACCEL_I64));
    source = graph_take(graph, source, places, QNPU_BOUNDS_FAIL);
    return graph_reshape_like(
        graph, accel_graph_select(graph, flat[1], source, flat[0]),
        &call->draft);
}

/* Returns the positions of the mask's true elements, padded with zeros. */
static struct accel_value *find_true(struct call *call,
                                     struct accel_value *mask,
                                     struct accel_value **count)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *all =
        accel_graph_op(graph, "compact", OPERANDS(mask), NULL);

    if (!all) {
        return NULL;
    }
    *count = accel_graph_reshape(
        graph, accel_graph_slice(graph, all, 0, mask->shape[0], 1, 1), 0, NULL);
    if (call->result_count > 1) {
        call->results[1] = *count;
    }
    return accel_graph_slice(graph, all, 0, 0, mask->shape[0], 1);
}

static struct accel_value *build_compress(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *flat[2], *count = NULL, *positions;
    accel_dim size = call->args[0].integer, length;

    BUILD_TRY(graph, flatten_masked(call, flat));
    length = flat[0]->shape[0];
    size = call->args[0].name ? size : length;
    positions = find_true(call, flat[1], &count);
    if (size != length) {
        positions = graph_take(graph, positions, graph_count_to(graph, size),
                               QNPU_BOUNDS_SKIP);
    }
    positions = formula(graph, "at, i, count: i < count ? at : -1", positions,
                        graph_count_to(graph, size), count);
    return graph_take(graph, flat[0], positions, QNPU_BOUNDS_SKIP);
}

static struct accel_value *build_nonzero(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *columns[ACCEL_MAX_RANK];
    struct accel_value *mask = graph_convert(graph, x, ACCEL_BOOL), *count,
                       *rest;

    rest = graph_as_matrix(
        graph, find_true(call, graph_flatten(graph, mask), &count), 1);
    if (x->rank == 0) {
        return accel_graph_slice(graph, rest, 1, 0, 0, 1);
    }
    for (unsigned axis = x->rank - 1; axis > 0; axis--) {
        struct accel_value *size = graph_size(graph, ACCEL_I64, x->shape[axis]);
        struct accel_value *outer = formula(graph, "at, n: at / n", rest, size);

        columns[axis] =
            formula(graph, "at, outer, n: at - outer * n", rest, outer, size);
        rest = outer;
    }
    columns[0] = rest;
    return accel_graph_concat(graph, columns, x->rank, 1);
}

const struct op indexing_ops[] = {
    { "index", TAKES_BETWEEN(2, 1 + ACCEL_MAX_RANK),
      .operands = "x, indices...",
      .summary = "NumPy's indexing by arrays, one for each of the axes. The "
                 "arrays broadcast together. Their shape replaces the axes if "
                 "those are adjacent, and otherwise comes first. bounds is as "
                 "for take.",
      PARAMS({ "axes", ATTR_LIST }, BOUNDS_ATTR(FAIL)), .build = build_index },
    { "index_put", TAKES_BETWEEN(3, 2 + ACCEL_MAX_RANK),
      .operands = "x, updates, indices...",
      .summary = "A copy of x, in which the elements that index would give are "
                 "replaced by or combined with updates, which broadcasts. "
                 "Without include_self, an element that is updated loses its "
                 "old value. A mean of integers rounds down.",
      PARAMS({ "axes", ATTR_LIST }, BOUNDS_ATTR(FAIL), STORE_PARAMS),
      .build = build_index_put },
    { "gather_elements", TAKES(2), .operands = "x, indices",
      .summary = "For each index, the element of x that has the index as its "
                 "coordinate along the axis, and the index's own coordinates "
                 "along the others.",
      PARAMS({ "axis", ATTR_AXIS }, BOUNDS_ATTR(FAIL)),
      .build = build_gather_elements },
    { "scatter_elements", TAKES(3), .operands = "x, indices, updates",
      .summary = "Like index_put, for the elements that gather_elements would "
                 "give. updates is a scalar, or at least as large as indices.",
      PARAMS({ "axis", ATTR_AXIS }, BOUNDS_ATTR(FAIL), STORE_PARAMS),
      .build = build_scatter_elements },
    { "masked_scatter", TAKES(3), .operands = "x, mask, source",
      .summary = "x, with the elements of source in order where the mask is "
                 "true. The job fails if source is too short.",
      .build = build_masked_scatter },
    { "compress", TAKES(2), .results = 2, .operands = "x, mask",
      .summary = "The elements of x where the mask is true, padded with zeros "
                 "or cut to size, which by default holds all of x; and their "
                 "number, as an i64 scalar.",
      PARAMS({ "size", ATTR_SIZE, PRESET(0) }), .build = build_compress },
    { "nonzero", TAKES(1), .results = 2, .operands = "x",
      .summary = "A row of i64 coordinates for each element that is not zero, "
                 "padded with zeros to a row for each element of x; and their "
                 "number, as an i64 scalar.",
      .build = build_nonzero },
    { 0 },
};

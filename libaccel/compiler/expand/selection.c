/* SPDX-License-Identifier: MIT */
/*
 * A selection along one axis uses its indices as they are. Any other computes
 * the offset of each run of evenly spaced elements with elementwise ops.
 */
#include "compiler/expand/selection.h"

#include "compiler/expand/formula.h"
#include "compiler/ir/layout.h"

/* From this many bytes in a row, the DMA engine gathers faster than the TPC. */
#define LONG_ROW 512

/* The last axes of a selection, from @first on, as one run in memory. */
struct run {
    unsigned first;
    accel_dim length, step;
    /* The outermost axis of x in it, and whether it covers all from there. */
    unsigned outermost;
    bool whole;
};

enum run_kind {
    RUN_WHOLE_AXES,
    RUN_ADJACENT,
    RUN_STRIDED
};

void selection_add_axis(struct selection *selection, accel_dim size,
                        int follows)
{
    if (selection->rank < ACCEL_MAX_RANK) {
        selection->shape[selection->rank] = size;
        selection->follows[selection->rank] = follows;
    }
    selection->rank++;
}

enum accel_status selection_check(const struct call *call,
                                  const struct selection *selection,
                                  const struct accel_value *x)
{
    if (selection->rank > ACCEL_MAX_RANK) {
        return node_invalid(&call->draft,
                            "the selected elements have %u axes, more than %d",
                            selection->rank, ACCEL_MAX_RANK);
    }
    for (unsigned i = 0; i < selection->rank; i++) {
        if (selection->follows[i] != FOLLOWS_NOTHING) {
            TRY(node_require(&call->draft, 0, selection->shape[i],
                             "a slice has a negative size"));
            TRY(node_require(&call->draft, selection->shape[i],
                             x->shape[selection->follows[i]],
                             "a slice is longer than its axis"));
        }
    }
    return ACCEL_OK;
}

static accel_dim window_of(const struct selection *selection, unsigned axis)
{
    for (unsigned i = 0; i < selection->rank; i++) {
        if (selection->follows[i] == (int)axis) {
            return selection->shape[i];
        }
    }
    return 1;
}

static bool starts_vary_along(const struct selection *selection, unsigned i)
{
    for (unsigned axis = 0; axis < ACCEL_MAX_RANK; axis++) {
        if (selection->starts[axis] && selection->starts[axis]->shape[i] != 1) {
            return true;
        }
    }
    return false;
}

/* Returns the one axis that has a start, if all others are selected whole. */
static int single_axis(const struct selection *selection,
                       const struct accel_value *x)
{
    int axis = -1, extra = (int)selection->rank - (int)x->rank;

    for (int i = 0; i < (int)x->rank; i++) {
        if (selection->starts[i] && axis >= 0) {
            return -1;
        }
        axis = selection->starts[i] ? i : axis;
    }
    if (axis < 0 || extra < -1) {
        return -1;
    }
    for (int i = 0; i < (int)selection->rank; i++) {
        bool after = i > axis + extra;
        int wanted = i < axis ? i : after ? i - extra : FOLLOWS_NOTHING;

        if (selection->follows[i] != wanted ||
            (wanted >= 0 && selection->shape[i] != x->shape[wanted]) ||
            (after && starts_vary_along(selection, i))) {
            return -1;
        }
    }
    return axis;
}

/* Broadcasts @x over the selection's axes before @end, and makes it [B, T]. */
static struct accel_value *as_indices(const struct selection *selection,
                                      struct accel_graph *graph,
                                      struct accel_value *x,
                                      unsigned batch_axes, unsigned end)
{
    accel_dim shape[ACCEL_MAX_RANK];

    for (unsigned i = 0; i < selection->rank; i++) {
        shape[i] = i < end ? selection->shape[i] : 1;
    }
    x = accel_graph_broadcast(graph, x, selection->rank, shape);
    return graph_as_matrix(graph, x, batch_axes);
}

static struct row_access along_axis(const struct selection *selection,
                                    struct accel_value *x, unsigned axis)
{
    struct accel_value *table = accel_graph_reshape(
        x->graph, x,
        DIMS(node_elements_between(x, 0, axis), x->shape[axis],
             node_elements_between(x, axis + 1, x->rank)));

    return (struct row_access){
        table,
        as_indices(selection, x->graph, selection->starts[axis], axis,
                   selection->rank - (x->rank - 1 - axis)),
        selection->bounds,
    };
}

/*
 * Returns the axis along which each element has its own index, if that is the
 * only start and the selection otherwise has the shape of @x.
 */
static int axis_of_elements(const struct selection *selection,
                            const struct accel_value *x)
{
    int along = -1;

    if (selection->rank != x->rank) {
        return -1;
    }
    for (int axis = 0; axis < (int)x->rank; axis++) {
        const struct accel_value *starts = selection->starts[axis];

        if (starts && along < 0 &&
            selection->follows[axis] == FOLLOWS_NOTHING &&
            node_has_shape(starts, selection->rank, selection->shape)) {
            along = axis;
        } else if (starts || selection->follows[axis] != axis ||
                   selection->shape[axis] != x->shape[axis]) {
            return -1;
        }
    }
    return along;
}

/* Views @x as [the axes before @axis, those after it, @axis]. */
static struct accel_value *to_lines(struct accel_graph *graph,
                                    struct accel_value *x, unsigned axis)
{
    if (!x) {
        return NULL;
    }
    x = accel_graph_reshape(graph, x,
                            DIMS(node_elements_between(x, 0, axis),
                                 x->shape[axis],
                                 node_elements_between(x, axis + 1, x->rank)));
    return accel_graph_transpose(graph, x, 1, 2);
}

static struct accel_value *with_one_column(struct accel_graph *graph,
                                           struct accel_value *lines)
{
    return lines ? accel_graph_reshape(graph, lines,
                                       DIMS(lines->shape[0], lines->shape[1],
                                            lines->shape[2], 1))
                 : NULL;
}

static struct run find_run(const struct selection *selection,
                           const struct accel_value *x,
                           const accel_dim *strides, enum run_kind kind)
{
    struct run run = { selection->rank, 1, 1, x->rank, true };

    for (; run.first > 0; run.first--) {
        accel_dim size = selection->shape[run.first - 1];
        int axis = selection->follows[run.first - 1];

        if (size == 1) {
            continue;
        }
        if (axis == FOLLOWS_NOTHING ||
            starts_vary_along(selection, run.first - 1)) {
            break;
        }

        bool whole = size == x->shape[axis] && !selection->starts[axis];

        if (kind == RUN_STRIDED && run.length == 1) {
            run.step = strides[axis];
        }
        if (strides[axis] != dim_mul(node_dims(x), run.step, run.length) ||
            (kind == RUN_WHOLE_AXES && !whole)) {
            break;
        }
        run.length = dim_mul(node_dims(x), run.length, size);
        run.outermost =
            (unsigned)axis < run.outermost ? (unsigned)axis : run.outermost;
        run.whole &= whole;
    }
    return run;
}

struct accel_value *graph_as_index(struct accel_graph *graph,
                                   struct accel_value *indices)
{
    if (accel_value_dtype(indices) == ACCEL_U64) {
        indices =
            accel_graph_binary(graph, ACCEL_MIN, indices,
                               graph_integer(graph, ACCEL_U64, INT64_MAX));
    }
    return graph_convert(graph, indices, ACCEL_I64);
}

/* Applies the bounds to a start, and adds their condition to *@valid. */
static struct accel_value *bounded_start(const struct selection *selection,
                                         const struct accel_value *x,
                                         unsigned axis,
                                         struct accel_value **valid)
{
    struct accel_graph *graph = x->graph;
    struct accel_value *start = graph_as_index(graph, selection->starts[axis]);
    struct accel_value *last = graph_size(
        graph, ACCEL_I64,
        dim_sub(&graph->dims, x->shape[axis], window_of(selection, axis)));

    if (selection->bounds == QNPU_BOUNDS_CLAMP) {
        start = formula(graph, "i, last: max(min(i, last), 0)", start, last);
    } else if (selection->bounds == QNPU_BOUNDS_WRAP) {
        start = formula(graph, "i, n: i < 0 ? i + n : i", start,
                        graph_size(graph, ACCEL_I64, x->shape[axis]));
    }
    *valid = formula(graph, "i, last, valid: valid & (i >= 0) & (i <= last)",
                     start, last, *valid);
    return start;
}

struct accel_value *selection_steps(const struct selection *selection,
                                    struct accel_graph *graph, unsigned axis)
{
    accel_dim shape[ACCEL_MAX_RANK];

    for (unsigned i = 0; i < selection->rank; i++) {
        shape[i] = i == axis ? selection->shape[i] : 1;
    }
    return graph_iota(graph, ACCEL_I64, selection->rank, shape, (int)axis);
}

static struct accel_value *add_steps(struct accel_graph *graph,
                                     struct accel_value *offsets,
                                     struct accel_value *steps,
                                     accel_dim stride)
{
    return formula(graph, "offsets, steps, stride: offsets + steps * stride",
                   offsets, steps, graph_size(graph, ACCEL_I64, stride));
}

/* The offset of each run as [1, T], or -1 where a start is out of range. */
static struct accel_value *find_offsets(const struct selection *selection,
                                        const struct accel_value *x,
                                        const accel_dim *strides,
                                        struct run run)
{
    struct accel_graph *graph = x->graph;
    struct accel_value *offsets = graph_integer(graph, ACCEL_I64, 0);
    struct accel_value *valid = graph_integer(graph, ACCEL_BOOL, true);

    for (unsigned axis = 0; axis < x->rank; axis++) {
        if (selection->starts[axis]) {
            offsets = add_steps(graph, offsets,
                                bounded_start(selection, x, axis, &valid),
                                strides[axis]);
        }
    }
    for (unsigned i = 0; i < run.first; i++) {
        if (selection->follows[i] != FOLLOWS_NOTHING) {
            offsets =
                add_steps(graph, offsets, selection_steps(selection, graph, i),
                          strides[selection->follows[i]]);
        }
    }
    offsets =
        formula(graph, "offsets, valid: valid ? offsets : -1", offsets, valid);
    return as_indices(selection, graph, offsets, 0, run.first);
}

static enum qnpu_index_bounds offset_bounds(const struct selection *selection)
{
    return selection->bounds == QNPU_BOUNDS_SKIP ? QNPU_BOUNDS_SKIP
                                                 : QNPU_BOUNDS_FAIL;
}

/* Whether these axes can be merged without a copy. */
static bool is_one_run(const struct accel_value *x, unsigned first,
                       unsigned end)
{
    struct layout layout = layout_of(x);

    for (unsigned axis = 0; axis < x->rank; axis++) {
        if (axis < first || axis >= end) {
            layout_slice(&layout, layout_dim(x, axis), 0, 1);
        }
    }
    layouts_collapse(&layout, 1, 0);
    return layout.size[1] == 1;
}

static struct accel_value *take_rows(struct accel_graph *graph,
                                     struct row_access access)
{
    struct accel_value *table = access.table, *indices = access.indices;

    if (!table || !indices) {
        return NULL;
    }

    struct layout layout = layout_of(table);

    if (access.bounds == QNPU_BOUNDS_FAIL && table->shape[0] == 1 &&
        (indices->dtype == ACCEL_I32 || indices->dtype == ACCEL_I64) &&
        layout_is_dense(&layout, 1) &&
        dim_range(&graph->dims, table->shape[2]).min >=
            (int64_t)(LONG_ROW / accel_dtype_size(table->dtype))) {
        return accel_graph_gather(graph, graph_as_matrix(graph, table, 2),
                                  indices);
    }
    return graph_take_rows(graph, table, indices, access.bounds);
}

/* The rows are overlapping views of the memory that holds @x. */
static struct row_access in_place(const struct selection *selection,
                                  struct accel_value *x)
{
    struct dim_table *dims = node_dims(x);
    struct accel_value *base = node_base(x), *table;
    struct layout layout = layout_of(x);
    accel_dim strides[ACCEL_MAX_RANK], span, count;
    struct run run;

    for (unsigned axis = 0; axis < x->rank; axis++) {
        strides[axis] = layout.stride[layout_dim(x, axis)];
    }
    run = find_run(selection, x, strides, RUN_STRIDED);
    span = dim_mul(dims, dim_sub(dims, run.length, 1), run.step);
    count =
        dim_sub(dims, node_elements(base), dim_add(dims, layout.offset, span));
    table = accel_graph_view(x->graph, base, layout.offset,
                             DIMS(1, dim_max(dims, count, 0), run.length),
                             (accel_dim[]){ 0, 1, run.step });
    return (struct row_access){ table, find_offsets(selection, x, strides, run),
                                offset_bounds(selection) };
}

static bool merges_around(const struct accel_value *x, int axis)
{
    return axis >= 0 && is_one_run(x, 0, axis) &&
           is_one_run(x, axis + 1, x->rank);
}

struct accel_value *selection_load(const struct selection *selection,
                                   struct accel_value *x)
{
    struct accel_graph *graph = x->graph;
    int single = single_axis(selection, x),
        along = axis_of_elements(selection, x);
    struct accel_value *result;

    if (merges_around(x, single)) {
        result = take_rows(graph, along_axis(selection, x, single));
    } else if (merges_around(x, along)) {
        result = to_lines(graph, x, along);
        result = graph_take(graph, result,
                            to_lines(graph, selection->starts[along], along),
                            selection->bounds);
        result = accel_graph_transpose(graph, result, 1, 2);
    } else {
        result = take_rows(graph, in_place(selection, x));
    }
    return accel_graph_reshape(graph, result, selection->rank,
                               selection->shape);
}

/* Those of a dense array of the first @rank axes of @x. */
static void dense_strides(const struct accel_value *x, unsigned rank,
                          accel_dim *strides)
{
    for (unsigned axis = 0; axis < x->rank; axis++) {
        strides[axis] =
            axis < rank ? node_elements_between(x, axis + 1, rank) : 0;
    }
}

bool selection_find_rows(const struct selection *selection,
                         struct accel_value *x, struct row_access *access)
{
    int axis = single_axis(selection, x);
    accel_dim strides[ACCEL_MAX_RANK];
    struct run run;

    if (axis >= 0) {
        *access = along_axis(selection, x, axis);
        return access->table && access->indices;
    }
    dense_strides(x, x->rank, strides);
    run = find_run(selection, x, strides, RUN_WHOLE_AXES);
    dense_strides(x, run.outermost, strides);
    access->table = accel_graph_reshape(
        x->graph, x,
        DIMS(1, node_elements_between(x, 0, run.outermost), run.length));
    access->indices = find_offsets(selection, x, strides, run);
    access->bounds = offset_bounds(selection);
    return access->table && access->indices;
}

static struct accel_value *spread(const struct selection *selection,
                                  struct accel_graph *graph,
                                  struct accel_value *updates)
{
    return accel_graph_broadcast(graph, updates, selection->rank,
                                 selection->shape);
}

struct accel_value *selection_as_rows(const struct selection *selection,
                                      const struct row_access *access,
                                      struct accel_value *updates)
{
    struct accel_graph *graph = access->table->graph;

    return accel_graph_reshape(graph, spread(selection, graph, updates),
                               DIMS(access->indices->shape[0],
                                    access->indices->shape[1],
                                    access->table->shape[2]));
}

static struct accel_value *store_lines(const struct selection *selection,
                                       struct accel_value *x,
                                       struct accel_value *updates,
                                       enum put_mode mode, unsigned axis)
{
    struct accel_graph *graph = x->graph;
    struct accel_value *table =
        with_one_column(graph, to_lines(graph, x, axis));
    struct accel_value *indices =
        to_lines(graph, selection->starts[axis], axis);

    updates = to_lines(graph, spread(selection, graph, updates), axis);
    table = graph_put(graph, table, indices, with_one_column(graph, updates),
                      mode, selection->bounds);
    return accel_graph_transpose(graph, table, 1, 2);
}

struct accel_value *selection_store(const struct selection *selection,
                                    struct accel_value *x,
                                    struct accel_value *updates,
                                    enum put_mode mode)
{
    struct accel_graph *graph = x->graph;
    accel_dim strides[ACCEL_MAX_RANK];
    int along = axis_of_elements(selection, x);
    struct accel_value *result;
    struct row_access access;
    struct run run;

    dense_strides(x, x->rank, strides);
    run = find_run(selection, x, strides, RUN_ADJACENT);
    if (along >= 0 && single_axis(selection, x) < 0 &&
        selection->shape[along] == x->shape[along]) {
        result = store_lines(selection, x, updates, mode, along);
    } else if (mode == PUT_REPLACE && !run.whole) {
        struct accel_value *starts =
            graph_flatten(graph, find_offsets(selection, x, strides, run));
        struct accel_value *runs = graph_as_matrix(
            graph, spread(selection, graph, updates), run.first);

        result = accel_graph_op(graph, "put_runs",
                                OPERANDS(graph_flatten(graph, x), starts, runs),
                                ATTRS({ "bounds", offset_bounds(selection) }));
    } else if (selection_find_rows(selection, x, &access)) {
        result = graph_put(graph, access.table, access.indices,
                           selection_as_rows(selection, &access, updates), mode,
                           access.bounds);
    } else {
        return NULL;
    }
    return graph_reshape_like(graph, result, x);
}

struct accel_value *graph_index_select(struct accel_graph *graph,
                                       struct accel_value *x, unsigned axis,
                                       struct accel_value *indices,
                                       enum qnpu_index_bounds bounds)
{
    return accel_graph_op(
        graph, "index", OPERANDS(x, indices),
        ATTRS({ "axes", .list = &(int64_t){ axis }, .count = 1 },
              { "bounds", bounds }));
}

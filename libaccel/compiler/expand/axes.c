/* SPDX-License-Identifier: MIT */
/* Helpers for composite ops that work along some axes. */
#include "compiler/expand/axes.h"

#include "compiler/ir/layout.h"

/* Rows of this length are reduced first, which lets their producer be fused. */
#define LONG_ROW 16
/* Gathering rows that are shorter than this costs more than two transposes. */
#define SHORT_ROW 16

enum accel_status call_axes(const struct call *call,
                            const struct accel_attr *list,
                            const struct accel_value *x, unsigned *axes)
{
    *axes = list->name ? 0 : all_axes(x);
    for (size_t i = 0; i < list->count; i++) {
        int64_t axis = list->list[i] + (list->list[i] < 0 ? x->rank : 0);

        if (axis < 0 || axis >= x->rank || has_axis(*axes, axis)) {
            return node_invalid(
                &call->draft, "%s has %s twice, or it is no axis of %s",
                list->name, dim_text(node_dims(x), list->list[i]).text,
                node_shape_text(x).text);
        }
        *axes |= 1U << axis;
    }
    return ACCEL_OK;
}

void call_set_result(struct call *call, size_t index, struct accel_value *value)
{
    if (index < call->result_count) {
        call->results[index] = value;
    }
}

accel_dim axes_count(const struct accel_value *x, unsigned axes)
{
    accel_dim count = 1;

    for (unsigned axis = 0; axis < x->rank; axis++) {
        if (has_axis(axes, axis)) {
            count = dim_mul(node_dims(x), count, x->shape[axis]);
        }
    }
    return count;
}

struct accel_value *drop_axes(struct accel_graph *graph, struct accel_value *x,
                              unsigned axes)
{
    accel_dim shape[ACCEL_MAX_RANK];
    unsigned rank = 0;

    if (!x || !axes) {
        return x;
    }
    for (unsigned axis = 0; axis < x->rank; axis++) {
        if (!has_axis(axes, axis)) {
            shape[rank++] = x->shape[axis];
        }
    }
    return accel_graph_reshape(graph, x, rank, shape);
}

struct accel_value *vector_along(struct accel_graph *graph,
                                 struct accel_value *vector, unsigned rank,
                                 unsigned axis)
{
    accel_dim shape[ACCEL_MAX_RANK];

    for (unsigned i = 0; vector && i < rank; i++) {
        shape[i] = i == axis ? node_elements(vector) : 1;
    }
    return vector ? accel_graph_reshape(graph, vector, rank, shape) : NULL;
}

struct accel_value *reshape_like(struct accel_graph *graph,
                                 struct accel_value *x,
                                 const struct accel_value *like)
{
    return x && like ? accel_graph_reshape(graph, x, like->rank, like->shape)
                     : NULL;
}

struct accel_value *count_up(struct accel_graph *graph, enum accel_dtype dtype,
                             accel_dim count)
{
    return graph_iota(graph, dtype, 1, &count, 0);
}

struct accel_value *apply_binary(struct accel_graph *graph, const char *name,
                                 struct accel_value *a, struct accel_value *b)
{
    return accel_graph_op(graph, name, OPERANDS(a, b), NULL);
}

struct accel_value *pad_axis(struct accel_graph *graph, struct accel_value *x,
                             struct accel_value *filler, unsigned axis,
                             accel_dim before, accel_dim after,
                             accel_dim interior)
{
    accel_dim low[ACCEL_MAX_RANK] = { 0 }, high[ACCEL_MAX_RANK] = { 0 };
    accel_dim between[ACCEL_MAX_RANK] = { 0 };

    if (!x || (!before && !after && !interior)) {
        return x;
    }
    low[axis] = before;
    high[axis] = after;
    between[axis] = interior;
    return accel_graph_op(
        graph, "pad", OPERANDS(x, filler),
        ATTRS({ "edge_padding_low", .list = low, .count = x->rank },
              { "edge_padding_high", .list = high, .count = x->rank },
              { "interior_padding", .list = between, .count = x->rank }));
}

static unsigned without_ones(const struct accel_value *x, unsigned axes)
{
    for (unsigned axis = 0; axis < x->rank; axis++) {
        axes &= ~((unsigned)(x->shape[axis] == 1) << axis);
    }
    return axes;
}

/* A view in which each of these axes has taken in any that continue it. */
static struct accel_value *merge_axes(struct accel_graph *graph,
                                      struct accel_value *x, unsigned axes)
{
    struct dim_table *dims = node_dims(x);
    struct layout layout = layout_of(x);
    bool merged = false;

    for (unsigned pair = 0; pair < x->rank * x->rank; pair++) {
        unsigned a = pair / x->rank, b = pair % x->rank;
        unsigned inner = layout_dim(x, a), outer = layout_dim(x, b);

        if (a != b && has_axis(axes, a) && has_axis(axes, b) &&
            layout.stride[outer] ==
                dim_mul(dims, layout.stride[inner], layout.size[inner])) {
            layout.size[inner] =
                dim_mul(dims, layout.size[inner], layout.size[outer]);
            layout_slice(&layout, outer, 0, 1);
            axes &= ~(1U << b);
            merged = true;
            pair = 0;
        }
    }
    return merged ? graph_add_view(graph, x->rank, &layout) : x;
}

static bool has_long_rows(const struct accel_value *x, unsigned axes)
{
    return has_axis(axes, x->rank - 1) &&
           dim_range(node_dims(x), node_inner_dim(x, 0)).max >= LONG_ROW;
}

static unsigned longest_axis(const struct accel_value *x, unsigned axes)
{
    unsigned best = __builtin_ctz(axes);

    for (unsigned axis = best; axis < x->rank; axis++) {
        if (has_axis(axes, axis) &&
            dim_range(node_dims(x), x->shape[axis]).max >=
                dim_range(node_dims(x), x->shape[best]).max) {
            best = axis;
        }
    }
    return best;
}

static struct accel_value *reduce_axis(struct accel_graph *graph,
                                       enum fold fold, struct accel_value *x,
                                       unsigned axis)
{
    return accel_graph_op(
        graph, "reduce", OPERANDS(x),
        ATTRS({ "reduction", .word = fold_names[fold] }, { "axis", axis }));
}

struct accel_value *reduce_over(struct accel_graph *graph, enum fold fold,
                                struct accel_value *x, unsigned axes)
{
    if (!x || !without_ones(x, axes)) {
        return x;
    }

    enum accel_dtype dtype = x->dtype;
    accel_dim count = axes_count(x, axes);

    axes = without_ones(x, axes);
    /* A view would come between an elementwise op and the reduction. */
    if (!x->op->expand || node_is(x, OP_REDUCES) || !has_long_rows(x, axes)) {
        x = merge_axes(graph, x, axes);
        if (!x) {
            return NULL;
        }
    }

    unsigned left = without_ones(x, axes);
    unsigned axis = has_long_rows(x, left)
                        ? x->rank - 1
                        : longest_axis(x, left ? left : axes);

    left &= ~(1U << axis);
    if (!left) {
        return reduce_axis(graph, fold, x, axis);
    }

    /* Partial sums and products must not be rounded to 16 bits. */
    enum fold step = fold == FOLD_MEAN ? FOLD_SUM : fold;

    x = step <= FOLD_PRODUCT ? graph_widen(graph, x) : x;
    x = reduce_over(graph, step, reduce_axis(graph, step, x, axis), left);
    if (x && fold == FOLD_MEAN) {
        x = apply_binary(graph, "div", x, graph_size(graph, x->dtype, count));
    }
    return graph_convert(graph, x, dtype);
}

struct accel_value *sum_like(struct accel_graph *graph, struct accel_value *x,
                             const struct accel_value *like)
{
    unsigned axes = 0;

    for (unsigned dim = 0; x && like && dim < x->rank; dim++) {
        axes |= (unsigned)(node_inner_dim(like, dim) == 1)
                << (x->rank - 1 - dim);
    }
    return reshape_like(graph, reduce_over(graph, FOLD_SUM, x, axes), like);
}

struct lines lines_along(const struct accel_value *x, unsigned axis)
{
    struct lines lines = { .rank = x->rank };
    struct layout layout = layout_of(x);
    unsigned order[ACCEL_MAX_RANK];

    layout_order(&layout, order);
    for (unsigned place = 0; place < x->rank; place++) {
        lines.order[place] = x->rank - 1 - order[x->rank - 1 - place];
        lines.shape[place] = x->shape[lines.order[place]];
        lines.place = lines.order[place] == axis ? place : lines.place;
    }
    return lines;
}

struct accel_value *lines_enter(struct accel_graph *graph,
                                const struct lines *lines,
                                struct accel_value *x)
{
    unsigned after = lines->place + 1;
    const accel_dim shape[LINES_RANK] = {
        dim_product(&graph->dims, lines->place, lines->shape),
        lines->shape[lines->place],
        dim_product(&graph->dims, lines->rank - after, lines->shape + after),
    };

    return accel_graph_reshape(graph, graph_permute(graph, x, lines->order),
                               LINES_RANK, shape);
}

struct accel_value *lines_leave(struct accel_graph *graph,
                                const struct lines *lines,
                                struct accel_value *y)
{
    accel_dim shape[ACCEL_MAX_RANK];
    int64_t order[ACCEL_MAX_RANK];

    if (!y) {
        return NULL;
    }
    for (unsigned place = 0; place < lines->rank; place++) {
        shape[place] =
            place == lines->place ? y->shape[LINES_AXIS] : lines->shape[place];
        order[lines->order[place]] = place;
    }
    return graph_permute(
        graph, accel_graph_reshape(graph, y, lines->rank, shape), order);
}

static struct accel_value *swap_outer(struct accel_graph *graph,
                                      struct accel_value *x)
{
    return graph_make_dense(
        graph, accel_graph_transpose(graph, x, LINES_OUTER, LINES_AXIS));
}

struct accel_value *resample(struct accel_graph *graph, struct accel_value *x,
                             unsigned axis, struct accel_value *indices,
                             struct accel_value *weights, accel_dim rows)
{
    if (!x) {
        return NULL;
    }

    struct lines lines = lines_along(x, axis);
    bool transposed = rows != NOT_TRANSPOSED;

    x = lines_enter(graph, &lines, x);
    if (!x) {
        return NULL;
    }

    accel_dim outer = x->shape[LINES_OUTER], inner = x->shape[LINES_INNER];
    bool swap = outer != 1 && dim_range(&graph->dims, inner).max < SHORT_ROW;

    if (swap) {
        const accel_dim shape[] = { 1, x->shape[LINES_AXIS],
                                    dim_mul(&graph->dims, outer, inner) };

        x = accel_graph_reshape(graph, swap_outer(graph, x), LINES_RANK, shape);
    }
    x = accel_graph_op(
        graph, "resample", (struct accel_value *[]){ x, indices, weights },
        weights ? 3 : 2,
        ATTRS({ "transposed", transposed }, { "rows", transposed ? rows : 0 }));
    if (x && swap) {
        const accel_dim shape[] = { x->shape[LINES_AXIS], outer, inner };

        x = swap_outer(graph, accel_graph_reshape(graph, x, LINES_RANK, shape));
    }
    return lines_leave(graph, &lines, x);
}

/* SPDX-License-Identifier: MIT */
/* Reductions and scans with any combiner. */
#include "compiler/expand/combiner.h"

#include <string.h>

/* Each level of a tree is a few more nodes, even where it has no elements. */
#define MAX_LEVELS 32

static const struct tuple failed;

enum accel_status tuple_from_operands(const struct call *call, unsigned count,
                                      struct tuple *tuple)
{
    const struct accel_value *first = call->operands[0];

    *tuple = (struct tuple){ count };
    for (unsigned i = 0; i < count; i++) {
        tuple->items[i] = call->operands[i];
        if (!node_has_shape(tuple->items[i], first->rank, first->shape)) {
            return node_invalid(&call->draft, "the shapes %s and %s differ",
                                node_shape_text(first).text,
                                node_shape_text(tuple->items[i]).text);
        }
    }
    if (call->result_count > count) {
        return node_invalid(&call->draft, "it has %u results, not %zu", count,
                            call->result_count);
    }
    return ACCEL_OK;
}

enum accel_status tuple_with_inits(const struct call *call, struct tuple *x,
                                   struct tuple *inits)
{
    *inits = (struct tuple){ call->operand_count / 2 };
    if (call->operand_count % 2 && call->operand_count > 1) {
        return node_invalid(&call->draft,
                            "%u operands are not tensors and then an initial "
                            "value for each",
                            call->operand_count);
    }
    TRY(tuple_from_operands(call, call->operand_count - inits->count, x));
    for (unsigned i = 0; i < inits->count; i++) {
        struct accel_value *init = call->operands[x->count + i];

        if (init->rank || init->dtype != x->items[i]->dtype) {
            return node_invalid(
                &call->draft, "initial value %u is %s%s, not a scalar of %s", i,
                accel_dtype_name(init->dtype), node_shape_text(init).text,
                accel_dtype_name(x->items[i]->dtype));
        }
        inits->items[i] = init;
    }
    return ACCEL_OK;
}

struct accel_value *tuple_to_results(struct call *call, struct tuple tuple)
{
    TUPLE_SET(tuple, graph_convert(call->graph, tuple.items[i],
                                   call->operands[i]->dtype));
    for (unsigned i = 1; i < tuple.count; i++) {
        call_set_result(call, i, tuple.items[i]);
    }
    return tuple.items[0];
}

struct tuple tuple_slice(struct accel_graph *graph, struct tuple x,
                         unsigned axis, accel_dim start, accel_dim count,
                         int64_t step)
{
    /* An empty slice must not start past the end. */
    if (x.items[0] && dim_range(&graph->dims, count).min <= 0) {
        start = dim_mul(&graph->dims, start, dim_min(&graph->dims, count, 1));
    }
    TUPLE_SET(
        x, accel_graph_slice(graph, x.items[i], (int)axis, start, count, step));
    return x;
}

static struct tuple tuple_join(struct accel_graph *graph, struct tuple a,
                               struct tuple b, unsigned axis)
{
    if (!a.items[0] || !b.items[0]) {
        return failed;
    }
    if (b.items[0]->shape[axis] != 0) {
        TUPLE_SET(a, accel_graph_concat(graph, OPERANDS(a.items[i], b.items[i]),
                                        (int)axis));
    }
    return a;
}

static struct tuple tuple_reshape(struct accel_graph *graph, struct tuple x,
                                  unsigned rank, const accel_dim *shape)
{
    TUPLE_SET(x, accel_graph_reshape(graph, x.items[i], rank, shape));
    return x;
}

/* Calls the region on two scalars, which leaves only dead nodes. */
static enum accel_status recognise(struct combiner *combiner,
                                   enum accel_dtype dtype)
{
    struct accel_graph *graph = combiner->call->graph;
    struct accel_value *pair[] = { graph_integer(graph, dtype, 0),
                                   graph_integer(graph, dtype, 1) };
    struct accel_value *result;

    TRY(call_region(combiner->call, combiner->region, pair, 2, &result, 1));
    if (result->input_count != 2 || result->dtype != dtype ||
        result->inputs[result->inputs[0] != pair[0]] != pair[0] ||
        result->inputs[result->inputs[0] == pair[0]] != pair[1]) {
        return ACCEL_OK;
    }
    for (enum fold fold = 0; fold <= FOLD_XOR; fold++) {
        if (strcmp(result->op->name, fold_op_name(fold)) == 0) {
            combiner->fold = fold;
        }
    }
    return ACCEL_OK;
}

enum accel_status combiner_open(struct combiner *combiner, struct call *call,
                                const struct tuple *x,
                                const struct accel_attr *name,
                                const struct accel_attr *region)
{
    enum accel_dtype dtype = x->items[0]->dtype;

    *combiner = (struct combiner){ call, FOLD_OTHER, region->region };
    if (region->name && name->name) {
        return node_invalid(&call->draft, "it has both a %s and a %s",
                            name->name, region->name);
    }
    if (region->name) {
        return x->count == 1 ? recognise(combiner, dtype) : ACCEL_OK;
    }
    if (x->count > 1) {
        return node_invalid(&call->draft, "several tensors need a combiner");
    }
    combiner->fold = name->integer;
    if (combiner->fold == FOLD_MEAN) {
        return node_check_float(&call->draft, x->items[0]);
    }
    if (combiner->fold >= FOLD_AND && dtype_is_float(dtype)) {
        return node_invalid(&call->draft, "%s takes integers, not %s",
                            fold_names[combiner->fold],
                            accel_dtype_name(dtype));
    }
    return ACCEL_OK;
}

static struct accel_value *check_result(const struct combiner *combiner,
                                        struct accel_value *result,
                                        const struct accel_value *like)
{
    if (result->dtype != like->dtype) {
        return call_invalid(combiner->call, "the combiner gives %s for %s",
                            accel_dtype_name(result->dtype),
                            accel_dtype_name(like->dtype));
    }
    return node_has_shape(result, like->rank, like->shape)
               ? result
               : accel_graph_broadcast(result->graph, result, like->rank,
                                       like->shape);
}

struct tuple combine(const struct combiner *combiner, struct tuple a,
                     struct tuple b)
{
    struct accel_graph *graph = combiner->call->graph;
    struct accel_value *arguments[2 * TUPLE_MAX] = { NULL },
                                      *results[TUPLE_MAX];

    if (!a.items[0] || !b.items[0]) {
        return failed;
    }
    if (combiner->fold != FOLD_OTHER) {
        enum fold fold = fold_for_type(combiner->fold, b.items[0]->dtype);

        TUPLE_SET(
            b, apply_binary(graph, fold_op_name(fold), a.items[i], b.items[i]));
        return b;
    }
    for (unsigned i = 0; i < b.count; i++) {
        arguments[i] = a.items[i];
        arguments[b.count + i] = b.items[i];
    }

    enum accel_status status =
        call_region(combiner->call, combiner->region, arguments,
                    (size_t)2 * b.count, results, b.count);

    if (status != ACCEL_OK) {
        graph_fail(graph, status);
        return failed;
    }
    TUPLE_SET(b, check_result(combiner, results[i], b.items[i]));
    return b;
}

/* How often @length must be halved, rounding up, to reach 1. -1 on failure. */
static int count_levels(const struct combiner *combiner, accel_dim length)
{
    struct accel_graph *graph = combiner->call->graph;
    int64_t most = dim_range(&graph->dims, length).max;
    enum accel_status status =
        node_require(&combiner->call->draft, length, INT64_C(1) << MAX_LEVELS,
                     "a combiner takes at most 2^32 elements along an axis");
    int levels = 0;

    if (status != ACCEL_OK) {
        graph_fail(graph, status);
        return -1;
    }
    while (levels < MAX_LEVELS && INT64_C(1) << levels < most) {
        levels++;
    }
    return levels;
}

/* Combines elements 0 and 1, 2 and 3, and so on. */
static struct tuple combine_pairs(const struct combiner *combiner,
                                  struct tuple x, unsigned axis,
                                  accel_dim pairs)
{
    struct accel_graph *graph = combiner->call->graph;
    struct tuple even = tuple_slice(graph, x, axis, 0, pairs, 2);

    return combine(combiner, even, tuple_slice(graph, x, axis, 1, pairs, 2));
}

/* 1 if @length is odd, in a form whose range shows that it is not negative. */
static accel_dim parity(struct dim_table *dims, accel_dim length)
{
    accel_dim even = dim_mul(dims, dim_div(dims, length, 2), 2);

    return dim_min(dims, dim_max(dims, dim_sub(dims, length, even), 0), 1);
}

/* Leaves one element along the axis, or none if it had none. */
static struct tuple fold_axis(const struct combiner *combiner, struct tuple x,
                              unsigned axis)
{
    struct accel_graph *graph = combiner->call->graph;
    struct dim_table *dims = &graph->dims;
    accel_dim whole = x.items[0]->shape[axis], length = whole;
    int levels = count_levels(combiner, whole);

    for (int level = 1; level <= levels; level++) {
        accel_dim pairs = dim_div(dims, length, 2);
        struct tuple last = tuple_slice(graph, x, axis, dim_mul(dims, pairs, 2),
                                        parity(dims, length), 1);

        x = tuple_join(graph, combine_pairs(combiner, x, axis, pairs), last,
                       axis);
        length = dim_div_up(dims, whole, INT64_C(1) << level);
    }
    return levels < 0
               ? failed
               : tuple_slice(graph, x, axis, 0, dim_min(dims, whole, 1), 1);
}

/* Merges each run of these axes into its last, so that it needs one tree. */
static struct tuple merge_runs(struct accel_graph *graph, struct tuple x,
                               unsigned axes)
{
    unsigned rank = x.items[0]->rank;
    accel_dim shape[ACCEL_MAX_RANK];

    memcpy(shape, x.items[0]->shape, sizeof(shape));
    for (unsigned axis = 1; axis < rank; axis++) {
        if (has_axis(axes, axis - 1) && has_axis(axes, axis)) {
            shape[axis] = dim_mul(&graph->dims, shape[axis - 1], shape[axis]);
            shape[axis - 1] = 1;
        }
    }
    return tuple_reshape(graph, x, rank, shape);
}

struct tuple combiner_reduce(const struct combiner *combiner, struct tuple x,
                             struct tuple inits, unsigned axes)
{
    struct accel_graph *graph = combiner->call->graph;
    unsigned rank = x.items[0]->rank;
    accel_dim shape[ACCEL_MAX_RANK], kept = axes_count(x.items[0], ~axes);

    for (unsigned axis = 0; axis < rank; axis++) {
        shape[axis] = has_axis(axes, axis) ? 1 : x.items[0]->shape[axis];
    }
    x = merge_runs(graph, x, axes);
    for (unsigned axis = rank; axis-- > 0 && x.items[0];) {
        x = has_axis(axes, axis) ? fold_axis(combiner, x, axis) : x;
    }
    x = combine(combiner, inits, x);
    if (!x.items[0] || axes_count(x.items[0], axes) == 1) {
        return x;
    }

    /* If an axis is empty, the initial values come first in this list. */
    const accel_dim found[] = { axes_count(x.items[0], axes), kept };

    TUPLE_SET(inits, accel_graph_broadcast(graph, inits.items[i], 2,
                                           (accel_dim[]){ 1, kept }));
    x = tuple_join(graph, tuple_reshape(graph, x, 2, found), inits, 0);
    return tuple_reshape(graph, tuple_slice(graph, x, 0, 0, 1, 1), rank, shape);
}

/* For lines: a[0], b[0], a[1], b[1], and so on. */
static struct tuple interleave(struct accel_graph *graph, struct tuple a,
                               struct tuple b)
{
    if (!a.items[0]) {
        return failed;
    }

    const accel_dim *size = a.items[0]->shape;
    const accel_dim apart[] = { size[LINES_OUTER], size[LINES_AXIS], 1,
                                size[LINES_INNER] };
    const accel_dim joined[] = { size[LINES_OUTER],
                                 dim_mul(&graph->dims, size[LINES_AXIS], 2),
                                 size[LINES_INNER] };

    a = tuple_reshape(graph, a, 4, apart);
    a = tuple_join(graph, a, tuple_reshape(graph, b, 4, apart), 2);
    return tuple_reshape(graph, a, LINES_RANK, joined);
}

/*
 * The scan of the pairs gives the odd results, and each even one follows from
 * the odd one before it. That takes two combinations for each element in all.
 */
static struct tuple scan_lines(const struct combiner *combiner, struct tuple x,
                               accel_dim whole, int level, int levels)
{
    struct accel_graph *graph = combiner->call->graph;
    struct dim_table *dims = &graph->dims;
    accel_dim length = dim_div(dims, whole, INT64_C(1) << level);

    if (!x.items[0] || level == levels || length == 1) {
        return x;
    }

    accel_dim pairs = dim_div(dims, whole, INT64_C(2) << level);
    accel_dim later =
        dim_div(dims, dim_max(dims, dim_sub(dims, length, 1), 0), 2);
    struct tuple first =
        tuple_slice(graph, x, LINES_AXIS, 0, dim_min(dims, length, 1), 1);
    struct tuple odd =
        scan_lines(combiner, combine_pairs(combiner, x, LINES_AXIS, pairs),
                   whole, level + 1, levels);
    struct tuple even = tuple_slice(graph, x, LINES_AXIS, 2, later, 2);

    even = combine(combiner, tuple_slice(graph, odd, LINES_AXIS, 0, later, 1),
                   even);
    /* If the length is even, any element can stand in after the last. */
    even = tuple_join(graph, even, first, LINES_AXIS);
    even = tuple_slice(graph, even, LINES_AXIS, 0, pairs, 1);
    x = tuple_join(graph, first, interleave(graph, odd, even), LINES_AXIS);
    return tuple_slice(graph, x, LINES_AXIS, 0, length, 1);
}

static struct tuple reverse_lines(struct accel_graph *graph, struct tuple x)
{
    const int64_t axis = LINES_AXIS;

    TUPLE_SET(
        x, accel_graph_op(graph, "reverse", OPERANDS(x.items[i]),
                          ATTRS({ "dimensions", .list = &axis, .count = 1 })));
    return x;
}

struct tuple combiner_scan(const struct combiner *combiner, struct tuple x,
                           unsigned axis, bool reverse)
{
    struct accel_graph *graph = combiner->call->graph;
    struct lines lines = lines_along(x.items[0], axis);
    accel_dim length = x.items[0]->shape[axis];
    int levels = count_levels(combiner, length);

    if (levels < 0) {
        return failed;
    }
    TUPLE_SET(x, lines_enter(graph, &lines, x.items[i]));
    x = reverse ? reverse_lines(graph, x) : x;
    x = scan_lines(combiner, x, length, 0, levels);
    x = reverse ? reverse_lines(graph, x) : x;
    TUPLE_SET(x, lines_leave(graph, &lines, x.items[i]));
    return x;
}

/* SPDX-License-Identifier: MIT */
/* Ops that are built on the sorted order that top_k gives. */
#include <limits.h>

#include "compiler/expand/formula.h"
#include "compiler/ir/indexing.h"

/* A tile holds too few rows of this length to transpose them well. */
#define LONG_ROW 256

enum {
    SORT_AXIS,
    SORT_KEYS,
    SORT_DESCENDING,
    SORT_COUNT
};

/*
 * Sorts are stable, so sorting by each key in turn, from the last, sorts by all
 * of them. @order is NULL for the last key.
 */
static struct accel_value *refine(struct accel_graph *graph,
                                  struct accel_value *order,
                                  struct accel_value *key, accel_dim count,
                                  bool descending)
{
    struct accel_value *next = accel_graph_op(
        graph, "top_k",
        OPERANDS(order ? graph_take(graph, key, order, QNPU_BOUNDS_FAIL) : key),
        ATTRS({ "k", count }, { "smallest", !descending }));

    return order ? graph_take(graph, order, next, QNPU_BOUNDS_FAIL) : next;
}

static enum accel_status check_sort(const struct call *call)
{
    const struct accel_value *first = call->operands[0];

    if (call->args[SORT_KEYS].integer > call->operand_count ||
        call->result_count > call->operand_count + 1) {
        return node_invalid(
            &call->draft, "%u operands cannot have %d keys and %zu results",
            call->operand_count, (int)call->args[SORT_KEYS].integer,
            call->result_count);
    }
    for (unsigned i = 1; i < call->operand_count; i++) {
        if (!node_has_shape(call->operands[i], first->rank, first->shape)) {
            return node_invalid(&call->draft, "its operands are %s and %s",
                                node_shape_text(first).text,
                                node_shape_text(call->operands[i]).text);
        }
    }
    return ACCEL_OK;
}

/* An operand with the sorted axis last. A long one is faster if it is dense. */
static struct accel_value *as_rows(const struct call *call, size_t operand)
{
    struct accel_value *x = call->operands[operand];
    int axis = (int)call->args[SORT_AXIS].integer;
    struct accel_value *rows = accel_graph_transpose(call->graph, x, axis, -1);

    if (!rows || axis == (int)x->rank - 1 ||
        dim_range(node_dims(x), x->shape[axis]).max < LONG_ROW) {
        return rows;
    }
    return graph_make_dense(call->graph, rows);
}

static struct accel_value *build_sort(struct call *call)
{
    struct accel_graph *graph = call->graph;
    const struct accel_attr *args = call->args;
    int axis = (int)args[SORT_AXIS].integer;
    accel_dim length = call->operands[0]->shape[axis];
    accel_dim count = args[SORT_COUNT].name ? args[SORT_COUNT].integer : length;
    struct accel_value *first = as_rows(call, 0), *order = NULL;

    BUILD_TRY(graph, check_sort(call));
    for (int64_t key = args[SORT_KEYS].integer; key-- > 0;) {
        order = refine(graph, order, key ? as_rows(call, key) : first,
                       key ? length : count, args[SORT_DESCENDING].integer);
        if (!order) {
            return NULL;
        }
    }
    for (size_t i = 0; i < call->result_count; i++) {
        struct accel_value *rows =
            i == call->operand_count
                ? graph_convert(graph, order, ACCEL_I64)
                : graph_take(graph, i ? as_rows(call, i) : first, order,
                             QNPU_BOUNDS_FAIL);

        call->results[i] = accel_graph_transpose(graph, rows, axis, -1);
    }
    return call->result_count ? call->results[0] : order;
}

static struct accel_value *build_median(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *results[2], *place;
    int axis = (int)call->args[0].integer;

    BUILD_TRY(graph, node_require(&call->draft, 1, x->shape[axis],
                                  "the axis is empty"));
    BUILD_TRY(graph,
              accel_graph_apply(graph, "sort", OPERANDS(x),
                                ATTRS({ "dimension", axis }), results, 2));
    /* The NaNs are last, so this is also the place of the first of them. */
    place = accel_graph_reduce(graph, ACCEL_REDUCE_SUM,
                               formula(graph, "x: i64(x == x)", x), axis);
    place = formula(graph,
                    call->args[1].integer
                        ? "numbers, n: (numbers - 1) / 2"
                        : "numbers, n: numbers < n ? numbers : (n - 1) / 2",
                    place, graph_size(graph, ACCEL_I64, x->shape[axis]));
    for (unsigned i = 0; i < 2; i++) {
        results[i] = accel_graph_op(graph, "gather_elements",
                                    OPERANDS(results[i], place),
                                    ATTRS({ "axis", axis }));
    }
    return call_results(call, results);
}

/* The order of a matrix's rows, compared column by column. */
static struct accel_value *order_rows(struct call *call,
                                      struct accel_value *rows)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *order = NULL;

    if (!dim_is_number(rows->shape[1])) {
        return call_invalid(call, "it sorts rows of a fixed size, not of %s",
                            dim_text(&graph->dims, rows->shape[1]).text);
    }
    for (int64_t column = rows->shape[1]; column-- > 0;) {
        struct accel_value *key =
            accel_graph_slice(graph, rows, 1, column, 1, 1);

        order = refine(graph, order, graph_flatten(graph, key), rows->shape[0],
                       false);
        if (!order) {
            return NULL;
        }
    }
    return order ? order : graph_count_to(graph, rows->shape[0]);
}

/* Whether each row differs from the one before it, or is the first. */
static struct accel_value *find_changes(struct accel_graph *graph,
                                        struct accel_value *rows,
                                        struct accel_value *steps)
{
    struct accel_value *previous = graph_look_up(
        graph, rows, formula(graph, "i: i - 1", steps), QNPU_BOUNDS_CLAMP);
    struct accel_value *differs =
        formula(graph, "a, b: a != b", rows, previous);

    if (differs && differs->shape[1] != 1) {
        differs = accel_graph_reduce(graph, ACCEL_REDUCE_MAX, differs, 1);
    }
    return formula(graph, "differs, i: differs | (i == 0)",
                   graph_flatten(graph, differs), steps);
}

static struct accel_value *build_unique(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *results[4];
    struct accel_value *rows, *order, *steps, *changes, *firsts[2], *groups,
        *zeros;
    bool consecutive = call->args[0].integer;

    if (x->rank == 0) {
        return call_invalid(call, "a scalar has no rows");
    }
    rows = graph_as_matrix(graph, x, 1);
    order = steps = graph_count_to(graph, x->shape[0]);
    if (rows && !consecutive) {
        order = order_rows(call, rows);
        rows = graph_look_up(graph, rows, order, QNPU_BOUNDS_FAIL);
    }
    changes = find_changes(graph, rows, steps);
    /* The positions start from 1, so that the padding becomes -1. */
    BUILD_TRY(graph, accel_graph_apply(
                         graph, "compress",
                         OPERANDS(formula(graph, "i: i + 1", steps), changes),
                         NULL, firsts, 2));
    groups = accel_graph_scan(graph, ACCEL_SCAN_SUM,
                              graph_convert(graph, changes, ACCEL_I64));
    groups = formula(graph, "n: n - 1", groups);
    zeros = graph_filled(graph, ACCEL_I64, 0, 1, x->shape);

    rows = graph_look_up(graph, rows, formula(graph, "i: i - 1", firsts[0]),
                         QNPU_BOUNDS_SKIP);
    results[0] = graph_reshape_like(graph, rows, x);
    results[1] = firsts[1];
    results[2] = consecutive ? groups
                             : graph_put_at(graph, zeros, order, groups,
                                            PUT_REPLACE, QNPU_BOUNDS_FAIL);
    results[3] =
        graph_put_at(graph, zeros, groups, graph_integer(graph, ACCEL_I64, 1),
                     PUT_ADD, QNPU_BOUNDS_FAIL);
    return call_results(call, results);
}

/* Each key has 48 random bits, so ties are too rare to bias the order. */
static struct accel_value *build_permutation(struct call *call)
{
    struct accel_graph *graph = call->graph;
    accel_dim count = call->args[0].integer;
    struct accel_value *draws = accel_graph_random(
        graph, ACCEL_RANDOM_UNIFORM, call->operands[0], DIMS(2, count));
    struct accel_value *high = accel_graph_slice(graph, draws, 0, 0, 1, 1);
    struct accel_value *keys =
        formula(graph, "high, low: f64(high) * 16777216 + f64(low)", high,
                accel_graph_slice(graph, draws, 0, 1, 1, 1));

    return graph_convert(
        graph, refine(graph, NULL, graph_flatten(graph, keys), count, false),
        ACCEL_I64);
}

const struct op sorting_ops[] = {
    { "sort", TAKES_BETWEEN(1, INT_MAX), .results = ACCEL_OP_ANY_RESULTS,
      .operands = "operands...",
      .summary = "Sorts operands of one shape together along an axis, by the "
                 "first num_keys of them, stably and in the order of top_k. "
                 "One more result holds the i64 indices that the elements came "
                 "from. With count, only the first so many are given.",
      PARAMS({ "dimension", ATTR_AXIS, PRESET(-1) },
             { "num_keys", ATTR_NUMBER, .min = 1, .max = INT_MAX, PRESET(1) },
             { "descending", ATTR_BOOL, PRESET(false) },
             { "count", ATTR_SIZE, PRESET(0) }),
      .build = build_sort },
    { "median", TAKES(1), .results = 2, .operands = "x",
      .summary = "The middle element along an axis, or the lower of the two, "
                 "and its i64 index. The axis stays, with a size of 1. Any NaN "
                 "is the result, unless skip_nan.",
      PARAMS({ "axis", ATTR_AXIS, PRESET(-1) },
             { "skip_nan", ATTR_BOOL, PRESET(false) }),
      .build = build_median },
    { "unique", TAKES(1), .results = 4, .operands = "x",
      .summary = "The distinct entries along axis 0 of x, sorted and padded "
                 "with zeros; their number, as an i64 scalar; the place of "
                 "each entry of x among them; and how often each occurs. With "
                 "consecutive, nothing is sorted and only neighbours are "
                 "merged. NaN differs from itself.",
      PARAMS({ "consecutive", ATTR_BOOL, PRESET(false) }),
      .build = build_unique },
    { "random_permutation", TAKES(1), .operands = "key",
      .summary = "The i64 numbers below count, in a random order. The key is "
                 "as for random.",
      PARAMS({ "count", ATTR_SIZE }), .build = build_permutation },
    { 0 },
};

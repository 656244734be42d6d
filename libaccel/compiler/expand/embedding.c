/* SPDX-License-Identifier: MIT */
/* Embeddings and bags of them, as PyTorch defines them, with their gradients.
 */
#include <math.h>

#include "compiler/expand/formula.h"
#include "compiler/expand/selection.h"

/* The first two are BAG_MODE and BAG_PADDING. */
enum {
    ARG_BAGS = BAG_PADDING + 1,
    ARG_ROWS = ARG_BAGS,
    ARG_BY_FREQUENCY
};

#define GRADIENT_PARAMS                          \
    { "rows", ATTR_SIZE },                       \
    {                                            \
        "by_frequency", ATTR_BOOL, PRESET(false) \
    }

/* Vectors of i64. Both hold -1 for an entry that adds to no bag. */
struct entries {
    struct accel_value *rows, *bags;
};

static struct accel_value *as_column(struct accel_graph *graph,
                                     struct accel_value *x)
{
    return graph_as_matrix(graph, x, accel_value_rank(x));
}

static struct accel_value *without_padding(struct accel_graph *graph,
                                           struct accel_value *indices,
                                           int64_t padding)
{
    indices = graph_as_index(graph, graph_flatten(graph, indices));
    return formula(graph, "i, padding: i == padding ? -1 : i", indices,
                   graph_integer(graph, ACCEL_I64, padding));
}

/* The second and third operands are the indices and the offsets. */
static struct entries find_entries(struct call *call, accel_dim bag_count)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *rows = without_padding(graph, call->operands[1],
                                               call->args[BAG_PADDING].integer);
    struct accel_value *offsets = graph_as_index(graph, call->operands[2]);
    struct accel_value *steps =
        graph_count_to(graph, node_elements(call->operands[1]));
    struct accel_value *bags =
        accel_graph_op(graph, "searchsorted", OPERANDS(offsets, steps),
                       ATTRS({ "right", true }));

    bags =
        formula(graph, "next, row, n: (row >= 0) & (next <= n) ? next - 1 : -1",
                bags, rows, graph_size(graph, ACCEL_I64, bag_count));
    return (struct entries){
        formula(graph, "row, bag: bag < 0 ? -1 : row", rows, bags), bags
    };
}

/* How often each number below @size occurs in @indices. */
static struct accel_value *count_each(struct accel_graph *graph,
                                      struct accel_value *indices,
                                      accel_dim size)
{
    struct accel_value *zeros = graph_filled(graph, ACCEL_I64, 0, 1, &size);

    return graph_put_at(graph, zeros, indices,
                        graph_integer(graph, ACCEL_I64, 1), PUT_ADD,
                        QNPU_BOUNDS_SKIP);
}

static struct accel_value *divide_rows(struct accel_graph *graph,
                                       struct accel_value *rows,
                                       struct accel_value *counts)
{
    rows = graph_widen(graph, rows);
    return formula(graph, "x, n: x / like(max(n, 1), x)", rows,
                   as_column(graph, counts));
}

/* Divides each row by the number of entries that have the same index. */
static struct accel_value *share_out(struct accel_graph *graph,
                                     struct accel_value *rows,
                                     struct accel_value *indices,
                                     accel_dim size)
{
    return divide_rows(graph, rows,
                       graph_take(graph, count_each(graph, indices, size),
                                  indices, QNPU_BOUNDS_SKIP));
}

/* For each element of @bags, the first row of the table that supplied it. */
static struct accel_value *find_largest(struct call *call,
                                        struct entries entries,
                                        struct accel_value *bags)
{
    struct accel_graph *graph = call->graph;
    accel_dim count = node_elements(call->operands[1]);
    struct accel_value *rows =
        graph_look_up(graph, call->operands[0], entries.rows, QNPU_BOUNDS_SKIP);
    struct accel_value *best =
        graph_look_up(graph, bags, entries.bags, QNPU_BOUNDS_SKIP);
    struct accel_value *none = graph_size(graph, ACCEL_I64, count), *first;

    first = formula(
        graph, "i, none, x, best: (x == best) | (x != x) ? i : none",
        as_column(graph, graph_count_to(graph, count)), none, rows, best);
    first =
        graph_put_at(graph, accel_graph_broadcast(graph, none, 2, bags->shape),
                     entries.bags, first, PUT_MIN, QNPU_BOUNDS_SKIP);
    return graph_index_select(graph, entries.rows, 0, first, QNPU_BOUNDS_SKIP);
}

static struct accel_value *build_bags(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *const *in = call->operands, *results[4];
    int64_t mode = call->args[BAG_MODE].integer;
    int64_t padding = call->args[BAG_PADDING].integer;
    bool own_mean = mode == ACCEL_BAG_MEAN && padding >= 0;
    accel_dim count = call->args[ARG_BAGS].name ? call->args[ARG_BAGS].integer
                                                : node_elements(in[2]);
    struct accel_value *weights =
        call->operand_count > 3
            ? in[3]
            : graph_integer(graph, dtype_lane(in[0]->dtype), 1);
    struct accel_value *bags = accel_graph_op(
        graph, "embedding_bag", OPERANDS(in[0], in[1], in[2], weights),
        ATTRS({ "mode", own_mean ? ACCEL_BAG_SUM : mode },
              { "padding", padding }));
    struct entries entries;

    bags = accel_graph_slice(graph, bags, 0, 0, count, 1);
    if (!bags) {
        return NULL;
    }
    entries = find_entries(call, count);
    results[1] = entries.bags;
    results[2] = count_each(graph, entries.bags, count);
    results[3] =
        mode == ACCEL_BAG_MAX ? find_largest(call, entries, bags) : results[2];
    results[0] =
        own_mean ? graph_convert(graph, divide_rows(graph, bags, results[2]),
                                 bags->dtype)
                 : bags;
    return call_results(call, results);
}

/* Adds up the gradients of the rows that were looked up. */
static struct accel_value *sum_rows(struct call *call, struct accel_value *rows,
                                    struct accel_value *indices, accel_dim size,
                                    bool by_frequency)
{
    struct accel_graph *graph = call->graph;
    const struct accel_value *grad = call->operands[0];

    if (by_frequency) {
        rows = share_out(graph, rows, indices, size);
    }
    return graph_put_at(graph,
                        graph_filled(graph, grad->dtype, 0,
                                     DIMS(size, node_inner_dim(grad, 0))),
                        indices, rows, PUT_ADD, QNPU_BOUNDS_SKIP);
}

static struct accel_value *build_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *grad = call->operands[0], *indices = call->operands[1];

    if (grad->rank != indices->rank + 1) {
        return call_invalid(call, "%s is not a row for each index of %s",
                            node_shape_text(grad).text,
                            node_shape_text(indices).text);
    }
    grad = graph_as_matrix(graph, grad, indices->rank);
    return sum_rows(call, grad,
                    without_padding(graph, indices, call->args[0].integer),
                    call->args[1].integer, call->args[2].integer);
}

static enum accel_status check_gradient(const struct call *call)
{
    if (call->operands[0]->rank != 2) {
        return node_invalid(&call->draft, "the gradient is %s, not a matrix",
                            node_shape_text(call->operands[0]).text);
    }
    return node_check_float(&call->draft, call->operands[0]);
}

static struct accel_value *route_to_largest(struct call *call,
                                            struct entries entries)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *grad = call->operands[0], *rows, *zeros;

    if (call->operand_count < 4) {
        return call_invalid(call, "it needs the rows that held the maxima");
    }
    rows = graph_as_index(graph, call->operands[3]);
    rows = formula(
        graph, "row, n: n > 0 ? row : -1", rows,
        as_column(graph, count_each(graph, entries.bags, grad->shape[0])));
    zeros = graph_filled(graph, grad->dtype, 0,
                         DIMS(call->args[ARG_ROWS].integer, grad->shape[1]));
    return accel_graph_op(graph, "scatter_elements",
                          OPERANDS(zeros, rows, grad),
                          ATTRS({ "axis", 0 }, { "mode", PUT_ADD },
                                { "bounds", QNPU_BOUNDS_SKIP }));
}

static struct accel_value *build_bags_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *grad = call->operands[0], *rows = grad;
    int64_t mode = call->args[BAG_MODE].integer;
    struct entries entries;

    BUILD_TRY(graph, check_gradient(call));
    entries = find_entries(call, grad->shape[0]);
    if (mode == ACCEL_BAG_MAX) {
        return route_to_largest(call, entries);
    }
    if (mode == ACCEL_BAG_MEAN) {
        rows = divide_rows(graph, rows,
                           count_each(graph, entries.bags, grad->shape[0]));
    }
    rows = graph_look_up(graph, rows, entries.bags, QNPU_BOUNDS_SKIP);
    if (call->operand_count > 3) {
        rows = graph_widen(graph, rows);
        rows = formula(graph, "x, w: x * like(w, x)", rows,
                       as_column(graph, call->operands[3]));
    }
    return sum_rows(call, rows, entries.rows, call->args[ARG_ROWS].integer,
                    call->args[ARG_BY_FREQUENCY].integer);
}

static struct accel_value *build_weights_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *grad = call->operands[0], *table = call->operands[3],
                       *terms;
    struct entries entries;

    BUILD_TRY(graph, check_gradient(call));
    if (table->rank != 2 || call->args[BAG_MODE].integer != ACCEL_BAG_SUM) {
        return call_invalid(call, "only sums of a matrix's rows have weights");
    }
    entries = find_entries(call, grad->shape[0]);
    terms = graph_widen(
        graph, graph_look_up(graph, grad, entries.bags, QNPU_BOUNDS_SKIP));
    terms =
        formula(graph, "a, b: a * like(b, a)", terms,
                graph_look_up(graph, table, entries.rows, QNPU_BOUNDS_SKIP));
    terms = accel_graph_reduce(graph, ACCEL_REDUCE_SUM, terms, 1);
    return graph_flatten(graph, graph_convert(graph, terms, grad->dtype));
}

static struct accel_value *row_norms(struct accel_graph *graph,
                                     struct accel_value *rows, double order)
{
    struct accel_value *p =
        accel_graph_scalar(graph, accel_value_dtype(rows), order);
    const char *term = order == 0     ? "x, p: like(x != 0, x)"
                       : isinf(order) ? "x, p: abs(x)"
                                      : "x, p: pow(abs(x), p)";
    struct accel_value *total =
        accel_graph_reduce(graph,
                           !isinf(order) ? ACCEL_REDUCE_SUM
                           : order > 0   ? ACCEL_REDUCE_MAX
                                         : ACCEL_REDUCE_MIN,
                           formula(graph, term, rows, p), 1);

    return order == 0 || isinf(order)
               ? total
               : formula(graph, "x, p: pow(x, 1 / p)", total, p);
}

static struct accel_value *build_renorm(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *table = call->operands[0], *rows, *limit;
    struct accel_value *indices = graph_flatten(graph, call->operands[1]);

    BUILD_TRY(graph, node_check_float(&call->draft, table));
    if (table->rank != 2) {
        return call_invalid(call, "the table is %s, not a matrix",
                            node_shape_text(table).text);
    }
    rows = graph_widen(graph,
                       graph_look_up(graph, table, indices, QNPU_BOUNDS_WRAP));
    limit = accel_graph_scalar(graph, dtype_for_arithmetic(table->dtype),
                               call->args[0].real);
    rows = formula(
        graph, "x, norm, limit: norm > limit ? x * (limit / (norm + 1e-7)) : x",
        rows, row_norms(graph, rows, call->args[1].real), limit);
    return graph_put_at(graph, table, indices, rows, PUT_REPLACE,
                        QNPU_BOUNDS_WRAP);
}

const struct op embedding_ops[] = {
    { "embedding_gradient", TAKES(2), .operands = "grad, indices",
      .summary = "The gradient of a table with this many rows, given that of "
                 "table[indices]. The row padding gets none. by_frequency "
                 "divides each row by the number of its uses.",
      PARAMS(BAG_PADDING_ATTR, GRADIENT_PARAMS), .build = build_gradient },
    { "embedding_renorm", TAKES(2), .operands = "table, indices",
      .summary = "A copy of the table, in which each indexed row is scaled "
                 "down, if need be, to a p-norm of max_norm.",
      PARAMS({ "max_norm", ATTR_REAL }, { "p", ATTR_REAL, PRESET(2) }),
      .build = build_renorm },
    { "embedding_bags", TAKES_BETWEEN(3, 4), .results = 4,
      .operands = "table, indices, offsets, weights",
      .summary =
          "The first count bags of embedding_bag, by default all, with a "
          "mean that ignores padding. The other results are i64: the "
          "bag of each entry, or -1; the size of each bag; and for max, "
          "the row that supplied each element.",
      PARAMS(BAG_MODE_ATTR, BAG_PADDING_ATTR,
             { "count", ATTR_SIZE, PRESET(0) }),
      .build = build_bags },
    { "embedding_bags_gradient", TAKES_BETWEEN(3, 4),
      .operands = "grad, indices, offsets, weights",
      .summary = "The gradient of the table of embedding_bags. For max, pass "
                 "that op's last result in place of the weights.",
      PARAMS(BAG_MODE_ATTR, BAG_PADDING_ATTR, GRADIENT_PARAMS),
      .build = build_bags_gradient },
    { "embedding_bags_weights_gradient", TAKES(4),
      .operands = "grad, indices, offsets, table",
      .summary = "The gradient of the weights of embedding_bags.",
      PARAMS(BAG_MODE_ATTR, BAG_PADDING_ATTR),
      .build = build_weights_gradient },
    { 0 },
};

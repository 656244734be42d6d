/* SPDX-License-Identifier: MIT */
/*
 * A region can only be applied to whole tensors, so updates of the same element
 * must be kept apart. If the combiner is associative, a scan over the sorted
 * updates combines them. Otherwise a loop applies one of them in each round.
 */
#include "compiler/expand/region_scatter.h"

#include <string.h>

#include "compiler/expand/formula.h"

/* The updates as [B, T, W]. */
struct rows {
    const struct region_scatter *scatter;
    struct accel_value *updates[SCATTER_MAX_INPUTS];
};

/* Sets *@mode to the combiner's name, or to PUT_MODE_END if it has none. */
static enum accel_status recognise(const struct region_scatter *s,
                                   enum put_mode *mode)
{
    static const char *const names[] = { PUT_MODE_NAMES };
    struct accel_value *probes[2], *result;

    *mode = PUT_MODE_END;
    if (s->count > 1) {
        return ACCEL_OK;
    }
    for (unsigned i = 0; i < 2; i++) {
        probes[i] = graph_integer(s->call->graph, s->inputs[0]->dtype, i);
    }
    TRY(call_region(s->call, s->combiner, probes, 2, &result, 1));
    if (result == probes[1]) {
        *mode = PUT_REPLACE;
    }
    for (unsigned i = 0; result->input_count == 2 && i < PUT_MODE_END; i++) {
        bool swapped = result->inputs[0] == probes[1];

        if (strcmp(result->op->name, names[i]) == 0 &&
            result->inputs[0] == probes[swapped] &&
            result->inputs[1] == probes[!swapped]) {
            *mode = i;
        }
    }
    return ACCEL_OK;
}

/* The results have the types and shapes of @b. */
static enum accel_status combine_rows(const struct region_scatter *s,
                                      struct accel_value *const *a,
                                      struct accel_value *const *b,
                                      struct accel_value **results)
{
    struct accel_value *arguments[2 * SCATTER_MAX_INPUTS];

    for (unsigned i = 0; i < s->count; i++) {
        arguments[i] = a[i];
        arguments[s->count + i] = b[i];
    }
    TRY(call_region(s->call, s->combiner, arguments, (size_t)2 * s->count,
                    results, s->count));
    for (unsigned i = 0; i < s->count; i++) {
        if (results[i]->dtype != b[i]->dtype) {
            return node_invalid(&s->call->draft,
                                "result %u of the combiner is %s, not %s", i,
                                accel_dtype_name(results[i]->dtype),
                                accel_dtype_name(b[i]->dtype));
        }
        results[i] = accel_graph_broadcast(s->call->graph, results[i],
                                           b[i]->rank, b[i]->shape);
    }
    return ACCEL_OK;
}

/* Of several updates of one row, only the last has an effect. */
static enum accel_status apply_once(const struct rows *rows,
                                    struct accel_value **tables,
                                    struct accel_value *indices,
                                    enum qnpu_index_bounds bounds)
{
    const struct region_scatter *s = rows->scatter;
    struct accel_value *old[SCATTER_MAX_INPUTS], *combined[SCATTER_MAX_INPUTS];
    struct accel_graph *graph = s->call->graph;

    for (unsigned i = 0; i < s->count; i++) {
        old[i] = graph_take_rows(graph, tables[i], indices, bounds);
    }
    TRY(combine_rows(s, old, rows->updates, combined));
    for (unsigned i = 0; i < s->count; i++) {
        tables[i] = graph_put(graph, tables[i], indices, combined[i],
                              PUT_REPLACE, bounds);
        TRY(graph_status(graph, tables[i]));
    }
    return ACCEL_OK;
}

/* The row that each index names, or -1 if it is skipped. */
static struct accel_value *resolve(const struct row_access *access)
{
    struct accel_graph *graph = access->table->graph;
    const accel_dim *shape = access->table->shape;
    struct accel_value *numbers =
        formula(graph, "i: i + 1", graph_count_to(graph, shape[1]));

    numbers = accel_graph_broadcast(graph, numbers, 2, shape);
    return formula(graph, "i: i - 1",
                   graph_take(graph, numbers, access->indices, access->bounds));
}

/* The last item of each side is its row, and a scan restarts with each row. */
static enum accel_status combine_in_row(void *opaque, struct accel_graph *graph,
                                        struct accel_value *const *arguments,
                                        size_t argument_count,
                                        struct accel_value **results,
                                        size_t result_count)
{
    const struct region_scatter *s = opaque;
    struct accel_value *const *next = &arguments[result_count];
    struct accel_value *same =
        formula(graph, "a, b: a == b", arguments[s->count], next[s->count]);

    TRY(combine_rows(s, arguments, next, results));
    for (unsigned i = 0; i < s->count; i++) {
        results[i] = accel_graph_select(graph, same, results[i], next[i]);
    }
    results[s->count] = next[s->count];
    return ACCEL_OK;
}

static enum accel_status apply_by_scan(struct rows *rows,
                                       struct accel_value **tables,
                                       struct accel_value *indices)
{
    const struct region_scatter *s = rows->scatter;
    struct accel_graph *graph = s->call->graph;
    const accel_dim *shape = rows->updates[0]->shape;
    struct accel_value *sorted[2], *items[SCATTER_MAX_INPUTS + 1];

    TRY(accel_graph_apply(graph, "sort", OPERANDS(indices), NULL, sorted, 2));
    for (unsigned i = 0; i < s->count; i++) {
        items[i] = graph_take_rows(graph, rows->updates[i], sorted[1],
                                   QNPU_BOUNDS_FAIL);
    }
    items[s->count] = accel_graph_broadcast(
        graph,
        accel_graph_reshape(graph, sorted[0], DIMS(shape[0], shape[1], 1)), 3,
        shape);
    TRY(accel_graph_apply(
        graph, "scan", items, s->count + 1,
        ATTRS({ "axis", 1 },
              { "combiner", .region = { combine_in_row, (void *)s } }),
        rows->updates, s->count));
    return apply_once(rows, tables, sorted[0], QNPU_BOUNDS_SKIP);
}

/* The loop's values are the indices that are left, and then the tables. */
static enum accel_status any_left(void *opaque, struct accel_graph *graph,
                                  struct accel_value *const *values,
                                  size_t count, struct accel_value **results,
                                  size_t result_count)
{
    struct accel_value *largest = accel_graph_reduce(
        graph, ACCEL_REDUCE_MAX, graph_flatten(graph, values[0]), 0);

    results[0] = formula(graph, "i: i >= 0",
                         accel_graph_reshape(graph, largest, 0, NULL));
    return ACCEL_OK;
}

static enum accel_status apply_earliest(void *opaque, struct accel_graph *graph,
                                        struct accel_value *const *values,
                                        size_t count,
                                        struct accel_value **results,
                                        size_t result_count)
{
    struct accel_value *left = values[0], *earliest, *due;
    const accel_dim *shape = left->shape;
    struct accel_value *steps =
        graph_iota(graph, ACCEL_I64, DIMS(shape[0], shape[1], 1), 1);

    earliest = graph_filled(graph, ACCEL_I64, INT64_MAX,
                            DIMS(shape[0], values[1]->shape[1], 1));
    earliest =
        graph_put(graph, earliest, left, steps, PUT_MIN, QNPU_BOUNDS_SKIP);
    earliest = graph_take(graph, graph_as_matrix(graph, earliest, 1), left,
                          QNPU_BOUNDS_SKIP);
    due = formula(graph, "a, b: a == b", earliest,
                  graph_as_matrix(graph, steps, 1));
    for (size_t i = 1; i < count; i++) {
        results[i] = values[i];
    }
    results[0] = formula(graph, "i, due: due ? -1 : i", left, due);
    return apply_once(opaque, &results[1],
                      formula(graph, "i, due: due ? i : -1", left, due),
                      QNPU_BOUNDS_SKIP);
}

static enum accel_status apply_in_rounds(struct rows *rows,
                                         struct accel_value **tables,
                                         struct accel_value *indices)
{
    const struct region_scatter *s = rows->scatter;
    struct accel_value *before[SCATTER_MAX_INPUTS + 1] = { indices };
    struct accel_value *after[SCATTER_MAX_INPUTS + 1];

    for (unsigned i = 0; i < s->count; i++) {
        before[i + 1] = tables[i];
    }
    TRY(accel_graph_apply(s->call->graph, "while", before, s->count + 1,
                          ATTRS({ "cond", .region = { any_left } },
                                { "body", .region = { apply_earliest, rows } }),
                          after, s->count + 1));
    for (unsigned i = 0; i < s->count; i++) {
        tables[i] = after[i + 1];
    }
    return ACCEL_OK;
}

enum accel_status scatter_with_region(const struct region_scatter *scatter,
                                      const struct selection *selection,
                                      struct accel_value **results)
{
    struct accel_graph *graph = scatter->call->graph;
    struct rows rows = { scatter };
    struct row_access access;
    enum put_mode mode;

    TRY(recognise(scatter, &mode));
    if (mode != PUT_MODE_END) {
        results[0] = selection_store(selection, scatter->inputs[0],
                                     scatter->updates[0], mode);
        return graph_status(graph, results[0]);
    }
    if (!selection_find_rows(selection, scatter->inputs[0], &access)) {
        return graph_status(graph, NULL);
    }
    for (unsigned i = 0; i < scatter->count; i++) {
        results[i] =
            graph_reshape_like(graph, scatter->inputs[i], access.table);
        rows.updates[i] =
            selection_as_rows(selection, &access, scatter->updates[i]);
        TRY(graph_status(graph, rows.updates[i]));
    }
    TRY(scatter->unique
            ? apply_once(&rows, results, access.indices, access.bounds)
        : scatter->associative
            ? apply_by_scan(&rows, results, resolve(&access))
            : apply_in_rounds(&rows, results, resolve(&access)));
    for (unsigned i = 0; i < scatter->count; i++) {
        results[i] = graph_reshape_like(graph, results[i], scatter->inputs[i]);
    }
    return ACCEL_OK;
}

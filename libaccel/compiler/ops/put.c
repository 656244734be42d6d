/* SPDX-License-Identifier: MIT */
/* A copy of a value, with rows written to it or combined with it by index. */
#include "compiler/ops/indexed.h"

/* Up to this many terms, an f32 sum is accurate enough without f64. */
#define FEW_TERMS 64
/* Converting a whole table pays off if it has up to this many rows an entry. */
#define ROWS_PER_ENTRY 4
/* Or if it has up to this many elements. */
#define SMALL_TABLE 65536

enum {
    BASE,
    INDICES,
    ROWS
};

enum {
    PUT_MODE,
    PUT_BOUNDS
};

static enum accel_status infer_put(struct accel_value *node)
{
    const struct accel_value *base = node->inputs[BASE];
    const struct accel_value *indices = node->inputs[INDICES];
    const struct accel_value *rows = node->inputs[ROWS];

    TRY(check_table_and_indices(node, base, indices));
    node_shape_like(node, indices);
    node->shape[node->rank++] = node_inner_dim(base, 0);
    if (!node_has_shape(rows, node->rank, node->shape)) {
        return node_invalid(node,
                            "%s, %s and %s are not [B, R, W], [B, T] and "
                            "[B, T, W]",
                            node_shape_text(base).text,
                            node_shape_text(indices).text,
                            node_shape_text(rows).text);
    }
    if (dtype_is_float(base->dtype) != dtype_is_float(rows->dtype)) {
        return node_invalid(node, "it cannot put %s in %s; add a cast",
                            accel_dtype_name(rows->dtype),
                            accel_dtype_name(base->dtype));
    }
    node->dtype = base->dtype;
    node_shape_like(node, base);
    return ACCEL_OK;
}

static enum qnpu_tile_binary combiner(enum put_mode mode,
                                      enum accel_dtype dtype)
{
    /* For floats, signed integers and unsigned ones. */
    static const enum qnpu_tile_binary ops[PUT_MODE_END][3] = {
        [PUT_ADD] = { QNPU_BINARY_ADD, QNPU_BINARY_IADD, QNPU_BINARY_IADD },
        [PUT_MUL] = { QNPU_BINARY_MUL, QNPU_BINARY_IMUL, QNPU_BINARY_IMUL },
        [PUT_MIN] = { QNPU_BINARY_MIN, QNPU_BINARY_IMIN, QNPU_BINARY_UMIN },
        [PUT_MAX] = { QNPU_BINARY_MAX, QNPU_BINARY_IMAX, QNPU_BINARY_UMAX },
    };

    return ops[mode][dtype_is_float(dtype)                   ? 0
                     : dtype_kind(dtype) == QNPU_KIND_SIGNED ? 1
                                                             : 2];
}

static struct indexed_launch store_launch(const struct accel_value *node)
{
    return (struct indexed_launch){
        &kernel_indexed,
        { layout_of(node), layout_of(node->inputs[INDICES]),
          layout_of(node->inputs[ROWS]) },
        .has_columns = true,
        .written = INDEXED_TABLE,
        .action = QNPU_INDEX_SCATTER,
    };
}

static enum accel_status lower_put(struct program *program,
                                   const struct accel_value *node)
{
    struct indexed_launch launch = store_launch(node);

    launch.bounds = node->attr[PUT_BOUNDS];
    if (node->attr[PUT_MODE] != PUT_REPLACE) {
        launch.action = QNPU_INDEX_UPDATE;
        launch.op = combiner(node->attr[PUT_MODE], node->dtype);
    }
    TRY(lower_moves(program, node));
    return lower_indexed_launch(program, node, &launch);
}

static bool put_destination(const struct accel_value *node, unsigned input,
                            struct layout *dst)
{
    return input == BASE && destination_is_result(node, input, dst);
}

/* Batches and columns are independent, so either can be sharded. */
static int link_put(const struct accel_value *node, unsigned input,
                    unsigned axis)
{
    return axis == node->rank - 2 ? LINK_WHOLE : (int)axis;
}

static struct accel_value *add_put(const struct call *call,
                                   struct accel_value *base,
                                   struct accel_value *indices,
                                   struct accel_value *rows, enum put_mode mode,
                                   enum qnpu_index_bounds bounds)
{
    return graph_add(call->graph,
                     &(struct accel_value){ .op = call->draft.op,
                                            INPUTS(base, indices, rows),
                                            .attr[PUT_MODE] = mode,
                                            .attr[PUT_BOUNDS] = bounds });
}

/*
 * Combines the rows that have the same index in f64, in the place of the last
 * of them, and leaves the operation's identity in the places of the others.
 * This needs no f64 copy of a table that is much larger than the rows.
 */
static struct accel_value *combine_duplicates(const struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *base = call->operands[BASE];
    struct accel_value *indices = call->operands[INDICES];
    struct accel_value *rows = call->operands[ROWS], *last, *sums;
    enum put_mode mode = call->args[PUT_MODE].integer;
    enum qnpu_index_bounds bounds = call->args[PUT_BOUNDS].integer;
    accel_dim batches = base->shape[0], count = indices->shape[1];
    /* A skipped index reads as place 0, so the real places start from 1. */
    accel_dim places = dim_add(&graph->dims, count, 1);

    last =
        accel_graph_slice(graph, graph_count_to(graph, places), 0, 1, count, 1);
    last = accel_graph_reshape(graph, last, DIMS(count, 1));
    last = accel_graph_broadcast(graph, last, DIMS(batches, count, 1));
    last = add_put(
        call,
        graph_filled(graph, ACCEL_I64, 0, DIMS(batches, base->shape[1], 1)),
        indices, last, PUT_REPLACE, bounds);
    last = graph_take(graph, graph_as_matrix(graph, last, 1), indices, bounds);
    sums = accel_graph_broadcast(
        graph, accel_graph_scalar(graph, ACCEL_F64, mode == PUT_ADD ? -0.0 : 1),
        DIMS(batches, places, base->shape[2]));
    sums = add_put(call, sums, last, rows, mode, QNPU_BOUNDS_FAIL);
    return graph_convert(graph, accel_graph_slice(graph, sums, 1, 1, count, 1),
                         ACCEL_F32);
}

/* It must be so for all values of the symbols. */
static bool is_cheap_to_convert(const struct accel_value *table,
                                const struct accel_value *indices)
{
    struct dim_table *dims = node_dims(table);
    accel_dim rows = node_inner_dim(table, 1),
              entries = node_inner_dim(indices, 0);

    return rows == entries ||
           dim_range(dims, node_elements(table)).max <= SMALL_TABLE ||
           dim_range(dims, rows).max / ROWS_PER_ENTRY <=
               dim_range(dims, entries).min;
}

/*
 * The node rounds to its own type at every step, and is slow for short rows of
 * a narrow type. So this combines in a wider type where that helps.
 */
static struct accel_value *build_put(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *base = call->operands[BASE];
    struct accel_value *indices = call->operands[INDICES];
    struct accel_value *rows = call->operands[ROWS];
    enum put_mode mode = call->args[PUT_MODE].integer;
    enum qnpu_index_bounds bounds = call->args[PUT_BOUNDS].integer;

    BUILD_TRY(graph, infer_put(&call->draft));

    int64_t count = dim_range(&graph->dims, node_inner_dim(indices, 0)).max;
    bool rounds = dtype_is_float(base->dtype) && base->dtype != ACCEL_F64 &&
                  (mode == PUT_ADD || mode == PUT_MUL) &&
                  count > (base->dtype == ACCEL_F32 ? FEW_TERMS : 1);

    if (mode != PUT_REPLACE &&
        (is_cheap_to_convert(base, indices) || (rounds && base->rank > 3))) {
        base = graph_convert(graph, base,
                             rounds ? ACCEL_F64 : dtype_lane(base->dtype));
    } else if (rounds) {
        rows = combine_duplicates(call);
    }
    return graph_convert(graph,
                         add_put(call, base, indices, rows, mode, bounds),
                         call->draft.dtype);
}

const struct op op_put = {
    .name = "put",
    .flags = OP_UPDATES_FIRST_INPUT,
    TAKES(3),
    .operands = "x, indices, rows",
    .summary = "A copy of x, which is [B, R, W], in which rows[b, t] replaces "
               "or is combined with row indices[b, t] of batch b, for each t "
               "in order. Long sums and products of floats are formed in f64. "
               "bounds is as for take, and a skipped row is not stored.",
    .attrs[PUT_MODE] = { "mode", ATTR_ENUM, ATTR_NAMES(PUT_MODE_NAMES),
                         PRESET(PUT_REPLACE) },
    .attrs[PUT_BOUNDS] = BOUNDS_ATTR(FAIL),
    .build = build_put,
    .infer = infer_put,
    .lower = lower_put,
    .link = link_put,
    .destination = put_destination,
};

struct accel_value *accel_graph_put(struct accel_graph *graph,
                                    struct accel_value *x,
                                    struct accel_value *indices,
                                    struct accel_value *rows,
                                    enum accel_put_mode mode)
{
    return graph_put(graph, x, indices, rows, (enum put_mode)mode,
                     QNPU_BOUNDS_FAIL);
}

enum {
    RUNS_BOUNDS
};

static enum accel_status infer_put_runs(struct accel_value *node)
{
    const struct accel_value *base = node->inputs[BASE];
    const struct accel_value *starts = node->inputs[INDICES];
    const struct accel_value *runs = node->inputs[ROWS];

    TRY(node_check_integer(node, starts));
    if (base->rank != 1 || starts->rank != 1 || runs->rank != 2 ||
        runs->shape[0] != starts->shape[0] || runs->dtype != base->dtype) {
        return node_invalid(node,
                            "%s, %s and %s are not [N], [T] and [T, W], or the "
                            "types of the first and the last differ",
                            node_shape_text(base).text,
                            node_shape_text(starts).text,
                            node_shape_text(runs).text);
    }
    node->dtype = base->dtype;
    node_shape_like(node, base);
    return ACCEL_OK;
}

static enum accel_status lower_put_runs(struct program *program,
                                        const struct accel_value *node)
{
    struct dim_table *dims = node_dims(node);
    struct indexed_launch launch = store_launch(node);
    struct layout *table = &launch.tensors[INDEXED_TABLE];
    accel_dim width = node->inputs[ROWS]->shape[1];

    /* Rows overlap, so the columns of one instance reach those of another. */
    table->size[1] = dim_max(
        dims, dim_sub(dims, dim_add(dims, table->size[0], 1), width), 0);
    table->stride[1] = table->stride[0];
    table->size[0] = width;
    launch.in_order = true;
    launch.bounds = node->attr[RUNS_BOUNDS];
    TRY(lower_moves(program, node));
    return lower_indexed_launch(program, node, &launch);
}

const struct op op_put_runs = {
    .name = "put_runs",
    .flags = OP_UPDATES_FIRST_INPUT,
    TAKES(3),
    .operands = "x, starts, runs",
    .summary = "A copy of the vector x, in which row t of runs replaces the "
               "elements from starts[t] on. Where runs overlap, one of them "
               "wins, the same one each time. bounds is as for put.",
    .attrs[RUNS_BOUNDS] = BOUNDS_ATTR(FAIL),
    .infer = infer_put_runs,
    .lower = lower_put_runs,
    .destination = put_destination,
};

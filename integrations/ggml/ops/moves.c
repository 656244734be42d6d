/* SPDX-License-Identifier: MIT */
/* Operations that move elements, and at most convert them. */
#include "ops.h"

static bool can_convert(enum ggml_type from, enum ggml_type to)
{
    if (from == to) {
        return true;
    }
    if (format_of(to)) {
        return is_float(from) && format_can_pack(format_of(to));
    }
    return is_float(to) ? from != GGML_TYPE_I64
                        : is_float(from) && to == GGML_TYPE_I32;
}

static bool supports_copy(const struct ggml_tensor *node)
{
    return can_convert(node->src[0]->type, node->type);
}

/*
 * Converts @src to @type. For a quantised type, the result has the sizes @ne.
 */
static Value *converted(const Tensor *src, enum ggml_type type,
                        const accel_dim ne[4])
{
    const Shape shape = { { ne[3], ne[2], ne[1], ne[0] } };

    if (src->type == type) {
        return load_raw(src);
    }
    if (format_of(type)) {
        return blocks_pack(src->graph, format_of(type),
                           reshaped(src->graph, load(src), shape), ne);
    }
    return accel_graph_cast(src->graph, load(src), dtype_of(type));
}

static Value *copy(const Tensor *node)
{
    return converted(node->src[0], node->type, node->ne);
}

const Op op_copy = { 1, supports_copy, copy };

static bool is_plain(const struct ggml_tensor *node)
{
    return !format_of(node->type);
}

static Value *repeat(const Tensor *node)
{
    Shape shape = shape_of(node);

    return accel_graph_broadcast(
        node->graph, repeat_to(node->graph, load(node->src[0]), shape), 4,
        shape.dims);
}

const Op op_repeat = { 1, is_plain, repeat };

static bool supports_concat(const struct ggml_tensor *node)
{
    return node->src[0]->type == node->src[1]->type;
}

static Value *concat(const Tensor *node)
{
    Value *first = load_raw(node->src[0]);
    Value *parts[] = { first, load_raw(node->src[1]) };

    return accel_graph_concat(node->graph, parts, 2, 3 - node->params[0]);
}

const Op op_concat = { 2, supports_concat, concat };

/* The parameter after those for the padding before and after each dimension. */
#define PAD_IS_CIRCULAR 8
#define PADS_AFTER 0xaa

static bool supports_pad(const struct ggml_tensor *node)
{
    return all_floats(node) && !node->op_params[PAD_IS_CIRCULAR];
}

static Value *pad(const Tensor *node)
{
    const Tensor *src = node->src[0];
    Graph *g = node->graph;
    Value *x = load(src), *zero = accel_graph_scalar(g, dtype_of(src->type), 0);
    Shape shape = shape_of(src);

    for (int dim = 0; dim < 4; dim++) {
        accel_dim *size = &shape.dims[3 - dim], before = node->params[2 * dim];
        Value *parts[3] = { NULL, x };

        if (node->ne[dim] == src->ne[dim]) {
            continue;
        }
        *size = before;
        parts[0] = accel_graph_broadcast(g, zero, 4, shape.dims);
        *size = accel_dim_sub(g, node->ne[dim],
                              accel_dim_add(g, before, src->ne[dim]));
        parts[2] = accel_graph_broadcast(g, zero, 4, shape.dims);
        *size = node->ne[dim];
        x = accel_graph_concat(g, parts, COUNT(parts), 3 - dim);
    }
    return x;
}

const Op op_pad = { 1, supports_pad, pad, .implied_params = PADS_AFTER };

/* Stacks all matrices of @x into one, as a view if their strides allow. */
static Value *as_table(Graph *g, Value *x)
{
    accel_dim rows = 1;

    for (int axis = 0; x && axis < 3; axis++) {
        rows = accel_dim_mul(g, rows, accel_value_dim(x, axis));
    }
    return x ? accel_graph_reshape(g, x, DIMS(rows, accel_value_dim(x, 3)))
             : NULL;
}

/*
 * Converts indices into each matrix of @table to indices into as_table() of it.
 * They are [1, ne3, ne2, count], or a shape that repeats to that.
 */
static Value *table_indices(const Tensor *table, const Tensor *indices)
{
    const accel_dim *ne = table->ne;
    const Shape shape = { { 1, ne[3], ne[2], indices->ne[0] } };
    Graph *g = table->graph;
    accel_dim matrices = accel_dim_mul(g, ne[3], ne[2]);
    Value *x = repeat_to(g, load(indices), shape);

    if (matrices != 1) {
        Value *matrix = accel_graph_reshape(
            g, accel_graph_range(g, 0, matrices), DIMS(1, ne[3], ne[2], 1));
        Value *first =
            binary(g, ACCEL_MUL, matrix, accel_graph_range(g, ne[1], 1));

        x = binary(g, ACCEL_ADD, x, first);
    }
    return accel_graph_reshape(g, x, 3, &shape.dims[1]);
}

static bool supports_get_rows(const struct ggml_tensor *node)
{
    return can_convert(node->src[0]->type, node->type) &&
           ggml_nrows(node->src[0]) <= INT32_MAX;
}

static Value *get_rows(const Tensor *node)
{
    const Tensor *table = node->src[0];
    const Format *format = format_of(table->type);
    Graph *g = node->graph;
    Value *rows = as_table(g, load_raw(table));

    rows = accel_graph_gather(g, rows, table_indices(table, node->src[1]));
    return format ? blocks_unpack(g, format, PART_VALUES, rows, node->ne, true)
                  : rows;
}

const Op op_get_rows = { 2, supports_get_rows, get_rows };

static bool supports_set_rows(const struct ggml_tensor *node)
{
    return can_convert(node->src[0]->type, node->type) &&
           ggml_is_contiguous_1(node) && ggml_nrows(node) <= INT32_MAX;
}

static enum accel_status set_rows(const Tensor *node)
{
    const Tensor *src = node->src[0];
    Graph *g = node->graph;
    Value *rows = converted(src, node->type, src->ne);
    Value *indices = table_indices(node, node->src[1]);

    return accel_graph_scatter(g, as_table(g, load_raw(node)), indices, rows);
}

const Op op_set_rows = { 2, supports_set_rows, .stores = set_rows };

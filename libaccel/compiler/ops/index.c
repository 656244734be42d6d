/* SPDX-License-Identifier: MIT */
/* Gather and scatter of whole rows, on the DMA engine. */
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"

enum {
    TABLE,
    INDICES,
    ROWS
};

static bool has_dense_rows(const struct accel_value *value, unsigned row_rank)
{
    struct layout layout = layout_of(value);

    return layout_is_dense(&layout, row_rank);
}

/* Whether the dimensions from @first on can be walked with one stride. */
static bool is_one_run(const struct accel_value *value, unsigned first)
{
    struct layout layout = layout_of(value);

    layouts_collapse(&layout, 1, first);
    return first + 1 >= ACCEL_MAX_RANK || layout.size[first + 1] == 1;
}

/* The shape of table[indices]. */
static enum accel_status indexed_shape(const struct accel_value *node,
                                       struct accel_value *result)
{
    const struct accel_value *table = node->inputs[TABLE];
    const struct accel_value *indices = node->inputs[INDICES];

    if (indices->dtype != ACCEL_I32 && indices->dtype != ACCEL_I64) {
        return node_invalid(node, "the indices are %s, not i32 or i64",
                            accel_dtype_name(indices->dtype));
    }
    if (table->rank == 0 || indices->rank + table->rank - 1 > ACCEL_MAX_RANK) {
        return node_invalid(node, "a table of %s cannot be indexed by %s",
                            node_shape_text(table).text,
                            node_shape_text(indices).text);
    }
    node_shape_like(result, indices);
    for (unsigned axis = 1; axis < table->rank; axis++) {
        result->shape[result->rank++] = table->shape[axis];
    }
    return ACCEL_OK;
}

/*
 * Sets the source or destination, whose rows are the dimensions from @first on.
 */
static void set_rows(struct packet *packet, struct qnpu_rows *rows,
                     const struct accel_value *value, unsigned first,
                     enum access access)
{
    struct layout layout = layout_of(value);

    layouts_collapse(&layout, 1, first);
    packet_set_address(packet, &rows->addr, &layout, access);
    packet_set_bytes(packet, &rows->stride, &layout, layout.stride[first]);
}

static enum accel_status lower_indexed(struct program *program,
                                       const struct accel_value *node)
{
    bool scatter = node->op->flags & OP_WRITES_INPUT;
    const struct accel_value *table = node->inputs[TABLE];
    const struct accel_value *indices = node->inputs[INDICES];
    struct layout layout = layout_of(table);
    unsigned row_rank = table->rank - 1;
    struct packet packet;
    struct qnpu_indexed *body =
        packet_begin(&packet, program, node, QNPU_ENGINE_DMA0,
                     scatter ? QNPU_OP_SCATTER : QNPU_OP_GATHER, sizeof(*body));

    body->index_dtype = indices->dtype;
    packet_set(&packet, &body->count, node_elements(indices));
    packet_set_bytes(&packet, &body->row_bytes, &layout,
                     dim_product(node_dims(node), row_rank, layout.size));
    packet_set(&packet, &body->table_rows, table->shape[0]);
    set_rows(&packet, &body->index, indices, 0, ACCESS_READ);
    set_rows(&packet, &body->table, table, row_rank,
             scatter ? ACCESS_WRITE : ACCESS_READ);
    set_rows(&packet, &body->rows, scatter ? node->inputs[ROWS] : node,
             row_rank, scatter ? ACCESS_READ : ACCESS_WRITE);
    return packet_end(&packet);
}

static bool lies_in_rows(const struct accel_value *value, unsigned row_rank)
{
    return has_dense_rows(value, row_rank) && is_one_run(value, row_rank);
}

static enum accel_status check_rows(const struct accel_value *node,
                                    unsigned input, unsigned row_rank)
{
    if (lies_in_rows(node->inputs[input], row_rank)) {
        return ACCEL_OK;
    }
    return node_invalid(node,
                        "operand %u is not evenly spaced, contiguous rows; "
                        "copy it first",
                        input);
}

static enum accel_status infer_gather(struct accel_value *node)
{
    node->dtype = node->inputs[TABLE]->dtype;
    TRY(indexed_shape(node, node));
    TRY(check_rows(node, TABLE, node->inputs[TABLE]->rank - 1));
    return check_rows(node, INDICES, 0);
}

static int link_gather(const struct accel_value *node, unsigned input,
                       unsigned axis)
{
    if (input == INDICES) {
        return (int)axis;
    }
    if (axis > 0) {
        return (int)(node->inputs[INDICES]->rank + axis - 1);
    }
    return table_can_be_sharded(node->inputs[TABLE]) ? LINK_SUMMED : LINK_WHOLE;
}

const struct op op_gather = {
    .name = "gather",
    .flags = OP_NEEDS_LAYOUT | OP_EXACT | OP_LOOKS_UP,
    TAKES(2),
    .infer = infer_gather,
    .link = link_gather,
    .lower = lower_indexed,
};

static struct accel_value *as_rows(struct accel_graph *graph,
                                   struct accel_value *value, unsigned row_rank)
{
    if (!value || lies_in_rows(value, row_rank)) {
        return value;
    }
    return graph_add_copy(graph, value);
}

static unsigned row_rank_of(const struct accel_value *table)
{
    return table->rank > 0 ? table->rank - 1 : 0;
}

struct accel_value *accel_graph_gather(struct accel_graph *graph,
                                       struct accel_value *table,
                                       struct accel_value *indices)
{
    struct accel_value draft = { .op = &op_gather, INPUTS(table, indices) };

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    draft.inputs[TABLE] = as_rows(graph, table, row_rank_of(table));
    draft.inputs[INDICES] = as_rows(graph, indices, 0);
    return graph_add(graph, &draft);
}

static enum accel_status infer_scatter(struct accel_value *node)
{
    const struct accel_value *table = node->inputs[TABLE];
    const struct accel_value *rows = node->inputs[ROWS];
    struct accel_value wanted = { .graph = node->graph };

    TRY(node_check_destination(node));
    TRY(indexed_shape(node, &wanted));
    if (!node_has_shape(rows, wanted.rank, wanted.shape)) {
        return node_invalid(node, "the rows are %s, but the indices select %s",
                            node_shape_text(rows).text,
                            node_shape_text(&wanted).text);
    }
    if (!has_dense_rows(table, row_rank_of(table))) {
        return node_error(node, ACCEL_ERROR_UNSUPPORTED,
                          "each row of the destination must be contiguous");
    }
    if (rows->dtype != table->dtype) {
        return node_invalid(node, "the rows are %s, but the destination is %s",
                            accel_dtype_name(rows->dtype),
                            accel_dtype_name(table->dtype));
    }
    TRY(check_rows(node, INDICES, 0));
    return check_rows(node, ROWS, row_rank_of(table));
}

/* A scatter can be sharded only along the axes within a row. */
static int link_scatter(const struct accel_value *node, unsigned input,
                        unsigned axis)
{
    int link = link_broadcast(node, input, axis);

    return input != INDICES && link > 0 ? link : LINK_WHOLE;
}

const struct op op_scatter = {
    .name = "scatter",
    .flags = OP_EFFECT | OP_WRITES_INPUT | OP_NEEDS_LAYOUT,
    TAKES(3),
    .infer = infer_scatter,
    .link = link_scatter,
    .lower = lower_indexed,
};

enum accel_status accel_graph_scatter(struct accel_graph *graph,
                                      struct accel_value *dst,
                                      struct accel_value *indices,
                                      struct accel_value *rows)
{
    struct accel_value draft = { .op = &op_scatter,
                                 INPUTS(dst, indices, rows) };

    if (!draft_open(graph, &draft)) {
        return graph_status(graph, NULL);
    }
    if (rows->dtype != dst->dtype) {
        rows = accel_graph_cast(graph, rows, dst->dtype);
    }
    draft.inputs[INDICES] =
        as_rows(graph, graph_separate(graph, indices, dst), 0);
    draft.inputs[ROWS] =
        as_rows(graph, graph_separate(graph, rows, dst), row_rank_of(dst));
    return graph_status(graph, graph_add(graph, &draft));
}

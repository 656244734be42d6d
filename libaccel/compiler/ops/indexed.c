/* SPDX-License-Identifier: MIT */
/* Launches the kernels that follow indices. */
#include "compiler/ops/indexed.h"

#include "compiler/backend/outer_dims.h"

/* The instances of a store split only its columns and batches among them. */
#define STORED_COLUMNS 256

static accel_dim between_one_and(struct dim_table *dims, accel_dim size,
                                 accel_dim most)
{
    return dim_max(dims, dim_min(dims, size, most), 1);
}

static accel_dim count_parts(struct dim_table *dims, accel_dim size,
                             accel_dim part)
{
    return dim_div(dims, dim_add(dims, size, dim_sub(dims, part, 1)), part);
}

static void drop_columns(struct layout *layout)
{
    for (unsigned dim = 1; dim < ACCEL_MAX_RANK; dim++) {
        layout_swap(layout, dim - 1, dim);
    }
}

/* Unsigned integers pass through lanes with every bit unchanged. */
static void move_bits(struct qnpu_tensor *table, struct qnpu_tensor *rows)
{
    if (table->dtype == rows->dtype) {
        table->dtype = rows->dtype =
            dtype_with(QNPU_KIND_UNSIGNED, qnpu_dtype_size(rows->dtype));
    }
}

enum accel_status lower_indexed_launch(struct program *program,
                                       const struct accel_value *node,
                                       struct indexed_launch *indexed)
{
    struct dim_table *dims = node_dims(node);
    struct layout *tensors = indexed->tensors;
    const accel_dim *sizes = tensors[INDEXED_INDICES].size;
    bool loads = indexed->action == QNPU_INDEX_GATHER;
    accel_dim width = indexed->has_columns ? tensors[INDEXED_ROWS].size[0] : 1;
    accel_dim columns =
        between_one_and(dims, width, loads ? INDEXED_TILE : STORED_COLUMNS);
    accel_dim rows = dim_max(dims, dim_div(dims, INDEXED_TILE, columns), 1);
    accel_dim entries = between_one_and(dims, sizes[0], rows);
    accel_dim batches = dim_max(dims, dim_div(dims, rows, entries), 1);
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, indexed->kernel);

    if (indexed->has_columns && width == 1) {
        drop_columns(&tensors[INDEXED_TABLE]);
        drop_columns(&tensors[INDEXED_ROWS]);
    }
    if (width == 1) {
        lower_outer_dims(tensors, INDEXED_ROWS + 1, 1);
    }
    packet_set(&packet, &launch->grid[0],
               dim_mul(dims, count_parts(dims, width, columns),
                       loads ? count_parts(dims, sizes[0], entries) : 1));
    packet_set(&packet, &launch->grid[1], count_parts(dims, sizes[1], batches));
    packet_set_sizes(&packet, &launch->grid[2], &sizes[2], QNPU_DIMS - 2);
    packet_set(&packet, &launch->args[INDEXED_ARG_COLUMNS], columns);
    packet_set(&packet, &launch->args[INDEXED_ARG_ENTRIES], entries);
    packet_set(&packet, &launch->args[INDEXED_ARG_BATCHES], batches);
    launch->args[INDEXED_ARG_DIM] = width != 1;
    launch->args[INDEXED_ARG_ACTION] = indexed->action;
    launch->args[INDEXED_ARG_BOUNDS] = indexed->bounds;
    launch->args[INDEXED_ARG_OP] = indexed->op;
    launch->args[INDEXED_ARG_RIGHT] = indexed->right;
    launch->flags = indexed->in_order ? QNPU_LAUNCH_IN_ORDER : 0;
    packet_add_tensors(&packet, tensors, INDEXED_ROWS + 1, indexed->written);
    if (indexed->kernel == &kernel_indexed &&
        indexed->action != QNPU_INDEX_UPDATE) {
        move_bits(&launch->tensors[INDEXED_TABLE],
                  &launch->tensors[INDEXED_ROWS]);
    }
    return packet_end(&packet);
}

enum accel_status check_table_and_indices(const struct accel_value *node,
                                          const struct accel_value *x,
                                          const struct accel_value *indices)
{
    if (x->rank != 3 || indices->rank != 2 ||
        indices->shape[0] != x->shape[0]) {
        return node_invalid(node, "%s and %s are not [B, R, W] and [B, T]",
                            node_shape_text(x).text,
                            node_shape_text(indices).text);
    }
    return node_check_integer(node, indices);
}

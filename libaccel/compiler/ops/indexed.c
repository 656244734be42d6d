/* SPDX-License-Identifier: MIT */
/* Launches the kernels that follow indices. */
#include "compiler/ops/indexed.h"

#include <string.h>

#include "compiler/backend/outer_dims.h"

/* The instances of a store split only its columns and batches among them. */
#define STORED_COLUMNS 256
/* If batches are adjacent in memory, a tile holds this many of them. */
#define ADJACENT_BATCHES 256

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

/*
 * A plain move treats its rows as unsigned integers, which pass through lanes
 * unchanged, and as the widest ones that fit. Returns their size, or zero.
 */
static unsigned move_as_bits(struct indexed_launch *indexed)
{
    struct layout *table = &indexed->tensors[INDEXED_TABLE];
    struct layout *rows = &indexed->tensors[INDEXED_ROWS];
    unsigned unit = accel_dtype_size(rows->base->dtype);

    if (indexed->kernel != &kernel_indexed ||
        indexed->action == QNPU_INDEX_UPDATE ||
        table->base->dtype != rows->base->dtype) {
        return 0;
    }
    while (indexed->has_columns && table->stride[0] == 1 &&
           rows->stride[0] == 1 && dim_is_number(rows->size[0]) &&
           rows->size[0] % 2 == 0 && unit < sizeof(uint64_t)) {
        table->size[0] = rows->size[0] /= 2;
        unit *= 2;
    }
    return unit;
}

static void retype(struct qnpu_tensor *tensor, unsigned unit, bool has_columns)
{
    if (has_columns && unit != qnpu_dtype_size(tensor->dtype)) {
        tensor->view.stride[0] = unit;
    }
    tensor->dtype = dtype_with(QNPU_KIND_UNSIGNED, unit);
}

static void set_tiling(struct packet *packet, struct qnpu_launch *launch,
                       const struct indexed_launch *indexed, accel_dim width)
{
    struct dim_table *dims = &packet->program->graph->dims;
    const struct layout *indices = &indexed->tensors[INDEXED_INDICES];
    const accel_dim *sizes = indices->size;
    bool loads = indexed->action == QNPU_INDEX_GATHER;
    bool searches = indexed->kernel == &kernel_search;
    bool across = width == 1 && !searches && indices->stride[1] == 1 &&
                  indices->stride[0] != 0;
    accel_dim lanes = searches ? SEARCH_TILE : INDEXED_TILE;
    accel_dim columns =
        between_one_and(dims, width, loads ? lanes : STORED_COLUMNS);
    accel_dim rows = dim_max(dims, dim_div(dims, lanes, columns), 1);
    accel_dim least_batches =
        across ? between_one_and(dims, sizes[1], ADJACENT_BATCHES) : 1;
    accel_dim entries =
        between_one_and(dims, sizes[0], dim_div(dims, rows, least_batches));
    accel_dim batches = dim_max(dims, dim_div(dims, rows, entries), 1);

    packet_set(packet, &launch->grid[0],
               dim_mul(dims, count_parts(dims, width, columns),
                       loads ? count_parts(dims, sizes[0], entries) : 1));
    packet_set(packet, &launch->grid[1], count_parts(dims, sizes[1], batches));
    packet_set_sizes(packet, &launch->grid[2], &sizes[2], QNPU_DIMS - 2);
    packet_set(packet, &launch->args[INDEXED_ARG_COLUMNS], columns);
    packet_set(packet, &launch->args[INDEXED_ARG_ENTRIES], entries);
    packet_set(packet, &launch->args[INDEXED_ARG_BATCHES], batches);
    launch->args[INDEXED_ARG_ACROSS] = across;
}

enum accel_status lower_indexed_launch(struct program *program,
                                       const struct accel_value *node,
                                       struct indexed_launch *indexed)
{
    struct layout *tensors = indexed->tensors;
    unsigned unit = move_as_bits(indexed);
    accel_dim width = indexed->has_columns ? tensors[INDEXED_ROWS].size[0] : 1;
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
    set_tiling(&packet, launch, indexed, width);
    packet_add_tensors(&packet, tensors, INDEXED_ROWS + 1, indexed->written);
    if (unit) {
        retype(&launch->tensors[INDEXED_TABLE], unit, width != 1);
        retype(&launch->tensors[INDEXED_ROWS], unit, width != 1);
    }
    launch->args[INDEXED_ARG_DIM] = width != 1;
    launch->args[INDEXED_ARG_WIDE] =
        unit == sizeof(uint64_t) ||
        dtype_is_wide(tensors[INDEXED_TABLE].base->dtype) ||
        dtype_is_wide(tensors[INDEXED_ROWS].base->dtype);
    launch->args[INDEXED_ARG_ACTION] = indexed->action;
    launch->args[INDEXED_ARG_BOUNDS] = indexed->bounds;
    launch->args[INDEXED_ARG_OP] = indexed->op;
    launch->args[INDEXED_ARG_RIGHT] = indexed->right;
    launch->flags = indexed->in_order ? QNPU_LAUNCH_IN_ORDER : 0;
    return packet_end(&packet);
}

enum accel_status check_table_and_indices(const struct accel_value *node,
                                          const struct accel_value *x,
                                          const struct accel_value *indices)
{
    if (x->rank < 3 || indices->rank != x->rank - 1 ||
        (x->rank > 3 && node_inner_dim(x, 0) != 1) ||
        memcmp(indices->shape, x->shape, (x->rank - 2) * sizeof(accel_dim)) !=
            0) {
        return node_invalid(node, "%s and %s are not [B, R, W] and [B, T]",
                            node_shape_text(x).text,
                            node_shape_text(indices).text);
    }
    return node_check_integer(node, indices);
}

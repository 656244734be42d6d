/* SPDX-License-Identifier: MIT */
/* What the ops that launch the kernels of kernels/index_abi.h have in common.
 */
#ifndef LIBACCEL_COMPILER_OPS_INDEXED_H
#define LIBACCEL_COMPILER_OPS_INDEXED_H

#include "compiler/backend/packet.h"
#include "compiler/ir/indexing.h"
#include "kernels/index_abi.h"

/* A launch of the kernel indexed or search. */
struct indexed_launch {
    const struct kernel_image *kernel;
    /* INDEXED_TABLE and so on. They have columns only if @has_columns. */
    struct layout tensors[INDEXED_ROWS + 1];
    bool has_columns;
    unsigned written;
    enum qnpu_index_op action;
    enum qnpu_index_bounds bounds;
    enum qnpu_tile_binary op;
    bool right, in_order;
};

enum accel_status lower_indexed_launch(struct program *program,
                                       const struct accel_value *node,
                                       struct indexed_launch *indexed);

/*
 * Checks that @x is [B, R, W] and that @indices is [B, T] and holds integers.
 * If W is 1, B may be several axes.
 */
enum accel_status check_table_and_indices(const struct accel_value *node,
                                          const struct accel_value *x,
                                          const struct accel_value *indices);

#endif

/* SPDX-License-Identifier: MIT */
/* Tells which part of a tensor a rank's graph has. */
#include "accel/shard.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/ir/ir.h"
#include "util/sized_struct.h"

static struct accel_shard_info describe(const struct graph_tensor *tensor,
                                        const int64_t *values)
{
    struct accel_shard_info info = { .rank = tensor->rank };

    for (unsigned axis = 0; axis < tensor->rank; axis++) {
        const struct tensor_part *part = &tensor->parts[axis];
        int64_t own = dim_value_if_known(tensor->shape[axis], values);

        info.mesh_axes[axis] = part->mesh_axes;
        info.size[axis] =
            part->mesh_axes ? dim_value_if_known(part->whole, values) : own;
        info.repeat[axis] = part->mesh_axes ? part->repeat : 1;
        info.start[axis] = dim_value_if_known(part->start, values);
        info.count[axis] = own < 0 ? own : own / info.repeat[axis];
    }
    memcpy(info.first_mesh_axes, info.mesh_axes, sizeof(info.first_mesh_axes));
    memcpy(info.first_size, info.size, sizeof(info.first_size));
    memcpy(info.first_repeat, info.repeat, sizeof(info.first_repeat));
    memcpy(info.first_start, info.start, sizeof(info.first_start));
    memcpy(info.first_count, info.count, sizeof(info.first_count));
    return info;
}

enum accel_status accel_graph_get_shard(const struct accel_graph *part,
                                        size_t tensor, const int64_t *symbols,
                                        struct accel_shard_info *info)
{
    enum accel_status status = ACCEL_OK;
    int64_t *values = NULL;

    REQUIRE(part);
    REQUIRE(info);
    if (tensor >= part->tensors.count) {
        return error_set(ACCEL_ERROR_INVALID,
                         "shard: there is no tensor %zu among the graph's %zu",
                         tensor, part->tensors.count);
    }
    if (symbols) {
        values = calloc(part->dims.entries.count + 1, sizeof(*values));
        status = values ? dim_table_evaluate(&part->dims, symbols, values)
                        : error_no_memory();
    }
    if (status == ACCEL_OK) {
        struct accel_shard_info answer =
            describe(&part->tensors.items[tensor], values);

        status = sized_struct_write(info, &answer, sizeof(answer),
                                    "accel_shard_info");
    }
    free(values);
    return status;
}

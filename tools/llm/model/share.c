/* SPDX-License-Identifier: MIT */
/* One chip's shard of a tensor, and its position in the whole tensor. */
#include "model/share.h"

static bool is_split(const Share *share, unsigned axis)
{
    return axis < share->rank && share->mesh_axes[axis];
}

/* Maps an index in the shard to the index in the whole tensor. */
static uint64_t place(const Share *share, unsigned axis, uint64_t index)
{
    uint64_t count = (uint64_t)share->count[axis];

    return index / count * (uint64_t)(share->size[axis] / share->repeat[axis]) +
           (uint64_t)share->start[axis] + index % count;
}

uint64_t share_run_count(const Share *share)
{
    if (is_split(share, 1)) {
        return share->count[1] ? (uint64_t)(share->repeat[0] * share->count[0] *
                                            share->repeat[1])
                               : 0;
    }
    if (is_split(share, 0)) {
        return share->count[0] ? (uint64_t)share->repeat[0] : 0;
    }
    return 1;
}

ShareRun share_run(const Share *share, uint64_t index, uint64_t elements)
{
    uint64_t width = share->rank > 1 ? (uint64_t)share->size[1] : 1;
    uint64_t start = 0, length = elements;

    if (is_split(share, 1)) {
        uint64_t repeat = (uint64_t)share->repeat[1];

        length = (uint64_t)share->count[1];
        start = place(share, 0, index / repeat) * width +
                place(share, 1, index % repeat * length);
    } else if (is_split(share, 0)) {
        start = place(share, 0, index * (uint64_t)share->count[0]) * width;
        length = (uint64_t)share->count[0] * width;
    }
    return (ShareRun){ start, start + length };
}

struct accel_value *share_take(struct accel_graph *graph, const Share *share,
                               struct accel_value *matrix)
{
    accel_dim stretches[2][2], shape[2];

    if (!is_split(share, 0) && !is_split(share, 1)) {
        return matrix;
    }
    for (int axis = 0; axis < 2; axis++) {
        stretches[axis][0] = share->repeat[axis];
        stretches[axis][1] = share->size[axis] / share->repeat[axis];
        shape[axis] = share->repeat[axis] * share->count[axis];
    }
    matrix = accel_graph_reshape(graph, matrix, 4, (accel_dim *)stretches);
    for (int axis = 0; axis < 2; axis++) {
        matrix = accel_graph_slice(graph, matrix, 2 * axis + 1,
                                   share->start[axis], share->count[axis], 1);
    }
    return accel_graph_reshape(graph, matrix, 2, shape);
}

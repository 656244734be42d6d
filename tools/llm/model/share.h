/* SPDX-License-Identifier: MIT */
/* One chip's shard of a tensor, and its position in the whole tensor. */
#ifndef LLM_MODEL_SHARE_H
#define LLM_MODEL_SHARE_H

#include "accel/shard.h"

/* A shard of a vector or a matrix. All zeros means the whole tensor. */
typedef struct accel_shard_info Share;

/* A contiguous range of elements of the whole tensor. */
typedef struct ShareRun {
    uint64_t start, end;
} ShareRun;

/*
 * A shard is the concatenation of its runs, which are in ascending order.
 * `elements` is the size of the whole tensor.
 */
uint64_t share_run_count(const Share *share);
ShareRun share_run(const Share *share, uint64_t index, uint64_t elements);

/* Adds the ops that extract the shard from a whole matrix. */
struct accel_value *share_take(struct accel_graph *graph, const Share *share,
                               struct accel_value *matrix);

#endif

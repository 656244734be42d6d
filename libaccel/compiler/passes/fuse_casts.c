/* SPDX-License-Identifier: MIT */
/*
 * Removes a cast by making its producer store the f32 result in the target
 * type.
 */
#include "compiler/passes/pass.h"

static bool can_store(const struct accel_value *node, enum accel_dtype dtype)
{
    if (node->op->factors) {
        return matmul_can_store(dtype);
    }
    return node->op->flags & OP_ANY_FLOAT_RESULT && dtype_is_float(dtype);
}

static bool can_fuse(const struct rewrite *rewrite,
                     const struct accel_value *source,
                     const struct accel_value *cast)
{
    if (!can_store(source, ACCEL_F32)) {
        return false;
    }
    if (source->uses != 1) {
        return rewrite_remark(rewrite, source, cast, "its result has %u uses",
                              source->uses);
    }
    if (source->dtype != ACCEL_F32) {
        return rewrite_remark(rewrite, source, cast,
                              "its result is %s first, not f32",
                              accel_dtype_name(source->dtype));
    }
    return can_store(source, cast->dtype) ||
           rewrite_remark(rewrite, source, cast, "it cannot store %s",
                          accel_dtype_name(cast->dtype));
}

static enum accel_status run(struct rewrite *rewrite)
{
    for_each_node(node, rewrite->graph) {
        if (!node_is(node, OP_CONVERTS)) {
            continue;
        }

        struct accel_value *source = node->inputs[0];

        if (can_fuse(rewrite, source, node)) {
            source->dtype = node->dtype;
            rewrite_replace(rewrite, node, source);
        }
    }
    return ACCEL_OK;
}

const struct pass pass_fuse_casts = { "fuse-casts", run };

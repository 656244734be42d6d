/* SPDX-License-Identifier: MIT */
/*
 * Moves the scale, the bias and the residual that follow a matmul into the
 * MME's epilogue. The later node becomes the matmul, since its other input may
 * not exist yet at the earlier node's position.
 */
#include "compiler/passes/pass.h"

#include <string.h>

static bool can_extend(const struct rewrite *rewrite,
                       const struct accel_value *matmul,
                       const struct accel_value *node)
{
    if (!matmul->op->factors || !rewrite_can_absorb(rewrite, matmul, node)) {
        return false;
    }
    if (matmul->inputs[0]->op == &op_softmax && matmul->inputs[0]->uses == 1) {
        return rewrite_remark(rewrite, matmul, node,
                              "it is kept for fuse-attention");
    }
    if (!node_has_shape(matmul, node->rank, node->shape)) {
        return rewrite_remark(
            rewrite, matmul, node, "its %s is broadcast to %s",
            node_shape_text(matmul).text, node_shape_text(node).text);
    }
    if (matmul_can_store(matmul->dtype) && !matmul_keeps_range(matmul->dtype)) {
        return rewrite_remark(rewrite, matmul, node,
                              "its %s may overflow where the MME's sums do not",
                              accel_dtype_name(matmul->dtype));
    }
    return matmul->dtype == node->dtype ||
           (node->dtype == ACCEL_F32 && matmul_can_store(matmul->dtype)) ||
           rewrite_remark(rewrite, matmul, node, "the MME cannot store %s",
                          accel_dtype_name(node->dtype));
}

static bool can_scale(const struct accel_value *matmul,
                      const struct accel_value *factor, double *scale)
{
    return node_number(factor, scale) && !dtype_is_wide(factor->dtype) &&
           matmul_can_store(matmul->dtype) &&
           matmul->input_count == matmul->op->factors &&
           matmul->attr[MATMUL_ALPHA] == float_bits(1);
}

/* @addend may be NULL. */
static enum accel_status absorb(struct rewrite *rewrite,
                                struct accel_value *node,
                                struct accel_value *matmul,
                                struct accel_value *addend)
{
    struct accel_value **inputs = arena_zeroed(
        &rewrite->graph->arena, matmul->input_count + 1, sizeof(*inputs));

    if (!inputs) {
        return ACCEL_ERROR_NO_MEMORY;
    }
    memcpy(inputs, matmul->inputs, matmul->input_count * sizeof(*inputs));
    inputs[matmul->input_count] = addend;
    node->op = matmul->op;
    node->scope = matmul->scope;
    node->inputs = inputs;
    node->input_count = matmul->input_count + (addend != NULL);
    memcpy(node->attr, matmul->attr, sizeof(node->attr));
    rewrite_remove(rewrite, matmul);
    return ACCEL_OK;
}

static enum accel_status fuse(struct rewrite *rewrite, struct accel_value *node)
{
    bool add = node_is(node, OP_ADDS);
    double scale = 1;

    if (!add && !node_is(node, OP_MULTIPLIES)) {
        return ACCEL_OK;
    }
    for (unsigned side = 0; side < 2; side++) {
        struct accel_value *matmul = node->inputs[side];
        struct accel_value *other = node->inputs[!side];

        if (!can_extend(rewrite, matmul, node)) {
            continue;
        }
        if (add && matmul_can_add(matmul, other)) {
            return absorb(rewrite, node, matmul, other);
        }
        if (!add && can_scale(matmul, other, &scale)) {
            matmul->attr[MATMUL_ALPHA] = float_bits((float)scale);
            return absorb(rewrite, node, matmul, NULL);
        }
        rewrite_remark(rewrite, matmul, node, "%s",
                       add ? "the MME adds at most a row and then a matrix, of "
                             "a type that it can store"
                           : "the MME scales floats by one scalar, before it "
                             "adds anything");
    }
    return ACCEL_OK;
}

static enum accel_status run(struct rewrite *rewrite)
{
    for_each_node(node, rewrite->graph) {
        TRY(fuse(rewrite, node));
    }
    return ACCEL_OK;
}

const struct pass pass_fuse_epilogues = { "fuse-epilogues", run };

/* SPDX-License-Identifier: MIT */
/*
 * Turns softmax(Q K) V, spelled out with matmuls, into the attention kernel,
 * which never stores the scores. fuse-epilogues has by then moved the scale and
 * the mask into the first matmul.
 */
#include "compiler/passes/pass.h"

/* @node is a matmul of @weights, a softmax of @scores. */
static bool can_fuse(const struct rewrite *rewrite,
                     const struct accel_value *scores,
                     const struct accel_value *weights,
                     const struct accel_value *node)
{
    if (scores->op != &op_matmul) {
        return rewrite_remark(rewrite, weights, node,
                              "its scores come from %s, not from a matmul",
                              scores->op->name);
    }
    if (weights->attr[SOFTMAX_AXIS] != weights->rank - 1) {
        return rewrite_remark(rewrite, weights, node,
                              "it is not over the last axis");
    }
    if (node->attr[MATMUL_SKIP_ZEROS] || scores->attr[MATMUL_SKIP_ZEROS]) {
        return rewrite_remark(rewrite, weights, node, "a matmul skips zeros");
    }
    if (node->input_count != 2 || node->attr[MATMUL_ALPHA] != float_bits(1)) {
        return rewrite_remark(
            rewrite, weights, node,
            "the second matmul has taken in a scale or an addend");
    }
    if (!matmul_keeps_range(scores->dtype) ||
        !matmul_keeps_range(weights->dtype)) {
        return rewrite_remark(rewrite, weights, node,
                              "it is in %s, whose range is not the kernel's",
                              accel_dtype_name(weights->dtype));
    }
    if (scores->input_count > 3) {
        return rewrite_remark(rewrite, scores, node,
                              "the scores have more than one mask");
    }
    return rewrite_can_absorb(rewrite, weights, node) &&
           rewrite_can_absorb(rewrite, scores, node) &&
           (matmul_attention_takes(scores, node) ||
            rewrite_remark(
                rewrite, scores, node,
                "the attention kernel does not take these sizes or types"));
}

static enum accel_status fuse(struct rewrite *rewrite, struct accel_value *node)
{
    if (node->op != &op_matmul || node->inputs[0]->op != &op_softmax) {
        return ACCEL_OK;
    }

    struct accel_value *weights = node->inputs[0], *scores = weights->inputs[0];

    if (!can_fuse(rewrite, scores, weights, node)) {
        return ACCEL_OK;
    }

    struct accel_value *inputs[] = {
        scores->inputs[0],
        scores->inputs[1],
        node->inputs[1],
        scores->input_count > 2 ? scores->inputs[2] : NULL,
    };

    node->op = &op_matmul_attention;
    node->attr[ATTENTION_SCALE] = scores->attr[MATMUL_ALPHA];
    node->input_count = scores->input_count + 1;
    node->inputs = arena_copy(&rewrite->graph->arena, inputs, sizeof(inputs));
    rewrite_remove(rewrite, weights);
    rewrite_remove(rewrite, scores);
    return node->inputs ? ACCEL_OK : ACCEL_ERROR_NO_MEMORY;
}

static enum accel_status run(struct rewrite *rewrite)
{
    for_each_node(node, rewrite->graph) {
        TRY(fuse(rewrite, node));
    }
    return ACCEL_OK;
}

const struct pass pass_fuse_attention = { "fuse-attention", run };

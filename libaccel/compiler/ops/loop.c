/* SPDX-License-Identifier: MIT */
/*
 * Loops over tiles of the outermost axis, which the slice pass creates. The
 * nodes between loop and end_loop run once in each iteration (round), and their
 * sizes and offsets may depend on its index. A join puts the tiles of a value
 * together.
 */
#include "compiler/backend/control.h"
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"

static enum accel_status infer_loop(struct accel_value *node)
{
    if (dim_is_per_round(node_dims(node), node->attr[LOOP_ROUNDS])) {
        return node_invalid(node, "its number of rounds depends on the round");
    }
    if (dim_is_by_data(node_dims(node), node->attr[LOOP_ROUNDS])) {
        return node_invalid(node, "its number of rounds depends on data");
    }
    /* It must run at least once: later packets rely on the waits inside it. */
    return node_require(node, 1, node->attr[LOOP_ROUNDS], "it has no round");
}

static enum accel_status lower_loop(struct program *program,
                                    const struct accel_value *node)
{
    if (program->loop) {
        return node_invalid(node, "it is inside another loop");
    }
    program->loop = node;
    return ACCEL_OK;
}

const struct op op_loop = {
    .name = "loop",
    .flags = OP_EFFECT | OP_TILED,
    .attrs[LOOP_ROUNDS] = { "rounds", ATTR_SIZE },
    .infer = infer_loop,
    .lower = lower_loop,
};

static enum accel_status infer_end_loop(struct accel_value *node)
{
    return ACCEL_OK;
}

static enum accel_status lower_end_loop(struct program *program,
                                        const struct accel_value *node)
{
    if (!program->loop) {
        return node_invalid(node, "no loop is open");
    }
    program->loop = NULL;
    /* In a region, a barrier keeps the counts of signals to one term. */
    return node->region ? control_barrier(program, node) : ACCEL_OK;
}

const struct op op_end_loop = {
    .name = "end_loop",
    .flags = OP_EFFECT,
    .infer = infer_end_loop,
    .lower = lower_end_loop,
};

static enum accel_status infer_join(struct accel_value *node)
{
    const struct accel_value *part = node->inputs[0];
    struct accel_value like = *node;

    like.shape[0] = part->shape[0];
    if (node->rank == 0 || !node_has_shape(part, like.rank, like.shape)) {
        return node_invalid(node, "%s is no slice of %s",
                            node_shape_text(part).text,
                            node_shape_text(node).text);
    }
    node->dtype = part->dtype;
    return ACCEL_OK;
}

static bool join_destination(const struct accel_value *node, unsigned input,
                             struct layout *dst)
{
    *dst = layout_of(node);
    layout_slice(dst, layout_dim(node, 0), node->attr[JOIN_START],
                 node->inputs[0]->shape[0]);
    return true;
}

const struct op op_join = {
    .name = "join",
    .flags = OP_GIVEN_SHAPE | OP_TILED,
    TAKES(1),
    .attrs[JOIN_START] = { "start", ATTR_SIZE },
    .infer = infer_join,
    .lower = lower_moves,
    .destination = join_destination,
};

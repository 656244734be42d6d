/* SPDX-License-Identifier: MIT */
/* Random numbers, as a pure function of a key and each element's index. */
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "kernels/abi.h"

enum {
    RANDOM_DISTRIBUTION
};

static enum accel_status check_key(const struct accel_value *node)
{
    const struct accel_value *key = node->inputs[0];

    if (key->dtype != ACCEL_I32 || !node_has_shape(key, 1, &(accel_dim){ 2 })) {
        return node_invalid(node, "the key is %s %s, not i32 [2]",
                            accel_dtype_name(key->dtype),
                            node_shape_text(key).text);
    }
    return ACCEL_OK;
}

static enum accel_status infer_random(struct accel_value *node)
{
    node->dtype = ACCEL_F32;
    return check_key(node);
}

static enum accel_status infer_random_bits(struct accel_value *node)
{
    if (node->dtype != ACCEL_U32 && node->dtype != ACCEL_U64) {
        return node_invalid(node, "its type must be u32 or u64");
    }
    return check_key(node);
}

static enum random_kind kind_of(const struct accel_value *node)
{
    if (node->dtype != ACCEL_F32) {
        return node->dtype == ACCEL_U32 ? RANDOM_BITS_32 : RANDOM_BITS_64;
    }
    return node->attr[RANDOM_DISTRIBUTION] == ACCEL_RANDOM_NORMAL
               ? RANDOM_NORMAL
               : RANDOM_UNIFORM;
}

static enum accel_status lower_random(struct program *program,
                                      const struct accel_value *node)
{
    struct layout key = layout_of(node->inputs[0]), result = layout_of(node);
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_random);

    layouts_collapse(&result, 1, 0);
    packet_set(&packet, &launch->grid[0],
               dim_div_up(node_dims(node), result.size[0], RANDOM_CHUNK));
    launch->args[RANDOM_ARG_KIND] = kind_of(node);
    packet_add_tensor(&packet, &key, ACCESS_READ);
    packet_add_tensor(&packet, &result, ACCESS_WRITE);
    return packet_end(&packet);
}

const struct op op_random = {
    .name = "random",
    .flags = OP_GIVEN_SHAPE | OP_NEEDS_LAYOUT,
    TAKES(1),
    .attrs[RANDOM_DISTRIBUTION] = { "distribution", ATTR_ENUM,
                                    ATTR_NAMES("uniform", "normal") },
    .infer = infer_random,
    .lower = lower_random,
};

const struct op op_random_bits = {
    .name = "random_bits",
    .flags = OP_GIVEN_SHAPE | OP_NEEDS_LAYOUT,
    TAKES(1),
    .operands = "key",
    .summary =
        "Threefry-2x32 of each element's row-major index, under a key of "
        "two i32. A u32 is its first word, and a u64 has the second above "
        "that.",
    PARAMS({ "shape", ATTR_LIST }, { "dtype", ATTR_TYPE }),
    .infer = infer_random_bits,
    .lower = lower_random,
};

struct accel_value *accel_graph_random(struct accel_graph *graph,
                                       enum accel_distribution distribution,
                                       struct accel_value *key, unsigned rank,
                                       const accel_dim *shape)
{
    struct accel_value draft = {
        .op = &op_random,
        INPUTS(key),
        .attr[RANDOM_DISTRIBUTION] = distribution,
    };

    if (!draft_open(graph, &draft) || !draft_set_shape(&draft, rank, shape)) {
        return NULL;
    }
    return graph_add(graph, &draft);
}

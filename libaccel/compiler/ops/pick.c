/* SPDX-License-Identifier: MIT */
/* Ops that pick elements from each row: top-k and take. */
#include <string.h>

#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "kernels/abi.h"

static enum accel_status check_rows(const struct accel_value *node,
                                    const struct accel_value *rows)
{
    if (rows->rank == 0) {
        return node_invalid(node, "a scalar has no rows");
    }
    return node_require(node, node_inner_dim(rows, 0), INT32_MAX,
                        "the rows are too long for an i32 index");
}

enum {
    TOP_K_COUNT
};

static enum accel_status infer_top_k(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];
    accel_dim k = node->attr[TOP_K_COUNT];

    TRY(node_check_float(node, x));
    TRY(check_rows(node, x));
    TRY(node_require(node, k, node_inner_dim(x, 0),
                     "k is more than a row has"));
    node->dtype = ACCEL_I32;
    node_shape_like(node, x);
    node->shape[node->rank - 1] = k;
    return node_require(node, k, TOP_K_MAX, "k is past its limit");
}

static enum accel_status lower_top_k(struct program *program,
                                     const struct accel_value *node)
{
    struct packet packet;

    packet_begin_rows(&packet, program, node, &kernel_top_k, node->rank - 1);
    return packet_end(&packet);
}

const struct op op_top_k = {
    .name = "top_k",
    TAKES(1),
    .attrs[TOP_K_COUNT] = { "k", ATTR_SIZE },
    .infer = infer_top_k,
    .lower = lower_top_k,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

struct accel_value *accel_graph_top_k(struct accel_graph *graph,
                                      struct accel_value *x, accel_dim k)
{
    struct accel_value draft = { .op = &op_top_k,
                                 INPUTS(x),
                                 .attr[TOP_K_COUNT] = k };

    if (!draft_open(graph, &draft) || !draft_check_dim(&draft, k)) {
        return NULL;
    }
    return graph_add(graph, &draft);
}

enum {
    SOURCE,
    INDICES
};

static enum accel_status infer_take(struct accel_value *node)
{
    const struct accel_value *indices = node->inputs[INDICES];
    const struct accel_value *source = node->inputs[SOURCE];

    TRY(node_check_integer(node, indices));
    TRY(check_rows(node, source));
    if (indices->rank != source->rank ||
        memcmp(indices->shape, source->shape,
               (source->rank - 1) * sizeof(accel_dim)) != 0) {
        return node_invalid(node, "%s and its indices %s have different rows",
                            node_shape_text(source).text,
                            node_shape_text(indices).text);
    }
    node->dtype = source->dtype;
    node_shape_like(node, indices);
    return ACCEL_OK;
}

static void narrow_to_word(struct qnpu_tensor *tensor, unsigned word)
{
    tensor->dtype = QNPU_I32;
    tensor->view.addr += word * sizeof(int32_t);
}

/* A lane has 32 bits, so an i64 takes a launch for each half. */
static enum accel_status lower_take(struct program *program,
                                    const struct accel_value *node)
{
    const struct layout tensors[] = {
        [ROW_INPUT] = layout_of(node->inputs[INDICES]),
        [ROW_OUTPUT] = layout_of(node),
        [TAKE_SOURCE] = layout_of(node->inputs[SOURCE]),
    };
    unsigned words = node->dtype == ACCEL_I64 ? 2 : 1;

    for (unsigned word = 0; word < words; word++) {
        struct packet packet;
        struct qnpu_launch *launch =
            packet_begin_launch(&packet, program, node, &kernel_take);

        packet_set_sizes(&packet, launch->grid, &tensors[ROW_INPUT].size[1],
                         QNPU_DIMS - 1);
        packet_add_tensors(&packet, tensors, TAKE_SOURCE + 1, ROW_OUTPUT);
        if (words > 1) {
            narrow_to_word(&launch->tensors[ROW_OUTPUT], word);
            narrow_to_word(&launch->tensors[TAKE_SOURCE], word);
        }
        TRY(packet_end(&packet));
    }
    return ACCEL_OK;
}

const struct op op_take = {
    .name = "take",
    TAKES(2),
    .infer = infer_take,
    .lower = lower_take,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

struct accel_value *accel_graph_take(struct accel_graph *graph,
                                     struct accel_value *x,
                                     struct accel_value *indices)
{
    return graph_add(
        graph, &(struct accel_value){ .op = &op_take, INPUTS(x, indices) });
}

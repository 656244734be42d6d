/* SPDX-License-Identifier: MIT */
/*
 * Products whose rows, columns or terms are cut into groups of sizes that only
 * the chip knows, as for the experts of a mixture. One kernel drives the MME.
 */
#include "compiler/backend/packet.h"
#include "compiler/expand/products.h"
#include "kernels/abi.h"

enum {
    A,
    B,
    ENDS
};

static bool groups_terms(const struct accel_value *node)
{
    return node->inputs[B]->rank == 2;
}

static enum accel_status infer_grouped(struct accel_value *node)
{
    struct accel_value *const *in = node->inputs;

    TRY(matmul_check_types(node));
    TRY(node_check_integer(node, in[ENDS]));
    if (in[A]->rank != 2 || in[ENDS]->rank != 1 ||
        node_inner_dim(in[A], 0) != node_inner_dim(in[B], 1) ||
        (!groups_terms(node) &&
         (in[B]->rank != 3 || in[B]->shape[0] != in[ENDS]->shape[0]))) {
        return node_invalid(node,
                            "%s, %s and %s are not [M, K], [groups, K, N] or "
                            "[K, N], and [groups]",
                            node_shape_text(in[A]).text,
                            node_shape_text(in[B]).text,
                            node_shape_text(in[ENDS]).text);
    }
    node->rank = 0;
    if (groups_terms(node)) {
        node->shape[node->rank++] = in[ENDS]->shape[0];
    }
    node->shape[node->rank++] = in[A]->shape[0];
    node->shape[node->rank++] = node_inner_dim(in[B], 0);
    return ACCEL_OK;
}

static enum accel_status lower_grouped(struct program *program,
                                       const struct accel_value *node)
{
    struct dim_table *dims = node_dims(node);
    const struct layout tensors[] = {
        [GROUPED_A] = layout_of(node->inputs[A]),
        [GROUPED_B] = layout_of(node->inputs[B]),
        [GROUPED_ENDS] = layout_of(node->inputs[ENDS]),
        [GROUPED_OUTPUT] = layout_of(node),
    };
    bool wide = dtype_is_wide(node->dtype), terms = groups_terms(node);
    accel_dim groups = node->inputs[ENDS]->shape[0];
    accel_dim blocks = dim_div_up(dims, node_inner_dim(node, 1), GROUPED_ROWS);
    /* A group of twice the average size has an instance for each block. */
    const accel_dim grid[] = {
        dim_div_up(dims, node_inner_dim(node, 0), GROUPED_LANES >> wide),
        terms ? blocks
              : dim_add(dims,
                        dim_div(dims, dim_mul(dims, blocks, 2),
                                dim_add(dims, groups, 1)),
                        1),
        dim_add(dims, groups, !terms),
    };
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_grouped_matmul);

    packet_set_sizes(&packet, launch->grid, grid, 3);
    launch->args[GROUPED_ARG_TERMS] = terms;
    launch->args[GROUPED_ARG_WIDE] = wide;
    packet_add_tensors(&packet, tensors, GROUPED_OUTPUT + 1, GROUPED_OUTPUT);
    return packet_end(&packet);
}

enum {
    PARAM_GROUPS,
    PARAM_DTYPE
};

static struct accel_value *build_grouped(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *ends = call->operands[ENDS], *y;
    bool by_columns =
        call->operands[A]->rank == 3 && call->operands[B]->rank == 2;
    struct factors factors;

    BUILD_TRY(graph, node_check_integer(&call->draft, ends));
    if (!factors_convert(&factors, &call->draft,
                         call->args[PARAM_DTYPE].integer)) {
        return NULL;
    }
    if (call->args[PARAM_GROUPS].integer) {
        ends = accel_graph_scan(graph, ACCEL_SCAN_SUM,
                                graph_convert(graph, ends, ACCEL_I64));
    }
    if (by_columns) {
        y = accel_graph_transpose(graph, factors.a, 1, 2);
        factors.a = accel_graph_transpose(graph, factors.b, 0, 1);
        factors.b = y;
    }
    y = graph_add(graph,
                  &(struct accel_value){ .op = call->draft.op,
                                         INPUTS(factors.a, factors.b, ends),
                                         .dtype = factors.stored });
    y = graph_convert(graph, y, factors.result);
    return by_columns ? accel_graph_transpose(graph, y, 0, 1) : y;
}

const struct op op_grouped_matmul = {
    .name = "grouped_matmul",
    TAKES(3),
    .operands = "a, b, groups",
    .summary =
        "A product for each of G consecutive groups. [M, K] by [G, K, N] "
        "groups the rows and [G, M, K] by [K, N] the columns; both give "
        "[M, N], with zeros past the last group. [M, K] by [K, N] groups "
        "the terms, and gives [G, M, N]. groups has the end or the size "
        "of each; one that is out of range fails the job. Types are as "
        "for matmul.",
    PARAMS({ "given", ATTR_ENUM, ATTR_NAMES("ends", "sizes"), PRESET(0) },
           { "dtype", ATTR_TYPE, PRESET(0) }),
    .build = build_grouped,
    .infer = infer_grouped,
    .lower = lower_grouped,
};

/* SPDX-License-Identifier: MIT */
/* Ops that work along one axis: softmax and the norms. */
#include <math.h>

#include "compiler/backend/packet.h"
#include "compiler/expand/rows.h"
#include "kernels/abi.h"

static enum accel_status infer_like_input(struct accel_value *node)
{
    node->dtype = node->inputs[0]->dtype;
    node_shape_like(node, node->inputs[0]);
    if (node->dtype == ACCEL_F64) {
        return node_invalid(node,
                            "in graph text it takes no f64; spell it out");
    }
    return node_check_float(node, node->inputs[0]);
}

static enum accel_status lower_softmax(struct program *program,
                                       const struct accel_value *node)
{
    struct packet packet;

    packet_begin_rows(&packet, program, node, &kernel_softmax,
                      node->attr[SOFTMAX_AXIS]);
    return packet_end(&packet);
}

static bool softmax_follows_rows(const struct accel_value *node, unsigned input)
{
    return node->attr[SOFTMAX_AXIS] != 0;
}

static int link_softmax(const struct accel_value *node, unsigned input,
                        unsigned axis)
{
    return axis == node->attr[SOFTMAX_AXIS] ? LINK_WHOLE : (int)axis;
}

const struct op op_softmax = {
    .name = "softmax",
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES(1),
    .operands = "x",
    .summary = "exp(x) over its sum along an axis, without overflow.",
    .attrs[SOFTMAX_AXIS] = { "axis", ATTR_AXIS },
    .build = build_softmax,
    .infer = infer_like_input,
    .lower = lower_softmax,
    .follows_rows = softmax_follows_rows,
    .link = link_softmax,
};

struct accel_value *accel_graph_softmax(struct accel_graph *graph,
                                        struct accel_value *x, int axis)
{
    return accel_graph_op(graph, "softmax", OPERANDS(x),
                          ATTRS({ "axis", axis }));
}

enum {
    NORM_EPSILON
};

static enum accel_status infer_norm(struct accel_value *node)
{
    float epsilon = float_from_bits(node->attr[NORM_EPSILON]);
    accel_dim length = node_inner_dim(node->inputs[0], 0);

    TRY(infer_like_input(node));
    if (node->rank == 0) {
        return node_invalid(node, "a scalar has no axis to normalise");
    }
    if (!isfinite(epsilon) || epsilon < 0) {
        return node_invalid(node, "epsilon is %g", epsilon);
    }
    for (unsigned i = 1; i < node->input_count; i++) {
        TRY(node_check_float(node, node->inputs[i]));
        if (!node_has_shape(node->inputs[i], 1, &length)) {
            return node_invalid(node, "the %s is %s, but the rows have %s",
                                i == 1 ? "weight" : "bias",
                                node_shape_text(node->inputs[i]).text,
                                dim_text(node_dims(node), length).text);
        }
    }
    return ACCEL_OK;
}

static enum accel_status lower_norm(struct program *program,
                                    const struct accel_value *node)
{
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_rows(&packet, program, node, &kernel_norm, node->rank - 1);

    launch->args[NORM_ARG_EPSILON] = node->attr[NORM_EPSILON];
    for (unsigned i = 1; i < node->input_count; i++) {
        struct layout vector = layout_of(node->inputs[i]);

        packet_add_tensor(&packet, &vector, ACCESS_READ);
    }
    return packet_end(&packet);
}

const struct op op_layer_norm = {
    .name = "layer_norm",
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES(3),
    .operands = "x, weight, bias",
    .summary = "The first result of normalize along the last axis, where the "
               "weight and bias are vectors.",
    .build = build_row_norm,
    .attrs[NORM_EPSILON] = { "epsilon", ATTR_F32 },
    .infer = infer_norm,
    .lower = lower_norm,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

const struct op op_rms_norm = {
    .name = "rms_norm",
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES(2),
    .operands = "x, weight",
    .summary = "Like layer_norm, but not centered and with no bias.",
    .build = build_row_norm,
    .attrs[NORM_EPSILON] = { "epsilon", ATTR_F32 },
    .infer = infer_norm,
    .lower = lower_norm,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

struct accel_value *accel_graph_layer_norm(struct accel_graph *graph,
                                           struct accel_value *x,
                                           struct accel_value *weight,
                                           struct accel_value *bias,
                                           float epsilon)
{
    return accel_graph_op(graph, "layer_norm", OPERANDS(x, weight, bias),
                          ATTRS({ "epsilon", .real = epsilon }));
}

struct accel_value *accel_graph_rms_norm(struct accel_graph *graph,
                                         struct accel_value *x,
                                         struct accel_value *weight,
                                         float epsilon)
{
    return accel_graph_op(graph, "rms_norm", OPERANDS(x, weight),
                          ATTRS({ "epsilon", .real = epsilon }));
}

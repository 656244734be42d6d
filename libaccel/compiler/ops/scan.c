/* SPDX-License-Identifier: MIT */
/* Running sums, products and extremes along the last axis. */
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
#include "kernels/abi.h"

enum {
    SCAN_KIND
};

static enum accel_status infer_scan(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];

    if (x->rank == 0) {
        return node_invalid(node, "a scalar has no rows");
    }
    node->dtype = x->dtype;
    node_shape_like(node, x);
    return ACCEL_OK;
}

static enum accel_status lower_scan(struct program *program,
                                    const struct accel_value *node)
{
    static const enum combine_op ops[] = {
        [ACCEL_SCAN_SUM] = COMBINE_SUM,
        [ACCEL_SCAN_PRODUCT] = COMBINE_PRODUCT,
        [ACCEL_SCAN_MIN] = COMBINE_MIN,
        [ACCEL_SCAN_MAX] = COMBINE_MAX,
    };
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_rows(&packet, program, node, &kernel_scan, node->rank - 1);

    launch->args[SCAN_ARG_OP] = ops[node->attr[SCAN_KIND]];
    launch->args[SCAN_ARG_FLOATS] = dtype_is_float(node->dtype);
    return packet_end(&packet);
}

const struct op op_scan = {
    .name = "scan",
    TAKES(1),
    .attrs[SCAN_KIND] = { "kind", ATTR_ENUM,
                          ATTR_NAMES("sum", "product", "min", "max") },
    .infer = infer_scan,
    .lower = lower_scan,
    .follows_rows = follows_rows_but_last_axis,
    .link = link_leading_axes,
};

struct accel_value *accel_graph_scan(struct accel_graph *graph,
                                     enum accel_scan kind,
                                     struct accel_value *x)
{
    struct accel_value draft = { .op = &op_scan,
                                 INPUTS(x),
                                 .attr[SCAN_KIND] = kind };

    return graph_add(graph, &draft);
}

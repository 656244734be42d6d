/* SPDX-License-Identifier: MIT */
/* Running sums, products and extremes along an axis. */
#include "qnpu/tpc_scan.h"

#include "compiler/backend/outer_dims.h"
#include "compiler/backend/packet.h"
#include "compiler/expand/combiner.h"
#include "kernels/abi.h"

/* With fewer lanes than this in a tile, the instructions' overhead dominates.
 */
#define FEW_LANES 256
/* A scan down columns takes at least this many at once, if there are as many.
 */
#define LEAST_COLUMNS 512

enum {
    SCAN_KIND,
    SCAN_AXIS,
    SCAN_REVERSE,
    /* Only a param. */
    SCAN_COMBINER
};

static enum accel_status infer_scan(struct accel_value *node)
{
    if (node->input_count != 1) {
        return node_invalid(node, "only a combiner takes several operands");
    }
    node->dtype = node->inputs[0]->dtype;
    node_shape_like(node, node->inputs[0]);
    return ACCEL_OK;
}

static enum qnpu_tile_scan instruction_for(enum fold fold,
                                           enum accel_dtype dtype)
{
    if (dtype_is_float(dtype)) {
        return QNPU_SCAN_SUM + fold;
    }
    if (fold >= FOLD_MIN && dtype_kind(dtype) != QNPU_KIND_SIGNED) {
        return fold == FOLD_MIN ? QNPU_SCAN_UMIN : QNPU_SCAN_UMAX;
    }
    return QNPU_SCAN_ISUM + fold;
}

static void swap_both(struct layout sides[2], unsigned dim0, unsigned dim1)
{
    layout_swap(&sides[0], dim0, dim1);
    layout_swap(&sides[1], dim0, dim1);
}

/* Puts the axis in dimension 0, and the lines of one tile in dimension 1. */
static void arrange(struct layout sides[2], unsigned axis_dim)
{
    const struct dim_table *dims = node_dims(sides->base);
    accel_dim stride = sides->stride[axis_dim];

    swap_both(sides, 0, axis_dim);
    /* A dimension with no stride keeps its position. */
    sides->stride[0] = 0;
    layouts_sort(sides, 2);
    sides->stride[0] = stride;
    layouts_collapse(sides, 2, 1);

    int64_t lines = dim_range(dims, sides->size[1]).max;

    if (lines < dim_range(dims, sides->size[2]).max &&
        lines < FEW_LANES / (dim_range(dims, sides->size[0]).max + 1)) {
        swap_both(sides, 1, 2);
    }
    lower_outer_dims(sides, 2, 2);
}

static enum accel_status lower_scan(struct program *program,
                                    const struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];
    enum fold fold = fold_for_type(node->attr[SCAN_KIND], x->dtype);
    struct dim_table *dims = node_dims(node);
    struct layout sides[] = {
        [SCAN_INPUT] = layout_of(x), [SCAN_OUTPUT] = layout_of(node)
    };
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_scan);

    arrange(sides, layout_dim(node, node->attr[SCAN_AXIS]));

    bool columns = sides->stride[0] != 1 && sides->stride[1] == 1;
    accel_dim lines = dim_max(
        dims, dim_div(dims, SCAN_TILE, dim_max(dims, sides->size[0], 1)),
        columns ? LEAST_COLUMNS : 1);

    packet_set(&packet, &launch->grid[0],
               dim_div(dims,
                       dim_add(dims, sides->size[1], dim_sub(dims, lines, 1)),
                       lines));
    packet_set_sizes(&packet, &launch->grid[1], &sides->size[2], QNPU_DIMS - 2);
    packet_set(&packet, &launch->args[SCAN_ARG_LINES], lines);
    launch->args[SCAN_ARG_CODE] =
        instruction_for(fold, x->dtype) + (columns ? QNPU_TILE_COLUMNS : 0) +
        (node->attr[SCAN_REVERSE] ? QNPU_SCAN_REVERSE : 0);
    launch->args[SCAN_ARG_WIDE] = dtype_is_wide(x->dtype);
    launch->args[SCAN_ARG_IDENTITY] = fold_identity_lane(fold, x->dtype, true);
    packet_add_tensors(&packet, sides, 2, SCAN_OUTPUT);
    return packet_end(&packet);
}

static bool scan_follows_rows(const struct accel_value *node, unsigned input)
{
    return node->attr[SCAN_AXIS] != 0;
}

static int link_scan(const struct accel_value *node, unsigned input,
                     unsigned axis)
{
    return axis == node->attr[SCAN_AXIS] ? LINK_WHOLE : (int)axis;
}

static struct accel_value *build_scan(struct call *call)
{
    struct accel_attr *kind = &call->args[SCAN_KIND];
    struct combiner combiner;
    struct tuple x;

    BUILD_TRY(call->graph, tuple_from_operands(call, call->operand_count, &x));
    BUILD_TRY(call->graph, combiner_open(&combiner, call, &x, kind,
                                         &call->args[SCAN_COMBINER]));
    kind->integer = fold_for_type(combiner.fold, x.items[0]->dtype);
    if (kind->integer <= FOLD_MAX) {
        return call_add_node(call);
    }
    return tuple_to_results(
        call, combiner_scan(&combiner, x, call->args[SCAN_AXIS].integer,
                            call->args[SCAN_REVERSE].integer));
}

static const char *const kinds[] = { "sum", "product", "min", "max", NULL };

const struct op op_scan = {
    .name = "scan",
    .flags = OP_KEEPS_ORDER,
    TAKES_BETWEEN(1, TUPLE_MAX),
    .operands = "x...",
    .summary =
        "The inclusive scan along an axis, from its end if reverse. Give a "
        "kind, or an associative combiner of the operands' elements so far and "
        "their next ones. Sums and products of floats are carried in f64.",
    .results = ACCEL_OP_ANY_RESULTS,
    PARAMS({ "kind", ATTR_ENUM, kinds, PRESET(FOLD_SUM) },
           { "axis", ATTR_AXIS, PRESET(-1) },
           { "reverse", ATTR_BOOL, PRESET(false) },
           { "combiner", ATTR_REGION, .optional = true }),
    .attrs[SCAN_KIND] = { "kind", ATTR_ENUM, kinds },
    .attrs[SCAN_AXIS] = { "axis", ATTR_AXIS, PRESET(-1) },
    .attrs[SCAN_REVERSE] = { "reverse", ATTR_BOOL, PRESET(false) },
    .build = build_scan,
    .infer = infer_scan,
    .lower = lower_scan,
    .follows_rows = scan_follows_rows,
    .link = link_scan,
};

struct accel_value *accel_graph_scan(struct accel_graph *graph,
                                     enum accel_scan kind,
                                     struct accel_value *x)
{
    return accel_graph_op(graph, "scan", OPERANDS(x), ATTRS({ "kind", kind }));
}

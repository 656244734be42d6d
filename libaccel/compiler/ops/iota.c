/* SPDX-License-Identifier: MIT */
/* Values that are computed from indices and sizes. */
#include "compiler/backend/tile_program.h"
#include "compiler/ir/call.h"

/* Each of these ops has one attribute. */
enum {
    ATTRIBUTE
};

/* @start, plus the index along @axis unless that is negative. */
static unsigned expand_index(struct tile_program *tiles,
                             const struct accel_value *node, accel_dim start,
                             int axis)
{
    struct dim_table *dims = node_dims(node);
    struct layout layout = { .base = node, .offset = start };
    struct dim_range range = dim_range(
        dims, axis < 0 ? start : dim_add(dims, start, node->shape[axis]));

    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        layout.size[dim] = tiles->tensors[0].size[dim];
    }
    if (axis >= 0) {
        layout.stride[layout_dim(node, axis)] = node->shape[axis] != 1;
    }
    return tile_index(tiles, layout, node->dtype,
                      range.max > -range.min ? range.max : -range.min);
}

static enum accel_status infer_range(struct accel_value *node)
{
    accel_dim start = node->attr[ATTRIBUTE];

    if (node->rank != 1) {
        return node_invalid(node, "%s is not a vector",
                            node_shape_text(node).text);
    }
    node->dtype = ACCEL_I32;
    TRY(node_require(node, INT32_MIN, start, "it starts below the least i32"));
    return node_require(node, dim_add(node_dims(node), start, node->shape[0]),
                        INT32_MAX + INT64_C(1),
                        "it ends past the greatest i32");
}

static unsigned expand_range(struct tile_program *tiles,
                             const struct accel_value *node,
                             const unsigned *inputs)
{
    return expand_index(tiles, node, node->attr[ATTRIBUTE], 0);
}

const struct op op_range = {
    .name = "range",
    .flags = OP_GIVEN_SHAPE,
    .summary = "The vector of i32 start, start + 1, and so on.",
    PARAMS({ "shape", ATTR_LIST }, { "start", ATTR_SIZE, PRESET(0) }),
    .attrs[ATTRIBUTE] = { "start", ATTR_SIZE },
    .infer = infer_range,
    .expand = expand_range,
};

struct accel_value *accel_graph_range(struct accel_graph *graph,
                                      accel_dim start, accel_dim count)
{
    return accel_graph_op(
        graph, "range", NULL, 0,
        ATTRS({ "shape", .list = &count, .count = 1 }, { "start", start }));
}

static enum accel_status infer_iota(struct accel_value *node)
{
    int64_t *axis = &node->attr[ATTRIBUTE];

    if (*axis < -(int64_t)node->rank || *axis >= node->rank) {
        return node_invalid(node, "there is no axis %d in a rank of %u",
                            (int)*axis, node->rank);
    }
    *axis += *axis < 0 ? node->rank : 0;
    return ACCEL_OK;
}

static unsigned expand_iota(struct tile_program *tiles,
                            const struct accel_value *node,
                            const unsigned *inputs)
{
    return expand_index(tiles, node, 0, (int)node->attr[ATTRIBUTE]);
}

#define IOTA_AXIS \
    "axis", ATTR_NUMBER, .min = -ACCEL_MAX_RANK, .max = ACCEL_MAX_RANK

const struct op op_iota = {
    .name = "iota",
    .flags = OP_GIVEN_SHAPE,
    .summary = "Each element's index along an axis, converted to a type.",
    PARAMS({ "dtype", ATTR_TYPE }, { "shape", ATTR_LIST },
           { IOTA_AXIS, PRESET(0) }),
    .attrs[ATTRIBUTE] = { IOTA_AXIS },
    .infer = infer_iota,
    .expand = expand_iota,
};

static enum accel_status infer_size(struct accel_value *node)
{
    return ACCEL_OK;
}

static unsigned expand_size(struct tile_program *tiles,
                            const struct accel_value *node,
                            const unsigned *inputs)
{
    return expand_index(tiles, node, node->attr[ATTRIBUTE], -1);
}

static struct accel_value *build_size(struct call *call)
{
    accel_dim size = call->args[1].integer;

    return dim_is_number(size)
               ? graph_integer(call->graph, call->args[0].integer, size)
               : call_add_node(call);
}

const struct op op_size = {
    .name = "size",
    .is_size = true,
    .summary = "A size, which may be symbolic, as a value of rank 0.",
    PARAMS({ "dtype", ATTR_TYPE }, { "value", ATTR_SIZE }),
    .attrs[ATTRIBUTE] = { "value", ATTR_SIZE },
    .build = build_size,
    .infer = infer_size,
    .expand = expand_size,
};

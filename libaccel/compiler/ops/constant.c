/* SPDX-License-Identifier: MIT */
/* Values that have no inputs: constants, scalars and ranges. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/backend/packet.h"
#include "compiler/backend/tile_program.h"
#include "compiler/ir/build.h"
#include "kernels/abi.h"

static enum accel_status infer_constant(struct accel_value *node)
{
    accel_dim bytes = node_bytes(node);

    if (!dim_is_number(bytes) || bytes < 0) {
        return node_invalid(node, "%s is not a shape of plain sizes",
                            node_shape_text(node).text);
    }
    if (!node->data && bytes > 0) {
        return node_invalid(node, "the data is NULL");
    }
    if (node->data_size && node->data_size != (size_t)bytes) {
        return node_invalid(node, "it has %zu bytes of data, but %s needs %zu",
                            node->data_size, node_shape_text(node).text,
                            (size_t)bytes);
    }
    node->data_size = bytes;
    return ACCEL_OK;
}

const struct op op_constant = {
    .name = "constant",
    .flags = OP_GIVEN_SHAPE | OP_DATA,
    .infer = infer_constant,
};

struct accel_value *accel_graph_constant(struct accel_graph *graph,
                                         enum accel_dtype dtype, unsigned rank,
                                         const accel_dim *shape,
                                         const void *data)
{
    struct accel_value draft = {
        .op = &op_constant,
        .dtype = dtype,
        .data = data,
    };

    if (!draft_open(graph, &draft) || !draft_set_shape(&draft, rank, shape)) {
        return NULL;
    }
    return graph_add(graph, &draft);
}

static enum accel_status infer_folded(struct accel_value *node)
{
    const struct accel_graph *init = node->graph->init;
    int64_t number = node->attr[FOLDED_OUTPUT];

    if (!init || (size_t)number >= init->tensors.count) {
        return node_invalid(node, "no init block above it has output %" PRId64,
                            number);
    }

    const struct graph_tensor *output = &init->tensors.items[number];

    node->dtype = output->dtype;
    node->rank = output->rank;
    memcpy(node->shape, output->shape, sizeof(node->shape));
    return ACCEL_OK;
}

const struct op op_folded = {
    .name = "folded",
    .attrs[FOLDED_OUTPUT] = { "output", ATTR_NUMBER, .max = INT32_MAX },
    .infer = infer_folded,
};

static bool fits_integer(enum accel_dtype dtype, double number)
{
    size_t size = accel_dtype_size(dtype);
    double span = ldexp(1, size < 4 ? 8 * size : 32);
    double min = dtype == ACCEL_U8 ? 0 : -span / 2;

    return number == floor(number) && number >= min && number < min + span;
}

static enum accel_status infer_scalar(struct accel_value *node)
{
    int32_t integer = (int32_t)node->attr[SCALAR_LANE];

    if (accel_dtype_size(node->dtype) && !dtype_is_float(node->dtype) &&
        !fits_integer(node->dtype, integer)) {
        return node_invalid(node, "%d is no %s", integer,
                            accel_dtype_name(node->dtype));
    }
    /* A scalar may stay unrounded in an f32 lane, which is too far from FP8. */
    if (node->dtype == ACCEL_E4M3 || node->dtype == ACCEL_E5M2) {
        return node_invalid(node, "it cannot be %s; cast one of f32",
                            accel_dtype_name(node->dtype));
    }
    return ACCEL_OK;
}

static unsigned expand_scalar(struct tile_program *tiles,
                              const struct accel_value *node,
                              const unsigned *inputs)
{
    return tile_integer(tiles, node->attr[SCALAR_LANE]);
}

const struct op op_scalar = {
    .name = "scalar",
    .attrs[SCALAR_LANE] = { "value", ATTR_LANE },
    .infer = infer_scalar,
    .expand = expand_scalar,
};

struct accel_value *accel_graph_scalar(struct accel_graph *graph,
                                       enum accel_dtype dtype, double number)
{
    struct accel_value draft = { .op = &op_scalar, .dtype = dtype };

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    if (dtype_is_float(dtype)) {
        draft.attr[SCALAR_LANE] = float_bits((float)number);
    } else if (fits_integer(dtype, number)) {
        draft.attr[SCALAR_LANE] = (uint32_t)(int32_t)number;
    } else if (accel_dtype_size(dtype)) {
        return draft_invalid(&draft, "%.17g is no %s of at most 32 bits",
                             number, accel_dtype_name(dtype));
    }
    return graph_add(graph, &draft);
}

enum {
    RANGE_START
};

static enum accel_status infer_range(struct accel_value *node)
{
    accel_dim start = node->attr[RANGE_START];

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

static enum accel_status lower_range(struct program *program,
                                     const struct accel_value *node)
{
    struct layout result = layout_of(node);
    struct packet packet;
    struct qnpu_launch *launch =
        packet_begin_launch(&packet, program, node, &kernel_range);

    packet_set(&packet, &launch->grid[0],
               dim_div_up(node_dims(node), node->shape[0], ROW_CHUNK));
    packet_set(&packet, &launch->args[RANGE_ARG_START],
               node->attr[RANGE_START]);
    packet_add_tensor(&packet, &result, ACCESS_WRITE);
    return packet_end(&packet);
}

const struct op op_range = {
    .name = "range",
    .flags = OP_GIVEN_SHAPE,
    .attrs[RANGE_START] = { "start", ATTR_SIZE },
    .infer = infer_range,
    .lower = lower_range,
};

struct accel_value *accel_graph_range(struct accel_graph *graph,
                                      accel_dim start, accel_dim count)
{
    struct accel_value draft = { .op = &op_range, .attr[RANGE_START] = start };

    if (!draft_open(graph, &draft) || !draft_check_dim(&draft, start) ||
        !draft_set_shape(&draft, 1, &count)) {
        return NULL;
    }
    return graph_add(graph, &draft);
}

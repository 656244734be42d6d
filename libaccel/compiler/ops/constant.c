/* SPDX-License-Identifier: MIT */
/* Values that have no inputs: constants and scalars. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/backend/tile_program.h"
#include "compiler/ir/call.h"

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
    .flags = OP_GIVEN_SHAPE | OP_DATA | OP_STORED,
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

/* The least and the greatest value of a type of integer of up to 32 bits. */
static struct dim_range integer_range(enum accel_dtype dtype)
{
    int64_t span =
        dtype == ACCEL_BOOL ? 2 : INT64_C(1) << 8 * accel_dtype_size(dtype);
    int64_t min = dtype_kind(dtype) == QNPU_KIND_SIGNED ? -span / 2 : 0;

    return (struct dim_range){ min, min + span - 1 };
}

static enum accel_status check_integer(const struct accel_value *node,
                                       int64_t integer)
{
    if (dtype_is_wide(node->dtype) ||
        (integer >= integer_range(node->dtype).min &&
         integer <= integer_range(node->dtype).max)) {
        return ACCEL_OK;
    }
    return node_invalid(node, "%" PRId64 " is no %s", integer,
                        accel_dtype_name(node->dtype));
}

static enum accel_status infer_scalar(struct accel_value *node)
{
    int64_t lane = node->attr[SCALAR_LANE];

    if (dtype_kind(node->dtype) & KINDS_BITS) {
        return check_integer(
            node, dtype_lane(node->dtype) == ACCEL_I32 ? (int32_t)lane : lane);
    }
    /* The TPC cannot round a lane to FP8. */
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
    unsigned step =
        tile_bits(tiles, dtype_lane(node->dtype), node->attr[SCALAR_LANE]);

    return dtype_is_float(node->dtype) ? tile_round(tiles, step, node->dtype)
                                       : step;
}

static struct accel_value *add_scalar(struct accel_value *draft, double real,
                                      int64_t integer)
{
    if (dtype_is_float(draft->dtype)) {
        integer = draft->dtype == ACCEL_F64 ? (int64_t)double_bits(real)
                                            : float_bits((float)real);
    } else if (accel_dtype_size(draft->dtype)) {
        BUILD_TRY(draft->graph, check_integer(draft, integer));
    }
    draft->attr[SCALAR_LANE] =
        dtype_is_wide(draft->dtype) ? integer : (uint32_t)integer;
    return graph_add(draft->graph, draft);
}

static struct accel_value *build_scalar(struct call *call)
{
    call->draft.dtype = call->args[0].integer;
    return add_scalar(&call->draft, call->args[1].real, call->args[1].integer);
}

const struct op op_scalar = {
    .name = "scalar",
    .flags = OP_IMMEDIATE | OP_EXACT,
    .summary = "A value of rank 0, of any type but FP8.",
    PARAMS({ "dtype", ATTR_TYPE }, { "value", ATTR_LANE }),
    .attrs[SCALAR_LANE] = { "value", ATTR_LANE },
    .build = build_scalar,
    .infer = infer_scalar,
    .expand = expand_scalar,
};

struct accel_value *accel_graph_scalar(struct accel_graph *graph,
                                       enum accel_dtype dtype, double number)
{
    struct accel_value draft = { .op = &op_scalar, .dtype = dtype };
    double least = dtype == ACCEL_U64 ? 0 : -0x1p63;

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    if (!(dtype_kind(dtype) & KINDS_BITS)) {
        return add_scalar(&draft, number, 0);
    }
    if (number != floor(number) || number < least || number >= least + 0x1p64) {
        return draft_invalid(&draft, "%.17g is no %s", number,
                             accel_dtype_name(dtype));
    }
    return add_scalar(&draft, 0,
                      number < 0 ? (int64_t)number : (int64_t)(uint64_t)number);
}

/* SPDX-License-Identifier: MIT */
/* Ops that give a value another type: by converting it, or by keeping its bits.
 */
#include "compiler/backend/packet.h"
#include "compiler/backend/tile_program.h"
#include "compiler/ir/call.h"

static unsigned expand_cast(struct tile_program *tiles,
                            const struct accel_value *node, const unsigned *x)
{
    return tile_convert(tiles, *x, node->dtype);
}

static struct accel_value *build_cast(struct call *call)
{
    return accel_graph_cast(call->graph, call->operands[0],
                            call->args[0].integer);
}

const struct op op_cast = {
    .name = "cast",
    .flags = OP_CONVERTS,
    TAKES(1),
    .operands = "x",
    .summary = "x converted to a type. Floats round to nearest, and integers "
               "wrap. A float that becomes an integer rounds toward zero and "
               "saturates, with NaN as 0; for 8 or 16 bits it becomes an i32 "
               "first. A bool is true unless x is zero.",
    PARAMS({ "dtype", ATTR_TYPE }),
    .build = build_cast,
    .infer = node_broadcast_inputs,
    .expand = expand_cast,
};

struct accel_value *accel_graph_cast(struct accel_graph *graph,
                                     struct accel_value *x,
                                     enum accel_dtype dtype)
{
    struct accel_value draft = { .op = &op_cast, INPUTS(x), .dtype = dtype };

    if (!draft_open(graph, &draft)) {
        return NULL;
    }
    if (x->dtype != dtype) {
        return graph_add(graph, &draft);
    }
    /* An input may be written later, and the cast's result must not change. */
    return node_base(x)->op == &op_input ? graph_add_copy(graph, x) : x;
}

/* Whether the lanes of both types hold the elements' own bits. */
static bool lanes_keep_bits(enum accel_dtype a, enum accel_dtype b)
{
    return accel_dtype_size(a) == accel_dtype_size(b) && a != ACCEL_BOOL &&
           b != ACCEL_BOOL &&
           (dtype_lane(a) == a || (!dtype_is_float(a) && !dtype_is_float(b)));
}

static enum accel_status infer_bitcast(struct accel_value *node)
{
    if (node->dtype && !lanes_keep_bits(node->inputs[0]->dtype, node->dtype)) {
        return node_invalid(node, "it cannot make %s of %s; use reinterpret",
                            accel_dtype_name(node->dtype),
                            accel_dtype_name(node->inputs[0]->dtype));
    }
    return node_broadcast_inputs(node);
}

static unsigned expand_bitcast(struct tile_program *tiles,
                               const struct accel_value *node,
                               const unsigned *x)
{
    return tile_as(tiles, *x, dtype_lane(node->dtype));
}

static enum accel_status infer_reinterpret(struct accel_value *node)
{
    const struct accel_value *x = node->inputs[0];
    size_t from = accel_dtype_size(x->dtype),
           to = accel_dtype_size(node->dtype);
    struct layout layout = layout_of(x);

    if (!to || !layout_is_dense(&layout, ACCEL_MAX_RANK)) {
        return node_invalid(node, "it needs a type, and a dense operand");
    }
    if (x->dtype == ACCEL_BOOL || node->dtype == ACCEL_BOOL) {
        return node_invalid(node, "a bool has no fixed bits; add a cast");
    }
    node_shape_like(node, x);
    if (to < from && x->rank == ACCEL_MAX_RANK) {
        return node_error(node, ACCEL_ERROR_UNSUPPORTED,
                          "a rank of %d is more than %d", ACCEL_MAX_RANK + 1,
                          ACCEL_MAX_RANK);
    }
    if (to > from && node_inner_dim(x, 0) != (accel_dim)(to / from)) {
        return node_invalid(node, "the last axis of %s must have %zu elements",
                            node_shape_text(x).text, to / from);
    }
    if (to < from) {
        node->shape[node->rank++] = (accel_dim)(from / to);
    } else if (to > from) {
        node->shape[--node->rank] = 0;
    }
    return ACCEL_OK;
}

static enum accel_status lower_reinterpret(struct program *program,
                                           const struct accel_value *node)
{
    struct layout dst = layout_of(node), src = layout_of(node->inputs[0]);
    struct packet packet;
    struct qnpu_copy *copy = packet_begin(
        &packet, program, node, QNPU_ENGINE_DMA0, QNPU_OP_COPY, sizeof(*copy));

    *copy = (struct qnpu_copy){
        .element_size = 1,
        .size = { 0, 1, 1, 1, 1 },
        .dst.stride = { 1 },
        .src.stride = { 1 },
    };
    packet_set(&packet, &copy->size[0], node_bytes(node));
    packet_set_address(&packet, &copy->dst.addr, &dst, ACCESS_WRITE);
    packet_set_address(&packet, &copy->src.addr, &src, ACCESS_READ);
    return packet_end(&packet);
}

/* A bitcast that a generated kernel cannot do: a copy of the bytes. */
const struct op op_reinterpret = {
    .name = "reinterpret",
    .flags = OP_NEEDS_LAYOUT,
    TAKES(1),
    .infer = infer_reinterpret,
    .lower = lower_reinterpret,
};

static struct accel_value *build_bitcast(struct call *call)
{
    struct accel_value *x = call->operands[0];
    enum accel_dtype dtype = call->args[0].integer;

    if (x->dtype == dtype) {
        return accel_graph_cast(call->graph, x, dtype);
    }
    if (lanes_keep_bits(x->dtype, dtype)) {
        return call_add_node(call);
    }
    x = graph_make_dense(call->graph, x);
    return graph_add(call->graph, &(struct accel_value){ .op = &op_reinterpret,
                                                         INPUTS(x),
                                                         .dtype = dtype });
}

const struct op op_bitcast = {
    .name = "bitcast",
    TAKES(1),
    .operands = "x",
    .summary = "The bits of x as another type. A narrower type adds a last "
               "axis, with the low part first, and a wider one removes it.",
    PARAMS({ "dtype", ATTR_TYPE }),
    .build = build_bitcast,
    .infer = infer_bitcast,
    .expand = expand_bitcast,
};

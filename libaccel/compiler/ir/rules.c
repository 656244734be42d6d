/* SPDX-License-Identifier: MIT */
/* The parts that the ops' shape rules have in common. */
#include "compiler/ir/build.h"

#include <stdio.h>
#include <string.h>

#include "compiler/ir/region.h"

enum accel_status node_require(const struct accel_value *node, accel_dim low,
                               accel_dim high, const char *otherwise)
{
    struct accel_graph *graph = node->graph;
    accel_dim room = dim_sub(&graph->dims, high, low);
    struct dim_range range = dim_range(&graph->dims, room);
    char message[ERROR_MESSAGE_SIZE];

    if (room == ACCEL_DIM_INVALID) {
        return node_error(node, ACCEL_ERROR_UNSUPPORTED, "%s",
                          accel_last_error());
    }
    if (dim_is_never_negative(&graph->dims, room)) {
        return ACCEL_OK;
    }
    if (range.max < 0) {
        return node_invalid(node, "%s (%s > %s)", otherwise,
                            dim_text(&graph->dims, low).text,
                            dim_text(&graph->dims, high).text);
    }
    snprintf(message, sizeof(message), "%s: %s", node_name(node).text,
             otherwise);
    if (dim_is_by_data(&graph->dims, low) ||
        dim_is_by_data(&graph->dims, high)) {
        return graph_add_requirement(graph, low, high, message);
    }

    struct guard guard = { arena_string(&graph->arena, message), low, high };

    return guard.message ? array_push(&graph->guards, &guard)
                         : ACCEL_ERROR_NO_MEMORY;
}

enum accel_status node_check_float(const struct accel_value *node,
                                   const struct accel_value *operand)
{
    if (dtype_is_float(operand->dtype)) {
        return ACCEL_OK;
    }
    return node_invalid(node, "it takes floats, not %s; add a cast",
                        accel_dtype_name(operand->dtype));
}

enum accel_status node_check_integer(const struct accel_value *node,
                                     const struct accel_value *operand)
{
    if (!dtype_is_float(operand->dtype)) {
        return ACCEL_OK;
    }
    return node_invalid(node, "it takes integers, not %s; add a cast",
                        accel_dtype_name(operand->dtype));
}

enum accel_status node_check_kind(const struct accel_value *node,
                                  const struct accel_value *operand)
{
    unsigned kinds = node->op->kinds;

    if (dtype_kind(operand->dtype) & kinds) {
        return ACCEL_OK;
    }
    return node_invalid(node, "it takes %s, not %s; add a cast",
                        kinds == KINDS_FLOAT  ? "floats"
                        : kinds & KINDS_FLOAT ? "numbers"
                                              : "integers",
                        accel_dtype_name(operand->dtype));
}

enum accel_dtype dtype_common(enum accel_dtype a, enum accel_dtype b)
{
    if (a == b) {
        return a;
    }
    if (dtype_is_float(a) != dtype_is_float(b)) {
        return 0;
    }
    if (dtype_is_float(a)) {
        return dtype_is_wide(a) || dtype_is_wide(b) ? ACCEL_F64 : ACCEL_F32;
    }
    if (a == ACCEL_BOOL || b == ACCEL_BOOL) {
        return a == ACCEL_BOOL ? b : a;
    }

    enum accel_dtype wider = accel_dtype_size(a) > accel_dtype_size(b) ? a : b;
    enum accel_dtype other = wider == a ? b : a;

    if (dtype_kind(a) == dtype_kind(b) ||
        (dtype_kind(wider) == QNPU_KIND_SIGNED &&
         accel_dtype_size(wider) > accel_dtype_size(other))) {
        return wider;
    }
    return dtype_with(QNPU_KIND_SIGNED, 2 * accel_dtype_size(wider));
}

enum accel_status node_promote(struct accel_value *node, unsigned first)
{
    enum accel_dtype dtype = node->inputs[first]->dtype;

    for (unsigned i = first + 1; i < node->input_count; i++) {
        enum accel_dtype next = node->inputs[i]->dtype;

        if (!dtype_common(dtype, next)) {
            return node_invalid(node, "it cannot mix %s and %s; add a cast",
                                accel_dtype_name(dtype),
                                accel_dtype_name(next));
        }
        dtype = dtype_common(dtype, next);
    }
    node->dtype = dtype;
    return ACCEL_OK;
}

enum accel_status node_check_same_type(const struct accel_value *node,
                                       const struct accel_value *operand,
                                       const struct accel_value *expected)
{
    if (operand->dtype == expected->dtype &&
        node_has_shape(operand, expected->rank, expected->shape)) {
        return ACCEL_OK;
    }
    return node_invalid(
        node, "it is given %s%s in place of %s%s",
        accel_dtype_name(operand->dtype), node_shape_text(operand).text,
        expected->dtype ? accel_dtype_name(expected->dtype) : "",
        node_shape_text(expected).text);
}

static enum accel_status check_one(const struct accel_value *node,
                                   const struct accel_value *operand,
                                   bool has_type, const char *wanted)
{
    if (has_type && node_elements(operand) == 1) {
        return ACCEL_OK;
    }
    return node_invalid(node, "it needs one %s, not %s%s", wanted,
                        accel_dtype_name(operand->dtype),
                        node_shape_text(operand).text);
}

enum accel_status node_check_condition(const struct accel_value *node,
                                       const struct accel_value *operand)
{
    return check_one(node, operand, operand->dtype == ACCEL_BOOL, "bool");
}

static bool is_loadable(enum accel_dtype dtype)
{
    return dtype == ACCEL_BOOL || dtype == ACCEL_I32 || dtype == ACCEL_I64;
}

enum accel_status node_check_loadable(const struct accel_value *node,
                                      const struct accel_value *operand)
{
    return check_one(node, operand, is_loadable(operand->dtype),
                     "bool, i32 or i64");
}

struct accel_value *graph_make_loadable(struct accel_graph *graph,
                                        struct accel_value *x)
{
    return is_loadable(x->dtype) || dtype_is_float(x->dtype)
               ? x
               : accel_graph_cast(graph, x, ACCEL_I64);
}

enum accel_status node_check_broadcast(const struct accel_value *node,
                                       const struct accel_value *operand,
                                       unsigned rank, const accel_dim *shape)
{
    bool fits = operand->rank <= rank;

    for (unsigned i = 0; fits && i < operand->rank; i++) {
        accel_dim size = node_inner_dim(operand, i);

        fits = size == 1 || size == shape[rank - 1 - i];
    }
    if (fits) {
        return ACCEL_OK;
    }
    return node_invalid(node, "%s does not broadcast to %s",
                        node_shape_text(operand).text,
                        shape_text(node_dims(node), rank, shape).text);
}

enum accel_status node_broadcast_with(struct accel_value *node,
                                      const struct accel_value *operand,
                                      unsigned skip)
{
    unsigned rank = node->rank > operand->rank ? node->rank : operand->rank;
    accel_dim shape[ACCEL_MAX_RANK] = { 0 };

    for (unsigned i = 0; i < rank; i++) {
        accel_dim ours = node_inner_dim(node, i);
        accel_dim theirs = i < skip ? 1 : node_inner_dim(operand, i);

        if (ours != theirs && ours != 1 && theirs != 1) {
            return node_invalid(node, "shapes %s and %s do not broadcast",
                                node_shape_text(node).text,
                                node_shape_text(operand).text);
        }
        shape[rank - 1 - i] = ours == 1 ? theirs : ours;
    }
    node->rank = rank;
    memcpy(node->shape, shape, sizeof(shape));
    return ACCEL_OK;
}

enum accel_status node_broadcast_inputs(struct accel_value *node)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        TRY(node_broadcast_with(node, node->inputs[i], 0));
    }
    return ACCEL_OK;
}

void node_shape_like(struct accel_value *node, const struct accel_value *other)
{
    node->rank = other->rank;
    memcpy(node->shape, other->shape, sizeof(node->shape));
}

bool follows_rows_if_same_rank(const struct accel_value *node, unsigned input)
{
    return node->inputs[input]->rank == node->rank;
}

bool follows_rows_but_last_axis(const struct accel_value *node, unsigned input)
{
    return node->rank > 1 && follows_rows_if_same_rank(node, input);
}

const struct accel_value *node_subject(const struct accel_value *node)
{
    return node->op->flags & OP_WRITES_INPUT ? node->inputs[0] : node;
}

int link_broadcast(const struct accel_value *node, unsigned input,
                   unsigned axis)
{
    const struct accel_value *operand = node->inputs[input];

    return (int)(axis + node_subject(node)->rank) - (int)operand->rank;
}

int link_leading_axes(const struct accel_value *node, unsigned input,
                      unsigned axis)
{
    return axis + 1 < node->inputs[input]->rank ? (int)axis : LINK_WHOLE;
}

/* The ranks' results are summed, which must give each element back unchanged.
 */
bool table_can_be_sharded(const struct accel_value *table)
{
    return dim_is_number(table->shape[0]) && table->dtype != ACCEL_BOOL &&
           table->dtype != ACCEL_E4M3 && table->dtype != ACCEL_E5M2;
}

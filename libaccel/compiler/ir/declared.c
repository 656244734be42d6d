/* SPDX-License-Identifier: MIT */
/* The checks that follow from what an op declares. */
#include <inttypes.h>

#include "compiler/ir/op.h"

enum accel_status node_check_inputs(const struct accel_value *node)
{
    const struct op *op = node->op;
    bool few = node->input_count < op->min_inputs;

    if (few || node->input_count > op->max_inputs) {
        const char *bound = few ? "at least " : "at most ";

        return node_invalid(node, "it takes %s%u operands, not %u",
                            op->min_inputs == op->max_inputs ? "" : bound,
                            few ? op->min_inputs : op->max_inputs,
                            node->input_count);
    }
    for (unsigned i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->op->flags & OP_EFFECT) {
            return node_invalid(node, "operand %u is %s, which has no value", i,
                                node_name(node->inputs[i]).text);
        }
    }
    return ACCEL_OK;
}

static enum accel_status check_sizes(const struct accel_value *node,
                                     const accel_dim *sizes, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        /* The arithmetic that failed has already set the error message. */
        if (!dim_is_valid(node_dims(node), sizes[i])) {
            return node_error(node, ACCEL_ERROR_UNSUPPORTED, "%s",
                              accel_last_error());
        }
    }
    return ACCEL_OK;
}

static int64_t count_names(const char *const *names)
{
    int64_t count = 0;

    while (names[count]) {
        count++;
    }
    return count;
}

enum accel_status node_check_attr(const struct accel_value *node,
                                  const struct op_attr *attr, int64_t value)
{
    switch (attr->kind) {
    case ATTR_NUMBER:
        if (value < attr->min || value > attr->max) {
            return node_invalid(
                node, "%s is %" PRId64 ", not from %" PRId64 " to %" PRId64,
                attr->name, value, attr->min, attr->max);
        }
        return ACCEL_OK;
    case ATTR_AXIS:
        if (value < 0 || value >= node->inputs[0]->rank) {
            return node_invalid(node,
                                "there is no axis %" PRId64 " in a rank of %u",
                                value, node->inputs[0]->rank);
        }
        return ACCEL_OK;
    case ATTR_ENUM:
        if (value < 0 || value >= count_names(attr->names)) {
            return node_invalid(node, "there is no %s number %d", attr->name,
                                (int)value);
        }
        return ACCEL_OK;
    default:
        return ACCEL_OK;
    }
}

enum accel_status node_check_declared(const struct accel_value *node)
{
    TRY(node_check_inputs(node));
    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        const struct op_attr *attr = &node->op->attrs[i];

        if (attr->kind == ATTR_SIZE || attr->kind == ATTR_SIZES) {
            TRY(check_sizes(node, &node->attr[i],
                            attr->kind == ATTR_SIZE ? 1 : node->rank));
        } else if (attr->kind) {
            TRY(node_check_attr(node, attr, node->attr[i]));
        }
    }
    return ACCEL_OK;
}

/* SPDX-License-Identifier: MIT */
/* The list of all ops, and the checks that follow from what each declares. */
#include <inttypes.h>
#include <string.h>

#include "compiler/ir/op.h"

/*
 * Each is op_NAME. Unary, binary and collective ops have tables of their own.
 */
#define OPS(X)          \
    X(attention)        \
    X(cast)             \
    X(concat)           \
    X(constant)         \
    X(conv2d)           \
    X(copy)             \
    X(embedding_bag)    \
    X(end_loop)         \
    X(folded)           \
    X(gather)           \
    X(input)            \
    X(join)             \
    X(kernel)           \
    X(layer_norm)       \
    X(loop)             \
    X(matmul)           \
    X(matmul_attention) \
    X(output)           \
    X(paged_attention)  \
    X(pool2d)           \
    X(put)              \
    X(quantized_matmul) \
    X(random)           \
    X(range)            \
    X(reduce)           \
    X(rms_norm)         \
    X(rope)             \
    X(scalar)           \
    X(scan)             \
    X(scatter)          \
    X(select)           \
    X(shard)            \
    X(softmax)          \
    X(store)            \
    X(take)             \
    X(top_k)            \
    X(view)

#define DECLARE(name) extern const struct op op_##name;
#define ADDRESS(name) &op_##name,

OPS(DECLARE)

static const struct op *const ops[] = { OPS(ADDRESS) };

static bool has_name(const struct op *op, const char *name, size_t length)
{
    return op && strlen(op->name) == length && !memcmp(op->name, name, length);
}

const struct op *op_find(const char *name, size_t length)
{
    for (size_t i = 0; i < sizeof(ops) / sizeof(*ops); i++) {
        if (has_name(ops[i], name, length)) {
            return ops[i];
        }
    }
    for (unsigned kind = 0;
         op_unary(kind) || op_binary(kind) || op_collective(kind); kind++) {
        const struct op *tabled[] = { op_unary(kind), op_binary(kind),
                                      op_collective(kind) };

        for (size_t i = 0; i < sizeof(tabled) / sizeof(*tabled); i++) {
            if (has_name(tabled[i], name, length)) {
                return tabled[i];
            }
        }
    }
    return NULL;
}

static enum accel_status check_inputs(const struct accel_value *node)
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

static enum accel_status check_attr(const struct accel_value *node,
                                    unsigned index)
{
    const struct op_attr *attr = &node->op->attrs[index];
    int64_t value = node->attr[index];

    switch (attr->kind) {
    case ATTR_NUMBER:
        if (value < attr->min || value > attr->max) {
            return node_invalid(
                node, "%s is %" PRId64 ", not from %" PRId64 " to %" PRId64,
                attr->name, value, attr->min, attr->max);
        }
        return ACCEL_OK;
    case ATTR_SIZE:
        return check_sizes(node, &node->attr[index], 1);
    case ATTR_SIZES:
        return check_sizes(node, &node->attr[index], node->rank);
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
    TRY(check_inputs(node));
    for (unsigned i = 0; i < NODE_ATTRS; i++) {
        TRY(check_attr(node, i));
    }
    return ACCEL_OK;
}

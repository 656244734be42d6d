/* SPDX-License-Identifier: MIT */
/* Attention in its three forms, which share one kernel that drives the MME. */
#include <math.h>
#include <string.h>

#include "compiler/backend/packet.h"
#include "compiler/expand/formula.h"
#include "compiler/expand/products.h"
#include "kernels/abi.h"
#include "util/sized_struct.h"

/* The inputs, and the dimensions of their layouts. */
enum {
    Q,
    K,
    V,
    MASK
};
enum {
    ELEMENT,
    HEAD,
    TOKEN,
    BATCH
};
enum {
    PAGE_TABLE = MASK,
    STARTS,
    LENGTHS
};

static accel_dim size_of(const struct accel_value *node, unsigned input,
                         unsigned dim)
{
    return node_inner_dim(node->inputs[input], dim);
}

static bool is_plain(accel_dim size, int64_t max)
{
    return dim_is_number(size) && size >= 1 && size <= max;
}

_Static_assert((int)CAUSAL_LOWER_RIGHT == ATTENTION_LOWER_RIGHT &&
                   (int)CAUSAL_UPPER_LEFT == ATTENTION_UPPER_LEFT,
               "the attribute is the kernel's argument");

static bool has_f64(const struct accel_value *node)
{
    for (unsigned i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->dtype == ACCEL_F64) {
            return true;
        }
    }
    return false;
}

static bool kernel_takes(const struct accel_value *node)
{
    return !has_f64(node) && is_plain(size_of(node, Q, HEAD), INT32_MAX) &&
           is_plain(size_of(node, K, ELEMENT), ATTENTION_MAX_HEAD_SIZE) &&
           is_plain(size_of(node, V, ELEMENT), ATTENTION_MAX_HEAD_SIZE);
}

/* Checks the kernel's limits, and fills in the default scale. */
static enum accel_status infer_for_kernel(struct accel_value *node)
{
    float scale = float_from_bits(node->attr[ATTENTION_SCALE]);

    if (!kernel_takes(node)) {
        return node_error(
            node, ACCEL_ERROR_UNSUPPORTED,
            "the kernel takes no f64, a fixed number of heads, and "
            "head sizes from 1 to %d; not %s %s and %s %s",
            ATTENTION_MAX_HEAD_SIZE, accel_dtype_name(node->inputs[Q]->dtype),
            node_shape_text(node->inputs[Q]).text,
            accel_dtype_name(node->inputs[V]->dtype),
            node_shape_text(node->inputs[V]).text);
    }
    if (!isfinite(scale)) {
        return node_invalid(node, "the scale is %g", scale);
    }
    if (scale == 0) {
        node->attr[ATTENTION_SCALE] =
            float_bits((float)(1 / sqrt((double)size_of(node, K, ELEMENT))));
    }
    return ACCEL_OK;
}

/* What the kernel is given; see abi.h. */
struct operands {
    struct layout tensors[ATTENTION_LENGTHS + 1];
    unsigned count;
    /* How many query heads share one KV head; and the batches or sequences. */
    int64_t share;
    accel_dim sequences;
    bool paged;
};

static struct operands operands_of(const struct accel_value *node)
{
    struct operands operands = { .count = node->input_count + 1, .share = 1 };

    for (unsigned i = 0; i < node->input_count; i++) {
        operands.tensors[i + (i > V)] = layout_of(node->inputs[i]);
    }
    operands.tensors[ATTENTION_OUTPUT] = layout_of(node);
    operands.sequences = node_inner_dim(node, BATCH);
    return operands;
}

static enum accel_status launch(struct program *program,
                                const struct accel_value *node,
                                struct operands *operands)
{
    struct dim_table *dims = node_dims(node);
    const accel_dim *q = operands->tensors[ATTENTION_Q].size;
    const accel_dim *v = operands->tensors[ATTENTION_V].size;
    int64_t fit = ATTENTION_ROW_LANES / (q[ELEMENT] + v[ELEMENT]);
    int64_t rows = fit < ATTENTION_MAX_ROWS ? fit : ATTENTION_MAX_ROWS;
    accel_dim all_rows = dim_mul(dims, q[TOKEN], operands->share);
    accel_dim sequences = operands->sequences;
    const accel_dim grid[] = {
        operands->paged
            ? dim_add(dims, dim_div(dims, all_rows, rows), sequences)
            : dim_div_up(dims, all_rows, rows),
        v[HEAD],
        operands->paged ? dim_min(dims, sequences, 1) : sequences,
    };
    struct packet packet;
    struct qnpu_launch *body =
        packet_begin_launch(&packet, program, node, &kernel_attention);

    packet_set_sizes(&packet, body->grid, grid, 3);
    body->args[ATTENTION_ARG_SCALE] = node->attr[ATTENTION_SCALE];
    body->args[ATTENTION_ARG_CAUSAL] = node->attr[ATTENTION_CAUSAL];
    body->args[ATTENTION_ARG_ROWS] = rows;
    body->args[ATTENTION_ARG_PAGED] = operands->paged;
    body->args[ATTENTION_ARG_LITERAL] = node->op == &op_matmul_attention;
    if (operands->count == ATTENTION_MASK + 1) {
        const accel_dim scores[] = { v[TOKEN], q[TOKEN], q[HEAD], q[BATCH] };

        memcpy(operands->tensors[ATTENTION_MASK].size, scores, sizeof(scores));
    }
    packet_add_tensors(&packet, operands->tensors, operands->count,
                       ATTENTION_OUTPUT);
    return packet_end(&packet);
}

static enum accel_status lower_attention(struct program *program,
                                         const struct accel_value *node)
{
    struct operands operands = operands_of(node);

    operands.share = size_of(node, Q, HEAD) / size_of(node, K, HEAD);
    operands.paged = node->input_count > LENGTHS;
    if (operands.paged) {
        operands.sequences = node->inputs[LENGTHS]->shape[0];
    }
    return launch(program, node, &operands);
}

static enum accel_status infer_attention(struct accel_value *node)
{
    TRY(attention_check_operands(node));
    if (node->input_count > MASK) {
        TRY(node_check_float(node, node->inputs[MASK]));
    }
    return infer_for_kernel(node);
}

static struct accel_value *build_attention(struct call *call)
{
    const struct accel_attr *scale = &call->args[ATTENTION_SCALE];
    struct accel_value *inputs[MASK + 1] = { NULL };
    struct accel_value draft = call->draft, checked = draft;

    BUILD_TRY(call->graph, attention_check_operands(&checked));
    /* In the node, a scale of zero stands for the default. */
    if (!kernel_takes(&draft) || (scale->name && (float)scale->real == 0)) {
        return attention_in_steps(call);
    }
    for (unsigned i = 0; i < draft.input_count; i++) {
        inputs[i] = call->operands[i];
    }
    if (inputs[MASK] && inputs[MASK]->dtype == ACCEL_BOOL) {
        inputs[MASK] =
            formula(call->graph, "seen, zero: seen ? zero : -inf", inputs[MASK],
                    accel_graph_scalar(call->graph, ACCEL_F32, 0));
    }
    draft.inputs = inputs;
    draft.attr[ATTENTION_SCALE] = float_bits((float)scale->real);
    draft.attr[ATTENTION_CAUSAL] = causality_of(call);
    return graph_add(call->graph, &draft);
}

static bool follows_batch(const struct accel_value *node, unsigned input)
{
    return node->rank == 4 && follows_rows_if_same_rank(node, input);
}

/*
 * Shards by heads and by batch. A KV head stays with the query heads that use
 * it.
 */
static int link_attention(const struct accel_value *node, unsigned input,
                          unsigned axis)
{
    unsigned dim = layout_dim(node->inputs[input], axis);
    bool paged = node->input_count > LENGTHS;

    if (input > V && paged) {
        return LINK_WHOLE;
    }
    /* A mask is [batch, heads, T, S]. */
    if (dim == (input == MASK ? TOKEN : HEAD)) {
        return (int)node->rank - 1 - HEAD;
    }
    return dim == BATCH && !paged ? 0 : LINK_WHOLE;
}

const struct op op_attention = {
    .name = "attention",
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES_BETWEEN(MASK, MASK + 1),
    .operands = "q, k, v, mask",
    .summary = "softmax(scale * Q K^T + mask) V; see accel_graph_attention(). "
               "scale is by default 1 / sqrt(D). A mask of bools is true for "
               "the keys that a query sees. If causal, the last query "
               "sees the last key, or with upper_left the first query sees "
               "only the first key.",
    ATTENTION_PARAMS,
    .build = build_attention,
    .attrs[ATTENTION_SCALE] = { "scale", ATTR_F32 },
    .attrs[ATTENTION_CAUSAL] = { "causal", ATTR_ENUM,
                                 ATTR_NAMES("false", "true", "upper_left") },
    .infer = infer_attention,
    .lower = lower_attention,
    .follows_rows = follows_batch,
    .link = link_attention,
};

static bool read_options(struct accel_graph *graph, struct accel_value *draft,
                         const struct accel_attention_options *user_options,
                         struct accel_attention_options *options)
{
    if (!draft_open(graph, draft)) {
        return false;
    }

    enum accel_status status = sized_struct_read(
        options, sizeof(*options), user_options, "accel_attention_options");

    if (status != ACCEL_OK) {
        graph_fail(graph, status);
        return false;
    }
    if (options->reserved) {
        return draft_invalid(draft, "the options' reserved field must be zero");
    }
    options->masked |= options->mask != NULL;
    draft->attr[ATTENTION_SCALE] = float_bits(options->scale);
    draft->attr[ATTENTION_CAUSAL] = options->causal;
    return true;
}

struct accel_value *
accel_graph_attention(struct accel_graph *graph, struct accel_value *q,
                      struct accel_value *k, struct accel_value *v,
                      const struct accel_attention_options *user_options)
{
    struct accel_value *inputs[] = { q, k, v, NULL };
    struct accel_value draft = {
        .op = &op_attention,
        .inputs = inputs,
        .input_count = MASK,
    };
    struct accel_attention_options options;

    if (!read_options(graph, &draft, user_options, &options)) {
        return NULL;
    }
    inputs[MASK] = options.mask;
    return accel_graph_op(
        graph, "attention", inputs, MASK + options.masked,
        ATTRS({ "causal", options.causal },
              { options.scale != 0 ? "scale" : NULL, .real = options.scale }));
}

static enum accel_status infer_paged(struct accel_value *node)
{
    struct accel_value *const *in = node->inputs;
    accel_dim sequences = in[LENGTHS]->shape[0];
    accel_dim borders = dim_add(node_dims(node), sequences, 1);

    TRY(attention_check_heads(node, in[Q]->rank == 3 && in[K]->rank == 4,
                              "[T, heads, D], [pages, keys, groups, D] and "
                              "[pages, keys, groups, E]"));
    for (unsigned i = PAGE_TABLE; i <= LENGTHS; i++) {
        TRY(node_check_integer(node, in[i]));
    }
    if (in[LENGTHS]->rank != 1 || in[PAGE_TABLE]->rank != 2 ||
        in[PAGE_TABLE]->shape[0] != sequences ||
        !node_has_shape(in[STARTS], 1, &borders)) {
        return node_invalid(node,
                            "%s, %s and %s are not [sequences, pages], "
                            "[sequences + 1] and [sequences]",
                            node_shape_text(in[PAGE_TABLE]).text,
                            node_shape_text(in[STARTS]).text,
                            node_shape_text(in[LENGTHS]).text);
    }
    return infer_for_kernel(node);
}

const struct op op_paged_attention = {
    .name = "paged_attention",
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES(LENGTHS + 1),
    .operands = "q, k, v, page_table, starts, lengths",
    .summary =
        "Attention for several sequences whose keys are stored in pages; "
        "see accel_graph_paged_attention(). A scale of 0 means 1 / sqrt(D).",
    PARAMS({ "scale", ATTR_F32, PRESET(0) },
           { "causal", ATTR_BOOL, PRESET(0) }),
    .attrs[ATTENTION_SCALE] = { "scale", ATTR_F32 },
    .attrs[ATTENTION_CAUSAL] = { "causal", ATTR_BOOL },
    .infer = infer_paged,
    .link = link_attention,
    .lower = lower_attention,
};

struct accel_value *accel_graph_paged_attention(
    struct accel_graph *graph, struct accel_value *q, struct accel_value *k,
    struct accel_value *v, struct accel_value *page_table,
    struct accel_value *starts, struct accel_value *lengths,
    const struct accel_attention_options *user_options)
{
    struct accel_value draft = {
        .op = &op_paged_attention,
        INPUTS(q, k, v, page_table, starts, lengths),
    };
    struct accel_attention_options options;

    if (!read_options(graph, &draft, user_options, &options)) {
        return NULL;
    }
    if (options.masked) {
        return draft_invalid(&draft, "it takes no mask");
    }
    return graph_add(graph, &draft);
}

/* In this form Q is [..., T, D], K is [..., D, S] and V is [..., S, E]. */
static bool matrices_fit(const struct accel_value *q,
                         const struct accel_value *k,
                         const struct accel_value *v)
{
    return q->rank >= 2 && k->rank >= 2 && v->rank >= 2 && q->rank <= 4 &&
           k->rank <= 4 && v->rank <= 4 &&
           node_inner_dim(q, 0) == node_inner_dim(k, 1) &&
           node_inner_dim(k, 0) == node_inner_dim(v, 1) &&
           is_plain(node_inner_dim(q, 0), ATTENTION_MAX_HEAD_SIZE) &&
           is_plain(node_inner_dim(v, 0), ATTENTION_MAX_HEAD_SIZE);
}

bool matmul_attention_takes(const struct accel_value *scores,
                            const struct accel_value *result)
{
    return matrices_fit(scores->inputs[0], scores->inputs[1],
                        result->inputs[1]);
}

static enum accel_status infer_matmul_attention(struct accel_value *node)
{
    struct accel_value *const *in = node->inputs;

    for (unsigned i = 0; i < node->input_count; i++) {
        TRY(node_check_float(node, in[i]));
    }
    if (has_f64(node)) {
        return node_invalid(node, "it takes no f64");
    }
    if (!matrices_fit(in[Q], in[K], in[V])) {
        return node_invalid(
            node, "%s, %s and %s are not [T, D], [D, S] and [S, E]",
            node_shape_text(in[Q]).text, node_shape_text(in[K]).text,
            node_shape_text(in[V]).text);
    }
    node->dtype = ACCEL_F32;
    node_shape_like(node, in[Q]);
    TRY(node_broadcast_with(node, in[K], 2));
    TRY(node_broadcast_with(node, in[V], 2));
    node->shape[node->rank - 1] = node_inner_dim(in[K], 0);
    if (node->input_count > MASK) {
        TRY(node_check_broadcast(node, in[MASK], node->rank, node->shape));
    }
    node->shape[node->rank - 1] = node_inner_dim(in[V], 0);
    return ACCEL_OK;
}

static enum accel_status lower_matmul_attention(struct program *program,
                                                const struct accel_value *node)
{
    struct operands operands = operands_of(node);

    layout_swap(&operands.tensors[ATTENTION_K], 0, 1);
    for (unsigned i = ATTENTION_Q; i <= ATTENTION_OUTPUT; i++) {
        struct layout *tensor = &operands.tensors[i];

        layout_swap(tensor, HEAD, TOKEN);
        tensor->size[HEAD] = node_inner_dim(node, 2);
        tensor->size[BATCH] = node_inner_dim(node, 3);
    }
    return launch(program, node, &operands);
}

static bool follows_queries(const struct accel_value *node, unsigned input)
{
    return follows_rows_if_same_rank(node, input) &&
           (node->rank > 2 || input == Q || input == MASK);
}

static int link_batches(const struct accel_value *node, unsigned input,
                        unsigned axis)
{
    return axis + 2 < node->inputs[input]->rank
               ? link_broadcast(node, input, axis)
               : LINK_WHOLE;
}

const struct op op_matmul_attention = {
    .name = "matmul_attention",
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES_BETWEEN(MASK, MASK + 1),
    .attrs[ATTENTION_SCALE] = { "scale", ATTR_F32 },
    .infer = infer_matmul_attention,
    .lower = lower_matmul_attention,
    .follows_rows = follows_queries,
    .link = link_batches,
};

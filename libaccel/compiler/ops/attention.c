/* SPDX-License-Identifier: MIT */
/* Attention in its three forms, which share one kernel that drives the MME. */
#include <math.h>
#include <string.h>

#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"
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

/*
 * Checks Q, K and V, except for their batch axes, and sets the result's shape.
 */
static enum accel_status infer_heads(struct accel_value *node)
{
    struct dim_table *dims = node_dims(node);
    accel_dim heads = size_of(node, Q, HEAD), groups = size_of(node, K, HEAD);
    accel_dim d = size_of(node, K, ELEMENT), e = size_of(node, V, ELEMENT);
    float scale = float_from_bits(node->attr[ATTENTION_SCALE]);

    for (unsigned i = Q; i <= V; i++) {
        TRY(node_check_float(node, node->inputs[i]));
    }
    if (!is_plain(heads, INT32_MAX) || !is_plain(groups, INT32_MAX) ||
        heads % groups != 0) {
        return node_invalid(node, "%s heads cannot share %s groups of keys",
                            dim_text(dims, heads).text,
                            dim_text(dims, groups).text);
    }
    if (!is_plain(d, ATTENTION_MAX_HEAD_SIZE) ||
        !is_plain(e, ATTENTION_MAX_HEAD_SIZE)) {
        return node_error(
            node, ACCEL_ERROR_UNSUPPORTED,
            "head sizes of %s and %s are not numbers from 1 to %d",
            dim_text(dims, d).text, dim_text(dims, e).text,
            ATTENTION_MAX_HEAD_SIZE);
    }
    if (!isfinite(scale)) {
        return node_invalid(node, "the scale is %g", scale);
    }
    if (scale == 0) {
        node->attr[ATTENTION_SCALE] = float_bits((float)(1 / sqrt((double)d)));
    }
    node->dtype = node->inputs[Q]->dtype;
    node_shape_like(node, node->inputs[Q]);
    node->shape[node->rank - 1] = e;
    return ACCEL_OK;
}

static enum accel_status check_shapes(const struct accel_value *node,
                                      bool ranks_agree, const char *wanted)
{
    const struct accel_value *k = node->inputs[K];
    struct accel_value like_k = *node->inputs[V];

    if (ranks_agree && like_k.rank == k->rank) {
        like_k.shape[k->rank - 1] = size_of(node, Q, ELEMENT);
        if (node_has_shape(k, like_k.rank, like_k.shape)) {
            return ACCEL_OK;
        }
    }
    return node_invalid(
        node, "%s, %s and %s are not %s", node_shape_text(node->inputs[Q]).text,
        node_shape_text(k).text, node_shape_text(node->inputs[V]).text, wanted);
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
    unsigned rank = node->inputs[Q]->rank;
    const accel_dim scores[] = { size_of(node, Q, BATCH),
                                 size_of(node, Q, HEAD),
                                 size_of(node, Q, TOKEN),
                                 size_of(node, K, TOKEN) };

    TRY(check_shapes(node,
                     (rank == 3 || rank == 4) &&
                         node->inputs[K]->rank == rank &&
                         size_of(node, K, BATCH) == size_of(node, Q, BATCH),
                     "[T, heads, D], [S, groups, D] and [S, groups, E]"));
    if (node->input_count > MASK) {
        TRY(node_check_float(node, node->inputs[MASK]));
        TRY(node_check_broadcast(node, node->inputs[MASK], 4, scores));
    }
    return infer_heads(node);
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
    .attrs[ATTENTION_SCALE] = { "scale", ATTR_F32 },
    .attrs[ATTENTION_CAUSAL] = { "causal", ATTR_BOOL },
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
    draft.input_count += options.masked;
    return graph_add(graph, &draft);
}

static enum accel_status infer_paged(struct accel_value *node)
{
    struct accel_value *const *in = node->inputs;
    accel_dim sequences = in[LENGTHS]->shape[0];
    accel_dim borders = dim_add(node_dims(node), sequences, 1);

    TRY(check_shapes(node, in[Q]->rank == 3 && in[K]->rank == 4,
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
    return infer_heads(node);
}

const struct op op_paged_attention = {
    .name = "paged_attention",
    .flags = OP_ANY_FLOAT_RESULT,
    TAKES(LENGTHS + 1),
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

/* SPDX-License-Identifier: MIT */
/* Matrix multiplication, on the MME. */
#include "compiler/backend/packet.h"
#include "compiler/ir/build.h"

/* The inputs, and the dimensions of a layout. */
enum {
    A,
    B,
    SCALES
};
enum {
    QUANTIZED_FORMAT = MATMUL_ALPHA + 1
};
enum {
    COLUMN,
    ROW,
    BATCH
};

/* The result, the factors, the bias and the addend. */
#define MAX_SIDES 6

bool matmul_can_store(enum accel_dtype dtype)
{
    return dtype == ACCEL_F32 || dtype == ACCEL_BF16 || dtype == ACCEL_F16;
}

/*
 * Decided by shape, as a later pass may replace a broadcast with a dense copy.
 */
bool matmul_is_bias(const struct accel_value *matmul,
                    const struct accel_value *addend)
{
    for (unsigned dim = 0; dim < ACCEL_MAX_RANK; dim++) {
        if (matmul->op->row_dims & 1u << dim &&
            node_inner_dim(addend, dim) != 1) {
            return false;
        }
    }
    return true;
}

/* The epilogue adds one row, the bias, and then one whole matrix. */
bool matmul_can_add(const struct accel_value *matmul,
                    const struct accel_value *addend)
{
    unsigned factors = matmul->op->factors;

    if (dtype_is_float(matmul->dtype) ? !matmul_can_store(addend->dtype)
                                      : addend->dtype != ACCEL_I32) {
        return false;
    }
    return matmul->input_count == factors ||
           (matmul->input_count == factors + 1 &&
            matmul_is_bias(matmul, matmul->inputs[factors]));
}

enum accel_status matmul_check_types(const struct accel_value *node)
{
    enum accel_dtype a = node->inputs[A]->dtype, b = node->inputs[B]->dtype;
    const char *result = accel_dtype_name(node->dtype);

    if (dtype_is_float(a) && dtype_is_float(b)
            ? matmul_can_store(node->dtype)
            : a == ACCEL_I8 && b == ACCEL_I8 && node->dtype == ACCEL_I32) {
        return ACCEL_OK;
    }
    return node_invalid(node,
                        "%s times %s cannot give %s; floats give f32, bf16 or "
                        "f16, and i8 gives i32",
                        accel_dtype_name(a), accel_dtype_name(b),
                        result ? result : "that type");
}

enum accel_status matmul_check_addends(const struct accel_value *node)
{
    struct accel_value before = *node;

    for (unsigned i = node->op->factors; i < node->input_count; i++) {
        before.input_count = i;
        if (!matmul_can_add(&before, node->inputs[i])) {
            return node_invalid(node, "the MME cannot add operand %u, %s %s", i,
                                accel_dtype_name(node->inputs[i]->dtype),
                                node_shape_text(node->inputs[i]).text);
        }
        TRY(node_check_broadcast(node, node->inputs[i], node->rank,
                                 node->shape));
    }
    return ACCEL_OK;
}

static enum accel_status infer_matmul(struct accel_value *node)
{
    const struct accel_value *a = node->inputs[A], *b = node->inputs[B];

    TRY(matmul_check_types(node));
    if (a->rank < 2 || b->rank < 2) {
        return node_invalid(node, "%s and %s are not both matrices",
                            node_shape_text(a).text, node_shape_text(b).text);
    }
    if (node_inner_dim(a, COLUMN) != node_inner_dim(b, ROW)) {
        return node_invalid(
            node, "inner sizes differ (%s and %s)",
            dim_text(node_dims(node), node_inner_dim(a, COLUMN)).text,
            dim_text(node_dims(node), node_inner_dim(b, ROW)).text);
    }
    node_shape_like(node, a);
    TRY(node_broadcast_with(node, b, BATCH));
    node->shape[node->rank - 1] = node_inner_dim(b, COLUMN);
    return matmul_check_addends(node);
}

/*
 * Turns batches that share B into more rows of one product, so that the MME
 * reads B only once. @sides holds C, the @factors and the addends.
 */
static void fold_batches_into_rows(struct layout *sides, unsigned count,
                                   unsigned factors)
{
    struct layout *b = &sides[1 + B];
    struct layout trial[MAX_SIDES];

    for (unsigned dim = BATCH; dim < ACCEL_MAX_RANK; dim++) {
        if (b->stride[dim] != 0) {
            return;
        }
    }
    for (unsigned i = 0; i < count; i++) {
        trial[i] = i >= 1 + B && i <= factors ? sides[0] : sides[i];
    }
    layouts_collapse(trial, count, ROW);
    /*
     * With one row, a batch dimension may now be the rows, which breaks a bias.
     */
    if (count == 1 + factors + 2 && trial[1 + factors].stride[ROW] != 0) {
        return;
    }
    for (unsigned i = 0; i < count; i++) {
        if (i < 1 + B || i > factors) {
            sides[i] = trial[i];
        }
    }
}

static void set_matrix(struct packet *packet, struct qnpu_matrix *matrix,
                       const struct layout *layout, enum access access)
{
    matrix->dtype = layout->base->dtype;
    packet_set_view(packet, &matrix->view, layout, access);
}

/* Sets every operand except B. */
static void set_product(struct packet *packet, struct qnpu_gemm *gemm,
                        const struct accel_value *node)
{
    struct layout sides[MAX_SIDES] = { layout_of(node) }, *c = &sides[0];
    unsigned count = 1 + node->input_count, factors = node->op->factors;

    for (unsigned i = 1; i < count; i++) {
        sides[i] = layout_broadcast(node->inputs[i - 1], c);
    }
    fold_batches_into_rows(sides, count, factors);

    gemm->alpha = node->attr[MATMUL_ALPHA];
    packet_set(packet, &gemm->m, c->size[ROW]);
    packet_set(packet, &gemm->n, c->size[COLUMN]);
    packet_set(packet, &gemm->k, node_inner_dim(node->inputs[A], COLUMN));
    packet_set_sizes(packet, gemm->batch, &c->size[BATCH],
                     QNPU_GEMM_BATCH_DIMS);
    set_matrix(packet, &gemm->c, c, ACCESS_WRITE);
    set_matrix(packet, &gemm->a, &sides[1 + A], ACCESS_READ);
    for (unsigned i = 1 + factors; i < count; i++) {
        bool bias = i == 1 + factors && sides[i].stride[ROW] == 0;

        set_matrix(packet, bias ? &gemm->bias : &gemm->addend, &sides[i],
                   ACCESS_READ);
    }
}

static enum accel_status lower_matmul(struct program *program,
                                      const struct accel_value *node)
{
    struct layout b = layout_of(node->inputs[B]);
    struct packet packet;
    struct qnpu_gemm *gemm = packet_begin(
        &packet, program, node, QNPU_ENGINE_MME, QNPU_OP_GEMM, sizeof(*gemm));

    set_product(&packet, gemm, node);
    set_matrix(&packet, &gemm->b, &b, ACCESS_READ);
    return packet_end(&packet);
}

static bool matmul_follows_rows(const struct accel_value *node, unsigned input)
{
    return follows_rows_if_same_rank(node, input) &&
           (input != B || node->rank > 2);
}

/* Do not split a sum that has addends: every rank would add them. */
int matmul_link_terms(const struct accel_value *node)
{
    return node->input_count == node->op->factors ? LINK_SUMMED : LINK_WHOLE;
}

static int link_matmul(const struct accel_value *node, unsigned input,
                       unsigned axis)
{
    unsigned dim = layout_dim(node->inputs[input], axis);

    return (input == A && dim == COLUMN) || (input == B && dim == ROW)
               ? matmul_link_terms(node)
               : link_broadcast(node, input, axis);
}

const struct op op_matmul = {
    .name = "matmul",
    TAKES_BETWEEN(2, 4),
    .factors = 2,
    .row_dims = 1 << ROW,
    .attrs[MATMUL_ALPHA] = { "alpha", ATTR_F32 },
    .infer = infer_matmul,
    .lower = lower_matmul,
    .follows_rows = matmul_follows_rows,
    .link = link_matmul,
};

struct accel_value *accel_graph_matmul(struct accel_graph *graph,
                                       struct accel_value *a,
                                       struct accel_value *b,
                                       enum accel_dtype dtype)
{
    struct accel_value draft = {
        .op = &op_matmul,
        INPUTS(a, b),
        .attr[MATMUL_ALPHA] = float_bits(1),
        .dtype = dtype,
    };

    return graph_add(graph, &draft);
}

static enum accel_status check_weights(const struct accel_value *node)
{
    const struct accel_value *weights = node->inputs[B];
    bool int4 = node->attr[QUANTIZED_FORMAT] == ACCEL_WEIGHTS_INT4;
    enum accel_dtype dtype = int4 ? ACCEL_U8 : ACCEL_I8;
    accel_dim k = node_inner_dim(node->inputs[A], COLUMN), depth;

    if (weights->dtype != dtype || weights->rank != 2) {
        return node_invalid(
            node, "the weights are %s %s, and not a matrix of %s",
            accel_dtype_name(weights->dtype), node_shape_text(weights).text,
            accel_dtype_name(dtype));
    }
    depth = dim_mul(node_dims(node), weights->shape[1], int4 ? 2 : 1);
    if (depth != k) {
        return node_invalid(
            node, "inner sizes differ (%s, and %s bytes of %d-bit weights)",
            dim_text(node_dims(node), k).text,
            dim_text(node_dims(node), weights->shape[1]).text, int4 ? 4 : 8);
    }
    return ACCEL_OK;
}

static enum accel_status check_scales(const struct accel_value *node)
{
    const struct accel_value *scales = node->inputs[SCALES];
    accel_dim n = node->inputs[B]->shape[0];
    accel_dim k = node_inner_dim(node->inputs[A], COLUMN);
    accel_dim blocks = node_inner_dim(scales, COLUMN);

    TRY(node_check_float(node, scales));
    if (scales->rank != 2 || scales->shape[0] != n) {
        return node_invalid(
            node, "the scales are %s, and not a matrix of %s rows",
            node_shape_text(scales).text, dim_text(node_dims(node), n).text);
    }
    if (blocks != 1 &&
        (!dim_is_number(k) || !dim_is_number(blocks) || blocks == 0 ||
         k % blocks || k / blocks % QNPU_WEIGHT_BLOCK_UNIT)) {
        return node_invalid(node,
                            "%s scales do not cut %s weights into fixed blocks "
                            "of a multiple of %d",
                            dim_text(node_dims(node), blocks).text,
                            dim_text(node_dims(node), k).text,
                            QNPU_WEIGHT_BLOCK_UNIT);
    }
    return ACCEL_OK;
}

static enum accel_status infer_quantized(struct accel_value *node)
{
    const struct accel_value *a = node->inputs[A];
    const char *result = accel_dtype_name(node->dtype);

    TRY(node_check_float(node, a));
    if (!matmul_can_store(node->dtype)) {
        return node_invalid(node, "it gives f32, bf16 or f16, not %s",
                            result ? result : "that type");
    }
    if (a->rank < 2) {
        return node_invalid(node, "%s is not a matrix",
                            node_shape_text(a).text);
    }
    TRY(check_weights(node));
    TRY(check_scales(node));
    node_shape_like(node, a);
    node->shape[node->rank - 1] = node->inputs[B]->shape[0];
    return matmul_check_addends(node);
}

static enum accel_status lower_quantized(struct program *program,
                                         const struct accel_value *node)
{
    static const enum qnpu_weight_format formats[] = {
        [ACCEL_WEIGHTS_INT8] = QNPU_WEIGHTS_INT8,
        [ACCEL_WEIGHTS_INT4] = QNPU_WEIGHTS_INT4,
    };
    struct layout codes = layout_of(node->inputs[B]);
    struct layout scales = layout_of(node->inputs[SCALES]);
    struct packet packet;
    struct qnpu_quantized_gemm *body =
        packet_begin(&packet, program, node, QNPU_ENGINE_MME,
                     QNPU_OP_QUANTIZED_GEMM, sizeof(*body));

    layout_swap(&codes, COLUMN, ROW);
    layout_swap(&scales, COLUMN, ROW);
    set_product(&packet, &body->gemm, node);
    set_matrix(&packet, &body->gemm.b, &codes, ACCESS_READ);
    set_matrix(&packet, &body->scales, &scales, ACCESS_READ);
    body->gemm.b.dtype = QNPU_U8;
    body->format = formats[node->attr[QUANTIZED_FORMAT]];
    if (scales.size[ROW] != 1) {
        body->block =
            node_inner_dim(node->inputs[A], COLUMN) / scales.size[ROW];
    }
    return packet_end(&packet);
}

static bool quantized_follows_rows(const struct accel_value *node,
                                   unsigned input)
{
    return input != B && input != SCALES &&
           follows_rows_if_same_rank(node, input);
}

static int link_quantized(const struct accel_value *node, unsigned input,
                          unsigned axis)
{
    if (input != B && input != SCALES) {
        return link_matmul(node, input, axis);
    }
    return axis == 0 ? (int)node->rank - 1 : matmul_link_terms(node);
}

const struct op op_quantized_matmul = {
    .name = "quantized_matmul",
    TAKES_BETWEEN(3, 5),
    .factors = 3,
    .row_dims = 1 << ROW,
    .attrs[MATMUL_ALPHA] = { "alpha", ATTR_F32 },
    .attrs[QUANTIZED_FORMAT] = { "format", ATTR_ENUM,
                                 ATTR_NAMES("int8", "int4") },
    .infer = infer_quantized,
    .lower = lower_quantized,
    .follows_rows = quantized_follows_rows,
    .link = link_quantized,
};

struct accel_value *accel_graph_quantized_matmul(
    struct accel_graph *graph, struct accel_value *a,
    struct accel_value *weights, struct accel_value *scales,
    enum accel_weight_format format, enum accel_dtype dtype)
{
    struct accel_value draft = {
        .op = &op_quantized_matmul,
        INPUTS(a, weights, scales),
        .attr[MATMUL_ALPHA] = float_bits(1),
        .attr[QUANTIZED_FORMAT] = format,
        .dtype = dtype,
    };

    return graph_add(graph, &draft);
}

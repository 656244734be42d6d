/* SPDX-License-Identifier: MIT */
/* Matrix multiplication, on the MME. */
#include <string.h>

#include "compiler/backend/outer_dims.h"
#include "compiler/backend/packet.h"
#include "compiler/expand/products.h"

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

bool matmul_keeps_range(enum accel_dtype dtype)
{
    return dtype == ACCEL_F32 || dtype == ACCEL_BF16;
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

    if (matmul_can_store(matmul->dtype) ? !matmul_can_store(addend->dtype)
                                        : addend->dtype != matmul->dtype) {
        return false;
    }
    return matmul->input_count == factors ||
           (matmul->input_count == factors + 1 &&
            matmul_is_bias(matmul, matmul->inputs[factors]));
}

static bool is_narrow_float(enum accel_dtype dtype)
{
    return dtype_is_float(dtype) && !dtype_is_wide(dtype);
}

enum accel_status matmul_check_types(const struct accel_value *node)
{
    enum accel_dtype a = node->inputs[A]->dtype, b = node->inputs[B]->dtype;
    enum accel_dtype sums = a == ACCEL_I8 ? ACCEL_I32 : a;
    const char *result = accel_dtype_name(node->dtype);
    bool scaled =
        node->op->factors && node->attr[MATMUL_ALPHA] != float_bits(1);

    if (is_narrow_float(a) && is_narrow_float(b) &&
        matmul_can_store(node->dtype)) {
        return ACCEL_OK;
    }
    if (a != b || node->dtype != sums ||
        (sums != ACCEL_I32 && sums != ACCEL_I64 && sums != ACCEL_F64)) {
        return node_invalid(node,
                            "on the MME, %s times %s cannot give %s; narrow "
                            "floats give f32, bf16 or f16, i8 gives i32, and "
                            "i32, i64 and f64 give their own type",
                            accel_dtype_name(a), accel_dtype_name(b),
                            result ? result : "that type");
    }
    return scaled ? node_invalid(node, "for %s, alpha must be 1", result)
                  : ACCEL_OK;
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
        } else {
            memcpy(&sides[i].size[BATCH], &trial[0].size[BATCH],
                   (ACCEL_MAX_RANK - BATCH) * sizeof(accel_dim));
        }
    }
}

static void set_matrix(struct packet *packet, struct qnpu_matrix *matrix,
                       const struct layout *layout, enum access access)
{
    matrix->dtype = layout->base->dtype;
    packet_set_view(packet, &matrix->view, layout, access);
}

/* Sets every operand except B and the scales, whose layouts go to @weights. */
static void set_product(struct packet *packet, struct qnpu_gemm *gemm,
                        const struct accel_value *node, struct layout *weights)
{
    struct layout sides[MAX_SIDES] = { layout_of(node) }, *c = &sides[0];
    unsigned count = 1 + node->input_count, factors = node->op->factors;

    for (unsigned i = 1; i < count; i++) {
        sides[i] = layout_broadcast(node->inputs[i - 1], c);
        /* The matrices of the factors have sizes of their own. */
        for (unsigned dim = 0; i > 1 + A && i <= factors && dim < BATCH;
             dim++) {
            sides[i].size[dim] = node_inner_dim(node->inputs[i - 1], dim);
        }
    }
    fold_batches_into_rows(sides, count, factors);
    lower_outer_dims(sides, count, BATCH);
    memcpy(weights, &sides[1 + B], (factors - 1) * sizeof(*weights));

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
    struct layout b;
    struct packet packet;
    struct qnpu_gemm *gemm = packet_begin(
        &packet, program, node, QNPU_ENGINE_MME, QNPU_OP_GEMM, sizeof(*gemm));

    set_product(&packet, gemm, node, &b);
    gemm->flags = node->attr[MATMUL_SKIP_ZEROS] ? QNPU_GEMM_SKIP_ZEROS : 0;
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

enum {
    PARAM_DTYPE,
    PARAM_SKIP_ZEROS
};

static struct accel_value *build_matmul(struct call *call)
{
    struct factors factors;

    if (call->operand_count > 2) {
        return call_invalid(call, "it takes 2 operands, not %u",
                            call->operand_count);
    }
    if (!factors_convert(&factors, &call->draft,
                         call->args[PARAM_DTYPE].integer)) {
        return NULL;
    }
    return graph_convert(call->graph,
                         graph_multiply(call->graph, factors.a, factors.b,
                                        factors.stored,
                                        call->args[PARAM_SKIP_ZEROS].integer),
                         factors.result);
}

const struct op op_matmul = {
    .name = "matmul",
    TAKES_BETWEEN(2, 4),
    .operands = "a, b",
    .summary =
        "The product of two matrices, whose leading axes are broadcast. "
        "dtype is by default the operands' common type. Floats are summed "
        "in f32, or in f64 if any type is f64. Integers wrap, and bools "
        "give whether any term is true. With skip_zeros, a zero in a "
        "hides an infinity or a NaN in b.",
    PARAMS({ "dtype", ATTR_TYPE, PRESET(0) },
           { "skip_zeros", ATTR_BOOL, PRESET(0) }),
    .build = build_matmul,
    .factors = 2,
    .row_dims = 1 << ROW,
    .attrs[MATMUL_ALPHA] = { "alpha", ATTR_F32 },
    .attrs[MATMUL_SKIP_ZEROS] = { "skip_zeros", ATTR_BOOL, PRESET(0) },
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
    return accel_graph_op(graph, "matmul", OPERANDS(a, b),
                          ATTRS({ "dtype", dtype }));
}

static enum accel_status check_narrow(const struct accel_value *node,
                                      const struct accel_value *operand)
{
    TRY(node_check_float(node, operand));
    return dtype_is_wide(operand->dtype)
               ? node_invalid(node, "it takes no f64; add a cast")
               : ACCEL_OK;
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

    TRY(check_narrow(node, scales));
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

    TRY(check_narrow(node, a));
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
    accel_dim blocks = node_inner_dim(node->inputs[SCALES], COLUMN);
    struct layout weights[2];
    struct packet packet;
    struct qnpu_quantized_gemm *body =
        packet_begin(&packet, program, node, QNPU_ENGINE_MME,
                     QNPU_OP_QUANTIZED_GEMM, sizeof(*body));

    set_product(&packet, &body->gemm, node, weights);
    layout_swap(&weights[0], COLUMN, ROW);
    layout_swap(&weights[1], COLUMN, ROW);
    set_matrix(&packet, &body->gemm.b, &weights[0], ACCESS_READ);
    set_matrix(&packet, &body->scales, &weights[1], ACCESS_READ);
    body->gemm.b.dtype = QNPU_U8;
    body->format = formats[node->attr[QUANTIZED_FORMAT]];
    if (blocks != 1) {
        body->block = node_inner_dim(node->inputs[A], COLUMN) / blocks;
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

#define WEIGHT_FORMATS ATTR_NAMES("int8", "int4")

const struct op op_quantized_matmul = {
    .name = "quantized_matmul",
    TAKES_BETWEEN(3, 5),
    .operands = "a, weights, scales, bias, addend",
    .summary = "a times the transpose of quantised weights; see "
               "accel_graph_quantized_matmul().",
    PARAMS({ "format", ATTR_ENUM, WEIGHT_FORMATS, PRESET(0) },
           { "dtype", ATTR_TYPE, PRESET(ACCEL_F32) },
           { "alpha", ATTR_F32, PRESET(1) }),
    .factors = 3,
    .row_dims = 1 << ROW,
    .attrs[MATMUL_ALPHA] = { "alpha", ATTR_F32 },
    .attrs[QUANTIZED_FORMAT] = { "format", ATTR_ENUM, WEIGHT_FORMATS },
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

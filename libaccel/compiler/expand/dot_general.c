/* SPDX-License-Identifier: MIT */
/* Products of any types and along any axes, in terms of the MME's matmul. */
#include <inttypes.h>

#include "compiler/expand/products.h"

static bool fits_i8(enum accel_dtype dtype)
{
    return dtype == ACCEL_I8 || dtype == ACCEL_BOOL;
}

/*
 * Integers wrap, so the low bits of a result depend only on the low bits of the
 * factors, whatever their signs.
 */
static enum accel_dtype integer_factor(enum accel_dtype a, enum accel_dtype b,
                                       enum accel_dtype result)
{
    if (dtype_is_wide(result)) {
        return ACCEL_I64;
    }
    return accel_dtype_size(result) == 1 || (fits_i8(a) && fits_i8(b))
               ? ACCEL_I8
               : ACCEL_I32;
}

static enum accel_status choose_result(struct accel_value pair,
                                       enum accel_dtype *dtype)
{
    enum accel_dtype a = pair.inputs[0]->dtype, b = pair.inputs[1]->dtype;

    if (!*dtype) {
        pair.input_count = 2;
        TRY(node_promote(&pair, 0));
        *dtype = pair.dtype;
    }
    if (!accel_dtype_size(*dtype)) {
        return node_invalid(&pair, "%d is not an element type", (int)*dtype);
    }
    if (dtype_is_float(a) != dtype_is_float(b) ||
        dtype_is_float(a) > dtype_is_float(*dtype)) {
        return node_invalid(&pair, "%s times %s cannot give %s; add a cast",
                            accel_dtype_name(a), accel_dtype_name(b),
                            accel_dtype_name(*dtype));
    }
    return ACCEL_OK;
}

bool factors_convert(struct factors *factors, struct accel_value *draft,
                     enum accel_dtype dtype)
{
    struct accel_graph *graph = draft->graph;
    struct accel_value *a = draft->inputs[0], *b = draft->inputs[1];
    enum accel_status status = choose_result(*draft, &dtype);
    enum accel_dtype common = 0, stored;

    if (status != ACCEL_OK) {
        return graph_fail(graph, status);
    }
    if (!dtype_is_float(dtype)) {
        common = integer_factor(a->dtype, b->dtype, dtype);
        stored = common == ACCEL_I8 ? ACCEL_I32 : common;
    } else if (a->dtype == ACCEL_F64 || b->dtype == ACCEL_F64 ||
               dtype == ACCEL_F64) {
        common = stored = ACCEL_F64;
    } else {
        common = dtype_is_float(a->dtype) ? 0 : ACCEL_F32;
        stored = matmul_can_store(dtype) ? dtype : ACCEL_F32;
    }
    if (dtype == ACCEL_BOOL) {
        a = graph_convert(graph, a, dtype);
        b = graph_convert(graph, b, dtype);
    }
    *factors = (struct factors){ common ? graph_convert(graph, a, common) : a,
                                 common ? graph_convert(graph, b, common) : b,
                                 stored, dtype };
    return factors->a && factors->b;
}

struct accel_value *graph_multiply(struct accel_graph *graph,
                                   struct accel_value *a, struct accel_value *b,
                                   enum accel_dtype stored, bool skip_zeros)
{
    return graph_add(graph, &(struct accel_value){
                                .op = &op_matmul,
                                INPUTS(a, b),
                                .attr[MATMUL_ALPHA] = float_bits(1),
                                .attr[MATMUL_SKIP_ZEROS] = skip_zeros,
                                .dtype = stored,
                            });
}

enum accel_status call_mark_axes(const struct call *call, const char *name,
                                 const int64_t *axes, size_t count,
                                 unsigned rank, unsigned *seen)
{
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)axes[i] >= rank) {
            return node_invalid(&call->draft,
                                "%s has %" PRId64 ", which is no axis in a "
                                "rank of %u",
                                name, axes[i], rank);
        }
        if (*seen >> axes[i] & 1) {
            return node_invalid(&call->draft, "%s uses axis %d a second time",
                                name, (int)axes[i]);
        }
        *seen |= 1U << axes[i];
    }
    return ACCEL_OK;
}

/* Each of the lists is for the left operand, and the next for the right one. */
enum {
    CONTRACTING = 0,
    BATCHING = 2,
    DTYPE = 4
};

/* An operand's axes in the order batch, free, contracting. */
struct side {
    int64_t order[ACCEL_MAX_RANK];
    accel_dim shape[ACCEL_MAX_RANK];
    unsigned batch, free, contracting;
};

static enum accel_status read_side(const struct call *call, unsigned index,
                                   struct side *side)
{
    const struct accel_attr *batch = &call->args[BATCHING + index];
    const struct accel_attr *summed = &call->args[CONTRACTING + index];
    const struct accel_value *x = call->operands[index];
    unsigned seen = 0, count = 0;

    TRY(call_mark_axes(call, batch->name, batch->list, batch->count, x->rank,
                       &seen));
    TRY(call_mark_axes(call, summed->name, summed->list, summed->count, x->rank,
                       &seen));
    *side = (struct side){ .batch = batch->count,
                           .free = x->rank - batch->count - summed->count,
                           .contracting = summed->count };
    for (size_t i = 0; i < batch->count; i++) {
        side->order[count++] = batch->list[i];
    }
    for (unsigned axis = 0; axis < x->rank; axis++) {
        if (!(seen >> axis & 1)) {
            side->order[count++] = axis;
        }
    }
    for (size_t i = 0; i < summed->count; i++) {
        side->order[count++] = summed->list[i];
    }
    for (unsigned i = 0; i < count; i++) {
        side->shape[i] = x->shape[side->order[i]];
    }
    return ACCEL_OK;
}

static enum accel_status check_alike(const struct call *call, const char *what,
                                     unsigned count_a, const accel_dim *a,
                                     unsigned count_b, const accel_dim *b)
{
    const struct dim_table *dims = &call->graph->dims;
    bool alike = count_a == count_b;

    for (unsigned i = 0; alike && i < count_a; i++) {
        alike = a[i] == b[i];
    }
    return alike ? ACCEL_OK
                 : node_invalid(&call->draft, "the %s sizes differ (%s and %s)",
                                what, shape_text(dims, count_a, a).text,
                                shape_text(dims, count_b, b).text);
}

static enum accel_status read_sides(const struct call *call, struct side *a,
                                    struct side *b)
{
    TRY(read_side(call, 0, a));
    TRY(read_side(call, 1, b));
    TRY(check_alike(call, "batch", a->batch, a->shape, b->batch, b->shape));
    TRY(check_alike(call, "contracting", a->contracting,
                    a->shape + a->batch + a->free, b->contracting,
                    b->shape + b->batch + b->free));
    if (a->batch + a->free + b->free > ACCEL_MAX_RANK) {
        return node_error(&call->draft, ACCEL_ERROR_UNSUPPORTED,
                          "its result would have %u axes, more than %d",
                          a->batch + a->free + b->free, ACCEL_MAX_RANK);
    }
    return ACCEL_OK;
}

/*
 * As [batch..., free, contracting]. The batch axes stay apart if there is room,
 * since merging them may take a copy.
 */
static struct accel_value *as_matrices(struct accel_graph *graph,
                                       struct accel_value *x,
                                       const struct side *side)
{
    const accel_dim *free = side->shape + side->batch;
    bool merged = side->batch + 2 > ACCEL_MAX_RANK;
    accel_dim shape[ACCEL_MAX_RANK];
    unsigned rank = 0;

    if (merged) {
        shape[rank++] = dim_product(&graph->dims, side->batch, side->shape);
    }
    for (; !merged && rank < side->batch; rank++) {
        shape[rank] = side->shape[rank];
    }
    shape[rank++] = dim_product(&graph->dims, side->free, free);
    shape[rank++] =
        dim_product(&graph->dims, side->contracting, free + side->free);
    return accel_graph_reshape(graph, graph_permute(graph, x, side->order),
                               rank, shape);
}

static struct accel_value *build_dot_general(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *y;
    struct factors factors;
    struct side a, b;

    BUILD_TRY(graph, read_sides(call, &a, &b));
    if (!factors_convert(&factors, &call->draft, call->args[DTYPE].integer)) {
        return NULL;
    }
    y = graph_multiply(
        graph, as_matrices(graph, factors.a, &a),
        accel_graph_transpose(graph, as_matrices(graph, factors.b, &b), -1, -2),
        factors.stored, false);
    for (unsigned i = 0; i < b.free; i++) {
        a.shape[a.batch + a.free + i] = b.shape[b.batch + i];
    }
    return accel_graph_reshape(graph, graph_convert(graph, y, factors.result),
                               a.batch + a.free + b.free, a.shape);
}

const struct op op_dot_general = {
    .name = "dot_general",
    TAKES(2),
    .operands = "lhs, rhs",
    .summary = "The sum of products over the contracting axes. The result has "
               "the batch axes, then the other axes of lhs, then those of rhs. "
               "Types are as for matmul.",
    PARAMS({ "lhs_contracting_dimensions", ATTR_LIST, PRESET(0) },
           { "rhs_contracting_dimensions", ATTR_LIST, PRESET(0) },
           { "lhs_batching_dimensions", ATTR_LIST, PRESET(0) },
           { "rhs_batching_dimensions", ATTR_LIST, PRESET(0) },
           { "dtype", ATTR_TYPE, PRESET(0) }),
    .build = build_dot_general,
};

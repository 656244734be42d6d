/* SPDX-License-Identifier: MIT */
/* Short forms of the ops that composite ops use most. */
#include "compiler/ir/call.h"

struct accel_value *graph_convert(struct accel_graph *graph,
                                  struct accel_value *x, enum accel_dtype dtype)
{
    return !x || x->dtype == dtype ? x : accel_graph_cast(graph, x, dtype);
}

struct accel_value *graph_widen(struct accel_graph *graph,
                                struct accel_value *x)
{
    return x ? graph_convert(graph, x, dtype_for_arithmetic(x->dtype)) : NULL;
}

struct accel_value *graph_integer(struct accel_graph *graph,
                                  enum accel_dtype dtype, int64_t number)
{
    unsigned spare = (64 - 8 * accel_dtype_size(dtype)) % 64;
    uint64_t high = (uint64_t)number << spare;
    int64_t wrapped = dtype == ACCEL_BOOL ? number != 0
                      : dtype_kind(dtype) == QNPU_KIND_SIGNED
                          ? (int64_t)high >> spare
                          : (int64_t)(high >> spare);
    const struct accel_attr *attrs =
        ATTRS({ "dtype", dtype_for_arithmetic(dtype) },
              { "value", wrapped, (double)number });

    return graph_convert(graph, accel_graph_op(graph, "scalar", NULL, 0, attrs),
                         dtype);
}

struct accel_value *graph_size(struct accel_graph *graph,
                               enum accel_dtype dtype, accel_dim size)
{
    return accel_graph_op(graph, "size", NULL, 0,
                          ATTRS({ "dtype", dtype }, { "value", size }));
}

struct accel_value *graph_iota(struct accel_graph *graph,
                               enum accel_dtype dtype, unsigned rank,
                               const accel_dim *shape, int axis)
{
    return accel_graph_op(graph, "iota", NULL, 0,
                          ATTRS({ "dtype", dtype },
                                { "shape", .list = shape, .count = rank },
                                { "axis", axis }));
}

struct accel_value *graph_permute(struct accel_graph *graph,
                                  struct accel_value *x, const int64_t *order)
{
    return accel_graph_op(
        graph, "transpose", OPERANDS(x),
        ATTRS({ "permutation", .list = order, .count = accel_value_rank(x) }));
}

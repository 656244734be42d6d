/* SPDX-License-Identifier: MIT */
/* A checksum of a tensor's elements. */
#include "compiler/expand/axes.h"
#include "compiler/expand/formula.h"

static struct accel_value *build_xor_hash(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];
    unsigned axes;

    BUILD_TRY(graph, call_axes(call, &call->args[0], x, &axes));
    x = formula(
        graph,
        dtype_is_float(x->dtype) ? "x: u64(to_bits(f64(x)))" : "x: u64(x)", x);
    x = reduce_over(graph, FOLD_XOR, x, axes);
    return drop_axes(graph, x, call->args[1].integer ? 0 : axes);
}

const struct op op_xor_hash = {
    "xor_hash",
    TAKES(1),
    .operands = "x",
    .summary = "The exclusive or over the axes, as a u64, of the bits of each "
               "element as an f64 or a 64-bit integer.",
    PARAMS(AXES_PARAMS),
    .build = build_xor_hash,
};

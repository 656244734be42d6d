/* SPDX-License-Identifier: MIT */
/* Reductions over several axes, positions of extremes, and variances. */
#include "compiler/expand/combiner.h"
#include "compiler/expand/formula.h"

enum {
    AXES,
    KEEP_DIMS,
    REDUCTION,
    COMBINER,
    CORRECTION = REDUCTION,
};

static struct accel_value *build_reduce_axes(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct combiner combiner;
    struct tuple x, inits;
    unsigned axes;

    BUILD_TRY(graph, tuple_with_inits(call, &x, &inits));
    BUILD_TRY(graph, call_axes(call, &call->args[AXES], x.items[0], &axes));
    BUILD_TRY(graph, combiner_open(&combiner, call, &x, &call->args[REDUCTION],
                                   &call->args[COMBINER]));
    if (inits.count ? combiner.fold == FOLD_MEAN
                    : call->args[COMBINER].name != NULL) {
        return call_invalid(call, inits.count
                                      ? "a mean takes no initial value"
                                      : "a combiner needs initial values");
    }
    if (combiner.fold == FOLD_OTHER) {
        x = combiner_reduce(&combiner, x, inits, axes);
    } else {
        enum fold fold = fold_for_type(combiner.fold, x.items[0]->dtype);

        /* Round only once, after the initial value is combined. */
        x.items[0] = inits.count ? graph_widen(graph, x.items[0]) : x.items[0];
        x.items[0] = reduce_over(graph, fold, x.items[0], axes);
        x = inits.count ? combine(&combiner, inits, x) : x;
    }
    TUPLE_SET(x, drop_axes(graph, x.items[i],
                           call->args[KEEP_DIMS].integer ? 0 : axes));
    return tuple_to_results(call, x);
}

/* Floats that are largest where @x is least, or largest, along the axis. */
static struct accel_value *scores(struct accel_graph *graph,
                                  struct accel_value *x, unsigned axis,
                                  bool least)
{
    if (!x || dtype_is_float(x->dtype)) {
        return least ? formula(graph, "x: -x", x) : x;
    }
    return formula(
        graph, "x, best: f32(x == best)", x,
        reduce_over(graph, least ? FOLD_MIN : FOLD_MAX, x, 1U << axis));
}

static struct accel_value *find_extreme(struct call *call, bool least)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];
    accel_dim shape[ACCEL_MAX_RANK], merged[ACCEL_MAX_RANK];
    unsigned axes, rank = 0;

    BUILD_TRY(graph, call_axes(call, &call->args[AXES], x, &axes));

    /* The axes become one, in the place of the last. */
    unsigned last = axes ? last_axis(axes) : 0, place = 0, placed = 0;
    int64_t order[ACCEL_MAX_RANK];

    for (unsigned axis = 0; axis < x->rank; axis++) {
        shape[axis] = has_axis(axes, axis) ? 1 : x->shape[axis];
        if (!has_axis(axes, axis)) {
            order[placed++] = axis;
            merged[rank++] = x->shape[axis];
        } else if (axis == last) {
            for (unsigned rest = axes; rest; rest &= rest - 1) {
                order[placed++] = __builtin_ctz(rest);
            }
            place = rank;
            merged[rank++] = axes_count(x, axes);
        }
    }
    if (!axes) {
        return accel_graph_broadcast(graph, graph_integer(graph, ACCEL_I64, 0),
                                     x->rank, x->shape);
    }

    struct accel_value *y = accel_graph_reshape(
        graph, graph_permute(graph, x, order), rank, merged);

    y = scores(graph, y, place, least);
    y = accel_graph_reduce(graph, ACCEL_REDUCE_ARGMAX, y, (int)place);
    y = accel_graph_reshape(graph, graph_convert(graph, y, ACCEL_I64), x->rank,
                            shape);
    return drop_axes(graph, y, call->args[KEEP_DIMS].integer ? 0 : axes);
}

static struct accel_value *build_argmax(struct call *call)
{
    return find_extreme(call, false);
}

static struct accel_value *build_argmin(struct call *call)
{
    return find_extreme(call, true);
}

/*
 * The mean needs more bits than the elements, or its rounding would count as
 * spread in data that lies far from zero.
 */
static struct accel_value *build_variance(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];
    enum accel_dtype dtype = x->dtype;
    enum accel_dtype wide = accel_dtype_size(dtype) < 4 ? ACCEL_F32 : ACCEL_F64;
    unsigned axes;

    BUILD_TRY(graph, node_check_float(&call->draft, x));
    BUILD_TRY(graph, call_axes(call, &call->args[AXES], x, &axes));

    unsigned dropped = call->args[KEEP_DIMS].integer ? 0 : axes;
    struct accel_value *count = graph_size(graph, wide, axes_count(x, axes));
    struct accel_value *y = graph_convert(graph, x, wide);
    struct accel_value *mean = reduce_over(graph, FOLD_MEAN, y, axes);

    y = apply_binary(graph, "sub", x, mean);
    y = reduce_over(graph, FOLD_SUM, apply_binary(graph, "mul", y, y), axes);
    y = formula(graph, "sum, n, correction: sum / max(n - correction, 0)", y,
                count,
                accel_graph_scalar(graph, wide, call->args[CORRECTION].real));
    call_set_result(
        call, 1, drop_axes(graph, graph_convert(graph, mean, dtype), dropped));
    return drop_axes(graph, graph_convert(graph, y, dtype), dropped);
}

const struct op reduction_ops[] = {
    { "reduce_axes", TAKES_BETWEEN(1, 2 * TUPLE_MAX),
      .operands = "x..., init...",
      .summary =
          "Reduces the axes, or all of them. Give a named reduction, for which "
          "the scalar init is optional, or an associative combiner of the "
          "tensors' elements so far and their next ones. The elements keep "
          "their row-major order, and init comes before them, once.",
      .results = ACCEL_OP_ANY_RESULTS,
      PARAMS(AXES_PARAMS,
             { "reduction", ATTR_ENUM, fold_names, PRESET(FOLD_SUM) },
             { "combiner", ATTR_REGION, .optional = true }),
      .build = build_reduce_axes },
    { "argmax", TAKES(1), .operands = "x",
      .summary = "The i64 position of the first NaN, or else of the first "
                 "largest element, in the row-major order of the axes.",
      PARAMS(AXES_PARAMS), .build = build_argmax },
    { "argmin", TAKES(1), .operands = "x",
      .summary = "Like argmax, for the first least element.",
      PARAMS(AXES_PARAMS), .build = build_argmin },
    { "variance", TAKES(1), .operands = "x",
      .summary = "The variance of floats, with the count less correction as "
                 "the divisor, and their mean.",
      .results = 2, PARAMS(AXES_PARAMS, { "correction", ATTR_REAL, PRESET(0) }),
      .build = build_variance },
    { 0 },
};

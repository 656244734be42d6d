/* SPDX-License-Identifier: MIT */
/* The relatives of softmax, their gradients, and the scans made of others. */
#include "compiler/expand/combiner.h"
#include "compiler/expand/formula.h"
#include "compiler/expand/rows.h"

/* Checks that all operands are floats, and returns the first one widened. */
static struct accel_value *open_floats(struct call *call)
{
    for (unsigned i = 0; i < call->operand_count; i++) {
        BUILD_TRY(call->graph,
                  node_check_float(&call->draft, call->operands[i]));
    }
    return graph_widen(call->graph, call->operands[0]);
}

static unsigned axis_of(const struct call *call)
{
    return 1U << call->args[0].integer;
}

static struct accel_value *finish(struct call *call, struct accel_value *y)
{
    return graph_convert(call->graph, y, call->operands[0]->dtype);
}

static struct accel_value *less_maximum(struct accel_graph *graph,
                                        struct accel_value *x, unsigned axes)
{
    return apply_binary(
        graph, "sub", x,
        graph_widen(graph, reduce_over(graph, FOLD_MAX, x, axes)));
}

struct accel_value *build_softmax(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];

    if (x->dtype != ACCEL_F64) {
        return call_add_node(call);
    }
    x = formula(graph, "x: exp(x)", less_maximum(graph, x, axis_of(call)));
    return apply_binary(graph, "div", x,
                        reduce_over(graph, FOLD_SUM, x, axis_of(call)));
}

static struct accel_value *build_safe_softmax(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];
    struct accel_value *y =
        accel_graph_softmax(graph, x, (int)call->args[0].integer);

    return finish(call,
                  formula(graph, "y, most: most == -inf ? 0 : y", y,
                          reduce_over(graph, FOLD_MAX, x, axis_of(call))));
}

static struct accel_value *sum_of_exps(struct accel_graph *graph,
                                       struct accel_value *x, unsigned axes)
{
    return reduce_over(graph, FOLD_SUM, formula(graph, "x: exp(x)", x), axes);
}

static struct accel_value *build_log_softmax(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0];

    BUILD_TRY(graph, node_check_float(&call->draft, x));
    x = less_maximum(graph, x, axis_of(call));
    return finish(call, formula(graph, "x, sum: x - log(sum)", x,
                                sum_of_exps(graph, x, axis_of(call))));
}

static struct accel_value *build_logsumexp(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = open_floats(call), *shift;
    unsigned axes;

    BUILD_TRY(graph, call_axes(call, &call->args[0], call->operands[0], &axes));
    shift = formula(graph, "most: abs(most) == inf ? 0 : most",
                    reduce_over(graph, FOLD_MAX, x, axes));
    x = sum_of_exps(graph, apply_binary(graph, "sub", x, shift), axes);
    x = finish(call, formula(graph, "sum, shift: log(sum) + shift", x, shift));
    return drop_axes(graph, x, call->args[1].integer ? 0 : axes);
}

static struct accel_value *build_softmax_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *g = open_floats(call);
    struct accel_value *y = graph_widen(graph, call->operands[1]);
    struct accel_value *dot = reduce_over(
        graph, FOLD_SUM, apply_binary(graph, "mul", g, y), axis_of(call));

    return finish(call, formula(graph, "g, y, dot: y * (g - dot)", g, y, dot));
}

static struct accel_value *build_log_softmax_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *g = open_floats(call);
    struct accel_value *sum = reduce_over(graph, FOLD_SUM, g, axis_of(call));

    return finish(call, formula(graph, "g, y, sum: g - exp(y) * sum", g,
                                graph_widen(graph, call->operands[1]), sum));
}

static enum accel_status add_logs(void *opaque, struct accel_graph *graph,
                                  struct accel_value *const *arguments,
                                  size_t argument_count,
                                  struct accel_value **results,
                                  size_t result_count)
{
    results[0] = formula_add(graph,
                             "a, b: high = max(a, b); "
                             "high + log1p(exp(a == b ? 0 : min(a, b) - high))",
                             arguments, argument_count);
    return graph_status(graph, results[0]);
}

/* Like any other scan of floats, it is carried in f64. */
static struct accel_value *build_logcumsumexp(struct call *call)
{
    struct accel_value *x =
        graph_convert(call->graph, open_floats(call), ACCEL_F64);

    return finish(
        call, accel_graph_op(call->graph, "scan", OPERANDS(x),
                             ATTRS({ "axis", call->args[0].integer },
                                   { "combiner", .region = { add_logs } })));
}

static struct accel_value *scan_along(struct call *call, enum fold fold,
                                      struct accel_value *x)
{
    return accel_graph_op(
        call->graph, "scan", OPERANDS(x),
        ATTRS({ "kind", fold }, { "axis", call->args[0].integer }));
}

static struct accel_value *running_extreme(struct call *call, enum fold fold)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0],
                       *best = scan_along(call, fold, x);
    struct accel_value *places = graph_iota(graph, ACCEL_I64, x->rank, x->shape,
                                            (int)call->args[0].integer);

    places = formula(graph, "i, x, best: (x == best) | (x != x) ? i : 0",
                     places, x, best);
    call_set_result(call, 1, scan_along(call, FOLD_MAX, places));
    return best;
}

static struct accel_value *build_cummax(struct call *call)
{
    return running_extreme(call, FOLD_MAX);
}

static struct accel_value *build_cummin(struct call *call)
{
    return running_extreme(call, FOLD_MIN);
}

#define ALONG_AXIS PARAMS({ "axis", ATTR_AXIS, PRESET(-1) })

const struct op softmax_ops[] = {
    { "safe_softmax", TAKES(1), .operands = "x",
      .summary = "softmax, but zeros where all of an axis is -inf.", ALONG_AXIS,
      .build = build_safe_softmax },
    { "log_softmax", TAKES(1), .operands = "x",
      .summary = "The logarithm of softmax.", ALONG_AXIS,
      .build = build_log_softmax },
    { "softmax_gradient", TAKES(2), .operands = "gradient, y",
      .summary = "The gradient of softmax's operand, from its result y.",
      ALONG_AXIS, .build = build_softmax_gradient },
    { "log_softmax_gradient", TAKES(2), .operands = "gradient, y",
      .summary = "The gradient of log_softmax's operand, from its result y.",
      ALONG_AXIS, .build = build_log_softmax_gradient },
    { "logsumexp", TAKES(1), .operands = "x",
      .summary = "log(sum(exp(x))) over the axes, without overflow.",
      PARAMS(AXES_PARAMS), .build = build_logsumexp },
    { "logsumexp_gradient",
      FORMULA(3, KINDS_FLOAT, "g, x, y", ": g * exp(x - y)"),
      .summary = "The gradient of logsumexp's operand x, from its result y and "
                 "y's gradient g, both with keep_dims." },
    { "logcumsumexp", TAKES(1), .operands = "x",
      .summary = "log(cumsum(exp(x))), without overflow.", ALONG_AXIS,
      .build = build_logcumsumexp },
    { "cummax", TAKES(1), .operands = "x",
      .summary = "The running maximum, and the i64 position of the latest "
                 "element that equals it or is NaN.",
      .results = 2, ALONG_AXIS, .build = build_cummax },
    { "cummin", TAKES(1), .operands = "x",
      .summary = "Like cummax, for the running minimum.", .results = 2,
      ALONG_AXIS, .build = build_cummin },
    { 0 },
};

/* SPDX-License-Identifier: MIT */
/* Layer, RMS, group and batch norm, and their gradients. */
#include <float.h>

#include "compiler/expand/axes.h"
#include "compiler/expand/formula.h"
#include "compiler/expand/rows.h"

/*
 * All but @x are in the type of the arithmetic. A weight or a bias may be
 * absent. A value of x's size that two kernels use would be stored, so each
 * pass here reads @x itself and has its own way to subtract the mean.
 */
struct norm {
    struct accel_graph *graph;
    struct accel_value *x, *weight, *bias;
    unsigned axes;
    /* Whether the mean is subtracted. If not, @mean is zeros. */
    bool centered;
    struct accel_value *mean, *variance, *rstd;
};

struct gradients {
    struct accel_value *x, *weight, *bias;
};

/* Checks that the operands are floats, and converts those from @first on. */
static enum accel_status widen_operands(struct call *call, unsigned first,
                                        struct accel_value **operands)
{
    enum accel_dtype dtype = dtype_for_arithmetic(call->operands[0]->dtype);

    for (unsigned i = 0; i < call->operand_count; i++) {
        struct accel_value *x = call->operands[i];

        TRY(node_check_float(&call->draft, x));
        operands[i] = i < first ? x : graph_convert(call->graph, x, dtype);
        TRY(graph_status(call->graph, operands[i]));
    }
    return ACCEL_OK;
}

static enum accel_dtype arithmetic(const struct norm *n)
{
    return dtype_for_arithmetic(n->x->dtype);
}

static struct accel_value *inverse_deviation(struct accel_graph *graph,
                                             struct accel_value *variance,
                                             double epsilon)
{
    return formula(
        graph, "variance, epsilon: rsqrt(variance + epsilon)", variance,
        accel_graph_scalar(graph, accel_value_dtype(variance), epsilon));
}

static struct accel_value *deviations(const struct norm *n)
{
    return n->centered ? apply_binary(n->graph, "sub", n->x, n->mean) : n->x;
}

/* Sets the statistics. */
static void measure(struct norm *n, double epsilon)
{
    struct accel_graph *graph = n->graph;
    struct accel_value *apart = graph_widen(graph, n->x);

    if (n->centered) {
        n->mean = reduce_over(graph, FOLD_MEAN, apart, n->axes);
        apart = apply_binary(graph, "sub", n->mean, n->x);
    }
    n->variance = reduce_over(
        graph, FOLD_MEAN, apply_binary(graph, "mul", apart, apart), n->axes);
    n->rstd = inverse_deviation(graph, n->variance, epsilon);
    if (!n->centered && n->rstd) {
        n->mean =
            accel_graph_broadcast(graph, graph_integer(graph, arithmetic(n), 0),
                                  n->rstd->rank, n->rstd->shape);
    }
}

static struct accel_value *normalize(struct norm *n, double epsilon)
{
    struct accel_value *y;

    measure(n, epsilon);
    y = apply_binary(n->graph, "mul", deviations(n), n->rstd);
    y = n->weight ? apply_binary(n->graph, "mul", y, n->weight) : y;
    return n->bias ? apply_binary(n->graph, "add", y, n->bias) : y;
}

/*
 * With @fixed statistics, they do not depend on x. The axes along which the
 * weight does not vary are summed once, for all three gradients.
 */
static struct gradients differentiate(const struct norm *n,
                                      struct accel_value *g, bool fixed)
{
    struct accel_graph *graph = n->graph;
    unsigned rank = n->x->rank, shared = 0;

    for (unsigned axis = 0; axis < rank; axis++) {
        shared |= (unsigned)(node_inner_dim(n->weight, rank - 1 - axis) == 1)
                  << axis;
    }
    shared &= n->axes;

    struct accel_value *unit =
        apply_binary(graph, "mul", deviations(n), n->rstd);
    struct accel_value *sums[] = {
        reduce_over(graph, FOLD_SUM, apply_binary(graph, "mul", g, unit),
                    shared),
        reduce_over(graph, FOLD_SUM, graph_widen(graph, g), shared),
    };
    struct gradients result = { .weight = sum_like(graph, sums[0], n->weight) };

    result.bias = sum_like(graph, sums[1], n->weight);
    result.x = apply_binary(graph, "mul", g, n->weight);
    for (unsigned i = 0; !fixed && i <= n->centered; i++) {
        struct accel_value *term =
            apply_binary(graph, "mul", sums[i], n->weight);

        term = reduce_over(graph, FOLD_SUM, term, n->axes);
        term = apply_binary(
            graph, "div", term,
            graph_size(graph, arithmetic(n), axes_count(n->x, n->axes)));
        if (i == 0) {
            term = formula(graph,
                           n->centered ? "x, mean, t: (mean - x) * -t"
                                       : "x, mean, t: x * t",
                           n->x, n->mean,
                           apply_binary(graph, "mul", term, n->rstd));
        }
        result.x = apply_binary(graph, "sub", result.x, term);
    }
    result.x = apply_binary(graph, "mul", result.x, n->rstd);
    return result;
}

/* The operands of every gradient. */
enum {
    GRADIENT,
    X,
    MEAN,
    SPREAD,
    WEIGHT,
    GRADIENT_OPERANDS
};

static struct accel_value *finish_gradients(struct call *call,
                                            struct gradients gradients)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[X], *weight = call->operands[WEIGHT];
    struct accel_value *parameters[] = { gradients.weight, gradients.bias };

    for (unsigned i = 0; i < 2; i++) {
        call_set_result(
            call, 1 + i,
            reshape_like(graph,
                         graph_convert(graph, parameters[i], weight->dtype),
                         weight));
    }
    return reshape_like(graph, graph_convert(graph, gradients.x, x->dtype), x);
}

static enum accel_status open_gradient(struct call *call,
                                       struct accel_value **operands)
{
    const struct accel_value *g = call->operands[GRADIENT];

    if (!node_has_shape(call->operands[X], g->rank, g->shape)) {
        return node_invalid(&call->draft, "the gradient is %s, but x is %s",
                            node_shape_text(g).text,
                            node_shape_text(call->operands[X]).text);
    }
    return widen_operands(call, MEAN, operands);
}

/* Checks that the operands from @first on broadcast to the first. */
static enum accel_status check_broadcasts(const struct call *call,
                                          unsigned first)
{
    const struct accel_value *x = call->operands[0];

    for (unsigned i = first; i < call->operand_count; i++) {
        TRY(node_check_broadcast(&call->draft, call->operands[i], x->rank,
                                 x->shape));
    }
    return ACCEL_OK;
}

/* Layer norm's own kernel, if the axes are the last and the parameters' own. */
static bool is_layer_norm(const struct call *call, const struct norm *n)
{
    const struct accel_value *x = call->operands[0];
    unsigned count = __builtin_popcount(n->axes), first = x->rank - count;

    return n->centered && n->bias && count && x->dtype != ACCEL_F64 &&
           n->axes == all_axes(x) >> first << first &&
           node_has_shape(n->weight, count, x->shape + first) &&
           node_has_shape(n->bias, count, x->shape + first);
}

static struct accel_value *add_layer_norm(struct call *call, unsigned axes,
                                          double epsilon)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *flat[3];
    unsigned first = __builtin_ctz(axes);
    accel_dim shape[ACCEL_MAX_RANK];

    for (unsigned axis = 0; axis <= first; axis++) {
        shape[axis] = axis < first ? x->shape[axis] : axes_count(x, axes);
    }
    flat[0] = accel_graph_reshape(graph, x, first + 1, shape);
    for (unsigned i = 1; i < 3; i++) {
        flat[i] =
            accel_graph_reshape(graph, call->operands[i], 1, shape + first);
    }
    return reshape_like(graph,
                        accel_graph_layer_norm(graph, flat[0], flat[1], flat[2],
                                               (float)epsilon),
                        x);
}

static struct accel_value *build_normalize(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *operands[3] = { NULL }, *y;
    double epsilon = call->args[2].real;

    BUILD_TRY(graph, check_broadcasts(call, 1));
    BUILD_TRY(graph, widen_operands(call, 1, operands));

    struct norm n = { graph, operands[0], operands[1], operands[2],
                      .centered = call->args[1].integer };

    BUILD_TRY(graph, call_axes(call, &call->args[0], n.x, &n.axes));
    y = normalize(&n, epsilon);
    call_set_result(call, 1, n.mean);
    call_set_result(call, 2, n.rstd);
    return is_layer_norm(call, &n) && epsilon >= 0 && epsilon <= FLT_MAX
               ? add_layer_norm(call, n.axes, epsilon)
               : graph_convert(graph, y, call->operands[0]->dtype);
}

struct accel_value *build_row_norm(struct call *call)
{
    struct accel_value *x = call->operands[0], *operands[3] = { NULL };

    if (x->dtype != ACCEL_F64 || x->rank == 0) {
        return call_add_node(call);
    }
    BUILD_TRY(call->graph, check_broadcasts(call, 1));
    BUILD_TRY(call->graph, widen_operands(call, 1, operands));

    struct norm n = { call->graph,         x,
                      operands[1],         operands[2],
                      1U << (x->rank - 1), .centered = operands[2] };

    return normalize(&n, call->args[0].real);
}

static struct accel_value *build_normalize_gradient(struct call *call)
{
    struct accel_value *operands[GRADIENT_OPERANDS] = { NULL };

    BUILD_TRY(call->graph, open_gradient(call, operands));
    BUILD_TRY(call->graph, check_broadcasts(call, MEAN));

    struct norm n = { call->graph,
                      operands[X],
                      operands[WEIGHT],
                      .centered = call->args[1].integer,
                      .mean = operands[MEAN],
                      .rstd = operands[SPREAD] };

    BUILD_TRY(call->graph, call_axes(call, &call->args[0], n.x, &n.axes));
    return finish_gradients(call, differentiate(&n, operands[GRADIENT], false));
}

static struct accel_value *build_l2_normalize(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x, *squares;
    unsigned axes;

    BUILD_TRY(graph, widen_operands(call, 0, &x));
    BUILD_TRY(graph, call_axes(call, &call->args[0], x, &axes));
    squares =
        reduce_over(graph, FOLD_SUM, apply_binary(graph, "mul", x, x), axes);
    x = formula(graph, "x, squares, least: x / max(sqrt(squares), least)", x,
                squares,
                accel_graph_scalar(graph, x->dtype, call->args[1].real));
    return graph_convert(graph, x, call->operands[0]->dtype);
}

/* Checks that each operand from @first on has an element for each channel. */
static enum accel_status check_channels(const struct call *call, unsigned first)
{
    const struct accel_value *x = call->operands[0];

    if (x->rank < 2) {
        return node_invalid(&call->draft, "%s has no axis of channels",
                            node_shape_text(x).text);
    }
    for (unsigned i = first; i < call->operand_count; i++) {
        if (!node_has_shape(call->operands[i], 1, &x->shape[1])) {
            return node_invalid(&call->draft,
                                "operand %u is %s, but there are %s channels",
                                i, node_shape_text(call->operands[i]).text,
                                dim_text(node_dims(x), x->shape[1]).text);
        }
    }
    return ACCEL_OK;
}

/* The shapes in which a group norm works. */
struct groups {
    accel_dim x[4], parameters[4], statistics[4];
};

#define GROUP_AXES (1U << 2 | 1U << 3)

static enum accel_status find_groups(const struct call *call,
                                     struct groups *groups)
{
    const struct accel_value *x = call->operands[0];
    struct dim_table *dims = node_dims(x);
    int64_t count = call->args[0].integer;
    accel_dim channels = dim_div(dims, x->shape[1], count);

    *groups = (struct groups){
        { x->shape[0], count, channels, axes_count(x, ~3U) },
        { 1, count, channels, 1 },
        { x->shape[0], count, 1, 1 },
    };
    if (dim_mul(dims, channels, count) != x->shape[1]) {
        return node_invalid(&call->draft, "%s channels do not make %d groups",
                            dim_text(dims, x->shape[1]).text, (int)count);
    }
    return ACCEL_OK;
}

static struct accel_value *build_group_norm(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *operands[3] = { NULL };
    struct groups groups;

    BUILD_TRY(graph, check_channels(call, 1));
    BUILD_TRY(graph, find_groups(call, &groups));
    for (unsigned i = 0; i < call->operand_count; i++) {
        operands[i] = accel_graph_reshape(graph, call->operands[i], 4,
                                          i ? groups.parameters : groups.x);
    }

    struct accel_value *results[3];

    accel_graph_apply(graph, "normalize", operands, call->operand_count,
                      ATTRS({ "axes", .list = (int64_t[]){ 2, 3 }, .count = 2 },
                            { "epsilon", .real = call->args[1].real }),
                      results, 3);
    call_set_result(call, 1, drop_axes(graph, results[1], GROUP_AXES));
    call_set_result(call, 2, drop_axes(graph, results[2], GROUP_AXES));
    return reshape_like(graph, results[0], x);
}

static struct accel_value *build_group_norm_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *operands[GRADIENT_OPERANDS] = { NULL };
    struct groups groups;

    BUILD_TRY(graph, check_channels(call, WEIGHT));
    BUILD_TRY(graph, find_groups(call, &groups));
    BUILD_TRY(graph, open_gradient(call, operands));
    for (unsigned i = 0; i < GRADIENT_OPERANDS; i++) {
        operands[i] = accel_graph_reshape(graph, operands[i], 4,
                                          i <= X        ? groups.x
                                          : i == WEIGHT ? groups.parameters
                                                        : groups.statistics);
        if (!operands[i]) {
            return NULL;
        }
    }

    struct norm n = { graph,
                      operands[X],
                      operands[WEIGHT],
                      .axes = GROUP_AXES,
                      .centered = true,
                      .mean = operands[MEAN],
                      .rstd = operands[SPREAD] };

    return finish_gradients(call, differentiate(&n, operands[GRADIENT], false));
}

enum {
    TRAINING,
    EPSILON,
    MOMENTUM
};

enum {
    RUNNING_MEAN = 3,
    RUNNING_VARIANCE,
    BATCH_OPERANDS
};

static enum accel_status spread_channels(const struct call *call,
                                         struct accel_value **operands,
                                         unsigned first)
{
    for (unsigned i = first; i < call->operand_count; i++) {
        operands[i] =
            vector_along(call->graph, operands[i], call->operands[0]->rank, 1);
        TRY(graph_status(call->graph, operands[i]));
    }
    return ACCEL_OK;
}

static void update_running(struct call *call, unsigned operand,
                           struct accel_value *old, struct accel_value *seen)
{
    struct accel_graph *graph = call->graph;
    const struct accel_value *like = call->operands[operand];

    if (call->args[TRAINING].integer) {
        old = formula(
            graph, "old, seen, m: (1 - m) * old + m * seen", old, seen,
            accel_graph_scalar(graph, old->dtype, call->args[MOMENTUM].real));
    }
    call_set_result(
        call, operand,
        reshape_like(graph, graph_convert(graph, old, like->dtype), like));
}

static struct accel_value *build_batch_norm(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *operands[BATCH_OPERANDS] = { NULL }, *y;
    bool training = call->args[TRAINING].integer;
    double epsilon = call->args[EPSILON].real;

    if (call->operand_count != BATCH_OPERANDS &&
        (!training || call->result_count > RUNNING_MEAN ||
         call->operand_count > RUNNING_MEAN)) {
        return call_invalid(call, "it needs both running statistics");
    }
    BUILD_TRY(graph, check_channels(call, 1));
    BUILD_TRY(graph, widen_operands(call, 1, operands));
    BUILD_TRY(graph, spread_channels(call, operands, 1));

    struct norm n = { graph,
                      operands[0],
                      operands[1],
                      operands[2],
                      all_axes(operands[0]) & ~2U,
                      .centered = true };
    enum accel_dtype dtype = arithmetic(&n);

    if (training) {
        measure(&n, epsilon);
    } else {
        n.mean = operands[RUNNING_MEAN];
        n.variance = operands[RUNNING_VARIANCE];
        n.rstd = inverse_deviation(graph, n.variance, epsilon);
    }
    y = formula(graph, "x, mean, rstd, w, b: (x - mean) * (rstd * w) + b", n.x,
                n.mean, n.rstd, n.weight, n.bias);
    call_set_result(call, 1, drop_axes(graph, n.mean, n.axes));
    call_set_result(call, 2, drop_axes(graph, n.rstd, n.axes));
    if (call->operand_count == BATCH_OPERANDS) {
        struct accel_value *unbiased =
            formula(graph, "variance, n: variance * (n / (n - 1))", n.variance,
                    graph_size(graph, dtype, axes_count(n.x, n.axes)));

        update_running(call, RUNNING_MEAN, operands[RUNNING_MEAN], n.mean);
        update_running(call, RUNNING_VARIANCE, operands[RUNNING_VARIANCE],
                       unbiased);
    }
    return graph_convert(graph, y, call->operands[0]->dtype);
}

static struct accel_value *build_batch_norm_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *operands[GRADIENT_OPERANDS] = { NULL };
    bool training = call->args[TRAINING].integer;

    BUILD_TRY(graph, check_channels(call, MEAN));
    BUILD_TRY(graph, open_gradient(call, operands));
    BUILD_TRY(graph, spread_channels(call, operands, MEAN));

    struct norm n = {
        graph,
        operands[X],
        operands[WEIGHT],
        .axes = all_axes(operands[X]) & ~2U,
        .centered = true,
        .mean = operands[MEAN],
        .rstd = training ? operands[SPREAD]
                         : inverse_deviation(graph, operands[SPREAD],
                                             call->args[EPSILON].real),
    };

    return finish_gradients(call,
                            differentiate(&n, operands[GRADIENT], !training));
}

#define AXES                                \
    { "axes", ATTR_LIST },                  \
    {                                       \
        "centered", ATTR_BOOL, PRESET(true) \
    }
#define GROUPS                                            \
    {                                                     \
        "groups", ATTR_NUMBER, .min = 1, .max = INT32_MAX \
    }
#define IS_TRAINING                          \
    {                                        \
        "training", ATTR_BOOL, PRESET(false) \
    }
#define WITH_EPSILON                       \
    {                                      \
        "epsilon", ATTR_REAL, PRESET(1e-5) \
    }

const struct op norm_ops[] = {
    { "normalize", TAKES_BETWEEN(1, 3), .operands = "x, weight, bias",
      .summary = "(x - mean) * rstd * weight + bias, then the mean and rstd, "
                 "which is 1 / sqrt(variance + epsilon). Those two are taken "
                 "over the axes, keep them with a size of 1, and have at least "
                 "32 bits. Unless centered, the mean is 0, as in RMS norm.",
      .results = 3, PARAMS(AXES, WITH_EPSILON), .build = build_normalize },
    { "normalize_gradient", TAKES(5),
      .operands = "gradient, x, mean, rstd, weight",
      .summary = "The gradients of normalize's x, weight and bias, where the "
                 "bias has the weight's shape.",
      .results = 3, PARAMS(AXES), .build = build_normalize_gradient },
    { "l2_normalize", TAKES(1), .operands = "x",
      .summary = "x over its Euclidean length along the axes, or over epsilon "
                 "if that is larger.",
      PARAMS({ "axes", ATTR_LIST }, WITH_EPSILON),
      .build = build_l2_normalize },
    { "group_norm", TAKES_BETWEEN(1, 3), .operands = "x, weight, bias",
      .summary = "normalize over each group of channels of x [N, C, ...], with "
                 "a weight and bias [C]. The mean and rstd are [N, groups].",
      .results = 3, PARAMS(GROUPS, WITH_EPSILON), .build = build_group_norm },
    { "group_norm_gradient", TAKES(5),
      .operands = "gradient, x, mean, rstd, weight",
      .summary = "The gradients of group_norm's x, weight and bias.",
      .results = 3, PARAMS(GROUPS), .build = build_group_norm_gradient },
    { "batch_norm", TAKES_BETWEEN(3, 5),
      .operands = "x, weight, bias, running_mean, running_variance",
      .summary = "normalize over all axes of x [N, C, ...] but the second. "
                 "Unless training, it uses the running statistics. The results "
                 "after the mean and rstd are the next running statistics. All "
                 "but x are [C].",
      .results = 5,
      PARAMS(IS_TRAINING, WITH_EPSILON, { "momentum", ATTR_REAL, PRESET(0.1) }),
      .build = build_batch_norm },
    { "batch_norm_gradient", TAKES(5),
      .operands = "gradient, x, mean, rstd, weight",
      .summary = "The gradients of batch_norm's x, weight and bias. Unless "
                 "training, pass the running mean and variance as mean and "
                 "rstd.",
      .results = 3, PARAMS(IS_TRAINING, WITH_EPSILON),
      .build = build_batch_norm_gradient },
    { 0 },
};

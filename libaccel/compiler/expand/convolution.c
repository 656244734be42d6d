/* SPDX-License-Identifier: MIT */
/*
 * Convolution with StableHLO's attributes, and its two gradients. This file
 * checks them and arranges the axes; convolve.c does the rest.
 */
#include <inttypes.h>

#include "qnpu/packets.h"

#include "compiler/expand/convolve.h"

/* The three tensors of a convolution, whichever of them is being computed. */
enum role {
    INPUT,
    KERNEL,
    OUTPUT,
    ROLES
};

/* Each role has three params: its outer axis, its features, its spatial axes.
 */
enum {
    STRIDES = 3 * ROLES,
    LHS_DILATION,
    RHS_DILATION,
    PADDING,
    REVERSAL,
    FEATURE_GROUPS,
    BATCH_GROUPS,
    SIZE,
    DTYPE
};

#define AXIS(name, preset)                                           \
    {                                                                \
        name, ATTR_NUMBER, .max = ACCEL_MAX_RANK - 1, PRESET(preset) \
    }
#define LIST(name)                 \
    {                              \
        name, ATTR_LIST, PRESET(0) \
    }
#define COUNT(name)                                              \
    {                                                            \
        name, ATTR_NUMBER, .min = 1, .max = INT32_MAX, PRESET(1) \
    }
#define CONVOLUTION_PARAMS(size_is_optional)                                  \
    PARAMS(                                                                   \
        AXIS("input_batch_dimension", 0), AXIS("input_feature_dimension", 1), \
        LIST("input_spatial_dimensions"),                                     \
        AXIS("kernel_output_feature_dimension", 0),                           \
        AXIS("kernel_input_feature_dimension", 1),                            \
        LIST("kernel_spatial_dimensions"), AXIS("output_batch_dimension", 0), \
        AXIS("output_feature_dimension", 1),                                  \
        LIST("output_spatial_dimensions"), LIST("window_strides"),            \
        LIST("lhs_dilation"), LIST("rhs_dilation"), LIST("padding"),          \
        LIST("window_reversal"), COUNT("feature_group_count"),                \
        COUNT("batch_group_count"),                                           \
        { "size", ATTR_LIST, .optional = (size_is_optional) },                \
        { "dtype", ATTR_TYPE, PRESET(0) })

struct plan {
    struct call *call;
    struct accel_graph *graph;
    struct factors factors;
    unsigned rank;
    /* Each role's axes in the order outer, spatial, features. */
    int64_t order[ROLES][SPATIAL_AXES + 2];
    int64_t groups;
    bool batch_groups;
    /* The spatial axes that the call has are the last of these. */
    struct convolution conv;
    accel_dim pad_after[SPATIAL_AXES];
    bool reversed[SPATIAL_AXES];
};

static unsigned first_axis(const struct plan *plan)
{
    return SPATIAL_AXES + 2 - plan->rank;
}

static enum accel_status check_count(const struct plan *plan, unsigned param,
                                     unsigned each)
{
    const struct accel_attr *arg = &plan->call->args[param];
    unsigned axes = plan->rank - 2;

    if (arg->name && arg->count != (size_t)each * axes) {
        return node_invalid(&plan->call->draft,
                            "%s has %zu numbers, for %u spatial axes",
                            arg->name, arg->count, axes);
    }
    return ACCEL_OK;
}

/* Without a list, the spatial axes are the remaining ones, in order. */
static enum accel_status read_order(struct plan *plan, enum role role)
{
    static const char *const names[] = { "the input's layout",
                                         "the kernel's layout",
                                         "the output's layout" };
    const struct accel_attr *args = &plan->call->args[(size_t)3 * role];
    int64_t *order = plan->order[role], axis = 0;
    unsigned seen = 0;

    TRY(check_count(plan, 3 * role + 2, 1));
    order[0] = args[0].integer;
    order[plan->rank - 1] = args[1].integer;
    for (unsigned i = 1; i < plan->rank - 1; i++, axis++) {
        while (axis == args[0].integer || axis == args[1].integer) {
            axis++;
        }
        order[i] = args[2].name ? args[2].list[i - 1] : axis;
    }
    return call_mark_axes(plan->call, names[role], order, plan->rank,
                          plan->rank, &seen);
}

static enum accel_status read_step(const struct plan *plan, unsigned param,
                                   unsigned i, int64_t *step)
{
    const struct accel_attr *arg = &plan->call->args[param];

    *step = arg->name ? arg->list[i] : 1;
    if (*step < 1 || *step > QNPU_CONV_MAX_SIZE) {
        return node_invalid(&plan->call->draft,
                            "%s has %s, which is not a number from 1 to %d",
                            arg->name, dim_text(&plan->graph->dims, *step).text,
                            QNPU_CONV_MAX_SIZE);
    }
    return ACCEL_OK;
}

static enum accel_status read_axis(struct plan *plan, unsigned i)
{
    const struct accel_attr *args = plan->call->args;
    unsigned at = first_axis(plan) + i;
    struct conv_axis *axis = &plan->conv.axes[at];

    TRY(read_step(plan, STRIDES, i, &axis->stride));
    TRY(read_step(plan, LHS_DILATION, i, &axis->spread));
    TRY(read_step(plan, RHS_DILATION, i, &axis->dilation));
    if (args[PADDING].name) {
        axis->pad = args[PADDING].list[(size_t)2 * i];
        plan->pad_after[at] = args[PADDING].list[2 * i + 1];
    }
    plan->reversed[at] = args[REVERSAL].name && args[REVERSAL].list[i];
    if (!args[SIZE].name) {
        return ACCEL_OK;
    }
    axis->outputs = args[SIZE].list[i];
    return node_require(&plan->call->draft, 0, axis->outputs,
                        "a size is negative");
}

static enum accel_status read_plan(struct plan *plan, struct call *call)
{
    const struct accel_attr *args = call->args;

    *plan = (struct plan){
        .call = call,
        .graph = call->graph,
        .rank = call->operands[0]->rank,
        .groups = args[FEATURE_GROUPS].integer * args[BATCH_GROUPS].integer,
        .batch_groups = args[BATCH_GROUPS].integer > 1,
        .conv.draft = &call->draft,
    };
    if (plan->rank < 2 || plan->rank > SPATIAL_AXES + 2 ||
        call->operands[1]->rank != plan->rank) {
        return node_invalid(
            &call->draft, "%s and %s do not have one rank from 2 to %d",
            node_shape_text(call->operands[0]).text,
            node_shape_text(call->operands[1]).text, SPATIAL_AXES + 2);
    }
    if (plan->batch_groups && args[FEATURE_GROUPS].integer > 1) {
        return node_invalid(&call->draft,
                            "it cannot have both feature and batch groups");
    }
    for (enum role role = 0; role < ROLES; role++) {
        TRY(read_order(plan, role));
    }
    for (unsigned param = STRIDES; param <= REVERSAL; param++) {
        TRY(check_count(plan, param, param == PADDING ? 2 : 1));
    }
    TRY(check_count(plan, SIZE, 1));
    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        plan->conv.axes[i] = (struct conv_axis){ 1, 1, 1, 0, 1 };
    }
    for (unsigned i = 0; i < plan->rank - 2; i++) {
        TRY(read_axis(plan, i));
    }
    return ACCEL_OK;
}

static bool open_plan(struct plan *plan, struct call *call)
{
    enum accel_status status = read_plan(plan, call);

    if (status != ACCEL_OK) {
        return graph_fail(call->graph, status);
    }
    if (!factors_convert(&plan->factors, &call->draft,
                         call->args[DTYPE].integer)) {
        return false;
    }
    plan->conv.stored = plan->factors.stored;
    return true;
}

/* Whether the groups divide the outer axis, and not the features. */
static bool groups_are_outer(const struct plan *plan, enum role role)
{
    return role == KERNEL || (role == INPUT && plan->batch_groups);
}

/*
 * Gives the kernel the axes of convolve()'s weights, and the other roles those
 * of its input.
 */
static struct accel_value *arrange(const struct plan *plan, enum role role,
                                   struct accel_value *x)
{
    struct accel_graph *graph = plan->graph;
    const int64_t *order = plan->order[role];
    bool outer = groups_are_outer(plan, role);
    accel_dim first = x->shape[order[0]],
              last = x->shape[order[plan->rank - 1]];
    accel_dim whole = outer ? first : last, s[SPATIAL_AXES] = { 1, 1, 1 };
    accel_dim part = dim_div_exactly(&graph->dims, whole, plan->groups);

    if (part == ACCEL_DIM_INVALID) {
        return call_invalid(
            plan->call, "%" PRId64 " groups do not divide axis %d of %s",
            plan->groups, (int)order[outer ? 0 : plan->rank - 1],
            node_shape_text(x).text);
    }
    for (unsigned i = 0; i < plan->rank - 2; i++) {
        s[first_axis(plan) + i] = x->shape[order[1 + i]];
    }
    x = graph_permute(graph, x, order);
    if (!outer) {
        return accel_graph_reshape(
            graph, x, SHAPE(first, s[0], s[1], s[2], plan->groups, part));
    }
    x = accel_graph_reshape(graph, x,
                            SHAPE(plan->groups, part, s[0], s[1], s[2], last));
    return role == KERNEL ? x
                          : graph_permute(graph, x, ORDER(1, 2, 3, 4, 0, 5));
}

/* The inverse of arrange(), which also converts to the result's type. */
static struct accel_value *restore(const struct plan *plan, enum role role,
                                   struct accel_value *x)
{
    struct accel_graph *graph = plan->graph;
    bool outer = groups_are_outer(plan, role);
    accel_dim shape[SPATIAL_AXES + 2];
    int64_t order[SPATIAL_AXES + 2];

    if (outer && role != KERNEL) {
        x = graph_permute(graph, x, ORDER(4, 0, 1, 2, 3, 5));
    }
    if (!x) {
        return NULL;
    }
    shape[0] = dim_product(&graph->dims, 1 + outer, x->shape);
    shape[plan->rank - 1] =
        dim_product(&graph->dims, 2 - outer, x->shape + 4 + outer);
    for (unsigned i = 0; i < plan->rank - 2; i++) {
        shape[1 + i] = x->shape[1 + outer + first_axis(plan) + i];
    }
    for (unsigned i = 0; i < plan->rank; i++) {
        order[plan->order[role][i]] = i;
    }
    x = graph_permute(graph, accel_graph_reshape(graph, x, plan->rank, shape),
                      order);
    return graph_convert(graph, x, plan->factors.result);
}

/* Reverses the taps of arranged weights where window_reversal is @where. */
static struct accel_value *reverse_taps(const struct plan *plan,
                                        struct accel_value *weights, bool where)
{
    int64_t axes[SPATIAL_AXES];
    size_t count = 0;

    for (unsigned i = 0; weights && i < SPATIAL_AXES; i++) {
        if (plan->reversed[i] == where && weights->shape[2 + i] != 1) {
            axes[count++] = 2 + i;
        }
    }
    return count ? accel_graph_op(
                       plan->graph, "reverse", OPERANDS(weights),
                       ATTRS({ "dimensions", .list = axes, .count = count }))
                 : weights;
}

/* Checks that the two factors have as many terms, and convolves them. */
static struct accel_value *run(const struct plan *plan, const char *terms)
{
    const struct convolution *conv = &plan->conv;
    struct accel_value *const *operands = plan->call->operands;

    if (conv->x && conv->weights &&
        node_inner_dim(conv->x, 0) != node_inner_dim(conv->weights, 0)) {
        return call_invalid(plan->call,
                            "the %s of %s and %s do not match, with %" PRId64
                            " groups",
                            terms, node_shape_text(operands[0]).text,
                            node_shape_text(operands[1]).text, plan->groups);
    }
    return convolve(conv);
}

/* The span of @count elements that are @step apart. */
static accel_dim span(struct dim_table *dims, accel_dim count, int64_t step)
{
    return dim_max(dims, dim_sub(dims, dim_mul(dims, count, step), step - 1),
                   0);
}

/* How much longer the padded input is than the window. */
static accel_dim slack(const struct plan *plan, unsigned i, accel_dim *padded)
{
    struct dim_table *dims = &plan->graph->dims;
    const struct convolution *conv = &plan->conv;
    const struct conv_axis *axis = &conv->axes[i];

    *padded = dim_add(dims, span(dims, conv->x->shape[1 + i], axis->spread),
                      dim_add(dims, axis->pad, plan->pad_after[i]));
    return dim_sub(dims, *padded,
                   span(dims, conv->weights->shape[2 + i], axis->dilation));
}

static accel_dim count_outputs(const struct plan *plan, unsigned i)
{
    struct dim_table *dims = &plan->graph->dims;
    int64_t stride = plan->conv.axes[i].stride;
    accel_dim padded, spare = slack(plan, i, &padded);
    accel_dim count =
        dim_div(dims, dim_max(dims, dim_add(dims, spare, stride), 0), stride);

    /* Even a window with no taps does not fit an empty input. */
    if (dim_range(dims, plan->conv.weights->shape[2 + i]).min < 1) {
        count =
            dim_mul(dims, count, dim_min(dims, dim_max(dims, padded, 0), 1));
    }
    return count;
}

static bool is_plain_padding(accel_dim pad)
{
    return pad >= 0 && pad <= QNPU_CONV_MAX_SIZE;
}

/*
 * Whether it is the primitive conv2d. With no views around it, passes can then
 * choose its layouts and fuse its epilogue.
 */
static bool is_conv2d(const struct plan *plan)
{
    const struct accel_value *weights = plan->factors.b;
    bool plain = plan->rank == 4 && !plan->batch_groups &&
                 !plan->call->args[SIZE].name && conv2d_takes(weights) &&
                 node_inner_dim(plan->conv.x, 0) == weights->shape[1];

    for (enum role role = 0; plain && role < ROLES; role++) {
        const int64_t *order = plan->order[role];

        plain = order[0] == 0 && order[1] == 2 && order[2] == 3;
    }
    for (unsigned i = 1; plain && i < SPATIAL_AXES; i++) {
        accel_dim padded, spare = slack(plan, i, &padded);

        plain = plan->conv.axes[i].spread == 1 && !plan->reversed[i] &&
                is_plain_padding(plan->conv.axes[i].pad) &&
                is_plain_padding(plan->pad_after[i]) &&
                spare != ACCEL_DIM_INVALID &&
                dim_range(&plan->graph->dims, spare).min >= 0;
    }
    return plain;
}

static struct accel_value *add_conv2d(const struct plan *plan)
{
    struct accel_conv_options options = { .struct_size = sizeof(options),
                                          .groups = plan->groups };
    const struct factors *factors = &plan->factors;

    for (unsigned side = 0; side < 2; side++) {
        const struct conv_axis *axis = &plan->conv.axes[1 + side];

        options.stride[side] = axis->stride;
        options.dilation[side] = axis->dilation;
        options.pad_before[side] = axis->pad;
        options.pad_after[side] = plan->pad_after[1 + side];
    }
    return graph_convert(plan->graph,
                         accel_graph_conv2d(plan->graph, factors->a, factors->b,
                                            &options, factors->stored),
                         factors->result);
}

static struct accel_value *build_convolution(struct call *call)
{
    struct plan plan;
    struct convolution *conv = &plan.conv;

    if (!open_plan(&plan, call)) {
        return NULL;
    }
    conv->x = arrange(&plan, INPUT, plan.factors.a);
    conv->weights =
        reverse_taps(&plan, arrange(&plan, KERNEL, plan.factors.b), true);
    if (!conv->x || !conv->weights) {
        return NULL;
    }
    if (is_conv2d(&plan)) {
        return add_conv2d(&plan);
    }
    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        conv->skip_padding |= conv->axes[i].spread > 1;
        if (!call->args[SIZE].name) {
            conv->axes[i].outputs = count_outputs(&plan, i);
        }
    }
    return restore(&plan, OUTPUT, run(&plan, "input features"));
}

/* The taps run backwards, and the stride and the spread change places. */
static struct accel_value *build_input_gradient(struct call *call)
{
    struct dim_table *dims = &call->graph->dims;
    struct plan plan;
    struct convolution *conv = &plan.conv;

    if (!open_plan(&plan, call)) {
        return NULL;
    }
    conv->x = arrange(&plan, OUTPUT, plan.factors.a);
    conv->weights = reverse_taps(
        &plan,
        accel_graph_transpose(call->graph,
                              arrange(&plan, KERNEL, plan.factors.b), 1, 5),
        false);
    conv->skip_padding = true;
    for (unsigned i = 0; conv->weights && i < SPATIAL_AXES; i++) {
        struct conv_axis *axis = &conv->axes[i], given = *axis;
        accel_dim last = dim_sub(dims, conv->weights->shape[2 + i], 1);

        axis->stride = given.spread;
        axis->spread = given.stride;
        axis->pad =
            dim_sub(dims, dim_mul(dims, last, given.dilation), given.pad);
    }
    return restore(&plan, INPUT, run(&plan, "output features"));
}

/* The output's gradient is the window, and the sum is over the batch. */
static struct accel_value *build_weight_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    const int64_t *as_weights = ORDER(4, 5, 1, 2, 3, 0);
    struct plan plan;
    struct convolution *conv = &plan.conv;
    struct accel_value *y;

    if (!open_plan(&plan, call)) {
        return NULL;
    }
    conv->weights = graph_permute(graph, arrange(&plan, OUTPUT, plan.factors.a),
                                  as_weights);
    conv->x = accel_graph_transpose(
        graph, arrange(&plan, INPUT, plan.factors.b), 0, 5);
    conv->for_weights = true;
    for (unsigned i = 0; i < SPATIAL_AXES; i++) {
        struct conv_axis *axis = &conv->axes[i], given = *axis;

        axis->stride = given.dilation;
        axis->dilation = given.stride;
    }
    y = graph_permute(graph, run(&plan, "batches"), as_weights);
    return restore(&plan, KERNEL, reverse_taps(&plan, y, true));
}

const struct op convolution_ops[] = {
    { "convolution", TAKES(2), .operands = "x, weights",
      .summary =
          "StableHLO's convolution, with up to three spatial axes. By "
          "default x and the result are [batch, features, spatial...] and "
          "weights is [output features, input features, spatial...]. "
          "padding has two numbers for each axis. size, if given, sets "
          "the result's spatial sizes in place of the padding at the "
          "end. Types are as for matmul.",
      CONVOLUTION_PARAMS(true), .build = build_convolution },
    { "convolution_input_gradient", TAKES(2), .operands = "gradient, weights",
      .summary = "The gradient for x of the convolution that has these "
                 "attributes, which is also called a transposed convolution. "
                 "size has the spatial sizes of x.",
      CONVOLUTION_PARAMS(false), .build = build_input_gradient },
    { "convolution_weight_gradient", TAKES(2), .operands = "gradient, x",
      .summary = "The gradient for the weights of the convolution that has "
                 "these attributes. size has the spatial sizes of the weights.",
      CONVOLUTION_PARAMS(false), .build = build_weight_gradient },
    { 0 },
};

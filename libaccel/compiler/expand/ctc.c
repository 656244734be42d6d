/* SPDX-License-Identifier: MIT */
/*
 * The loss of connectionist temporal classification (CTC), and its gradient.
 * A target of S labels has 2 S + 1 states: its labels, with blanks around them.
 * At each time a path stays, moves to the next state, or skips a blank between
 * two labels that differ. Chances are kept as logarithms in f64.
 */
#include <math.h>

#include "compiler/expand/axes.h"
#include "compiler/expand/formula.h"
#include "compiler/ir/indexing.h"

enum {
    LOG_PROBS,
    TARGETS,
    INPUT_LENGTHS,
    TARGET_LENGTHS,
    GRADIENT
};

enum {
    BLANK,
    ZERO_INFINITY
};

/* The values that the loop carries. */
enum {
    STEP,
    CHANCES,
    HISTORY,
    CARRIED
};

struct ctc {
    struct accel_graph *graph;
    /* Times, sequences and states: [T, N, L]. */
    accel_dim shape[3];
    /* Of i64. The states are [L], the next two [N, 1] and the labels [N, L]. */
    struct accel_value *states, *durations, *last_states, *labels;
    /* The log-probability of each state's label, as [T, N, L]. */
    struct accel_value *emissions;
    /* For the loop that is being added. */
    bool backward;
    struct accel_value *may_skip;
};

static enum accel_status check_ctc(const struct call *call)
{
    const struct accel_value *draft = &call->draft;
    const struct accel_value *x = call->operands[LOG_PROBS];
    const struct accel_value *targets = call->operands[TARGETS];

    TRY(node_check_float(draft, x));
    TRY(node_check_integer(draft, targets));
    if (x->rank != 3 ||
        !(targets->rank == 1 ||
          (targets->rank == 2 && targets->shape[0] == x->shape[1]))) {
        return node_invalid(draft,
                            "it takes log_probs of [T, N, C] and targets of "
                            "[N, S] or one axis, not %s and %s",
                            node_shape_text(x).text,
                            node_shape_text(targets).text);
    }
    for (unsigned i = INPUT_LENGTHS; i <= TARGET_LENGTHS; i++) {
        TRY(node_check_integer(draft, call->operands[i]));
        if (!node_has_shape(call->operands[i], 1, &x->shape[1])) {
            return node_invalid(draft,
                                "lengths of %s do not fit log_probs of %s",
                                node_shape_text(call->operands[i]).text,
                                node_shape_text(x).text);
        }
    }
    TRY(node_require(draft, 1, x->shape[0], "there are no time steps"));
    return node_require(draft, call->args[BLANK].integer + 1, x->shape[2],
                        "the blank is not one of the classes");
}

static struct accel_value *as_column(struct accel_graph *graph,
                                     struct accel_value *x,
                                     enum accel_dtype dtype)
{
    return vector_along(graph, graph_convert(graph, x, dtype), 2, 0);
}

static enum accel_status open_ctc(struct call *call, struct ctc *c)
{
    struct accel_graph *graph = call->graph;
    struct dim_table *dims = &graph->dims;
    struct accel_value *x = call->operands[LOG_PROBS];
    struct accel_value *targets = call->operands[TARGETS];

    TRY(check_ctc(call));

    /* No path spells a target that is longer than the input. */
    accel_dim longest = dim_min(dims, node_inner_dim(targets, 0), x->shape[0]);
    struct accel_value *room =
        graph_size(graph, ACCEL_I64, node_inner_dim(targets, 0));
    struct accel_value *lengths =
        as_column(graph, call->operands[TARGET_LENGTHS], ACCEL_I64);
    struct accel_value *ends = lengths, *starts;

    *c = (struct ctc){
        .graph = graph,
        .shape = { x->shape[0], x->shape[1],
                   dim_add(dims, dim_mul(dims, longest, 2), 1) },
        .durations = as_column(graph, call->operands[INPUT_LENGTHS], ACCEL_I64),
        .last_states = formula(graph, "n: 2 * n", lengths),
    };
    if (targets->rank == 1) {
        ends = accel_graph_op(graph, "scan", OPERANDS(lengths),
                              ATTRS({ "axis", 0 }));
        starts = apply_binary(graph, "sub", ends, lengths);
    } else {
        starts =
            apply_binary(graph, "mul", room,
                         graph_iota(graph, ACCEL_I64, DIMS(x->shape[1], 1), 0));
    }
    TRY(accel_graph_apply(
        graph, "assert",
        OPERANDS(formula(graph,
                         "t, times, n, end, room:"
                         "0 <= t & t <= times & 0 <= n & end <= room",
                         c->durations,
                         graph_size(graph, ACCEL_I64, x->shape[0]), lengths,
                         ends, room)),
        ATTRS({ "message", .word = "a length for ctc_loss is negative, or "
                                   "longer than its tensor" }),
        NULL, 0));
    c->states = graph_count_to(graph, c->shape[2]);

    struct accel_value *places = formula(
        graph, "s, last, start: s % 2 == 1 & s < last ? start + s / 2 : -1",
        c->states, c->last_states, starts);
    struct accel_value *found =
        graph_take(graph, graph_flatten(graph, targets),
                   graph_flatten(graph, places), QNPU_BOUNDS_SKIP);

    c->labels =
        formula(graph, "at, label, blank: at < 0 ? blank : i64(label)", places,
                reshape_like(graph, found, places),
                graph_integer(graph, ACCEL_I64, call->args[BLANK].integer));
    c->emissions = graph_take(
        graph, x, accel_graph_broadcast(graph, c->labels, 3, c->shape),
        QNPU_BOUNDS_FAIL);
    return graph_status(graph, c->emissions);
}

/* Moves [N, L] by @count states in the direction of the loop. */
static struct accel_value *shifted(const struct ctc *c, struct accel_value *x,
                                   struct accel_value *filler, accel_dim count)
{
    struct accel_value *padded =
        pad_axis(c->graph, x, filler, 1, c->backward ? 0 : count,
                 c->backward ? count : 0, 0);

    return accel_graph_slice(c->graph, padded, 1, c->backward ? count : 0,
                             c->shape[2], 1);
}

static enum accel_status has_steps(void *opaque, struct accel_graph *graph,
                                   struct accel_value *const *values,
                                   size_t count, struct accel_value **results,
                                   size_t result_count)
{
    const struct ctc *c = opaque;

    results[0] = apply_binary(graph, "lt", values[STEP],
                              graph_size(graph, ACCEL_I64, c->shape[0]));
    return ACCEL_OK;
}

static enum accel_status take_step(void *opaque, struct accel_graph *graph,
                                   struct accel_value *const *values,
                                   size_t count, struct accel_value **results,
                                   size_t result_count)
{
    const struct ctc *c = opaque;
    const accel_dim row[] = { 1, c->shape[1], c->shape[2] };
    struct accel_value *zero = graph_integer(graph, ACCEL_I64, 0);
    struct accel_value *never = accel_graph_scalar(graph, ACCEL_F64, -INFINITY);
    struct accel_value *time =
        formula(graph, c->backward ? "i, n: n - 1 - i" : "i, n: i",
                values[STEP], graph_size(graph, ACCEL_I64, c->shape[0]));
    struct accel_value *emissions = accel_graph_op(
        graph, "dynamic_slice", OPERANDS(c->emissions, time, zero, zero),
        ATTRS({ "slice_sizes", .list = row, .count = 3 }));
    struct accel_value *after =
        formula(graph, "p, emission: p + f64(emission)", values[CHANCES],
                reshape_like(graph, emissions, values[CHANCES]));

    results[STEP] = formula(graph, "i: i + 1", values[STEP]);
    if (count > HISTORY) {
        results[HISTORY] = accel_graph_op(
            graph, "dynamic_update_slice",
            OPERANDS(values[HISTORY],
                     accel_graph_reshape(graph, values[CHANCES], 3, row), time,
                     zero, zero),
            NULL);
    }
    results[CHANCES] =
        formula(graph,
                "old, a, b, far, may_skip, time, duration:"
                "c = may_skip ? far : -inf; most = max(max(a, b), c);"
                "m = most == -inf ? 0 : most; duration <= time ? old :"
                "m + log(exp(a - m) + exp(b - m) + exp(c - m))",
                values[CHANCES], after, shifted(c, after, never, 1),
                shifted(c, after, never, 2), c->may_skip, time, c->durations);
    return ACCEL_OK;
}

/*
 * Sets @results[CHANCES] to the chance of arriving in each state after the last
 * time. If @count includes it, @results[HISTORY] has the same for every time,
 * before that time's emission.
 */
static enum accel_status sweep(struct ctc *c, bool backward,
                               struct accel_value **results, size_t count)
{
    struct accel_graph *graph = c->graph;
    struct accel_value *first =
        formula(graph,
                backward ? "s, last, p: last - 1 <= s & s <= last ? p : -inf"
                         : "s, last, p: s <= min(last, 1) ? p : -inf",
                c->states, c->last_states, graph_integer(graph, ACCEL_F64, 0));
    struct accel_value *initial[CARRIED] = {
        graph_integer(graph, ACCEL_I64, 0),
        first,
        count > HISTORY ? graph_filled(graph, ACCEL_F64, 0, 3, c->shape) : NULL,
    };

    c->backward = backward;
    c->may_skip = apply_binary(
        graph, "ne", c->labels,
        shifted(c, c->labels, graph_integer(graph, ACCEL_I64, -1), 2));
    return accel_graph_apply(graph, "while", initial, count,
                             ATTRS({ "cond", .region = { has_steps, c } },
                                   { "body", .region = { take_step, c } }),
                             results, count);
}

/* The paths that may end are those that could go on to the last blank. */
static struct accel_value *losses(const struct ctc *c,
                                  struct accel_value *chances)
{
    return formula(
        c->graph, "p, last, count: last < count ? 0 - p : inf",
        graph_take(c->graph, chances, c->last_states, QNPU_BOUNDS_SKIP),
        c->last_states, graph_size(c->graph, ACCEL_I64, c->shape[2]));
}

static struct accel_value *build_ctc_loss(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *results[CARRIED], *loss;
    struct ctc c;

    BUILD_TRY(graph, open_ctc(call, &c));
    BUILD_TRY(graph, sweep(&c, false, results, HISTORY));
    loss = graph_flatten(graph, losses(&c, results[CHANCES]));
    if (call->args[ZERO_INFINITY].integer) {
        loss = formula(graph, "loss: loss == inf ? 0 : loss", loss);
    }
    return graph_convert(graph, loss, call->operands[LOG_PROBS]->dtype);
}

/* Sums [T, N, L] over the states that have each label, to [T, N, C]. */
static struct accel_value *sum_by_label(const struct ctc *c,
                                        struct accel_value *shares,
                                        const struct accel_value *x)
{
    struct accel_graph *graph = c->graph;
    accel_dim rows = node_elements_between(x, 0, 2);
    struct accel_value *labels =
        accel_graph_broadcast(graph, c->labels, 3, c->shape);
    struct accel_value *sums = graph_put(
        graph, graph_filled(graph, ACCEL_F64, 0, DIMS(rows, x->shape[2], 1)),
        graph_as_matrix(graph, labels, 2),
        accel_graph_reshape(graph, shares, DIMS(rows, c->shape[2], 1)), PUT_ADD,
        QNPU_BOUNDS_FAIL);

    return reshape_like(graph, sums, x);
}

static struct accel_value *build_ctc_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[LOG_PROBS];
    struct accel_value *g = call->operands[GRADIENT];
    struct accel_value *forward[CARRIED], *backward[CARRIED];
    struct ctc c;

    BUILD_TRY(graph, open_ctc(call, &c));
    BUILD_TRY(graph, node_check_broadcast(&call->draft, g, 1, &x->shape[1]));
    BUILD_TRY(graph, sweep(&c, false, forward, CARRIED));
    BUILD_TRY(graph, sweep(&c, true, backward, CARRIED));

    struct accel_value *loss = losses(&c, forward[CHANCES]);
    struct accel_value *shares = formula(
        graph, "a, b, emission, loss: exp(a + b + f64(emission) + loss)",
        forward[HISTORY], backward[HISTORY], c.emissions, loss);
    struct accel_value *y = formula(
        graph,
        "share, x, g, loss, impossible, time, duration:"
        "duration <= time ? 0 : loss == inf ? impossible :"
        "(exp(f64(x)) - share) * g",
        sum_by_label(&c, shares, x), x, as_column(graph, g, ACCEL_F64), loss,
        accel_graph_scalar(graph, ACCEL_F64,
                           call->args[ZERO_INFINITY].integer ? 0 : NAN),
        graph_iota(graph, ACCEL_I64, DIMS(x->shape[0], 1, 1), 0), c.durations);

    return graph_convert(graph, y, x->dtype);
}

#define CTC_PARAMS                                                \
    PARAMS({ "blank", ATTR_NUMBER, .max = INT32_MAX, PRESET(0) }, \
           { "zero_infinity", ATTR_BOOL, PRESET(false) })

const struct op ctc_ops[] = {
    { "ctc_loss", TAKES(4),
      .operands = "log_probs, targets, input_lengths, target_lengths",
      .summary =
          "The loss of connectionist temporal classification for each of N "
          "sequences. log_probs is [T, N, C], and targets is [N, S] or all "
          "targets in one vector. With zero_infinity, a target that no path "
          "spells has a loss of 0.",
      CTC_PARAMS, .build = build_ctc_loss },
    { "ctc_loss_gradient", TAKES(5),
      .operands = "log_probs, targets, input_lengths, target_lengths, gradient",
      .summary = "The gradient of ctc_loss for the logits whose log_softmax is "
                 "log_probs, which is what PyTorch gives for log_probs.",
      CTC_PARAMS, .build = build_ctc_gradient },
    { 0 },
};

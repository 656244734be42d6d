/* SPDX-License-Identifier: MIT */
/* Reductions of consecutive segments of an axis, and their gradients. */
#include <string.h>

#include "compiler/expand/axes.h"
#include "compiler/expand/formula.h"
#include "compiler/ir/indexing.h"

enum {
    REDUCTION,
    GIVEN,
    INITIAL,
    COMPLETE
};

/* After the first four of enum fold. */
#define MEAN (FOLD_MAX + 1)

struct segments {
    struct accel_graph *graph;
    bool is_mean;
    enum fold fold;
    /* The shape of the op's result, and the same as [B, S, W]. */
    accel_dim shape[ACCEL_MAX_RANK], table[3];
    /* [B, T, W] and a scalar, in the type for arithmetic. */
    struct accel_value *x, *initial;
    /* The segment of each row as [B, T], and their lengths as [B, S, 1]. */
    struct accel_value *ids, *lengths;
};

static enum accel_status check_segments(const struct call *call,
                                        const struct accel_value *x,
                                        const struct accel_value *given)
{
    TRY(node_check_float(&call->draft, x));
    TRY(node_check_integer(&call->draft, given));
    if (!given->rank || given->rank > x->rank ||
        memcmp(given->shape, x->shape, (given->rank - 1) * sizeof(accel_dim)) !=
            0) {
        return node_invalid(&call->draft, "segments of %s do not fit x of %s",
                            node_shape_text(given).text,
                            node_shape_text(x).text);
    }
    return node_require(&call->draft, call->args[GIVEN].integer,
                        node_inner_dim(given, 0), "there are no offsets");
}

static enum accel_status open_segments(struct call *call, struct segments *s)
{
    struct accel_graph *graph = call->graph;
    const struct accel_attr *args = call->args;
    struct accel_value *x = call->operands[0], *given = call->operands[1];

    TRY(check_segments(call, x, given));

    unsigned axis = given->rank - 1;
    enum accel_dtype dtype = dtype_for_arithmetic(x->dtype);
    accel_dim rows = x->shape[axis];
    accel_dim count =
        dim_sub(&graph->dims, given->shape[axis], args[GIVEN].integer);
    struct accel_value *offsets =
        graph_as_matrix(graph, graph_convert(graph, given, ACCEL_I64), axis);

    *s = (struct segments){
        .graph = graph,
        .is_mean = args[REDUCTION].integer == MEAN,
        .table = { node_elements_between(x, 0, axis), count,
                   node_elements_between(x, axis + 1, x->rank) },
    };
    s->fold = s->is_mean ? FOLD_SUM : (enum fold)args[REDUCTION].integer;
    memcpy(s->shape, x->shape, sizeof(s->shape));
    s->shape[axis] = count;
    s->x = accel_graph_reshape(graph, graph_widen(graph, x),
                               DIMS(s->table[0], rows, s->table[2]));
    s->initial = args[INITIAL].name
                     ? accel_graph_scalar(graph, dtype, args[INITIAL].real)
                     : fold_identity(graph, s->fold, dtype);
    if (!args[GIVEN].integer) {
        offsets = pad_axis(graph, offsets, graph_integer(graph, ACCEL_I64, 0),
                           1, 1, 0, 0);
        offsets = accel_graph_op(graph, "scan", OPERANDS(offsets), NULL);
    }

    struct accel_value *starts =
        accel_graph_slice(graph, offsets, 1, 0, count, 1);
    struct accel_value *ends =
        accel_graph_slice(graph, offsets, 1, 1, count, 1);
    struct accel_value *places =
        graph_iota(graph, ACCEL_I64, DIMS(s->table[0], rows), 1);
    struct accel_value *is_valid =
        formula(graph,
                "a, b, last, n, complete:"
                "0 <= a & a <= b & b <= n & (!complete | last == n)",
                starts, ends, accel_graph_slice(graph, offsets, 1, count, 1, 1),
                graph_size(graph, ACCEL_I64, rows),
                graph_integer(graph, ACCEL_BOOL, args[COMPLETE].integer));

    TRY(accel_graph_apply(
        graph, "assert", OPERANDS(is_valid),
        ATTRS({ "message", .word = "a segment has a negative length, or the "
                                   "segments do not fit their axis" }),
        NULL, 0));
    s->lengths =
        accel_graph_reshape(graph, apply_binary(graph, "sub", ends, starts),
                            DIMS(s->table[0], count, 1));
    s->ids =
        formula(graph, "i: i - 1",
                accel_graph_op(graph, "searchsorted", OPERANDS(offsets, places),
                               ATTRS({ "right", true })));
    return graph_status(graph, s->ids);
}

static struct accel_value *fold_segments(const struct segments *s,
                                         struct accel_value *rows,
                                         enum fold fold,
                                         struct accel_value *initial)
{
    static const enum put_mode modes[] = {
        [FOLD_SUM] = PUT_ADD,
        [FOLD_PRODUCT] = PUT_MUL,
        [FOLD_MIN] = PUT_MIN,
        [FOLD_MAX] = PUT_MAX,
    };

    return graph_put(s->graph,
                     accel_graph_broadcast(s->graph, initial, 3, s->table),
                     s->ids, rows, modes[fold], QNPU_BOUNDS_SKIP);
}

/* Gives each row its segment's entry of @table, or zero if it is in none. */
static struct accel_value *spread(const struct segments *s,
                                  struct accel_value *table)
{
    return graph_take_rows(s->graph, table, s->ids, QNPU_BOUNDS_SKIP);
}

/* For each element, how many in its segment have their flag set. */
static struct accel_value *count_flags(const struct segments *s,
                                       struct accel_value *flags)
{
    return spread(s, fold_segments(s, graph_convert(s->graph, flags, ACCEL_I64),
                                   FOLD_SUM,
                                   graph_integer(s->graph, ACCEL_I64, 0)));
}

static struct accel_value *build_segment_reduce(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *y;
    struct segments s;

    BUILD_TRY(graph, open_segments(call, &s));
    y = fold_segments(&s, s.x, s.fold, s.initial);
    if (s.is_mean) {
        y = formula(graph,
                    call->args[INITIAL].name ? "y, n: y / like(max(n, 1), y)"
                                             : "y, n: y / like(n, y)",
                    y, s.lengths);
    }
    return accel_graph_reshape(graph, graph_convert(graph, y, x->dtype),
                               x->rank, s.shape);
}

/* The product of the other elements. Zeros and NaNs cannot be divided out. */
static struct accel_value *product_slopes(const struct segments *s)
{
    struct accel_graph *graph = s->graph;
    struct accel_value *factors =
        formula(graph, "x: x == 0 | x != x ? 1 : x", s->x);

    return formula(
        graph,
        "x, factor, product, zeros, nans: i64(x != x) < nans ? x * nan :"
        "i64(x == 0) < zeros ? 0 * product : product / factor",
        s->x, factors,
        spread(s, fold_segments(s, factors, FOLD_PRODUCT, s->initial)),
        count_flags(s, formula(graph, "x: x == 0", s->x)),
        count_flags(s, formula(graph, "x: x != x", s->x)));
}

static struct accel_value *build_segment_gradient(struct call *call)
{
    struct accel_graph *graph = call->graph;
    struct accel_value *x = call->operands[0], *g = call->operands[2];
    struct segments s;

    BUILD_TRY(graph, open_segments(call, &s));
    BUILD_TRY(graph, node_check_float(&call->draft, g));
    BUILD_TRY(graph, node_check_broadcast(&call->draft, g, x->rank, s.shape));
    g = graph_convert(graph, g, dtype_for_arithmetic(x->dtype));
    g = accel_graph_broadcast(graph, g, x->rank, s.shape);
    g = accel_graph_reshape(graph, g, 3, s.table);
    if (s.is_mean) {
        g = formula(graph, "g, n: g / like(n, g)", g, s.lengths);
    }
    g = spread(&s, g);
    if (s.fold == FOLD_PRODUCT) {
        g = apply_binary(graph, "mul", g, product_slopes(&s));
    } else if (s.fold != FOLD_SUM) {
        struct accel_value *wins =
            formula(graph, "x, y: x == y | x != x", s.x,
                    spread(&s, fold_segments(&s, s.x, s.fold, s.initial)));

        g = formula(graph, "g, wins, n: wins ? g / like(max(n, 1), g) : 0", g,
                    wins, count_flags(&s, wins));
    }
    return reshape_like(graph, graph_convert(graph, g, x->dtype), x);
}

#define SEGMENT_PARAMS                                                       \
    PARAMS(                                                                  \
        { "reduction", ATTR_ENUM,                                            \
          ATTR_NAMES("sum", "product", "min", "max", "mean") },              \
        { "given", ATTR_ENUM, ATTR_NAMES("lengths", "offsets"), PRESET(0) }, \
        { "initial", ATTR_REAL, .optional = true },                          \
        { "complete", ATTR_BOOL, PRESET(false) })

const struct op segment_ops[] = {
    { "segment_reduce", TAKES(2), .operands = "x, segments",
      .summary =
          "Reduces consecutive segments of the floats x, starting from "
          "initial. The last axis of segments has their lengths, or their "
          "offsets and the last one's end; its other axes are the first of x, "
          "and the next axis of x is reduced. The job fails if they do not fit "
          "in that axis or, if complete, do not reach its end.",
      SEGMENT_PARAMS, .build = build_segment_reduce },
    { "segment_reduce_gradient", TAKES(3), .operands = "x, segments, gradient",
      .summary = "The gradient of segment_reduce's x. Equal extremes share "
                 "theirs evenly.",
      SEGMENT_PARAMS, .build = build_segment_gradient },
    { 0 },
};

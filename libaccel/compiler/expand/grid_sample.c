/* SPDX-License-Identifier: MIT */
/*
 * Samples an image or a volume at given points. A sample is a weighted sum over
 * corners, each of which is one tap along every axis. Channels are innermost
 * here, so that a corner is a row.
 */
#include "compiler/expand/formula.h"
#include "compiler/ir/indexing.h"

#define MAX_AXES 3
#define MAX_TAPS 4
#define MAX_CORNERS (MAX_TAPS * MAX_TAPS * MAX_TAPS)

enum {
    ARG_MODE,
    ARG_PADDING,
    ARG_ALIGN
};

enum mode {
    LINEAR,
    NEAREST,
    CUBIC
};

enum padding {
    ZEROS,
    BORDER,
    REFLECTION
};

/* A coordinate in pixels, and its derivative by the one in the grid. */
struct coordinate {
    struct accel_value *at, *slope;
};

/* Every value here is [N, points, 1]. An index outside the image is -1. */
struct tap {
    struct accel_value *index, *weight, *slope;
};

struct sampler {
    struct call *call;
    struct accel_graph *graph;
    /* x as [N, pixels, C]. */
    struct accel_value *x, *pixels;
    unsigned axes, taps_per_axis, corners;
    struct tap taps[MAX_AXES][MAX_TAPS];
};

/* Brings a coordinate within an axis of @n pixels, if the padding does that. */
static struct coordinate apply_padding(const struct sampler *s,
                                       struct coordinate c,
                                       struct accel_value *n)
{
    struct accel_graph *graph = s->graph;
    enum padding padding = s->call->args[ARG_PADDING].integer;

    if (padding == REFLECTION) {
        /* The mirrors are at -margin and at n - 1 + margin. */
        struct accel_value *margin =
            accel_graph_scalar(graph, accel_value_dtype(n),
                               s->call->args[ARG_ALIGN].integer ? 0 : 0.5);
        struct accel_value *span =
            formula(graph, "n, m: max(n - 1 + 2 * m, 1)", n, margin);
        struct accel_value *phase = formula(
            graph, "at, m, span: abs(at + m) % (2 * span)", c.at, margin, span);

        c.slope = formula(graph,
                          "slope, at, m, phase, span:"
                          "(at + m < 0) ^ (phase >= span) ? -slope : slope",
                          c.slope, c.at, margin, phase, span);
        c.at =
            formula(graph, "phase, m, span: min(phase, 2 * span - phase) - m",
                    phase, margin, span);
    }
    if (padding != ZEROS) {
        c.slope =
            formula(graph, "slope, at, n: (at > 0) & (at < n - 1) ? slope : 0",
                    c.slope, c.at, n);
        c.at = formula(graph, "at, n: min(max(at, 0), n - 1)", c.at, n);
    }
    return c;
}

static void find_taps(struct sampler *s, unsigned axis,
                      struct accel_value *grid)
{
    static const char *const linear[][2] = { { "t: 1 - t", "t, slope: -slope" },
                                             { "t: t", "t, slope: slope" } };
    /* Keys' cubic convolution, with a = -0.75. */
    static const char *const cubic[][2] = {
        { "t: poly(t, -0.75, 1.5, -0.75, 0)",
          "t, s: s * poly(t, -2.25, 3, -0.75)" },
        { "t: poly(t, 1.25, -2.25, 0, 1)", "t, s: s * poly(t, 3.75, -4.5, 0)" },
        { "t: poly(t, -1.25, 1.5, 0.75, 0)",
          "t, s: s * poly(t, -3.75, 3, 0.75)" },
        { "t: poly(t, 0.75, -0.75, 0, 0)", "t, s: s * poly(t, 2.25, -1.5, 0)" },
    };
    static const char *const nearest[][2] = { { "t: 1", "t, slope: 0" } };
    struct accel_graph *graph = s->graph;
    enum mode mode = s->call->args[ARG_MODE].integer;
    const char *const(*weights)[2] = mode == CUBIC    ? cubic
                                     : mode == LINEAR ? linear
                                                      : nearest;
    enum accel_dtype dtype = accel_value_dtype(grid);
    struct accel_value *n = graph_size(graph, dtype, s->x->shape[2 + axis]);
    bool align = s->call->args[ARG_ALIGN].integer;
    struct coordinate c = {
        .slope = formula(graph, align ? "n: (n - 1) / 2" : "n: n / 2", n)
    };
    struct accel_value *base, *t;

    c.at =
        formula(graph, align ? "g, s: (g + 1) * s" : "g, s: (g + 1) * s - 0.5",
                grid, c.slope);
    c = mode == CUBIC ? c : apply_padding(s, c, n);
    base = formula(graph, mode == NEAREST ? "at: round(at)" : "at: floor(at)",
                   c.at);
    t = formula(graph, "at, base: at - base", c.at, base);
    for (unsigned i = 0; i < s->taps_per_axis; i++) {
        struct tap *tap = &s->taps[axis][i];
        struct coordinate place = {
            formula(graph, "base, i: base + i", base,
                    graph_integer(graph, dtype, (int64_t)i - (mode == CUBIC))),
            c.slope,
        };

        place = mode == CUBIC ? apply_padding(s, place, n) : place;
        tap->index = formula(
            graph, "at, n: (at >= 0) & (at < n) ? i64(at) : -1", place.at, n);
        tap->weight = formula(graph, weights[i][0], t);
        tap->slope = formula(graph, weights[i][1], t, c.slope);
    }
}

/* [N, C, ...] as [N, the other axes, C]. */
static struct accel_value *channels_last(struct accel_value *x)
{
    struct accel_value *merged = accel_graph_reshape(
        x->graph, x,
        DIMS(x->shape[0], x->shape[1], node_elements_between(x, 2, x->rank)));

    return accel_graph_transpose(x->graph, merged, 1, 2);
}

static struct accel_value *channels_first(struct accel_value *rows,
                                          const struct accel_value *like)
{
    struct accel_graph *graph = like->graph;

    rows = accel_graph_transpose(graph, graph_convert(graph, rows, like->dtype),
                                 1, 2);
    return graph_reshape_like(graph, rows, like);
}

/* Also gives the call's draft the type and the shape of the samples. */
static enum accel_status open_sampler(struct sampler *s, struct call *call)
{
    static const unsigned taps[] = { [LINEAR] = 2, [NEAREST] = 1, [CUBIC] = 4 };
    struct accel_value *x = call->operands[0], *grid = call->operands[1];
    struct accel_value *draft = &call->draft, *points;
    struct accel_graph *graph = call->graph;

    *s =
        (struct sampler){ call,
                          graph,
                          x,
                          .axes = x->rank - 2,
                          .corners = 1,
                          .taps_per_axis = taps[call->args[ARG_MODE].integer] };
    TRY(node_check_float(draft, x));
    TRY(node_check_float(draft, grid));
    if (x->rank < 3 || s->axes > MAX_AXES || grid->rank != x->rank ||
        grid->shape[0] != x->shape[0] || node_inner_dim(grid, 0) != s->axes) {
        return node_invalid(draft,
                            "%s and %s are not [N, C, 1 to 3 axes] and [N, as "
                            "many axes, their number]",
                            node_shape_text(x).text,
                            node_shape_text(grid).text);
    }
    draft->dtype = x->dtype;
    node_shape_like(draft, x);
    s->pixels = graph_make_dense(graph, channels_last(x));
    points = accel_graph_reshape(
        graph, graph_convert(graph, grid, dtype_for_arithmetic(x->dtype)),
        DIMS(x->shape[0], node_elements_between(grid, 1, grid->rank - 1),
             s->axes));
    TRY(graph_status(graph, points));
    for (unsigned axis = 0; axis < s->axes; axis++) {
        draft->shape[2 + axis] = grid->shape[1 + axis];
        s->corners *= s->taps_per_axis;
        find_taps(
            s, axis,
            accel_graph_slice(graph, points, 2, s->axes - 1 - axis, 1, 1));
    }
    return ACCEL_OK;
}

static const struct tap *tap_of(const struct sampler *s, unsigned corner,
                                unsigned axis)
{
    for (unsigned inner = axis + 1; inner < s->axes; inner++) {
        corner /= s->taps_per_axis;
    }
    return &s->taps[axis][corner % s->taps_per_axis];
}

/* As [N, points]. */
static struct accel_value *corner_pixel(const struct sampler *s,
                                        unsigned corner)
{
    struct accel_value *pixel = tap_of(s, corner, 0)->index;

    for (unsigned axis = 1; axis < s->axes; axis++) {
        pixel = formula(s->graph, "row, i, n: (row | i) < 0 ? -1 : row * n + i",
                        pixel, tap_of(s, corner, axis)->index,
                        graph_size(s->graph, ACCEL_I64, s->x->shape[2 + axis]));
    }
    return graph_as_matrix(s->graph, pixel, 1);
}

static struct accel_value *corner_rows(const struct sampler *s, unsigned corner)
{
    return graph_widen(s->graph, graph_take_rows(s->graph, s->pixels,
                                                 corner_pixel(s, corner),
                                                 QNPU_BOUNDS_SKIP));
}

/* @x times the corner's weight, or its derivative along the axis @along. */
static struct accel_value *weigh(const struct sampler *s, unsigned corner,
                                 unsigned along, struct accel_value *x)
{
    struct accel_value *weight = NULL;

    for (unsigned axis = 0; axis < s->axes; axis++) {
        const struct tap *tap = tap_of(s, corner, axis);
        struct accel_value *factor = axis == along ? tap->slope : tap->weight;

        weight = axis ? accel_graph_binary(s->graph, ACCEL_MUL, weight, factor)
                      : factor;
    }
    return accel_graph_binary(s->graph, ACCEL_MUL, x, weight);
}

static struct accel_value *build_sample(struct call *call)
{
    struct accel_value *sum = NULL;
    struct sampler s;

    BUILD_TRY(call->graph, open_sampler(&s, call));
    for (unsigned corner = 0; corner < s.corners; corner++) {
        struct accel_value *term =
            weigh(&s, corner, MAX_AXES, corner_rows(&s, corner));

        sum = corner ? accel_graph_binary(s.graph, ACCEL_ADD, sum, term) : term;
    }
    return channels_first(sum, &call->draft);
}

static struct accel_value *image_gradient(const struct sampler *s,
                                          struct accel_value *grad)
{
    struct accel_value *pixels[MAX_CORNERS], *rows[MAX_CORNERS], *zeros, *all;

    for (unsigned corner = 0; corner < s->corners; corner++) {
        pixels[corner] = corner_pixel(s, corner);
        rows[corner] = weigh(s, corner, MAX_AXES, grad);
    }
    zeros = graph_filled(s->graph, grad->dtype, 0, 3, s->pixels->shape);
    all = accel_graph_concat(s->graph, pixels, s->corners, 1);
    all = graph_put(s->graph, zeros, all,
                    accel_graph_concat(s->graph, rows, s->corners, 1), PUT_ADD,
                    QNPU_BOUNDS_SKIP);
    return channels_first(all, s->x);
}

static struct accel_value *grid_gradient(const struct sampler *s,
                                         struct accel_value *grad)
{
    struct accel_graph *graph = s->graph;
    struct accel_value *grid = s->call->operands[1], *sums[MAX_AXES] = { NULL };

    if (s->call->args[ARG_MODE].integer == NEAREST) {
        return graph_filled(graph, grid->dtype, 0, grid->rank, grid->shape);
    }
    for (unsigned corner = 0; corner < s->corners; corner++) {
        struct accel_value *dot = accel_graph_reduce(
            graph, ACCEL_REDUCE_SUM,
            accel_graph_binary(graph, ACCEL_MUL, grad, corner_rows(s, corner)),
            2);

        for (unsigned axis = 0; axis < s->axes; axis++) {
            struct accel_value **sum = &sums[s->axes - 1 - axis];
            struct accel_value *term = weigh(s, corner, axis, dot);

            *sum = corner ? accel_graph_binary(graph, ACCEL_ADD, *sum, term)
                          : term;
        }
    }
    return graph_reshape_like(
        graph,
        graph_convert(graph, accel_graph_concat(graph, sums, s->axes, 2),
                      grid->dtype),
        grid);
}

static struct accel_value *build_gradient(struct call *call)
{
    struct accel_value *grad = call->operands[2], *results[2];
    struct sampler s;

    BUILD_TRY(call->graph, open_sampler(&s, call));
    if (!node_has_shape(grad, call->draft.rank, call->draft.shape)) {
        return call_invalid(call, "the gradient is %s, but the samples are %s",
                            node_shape_text(grad).text,
                            node_shape_text(&call->draft).text);
    }
    grad = graph_convert(s.graph, channels_last(grad),
                         dtype_for_arithmetic(s.x->dtype));
    grad = graph_make_dense(s.graph, grad);
    if (!grad || !s.pixels) {
        return NULL;
    }
    results[0] = image_gradient(&s, grad);
    results[1] = grid_gradient(&s, grad);
    return call_results(call, results);
}

#define SAMPLE_PARAMS                                                      \
    PARAMS({ "mode", ATTR_ENUM, ATTR_NAMES("linear", "nearest", "cubic"),  \
             PRESET(LINEAR) },                                             \
           { "padding", ATTR_ENUM,                                         \
             ATTR_NAMES("zeros", "border", "reflection"), PRESET(ZEROS) }, \
           { "align_corners", ATTR_BOOL, PRESET(false) })

const struct op grid_sample_ops[] = {
    { "grid_sample", TAKES(2), .operands = "x, grid",
      .summary = "Interpolates x, which is [N, C, 1 to 3 axes], at the points "
                 "of grid, as PyTorch and ONNX do. The last axis of grid holds "
                 "a point's coordinates, from -1 to 1, innermost axis first.",
      SAMPLE_PARAMS, .build = build_sample },
    { "grid_sample_gradient", TAKES(3), .results = 2,
      .operands = "x, grid, grad",
      .summary = "The gradients of x and of grid, given that of grid_sample.",
      SAMPLE_PARAMS, .build = build_gradient },
    { 0 },
};

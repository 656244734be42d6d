/* SPDX-License-Identifier: MIT */
/*
 * Resizing by interpolation, one axis at a time, and its gradient. Positions
 * and weights are computed on the device, so sizes may be symbolic.
 */
#include <math.h>

#include "compiler/expand/axes.h"
#include "compiler/expand/formula.h"

#define MAX_RESIZED 3

enum {
    SIZES,
    MODE,
    ALIGN_CORNERS,
    ANTIALIAS,
    /* One for each of the last three axes. */
    SCALES
};

enum mode {
    NEAREST,
    NEAREST_EXACT,
    LINEAR,
    CUBIC,
    LANCZOS
};

/* One axis. The values are floats of the type that positions are computed in.
 */
struct side {
    struct accel_graph *graph;
    enum mode mode;
    bool align_corners, antialias;
    accel_dim inputs, outputs;
    /* The caller's outputs for each input, or zero. */
    double scale;
    enum accel_dtype dtype;
    /* [1, outputs], and two scalars: the inputs, in all and for each output. */
    struct accel_value *i, *n, *step;
};

/* Both are [taps, outputs]. Nearest neighbours have no weights. */
struct taps {
    struct accel_value *indices, *weights;
};

static struct accel_value *real(const struct side *s, double value)
{
    return accel_graph_scalar(s->graph, s->dtype, value);
}

static struct accel_value *tap_numbers(const struct side *s,
                                       enum accel_dtype dtype, accel_dim count)
{
    return graph_iota(s->graph, dtype, 2, (accel_dim[]){ count, 1 }, 0);
}

/* The number of inputs that the filter spans. */
static int filter_width(const struct side *s)
{
    return s->mode == LANCZOS ? 6 : s->mode == CUBIC ? 4 : 2;
}

/* The weight at a distance from the centre, with Keys's parameter @a. */
static struct accel_value *filter(const struct side *s,
                                  struct accel_value *distance, double a)
{
    if (s->mode == LINEAR) {
        return formula(s->graph, "d: max(1 - abs(d), 0)", distance);
    }
    if (s->mode == LANCZOS) {
        return formula(s->graph, "d: abs(d) < 3 ? sinc(d) * sinc(d / 3) : 0",
                       distance);
    }
    return formula(s->graph,
                   "d, a: x = abs(d); "
                   "x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : "
                   "x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0",
                   distance, real(s, a));
}

static struct accel_value *find_step(const struct side *s)
{
    struct accel_value *m = graph_size(s->graph, s->dtype, s->outputs);

    if (s->align_corners) {
        return formula(s->graph, "n, m: m > 1 ? (n - 1) / (m - 1) : 0", s->n,
                       m);
    }
    if (s->scale == 0) {
        return apply_binary(s->graph, "div", s->n, m);
    }
    if (s->mode == LINEAR && !s->antialias) {
        return formula(s->graph, "step, n, m: n == m ? 1 : step",
                       real(s, 1 / s->scale), s->n, m);
    }
    return real(s, 1 / s->scale);
}

static struct accel_value *clamp_index(const struct side *s,
                                       struct accel_value *index)
{
    return formula(s->graph, "index, n: max(min(i64(index), n - 1), 0)", index,
                   graph_size(s->graph, ACCEL_I64, s->inputs));
}

static struct taps nearest_taps(const struct side *s)
{
    struct accel_value *at =
        formula(s->graph,
                s->mode == NEAREST ? "i, step: floor(i * step)"
                                   : "i, step: floor((i + 0.5) * step)",
                s->i, s->step);

    return (struct taps){ clamp_index(s, at) };
}

/* Taps beyond an edge repeat the element there. */
static struct taps interpolating_taps(const struct side *s)
{
    struct accel_graph *graph = s->graph;
    struct accel_value *at =
        formula(graph,
                s->align_corners    ? "i, step: i * step"
                : s->mode == LINEAR ? "i, step: max((i + 0.5) * step - 0.5, 0)"
                                    : "i, step: (i + 0.5) * step - 0.5",
                s->i, s->step);
    struct accel_value *left =
        formula(graph, "at, n: min(floor(at), n - 1)", at, s->n);
    struct accel_value *offsets =
        formula(graph, s->mode == CUBIC ? "t: t - 1" : "t: t",
                tap_numbers(s, ACCEL_I64, filter_width(s)));
    struct accel_value *distance =
        formula(graph, "at, left, t: min(max(at - left, 0), 1) - like(t, at)",
                at, left, offsets);

    return (struct taps){
        clamp_index(s, formula(graph, "left, t: i64(left) + t", left, offsets)),
        filter(s, distance, -0.75),
    };
}

static accel_dim most_widened_taps(const struct side *s)
{
    struct dim_table *dims = &s->graph->dims;
    accel_dim width = filter_width(s), taps;

    if (s->scale != 0 && !s->align_corners) {
        taps = (accel_dim)fmin((double)width / s->scale, 0x1p60);
    } else {
        taps = dim_div(
            dims, dim_mul(dims, s->inputs, width),
            dim_max(dims, dim_sub(dims, s->outputs, s->align_corners), 1));
    }
    return dim_min(dims, dim_add(dims, dim_max(dims, taps, width), 2),
                   s->inputs);
}

/* When shrinking, the filter widens to match. Taps beyond an edge are dropped.
 */
static struct taps antialiasing_taps(const struct side *s)
{
    struct accel_graph *graph = s->graph;
    struct accel_value *stretch = formula(graph, "step: max(step, 1)", s->step);
    struct accel_value *support =
        apply_binary(graph, "mul", stretch, real(s, filter_width(s) * 0.5));
    struct accel_value *centre =
        formula(graph, "i, step: (i + 0.5) * step", s->i, s->step);
    struct accel_value *indices = formula(
        graph,
        "centre, support, t, n: at = max(i64(centre - support + 0.5), 0) + t; "
        "at < min(i64(centre + support + 0.5), n) ? at : -1",
        centre, support, tap_numbers(s, ACCEL_I64, most_widened_taps(s)),
        graph_size(graph, ACCEL_I64, s->inputs));
    struct accel_value *weights = filter(
        s,
        formula(graph,
                "centre, at, stretch: (like(at, centre) - centre + 0.5) * "
                "(1 / stretch)",
                centre, indices, stretch),
        -0.5);

    weights = formula(graph, "w, at: at < 0 ? 0 : w", weights, indices);
    return (struct taps){
        indices,
        formula(graph, "w, total: total == 0 ? w : w / total", weights,
                reduce_over(graph, FOLD_SUM, weights, 1)),
    };
}

/* From @inputs to @outputs along an axis, or back if @transposed. */
static struct accel_value *resize_axis(struct side s, struct accel_value *x,
                                       unsigned axis, bool transposed)
{
    if (s.inputs == s.outputs && (s.scale == 0 || s.scale == 1)) {
        return x;
    }
    s.i = graph_iota(s.graph, s.dtype, 2, (accel_dim[]){ 1, s.outputs }, 1);
    s.n = graph_size(s.graph, s.dtype, s.inputs);
    s.step = find_step(&s);

    struct taps taps = s.mode < LINEAR ? nearest_taps(&s)
                       : s.antialias   ? antialiasing_taps(&s)
                                       : interpolating_taps(&s);

    if (s.mode >= LINEAR && !taps.weights) {
        return NULL;
    }
    return resample(s.graph, x, axis, taps.indices, taps.weights,
                    transposed ? s.inputs : NOT_TRANSPOSED);
}

static enum accel_status check_resize(const struct call *call)
{
    const struct accel_attr *args = call->args;
    const struct accel_value *x = call->operands[0];
    size_t count = args[SIZES].count;

    if (count < 1 || count > MAX_RESIZED || count > x->rank) {
        return node_invalid(&call->draft,
                            "it resizes from 1 to %d axes, not %zu of %s",
                            MAX_RESIZED, count, node_shape_text(x).text);
    }
    if (args[MODE].integer < LINEAR &&
        (args[ALIGN_CORNERS].integer || args[ANTIALIAS].integer)) {
        return node_invalid(&call->draft,
                            "resizing to the nearest neighbour cannot "
                            "align corners or antialias");
    }
    if (args[MODE].integer == LANCZOS && !args[ANTIALIAS].integer) {
        return node_invalid(&call->draft, "lanczos resizing must antialias");
    }
    for (unsigned i = 0; i < MAX_RESIZED; i++) {
        if (!isfinite(args[SCALES + i].real) || args[SCALES + i].real < 0) {
            return node_invalid(&call->draft, "a scale is %g",
                                args[SCALES + i].real);
        }
    }
    for (size_t i = 0; i < count; i++) {
        TRY(node_require(&call->draft, 1, args[SIZES].list[i],
                         "a size is not positive"));
        TRY(node_require(&call->draft, 1, node_inner_dim(x, i),
                         "the operand has no pixels"));
    }
    return ACCEL_OK;
}

static struct accel_value *resize(struct call *call, bool transposed)
{
    struct accel_graph *graph = call->graph;
    const struct accel_attr *args = call->args;
    struct accel_value *x = call->operands[0], *y = x;
    struct side s = {
        graph,
        args[MODE].integer,
        args[ALIGN_CORNERS].integer,
        args[ANTIALIAS].integer,
    };

    BUILD_TRY(graph, check_resize(call));

    unsigned count = args[SIZES].count, first = x->rank - count;
    bool rounds = !dtype_is_float(x->dtype) && s.mode >= LINEAR;
    /* The last axis costs most, so it goes when the tensor is smallest. */
    bool grows = dim_range(&graph->dims, args[SIZES].list[count - 1]).max >
                 dim_range(&graph->dims, node_inner_dim(x, 0)).max;

    s.dtype = x->dtype == ACCEL_F64 ||
                      (rounds && accel_dtype_size(x->dtype) >= sizeof(float))
                  ? ACCEL_F64
                  : ACCEL_F32;
    if (rounds || (s.mode >= LINEAR && count > 1)) {
        y = graph_convert(graph, y, s.dtype);
    }
    for (unsigned done = 0; done < count; done++) {
        unsigned i = grows ? count - 1 - done : done;

        s.inputs = transposed ? args[SIZES].list[i] : x->shape[first + i];
        s.outputs = transposed ? x->shape[first + i] : args[SIZES].list[i];
        s.scale = args[SCALES + MAX_RESIZED - count + i].real;
        y = resize_axis(s, y, first + i, transposed);
    }
    if (rounds) {
        y = formula(graph,
                    "y, low, high: min(max(round(y), like(low, y)), "
                    "like(high, y))",
                    y, fold_identity(graph, FOLD_MAX, x->dtype),
                    fold_identity(graph, FOLD_MIN, x->dtype));
    }
    return graph_convert(graph, y, x->dtype);
}

static struct accel_value *build_resize(struct call *call)
{
    return resize(call, false);
}

static struct accel_value *build_resize_gradient(struct call *call)
{
    BUILD_TRY(call->graph, node_check_float(&call->draft, call->operands[0]));
    return resize(call, true);
}

#define RESIZE_PARAMS                                                  \
    PARAMS({ "sizes", ATTR_LIST },                                     \
           { "mode", ATTR_ENUM,                                        \
             ATTR_NAMES("nearest", "nearest_exact", "linear", "cubic", \
                        "lanczos") },                                  \
           { "align_corners", ATTR_BOOL, PRESET(false) },              \
           { "antialias", ATTR_BOOL, PRESET(false) },                  \
           { "scale_z", ATTR_REAL, PRESET(0) },                        \
           { "scale_y", ATTR_REAL, PRESET(0) },                        \
           { "scale_x", ATTR_REAL, PRESET(0) })

const struct op resize_ops[] = {
    { "resize", TAKES(1), .operands = "x",
      .summary =
          "Interpolates the last one to three axes to these sizes, as "
          "PyTorch's interpolate() does. A scale that is not 0 replaces the "
          "ratio of the new size to the old; scale_x is for the last axis. "
          "Integers are rounded to the nearest that their type holds.",
      RESIZE_PARAMS, .build = build_resize },
    { "resize_gradient", TAKES(1), .operands = "gradient",
      .summary =
          "The gradient of resize's x, whose last axes have these sizes.",
      RESIZE_PARAMS, .build = build_resize_gradient },
    { 0 },
};

/* SPDX-License-Identifier: MIT */
/* Reductions, scans and windows. */
#include <string.h>

#include "../launcher.h"
#include "makers.h"

static const char *const reduction_names[] = {
    "sum", "mean", "min", "max", "argmax", "product", "and", "or", "xor",
};

/* The later element, unless it is zero. */
REGION(build_latest)
{
    struct accel_value *zero = accel_graph_scalar(g, accel_value_dtype(*x), 0);

    *y = OP(g, "select", OP(g, "ne", x[1], zero), x[1], x[0]);
    return *y ? ACCEL_OK : ACCEL_ERROR_INVALID;
}

static void apply_latest(enum accel_dtype dtype, real *a, const real *b)
{
    *a = *b != 0 ? *b : *a;
}

/* The composition of the maps t -> x[0] t + x[1] and t -> x[2] t + x[3]. */
REGION(build_affine)
{
    y[0] = OP(g, "mul", x[0], x[2]);
    y[1] = OP(g, "add", OP(g, "mul", x[1], x[2]), x[3]);
    return y[0] && y[1] ? ACCEL_OK : ACCEL_ERROR_INVALID;
}

static void apply_affine(enum accel_dtype dtype, real *a, const real *b)
{
    a[0] = combine(ACCEL_REDUCE_PRODUCT, dtype, a[0], b[0]);
    a[1] = combine(ACCEL_REDUCE_SUM, dtype,
                   combine(ACCEL_REDUCE_PRODUCT, dtype, a[1], b[0]), b[1]);
}

const struct combiner *any_combiner(enum accel_dtype dtype)
{
    static const struct combiner latest = { 1, { build_latest }, apply_latest };
    static const struct combiner affine = { 2, { build_affine }, apply_affine };

    return has_kind(dtype, INTEGERS) && one_in(2) ? &affine : &latest;
}

static enum accel_reduction any_reduction(enum accel_dtype dtype,
                                          unsigned allowed)
{
    const unsigned of_floats =
        1 << ACCEL_REDUCE_MEAN | 1 << ACCEL_REDUCE_ARGMAX;
    const unsigned of_bits =
        1 << ACCEL_REDUCE_AND | 1 << ACCEL_REDUCE_OR | 1 << ACCEL_REDUCE_XOR;
    enum accel_reduction kind = ACCEL_REDUCE_SUM;

    allowed &= is_float(dtype) ? ~of_bits : ~of_floats;
    if (!one_in(4)) {
        do {
            kind = random_below(COUNT(reduction_names));
        } while (!(allowed >> kind & 1));
    }
    return kind;
}

/* Combines elements in order, by a step's combiner or its named reduction. */
struct accumulator {
    const struct step *step;
    const struct combiner *combiner;
    struct fold fold;
    real values[2];
    bool started, uncertain;
};

/* The last attribute of such a step is its reduction or its combiner. */
static void accumulator_begin(struct accumulator *a, const struct step *step)
{
    a->step = step;
    a->combiner = step->detail;
    a->started = a->uncertain = false;
    fold_begin(&a->fold, step->numbers[step->attr_count - 1]->n[0],
               step->x[0]->dtype);
}

/* Adds element @index of the operands from @first on. */
static void accumulate(struct accumulator *a, unsigned first, size_t index)
{
    struct tensor *const *x = a->step->x + first;
    real next[2];

    if (!a->combiner) {
        fold_element(&a->fold, *x, index);
        return;
    }
    for (unsigned i = 0; i < a->combiner->count; i++) {
        (a->started ? next : a->values)[i] = x[i]->values[index];
        a->uncertain |= x[i]->slack[index] > 0;
    }
    if (a->started) {
        a->combiner->apply(x[0]->dtype, a->values, next);
    }
    a->started = true;
}

/* The operands after those that are reduced are the initial values. */
static void accumulate_init(struct accumulator *a)
{
    if (a->step->x_count > a->step->y_count) {
        accumulate(a, a->step->y_count, 0);
    }
}

static void expect_accumulated(const struct accumulator *a, size_t index)
{
    if (!a->combiner) {
        expect_fold(a->step->y[0], index, &a->fold);
    }
    for (unsigned i = 0; a->combiner && i < a->combiner->count; i++) {
        expect(
            a->step->y[i], index,
            (struct estimate){ a->values[i], 0, a->uncertain ? INFINITY : 0 });
    }
}

/* Gives the step a named reduction from the mask @allowed, or a combiner. */
static struct tensor *apply_fold(struct step *step, const char *attr,
                                 unsigned allowed, bool has_init,
                                 struct list shape)
{
    struct tensor *x = step->x[0];
    const struct combiner *combiner = one_in(4) ? any_combiner(x->dtype) : NULL;
    unsigned count = combiner ? combiner->count : 1;

    step->detail = combiner;
    if (combiner) {
        set_number(step, "combiner", 0)->region = combiner->region;
    } else {
        enum accel_reduction kind = any_reduction(x->dtype, allowed);

        set_word(step, attr, reduction_names, kind);
        has_init &= kind != ACCEL_REDUCE_MEAN && one_in(2);
    }
    while (step->x_count < (has_init ? 2 * count : count)) {
        step->x[step->x_count] = operand(
            x->dtype, step->x_count < count ? x->shape : (struct list){ 0 });
        step->x_count++;
    }
    while (step->y_count < count) {
        step_result(step, x->dtype, shape);
    }
    return step_apply(step);
}

/* The shape of @x with 1 for the @axes, or else for all the others. */
static struct list flattened(const struct tensor *x, const struct list *axes,
                             bool others)
{
    struct list shape = x->shape;

    for (unsigned axis = 0; axis < shape.count; axis++) {
        if ((list_find(axes, axis) < 0) == others) {
            list_set(&shape, axis, N(1));
        }
    }
    return shape;
}

static size_t offset_of_sum(const struct tensor *x, const struct walk *a,
                            const struct walk *b)
{
    int64_t at[ACCEL_MAX_RANK];

    for (unsigned axis = 0; axis < x->shape.count; axis++) {
        at[axis] = a->at[axis] + b->at[axis];
    }
    return offset_in(x, at);
}

/* The primitive reduce has an axis, and the others a list of them. */
static const struct list *reduced_axes(const struct step *step)
{
    return step->numbers[0];
}

static void check_reduce(struct step *step)
{
    struct list outer = flattened(step->x[0], reduced_axes(step), false);
    struct list inner = flattened(step->x[0], reduced_axes(step), true);
    struct accumulator a;

    for_each_point(p, &outer)
    {
        accumulator_begin(&a, step);
        accumulate_init(&a);
        for_each_point(q, &inner)
        {
            accumulate(&a, 0, offset_of_sum(step->x[0], &p, &q));
        }
        expect_accumulated(&a, p.index);
    }
}

/* The first NaN, or else the first of the largest or the least. */
static void check_argmax(struct step *step)
{
    const struct tensor *x = step->x[0];
    struct list outer = flattened(x, reduced_axes(step), false);
    struct list inner = flattened(x, reduced_axes(step), true);
    int sign = strcmp(step->op, "argmin") == 0 ? -1 : 1;

    for_each_point(p, &outer)
    {
        struct estimate e = { 0 };
        real best = 0;

        for_each_point(q, &inner)
        {
            size_t at = offset_of_sum(x, &p, &q);

            if (q.index == 0 ||
                (!isnan(best) && !(sign * x->values[at] <= best))) {
                best = sign * x->values[at];
                e.exact = q.index;
            }
            e.spread += x->slack[at];
        }
        expect(step->y[0], p.index, e);
    }
}

static struct tensor *make_reduce(struct tensor *x)
{
    enum accel_reduction kind = any_reduction(x->dtype, ~0U);
    bool finds = kind == ACCEL_REDUCE_ARGMAX;
    struct step *step = STEP("reduce", finds ? check_argmax : check_reduce, x);

    set_number(step, "axis",
               one_in(2) ? x->shape.count - 1 : random_below(x->shape.count));
    set_word(step, "reduction", reduction_names, kind);

    struct tensor *y = step_giving(step, finds ? ACCEL_I32 : x->dtype,
                                   flattened(x, reduced_axes(step), false));

    return !finds && one_in(3) ? elementwise("add", x, y) : y;
}

/* Sets the attributes for these axes, and returns the result's shape. */
static struct list set_axes(struct step *step, struct list axes, bool keep)
{
    struct list kept = flattened(step->x[0], &axes, false), shape = { 0 };

    set_list(step, "axes", axes);
    set_number(step, "keep_dims", keep);
    for (unsigned axis = 0; axis < kept.count; axis++) {
        if (keep || list_find(&axes, axis) < 0) {
            list_add(&shape, list_at(&kept, axis));
        }
    }
    return shape;
}

static struct list set_any_axes(struct step *step)
{
    unsigned rank = step->x[0]->shape.count;
    struct list axes = any_axes(between(1, rank), rank);

    return set_axes(step, axes, one_in(2));
}

struct tensor *reduce_all(struct tensor *x, enum accel_reduction kind)
{
    struct step *step = STEP("reduce_axes", check_reduce, x);
    unsigned rank = x->shape.count;
    struct list shape = set_axes(step, sorted_axes(rank, rank), false);

    set_word(step, "reduction", reduction_names, kind);
    return step_giving(step, x->dtype, shape);
}

static struct tensor *make_reduce_axes(struct tensor *x)
{
    struct step *step = STEP("reduce_axes", check_reduce, x);
    struct list shape = set_any_axes(step);

    return apply_fold(step, "reduction", ~(1U << ACCEL_REDUCE_ARGMAX), true,
                      shape);
}

static struct tensor *make_argmax(struct tensor *x)
{
    struct step *step = STEP(one_in(2) ? "argmax" : "argmin", check_argmax, x);

    /* An empty axis has no largest element. */
    return x->count ? step_giving(step, ACCEL_I64, set_any_axes(step)) : NULL;
}

static void check_scan(struct step *step)
{
    const struct tensor *x = step->x[0];
    struct list outer = flattened(x, reduced_axes(step), false);
    int64_t axis = number_attr(step, "axis"), length = x->shape.n[axis];
    bool reverse = number_attr(step, "reverse");
    struct accumulator a;

    for_each_point(p, &outer)
    {
        struct walk q = p;

        accumulator_begin(&a, step);
        for (int64_t i = 0; i < length; i++) {
            q.at[axis] = reverse ? length - 1 - i : i;
            accumulate(&a, 0, offset_in(x, q.at));
            expect_accumulated(&a, offset_in(x, q.at));
        }
    }
}

static struct tensor *make_scan(struct tensor *x)
{
    struct step *step = STEP("scan", check_scan, x);

    set_number(step, "axis", between(0, x->shape.count - 1));
    set_number(step, "reverse", one_in(2));
    return apply_fold(step, "kind",
                      1 << ACCEL_REDUCE_SUM | 1 << ACCEL_REDUCE_PRODUCT |
                          1 << ACCEL_REDUCE_MIN | 1 << ACCEL_REDUCE_MAX,
                      false, x->shape);
}

int64_t window_source(const struct window *w, int64_t result, int64_t tap)
{
    int64_t place = result * w->stride + tap * w->dilation - w->before;

    return place % w->base_dilation ? -1 : place / w->base_dilation;
}

int64_t window_count(const struct window *w, int64_t size)
{
    int64_t padded =
        w->before + w->after + (size ? (size - 1) * w->base_dilation + 1 : 0);
    int64_t extent = (w->taps - 1) * w->dilation + 1;

    return padded < extent ? 0 : (padded - extent) / w->stride + 1;
}

struct window any_window(int64_t size)
{
    struct window w = { .taps = between(1, 3) };

    w.stride = between(1, one_in(2) ? 3 : 1);
    w.dilation = between(1, one_in(3) ? 3 : 1);
    w.base_dilation = between(1, one_in(3) ? 3 : 1);
    w.before = one_in(2) ? between(-(size > 0), 3) : 0;
    w.after = one_in(2) ? between(-(size + w.before > 0), 3) : 0;
    return w;
}

struct list set_windows(struct step *step, const struct window *windows,
                        unsigned count, const char *base_dilations,
                        const char *dilations)
{
    struct list taps = { 0 }, lists[4] = { 0 };

    for (const struct window *w = windows; w < windows + count; w++) {
        list_add_number(&taps, w->taps);
        list_add_number(&lists[0], w->stride);
        list_add_number(&lists[1], w->base_dilation);
        list_add_number(&lists[2], w->dilation);
        list_add_number(&lists[3], w->before);
        list_add_number(&lists[3], w->after);
    }
    set_list(step, "window_strides", lists[0]);
    if (dilations) {
        set_list(step, base_dilations, lists[1]);
        set_list(step, dilations, lists[2]);
    }
    set_list(step, "padding", lists[3]);
    step->windows = memcpy(sample_alloc(count, sizeof(*windows)), windows,
                           count * sizeof(*windows));
    return taps;
}

/* The element of the first operand that a tap of a window reads, or -1. */
static int64_t tap_offset(const struct step *step, const struct walk *window,
                          const struct walk *tap)
{
    int64_t at[ACCEL_MAX_RANK];

    for (unsigned i = 0; i < tap->shape->count; i++) {
        at[i] = window_source(&step->windows[i], window->at[i], tap->at[i]);
    }
    return offset_in(step->x[0], at);
}

static void check_reduce_window(struct step *step)
{
    const struct list *taps = list_attr(step, "window_dimensions");
    struct accumulator a;

    for_each_point(p, &step->y[0]->shape)
    {
        accumulator_begin(&a, step);
        accumulate_init(&a);
        for_each_point(q, taps)
        {
            int64_t from = tap_offset(step, &p, &q);

            if (from >= 0) {
                accumulate(&a, 0, from);
            } else if (a.combiner) {
                accumulate_init(&a);
            }
        }
        expect_accumulated(&a, p.index);
    }
}

/* Slides windows along up to three axes, and returns the windows' shape. */
static struct list set_sliding(struct step *step, const char *base_dilations,
                               const char *dilations)
{
    struct list shape = step->x[0]->shape;
    struct list sliding =
        any_axes(between(1, shape.count < 3 ? shape.count : 3), shape.count);
    struct window windows[ACCEL_MAX_RANK];

    for (unsigned i = 0; i < shape.count; i++) {
        windows[i] = list_find(&sliding, i) < 0 ? (struct window){ 1, 1, 1, 1 }
                                                : any_window(shape.n[i]);
        if (!dilations) {
            windows[i].dilation = windows[i].base_dilation = 1;
        }
        shape.n[i] = window_count(&windows[i], shape.n[i]);
    }
    set_list(
        step, "window_dimensions",
        set_windows(step, windows, shape.count, base_dilations, dilations));
    return shape;
}

static struct tensor *make_reduce_window(struct tensor *x)
{
    struct step *step = STEP("reduce_window", check_reduce_window, x);
    struct list shape = set_sliding(step, "base_dilations", "window_dilations");

    return apply_fold(step, "reduction",
                      ~(1U << ACCEL_REDUCE_ARGMAX | 1U << ACCEL_REDUCE_MEAN),
                      true, shape);
}

REGION(build_keep_larger)
{
    *y = OP(g, "ge", x[0], x[1]);
    return *y ? ACCEL_OK : ACCEL_ERROR_INVALID;
}

REGION(build_add)
{
    *y = OP(g, "add", x[0], x[1]);
    return *y ? ACCEL_OK : ACCEL_ERROR_INVALID;
}

static void check_select_and_scatter(struct step *step)
{
    const struct list *taps = list_attr(step, "window_dimensions");
    const struct tensor *x = step->x[0], *source = step->x[1];
    struct fold *sums = sample_alloc(x->count, sizeof(*sums));

    for (size_t i = 0; i < x->count; i++) {
        fold_begin(&sums[i], ACCEL_REDUCE_SUM, source->dtype);
        fold_element(&sums[i], step->x[2], 0);
    }
    for_each_point(p, &source->shape)
    {
        int64_t chosen = -1;

        for_each_point(q, taps)
        {
            int64_t from = tap_offset(step, &p, &q);

            if (from >= 0 &&
                (chosen < 0 || x->values[from] > x->values[chosen])) {
                chosen = from;
            }
        }
        if (chosen >= 0) {
            fold_element(&sums[chosen], source, p.index);
        }
    }
    for (size_t i = 0; i < x->count; i++) {
        expect_fold(step->y[0], i, &sums[i]);
    }
}

/* On integers, whose order has no NaN, and whose sums have no rounding. */
static struct tensor *make_select_and_scatter(struct tensor *x)
{
    struct step *step =
        STEP("select_and_scatter", check_select_and_scatter, x, x, x);
    struct list shape = set_sliding(step, NULL, NULL);

    for (unsigned axis = 0; axis < shape.count; axis++) {
        if (!is_plain(list_at(&x->shape, axis))) {
            return NULL;
        }
        shape.dim[axis] = shape.n[axis];
    }
    step->x[1] = operand(x->dtype, shape);
    step->x[2] = operand(x->dtype, (struct list){ 0 });
    step->selectors = 1;
    set_number(step, "select", 0)->region.build = build_keep_larger;
    set_number(step, "scatter", 0)->region.build = build_add;
    return step_giving(step, x->dtype, x->shape);
}

static void check_pool(struct step *step)
{
    const struct window *w = step->windows;
    const struct list taps = LIST_OF(N(w[0].taps), N(w[1].taps));
    enum accel_pooling kind = number_attr(step, "kind");
    struct fold fold;

    for_each_point(p, &step->y[0]->shape)
    {
        fold_begin(&fold,
                   kind == ACCEL_POOL_MAX ? ACCEL_REDUCE_MAX
                                          : ACCEL_REDUCE_MEAN,
                   step->x[0]->dtype);
        for_each_point(q, &taps)
        {
            const int64_t at[] = { p.at[0], p.at[1],
                                   window_source(&w[0], p.at[2], q.at[0]),
                                   window_source(&w[1], p.at[3], q.at[1]) };

            if (offset_in(step->x[0], at) >= 0) {
                fold_element(&fold, step->x[0], offset_in(step->x[0], at));
            } else if (kind == ACCEL_POOL_MEAN_WITH_PADDING) {
                fold_add(&fold, 0, 0);
            }
        }
        expect_fold(step->y[0], p.index, &fold);
    }
}

static struct tensor *make_pool(struct tensor *any)
{
    struct tensor *x = with_rank(any, 4);
    struct step *step = STEP("pool2d", check_pool, x);
    struct accel_pool_options options = { sizeof(options) };
    struct window *w = sample_alloc(2, sizeof(*w));
    struct list shape = x->shape;

    for (unsigned i = 0; i < 2; i++) {
        w[i] = (struct window){ options.window[i] = between(1, 3), 1, 1, 1 };
        w[i].stride = options.stride[i] = between(1, 2);
        w[i].before = options.pad_before[i] = random_below(w[i].taps);
        w[i].after = options.pad_after[i] = random_below(w[i].taps);
        shape.n[2 + i] = window_count(&w[i], shape.n[2 + i]);
        if (x->shape.n[2 + i] == 0 || shape.n[2 + i] == 0) {
            return NULL;
        }
    }
    step->windows = w;
    set_number(step, "kind", between(0, ACCEL_POOL_MEAN_WITH_PADDING));
    step_result(step, x->dtype, shape);
    return step_record_one(step, accel_graph_pool2d(sample.graph,
                                                    number_attr(step, "kind"),
                                                    x->value, &options));
}

const struct maker fold_makers[] = {
    { make_reduce, 16, ALL, 1 },
    { make_reduce_axes, 8, ALL, 1 },
    { make_argmax, 3, ALL, 1 },
    { make_scan, 8, ALL, 1 },
    { make_reduce_window, 7, ALL, 1, 5000 },
    { make_select_and_scatter, 2, INTEGERS, 1, 2000 },
    { make_pool, 3, FLOATS, 0, 5000 },
    { 0 },
};
